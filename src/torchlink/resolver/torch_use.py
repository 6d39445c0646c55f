"""Which packages have to do with torch at all. The others are left to the installer.

A package uses torch if it, or a dependency at any depth, requires torch, is compiled against it, or
is a known extension. Of a release without a wheel, `PKG-INFO` and the build files are read. Where
that leaves doubt, or a package speaks of torch without requiring it, the plan says so.
"""

import functools
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from torchlink.base.errors import TorchlinkError
from torchlink.base.grouping import grouped
from torchlink.libtorch.known.table import known
from torchlink.resolver.candidates import Candidate, OnIndex, UnreadableError
from torchlink.resolver.need import Need
from torchlink.resolver.packages import Packages

_GPU_LIBRARY = re.compile(r"nvidia-|cuda-|(?:pytorch-)?triton\b")
"""These are gigabytes, so it pays to ask first whether torch itself requires them."""
_THREADS = 3
"""Each may hold an index page of tens of megabytes, once it is parsed."""

_Question = tuple[str, str, frozenset[str], bool]


class _Reading(NamedTuple):
    """What one release shows, apart from its dependencies."""

    uses_torch: bool
    needs: Sequence[Need] = ()
    doubt: str | None = None
    """Why a "no" is not certain. It follows the package's name."""
    is_listed: bool = True
    mentions_torch: bool = False


class TorchUse:
    """Judges a requirement by the release that an installer would take, and remembers it."""

    def __init__(self, packages: Packages) -> None:
        self._packages = packages
        self._readings: dict[_Question, _Reading | TorchlinkError] = {}
        self._doubts: dict[str, str] = {}
        self._users_needs: dict[str, list[Need]] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def look_ahead(self, needs: Iterable[Need], locked: Collection[str] = ()) -> None:
        """Read the user's requirements and their dependencies, several at a time.

        Their versions then hold for dependencies too. A failure is kept until it is asked about.
        """
        self._users_needs = dict(grouped(needs, lambda need: need.name))
        asked = (need for own in self._users_needs.values() for need in own)
        level = {_question(need, need.name not in locked): need for need in asked}
        threads = ThreadPoolExecutor(_THREADS)
        try:
            while level:
                read = list(threads.map(self._reading, level.values(), [q[-1] for q in level]))
                below = (need for r in read if isinstance(r, _Reading) for need in r.needs)
                level = {q: n for n in below if (q := _question(n, False)) not in self._readings}
        finally:
            threads.shutdown(cancel_futures=True)

    def uses_torch(self, need: Need, thorough: bool) -> bool:
        """Whether it, or a dependency at any depth, requires torch or is compiled against it.

        Unless `thorough`, an installed release that meets the need stands for it, and a wheel
        that is tagged as pure Python is opened only if its metadata speaks of torch.
        """
        steps, doubt = [(need, thorough)], None
        seen = {_question(need, thorough)}
        for step in steps:
            if isinstance(reading := self._reading(*step), TorchlinkError):
                raise reading
            if reading.uses_torch:
                return True
            if not reading.is_listed and not self._note_missing(step[0]):
                return True  # the search says why there is no release
            if reading.mentions_torch and step is steps[0]:
                doubt = "it speaks of torch, but neither requires it nor is compiled against it"
            if reading.doubt and not doubt:
                subject = "it" if step is steps[0] else f"its dependency {step[0].name}"
                doubt = f"{subject} {reading.doubt}"
            for below in reading.needs:
                if (question := _question(below, False)) not in seen:
                    seen.add(question)
                    steps.append((below, False))
        if self._comes_with_torch(need.name):
            doubt = "torch itself requires it, so it was not read"
        if doubt:
            self._doubts[need.name] = doubt
        return False

    def unread(self, name: str) -> str | None:
        """After `uses_torch` has said no: why that is not certain, as a clause. None if it is."""
        return self._doubts.get(name)

    def _note_missing(self, need: Need) -> bool:
        """Whether it is only a dependency that no index has."""
        if need.asked_by:
            why = f"{need}, for {need.asked_by}, is in none of your indexes"
            self._packages.unread[str(need)] = why
        return bool(need.asked_by)

    def _reading(self, need: Need, thorough: bool) -> _Reading | TorchlinkError:
        if need.name == "torch" or self._comes_with_torch(need.name):
            return self._readings.setdefault(_question(need, thorough), _Reading(False))
        with self._locks[need.name]:
            if (question := _question(need, thorough)) not in self._readings:
                try:
                    self._readings[question] = self._read(need, thorough)
                except TorchlinkError as error:
                    self._readings[question] = error
            return self._readings[question]

    def _read(self, need: Need, thorough: bool) -> _Reading:
        if known(need.name).in_table:
            return _Reading(True)
        needs = [need, *self._users_needs.get(need.name, ())]
        if not thorough and self._packages.is_met(need.name, needs):
            have = self._packages.installed[need.name]
            return _Reading(is_of_torch(have, need.extras), have.needs(need.extras))
        published = self._packages.published
        if not (found := published(need.name, needs) or published(need.name, [need])):
            return _Reading(False, doubt="is in none of your indexes", is_listed=False)
        try:
            if (newest := _taken(found)).published.wheel:
                return _of_wheel(newest, need.extras, thorough)
            return _of_source(newest, found, need.extras)
        except UnreadableError:
            return _Reading(True)  # the search names this release, and goes on to older ones

    def _comes_with_torch(self, name: str) -> bool:
        if not _GPU_LIBRARY.match(name):
            return False
        with self._locks["torch"]:
            return name in self._gpu_libraries_of_torch

    @functools.cached_property
    def _gpu_libraries_of_torch(self) -> set[str]:
        """By the metadata of the newest torch that the user allows. What is in doubt gets read."""
        needs = [Need("torch")]
        for need in needs:
            with suppress(UnreadableError, TorchlinkError):
                # Only a bundle such as `cuda-toolkit[cublas]` stands for other libraries.
                if need.name == "torch" or need.extras:
                    limits = [need, *self._users_needs.get(need.name, ())]
                    found = self._packages.published(need.name, limits)
                    below = _taken(found).needs(need.extras) if found else ()
                    needs += [n for n in below if _GPU_LIBRARY.match(n.name) and n not in needs]
        return {need.name for need in needs}


def is_of_torch(candidate: Candidate, extras: Iterable[str] = ()) -> bool:
    """Whether it requires torch or a package named after it, or is compiled against it."""
    return _names_torch(candidate.needs(extras)) or bool(candidate.profile)


def _of_wheel(release: OnIndex, extras: frozenset[str], thorough: bool) -> _Reading:
    needs, is_suspect = release.needs(extras), thorough or release.mentions_torch
    is_pure = release.published.file.filename.endswith("-none-any.whl")
    if _names_torch(needs) or (is_pure and not is_suspect):
        return _Reading(_names_torch(needs), needs)
    try:
        return _Reading(bool(release.profile), needs, mentions_torch=release.mentions_torch)
    except UnreadableError as error:
        return _Reading(is_suspect, needs, f"could not be read: {error}")


def _of_source(release: OnIndex, found: Sequence[OnIndex], extras: frozenset[str]) -> _Reading:
    """Only its build would tell for certain. An older wheel is evidence too."""
    wheel = next((candidate for candidate in found if candidate.published.wheel), None)
    if release.builds_with_torch or (wheel and wheel.mentions_torch and is_of_torch(wheel, extras)):
        return _Reading(True)
    try:
        needs = release.needs(extras)
    except UnreadableError:
        return _Reading(False, doubt="has no wheel, and its requirements could not be read")
    doubt = "has no wheel, and only its metadata and build files were read"
    return _Reading(_names_torch(needs), needs, doubt)


def _names_torch(needs: Iterable[Need]) -> bool:
    return any("torch" in need.name for need in needs)


def _taken(found: Sequence[OnIndex]) -> OnIndex:
    return next((candidate for candidate in found if not candidate.published.yanked), found[0])


def _question(need: Need, thorough: bool) -> _Question:
    return need.name, str(need.specifier), need.extras, thorough
