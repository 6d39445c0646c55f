"""Installed Python distributions: their files, and the versions that they ask for.

importlib.metadata takes longer to import than `check` takes to run, so the two fields that every
check needs are read here directly.
"""

import functools
import os
import re
from collections.abc import Iterable

from torchlink.base.errors import FileError
from torchlink.formats.binary import Bytes
from torchlink.formats.files import map_file
from torchlink.packages.python import names_in, text_of
from torchlink.packages.requirements import Requirement, canonical, requirements_in

_MAX_RECORD = 1 << 27


class Distribution:
    """One `*.dist-info` or `*.egg-info` folder."""

    def __init__(self, site: str, folder: str) -> None:
        self.site = site
        self.info = os.path.join(site, folder)
        name, _, rest = folder.rpartition(".")[0].partition("-")
        self.name, self.version = canonical(name), rest.partition("-")[0]

    @property
    def by_conda(self) -> bool:
        """Whether conda installed it, as opposed to pip."""
        return self.read("INSTALLER").strip() == "conda"

    @property
    def is_editable(self) -> bool:
        """Whether it was installed with `--editable`, so that its files lie in its project."""
        return bool(re.search(r'"editable":\s*true', self.read("direct_url.json")))

    @property
    def project(self) -> str:
        """For one that is used where it was built: the folder that pip installs from."""
        return os.path.dirname(self.site) if os.path.basename(self.site) == "src" else self.site

    def read(self, name: str) -> str:
        """One of its metadata files; empty if there is none."""
        return text_of(os.path.join(self.info, name), _MAX_RECORD)

    @functools.cached_property
    def _record(self) -> Bytes:
        try:
            return map_file(os.path.join(self.info, "RECORD"))
        except FileError:
            return b""

    def files(self) -> list[str]:
        """The path of every file that it installed."""
        return list(self._files)

    def may_have(self, name: str) -> bool:
        """False only if none of its files has this name: a quick way to skip listing them."""
        return self._record.find(os.fsencode(name)) >= 0

    @functools.cached_property
    def _files(self) -> list[str]:
        return self._find_files()

    def _find_files(self) -> list[str]:
        import csv

        lines = (line for line in self.read("RECORD").splitlines() if ".pyc," not in line)
        site = os.path.join(self.site, "")  # joining each path would take most of the time
        try:
            names = (row[0].lstrip("/") for row in csv.reader(lines) if row)
            return [site + name.replace("/", os.sep) for name in names]
        except csv.Error:
            return []

    def recorded_size(self, path: str) -> str | None:
        """The size that `RECORD` gives for a file, which may be empty; None if it is not listed."""
        record = self._record
        name = os.fsencode(path.removeprefix(self.site + os.sep).replace(os.sep, "/"))
        # From the end: in torch's, the libraries come after 9,000 headers.
        for entry in (name + b",", b'"' + name + b'",'):
            start = 0 if record[: len(entry)] == entry else record.rfind(b"\n" + entry) + 1 or -1
            if start >= 0:
                line = record[start : start + len(entry) + 200].splitlines()[0]
                return os.fsdecode(line.rpartition(b",")[2])
        return None

    @functools.cached_property
    def requirements(self) -> list[Requirement]:
        """All that it declares, for any machine and any extra."""
        return requirements_in(self.read("METADATA"))


def distributions(sites: Iterable[str]) -> list[Distribution]:
    """Every distribution in these folders."""
    return [
        Distribution(site, name)
        for site in sites
        for name in names_in(site)
        if name.endswith(".dist-info")
    ]


def package_of(path: str) -> str | None:
    """The installed package whose folder holds a file, by its path alone, as a log gives it."""
    in_site = r"-packages[/\\]+(?:([A-Za-z]\w{0,99})-[^/\\]{1,99}\.egg|([A-Za-z]\w{0,99}))[/\\]"
    match = re.search(in_site, path)
    return match[1] or match[2] if match else None


def owner(path: str) -> Distribution | None:
    """The distribution that installed a file."""
    path = folder = os.path.abspath(path)
    for _ in range(12):
        folder, top = os.path.split(folder)
        if os.path.isfile(os.path.join(folder, "__init__.py")):
            continue
        if candidates := distributions([folder]):
            candidates.sort(key=lambda distribution: distribution.name != canonical(top))
            return next((d for d in candidates if d.recorded_size(path) is not None), None)
    return None
