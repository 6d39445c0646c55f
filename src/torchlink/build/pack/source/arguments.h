// Refusing a wrong call before anything runs. A compiled model trusts its inputs blindly.
#pragma once
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace torchlink {

struct InvalidArgument : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline std::string type_name(DLDataType type) {
  static constexpr const char* KINDS[] = {"int", "uint", "float", "opaque", "bfloat", "complex"};
  std::string name = type.code == kDLBool ? "bool" : "unknown";
  if (type.code < std::size(KINDS)) name = KINDS[type.code] + std::to_string(type.bits);
  if (type.code == kDLBool && type.bits != 8) name += std::to_string(type.bits);
  return type.lanes == 1 ? name : name + "x" + std::to_string(type.lanes);
}

inline std::string described(const DLTensor& tensor) {
  std::string text = type_name(tensor.dtype) + "[";
  for (int d = 0; d < tensor.ndim; d++) text += (d ? ", " : "") + std::to_string(tensor.shape[d]);
  return text + "]";
}

// Checks the inputs one by one, and remembers the value that each symbol got first.
class InputCheck {
 public:
  void check(int number, const DLTensor& given) {
    const TensorInfo& wanted = INPUT_INFO[number];
    auto name = [&] { return std::string("input `") + wanted.name + "`"; };
    if (given.device.device_type != kDLCPU) throw InvalidArgument(name() + " is not on the CPU");
    if (given.ndim < 0 || given.ndim > 64 || (given.ndim && !given.shape))
      throw InvalidArgument(name() + " has no valid shape");
    bool fits = given.ndim == wanted.ndim && given.dtype.code == wanted.dtype.code &&
                given.dtype.bits == wanted.dtype.bits && given.dtype.lanes == 1;
    std::string reason;
    for (int d = 0; fits && d < given.ndim; d++)
      fits = takes(INPUTS[number].sizes[d], given.shape[d], wanted.name, reason);
    if (!fits)
      throw InvalidArgument(name() + " is " + described(given) + ", but must be " +
                            wanted.description + reason);
    bool is_empty = false;
    for (int d = 0; d < given.ndim; d++) is_empty |= !given.shape[d];
    if (!given.data && !is_empty) throw InvalidArgument(name() + " has no data");
  }

 private:
  struct Bound {
    int64_t value;
    const char* input;
  };
  std::vector<std::optional<Bound>> symbols_{SYMBOL_COUNT};

  bool takes(Size size, int64_t given, const char* input, std::string& reason) {
    if (size.symbol == FIXED) return given == size.offset;
    if (given < 0 || given > INT64_MAX / 2 || (given - size.offset) % size.scale) return false;
    const int64_t value = (given - size.offset) / size.scale;
    const Range range = RANGES[size.symbol];
    auto& bound = symbols_[size.symbol];
    if (!bound && value >= range.low && value <= range.high) bound = Bound{value, input};
    if (bound && bound->value == value) return true;
    reason = ", where n" + std::to_string(size.symbol) + " is ";
    if (bound)
      reason += std::to_string(bound->value) + " as in `" + bound->input + "`";
    else if (range.high == INT64_MAX)
      reason += "at least " + std::to_string(range.low);
    else
      reason += "from " + std::to_string(range.low) + " to " + std::to_string(range.high);
    return false;
  }
};

inline void check_count(const void* array, size_t given, size_t wanted, const char* what) {
  if (given != wanted)
    throw InvalidArgument("the model has " + std::to_string(wanted) + " " + what +
                          (wanted == 1 ? "" : "s") + ", not " + std::to_string(given));
  if (wanted && !array) throw InvalidArgument(std::string("the array of ") + what + "s is NULL");
}

inline void check_inputs(const DLTensor* inputs, size_t count) {
  check_count(inputs, count, INPUT_COUNT, "input");
  InputCheck check;
  for (int number = 0; number < INPUT_COUNT; number++) check.check(number, inputs[number]);
  if (const char* guard = broken_guard(inputs))
    throw InvalidArgument(std::string("the model was exported for inputs where ") + guard);
}

}  // namespace torchlink
