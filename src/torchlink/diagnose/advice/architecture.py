"""Getting every file of a program for one CPU."""

from torchlink.base.text import shell_join
from torchlink.diagnose.advice.installers import pip_install
from torchlink.diagnose.advice.libraries import replace_damaged
from torchlink.diagnose.advice.packages import name_in_log
from torchlink.diagnose.advice.torch import same_torch
from torchlink.diagnose.advice.variables import printed_by_python, typed_in
from torchlink.diagnose.diagnosis import Cure, exact_edit
from torchlink.diagnose.evidence.context import Context
from torchlink.libtorch import names
from torchlink.loader.facts import WrongArchitecture

_IN_EMPTY_FOLDER = ", and configure in an empty folder"


def one_architecture(context: Context, fact: WrongArchitecture) -> list[Cure]:
    """The cure in the terms of the user's tool, where one can be told."""
    path, found, wanted, _ = fact
    if context.clues.android:
        return [exact_edit("build.gradle's `defaultConfig`", add='ndk { abiFilters "arm64-v8a" }')]
    if context.clues.tool == "dotnet":
        setting = "<PlatformTarget>x64</PlatformTarget>"
        return [exact_edit("the .csproj file's `PropertyGroup`", add=setting)]
    if context.clues.tool in ("djl", "javacpp") or "AMD 64" in (found or ""):
        return [use_64_bit_java()] if context.platform == "windows" else []
    # A program may itself be the odd one. Python's installer knows Python's CPU.
    if again := replace_damaged(context, path) if context.in_python else []:
        return again
    if context.process:
        return []
    if "-packages" in path and names.is_torch(path) and not context.in_python:
        return _torch_for_cross_link(context, path, wanted or context.clues.machine)
    if name := name_in_log(context._replace(target=path)) if "-packages" in path else None:
        command = pip_install(context, "--force-reinstall", "--no-deps", "--no-cache-dir", name)
        return [Cure(f"install the {name} that is for this Python's CPU", command)]
    if context.platform == "windows":
        return [exact_edit("the cmake command", add="-A x64", detail=_IN_EMPTY_FOLDER)]
    if context.platform == "macos" and (found in ("aarch64", "arm64") or wanted == "x86_64"):
        return [
            exact_edit(
                "the cmake command", add="-DCMAKE_OSX_ARCHITECTURES=arm64", detail=_IN_EMPTY_FOLDER
            )
        ]
    if names.is_torch(path) or not path:
        return [native_torch(context)]
    return [typed_in(context, "make a clean build on this machine", _fresh_build())]


def _torch_for_cross_link(context: Context, library: str, machine: str | None) -> list[Cure]:
    """The torch that pip installed fits this Python, so the compiler builds for another CPU."""
    if context.platform == "macos":
        arm64 = "-DCMAKE_OSX_ARCHITECTURES=arm64"
        return [exact_edit("the cmake command", add=arm64, detail=_IN_EMPTY_FOLDER)]
    if context.platform == "windows":
        return [exact_edit("the cmake command", add="-A x64", detail=_IN_EMPTY_FOLDER)]
    if machine not in ("aarch64", "x86_64"):
        return []
    folder, site = f"torch-{machine}", library.rpartition("/torch/")[0]
    tags = (f"--platform={tag}_{machine}" for tag in ("manylinux_2_28", "manylinux2014"))
    wanted = f"torch=={context.build.release}" if context.build.release else "torch"
    command = pip_install(context, "--no-deps", *tags, "--target", folder, wanted)
    detail = f"; this puts the torch for {machine} there"
    cure = exact_edit("the build's paths", remove=site, add=f"$PWD/{folder}", detail=detail)
    return [cure._replace(command=command)]


def use_64_bit_java() -> Cure:
    """libtorch has no build for 32 bits."""
    return Cure("run it with a 64-bit Java", ("winget", "install", "Microsoft.OpenJDK.21"))


def native_torch(context: Context) -> Cure:
    """pip picks the wheel for the machine, and each wheel is a whole libtorch."""
    if context.origin not in ("pypi", "conda"):
        return same_torch(context, "take the torch for this machine's CPU")
    install = shell_join(pip_install(context, "torch"), context.platform)
    summary = "take the libtorch in pip's torch, which is for this machine"
    if context.clues.tool == "cargo":
        return typed_in(context, summary, install, "export LIBTORCH_USE_PYTORCH=1", "cargo clean")
    code = "import torch; print(torch.utils.cmake_prefix_path)"
    folder = printed_by_python(context, code, "/Torch")
    return typed_in(context, summary, install, _fresh_build(f" -DTorch_DIR={folder.typed}"))


def _fresh_build(options: str = "") -> str:
    return f"cmake --fresh -S . -B build{options} && cmake --build build"
