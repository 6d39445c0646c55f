"""The package that a file came from, and that package's licence texts."""

import functools
import json
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from torchlink.libtorch.installs.install import Install
from torchlink.packages.distributions import Distribution, owner
from torchlink.packages.python import names_in, text_of

_LICENCE = re.compile(r"licen[cs]e|copying|notice|third.?party.?(?:notices|programs)", re.I)
_CODE = (".py", ".pyi", ".h", ".so", ".json")
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/]|\\u[0-9a-f]{4})*"'
_MAX_RECORD = 1 << 27
_DEBIAN_RECORDS, _DEBIAN_DOCUMENTS = "/var/lib/dpkg/info", "/usr/share/doc"


class Package(NamedTuple):
    """Whatever installed a file."""

    name: str
    version: str
    texts: dict[str, str]
    """The path of each licence text, by the name that its copy gets."""

    @property
    def label(self) -> str:
        """`torch 2.13.0+cpu`."""
        return f"{self.name} {self.version}".strip()


class Owners:
    """Asks conda, pip and Debian in turn, and reads the records of each once."""

    def __init__(self, torch: Install | None) -> None:
        self._torch = torch
        self._text = functools.cache(lambda path: text_of(path, _MAX_RECORD))
        self._by_pip: dict[str, Package] = {}

    def of(self, path: str) -> Package | None:
        """None for a file that no package manager knows, such as the user's own."""
        real = os.path.realpath(path)
        found = self._conda(real) or self._pip(path) or self._pip(real)
        return found or self._libtorch(path) or self._debian(real)

    def _conda(self, path: str) -> Package | None:
        for prefix in _parents(path):
            entry = json.dumps(os.path.relpath(path, prefix).replace(os.sep, "/"))
            records = os.path.join(prefix, "conda-meta")
            for name in names_in(records):
                text = self._text(os.path.join(records, name)) if name.endswith(".json") else ""
                if entry in text:
                    package, version, *_ = *name.rsplit("-", 2), ""
                    return Package(package, version, _conda_texts(prefix, text))
        return None

    def _pip(self, path: str) -> Package | None:
        if not (distribution := owner(path)):
            return None
        if distribution.info not in self._by_pip:
            self._by_pip[distribution.info] = _with_texts(distribution)
        return self._by_pip[distribution.info]

    def _libtorch(self, path: str) -> Package | None:
        torch = self._torch
        if not torch or os.path.dirname(path) != torch.lib_dir:
            return None
        paths = {name: os.path.join(torch.root, name) for name in names_in(torch.root)}
        texts = {n: p for n, p in paths.items() if _LICENCE.match(n) and os.path.isfile(p)}
        return Package("libtorch", torch.version or "", texts)

    def _debian(self, path: str) -> Package | None:
        lines = (f"\n{path}\n", f"\n{path.removeprefix('/usr')}\n")
        for name in names_in(_DEBIAN_RECORDS) if path.startswith(("/usr/lib", "/lib")) else ():
            text = self._text(f"{_DEBIAN_RECORDS}/{name}") if name.endswith(".list") else ""
            if any(line in text for line in lines):
                package = name.removesuffix(".list").partition(":")[0]
                copyright_ = f"{_DEBIAN_DOCUMENTS}/{package}/copyright"
                texts = {"copyright": copyright_} if os.path.isfile(copyright_) else {}
                return Package(package, "", texts)
        return None


def _conda_texts(prefix: str, record: str) -> dict[str, str]:
    """conda leaves them in its package cache. A few packages install theirs."""
    cache = re.search(rf'"extracted_package_dir":\s*({_STRING})', record)
    texts = _under(f"{json.loads(cache[1])}/info/licenses") if cache else {}
    for name in re.findall(r'"share/licenses/([\w+./-]+)"', record):
        if os.path.isfile(path := os.path.join(prefix, "share", "licenses", name)):
            texts.setdefault(name, path)
    return texts


def _with_texts(distribution: Distribution) -> Package:
    inside = (p for p in distribution.files() if not p.endswith(_CODE) and ".." not in p)
    named = (p for p in inside if _LICENCE.match(os.path.basename(p)) and os.path.isfile(p))
    texts = {
        os.path.relpath(p, distribution.site).replace(os.sep, "/").partition("/")[2]: p
        for p in named
        if not p.startswith(os.path.join(distribution.info, "licenses"))
    }
    texts |= _under(os.path.join(distribution.info, "licenses"))
    return Package(distribution.name, distribution.version, {n: p for n, p in texts.items() if n})


def _under(folder: str) -> dict[str, str]:
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {os.path.relpath(p, folder).replace(os.sep, "/"): p for p in paths if os.path.isfile(p)}


def _parents(path: str) -> Iterator[str]:
    while (parent := os.path.dirname(path)) != path:
        yield parent
        path = parent
