"""DLLs opened at run time. No Windows CUDA torch is at hand, so its parts are mocks.

They open their DLL through the real `at::DynamicLibrary`. NVRTC, cuDNN and cuBLAS are NVIDIA's own.
"""

import re

import pytest

from tests.support import native, nvidia_windows, windows, wine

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
COMPILES = """
int nvrtcCreateProgram(void **, const char *, const char *, int, void *, void *);
int nvrtcCompileProgram(void *, int, void *), nvrtcGetProgramLog(void *, char *);
int printf(const char *, ...);
__declspec(dllexport) int work(void) {
  void *program;
  char log[1000];
  nvrtcCreateProgram(&program, "__global__ void kernel() {}", "kernel.cu", 0, 0, 0);
  int status = nvrtcCompileProgram(program, 0, 0);
  return nvrtcGetProgramLog(program, log), printf("%s", log), status;
}
"""
CALLS = "int NAME(void *); __declspec(dllexport) int work(void) { void *out; return NAME(&out); }"
HOST = """
void *LoadLibraryExA(const char *, void *, int), *GetProcAddress(void *, const char *);
int main(int count, char **arguments) {
  const int also_in_its_own_folder = 8;
  void *library = LoadLibraryExA(arguments[1], 0, also_in_its_own_folder);
  return library ? ((int (*)(void))GetProcAddress(library, "work"))() : 1;
}
"""
NVRTC, BUILTINS = "nvrtc64_120_0.dll", "nvrtc-builtins64_128.dll"


@pytest.fixture(scope="module")
def nvrtc():
    return nvidia_windows.nvrtc()


def build_stub(folder, *options):
    library = windows.import_library(folder / "nvrtc.lib", NVRTC, "nvrtcVersion")
    return windows.build(folder / "caffe2_nvrtc.dll", STUB, library, "/opt:noref", *options)


def cuda_program(root, name, function):
    """A program beside the DLLs of a CUDA 12.8 libtorch, whose backend opens `name`."""
    folder = windows.libtorch(root)
    (root / "build-version").write_text("2.14.1+cu128")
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
    log = wine.run(app, search=[windows.redistributable()], ok=False).stdout
    assert f"error in LoadLibrary for {NVRTC}" in log
    for name in (NVRTC, BUILTINS):
        finding, fixes = only(app)
        assert (name in finding["message"], finding["severity"]) == (True, "warning")
        assert "USE_DIRECT_NVRTC" not in fixes
        (app.parent / name).symlink_to(nvrtc / name)
    assert not native.findings(app)
    wine.run(app, search=[windows.redistributable()], ok=True)


def backend(folder, source, dll):
    """A `torch_cuda.dll` whose function `work` calls NVIDIA's `dll`."""
    functions = dict.fromkeys(re.findall(r"\b(?:nvrtc|cudnn|cublas)[A-Z]\w+", source))
    library = windows.import_library(folder / "nvidia.lib", dll, *functions)
    return windows.build(folder / "torch_cuda.dll", source, library)


def program_with(library):
    main = "int work(void); int main(void) { return work(); }"
    return windows.build(library.with_name("app.exe"), main, library.with_suffix(".lib"))


def explained(result):
    (finding,) = native.report("explain", input=result.stdout + result.stderr)["findings"]
    assert finding["code"] == "runtime-loaded-library-missing"
    return " ".join([finding["message"], *finding["evidence"]])


@pytest.mark.parametrize(
    ("dlls", "source", "dll", "part"),
    [
        pytest.param(nvidia_windows.nvrtc, COMPILES, NVRTC, BUILTINS, id="nvrtc"),
        pytest.param(
            nvidia_windows.cudnn,
            CALLS.replace("NAME", "cudnnCreateTensorDescriptor"),
            "cudnn64_9.dll",
            "cudnn_ops64_9.dll",
            id="cudnn",
            marks=pytest.mark.big,
        ),
    ],
)
def test_nvidias_dlls_do_not_look_in_their_own_folder(tmp_path, dlls, source, dll, part):
    plug_in = backend(tmp_path / "plug-in", source, dll)
    nvidia_windows.link_into(plug_in.parent, dlls())
    app = windows.build(tmp_path / "app.exe", HOST)
    assert part in explained(wine.run(app, wine.path(plug_in), ok=False))
    finding, fixes = only(app, "--after", plug_in)
    assert f"`{dll}` opens" in finding["message"]
    folder = re.search("add (.*?) to PATH", fixes)[1]
    wine.run(app, wine.path(plug_in), search=[folder], ok=True)
    assert not native.findings(app, "--after", plug_in, "--library-path", folder)


@pytest.mark.big
@pytest.mark.parametrize(
    ("part", "function"),
    [
        ("graph", "cudnnCreateTensorDescriptor"),
        ("ops", "cudnnCreateTensorDescriptor"),
        ("cnn", "cudnnCreateConvolutionDescriptor"),
        ("adv", "cudnnCreateRNNDescriptor"),
    ],
)
def test_the_parts_of_cudnn(tmp_path, part, function):
    """The other three are opened only with a GPU."""
    app = program_with(backend(tmp_path, CALLS.replace("NAME", function), "cudnn64_9.dll"))
    nvidia_windows.link_into(tmp_path, nvidia_windows.cudnn())
    lost = tmp_path / f"cudnn_{part}64_9.dll"
    lost.unlink()
    assert lost.name in explained(wine.run(app, debug="", ok=False))
    finding, fixes = only(app)
    assert f"`{lost.name}`" in finding["message"]
    assert "nvidia-cudnn-cu12==9.10.2.*" in fixes  # the parts of two releases do not mix
    wine.run(app, search=[nvidia_windows.cudnn()], ok=True)
    assert not native.findings(app, "--library-path", nvidia_windows.cudnn())


def test_cudnn_says_that_a_part_lacks_another():
    log = (
        "Successfully loaded cudnn_ops64_9.dll without its dependencies. "
        "Successfully loaded zlib independently. Unknown dll missing.\n"
        "Invalid handle. Cannot load symbol cudnnCreateTensorDescriptor\n"
    )
    (finding,) = native.report("explain", input=log)["findings"]
    assert "install `cudnn_graph64_9.dll`" in finding["fixes"][0]["summary"]


@pytest.mark.big
def test_the_dll_behind_cublas(tmp_path):
    source = """int cublasGetProperty(int, int *);
    __declspec(dllexport) int work(void) { int major; return cublasGetProperty(0, &major); }"""
    app = program_with(backend(tmp_path, source, "cublas64_12.dll"))
    (tmp_path / "cublas64_12.dll").symlink_to(nvidia_windows.cublas() / "cublas64_12.dll")
    assert "cublasLt64_12.dll" in wine.run(app, ok=False).stderr
    (finding,) = native.findings(app)
    assert finding["message"].startswith("`cublas64_12.dll` needs `cublasLt64_12.dll`")
    assert "nvidia-cublas-cu12==12.*" in str(finding["fixes"][0])
    wine.run(app, search=[nvidia_windows.cublas()], ok=True)
    assert not native.findings(app, "--library-path", nvidia_windows.cublas())
