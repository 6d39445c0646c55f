"""The public results of `check` and `explain`: frozen dataclasses with the keys of the JSON.

The commands work with the named tuples of `findings`, because importing `dataclasses` and making
these classes would add a quarter to the time of the `check` command.
"""

from dataclasses import dataclass, field

from torchlink.diagnose import findings as inner
from torchlink.diagnose.findings import Confidence, Severity


@dataclass(frozen=True)
class Fix:
    """One way out: what to do, and the command that does it, if there is one."""

    summary: str
    command: tuple[str, ...] | None


@dataclass(frozen=True)
class Finding:
    """One fault, however many symbols it breaks."""

    code: str
    severity: Severity
    confidence: Confidence
    alternatives: tuple[str, ...]
    target: str | None
    message: str
    evidence: tuple[str, ...]
    fixes: tuple[Fix, ...]


@dataclass(frozen=True)
class Library:
    """One library of a target's closure. `path` is None when it is missing or assumed."""

    name: str
    path: str | None
    needed_by: str | None
    found_by: str | None


@dataclass(frozen=True)
class Target:
    """What was learnt of one file."""

    path: str
    libraries: tuple[Library, ...]
    torch_releases: tuple[str, ...] | None
    unchecked: tuple[str, ...]
    stable_since: str | None
    imported: bool | None = None


@dataclass(frozen=True)
class Forecast:
    """Of a check against a release. Each target is then a distribution."""

    torch: str
    releases: tuple[str, ...]
    newest_fitting: str | None


@dataclass(frozen=True)
class Report:
    """The findings, most important first, and the files that were looked at."""

    findings: tuple[Finding, ...]
    targets: tuple[Target, ...]
    environment: str | None = field(default=None, kw_only=True)
    """The Python environment that was checked."""
    warnings: tuple[str, ...] = field(default=(), kw_only=True)
    forecast: Forecast | None = field(default=None, kw_only=True)
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    """On what is not a fault, such as NVIDIA's wheels on a machine without a GPU."""

    @property
    def ok(self) -> bool:
        """Whether no finding is an error, and no real import failed."""
        imported = all(target.imported is not False for target in self.targets)
        return imported and all(finding.severity != "error" for finding in self.findings)


@dataclass(frozen=True)
class Explanation(Report):
    """A report on a log."""

    notes: tuple[str, ...] = field()
    """On errors that have none of the causes, such as running out of memory."""
    differences: tuple[str, ...]
    """Those between the failing build's commands and the working one's that matter."""


def report(made: inner.Report) -> Report:
    """The result of `check`."""
    findings, targets = tuple(map(_finding, made.findings)), tuple(map(_target, made.targets))
    forecast = Forecast(*made.forecast) if made.forecast else None
    return Report(
        findings,
        targets,
        environment=made.environment,
        warnings=made.warnings,
        forecast=forecast,
        notes=made.notes,
    )


def explanation(made: inner.Report) -> Explanation:
    """The result of `explain`."""
    return Explanation(**vars(report(made)), differences=made.differences)


def _finding(made: inner.Finding) -> Finding:
    return Finding(**{**made._asdict(), "fixes": tuple(Fix(*fix) for fix in made.fixes)})


def _target(made: inner.Target) -> Target:
    libraries = tuple(Library(*library) for library in made.libraries)
    return Target(**{**made._asdict(), "libraries": libraries})
