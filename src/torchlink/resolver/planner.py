"""Trying one torch after another, until the rest of what is wanted fits one."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlink.base.environment import Environment
from torchlink.base.errors import TorchlinkError
from torchlink.base.text import listed
from torchlink.diagnose.advice.installers import pip_install
from torchlink.diagnose.check.run import run as check
from torchlink.diagnose.check.stage import Request
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.findings import Finding
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.known.table import known
from torchlink.libtorch.releases import index as releases
from torchlink.packages.python import Python
from torchlink.packages.sources import direct_source
from torchlink.packages.versions import meets
from torchlink.resolver import torches
from torchlink.resolver.candidates import Rebuilt
from torchlink.resolver.fitting import Memory
from torchlink.resolver.network import Network
from torchlink.resolver.packages import Packages, combined
from torchlink.resolver.reasons import Reasons
from torchlink.resolver.search import Chosen, Search
from torchlink.resolver.settings import Settings
from torchlink.resolver.torch_use import TorchUse, is_of_torch
from torchlink.resolver.torches import Torch
from torchlink.resolver.wanted import Wanted

_MENDED_BY_VERSIONS = (
    "torch-version-mismatch", "cxx11-abi-mismatch", "cpu-only-torch", "accelerator-mismatch",
    "cuda-version-mismatch", "python-version-mismatch",
)  # fmt: skip


class Plan(NamedTuple):
    """What a search ended with."""

    search: Search | None
    chosen: Chosen | None
    """None if there is no plan."""
    notes: Sequence[str] = ()


def is_mended_by_versions(finding: Finding) -> bool:
    """Whether another release or build of a package, or of torch, would end the fault."""
    counts = finding.severity == "error" or finding.code == "torch-version-mismatch"
    return counts and finding.code in _MENDED_BY_VERSIONS


class Planner:
    """For the user's requirements, or with none for the environment as a whole."""

    def __init__(
        self,
        packages: Packages,
        wanted: Wanted,
        python: Python | None,
        have: Install | None,
        environment: Environment,
        settings: Settings,
        network: Network,
    ) -> None:
        self.packages, self.wanted, self.settings, self.network = (
            packages,
            wanted,
            settings,
            network,
        )
        self.use = TorchUse(packages)
        self.needs = list(map(packages.overridden, (*wanted.needs, *wanted.constraints)))
        self.current = torches.installed_torch(have) if have else None
        context = Context(environment, packages.machine.platform, torch=have, python=python)
        self.reasons = Reasons(packages, pip_install(context))
        self.findings: Sequence[Finding] | None = None
        """What `check` finds in the environment. It is run unless they are given."""
        self._have, self._environment, self._hardest = have, environment, ""
        self._asked = self._asked_that_use_torch()
        self._users = [n for n, p in packages.installed.items() if have and is_of_torch(p)]

    def _asked_that_use_torch(self) -> list[str]:
        needs, packages = self.wanted.needs, self.packages
        asked = {
            need.name: need._replace(
                specifier=combined(need.name, self.needs),
                extras=need.extras.union(*(n.extras for n in needs if n.name == need.name)),
            )
            for need in needs
        }
        self.use.look_ahead(asked.values(), self.wanted.locked)
        asked.pop("torch", None)
        names = [n for n in asked if self.use.uses_torch(asked[n], n not in self.wanted.locked)]
        for name in names:
            is_elsewhere = known(name).in_table or self._has_own_source(name)
            if (
                not is_elsewhere
                and not packages.published(name)
                and name not in packages.index.listed
            ):
                raise TorchlinkError(f"none of your indexes has a package named `{name}`")
        return names

    def _has_own_source(self, name: str) -> bool:
        package = self.packages.distribution(name)
        return bool(package and direct_source(package))

    @functools.cached_property
    def memory(self) -> Memory:
        """`check` is the judge of what is installed."""
        stays = (n for n in self._users if n not in self._asked or self._has_own_source(n))
        if self.findings is None and any(stays):
            request = Request(self._environment, self._have)
            self.findings = check((), request, with_releases=False).findings
        broken = map(self.owner, filter(is_mended_by_versions, self.findings or ()))
        return Memory(self.use, self.current, list(filter(None, broken)), self._asked)

    def owner(self, finding: Finding) -> str | None:
        """The installed package, of those that use torch, that a finding is about."""
        path, installed = finding.target or "", self.packages.installed
        owners = (n for n in self._users if installed[n].package.recorded_size(path) is not None)
        return next(owners, None)

    def choices(self, fixed: bool) -> Iterator[Torch]:
        """The installed torch, and then the others."""
        if self.current:
            yield self.current
        if not fixed:
            exact = (s.version for s in combined("torch", self.needs) if s.operator == "==")
            backend = self.settings.torch_backend
            pinned = next((v for v in exact if "+" in v), f"0+{backend}" if backend else "")
            packages = self.packages
            others = torches.other_torches(
                self._have, packages.index, packages.machine, pinned, self._environment
            )
            # A build that the user has named is asked for, whatever it costs.
            yield from (torch._replace(loses=None) if pinned else torch for torch in others)

    def allows(self, torch: Torch) -> bool:
        """Whether the user's requirements and constraints do."""
        return meets(torch.version, str(combined("torch", self.needs)))

    def attempt(self, torch: Torch, may_build: bool = False) -> Plan:
        """The best plan beside one torch."""
        search = Search(self.packages, torch, self.memory, may_build)
        names = sorted(self._names(torch), key=lambda name: name != self._hardest)
        chosen = search.run(names, self.needs)
        if chosen is None and search.dead_end:
            self._hardest = search.dead_end.name
        return Plan(search, chosen)

    def best(self, named: Sequence[Torch], fixed: bool) -> Plan:
        """The plan of wheels for the first torch that has one. Unless `named`, it costs no GPU."""
        failed: list[Search] = []
        costly = []
        for torch in filter(self.allows, named or self.choices(fixed)):
            search, chosen, _ = self.attempt(torch)
            assert search
            if chosen is None:
                self._require_certainty(search)
                failed.append(search)
            elif torch.loses and not named:
                ask = f"if that is no loss to you, add --torch {torch.version}"
                costly.append(f"all of it fits {torch}, which {torch.loses}; {ask}")
                break
            else:
                was_first = failed and failed[0].torch == self.current
                why_not = self._why_none(failed[0], hint=False) if was_first else []
                cost = [f"{torch} {torch.loses}"] if torch.loses else []
                return Plan(search, chosen, [*self._other_faults(), *why_not, *cost])
        if not failed:
            return Plan(None, None, costly or self.why_no_torch(named))
        notes = self._why_none(failed[0], hint=True)
        if others := [s.torch.build.release or "" for s in failed[1:] if not s.torch.loses]:
            tried = releases.span(others, self.packages.machine.platform)
            notes.append(f"nor was a set found for torch {tried}")
        return Plan(None, None, [*self._other_faults(), *notes, *costly])

    def why_no_torch(self, named: Sequence[Torch]) -> list[str]:
        """An installer's constraints apply unasked, so the user may not know of them."""
        limit = f"torch{combined('torch', self.needs)}"
        lines = [
            f"torch {named[0].version} is ruled out by {limit}"
            if named
            else f"no torch that can be had here meets {limit}"
        ]
        if constraint := combined("torch", self.wanted.constraints):
            files = listed(self.settings.constraints)
            source = f"; your installer's settings name {files}" if files else ""
            lines.append(f"torch{constraint} is a constraint{source}")
        return lines

    def _why_none(self, search: Search, hint: bool) -> list[str]:
        """With the commands for all that would have to be compiled, not only the first."""
        assert search.dead_end
        chosen = self.attempt(search.torch, may_build=True).chosen or {}
        rebuilt = [c for c in chosen.values() if isinstance(c, Rebuilt)]
        others = [c for c in rebuilt if c.name != search.dead_end.name]
        return [*self.reasons.why_none(search, hint), *map(self.reasons.how_to_build, others)]

    def _other_faults(self) -> list[str]:
        errors = (f for f in self.findings or () if f.severity == "error" and not self.wanted.needs)
        return [
            f"no other version mends this; see `torchlink check`: {finding.message}"
            for finding in errors
            if not (is_mended_by_versions(finding) and self.owner(finding))
        ]

    def _names(self, torch: Torch) -> list[str]:
        """An installed package counts if it is to be mended, or if torch changes."""
        broken = self.memory.broken
        healthy = [name for name in self._users if name not in broken and name not in self._asked]
        if not self.wanted.needs:
            return [*sorted(broken), *(healthy if torch != self.current else ())]
        return self._asked if torch == self.current else [*self._asked, *healthy]

    def doubts(self, search: Search) -> list[str]:
        """Of a failed search: what could not be read, and so may have fitted."""
        assert search.dead_end
        name, packages = search.dead_end.name, self.packages
        unread = [why for who, why in packages.unread.items() if who.startswith(f"{name} ")]
        silent = (packages.index.failures.get(name), packages.makers.failures.get(name))
        return [*(unread if name in search.fitting.doubts else ()), *filter(None, silent)]

    def _require_certainty(self, search: Search) -> None:
        assert search.dead_end
        if gaps := self.doubts(search):
            name = search.dead_end.name
            is_makers = name in self.packages.makers.failures
            advice = "; to do without the maker's page, add --wheels-from indexes" * is_makers
            raise TorchlinkError(
                f"cannot tell whether {name} fits {search.torch}: {listed(gaps, 3)}{advice}"
            )
