"""`torchlink check`."""

import argparse
from typing import TYPE_CHECKING

from torchlink.base.environment import Environment
from torchlink.base.progress import Progress
from torchlink.cli import options as shared

if TYPE_CHECKING:
    from torchlink.diagnose.findings import Report

EXAMPLES = """\
  torchlink check                                  the whole active environment
  torchlink check --torch 2.16                     what would break under that release
  torchlink check build/demo.so                    an extension, as loaded after `import torch`
  torchlink check plugin.so --after torch --tree   a plug-in, and where each library is found
  torchlink check --root image/                    the environments of an unpacked container
  torchlink check app --model model.pt --gpu sm_90"""


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    shared.add_path(
        parser,
        "targets",
        nargs="*",
        metavar="TARGET",
        help="a program, library, extension, archive, wheel, .pt2, folder or installed package",
    )
    shared.add_path(
        parser,
        "--torch",
        type=str,
        metavar="PATH|RELEASE",
        help="the torch to use (its folder, an environment or a wheel), or a release to forecast",
    )
    shared.add_path(
        parser,
        "--library-path",
        type=str,
        action="append",
        metavar="DIR",
        help="search here instead of in LD_LIBRARY_PATH, PATH or DYLD_LIBRARY_PATH; repeatable",
    )
    shared.add_path(
        parser,
        "--after",
        type=str,
        action="append",
        metavar="LIBRARY",
        help="what is loaded already: a path, a name, `torch` or `none`; repeatable, in order",
    )
    shared.add_path(
        parser,
        "--root",
        metavar="DIR",
        help="check an unpacked image or sysroot by its own files; paths are then inside it",
    )
    shared.add_models(parser, "a model whose operators it must register")
    parser.add_argument("--gpu", metavar="ARCH", help="a GPU that it must run on, such as sm_90")
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="CODE[:NAME]",
        help="leave out a cause, everywhere or in one distribution; repeatable",
    )
    parser.add_argument(
        "--import",
        dest="imports",
        action="store_true",
        help="also import each package in a child process; this runs its code",
    )
    parser.add_argument("--tree", action="store_true", help="show each library and how it is found")
    parser.add_argument(
        "--format",
        choices=("text", "github"),
        default="text",
        help="`github` prints annotations for GitHub Actions",
    )
    shared.add_json(parser)


def run(options: argparse.Namespace, environment: Environment) -> int:
    """Print the report."""
    from torchlink.cli import render, terminal

    with terminal.progress_bar() as progress:
        report = _report(options, environment, progress)
    if options.json:
        render.report_json(report)
        return int(not report.ok)
    for target in report.targets if options.tree else ():
        render.report_tree(target)
    if options.format == "github":
        from torchlink.cli.annotations import annotate

        annotate(report, environment)
    else:
        render.report_findings(report, environment)
    if report.forecast:
        from torchlink.cli.forecast import report_table

        report_table(report.forecast, report.targets)
    render.report_unchecked(report)
    for target in report.targets:
        if target.stable_since and target.path in options.targets:
            since = f"and needs torch {target.stable_since} or later"
            terminal.say(f"{target.path} uses only torch's stable C interface, {since}")
    for note in report.notes:
        terminal.say(f"note: {note}")
    for warning in report.warnings:
        terminal.say(f"warning: {warning}")
    if report.environment:
        terminal.say(f"environment: {report.environment}")
    terminal.say(render.tally(report))
    return int(not report.ok)


def _report(options: argparse.Namespace, environment: Environment, progress: Progress) -> "Report":
    from torchlink.diagnose.check import run as check
    from torchlink.libtorch.installs.locate import is_release

    if options.root:
        from torchlink.diagnose.check.image import check_image

        return check_image(
            options.root,
            options.targets,
            torch=options.torch,
            library_path=options.library_path,
            after=options.after,
            models=options.model,
            gpu=options.gpu,
            ignore=options.ignore,
            imports=options.imports,
            with_releases=options.json,
            progress=progress,
        )
    if options.torch and is_release(options.torch):
        from torchlink.diagnose.forecast import forecast

        others = ("library_path", "after", "model", "gpu", "imports")
        check.refuse_with_forecast(**{name: getattr(options, name) for name in others})
        return forecast(options.torch, options.targets, environment, options.ignore, progress)
    request = check.make_request(
        environment, options.torch, options.library_path, options.after, options.gpu
    )
    then = None
    if options.imports:
        from torchlink.diagnose.real_import import import_packages

        then = import_packages
    return check.run(
        options.targets,
        request,
        models=options.model,
        ignore=options.ignore,
        with_releases=options.json,
        progress=progress,
        then=then,
    )
