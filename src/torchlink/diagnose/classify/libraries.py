"""Why a library is missing."""

import os
import re
from collections.abc import Sequence

from torchlink.base.grouping import grouped
from torchlink.base.text import dotted, numbers
from torchlink.diagnose import catalogue
from torchlink.diagnose.advice.checking import to_be_sure
from torchlink.diagnose.diagnosis import Diagnosis
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.evidence.missing import Libraries
from torchlink.diagnose.evidence.sources import Evidence
from torchlink.libtorch import names
from torchlink.libtorch.installs.build import accelerator_needed
from torchlink.loader.facts import MissingLibrary

_PLAIN, _VERSION = "library-not-found", "torch-version-mismatch"
_CPU_ONLY, _OTHER_CUDA = "cpu-only-torch", "cuda-version-mismatch"
_OTHER_GPU = "accelerator-mismatch"
_IN_EVERY_RELEASE = (*names.CORE, "torch_python", "torch_cuda", "c10_cuda", "torch_hip", "c10_hip")
_RETIRED = ("torch_cuda_cu", "torch_cuda_cpp", "caffe2", "caffe2_gpu")
_OPENED_BY_NAME = ("caffe2_nvrtc", "nvrtc-builtins", "torch_cuda_linalg", "cudnn_")


def judge_libraries(facts: Sequence[MissingLibrary], evidence: Evidence) -> list[Diagnosis]:
    """One diagnosis for each cause; libraries that one folder would supply share theirs."""
    unique = [same[0] for same in grouped(facts, lambda fact: fact.name).values()]
    codes = {fact: _causes(fact, evidence) for fact in unique}
    # What a CUDA build lacks beside a CPU torch, or under another CUDA, is all one fault.
    firsts = {fitting[0] for fitting in codes.values()}
    family = next((code for code in (_OTHER_GPU, _CPU_ONLY, _OTHER_CUDA) if code in firsts), None)

    def fault(fact: MissingLibrary) -> tuple[str, object]:
        of_gpu = names.is_nvidia(fact.name) or names.stem(fact.name) in names.DRIVER
        of_gpu = of_gpu or names.stem(fact.name) in ("amdhip64", "sycl")
        code = family if family and of_gpu else codes[fact][0]
        return code, (_source(fact), _is_by_path(fact, evidence)) if code == _PLAIN else None

    groups = grouped(unique, fault).items()
    return [_diagnose(code, group, codes[group[0]], evidence) for (code, _), group in groups]


def _diagnose(
    code: str, facts: list[MissingLibrary], fitting: Sequence[str], evidence: Evidence
) -> Diagnosis:
    context, first = evidence.context, facts[0]
    missing, cause = Libraries(facts, evidence.torch_asks_for(first)), catalogue.module(code)
    by_path = code == _PLAIN and _is_by_path(first, evidence)
    found: Diagnosis = (cause.not_at_path if by_path else cause.from_libraries)(context, missing)
    found = found.about(first.needed_by, missing.names)
    if first.stage == "call":
        return found.warning_if(context.process and not context.gpu)
    if set(fitting) == {code} or context.process or context.torch or context.clues.android:
        return found
    found = found.doubted(*fitting)
    return found if first.stage == "link" else to_be_sure(found)


def _source(fact: MissingLibrary) -> object:
    """Equal for libraries that come from one place."""
    if fact.nearby_copy:
        return os.path.dirname(fact.nearby_copy)
    name = fact.name
    return names.is_torch(name), names.is_nvidia(name), names.stem(name) in names.DRIVER


def _is_by_path(fact: MissingLibrary, evidence: Evidence) -> bool:
    """Whether a file of the user's records a path for it, not a name."""
    by_glibc = evidence.context.process and evidence.context.platform == "linux"
    recorded = fact.needed_by and "/" in fact.name and not evidence.torch_asks_for(fact)
    return bool(by_glibc and recorded)


def _causes(fact: MissingLibrary, evidence: Evidence) -> tuple[str, ...]:
    """The codes that fit, the likeliest first."""
    context, stem, for_torch = (
        evidence.context,
        names.stem(fact.name),
        evidence.torch_asks_for(fact),
    )
    if fact.stage == "call":
        return ("runtime-loaded-library-missing",)
    python = names.python_version(fact.name)
    if python and context.in_python and context.python and python != context.python.version:
        return ("python-version-mismatch",)
    major, have = names.cuda_major(fact.name), context.build.cuda_major
    shipped = evidence.torch_libraries()
    if major and have and major != have and not for_torch:
        return (_OTHER_CUDA,) if shipped is not None else (_OTHER_CUDA, _PLAIN)
    wanted, kind = accelerator_needed([fact.name]), context.build.kind
    if wanted and not for_torch and fact.stage != "link" and wanted.kind != kind:
        if kind not in (None, "cpu"):
            return (_OTHER_GPU,)
        if stem in names.TORCH and wanted.kind != "cuda":
            return (_CPU_ONLY,) if kind else (_OTHER_GPU, _CPU_ONLY, _PLAIN)
    if shipped is None:
        return _at_link(fact, context) if fact.stage == "link" else _by_name(fact, context)
    if not context.torch or stem not in names.TORCH or stem in shipped or for_torch:
        return (_PLAIN,)
    if stem in names.CUDA and not context.torch.has_cuda:
        return (_CPU_ONLY,)
    return (_PLAIN,) if stem in _IN_EVERY_RELEASE else (_VERSION,)


def _at_link(fact: MissingLibrary, context: Context) -> tuple[str, ...]:
    if names.is_torch(fact.needed_by or ""):
        return (_PLAIN,)  # a torch that asks for its CUDA parts is no CPU build
    if names.is_nvidia(fact.name):
        # A whole path on the link line is CMake's guess at where the toolkit keeps it.
        toolkit = "cuda-toolkit-not-found"
        return (toolkit, _PLAIN) if "/" in fact.name else (_PLAIN, toolkit)
    return (_CPU_ONLY, _PLAIN) if _may_be_cpu_build(fact, context) else (_PLAIN,)


def _by_name(fact: MissingLibrary, context: Context) -> tuple[str, ...]:
    stem, clues = names.stem(fact.name), context.clues
    if stem.startswith(_OPENED_BY_NAME) and not fact.needed_by:
        return "runtime-loaded-library-missing", _PLAIN
    if stem in _RETIRED and ".so" in fact.name and not fact.needed_by:
        return _VERSION, _PLAIN
    versioned = names.is_nvidia(fact.name) and re.search(r"\.so\.\d|64_\d", fact.name)
    if not context.in_python or names.is_torch(fact.needed_by or ""):
        return (_PLAIN, _OTHER_CUDA) if versioned else (_PLAIN,)
    # torch's own libraries have loaded, so it is an extension that wants something else.
    if stem in _RETIRED or (stem == "torch_cpu" and _may_predate_1_5(context)):
        return _VERSION, _PLAIN
    if _may_be_cpu_build(fact, context):
        return _CPU_ONLY, _PLAIN
    if versioned and context.has_amd_gpu and not clues.importing_torch:
        return _OTHER_GPU, _PLAIN
    if versioned and stem in ("cudart", "cublas", "cublaslt", "cusparse", "cufft", "nvrtc"):
        # Every CUDA extension links the runtime; the others are more often torch's own need.
        in_package = clues.package or clues.setup.compiled_file
        by_package = fact.needed_by or (in_package and not clues.importing_torch)
        return (_OTHER_CUDA, _PLAIN) if stem == "cudart" or by_package else (_PLAIN, _OTHER_CUDA)
    python, other = names.python_version(fact.name), "python-version-mismatch"
    if python and dotted(python) != clues.python_version:
        return (other, _PLAIN) if clues.python_version else (_PLAIN, other)
    return (_PLAIN,)


def _may_be_cpu_build(fact: MissingLibrary, context: Context) -> bool:
    return names.stem(fact.name) in names.CUDA and context.build.kind != "cuda"


def _may_predate_1_5(context: Context) -> bool:
    """torch 1.5 brought `libtorch_cpu`. With no torch loaded, `libc10` would be missed first."""
    if context.stated_release:
        return numbers(context.stated_release) < (1, 5)
    return numbers(context.clues.python_version or "99") <= (3, 8) and bool(context.clues.package)
