import re

from torchlink.diagnose.advice.builds import (
    build_again,
    configure_with,
    torch_root,
)
from torchlink.diagnose.advice.linking import relink
from torchlink.diagnose.advice.variables import Expanded, python_prints
from torchlink.diagnose.cause import Cause, Context, Cure, Symptom, Text, reads
from torchlink.logs.wordings.fragments import ABSENT, CANNOT, LACKS, QUOTE, TORCH

CAUSE = Cause("cmake-torch-not-found", rank=290, group="Compiling").with_manual(
    summary="CMake has no path to torch",
    why="""`find_package(Torch)` looks in `CMAKE_PREFIX_PATH`, which must be absolute, and does not
    know of Python environments.""",
    cures=(
        "Use `find_package(torchlink)`, which finds the active environment's torch.",
        "Or set `CMAKE_PREFIX_PATH` to the absolute path of the torch or libtorch folder.",
    ),
)
_COMPANIONS = {
    "torchvision": ("torchvision", "https://github.com/pytorch/vision"),
    "torchscatter": ("torch_scatter", "https://github.com/rusty1s/pytorch_scatter"),
    "torchsparse": ("torch_sparse", "https://github.com/rusty1s/pytorch_sparse"),
    "torchcluster": ("torch_cluster", "https://github.com/rusty1s/pytorch_cluster"),
}
"""By the name of its CMake package: its Python module and its source."""


@CAUSE.diagnosis()
def library_not_in_folder(context: Context, said: Symptom) -> Text:
    """CMake put `NAME-NOTFOUND` on the link line in place of one of torch's libraries."""
    headline = f"CMake did not find `{said.name}` in torch's `lib` folder"
    return Text(headline, [said.note], [relink(context)])


@reads(
    "cmake-torch",
    r"package configuration file provided by \"? (?P<name>Torch|Caffe2|ATen)\b",
    r"By not providing \"?Find(?P<name>Torch|Caffe2)\.cmake",
    r"Could NOT find (?P<name>(?:Py|Lib)?Torch)\b(?!\s{0,9}\(missing:\s{0,9}TORCH_LIBRARY\))",
    r"Torch_DIR-NOTFOUND",
    r"configuration file for package \"(?P<name>Torch)\"",
    r"Cannot find a (?P<name>libtorch) install",
    r"but it set (?P<name>Torch)_FOUND to FALSE",
    r"(?:include could not find (?:load|requested) file:|The file) \S{0,400}(?P<name>Caffe2)(?:Targets|Config)\.cmake",
    excerpts=[
        rf"{LACKS}[^\n]{{0,40}}(?:FindTorch|TorchConfig|torch-config|Caffe2Config)\.cmake",
        rf"(?:FindTorch|TorchConfig|Caffe2Config)\.cmake{QUOTE} {ABSENT}",
        rf"cmake[^\n]{{0,40}}{CANNOT} find (?:the )?(?:package )?{QUOTE}{TORCH}(?![\w./:-]\w)",
        r"find_package \(Torch[^\n]{0,40}(?:fail|error|not found)",
        r"installation prefix of \"Torch\"",
    ],
)
@CAUSE.diagnosis()
def _no_path(context: Context, said: Symptom) -> Text:
    if said.name == "libtorch":  # the Rust bindings' build script, which has no CMake
        add = ("cargo", "add", "tch", "--features", "download-libtorch")
        cures: list[Cure | str] = [
            Cure("let the crate download the libtorch that it needs, for the CPU", add),
            build_again(context, "use Python's torch", {"LIBTORCH_USE_PYTORCH": "1"}),
            "set LIBTORCH to the folder of a libtorch that you have",
        ]
        return Text("the build has no path to torch", [said.note], cures)
    if "Caffe2Targets" in said.quote or "Caffe2Config" in said.quote or "to FALSE" in said.quote:
        headline = "CMake found torch, and torch's own CMake files fail"
        return Text(headline, [said.note], [relink(context, "do without those files: ")])
    prefix = _prefix(context)
    point = configure_with(context, "CMAKE_PREFIX_PATH", prefix, "")
    if context.clues.driver.tool == "pip":
        point = build_again(context, "tell CMake where torch is", {"CMAKE_PREFIX_PATH": prefix})
    download = "for a libtorch that you downloaded, give that folder's absolute path instead"
    cures = [point, download] if "import torch" in prefix else [point]
    note = "a relative path, or one with `~`, is the usual reason when the path was given"
    return Text("CMake has no path to torch", [said.note, note], cures)


def _prefix(context: Context) -> str:
    """The torch that the user meant, or else Python's."""
    given = context.clues.driver.prefix_path or ""
    if re.fullmatch(r"[\w.~][\w./\\+-]*", given):
        return Expanded(f"$HOME{given[1:]}" if given[0] == "~" else f"$PWD/{given}")
    from_python = python_prints(context, "import torch; print(torch.utils.cmake_prefix_path)")
    return torch_root(context) or from_python


@reads("cmake-torchlink", r"package configuration file provided by \"? (?P<name>torchlink)\b")
@CAUSE.diagnosis()
def _no_torchlink(context: Context, said: Symptom) -> Text:
    cure = configure_with(context, "torchlink_DIR", Expanded("$(torchlink flags --cmake-dir)"), "")
    return Text("CMake has no path to torchlink's package", [said.note], [cure])


@reads(
    "cmake-companion",
    r"package configuration file provided by \"? (?P<name>Torch(?:Vision|Scatter|Sparse|Cluster))\b",
)
@CAUSE.diagnosis()
def _no_companion(context: Context, said: Symptom) -> Text:
    module, source = _COMPANIONS[said.name.lower()]
    code, folder = f"import {module} as m; print(m.__version__.split('+')[0])", f"{module}-cxx"
    tag = Expanded(("v" if module == "torchvision" else "") + python_prints(context, code))
    prefix = _prefix(context)
    steps = [
        ("git", "clone", "--recursive", "--depth", "1", "--branch", tag, source, folder),
        ("cmake", "-S", folder, "-B", f"{folder}/build", "-DCMAKE_BUILD_TYPE=Release", "-D",
         type(prefix)(f"CMAKE_PREFIX_PATH={prefix}")),
        ("cmake", "--build", f"{folder}/build", "--config", "Release"),
        ("cmake", "--install", f"{folder}/build", "--prefix", f"{folder}/install"),
    ]  # fmt: skip
    summary = "build its C++ library, in the release of its Python package"
    variables = {f"{said.name}_ROOT": Expanded(f"$PWD/{folder}/install")}
    cure = build_again(context, summary, variables, steps)
    notes = [said.note, "its Python package has no CMake files"]
    return Text(f"CMake has no path to {said.name}", notes, [cure])


@reads("cmake-torch-library", r"Could NOT find Torch \(missing: TORCH_LIBRARY\)")
@CAUSE.diagnosis(confidence="likely")
def _no_library(context: Context, said: Symptom) -> Text:
    """torch's own `TorchConfig.cmake` says this, so the path is right."""
    headline = "CMake found torch's folder, but no library in it that this build can link"
    cross = configure_with(context, "CMAKE_FIND_ROOT_PATH_MODE_LIBRARY", "BOTH")
    cures: list[Cure | str] = [
        cross._replace(summary=f"if you cross-compile: {cross.summary}"),
        "take the libtorch that is for this system: a download for another has no such file",
    ]
    return Text(headline, [said.note], cures)
