"""`check`: from the user's targets and options to a report."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.paths import as_opened
from torchlink.base.progress import Progress, silent
from torchlink.diagnose.check.examine import Checked, describe, examine
from torchlink.diagnose.check.gather import Gatherer, less_consequences
from torchlink.diagnose.check.ignoring import ignoring
from torchlink.diagnose.check.stage import Request, stage
from torchlink.diagnose.diagnosis import Diagnosis
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.findings import Report
from torchlink.formats.files import kind_of, map_file, read_binary
from torchlink.formats.pyinstaller import Launcher, read_launcher
from torchlink.libtorch.installs.locate import active_torch, torch_at, torch_in
from torchlink.packages.python import python_of, site_around

if TYPE_CHECKING:
    from torchlink.libtorch.models.reader import Model

PathName = str | os.PathLike[str]
PathNames = PathName | Iterable[PathName]


def strings(values: PathNames) -> tuple[str, ...]:
    """One path or several, as a tuple of strings."""
    several = [values] if isinstance(values, str | os.PathLike) else values
    return tuple(os.fspath(value) for value in several)


def make_request(
    environment: Environment,
    torch: PathName | None = None,
    library_path: PathNames | None = None,
    after: PathNames | None = None,
    gpu: str | None = None,
) -> Request:
    """Check the options, and find the torch that they name."""
    capability = (
        (gpu or "").lower().removeprefix("sm_").removeprefix("sm").rstrip("af").replace(".", "")
    )
    if gpu is not None and not (capability.isdecimal() and len(capability) in (2, 3)):
        raise TorchlinkError(f"`{gpu}` is not a GPU architecture; write it as sm_90")
    for name in strings(after or ()):
        _require_library(name)
    return Request(
        environment,
        torch_at(os.fspath(torch), environment) if torch else None,
        None if library_path is None else os.pathsep.join(strings(library_path)),
        None if after is None else tuple(map(as_opened, strings(after))),
        int(capability) if gpu else None,
    )


def _require_library(name: str) -> None:
    """A slip in `--after` says nothing of the target, so it is refused, not diagnosed."""
    if not name:
        raise TorchlinkError("--after needs a path, a library's name, `torch` or `none`")
    binary = read_binary(name) if os.sep in name else None
    if binary and binary.format == "ELF" and binary.kind != "library":
        raise FileError(
            name, "is not a library; check the program, and give its plug-ins to --after"
        )


def run(
    targets: Sequence[str],
    request: Request,
    *,
    models: Sequence[str] = (),
    ignore: Sequence[str] = (),
    with_releases: bool = True,
    progress: Progress = silent,
    then: Callable[[Checked, Request, Progress], Checked] | None = None,
) -> Report:
    """The report. Without `with_releases`, the release index is read only for a fault.

    `then` may revise what the files show, before it is put into words.
    """
    is_ignored = ignoring(ignore)
    read: Sequence[Model] = []
    if models:
        from torchlink.libtorch.models.reader import read_model

        read = [read_model(path) for path in models]
    targets = [as_opened(path) for path in targets]
    once = {os.path.abspath(path): path for path in reversed(targets)}
    targets = [path for path in targets if once[os.path.abspath(path)] == path]
    kinds = {path: _kind(path, request.environment) for path in targets}
    archives = [path for path, kind in kinds.items() if kind == "archive"]
    files = [path for path, kind in kinds.items() if kind in ("elf", "pe", "macho")]
    # An object file is not loaded: beside archives it stands for the program that it will become.
    linked = {
        *archives,
        *(path for path in files if archives and read_binary(path).kind == "object"),
    }
    loaded = {path: kind for path, kind in kinds.items() if path not in linked}
    link, beyond = Checked(), read
    if archives or (files and request.torch and request.torch.static):
        from torchlink.diagnose.check.archives import examine_link

        link, beyond = examine_link(archives, files, request, read)
    # Members that a link dropped are the cause of the operators that they would have registered.
    dropping = {found.target: found.code for found in link.diagnoses if found.is_error}

    def check_one(path: str, request: Request, models: Sequence["Model"]) -> Checked:
        if launcher := read_launcher(path):
            return _frozen(launcher, request, models)
        checked = diagnose_file(
            path, request, beyond if path in dropping else models, with_releases
        )
        return checked.without(lambda found: found.code == dropping.get(path))

    # A diagnosis reads its files when it is put into words, so unpacked ones stay until then.
    with contextlib.ExitStack() as scratch:
        if kinds and not {"folder", "zip", "name"} & set(loaded.values()):
            parts = [check_one(path, request, read) for path in loaded]
        else:
            from torchlink.diagnose.check.collections import Collections

            collections = Collections(request, read, with_releases, progress, check_one, scratch)
            parts = collections.check(loaded)
        checked = _joined([*parts, link])
        checked = then(checked, request, progress) if then else checked
        checked = checked.without(is_ignored)
        if (torch := request.torch) and torch.wheel:
            from torchlink.diagnose.check.unpacked import with_torch_wheel

            checked = with_torch_wheel(checked, os.path.dirname(torch.root), torch.wheel)
        return checked.report()._replace(
            warnings=_other_running_torch(checked, targets, request),
            notes=_wasted_space(checked, targets, request),
        )


def _frozen(launcher: Launcher, request: Request, models: Sequence["Model"]) -> Checked:
    from torchlink.diagnose.check.frozen import check_frozen, why_unread

    if not (unread := why_unread(launcher, request)):
        return check_frozen(launcher, request, models)
    checked = diagnose_file(launcher.path, request)
    targets = [each._replace(unchecked=(*each.unchecked, unread)) for each in checked.targets]
    return checked._replace(targets=targets)


def _wasted_space(checked: Checked, targets: Sequence[str], request: Request) -> tuple[str, ...]:
    """Only for a whole environment of this machine, in which no GPU is asked for."""
    torch, environment = checked.torch, request.environment
    if not torch or not torch.python or not torch.has_cuda or request.gpu or environment.root:
        return ()
    if any(os.path.abspath(path) != torch.python.prefix for path in targets):
        return ()
    from torchlink.diagnose.check.unused_gpu import unused_gpu_wheels

    return unused_gpu_wheels(checked, environment)


def _kind(target: str, environment: Environment) -> str:
    """A word that is no file's name may be a distribution's."""
    is_word = re.fullmatch(r"[A-Za-z0-9][\w.-]*", target)
    if is_word and (environment.root or not os.path.lexists(target)):
        return "name"
    kind = "folder" if os.path.isdir(target) else kind_of(map_file(target))
    if kind == "other":
        from torchlink.diagnose.check.package_lists import refuse_package_list

        refuse_package_list(target, environment)
    return kind


def _other_running_torch(
    checked: Checked, targets: Sequence[str], request: Request
) -> tuple[str, ...]:
    """The active environment wins over the interpreter that runs torchlink, which may surprise."""
    torch, environment = checked.torch, request.environment
    if not torch or not torch.python or request.torch or not environment.own_python:
        return ()
    prefix = os.path.join(torch.python.prefix, "")
    if any(
        f"{os.path.abspath(path)}{os.sep}".startswith(prefix)
        for path in (*targets, environment.own_python)
    ):
        return ()
    python = python_of(environment.own_python, environment)
    own = torch_in(python) if python else None
    if not own or not python or os.path.samefile(own.root, torch.root):
        return ()
    checked_one = f"this checked {torch.label} in {torch.python.prefix}"
    running = f"the running interpreter has another, {own.label}"
    return (f"{checked_one}, and {running}; to check that, name {python.prefix} as the torch",)


def _joined(parts: Sequence[Checked]) -> Checked:
    """A fault of `import torch` shows for each target that is loaded after it, and is told once."""
    distinct: dict[object, Diagnosis] = {}
    for found in (found for part in parts for found in part.diagnoses):
        torch = found.context.torch if found.context.imports_torch else None
        of_import = torch and torch.ships(found.subject or "")
        distinct.setdefault(
            (found.fault, torch.root if torch and of_import else found.target), found
        )
    targets = [target for part in parts for target in part.targets]
    return Checked(
        list(distinct.values()), targets, next((p.torch for p in parts if p.torch), None)
    )


def check_file(
    path: str, request: Request, models: Sequence["Model"] = (), with_releases: bool = False
) -> Report:
    """One program or library, which is always judged, whatever it is."""
    return diagnose_file(path, request, models, with_releases).report()


def diagnose_file(
    path: str, request: Request, models: Sequence["Model"] = (), with_releases: bool = False
) -> Checked:
    """`check_file`, before its English is written."""
    checked, context = _judged(path, request, models, with_releases)
    if checked.ok:
        return checked
    from torchlink.diagnose.check.search_path import blame

    def check_with(value: str) -> Checked:
        return _judged(path, request._replace(library_path=value), models, False)[0]

    return blame(checked, context, check_with)


def _judged(
    path: str, request: Request, models: Sequence["Model"], with_releases: bool
) -> tuple[Checked, Context]:
    context, earlier = stage(path, request)
    assert context.load
    facts, unchecked = Gatherer(context).facts(context, (*earlier, context.load))
    if facts:
        from torchlink.diagnose.check.load_order import preloaded

        first = preloaded(facts, context, assume=False)
        facts = [fact for fact in facts if fact not in first]
        opened = sorted({*first.values()})
        unchecked += (f"assumed that its package opens {path} first" for path in opened)
    if context.imports_torch:
        facts = less_consequences(facts, context)
    if context.in_python and not context.torch:
        unchecked.append("no torch was found, so it was checked without `import torch`")
    if request.torch and context.torch is not request.torch:
        unchecked.append(f"it does not load {request.torch.root}, which --torch names")
    unchecked += _other_active_torch(path, context)
    found = examine(context, facts, models)
    if models:
        from torchlink.diagnose.classify.compiled_models import judge_compiled

        lacking, needs = judge_compiled(context, models)
        found, unchecked = [*found, *lacking], [*unchecked, *needs]
    imported = context.torch if context.imports_torch else None
    return Checked(found, [describe(context, unchecked, with_releases)], imported), context


def _other_active_torch(path: str, context: Context) -> list[str]:
    """A run path chose the torch, but `import torch` in the user's shell would give another."""
    torch = context.torch
    if not torch or torch.named or not context.imports_torch or site_around(path):
        return []
    active = active_torch(context.environment)
    if not active or active.platform != torch.platform or os.path.samefile(active.root, torch.root):
        return []
    other = f"the active environment's {active.label}; for that, pass --torch {active.root}"
    return [f"it was checked with {torch.label} in {torch.root}, not with {other}"]


def refuse_with_forecast(**options: object) -> None:
    """These options need a torch's files, and a release has none."""
    if given := [
        name.replace("_", "-").removesuffix("s") for name, value in options.items() if value
    ]:
        raise TorchlinkError(f"--{given[0]} needs an installed torch, and --torch names a release")
