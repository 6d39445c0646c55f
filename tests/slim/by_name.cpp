// Calls operators by name, as a compiled model does, and prints what each gives.
// Usage: by_name inference|grad TYPES OPERATOR...    TYPES has a letter for each: f d b l c
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>

static at::Tensor tensor(std::vector<int64_t> shape, char type, int seed) {
  std::vector<float> values(c10::multiply_integers(shape));
  for (auto& value : values) value = 1.5f + std::sin(++seed * 0.7f);
  auto plain = at::from_blob(values.data(), shape).clone();
  if (type == 'c') return plain.to(at::kComplexFloat).conj();
  return plain.to(type == 'd' ? at::kDouble : type == 'b' ? at::kBFloat16
                  : type == 'l' ? at::kLong : at::kFloat);
}

static c10::IValue made_up(const c10::Argument& argument, const at::Tensor& like) {
  std::string type = argument.type()->str();
  if (argument.default_value()) return *argument.default_value();
  if (type == "Tensor") return like;
  if (type == "Tensor[]") return std::vector{like, like};
  if (type == "int[]") return std::vector<int64_t>(argument.N().value_or(2), 1);
  if (type == "int" || type == "Scalar") return 1;
  if (type == "float") return 0.5;
  if (type == "bool") return false;
  if (type.back() == '?') return {};
  throw std::runtime_error("no such argument can be made up");
}

static void print(const c10::IValue& value) {
  if (value.isTensorList()) for (at::Tensor each : value.toTensorList()) print(each);
  if (value.isInt()) std::printf(" %ld", value.toInt());
  if (!value.isTensor() || !value.toTensor().defined()) return;
  auto dense = value.toTensor().resolve_conj().resolve_neg().contiguous();
  std::string_view bytes(static_cast<const char*>(dense.const_data_ptr()), dense.nbytes());
  std::printf(" %ld:%zx", dense.numel(), std::hash<std::string_view>()(bytes));
}

static void call(const std::string& name, std::vector<int64_t> shape, char type, bool grad) try {
  auto dot = std::min(name.find('.'), name.size());
  auto op = c10::Dispatcher::singleton().findSchemaOrThrow(
      name.substr(0, dot).c_str(), name.substr(std::min(dot + 1, name.size())).c_str());
  std::vector<c10::IValue> stack;
  for (auto& argument : op.schema().arguments()) {
    auto like = tensor(shape, type, stack.size());
    if (grad && type != 'l' && !argument.alias_info()) like.set_requires_grad(true);
    stack.push_back(made_up(argument, like));
  }
  op.callBoxed(stack);
  std::printf(" result");
  for (auto& value : stack) print(value);
} catch (const std::exception& error) {
  // A longer message may list the dispatch keys that are registered.
  int length = std::min<int>(std::strcspn(error.what(), "\n"), 150);
  std::printf(" error %.*s", length, error.what());
}

int main(int argc, char** argv) {
  bool grad = *argv[1] == 'g';
  c10::InferenceMode mode(!grad);
  std::vector<std::vector<int64_t>> shapes{{5}, {40, 40}, {3, 3, 3}, {4, 4, 9, 9}};
  for (int index = 3; index < argc; index++) {
    // Some operators trust their arguments, and crash on made-up ones.
    if (fork()) {
      wait(nullptr);
      continue;
    }
    for (char type : std::string(argv[2])) {
      for (auto& shape : shapes) {
        std::printf("%s %c%zu", argv[index], type, shape.size());
        call(argv[index], shape, type, grad);
        std::puts("");
        std::fflush(stdout);
      }
    }
    _exit(0);
  }
}
