"""Judging a stage: by `check`, and by really importing what was mended and what might suffer."""

from collections.abc import Collection, Iterator

from torchlink.base.environment import Environment
from torchlink.base.progress import Progress
from torchlink.diagnose.importer import Import, Outcome, run_imports
from torchlink.diagnose.real_import import import_for, uses_torch
from torchlink.libtorch import names
from torchlink.packages.contents import name_in
from torchlink.packages.distributions import Distribution
from torchlink.repair.environment.faults import Fault, Survey
from torchlink.repair.environment.installer import AttemptError
from torchlink.repair.environment.remedies import Remedy, needs_other_versions

_NOT_ITS_CODE = ("test", "tests", "docs", "examples", "benchmarks", "scripts", "setup")


def prove(
    remedy: Remedy,
    before: Survey,
    after: Survey,
    environments: tuple[Environment, Environment],
    progress: Progress,
) -> bool:
    """Whether every import works. It raises `AttemptError` if the stage is not the better one."""
    mended = {fault.package for fault in remedy.mends}
    known = {fault.key for fault in before.faults} - {fault.key for fault in remedy.mends}
    was_sound = all(fault.package != "torch" or not fault.finding.target for fault in before.faults)
    for fault in after.faults:
        is_excused = fault.key in known or (fault.package in mended and _is_the_systems(fault))
        # While torch itself could not be imported, nothing was known of the other packages.
        is_uncovered = not was_sound and fault.package != "torch"
        if not is_excused and not is_uncovered:
            raise AttemptError(fault.finding.message, [fault.package or ""])
    changed = {
        name for name, new in after.packages.items() if _differs(before.packages.get(name), new)
    }
    wanted = dict(_imports(after, changed | (before.packages.keys() - after.packages.keys())))
    outcomes = run_imports(after.python.executable or "", list(wanted), environments[1], progress)
    failed = [each for each, outcome in outcomes.items() if outcome.status != 0]
    at_fault = {fault.package for fault in after.faults}
    unexplained = [each for each in failed if wanted[each] not in at_fault]
    earlier = run_imports(before.python.executable or "", unexplained, environments[0], progress)
    for each in unexplained:
        is_not_mended = wanted[each] in mended and not _is_unrelated(outcomes[each], earlier[each])
        if earlier[each].status == 0 or is_not_mended:
            reason = f"`import {each.name}` fails: {outcomes[each].last_words}"
            raise AttemptError(reason, [wanted[each]], outcomes[each].output)
    return not failed


def _is_the_systems(fault: Fault) -> bool:
    """A library such as FFmpeg, which no other release of a package would bring."""
    finding = fault.finding
    of_torch = any(
        names.is_torch(w) or names.is_nvidia(w) for w in finding.message.split("`")[3::2]
    )
    return finding.code == "library-not-found" and not needs_other_versions(fault) and not of_torch


def _is_unrelated(now: Outcome, earlier: Outcome) -> bool:
    """It lacks a Python package, and lacked the same one before."""
    return now.last_words == earlier.last_words and now.last_words.startswith("ModuleNotFoundError")


def _differs(old: Distribution | None, new: Distribution) -> bool:
    return not old or (old.version, old.read("RECORD")) != (new.version, new.read("RECORD"))


def _imports(survey: Survey, changed: Collection[str]) -> Iterator[tuple[Import, str]]:
    """Of each package with code for torch, and of each that depends on one that has changed."""
    yield Import("torch"), "torch"
    compiled = set()
    for target in filter(uses_torch, survey.targets):
        owner, wanted = survey.owner(target.path), import_for(target.path, survey.python, False)
        if owner and wanted:
            compiled.add(owner)
            yield wanted, owner
    for name in survey.depending_on(changed):
        package = survey.packages.get(name)
        if package and name not in compiled and (module := _main_module(package)):
            yield Import(module), name


def _main_module(package: Distribution) -> str | None:
    files = (name_in(package, path) for path in package.files() if path.endswith(".py"))
    tops = {f.removesuffix("/__init__.py").removesuffix(".py") for f in files}
    modules = sorted(top for top in tops if top.isidentifier() and top not in _NOT_ITS_CODE)
    own = package.name.replace("-", "_")
    return own if own in modules else next((m for m in modules if not m.startswith("_")), None)
