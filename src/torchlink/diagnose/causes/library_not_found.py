import os
import re
from collections.abc import Mapping

from torchlink.base.text import file_name, listed, named, shell_join
from torchlink.diagnose.advice.bindings import INSTALL_IN_R, add_nuget, bring_libtorch, collect
from torchlink.diagnose.advice.builds import link_with
from torchlink.diagnose.advice.checking import run_check
from torchlink.diagnose.advice.installers import pip_install
from torchlink.diagnose.advice.libraries import (
    install_redistributable,
    point_at,
    reach_torch,
    replace_damaged,
    supply,
    torch_again,
)
from torchlink.diagnose.advice.linking import relink, repair
from torchlink.diagnose.advice.mending import mend
from torchlink.diagnose.advice.system import ffmpeg_user, install_ffmpeg, install_libraries
from torchlink.diagnose.advice.torch import install_torch
from torchlink.diagnose.advice.variables import Value, printed_by_python, put_first, torch_folder
from torchlink.diagnose.cause import (
    Answer,
    Cause,
    Context,
    Cure,
    Symptom,
    Text,
    deciding,
    exact_edit,
    reads,
)
from torchlink.diagnose.evidence.missing import Libraries
from torchlink.formats.elf.reader import Elf
from torchlink.libtorch import names
from torchlink.libtorch.neighbours import FaultyRelease, faulty_release, supplier
from torchlink.loader.facts import UnusableLibrary
from torchlink.packages.distributions import package_of

CAUSE = Cause("library-not-found", rank=200, group="Libraries").with_manual(
    summary="a library is not on the search path",
    why="""The linker's `-L` is forgotten once the program is built. On Linux, `DT_RUNPATH` serves
    only the file that carries it. Windows names only the DLL that was asked for, never the
    dependency that is missing, and Python there ignores `PATH`. Extensions usually rely on `import
    torch` to have loaded torch's libraries.""",
    cures=(
        "Run `torchlink check FILE`: it names the library, who needs it, and where a copy is.",
        "Import torch before the extension.",
        "Give the program a run path (`torchlink flags`, or `torchlink fix`), or ship it with "
        "`torchlink bundle`.",
    ),
)
_GPU_MAKERS = {"c10_hip": "AMD", "torch_hip": "AMD", "c10_xpu": "Intel", "torch_xpu": "Intel"}
"""torch loads these after its core, so the Visual C++ runtime has been found by then."""


@CAUSE.diagnosis()
def from_libraries(context: Context, missing: Libraries) -> Text:
    """A loader or linker searches for them in vain."""
    first = missing.first
    if first.stage == "link":
        return _not_linked(context, missing)
    notes = []
    if first.needed_by and context.root and first.needed_by != context.root.path:
        notes.append(f"{missing.names[0]} is needed by {first.needed_by}")
    if first.searched:
        notes.append(f"searched: {listed([os.path.normpath(f) for f in first.searched], 8)}")
    if first.nearby_copy:
        they = "they are" if missing.facts[1:] else "it is"
        notes.append(f"{they} in {os.path.dirname(first.nearby_copy)}")
    needs = f"{context.name(first.needed_by)} needs"
    if context.process and not first.needed_by:
        needs = "`import torch` opens" if missing.for_torch else "the process opens"
    cures = point_at(context, first) if first.nearby_copy else supply(context, missing)
    if not context.process and not context.torch:
        cures = _for_unseen_machine(context, missing, cures)
    return Text(f"{needs} {named(missing.names)}, which cannot be found", notes, cures)


@CAUSE.diagnosis()
def launcher_alone(context: Context, contents: str) -> Text:
    """A frozen program was taken out of its folder."""
    headline = f"{context.name(None)} runs from the folder `{file_name(contents)}`, which it lacks"
    cures: list[Cure | str] = [
        "ship the whole folder that PyInstaller made in `dist`",
        exact_edit(
            "the pyinstaller command", add="--onefile", detail=", to get a program that runs alone"
        ),
    ]
    return Text(headline, [f"{contents} does not exist"], cures)


@CAUSE.diagnosis(severity="warning")
def runtime_not_shipped(context: Context, users: Mapping[str, str]) -> Text:
    """A frozen application lacks these parts of the Visual C++ runtime. Each has a file's path."""
    wanted = sorted(users)
    notes = [
        f"{wanted[0]} is needed by {users[wanted[0]]}",
        "it runs only on a machine that has Microsoft's Visual C++ Redistributable",
    ]
    headline = f"{context.name(None)} does not ship {named(wanted)}"
    return Text(headline, notes, [install_redistributable(context, wanted)])


def _for_unseen_machine(
    context: Context, missing: Libraries, usual: list[Cure | str]
) -> list[Cure | str]:
    """The cures where a log shows that the usual ones would not help, or are not the likeliest."""
    name = missing.names[0]
    if context.clues.android:
        in_apk = "put it in the APK's lib/ folder for the device's ABI; look at `abiFilters`"
        lite = exact_edit(
            "your code",
            remove="Module.load",
            add="LiteModuleLoader.load",
            detail=", as pytorch_android_lite needs",
        )
        return [lite, in_apk] if "pytorch_jni." in name else [in_apk]
    if re.search("jnitorch|lantern|TorchSharp", name) and (packed := bring_libtorch(context)):
        return [packed]
    may_be_for_torch = missing.needed_by == "torch" or (context.in_python and not missing.needed_by)
    if names.is_nvidia(name) and may_be_for_torch and context.origin not in ("vendor", "source"):
        if context.clues.frozen:
            return usual
        summary = "if its `nvidia-*` packages were left out, install torch with them"
        return [*torch_again(context, summary, again=False), *usual]
    user = missing.first.needed_by or ""
    known = names.is_torch(name) or names.is_nvidia(name) or names.stem(name) in names.DRIVER
    if "torch" in (user, package_of(user)) and not known and not supplier(name):
        faulty = "a wheel should bring or find it, so yours may be faulty"
        return [*usual, f"take the next release of torch, from the same index: {faulty}"]
    return usual


def _not_linked(context: Context, missing: Libraries) -> Text:
    name, user, wanted = missing.names[0], missing.needed_by or "", named(missing.names)
    option = "/LIBPATH:" if context.platform == "windows" else "-L"
    option = "-Wl,-rpath-link," if user and context.platform == "linux" else option
    cures: list[Cure | str] = [
        f"install {supplier(name) or wanted}, and name the folder with {option}FOLDER"
    ]
    if installed := install_libraries(context, missing.names) if ".so." in name else None:
        cures.insert(0, installed)
    if names.stem(name) in names.DRIVER and context.platform == "linux":
        stubs = Value('"${CUDA_HOME:-/usr/local/cuda}/lib64/stubs"')
        if context.origin == "conda":
            stubs = Value('"$CONDA_PREFIX/lib/stubs"')
        cures = [put_first(context, "link with the toolkit's stub of it", [stubs], "LIBRARY_PATH")]
    if names.is_torch(name):
        cures = [relink(context)]
        by_name = not re.search(r"[/\\]", missing.first.name)
        if by_name and (lib := torch_folder(context)):
            variable = "LIB" if context.platform == "windows" else "LIBRARY_PATH"
            cures.insert(0, put_first(context, "show the linker torch's folder", [lib], variable))
    shipped = names.is_torch(name) or re.search(r"-[\da-f]{8}\.so", name)
    if shipped and names.is_torch(user) and "/" in user:
        folder = user.rpartition("/")[0].replace("//", "/")
        cures = [
            link_with(context, [f"-Wl,-rpath-link,{folder}"], ": torch ships it in that folder"),
            relink(context),
        ]
    return Text(f"the linker cannot find {wanted}", [f"{user} needs it"] if user else [], cures)


@CAUSE.diagnosis()
def not_at_path(context: Context, missing: Libraries) -> Text:
    """glibc opens a name with a slash as it stands, so no run path or variable helps."""
    first, who = missing.first, context.name(missing.needed_by)
    program = context.root.binary if context.root else None
    if isinstance(program, Elf) and program.interpreter == first.name:
        note = "without it, starting the program fails with `No such file or directory`"
        cure = "run it on a system with that C library, or build it for this one"
        return Text(f"{who} needs the dynamic linker {first.name}, which is absent", [note], [cure])
    relative = "" if first.name.startswith(("/", "$")) else ", from the working folder,"
    notes = [
        f"a name with a slash is opened as it stands{relative} and never searched for",
        "a linker records the path that it was given when the library has no soname",
        *([f"a copy is in {os.path.dirname(first.nearby_copy)}"] if first.nearby_copy else []),
    ]
    soname = f"-Wl,-soname,{missing.names[0]}"
    is_target = context.root and first.needed_by == context.root.path
    cures: list[Cure | str] = [
        exact_edit(
            "the library's link command",
            add=soname,
            detail=f", then link {who} again, with a run path to its folder",
        ),
        f"put the library at {first.name}",
        *(repair(context) if first.nearby_copy and is_target else []),
    ]
    wanted = named(fact.name for fact in missing.facts)
    return Text(f"{who} needs {wanted}, which cannot be found", notes, cures)


@CAUSE.diagnosis()
def unusable(context: Context, fact: UnusableLibrary) -> Text:
    """A damaged file stands where a library should."""
    cures = replace_damaged(context, fact.path)
    cures += [
        Cure(f"replace {fact.path} with a whole copy, or remove it if another should be found")
    ]
    needs = f"{context.name(fact.needed_by)} needs `{file_name(fact.path)}`"
    notes = [f"{fact.path}: {fact.reason}"]
    return Text(f"{needs}, and the file of that name is unusable", notes, cures)


@CAUSE.diagnosis()
def unnamed_dll(context: Context, said: Symptom, who: str) -> Text:
    """Windows error 126."""
    stem = names.stem(said.name)
    notes = [said.note, "Windows names the DLL that was asked for, never the one that is missing"]
    cures: list[Cure | str]
    if user := ffmpeg_user(said.name) if re.search("ffmpeg|codec", stem) else None:
        notes.append("it needs FFmpeg's DLLs, which the usual, static builds of FFmpeg lack")
        cures = [install_ffmpeg(context, (), user)]
    elif context.clues.frozen and (packed := collect(context, context.clues.package or "torch")):
        cures = [packed, install_redistributable(context)]
    elif fault := faulty_release(said.name, context.build.release):
        notes.append(f"in torch {fault.release} it {fault.fault}")
        cures = [_past(context, fault), install_redistributable(context)]
    elif stem in _GPU_MAKERS:
        cures = [f"install or update {_GPU_MAKERS[stem]}'s driver, which this build of torch needs"]
        cures.append("if you have no such GPU, take the build of torch that is for your machine")
    elif context.clues.tool == "djl" or (
        names.is_torch(said.name)
        and not context.in_python
        and (context.clues.tool or "dependent" in said.other)
    ):
        # The bindings bring all of libtorch, and open its DLLs by their paths.
        cures = [install_redistributable(context)]
    elif not context.in_python:
        cures = [*reach_torch(context)]
    elif context.clues.importing_torch or re.search(r"torch\W+lib\W", said.quote):
        cures = [install_redistributable(context), *torch_again(context, "install torch again")[:1]]
    else:
        cures = [
            *([] if context.clues.package else reach_torch(context)[:1]),
            *mend(context, "install its build for your Python and your torch"),
            "call os.add_dll_directory for the folder of its other DLLs: Python ignores PATH",
        ]
    name_it = run_check(context, "to name it, run on that machine")
    return Text(f"{who} needs a DLL that cannot be found", notes, cures, [name_it])


def _past(context: Context, fault: FaultyRelease) -> Cure:
    """On Windows, a version without a local part is PyPI's build."""
    summary = "move to the release that mends it"
    if context.torch_version == fault.release and context.origin == "pypi":
        return Cure(summary, pip_install(context, f"torch=={fault.mended_in}"))
    return install_torch(context, fault.mended_in, summary)


@CAUSE.diagnosis()
def no_redistributable(context: Context, said: Symptom) -> Text:
    """torch looks for the Visual C++ runtime itself."""
    headline = "the Visual C++ runtime, which torch needs, is not installed"
    return Text(headline, [said.note], [install_redistributable(context)])


@reads(
    "binding",
    r"doesn't contain (?:a )?reference to (?:either )?(?P<name>libtorch-[\w.-]{1,40})(?:, Version=(?P<file>\d[\d.]{0,20}\d))?",
    r"Lantern is not loaded",
    r"Torch libraries are installed but loading them was unsuccessful",
    r"The (?P<name>libtorch-[\w.-]{1,40}) package version (?P<file>\S{1,40}) is not restored",
    r"Failed to load (?P<other>PyTorch) native library",
    r"Could not load (?P<other>libtorchcodec)\b",
)
def _binding(context: Context, said: Symptom) -> Answer:
    """The bindings of other languages say the same, whatever kept their library from loading."""
    kinds = {symptom.kind for symptom in context.log.symptoms} if context.log else set()
    if context.shows_facts or kinds - {"binding", "hidden-reason"}:
        return None
    if user := ffmpeg_user(said.other):
        return _no_ffmpeg(context, said, user)
    return _reason_left_out(context, said) if said.other else _no_libtorch(context, said)


@CAUSE.diagnosis("torch-version-mismatch")
def _no_ffmpeg(context: Context, said: Symptom, user: str) -> Text:
    notes = [said.note, "an `ffmpeg` program is not enough: the usual builds are static"]
    cures: list[Cure | str] = [
        install_ffmpeg(context, (), user),
        f"if you have one, install the {user} that was released for your torch",
    ]
    return Text(f"{user} finds no shared libraries of an FFmpeg that it supports", notes, cures)


@CAUSE.diagnosis("torch-version-mismatch")
def _no_libtorch(context: Context, said: Symptom) -> Text:
    cure = add_nuget(context, said.name, said.file) if said.name else INSTALL_IN_R
    return Text("the bindings cannot load libtorch", [said.note], [cure])


@CAUSE.diagnosis("torch-version-mismatch", confidence="possible")
def _reason_left_out(context: Context, said: Symptom) -> Text:
    headline = f"{said.other} failed to load, most often for lack of a library that it needs"
    notes = [said.note, "the reason follows in the whole log"]
    if context.platform == "windows":
        return Text(headline, notes, [install_redistributable(context)])
    return Text(
        headline,
        notes,
        [
            deciding(
                "what it lacks",
                ("torchlink", "check", ".djl.ai"),
                "in your home folder, this decides",
            )
        ],
    )


@reads(
    "cmake-mkl",
    r"includes non-existent path \"?(?P<name>MKL_INCLUDE_DIR)-NOTFOUND",
    r"set to NOTFOUND[\s\S]{0,300}?\b(?P<name>MKL_\w{1,60})",
)
@CAUSE.diagnosis()
def _no_mkl(context: Context, said: Symptom) -> Text:
    headline = "torch's CMake files ask for Intel MKL, and CMake cannot find it"
    install = shell_join(pip_install(context, "mkl-devel"), context.platform)
    place = "/Library" if context.platform == "windows" else ""
    prefix = printed_by_python(context, "import sys; print(sys.prefix)", place)
    summary = "install MKL with its headers, where CMake will look"
    cure = put_first(context, summary, [prefix], "CMAKE_PREFIX_PATH", after=install)
    return Text(headline, [said.note], [cure, relink(context, "do without it: ")])
