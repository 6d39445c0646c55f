"""`explain`: from a log to findings."""

from collections.abc import Iterable

from torchlink.base.environment import Environment
from torchlink.base.grouping import grouped
from torchlink.base.text import file_name, named
from torchlink.diagnose.advice.checking import to_be_sure
from torchlink.diagnose.causes import torch_version_mismatch
from torchlink.diagnose.classify.facts import judge
from torchlink.diagnose.classify.link_order import judge_order
from torchlink.diagnose.classify.messages.remarks import LOOK_ALIKES
from torchlink.diagnose.diagnosis import Diagnosis, findings, surest
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.evidence.missing import Operators
from torchlink.diagnose.evidence.sources import LogText
from torchlink.diagnose.explain.against import compare, with_differences
from torchlink.diagnose.explain.here import check_files, check_packages, is_guess, misses_a_part
from torchlink.diagnose.explain.messages import judge_messages, wordings
from torchlink.diagnose.explain.root_facts import root_facts
from torchlink.diagnose.findings import Report
from torchlink.formats.text import pieces
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.locate import torch_at
from torchlink.libtorch.known.table import known as known_package
from torchlink.loader.facts import LoadFact, MissingSymbol
from torchlink.logs.facts import Log
from torchlink.logs.harmless import without_warnings
from torchlink.logs.read import clean_log, read_clean, read_excerpt, read_log
from torchlink.packages.distributions import package_of

_PER_PACKAGE = ("torch-version-mismatch", "cxx11-abi-mismatch")
_SEQUELS = ("swallowed-import", "torch-version-mismatch", "built-without-gpu")
"""What a log makes of a package whose extension did not load, for whatever reason."""
_MOST_FILES = 20
"""Of the files that a log shows failing, and of its unknown operators, this many are judged."""


def explain_pieces(
    text: Iterable[str], against: Iterable[str] | None, torch: str | None, environment: Environment
) -> Report:
    """`explain`, for logs of any length."""
    install, known = torch_at(torch, environment) if torch else None, wordings()
    clean, levels = clean_log(text, known)
    log = read_clean(clean, levels, known)
    differences = [] if against is None else compare(log, read_log(against, known))
    differing = tuple(difference.text for difference in differences)
    checked, log = check_files(log, install, environment)
    clues = log.clues
    platform = clues.platform or (install.platform if install else "linux")
    context = Context(
        environment, platform, None, install, clues.torch_version, in_python=clues.python, log=log
    )
    found, notes = _judge_text(log, context, retold=not checked)
    found = _errors_first(found, clean, context)
    if not checked and (any(map(is_guess, found)) or context.shows("hidden-reason")):
        checked = check_packages(clean, log, install, environment)
    if checked:
        others = findings(other for other in found if not _answered(other, checked))
        ordered = sorted((*checked.findings, *others), key=lambda f: f.severity != "error")
        return checked._replace(findings=tuple(ordered), differences=differing)
    return Report(
        findings(with_differences(found, differences, context)), (), tuple(notes), differing
    )


def _judge_text(log: Log, context: Context, retold: bool) -> tuple[list[Diagnosis], list[str]]:
    """By its whole messages; with `retold`, a short text that has none is read for pieces."""
    found, notes = _judge_by_weight(log, context)
    context = context._replace(log=log)
    if retold and log.excerpt and not (found or log.operators or context.shows(*LOOK_ALIKES)):
        found = [d.doubted() for d in _judge(read_excerpt(log, wordings()), context)[0]]
        notes = [] if found else notes
    if any(d.is_error and d.code != "swallowed-import" for d in found):
        found = [d for d in found if d.code != "swallowed-import"]  # the log has the reason
    return found, notes


def _errors_first(found: list[Diagnosis], text: str, context: Context) -> list[Diagnosis]:
    """What only a warning shows is a warning, where the log goes on to fail for another reason."""
    assert context.log
    levels, retold = context.log.levels, any(d.context.clues.retold for d in found)
    if not (retold or found[1:]) or not (rest := without_warnings(text, levels)):
        return found
    others = _judge_text(read_clean(rest, levels, wordings()), context, retold)[0]
    codes = {d.code for d in others if d.is_error} & {d.code for d in found}
    if not codes and not retold:
        return found
    note = "the log only warns of this, and then fails for another reason"
    return [d if d.code in codes or not d.is_error else d.warning_if().noting(note) for d in found]


def _answered(found: Diagnosis, checked: Report) -> bool:
    """Whether `check` has told the same fault, or the one that lies behind it."""
    told = {finding.code for finding in checked.findings}
    packages = {package_of(finding.target or "") for finding in checked.findings}
    if found.target and package_of(found.target) not in packages | {None}:
        return False
    if found.code in told:
        return True
    if found.code == "missing-custom-op" and (log := found.context.log) and log.operators:
        return any(_serves(package, log.operators[0].name) for package in packages)
    return not checked.ok and found.code in _SEQUELS and not found.subject


def diagnose_text(text: str, torch: Install, environment: Environment) -> list[Diagnosis]:
    """The causes in what a failed import printed on this machine."""
    if not text.strip():
        return []
    log = read_log(pieces(text), wordings())
    context = Context(environment, torch.platform, None, torch, python=torch.python, in_python=True)
    return _judge_by_weight(log, context)[0]


def _judge_by_weight(log: Log, context: Context) -> tuple[list[Diagnosis], list[str]]:
    """A failed load that the program only warned of is a warning, until an operator is missed."""
    if not log.warned or misses_a_part(log):
        return _judge(log, context)

    def part(warned: bool) -> Log:
        return log._replace(
            facts=tuple(f for f in log.facts if (f in log.warned) == warned),
            symptoms=tuple(s for s in log.symptoms if (s in log.warned) == warned),
        )

    (errors, notes), (warnings, more) = _judge(part(False), context), _judge(part(True), context)
    note = "the program only warned of this, and went on without that part"
    told = {error.code for error in errors}
    warnings = [found.warning_if().noting(note) for found in warnings if found.code not in told]
    return [*errors, *warnings], [*notes, *more]


def _judge(log: Log, context: Context) -> tuple[list[Diagnosis], list[str]]:
    context = context._replace(log=log)
    found, notes = judge_messages(log, context)
    found = _one_for_each_cause([*found, *_judge_facts(root_facts(log), context)])
    if log.operators and not any(_stops(d, log.operators[0].name) for d in found):
        found += _judge_operators(log, context)
        if not found:
            reasons = "the code is for another release, or TorchScript does not support that call"
            notes.append(f"this torch has no `{log.operators[0].name}`: {reasons}")
    return found, notes


def _stops(found: Diagnosis, operator: str) -> bool:
    """Whether the fault may have kept the operator's library from loading."""
    if not found.is_error or found.cause.group == "Compiling":
        return False
    return _serves(package_of(found.target or ""), operator)


def _serves(package: str | None, operator: str) -> bool:
    """Whether the operator may need that package's files."""
    namespace = operator.partition("::")[0]
    if package in (None, "torch", "nvidia"):
        return True
    return package in namespace or namespace.strip("_") in package or namespace.startswith("_")


def _judge_operators(log: Log, context: Context) -> list[Diagnosis]:
    """Where a package misses its own operators, importing it is not the cure."""
    from torchlink.diagnose.classify.operators import judge_operators

    first = log.operators[0].name
    package = first.partition("::")[0]
    its_own = log.clues.package == package or log.clues.own_operators
    if its_own and known_package(package).missed_operator:
        return [torch_version_mismatch.unloaded_package(context, package, Operators([first], ()))]
    found = _one_for_each_cause(judge_operators(log.operators[:_MOST_FILES], context))
    if not found and log.clues.saved_model:
        return [torch_version_mismatch.foreign_model(context, first)]
    return found


def _judge_facts(facts: list[LoadFact], context: Context) -> list[Diagnosis]:
    unresolved = [f for f in facts if isinstance(f, MissingSymbol) and f.stage == "link"]
    if order := judge_order(unresolved, context):
        return [order, *judge([f for f in facts if f not in unresolved], LogText(context))]

    def loaded_file(fact: LoadFact) -> str | None:
        return None if getattr(fact, "stage", "") == "link" else getattr(fact, "needed_by", None)

    return [
        _with_doubt(found)
        for path, group in list(grouped(facts, loaded_file).items())[:_MOST_FILES]
        for found in judge(
            group, LogText(context._replace(target=None if path == "torch" else path))
        )
    ]


def _with_doubt(found: Diagnosis) -> Diagnosis:
    """A version in a log does not say which build of it was loaded, nor that it was alone."""
    context = found.context
    if context.torch or found.code not in ("cxx11-abi-mismatch", "torch-version-mismatch"):
        return found
    if not (context.in_python and context.clues.standalone):
        return found.doubted()
    note = "the log also names a separate libtorch; a process gets only the copy loaded first"
    found = found if found.alternatives else to_be_sure(found)
    return found.noting(note).doubted("duplicate-libtorch")


def _one_for_each_cause(diagnoses: list[Diagnosis]) -> list[Diagnosis]:
    """A cause that shows in several messages or files is told once, where it is surest."""

    def cure(found: Diagnosis) -> object:
        """Each missing library or header has a cure of its own, and so has each package."""
        each = found.code in ("library-not-found", "missing-header")
        package = package_of(found.target or "") if found.code in _PER_PACKAGE else None
        return found.code, found.concerns if each else (), package if several else None

    packages = {package_of(found.target or "") for found in diagnoses} - {None}
    several = len(packages) > 1
    told = []
    for group in grouped(diagnoses, cure).values():
        first = surest(group)
        others = [file_name(d.target) for d in group if d.target and d.target != first.target]
        told.append(first.noting(f"it also stops {named(others)}") if others else first)
    return told
