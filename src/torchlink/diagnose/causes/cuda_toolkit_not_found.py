import re

from torchlink.base.text import named
from torchlink.diagnose.advice.builds import (
    CMAKE_LISTS,
    IN_EMPTY_FOLDER,
    build_again,
    configure_with,
)
from torchlink.diagnose.advice.installers import conda_install
from torchlink.diagnose.advice.linking import relink, without_toolkit
from torchlink.diagnose.advice.toolchains import use_toolkit
from torchlink.diagnose.cause import Answer, Cause, Context, Cure, Symptom, Text, exact_edit, reads
from torchlink.diagnose.evidence.missing import Libraries
from torchlink.logs.wordings.fragments import ABSENT, LACKS, QUOTE

CAUSE = Cause("cuda-toolkit-not-found", rank=300, group="CUDA").with_manual(
    summary="torch's CMake files want a part of the CUDA toolkit",
    why="""The CMake package of a CUDA build demands the toolkit, even from a project that has no
    CUDA code.""",
    cures=(
        "Without CUDA code of your own, use `find_package(torchlink)`, which needs no toolkit.",
        "Otherwise install the toolkit of torch's CUDA major version.",
    ),
)
_USUAL_HOME = "/usr/local/cuda"


@CAUSE.diagnosis()
def from_libraries(context: Context, missing: Libraries) -> Text:
    """The link line has CMake's guess at where the toolkit keeps them."""
    wanted = named(fact.name for fact in missing.facts)
    headline = f"the link names {wanted}, where no CUDA toolkit has it"
    return Text(headline, [], [use_toolkit(context), without_toolkit(context)])


@CAUSE.diagnosis()
def library_not_in_toolkit(context: Context, said: Symptom) -> Text:
    """CMake put `NAME-NOTFOUND` on the link line in place of one of NVIDIA's libraries."""
    headline = f"CMake did not find `{said.name}`, a part of the CUDA toolkit"
    return Text(headline, [said.note], [use_toolkit(context)])


@reads(
    "cuda-toolkit",
    r"Failed to find (?P<name>nvToolsExt)",
    r"CUDA::(?P<name>\w{1,40})\"? but the target was not found",
    r"links to target \"(?:CUDA|torch|caffe2)::(?P<name>(?:cu|nv)\w{1,40})",
    r"version uses (?P<name>CUDA|cuDNN) but I cannot find",
    r"No CMAKE_CUDA_COMPILER could be found",
    r"CMAKE_CUDA_COMPILER(?:-NOTFOUND| not set, after|: \S{1,400} is not a full path)",
    r"Failed to detect a default CUDA architecture",
    r"CMAKE_CUDA_ARCHITECTURES must be (?:non-empty|valid) if set",
    r"No CUDA toolset found",
    r"imported project \"[^\"\n]{0,400}BuildCustomizations.(?P<other>CUDA) [\d.]{1,8}props\" was not found",
    r"(?:Could not|Failed to) find (?P<name>nvcc)\b",
    r"Specify CUDA_TOOLKIT_ROOT_DIR",
    r"CUDA_TOOLKIT_ROOT_DIR not found or specified(?=[\s\S]{0,4000}CMake Error)",
    r"CMake Error[^\n]{0,400}\s{1,4}Could NOT find (?P<name>CUD\w{1,20})",
    r"set to NOTFOUND[\s\S]{0,300}?\b(?P<name>(?:CUDA|CUDNN|LIBNVTOOLS)\w{1,60})",
    r"CUDA_HOME environment variable is not set",
    r"No such file or directory: '[^'\n]{0,400}/(?P<name>nvcc)'",
    r"bin/(?P<name>nvcc): (?:not found|No such file)",
    r"(?:unable to execute|command) '[^'\n]{0,400}(?P<name>nvcc)(?:\.exe)?'(?: failed)?: No such file",
    r"includes non-existent path \"[^\"\n]{0,400}\bcuda\b",
    excerpts=[
        r"CUDA_TOOLKIT_ROOT_DIR not found",
        r"(?-i:\b(?P<name>CUDA_\w{1,30})_LIBRARY)-NOTFOUND",
        r"Could NOT find (?P<name>CUDA|cuDNN)(?:Toolkit)? \(missing",
        r"cannot find the (?P<name>CUDA|cuDNN) libraries",
        rf"(?P<name>nvcc|nvToolsExt)\b{QUOTE}:? (?:command )?{ABSENT}",
        rf"{LACKS} (?:CUDA::)?(?P<name>nvcc|nvToolsExt|CUDA toolkit)\b(?!\.)",
        r"CUDA_HOME[^\n]{0,30}not (?:set|found|defined)",
    ],
)
@CAUSE.diagnosis()
def _lacks_part(context: Context, said: Symptom) -> Text:
    part = said.name
    if listed := re.search(r"'((?:/[^':]*)?:/[^']*)/bin/nvcc'", said.quote):
        home = listed[1].rpartition(":")[2]
        cure = build_again(context, "name one toolkit", {"CUDA_HOME": home})
        return Text("CUDA_HOME is a list, as PATH is, and must be one folder", [said.note], [cure])
    what = "a CUDA toolkit" if part in ("", "CUDA") else f"`{part}`, a part of the CUDA toolkit"
    what = "cuDNN" if "cudnn" in part.lower() else what
    has_cuda_code = "CUDA_HOME" in said.quote or context.clues.installing
    note = "torch's CUDA builds ask for the toolkit even when your own code has no CUDA in it"
    cures = _supply(context, said) + ([] if has_cuda_code else [without_toolkit(context)])
    return Text(f"the build cannot find {what}", [said.note, note], cures)


def _supply(context: Context, said: Symptom) -> list[Cure]:
    """The cures for the part that the message names."""
    part, driver = said.name.lower(), context.clues.driver
    if "toolsext" in part:
        why = " before `find_package(Torch)`: since CUDA 12, NVTX is only headers"
        line = "add_library(CUDA::nvToolsExt INTERFACE IMPORTED)"
        return [exact_edit(CMAKE_LISTS, add=line, detail=why)]
    if "toolset" in said.quote or said.other:
        return [_visual_studio_integration(context, said)]
    if "cudnn" in part:
        return [_cudnn(context)]
    # CMake's own search for nvcc looks only on PATH, where NVIDIA's installer does not put it.
    if driver.toolkit and "CUDA_TOOLKIT_ROOT" not in said.quote and not part.startswith("cuda_"):
        return [_name_nvcc(context, driver.toolkit), use_toolkit(context)]
    if re.search("CMAKE_CUDA_|default CUDA arch", said.quote) and context.platform == "linux":
        return [_name_nvcc(context, _USUAL_HOME), use_toolkit(context)]
    return [use_toolkit(context)]


def _name_nvcc(context: Context, home: str) -> Cure:
    nvcc = f"{home}/bin/nvcc" + (".exe" if context.platform == "windows" else "")
    if context.clues.driver.tool == "pip":
        return build_again(context, "name the toolkit's compiler", {"CUDACXX": nvcc})
    return configure_with(context, "CMAKE_CUDA_COMPILER", nvcc)


def _visual_studio_integration(context: Context, said: Symptom) -> Cure:
    if wanted := re.search(r"CUDA (\d+\.\d)\.props", said.quote):
        return use_toolkit(context._replace(platform="windows"), wanted[1])
    detail = (
        f"{IN_EMPTY_FOLDER}: the toolkit's own copy of Visual Studio's integration is then used"
    )
    return exact_edit("the `cmake` command", add='-T "cuda=$env:CUDA_PATH"', detail=detail)


def _cudnn(context: Context) -> Cure:
    """A program only links torch, which brings its own cuDNN."""
    if context.origin == "conda":
        step = conda_install(context, "-c", "conda-forge", "cudnn")
        return build_again(context, "install cuDNN", first=[step])
    return relink(context, "unless your own code calls cuDNN, do without it: ")


@reads(
    "broken-nvcc",
    r"CMakeCUDACompilerId\.cu\"? failed",
    r"The CUDA compiler \"[^\"\n]{1,400}\" is not able to compile",
)
def _nvcc_fails(context: Context, said: Symptom) -> Answer:
    reasons = ("host-compiler", "compiler-architecture", "two-toolkits", "header")
    return None if context.shows(*reasons) else _broken_nvcc(context, said)


@CAUSE.diagnosis("cuda-version-mismatch")
def _broken_nvcc(context: Context, said: Symptom) -> Text:
    # Most often a distribution's old nvcc, in /usr/bin, hides the toolkit that torch's files found.
    home = context.clues.driver.toolkit
    cures: list[Cure | str] = [_name_nvcc(context, home or _USUAL_HOME)]
    if not home and context.platform == "windows":
        cures = [use_toolkit(context)]
    cures.append("if it rejects your C++ compiler, set CUDAHOSTCXX to an older one")
    return Text("the nvcc that CMake found cannot compile an empty program", [said.note], cures)
