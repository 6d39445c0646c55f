"""The plan: every file that may be shipped, and what is to become of it."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from torchlink.base.environment import Environment, Platform
from torchlink.base.errors import FileError
from torchlink.base.progress import Progress
from torchlink.edit.changes import Changes
from torchlink.formats.binary import Binary
from torchlink.formats.elf.reader import Elf
from torchlink.formats.files import read_binary
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.licences import Owners
from torchlink.packages.distributions import Distribution
from torchlink.ship.gpu import parts
from torchlink.ship.keep import BYTECODE, COMPILE, Keep
from torchlink.ship.options import Options
from torchlink.ship.runs import Run
from torchlink.slim.needs import Needs, Slimmed

_NAME_OF_CODE = re.compile(r"\.so|\.(dylib|dll|pyd|exe)$", re.I)


class Job(NamedTuple):
    """One call of a command."""

    options: Options
    environment: Environment
    scratch: str
    """A folder that lasts until the output is finished."""
    progress: Progress


class Reason(NamedTuple):
    """Why a file is left out, or made smaller."""

    text: str
    keep: str | None = None
    """The `--keep` that undoes it."""


class Code(NamedTuple):
    """A file that is loaded when the output runs."""

    label: str
    """How a message names it."""
    origin: Literal["own", "model", "torch", "other"]
    """Whose it is, which decides how to get one for an older system."""
    binary: Binary


@dataclass(eq=False)
class Entry:
    """One file."""

    path: str
    """In the output, with forward slashes."""
    source: str
    status: os.stat_result
    link: str | None = None
    """For another name of a file in the same folder: that file's name."""
    owner: str = ""
    """The distribution that installed it."""
    purpose: str = ""
    """Why it is there."""
    as_is: bool = False
    """No pass looks into it."""
    is_new: bool = False
    """It has no original; `source` and `status` are those of a file that it stands for."""
    is_command: bool = False
    """Its copy may be run, whatever the mode of the original."""
    reason: Reason | None = None
    removed: bool = False
    changes: Changes = field(default_factory=Changes)
    gpus: tuple[int, ...] | None = None
    """Only these GPUs' code stays in its copy."""
    write: Callable[[str], object] | None = None
    """Writes what takes its place to the given path."""
    built_for: tuple[Platform, str | None] = ("linux", "x86_64")
    """The output's platform and CPU. A binary for another is data."""

    @property
    def size(self) -> int:
        """The original's, in bytes."""
        return 0 if self.link or self.is_new else self.status.st_size

    @property
    def name(self) -> str:
        """The last part of its path."""
        return self.path.rpartition("/")[2]

    @property
    def is_executable(self) -> bool:
        """Whether its copy may be run."""
        return self.is_command or bool(self.status.st_mode & stat.S_IXUSR)

    def remove(self, reason: Reason) -> None:
        """Leave it out, unless an earlier rule has."""
        if not self.removed:
            self.reason, self.removed = reason, True

    def replace(self, reason: Reason, write: Callable[[str], object]) -> None:
        """Write something smaller in its place."""
        self.reason, self.write, self.removed, self.changes = reason, write, False, Changes()

    def binary(self) -> Binary | None:
        """The original, read, if it is a program or library that passes may change."""
        may_be_code = _NAME_OF_CODE.search(self.name) or self.is_executable
        if self.link or self.is_new or self.as_is or not may_be_code:
            return None
        try:
            binary = read_binary(self.source, self.built_for[1])
        except FileError:
            return None
        usable = (binary.platform, binary.machine) == self.built_for and binary.kind != "object"
        return binary if usable else None

    def elf(self) -> Elf | None:
        """The same, if it is for Linux."""
        binary = self.binary()
        return binary if isinstance(binary, Elf) else None


class Plan:
    """A collector fills it. Its subclass answers what passes must ask of each kind of input."""

    command: str
    """The command line that slims, for the message of a function that was removed."""
    library_folder = "lib"
    """Where libtorch lies, with the libraries that were brought in for it."""
    licence_folder = "licenses"
    relinked_name = "the static program"
    """What the NOTICE calls the file that libtorch is linked into, if it is no file of its own."""
    is_python = False
    """Whether it holds an environment's packages."""

    def __init__(self, job: Job, torch: Install | None) -> None:
        self.options, self.environment, self.scratch, self.progress = job
        self.torch, self.owners = torch, Owners(torch)
        options, host = job.options, job.environment.platform
        self.runs = [Run(text, host, options.serve, options.tolerance) for text in options.run]
        for run in () if self.is_python else self.runs:
            run.require_subject()
        self.without = parts.parse(
            part for part in options.without if not (self.is_python and part in (COMPILE, BYTECODE))
        )
        self.keep = Keep()
        self.gpus: tuple[int, ...] = ()
        self.target: Entry | None = None
        self.entries: dict[str, Entry] = {}
        self.bare_folders: dict[str, int] = {}
        """Folders to make even if they get no file, each with the most that its mode may allow."""
        self.packages: dict[str, Distribution] = {}
        """The owners of the entries, by name."""
        self.other_code: list[Code] = []
        """What will be loaded too, and is not the binary of an entry."""
        self.licensed: dict[str, str | None] = {}
        """The files whose licences must go along. A pass fills in the package of each."""
        self.slimmed: Slimmed | None = None
        self.glibc: str | None = None
        self.glibcxx: str | None = None
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def kept(self) -> Iterator[Entry]:
        """The entries that no rule has removed so far."""
        return (entry for entry in list(self.entries.values()) if not entry.removed)

    def is_kept(self, entry: Entry) -> bool:
        """Whether `--keep` names its package, module or library."""
        return self.keep.covers(entry.path, entry.owner)

    def warn(self, text: str) -> None:
        """Add a note which says that something the user would count on does not hold."""
        self.notes.append(text)
        self.warnings.append(text)

    def add_copy(self, place: str, source: str, purpose: str = "") -> Entry:
        """A file that is copied unchanged."""
        entry = Entry(place, source, os.stat(source), purpose=purpose, as_is=True)
        return self.entries.setdefault(place, entry)

    def put(self, place: str, like: Entry, reason: Reason, write: Callable[[str], object]) -> None:
        """Have `write` make the file at `place`, whether or not the input has one there."""
        new = Entry(place, like.source, like.status, owner=like.owner, is_new=True)
        self.entries.setdefault(place, new).replace(reason, write)

    def put_text(self, place: str, like: Entry, reason: Reason, text: str) -> None:
        """The same for a text."""
        self.put(place, like, reason, lambda path: Path(path).write_bytes(text.encode()))

    def inputs(self) -> Iterable[str]:
        """The files that the output may not replace."""
        return (*(entry.source for entry in self.entries.values()), *self.options.model)

    def run_original(self, run: Run) -> None:
        """Learn the right result of a command, and what it shows the output to need."""
        raise NotImplementedError

    def slim_needs(self, library: Entry) -> Needs:
        """What must stay in libtorch."""
        raise NotImplementedError

    def leave_unchanged(self, library: Entry) -> None:
        """Undo the edits that were planned for a library whose licence forbids them."""
        library.changes = Changes()

    def is_opened(self, library: Entry) -> bool:
        """Whether something other than torch may load it without linking it."""
        return False
