"""The replacements of `--blas onednn` as a library of their own, to call beside the wheel's MKL."""

import ctypes
import functools
import hashlib
import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
from elftools.elf.elffile import ELFFile

from tests.support import downloads, native
from torchlink.base.environment import Environment
from torchlink.slim.blas import onednn
from torchlink.slim.blas.choice import choose
from torchlink.slim.blas.entry_points import ENTRY_POINTS

LIBRARY = native.TORCH / "lib" / "libtorch_cpu.so"
TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}

# oneDNN's function is local to libtorch, so only the relinker can name it. Here a pointer does.
_BRIDGE = """
void* onednn_product;
asm(".text; .globl dnnl_sgemm; dnnl_sgemm: movq onednn_product@GOTPCREL(%rip), %r11; jmp *(%r11)");
"""


@functools.cache
def mkl():
    """The wheel's own entry points."""
    return ctypes.CDLL(str(LIBRARY))


@functools.cache
def replacement(level="avx512", compiler=("c++",)):
    """Every entry point, using vectors no wider than this value of `ATEN_CPU_CAPABILITY`."""

    def make(folder):
        folder.mkdir()
        blas = choose("onednn", str(LIBRARY), compiler, Environment.current())
        objects = blas.supply(ENTRY_POINTS, str(folder)).arguments
        flags = [*objects, *native.torch_flags(), "-fopenmp", "-Wl,-Bsymbolic", "-Wl,-z,defs"]
        built = native.build(folder / "avx512.so", _BRIDGE, *flags, language="c++")
        for narrower in ("default", "avx2"):
            shutil.copy(built, folder / f"{narrower}.so")

    sources = sorted(Path(onednn.SOURCE).iterdir()) + sorted(
        Path(onednn.SOURCE).parent.glob("*.py")
    )
    texts = [f"{LIBRARY} {compiler}".encode(), *map(Path.read_bytes, sources)]
    folder = downloads.cached(f"blas/{hashlib.sha256(b''.join(texts)).hexdigest()[:12]}", make)
    mkl()  # first, so that both use the wheel's OpenMP
    library = ctypes.CDLL(str(folder / f"{level}.so"))
    anchor = ctypes.cast(mkl().sgemm_, ctypes.c_void_p).value
    address = anchor - _address("sgemm_") + _address("dnnl_sgemm")
    ctypes.c_void_p.in_dll(library, "onednn_product").value = address
    with mock.patch.dict(os.environ, ATEN_CPU_CAPABILITY=level):
        call(library.vsSqrt, 1, np.ones(1, np.float32), np.ones(1, np.float32))  # reads it, once
    return library


@functools.cache
def _address(name):
    with LIBRARY.open("rb") as file:
        elf = ELFFile(file)
        place = elf.get_section_by_name(".strtab").data().index(b"\0%s\0" % name.encode()) + 1
        table = elf.get_section_by_name(".symtab").data()
    rows = np.frombuffer(table, [("name", "<u4"), ("", "V4"), ("address", "<u8"), ("", "V8")])
    return int(rows["address"][rows["name"] == place][0])


@functools.cache
def _pair_of(real):
    return type("Pair", (ctypes.Structure,), {"_fields_": [("real", real), ("imag", real)]})


def as_argument(value):
    """An array as its address, and a numpy scalar as the C value of its type."""
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    if isinstance(value, np.complexfloating):
        return _pair_of(np.ctypeslib.as_ctypes_type(value.real.dtype))(value.real, value.imag)
    if isinstance(value, np.generic):
        return np.ctypeslib.as_ctypes_type(value.dtype)(value)
    return value


def call(function, *arguments):
    """Call a C function."""
    return function(*map(as_argument, arguments))


def by_reference(*arguments):
    """Arguments as Fortran takes them. A string is an option."""
    kinds = {int: np.int32, str: "S1"}
    return [np.asarray(value, kinds.get(type(value))) for value in arguments]
