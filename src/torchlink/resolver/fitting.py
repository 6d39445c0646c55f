"""The releases of one package that fit one torch, from wherever they can be had."""

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from torchlink.base.log import debug
from torchlink.base.text import dotted, numbers
from torchlink.libtorch.known.cuda_minor import compares_cuda_minor, other_cuda_minor
from torchlink.libtorch.known.pages import label_of
from torchlink.libtorch.known.table import known
from torchlink.libtorch.profile import Misfit, misfit
from torchlink.libtorch.releases import index as releases
from torchlink.packages.sources import direct_source, wheel_address
from torchlink.packages.versions import meets
from torchlink.resolver.candidates import Candidate, Installed, OnIndex, OnPage, UnreadableError
from torchlink.resolver.makers import is_labelled_for
from torchlink.resolver.packages import ENOUGH, Packages, combined
from torchlink.resolver.torch_use import TorchUse
from torchlink.resolver.torches import Torch
from torchlink.resolver.wanted import Need

_MOST_UNTELLING = 10
"""After this many releases that no indexed torch serves, the ones before them are not read."""


def is_for_cpu_alone(candidate: Candidate, torch: Torch) -> bool:
    """Whether its version names a CPU build, and torch is one for a GPU."""
    its = label_of(candidate.name, str(candidate.version)).accelerator
    return bool(its and its.kind == "cpu" and torch.build.kind not in ("cpu", None))


def _has_gpu_code(candidate: Candidate) -> bool:
    needs = candidate.profile.needs.values() if candidate.profile else ()
    return any(each.accelerator for each in needs)


class Memory:
    """What the searches for different torches share."""

    def __init__(
        self, use: TorchUse, have: Torch | None, broken: Collection[str], asked: Collection[str]
    ) -> None:
        self.use, self.have = use, have
        self.broken = set(broken)
        """The installed packages that cannot load beside the installed torch."""
        self.asked = asked
        """The packages of which the user wants the newest. The rest stay, if they can."""
        self.for_other_gpu: dict[tuple[str, object], set[Candidate]] = {}
        self.disproved: dict[tuple[str, str], str] = {}
        """By torch and candidate: why it failed when it was really tried."""


class Fitting:
    """It remembers why each release that it looked at is not taken."""

    def __init__(self, packages: Packages, torch: Torch, memory: Memory, may_build: bool) -> None:
        self.passed_over: dict[str, dict[Candidate, str]] = {}
        self.doubts: set[str] = set()
        """The packages of which a release could not be read."""
        self._packages, self._torch, self._memory = packages, torch, memory
        self._may_build = may_build
        # A search that goes back asks the same of one release hundreds of times.
        self._demands = functools.cache(self._read_demands)
        self._is_for_cpu = functools.cache(lambda each: is_for_cpu_alone(each, torch))

    def of(self, name: str, needs: Sequence[Need], extras: frozenset[str]) -> Iterator[Candidate]:
        """The best first: what is installed, the indexes' wheels, the makers', and a rebuild."""
        packages, have = self._packages, self._packages.installed.get(name)
        self.passed_over.setdefault(name, {})
        # An index's package of the same name may be another project, and is not the user's edits.
        own_source = have and direct_source(have.package)
        if have and (own_source or name not in self._memory.asked) and packages.is_met(name, needs):
            yield from self._unless(have, self.misfit(have, extras))
        if not own_source:
            for wheels in self._offers(name, needs):
                yield from self._among(wheels, needs, extras)
        rebuilt = packages.rebuilt(name, needs, self._torch) if self._may_build else None
        if rebuilt:
            why = rebuilt.recipe.obstacle or self.disproof(rebuilt)
            yield from self._unless(rebuilt, Misfit("release", why) if why else None)

    def _offers(self, name: str, needs: Sequence[Need]) -> Iterator[Sequence[OnIndex]]:
        packages, is_stale = self._packages, known(name).pypi == "stale"
        # The installer's settings may name a page of CPU builds. They load, and leave the GPU idle.
        listed = packages.published(name, needs)
        for_cpu = list(filter(self._is_for_cpu, listed))
        listed = [candidate for candidate in listed if candidate not in for_cpu]
        if not is_stale:
            yield listed
        for wheels in packages.makers.offers(name, self._torch, packages.distribution(name)):
            allowed = packages.allowed(name, wheels, needs)
            is_neighbour = allowed and not is_labelled_for(allowed[0], self._torch.build)
            yield allowed[:1] if is_neighbour else allowed
        if is_stale:
            yield listed
        have = packages.installed.get(name)
        if for_cpu and have and _has_gpu_code(have):
            lost = "is built for the CPU alone, and the one that you have is not"
            self.passed_over[name] |= dict.fromkeys(for_cpu, lost)
        else:
            yield for_cpu

    def _among(
        self, offered: Sequence[OnIndex], needs: Sequence[Need], extras: frozenset[str]
    ) -> Iterator[Candidate]:
        """Of one source's releases, newest first."""
        if not offered:
            return
        name, place = offered[0].name, getattr(offered[0], "page", None)
        other_gpu = self._memory.for_other_gpu.setdefault(
            (name, (self._torch.build.kind, place)), set()
        )
        limits = itertools.chain.from_iterable(need.specifier for need in needs)
        exact = any(s.operator in ("==", "===") and "*" not in s.version for s in limits)
        older = untelling = 0
        for candidate in offered:
            if older >= ENOUGH or untelling >= _MOST_UNTELLING:
                return
            if not candidate.published.wheel or (candidate.published.yanked and not exact):
                reason = (
                    "is yanked" if candidate.published.wheel else "has no wheel for this machine"
                )
                self.passed_over[name][candidate] = reason
                continue
            try:
                why = self._demands(candidate, extras)
                newest_read = max((c.version for c in other_gpu), default=candidate.version)
                is_past = candidate not in other_gpu and candidate.version < newest_read
                if not why and len(other_gpu) >= ENOUGH and is_past:
                    return
                why = why or self.misfit(candidate, extras) or self._impostor(candidate, offered)
            except UnreadableError as error:
                self._packages.unread[str(candidate)] = str(error)
                self.doubts.add(name)
                untelling += 1
                continue
            yield from self._unless(candidate, why)
            if why:
                older, untelling = older + (why.newer is False), untelling + (why.newer is None)
                other_gpu.update([candidate] * (why.kind == "accelerator"))

    def _unless(self, candidate: Candidate, why: Misfit | None) -> Iterator[Candidate]:
        debug("beside %s, %s %s", self._torch, candidate, why.reason if why else "fits")
        if why:
            self.passed_over[candidate.name][candidate] = why.reason
        else:
            yield candidate

    def misfit(self, candidate: Candidate, extras: frozenset[str]) -> Misfit | None:
        """Why it cannot be used beside this torch."""
        torch, memory = self._torch, self._memory
        as_today = isinstance(candidate, Installed) and torch == memory.have
        if as_today and candidate.name not in memory.broken:
            return None
        if disproof := self.disproof(candidate):
            return Misfit("release", disproof)
        why = self._demands(candidate, extras)
        if not why and (profile := candidate.profile):
            why = misfit(profile, torch.build, torch.install)
            is_for_gpu = why and why.kind == "accelerator" and torch.build.kind == "cpu"
            why = None if is_for_gpu and known(candidate.name).works_without_gpu_code else why
        if not why and compares_cuda_minor(candidate.name, str(candidate.version)):
            its = candidate.built_for
            if its and other_cuda_minor(its, torch.build):
                why = Misfit("toolkit", f"refuses any CUDA but {dotted(its.version)}")
        return why or (
            Misfit("release", "cannot load; see `torchlink check`") if as_today else None
        )

    def disproof(self, candidate: Candidate) -> str | None:
        """Why it failed, if it has really been tried beside this torch."""
        return self._memory.disproved.get((self._torch.version, candidate.identity))

    def _impostor(self, candidate: OnIndex, offered: Sequence[OnIndex]) -> Misfit | None:
        """A wheel with no code for torch fits every torch, and may not be what the user needs."""
        if candidate.profile:
            return None
        if isinstance(candidate, OnPage):
            is_exact = is_labelled_for(candidate, self._torch.build)
            return None if is_exact else Misfit("release", "is labelled for another torch")
        row, have = known(candidate.name), self._packages.installed.get(candidate.name)
        if not row.is_on_pypi:
            return Misfit("release", "is not from its maker", False)
        if (
            have
            and have.profile
            and (have.version >= candidate.version or wheel_address(have.package))
        ):
            return Misfit("release", "lacks the compiled code that you have", False)
        newest = next(c for c in offered if c is candidate or not c.published.yanked)
        with suppress(UnreadableError):
            if newest is not candidate and newest.is_compiled:
                return Misfit("release", "is from before the package had compiled code", False)
        return None

    def _read_demands(self, candidate: Candidate, extras: frozenset[str]) -> Misfit | None:
        """What its metadata rules out."""
        if not self._packages.machine.meets_requires_python(candidate.python):
            return Misfit("release", f"requires Python {candidate.python}", True)
        pin = combined("torch", self._packages.needs_of(candidate, extras))
        if meets(self._torch.version, str(pin)):
            return None
        have = numbers(self._torch.version)
        indexed = (release.version for release in releases.releases(self._torch.build.platform))
        bounds = [numbers(s.version) for s in pin if s.operator in (">=", ">", "==", "~=")]
        later = any(numbers(v) > have and meets(v, str(pin)) for v in indexed) or any(
            b > have for b in bounds
        )
        return Misfit("release", f"requires torch{pin}", later)
