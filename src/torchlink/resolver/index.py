"""The releases of a package in the user's indexes, each with its best file for this machine."""

import functools
import logging
import threading
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple, TypeVar

from packaging.tags import parse_tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version
from unearth import Link, TargetPython
from unearth.evaluator import Evaluator

from torchlink.base.errors import TorchlinkError
from torchlink.base.text import server_of
from torchlink.packages.requirements import Machine, canonical
from torchlink.packages.versions import parse_version
from torchlink.resolver.listings import Entry, SizedLink, entries_at
from torchlink.resolver.network import FetchError, Network
from torchlink.resolver.settings import Settings, default_index

_T = TypeVar("_T")


class Published(NamedTuple):
    """One release. It has a wheel for this Python and platform, a source archive, or both."""

    version: Version
    wheel: Link | None
    source: Link | None
    pages: tuple[str, ...] = ()
    """Those of the user's indexes that list it."""

    @property
    def file(self) -> Link:
        """The one that an installer would take."""
        file = self.wheel or self.source
        assert file
        return file

    @property
    def size(self) -> int | None:
        """The bytes of that file, where its page states them."""
        return self.file.size if isinstance(self.file, SizedLink) else None

    @property
    def yanked(self) -> bool:
        """Whether its authors have withdrawn it."""
        return self.file.yank_reason is not None


class Index:
    """All the places that the settings name, as one. Threads may share it.

    A place that does not answer raises `UnreachableError`, even if another has the package.
    """

    def __init__(self, settings: Settings, network: Network, python: tuple[int, ...]) -> None:
        """`python` is `Machine.python`, which knows its patch version and if it has the GIL."""
        self.failures: dict[str, str] = {}
        """By package: a place that the installer would pass over, and why."""
        self.listed: set[str] = set()
        """The packages of which some file is listed, if only for other machines."""
        self._settings, self._network = settings, network
        machine = Machine("linux", python=python)  # only its Python is asked about
        abi = "cp" + "".join(map(str, machine.python)) + "t" * machine.free_threaded
        target = TargetPython(machine.python or None, [abi] if machine.python >= (3, 8) else None)
        self._ranks = {tag: n for n, tag in reversed(list(enumerate(target.supported_tags())))}
        self._rank = functools.cache(self._rank_of)
        self._runs = functools.cache(machine.meets_requires_python)
        self._flat = _once(lambda place: entries_at(place, network, is_project=False))
        self._public = _once(lambda url: entries_at(url, network, is_project=True))
        self.releases = _once(self._releases)
        logging.getLogger("unearth").disabled = True
        logging.getLogger("unearth").addHandler(logging.NullHandler())

    def links_at(self, url: str) -> list[Link]:
        """The links of any page, in HTML or JSON; none for a 404. No login is sent for it.

        Another refusal, such as a 403, raises `FetchError`; no answer, `UnreachableError`.
        """
        self._network.public.add(url)
        return [entry.link() for entry in self._public(url)]

    def releases_among(self, name: str, links: Iterable[Link]) -> list[Published]:
        """One entry for each wheel that suits this machine, newest first. They get no login."""
        wheels = (k for k in dict.fromkeys(links) if k.is_wheel and self._may_suit(k.filename))
        found = [Published(v, link, None) for v, link in self._suiting(canonical(name), wheels)]
        self._network.public.update(entry.file.url_without_fragment for entry in found)
        return found

    def _releases(self, name: str) -> list[Published]:
        """Newest first."""
        by_version: dict[Version, list[Link]] = {}
        for version, link in self._suiting(name, self._files(name)):
            by_version.setdefault(version, []).append(link)
        return [
            Published(
                version,
                next((link for link in links if link.is_wheel), None),
                next((link for link in links if not link.is_wheel), None),
                tuple(dict.fromkeys(link.comes_from or "" for link in links)),
            )
            for version, links in by_version.items()
        ]

    def _suiting(self, name: str, links: Iterable[Link]) -> list[tuple[Version, Link]]:
        """The package's files for this Python: newest first, and within a release the best."""
        evaluator = Evaluator(name, ignore_compatibility=True, allow_yanked=True)
        found = []
        for link in links:
            package = self._runs(link.requires_python or "") and evaluator.evaluate_link(link)
            if package and (version := parse_version(package.version)):
                found.append((version, link))
        found.sort(key=lambda pair: self._preference(pair[1]))
        return sorted(found, key=lambda pair: pair[0], reverse=True)

    def _may_suit(self, filename: str) -> bool:
        """A quick look at the tags. Of a project's thousands of wheels, few are for one machine."""
        return not filename.endswith(".whl") or self._rank(_tags_in(filename)) is not None

    def _rank_of(self, tags: str) -> int | None:
        try:
            return min((self._ranks[t] for t in parse_tag(tags) if t in self._ranks), default=None)
        except ValueError:
            return None

    def _preference(self, link: Link) -> tuple[bool, int, int]:
        if not link.is_wheel:
            return link.yank_reason is not None, 0, 0
        has_build = link.filename.count("-") == 5
        build = parse_wheel_filename(link.filename)[2] if has_build else ()
        rank = self._rank(_tags_in(link.filename)) or 0
        return link.yank_reason is not None, rank, -build[0] if build else 0

    def _files(self, name: str) -> list[Link]:
        settings = self._settings
        indexes = [*settings.extra_index_urls, settings.index_url or default_index()]
        places = [*settings.find_links, *([] if settings.no_index else indexes)]
        if name in settings.index_for and not settings.no_index:
            places = [settings.index_for[name]]
        links: list[Link] = []
        refusal = None
        for place in dict.fromkeys(places):
            is_flat = place in settings.find_links
            try:
                entries = self._entries(name, place, is_flat)
            except FetchError as error:
                # Some indexes answer 403 for a package that they do not have.
                if error.status != 403 and self._network.accepts(place):
                    raise
                if error.status != 403 or Link(place).split_auth()[0]:
                    self.failures[name] = str(error)
                refusal = refusal or error
                continue
            if any(canonical(entry.filename).startswith(f"{name}-") for entry in entries):
                self.listed.add(name)
            suiting = [entry.link() for entry in entries if self._may_suit(entry.filename)]
            links += self._before_cutoff(name, place, suiting)
            if entries and settings.first_index and not is_flat:
                break
        if refusal and name not in self.listed:
            raise refusal
        return links

    def _entries(self, name: str, place: str, is_flat: bool) -> list[Entry]:
        if is_flat:
            return [e for e in self._flat(place) if canonical(e.filename).startswith(f"{name}-")]
        return entries_at(f"{place.rstrip('/')}/{name}/", self._network, is_project=True)

    def _before_cutoff(self, name: str, place: str, links: list[Link]) -> list[Link]:
        """Of a file without a date, pip makes an error, and uv leaves it out."""
        settings = self._settings
        cutoff = settings.cutoff_for.get(name, settings.cutoff_for.get(place, settings.cutoff))
        if not cutoff or (settings.by_uv and place in settings.find_links):
            return links
        dated = [link for link in links if settings.by_uv or not link.is_file]
        if any(not link.upload_time for link in dated):
            option = "exclude-newer" if settings.by_uv else "uploaded-prior-to"
            reason = f"{server_of(place)} gives no upload time for {name}, which {option} needs"
            if not settings.by_uv:
                raise TorchlinkError(reason)
            self.failures[name] = reason
        late = {link for link in dated if not _is_before(link.upload_time, cutoff)}
        return [link for link in links if link not in late]


def _is_before(uploaded: datetime | None, cutoff: datetime) -> bool:
    return uploaded is not None and uploaded < cutoff


def _tags_in(wheel: str) -> str:
    return "-".join(wheel.removesuffix(".whl").rsplit("-", 3)[-3:])


def _once(work: Callable[[str], _T]) -> Callable[[str], _T]:
    """As `functools.cache`, but a second thread waits for the first one's answer."""
    remembered = functools.cache(work)
    locks: dict[str, threading.Lock] = {}

    def answer(key: str) -> _T:
        with locks.setdefault(key, threading.Lock()):
            return remembered(key)

    return answer
