"""NVIDIA's real DLLs for Windows, of CUDA 12.8. They load under Wine without a GPU.

Each function gives a cached folder: never write into it. cuBLAS and cuDNN are over a gigabyte
together, so a test that needs either is `big`.
"""

from pathlib import Path

from tests.support import windows

RUNTIME = "nvidia-cuda-runtime-cu12==12.8.90"
NVRTC = "nvidia-cuda-nvrtc-cu12==12.8.93"
CUBLAS = "nvidia-cublas-cu12==12.8.4.1"
CUDNN = "nvidia-cudnn-cu12==9.10.2.21"


def _dlls(requirement):
    return next(windows.site(requirement).glob("nvidia/*/bin"))


def runtime():
    """The folder with `cudart64_12.dll`."""
    return _dlls(RUNTIME)


def nvrtc():
    """The folder with `nvrtc64_120_0.dll` and `nvrtc-builtins64_128.dll`."""
    return _dlls(NVRTC)


def cublas():
    """The folder with `cublas64_12.dll` and `cublasLt64_12.dll`."""
    return _dlls(CUBLAS)


def cudnn():
    """The folder with `cudnn64_9.dll` and the parts that it opens by name."""
    return _dlls(CUDNN)


def link_into(folder, *sources):
    """Link every DLL of the folders `sources` into `folder`, as torch's `lib` holds them."""
    for source in sources:
        for dll in source.glob("*.dll"):
            (Path(folder) / dll.name).symlink_to(dll)
