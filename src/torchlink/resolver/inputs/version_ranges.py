"""Poetry's and conda's ways to write a range of versions, as pip's specifiers."""

import re
from collections.abc import Iterable

from packaging.specifiers import SpecifierSet
from packaging.version import Version

_CLAUSE = re.compile(r"(\^|~=?|[<>!=]=|[<>=]|)\s*v?([\w.*+!-]+)")


def from_poetry(text: str) -> list[SpecifierSet]:
    """One specifier for each alternative. Raises `ValueError` for text that is not a range."""
    return [_specifier(_poetry(*clause) for clause in part) for part in _alternatives(text)]


def from_conda(text: str) -> list[SpecifierSet]:
    """The same. In conda, `=1.2` takes every 1.2.x."""
    return [_specifier(_conda(*clause) for clause in part) for part in _alternatives(text)]


def as_one(alternatives: list[SpecifierSet]) -> SpecifierSet:
    """pip has no `or`. The alternative for the newest versions is within what the user allows."""

    def start(specifier: SpecifierSet) -> Version:
        lower = (s.version for s in specifier if s.operator in (">", ">=", "==", "~="))
        return max((Version(v.removesuffix(".*")) for v in lower), default=Version("0"))

    return max(alternatives, key=start)


def _alternatives(text: str) -> list[list[tuple[str, str]]]:
    if re.sub(r"[\s,|]", "", _CLAUSE.sub("", text)):
        raise ValueError(text)
    return [_CLAUSE.findall(part) for part in re.split(r"\|\|?", text)]


def _specifier(clauses: Iterable[str]) -> SpecifierSet:
    return SpecifierSet(",".join(clauses))


def _poetry(operator: str, version: str) -> str:
    if operator not in ("^", "~"):
        return _plain(operator, version)
    version = version.removesuffix(".*")
    release = Version(version).release
    last = len(release) - 1
    first_not_zero = next((at for at, number in enumerate(release) if number), last)
    moves = min(first_not_zero, 2) if operator == "^" else min(1, last)
    return f">={version},<{'.'.join(map(str, (*release[:moves], release[moves] + 1)))}"


def _conda(operator: str, version: str) -> str:
    if version != "*" and (operator == "=" or version.endswith("*")):
        stem = version.rstrip("*.")
        # A whole version stays exact, so that it counts as a pin.
        is_whole = "*" not in version and not re.fullmatch(r"\d+(?:\.\d+)?", stem)
        version = stem if is_whole else f"{stem}.*"
    return _plain(operator, version)


def _plain(operator: str, version: str) -> str:
    if version == "*":
        return ""
    if operator in ("", "=", "==", "!="):
        return f"{'!=' if operator == '!=' else '=='}{version}"
    return f"{operator}{version.removesuffix('.*')}"
