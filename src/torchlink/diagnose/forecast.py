"""`check --torch RELEASE`: what would break under a torch that is not installed."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.output import scratch_folder
from torchlink.base.progress import Progress, silent
from torchlink.base.text import dotted
from torchlink.diagnose.advice.mending import mend
from torchlink.diagnose.causes import (
    accelerator_mismatch,
    cpu_only_torch,
    cuda_version_mismatch,
    gpu_arch_unsupported,
    torch_version_mismatch,
)
from torchlink.diagnose.check.ignoring import ignoring
from torchlink.diagnose.diagnosis import Cure, Diagnosis, Text, findings
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.findings import Forecast, Report, Target
from torchlink.formats.folders import is_compiled
from torchlink.formats.wheel import unpack
from torchlink.libtorch.installs import locate
from torchlink.libtorch.installs.build import Build
from torchlink.libtorch.installs.for_target import machine_of
from torchlink.libtorch.known.cuda_minor import refuses_cuda
from torchlink.libtorch.profile import Misfit, Profile, installed_profile, misfit
from torchlink.libtorch.published import indexed_for, named_offers, offers_beside, present_on
from torchlink.packages.distributions import Distribution, distributions
from torchlink.packages.installed import installed
from torchlink.packages.python import Python
from torchlink.packages.requirements import canonical, specifier_for
from torchlink.packages.versions import meets


class _User(NamedTuple):
    """A distribution that links torch, or that limits its release."""

    package: Distribution
    profile: Profile | None
    pin: str

    def misfit(self, build: Build) -> Misfit | None:
        why = misfit(self.profile, build) if self.profile else None
        # A copy of libtorch is a fault under every release, and `check` names it.
        if why and why.kind != "own torch":
            return why
        if its := refuses_cuda(self.package, build):
            return Misfit("toolkit", f"refuses any CUDA but {dotted(its.version)}")
        accepted = meets(build.stated_version or "", self.pin)
        return None if accepted else Misfit("pin", f"requires torch{self.pin}")


def forecast(
    release: str,
    targets: Sequence[str],
    environment: Environment,
    ignore: Sequence[str] = (),
    progress: Progress = silent,
) -> Report:
    """For the active environment's distributions, or for those that `targets` name. No network."""
    is_ignored = ignoring(ignore)
    python = locate.user_python(environment)
    have = locate.torch_in(python) if python else None
    machine = machine_of(have, python, environment)
    present = present_on(have, machine, environment)
    offer = named_offers(release, present, machine)[0]
    builds = [
        offers_beside(present, other)[0].build(machine) for other in indexed_for(machine)[::-1]
    ]
    builds = [offer.build(machine) if b.release == offer.release else b for b in builds]
    context = Context(environment, machine.platform, None, None, offer.version, python, True)
    with scratch_folder() as scratch:
        packages = _packages(targets, python, scratch)
        users = []
        for done, package in enumerate(packages):
            progress(package.name, done, len(packages))
            profile = installed_profile(package, machine)
            pin = specifier_for("torch", package.requirements, machine)
            users += [_User(package, profile, pin)] if profile or pin else []
        # A misfit is read from the package's files, which for a wheel last only this long.
        fitting = {
            user.package.name: tuple(b.release or "" for b in builds if not user.misfit(b))
            for user in users
        }
        found = [*filter(None, (_diagnosis(user, offer.build(machine), context) for user in users))]
    shared = (
        b.release for b in builds[::-1] if all(b.release in found for found in fitting.values())
    )
    if offer.loses:
        found.append(gpu_arch_unsupported.would_lose(context, offer.loses))
    return Report(
        findings(diagnosis for diagnosis in found if not is_ignored(diagnosis)),
        tuple(_target(user, fitting[user.package.name]) for user in users),
        environment=python.prefix if python else None,
        forecast=Forecast(
            offer.version, tuple(b.release or "" for b in builds), next(shared, None)
        ),
    )


def _packages(targets: Sequence[str], python: Python | None, scratch: str) -> list[Distribution]:
    if not targets and not python:
        raise TorchlinkError("no Python environment found; activate one, or name a wheel")
    present = [p for p in installed(python.sites if python else ()) if p.name != "torch"]
    found = [] if targets else present
    for number, target in enumerate(targets):
        named = [package for package in present if package.name == canonical(target)]
        if target.endswith(".whl"):
            folder = os.path.join(scratch, str(number))
            unpack(
                target,
                folder,
                lambda name: is_compiled(name) or name.endswith((".py", "METADATA", "RECORD")),
            )
            named = distributions([folder])
        if not named and os.path.isdir(target):
            raise FileError(target, "is a folder; to forecast an environment, activate it")
        if not named:
            raise FileError(
                target, "is not a wheel or an installed distribution, which a forecast needs"
            )
        found += named
    return list({(package.name, package.version): package for package in found}.values())


def _target(user: _User, fitting: tuple[str, ...]) -> Target:
    unjudged = user.profile and user.profile.releases is None
    unchecked = ("the release index does not cover its symbols",) if unjudged else ()
    return Target(user.package.name, torch_releases=fitting, unchecked=unchecked)


def _diagnosis(user: _User, build: Build, context: Context) -> Diagnosis | None:
    if not (why := user.misfit(build)):
        return None
    cause = torch_version_mismatch.CAUSE
    if why.kind == "toolkit":
        cause = cuda_version_mismatch.CAUSE
    elif why.kind == "accelerator":
        cause = cpu_only_torch.CAUSE if build.kind == "cpu" else accelerator_mismatch.CAUSE
    context = context._replace(target=user.package.name, package=user.package)
    return cause.diagnosis()(_would_break)(context, user, why)


def _would_break(context: Context, user: _User, why: Misfit) -> Text:
    package, torch = user.package, context.stated_release or ""
    notes = [f"it {why.reason}"]
    if why.kind == "release" and user.pin:  # the table goes by both
        notes = [f"by its symbols it {why.reason}, and it requires torch{user.pin}"]
    outcome = "does not accept" if why.kind == "pin" else "would not load with"
    summary = f"find a release of {package.name} that fits, with those of the other packages"
    cure = Cure(summary, ("torchlink", "resolve", "--torch", torch))
    move = mend(context, "move to that torch, with releases of the packages that fit it", torch)
    headline = f"{package.name} {package.version} {outcome} torch {torch}"
    return Text(headline, notes, [*move, cure])
