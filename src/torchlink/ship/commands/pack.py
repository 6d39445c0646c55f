"""`pack`: a model as one library, with a C interface and a Python module."""

import functools
import os
from dataclasses import dataclass

from torchlink.base.environment import Environment
from torchlink.base.progress import Progress, silent
from torchlink.build.pack import user_files
from torchlink.diagnose.check.run import PathName
from torchlink.ship.collect.model.plan import ModelPlan
from torchlink.ship.options import Options, read_options
from torchlink.ship.outputs.library import Library
from torchlink.ship.passes import floor, licences
from torchlink.ship.pipeline import Pass, ship
from torchlink.slim.needs import Slimmed

PASSES = (Pass(ModelPlan.compile), Pass(ModelPlan.link), licences.PASS, floor.PASS)


@dataclass(frozen=True)
class Packed:
    """A packed model."""

    path: str
    name: str
    """That of its Python module, and the start of those of its C functions."""
    library: str
    """The path of `libNAME.so`."""
    code_size: int
    weights_size: int
    signature: tuple[str, ...]
    """A line for each input, each output and each condition on their sizes."""
    cpu: str
    glibc: str | None
    glibcxx: str | None
    is_identical: bool
    """Whether its results were bit for bit those of the compiled model in torch."""
    from_compiled: float
    from_eager: float | None
    """The largest differences from those and from eager mode's, as shares of the largest value."""
    slimmed: Slimmed | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def pack(
    model: PathName,
    output: PathName,
    *,
    name: str | None = None,
    blas: str | None = None,
    cpu: str | None = None,
    torch: PathName | None = None,
    glibc: str | None = None,
) -> Packed:
    """Write a `.pt2` model into the folder `output`, as a library that needs no torch.

    The keywords are the options of `torchlink pack`. Loading a model runs its code.
    """
    options = read_options({**locals(), "model": (), "slim": True})
    return make(os.fspath(model), name, options, Environment.current())


def make(
    model: str,
    name: str | None,
    options: Options,
    environment: Environment,
    progress: Progress = silent,
) -> Packed:
    """The whole job."""
    collect = functools.partial(ModelPlan, model, name)
    made = ship(options, environment, progress, collect, PASSES, Library)
    plan = made.plan
    library = os.path.join(options.output, plan.relinked_name)
    return Packed(
        options.output,
        plan.name,
        library,
        os.path.getsize(library) - plan.weights_size,
        plan.weights_size,
        tuple(user_files.summary(plan.signature)),
        plan.level,
        plan.glibc,
        plan.glibcxx,
        *made.agreement,
        plan.slimmed,
        tuple(plan.notes),
        tuple(plan.warnings),
    )
