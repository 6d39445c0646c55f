"""What a distribution requires, on the machine for which it is installed."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from torchlink.base.environment import Platform
from torchlink.base.text import dotted
from torchlink.packages.versions import meets

_LINE = re.compile(r"^Requires-Dist: *([\w.-]+) *(?:\[[^\]]*\])?([^;\n]*);?(.*)", re.MULTILINE)
_SYSTEMS = {
    "linux": ("linux", "Linux", "posix"),
    "macos": ("darwin", "Darwin", "posix"),
    "windows": ("win32", "Windows", "nt"),
}
_CPU_NAMES = {
    ("macos", "aarch64"): "arm64",
    ("windows", "aarch64"): "ARM64",
    ("windows", "x86_64"): "AMD64",
}


class PythonBuild(tuple[int, ...]):
    """Major and minor, and equal to those alone. The rest matters only to an installer."""

    patch: int | None = None
    free_threaded = False

    @classmethod
    def of(cls, version: Iterable[int], patch: int | None, free_threaded: bool) -> "PythonBuild":
        """3.13.1t is `of((3, 13), 1, True)`."""
        build = cls(version)
        build.patch, build.free_threaded = patch, free_threaded
        return build


class Machine(NamedTuple):
    """What environment markers ask about. What is not known is taken to be as it is here."""

    platform: Platform
    cpu: str | None = None
    python: tuple[int, ...] = ()
    """Major and minor. To judge a `Requires-Python`, call `meets_requires_python`."""

    @property
    def patch(self) -> int | None:
        """The third number of its Python's version, where that is known."""
        return self.python.patch if isinstance(self.python, PythonBuild) else None

    @property
    def free_threaded(self) -> bool:
        """Whether its Python is one without the GIL."""
        return isinstance(self.python, PythonBuild) and self.python.free_threaded

    @property
    def full_python(self) -> str:
        """Such as `3.11.7`; `3.11` where the patch version is not known."""
        return dotted(self.python if self.patch is None else (*self.python, self.patch))

    def meets_requires_python(self, specifier: str) -> bool:
        """Whether a `Requires-Python` holds. What is not known rules nothing out."""
        patches = (0, 99) if self.patch is None else (self.patch,)
        versions = (dotted((*self.python[:2], patch)) for patch in patches)
        return not self.python or any(meets(version, specifier) for version in versions)

    @property
    def marker_values(self) -> dict[str, str]:
        """The variables of a marker, by name."""
        variables = ("sys_platform", "platform_system", "os_name")
        values = dict(zip(variables, _SYSTEMS[self.platform], strict=True))
        if self.cpu:
            values["platform_machine"] = _CPU_NAMES.get((self.platform, self.cpu), self.cpu)
        if self.python:
            values["python_version"] = ".".join(map(str, self.python[:2]))
            values["python_full_version"] = ".".join(map(str, (*self.python, self.patch or 0)[:3]))
        return values


class Requirement(NamedTuple):
    """One `Requires-Dist` line, cut into its parts. `packaging` reads a part once it is needed."""

    name: str
    specifier: str
    marker: str

    def applies(self, machine: Machine, extra: str = "") -> bool:
        """Whether an installer on that machine applies it."""
        if not self.marker:
            return True
        from packaging.markers import Marker

        try:
            return Marker(self.marker).evaluate({**machine.marker_values, "extra": extra})
        except (ValueError, KeyError):
            return False


def requirements_in(metadata: str) -> list[Requirement]:
    """The requirements in the text of a `METADATA` file. One that names a URL has no specifier."""
    return [
        Requirement(canonical(name), re.sub(r"[\s()]|@.*", "", specifier), marker.strip())
        for name, specifier, marker in _LINE.findall(metadata.partition("\n\n")[0])
    ]


def specifier_for(name: str, requirements: Iterable[Requirement], machine: Machine) -> str:
    """All that these requirements demand of one distribution, such as `>=2.4,<2.6`."""
    own = (r for r in requirements if r.name == name and r.specifier)
    return ",".join(dict.fromkeys(r.specifier for r in own if r.applies(machine)))


def canonical(name: str) -> str:
    """A distribution's name as indexes and installers compare it."""
    return re.sub(r"[-_.]+", "-", name).lower()
