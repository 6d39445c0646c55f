"""`bundle`: a folder that runs wherever it is moved, on a machine without torch."""

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass

from torchlink.base.environment import Environment
from torchlink.base.progress import Progress, silent
from torchlink.diagnose.check.run import PathName, PathNames
from torchlink.ship import cautions
from torchlink.ship.collect.application import Application
from torchlink.ship.options import Options, read_options
from torchlink.ship.outputs.folder import BundledFile, Folder
from torchlink.ship.passes import floor, gpu, licences, run_paths, slim, strip
from torchlink.ship.pipeline import Pass, ship
from torchlink.slim.needs import Slimmed

PASSES = (
    Pass(Application.refuse_incomplete, refuse=floor.of_originals),
    *(each.PASS for each in (slim, gpu, run_paths, strip, licences, floor)),
)


@dataclass(frozen=True)
class Bundle:
    """A finished bundle."""

    path: str
    target: str
    """The path of the target's copy."""
    files: tuple[BundledFile, ...]
    glibc: str | None = None
    """For Linux: the lowest glibc with which it loads."""
    glibcxx: str | None = None
    """The lowest `GLIBCXX` version of the machine's libstdc++, unless it carries its own."""
    slimmed: Slimmed | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """Those of the notes which say that something the user would count on does not hold."""
    failed_runs: tuple[str, ...] = ()
    """Always empty: a command that fails with the original raises an error."""
    instruction_sets: tuple[str, ...] = ()
    """Those that the code in its models needs of the CPU, such as `AVX2`."""


def bundle(
    target: PathName,
    output: PathName,
    *,
    torch: PathName | None = None,
    device: str | None = None,
    model: PathNames = (),
    run: str | Iterable[str] = (),
    slim: bool = False,
    keep: str | Iterable[str] = (),
    glibc: str | None = None,
    include: PathNames = (),
    blas: str | None = None,
    cpu: str | None = None,
    why: str | Iterable[str] = (),
    gpu: str | Iterable[str] = (),
    without: str | Iterable[str] = (),
    debug_symbols: PathName | None = None,
    tolerance: float | None = None,
) -> Bundle:
    """Copy a program or library, with all that it needs, into the folder `output`.

    The keywords are the options of `torchlink bundle`; a repeatable one takes one value or several.
    """
    return make(os.fspath(target), read_options(locals()), Environment.current())


def make(
    target: str, options: Options, environment: Environment, progress: Progress = silent
) -> Bundle:
    """The whole job."""
    collect = functools.partial(Application, target)
    made = ship(options, environment, progress, collect, PASSES, Folder)
    plan = made.plan
    cautions.add(plan, made.cpus)
    return Bundle(
        path=options.output,
        target=os.path.join(options.output, *plan.target.path.split("/")),
        files=made.files,
        glibc=plan.glibc,
        glibcxx=plan.glibcxx,
        slimmed=plan.slimmed,
        notes=tuple(dict.fromkeys(plan.notes)),
        warnings=tuple(dict.fromkeys(plan.warnings)),
        instruction_sets=tuple(made.instruction_sets),
    )
