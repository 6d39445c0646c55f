"""A report in its final words. `results` turns these into the public classes."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]
Confidence = Literal["certain", "likely", "possible"]


class Fix(NamedTuple):
    """One way out. The text output prints `summary: command`."""

    summary: str
    command: tuple[str, ...] | None = None


class Finding(NamedTuple):
    """One fault, however many symbols it breaks."""

    code: str
    message: str
    target: str | None = None
    evidence: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    severity: Severity = "error"
    confidence: Confidence = "certain"
    alternatives: tuple[str, ...] = ()


class Library(NamedTuple):
    """One library of a target's closure. `path` is None when it is missing or assumed."""

    name: str
    path: str | None
    needed_by: str | None = None
    found_by: str | None = None


class Target(NamedTuple):
    """What was learnt of one file."""

    path: str
    libraries: tuple[Library, ...] = ()
    torch_releases: tuple[str, ...] | None = None
    unchecked: tuple[str, ...] = ()
    stable_since: str | None = None
    """If it uses only torch's stable C interface: the first release with which it loads."""
    imported: bool | None = None
    """Whether its package could really be imported. None unless `--import` tried."""


class Forecast(NamedTuple):
    """With it, each target is a distribution, and has the releases that it fits."""

    torch: str
    """The build that was judged."""
    releases: tuple[str, ...]
    """The indexed releases for the user's Python, oldest first."""
    newest_fitting: str | None
    """The newest of them that every target fits."""


class Report(NamedTuple):
    """The findings, most important first, and the files that were looked at."""

    findings: tuple[Finding, ...] = ()
    targets: tuple[Target, ...] = ()
    notes: tuple[str, ...] = ()
    """What is not a fault: wasted space, or a log's errors that have none of the causes."""
    differences: tuple[str, ...] = ()
    """Of a log: those between the failing build's commands and the working one's."""
    environment: str | None = None
    """The Python environment whose torch was imported, or else that torch's folder."""
    warnings: tuple[str, ...] = ()
    """On the check itself, not on a file."""
    forecast: Forecast | None = None

    @property
    def ok(self) -> bool:
        """Whether no finding is an error, and no real import failed."""
        imported = all(target.imported is not False for target in self.targets)
        return imported and all(finding.severity != "error" for finding in self.findings)
