"""`--slim`: relinking `libtorch_cpu.so` with only the code that can be reached."""

import os
import shutil
from typing import TYPE_CHECKING

from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.paths import is_within
from torchlink.ship.pipeline import Pass
from torchlink.ship.plan import Entry, Plan, Reason
from torchlink.ship.platforms.choose import RULES
from torchlink.ship.platforms.linux import RELINKABLE
from torchlink.slim.needs import UnsuitableLibraryError

if TYPE_CHECKING:
    from torchlink.slim.relinking import Linker

LIBRARY = "libtorch_cpu.so"


def _library(plan: Plan) -> Entry | None:
    """Torch's own: another package may bring a copy."""
    library = plan.entries.get(f"{plan.library_folder}/{LIBRARY}")
    return None if library is plan.target else library


def _linker(plan: Plan, library: Entry) -> "Linker":
    from torchlink.slim import relinking

    beside = os.path.dirname(library.path)
    found = {e.name: e.source for e in plan.kept() if os.path.dirname(e.path) == beside}
    blas, cpu = plan.options.blas or "mkl", plan.options.cpu
    return relinking.prepare(library.source, blas, cpu, plan.environment, found)


def _is_demanded(plan: Plan) -> bool:
    """Whether an option asks for something that the whole library does not give."""
    options = plan.options
    return bool(options.blas or options.cpu or options.debug_symbols)


def _obstacle(plan: Plan) -> str | None:
    """Why an environment's libtorch stays whole. `bundle` refuses such a target at once."""
    torch = plan.torch
    if not plan.is_python or not torch or (torch.platform, torch.machine) == RELINKABLE:
        return None
    built_for = f"{torch.machine} {RULES[torch.platform].name}"
    return f"`--slim` relinks libtorch only for x86-64 Linux, and this torch is for {built_for}"


def _refuse(plan: Plan) -> None:
    debug, output = plan.options.debug_symbols, plan.options.output
    if debug and is_within(os.path.realpath(debug), os.path.realpath(output)):
        raise FileError(debug, "would be shipped with the output; name a folder outside it")
    for name in ("blas", "cpu", "debug_symbols", "why"):
        if getattr(plan.options, name) and (obstacle := _obstacle(plan)):
            raise TorchlinkError(f"{obstacle}; drop `--{name.replace('_', '-')}`")
    if _is_demanded(plan) and (library := _library(plan)):
        _linker(plan, library)


def _apply(plan: Plan) -> None:
    if not plan.options.slim:
        return
    if obstacle := _obstacle(plan):
        plan.notes.append(f"{obstacle}: every operator stays, and only Python code is slimmed")
        return
    if not (library := _library(plan)):
        plan.notes.append(f"nothing was slimmed: the target does not load {LIBRARY}")
        return
    from torchlink.slim import relinking

    linked, linker = os.path.join(plan.scratch, LIBRARY), None
    try:
        linker = _linker(plan, library)
        needs = plan.slim_needs(library)
        plan.slimmed = relinking.relink(
            linker,
            linked,
            needs._replace(keep=plan.keep.of_libtorch, why=plan.options.why),
            command=plan.command,
            run_paths=library.changes.run_paths or (),
            debug_folder=plan.options.debug_symbols,
            progress=plan.progress,
        )
    except TorchlinkError as error:
        if _is_demanded(plan) or (linker and not isinstance(error, UnsuitableLibraryError)):
            raise
        plan.warn(f"{LIBRARY} is {'copied' if plan.is_python else 'bundled'} whole: {error}")
        return
    library.replace(Reason("relinked by --slim"), lambda path: shutil.copyfile(linked, path))
    plan.notes += plan.slimmed.notes


PASS = Pass(_apply, _refuse)
