"""Windows DLLs that are opened by name on first use, and so are in no import table."""

import os
from collections.abc import Iterable, Iterator

from torchlink.base.text import file_name, numbers
from torchlink.formats.binary import Binary
from torchlink.formats.pe.reader import Pe
from torchlink.libtorch import names
from torchlink.libtorch.installs.runtime.linux import CUDNN_PARTS
from torchlink.libtorch.installs.runtime.nvrtc_stub import STUB
from torchlink.loader.facts import LoadFact, MissingLibrary
from torchlink.loader.process import Load, Module
from torchlink.loader.windows import Folder, WindowsProcess


def opened_by_name(binary: Binary, cuda: str | None) -> list[str]:
    """What this file opens later, and cannot do its work without. `cuda` is torch's, as `12.4`.

    Most DLL names in torch's strings are optional, so only those known to matter are listed.
    """
    assert isinstance(binary, Pe)
    stem = names.stem(binary.path)
    if stem == "cudnn":
        major = file_name(binary.path).partition("64_")[2].partition(".")[0]
        return [f"cudnn_{part}64_{major}.dll" for part in CUDNN_PARTS.get(major, ())]
    if stem == "nvrtc":
        builtins = binary.constant(b"nvrtc-builtins64_") or ""
        return [builtins] if builtins.endswith(".dll") and "%" not in builtins else []
    if not _holds_cuda_backend(binary):
        return []
    if binary.constant(STUB.encode()):
        return [STUB]
    version = numbers(cuda or "")
    return [_nvrtc(*version[:2])] if len(version) > 1 and binary.constant(b"nvrtc64_") else []


def _holds_cuda_backend(binary: Pe) -> bool:
    """torch's own DLL, which was `torch.dll` before 1.5, or a file that links torch statically."""
    if names.is_torch(binary.path):
        return names.stem(binary.path) in ("torch", "torch_cuda", "torch_cuda_cpp")
    if names.is_nvidia(binary.path) or any(names.is_torch(n.name) for n in binary.needed):
        return False
    return bool(binary.constant(b"error in GetProcAddress"))


def _nvrtc(major: int, minor: int) -> str:
    """From CUDA 11.2 on, the name changes only with the major release."""
    if major > 11:
        minor = 0
    return f"nvrtc64_{major}{min(minor, 2) if major == 11 else minor}_0.dll"


def open_all(
    process: WindowsProcess, loaded: Iterable[Module], cuda: str | None
) -> Iterator[tuple[Module, str, Load]]:
    """Open what each loaded file would, and so on. Yields the opener, the name and the load.

    cuDNN and NVRTC call a plain `LoadLibrary`, which does not look in their own folder. That counts
    only under an unknown host, whose folder it may be.
    """
    openers = list(loaded)
    for opener in openers:
        folders = [*process.python_folders(), *process.standard_folders()]
        if names.is_nvidia(opener.path) and not process.program:
            folders.append(Folder(os.path.dirname(opener.path), "library's folder"))
        for name in opened_by_name(opener.binary, cuda):
            load = process.load_library(name, folders)
            openers += load.added
            yield opener, name, load


def faults_at_first_use(load: Load, opener: Module) -> Iterator[LoadFact]:
    """Those of one such load. A machine may lack the GPU's driver."""
    for fault in load.faults:
        if not isinstance(fault, MissingLibrary):
            yield fault
        elif fault.stage == "load" and names.stem(fault.name) not in names.DRIVER:
            yield fault._replace(stage="call", needed_by=fault.needed_by or opener.path)
