"""What the readers of every format add to."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement
from packaging.requirements import Requirement as Parsed
from packaging.specifiers import SpecifierSet

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.text import named, printable, without_credentials
from torchlink.packages.requirements import Machine, Requirement, canonical
from torchlink.packages.versions import parse_version
from torchlink.resolver.need import Need, applies, need_of
from torchlink.resolver.settings import Settings

_PLACE = re.compile(r"\.|file:|[\w+]+://|[^\s;@<>=]*[\\/]|\S+\.(?:whl|zip|tar\.gz)(?:$|[\s;\[])")
_TORCH_WHEEL = re.compile(r"(?:^|[\\/])torch-(\d[\w.+]*)-[\w.-]+\.whl")
_LOGIN_WITHOUT_SECRET = re.compile(r"://(?:(?:[^/@:]*:)?\$\{\w+\}:?|(?<=ssh://)[\w.-]+)@")
_QUERY = re.compile(r"\?[^\s#]*")
_QUERY_WITHOUT_SECRET = re.compile(r"\?(?:[\w-]+=\$\{\w+\}&?)+")
_LISTS = (".txt", ".in", ".toml", ".lock", ".yml", ".yaml")


class Collected(ABC):
    """Everything that was read."""

    def __init__(self, settings: Settings, machine: Machine, environment: Environment) -> None:
        self.needs: list[Need] = []
        self.constraints: list[Need] = []
        self.locked: set[str] = set()
        """The names that only a lock file lists, among its hundreds."""
        self.options: list[str] = []
        """The index options of the files, for the output to repeat. They hold no credentials."""
        self.verbatim: list[str] = []
        """Lines for what comes from a URL or a path. They are not read, but the plan keeps them."""
        self.not_judged: list[str] = []
        """What the plan leaves out."""
        self.settings, self.machine, self._environment = settings, machine, environment

    @abstractmethod
    def add_file(self, path: str, constraint: bool = False) -> None:
        """A file of any format."""

    def add(self, text: str, where: str, constraint: bool = False) -> None:
        """One requirement. `where` says where it stands, for an error."""
        written, text = text, self.expanded(text)
        if not where and text.endswith(_LISTS) and os.path.isfile(text):
            raise FileError(text, "is a file; put -r before it")
        if _PLACE.match(text):
            place, *marker = re.split(r";\s|\s;", text, maxsplit=1)
            if self.holds("".join(marker).strip()):
                self._add_place(place, written, constraint)
            return
        try:
            requirement = Parsed(text)
        except InvalidRequirement as error:
            shown = without_credentials(written)[:200]
            raise TorchlinkError(
                f"{where}`{shown}` is not a requirement, such as `name>=1.2`"
            ) from error
        if not applies(requirement, self.machine):
            return
        if requirement.url:
            self._add_place(requirement.url, written, constraint)
        else:
            (self.constraints if constraint else self.needs).append(need_of(requirement))

    def add_locked(self, name: str, version: str, path: str, extras: Iterable[str] = ()) -> None:
        """An entry of a lock file."""
        self.add(f"{with_extras(name, extras)}=={version}", f"{path}: ")
        self.locked.add(canonical(name))

    def add_verbatim(self, line: str) -> None:
        """A line of a requirements file, before its variables are expanded."""
        if (shown := repeatable(line)) not in self.verbatim:
            self.verbatim.append(shown)

    def leave_out(self, kind: str, names: Iterable[str], owner: str) -> None:
        """Name the extras or groups that a plain install does not take."""
        if names := sorted(names):
            plural = "s" if names[1:] else ""
            self.not_judged.append(f"the {kind}{plural} {named(names, 12)} of {owner}")

    def holds(self, marker: str) -> bool:
        """Whether a marker is true on the user's machine. An empty one is."""
        return Requirement("", "", marker).applies(self.machine)

    def expanded(self, text: str) -> str:
        """With the value of each `${VARIABLE}`."""
        return re.sub(r"\$\{([A-Z0-9_]+)\}", lambda m: self._environment.get(m[1]) or m[0], text)

    def _add_place(self, place: str, written: str, constraint: bool) -> None:
        """A wheel of torch says in its name which torch the rest must fit."""
        wheel = _TORCH_WHEEL.search(unquote(place))
        if wheel and parse_version(wheel[1]):
            self.needs.append(Need("torch", SpecifierSet(f"=={wheel[1]}")))
        if constraint:
            self.not_judged.append(f"the constraint {without_credentials(written)}")
        else:
            self.add_verbatim(written)


def with_extras(name: str, extras: Iterable[str]) -> str:
    """`name[extra]`."""
    return Need(name, extras=frozenset(extras)).with_extras


def repeatable(text: str) -> str:
    """Text with an address, as the plan may print it: a variable stays, and a password goes."""
    safe_login = _LOGIN_WITHOUT_SECRET.search(text)
    # `without_credentials` drops all that follows a `?`, a fragment and a marker included.
    rest = text.replace(safe_login[0], "://", 1) if safe_login else text
    rest = without_credentials(rest.replace("?", "\0"), "").replace("\0", "?")
    if "://" in rest:
        rest = _QUERY.sub(lambda m: m[0] if _QUERY_WITHOUT_SECRET.fullmatch(m[0]) else "", rest)
    return printable(rest.replace("://", safe_login[0], 1) if safe_login else rest)
