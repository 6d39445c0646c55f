"""The ELF and fat binary readers against pyelftools and nvcc, and against damaged input."""

import struct
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from tests.support import fuzz, native
from torchlink.base.environment import Environment
from torchlink.diagnose.check import run as check
from torchlink.formats.cuda.fatbin import GpuCode, gpu_code
from torchlink.formats.files import read_binary
from torchlink.libtorch.describe import describe

SOURCE = """
#include <string>
namespace at { int get_num_threads(); }
extern int elsewhere __attribute__((weak));
thread_local int counter;
std::string name() { return std::to_string(at::get_num_threads() + elsewhere + counter); }
"""
FAT_BINARY = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 72) + struct.pack(
    "<HHIQ12xI40x", 2, 0x101, 64, 8, 86
)


@pytest.fixture(scope="module", params=["gnu", "sysv"])
def library(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("elf") / "libsample.so"
    flags = f"-Wl,--hash-style={request.param},-soname,libsample.so.1,-rpath,$ORIGIN:/b,-s"
    flags += ",-z,noseparate-code"
    cuda = '__attribute__((used, section(".nv_fatbin"))) static unsigned char gpu[] = '
    cuda += f"{{{', '.join(map(str, FAT_BINARY))}}};"
    return native.build(path, SOURCE + cuda, flags, language="c++")


def assert_agrees(path):
    binary = read_binary(str(path))
    with open(path, "rb") as file:
        elf = ELFFile(file)
        symbols = [
            s
            for s in elf.get_section_by_name(".dynsym").iter_symbols()
            if s["st_info"]["bind"] != "STB_LOCAL"
        ]
        needed = [tag.needed for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")]
    defined = sorted(symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF")
    undefined = {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}
    assert sorted(export.name for export in binary.exports()) == defined
    assert {symbol.name for symbol in binary.imports()} == undefined
    assert [entry.name for entry in binary.needed] == needed
    assert all(map(binary.lookup, defined))
    assert not any(map(binary.lookup, undefined))


def test_symbols(library):
    assert_agrees(library)
    binary = read_binary(str(library))
    assert (binary.soname, binary.run_paths, binary.kind) == (
        "libsample.so.1",
        ("$ORIGIN", "/b"),
        "library",
    )
    assert gpu_code(binary) == {GpuCode(86, False)}


def test_a_real_library_whose_tables_patchelf_has_moved():
    assert_agrees(native.TORCH / "lib/libc10.so")


def test_fuzz_elf(library, tmp_path):
    request = check.make_request(Environment({}), gpu="sm_90")

    def read(path):
        describe(path, None, request.environment)
        check.run([path], request)

    assert fuzz.survives(read, library.read_bytes(), tmp_path / "sample.so")


def test_fuzz_wheel(library, tmp_path):
    with zipfile.ZipFile(tmp_path / "made.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(library, "demo/sample.so")
        wheel.writestr("demo-1.dist-info/RECORD", "demo/sample.so,,\n")
    request = check.make_request(Environment({}))
    sample = (tmp_path / "made.whl").read_bytes()
    assert fuzz.survives(lambda path: check.run([path], request), sample, tmp_path / "demo.whl")


def test_fat_binaries_from_nvcc(tmp_path):
    kernel, library = tmp_path / "kernel.cu", tmp_path / "kernel.so"
    kernel.write_text("__global__ void kernel(float* x) { *x = 1; }")

    def compile_for(*targets):
        codes = [f"-gencode=arch={arch},code={code}" for arch, code in targets]
        native.run(
            native.tool("nvcc"),
            "-shared",
            "-Xcompiler=-fPIC",
            *codes,
            kernel,
            "-o",
            library,
            ok=True,
        )
        return native.report("info", library)["gpu_code"]

    assert compile_for(("compute_80", "sm_80"), ("compute_90a", "sm_90a")) == ["sm_80", "sm_90a"]
    unsupported = [
        gpu
        for gpu in ("75", "80", "86", "90", "100")
        if native.codes(library, "--gpu", f"sm_{gpu}")
    ]
    assert unsupported == ["75", "100"]
    assert compile_for(("compute_80", "compute_80")) == ["compute_80"]
    assert native.codes(library, "--gpu", "sm_100") == []
