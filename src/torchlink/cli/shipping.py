"""The options and the report that `bundle`, `shrink` and `static` share."""

import argparse
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from torchlink.base.text import count
from torchlink.cli import terminal
from torchlink.cli.options import add_path

if TYPE_CHECKING:
    from torchlink.slim.needs import Slimmed

_BAR = 30


def add_list(parser: argparse.ArgumentParser, option: str, value: str, purpose: str) -> None:
    """A repeatable option."""
    text = f"{purpose}; repeatable"
    parser.add_argument(option, action="append", default=[], metavar=value, help=text)


def add_gpu_options(parser: argparse.ArgumentParser, other_parts: str = "") -> None:
    """`--gpu ARCH` and `--without PART`."""
    add_list(parser, "--gpu", "ARCH", "keep only this GPU's code in torch, such as sm_90")
    parts = "distributed, multi-gpu, fft, sparse, linalg or cudnn"
    add_list(parser, "--without", "PART", f"leave out the GPU libraries of {parts}{other_parts}")


def add_options(
    parser: argparse.ArgumentParser, subject: str, keep: str, slim: str, switch: str = "--slim"
) -> None:
    """Those of all three. `{}` stands for the `subject`, and `switch` turns slimming on."""
    add_list(parser, "--run", "COMMAND", f"must succeed, and print the same; {{}} is {subject}")
    purpose = "with --run: how far the numbers that it prints may differ, such as 1e-4"
    parser.add_argument("--tolerance", type=float, metavar="SHARE", help=purpose)
    add_glibc(parser)
    add_list(parser, "--keep", "NAME", keep)
    parser.add_argument(switch, action="store_true", dest="slim", help=slim)
    add_relinking(parser, f"with {switch}: ")
    if switch == "--slim":
        purpose = "with --slim: write the relinked library's symbols there, by build ID"
        add_path(parser, "--debug-symbols", metavar="DIR", help=purpose)


def add_glibc(parser: argparse.ArgumentParser) -> None:
    """`--glibc VERSION`."""
    parser.add_argument("--glibc", metavar="VERSION", help="refuse what needs a newer glibc")


def add_relinking(
    parser: argparse.ArgumentParser, when: str, example: str = ", such as x86-64-v3"
) -> None:
    """`--blas`, `--cpu` and `--why`. `when` begins the help of each."""
    parser.add_argument(
        "--blas",
        choices=("mkl", "onednn"),
        help=f"{when}link Intel's MKL archives (the default), or no MKL",
    )
    parser.add_argument(
        "--cpu",
        choices=("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"),
        metavar="LEVEL",
        help=f"{when}drop the kernels for CPUs older than this{example}",
    )
    add_list(parser, "--why", "NAME", f"{when}show what keeps this operator or function")


def say_notes(notes: Sequence[str], warnings: Collection[str]) -> None:
    """The warnings come last."""
    for note in sorted(notes, key=lambda note: note in warnings):
        terminal.say(f"{'warning' if note in warnings else 'note'}: {note}")


def summary(start: str, glibc: str | None, glibcxx: str | None, runs: int, *more: str) -> str:
    """The line that ends a report."""
    libstdcxx = f" and a libstdc++ with GLIBCXX_{glibcxx}" if glibcxx else ""
    floor = [f"needs glibc {glibc} or later{libstdcxx}"] if glibc else []
    compared = [f"{count(runs, 'run')} gave the original's result"] if runs else []
    return "; ".join([start, *floor, *more, *compared])


def size_text(size: int) -> str:
    """Ten characters wide."""
    return f"{size / 1e6:7,.1f} MB" if size >= 1e5 else f"{size / 1e3:7.1f} kB"


def say_slimmed(slimmed: "Slimmed", as_objects: bool = False) -> None:
    """The answers to `--why`, and the size of each part, with a bar for what is left of it."""
    for chain in slimmed.chains:
        for line in (*chain, ""):
            terminal.say(line)
    largest = max(1, *(part.after for part in slimmed.parts))
    lines = [("part", f"{'before':>10}  {'after':>10}")]
    for part in slimmed.parts:
        bar = "#" * round(_BAR * part.after / largest)
        # Only Intel's archives bring a licence of their own.
        if as_objects and slimmed.licences and part.name.startswith("MKL"):
            bar = "the link adds what is used, from Intel's archives"
        lines.append(
            (part.name, f"{size_text(part.before)}  {size_text(part.after)}  {bar}".rstrip())
        )
    total = "libtorch's objects" if as_objects else "libtorch_cpu.so"
    lines.append((total, f"{size_text(slimmed.before)}  {size_text(slimmed.after)}"))
    terminal.say_fields(lines)
    terminal.say(f"{count(len(slimmed.operators), 'operator')} kept")
    terminal.say()
