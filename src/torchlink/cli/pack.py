"""`torchlink pack`: make a model into one library that needs no torch."""

import argparse

from torchlink.base.environment import Environment
from torchlink.base.text import shell_join
from torchlink.cli import shipping
from torchlink.cli.options import add_path, add_torch
from torchlink.cli.terminal import progress_bar, say

EXAMPLES = """\
  torchlink pack model.pt2 -o packed                 torch's own results, bit for bit
  torchlink pack model.pt2 -o packed --blas onednn   smaller, and needs no archives of MKL"""


def configure(parser: argparse.ArgumentParser) -> None:
    """The command's arguments."""
    purpose = "a .pt2 file, exported or compiled by AOTInductor; loading it runs its code"
    add_path(parser, "file", metavar="MODEL", help=purpose)
    add_path(parser, "-o", "--output", required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--name", help="of the library and the module; default: the file's stem")
    add_torch(parser)
    shipping.add_glibc(parser)
    shipping.add_relinking(parser, "", "; default: x86-64-v3")


def run(options: argparse.Namespace, environment: Environment) -> int:
    """Write the folder, and say what the model takes and how to call it."""
    from torchlink.ship.commands.pack import make
    from torchlink.ship.options import read_options

    chosen = read_options({**vars(options), "slim": True})
    with progress_bar() as progress:
        made = make(options.file, options.name, chosen, environment, progress)
    if made.slimmed and options.why:
        shipping.say_slimmed(made.slimmed, as_objects=True)
    for line in (*made.signature, ""):
        say(line)
    shipping.say_notes(made.notes, made.warnings)
    code, weights = (shipping.size_text(n).strip() for n in (made.code_size, made.weights_size))
    start = f"{made.library}: {code} of code and {weights} of weights, for {made.cpu}"
    say(shipping.summary(start, made.glibc, made.glibcxx, 0))
    compiled = "bit for bit" if made.is_identical else _closeness(made.from_compiled)
    eager = "" if made.from_eager is None else f", and eager mode {_closeness(made.from_eager)}"
    say(f"it matches torch's compiled model {compiled}{eager}")
    path = shell_join([made.path])
    say(f"  help: in Python, with PYTHONPATH={path}: import {made.name}; {made.name}.run(*arrays)")
    say(f"  help: in C, include {made.name}.h, and use `find_package({made.name})` or pkg-config")
    return 0


def _closeness(distance: float) -> str:
    return f"within {distance:.0e}" if distance else "exactly"
