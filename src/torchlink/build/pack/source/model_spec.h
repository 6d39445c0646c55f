// The types in which torchlink describes one model to the rest of this code.
#pragma once
#include <cmath>
#include <cstdint>

namespace torchlink {

constexpr int FIXED = -1;

// The size of a dimension is `scale * symbol + offset`, or `offset` if the symbol is FIXED.
struct Size {
  int symbol;
  int64_t scale, offset;
};

struct Range {
  int64_t low, high;
};

struct Input {
  int32_t (*torch_dtype)();
  const Size* sizes;
  const int* order;  // the dimensions as they lie in memory, from the outermost
};

// Python's operators, for the guards. A double holds any size exactly, and never traps.
inline double floor_divide(double a, double b) { return std::floor(a / b); }
inline double modulo(double a, double b) { return a - b * floor_divide(a, b); }

}  // namespace torchlink
