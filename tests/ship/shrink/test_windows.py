"""Environments for Windows, shrunk from Linux and by torchlink under Wine. Copies run in Wine."""

import hashlib
import json
import shutil
import sys
from types import SimpleNamespace

import pytest

from tests.support import (
    downloads,
    llvm,
    native,
    nvidia_windows,
    shrinking,
    windows,
    windows_python,
    wine,
)
from tests.support.shrinking import entry, fat_binary, install, shrink
from torchlink.edit import prune_fatbins_pe
from torchlink.formats.cuda.fatbin import containers
from torchlink.formats.files import read_binary
from torchlink.ship.gpu import architectures
from torchlink.ship.platforms.choose import RULES

INIT = """
import ctypes, glob, os
lib = os.path.join(os.path.dirname(__file__), "lib")
dlls = {os.path.basename(path)[:-4]: ctypes.CDLL(path) for path in glob.glob(f"{lib}/*.dll")}
"""
KERNELS = r"""
int cudaGetDeviceCount(int*), cufftPlan1d(void), cusparseSpMM(void);
const char* cusparseGetErrorString(int);
extern const char* const records[];
__declspec(dllexport) const char* fat_binary_at(int number) { return records[3 * number + 1]; }
__declspec(dllexport) int gpu_status(void) { int count; return cudaGetDeviceCount(&count); }
__declspec(dllexport) int fft(void) { return cufftPlan1d(); }
__declspec(dllexport) const char* sparse(void) { return cusparseGetErrorString(cusparseSpMM()); }
"""
MADE_UP = {
    "cufft64_11": "__declspec(dllexport) int cufftPlan1d(void) { return 0; }",
    "curand64_10": "__declspec(dllexport) int curandCreateGenerator(void) { return 0; }",
    "cusparse64_12": """__declspec(dllexport) int cusparseSpMM(void) { return 0; }
        __declspec(dllexport) const char* cusparseGetErrorString(int n) { return "success"; }""",
}
REPORT = """
import ctypes, hashlib, os, torch
cuda = ctypes.CDLL(os.path.join(torch.__path__[0], "lib", "torch_cuda.dll"))
cuda.fat_binary_at.restype, cuda.sparse.restype = ctypes.c_void_p, ctypes.c_char_p
print(cuda.gpu_status(), cuda.fft() == 0, cuda.sparse().decode(), sep="\\n")
for at in map(cuda.fat_binary_at, range(3)):
    size = 16 + int.from_bytes(ctypes.string_at(at + 8, 8), "little")
    print(hashlib.sha256(ctypes.string_at(at, size)).hexdigest())
"""
WEB = """
import http.server, sys
def hello():
    print("hello", *sys.argv[1:], __file__)
def serve():
    handler = http.server.SimpleHTTPRequestHandler
    http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), handler).serve_forever()
"""
NO_DRIVER, NO_DEVICE = "35", "100"
OVERRIDES = {"WINEDLLOVERRIDES": "mscoree=;mshtml=;ucrtbase=n,b"}


def add_cuda(lib, work):
    """The real runtime, and a `torch_cuda.dll` that is laid out as nvcc's DLLs are."""
    shutil.copy(nvidia_windows.runtime() / "cudart64_12.dll", lib)
    inputs = [windows.import_library(work / "cudart.lib", "cudart64_12.dll", "cudaGetDeviceCount")]
    for name, source in MADE_UP.items():
        windows.build(
            work / f"{name}.dll", f"{source} __declspec(dllexport) char b[99999] = {{1}};"
        )
        inputs.append(work / f"{name}.lib")
    (work / "code").write_bytes(fat_binary(*map(entry, shrinking.ARCHITECTURES)))
    lines = ['.section .nv_fatb,"dr"']
    lines += (f'.balign 8\ncode{n}:\n.incbin "{work}/code"' for n in range(3))
    lines += ['.section .nvFatBi,"dr"', ".balign 8", ".globl records", "records:"]
    lines += (f".quad 0x1466243b1, code{n}, 0" for n in range(3))
    text = json.dumps("\n".join([*lines, ".text"]))
    windows.build(work / "torch_cuda.dll", f"__asm__({text});{KERNELS}", *inputs, "/debug")
    for dll in work.glob("*.dll"):
        shutil.copy(dll, lib)


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    """It has no interpreter: Linux needs none to shrink it."""
    folder = tmp_path_factory.mktemp("windows")
    site = SimpleNamespace(prefix=folder / "env", path=folder / "env/Lib/site-packages")
    lib = site.path / "torch/lib"
    windows.build(lib / "c10.dll", "__declspec(dllexport) int answer(void) { return 42; }")
    (lib / "c10.dll.c").unlink()
    add_cuda(lib, folder / "work")
    (site.prefix / "pyvenv.cfg").write_text("home = C:\\Python311\nversion = 3.11.9\n")
    files = {
        "torch/__init__.py": INIT,
        "torch/version.py": "__version__ = '2.8.0'\ncuda = '12.8'\n",
        "torch/include/ATen/ATen.h": "// a header",
        "torch/bin/protoc.exe": "a compiler",
        "torch/lib/fmt.lib": "a static library",
        **{f"torch/lib/{path.name}": None for path in lib.iterdir()},
    }
    install(site, "torch", files, version="2.8.0")
    files = {
        "web/__init__.py": WEB,
        "cold/__init__.py": "",
        "cold/part.py": "print('from the archive')" + "#" * 2000,
        "web-1.0.dist-info/entry_points.txt": "[console_scripts]\nhello=web:hello\nserve=web:serve",
        "../../Scripts/hello.exe": "a launcher",
        "../../share/web/data.txt": "data",
    }
    install(site, "web", files)
    return site


def run_on(folder, *arguments, env=None):
    variables = {"PYTHONPATH": wine.path(folder), **OVERRIDES, **(env or {})}
    python = windows.python() / "python.exe"
    return wine.run(python, "-BS", *arguments, env=variables, debug="", ok=True)


def placed(*architectures):
    return [hashlib.sha256(fat_binary(*map(entry, architectures))).hexdigest()] * 3


def whole(before, after):
    dlls = (before / "torch/lib").glob("*.dll")
    return {d.stem for d in dlls if d.read_bytes() == (after / "torch/lib" / d.name).read_bytes()}


def test_no_option_keeps_every_dll_and_what_torch_compile_links(cuda, out):
    shrink(cuda, out)
    assert len(whole(cuda.path, out)) == 6
    gone = shrinking.files_of(cuda.path) - shrinking.files_of(out)
    assert gone == {"torch/bin/protoc.exe", "torch/lib/fmt.lib"}
    assert {path.name for path in out.glob("bin/hello*")} == {"hello", "hello.cmd"}
    assert (out / "share/web/data.txt").exists()
    refusal = native.refusal("shrink", cuda.prefix, "-o", out, "--run", "wine {} app.py")
    assert refusal.endswith("drop it, or run torchlink on Windows\n")


def test_device_cpu(cuda, out):
    shrink(cuda, out, "--device", "cpu", "--without", "compile")
    assert whole(cuda.path, out) == {"c10"}
    assert not [*out.rglob("*.lib"), *out.rglob("*.h")]
    message = "torchlink: {} was left out of this copy by `--device cpu`".format
    ran = run_on(out, "-c", REPORT)
    assert ran.stdout.splitlines() == [NO_DEVICE, "False", message("cusparse64_12.dll"), *placed()]
    assert message("cufft64_11.dll") in ran.stderr
    exports = llvm.output("llvm-readobj", "--coff-exports", out / "torch/lib/cudart64_12.dll")
    assert "cudaMalloc" in exports


def test_gpu_and_without(cuda, out):
    shrink(cuda, out, "--gpu", "sm_89", "--gpu", "sm_75", "--without", "fft")
    assert whole(cuda.path, out) == {"c10", "cudart64_12", "cusparse64_12"}
    expected = [NO_DRIVER, "False", "success", *placed(75, 86)]
    assert run_on(out, "-c", REPORT).stdout.splitlines() == expected
    before, after = (folder / "torch/lib/torch_cuda.dll" for folder in (cuda.path, out))
    assert before.stat().st_size - after.stat().st_size > 5 * len(entry(80))
    assert "torch_cuda.pdb" in llvm.output("llvm-readobj", "--coff-debug-directory", after)


def test_bundle_has_the_same_options(cuda, tmp_path, out):
    lib = cuda.path / "torch/lib"
    inputs = [windows.import_library(tmp_path / "cuda.lib", "torch_cuda.dll", "fft")]
    source = "int fft(void); int main(int number, char** words) { return !fft(); }"
    app = windows.build(tmp_path / "app.exe", source, *inputs)
    options = ["--torch", lib.parent, "--gpu", "sm_80", "--without", "fft"]
    native.torchlink("bundle", app, "-o", out, *options, ok=True)
    assert "by `--without fft`" in wine.run(next(out.rglob("app.exe")), ok=True).stderr
    pruned = read_binary(str(next(out.rglob("torch_cuda.dll"))))
    assert {str(e.code) for each in containers(pruned) for e in each.entries} == {"sm_80"}


def test_what_a_copy_could_not_do_is_refused(cuda, tmp_path, out):
    prefix = shutil.copytree(cuda.prefix, tmp_path / "env")
    lib = prefix / "Lib/site-packages/torch/lib"
    (prefix / "Library/bin").mkdir(parents=True)
    (lib / "cufft64_11.dll").rename(prefix / "Library/bin/cufft64_11.dll")
    assert "needs cufft64_11.dll from the environment's Library\\bin" in native.refusal(
        "shrink", prefix, "-o", out
    )
    shutil.copy(lib / "c10.dll", lib / "c10_cuda.dll")
    refusal = native.refusal("shrink", prefix, "-o", out, "--device", "cpu")
    assert "links CUDA's runtime statically" in refusal


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return windows_python.Environment(tmp_path_factory.mktemp("host") / "env")


def new_venv(prefix):
    wine.run(
        windows.python() / "python.exe",
        "-m",
        "venv",
        "--without-pip",
        prefix.name,
        cwd=prefix.parent,
        ok=True,
    )
    return prefix / "Lib/site-packages"


def test_torchlink_on_windows_runs_commands_and_slims(cuda, host, tmp_path, out):
    shutil.copytree(cuda.path, new_venv(tmp_path / "the env"), dirs_exist_ok=True)
    (linked := tmp_path / "the env/Lib/site-packages/web/__init__.py").unlink()
    linked.symlink_to(cuda.path / "web/__init__.py")
    # pip's own launcher, in front of its script.
    script = "from pip._vendor.distlib.scripts import ScriptMaker as M; import sys"
    script += "; m = M(None, sys.argv[1]); m.executable = sys.argv[2]; m.variants = {''}"
    script += "; m.make_multiple(['hello = web:hello', 'serve = web:serve'])"
    scripts = wine.path(tmp_path / "the env/Scripts")
    pip = next(windows.python().glob("Lib/ensurepip/_bundled/pip-*.whl"))
    shutil.unpack_archive(pip, tmp_path / "pip", "zip")
    run_on(tmp_path / "pip", "-c", script, scripts, f'"{scripts}\\python.exe"')
    get = "c = h.HTTPConnection('127.0.0.1:{port}'); c.request('GET', '/absent')"
    client = f'{{}} -c "import torch, http.client as h; {get}; print(c.getresponse().status)"'
    options = ["--device", "cpu", "--slim", "--serve", "serve {port}"]
    options += ["--run", client, "--run", "hello you"]
    printed = host.torchlink("shrink", "the env", "-o", out.name, *options, cwd=tmp_path, ok=True)
    assert "2 runs gave the original's result" in printed.stdout
    assert "x86_64 Windows: every operator stays" in printed.stdout
    assert (out / "cold/part.py").stat().st_size < 200
    assert list(out.glob("web/__pycache__/*.pyc"))
    assert run_on(out, "-c", "import cold.part").stdout == "from the archive\n"
    said = wine.run("cmd", "/c", "bin\\hello", "me", search=[windows.python()], cwd=out, ok=True)
    assert said.stdout == f"hello me {wine.path(out)}\\web\\__init__.py\n"
    processes = native.run("ps", "-eo", "args", ok=True).stdout.splitlines()
    assert not [line for line in processes if "serve.exe" in line and "<defunct>" not in line]


@pytest.mark.big
def test_torchlink_on_windows_shrinks_for_linux(host, tmp_path, out):
    site = shrinking.made_up_environment(tmp_path / "env", cuda=True)
    host.torchlink("shrink", wine.path(site.path), "-o", wine.path(out), "--device=cpu", ok=True)
    code = "import torch; print(torch.cpu.answer(), torch.cuda.gpus())"
    assert shrinking.run_on(out, "-c", code).stdout == "42 0\n"


def packages(name, *requirements):
    """Windows wheels with their dependencies, installed in a cached folder."""

    def make(folder):
        options = ["--target", folder, "--python-platform=windows", "--python-version=3.11"]
        native.run(
            sys.executable, "-m", "uv", "pip", "install", "-n", *options, *requirements, ok=True
        )

    return downloads.cached(f"envs/windows-{name}", make)


def real_environment(prefix):
    native.run(
        "cp", "-rs", f"{packages('torch', windows.TORCH, 'numpy')}/.", new_venv(prefix), ok=True
    )
    (prefix.parent / "app.py").write_text(shrinking.SMALL_APP)
    return prefix / "Lib/site-packages"


@pytest.mark.big
def test_the_real_torch_slimmed_on_windows(host, tmp_path, out):
    real_environment(tmp_path / "env")
    options = ["-o", out.name, "--slim", "--run", "{} app.py"]
    host.torchlink("shrink", "env", *options, cwd=tmp_path, ok=True)
    assert shrinking.size_of(out) < 450e6
    assert not shrinking.manifest(out)["absent"]
    assert list(out.glob("torch/nn/__pycache__/*.pyc"))
    assert run_on(out, "-c", "import sympy; print(sympy.factor('x**2 - 1'))").stdout


@pytest.mark.big
def test_pyinstaller_freezes_a_copy_with_nvidias_real_dlls(tmp_path, out):
    site = real_environment(tmp_path / "env")
    add_cuda(site / "torch/lib", tmp_path / "work")
    sources = (nvidia_windows.nvrtc(), nvidia_windows.cublas(), nvidia_windows.cudnn())
    nvidia_windows.link_into(site / "torch/lib", *sources)
    shrink(tmp_path / "env", out, "--gpu", "sm_86", "--without", "cudnn", "--without", "bytecode")
    assert {name for name in whole(site, out) if "64_" in name} == {
        *("cudart64_12", "cublas64_12", "cublasLt64_12", "cufft64_11", "cusparse64_12"),
        *("nvrtc64_120_0", "nvrtc-builtins64_128"),
    }
    # PyInstaller takes each DLL twice from a folder that is not its Python's `site-packages`.
    shrink(tmp_path / "env", new_venv(tmp_path / "bare"), "--device", "cpu", "--without", "compile")
    version = "import ctypes; print(ctypes.CDLL('cudnn64_9.dll').cudnnGetVersion())"
    (tmp_path / "app.py").write_text(shrinking.SMALL_APP + version)
    expected = run_on(site, wine.path(tmp_path / "app.py")).stdout
    variables = {"PYTHONPATH": wine.path(packages("pyinstaller", "pyinstaller")), **OVERRIDES}
    python = tmp_path / "bare/Scripts/python.exe"
    wine.run(python, "-Bm", "PyInstaller", "app.py", env=variables, cwd=tmp_path, debug="", ok=True)
    frozen = tmp_path / "dist/app"
    # It is part of Windows, and Wine's own lacks functions that numpy calls.
    shutil.copy(windows.python() / "ucrtbase.dll", frozen)
    assert wine.run(frozen / "app.exe", env=OVERRIDES, debug="", ok=True).stdout == expected
    assert shrinking.size_of(frozen) < 550e6


@pytest.mark.big
@pytest.mark.parametrize("gpus", [[86], []])
def test_a_dll_that_nvcc_built_is_pruned_and_still_loads(tmp_path, gpus):
    path = windows.site("bitsandbytes==0.48.2") / "bitsandbytes/libbitsandbytes_cuda128.dll"
    original, copy = read_binary(str(path)), tmp_path / "pruned.dll"
    with copy.open("wb") as file:
        prune_fatbins_pe.write(original, file, lambda entries: architectures.choose(gpus, entries))
    pruned = read_binary(str(copy))
    for before, after in zip(containers(original), containers(pruned), strict=True):
        kept = {pruned.data[e.start : e.end] for e in after.entries}
        chosen = architectures.choose(gpus, before.entries)
        assert kept >= {original.data[e.start : e.end] for e in chosen}
    assert len(pruned.data) < len(original.data) / 2
    nvidia_windows.link_into(tmp_path, nvidia_windows.runtime(), nvidia_windows.cublas())
    if not gpus:
        stub = RULES["windows"].stub_library(read_binary(f"{tmp_path}/cudart64_12.dll"), "gone")
        (tmp_path / "cudart64_12.dll").unlink()
        (tmp_path / "cudart64_12.dll").write_bytes(stub)
    needed = (each.name for each in original.imports() if each.library == "cusparse64_12.dll")
    source = "".join(f"__declspec(dllexport) void {name}(void) {{}}" for name in needed)
    windows.build(tmp_path / "cusparse64_12.dll", source)
    run_on(tmp_path, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", wine.path(copy))
