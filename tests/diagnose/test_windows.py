"""Faults around the real Windows torch: built with lld-link, run under Wine, diagnosed, cured."""

import re
import shutil

import pytest

from tests.support import native, nvidia_windows, windows, wine

APP = """
namespace at { __declspec(dllimport) int get_num_threads(); }
namespace c10 { struct __declspec(dllimport) GradMode { static bool is_enabled(); }; }
extern "C" int printf(const char *, ...);
extern "C" int main() {
  return printf("runs %d\\n", at::get_num_threads() > 0 && c10::GradMode::is_enabled()), 0;
}
"""
USES_C10 = """
namespace c10 { struct __declspec(dllimport) GradMode { static bool is_enabled(); }; }
extern "C" int main() { return !c10::GradMode::is_enabled(); }
"""


@pytest.fixture(scope="module")
def lib():
    return windows.torch() / "lib"


def helps(finding):
    return "\n".join(" ".join([f["summary"], *(f["command"] or ())]) for f in finding["fixes"])


def needing(folder, dll, symbol="anything"):
    """Linker inputs that make a file import a symbol from a DLL."""
    library = windows.import_library(folder / f"{dll}.lib", dll, symbol)
    return [library, f"/include:__imp_{symbol}"]


def test_torch_lib_alone_then_the_dlls_off_the_path(tmp_path, lib):
    code = windows.compile_object(tmp_path / "app.obj", APP, language="c++")
    app = tmp_path / "app.exe"
    log = windows.link(app, code, f"/libpath:{lib}", "torch.lib", ok=False).stderr
    for options in ((), ("--torch", lib.parent)):
        (finding,) = native.report("explain", *options, input=log)["findings"]
        assert finding["code"] == "missing-link-library"
        advised = set(re.findall(r"\w+\.lib", finding["fixes"][0]["summary"]))
        assert advised == {"torch_cpu.lib", "c10.lib"}
    windows.link(app, code, f"/libpath:{lib}", "torch.lib", *sorted(advised))

    runtime = windows.redistributable()
    assert "torch_cpu.dll" in wine.run(app, search=[runtime], ok=False).stderr
    (finding,) = native.findings(app, "--torch", lib.parent)
    assert finding["code"] == "library-not-found"
    folder = re.search("add (.*) to PATH", helps(finding))[1]
    assert "runs 1" in wine.run(app, search=[runtime, folder], ok=True).stdout
    report = native.report("check", app, "--library-path", folder)
    assert not report["findings"]
    assert "2.14.1" in report["targets"][0]["torch_releases"]
    assert "VCRUNTIME140_THREADS.dll" in report["targets"][0]["unchecked"][0]


def test_the_dll_behind_the_one_that_windows_names(tmp_path, lib):
    app = windows.build(
        tmp_path / "app.exe", APP, lib / "torch_cpu.lib", lib / "c10.lib", language="c++"
    )
    for name in ("torch_cpu.dll", "c10.dll", "libiomp5md.dll"):
        (tmp_path / name).symlink_to(lib / name)
    wine.run(app, search=[windows.redistributable()], ok=False)
    (finding,) = native.findings(app, "--torch", lib.parent)
    assert finding["message"] == "`torch_cpu.dll` needs `uv.dll`, which cannot be found"
    assert str(lib) in "".join(finding["evidence"])
    shutil.copy(lib / "uv.dll", tmp_path)
    assert not native.findings(app)
    wine.run(app, search=[windows.redistributable()], ok=True)


@pytest.mark.parametrize("function", ["warp_size", "device_count"])
def test_a_dropped_torch_cuda_is_kept_by_a_symbol_that_it_has(tmp_path, lib, function):
    folder = windows.libtorch(tmp_path / "libtorch")
    source = f"""extern "C" int printf(const char *, ...);
    extern "C" const char *cudaGetErrorName(int);
    static int hooks = printf("CUDA is registered: %s\\n", cudaGetErrorName(0));
    namespace at::cuda {{ __declspec(dllexport) int {function}() {{ return hooks; }} }}"""
    nvidia_windows.link_into(folder, nvidia_windows.runtime())
    cudart = windows.import_library(tmp_path / "cudart.lib", "cudart64_12.dll", "cudaGetErrorName")
    settings = {"language": "c++", "compile_flags": ["/std:c++17"]}
    windows.build(folder / "torch_cuda.dll", source, cudart, **settings)
    inputs = [f"/libpath:{folder}", "torch_cpu.lib", "c10.lib", "torch_cuda.lib"]
    app = windows.build(tmp_path / "app.exe", APP, *inputs, language="c++")
    search = [folder, windows.redistributable()]
    assert "CUDA" not in wine.run(app, search=search, ok=True).stdout

    (finding,) = native.findings(app, "--library-path", folder)
    assert (finding["code"], finding["severity"]) == ("cuda-library-dropped", "warning")
    option = re.search(r"/INCLUDE:[^\s`]+", helps(finding))[0]
    log = "Cannot initialize CUDA without ATen_cuda library. Try -Wl,--no-as-needed"
    (explained,) = native.report("explain", "--torch", folder, input=log)["findings"]
    assert option in helps(explained)

    windows.build(app, APP, *inputs, option, language="c++")
    assert "CUDA is registered: cudaSuccess" in wine.run(app, search=search, ok=True).stdout
    assert not native.findings(app, "--library-path", folder)


def test_a_program_for_another_release(tmp_path, lib):
    gone = "?grow_pod@?$SmallVectorBase@I@c10@@IEAAXPEAX_K1@Z"
    app = windows.build(tmp_path / "app.exe", "int main() {}", *needing(tmp_path, "c10.dll", gone))
    assert (
        f"No implementation for c10.dll.{gone}"
        in wine.run(app, search=[lib], debug="warn+module").stderr
    )
    assert native.codes(app, "--library-path", lib) == ["torch-version-mismatch"]


def test_a_mingw_build(tmp_path, lib):
    inputs = needing(tmp_path, "torch_cpu.dll", "_ZN2at15get_num_threadsEv")
    app = windows.build(tmp_path / "app.exe", "int main() {}", *inputs)
    (finding,) = native.findings(app, "--library-path", lib)
    assert finding["code"] == "toolchain-mismatch"
    assert "MinGW" in finding["message"]


def test_a_32_bit_program(tmp_path, lib):
    library = windows.import_library(tmp_path / "c10.lib", "c10.dll", "f", machine="i686")
    source = "int f(void); int main(void) { return f(); }"
    app = windows.build(tmp_path / "app.exe", source, library, machine="i686")
    for options in (("--library-path", lib), ("--torch", lib.parent)):
        (finding,) = native.findings(app, *options)
        assert finding["code"] == "wrong-architecture"
        assert "-A x64" in finding["fixes"][0]["summary"]


@pytest.mark.parametrize(
    ("dll", "strings", "severity", "cure"),
    [
        ("MSVCP140.dll", [], None, None),
        ("MSVCP140D.dll", [], "error", "Release"),
        ("USER32.dll", ["CorExitProcess"], "warning", "/MD"),
        ("USER32.dll", ["CorExitProcess", "_CrtDbgReport: too long"], "error", "Release"),
    ],
    ids=["MD", "MDd", "MT", "MTd"],
)
def test_each_runtime_against_a_release_torch(tmp_path, lib, dll, strings, severity, cure):
    """Microsoft's compiler is not at hand, so the files only bear the marks of its runtimes."""
    source = USES_C10 + "".join(f'auto s{n} = "{text}";' for n, text in enumerate(strings))
    inputs = [lib / "c10.lib", *needing(tmp_path, dll), "/opt:noref"]
    app = windows.build(tmp_path / "app.exe", source, *inputs, language="c++")
    found = native.findings(app, "--library-path", lib)
    assert [(f["code"], f["severity"]) for f in found] == [
        ("msvc-runtime-mismatch", severity)
    ] * bool(cure)
    assert all(cure in finding["fixes"][0]["summary"] for finding in found)


def test_a_debug_build_may_use_the_c_interface(tmp_path, lib):
    inputs = [lib / "torch_cpu.lib", "/include:aoti_torch_dtype_float32"]
    app = windows.build(
        tmp_path / "app.exe", "int main() {}", *inputs, *needing(tmp_path, "ucrtbased.dll")
    )
    assert not native.findings(app, "--library-path", lib)


def test_an_old_runtime_beside_the_program(tmp_path, lib):
    app = windows.build(tmp_path / "app.exe", USES_C10, lib / "c10.lib", language="c++")
    current = (windows.redistributable() / "msvcp140.dll").read_bytes()
    version = b"\xbd\x04\xef\xfe\0\0\1\0%c\0\x0e\0"
    (tmp_path / "msvcp140.dll").write_bytes(current.replace(version % 44, version % 29))
    (finding,) = native.findings(app, "--library-path", lib)
    assert finding["code"] == "msvc-redist-outdated"
    assert f"{tmp_path}/msvcp140.dll has version 14.29" in "".join(finding["evidence"])
    (tmp_path / "msvcp140.dll").write_bytes(current)
    assert not native.findings(app, "--library-path", lib)


def test_a_runtime_that_lacks_a_function(tmp_path, lib):
    app = windows.build(tmp_path / "app.exe", USES_C10, lib / "c10.lib", language="c++")
    windows.build(tmp_path / "vcruntime140.dll", "__declspec(dllexport) int older;")
    assert native.codes(app, "--library-path", lib) == ["msvc-redist-outdated"]


def test_two_openmp_runtimes(tmp_path, lib):
    shutil.copy(lib / "libiomp5md.dll", tmp_path / "libomp140.x86_64.dll")
    source = """int omp_get_max_threads(void);
    __declspec(dllexport) int work(void) { return omp_get_max_threads(); }"""
    main = APP.replace("return printf", "int work(); work();\n  return printf")
    search = [lib, windows.redistributable()]
    for runtime, codes in (("libomp140.x86_64.dll", ["duplicate-openmp"]), ("libiomp5md.dll", [])):
        openmp = windows.import_library(tmp_path / "omp.lib", runtime, "omp_get_max_threads")
        windows.build(tmp_path / "work.dll", source, openmp)
        inputs = [tmp_path / "work.lib", lib / "torch_cpu.lib", lib / "c10.lib"]
        app = windows.build(tmp_path / "app.exe", main, *inputs, language="c++")
        assert ("Error #15" in wine.run(app, search=search, ok=not codes).stderr) == bool(codes)
        assert native.codes(app, "--library-path", lib) == codes


def test_info_tells_an_import_library_from_a_static_one(lib):
    assert native.report("info", lib / "c10.lib")["dlls"] == ["c10.dll"]
    assert native.report("info", lib / "libiomp5md.dll")["file_version"].startswith("5.0.")
    assert "import library" in native.torchlink("info", lib / "c10.lib", ok=True).stdout
    assert "static library" in native.torchlink("info", lib / "fmt.lib", ok=True).stdout


def test_a_damaged_file_gets_one_line(tmp_path, lib):
    (tmp_path / "c10.dll").write_bytes((lib / "c10.dll").read_bytes()[:5000])
    for command in ("check", "info"):
        assert "truncated or damaged" in native.refusal(command, tmp_path / "c10.dll")


@pytest.mark.parametrize("beside", ["c10.dll", "torch_cpu.dll"])
def test_an_identical_dll_beside_the_program_is_no_second_torch(tmp_path, lib, beside):
    code = windows.compile_object(tmp_path / "app.obj", APP, language="c++")
    app = tmp_path / "app.exe"
    windows.link(app, code, f"/libpath:{lib}", "torch_cpu.lib", "c10.lib")
    copy = shutil.copy(lib / beside, tmp_path)
    assert "runs 1" in wine.run(app, search=[windows.redistributable(), lib], ok=True).stdout
    assert native.codes(app, "--library-path", lib) == []
    with open(copy, "ab") as file:
        file.write(b"another build")
    assert native.codes(app, "--library-path", lib) == ["duplicate-libtorch"]
    (tmp_path / beside).unlink()
