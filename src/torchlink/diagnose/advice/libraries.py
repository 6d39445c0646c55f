"""Supplying a library that is missing, or showing the loader one that it does not see."""

import os
import re
from collections.abc import Sequence

from torchlink.base.text import file_name, listed, named
from torchlink.diagnose.advice.bindings import bring_libtorch, collect
from torchlink.diagnose.advice.builds import link_with
from torchlink.diagnose.advice.installers import install, reinstall
from torchlink.diagnose.advice.linking import kind, relink, repair
from torchlink.diagnose.advice.mending import mend
from torchlink.diagnose.advice.system import (
    as_root,
    install_libraries,
    install_nvidia_aside,
    installer_of,
    system_install,
)
from torchlink.diagnose.advice.torch import install_torch, same_torch
from torchlink.diagnose.advice.variables import literal, put_first, search_variable, torch_folder
from torchlink.diagnose.diagnosis import Cure, Edit, exact_edit
from torchlink.diagnose.evidence import history
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.evidence.missing import Libraries
from torchlink.libtorch import names
from torchlink.libtorch.installs.pins import nvidia_pins, own_distribution
from torchlink.libtorch.neighbours import supplier
from torchlink.libtorch.releases import index as releases
from torchlink.libtorch.releases.fitting import releases_for
from torchlink.loader import windows_system
from torchlink.loader.facts import MissingLibrary
from torchlink.packages.distributions import owner, package_of

_PACKAGE_WORDS = {
    "cudart": "cuda-runtime", "cublaslt": "cublas", "nvrtc-builtins": "nvrtc", "nvtoolsext": "nvtx"
}  # fmt: skip
UPDATE_DRIVER = "update the driver, and take other toolkits and their `stubs` off the search path"
_EDITIONS = {"100": "2010", "110": "2012", "120": "2013"}


def take_out(folder: str, variable: str, then: str = "") -> Cure:
    """A folder on the search path hides the right libraries."""
    summary = f"take {folder} out of {variable}{then}"
    return Cure(summary, leaves_out=folder, edit=Edit(variable, (), folder))


def reach_torch(context: Context) -> list[Cure]:
    """From a log: the cures for a file that does not find torch's libraries."""
    if packed := bring_libtorch(context):
        return [packed]
    if context.in_python:
        first = exact_edit("the script", add="import torch", detail=" before the line that fails")
        return [first, *repair(context)]
    if folder := torch_folder(context):
        return [put_first(context, "let it find torch's libraries", [folder]), *repair(context)]
    built = copy_torch_dlls() if context.platform == "windows" else relink(context)
    mended = [cure._replace(summary="give it torch's libraries") for cure in repair(context)]
    by_hand = Cure(f"add torch's `lib` folder to {search_variable(context)}")
    return [*mended, built, by_hand]


def copy_torch_dlls() -> Cure:
    """For a program of which a log tells neither the path nor the torch."""
    copy = "-E copy_directory ${TORCH_INSTALL_PREFIX}/lib $<TARGET_FILE_DIR:${PROJECT_NAME}>"
    line = f"add_custom_target(torch_dlls ALL ${{CMAKE_COMMAND}} {copy})"
    return exact_edit(
        "CMakeLists.txt", add=line, detail=", to copy torch's DLLs beside the program"
    )


def install_driver(context: Context) -> list[Cure]:
    """NVIDIA's driver is absent, or a container does not see it."""
    in_container = exact_edit("the `docker run` command", add="--gpus all")
    if context.clues.host or context.clues.as_root or context.environment.root:
        return [in_container, Cure("on a machine of its own, install NVIDIA's driver")]
    if context.platform == "linux" and installer_of(context) in (None, "apt"):
        summary = "install NVIDIA's driver (on Ubuntu), then restart"
        return [as_root(context, summary, ("ubuntu-drivers", "install")), in_container]
    return [Cure("install NVIDIA's driver; in a container, start it with --gpus all")]


def link_driver(context: Context) -> str:
    """For code that calls NVIDIA's driver."""
    driver = "cuda.lib" if context.platform == "windows" else "-lcuda"
    return f"link it with {driver}; the toolkit has a stub for a machine without the driver"


def point_at(context: Context, fact: MissingLibrary) -> list[Cure | str]:
    """The cures for a library that is there, in a folder that the loader does not search."""
    folder = os.path.dirname(fact.nearby_copy or "")
    rest = (
        m.path for m in context.modules if names.stem(m.path) in names.CORE and not m.is_nearby_copy
    )
    home = os.path.dirname(next(rest, folder + os.sep))
    if names.is_torch(fact.name) and not os.path.samefile(home, folder):
        # A path to that copy would mix the libraries of two torches.
        back = f"put it back among the other libraries of its torch, in {home}"
        copy = ("cp", fact.nearby_copy or "", home)
        return [Cure(f"{back}; if they are from the same build as that copy", copy)]
    option, who = f"-Wl,-rpath,{folder}", context.name(fact.needed_by)
    link = Cure(f"link {who} with {option}", edit=Edit(who, (option,), ""))
    cures: list[Cure | str] = [link]
    if context.platform == "windows":
        cures = [*point_windows_at(context, fact)]
    elif context.platform == "macos":
        cures = _point_dyld_at(context, fact, link)
    elif not names.is_torch(fact.name) or not context.in_python:
        on_path = put_first(context, f"add {folder} to LD_LIBRARY_PATH", [literal(context, folder)])
        # Nobody links an installed package again.
        cures.insert(0 if context.package else 1, on_path)
    if names.is_torch(fact.name) and kind(context) == "plugin":
        cures.append("from Python, open it with `torchlink.load`, or import torch first")
    return [*cures, *repair(context, fact.needed_by if context.platform == "macos" else None)]


def point_windows_at(context: Context, fact: MissingLibrary) -> list[Cure]:
    """`point_at`, for a DLL."""
    from torchlink.loader.windows import WindowsProcess

    folder = os.path.dirname(fact.nearby_copy or "")
    if context.in_python and fact.stage == "load":
        call = f"os.add_dll_directory({folder!r})"
        summary = f"before it is loaded, call {call}; Python has ignored PATH since 3.8"
        return [Cure(summary, edit=Edit("before it is loaded", (call,), ""))]
    cures = [put_first(context, f"add {folder} to PATH", [literal(context, folder)])]
    program = context.process.program if isinstance(context.process, WindowsProcess) else None
    if program and not context.in_python:
        cures.append(Cure(f"copy the DLLs in that folder to {os.path.dirname(program.path)}"))
    return cures


def _point_dyld_at(context: Context, fact: MissingLibrary, link: Cure) -> list[Cure | str]:
    """A run path helps only a name that begins with `@rpath`. Any other has to be rewritten."""
    folder, file = os.path.dirname(fact.nearby_copy or ""), context.path(fact.needed_by) or "FILE"
    together = [
        other
        for other in (context.load.faults if context.load else ())
        if isinstance(other, MissingLibrary)
        and (other.needed_by, os.path.dirname(other.nearby_copy or "")) == (fact.needed_by, folder)
    ] or [fact]
    fixed = [other for other in together if not other.name.startswith("@rpath/")]
    run_path = ("-add_rpath", folder) if len(fixed) < len(together) else ()
    changes = (word for other in fixed for word in ("-change", other.name, other.nearby_copy or ""))
    command = ("install_name_tool", *run_path, *changes, file)
    if fixed:
        return [Cure(f"no run path changes where {fixed[0].name} is sought; rename it", command)]
    return [link, Cure("add that run path", command)]


def supply(context: Context, missing: Libraries) -> list[Cure | str]:
    """The cures for libraries that are nowhere to be seen."""
    first, variable = missing.first, search_variable(context)
    if context.platform == "windows" and (cure := _supply_dlls(context, missing.names)):
        return [cure]
    if names.stem(first.name) in names.DRIVER:
        return [*install_driver(context)]
    if command := install_nvidia_packages(context, missing):
        return [Cure("install what torch asks for", command)]
    if names.is_torch(first.name) or (not first.needed_by and missing.for_torch):
        return _supply_torch(context, missing)
    if names.is_nvidia(first.name) and context.origin == "vendor":
        jetson = "on a Jetson, that of the JetPack which it names, package `nvidia-jetpack`"
        return [
            f"install the CUDA that this torch was built for; {jetson}",
            f"add its folder to {variable}",
        ]
    their = "their" if missing.facts[1:] else "its"
    what = supplier(missing.names[0]) or named(missing.names)
    by_hand = f"install {what}, or add {their} folder to {variable}"
    if cures := _installs(context, missing):
        return [*cures, f"if you have it, add {their} folder to {variable}"]
    if context.platform == "windows" and context.in_python and not names.is_nvidia(first.name):
        return [f"install {what}, and pass the folder to os.add_dll_directory first"]
    return [by_hand]


def _installs(context: Context, missing: Libraries) -> list[Cure]:
    """The commands that bring libraries which are not torch's."""
    wanted, of_nvidia = missing.names, names.is_nvidia(missing.first.name)
    holder = "nvidia" if of_nvidia else context.clues.package
    if holder and not supplier(wanted[0]) and (packed := collect(context, holder)):
        return [packed]
    cure = install_libraries(context, wanted) or install_nvidia_aside(context, wanted)
    if not cure and context.platform == "linux" and not of_nvidia and ".so." in wanted[0]:
        cure = system_install(context, named(wanted), {}, wanted)
    return [cure] if cure else []


def replace_damaged(context: Context, path: str) -> list[Cure]:
    """The command that brings back a damaged file, if a package holds it."""
    if package := owner(path) if context.process else None:
        return [Cure(f"install {package.name} again", reinstall(context, package))]
    if context.process:
        return []
    if package_of(path) == "torch":
        return torch_again(context, "install torch again")[:1]
    return list(filter(None, [bring_libtorch(context)]))


def torch_again(context: Context, summary: str, again: bool = True) -> list[Cure]:
    """`same_torch`; where a log does not tell the build, `torchlink fix`, which reads it."""
    cure = same_torch(context, summary, again)
    in_python = context.in_python or context.clues.importing_torch
    in_environment = in_python and context.origin not in ("vendor", "source")
    return [*(mend(context, summary) if in_environment and not cure.command else []), cure]


def _supply_torch(context: Context, missing: Libraries) -> list[Cure | str]:
    importable = context.torch and context.torch.importable
    if missing.needed_by == "torch" or (
        importable and (not missing.needed_by or missing.for_torch)
    ):
        lost = f"{context.torch_label} has lost some of its files; install it again"
        packed = collect(context, "torch")
        return [packed] if packed else [*torch_again(context, lost)]
    if not context.process:
        return [*reach_torch(context)]
    module = context.module(missing.needed_by)
    fitting = releases_for(module.binary) if module else None
    version = history.exact_pin(context) or (fitting[-1] if fitting else None)
    span = f" {releases.span(fitting, context.platform)}" if fitting else ""
    cure = install_torch(context, version, f"install torch{span}") if version else "install torch"
    return [cure, "if you have it, name it with --torch"]


def _supply_dlls(context: Context, wanted: Sequence[str]) -> Cure | str | None:
    if debug := [name for name in wanted if windows_system.is_debug_runtime(name)]:
        summary = f"build it with --config Release: only Visual Studio installs {listed(debug)}"
        return Cure(summary, edit=Edit("build it", ("--config Release",), ""))
    if any(map(windows_system.is_redistributable, wanted)):
        return install_redistributable(context, wanted)
    if any(name.lower().startswith("libomp140") for name in wanted):
        return "install Visual Studio's C++ tools, or take a build made without /openmp:llvm"
    if any(name.lower().startswith(("libgcc_s", "libstdc++", "libwinpthread")) for name in wanted):
        return link_with(context, ["-static"], f", so that it does without MinGW's {named(wanted)}")
    if any(windows_system.is_system(name) and name.lower().startswith("mf") for name in wanted):
        add = (
            "dism",
            "/Online",
            "/Add-Capability",
            "/CapabilityName:Media.MediaFeaturePack~~~~0.0.1.0",
        )
        return Cure("as administrator, add the Media Feature Pack, which Windows N leaves out", add)
    return None


def install_redistributable(context: Context, wanted: Sequence[str] = ()) -> Cure:
    """Microsoft's own installer for these DLLs; by default, the current one."""
    numbers = re.findall(r"\d{3}", " ".join(wanted))
    edition = next((_EDITIONS[n] for n in numbers if n in _EDITIONS), "2015+")
    machine = context.process.machine if context.process else ""
    cpu = {"x86": "x86", "aarch64": "arm64"}.get(machine, "x64")
    command = ("winget", "install", f"Microsoft.VCRedist.{edition}.{cpu}")
    return Cure("install Microsoft's Visual C++ Redistributable", command)


def pinned_package(context: Context, library: str) -> tuple[str, str, str | None] | None:
    """The NVIDIA package that torch wants for a library: name, specifier, installed version."""
    stem = names.stem(file_name(library)).partition("_")[0]
    word = _PACKAGE_WORDS.get(stem, stem)
    pins = nvidia_pins(context.torch) if context.torch else {}
    return next(((name, *pin) for name, pin in pins.items() if f"-{word}-" in f"{name}-"), None)


def install_nvidia_packages(context: Context, missing: Libraries) -> tuple[str, ...] | None:
    """The command that brings back the `nvidia-*` packages which hold these libraries."""
    pins = [pinned_package(context, name) for name in missing.names if names.is_nvidia(name)]
    if pins and all(pins):
        wanted = dict.fromkeys(pin[0] + pin[1] for pin in pins if pin)
        return install(context, *wanted, again=any(pin and pin[2] for pin in pins))
    torch = context.torch
    own = own_distribution(torch) if torch and pins and missing.for_torch else None
    if own and any(requirement.name == "cuda-toolkit" for requirement in own.requirements):
        # The package that lists them is gone too, as after `pip install --no-deps torch`.
        return same_torch(context, "", again=False).command
    return None
