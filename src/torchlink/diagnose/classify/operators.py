"""Operators that nothing registers, in a process or in a log."""

import os
from collections.abc import Iterable, Iterator, Sequence

from torchlink.base.grouping import grouped
from torchlink.base.text import file_name, numbers
from torchlink.diagnose.causes import (
    missing_custom_op,
    missing_link_library,
    static_registration_dropped,
    torch_version_mismatch,
)
from torchlink.diagnose.diagnosis import Diagnosis
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.evidence.missing import Operators
from torchlink.formats.files import read_binary
from torchlink.libtorch import names
from torchlink.libtorch.models.reader import Model
from torchlink.libtorch.operators.closure import INTERPRETER, family
from torchlink.libtorch.operators.registrations.reader import (
    Registrations,
    find_providers,
    is_builtin,
    links_torch,
    namespace,
    needs,
)
from torchlink.libtorch.operators.registrations.sources import python_definitions
from torchlink.libtorch.releases import index as releases
from torchlink.libtorch.releases.fitting import releases_with_operator
from torchlink.loader.facts import MissingLibrary
from torchlink.logs.facts import MissingOperator


def lacked_by_models(context: Context, models: Sequence[Model]) -> list[Diagnosis]:
    """The operators of these models that no file of the process registers."""
    # A library that was not found may be the one that registers them, and has its own finding.
    faults = (f for m in context.modules for f in m.faults if isinstance(f, MissingLibrary))
    if any(
        not fault.nearby_copy and names.stem(fault.name) not in names.DRIVER for fault in faults
    ):
        return []
    files = [
        file
        for module in context.modules
        for file in [Registrations(module.binary)]
        if names.is_torch(module.path)
        or module is context.root
        or links_torch(module.binary)
        or file.has_dispatcher
    ]
    core = next((file for file in files if file.has_dispatcher), None)
    found = []
    for model in models:
        if core:
            missing = _builtin_lacking(model, core, files) + _custom_lacking(model, files)
            found += judge_operators(
                [MissingOperator(n, model.path) for n in missing], context, files
            )
        elif model.operators:
            found.append(
                missing_link_library.no_torch_for_model(context, model.path).about(model.path)
            )
    return found


def _custom_lacking(model: Model, files: Sequence[Registrations]) -> list[str]:
    # The user's own libraries first: they are small, and usually settle it.
    ordered = sorted(files, key=lambda file: names.is_torch(file.binary.path))
    return [name for name in needs(model) if all(f.defines(name) is False for f in ordered)]


def _builtin_lacking(
    model: Model, core: Registrations, files: Sequence[Registrations]
) -> list[str]:
    if model.kind == "onnx":
        return []  # its plug-in calls them by symbol, and the loader shows any that is missing
    wanted = [name for name in model.operators if name.startswith("aten::")]
    if names.is_torch(core.binary.path):
        known = core.mentioned("aten")
        known |= {name.partition(".")[0] for name in known}
        wanted = [name for name in wanted if name not in known]
    # In a static link a name proves nothing: the code that calls an operator holds it too.
    lacking = [name for name in wanted if not core.has_schema(name)]
    return [name for name in lacking if all(f.defines(name) is False for f in files if f != core)]


def judge_operators(
    facts: Iterable[MissingOperator], context: Context, loaded: Sequence[Registrations] = ()
) -> list[Diagnosis]:
    """One diagnosis for each cause. `loaded` are the files that use torch; a log has none."""
    groups = grouped(dict.fromkeys(facts), lambda fact: is_builtin(fact.name))
    own = _of_torch(_operators(groups[True]), context, loaded) if True in groups else None
    others = _of_others(groups[False], context, loaded) if False in groups else ()
    return [*filter(None, [own]), *others]


def _operators(facts: Sequence[MissingOperator]) -> Operators:
    models = dict.fromkeys(fact.needed_by for fact in facts if fact.needed_by)
    return Operators([fact.name for fact in facts], list(models))


def _of_torch(
    missing: Operators, context: Context, loaded: Sequence[Registrations]
) -> Diagnosis | None:
    """torch is another release, or a static link lost them."""
    having = [releases_with_operator(name, context.platform) for name in missing.names]
    every = [release.version for release in releases.releases(context.platform)]
    fitting = [version for version in every if all(version in versions for versions in having)]
    concerns, release = (*missing.names, *missing.models), context.build.release or ""
    other_release = torch_version_mismatch.lacks_operators(context, missing, fitting).about(
        None, concerns
    )
    dropped = static_registration_dropped.lacks_operators(context, missing).about(None, concerns)
    newer = any(h and release and numbers(release)[:2] < numbers(h[0])[:2] for h in having)
    absent = newer or any(h and release in every and release not in h for h in having)
    if absent or any(names.stem(file.binary.path) == "torch_cpu" for file in loaded):
        return other_release
    if loaded or context.clues.static or (context.torch and context.torch.static):
        return dropped if fitting else dropped.doubted()
    if fitting and fitting != every and release not in fitting:
        return other_release.doubted(*([] if context.in_python else [dropped.code]))
    # Python's torch is never static, and scripting gives this error for what it does not support.
    if context.in_python:
        return None
    basic = (n.startswith("prim::") or family(n) in INTERPRETER for n in missing.names)
    if fitting or any(basic):
        return dropped.doubted()
    return other_release.doubted(dropped.code, confidence="possible")


def _of_others(
    facts: Sequence[MissingOperator], context: Context, loaded: Sequence[Registrations]
) -> Iterator[Diagnosis]:
    """One diagnosis for each library, Python file or namespace that the process lacks."""
    python = context.python or (context.torch.python if context.torch else None)
    own = [context.torch.site or context.torch.lib_dir] if context.torch else []
    sites = list(dict.fromkeys([*own, *(python.sites if python else ())]))
    providers = find_providers([fact.name for fact in facts], [*_nearby(facts, context), *sites])
    libraries = {n: next((p for p in ps if _fits(p, context)), None) for n, ps in providers.items()}
    sources = python_definitions([name for name, path in libraries.items() if not path], sites)

    def home(fact: MissingOperator) -> tuple[str | None, str | None, str]:
        library, source = libraries[fact.name], sources.get(fact.name)
        return library, source, "" if library or source else namespace(fact.name)

    for (library, source, _), group in grouped(facts, home).items():
        missing, root = _operators(group), context.root
        others = (f.binary.path for f in loaded if f.has_namespace(group[0].name))
        if library:
            holds_name = (
                root and root.binary.data.find(os.fsencode(file_name(library)) + b"\0") >= 0
            )
            may_open = bool(holds_name and not context.in_python)
            found = missing_custom_op.in_library(context, missing, library, may_open)
            found = found.doubted(confidence="possible") if may_open else found
        elif source and context.in_python and loaded:
            continue  # what Python will import, no file shows
        elif source:
            found = missing_custom_op.in_python_file(context, missing, source)
        elif other := next((path for path in others if not names.is_torch(path)), None):
            found = missing_custom_op.in_other_build(context, missing, other)
        else:
            found = missing_custom_op.nowhere(context, missing, bool(sites))
        if context.in_python and not context.process:
            # torchvision and others hide the failure of their library to load.
            found = found.doubted("torch-version-mismatch", "library-not-found")
        yield found.about(None, (*missing.names, *missing.models))


def _fits(library: str, context: Context) -> bool:
    if not (process := context.process):
        return True
    binary = read_binary(library, process.machine)
    return (binary.platform, binary.machine) == (process.platform, process.machine)


def _nearby(facts: Sequence[MissingOperator], context: Context) -> list[str]:
    """Where the user's own build is likely to be. A log's paths are another machine's."""
    if not context.process:
        return []
    files = [context.target, *(fact.needed_by for fact in facts)]
    folders = [os.path.dirname(os.path.abspath(file)) for file in files if file]
    if folders and os.path.basename(folders[0]) == "bin":
        folders.append(os.path.join(os.path.dirname(folders[0]), "lib"))
    searched = context.process.environment.paths(context.process.search_variable)
    return list(dict.fromkeys([*folders, *searched]))
