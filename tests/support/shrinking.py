"""A small made-up torch for the tests of `shrink`, and running on what `shrink` made."""

import json
import struct
import sys
from pathlib import Path

from tests.support import native
from tests.support.sites import Site

RUN_PATH = "-Wl,--disable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../../nvidia/cu13/lib"
ARCHITECTURES = (75, 80, 86, 90)
CUBIN, PTX = 2, 1

NVIDIA = {
    "libcudart.so.13": """
        int cudaGetDeviceCount(int* count) { *count = 1; return 0; }
        const char* cudaGetErrorString(int error) { return "real"; }""",
    "libcufft.so.12": "int cufftPlan1d(void) { return 7; }",
    "libcusparse.so.12": """
        int cusparseCreate(void) { return 0; }
        int cusparseSetStream(void) { return 0; }
        int cusparseDestroy(void) { return 0; }
        int cusparseSpMM(void) { return 7; }""",
    "libcusolver.so.12": "int cusolverDnCreate(void) { return 7; }",
    "libnvJitLink.so.13": "int nvJitLinkCreate(void) { return 7; }",
    "libcurand.so.10": "int curandCreateGenerator(void) { return 7; }",
    "libnccl.so.2": """
        int ncclAllReduce(void) { return 7; }
        int ncclGetVersion(int* version) { *version = 23007; return 0; }""",
}
KERNELS = r"""
#include <stdexcept>
#include <string>
extern "C" {
int cudaGetDeviceCount(int*), cufftPlan1d(), cusparseSpMM(), ncclAllReduce();
int ncclGetVersion(int*), cusparseCreate(), cusparseSetStream(), cusparseDestroy();
int magma_queue() { return cusparseCreate() + cusparseSetStream() + cusparseDestroy(); }
int gpus() { int count = -1; cudaGetDeviceCount(&count); return count; }
int nccl_version() { int version = -1; ncclGetVersion(&version); return version; }
const char* call(const char* part) {
  static std::string said;
  try {
    auto function = *part == 'f' ? cufftPlan1d : *part == 's' ? cusparseSpMM : ncclAllReduce;
    said = std::to_string(function());
  } catch (const std::runtime_error& error) {
    said = error.what();
  }
  return said.c_str();
}
}
"""
INIT = """
import ctypes, pathlib
lib = pathlib.Path(__file__).parent / "lib"
cpu = ctypes.CDLL(lib / "libtorch_cpu.so")
if (lib / "libtorch_cuda.so").exists():
    cuda = ctypes.CDLL(lib / "libtorch_cuda.so")
    cuda.call.restype = ctypes.c_char_p
"""
APP = """
import io, torch
from torch import nn
torch.manual_seed(0)
torch.multiprocessing.set_sharing_strategy("file_system")
model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(144, 2))
optimizer = torch.optim.AdamW(model.parameters())
data = [(torch.randn(3, 8, 8), n % 2) for n in range(8)]
for x, y in torch.utils.data.DataLoader(data, 4, num_workers=1):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
saved = io.BytesIO()
torch.export.save(torch.export.export(model.eval(), (x,)), saved)
saved.seek(0)
print(torch.export.load(saved).module()(x).tolist(), torch.jit.script(model)(x).tolist())
print(torch.fft.fft(x).sum(), torch.linalg.inv(x).sum(), x[0, 0].to_sparse() @ x[0, 1])
"""
"""For a real torch: it trains, exports, loads and scripts a model."""
SMALL_APP = """
import torch
from torch import nn
torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 5))
y = model(torch.randn(2, 3, 8, 8))
y.sum().backward()
print(y.topk(2).values.tolist(), model[0].weight.grad.sum().item(), torch.cuda.is_available())
"""
"""For a real torch under an emulator."""


def entry(arch, kind=CUBIN, flags=0, size=8192):
    """One entry of a fat binary, whose payload names it."""
    header = struct.pack("<HHIQ12xI8xQ16x", kind, 0x101, 64, size, arch, flags)
    return header + (f"{kind}:{arch}:{flags};".encode() * size)[:size]


def fat_binary(*entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, sum(map(len, entries))) + b"".join(entries)


def gpu_library(path, fat_binaries, source="", *flags):
    """A library laid out as nvcc's are. `fat_binary_at(n)` follows the relocated record."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = []
    for number, content in enumerate(fat_binaries):
        (blob := path.with_name(f"{number}.fatbin")).write_bytes(content)
        lines += ['.section .nv_fatbin,"a"', ".align 8", f"code{number}:", f'.incbin "{blob}"']
    lines += ['.section .nvFatBinSegment,"aw"', ".align 8", "records:"]
    lines += [f".quad 0x1466243b1, code{n}, 0" for n in range(len(fat_binaries))]
    text = json.dumps("\n".join([*lines, ".text"]))
    reader = """
    extern "C" __attribute__((visibility("hidden"))) const char* const records[];
    extern "C" const char* fat_binary_at(int number) { return records[3 * number + 1]; }
    """
    native.build(path, f"asm({text});{reader}{source}", "-Wl,--build-id", *flags, language="c++")
    for blob in path.parent.glob("*.fatbin"):
        blob.unlink()
    return path


def install(site, name, files, requires=(), version="1.0", metadata=""):
    """A made-up distribution. `files` maps each path to its text, or to None if it is there."""
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    head = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}{needs}"
    files = {**files, f"{info}/METADATA": head, f"{info}/licenses/LICENSE": f"terms of {name}"}
    for path, text in files.items():
        (site.path / path).parent.mkdir(parents=True, exist_ok=True)
        if text is not None:
            (site.path / path).write_text(text)
    rows = (f"{path},,{(site.path / path).stat().st_size}\n" for path in files)
    (site.path / info / "RECORD").write_text("".join(rows))


def write_files(folder, files):
    """`files` maps each path to its text."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def made_up_environment(prefix, cuda=False):
    """A virtual environment with a torch of a few kilobytes."""
    site = Site(prefix, base=None)
    lib = site.path / "torch/lib"
    native.build(lib / "libc10.so", "int base(void) { return 40; }", "-g")
    cpu = "int base(void); int answer(void) { return base() + 2; }"
    native.build(lib / "libtorch_cpu.so", cpu, "-g", f"-L{lib}", "-lc10", RUN_PATH)
    if cuda:
        _add_cuda(site)
    files = {
        "torch/__init__.py": INIT,
        "torch/version.py": f"__version__ = '2.13.0'\ncuda = {'13.0' if cuda else None!r}\n",
        "torch/include/ATen/ATen.h": "// a header",
        "torch/test/basic": "a test",
        "torch/bin/test_api": "a test",
        "torch/bin/torch_shm_manager": "a program that torch starts",
        "torch/lib/libtorchbind_test.so": "a test",
        "torch/testing/__init__.py": "",
        "torch/__pycache__/version.cpython-311.pyc": "stale",
        **{f"torch/lib/{path.name}": None for path in lib.iterdir()},
    }
    install(site, "torch", files, ["setuptools", "triton"], "2.13.0")
    install(site, "pip", {"pip/__init__.py": ""})
    install(site, "setuptools", {"setuptools/__init__.py": "", "pkg_resources/__init__.py": ""})
    return site


def _add_cuda(site):
    folder = site.path / "nvidia/cu13/lib"
    for name, source in NVIDIA.items():
        bulk = "const char bulk[2000000] = {1};"
        native.build(folder / name, source + bulk, f"-Wl,-soname,{name},--default-symver", "-g")
        package = f"nvidia-{name[3:].partition('.')[0].lower()}".replace("cudart", "cuda-runtime")
        install(site, package, {f"nvidia/cu13/lib/{name}": None}, version="13.0")
    header = "#define NCCL_MAJOR 2\n#define NCCL_MINOR 30\n#define NCCL_PATCH 7\n"
    install(site, "nvidia-headers", {"nvidia/cu13/include/nccl.h": header})
    install(site, "triton", {"triton/__init__.py": ""})
    code = [fat_binary(*map(entry, ARCHITECTURES))] * 3
    links = ["-Wl,--no-as-needed", *(folder / name for name in NVIDIA), RUN_PATH]
    gpu_library(site.path / "torch/lib/libtorch_cuda.so", code, KERNELS, *links)


def copy_of(site, prefix):
    """A copy that a test may change."""
    native.run("cp", "-a", site.prefix, prefix, ok=True)
    return Site(prefix, base=None)


def shrink(site, output, *options, **settings):
    """Run the command, which must succeed. Returns what it printed."""
    prefix = getattr(site, "prefix", site)
    return native.torchlink("shrink", prefix, "-o", output, *options, ok=True, **settings).stdout


def run_on(folder, *arguments, ok=True, env=None, **settings):
    """Run a Python that has no packages but those in `folder`."""
    variables = {"PYTHONPATH": folder, "PYTHONDONTWRITEBYTECODE": 1, **(env or {})}
    return native.run(sys.executable, "-S", *arguments, env=variables, ok=ok, **settings)


def manifest(folder):
    return json.loads(Path(folder, "manifest.json").read_text())


def snapshot(folder):
    """Every file's bytes and mode."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): (p.read_bytes(), p.stat().st_mode) for p in files}


def files_of(folder):
    """The paths of all but bytecode."""
    return {path for path in snapshot(folder) if "__pycache__/" not in path}


def size_of(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and not path.is_symlink())
    return sum(path.stat().st_size for path in files)
