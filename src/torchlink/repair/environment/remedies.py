"""The ways to mend an environment, the smallest change first."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlink.base.environment import Environment
from torchlink.diagnose.lines import is_repair
from torchlink.libtorch.installs.build import Accelerator
from torchlink.repair.environment.faults import Fault, Survey
from torchlink.resolver import torches
from torchlink.resolver.candidates import Candidate, Installed, OnIndex, Rebuilt
from torchlink.resolver.planner import Plan, Planner, is_mended_by_versions
from torchlink.resolver.torches import Torch

_TRIES_FOR_A_TORCH = 3
_OTHER_TORCHES = 2
"""Each costs gigabytes, so only so many are really installed."""


class Remedy(NamedTuple):
    """One change, which is proved or dropped as a whole."""

    mends: Sequence[Fault]
    plan: Plan | None = None
    """Other releases or builds of packages, and perhaps of torch."""
    installs: Sequence[Sequence[str]] = ()
    """The arguments of `pip install`, from the findings' own cures."""
    binaries: Sequence[str] = ()
    """The files to repair by editing them."""
    stale_builds: Sequence[str] = ()

    @property
    def torch(self) -> Torch | None:
        """The torch that it changes to."""
        torch = self.plan.search.torch if self.plan and self.plan.search else None
        return torch if torch and not torch.install else None

    @property
    def changed(self) -> list[Candidate]:
        """The packages that it installs or builds."""
        chosen = (self.plan and self.plan.chosen) or {}
        return [candidate for candidate in chosen.values() if not isinstance(candidate, Installed)]

    @property
    def wheels(self) -> list[OnIndex]:
        """Those that it installs."""
        return [candidate for candidate in self.changed if isinstance(candidate, OnIndex)]

    @property
    def rebuilds(self) -> list[Rebuilt]:
        """Those that it builds."""
        return [candidate for candidate in self.changed if isinstance(candidate, Rebuilt)]


def needs_other_versions(fault: Fault) -> bool:
    """Whether `resolve` has the answer to it."""
    is_torchs_own = fault.package == "torch" and fault.finding.target
    return bool(fault.package) and is_mended_by_versions(fault.finding) and not is_torchs_own


def direct_remedies(survey: Survey, may_ask_makers: bool) -> Iterator[Remedy]:
    """The cures that `check` already has. No wheel has to be read for them."""
    if survey.stale_builds:
        yield Remedy((), stale_builds=survey.stale_builds)
    for fault in itertools.filterfalse(needs_other_versions, survey.faults):
        for command in filter(None, (fix.command for fix in fault.finding.fixes)):
            if arguments := _install_arguments(command):
                ways = _ways_to_install(arguments, may_ask_makers)
                yield from (Remedy([fault], installs=[way]) for way in ways)
            elif is_repair(command) and survey.owner(command[2]):
                yield Remedy([fault], binaries=[command[2]])


def _ways_to_install(arguments: Sequence[str], may_ask_makers: bool) -> Iterator[Sequence[str]]:
    """The user's own indexes may have a build such as `+cpu` too, and can give no other for it."""
    if may_ask_makers or not any("://" in word for word in arguments):
        yield arguments
    if arguments[-2:-1] == ("--index-url",) and all("+" in w for w in arguments if "==" in w):
        yield arguments[:-2]


def _install_arguments(command: Sequence[str]) -> Sequence[str]:
    """Of `python -m pip install`, `pip --python P install` or `uv pip install --python P`."""
    if "install" not in command[:4] or "pip" not in command[: command.index("install")]:
        return ()
    arguments = command[command.index("install") + 1 :]
    return arguments[2:] if arguments[:1] == ("--python",) else arguments


class Versions:
    """The remedies that `resolve` finds. `disprove` steers the next away from a failure."""

    def __init__(
        self,
        planner: Planner,
        survey: Survey,
        environment: Environment,
        named: Sequence[Torch],
        fixed: bool,
    ) -> None:
        self.notes: list[str] = []
        """Why there is no remedy, once they have run out."""
        self._planner, self._survey, self._environment = planner, survey, environment
        self._named, self._fixed = [] if named and named[0].install else named, fixed
        self._offered: set[tuple[str, ...]] = set()
        self._unasked = ""
        self._faults = list(filter(needs_other_versions, survey.faults))
        planner.findings = [fault.finding for fault in self._faults]

    def __iter__(self) -> Iterator[Remedy]:
        current = self._planner.current
        assert current
        if allowed := list(filter(self._planner.allows, self._named)):
            for torch, may_build in itertools.product(allowed, (False, True)):
                yield from self._beside(torch, may_build)
            return self._explain(allowed[0])
        if self._named:
            return self.notes.extend(self._planner.why_no_torch(self._named))
        if gpu := self._survey.gpu_of_machine:
            yield from self._beside_one_of(self._for_accelerator(gpu), may_build=True)
        yield from self._beside(current, may_build=False)
        yield from self._beside(current, may_build=True)
        if self._planner.memory.broken:
            others = itertools.islice(self._planner.choices(self._fixed), 1, None)
            yield from self._beside_one_of(others)
            yield from self._beside_one_of(self._for_the_broken())
            self._explain(current)
            yield from self._without_the_hopeless(current)

    def disprove(self, remedy: Remedy, packages: Sequence[str], reason: str) -> None:
        """`packages` are those to blame. Where that is not known, all that it changed are."""
        assert remedy.plan
        assert remedy.plan.search
        chosen = remedy.plan.chosen or {}
        blamed = [chosen[name] for name in packages if name in chosen] or remedy.changed
        for candidate in blamed:
            key = remedy.plan.search.torch.version, candidate.identity
            self._planner.memory.disproved[key] = reason

    def _beside(self, torch: Torch, may_build: bool) -> Iterator[Remedy]:
        planner, broken = self._planner, self._planner.memory.broken
        if torch.index_url and any(
            str(p.version) == torch.version for p in planner.packages.index.releases("torch")
        ):
            torch = torch._replace(index_url=None)
        mends = [f for f in self._faults if f.package in broken or not torch.install]
        for _ in range(_TRIES_FOR_A_TORCH if broken or not torch.install else 0):
            remedy = Remedy(mends, plan := planner.attempt(torch, may_build))
            identity = (torch.version, *(candidate.identity for candidate in remedy.changed))
            if plan.chosen is None or identity in self._offered:
                return
            self._offered.add(identity)
            if torch.index_url and not planner.packages.makers.may_ask:
                ask = "to take it from there, add --wheels-from makers"
                self._unasked = (
                    self._unasked or f"all of it fits {torch}, which is at {torch.index_url}; {ask}"
                )
            elif for_cpu := [c.name for c in remedy.wheels if _drops_the_gpu(c, torch)]:
                self.disprove(remedy, for_cpu, "was built for the CPU alone")
            else:
                yield remedy

    def _beside_one_of(self, others: Iterator[Torch], may_build: bool = False) -> Iterator[Remedy]:
        tried = 0
        for torch in filter(self._planner.allows, others):
            remedies = self._beside(torch, may_build)
            if not (first := next(remedies, None)):
                continue
            if torch.loses:
                ask = f"if that is no loss to you, add --torch {torch.version}"
                self.notes.append(f"all of it fits {torch}, which {torch.loses}; {ask}")
                return
            yield first
            yield from itertools.islice(remedies, 1)
            if (tried := tried + 1) == _OTHER_TORCHES:
                return

    def _for_accelerator(self, gpu: Accelerator | None) -> Iterator[Torch]:
        packages, torch = self._planner.packages, self._survey.torch
        if gpu and not self._fixed:
            yield from torches.for_accelerator(
                torch, gpu, packages.index, packages.machine, self._environment
            )

    def _for_the_broken(self) -> Iterator[Torch]:
        """A CPU torch keeps its release if it can, even where the packages must change for that."""
        gpu, have = self._accelerator_of_broken(), self._survey.torch
        found = list(self._for_accelerator(gpu))
        if gpu and have.build.kind == "cpu":
            any_version = self._for_accelerator(Accelerator(gpu.kind))
            found += (torch for torch in any_version if torch.build.release == have.release)
        return iter(sorted(found, key=lambda t: (bool(t.loses), t.build.release != have.release)))

    def _accelerator_of_broken(self) -> Accelerator | None:
        """What they were built for, unless a change to it would take a GPU from the user."""
        packages, build = self._planner.packages, self._survey.torch.build
        profiles = (packages.installed[name].profile for name in self._planner.memory.broken)
        needs = (need.accelerator for p in profiles if p for need in p.needs.values())
        wanted = next(
            (n for n in needs if n and not (build.accelerator and build.accelerator.serves(n))),
            None,
        )
        return wanted if wanted and build.kind in ("cpu", wanted.kind) else None

    def _explain(self, torch: Torch) -> None:
        self.notes += filter(None, [self._unasked])
        search = self._planner.attempt(torch, may_build=True).search
        if search and search.dead_end:
            self.notes[:0] = [
                *self._planner.reasons.why_none(search, hint=False),
                *(f"could not be read: {doubt}" for doubt in self._planner.doubts(search)),
            ]

    def _without_the_hopeless(self, torch: Torch) -> Iterator[Remedy]:
        """One package without a cure does not keep those that do not need it from theirs."""
        broken = self._planner.memory.broken
        while (plan := self._planner.attempt(torch, may_build=True)).chosen is None:
            assert plan.search
            assert plan.search.dead_end
            way = plan.search.way_to_dead_end
            if (name := way[0][0].name if way else plan.search.dead_end.name) not in broken:
                return
            broken -= set(self._survey.depending_on([name]))
        yield from self._beside(torch, may_build=False)
        yield from self._beside(torch, may_build=True)


def _drops_the_gpu(wheel: OnIndex, torch: Torch) -> bool:
    stated = Accelerator.in_version(str(wheel.version))
    return stated == Accelerator("cpu") and torch.build.kind not in ("cpu", None)
