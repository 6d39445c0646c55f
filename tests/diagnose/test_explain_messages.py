"""`explain` on the messages of tools that do not run here: MSVC, Windows, dyld and GPUs."""
# ruff: noqa: E501

import pytest

from tests.support.logs import MANGLED_CHECK, advice, causes, only
from torchlink import explain
from torchlink.diagnose import catalogue

WHEEL = r"D:\env\Lib\site-packages\torch\lib"
NO_CUDA = "Cannot initialize CUDA without ATen_cuda library."
MESSAGES = {
    "library-not-found": [
        rf'OSError: [WinError 126] Modul nicht gefunden. Error loading "{WHEEL}\shm.dll" or one',
        "ImportError: DLL load failed while importing ops: 找不到指定的模块。",
        "Process finished with exit code -1073741515",
        "The code execution cannot proceed because c10.dll was not found.",
        "LINK : fatal error LNK1181: cannot open input file 'torch_cpu.lib'",
        "ld: library 'torch_cpu' not found",
    ],
    "torch-version-mismatch": [
        "ImportError: DLL load failed while importing ops: The specified procedure could not be found",
        "ops was built for:\n  PyTorch 2.1.0+cu121 with CUDA 1201 (you have 2.4.0+cu121)",
        "dlopen(/a/site-packages/o.so, 2): Symbol not found: __ZN2at4goneEv\n  Referenced from: /a/o.so",
    ],
    "wrong-architecture": [
        "The application was unable to start correctly (0xc000007b).",
        "c10.lib : warning LNK4272: library machine type 'x64' conflicts with target machine type 'x86'",
        "ld: warning: ignoring file '/t/libc10.dylib': found architecture 'x86_64', required 'arm64'\n"
        'Undefined symbols for architecture arm64:\n  "at::get_num_threads()", referenced from:',
        "Library not loaded: @rpath/libc10.dylib\n  Referenced from: /a/app\n  Reason: tried: "
        "'/t/libc10.dylib' (mach-o file, but is an incompatible architecture (have 'x86_64'))",
    ],
    "toolchain-mismatch": ["a.obj:a.cpp: undefined reference to `__imp__ZN2at15get_num_threadsEv'"],
    "missing-link-library": [
        'Undefined symbols for architecture arm64:\n  "at::get_num_threads()", referenced from:',
        "ld: Undefined symbols:\n  at::get_num_threads(), referenced from:\n      _main in a.o",
    ],
    "non-portable-scalar-type": [
        'error LNK2001: unresolved external symbol "public: long __cdecl at::Tensor::item<long>(void)const "',
    ],
    "undefined-symbol": [
        "a.obj : error LNK2019: unresolved external symbol main referenced in function x"
    ],
    "msvc-runtime-mismatch": [
        "a.obj : error LNK2019: unresolved external symbol __imp__CrtDbgReport referenced in f",
        'a.obj : error LNK2038: Konflikt für "_ITERATOR_DEBUG_LEVEL": "0" und "2" in b.obj',
    ],
    "msvc-redist-outdated": [rf'[WinError 1114] It failed. Error loading "{WHEEL}\c10.dll" or one'],
    "dependency-version-mismatch": [
        rf'OSError: [WinError 182] It cannot run. Error loading "{WHEEL}\shm.dll" or one',
        "ImportError: /env/torch/lib/libtorch_cpu.so: undefined symbol: iJIT_IsProfilingActive",
    ],
    "nvidia-library-conflict": [
        "ImportError: /env/torch/lib/libtorch_cuda.so: undefined symbol: ncclFromLater",
        "cuDNN version incompatibility: PyTorch was compiled  against (9, 1, 0) but found runtime version (8, 9, 2).",
    ],
    "runtime-loaded-library-missing": [
        "nvrtc: error: failed to open libnvrtc-builtins.so.12.4.",
        "Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9.1, libcudnn_ops.so.9}",
        "error in LoadLibrary for nvrtc64_120_0.dll. WinError 126: Module not found.",
    ],
    "cuda-library-dropped": [
        f"what():  {NO_CUDA}",
        "Could not run 'aten::empty.memory_format' with arguments from the 'CUDA' backend.",
        "what():  PyTorch is not linked with support for cuda devices",
    ],
    "cpu-only-torch": [
        f"RuntimeError: {NO_CUDA}",
        f"PyTorch version: 2.4.1+cpu\nwhat(): {NO_CUDA}",
    ],
    "cuda-version-mismatch": [
        "The detected CUDA version (11.8) mismatches the version that was used to compile\nPyTorch (12.4).",
    ],
    "gpu-arch-unsupported": [
        "Card with CUDA capability sm_120 is not compatible with the current PyTorch installation.\n"
        "RuntimeError: CUDA error: no kernel image is available for execution on the device",
        "nvcc fatal   : Unsupported gpu architecture 'compute_120'",
    ],
    "cuda-toolkit-not-found": [
        "CMake Error at cuda.cmake:9 (message):\n  Failed to find nvToolsExt"
    ],
    "static-registration-dropped": [
        "what():  Unknown builtin op: aten::mul.",
        "what():  PyTorch is not linked with support for cpu devices",
    ],
    "missing-custom-op": [
        "what():  Unknown builtin op: mine::warp.",
        "Fatal error: my.domain:Warp(-1) is not a registered function/op",
    ],
    "duplicate-libtorch": [
        "Tried to register multiple backend fallbacks for the same dispatch key Conjugate; previous",
        "Only a single TORCH_LIBRARY can be used to register the namespace aten; please",
    ],
    "duplicate-openmp": [
        "OMP: Error #15: Initializing libiomp5md.dll, but found libomp.dll already initialized."
    ],
    "executable-stack": [
        "OSError: libops.so: cannot enable executable stack as shared object requires"
    ],
    "python-version-mismatch": [
        "ImportError: Module use of python39.dll conflicts with this version of Python."
    ],
    "cxx-standard-too-old": [
        'a.h(9): error C2429: Feature erfordert das Compilerflag "/std:c++17"'
    ],
    "missing-header": [
        "a.cpp(1): fatal error C1083: Cannot open include file: 'torch/script.h': No such file"
    ],
    "macro-conflict": [
        r"D:\libtorch\include\c10\util\Half.h(9,1): error C2589: '(': illegal token after '::'"
    ],
    "link-order": [
        "ld: /t/libcpuinfo.a(init.c.o): in function `f':\ninit.c: undefined reference to `clog_vlog_info'"
    ],
}
LOOK_ALIKES = [
    "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB",
    rf'OSError: [WinError 1455] The paging file is too small. Error loading "{WHEEL}\c10.dll" or one',
    "Could not run 'aten::add.Tensor' with arguments from the 'SparseCUDA' backend.",
    "Could not run 'mine::warp' with arguments from the 'MPS' backend.",
    "RuntimeError: Expected all tensors to be on the same device, but found two",
]
HEALTHY = [
    "/usr/bin/ld: skipping incompatible /usr/lib32/libm.so when searching for -lm",
    "CMake Warning: static library kineto_LIBRARY-NOTFOUND not found.\n-- Could NOT find CUDNN",
    "c++ -Wl,--no-undefined -Werror a.o -ltorch_cpu -lc10 -o app",
    "LINK : fatal error LNK1104: cannot open file 'app.exe'",
    "make: *** No rule to make target 'main.cpp', needed by 'main.o'.  Stop.",
]


@pytest.mark.parametrize(("code", "log"), [(c, log) for c in MESSAGES for log in MESSAGES[c]])
def test_cause(code, log):
    finding = only(log)
    assert finding.code == code
    assert finding.fixes
    assert set(finding.alternatives) <= set(catalogue.codes()) - {code}


@pytest.mark.parametrize("log", LOOK_ALIKES)
def test_look_alike(log):
    report = explain(log)
    assert not report.findings
    assert "not a link or load error" in report.notes[0]


@pytest.mark.parametrize("log", HEALTHY)
def test_nothing_to_say(log):
    report = explain(log)
    assert (report.findings, report.notes) == ((), ())


def test_a_failed_load_explains_the_missing_operator():
    log = "OSError: libc10_cuda.so: cannot open shared object file\nRuntimeError: operator a::b does not exist"
    assert causes(log) == ["cpu-only-torch"]


def test_a_warning_of_the_linker_hides_no_error():
    log = "LINK : warning LNK4098: defaultlib 'LIBCMT' conflicts with use of other libs\n"
    log += "a.obj : error LNK2001: unresolved external symbol ?get_num_threads@at@@YAHXZ"
    assert causes(log) == ["missing-link-library", "msvc-runtime-mismatch"]


@pytest.mark.parametrize(
    ("build", "code"), [("cu124", "missing-link-library"), ("cpu", "cpu-only-torch")]
)
def test_cuda_symbol_that_the_windows_index_lacks(build, code):
    error = "a.obj : error LNK2001: unresolved external symbol ?warp_size@cuda@at@@YAHXZ"
    assert causes(f"PyTorch version: 2.5.1+{build}\n{error}") == [code]


@pytest.mark.parametrize(("error", "kind"), [("ImportError", "extension"), ("OSError", "plugin")])
def test_only_what_is_imported_is_an_extension(error, kind):
    assert f"--for {kind}" in advice(only(f"{error}: /a/op.so: undefined symbol: {MANGLED_CHECK}"))


def test_a_second_libtorch_is_a_rival():
    log = "I use libtorch-cxx11-abi-shared-with-deps.zip\nOSError: /a/op.so: undefined symbol: "
    assert "duplicate-libtorch" in only(log + MANGLED_CHECK).alternatives


def test_windows_gets_windows_advice_whatever_the_message_says():
    finding = only(rf"{NO_CUDA} Try -Wl,--no-as-needed. (initCUDA at C:\w\Hooks.h:63)")
    assert "/INCLUDE:" in advice(finding)
    assert "as-needed" not in advice(finding)


def test_direct_nvrtc_is_for_an_old_static_build_only():
    static = "built with BUILD_SHARED_LIBS=OFF\n"
    assert "USE_DIRECT_NVRTC" in advice(only(static + "error in LoadLibraryA"))
    assert "if you link a static" in advice(only("error in LoadLibraryA"))
    assert "USE_DIRECT_NVRTC" not in advice(only("error in LoadLibrary for caffe2_nvrtc.dll."))
    assert "USE_DIRECT_NVRTC" not in advice(
        only(static + "error in LoadLibrary for nvrtc64_120_0.dll.")
    )
    assert "USE_DIRECT_NVRTC" not in advice(only(static + "torch 2.4.0\nerror in GetProcAddress"))


def test_a_dll_that_is_not_found_differs_from_one_that_lacks_its_function():
    assert "cannot load" in only("error in LoadLibraryA").message
    assert "lacks the function" in only("error in GetProcAddress").message
