"""Versions and specifiers, as `packaging` reads them.

Each function imports it itself, so that a `check` with no versions to compare does without it.
"""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from packaging.version import Version


@functools.lru_cache(maxsize=1024)
def parse_version(text: str | None) -> "Version | None":
    """None for text that is not a version."""
    from packaging.version import InvalidVersion, Version

    try:
        return Version(text or "")
    except InvalidVersion:
        return None


def public_version(text: str) -> str:
    """The version without its local part: `2.13.0` for `2.13.0+cpu`."""
    version = parse_version(text)
    return version.public if version else text


def meets(version: str, specifier: str) -> bool:
    """Whether pip would keep this installed version. What cannot be read rules nothing out."""
    # torch pins NVIDIA's packages in these two forms, which every healthy `check` compares.
    if specifier in ("", f"=={version}", f"=={version}.*"):
        return True
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    parsed = parse_version(version)
    try:
        return not parsed or SpecifierSet(specifier).contains(parsed, prereleases=True)
    except InvalidSpecifier:
        return True


def only_version(specifier: str) -> "Version | None":
    """The one version that a specifier such as `==2.5.1` admits, if it admits just one."""
    return parse_version(specifier.lstrip("=")) if specifier.startswith("==") else None
