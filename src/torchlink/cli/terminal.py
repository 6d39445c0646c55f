"""Writing to the terminal: results on standard output, progress on standard error."""

import functools
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from torchlink.base.environment import Environment
from torchlink.base.log import debug, is_logging
from torchlink.base.progress import Progress, silent
from torchlink.base.text import printable

_QUIET_SECONDS = 0.2


def say(line: str = "") -> None:
    """Print one line of a result. Control characters in it come out as escapes."""
    print(printable(line))


def say_fields(fields: Sequence[tuple[str, str]]) -> None:
    """Print labels and values in two columns."""
    width = max((len(label) for label, _ in fields), default=0)
    for label, value in fields:
        say(f"{label:<{width}}  {value}")


def say_json(content: Mapping[str, object]) -> None:
    """Print a command's JSON, under its schema number."""
    import json

    print(json.dumps({"schema": 1, **content}, indent=2))


def uses_colour(environment: Environment) -> bool:
    """Only on a terminal that has it, and never with `NO_COLOR`."""
    plain = environment.get("NO_COLOR") or environment.get("TERM") == "dumb"
    capable = environment.platform != "windows" or environment.get("WT_SESSION")
    return bool(sys.stdout.isatty() and capable and not plain)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal, once the work has lasted long enough to need one; nothing in a pipe."""
    if is_logging():
        # Work that has no steps says the same thing again and again.
        log_new = functools.lru_cache(maxsize=1)(lambda doing: debug("%s", doing))
        yield lambda doing, _done, _total: log_new(doing)
        return
    if not sys.stderr.isatty():
        yield silent
        return
    started = time.monotonic()
    with ExitStack() as stack:
        bar: Progress | None = None

        def show(doing: str, done: int, total: int) -> None:
            nonlocal bar
            if not bar and time.monotonic() - started > _QUIET_SECONDS:
                bar = stack.enter_context(_rich_bar())
            if bar:
                bar(doing, done, total)

        yield show


@contextmanager
def _rich_bar() -> Iterator[Progress]:
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
    )
    stderr = console.Console(stderr=True)
    with progress.Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("")
        yield lambda doing, done, total: bar.update(
            task, description=printable(doing), completed=done, total=total
        )
