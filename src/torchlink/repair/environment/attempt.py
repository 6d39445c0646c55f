"""One remedy: carried out in a stage, proved there, and only then moved into the environment."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from torchlink.base.environment import Environment
from torchlink.base.errors import TorchlinkError
from torchlink.base.output import scratch_folder
from torchlink.base.progress import Progress
from torchlink.diagnose.check.stage import Request
from torchlink.formats.folders import files_below
from torchlink.libtorch.installs import locate
from torchlink.packages.installed import installed
from torchlink.packages.python import Python
from torchlink.repair import binary
from torchlink.repair.environment import building
from torchlink.repair.environment.faults import Survey, survey
from torchlink.repair.environment.installer import AttemptError, Installer
from torchlink.repair.environment.journal import HOME, Changes, Journal
from torchlink.repair.environment.proof import prove
from torchlink.repair.environment.remedies import Remedy
from torchlink.repair.environment.stage import Stage
from torchlink.resolver.output import resolution
from torchlink.resolver.planner import Planner

WORK = "work-"
_GPU_LIBRARY = re.compile(r"nvidia-|cuda-")


def attempt(
    remedy: Remedy,
    steps: Sequence[str],
    before: Survey,
    planner: Planner | None,
    journal: Journal,
    environment: Environment,
    progress: Progress,
) -> bool:
    """Whether every import is known to work now. After an exception, nothing has changed."""
    if remedy.stale_builds:
        files = [file for folder in remedy.stale_builds for file in files_below(folder)]
        journal.apply(Changes(removed=files, removed_folders=remedy.stale_builds), steps)
        return False
    home, listed = os.path.join(before.python.prefix, HOME), _listed(before.python)
    os.makedirs(home, exist_ok=True)
    with scratch_folder(home, WORK) as work:
        progress("making a staging copy of the environment", 0, 0)
        stage = Stage(before.python, os.path.join(home, os.path.basename(work)), environment)
        try:
            changes = stage.changes(_carry_out(remedy, before, stage, planner, progress))
            stage.require_own(changes)
            after = survey(stage.python, stage.environment, progress, imports=False)
            works = prove(remedy, before, after, (environment, stage.environment), progress)
        except AttemptError as error:
            error.reason, error.log = map(stage.as_original, (error.reason, error.log))
            raise
        if _listed(before.python) != listed:
            raise TorchlinkError(
                "another program has changed the environment meanwhile; run this again"
            )
        journal.apply(changes, steps)
    # What was compiled or edited may have depended on where the stage lay.
    return works and not remedy.rebuilds and not remedy.binaries


def _listed(python: Python) -> list[tuple[str, int]]:
    return [
        (package.info, os.stat(package.info).st_mtime_ns) for package in installed(python.sites)
    ]


def _carry_out(
    remedy: Remedy, before: Survey, stage: Stage, planner: Planner | None, progress: Progress
) -> list[str]:
    """Returns the files that were made here, and so may name the stage."""
    made = []
    for path in map(stage.staged, remedy.binaries):
        if not stage.make_own(path):
            raise AttemptError(f"{path} lies outside the environment; give it to `torchlink fix`")
        request = Request(stage.environment, locate.torch_in(stage.python))
        if backup := binary.fix(path, request).backup:
            os.unlink(backup)  # the journal keeps the original
        made.append(path)
    if not remedy.installs and not remedy.plan:
        return made
    installer = Installer(stage, progress)
    for arguments in remedy.installs:
        installer.install("installing", *arguments)
    if planner and remedy.plan and (remedy.wheels or remedy.torch):
        plan = Path(stage.work, "plan.txt")
        plan.write_text(resolution(remedy.plan, planner).requirements, "utf-8")
        installer.uninstall([*_same_versions(remedy, before), *_old_gpu_libraries(remedy, before)])
        installer.install("installing", "--requirement", str(plan))
    for rebuilt in remedy.rebuilds if planner else ():
        assert planner
        made += building.build(rebuilt, stage, installer, planner)
    return made


def _same_versions(remedy: Remedy, before: Survey) -> list[str]:
    """An installer would take the installed build for the one that is pinned, even by address."""
    have = {name: package.version for name, package in before.packages.items()}
    return [wheel.name for wheel in remedy.wheels if have.get(wheel.name) == str(wheel.version)]


def _old_gpu_libraries(remedy: Remedy, before: Survey) -> list[str]:
    """Those of another major version of CUDA share files with the new ones, under other names."""
    new, old = remedy.torch.build if remedy.torch else None, before.torch.build
    if not new or (new.kind, new.cuda_major) == (old.kind, old.cuda_major):
        return []
    found = ["torch"]
    for name in found:
        needs = before.packages[name].requirements if name in before.packages else ()
        found += (r.name for r in needs if _GPU_LIBRARY.match(r.name) and r.name not in found)
    others = (p for name, p in before.packages.items() if name not in found)
    still_needed = {
        r.name for package in others for r in package.requirements if "extra" not in r.marker
    }
    return [name for name in found[1:] if name in before.packages and name not in still_needed]
