"""DLLs opened at run time. No Windows CUDA torch is at hand, so its parts are mocks.

They open their DLL through the real `at::DynamicLibrary`, and NVRTC is NVIDIA's own.
"""

import shutil

import pytest

from tests.support import native, windows, wine

OPENER = """
namespace std {
class exception { public: virtual ~exception(); virtual const char *what() const; };
}
namespace at {
struct __declspec(dllimport) DynamicLibrary {
  DynamicLibrary(const char *, const char *, bool);
  void *sym(const char *);
  void *room[4];
};
}
extern "C" int printf(const char *, ...);
extern "C" __declspec(dllexport) int compile_kernel() {
  try {
    at::DynamicLibrary(NAME, nullptr, false).sym(FUNCTION);
  } catch (std::exception &error) {
    return printf("%s\\n", error.what()), 1;
  }
  return 0;
}
"""
STATIC = """
void *LoadLibraryA(const char *), *GetProcAddress(void *, const char *);
int printf(const char *, ...);
int main(void) {
  void *stub = LoadLibraryA("caffe2_nvrtc.dll");
  if (!stub) return printf("RuntimeError: %s", "error in LoadLibraryA");
  if (GetProcAddress(stub, "load_nvrtc")) return 0;
  return printf("RuntimeError: %s", "error in GetProcAddress");
}
"""
STUB = (
    "int nvrtcVersion(int *, int *); int load_nvrtc(void) { int n; return nvrtcVersion(&n, &n); }"
)
NVRTC, BUILTINS = "nvrtc64_112_0.dll", "nvrtc-builtins64_118.dll"


@pytest.fixture(scope="module")
def nvrtc():
    return next(windows.site("nvidia-cuda-nvrtc-cu11==11.8.89").rglob(NVRTC)).parent


def build_stub(folder, *options):
    library = windows.import_library(folder / "nvrtc.lib", NVRTC, "nvrtcVersion")
    return windows.build(folder / "caffe2_nvrtc.dll", STUB, library, "/opt:noref", *options)


def cuda_program(root, name, function):
    """A program beside the DLLs of a CUDA 11.8 libtorch, whose backend opens `name`."""
    folder = windows.libtorch(root)
    (root / "build-version").write_text("2.14.1+cu118")
    source = OPENER.replace("NAME", f'"{name}"').replace("FUNCTION", f'"{function}"')
    settings = {"language": "c++", "compile_flags": ["/EHs"]}
    windows.build(folder / "torch_cuda.dll", source, folder / "torch_cpu.lib", **settings)
    main = "int compile_kernel(void); int main(void) { return compile_kernel(); }"
    return windows.build(folder / "app.exe", main, folder / "torch_cuda.lib")


def only(app, *options):
    (finding,) = native.findings(app, *options)
    assert finding["code"] == "runtime-loaded-library-missing"
    return finding, str(finding["fixes"])


def test_the_stub_of_a_shared_build(tmp_path, nvrtc):
    app = cuda_program(tmp_path, "caffe2_nvrtc.dll", "load_nvrtc")
    runtime = windows.redistributable()
    build_stub(app.parent, "/export:load_nvrtc")
    log = wine.run(app, search=[runtime], ok=False).stdout
    assert "error in LoadLibrary for caffe2_nvrtc.dll" in log
    assert (
        native.report("explain", input=log)["findings"][0]["code"]
        == "runtime-loaded-library-missing"
    )
    finding, fixes = only(app)
    assert NVRTC in finding["evidence"][0]
    assert "USE_DIRECT_NVRTC" not in fixes
    wine.run(app, search=[runtime, nvrtc], ok=True)
    assert not native.findings(app, "--library-path", nvrtc)


def test_the_stub_of_a_static_build(tmp_path, nvrtc):
    app = windows.build(tmp_path / "app.exe", STATIC)
    for message in ("error in LoadLibrary", "error in GetProcAddress"):
        assert message in wine.run(app, search=[nvrtc], ok=False).stdout
        finding, fixes = only(app, "--library-path", nvrtc)
        assert message in finding["evidence"][-1]
        assert "USE_DIRECT_NVRTC" in fixes
        build_stub(tmp_path)  # as a static build makes it: without exports
    build_stub(tmp_path, "/export:load_nvrtc")
    wine.run(app, search=[nvrtc], ok=True)
    assert not native.findings(app, "--library-path", nvrtc)


def test_nvrtc_and_then_its_builtins(tmp_path, nvrtc):
    app = cuda_program(tmp_path, NVRTC, "nvrtcVersion")
    for name in (NVRTC, BUILTINS):
        finding, fixes = only(app)
        assert (name in finding["message"], finding["severity"]) == (True, "warning")
        assert "USE_DIRECT_NVRTC" not in fixes
        shutil.copy(nvrtc / name, app.parent)
    assert not native.findings(app)
    wine.run(app, search=[windows.redistributable()], ok=True)


def test_the_parts_of_cudnn(tmp_path):
    cudnn = windows.build(
        tmp_path / "cudnn64_8.dll", "__declspec(dllexport) int f(void) { return 0; }"
    )
    app = windows.build(
        tmp_path / "app.exe",
        "int f(void); int main(void) { return f(); }",
        cudnn.with_suffix(".lib"),
    )
    for part in ("ops_infer", "ops_train", "cnn_infer", "cnn_train", "adv_infer"):
        shutil.copy(cudnn, tmp_path / f"cudnn_{part}64_8.dll")
    assert "`cudnn_adv_train64_8.dll`" in only(app)[0]["message"]
    shutil.copy(cudnn, tmp_path / "cudnn_adv_train64_8.dll")
    assert not native.findings(app)
