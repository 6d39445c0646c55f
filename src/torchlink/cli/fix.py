"""`torchlink fix`."""

import argparse
import os

from torchlink.base.environment import Environment
from torchlink.base.errors import TorchlinkError
from torchlink.cli import options as shared

EXAMPLES = """\
  torchlink fix                                mend the active environment; it asks first
  torchlink fix .venv --yes --torch 2.9        with torch 2.9, and without asking
  torchlink fix --undo                         put back what it last replaced
  torchlink fix build/demo.so                  in place; keeps build/demo.so.orig
  torchlink fix app --torch /opt/libtorch -o fixed-app
  torchlink fix wheelhouse/x.whl -o fixed      take a copy of libtorch out of a wheel
  torchlink fix plugin.so --dry-run"""


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    shared.add_path(
        parser,
        "target",
        nargs="?",
        metavar="TARGET",
        help="an environment (default: the active one), or a program, plug-in, extension or wheel",
    )
    shared.add_path(
        parser, "-o", "--output", metavar="OUT", help="write this file, and leave TARGET as it is"
    )
    shared.add_path(
        parser,
        "--torch",
        type=str,
        metavar="PATH|RELEASE",
        help="the torch that a file is to use, or that an environment is to have",
    )
    parser.add_argument("--yes", action="store_true", help="change an environment without asking")
    only_one = parser.add_mutually_exclusive_group()
    only_one.add_argument("--dry-run", action="store_true", help="only say what would be done")
    only_one.add_argument(
        "--undo", action="store_true", help="undo its last change to an environment"
    )
    shared.add_wheels_from(parser)


def run(options: argparse.Namespace, environment: Environment) -> int:
    """A folder, or no target, is an environment."""
    if options.target and not os.path.isdir(options.target):
        if options.undo or options.wheels_from:
            raise TorchlinkError("`--undo` and `--wheels-from` are for an environment's folder")
        return _repair_file(options, environment)
    if options.output:
        raise TorchlinkError("`-o` is for a file; name the one to repair")
    from torchlink.cli.fix_environment import mend_environment

    return mend_environment(options, environment)


def _repair_file(options: argparse.Namespace, environment: Environment) -> int:
    """Print what was done and what is left."""
    from torchlink.cli import render
    from torchlink.cli.terminal import say
    from torchlink.diagnose.check.run import make_request

    arguments = (options.target, make_request(environment, options.torch), options.output)
    if options.target.endswith(".whl"):
        from torchlink.repair.wheel import fix_wheel

        repair = fix_wheel(*arguments, options.dry_run)
    else:
        from torchlink.repair.binary import fix

        repair = fix(*arguments, options.dry_run)
    render.report_findings(repair.remaining, environment)
    if repair.steps:
        partly = "partly " if repair.remaining.findings else ""
        say(f"{f'would {partly}fix' if options.dry_run else f'{partly}fixed'} {repair.path}:")
        for step in repair.steps:
            say(f"  {step}")
    elif repair.copied:
        say(f"copied {options.target} to {repair.path}")
    for note in repair.notes:
        say(f"note: {note}")
    if repair.backup and not options.dry_run:
        say(f"the original is kept as {repair.backup}")
    if repair.remaining.findings:
        say(f"cannot be repaired by editing this file: {render.tally(repair.remaining, False)}")
    elif not repair.steps:
        say(f"nothing to fix in {options.target}")
    return int(not repair.remaining.ok)
