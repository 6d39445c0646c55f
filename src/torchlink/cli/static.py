"""`torchlink static`: link static libraries without whole-archive."""

import argparse
import os
import sys
from collections.abc import Callable

from torchlink.base.environment import Environment
from torchlink.base.errors import TorchlinkError
from torchlink.base.text import count, printable, shell_join
from torchlink.cli import shipping
from torchlink.cli.options import add_models, add_path, add_torch
from torchlink.cli.terminal import progress_bar, say

EXAMPLES = """\
  torchlink static libops.a -o link                       keep all that registers something
  torchlink static libops.a --op myops::blur -o link      keep what one operator needs
  torchlink static --torch libtorch --model m.pt -o link  a static libtorch, for one model
  torchlink static main.o --from-shared --model m.pt -o link
                                                          a static libtorch, made from a wheel
  c++ main.o @link/link.rsp                               then link
  torchlink static --from-shared -o link --link c++ -shared plugin.o -o plugin.so
                                                          a plug-in with a private libtorch"""

_MOST_SHOWN = 40


def configure(parser: argparse.ArgumentParser) -> None:
    """The command's arguments."""
    add_path(
        parser,
        "archives",
        nargs="*",
        metavar="ARCHIVE",
        help="a static library of yours; with --from-shared, an object file too",
    )
    add_path(parser, "-o", "--output", required=True, metavar="DIR", help="the folder to write")
    add_models(parser, "keep what this model needs")
    shipping.add_list(parser, "--op", "OPERATOR", "keep what this operator needs")
    add_path(
        parser,
        "--ops",
        action="append",
        default=[],
        metavar="FILE",
        help="a list of operators, as `torchlink ops` prints; repeatable",
    )
    add_path(
        parser,
        "--torchgen",
        metavar="PATH",
        help="the `torchgen` of your torch's release, or `none`; default: the one beside it",
    )
    add_torch(parser)
    shipping.add_list(parser, "--export", "NAME", "with --from-shared: export just these symbols")
    parser.add_argument(
        "--link",
        nargs=argparse.REMAINDER,
        metavar="COMMAND",
        help="with --from-shared, and last: run this link command, with a static libtorch in "
        "place of the shared one; with -shared, the library's libtorch is private",
    )
    parser.add_argument("--cmake", action="store_true", help=argparse.SUPPRESS)
    shipping.add_options(
        parser,
        "the linked program",
        "with --from-shared: keep this operator or part too",
        "make libtorch's shared libraries into objects, with just what the program needs",
        "--from-shared",
    )


def run(options: argparse.Namespace, environment: Environment) -> int:
    """Write the folder, and say what is kept and how to link it."""
    from torchlink.build.static.cmake_words import for_cmake

    try:
        _run(options, environment, for_cmake if options.cmake else str)
    except TorchlinkError as error:
        if options.cmake:
            raise TorchlinkError(for_cmake(str(error))) from error
        raise
    return 0


def _run(
    options: argparse.Namespace, environment: Environment, reworded: Callable[[str], str]
) -> None:
    from torchlink.build.static import wanted
    from torchlink.build.static.link_files import CMAKE, REASONS, RESPONSE, TARGET
    from torchlink.ship.collect.objects import Objects
    from torchlink.ship.commands.static import make
    from torchlink.ship.options import read_options

    if options.link == []:
        raise TorchlinkError("`--link` takes a whole link command, with its `-o FILE`")
    operators = [*map(wanted.operator_named, options.op)]
    operators += [name for path in options.ops for name in wanted.read_list(path)]
    chosen, folder = read_options(vars(options), "--from-shared"), options.output
    with progress_bar() as progress:
        made = make(options.archives, operators, options.torchgen, chosen, environment, progress)
    made.run_link_command(lambda line: print(printable(line), file=sys.stderr))
    plan, kept = made.plan, made.plan.kept_members
    for line in kept[:_MOST_SHOWN]:
        say(line)
    if len(kept) > _MOST_SHOWN:
        say(f"... and {len(kept) - _MOST_SHOWN:,} more, in {os.path.join(folder, REASONS)}")
    if kept:
        say()
    linker = ["link", "main.obj"] if plan.platform == "windows" else ["c++", "main.o"]
    if plan.slimmed:
        shipping.say_slimmed(plan.slimmed, as_objects=True)
        linker = ["c++", *plan.own_objects]
    else:
        say(f"kept {len(kept):,} of {count(plan.member_count, 'member')}")
    if plan.generated_operators:
        say(f"generated the registration of {count(plan.generated_operators, 'operator')}")
    if made.size:
        linked = plan.noun if isinstance(plan, Objects) else "program"
        start = f"the linked {linked} is {shipping.size_text(made.size).strip()}"
        say(shipping.summary(start, plan.glibc, plan.glibcxx, len(plan.runs)))
    for note in plan.notes:
        say(f"  {'warning' if note in plan.warnings else 'note'}: {reworded(note)}")
    if chosen.link:
        return
    command = [*linker, "@" + os.path.join(folder, RESPONSE)]
    say(f"  help: link with: {shell_join(command, environment.platform)}")
    say(f"  help: or, in CMake, include `{os.path.join(folder, CMAKE)}` and link `{TARGET}`")
