"""`torchlink shrink`."""

import argparse
from typing import TYPE_CHECKING

from torchlink.base.environment import Environment
from torchlink.base.shell import Step, typed
from torchlink.cli import options as shared
from torchlink.cli import shipping, terminal

if TYPE_CHECKING:
    from torchlink.ship.commands.shrink import Shrunk

EXAMPLES = """\
  torchlink shrink -o deps                      then: PYTHONPATH=deps python app.py
  torchlink shrink .venv -o deps --device cpu --run '{} app.py'
  torchlink shrink .venv -o deps --gpu sm_90 --without multi-gpu --without fft
  torchlink shrink .venv -o deps --slim --run '{} app.py sample.txt'
  torchlink shrink .venv -o deps --slim --serve 'uvicorn app:app --port {port}' \\
      --run 'curl -fsS localhost:{port}/predict'"""


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    shared.add_path(
        parser,
        "env",
        nargs="?",
        metavar="ENV",
        help="an environment, its python, or a folder of packages; default: the active one",
    )
    shared.add_path(
        parser, "-o", "--output", required=True, metavar="DIR", help="the folder to make"
    )
    shared.add_device(parser, "what the environment has")
    shipping.add_gpu_options(parser, "; or bytecode, or with compile what torch.compile needs")
    shipping.add_options(
        parser,
        "the interpreter",
        "compile, bytecode, symbols, a package, or whatever an error or a note names",
        "keep only the operators that the runs may need, and compress the modules that they do not",
    )
    purpose = "a server to start for each --run, which is its client; {port} is a free port"
    parser.add_argument("--serve", metavar="COMMAND", help=purpose)


def run(options: argparse.Namespace, environment: Environment) -> int:
    """Make the copy, and say where its bytes are."""
    from torchlink.ship.commands.shrink import make
    from torchlink.ship.options import read_options

    with terminal.progress_bar() as progress:
        made = make(options.env, read_options(vars(options)), environment, progress)
    if made.slimmed:
        shipping.say_slimmed(made.slimmed)
    _say_sizes(made)
    shipping.say_notes(made.notes, made.warnings)
    start = f"shrank {_size(made.before)} to {_size(made.after)}"
    terminal.say(shipping.summary(start, made.glibc, made.glibcxx, len(options.run)))
    if made.seconds:
        before, after = made.seconds
        terminal.say(
            f"start: the first --run took {after:.1f} s, and {before:.1f} s in the environment"
        )
    if made.absent:
        terminal.say(f"left out, as no run used them: {', '.join(made.absent)}")
        terminal.say("  help: `--keep NAME` brings one back")
    start_app = Step(("python", "app.py"), {"PYTHONPATH": made.path})
    terminal.say(f"use: {typed(start_app, environment.platform)}")
    if made.next_option:
        terminal.say(f"next: {made.next_option}")
    return 0


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def _say_sizes(made: "Shrunk") -> None:
    rows = [(part.name, part.before, part.after) for part in made.parts]
    rows.append(("total", made.before, made.after))
    lines = [(name, f"{_size(before):>10}  {_size(after):>10}") for name, before, after in rows]
    terminal.say_fields([("part", f"{'before':>10}  {'after':>10}"), *lines])
    terminal.say()
