"""MKL's licence forbids disassembly, so no byte of its code may be read."""

import re

import numpy as np
import pytest
from iced_x86 import Decoder

from tests.support import native
from torchlink.base.environment import Environment
from torchlink.formats.elf import tables
from torchlink.slim.analysis.contents import read_contents
from torchlink.slim.library import read_library
from torchlink.slim.relink.writing import Choice, write_object
from torchlink.slim.x86_64 import decode, instructions, lengths

HERE = Environment.current()
MARK = b"ClosedBlock"
LIBRARY = """
#define MARK asm volatile("jmp 1f; .ascii \\"ClosedBlock\\"; 1:")
namespace at::_ops {
struct relu { static int call(int); };
int relu::call(int x) { return x > 0 ? x : 0; }
}
const char* schema = "relu(Tensor self) -> Tensor";
extern "C" int helper(int x) { return x + 20; }
int before(int x) { asm volatile(".fill 999, 1, 0x90"); return x + 1; }
extern "C" {
int sgemm_(int x) { MARK; return helper(x); }
int mkl_blas_sgemm(int x) { MARK; return sgemm_(x) * 2; }
int mkl_lapack_unused() { MARK; return 7; }
}
int after(int x) { return mkl_blas_sgemm(x); }
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("closed")
    flags = ["-O0", "-Wl,-soname,libtorch_cpu.so,-rpath,$ORIGIN"]
    return native.build(folder / "libtorch_cpu.so", LIBRARY, *flags, language="c++")


def test_the_decoder_is_given_no_byte_of_it(built, monkeypatch):
    given = []
    for module in (decode, instructions, lengths):
        monkeypatch.setattr(module, "Decoder", lambda *all: given.append(all[1]) or Decoder(*all))
    decode.decode(read_library(str(built)), HERE)
    assert built.read_bytes().count(MARK) == 3
    assert given
    assert not any(MARK in code for code in given)


def test_other_processes_decode_it_alike_in_any_stretches(built, monkeypatch):
    library = read_library(str(built))
    alone = np.sort(decode.decode(library, HERE))
    monkeypatch.setattr(instructions, "_WORTH_A_PROCESS", 0)
    monkeypatch.setattr(lengths, "lengths_of", None)
    monkeypatch.setattr("torchlink.slim.library._STRETCH", 512)
    assert len(alone)
    assert np.sort(decode.decode(library, HERE)).tolist() == alone.tolist()


def test_no_byte_of_it_is_copied_and_calls_to_it_are_left_to_the_linker(built, tmp_path):
    library, output = read_library(str(built)), tmp_path / "torch_cpu.o"
    everything = Choice(library.is_code | library.is_data, library.exported.keys())
    written = write_object(library, read_contents(library, HERE), everything, str(output))
    assert MARK not in output.read_bytes()
    assert "mkl_blas_sgemm" in written.imports


def test_in_the_real_library_no_readable_stretch_holds_a_function_of_mkl():
    library = read_library(str(native.TORCH / "lib/libtorch_cpu.so"))
    is_own = re.compile(r"(mkl_|MKL_|cblas_|Dfti|vm[sd][A-Z]|[sdcz]gemm_$)").match
    rows, names = tables.symbols(library.elf, library.sections[".symtab"])
    own = np.sort(rows["address"][[bool(is_own(name)) for name in names]])
    assert len(own) > 10_000
    for start, code in library.open_code():
        assert np.searchsorted(own, start) == np.searchsorted(own, start + len(code))
