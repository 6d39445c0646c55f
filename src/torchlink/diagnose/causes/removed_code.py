import re
from collections.abc import Sequence

from torchlink.base.text import count, file_name, named, shell_join
from torchlink.diagnose.cause import (
    Cause,
    Context,
    Cure,
    Diagnosis,
    Symbols,
    Symptom,
    Text,
    exact_edit,
    reads,
)
from torchlink.diagnose.evidence.missing import Operators
from torchlink.formats.symbols import shorten

CAUSE = Cause("removed-code", rank=15, group="Operators").with_manual(
    summary="a slim library lacks what was asked of it",
    why="""`bundle --slim`, `shrink --slim` and `static --from-shared` keep only the code that the
    program and its declared models need. Removed code names itself when it is called. A slim
    library that a plug-in has brought into a process also breaks `import torch`.""",
    cures=(
        "Make it again with `--model FILE` for each model that runs, or with `--keep NAME`. For "
        "`shrink`, add a `--run` that uses the code.",
        "Open a slim plug-in with `torchlink.load` where torch is imported too.",
    ),
)
_MOST_KEPT = 8
_REMOVED = r"was removed from this [\w.]{1,40} by"
_CMAKE_FUNCTION = "torchlink_link_static"
_ONLY_PYTHON_CALLS = re.compile(r"PyInterpreter|PythonOpRegistration")


def _again(option: str, values: Sequence[str], command: str = "") -> Cure:
    words = [word for value in values for word in (option, value)]
    place = f"the `torchlink {command}` command" if command else "the command that made it"
    return exact_edit(place, add=shell_join(words), detail=", and run that again")


def _keep(names: Sequence[str], user: str | None) -> Cure:
    """Many symbols are easier kept by naming the file that imports them."""
    if user and len(names) > _MOST_KEPT:
        return _again("--include", [user])
    return _again("--keep", names)


@CAUSE.diagnosis()
def lacks_operators(
    context: Context, library: str, missing: Operators, keep: Sequence[str], may_be_numbers: bool
) -> Text:
    """A model's operators were removed. `keep` are the names that bring them back."""
    notes = [f"torchlink removed {missing.them} from {library}"]
    if may_be_numbers:
        notes.append("that matters only for tensors: TorchScript itself handles numbers and lists")
    cures = [_again("--model", missing.models)]
    cures += [_again("--keep", keep)] if len(keep) <= _MOST_KEPT else []
    return Text(f"the slim `{file_name(library)}` lacks {missing.with_models}", notes, cures)


@CAUSE.diagnosis()
def lacks_functions(context: Context, library: str, user: str, symbols: Sequence[str]) -> Text:
    """A file that was not in the bundle imports functions that are now stubs."""
    more = f" and {count(len(symbols) - 1, 'more function')}" if symbols[1:] else ""
    notes = [f"it needs {shorten(symbols[0])}{more}", "it loads, and aborts when it calls one"]
    headline = f"{context.name(user)} calls code that was removed from the slim"
    return Text(f"{headline} `{file_name(library)}`", notes, [_keep(symbols, user)])


@CAUSE.diagnosis()
def from_symbols(context: Context, missing: Symbols) -> Text:
    """A library that was relinked exports only what its bundle imports."""
    library, user = file_name(missing.library or ""), missing.needed_by
    headline = f"{context.name(user)} needs code that the slim `{library}` no longer exports"
    return Text(headline, [missing.note], [_keep([fact.name for fact in missing.facts], user)])


@reads(
    "removed-code",
    # No character of such a name needs quoting in CMake.
    rf"torchlink: `(?P<name>[\w\s:.$-]{{1,1100}})` {_REMOVED} `torchlink static` help: in `(?P<other>{_CMAKE_FUNCTION})`",
    rf"torchlink: `(?P<name>[^`]{{1,1100}})` {_REMOVED} `torchlink (?P<other>bundle|shrink|static)[^`]{{0,40}}`",
)
def _stub_was_called(context: Context, said: Symptom) -> Diagnosis:
    name = "".join(said.name.split())  # A long name may have been wrapped.
    by_import = context.shows("slim-import") or _ONLY_PYTHON_CALLS.search(name)
    if said.other == "bundle" and by_import:
        return _under_import_torch(context, said)
    return _called(context, name, said.other)


@CAUSE.diagnosis()
def _called(context: Context, name: str, command: str | None) -> Text:
    notes = ["it names only the first thing that was missed"]
    keep = _again("--keep", [name], command or "")
    whole = f"run `torchlink {command}` again, with `--model FILE` for each model that runs"
    if command == "shrink":
        whole = "run `torchlink shrink` again, with a `--run` that does what failed here"
    elif command == _CMAKE_FUNCTION:
        call = f"the `{command}` call"
        keep = exact_edit(call, add=f"OPTIONS --keep={name}", detail=", and build again")
        whole = f"in {call}, name each model that runs after `MODELS`"
    what = f"the function at {name}" if name.startswith("0x") else named([shorten(name)])
    return Text(f"{what} was called, and torchlink had removed it", notes, [keep, whole])


@reads("slim-import", r"`import torch` cannot use a slim library")
@CAUSE.diagnosis()
def _under_import_torch(context: Context, said: Symptom) -> Text:
    return Text(
        "`import torch` met the slim libtorch of a plug-in that was opened before it",
        ["a process has one libtorch, and Python needs a whole one; no `--keep` can help"],
        [
            exact_edit(
                "the script",
                add="torchlink.load",
                detail=" in place of the call that opens the plug-in",
            )
        ],
    )
