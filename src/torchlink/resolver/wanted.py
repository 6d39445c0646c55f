"""What the user asks for: arguments, and files of any format that `inputs` reads."""

import os
import tomllib
from collections.abc import Callable

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.text import server_of
from torchlink.logs.clean import without_colour
from torchlink.packages.list_formats import format_of
from torchlink.packages.requirements import Machine
from torchlink.resolver.inputs import (
    conda,
    poetry_lock,
    poetry_project,
    pylock,
    pyproject,
    requirements,
    uv_lock,
)
from torchlink.resolver.inputs.collected import Collected
from torchlink.resolver.inputs.project_files import Table, tool
from torchlink.resolver.need import Need, applies, need_of
from torchlink.resolver.settings import Settings, read_text

__all__ = ["Need", "Wanted", "applies", "need_of"]


class Wanted(Collected):
    """Everything that was read. A file's index options change `settings`, as they do for pip."""

    def __init__(self, settings: Settings, machine: Machine, environment: Environment) -> None:
        super().__init__(settings, machine, environment)
        self._read: set[tuple[str, bool]] = set()

    def add_file(self, path: str, constraint: bool = False) -> None:
        """A file of any format, which its content tells. One that includes itself is read once."""
        if "://" in path:
            raise TorchlinkError(
                f"a file at {server_of(path)} is not on this machine; download it first"
            )
        if (key := (os.path.realpath(path), constraint)) in self._read:
            return
        self._read.add(key)
        kind = format_of(text := without_colour(read_text(path)))
        if kind == "requirements":
            requirements.read(self, text, path, constraint)
        elif constraint:
            raise FileError(path, "is not a requirements file, as a constraints file must be")
        elif kind == "environment.yml":
            conda.read_environment(self, text, path)
        elif kind == "conda list":
            conda.read_list(self, text, path)
        else:
            self._add_toml(text, path)

    def _add_toml(self, text: str, path: str) -> None:
        try:
            table = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise FileError(path, f"is not valid TOML: {error}") from error
        kind = "pyproject.toml"
        try:
            kind, read = _reader_of(table, path)
            read(self, table, path)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise FileError(path, f"is not a well-formed {kind}") from error


def _reader_of(table: Table, path: str) -> tuple[str, Callable[[Collected, Table, str], None]]:
    if "lock-version" in table:
        return "pylock.toml", pylock.read
    if "content-hash" in table.get("metadata", ()):
        return "poetry.lock", poetry_lock.read
    if "package" in table and "version" in table:
        return "uv.lock", uv_lock.read
    if tool(table, "poetry"):
        return "pyproject.toml", poetry_project.read
    if "project" in table or "dependency-groups" in table:
        return "pyproject.toml", pyproject.read
    kinds = "pyproject.toml with dependencies, uv.lock, poetry.lock or pylock.toml"
    raise FileError(path, f"is not a {kinds}")
