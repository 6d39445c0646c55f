"""What the names of libraries say: torch's own, NVIDIA's, OpenMP runtimes."""

import functools
import re

from torchlink.base.environment import Platform
from torchlink.base.text import file_name, numbers

CORE = ("torch_cpu", "c10", "torch")
CUDA = ("torch_cuda", "c10_cuda", "torch_cuda_cpp", "torch_cuda_cu", "torch_cuda_linalg")
TORCH = frozenset({
    *CORE, *CUDA, "torch_python", "shm", "torch_global_deps", "torch_nvshmem", "caffe2_nvrtc",
    "torch_hip", "c10_hip", "torch_xpu", "c10_xpu", "nvfuser_codegen",
})  # fmt: skip

_NVIDIA = (
    "cudart", "cublas", "cudnn", "cufft", "cufile", "cupti", "curand", "cusolver", "cusparse",
    "nccl", "nvjitlink", "nvjpeg", "nvrtc", "nvshmem", "nvtoolsext", "npp",
)  # fmt: skip
_FOLLOWS_CUDA = (
    "cudart",
    "cublas",
    "cublaslt",
    "cupti",
    "nvjitlink",
    "nvjpeg",
    "nvrtc",
    "nvrtc-builtins",
)
DRIVER = frozenset({"cuda", "nvcuda", "nvidia-ml", "nvml"})
"""The GPU driver's libraries. A machine without a GPU lacks them, and that is not a fault."""


@functools.lru_cache(maxsize=4096)
def stem(library: str) -> str:
    """`torch_cpu` for `/a/libtorch_cpu.so.2`, `torch_cpu.dll`, `libtorch_cpu.1.dylib` and `.a`.

    The hash that wheel repair tools add (`libc10-1a2b3c4d.so`) and NVIDIA's Windows suffix
    (`cudart64_12.dll`) are dropped.
    """
    name = file_name(library).lower().partition(".")[0].removeprefix("lib")
    head, _, tail = name.rpartition("-")
    if head and len(tail) >= 8 and not tail.strip("0123456789abcdef"):
        name = head
    head, suffix, _ = name.partition("64_")
    return head if suffix and head.startswith(_NVIDIA) else name


def shared_name(name: str, platform: Platform) -> str:
    """The file name of a shared library with that stem."""
    return {"linux": f"lib{name}.so", "macos": f"lib{name}.dylib", "windows": f"{name}.dll"}[
        platform
    ]


def is_torch(library: str) -> bool:
    """Whether it is one of torch's own libraries."""
    return stem(library) in TORCH


def comes_with_torch(path: str | None) -> bool:
    """Whether it is torch's library or Python module, also of a release from before `c10`."""
    old_names = r"/torch/_C\.[^/]*$|\blib(?:caffe2(?:_gpu)?|ATen\w*|TH[A-Z]*)\.[^/]*$"
    return bool(path and not is_nvidia(path) and (is_torch(path) or re.search(old_names, path)))


def is_nvidia(library: str) -> bool:
    """Whether it is a CUDA library that a toolkit or an `nvidia-*` package supplies."""
    return stem(library).startswith(_NVIDIA)


def cuda_major(library: str) -> int | None:
    """The CUDA release that a name gives away. cuFFT, cuDNN and others number themselves."""
    name = file_name(library).lower()
    if stem(name) not in _FOLLOWS_CUDA:
        return None
    if version := numbers(name.partition(".so.")[2]):
        return version[0]
    version = numbers(name.partition("64_")[2])
    if not version or version[0] > 999:
        return None
    return version[0] // 10 if version[0] >= 80 else version[0]


def python_version(library: str) -> tuple[int, ...]:
    """The version in `libpython3.10.so.1.0` or `python310.dll`; empty for any other name."""
    found = re.match(r"(?:lib)?python3\.?(\d{1,2})", file_name(library).lower())
    return (3, int(found[1])) if found else ()


def openmp_family(library: str) -> str | None:
    """`GNU`, `LLVM`, `Intel` or `Microsoft` for an OpenMP runtime."""
    name = stem(library).rstrip("d0123456789")
    return {
        "gomp": "GNU",
        "omp": "LLVM",
        "iomp": "Intel",
        "iomp5m": "Intel",
        "vcomp": "Microsoft",
    }.get(name)
