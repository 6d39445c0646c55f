// What all the replacements for MKL share: the CPU's vector width, threads, and views of matrices.
#pragma once

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>

// An entry point is inline, so the compiler writes it only if its address is taken. `blas.cpp`,
// which torchlink generates, takes the addresses of those that the kept code calls.
#define ENTRY extern "C" inline
#define INLINE inline __attribute__((always_inline))
#define AVX2 __attribute__((target("avx2,fma")))
#define AVX512 __attribute__((target("avx512f,avx2,fma")))

// torch's OpenMP is GNU's. Calling it by name keeps Clang from bringing in LLVM's as well.
extern "C" {
void GOMP_parallel(void (*work)(void*), void* argument, unsigned threads, unsigned flags);
int omp_get_max_threads();
int omp_get_num_threads();
int omp_get_thread_num();
int omp_in_parallel();
}

namespace {

using Index = std::ptrdiff_t;
using Complex8 = std::complex<float>;
using Complex16 = std::complex<double>;

// The widest vectors of this CPU, in bytes. ATEN_CPU_CAPABILITY lowers it, as it does for ATen.
inline int vector_bytes() {
  static const int bytes = [] {
    const char* limit = std::getenv("ATEN_CPU_CAPABILITY");
    const auto limit_is = [&](const char* name) { return limit && !std::strcmp(limit, name); };
    __builtin_cpu_init();
    if (limit_is("default") || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
      return 16;
    return limit_is("avx2") || !__builtin_cpu_supports("avx512f") ? 32 : 64;
  }();
  return bytes;
}

// `vectorised<Kernel>(...)` calls `Kernel::run<Bytes>(...)`, compiled for the widest vectors.
template <class Kernel, class... Arguments>
AVX2 auto with_avx2(Arguments... arguments) {
  return Kernel::template run<32>(arguments...);
}

template <class Kernel, class... Arguments>
AVX512 auto with_avx512(Arguments... arguments) {
  return Kernel::template run<64>(arguments...);
}

template <class Kernel, class... Arguments>
auto vectorised(Arguments... arguments) {
  if (vector_bytes() == 64) return with_avx512<Kernel>(arguments...);
  if (vector_bytes() == 32) return with_avx2<Kernel>(arguments...);
  return Kernel::template run<16>(arguments...);
}

// A vector that may lie at any address of its elements.
template <class T, int Bytes>
struct Simd {
  typedef T Vector __attribute__((vector_size(Bytes), aligned(sizeof(T)), may_alias));
  static constexpr int lanes = Bytes / sizeof(T);
};

// How many threads are worth starting, if each should get at least `grain` of the work.
inline int threads_for(double work, double grain) {
  if (work < 2 * grain || omp_in_parallel()) return 1;
  return int(std::min<double>(omp_get_max_threads(), work / grain));
}

// Calls `work(0)` to `work(parts - 1)`, side by side. `work` must not throw.
template <class Work>
void in_parallel(int parts, const Work& work) {
  if (parts == 1) return work(0);
  auto share = [&] {
    for (int part = omp_get_thread_num(); part < parts; part += omp_get_num_threads()) work(part);
  };
  // Always the whole team: GNU OpenMP ends and restarts threads whenever its size changes.
  GOMP_parallel([](void* call) { (*static_cast<decltype(share)*>(call))(); }, &share, 0, 0);
}

inline Index round_up(Index size, Index step) { return (size + step - 1) / step * step; }

// Where one of several even parts of a range begins. Parts are whole multiples of `step`.
inline Index part_start(Index size, Index parts, Index part, Index step = 1) {
  return std::min(size, round_up(size * part / parts, step));
}

// Calls `work(begin, end)` for one range a thread.
template <class Work>
void in_ranges(Index size, int threads, Index step, const Work& work) {
  in_parallel(threads, [&](int part) {
    work(part_start(size, threads, part, step), part_start(size, threads, part + 1, step));
  });
}

template <class T>
INLINE T conjugate(T value) {
  return value;
}

template <class T>
INLINE std::complex<T> conjugate(std::complex<T> value) {
  return {value.real(), -value.imag()};
}

// `*` on complex numbers checks for infinities, which BLAS does not do and no compiler vectorises.
template <class T>
INLINE T times(T a, T b) {
  return a * b;
}

template <class T>
INLINE std::complex<T> times(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

template <class T>
struct Matrix {
  T* data;
  Index row_step, column_step;
  bool conjugated = false;

  T& operator()(Index row, Index column) const {
    return data[row * row_step + column * column_step];
  }
  Matrix from(Index row, Index column) const {
    return {&(*this)(row, column), row_step, column_step, conjugated};
  }
  Matrix transposed() const { return {data, column_step, row_step, conjugated}; }
  Matrix<const T> constant() const { return {data, row_step, column_step, conjugated}; }
};

// The values of CBLAS's enumerations. MKL's sparse functions use the first too.
constexpr int kRowMajor = 101, kNoTranspose = 111, kConjugateTranspose = 113;

template <class T>
Matrix<T> matrix(int layout, T* data, Index leading, int operation = kNoTranspose) {
  const auto stored =
      layout == kRowMajor ? Matrix<T>{data, leading, 1} : Matrix<T>{data, 1, leading};
  auto view = operation == kNoTranspose ? stored : stored.transposed();
  view.conjugated = operation == kConjugateTranspose;
  return view;
}

// Fortran's options are letters, in either case.
inline bool is(char option, char letter) { return (option | 32) == letter; }

template <class T>
Matrix<T> fortran_matrix(T* data, Index leading, char operation = 'n') {
  if (is(operation, 'n')) return {data, 1, leading};
  return {data, leading, 1, is(operation, 'c')};
}

}  // namespace
