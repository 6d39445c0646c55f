"""The replacements for MKL's sparse BLAS give what dense arithmetic gives."""

import ctypes
import itertools

import numpy as np
import pytest

from tests.support.blas import TYPES, call, mkl, replacement

OPERATIONS = {10: lambda a: a, 11: lambda a: a.T, 12: lambda a: a.T.conj()}
LAYOUTS = {101: "C", 102: "F"}
FORMS = [(1, 101), (3, 101), (3, 102)]
"""The size of a block and its layout. Blocks of 1 are CSR."""


class Description(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("type", "triangle", "diagonal")]


GENERAL = Description(20, 0, 0)


class Sparse:
    """One library's functions for one type."""

    def __init__(self, library, letter):
        self.library, self.letter, self.kind = library, letter, TYPES[letter]
        self.generator = np.random.default_rng(14)
        self.arrays = []

    def __call__(self, name, *arguments):
        return call(getattr(self.library, f"mkl_sparse_{self.letter}_{name}"), *arguments)

    def random(self, *shape, density=1):
        real, imaginary = self.generator.standard_normal((2, *shape))
        kept = self.generator.random(shape) < density
        return self.kind(kept * (real + 1j * imaginary if self.letter in "cz" else real))

    def handle(self, dense, block=1, layout=101):
        rows, columns = (size // block for size in dense.shape)
        blocks = dense.reshape(rows, block, columns, block).swapaxes(1, 2)
        present = blocks.any(axis=(2, 3))
        values = (blocks if layout == 101 else blocks.swapaxes(2, 3))[present].copy()
        starts = np.cumsum([0, *present.sum(axis=1)]).astype(np.int32)
        arrays = (starts, starts[1:], present.nonzero()[1].astype(np.int32), values)
        self.arrays.append(arrays)
        made = ctypes.c_void_p()
        shape = (rows, columns) if block == 1 else (layout, rows, columns, block)
        name = "create_csr" if block == 1 else "create_bsr"
        assert not self(name, ctypes.byref(made), 0, *shape, *arrays)
        return made

    def take(self, handle):
        """A result as a dense matrix."""
        numbers, places = [ctypes.c_int() for _ in range(3)], [ctypes.c_void_p() for _ in range(4)]
        assert not self("export_csr", handle, *map(ctypes.byref, numbers + places))
        base, rows, columns = (number.value for number in numbers)

        def array(place, kind, size):
            return np.frombuffer(ctypes.string_at(place, size * np.dtype(kind).itemsize), kind)

        begins, ends = array(places[0], np.int32, rows), array(places[1], np.int32, rows)
        indexes, values = (
            array(places[2], np.int32, ends[-1]),
            array(places[3], self.kind, ends[-1]),
        )
        positions = np.repeat(np.arange(rows), ends - begins) * columns + indexes
        assert base == 0
        assert (np.diff(positions) > 0).all()
        assert not self.library.mkl_sparse_destroy(handle)
        dense = np.zeros((rows, columns), self.kind)
        dense.flat[positions] = values
        return dense


@pytest.fixture(params=TYPES)
def sparse(request):
    return Sparse(replacement(), request.param)


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=0, atol=1000 * np.finfo(got.dtype).eps)


def leading(array):
    return max(array.strides) // array.itemsize


def test_products_with_dense_matrices(sparse):
    for form, operation, layout, n in itertools.product(FORMS, OPERATIONS, LAYOUTS, (2, 70)):
        stored, alpha, beta = sparse.random(60, 45, density=0.1), sparse.random(), sparse.random()
        a, handle = OPERATIONS[operation](stored), sparse.handle(stored, *form)
        b, c = (sparse.random(rows, n).copy(LAYOUTS[layout]) for rows in a.shape[::-1])
        expected = alpha * a @ b + beta * c
        operands = (layout, b, n, leading(b), beta, c, leading(c))
        assert not sparse("mm", operation, alpha, handle, GENERAL, *operands)
        assert_close(c, expected)
        x, y = b[:, 0].copy(), np.full(len(a), np.nan, sparse.kind)
        assert not sparse("mv", operation, alpha, handle, GENERAL, x, sparse.kind(0), y)
        assert_close(y, alpha * a @ x)


@pytest.mark.parametrize("density", [0, 0.2])
def test_products_and_sums_of_sparse_matrices(sparse, density):
    for operation, layout in itertools.product(OPERATIONS, LAYOUTS):
        stored, alpha = sparse.random(12, 21, density=density), sparse.random()
        a, handle, result = OPERATIONS[operation](stored), sparse.handle(stored), ctypes.c_void_p()
        b, other = sparse.random(a.shape[1], 9, density=0.2), sparse.random(*a.shape, density=0.2)
        c = np.full((len(a), 9), np.nan, sparse.kind, LAYOUTS[layout])
        assert not sparse("spmmd", operation, handle, sparse.handle(b), layout, c, leading(c))
        assert_close(c, a @ b)
        place = ctypes.byref(result)
        assert not sparse.library.mkl_sparse_spmm(operation, handle, sparse.handle(b), place)
        assert_close(sparse.take(result), a @ b)
        assert not sparse("add", operation, handle, alpha, sparse.handle(other), place)
        assert_close(sparse.take(result), alpha * a + other)


def test_triangular_systems(sparse):
    for form, operation, lower, unit in itertools.product(FORMS, OPERATIONS, *[(False, True)] * 2):
        identity = np.eye(18, dtype=sparse.kind)
        stored, alpha = sparse.random(18, 18, density=0.3) / 8 + 2 * identity, sparse.random()
        triangle = np.tril(stored) if lower else np.triu(stored)
        a = OPERATIONS[operation](np.where(identity, 1, triangle) if unit else triangle)
        system = (
            operation,
            alpha,
            sparse.handle(stored, *form),
            Description(23, 41 - lower, 50 + unit),
        )
        for layout, order in LAYOUTS.items():
            x = sparse.random(18, 5).copy(order)
            y = np.empty_like(x)
            assert not sparse("trsm", *system, layout, x, 5, leading(x), y, leading(y))
            assert_close(y, np.linalg.solve(a, alpha * x))
        vector = np.empty(18, sparse.kind)
        assert not sparse("trsv", *system, x[:, 0].copy(), vector)
        assert_close(vector, y[:, 0])


def test_a_missing_diagonal_is_answered_as_mkl_does():
    def outcome(library):
        sparse, y = Sparse(library, "d"), np.zeros(3)
        handle = sparse.handle(np.array([[1.0, 0, 0], [2, 0, 0], [3, 4, 5]]))
        status = sparse("trsv", 10, np.float64(1), handle, Description(23, 40, 50), np.ones(3), y)
        return status or np.isfinite(y).tolist()

    assert outcome(replacement()) == outcome(mkl())
