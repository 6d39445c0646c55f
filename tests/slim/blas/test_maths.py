"""The replacements for MKL's vector mathematics and random numbers give what MKL gives."""

import ctypes

import numpy as np
import pytest

from tests.support import native
from tests.support.blas import TYPES, call, mkl, replacement
from tests.support.mkl import mklroot
from torchlink.slim.blas.entry_points import ENTRY_POINTS

TORCHS_MODE = np.int64(0x140102)
"""High accuracy, subnormal numbers kept, errors ignored."""


def inputs(kind):
    generator, limits = np.random.default_rng(14), np.finfo(kind)
    special = [
        0,
        0.5,
        1,
        1 - limits.epsneg,
        1 + limits.eps,
        limits.tiny,
        limits.tiny / 8,
        limits.max,
    ]
    magnitudes = [
        [*special, np.inf, np.nan],
        generator.random(3000),
        generator.random(3000) * 12,
        1 - 10 ** generator.uniform(-16, 0, 500),
        10 ** generator.uniform(-37, 38, 1001),
    ]
    return np.concatenate([*magnitudes, -np.concatenate(magnitudes)]).astype(kind)


@pytest.mark.parametrize(
    "level", ["default", "avx512", pytest.param("avx2", marks=pytest.mark.big)]
)
def test_functions_are_within_a_few_units_in_the_last_place(level):
    for name in (name for name in ENTRY_POINTS if name.startswith("vm")):
        x = inputs(TYPES[name[2]])
        got, expected = x.copy(), np.empty_like(x)
        call(getattr(replacement(level), name), len(x), got, got, TORCHS_MODE)
        call(getattr(mkl(), name), len(x), x, expected, TORCHS_MODE)
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(got[~finite], expected[~finite], name)
        got, expected = got[finite], expected[finite]
        with np.errstate(over="ignore"):
            units = np.abs(got - expected) / np.spacing(np.abs(expected))
        assert units.max() <= 3, (name, x[finite][units.argmax()])
        assert (np.signbit(got) == np.signbit(expected)).all(), name


@pytest.fixture(scope="module")
def generators(tmp_path_factory):
    """Today's torch no longer holds MKL's generators, so they come from Intel's archives."""

    names = [name for name, entry in ENTRY_POINTS.items() if entry.header == "random.h"]
    archives = [mklroot() / f"lib/libmkl_{n}.a" for n in ("intel_lp64", "sequential", "core")]
    flags = [*(f"-Wl,-u,{name}" for name in names), "-Wl,-Bsymbolic,--start-group", *archives]
    output = tmp_path_factory.mktemp("mkl") / "librandom.so"
    return ctypes.CDLL(str(native.build(output, "", *flags, "-Wl,--end-group", "-lm")))


def draws(library, generator, seed, skipped):
    stream = ctypes.c_void_p()
    coins, single, double = (np.empty(999, kind) for kind in (np.int32, np.float32, np.float64))
    assert not library.vslNewStream(ctypes.byref(stream), generator, ctypes.c_uint(seed))
    assert not call(library.vslSkipAheadStream, stream, np.int64(skipped))
    assert not call(library.viRngBernoulli, 0, stream, len(coins), coins, np.float64(0.3))
    for name, out in (("vsRngExponential", single), ("vdRngExponential", double)):
        offset, scale = out.dtype.type(0.25), out.dtype.type(2)
        assert not call(getattr(library, name), 0, stream, len(out), out, offset, scale)
    assert not library.vslDeleteStream(ctypes.byref(stream))
    return coins, single, double


@pytest.mark.parametrize("generator", [1 << 20, 4 << 20], ids=["MCG31", "MCG59"])
@pytest.mark.parametrize(("seed", "skipped"), [(0, 0), (42, 0), (2**32 - 5, 10**10)])
def test_a_seed_gives_mkls_random_numbers(generators, generator, seed, skipped):
    got, expected = (draws(each, generator, seed, skipped) for each in (replacement(), generators))
    np.testing.assert_array_equal(got[0], expected[0])
    np.testing.assert_allclose(got[1], expected[1], rtol=1e-5)
    np.testing.assert_allclose(got[2], expected[2], rtol=1e-7)
