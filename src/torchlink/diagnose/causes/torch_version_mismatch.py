from collections.abc import Sequence
from typing import TYPE_CHECKING

from torchlink.base.text import dotted, file_name, listed, numbers, shell_join
from torchlink.diagnose.advice.checking import run_check
from torchlink.diagnose.advice.packages import fitting_build, rebuild
from torchlink.diagnose.advice.torch import fitting_torch, install_torch, newest_torch
from torchlink.diagnose.cause import Answer, Cause, Context, Cure, Symptom, Text, reads
from torchlink.diagnose.causes import accelerator_mismatch
from torchlink.diagnose.diagnosis import Diagnosis, exact_edit
from torchlink.diagnose.evidence import history
from torchlink.diagnose.evidence.missing import Libraries, Operators, Symbols
from torchlink.libtorch import names
from torchlink.libtorch.headers import REPLACED_MACROS
from torchlink.libtorch.installs.build import Accelerator, Build
from torchlink.libtorch.known.table import known, known_packages, package_of_module
from torchlink.libtorch.releases import index as releases
from torchlink.libtorch.tables import companions
from torchlink.packages.distributions import package_of
from torchlink.packages.versions import public_version

if TYPE_CHECKING:
    from torchlink.libtorch.wheels import Wheel

CAUSE = Cause("torch-version-mismatch", rank=70, group="Symbols").with_manual(
    summary="built for another torch release",
    why="""torch's C++ interface changes with every minor release, so a compiled extension fits only
    the one that it was built against. The missing symbol exists with another signature, or only in
    other releases. pip's isolated builds cause it too: they fetch the newest torch to compile
    against. A file that uses only the stable C interface loads in every later release.""",
    cures=(
        "Install the build of the package that was made for your torch.",
        "Or rebuild it from its true source, with `--no-build-isolation` and without the "
        "installer's cache. The finding has the whole command: on PyPI, some packages' names "
        "belong to unrelated projects.",
        "Or install the torch that it was built for. `torchlink check --json FILE` lists the "
        "releases that fit.",
    ),
)
_HIDING = "|".join(row.name for row in known_packages().values() if row.missed_operator)
_WITH_TORCH = "|".join(row.name for row in known_packages().values() if row.is_released_with_torch)
_WRITTEN_FOR = "build it against the torch it was written for"
_OTHER_RELEASE = (_WRITTEN_FOR, "take a release of it for your torch")
_SAME_RELEASE = ("load it with the torch release that saved it", "save it again with this torch")
_REMOVED = r"(?-i:(?P<name>AT_CHECK|THC(?:uda\w{1,60}|State\w{0,40}|CeilDiv|Tensor\w{0,40})|TH(?:Float|Double|Long|Int|Byte)?(?:Tensor|Blas|Storage)\w{0,40}|THArgCheck|THError|THAssert|THCRoundUp|THCNumerics))"

# Compiled files


@CAUSE.diagnosis()
def from_symbols(context: Context, missing: Symbols) -> Text:
    """It needs symbols that only other releases export."""
    notes = [f"{missing.note}, which {context.torch_label} does not export", *missing.instead]
    if any(verdict.code == "cxx11-abi-mismatch" for verdict in missing.verdicts):
        notes.append("it also uses the other `std::string` ABI; Linux wheels changed it at 2.7")
    judged = [fact.name for fact in missing.facts[: len(missing.verdicts)]]
    return _built_for_another(context, missing.needed_by, notes, judged)


@CAUSE.diagnosis()
def from_libraries(context: Context, missing: Libraries) -> Text:
    """It needs libraries that only other releases ship."""
    stems = set(map(names.stem, missing.names))
    having = [r.version for r in releases.releases(context.platform) if stems <= set(r.libraries)]
    note = f"{missing.note}, which {context.torch_label} does not ship"
    note += f"; torch {releases.span(having, context.platform)} does" if having else ""
    if names.stem(missing.first.name) == "torch_cpu":
        note = f"it needs {missing.names[0]}, which torch ships from 1.5 on"
    return _built_for_another(context, missing.needed_by, [note])


@CAUSE.diagnosis(confidence="possible", severity="warning")
def broken_pin(context: Context, path: str) -> Text:
    """Every symbol binds, yet the package asks for another release."""
    return _built_for_another(
        context, path, ["every symbol binds, but torch's C++ classes may differ"]
    )


@CAUSE.diagnosis()
def no_file_for_release(context: Context, path: str, served: Sequence[Sequence[int]]) -> Text:
    """A package has a file for each of several releases, and none for this one."""
    who = f"{context.package.name} {context.package.version}" if context.package else "it"
    note = f"it has files for torch {listed([dotted(name) for name in served], 20)}"
    text = _built_for_another(context, path, [note])
    return text._replace(headline=f"{who} has no compiled file for {context.torch_label}")


@CAUSE.diagnosis(severity="warning")
def range_too_wide(context: Context, wheel: "Wheel", refusing: Sequence[str]) -> Text:
    """A wheel's metadata lets an installer put it beside releases on which it cannot load."""
    platform = context.platform
    admits = f"admits torch {releases.span(refusing, platform)}, on which it cannot load"
    fits = f"its binaries fit torch {releases.span(wheel.releases or (), platform)}"
    return Text(
        f"{wheel.package.name} asks for `torch{wheel.declared}`, which {admits}",
        [f"{fits}, going by {releases.COVERED[platform]}"],
        [f"declare `{wheel.requirement}` among its dependencies, and build it again"],
    )


@CAUSE.diagnosis("dependency-version-mismatch")
def lacks_procedure(context: Context, said: Symptom, who: str) -> Text:
    """Windows error 127."""
    notes = [said.note, "a DLL that it needs was found, but lacks a function that it imports"]
    headline = f"{who} was built for another torch release"
    return Text(headline, notes, fitting_build(context), [run_check(context)])


@CAUSE.diagnosis("msvc-redist-outdated")
def crashes_as_it_loads(context: Context, said: Symptom, who: str) -> Text:
    """Windows error 1114 in an extension, which registers its operators as it loads."""
    headline = f"{who} crashes as it loads, as one that was built for another torch release does"
    note = "an old Visual C++ runtime would most likely have stopped `import torch` already"
    return Text(headline, [said.note, note], fitting_build(context), [run_check(context)])


def _built_for_another(
    context: Context, path: str | None, notes: list[str], lacking: Sequence[str] = ()
) -> Text:
    """Names the releases that would serve, and the command for either way out."""
    fitting, package = history.fitting(context, path, lacking), context.package
    built_for = history.exact_pin(context) or (fitting and history.span(fitting, context))
    headline = f"{context.name(path)} was built for "
    headline += f"torch {built_for}" if built_for else "another torch release"
    headline += f"; you have {context.torch_version}" if context.torch_version else ""
    if package and context.pin:
        notes = [*notes, f"{package.name} {package.version} requires torch{context.pin}"]
    cures = [*fitting_build(context), *fitting_torch(context, path, lacking)]
    return Text(headline, [*notes, *history.run_path_notes(context)], cures)


# Packages that say so themselves, or hide the loader's error


@CAUSE.diagnosis()
def states_both(context: Context, said: Symptom) -> Text:
    """A package, or pip, names the torch that is wanted and the one that is there."""
    wanted, have = Build.stated(said.name, context.platform).release, public_version(said.other)
    package = said.file if "requires" in said.quote else _named_in(said.quote)
    mine = context._replace(stated_release=said.other)
    cures = [Cure(f"take a release of it for torch {have}")]
    if "crate" not in said.quote:
        cures = fitting_build(mine.in_package(package or context.clues.package or ""))
    if wanted:
        cures.append(install_torch(mine, wanted, "install the torch that it fits"))
    cures.sort(key=lambda cure: not cure.command)
    fitting = f"torch {wanted}" if wanted else "another torch"
    headline = f"{package or 'a package'} was built for {fitting}; you have {said.other}"
    return Text(headline, [said.note], cures)


def _named_in(message: str) -> str:
    """The package of the table that a message speaks of, if any."""
    return next(filter(None, map(package_of_module, message.split())), "")


@CAUSE.diagnosis("cxx11-abi-mismatch")
def failed_extension(context: Context, said: Symptom) -> Text:
    """The text stops before the reason, and this one is by far the commonest."""
    who = f"`{file_name(said.name)}`" if said.name else "an extension"
    notes = [
        said.note,
        "the text leaves out the symbol or the versions; the whole message tells more",
    ]
    headline = f"{who} was built for another torch release"
    return Text(headline, notes, fitting_build(context), [run_check(context)])


def unloaded_package(context: Context, package: str, sign: Symptom | Operators) -> Diagnosis:
    """A package swallows the error of its own library, and then misses its operators."""
    context, build = context.in_package(package), context.build
    note = sign.note if isinstance(sign, Symptom) else f"nothing registers {sign.names[0]}"
    notes = [note, f"{package} hides the loader's error"]
    if (version := context.clues.setup.versions.get(package)) and build.kind in ("rocm", "xpu"):
        its = Accelerator.in_version(version)
        released_with = companions(build.release or "").get(package)
        if its.kind != build.kind if its else version == released_with:
            return accelerator_mismatch.listed_for_another(context, package, version, notes)
    return _unloaded(context, package, notes)


@CAUSE.diagnosis("cpu-only-torch", "missing-custom-op")
def _unloaded(context: Context, package: str, notes: list[str]) -> Text:
    headline = f"{package}'s library did not load, as happens when it was built for another torch"
    return Text(headline, notes, fitting_build(context), [run_check(context)])


@reads(
    "half-imported",
    rf"partially initialized module '(?P<name>{_HIDING})'[^\n]{{0,400}}? has no attribute 'extension'",
)
def _half_imported(context: Context, said: Symptom) -> Answer:
    """A second import prints this, after the first failed on the package's operators."""
    told_better = context.log and (context.log.facts or context.log.operators)
    return None if told_better else unloaded_package(context, said.name, said)


@reads("hidden-reason", r"Could not load this library: (?![{ ])<name:line>")
def _hidden_reason(context: Context, said: Symptom) -> Answer:
    if context.shows_facts or context.shows("windows-load", "binding"):
        return None
    if (package := package_of(said.name)) and known(package).is_released_with_torch:
        return unloaded_package(context, package, said)
    command = shell_join(("torchlink", "check", said.name), context.platform)
    return f"a library failed to load, and the log leaves out why; this tells: {command}"


@reads(
    "refused-release",
    r"(?:static_assert|static assertion|#error)[^\n]{0,200}?(?:Incompatible|Unsupported) (?:Lib|Py)?Torch version",
    r"(?:Cannot|Could not|Unable to) find [^\n]{0,600}?torch[_-]?(?P<name>\d\.\d{1,2}\.\d)[\w.]{0,12}\.(?:so|dylib|dll)\b",
)
@CAUSE.diagnosis()
def _refused_release(context: Context, said: Symptom) -> Text:
    torch = f"torch {said.name}" if said.name else "this torch release"
    cures: list[Cure | str] = [
        "take a release of the package for your torch",
        "use a torch that it supports",
    ]
    if said.name:  # it is installed, and has no file for this release
        cures[:1] = fitting_build(context._replace(in_python=True))
    return Text(f"the package does not support {torch}", [said.note], cures)


@reads(
    "newer-python-api",
    rf"-packages[/\\](?P<name>{_WITH_TORCH})[/\\]"
    r"[^\n]{1,200}\n(?:[^\n]{0,200}\n){1,3}AttributeError: (?P<said>module 'torch(?:\.\w{1,40}){0,3}' has no attribute '(?!_cuda_)\w{1,99}')",
)
@CAUSE.diagnosis()
def _newer_python_api(context: Context, said: Symptom) -> Text:
    cure = rebuild(context.in_package(said.name))
    return Text(f"{said.name} was made for another torch release", [said.note], [cure])


# Models


@CAUSE.diagnosis()
def lacks_operators(context: Context, missing: Operators, fitting: Sequence[str]) -> Text:
    """A model uses operators of torch's own that only the `fitting` releases have."""
    label = context.torch_label
    note = f"no indexed release has {missing.shown}, so the model may be from a later one"
    upgrade = Cure("run the model with the torch release that saved it")
    if fitting:
        note = f"torch {releases.span(fitting, context.platform)} has {missing.them}"
        later = (v for v in fitting if numbers(v) > numbers(context.torch_version or "99"))
        choice = next(later, fitting[-1])
        upgrade = Cure(f"build and run with libtorch {choice}")
        if context.in_python or (context.torch and context.torch.importable):
            upgrade = install_torch(context, choice, f"use torch {choice}")
    cures: list[Cure | str] = [upgrade, f"save the model again with {label}"]
    return Text(f"{label} lacks {missing.with_models}", [note], cures)


@CAUSE.diagnosis(confidence="likely")
def foreign_model(context: Context, operator: str) -> Text:
    """Python's torch is never static, so it registers all the operators of its release."""
    headline = f"the model uses `{operator}`, which {context.torch_label} lacks"
    return Text(
        headline,
        ["the model was saved by a torch that has it"],
        [*newest_torch(context), *_SAME_RELEASE],
    )


@reads(
    "newer-model",
    r"PyTorch file with version \d{1,4}, but the maximum supported version",
    r"Lite Interpreter ver\w{3,4} number does not match",
    r"version_? <= kMaxSupportedFileFormatVersion",
    r"INVALID_ARGUMENT:[^\n]{0,200}: Cannot find field[^\n]{0,200}jit",
    r"Unknown type name 'NoneType'",
    r"Can't get attribute '_rebuild_\w{1,40}' on <module 'torch\.",
    r"expected (?:\)|newline|ident|type comment) but found [^\n]{1,40} here[\s\S]{0,400}?(?:Serialized|code/__torch__)",
)
@CAUSE.diagnosis()
def _newer_model(context: Context, said: Symptom) -> Text:
    cures: list[Cure | str] = [*newest_torch(context), *_SAME_RELEASE]
    return Text("the model was saved by a newer torch than reads it", [said.note], cures)


@reads(
    "older-model",
    r"PyTorch file with version \d{1,4}, but the minimum supported version",
    r"Legacy model format is not supported",
)
@CAUSE.diagnosis()
def _older_model(context: Context, said: Symptom) -> Text:
    cures = ["export the model again with this torch", "load it with the release that saved it"]
    return Text("the model is in a format that this torch no longer reads", [said.note], cures)


@reads(
    "more-arguments",
    r"(?P<name>aten::\w{1,100})[(.][^\n]{1,2000} Expected at most \d{1,3} arguments but found(?:[\s\S]{0,3000}?(?P<other>Serialized|code/__torch__))?",
)
def _more_arguments(context: Context, said: Symptom) -> Answer:
    """In Python this may as well be a wrong call in the code that is being scripted."""
    return None if context.in_python and not said.other else _newer_model(context, said)


# Source code


@CAUSE.diagnosis()
def replaced_name(context: Context, said: Symptom, name: str, successor: str) -> Text:
    """The code uses a name for which torch now has another."""
    headline = f"the code uses `{name}` as only older torch releases have it"
    cure = Cure(f"use {successor}")
    if successor.replace("::", "_").isidentifier():  # the others leave a choice
        cure = exact_edit("the source", remove=name, add=successor)
    return Text(headline, [said.note], [cure, _WRITTEN_FOR])


@CAUSE.diagnosis("missing-header")
def undeclared_name(context: Context, said: Symptom, name: str, having: Sequence[str]) -> Text:
    """The code uses a name that the releases in `having` export, if any are known to."""
    note = "if the code is your own, a misspelt name reads the same"
    if having:
        note = f"torch {releases.span(having, context.platform)} exports it"
    headline = f"the code uses `{name}`, which the headers of {context.torch_label} lack"
    return Text(headline, [said.note, note], _OTHER_RELEASE)


@CAUSE.diagnosis(confidence="possible")
def refused_call(context: Context, said: Symptom, name: str) -> Text:
    """A package that has compiled before calls a function with the wrong arguments."""
    headline = f"the code uses `{name}` in a way that the headers of {context.torch_label} refuse"
    note = "if the code is your own, a mistake in it reads the same"
    return Text(headline, [said.note, note], _OTHER_RELEASE)


@reads(
    "removed",
    rf"['\"]{_REMOVED}['\"]:? (?:was not declared|is undefined|identifier not found|undeclared|does not name a type|has not been declared)",
    rf"(?:undeclared identifier|unknown type name|incomplete type) '(?:struct )?{_REMOVED}'",
    rf"(?:C3861|C2065):? ['\"]{_REMOVED}['\"]",
    r"(?P<name>torch\.utils\.ffi) is deprecated",
    r"No module named '?(?P<name>torch\.(?:utils\.ffi|_thnn))\b",
    r"cannot import name '?(?P<name>create_extension|_wrap_function)\b[^\n]{0,40}torch",
)
def _removed(context: Context, said: Symptom) -> Answer:
    """After a missing header, a name is undeclared only because its header was not read."""
    return None if context.shows("header") else _removed_name(context, said)


@CAUSE.diagnosis()
def _removed_name(context: Context, said: Symptom) -> Text:
    name = said.name
    port = Cure("port the code")
    if name in REPLACED_MACROS:
        port = exact_edit("the source", remove=name, add=REPLACED_MACROS[name])
    headline = f"the code uses `{name}`, which only older torch releases have"
    return Text(headline, [said.note], [port, _WRITTEN_FOR])


@reads(
    "tensor-type",
    r"(?:conversion function from|cannot convert|no viable conversion from|no known conversion from)[^\n'\"]{0,20} ['\"](?:const )?at::DeprecatedTypeProperties['\"] to ['\"](?:c10|at)::ScalarType",
)
@CAUSE.diagnosis()
def _tensor_type(context: Context, said: Symptom) -> Text:
    headline = "the code passes `tensor.type()` as a scalar type, which only older torch releases"
    cure = exact_edit(
        "that line", remove=".type()", add=".scalar_type()", detail=", often in an AT_DISPATCH"
    )
    return Text(f"{headline} accept", [said.note], [cure, _WRITTEN_FOR])


@reads(
    "module-pointer",
    r"jit::(?:script::)?Module['\"][^\n]{0,80}? to [^\n]{0,20}['\"]std::shared_ptr<torch::jit::",
    r"(?:non-pointer type|member reference type) '(?:const )?torch::jit::(?:script::)?Module'",
    r"(?:C2819|C2232)[^\n]{0,60}torch::jit::(?:script::)?Module",
)
@CAUSE.diagnosis()
def _module_pointer(context: Context, said: Symptom) -> Text:
    headline = "the code takes a TorchScript module for a pointer, as it was before torch 1.2"
    pointer, detail = "std::shared_ptr<torch::jit::script::Module>", ", and its `->` with `.`"
    cure = exact_edit("the source", remove=pointer, add="torch::jit::Module", detail=detail)
    return Text(headline, [said.note], [cure])
