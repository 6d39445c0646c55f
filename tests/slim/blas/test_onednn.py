"""`--blas onednn` supplies or refuses each entry point that torch calls, and links only those."""

import ctypes
import struct

import pytest

from tests.support import blas, downloads, mkl, native, sites
from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.formats.files import read_binary
from torchlink.formats.objects.archive import read_archive
from torchlink.slim.blas.choice import choose
from torchlink.slim.blas.entry_points import ENTRY_POINTS

CALLED_BY_MKL_ITSELF = (
    "xerbla",
    "progress",
    "ilaenv",
    "vmlset",
    "mkl_dft_",
    "mkl_vml_",
    "mkl_serv_",
    "mkl_blas_",
    "_errchk",
)
PRODUCT = """
#include <stdio.h>
void sgemm_(), vsExp();
int main() {
  float a[36], c[36], one = 1, zero = 0;
  int n = 6;
  for (int i = 0; i < 36; ++i) a[i] = 0.5;
  sgemm_("n", "n", &n, &n, &n, &one, a, &n, a, &n, &zero, c, &n);
  vsExp(36, c, c);
  printf("%.3f", c[35]);
}
"""


def onednn(library=blas.LIBRARY, compiler="c++"):
    return choose("onednn", str(library), [compiler], Environment.current())


def symbols(path, *options):
    return set(native.run("nm", "--format=just-symbols", *options, path, ok=True).stdout.split())


@pytest.mark.parametrize(
    "release",
    [None, *(pytest.param(n, marks=pytest.mark.big) for n in ("old-abi", "cuda", "newest"))],
)
def test_only_lapack_and_fourier_transforms_are_refused(release):
    torch = sites.site_of(downloads.environment(release)) / "torch" if release else native.TORCH
    library = torch / "lib/libtorch_cpu.so"
    relocations = native.run("readelf", "--relocs", "--wide", library, ok=True).stdout
    public = read_archive(str(mkl.mklroot() / "lib/libmkl_intel_lp64.a")).symbols
    called = {
        name
        for name in public.intersection(relocations.split())
        if not any(part in name.lower() for part in CALLED_BY_MKL_ITSELF)
    }
    assert len(called) > 190
    replacement = onednn(library)
    refusals = filter(None, map(replacement.refusal, called))
    assert {r.partition(" (")[0] for r in refusals} == {
        "needs MKL's LAPACK",
        "needs MKL's Fourier transforms",
    }
    assert replacement.needs("sgemm_") == ("dnnl_sgemm",)
    assert replacement.needs("vmsTanh") == ("Sleef_tanhf8_u10avx2", "Sleef_tanhf16_u10avx512f")


@pytest.mark.parametrize(
    "names",
    [
        ["vmsErfInv", "vmsTanh", "vdLn", "cblas_gemm_bf16bf16f32"],
        *(pytest.param([name], marks=pytest.mark.big) for name in ENTRY_POINTS if "gemm" in name),
    ],
    ids=lambda names: names[0],
)
def test_an_object_holds_what_was_asked_for_and_needs_what_was_said(tmp_path, names):
    replacement = onednn()
    (path,) = replacement.supply(names, str(tmp_path)).arguments
    assert symbols(path, "--defined-only") & set(ENTRY_POINTS) == set(names)
    from_torch = {name for name in symbols(path, "-u") if name.startswith(("dnnl", "Sleef"))}
    assert from_torch == {needed for name in names for needed in replacement.needs(name)}


@pytest.mark.big
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_library_without_onednn_or_sleef_and_a_static_link(tmp_path, compiler):
    folder = tmp_path / "a draft"
    folder.mkdir()
    replacement = onednn(native.build(tmp_path / "libbare.so", "int x;"), native.tool(compiler))
    supply = replacement.supply(["sgemm_", "vsExp", "zdotc_"], str(folder), str(tmp_path / "final"))
    folder.rename(tmp_path / "final")
    flags = ["-static", "-Wl,--gc-sections", "-lstdc++", "-lgomp", "-lm"]
    program = native.build(tmp_path / "program", PRODUCT, *supply.arguments, *flags)
    assert native.run(program, ok=True).stdout == "4.482"
    assert "zdotc_" not in symbols(program)
    # The first x86-64 CPUs had nothing newer than SSE2.
    assert native.run(native.tool("qemu-x86_64"), "-cpu", "Opteron_G1", program).stdout == "4.482"


def test_a_refused_entry_point_that_is_linked_all_the_same_throws(tmp_path):
    source = """
    #include <cstdio>
    #include <exception>
    extern "C" void dgesdd_();
    int main() { try { dgesdd_(); } catch (std::exception& error) { std::puts(error.what()); } }
    """
    objects = onednn().supply(["dgesdd_"], str(tmp_path)).arguments
    program = native.build(tmp_path / "program", source, *objects, language="c++")
    assert native.run(program, ok=True).stdout == (
        "this operator needs MKL's LAPACK (`dgesdd_`), which `--blas onednn` lacks; "
        "use `--blas mkl`\n"
    )


def test_a_function_of_the_c_library_is_left_to_the_linker(tmp_path):
    replacement, names = onednn(), ["pthread_atfork", "stat", "__divti3"]
    assert not any(map(replacement.refusal, names))
    assert all(map(replacement.refusal, ["cblas_hgemm", "dsyrk_", "vsCbrt", "MKL_malloc"]))
    (path,) = replacement.supply(names, str(tmp_path)).arguments
    assert not symbols(path) & set(names)


def test_an_object_is_compiled_again_only_if_the_compiler_would_read_something_else(tmp_path):
    header, log = tmp_path / "forced.h", tmp_path / "log"
    compiler = ["sh", "-c", f'echo "$@" >> {log}; exec c++ -include {header} "$@"', "sh"]
    environment = Environment.current().with_variables(TORCHLINK_CACHE=str(tmp_path / "cache"))
    replacement = choose("onednn", str(blas.LIBRARY), compiler, environment)
    for number, (name, compilations) in enumerate([("first", 1), ("first", 1), ("second", 2)]):
        header.write_text(f"int {name} = 1;")
        (folder := tmp_path / str(number)).mkdir()
        (path,) = replacement.supply(["dgesdd_"], str(folder)).arguments
        assert {name, "dgesdd_"} <= symbols(path)
        assert log.read_text().split().count("-c") == compilations


def test_a_name_from_a_binary_never_becomes_code(tmp_path):
    with pytest.raises(TorchlinkError, match="is not the name of"):
        onednn().supply(["f(); int g"], str(tmp_path))


def test_a_missing_compiler_is_named(tmp_path):
    with pytest.raises(TorchlinkError, match="no-such-compiler: no such file"):
        onednn(compiler="no-such-compiler").supply(["sgemm_"], str(tmp_path))


@pytest.mark.parametrize(
    "variables", [{}, {"MKL_NUM_THREADS": 1}, {"OMP_NUM_THREADS": 1}, {"OMP_NUM_THREADS": 999}]
)
def test_the_default_number_of_threads_is_mkls(variables):
    libraries = [str(blas.LIBRARY), blas.replacement()._name]
    code = f"import ctypes; print(*(ctypes.CDLL(n).MKL_Get_Max_Threads() for n in {libraries}))"
    theirs, ours = native.python(code, env=variables, ok=True).stdout.split()
    assert ours == theirs


def test_a_thread_keeps_the_number_that_it_set():
    library, text = blas.replacement(), ctypes.create_string_buffer(198)
    assert library.MKL_Set_Num_Threads_Local(5) == 0
    assert library.MKL_Get_Max_Threads() == 5
    assert library.MKL_Set_Num_Threads_Local(0) == 5
    library.MKL_Get_Version_String(text, len(text))
    assert text.value.startswith(b"No MKL")


def test_a_damaged_symbol_table_is_one_clear_error(tmp_path):
    library = native.build(tmp_path / "libtorch_cpu.so", "int sgemm_;")
    number = [section.name for section in read_binary(str(library)).sections()].index(".symtab")
    data = bytearray(library.read_bytes())
    (headers,) = struct.unpack_from("<Q", data, 40)
    struct.pack_into("<I", data, headers + 64 * number + 40, 999)  # its string table
    library.write_bytes(data)
    with pytest.raises(FileError, match="truncated or damaged"):
        onednn(library)
