"""Options that several commands share, so that they read the same in each."""

import argparse
import sys
from typing import Any


def add_path(parser: argparse.ArgumentParser, *names: str, **settings: Any) -> None:
    """Add an argument that the shell completes with file names. `type=str` lets it be empty."""
    action = parser.add_argument(*names, **{"type": _path, **settings})
    # shtab is imported only where a completion script may be asked for.
    if shtab := sys.modules.get("shtab"):
        vars(action)["complete"] = shtab.FILE


def _path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return text


def add_torch(parser: argparse.ArgumentParser) -> None:
    """`--torch PATH`. An empty one, as from a build's unset variable, names none."""
    add_path(
        parser,
        "--torch",
        type=str,
        metavar="PATH",
        help="the torch to use: its package folder, a libtorch folder, an environment or a wheel",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    """`--json`."""
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def add_models(parser: argparse.ArgumentParser, purpose: str) -> None:
    """`--model FILE`, repeatable."""
    add_path(
        parser,
        "--model",
        action="append",
        default=[],
        metavar="FILE",
        help=f"{purpose}; repeatable",
    )


def add_device(parser: argparse.ArgumentParser, default: str) -> None:
    """`--device cpu|cuda`."""
    parser.add_argument(
        "--device",
        choices=("cpu", "cuda"),
        help=f"with or without torch's CUDA libraries; default: {default}",
    )


def add_wheels_from(parser: argparse.ArgumentParser) -> None:
    """`--wheels-from SOURCE`, repeatable."""
    parser.add_argument(
        "--wheels-from",
        action="append",
        default=[],
        metavar="SOURCE",
        help="`makers` for their own pages, a builder such as `astral`, "
        "or `indexes` for yours alone; repeatable",
    )
