"""Each part of `--blas onednn`'s own C++, against a library that could take its place.

Run `python -m benchmarks.blas_libraries PREFIX`, where PREFIX holds `lib/libopenblas.a` and
`include/eigen3`, as a conda environment with `openblas` and `eigen` does. Each peer is built into
a shared library that has MKL's names, so the same call goes to all of them.
"""

import ctypes
import math
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.support import blas, native
from tests.support.blas import TYPES, as_argument, by_reference
from torchlink.base.environment import Environment
from torchlink.slim.blas.choice import choose

ROUNDS, ROUND_SECONDS = 25, 0.002
HIGH_ACCURACY = np.int64(2)
RANDOM = np.random.default_rng(22)

# The peers serve only the options that the cases below pass: alpha is 1, and beta is 0.
EIGEN_DENSE = """
#include <Eigen/Core>
using namespace Eigen;
template <class T> using View = Map<Matrix<T, Dynamic, Dynamic>>;
template <class T> using Column = Map<Matrix<T, Dynamic, 1>>;
#define GEMM(T, NAME) \\
  extern "C" void NAME(char* operation, char*, int* m, int* n, int* k, T*, T* a, int*, T* b, \\
                       int*, T*, T* c) { \\
    View<T> right(b, *k, *n), result(c, *m, *n); \\
    if (*operation == 'n') result.noalias() = View<T>(a, *m, *k) * right; \\
    else result.noalias() = View<T>(a, *k, *m).transpose() * right; \\
  }
GEMM(float, sgemm_) GEMM(double, dgemm_) GEMM(std::complex<float>, cgemm_)
extern "C" {
void cblas_gemm_bf16bf16f32(int, int, int, int m, int n, int k, float, bfloat16* a, int,
                            bfloat16* b, int, float, float* c) {
  MatrixXf left = View<bfloat16>(a, m, k).cast<float>();
  MatrixXf right = View<bfloat16>(b, k, n).cast<float>();
  View<float>(c, m, n).noalias() = left * right;
}
void dtrsm_(char*, char*, char*, char*, int* m, int* n, double*, double* a, int*, double* b) {
  View<double>(a, *m, *m).triangularView<Lower>().solveInPlace(View<double>(b, *m, *n));
}
float sdot_(int* n, float* x, int*, float* y) {
  return Column<float>(x, *n).dot(Column<float>(y, *n));
}
void saxpy_(int* n, float* alpha, float* x, int*, float* y) {
  Column<float>(y, *n) += *alpha * Column<float>(x, *n);
}
}
"""
EIGEN_SPARSE = """
#include <Eigen/SparseCore>
using namespace Eigen;
using Csr = SparseMatrix<double, RowMajor>;
using Rows = Map<Matrix<double, Dynamic, Dynamic, RowMajor>>;
struct Description { int type, triangle, diagonal; };
struct Handle {
  Csr own;
  Map<Csr> view;
  Handle(Map<Csr> given) : view(given) {}
  template <class Result> Handle(const Result& result) : own(result), view(own.rows(), own.cols(),
      own.nonZeros(), own.outerIndexPtr(), own.innerIndexPtr(), own.valuePtr()) {}
};
extern "C" {
void mkl_sparse_d_create_csr(Handle** a, int, int m, int n, int* begins, int*, int* at, double* x) {
  *a = new Handle(Map<Csr>(m, n, begins[m], begins, at, x));
}
void mkl_sparse_d_export_csr(Handle* a, int*, int*, int*, int**, int**, int**, double** values) {
  *values = a->view.valuePtr();
}
void mkl_sparse_destroy(Handle* a) { delete a; }
void mkl_sparse_d_add(int, Handle* a, double alpha, Handle* b, Handle** c) {
  *c = new Handle(alpha * a->view + b->view);
}
void mkl_sparse_spmm(int, Handle* a, Handle* b, Handle** c) { *c = new Handle(a->view * b->view); }
void mkl_sparse_d_mv(int, double, Handle* a, Description, double* x, double, double* y) {
  Map<VectorXd>(y, a->view.rows()).noalias() = a->view * Map<VectorXd>(x, a->view.cols());
}
void mkl_sparse_d_mm(int, double, Handle* a, Description, int, double* b, int n, int, double,
                     double* c) {
  Rows(c, a->view.rows(), n).noalias() = a->view * Rows(b, a->view.cols(), n);
}
void mkl_sparse_d_trsv(int, double, Handle* a, Description, double* x, double* y) {
  Map<VectorXd> result(y, a->view.rows());
  result = Map<VectorXd>(x, a->view.rows());
  a->view.triangularView<Lower>().solveInPlace(result);
}
}
"""
# What needs no install: SLEEF, oneDNN and ATen's header in libtorch, and the C++ library.
AT_HAND = """
#include <ATen/native/Math.h>
#include <random>
#ifdef __AVX512F__
#define SLEEF(name, error) Sleef_##name##f16_##error##avx512f
constexpr int kLanes = 16;
#else
#define SLEEF(name, error) Sleef_##name##f8_##error##avx2
constexpr int kLanes = 8;
#endif
typedef float Vector __attribute__((vector_size(4 * kLanes), aligned(4)));
#define FROM_SLEEF(NAME, function) \\
  Vector function(Vector); \\
  void NAME(int n, Vector* x, Vector* y) { \\
    for (int i = 0; i < n / kLanes; ++i) y[i] = function(x[i]); \\
  }
using Mcg31 = std::linear_congruential_engine<uint64_t, 1132489760, 0, (1u << 31) - 1>;
struct Stream { Mcg31 engine; uint64_t drawn; };
extern "C" {
FROM_SLEEF(vsErf, SLEEF(erf, u10))
FROM_SLEEF(vsSqrt, SLEEF(sqrt, ))
FROM_SLEEF(vsTrunc, SLEEF(trunc, ))
void vsErfInv(int n, float* x, float* y) { for (int i = 0; i < n; ++i) y[i] = calc_erfinv(x[i]); }
void vdErfInv(int n, double* x, double* y) { for (int i = 0; i < n; ++i) y[i] = calc_erfinv(x[i]); }
int dnnl_sgemm(char, char, long, long, long, float, float*, long, float*, long, float, float*,
               long);
void sgemm_(char* operation, char*, int* m, int* n, int* k, float*, float* a, int* lda, float* b,
            int*, float*, float* c) {
  dnnl_sgemm('N', *operation == 'n' ? 'N' : 'T', *n, *m, *k, 1, b, *k, a, *lda, 0, c, *m);
}
void vslNewStream(Stream** stream, int, unsigned seed) { *stream = new Stream{Mcg31(seed), seed}; }
void vslDeleteStream(Stream** stream) { delete *stream; }
void vslSkipAheadStream(Stream* stream, long count) {
  if (count) stream->engine.discard(count - 1), stream->drawn = stream->engine();
}
void viRngBernoulli(int, Stream* stream, int n, int* coins, double probability) {
  for (int i = 0; i < n; ++i, stream->drawn = stream->engine())
    coins[i] = double(int64_t(stream->drawn)) / Mcg31::modulus < probability;
}
}
"""
DENSE = ["sgemm_", "dgemm_", "cgemm_", "dtrsm_", "sdot_", "saxpy_"]
SPARSE = [
    *(f"mkl_sparse_d_{name}" for name in ("create_csr", "export_csr", "add", "mv", "mm", "trsv")),
    *("mkl_sparse_spmm", "mkl_sparse_destroy"),
]


def numbers(letter, *shape):
    parts = RANDOM.uniform(-1, 1, (2, *shape))
    return (parts[0] + 1j * parts[1] if letter == "c" else parts[0]).astype(TYPES[letter])


def one_call(name, arguments, output, before=None):
    """A case: an entry point's name, and a function that calls a library and returns the result."""
    converted = list(map(as_argument, arguments))

    def run(library):
        if before is not None:
            np.copyto(output, before)
        getattr(library, name)(*converted)
        return output

    run.arguments = arguments  # the addresses in `converted` point into these
    return name, run


def product(letter, m, n, k, operation="n"):
    a, b, c = numbers(letter, m * k), numbers(letter, k * n), numbers(letter, m * n)
    one, zero, lda = TYPES[letter](1), TYPES[letter](0), m if operation == "n" else k
    arguments = by_reference(operation, "n", m, n, k, one, a, lda, b, k, zero, c, m)
    return one_call(f"{letter}gemm_", arguments, c)


def matrix_times_vector(m, n):
    a, x, y = numbers("s", m * n), numbers("s", m), numbers("s", n)
    one, zero = np.float32(1), np.float32(0)
    return one_call("sgemv_", by_reference("t", m, n, one, a, m, x, 1, zero, y, 1), y)


def bfloat16_product(n):
    a, b = ((numbers("s", n * n).view(np.uint32) >> 16).astype(np.uint16) for _ in "ab")
    c, one, zero = numbers("s", n * n), np.float32(1), np.float32(0)
    arguments = [102, 111, 111, n, n, n, one, a, n, b, n, zero, c, n]
    return one_call("cblas_gemm_bf16bf16f32", arguments, c)


def triangular_solve(n):
    a, b = numbers("d", n, n) / n + np.eye(n), numbers("d", n, n)
    return one_call("dtrsm_", by_reference(*"llnn", n, n, 1.0, a, n, b, n), b, b.copy())


def dot(n):
    name, arguments = "sdot_", by_reference(n, numbers("s", n), 1, numbers("s", n), 1)
    converted = list(map(as_argument, arguments))

    def run(library):
        library.sdot_.restype = ctypes.c_float
        return library.sdot_(*converted)

    run.arguments = arguments
    return name, run


def axpy(n):
    y = numbers("s", n)
    arguments = by_reference(n, np.float32(2), numbers("s", n), 1, y, 1)
    return one_call("saxpy_", arguments, y, y.copy())


def elementwise(name, limit=1, n=1 << 16):
    x = numbers(name[1], n) * limit
    x, y = np.abs(x) if name == "vsSqrt" else x, np.empty_like(x)
    return one_call(name, [n, x, y], y)


def bernoulli(skipped, n=1 << 16):
    """torch's threads share one stream: each skips the draws of those before it."""
    coins = np.empty(n, np.int32)

    def run(library):
        stream = ctypes.c_void_p()
        library.vslNewStream(ctypes.byref(stream), 1 << 20, 42)
        blas.call(library.vslSkipAheadStream, stream, np.int64(skipped * n))
        blas.call(library.viRngBernoulli, 0, stream, n, coins, np.float64(0.3))
        library.vslDeleteStream(ctypes.byref(stream))
        return coins

    return "viRngBernoulli", run


class Description(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("type", "triangle", "diagonal")]


def csr(n, per_row=16):
    """A square matrix with sorted rows and a heavy diagonal."""
    rows = [np.union1d(RANDOM.integers(0, n, per_row), [row]) for row in range(n)]
    begins = np.cumsum([0, *map(len, rows)]).astype(np.int32)
    values = np.concatenate([numbers("d", len(at)) + 20 * (at == i) for i, at in enumerate(rows)])
    return begins, begins[1:], np.concatenate(rows).astype(np.int32), values


def sparse(name, n=4096, columns=64):
    matrices, x, y = (csr(n), csr(n)), numbers("d", n * columns), np.zeros(n * columns)
    one, zero, general = np.float64(1), np.float64(0), Description(20, 0, 0)

    def run(library):
        a, b, c = handles = [ctypes.c_void_p() for _ in "abc"]
        for handle, arrays in zip((a, b), matrices, strict=True):
            blas.call(library.mkl_sparse_d_create_csr, ctypes.byref(handle), 0, n, n, *arrays)
        arguments = {
            "d_mv": (one, a, general, x, zero, y),
            "d_mm": (one, a, general, 101, x, columns, columns, zero, y, columns),
            "d_trsv": (one, a, Description(23, 40, 50), x, y),
            "d_add": (a, one, b, ctypes.byref(c)),
            "spmm": (a, b, ctypes.byref(c)),
        }
        blas.call(getattr(library, f"mkl_sparse_{name}"), 10, *arguments[name])
        if c:
            unused, values = ctypes.c_void_p(), ctypes.POINTER(ctypes.c_double)()
            library.mkl_sparse_d_export_csr(c, *[ctypes.byref(unused)] * 6, ctypes.byref(values))
            y[:n] = np.ctypeslib.as_array(values, [n])
        for handle in handles:
            library.mkl_sparse_destroy(handle)
        return y

    return f"mkl_sparse_{name}", run


def cases():
    return {
        "float32 product, 384 cubed": product("s", 384, 384, 384),
        "float64 product, 384 cubed": product("d", 384, 384, 384),
        "float64 product, 48 cubed": product("d", 48, 48, 48),
        "complex64 product, 256 cubed": product("c", 256, 256, 256),
        "bfloat16 product, 384 cubed": bfloat16_product(384),
        "float64 triangular solve, 384": triangular_solve(384),
        "float32 linear layer, 768 to 3072, 1 row": product("s", 3072, 1, 768, "t"),
        "float32 linear layer, 768 to 3072, 4 rows": product("s", 3072, 4, 768, "t"),
        "the same with 1 row, called as gemv": matrix_times_vector(768, 3072),
        "complex64 linear layer, 768 to 768, 1 row": product("c", 768, 1, 768, "t"),
        "float32 dot, 65,536": dot(1 << 16),
        "float32 axpy, 65,536": axpy(1 << 16),
        "CSR times a vector": sparse("d_mv"),
        "CSR times 64 columns": sparse("d_mm"),
        "CSR triangular solve": sparse("d_trsv"),
        "CSR plus CSR": sparse("d_add"),
        "CSR times CSR": sparse("spmm", 1024),
        "float32 erf, from -1 to 1": elementwise("vsErf"),
        "float32 erf, from -4 to 4": elementwise("vsErf", 4),
        "float32 sqrt": elementwise("vsSqrt"),
        "float32 trunc": elementwise("vsTrunc"),
        "float32 erfinv": elementwise("vsErfInv"),
        "float64 erfinv": elementwise("vdErfInv"),
        "bernoulli, the first thread's share": bernoulli(0),
        "bernoulli, the fourth thread's share": bernoulli(3),
    }


def cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def link(path, names, source, *flags):
    """A stripped library that keeps only what these entry points reach."""
    exports = path.with_suffix(".map")
    exports.write_text(f"{{ global: {'; '.join(names)}; local: *; }};")
    keep = [*(f"-Wl,-u,{name}" for name in names), f"-Wl,--version-script={exports}"]
    options = ["-O3", "-march=native", "-DNDEBUG", "-s", "-Wl,--gc-sections,-Bsymbolic"]
    return native.build(path, source, *options, *keep, *flags, language="c++")


def build_peers(prefix, folder):
    """Print what each costs to build and to ship, beside ours for the same entry points."""
    openblas = [prefix / "lib/libopenblas.a", "-fopenmp"]
    eigen = ["-isystem", prefix / "include/eigen3"]
    ours = choose("onednn", str(blas.LIBRARY), ["c++"], Environment.current())
    dense = [*DENSE, "cblas_gemm_bf16bf16f32"]
    at_hand = [
        *("sgemm_", "vsErf", "vsSqrt", "vsTrunc", "vsErfInv", "vdErfInv", "viRngBernoulli"),
        *("vslNewStream", "vslDeleteStream", "vslSkipAheadStream"),
    ]
    jobs = {
        "ours, dense": (dense, None, []),
        "OpenBLAS, dense": ([*DENSE, "sgemv_"], "", openblas),
        "OpenBLAS, dgemm alone": (["dgemm_"], "", openblas),
        "Eigen, dense": (dense, EIGEN_DENSE, eigen),
        "ours, sparse": (SPARSE, None, []),
        "Eigen, sparse": (SPARSE, EIGEN_SPARSE, eigen),
        "at hand": (at_hand, AT_HAND, [blas.replacement()._name, *native.torch_flags()]),
    }
    peers = {}
    for index, (label, (names, source, flags)) in enumerate(jobs.items()):
        start = cpu_seconds_of_children()
        objects = ours.supply(names, str(folder)).arguments if source is None else []
        path = link(folder / f"{index}.so", names, source or "", *objects, *flags)
        seconds = cpu_seconds_of_children() - start
        print(f"  {label:<24}{path.stat().st_size / 1e6:7.2f} MB{seconds:7.1f} CPU s", flush=True)
        if source is not None and len(names) > 1:
            peers[label] = (names, ctypes.CDLL(str(path)))
    return peers


def best_times(run, libraries):
    """The least CPU time of this thread for one call. The libraries take turns."""
    best = dict.fromkeys(libraries, math.inf)
    for _ in range(ROUNDS):
        for label, library in libraries.items():
            repeats = max(1, int(ROUND_SECONDS / best[label]))
            start = time.thread_time()
            for _ in range(repeats):
                run(library)
            best[label] = min(best[label], (time.thread_time() - start) / repeats)
    return best


def erfinv_error(library, letter):
    """The largest distance from MKL's result, in units in the last place, up to nearly 1."""
    x = (1 - np.geomspace(np.finfo(TYPES[letter]).eps, 0.99, 4096)).astype(TYPES[letter])
    got, expected = np.empty_like(x), np.empty_like(x)
    blas.call(getattr(library, f"v{letter}ErfInv"), len(x), x, got)
    blas.call(getattr(blas.mkl(), f"vm{letter}ErfInv"), len(x), x, expected, HIGH_ACCURACY)
    return (np.abs(got - expected) / np.spacing(expected)).max()


def main(prefix):
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    ours = blas.replacement()
    with tempfile.TemporaryDirectory() as scratch:
        print("Linked size, and time to compile and link")
        peers = build_peers(Path(prefix).absolute(), Path(scratch))
    print(f"\nOurs, and each peer's time beside it: the best of {ROUNDS} rounds on one thread")
    for title, (name, run) in cases().items():
        libraries = {label: library for label, (names, library) in peers.items() if name in names}
        expected = np.copy(run(ours))
        for label, library in libraries.items():
            np.testing.assert_allclose(run(library), expected, 1e-3, 1e-3, err_msg=label)
        best = best_times(run, {"ours": ours, **libraries})
        ratios = (f"{key.split(',')[0]} {best[key] / best['ours']:.2f}x" for key in libraries)
        print(f"  {title:<44}{best['ours'] * 1e6:8.0f} us  {'  '.join(ratios)}", flush=True)
    print("\nerfinv's largest distance from MKL's, in units in the last place")
    for letter in "sd":
        own, atens = (erfinv_error(library, letter) for library in (ours, peers["at hand"][1]))
        print(f"  {TYPES[letter].__name__}: ours {own:.0f}, ATen's {atens:.2g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
