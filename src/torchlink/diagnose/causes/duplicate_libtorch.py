import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from torchlink.base.paths import as_argument
from torchlink.base.text import file_name, listed
from torchlink.diagnose.advice.checking import run_check
from torchlink.diagnose.advice.libraries import take_out, torch_again
from torchlink.diagnose.advice.linking import relink, repair
from torchlink.diagnose.advice.variables import put_first, search_variable, torch_folder
from torchlink.diagnose.cause import Cause, Context, Cure, Symbols, Symptom, Text, reads
from torchlink.formats.symbols import shorten
from torchlink.libtorch import names
from torchlink.libtorch.installs.locate import torch_owning
from torchlink.libtorch.installs.slimmed import is_slim
from torchlink.loader.facts import MissingSymbol
from torchlink.loader.process import Module

if TYPE_CHECKING:
    from torchlink.libtorch.wheels import Wheel

CAUSE = Cause("duplicate-libtorch", rank=20, group="Libraries").with_manual(
    summary="torch's libraries come from two installs in one process",
    why="""The first library that is loaded under a name wins. So a libtorch folder on the search
    path, or a plug-in that is opened before `import torch`, puts its libraries under Python's
    torch. The error then blames a healthy file inside the wheel, or is only a segfault. A second
    copy that is opened by path registers every operator again and aborts, even when the files are
    identical. So does a shared libtorch beside a static one whose symbols are exported.""",
    cures=(
        "Take the libtorch folder off `LD_LIBRARY_PATH` or `PATH`, and give the programs that "
        "need it a run path.",
        "Build plug-ins against the torch that Python imports (`torchlink flags --for plugin`), "
        "or point them at it (`torchlink fix`).",
        "Open plug-ins with `torchlink.load`, which keeps to one torch in either order.",
        "When you pack a wheel, leave torch's libraries out with `auditwheel repair --exclude`. "
        "`torchlink check` on the wheel prints the whole command.",
    ),
)


@CAUSE.diagnosis()
def two_installs(
    context: Context,
    foreign: Sequence[Module],
    twice: Sequence[Module],
    broken: Sequence[MissingSymbol],
) -> Text:
    """`foreign` come from another install, some are loaded `twice`, and symbols are `broken`."""
    torch, first = context.torch, foreign[0]
    assert torch
    other = torch_owning(first.path, context.environment)
    files = listed([file_name(module.path) for module in foreign])
    source = f"from {os.path.dirname(first.path)}, found by {first.rule}"
    notes = [f"{files} {'come' if foreign[1:] else 'comes'} {source}"]
    notes.append(f"the rest of the process expects those in {torch.lib_dir}")
    if twice:
        notes.append(f"{file_name(twice[0].path)} is loaded twice, and registers everything twice")
    if broken:
        notes.append(f"so {file_name(broken[0].needed_by or '')} lacks {shorten(broken[0].name)}")
    extra = [file_name(m.path) for m in foreign if names.stem(m.path) not in torch.libraries]
    if extra:
        notes.append(f"{torch.label} has no {listed(extra)} of its own")
    second = other.label if other.version else f"the one in {other.root}"
    headline = f"one process gets the libraries of two torches: {torch.label} and {second}"
    return Text(headline, notes, _one_torch(context, first, repairable=not extra))


def _one_torch(context: Context, module: Module, repairable: bool) -> list[Cure | str]:
    folder = os.path.dirname(module.path)
    if module.rule.endswith(("_PATH", "PRELOAD")) or module.rule == "PATH":
        return [take_out(folder, module.rule, "; give the programs that need it a run path")]
    asker = module.loaded_by
    while asker and names.is_torch(asker.path):
        asker = asker.loaded_by
    if not asker:
        return [f"do not open {module.path}: `torchlink.load` opens a plug-in with one torch"]
    if any(is_slim(module.binary) for module in context.modules if names.is_torch(module.path)):
        return [f"call `torchlink.load` on {asker.path} before anything else opens it"]
    build = relink(context, f"build {context.name(asker.path)} against {context.torch_label}: ")
    if repairable:
        summary = f"point {context.name(asker.path)} at {context.torch_label}"
        return [*(cure._replace(summary=summary) for cure in repair(context, asker.path)), build]
    return [build, f"use only the torch in {folder}"]


@CAUSE.diagnosis()
def static_and_another(context: Context, holder: str, other: str) -> Text:
    """`holder` exports a static libtorch, and `other` is, or holds, a second one."""
    who = context.name(holder)
    headline = f"{who} has a static libtorch, and its process loads another in `{file_name(other)}`"
    notes = [
        f"{holder} exports torch's symbols, so it shares its registries with {other}",
        'both fill them as they start, and the second ends with "Key already registered"',
    ]
    hide = "to keep both, link it with a version script that exports only your own symbols"
    cures = [
        f"link {who} and all that it loads with one libtorch: the static one, or the shared one",
        f"{hide} (`{{ global: NAME; local: *; }};`), and pass no tensor between the two",
    ]
    return Text(headline, notes, cures)


@CAUSE.diagnosis()
def copied_into_wheel(context: Context, wheel: "Wheel") -> Text:
    """A repair tool took torch's libraries for ones that the wheel must bring."""
    copies = wheel.torch_copies
    linked = (wheel.linked_copies(binary).values() for binary in wheel.own.libraries.values())
    left_out = sorted({name for some in linked for name in some})
    notes = [
        f"{os.path.dirname(copies[0])} holds {listed([file_name(name) for name in copies])}",
        "beside `import torch` they are a second torch, which aborts or shares no operators with it",
    ]
    cures: list[Cure | str]
    if context.platform == "linux":
        options = (word for name in left_out for word in ("--exclude", name))
        again = ("auditwheel", "repair", *options, _before_repair(wheel))
        mend = ("torchlink", "fix", as_argument(wheel.path))
        cures = [
            Cure("repair the wheel that your build wrote again, without them", again),
            Cure("without that wheel", mend, "or, "),
        ]
    else:
        tool = "delvewheel" if context.platform == "windows" else "delocate-wheel"
        cures = [
            f"run {tool} again on the wheel that your build wrote, with --exclude for {listed(left_out, 20)}"
        ]
    return Text(f"`{file_name(wheel.path)}` carries its own copy of libtorch", notes, cures)


def _before_repair(wheel: "Wheel") -> str:
    """The wheel as the build named it: where it still lies, or else in `dist`."""
    folder, name = os.path.split(wheel.path)
    name = f"{name.rpartition('-')[0]}-linux_{wheel.machine.cpu}.whl"
    places = (os.path.normpath(os.path.join(folder, up, name)) for up in ("../dist", ".", ".."))
    built = (p for p in places if os.path.isfile(p) and not os.path.samefile(p, wheel.path))
    return as_argument(next(built, os.path.join("dist", name)))


@CAUSE.diagnosis()
def from_symbols(context: Context, missing: Symbols) -> Text:
    """One of torch's own files lacks a symbol of torch's."""
    where = "link" if missing.facts[0].stage == "link" else "process"
    which = "the torch that Python imports" if context.in_python else "one torch"
    variable = search_variable(context)
    cures: list[Cure | str] = [
        f"take any other libtorch folder off {variable}, and load no second copy by path",
        relink(context, f"build your own code against {which}: "),
    ]
    if context.log and context.in_python:
        cures.insert(1, "uninstall torch until pip and conda find none, and install it once")
    if context.in_python and names.stem(missing.needed_by or "") in ("shm", "torch_python"):
        cures.insert(1, "if a plug-in with its own libtorch is opened first, use `torchlink.load`")
    cures[:0] = [cures.pop()] if where == "link" else _keep_one(context, missing.needed_by)
    who = context.name(missing.needed_by)
    note = f"{missing.note}; the libraries of one torch always fit each other"
    return Text(
        f"torch's own {who} met a library of another torch in the same {where}", [note], cures
    )


def _keep_one(context: Context, failing: str | None = None) -> list[Cure]:
    """The cures that leave one torch, by what a log shows of the two."""
    if not context.in_python:
        folder = torch_folder(context)
        first = folder and put_first(context, "have its own torch found first", [folder])
        return [first or relink(context)]
    folders = [os.path.dirname(failing or ""), *(f"{r}/lib" for r in context.clues.torch_roots)]
    apart = [
        folder for folder in folders if re.match(r"/|\w:", folder) and "-packages" not in folder
    ]
    if apart and not context.torch:
        return [take_out(apart[0], search_variable(context))]
    again = torch_again(context, "install torch again, in place of the files of two")[:1]
    if context.platform == "windows" or not (folder := torch_folder(context)):
        return again
    return [put_first(context, "have Python's own torch found first", [folder]), *again]


@CAUSE.diagnosis("torch-version-mismatch")
def other_on_path(context: Context, said: Symptom, who: str) -> Text:
    """Windows error 127, in a program that its tool has just linked against one libtorch."""
    headline = f"{who} gets the DLLs of another libtorch than the one it was built against"
    note = "Windows takes the first on PATH, where Python's torch or an older libtorch often stands"
    return Text(headline, [said.note, note], _keep_one(context))


@CAUSE.diagnosis("dependency-version-mismatch")
def own_file_fails(context: Context, said: Symptom) -> Text:
    """As `from_symbols`, where the text leaves out the symbol."""
    headline = f"torch's own `{file_name(said.name)}` met a library of another torch"
    cures = _keep_one(context, said.name)
    return Text(f"{headline} in the same process", [said.note], cures, [run_check(context)])


@CAUSE.diagnosis()
def two_sets_of_headers(context: Context, said: Symptom) -> Text:
    """The compiler sees torch's classes declared twice."""
    cure = "keep one of them on the include path, and configure in an empty folder"
    headline = "the compiler reads the headers of two torch installs"
    return Text(headline, [said.note, *_both_installs(context)], [cure])


@reads(
    "torch-twice",
    r"multiple backend fallbacks for the same dispatch key <name:word>",
    r"Key already registered with the same priority: <name:word>",
    r"generic_type: (?:cannot initialize )?type \\?\"(?P<name>ScriptModule|RpcBackendOptions|_CudaDeviceProperties|TensorProtoDataType|GradBucket)\\?\"",
    r"File already exists in database: (?P<name>(?:caffe2|onnx/onnx_onnx_torch)[\w/.-]{0,100})",
    r"flag '(?P<name>(?:caffe2|torch)_\w{1,100})' was defined more than once",
    r"Type c10::intrusive_ptr<(?P<name>(?:Conv|Linear)PackedParamsBase)[<>\d ]{1,6} could not be converted to any of the known types",
)
@CAUSE.diagnosis("duplicate-registration")
def registers_itself_twice(context: Context, said: Symptom) -> Text:
    """One of torch's own namespaces, backends or types is registered a second time."""
    cure: Cure | str = relink(context, "build your own code against the torch that is loaded: ")
    if context.in_python:
        cure = "open your own library with `torchlink.load`, which gives it Python's torch"
    headline = "torch registers its own parts twice, so two copies of it are in the process"
    by_hand = "load no second libtorch, by path or through the library search path"
    cures = [*_keep_one(context)[:1], by_hand, cure]
    return Text(headline, [said.note, *_both_installs(context)], cures, [run_check(context)])


def _both_installs(context: Context) -> list[str]:
    roots = context.clues.torch_roots
    return [f"the log names {roots[0]} and {roots[1]}"] if len(roots) > 1 else []


@reads(
    "mixed-torch",
    r"torch[/\\]__init__\.py[\s\S]{0,3000}?(?P<said>module 'torch\._C' has no attribute '(?!_cuda_)\w{1,99}')",
    r"torch[/\\]__init__\.py[\s\S]{0,3000}?(?P<said>cannot import name '(?!_cuda_)\w{1,99}' from 'torch\._C')",
)
@CAUSE.diagnosis("torch-version-mismatch")
def _mixed(context: Context, said: Symptom) -> Text:
    headline = "torch's Python files run on the libraries of another torch"
    return Text(headline, [said.note], _keep_one(context), [run_check(context)])
