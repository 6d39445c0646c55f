"""`shrink`: a smaller copy of a Python environment's packages."""

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass

from torchlink.base.environment import Environment
from torchlink.base.progress import Progress, silent
from torchlink.diagnose.check.run import PathName
from torchlink.ship import manifest, report
from torchlink.ship.collect.environment import wheel_data
from torchlink.ship.collect.environment.packages import Packages
from torchlink.ship.options import Options, read_options
from torchlink.ship.outputs.site_packages import SitePackages
from torchlink.ship.passes import (
    absent,
    archive,
    commands,
    development_files,
    floor,
    gpu,
    gpu_packages,
    licences,
    outside,
    slim,
    startup,
    strip,
    unneeded,
)
from torchlink.ship.pipeline import ship
from torchlink.ship.report import ShrunkPart
from torchlink.slim.needs import Slimmed

_IN_ORDER = (
    *(unneeded, outside, gpu_packages, gpu, absent, development_files, archive, slim, startup),
    *(commands, strip, licences, floor),
)
PASSES = (startup.BACKPORTS, *(each.PASS for each in _IN_ORDER), outside.OUTSIDE_DLLS)


@dataclass(frozen=True)
class Shrunk:
    """A finished copy. Sizes are in bytes."""

    path: str
    before: int
    after: int
    parts: tuple[ShrunkPart, ...]
    notes: tuple[str, ...]
    next_option: str | None
    """A phrase that names the option that would save the most, and how much."""
    glibc: str | None = None
    glibcxx: str | None = None
    slimmed: Slimmed | None = None
    warnings: tuple[str, ...] = ()
    """These four are as in a `Bundle`."""
    absent: tuple[str, ...] = ()
    """The packages that `slim` has left out."""
    seconds: tuple[float, float] | None = None
    """How long the first run took in the environment, and on the copy."""


def shrink(
    env: PathName | None,
    output: PathName,
    *,
    device: str | None = None,
    gpu: str | Iterable[str] = (),
    without: str | Iterable[str] = (),
    keep: str | Iterable[str] = (),
    run: str | Iterable[str] = (),
    slim: bool = False,
    blas: str | None = None,
    cpu: str | None = None,
    why: str | Iterable[str] = (),
    glibc: str | None = None,
    debug_symbols: PathName | None = None,
    serve: str | None = None,
    tolerance: float | None = None,
) -> Shrunk:
    """Copy the packages of an environment, or with None of the active one, into `output`.

    The keywords are the options of `torchlink shrink`; a repeatable one takes one value or several.
    """
    options = read_options(locals())
    return make(None if env is None else os.fspath(env), options, Environment.current())


def make(
    env: str | None, options: Options, environment: Environment, progress: Progress = silent
) -> Shrunk:
    """The whole job."""
    collect = functools.partial(Packages, env)
    made = ship(options, environment, progress, collect, PASSES, SitePackages)
    plan, sizes = made.plan, made.sizes
    sizes[manifest.NAME] = os.path.getsize(os.path.join(options.output, manifest.NAME))
    return Shrunk(
        options.output,
        sum(entry.size for entry in plan.entries.values()),
        sum(sizes.values()),
        report.by_part(plan, sizes),
        tuple(dict.fromkeys([*plan.notes, *wheel_data.notes(plan)])),
        report.next_option(plan, sizes),
        plan.glibc,
        plan.glibcxx,
        plan.slimmed,
        tuple(plan.warnings),
        tuple(plan.absent),
        made.seconds,
    )
