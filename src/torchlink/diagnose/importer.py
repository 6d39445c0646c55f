"""Really importing modules after `import torch`, each in a process of its own."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torchlink.base.command import started, thread_pool
from torchlink.base.environment import Environment
from torchlink.base.output import scratch_folder
from torchlink.base.progress import Progress
from torchlink.logs.sift import WHOLE

SECONDS = 120
"""How long one import may take."""
_AT_ONCE = min(os.cpu_count() or 1, 4)
_PROGRAM = """
import importlib, os, signal, sys
seconds, at_once, *wanted = sys.argv[1:]
del sys.path[:not getattr(sys.flags, "safe_path", sys.flags.isolated)], sys.argv[1:]
if len(wanted) > 3:
    signal.alarm(int(seconds))
import torch

def load(folder, name):
    sys.path[:0] = [folder] if folder else []
    is_path = "/" in name or "\\\\" in name
    torch.ops.load_library(name) if is_path else importlib.import_module(name)

if len(wanted) == 3:
    load(*wanted[1:])
    sys.exit()
signal.alarm(0)
running = {}

def wait_for_all_but(number):
    while len(running) > number:
        child, status = os.wait()
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        if child in running:
            with open(running.pop(child) + ".status", "w") as file:
                file.write(str(code))

for output, folder, name in zip(wanted[::3], wanted[1::3], wanted[2::3]):
    if not (child := os.fork()):
        for stream in (1, 2):
            os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
        signal.alarm(int(seconds))
        load(folder, name)
        sys.stdout.flush()
        os._exit(0)
    running[child] = output
    wait_for_all_but(int(at_once) - 1)
wait_for_all_but(0)
os._exit(0)
"""
"""Importing torch takes seconds. Given several names, it does that once and forks for each."""
_TIMED_OUT = -14
"""SIGALRM."""


class Import(NamedTuple):
    """Something to import."""

    name: str
    """A module's name, or the path of a library that no package holds."""
    folder: str = ""
    """What must be put on Python's path for it."""


class Outcome(NamedTuple):
    """How an import ended."""

    status: int | None
    """The child's exit status; None if it ran out of time."""
    output: str = ""

    @property
    def last_words(self) -> str:
        """The line that says why it failed."""
        lines = [line.strip() for line in self.output.splitlines() if line.strip()]
        pattern = r"[\w.]*(?:Error|Exception)\b|Fatal Python error"
        errors = [line for line in lines if re.match(pattern, line)]
        ending = "it did not end in time" if self.status is None else f"exit status {self.status}"
        return (errors or lines or [ending])[-1][:300]


def run_imports(
    executable: str, wanted: Sequence[Import], environment: Environment, progress: Progress
) -> dict[Import, Outcome]:
    """The outcome of each. Only on Linux is it safe to fork a process that has imported torch."""
    batches = [wanted] if wanted and environment.platform == "linux" else [[w] for w in wanted]
    outcomes: dict[Import, Outcome] = {}
    with thread_pool(_AT_ONCE) as pool:
        running = pool.map(lambda batch: _run(executable, batch, environment), batches)
        for batch in batches:
            progress(f"import {batch[0].name}", len(outcomes), len(wanted))
            outcomes.update(zip(batch, next(running), strict=True))
    return {each: outcomes[each] for each in wanted}


def _run(executable: str, batch: Sequence[Import], environment: Environment) -> list[Outcome]:
    # Output goes to files: a pipe would stay open in any process that a package leaves behind.
    with scratch_folder() as folder, open(shared := Path(folder, "torch"), "wb") as output:
        files = [Path(folder, str(number)) for number in range(len(batch))]
        words = (w for f, each in zip(files, batch, strict=True) for w in (str(f), *each[::-1]))
        limits = map(str, (SECONDS, _AT_ONCE))
        command = [executable, "-B", "-X", "faulthandler", "-c", _PROGRAM, *limits, *words]
        try:
            with started(command, environment, output=output) as process:
                status: int | None = process.wait(SECONDS * (len(batch) + bool(batch[1:])))
        except subprocess.TimeoutExpired:
            status = None
        of_all = Outcome(None if status == _TIMED_OUT else status, _end_of(shared))
        return [_forked(file, of_all) for file in files]


def _forked(file: Path, of_all: Outcome) -> Outcome:
    if not (stated := file.with_suffix(".status")).exists():
        return of_all
    status = int(stated.read_text())
    return Outcome(None if status == _TIMED_OUT else status, of_all.output + _end_of(file))


def _end_of(path: Path) -> str:
    with open(path, "rb") as file:
        file.seek(max(path.stat().st_size - WHOLE, 0))
        return file.read().decode(errors="replace")
