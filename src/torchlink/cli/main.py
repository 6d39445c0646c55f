"""The entry point: picks the command, and turns errors and signals into exit statuses."""

import argparse
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, TextIO

from torchlink import __version__
from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.text import printable

COMMANDS = {
    "check": "say whether a binary or an environment will load, and if not, why",
    "explain": "name the cause in a build log or traceback",
    "resolve": "find versions of packages and torch that will load together",
    "which": "name the library and the torch releases that provide a symbol",
    "info": "describe a torch, or one file",
    "fix": "mend a Python environment, or repair a binary without rebuilding it",
    "flags": "print compiler and linker flags for your torch",
    "new": "write a small CMake project that builds and runs",
    "ops": "list the operators that a model uses",
    "bundle": "make a folder that runs on a machine without torch",
    "pack": "make a model into one library that needs no torch",
    "static": "link static libraries without whole-archive",
    "shrink": "copy a Python environment with only the torch that it needs",
}
"""Each is a module here with `EXAMPLES`, `configure(parser)` and `run(options, environment)`."""

_EXAMPLES = """\
  torchlink check                     check the active environment
  torchlink check build/demo.so       check one file
  make 2>&1 | torchlink explain       explain a failed build"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TorchlinkError(f"{message}; see `{self.prog} --help`")


def build_parser(only: str | None = None) -> argparse.ArgumentParser:
    """The whole command line, or just one command's part, which spares importing the others."""
    style: dict[str, Any] = {
        "formatter_class": lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=100),
        "allow_abbrev": False,
    }
    parser = _Parser(
        prog="torchlink",
        description="Diagnose, build against and ship PyTorch's C++ library.",
        epilog=f"examples:\n{_EXAMPLES}",
        **style,
    )
    parser.add_argument("--version", action="version", version=f"torchlink {__version__}")
    if not only:
        import shtab

        shtab.add_argument_to(parser, ["--completion"], help="print a shell's completion script")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", prog="torchlink")
    for name in [only] if only else COMMANDS:
        module = importlib.import_module(f"torchlink.cli.{name}")
        summary = COMMANDS[name]
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"examples:\n{module.EXAMPLES}",
            **style,
        )
        module.configure(command)
        verbose = "show what it reads, runs and decides, on standard error"
        command.add_argument("-v", "--verbose", action="store_true", help=verbose)
        command.set_defaults(carry_out=module.run)
    return parser


def main(arguments: Sequence[str], environment: Environment) -> int:
    """Run one command. 0: no error found; 1: an error found; 2: the job could not be done."""
    try:
        parser = build_parser(arguments[0] if arguments and arguments[0] in COMMANDS else None)
        options = parser.parse_args(arguments)
        if not options.command:
            parser.print_help(sys.stderr)
            return 2
        if options.verbose:
            from torchlink.cli.verbose import show_log

            show_log()
        status: int = options.carry_out(options, environment)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        _discard(sys.stdout)
        if isinstance(error, BrokenPipeError):
            return 141
        return _refuse(
            *FileError.from_os(str(error.filename or "output"), error).problem_and_hint()
        )
    except TorchlinkError as error:
        return _refuse(*error.problem_and_hint())
    except Exception as error:
        if sys.flags.dev_mode:
            sys.excepthook(type(error), error, error.__traceback__)
        return _refuse(
            f"internal error, {error!r}", "PYTHONDEVMODE=1 shows where, for a bug report"
        )
    return status


def _refuse(problem: str, hint: str) -> int:
    try:
        os.getcwd()
    except FileNotFoundError:
        if "no such file" in problem.lower():
            problem, hint = "the working folder has been deleted", "change to one that exists"
    try:
        print(f"torchlink: {printable(problem)}", file=sys.stderr, flush=True)
        if hint:
            print(f"  hint: {printable(hint)}", file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)
    return 2


def _discard(stream: TextIO) -> None:
    """At its exit, Python would try once more to flush what could not be written, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _stop(number: int, _frame: object) -> NoReturn:
    """Leave through every `finally`, so that drafts are removed and children are ended."""
    signal.signal(number, signal.SIG_IGN)  # a closing terminal sends SIGHUP twice
    sys.exit(128 + number)


def run() -> NoReturn:
    """The `torchlink` command."""
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    if not sys.stdout:
        sys.exit(_refuse("standard output is closed", "to discard it, redirect it to /dev/null"))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` stays in force
            signal.signal(number, _stop)
    gc.set_threshold(20_000)  # a short run has little garbage, and looking for it takes a tenth
    status = main(sys.argv[1:], Environment.current())
    gc.freeze()  # spares the collections at exit, which take a tenth of a short run
    sys.exit(status)
