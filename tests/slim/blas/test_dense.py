"""The replacements for BLAS give what the wheel's MKL gives, and write no more."""

import ctypes
import itertools

import numpy as np
import pytest

from tests.support.blas import TYPES, by_reference, call, mkl, replacement

ROWS, COLUMNS, PLAIN, TRANSPOSED, CONJUGATED, PACKED = 101, 102, 111, 112, 113, 151
SHAPES = [
    *((1, 1, 1), (3, 2, 0), (0, 3, 2), (1, 37, 70), (37, 1, 70), (70, 37, 1), (3, 90, 33)),
    *((90, 4, 33), (5, 5, 2), (16, 6, 8), (33, 13, 17), (200, 65, 270), (7, 1600, 9)),
    *((2100, 2, 19), (9, 2, 4200)),
]
"""Empty, thin and square, and past the end of each kind of tile and block."""
WIDEST_ON_AVX2 = ("g++", "-D__builtin_cpu_supports(name)=1", '-Dtarget(name)=target("avx2,fma")')
"""The kernels for AVX-512, with each vector split in two, for a CPU that could not run them."""


@pytest.fixture(
    params=[
        pytest.param(("default",), id="default"),
        pytest.param(("avx512",), id="widest"),
        pytest.param(("avx2",), id="avx2", marks=pytest.mark.big),
        pytest.param(("avx512", ("clang++",)), id="clang", marks=pytest.mark.big),
        pytest.param(("avx512", WIDEST_ON_AVX2), id="split", marks=pytest.mark.big),
    ]
)
def ours(request):
    return replacement(*request.param)


@pytest.fixture
def random():
    generator = np.random.default_rng(14)

    def numbers(letter, *shape):
        real, imaginary = generator.standard_normal((2, *shape))
        return TYPES[letter](real + 1j * imaginary if letter in "cz" else real)

    return numbers


def assert_close(got, expected):
    error = 100 * np.finfo(expected.dtype).eps * max(1, np.abs(expected).max(initial=0))
    assert np.abs(got - expected).max(initial=0) <= error


def compare(ours, name, *arguments):
    """Make one call to each library, and compare every array afterwards, padding and all."""
    copies = [[a.copy() if isinstance(a, np.ndarray) else a for a in arguments] for _ in range(2)]
    call(getattr(ours, name), *copies[0])
    call(getattr(mkl(), name), *copies[1])
    for got, expected in zip(*copies, strict=True):
        if isinstance(got, np.ndarray) and got.dtype.kind in "fc":
            assert_close(got, expected)


def stored(random, letter, rows, columns, transposed=False):
    """A column-major matrix with room between its columns, and their distance."""
    rows, columns = (columns, rows) if transposed else (rows, columns)
    return random(letter, columns, rows + 3), rows + 3


@pytest.mark.parametrize("letter", TYPES)
def test_gemm(ours, random, letter):
    operations = itertools.cycle(itertools.product("ntC", "NTc"))
    for (m, n, k), beta in itertools.product(SHAPES, (0, 1, 0.5, -2)):
        left, right = next(operations)
        a, b = stored(random, letter, m, k, left != "n"), stored(random, letter, k, n, right != "N")
        c = stored(random, letter, m, n)
        arguments = (left, right, m, n, k, random(letter), *a, *b, TYPES[letter](beta), *c)
        compare(ours, f"{letter}gemm_", *by_reference(*arguments))


@pytest.mark.parametrize("letter", TYPES)
@pytest.mark.parametrize("n", [1, 20])
def test_a_factor_of_zero_hides_what_it_multiplies(ours, letter, n):
    ones, zero, one = np.ones((20, 20), TYPES[letter]), TYPES[letter](0), TYPES[letter](1)
    gemm = getattr(ours, f"{letter}gemm_")
    c = ones * np.nan
    call(gemm, *by_reference("n", "n", 20, n, 20, one, ones, 20, ones, 20, zero, c, 20))
    assert (c[:n] == 20).all()
    call(gemm, *by_reference("n", "n", 20, n, 20, zero, ones * np.nan, 20, ones, 20, one, c, 20))
    assert (c[:n] == 20).all()


@pytest.mark.parametrize("letter", TYPES)
@pytest.mark.parametrize(
    ("count", "m", "n", "k"), [(7, 9, 8, 5), (3, 100, 90, 80), (40, 30, 1, 64)]
)
def test_batched_gemm(ours, random, letter, count, m, n, k):
    a, b, c = random(letter, count, m, k), random(letter, count, n, k), random(letter, count, n, m)
    alpha, beta = random(letter), random(letter)
    expected = alpha * b @ a.conj().transpose(0, 2, 1) + beta * c
    left, right, result = (np.array([x.ctypes.data for x in each]) for each in (a, b, c))
    group = by_reference(CONJUGATED, PLAIN, m, n, k, alpha, left, k, right, k, beta, result, m)
    call(getattr(ours, f"cblas_{letter}gemm_batch"), COLUMNS, *group, 1, *by_reference(count))
    assert_close(c, expected)


@pytest.mark.parametrize("name", ["bf16bf16f32", "f16f16f32"])
def test_gemm_of_16_bit_floats(ours, random, name):
    def narrow(x):
        short = (x.view(np.uint32) >> 16) if name.startswith("b") else x.astype("f2").view("u2")
        return short.astype(np.uint16)

    for (m, n, k), left in zip(SHAPES[3:], itertools.cycle((PLAIN, TRANSPOSED))):
        (a, lda), (b, ldb) = stored(random, "s", m, k, left != PLAIN), stored(random, "s", k, n)
        operands = (narrow(a), lda, narrow(b), ldb, np.float32(0.5), *stored(random, "s", m, n))
        compare(ours, f"cblas_gemm_{name}", COLUMNS, left, PLAIN, m, n, k, np.float32(2), *operands)


def test_every_half_float_is_widened_exactly(ours):
    size, zero, one = 1 << 16, np.float32(0), np.float32(1)
    halves, wide = np.arange(size, dtype=np.uint16), np.empty(size, np.float32)
    operands = (one, halves, size, np.ones(1, np.float16), 1, zero, wide, size)
    call(ours.cblas_gemm_f16f16f32, COLUMNS, PLAIN, PLAIN, size, 1, 1, *operands)
    np.testing.assert_array_equal(wide, halves.view(np.float16).astype(np.float32))


@pytest.mark.parametrize("m", [1, 50])
def test_a_packed_weight(ours, random, m):
    n, k, weight_side = 33, 70, 162
    x, weight, y = random("s", m, k), random("s", n, k), random("s", m, n)
    expected = 2 * x @ weight.T + y
    packed = np.empty(ours.cblas_sgemm_pack_get_size(weight_side, m, n, k), np.uint8)
    two, one = np.float32(2), np.float32(1)
    call(ours.cblas_sgemm_pack, ROWS, weight_side, TRANSPOSED, m, n, k, two, weight, k, packed)
    call(ours.cblas_sgemm_compute, ROWS, PLAIN, PACKED, m, n, k, x, k, packed, k, one, y, n)
    assert_close(y, expected)


@pytest.mark.parametrize("letter", "sd")
def test_gemv(ours, random, letter):
    shapes = [(1, 1), (7, 3), (300, 301), (2, 5000)]
    for (m, n), operation, (x_step, y_step) in itertools.product(shapes, "nt", [(1, 1), (-2, 3)]):
        x, y = random(letter, 3 * max(m, n)), random(letter, 3 * max(m, n))
        operands = (*stored(random, letter, m, n), x, x_step, random(letter), y, y_step)
        compare(ours, f"{letter}gemv_", *by_reference(operation, m, n, random(letter), *operands))


@pytest.mark.parametrize("letter", TYPES)
def test_trsm(ours, random, letter):
    shapes = itertools.cycle([(1, 1), (5, 3), (41, 70), (100, 1), (90, 130)])
    for side, triangle, operation, diagonal in itertools.product("LR", "LU", "NTC", "NU"):
        m, n = next(shapes)
        size = m if side == "L" else n
        a = random(letter, size, size) / size + 2 * np.eye(size, dtype=TYPES[letter])
        operands = (m, n, random(letter), a, size, *stored(random, letter, m, n))
        compare(
            ours, f"{letter}trsm_", *by_reference(side, triangle, operation, diagonal, *operands)
        )


@pytest.mark.parametrize("letter", TYPES)
@pytest.mark.parametrize("size", [0, 1, 131, 140_000])
def test_vectors(ours, random, letter, size):
    x, y = random(letter, 3 * size + 1), random(letter, 3 * size + 1)
    for x_step, y_step in [(1, 1), (-2, 3)]:
        pair = by_reference(x, x_step, y, y_step)
        compare(ours, f"{letter}axpy_", *by_reference(size, random(letter)), *pair)
        compare(ours, f"{letter}copy_", *by_reference(size), *pair)
        if letter in "sd":
            compare(ours, f"cblas_{letter}axpy", size, random(letter), x, x_step, y, y_step)
            compare(ours, f"{letter}scal_", *by_reference(size, random(letter), y, y_step))
        for suffix in [""] if letter in "sd" else ["u", "c"]:
            function, result = getattr(ours, f"{letter}dot{suffix}_"), np.zeros((), x.dtype)
            if suffix:
                call(function, result, *by_reference(size), *pair)
            else:
                function.restype = np.ctypeslib.as_ctypes_type(x.dtype)
                result[()] = call(function, *by_reference(size), *pair)
            left = x[:: abs(x_step)][:size][:: np.sign(x_step)].astype(np.clongdouble)
            exact = (left.conj() if suffix == "c" else left) @ y[::y_step][:size]
            assert abs(result - exact) <= 20 * np.finfo(x.dtype).eps * size**0.5


@pytest.mark.parametrize("letter", "sd")
def test_copies_and_sums_of_matrices(ours, random, letter):
    size, prefix = ctypes.c_size_t, f"MKL_{letter.upper()}omat"
    for order, operation in itertools.product(b"RC", b"NT"):
        a, b, c = random(letter, 3, 60, 60)
        shape = (size(9), size(19), random(letter), a, size(60))
        compare(ours, f"{prefix}copy", order, operation, *shape, b, size(50))
        compare(ours, f"{prefix}copy2", order, operation, *shape, size(3), b, size(50), size(2))
        rest = (random(letter), b, size(50), c, size(40))
        compare(ours, f"{prefix}add", order, operation, ord("N"), *shape, *rest)
