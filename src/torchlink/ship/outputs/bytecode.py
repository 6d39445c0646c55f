"""The bytecode of a copy. Without it, every start on a read-only disk compiles the modules."""

import json
import os
import sys
from pathlib import Path

from torchlink.base import command
from torchlink.base.environment import Environment
from torchlink.base.errors import TorchlinkError
from torchlink.ship.collect.environment.packages import Packages
from torchlink.ship.keep import BYTECODE
from torchlink.ship.plan import Entry

_SCRIPT = str(Path(__file__).with_name("compile_bytecode.py"))
_WORKERS = 4
"""Fixed, since the bytes that `marshal` writes depend on what a process has compiled before."""


def write(plan: Packages, folder: str) -> None:
    """For what the runs imported, or with no run for all but tests. `--keep bytecode` is all."""
    if BYTECODE in plan.options.without:
        return
    modules = [(file.path, _may_pause(file, plan)) for file in _chosen(plan)]
    plan.progress("compiling bytecode", 0, 1)
    try:
        _compile(plan, sorted(modules), folder)
    except TorchlinkError as error:
        if plan.keep.bytecode:
            raise
        plan.warn(f"the copy has no bytecode, and will start slowly: {error}")


def _chosen(plan: Packages) -> list[Entry]:
    modules = [f for f in plan.kept() if f.path.endswith(".py") and not f.path.startswith("bin/")]
    if plan.keep.bytecode and not plan.options.slim:
        return modules
    if not plan.runs:
        return [file for file in modules if "/tests/" not in file.path or plan.is_kept(file)]
    chosen = {f for f in modules if f.is_new or plan.is_kept(f) or plan.is_imported(f)}
    folders = {os.path.dirname(file.path) for file in chosen if plan.keep.bytecode}
    return [file for file in modules if file in chosen or os.path.dirname(file.path) in folders]


def _may_pause(file: Entry, plan: Packages) -> bool:
    """The garbage collector rests while torch is imported, or a package that a run imported."""
    top, _, rest = file.path.partition("/")
    is_known = top == "torch" or (bool(plan.runs and file.owner) and plan.is_imported(file))
    return rest == "__init__.py" and is_known and top not in plan.editable


def _compile(plan: Packages, modules: list[tuple[str, bool]], folder: str) -> None:
    """Bytecode is the same on every platform, so our own Python serves if its version fits."""
    python = plan.source.python
    is_like_ours = python and python.version == sys.version_info[:2]
    interpreter = sys.executable if is_like_ours else plan.source.interpreter("bytecode")
    kept = {name: plan.environment.get(name) for name in ("LD_LIBRARY_PATH", "SYSTEMROOT")}
    environment = Environment({"PYTHONHASHSEED": "0", **kept})

    def compile_share(number: int) -> None:
        listing = Path(plan.scratch, f"modules-{number}.json")
        listing.write_text(json.dumps(modules[number::_WORKERS]), encoding="ascii")
        command.run_checked([interpreter, "-BS", _SCRIPT, str(listing)], environment, cwd=folder)

    with command.thread_pool(os.cpu_count() or 1) as pool:
        list(pool.map(compile_share, range(min(_WORKERS, len(modules)))))
