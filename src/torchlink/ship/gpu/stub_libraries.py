"""What takes the place of an NVIDIA library that is left out.

torch links most of them, so it would not load without a file of each name. Only the names that the
original exports are read from it.
"""

import os
import re

from torchlink.base.text import file_name, numbers
from torchlink.edit.stub_elf import Answer, Symbol, stub_library
from torchlink.formats.elf import tables
from torchlink.formats.elf.reader import Elf
from torchlink.libtorch import names
from torchlink.packages.python import text_of

_OWN_NAME = re.compile(r"_*p?(cu|nv|nccl|npp)|_Z.*nvshmem", re.I)
"""Some also export `operator delete` and the like, which must stay the C++ library's."""
_NO_DEVICE, _CUPTI_NOT_INITIALIZED = 100, 15
_FIRST_USE_OF_A_GPU = "_ZN3c104cuda28device_count_ensure_non_zeroEv"
_VERSION_HEADERS = {"cudnn": "cudnn_version.h", "nccl": "nccl.h"}
_WITHOUT_CUDNN = (
    "; torch uses its own kernels after `torch.backends.cudnn.enabled = False` and "
    "`torch.backends.cuda.enable_cudnn_sdp(False)`"
)


def of(original: Elf, why: str) -> bytes:
    """The stub library's file. `why` ends the sentence "... was left out of this copy"."""
    name, stem = original.soname or file_name(original.path), names.stem(original.path)
    message = f"torchlink: {name} was left out of this copy {why}"
    if stem == "cudnn" and "--without" in why:
        message += _WITHOUT_CUDNN
    answers, default = _answers(original, stem)
    sizes = _variable_sizes(original)
    symbols = [
        Symbol(e.name, e.version, answers.get(e.name, default), sizes.get(e.name, 0))
        for e in original.exports()
        if _OWN_NAME.match(e.name) and e.default and e.name != e.version
    ]
    if stem == "cudart":
        # torch loads this library first and globally, so this takes the place of its own function,
        # which would only say that there is no GPU.
        symbols.append(Symbol(_FIRST_USE_OF_A_GPU))
    versions = [version for index, version in original.version_definitions.items() if index > 1]
    return stub_library(name, symbols, versions, message)


def _variable_sizes(original: Elf) -> dict[str, int]:
    table = next((s for s in original.sections() if s.name == ".dynsym"), None)
    if not table:
        return {}
    rows, labels = tables.symbols(original, table)
    return {
        label: size
        for label, info, size in zip(labels, rows["info"], rows["size"].tolist(), strict=True)
        if info & 15 == tables.STT_OBJECT
    }


def _answers(original: Elf, stem: str) -> tuple[dict[str, Answer], Answer | None]:
    """The functions that torch calls without using the library, and what others do. None throws."""
    major, minor, patch = _version(original, stem)
    packed = major * (1000 if stem == "cudnn" and major < 9 else 10000) + minor * 100 + patch
    if stem == "cudart":
        return {
            "cudaGetDeviceCount": Answer(_NO_DEVICE, stores=0),
            "cudaDriverGetVersion": Answer(stores=0),
            "cudaRuntimeGetVersion": Answer(stores=major * 1000 + minor * 10),
            "cudaGetErrorString": Answer(None),
            "cudaGetErrorName": Answer(None),
        }, Answer(_NO_DEVICE)
    if stem == "cupti":
        texts = ("cuptiGetResultString", "cuptiGetErrorMessage")
        return dict.fromkeys(texts, Answer(stores_message=True)), Answer(_CUPTI_NOT_INITIALIZED)
    if stem.startswith(("nvtoolsext", "nvtx")):
        return {}, Answer()
    if stem == "cusparse":
        # MAGMA gives each of its queues a handle, also for dense `solve`, `inv` and `det`.
        handles = ("cusparseCreate", "cusparseSetStream", "cusparseDestroy")
        return dict.fromkeys(handles, Answer()), None
    return {
        "cudnnGetVersion": Answer(packed),
        "cudnnGetProperty": Answer(choices=(major, minor, patch)),
        "cudnnGetCudartVersion": Answer(),
        "cublasLtGetVersion": Answer(packed),
        "ncclGetVersion": Answer(stores=packed),
    }, None


def _version(original: Elf, stem: str) -> tuple[int, ...]:
    """Three numbers, from the header that was installed with it, or else from its file's name."""
    real = os.path.realpath(original.path)
    found = numbers(file_name(real).partition(".so.")[2])
    if stem in _VERSION_HEADERS:
        text = text_of(os.path.join(os.path.dirname(real), "..", "include", _VERSION_HEADERS[stem]))
        stated = re.findall(r"#define \w+_(?:MAJOR|MINOR|PATCH|PATCHLEVEL) (\d{1,3})\b", text)
        found = tuple(map(int, stated)) or found
    return tuple(min(number, 999) for number in (*found, 0, 0, 0)[:3])
