"""`torchlink explain`."""

import argparse
import io
import os
import re
import sys
from collections.abc import Iterator
from typing import cast

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.cli.options import add_json, add_path, add_torch
from torchlink.cli.terminal import say, say_json

EXAMPLES = """\
  make 2>&1 | torchlink explain                     explain a failed build
  torchlink explain ci.log                          explain a saved log
  torchlink explain cmake.log --against setup.log   compare with a build that works
  torchlink explain cxx11-abi-mismatch              read about a cause"""


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add_path(
        parser,
        "log",
        nargs="?",
        default="-",
        metavar="LOG",
        help="a build log or traceback (default: standard input), or a cause's code",
    )
    add_path(parser, "--against", metavar="GOOD_LOG", help="the log of a build that works")
    add_torch(parser)
    add_json(parser)


def run(options: argparse.Namespace, environment: Environment) -> int:
    """Print the causes that a log shows."""
    from torchlink.cli import render
    from torchlink.diagnose.explain.run import explain_pieces

    if not os.path.exists(options.log) and re.fullmatch(
        r"[a-z][a-z0-9]*(?:-[a-z0-9]+)+", options.log
    ):
        return _manual(options.log, options.json)
    if options.log == options.against == "-":
        raise TorchlinkError("only one of the two logs can come from standard input")
    against = _text(options.against) if options.against else None
    report = explain_pieces(_text(options.log), against, options.torch, environment)
    if options.json:
        render.report_json(report, of_log=True)
        return int(not report.ok)
    render.report_findings(report, environment)
    lines = [f"differs: {difference}" for difference in report.differences]
    if options.against and not lines:
        lines = ["the two builds' commands differ in nothing that matters to torch"]
    lines += [f"note: {note}" for note in report.notes]
    for line in [*lines, ""] if lines else ():
        say(line)
    say(render.tally(report, files=False) if report.findings else "no known cause in this log")
    return int(not report.ok)


def _manual(code: str, as_json: bool) -> int:
    import textwrap

    from torchlink.diagnose import catalogue

    try:
        cause = catalogue.require(code)
    except TorchlinkError as error:
        raise TorchlinkError(f"no such file, and {error}") from error
    if as_json:
        say_json({key: value for key, value in cause._asdict().items() if key != "rank"})
        return 0
    style = textwrap.TextWrapper(88, break_long_words=False, break_on_hyphens=False)
    lines = [f"{cause.code}: {cause.summary}", "", *style.wrap(cause.why), "", "What to do:"]
    style.initial_indent, style.subsequent_indent = "  - ", "    "
    for line in lines + [line for cure in cause.cures for line in style.wrap(cure)]:
        say(line)
    return 0


def _text(path: str) -> Iterator[str]:
    from torchlink.formats.compressed import log_text

    if path == "-":
        if not sys.stdin or sys.stdin.isatty():
            raise TorchlinkError(
                "no log given; name a file, or try `make 2>&1 | torchlink explain`"
            )
        yield from log_text(cast("io.BufferedReader", sys.stdin.buffer), "standard input")
        return
    try:
        with open(path, "rb") as stream:
            yield from log_text(stream, path)
    except OSError as error:
        raise FileError.from_os(path, error) from error
