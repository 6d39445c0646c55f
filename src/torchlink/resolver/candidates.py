"""One release of one package, published or installed, and what it needs."""

import errno
import functools
import hashlib
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, cast
from zipfile import ZipFile

from packaging.requirements import InvalidRequirement
from packaging.requirements import Requirement as Parsed
from packaging.version import Version

from torchlink.base.errors import FileError, raise_if_machine_failed
from torchlink.base.progress import Progress
from torchlink.libtorch import profile as profiles
from torchlink.libtorch.installs.build import Accelerator
from torchlink.libtorch.known import cuda_minor
from torchlink.libtorch.known.pages import Page, label_of
from torchlink.libtorch.known.rebuild import Recipe
from torchlink.libtorch.profile import Profile
from torchlink.packages.distributions import Distribution
from torchlink.packages.requirements import Machine
from torchlink.resolver import archives, remote_file
from torchlink.resolver.cache import Cache
from torchlink.resolver.downloads import Downloads
from torchlink.resolver.index import Published
from torchlink.resolver.network import FetchError, Network
from torchlink.resolver.wanted import Need, applies, need_of

_FIELDS = re.compile(r"^Requires-(?:Dist|Python): .*", re.MULTILINE)


class UnreadableError(Exception):
    """A candidate's file could not be read, so nothing is known of it."""


class Candidate(ABC):
    """Each thing is read when it is first asked for."""

    def __init__(self, name: str, version: Version, machine: Machine) -> None:
        self.name, self.version, self._machine = name, version, machine
        self._requirements: list[Parsed] | None = None
        self._needs: dict[frozenset[str], list[Need]] = {}

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def identity(self) -> str:
        """The same for the same files, in any search."""
        return f"{type(self).__name__} {self}"

    @property
    @abstractmethod
    def metadata(self) -> str:
        """The text of its `METADATA`, or at least the lines on its requirements."""

    @property
    @abstractmethod
    def profile(self) -> Profile | None:
        """What its binaries need; None if none of them uses torch."""

    @property
    @abstractmethod
    def built_for(self) -> Accelerator | None:
        """The accelerator that it names in its version."""

    def needs(self, extras: Iterable[str] = ()) -> list[Need]:
        """Its requirements on this machine. A need of its own extras is spelled out."""
        if (wanted := frozenset(extras)) not in self._needs:
            self._needs[wanted] = self._needs_with(wanted)
        return list(self._needs[wanted])

    def _needs_with(self, wanted: frozenset[str]) -> list[Need]:
        while True:
            found = [
                need_of(r, self.name) for r in self._declared if applies(r, self._machine, wanted)
            ]
            own = {extra for need in found if need.name == self.name for extra in need.extras}
            if own <= wanted:
                return [need for need in found if need.name != self.name]
            wanted |= own

    @property
    def python(self) -> str:
        """Its `Requires-Python`."""
        stated = re.search(
            r"^Requires-Python: (.*)", self.metadata.partition("\n\n")[0], re.MULTILINE
        )
        return stated[1].strip() if stated else ""

    @property
    def _declared(self) -> list[Parsed]:
        if self._requirements is None:
            self._requirements = self._parse_requirements()
        return self._requirements

    def _parse_requirements(self) -> list[Parsed]:
        found = []
        for line in re.findall(
            r"^Requires-Dist: (.*)", self.metadata.partition("\n\n")[0], re.MULTILINE
        ):
            with suppress(InvalidRequirement):
                found.append(Parsed(line))
        # The installer fetches a URL itself, and an index may have another package of that name.
        return [r for r in found if not r.url or r.name.lower() == "torch"]


class Installed(Candidate):
    """A distribution of the user's environment."""

    def __init__(self, package: Distribution, version: Version, machine: Machine) -> None:
        super().__init__(package.name, version, machine)
        self.package = package

    @functools.cached_property
    def metadata(self) -> str:
        return self.package.read("METADATA")

    @functools.cached_property
    def profile(self) -> Profile | None:
        return profiles.installed_profile(self.package, self._machine)

    @property
    def built_for(self) -> Accelerator | None:
        return cuda_minor.installed_for(self.package)


class Rebuilt(Candidate):
    """What compiling its source against the plan's torch would give."""

    def __init__(self, name: str, recipe: Recipe, like: Candidate | None, machine: Machine) -> None:
        """`like` is a release with the same requirements, if one is known."""
        super().__init__(name, like.version if like else Version("0"), machine)
        self.recipe, self.like = recipe, like

    def __str__(self) -> str:
        return super().__str__() if self.like else self.name

    @property
    def metadata(self) -> str:
        with suppress(UnreadableError):
            return self.like.metadata if self.like else ""
        return ""

    @property
    def profile(self) -> None:
        return None

    @property
    def built_for(self) -> None:
        return None


class Reader(NamedTuple):
    """What reading a published file takes."""

    network: Network
    cache: Cache
    progress: Progress
    downloads: Downloads


class OnIndex(Candidate):
    """A published release. Reading it may raise `UnreadableError`.

    Threads read these, so none of its properties is a `cached_property`: before Python 3.12, that
    has one lock for all instances.
    """

    def __init__(self, name: str, published: Published, machine: Machine, reader: Reader) -> None:
        super().__init__(name, published.version, machine)
        self.published, self._reader = published, reader
        self._answers: dict[str, Any] = {}

    @property
    def _facts(self) -> tuple[str, bool]:
        """The lines of its metadata that count, and whether any of it speaks of torch."""

        def read() -> tuple[str, bool]:
            file = self.published.file
            if file.is_wheel:
                text = self._separate_metadata() or archives.metadata_in(self._wheel())
            else:
                text = archives.source_metadata(self._reader.downloads.file(file), file.filename)
            return "\n".join(_FIELDS.findall(text.partition("\n\n")[0])), "torch" in text.lower()

        lines, mentions_torch = self._cached("metadata", read)
        return lines, mentions_torch

    @property
    def metadata(self) -> str:
        return self._facts[0]

    @property
    def mentions_torch(self) -> bool:
        """Whether its metadata or its description does."""
        return self._facts[1]

    @property
    def profile(self) -> Profile | None:
        def read() -> Any:
            return profiles.stored(archives.profile_in(self._wheel(), self._machine))

        return profiles.restored(self._cached(f"binaries for {self._machine.cpu}", read))

    @property
    def built_for(self) -> Accelerator | None:
        def read() -> str:
            wheel, name = self._wheel(), cuda_minor.version_file(self.name)
            return archives.text_in(wheel, name) if name in wheel.namelist() else ""

        return cuda_minor.built_for(str(self.version), self._cached("version file", read))

    @property
    def builds_with_torch(self) -> bool:
        """Of a release without a wheel: whether its source compiles something against torch."""

        def read() -> bool:
            source = self.published.file
            return archives.builds_with_torch(self._reader.downloads.file(source), source.filename)

        return bool(self._cached("source", read))

    @property
    def is_compiled(self) -> bool:
        """Whether it has code that is compiled against torch, or its source would give some."""
        return bool(self.profile) if self.published.wheel else self.builds_with_torch

    def _cached(self, what: str, read: Callable[[], Any]) -> Any:
        file = self.published.file
        if what not in self._answers:
            self._reader.progress(file.filename, 0, 0)
            try:
                answer = self._reader.cache.get(file, self._reader.network, what, read)
            except FetchError as error:
                answer = UnreadableError(f"{file.filename} {error.reason}")
            except (*archives.DAMAGE, OSError, FileError) as error:
                if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                    raise
                raise_if_machine_failed(error, file.filename)
                answer = UnreadableError(f"{file.filename} is damaged: {error}")
            self._answers[what] = answer
        if isinstance(answer := self._answers[what], UnreadableError):
            raise answer
        return answer

    def _separate_metadata(self) -> str | None:
        """The copy that an index may serve beside the wheel."""
        wheel = self.published.file
        if not wheel.dist_info_link:
            return None
        try:
            _, data = self._reader.network.read(wheel.dist_info_link.url, {}, archives.LARGEST_TEXT)
        except FetchError:
            return None
        hashes = wheel.dist_info_metadata if isinstance(wheel.dist_info_metadata, dict) else None
        intact = remote_file.matches(hashes, io.BytesIO(data))
        return data.decode(errors="replace").replace("\r\n", "\n") if intact else None

    def _wheel(self) -> ZipFile:
        return self._reader.downloads.wheel(self.published.file)


class OnPage(OnIndex):
    """A wheel on a page of its maker's, or of another builder's. A plan names it by address."""

    def __init__(
        self, name: str, published: Published, machine: Machine, reader: Reader, page: Page
    ) -> None:
        super().__init__(name, published, machine, reader)
        self.page = page
        self.label = label_of(name, published.file.url)

    def __str__(self) -> str:
        # Some makers give all their builds one file name.
        folder = self.published.file.url_without_fragment.split("/")[3:-1]
        named = self.version.local or not folder
        return super().__str__() + ("" if named else f" in {'/'.join(folder[-2:])}")

    @property
    def address(self) -> str:
        """With its hash. Where the page states none, the wheel is fetched whole to find it."""
        link = self.published.file

        def read() -> str:
            with remote_file.opened(link, self._reader.network, in_ranges=False) as file:
                return hashlib.file_digest(cast(Any, file), "sha256").hexdigest()

        sha256 = remote_file.hashes_of(link).get("sha256") or self._cached("sha256", read)
        return f"{link.url_without_fragment}#sha256={sha256}"
