"""Relinking a small libtorch, as a static one and as a shared one. The original is the judge."""

import os
import re
import shutil

import pytest

from tests.support import fuzz, macos, native, projects, small_torch
from torchlink.base.environment import Environment
from torchlink.slim import relinking
from torchlink.slim.needs import Needs


@pytest.fixture(scope="module")
def torch(tmp_path_factory):
    return small_torch.build(tmp_path_factory.mktemp("small") / "a torch")


@pytest.fixture(scope="module")
def expected(torch):
    printed = native.run(torch / "app", ok=True).stdout
    assert printed.startswith("c10 starts\ntorch starts after 1\nthe program starts\n")
    assert "range10 -1  4 4 9 150 0 1 6 41 0 2\n" in printed
    return printed


def static(torch, folder, *options):
    arguments = (torch / "main.o", "--from-shared", "--torch", torch, "-o", folder / "link")
    return native.torchlink("static", *arguments, *options, ok=True).stdout


def link(torch, folder, *options):
    response = f"@{folder}/link/link.rsp"
    native.run("c++", torch / "main.o", response, *options, "-o", folder / "app", ok=True)
    return folder / "app"


@pytest.fixture(scope="module")
def made(torch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("made") / "with space"
    return folder, static(torch, folder, "--why", "at::wrapper_CPU__relu", "--why", "aten::gelu")


@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-static"])
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_every_linker_makes_the_same_program(torch, expected, made, linker, kind):
    native.tool(f"ld.{linker}")
    program = link(torch, made[0], f"-fuse-ld={linker}", kind)
    assert native.run(program, ok=True).stdout == expected
    assert not [name for name in projects.needed(program) if "torch" in name or "c10" in name]


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("g++", "-fuse-ld=gold"), ("g++", "-fno-plt -fcf-protection"), ("clang++", "-fuse-ld=lld")],
)
def test_a_library_from_other_tools(tmp_path, compiler, flags):
    torch = small_torch.build(tmp_path / "torch", *flags.split(), compiler=native.tool(compiler))
    static(torch, tmp_path)
    expected = native.run(torch / "app", ok=True).stdout
    assert native.run(link(torch, tmp_path), ok=True).stdout == expected


def test_a_removed_operator_throws_and_the_advice_works(torch, made, tmp_path):
    result = native.run(link(torch, made[0]), "gelu")
    assert result.returncode == 3
    assert "caught torchlink: `aten::gelu` was removed from this program" in result.stderr
    assert "`--keep aten::gelu`" in result.stderr
    static(torch, tmp_path, "--keep", "aten::gelu")
    assert "\n6\n" in native.run(link(torch, tmp_path), "gelu", ok=True).stdout
    assert os.path.getsize(tmp_path / "app") > os.path.getsize(made[0] / "app") + 190_000


def test_it_says_why_and_how_large(made):
    folder, printed = made
    assert (
        "at::_ops::relu::call(int): the program imports it\n  -> the operator aten::relu" in printed
    )
    assert "  -> at::wrapper_CPU__relu(int)\n" in printed
    assert "`aten::gelu` is not kept" in printed
    assert "#" * 30 in printed
    assert (folder / "link/licenses/libtorch/LICENSE").read_text() == "a licence\n"


def test_the_same_input_gives_the_same_bytes_over_an_earlier_output(torch, made, tmp_path):
    shutil.copytree(made[0] / "link", tmp_path / "link")
    static(torch, tmp_path)
    for name in ("torch_cpu.o", "c10.o"):
        first, second = (folder / "link/libtorch" / name for folder in (made[0], tmp_path))
        assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize(
    "name", ["licenses/mine.txt", "licenses/libtorch/mine.txt", "libtorch/a.o"]
)
def test_a_file_of_the_users_is_never_lost(torch, made, tmp_path, name):
    folder = shutil.copytree(made[0] / "link", tmp_path / "link")
    (folder / name).write_text("mine")
    arguments = (torch / "main.o", "--from-shared", "--torch", torch, "-o", folder)
    assert f"would lose `{name}`" in native.refusal("static", *arguments)


def test_cpu_drops_older_kernels_and_refuses_an_older_cpu(torch, expected, tmp_path):
    qemu = native.tool("qemu-x86_64")
    static(torch, tmp_path, "--cpu", "x86-64-v3")
    program = link(torch, tmp_path)
    assert native.run(qemu, "-cpu", "max", program, ok=True).stdout == expected
    assert "\n2\n" in native.run(qemu, "-cpu", "max", program, "v").stdout
    assert "\n1\n" in native.run(torch / "app", "v").stdout
    result = native.run(qemu, "-cpu", "Nehalem", program)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("\n") == 1
    assert "`--cpu x86-64-v3`" in result.stderr


def test_a_compiler_may_be_named_by_a_relative_path(torch, tmp_path):
    (tmp_path / "c++").symlink_to(native.tool("c++"))
    arguments = (torch / "main.o", "--from-shared", "--torch", torch, "-o", "link")
    native.torchlink("static", *arguments, env={"CXX": "./c++"}, cwd=tmp_path, ok=True)


def test_archives_of_the_program_are_read_and_linked(torch, expected, tmp_path):
    native.run("ar", "rcs", tmp_path / "libmain.a", torch / "main.o", ok=True)
    arguments = (tmp_path / "libmain.a", "--from-shared", "--torch", torch, "-o", tmp_path / "link")
    native.torchlink("static", *arguments, ok=True)
    native.run("c++", f"@{tmp_path}/link/link.rsp", "-o", tmp_path / "app", ok=True)
    assert native.run(tmp_path / "app", ok=True).stdout == expected


@pytest.mark.parametrize(
    "lines",
    [
        'include("{link}/static.cmake")\ntarget_link_libraries(app PRIVATE torchlink::static)',
        "find_package(torchlink REQUIRED)\ntorchlink_link_static(app OPTIONS --keep aten::relu)",
    ],
)
def test_cmake(torch, expected, made, tmp_path, lines):
    (folder := tmp_path / "a project").mkdir()
    (folder / "main.cpp").write_text(small_torch.PROGRAM)
    start = "cmake_minimum_required(VERSION 3.21)\nproject(p CXX)\nadd_executable(app main.cpp)\n"
    (folder / "CMakeLists.txt").write_text(start + lines.format(link=made[0] / "link"))
    package = native.torchlink("flags", "--cmake-dir", ok=True).stdout.strip()
    build = projects.build(folder, f"-Dtorchlink_DIR={package}", f"-Dtorchlink_TORCH={torch}")
    assert native.run(build / "app", ok=True).stdout == expected
    assert "libtorch_cpu.so" not in projects.needed(build / "app")


def test_the_cure_for_removed_code_works_in_cmake(torch, tmp_path):
    (tmp_path / "main.cpp").write_text(small_torch.PROGRAM)
    lists = (
        "cmake_minimum_required(VERSION 3.21)\nproject(p CXX)\nadd_executable(app main.cpp)\n"
        "find_package(torchlink REQUIRED)\ntorchlink_link_static(app OPTIONS --keep=relu {})\n"
    )
    (tmp_path / "CMakeLists.txt").write_text(lists.format(""))
    package = native.torchlink("flags", "--cmake-dir", ok=True).stdout.strip()
    build = projects.build(tmp_path, f"-Dtorchlink_DIR={package}", f"-Dtorchlink_TORCH={torch}")
    said = native.run(build / "app", "gelu", ok=False).stderr
    explained = native.torchlink("explain", input=said).stdout
    (words,) = re.findall("in the `torchlink_link_static` call, add `(.*?)`", explained)
    (tmp_path / "CMakeLists.txt").write_text(lists.format(words))
    native.run("cmake", "--build", build, ok=True)
    assert "\n6\n" in native.run(build / "app", "gelu", ok=True).stdout


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_cmake_with_special_characters_in_paths(torch, expected, tmp_path, generator):
    (folder := tmp_path / "project").mkdir()
    (folder / "main.cpp").write_text(small_torch.PROGRAM)
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(p CXX)\nadd_executable(app main.cpp)\n"
        "find_package(torchlink REQUIRED)\ntorchlink_link_static(app)\n"
    )
    package = native.torchlink("flags", "--cmake-dir", ok=True).stdout.strip()
    options = (f"-Dtorchlink_DIR={package}", f"-Dtorchlink_TORCH={torch}")
    (compiler := tmp_path / "it's/c++").parent.mkdir()
    compiler.symlink_to(native.tool("c++"))
    build = tmp_path / "a$b c"
    options += (f"-DCMAKE_CXX_COMPILER={compiler}", "-G", generator)
    native.run("cmake", "-S", folder, "-B", build, *options, ok=True)
    native.run("cmake", "--build", build, ok=True)
    assert (build / "app-libtorch/link.rsp").exists()
    assert native.run(build / "app", ok=True).stdout == expected


def test_a_relinked_bundle_survives_strip_and_patchelf(torch, expected, tmp_path):
    arguments = (torch / "app", "-o", tmp_path / "out", "--slim", "--blas", "onednn")
    assert "strip" not in native.torchlink("bundle", *arguments, ok=True).stdout.split("\n\n")[-1]
    library, program = tmp_path / "out/lib/libtorch_cpu.so", tmp_path / "out/bin/app"
    native.run(native.tool("strip"), library, ok=True)
    native.run(native.PATCHELF, "--set-rpath", "$ORIGIN:/a/longer/search/path", library, ok=True)
    assert native.run(program, ok=True).stdout == expected
    assert "`--keep aten::gelu`" in native.run(program, "gelu").stderr
    assert library.stat().st_size < (torch / "lib/libtorch_cpu.so").stat().st_size - 190_000


def test_a_library_keeps_its_run_paths_and_the_names_that_it_needs(tmp_path):
    """Some wheels rename a library's file, and leave its soname."""
    other = native.build(tmp_path / "else/libother.so", "int other;", "-Wl,-soname,libother.so")
    torch = small_torch.build(tmp_path / "torch", "-Wl,-rpath,$ORIGIN/../../else", other)
    library, output = torch / "lib/libtorch_cpu.so", torch / "lib/relinked.so"
    other.rename(other.with_name("libother-12ab.so"))
    for path in (library, torch / "lib/libc10.so"):
        native.run(native.PATCHELF, "--remove-needed", "libother.so", path, ok=True)
    native.run(native.PATCHELF, "--add-needed", "libother-12ab.so", library, ok=True)
    linker = relinking.prepare(str(library), "onednn", None, Environment.current())
    relinking.relink(linker, str(output), Needs(everything=True))
    assert "libother-12ab.so" in projects.needed(output)
    native.python(f"import ctypes; ctypes.CDLL({str(output)!r})", ok=True)


def test_a_static_program_still_finds_the_other_libraries_that_libtorch_calls(tmp_path):
    """As the CPU library of a CUDA wheel calls CUPTI."""
    source = f'{small_torch.LIBRARY}extern "C" int other(); static int called = other();'
    other = native.build(tmp_path / "else/libother.so", "int other(void) { return 1; }")
    torch = small_torch.build(tmp_path / "torch", other, source=source)
    static(torch, tmp_path)
    expected = native.run(torch / "app", ok=True).stdout
    assert native.run(link(torch, tmp_path), ok=True).stdout == expected


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (".byte 0x06", "is no instruction that the decoder knows"),
        ("lea _DYNAMIC+8(%rip), %rax", "points outside the code and the data"),
        ("add %rdx, %rax; jmp *%rax", "jumps through a table that was not found"),
        ("jmp wide+1", "jumps to no instruction"),
    ],
)
def test_what_cannot_be_explained_stops_the_job_with_its_place(tmp_path, code, reason):
    source = f"""{small_torch.LIBRARY}
    #pragma GCC visibility push(hidden)
    extern "C" [[gnu::naked]] void wide() {{ asm("movl $0x6060606, %eax; ret"); }}
    void odd() {{ asm volatile("{code}"); }}"""
    torch = small_torch.build(tmp_path / "torch", source=source)
    arguments = (torch / "main.o", "--from-shared", "--torch", torch, "-o", tmp_path / "link")
    message = native.refusal("static", *arguments)
    assert "the place 0x" in message
    assert f"in `odd()`, {reason}" in message
    assert not (tmp_path / "link").exists()


def test_bad_input_gets_one_line(torch, tmp_path):
    def refusal(*arguments, torch=torch):
        return native.refusal("static", *arguments, "--torch", torch, "-o", tmp_path / "link")

    main = (torch / "main.o", "--from-shared")
    assert "name its objects" in refusal("--from-shared")
    assert "compile with `-c`" in refusal(torch / "app", "--from-shared")
    (tmp_path / "cut.o").write_bytes((torch / "main.o").read_bytes()[:10])
    assert "truncated or damaged" in refusal(tmp_path / "cut.o", "--from-shared")
    odd = (*main, "--torch", torch, "-o", tmp_path / "a\tb")
    assert "a response file cannot hold" in native.refusal("static", *odd)
    assert "only with `--from-shared`" in refusal(torch / "main.o", "--blas", "mkl")
    assert "`--torchgen` is for a static" in refusal(*main, "--torchgen", "none")
    assert "`--why nothing` names no" in refusal(*main, "--why", "nothing")
    stripped = shutil.copytree(torch, tmp_path / "stripped")
    native.run(native.tool("strip"), stripped / "lib/libtorch_cpu.so", ok=True)
    assert "no symbol table" in refusal(*main, torch=stripped)
    foreign = shutil.copytree(torch, tmp_path / "foreign")
    with open(foreign / "lib/libtorch_cpu.so", "r+b") as file:
        file.seek(18)
        file.write(bytes([183]))
    assert "x86-64 Linux" in refusal(*main, torch=foreign)
    assert not (tmp_path / "link").exists()


def test_a_program_for_another_system_is_refused(tmp_path):
    program = macos.build(tmp_path / "app", "int main(void) { return 0; }")
    arguments = (program, "-o", tmp_path / "out", "--slim", "--blas", "mkl")
    assert "x86-64 Linux" in native.refusal("bundle", *arguments)


def test_fuzz_damaged_libraries(tmp_path):
    source = small_torch.LIBRARY.replace("00000, 1", ", 1")
    torch = small_torch.build(tmp_path / "torch", source=source)
    library, environment = torch / "lib/libtorch_cpu.so", Environment.current()
    # `true` stands in for the compiler, which would take most of the time.
    linker = relinking.prepare(str(library), "onednn", None, environment)._replace(
        compiler=["true"]
    )

    def write(path):
        needs = Needs([str(torch / "app")])
        relinking.for_program(linker._replace(library=path), needs, str(tmp_path), str(tmp_path))

    fuzz.survives(write, library.read_bytes(), tmp_path / "damaged")
    assert (tmp_path / "torch_cpu.o").exists()
