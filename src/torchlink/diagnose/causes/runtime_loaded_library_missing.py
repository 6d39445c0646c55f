import os
import re
from collections.abc import Sequence

from torchlink.base.text import named, numbers
from torchlink.diagnose.advice.bindings import collect
from torchlink.diagnose.advice.libraries import (
    copy_torch_dlls,
    install_nvidia_packages,
    point_windows_at,
    reach_torch,
    supply,
    torch_again,
)
from torchlink.diagnose.advice.system import install_libraries, install_nvidia_aside
from torchlink.diagnose.advice.variables import in_package, put_first, search_variable, torch_folder
from torchlink.diagnose.cause import Answer, Cause, Context, Cure, Symptom, Text, reads
from torchlink.diagnose.evidence.missing import Libraries
from torchlink.libtorch import names
from torchlink.libtorch.installs.runtime.nvrtc_stub import STUB, STUB_FUNCTION
from torchlink.libtorch.neighbours import nvidia_wheel, supplier
from torchlink.loader.facts import MissingLibrary

CAUSE = Cause("runtime-loaded-library-missing", rank=210, group="Libraries").with_manual(
    summary="a library that is opened by name on first use is missing",
    why="""NVRTC's builtins, cuDNN's parts, `torch_cuda_linalg` and, in old releases, `caffe2_nvrtc`
    are opened with `dlopen` or `LoadLibrary`, so no import table lists them.
    A copy of the listed dependencies starts, and fails at the first
    operation that needs one.""",
    cures=(
        "Put the library beside the one that opens it. `torchlink bundle` includes the known ones.",
    ),
)
_CUDNN_9_SINCE = (2, 4)
_DIRECT_NVRTC = (
    "rebuild libtorch with USE_DIRECT_NVRTC defined for torch_cuda, make caffe2_nvrtc "
    "a static library, and link that and CUDA's nvrtc.lib and cuda.lib"
)


@CAUSE.diagnosis()
def from_libraries(context: Context, missing: Libraries) -> Text:
    """They are opened by name while the program runs."""
    first = missing.first
    unnamed = "the program" if context.log and not names.is_torch(first.name) else "torch"
    who = context.name(first.needed_by) if first.needed_by else unnamed
    notes = ["no import table lists it, so the program starts and fails later"]
    notes += [f"it is in {os.path.dirname(first.nearby_copy)}"] if first.nearby_copy else []
    cures = _cures(context, missing) if context.process else _cures_for_log(context, missing)
    fails = (
        f"{'will' if context.process else 'does'} not find {'them' if missing.facts[1:] else 'it'}"
    )
    return Text(f"{who} opens {named(missing.names)} on first use, and {fails}", notes, cures)


def _cures(context: Context, missing: Libraries) -> Sequence[Cure | str]:
    first = missing.first
    if context.platform == "windows":
        return (
            point_windows_at(context, first) if first.nearby_copy else supply(context, missing)[:2]
        )
    folder = os.path.dirname(first.needed_by or "")
    if first.nearby_copy:
        return [Cure(f"copy it into {folder}", ("cp", first.nearby_copy, folder))] if folder else []
    cures = supply(context, missing)[:2]
    if folder and not install_nvidia_packages(context, missing):
        # One of torch's own belongs with the build that was copied, which no installer knows.
        at = 0 if names.is_torch(first.name) else len(cures)
        cures.insert(at, f"copy {named(missing.names)} into {folder}")
    return cures


def _cures_for_log(context: Context, missing: Libraries) -> Sequence[Cure | str]:
    """A log does not say whether the library is on that machine."""
    stem = names.stem(missing.first.name)
    if context.platform == "windows" and stem == "caffe2_nvrtc":
        return _stub_cures(context, static=context.clues.static, loads=False)
    if stem in names.DRIVER:
        return supply(context, missing)
    add = f"add its folder to {search_variable(context)}: torch's `lib`, or that of an `nvidia` package"
    if commands := _commands_for_log(context, missing.names):
        return [*commands, add]
    return [f"install {what}", add] if (what := supplier(missing.names[0])) else [add]


def _commands_for_log(context: Context, wanted: Sequence[str]) -> list[Cure]:
    """A library that torch has brought needs only to be found; another has to be installed."""
    name, stem = wanted[0], names.stem(wanted[0])
    in_wheels = names.is_nvidia(name) and context.platform == "linux"
    if packed := collect(context, "nvidia" if in_wheels else "torch"):
        return [packed]
    if names.is_torch(name):
        folder = torch_folder(context)
        summary = "let it find torch's other libraries"
        return [put_first(context, summary, [folder])] if folder else reach_torch(context)[:1]
    if stem == "nvrtc" and "." not in name:  # an old NVRTC does not name its builtins
        return torch_again(context._replace(in_python=True), "install torch again")[:1]
    if stem == "cudnn" and "." not in name:
        wanted = [name := _cudnn_part(context)]
    cures = [install_libraries(context, wanted) or install_nvidia_aside(context, wanted)]
    wheel = nvidia_wheel(name, 12)
    if in_wheels and wheel and _brought_by_torch(context, name):
        folder = in_package(context, f"nvidia.{wheel.folder}", "/lib")
        cures.insert(0, put_first(context, "let it find the cuDNN that came with torch", [folder]))
    return [cure for cure in cures if cure]


def _cudnn_part(context: Context) -> str:
    """Only cuDNN 9 has the messages that name no part."""
    return "cudnn_ops64_9.dll" if context.platform == "windows" else "libcudnn_ops.so.9"


def _brought_by_torch(context: Context, library: str) -> bool:
    """A wheel of torch for CUDA has cuDNN 9, in a folder that only torch's own files search."""
    build = context.build
    has_it = build.kind in (None, "cuda") and numbers(build.release or "9") >= _CUDNN_9_SINCE
    in_wheel = context.origin in ("pypi", "pytorch", "conda") and not context.clues.standalone
    return bool(
        has_it and in_wheel and not context.clues.tool and re.match(r"libcudnn\w*\.so\.9", library)
    )


@reads("cudnn-part", r"Invalid handle\. Cannot load symbol <name:word>")
def _cudnn_lacks_part(context: Context, said: Symptom) -> Answer:
    """The line before it names the part, which says more."""
    if _names_the_part(context) or context.shows("cudnn-dependency"):
        return None
    return _part_unnamed(context, said)


@reads(
    "cudnn-dependency",
    r"Successfully loaded (?P<name>cudnn_\w{1,40}64_9\.dll) without its dependencies",
)
def _cudnn_part_lacks_another(context: Context, said: Symptom) -> Answer:
    return None if _names_the_part(context) else _part_behind(context, said)


def _names_the_part(context: Context) -> bool:
    facts = context.log.facts if context.log else ()
    missing = (fact for fact in facts if isinstance(fact, MissingLibrary))
    return any(f.stage == "call" or names.stem(f.name).startswith("cudnn_") for f in missing)


@CAUSE.diagnosis()
def _part_behind(context: Context, said: Symptom) -> Text:
    """Every part of cuDNN 9 imports `graph`, and some `ops` too."""
    needed = ["cudnn_graph64_9.dll"]
    needed += ["cudnn_ops64_9.dll"] if names.stem(said.name) in ("cudnn_cnn", "cudnn_adv") else []
    headline = f"cuDNN finds `{said.name}`, and not a DLL that this needs"
    notes = [said.note, f"it needs {named(needed)}"]
    return Text(headline, notes, _commands_for_log(context._replace(platform="windows"), needed))


@CAUSE.diagnosis()
def _part_unnamed(context: Context, said: Symptom) -> Text:
    part = _cudnn_part(context)
    if said.name.startswith("cublas"):
        cuda = context.build.cuda_major or 12
        part = (
            f"cublasLt64_{cuda}.dll" if context.platform == "windows" else f"libcublasLt.so.{cuda}"
        )
    note = "cuDNN is a small library that opens the others by name; this says that one did not open"
    headline = "cuDNN opens one of its parts on first use, and does not find it"
    return Text(headline, [said.note, note], _commands_for_log(context, [part]))


@CAUSE.diagnosis()
def stub_fails(context: Context, opener: str, missing: Sequence[MissingLibrary]) -> Text:
    """`caffe2_nvrtc.dll`, or a DLL that it needs, is not found."""
    notes = [
        f"{fact.name} is in {os.path.dirname(fact.nearby_copy)}, which is not searched"
        if fact.nearby_copy
        else f"{fact.name} is in none of the folders that are searched"
        for fact in missing
    ]
    notes.append("the first kernel compiled at run time fails with `error in LoadLibrary`")
    headline = f"{context.name(opener)} opens `{STUB}` on first use, and that will fail"
    return Text(
        headline, notes, _stub_cures(context, static=not names.is_torch(opener), loads=False)
    )


@CAUSE.diagnosis()
def stub_is_empty(context: Context, opener: str, stub: str) -> Text:
    """`caffe2_nvrtc.dll` loads, and exports nothing."""
    notes = [f"{stub} does not export {STUB_FUNCTION}"]
    notes.append("the first kernel compiled at run time fails with `error in GetProcAddress`")
    headline = f"{context.name(opener)} opens a `{STUB}` that lacks its function"
    return Text(
        headline, notes, _stub_cures(context, static=not names.is_torch(opener), loads=True)
    )


@reads("load-library", r"error in LoadLibrary(?! for)")
@reads("get-proc-address", r"error in GetProcAddress")
@CAUSE.diagnosis()
def _unnamed_dll(context: Context, said: Symptom) -> Text:
    """torch's old message names no DLL. Then the only one that it opened was the stub."""
    loads = said.kind == "get-proc-address"
    headline = f"torch opens `{STUB}` on first use, and cannot load it"
    note = "the message is the same when that DLL is there and NVRTC, which it needs, is not"
    if loads:
        headline = "torch opened a DLL by name, and it lacks the function that torch asks for"
        note = f"a `{STUB}` that was built with BUILD_SHARED_LIBS=OFF exports nothing"
    old, static = numbers(context.torch_version or "") < (1, 8), context.clues.static
    cures = _stub_cures(context, static=static and old, loads=loads)
    if old and not static and not context.torch:  # a log seldom says how torch was linked
        cures.append(f"if you link a static libtorch older than 1.8, {_DIRECT_NVRTC}")
    return Text(headline, [said.note, note], cures)


def _stub_cures(context: Context, *, static: bool, loads: bool) -> list[Cure | str]:
    """A static build makes the stub without exports, so copying that only changes the message."""
    if static:
        return [_DIRECT_NVRTC, "use torch 1.8 or later, which no longer opens that DLL"]
    folder = torch_folder(context)
    if context.process:
        cures = []
    elif folder and not loads:
        cures = [put_first(context, "let it find torch's other DLLs", [folder])]
    else:
        cures = [copy_torch_dlls()]
    if loads:
        return [*cures, f"replace it with the {STUB} of the libtorch that you link"]
    return [*cures, f"copy {STUB} and the nvrtc DLLs from libtorch's `lib` folder to the program's"]
