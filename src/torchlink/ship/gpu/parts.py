"""`--without`: which of NVIDIA's libraries go. Each stays whole or goes whole."""

import os
import re
from collections.abc import Collection, Iterable

from torchlink.base.errors import TorchlinkError
from torchlink.base.text import file_name, listed
from torchlink.formats.binary import Binary
from torchlink.libtorch import names
from torchlink.packages.python import names_in

PARTS = {
    "distributed": ("nvshmem",),
    "multi-gpu": ("nccl", "nvshmem"),
    "fft": ("cufft",),
    "sparse": ("cusparse",),
    "linalg": ("cusolver",),
    "cudnn": ("cudnn",),
}
"""How the stems of each part's libraries begin. NCCL also serves `nn.DataParallel`, which is no
part of `torch.distributed`."""

_USE_JIT_LINK = frozenset({"fft", "sparse", "linalg"})
_OTHER_NVIDIA = ("nvblas", "nvperf_", "nvtx3interop", "pcsamplingutil")
_UNUSED_BY_TORCH = ("curand", "cusolvermg", "cufftw", "nvblas")
"""torch links cuRAND, but takes only inline device code from its headers."""


def parse(words: Iterable[str]) -> tuple[str, ...]:
    """The parts that the user named."""
    for word in (chosen := tuple(words)):
        if word not in PARTS:
            raise TorchlinkError(f"`{word}` is not a part; choose {listed(list(PARTS), 9, 'or')}")
    return tuple(part for part in PARTS if part in chosen)


def is_nvidia(path: str) -> bool:
    """Whether it names one of NVIDIA's libraries, and not a Python module of a similar name."""
    if ".so" not in path and not path.endswith(".dll"):
        return False
    name = file_name(path)
    named = names.is_nvidia(name) or names.stem(name).startswith(_OTHER_NVIDIA)
    is_module = ".cpython-" in name or ".abi3." in name
    is_for_linux = name.startswith(("lib", "nvshmem_")) and ".so" in name and not is_module
    return named and (is_for_linux or name.endswith(".dll"))


def is_unused_by_torch(path: str) -> bool:
    """Whether it comes in a package that torch requires, although torch never calls it."""
    spare = names.stem(path).startswith(_UNUSED_BY_TORCH) or ".alt." in file_name(path)
    return is_nvidia(path) and spare


def plug_ins(library: Binary) -> list[str]:
    """The files beside NVSHMEM among which its variables choose, such as its transports.

    Most link a library of the cluster's, such as MPI, so they stay out of a bundle.
    """
    if names.stem(library.path) != "nvshmem_host":
        return []
    beside = names_in(os.path.dirname(library.path))
    return [name for name in beside if re.fullmatch(r"nvshmem_\w+\.so\.\d+", name)]


def is_called(library: Binary, others: Iterable[Binary]) -> bool:
    """Whether one of the others links it and takes a symbol from it."""
    name = (library.soname or file_name(library.path)).lower()
    users = (other for other in others if any(n.name.lower() == name for n in other.needed))
    return any(library.lookup(i.name) for user in users for i in user.imports() if not i.weak)


def removed_by(path: str, without: Collection[str]) -> list[str]:
    """The parts for whose sake this library goes; none if it stays."""
    if not is_nvidia(path):
        return []
    stem = names.stem(path)
    if stem.startswith("nvjitlink") and _USE_JIT_LINK.issubset(without):
        return [part for part in without if part in _USE_JIT_LINK]
    return [part for part in without if stem.startswith(PARTS[part])]


def options(parts: Iterable[str]) -> str:
    """`--without fft --without sparse`."""
    return " ".join(f"--without {part}" for part in parts)
