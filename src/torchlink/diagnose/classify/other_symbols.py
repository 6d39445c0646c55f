"""Why a symbol that is not torch's is missing."""

import re
from collections.abc import Sequence

from torchlink.base.text import file_name
from torchlink.diagnose.classify.spellings import abi_counterpart, is_packaged, of_other_toolchain
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.evidence.missing import Verdict
from torchlink.diagnose.evidence.sources import Evidence
from torchlink.diagnose.findings import Confidence
from torchlink.formats.binary import Binary
from torchlink.formats.namesakes import namesakes_in
from torchlink.formats.symbols import is_mangled, signature, standard_library
from torchlink.libtorch import names, symbols
from torchlink.loader import windows_system
from torchlink.loader.facts import MissingSymbol
from torchlink.loader.process import tidy

_DEPENDENCY, _UNDEFINED = "dependency-version-mismatch", "undefined-symbol"
_CONFLICT, _PYTHON = "nvidia-library-conflict", "python-version-mismatch"
_NVIDIA = re.compile(r"_*(?:cu(?:da|blas|dnn|fft|pti|rand|solver|sparse|File)|nccl|nv[A-Za-z])")
_CALLED_BY_TORCH = ("nccl", "__nvJitLink", "cublasLt", "cudnn", "cupti")
"""Hardly anything calls these but torch and NVIDIA's other libraries."""
_OF_CXX_RUNTIME = re.compile(
    r"GLIBCXX_|CXXABI_|__cxa_call_terminate|__std_|_(?:Mtx|Cnd|Thrd)_|__CxxFrameHandler"
)
_OF_GLIBC = re.compile(r"^(?:__|gnu_|pthread_|backtrace|mallinfo)|64$")
_OF_MKL = re.compile(r"mkl_|cblas_|(?:vm[sdl]|v[sd])[A-Z]|Dfti")
_PYTHON_DATA = re.compile(r"_Type$|^PyExc_|Struct$")
"""Data is bound before functions, so with no Python in the process it is what fails first."""
_DISTRIBUTED = re.compile(r"\.so\.\d+[\d.]*$|lib(?:mkl_|pytorch_jni)\w*\.(?:so|dylib)$")
"""A library with a release number in its name, or a vendor's, was not built by the user."""


def of_other_symbol(fact: MissingSymbol, evidence: Evidence) -> Verdict:
    """By the library that should have it, else by the libraries that are loaded, else by name."""
    context, neighbours = evidence.context, evidence.neighbours(fact)
    if re.fullmatch(r"cu(?!File)[A-Z][a-z]\w+", fact.name):
        return _of_driver(fact)
    if fact.stage != "link" and (verdict := _by_library(fact, context)):
        return verdict._replace(confidence=evidence.confidence)
    return (
        _by_name(fact, context) if neighbours is None else _by_neighbours(fact, neighbours, context)
    )


def _of_driver(fact: MissingSymbol) -> Verdict:
    """NVIDIA's driver exports these. Whoever builds an extension often leaves it unlinked."""
    if fact.stage == "link" or (fact.needed_by and not fact.library and not _is_prebuilt(fact)):
        return Verdict(_UNDEFINED, "likely", (_CONFLICT,), reason="driver")
    return Verdict(_CONFLICT, "likely", (_UNDEFINED,), reason="driver")


def _is_prebuilt(fact: MissingSymbol) -> bool:
    """torch and NVIDIA's libraries fit their toolkit, so for them the runtime is the wrong one."""
    user = fact.needed_by or ""
    return bool(fact.version) or names.is_torch(user) or names.is_nvidia(user)


def _by_library(fact: MissingSymbol, context: Context) -> Verdict | None:
    """The file names the library, and it is Python's or a C or C++ runtime."""
    library = fact.library or ""
    code = {"stdc++": "libstdcxx-too-old", "c": "glibc-too-old"}.get(names.stem(library))
    if windows_system.is_python(file_name(library)):
        code = _PYTHON
    elif windows_system.is_redistributable(file_name(library)):
        code = "msvc-redist-outdated"
    return Verdict(code, library=library) if code else None


def _by_neighbours(fact: MissingSymbol, neighbours: Sequence[Binary], context: Context) -> Verdict:
    name, library = fact.name, fact.library
    if symbols.is_python(name) and context.in_python:
        return Verdict(_PYTHON)
    if library and names.is_nvidia(library):
        return Verdict(_CONFLICT, library=library)
    namesakes = namesakes_in(neighbours, name)
    if verdict := abi_counterpart(name, namesakes):
        return verdict
    relative = next(iter(namesakes), None)
    if library or relative:
        sure: Confidence = "certain" if library else "likely"
        return Verdict(_DEPENDENCY, sure, (), library or tidy(namesakes[relative or ""]), relative)
    if standard_library(name) == "libc++" and signature(name).namespace == "std":
        return Verdict("toolchain-mismatch", "likely")
    if names.is_torch(fact.needed_by or ""):
        mkl = next((tidy(n.path) for n in neighbours if names.stem(n.path).startswith("mkl")), None)
        return Verdict(_DEPENDENCY, library=mkl if name.startswith(("iJIT", "mkl")) else None)
    family, separator, _ = name.lstrip("_").partition("_")
    kin = rf"{re.escape(family)}_\w{{0,255}}"
    for other in neighbours if separator and len(family) > 2 and not is_mangled(name) else ():
        if family.lower() in names.stem(other.path) and other.exports_matching(kin):
            return Verdict(_DEPENDENCY, "likely", (_UNDEFINED,), tidy(other.path))
    return Verdict(_UNDEFINED)


def _by_name(fact: MissingSymbol, context: Context) -> Verdict:
    name, version, user = fact.name, fact.version or "", fact.needed_by or ""
    loading, by_torch, parts = fact.stage != "link", names.comes_with_torch(user), signature(name)
    if loading and re.fullmatch(r"(?:__)?cuda[A-Z]\w+", name) and not _is_prebuilt(fact):
        return Verdict("cuda-version-mismatch", "likely", (_CONFLICT,))
    if loading and context.clues.musl and _OF_GLIBC.search(name) and not is_mangled(name):
        return Verdict("glibc-too-old", "likely", reason="musl")
    if name.startswith(("__tls_index_?", "__tls_offset_?")) and "@at@" in version:
        return Verdict("toolchain-mismatch", "likely", reason="thread local")
    if _OF_MKL.match(name) and (by_torch or "mkl" in file_name(user)) and ".a(" not in user:
        return Verdict(_DEPENDENCY, "likely", reason="mkl")
    of_threads = by_torch and context.platform == "linux" and name.startswith("pthread_")
    if version.startswith("GLIBC_") or name.startswith("__libc_") or of_threads:
        return Verdict("glibc-too-old", "likely")
    if symbols.is_python(name):
        return _of_python(fact, context)
    if verdict := _of_nvidia(fact):
        return verdict
    if parts.namespace in ("std", "__cxxabiv1") or _OF_CXX_RUNTIME.match(version or name):
        return _of_cxx_runtime(fact, context)
    if by_torch and re.match(r"TH|thpp::", parts.name):
        return Verdict("duplicate-libtorch", "likely", (_DEPENDENCY,))
    if loading and re.match(r"_?TH[A-Z]\w", name):  # torch's C interface, before ATen
        return Verdict("torch-version-mismatch", "likely", (_UNDEFINED,))
    # It was there when the file was linked, if the file says which library has it.
    was_there = fact.library or version or context.platform == "windows" or by_torch
    in_library = loading or (by_torch and ".so" in user)
    if (
        name.startswith("iJIT_")
        or (version and user)
        or (in_library and (was_there or _DISTRIBUTED.search(user)))
    ):
        return Verdict(_DEPENDENCY, "likely", library=fact.library)
    flavour = standard_library(name) if parts.namespace else None
    if flavour == "old ABI":
        # Every distribution has had the new ABI for years; an old torch's flags turn it off.
        return Verdict("cxx11-abi-mismatch", "likely", (_UNDEFINED,))
    return Verdict(_UNDEFINED, "likely", ("cxx11-abi-mismatch",) if flavour == "new ABI" else ())


def _of_cxx_runtime(fact: MissingSymbol, context: Context) -> Verdict:
    if of_other_toolchain(fact.name, context.platform):
        return Verdict("toolchain-mismatch", "likely", (_UNDEFINED,))
    if fact.stage == "link" and not (fact.version or names.comes_with_torch(fact.needed_by)):
        return Verdict(_UNDEFINED, "likely")
    codes = {"linux": "libstdcxx-too-old", "windows": "msvc-redist-outdated", "macos": _DEPENDENCY}
    return Verdict(codes[context.platform], "likely", library=fact.library)


def _of_python(fact: MissingSymbol, context: Context) -> Verdict:
    user = fact.needed_by or ""
    if not names.comes_with_torch(user):
        return Verdict(_UNDEFINED if fact.stage == "link" else _PYTHON, "likely")
    if fact.stage == "link" or (not context.in_python and _PYTHON_DATA.search(fact.name)):
        return Verdict("missing-link-library", "likely", (_PYTHON,), "libpython3.so")
    if "/" in user and "/torch/" not in user and not is_packaged(user):
        return Verdict("duplicate-libtorch", "likely", (_PYTHON,))
    return Verdict(_PYTHON, "likely")


def _of_nvidia(fact: MissingSymbol) -> Verdict | None:
    user = fact.needed_by or ""
    library = next((n for n in (fact.version, fact.library) if n and names.is_nvidia(n)), None)
    by_torch = names.comes_with_torch(user)
    if fact.stage == "link" and not (library or (by_torch and ".so" in user)):
        return None
    torchs_call = _NVIDIA.match(fact.name) and (by_torch or fact.name.startswith(_CALLED_BY_TORCH))
    if library or names.is_nvidia(user) or torchs_call:
        return Verdict(_CONFLICT, "likely", ("cuda-version-mismatch",), library)
    return None
