"""Write docs/reference/cli.md from the argument parser, so that it says what `--help` says."""

import argparse
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tools.markdown import table
from torchlink.cli.main import COMMANDS, build_parser

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "cli.md"
_HEAD = """\
<!-- Generated from src/torchlink/cli/ by `make docs`. -->
# Commands and options

`torchlink COMMAND --help` also shows examples. `torchlink --version` prints the version, and
`torchlink --completion SHELL` a completion script: in bash,
`source <(torchlink --completion bash)`.

The exit status is 0 when no error is found, 1 when one is, and 2 when the job could not be done.
Ctrl-C, SIGTERM and SIGHUP leave no unfinished file or child process. SIGKILL may leave a file or
folder with `torchlink-unfinished` in its name, which is safe to delete."""
_PAGE_OF = {"info": "check.md#info"}
"""For a command that is not described in NAME.md."""


class _Argument(NamedTuple):
    name: str
    spelling: str
    meaning: str


def _argument(action: argparse.Action) -> _Argument:
    value = str(action.metavar or "|".join(map(str, action.choices or ())) or action.dest.upper())
    if action.option_strings:
        name = action.option_strings[-1]
        spelling = ", ".join(action.option_strings) + (f" {value}" if action.nargs != 0 else "")
    else:
        name = value
        spelling = value + "..." * (action.nargs in ("*", "+"))
        spelling = f"[{spelling}]" if action.nargs in ("*", "?") else spelling
    return _Argument(name, spelling, (action.help or "").replace("%%", "%"))


def _arguments() -> dict[str, list[_Argument]]:
    """By command. argparse has no public way to list them."""
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        name: [_argument(action) for action in parser._actions if action.dest != "help"]
        for name, parser in commands.choices.items()
    }


def _table(arguments: list[_Argument]) -> str:
    return table(("Argument", "Meaning"), *((f"`{a.spelling}`", a.meaning) for a in arguments))


def _shared(by_command: dict[str, list[_Argument]]) -> list[_Argument]:
    """The options that several commands have. Of those with one name, the commonest counts."""
    uses = Counter(argument for arguments in by_command.values() for argument in arguments)
    commonest = {a.name: a for a, number in reversed(uses.most_common()) if number > 1}
    return [commonest[name] for name in sorted(commonest) if name.startswith("-")]


def page() -> str:
    """The page's text."""
    by_command = _arguments()
    shared = _shared(by_command)
    parts = [_HEAD]
    for name, arguments in by_command.items():
        link, summary = _PAGE_OF.get(name, f"{name}.md"), COMMANDS[name]
        also = ", ".join(f"`{argument.name}`" for argument in arguments if argument in shared)
        parts += [
            f"## [`{name}`]({link})",
            f"{summary[0].upper()}{summary[1:]}.",
            _table([argument for argument in arguments if argument not in shared]),
            f"[Shared options](#shared-options): {also}.",
        ]
    return "\n\n".join([*parts, "## Shared options", _table(shared)]) + "\n"
