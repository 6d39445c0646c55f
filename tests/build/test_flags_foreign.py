"""The flags for another platform's torch, given to that platform's linker."""

import shutil
from pathlib import Path

import pytest

import torchlink
from tests.support import llvm, macos, native, projects, windows, wine
from tests.support.projects import flags

THREADS = """
    namespace at { IMPORT int get_num_threads(); }
    namespace c10 { struct IMPORT GradMode { static bool is_enabled(); }; }
    extern "C" int printf(const char*, ...);
    int main() { printf("%d %d", at::get_num_threads() > 0, c10::GradMode::is_enabled()); }
"""
ANNOUNCE = 'extern "C" int printf(const char*, ...); static int loaded = printf("cuda ");'
MAIN = "__declspec(dllimport) int core(void); int main(void) { return core(); }"


def cuda_mock(root, function):
    projects.headers(root)
    windows.build(root / "lib/c10.dll", "__declspec(dllexport) int core(void) { return 0; }")
    windows.build(root / "lib/torch_cpu.dll", "__declspec(dllexport) int cpu;")
    windows.build(root / "lib/torch_cuda.dll", ANNOUNCE + function, language="c++")
    return root


def test_the_real_windows_torch_links_and_runs(tmp_path):
    torch = tmp_path / "my torch"
    torch.symlink_to(windows.torch())
    compiling = flags("--torch", torch, "--cflags")
    assert {"/std:c++20", "/MD", "/EHsc", f"/I{torch}/include"} <= set(compiling)
    source = THREADS.replace("IMPORT", "__declspec(dllimport)")
    member = windows.compile_object(
        tmp_path / "main.obj", source, *compiling, "/WX", language="c++"
    )
    response = tmp_path / "libs.rsp"
    response.write_text(native.torchlink("flags", "--torch", torch, "--libs", ok=True).stdout)
    windows.link(tmp_path / "app.exe", member, f"@{response}")
    search = [windows.torch() / "lib", windows.redistributable()]
    assert wine.run(tmp_path / "app.exe", search=search, ok=True).stdout == "1 1"
    assert flags("--torch", torch) == [*compiling, "/link", *flags("--torch", torch, "--libs")]


def test_a_windows_extension_gets_the_windows_python_or_a_note(tmp_path):
    result = native.torchlink("flags", "--for", "extension", "--torch", windows.torch(), ok=True)
    assert "torch_python.lib" in result.stdout
    assert "Python.h" in result.stderr
    (tmp_path / "Lib/site-packages").mkdir(parents=True)
    (tmp_path / "Lib/site-packages/torch").symlink_to(windows.torch())
    (tmp_path / "pyvenv.cfg").write_text(f"home = {windows.python()}\nversion = 3.11.0\n")
    words = flags("--for", "extension", "--torch", tmp_path)
    assert {f"/I{windows.python()}/include", f"/LIBPATH:{windows.python()}/libs"} <= set(words)


@pytest.mark.parametrize(
    "function",
    [
        "namespace at::cuda { __declspec(dllexport) int warp_size() { return 32; } }",
        "__declspec(dllexport) int data; __declspec(dllexport) int other() { return 0; }",
    ],
)
def test_the_cuda_dll_is_kept_by_a_symbol_that_it_really_has(tmp_path, function):
    root = cuda_mock(tmp_path / "torch", function)
    for options, output in (((), "cuda "), (("--device", "cpu"), "")):
        app = windows.build(tmp_path / "app.exe", MAIN, *flags("--torch", root, "--libs", *options))
        assert wine.run(app, search=[root / "lib"], ok=True).stdout == output


def test_cmake_links_for_windows_and_copies_the_dlls(tmp_path):
    root = cuda_mock(tmp_path / "my torch", "__declspec(dllexport) int f() { return 0; }")
    shutil.copy(root / "lib/c10.dll", root / "lib/torch_python.dll")
    (tmp_path / "main.c").write_text(MAIN)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.21)
        project(demo C)
        find_package(torchlink REQUIRED)
        add_executable(app main.c)
        target_link_libraries(app PRIVATE torchlink::app ${RUNTIME})
        target_link_options(app PRIVATE /nodefaultlib /manifest:no)
        torchlink_copy_dlls(app)""")
    (tmp_path / "clang-cl").symlink_to(llvm.tool("clang"))
    build = projects.build(
        tmp_path,
        f"-Dtorchlink_DIR={native.torchlink('flags', '--cmake-dir').stdout.strip()}",
        f"-Dtorchlink_TORCH={root}",
        "-DCMAKE_SYSTEM_NAME=Windows",
        "-DCMAKE_BUILD_TYPE=Release",
        f"-DCMAKE_C_COMPILER={tmp_path}/clang-cl",
        "-DCMAKE_C_COMPILER_WORKS=ON",
        "-DCMAKE_C_STANDARD_LIBRARIES=",
        f"-DCMAKE_LINKER={llvm.tool('lld-link')}",
        f"-DRUNTIME={';'.join(map(str, windows.runtime()))}",
    )
    assert wine.run(build / "app.exe", ok=True).stdout == "cuda "
    assert not (build / "torch_python.dll").exists()


def test_a_static_windows_install_is_linked_whole(tmp_path):
    projects.headers(tmp_path)
    sources = {
        "c10": '#pragma detect_mismatch("RuntimeLibrary", "MT_StaticRelease")\nint core;',
        "torch_cpu": ANNOUNCE,
    }
    (tmp_path / "lib").mkdir()
    for name, source in sources.items():
        member = windows.compile_object(tmp_path / f"{name}.obj", source, language="c++")
        llvm.output("llvm-lib", f"/out:{tmp_path}/lib/{name}.lib", member)
    assert "/MT" in flags("--torch", tmp_path, "--cflags")
    words = flags("--torch", tmp_path, "--libs")
    app = windows.build(tmp_path / "app.exe", "int main(void) { return 0; }", *words)
    assert wine.run(app, ok=True).stdout == "cuda "


@pytest.mark.parametrize("kind", ["app", "extension"])
def test_the_real_macos_torch_links(tmp_path, kind):
    source = THREADS.replace("IMPORT", "")
    if kind == "extension":
        source += 'extern "C" void Py_Initialize(); void from_the_host() { Py_Initialize(); }'
    target = ("--target=arm64-apple-macos14", "-nostdlib", "-nostdlibinc", macos.system_stub())
    (tmp_path / "ld64.lld").symlink_to(llvm.tool("ld64.lld", 19))
    linker = ("-fuse-ld=lld", f"-B{tmp_path}", "-mlinker-version=700")
    words = (*target, *linker, *flags("--torch", macos.torch(), "--for", kind))
    output = native.build(
        tmp_path / "out", source, *words, language="c++", compiler=llvm.tool("clang")
    )
    libraries = llvm.output("llvm-otool", "-L", output)
    assert "@rpath/libtorch_cpu.dylib" in libraries
    assert ("libtorch_python" in libraries) == (kind == "extension")
    assert f"{macos.torch()}/lib" in llvm.output("llvm-objdump", "--macho", "--rpaths", output)


def test_on_windows_itself_paths_are_quoted_for_cl(tmp_path):
    root = cuda_mock(tmp_path / "my torch", "__declspec(dllexport) int f() { return 0; }")
    command = (windows.python() / "python.exe", "-B", "-m", "torchlink", "flags", "--torch")
    source = {"PYTHONPATH": wine.path(Path(torchlink.__file__).parents[1])}
    line = wine.run(*command, wine.path(root), env=source, ok=True).stdout
    assert f'"/I{wine.path(root)}\\include"' in line
    code = wine.run(*command, wine.path(root), "--format", "cmake", env=source, ok=True).stdout
    assert f'"Z:{root}/lib/c10.lib"' in code


@pytest.mark.parametrize("tool", ["shell", "pkg-config", "cmake"])
def test_a_cross_linker_finds_what_torch_itself_links(tmp_path, tool):
    """Laid out as the aarch64 wheel of 2.9.1. Only torch's run path leads to `torch.libs`."""
    compiler = native.tool("aarch64-linux-gnu-gcc")
    root, libs = tmp_path / "my site/torch", tmp_path / "my site/torch.libs"

    def library(path, source, *words):
        return native.build(path, source, f"-Wl,-soname,{path.name}", *words, compiler=compiler)

    def calls(outer, inner):
        return f"int {inner}(void); int {outer}(void) {{ return {inner}(); }}"

    projects.headers(root)
    library(root / "lib/libc10.so", "")
    fortran = library(root / "lib/libfortran.so", "int fortran(void) { return 7; }")
    blas = library(libs / "libblas.so", calls("blas", "fortran"), fortran)
    search = "-Wl,--disable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../../torch.libs"
    library(root / "lib/libtorch_cpu.so", calls("core", "blas"), blas, search)
    (tmp_path / "main.c").write_text(calls("main", "core"))
    app = tmp_path / "app"
    if tool == "cmake":
        (tmp_path / "CMakeLists.txt").write_text("""
            cmake_minimum_required(VERSION 3.21)
            project(demo C)
            find_package(torchlink REQUIRED)
            add_executable(app main.c)
            target_link_libraries(app PRIVATE torchlink::app)""")
        package = f"-Dtorchlink_DIR={native.torchlink('flags', '--cmake-dir').stdout.strip()}"
        cross = ("-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_C_COMPILER={compiler}")
        app = projects.build(tmp_path, package, f"-Dtorchlink_TORCH={root}", *cross) / "app"
    else:
        words = flags("--libs", "--torch", root)
        if tool == "pkg-config":
            words = projects.pkg_config(tmp_path, "--libs", "--torch", root)
        native.run(compiler, tmp_path / "main.c", *words, "-o", app, ok=True)
    emulator = (native.tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu")
    assert native.run(*emulator, app).returncode == 7
