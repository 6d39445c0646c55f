"""Running a command: the user's compiler, a command that the user handed over, or patchelf.

When torchlink is stopped, the command is ended, with all the processes that it started.
"""

import subprocess
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.log import debug
from torchlink.base.process_tree import ProcessTree
from torchlink.base.text import shell_join


class _Batch:
    """The commands that the threads of one pool are running."""

    def __init__(self) -> None:
        self.running: set[ProcessTree] = set()
        self.stopped = False


_thread = threading.local()


@contextmanager
def started(
    command: Sequence[str],
    environment: Environment,
    *,
    cwd: str | None = None,
    output: int | IO[bytes] = subprocess.PIPE,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command` with no shell, input or terminal. An exception in the block ends it."""
    batch: _Batch = getattr(_thread, "batch", None) or _Batch()
    debug("running %s", shell_join(command, environment.platform))
    with ExitStack() as stack:
        try:
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env=environment.variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            tree = stack.enter_context(ProcessTree(stack.enter_context(process)))
        except OSError as error:
            raise FileError.from_os(command[0], error) from error
        batch.running.add(tree)
        stack.callback(batch.running.discard, tree)
        if batch.stopped:
            tree.end()
        yield process


class _DoneError(Exception):
    """Ends a command that would run for ever."""


@contextmanager
def in_background(
    command: Sequence[str], environment: Environment, output: IO[bytes]
) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command`, and end it after the block."""
    with suppress(_DoneError), started(command, environment, output=output) as process:
        yield process
        raise _DoneError


@contextmanager
def thread_pool(size: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that run commands. Only the main thread hears a signal, so it ends theirs too."""
    batch = _Batch()
    with ThreadPoolExecutor(size, initializer=setattr, initargs=(_thread, "batch", batch)) as pool:
        try:
            yield pool
        except BaseException:
            batch.stopped = True
            pool.shutdown(wait=False, cancel_futures=True)
            for tree in batch.running.copy():
                tree.end()
            raise


def run(
    command: Sequence[str], environment: Environment, *, cwd: str | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run `command`, and collect its output."""
    with started(command, environment, cwd=cwd) as process:
        stdout, stderr = process.communicate()
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def run_checked(command: Sequence[str], environment: Environment, *, cwd: str | None = None) -> str:
    """Run a command that must succeed. Returns its standard output."""
    result = run(command, environment, cwd=cwd)
    if result.returncode:
        lines = result.stderr.decode(errors="replace").strip().splitlines() or ["no message"]
        reason = next((line for line in lines if "error" in line.lower()), lines[-1])
        raise TorchlinkError(f"`{command[0]}` failed with status {result.returncode}: {reason}")
    return result.stdout.decode(errors="replace")
