import re

from torchlink.base.text import file_name, numbers
from torchlink.diagnose.advice.builds import IN_EMPTY_FOLDER, compile_with
from torchlink.diagnose.advice.toolchains import build_tools, use_gcc
from torchlink.diagnose.cause import Cause, Context, Cure, Symptom, Text, exact_edit, reads

CAUSE = Cause("compiler-incompatible", rank=315, group="Compiling").with_manual(
    summary="this compiler refuses this release's headers",
    why="""A compiler that is newer or stricter than torch's own can refuse code in torch's headers,
    whatever your code does. Each CUDA toolkit also accepts only a range of C++ compilers.""",
    cures=(
        "If the error names a warning, turn that one off with `-Wno-NAME`.",
        "Otherwise use another torch release, or a compiler of the time of yours.",
        "For nvcc, take a newer toolkit, or name a compiler that it supports with `-ccbin`.",
    ),
)
_NEWEST_GCC = {(13,): 15, (12, 8): 14, (12, 4): 13, (12,): 12, (11, 4): 11, (11, 1): 10, (11,): 9}
"""The newest GCC that nvcc accepts, from each version of CUDA on."""


@CAUSE.diagnosis(confidence="likely")
def refuses_header(context: Context, said: Symptom) -> Text:
    """The error lies in torch's own code."""
    cures: list[Cure | str] = [
        "use another torch release; a newer one is likelier to know this compiler"
    ]
    cures.append("build with an older release of the compiler")
    if warning := re.search(r"\[-W(?:error[=,])?(?:-W)?([\w+#-]+)=?\]", said.name):
        cures.insert(0, compile_with(context, f"-Wno-{warning[1]}"))
    elif "[-fpermissive]" in said.name:
        cures.insert(0, compile_with(context, "-fpermissive"))
    elif "C2872" in said.name and "compiled_autograd" in said.file:
        why = ", under which that header leaves out the code that MSVC refuses"
        cures.insert(0, compile_with(context, "-DUSE_CUDA", why))
    elif "C2872" in said.name:
        cures.insert(0, compile_with(context, "/permissive", ", in place of any /permissive-"))
    headline = f"this compiler refuses `{file_name(said.file)}`, a header of {context.torch_label}"
    return Text(headline, [said.note], cures)


@reads(
    "host-compiler",
    r"unsupported (?:GNU|Microsoft Visual Studio|clang) version(?:! gcc (?:versions later than (?P<name>\d{1,2}))?)?",
    r"STL1002: Unexpected compiler version",
    r"is (?:greater than the maximum|less than the minimum) required version by CUDA(?: (?P<other>\d{1,2}\.\d))?",
    r"std_function\.h[:\d ]{1,12}error: parameter packs not expanded",
)
@CAUSE.diagnosis()
def _refused_by_toolkit(context: Context, said: Symptom) -> Text:
    if context.platform == "windows" or re.search("Visual Studio|STL1002", said.quote):
        cures: list[Cure | str] = [_older_msvc(context)]
    else:
        cuda = numbers(said.other)
        newest = next((gcc for since, gcc in _NEWEST_GCC.items() if cuda >= since), 10)
        cures = [use_gcc(context, int(said.name or newest))]
    cures.append("use a newer toolkit of the same CUDA major version as torch's")
    return Text("this CUDA toolkit does not work with this C++ compiler", [said.note], cures)


def _older_msvc(context: Context) -> Cure:
    """14.39 is the last toolset that toolkits before 12.4 accept, and later ones accept it too."""
    detail = "; this installs that toolset"
    cure = exact_edit("the `vcvarsall.bat x64` command", add="-vcvars_ver=14.39", detail=detail)
    if context.clues.driver.tool == "cmake":
        cure = exact_edit(
            "the `cmake` command", add="-T version=14.39", detail=IN_EMPTY_FOLDER + detail
        )
    return cure._replace(command=build_tools("Component.VC.14.39.17.9.x86.x64"))
