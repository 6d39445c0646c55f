"""The faults of a wheel as its maintainer sees them: in how it was packed, on any machine."""

from collections.abc import Sequence

from torchlink.base.environment import Environment
from torchlink.base.paths import as_argument
from torchlink.base.text import listed
from torchlink.diagnose.causes.duplicate_libtorch import copied_into_wheel
from torchlink.diagnose.causes.torch_version_mismatch import range_too_wide
from torchlink.diagnose.check.examine import Checked
from torchlink.diagnose.diagnosis import Cure, Diagnosis, Text, as_cure
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.lines import is_repair
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.names import is_torch
from torchlink.libtorch.wheels import Wheel
from torchlink.packages.distributions import distributions

REPAIRABLE = ("missing-libtorch-python", "missing-link-library", "executable-stack")
"""The causes, beside a copy of libtorch, whose cure holds on every machine."""


def with_packing(
    wheel: Wheel, scanned: list[Checked], torch: Install | None, environment: Environment
) -> list[Checked]:
    """`scanned` judges its files beside one `torch`. This adds what holds beside any."""
    context = Context(environment, wheel.machine.platform, wheel.path, package=wheel.package)
    errors = {found.code for part in scanned for found in part.diagnoses if found.is_error}
    found = []
    if wheel.torch_copies:
        # A wheel that asks for no torch may be meant for processes without one.
        alone = wheel.declared is None and "duplicate-libtorch" not in errors
        found.append(copied_into_wheel(context, wheel).warning_if(alone))
        scanned = [part.without(lambda d: d.code == "duplicate-libtorch") for part in scanned]
    # The user's own build of a release may export what the indexed one lacks.
    proven = torch.release if torch and not errors and torch.platform == context.platform else None
    if refusing := [release for release in wheel.wrongly_admitted() if release != proven]:
        found.append(range_too_wide(context, wheel, refusing))
    parts = (
        part._replace(diagnoses=[_repaired_as_wheel(d, wheel) for d in part.diagnoses])
        for part in scanned
    )
    return [*parts, Checked(found)]


def without_requirements(
    wheel: Wheel, scanned: list[Checked], sites: Sequence[str]
) -> list[Checked]:
    """A missing library is not an error if a package that an installer would add may bring it."""
    installed = {"torch", *(package.name for package in distributions(sites))}
    wanted = (need.name for need in wheel.package.requirements if need.applies(wheel.machine))
    absent = listed([name for name in dict.fromkeys(wanted) if name not in installed])
    note = f"the wheel requires {absent}, not installed here; install that and check again"

    def lowered(found: Diagnosis) -> Diagnosis:
        foreign = found.code == "library-not-found" and not any(map(is_torch, found.concerns))
        return found.warning_if().noting(note) if absent and foreign else found

    return [part._replace(diagnoses=[*map(lowered, part.diagnoses)]) for part in scanned]


def _repaired_as_wheel(found: Diagnosis, wheel: Wheel) -> Diagnosis:
    """`fix` cannot edit a file inside a wheel, but it can rewrite the wheel."""
    packed = found.context.platform == "linux" and found.code in REPAIRABLE

    def whole(cure: Cure) -> Cure:
        if not cure.command or not is_repair(cure.command):
            return cure
        return cure._replace(
            command=("torchlink", "fix", as_argument(wheel.path), *cure.command[3:])
        )

    def reword(text: Text) -> Text:
        return text._replace(cures=[whole(as_cure(cure)) for cure in text.cures])

    inside = (found.subject or found.target or "").startswith(wheel.folder)
    return found.adding(reword) if packed and inside else found
