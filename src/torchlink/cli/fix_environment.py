"""`torchlink fix` for an environment: the question, and the report."""

import argparse
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from torchlink.base.environment import Environment
from torchlink.base.text import shell_join
from torchlink.cli import render, terminal
from torchlink.cli.terminal import say
from torchlink.diagnose import results
from torchlink.diagnose.findings import Finding, Fix, Report
from torchlink.repair.environment.mend import Options, User, mend, undo_command
from torchlink.repair.environment.results import Mended


class _AtTerminal(User, ExitStack):
    """The progress bar gives way whenever something is printed."""

    def __init__(self, options: argparse.Namespace, environment: Environment) -> None:
        ExitStack.__init__(self)
        self._options, self._environment = options, environment
        self._bar = self.enter_context(terminal.progress_bar())
        self.progress = lambda doing, done, total: self._bar(doing, done, total)
        self.declined = False
        self.failures: list[str] = []

    def agrees_to(self, prefix: str, faults: Sequence[Finding], steps: Sequence[str]) -> bool:
        self.close()
        for fault in faults:
            say(f"{fault.severity}[{fault.code}]: {fault.message}")
        say(f"plan for {prefix}:")
        for step in steps:
            say(f"  {step}")
        sys.stdout.flush()
        self.declined = self._options.dry_run or not (self._options.yes or _asked())
        self._bar = self.enter_context(terminal.progress_bar())
        return not self.declined

    def hears_of_failure(self, reason: str, causes: Sequence[Finding]) -> None:
        self.close()
        self.failures.append(reason)
        say(f"that plan is dropped, and has changed nothing: {reason}")
        render.report_findings(Report(tuple(causes)), self._environment)
        self._bar = self.enter_context(terminal.progress_bar())

    def hears_of_stop(self, prefix: str) -> None:
        with suppress(OSError):  # the terminal may have been closed
            self.close()
            undo = undo_command(prefix, self._environment)
            say(f"stopped after {prefix} was changed; to go back: {undo}")
            sys.stdout.flush()


def _asked() -> bool:
    """`input` would put the question on standard error, away from the plan."""
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    print("go on? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def mend_environment(options: argparse.Namespace, environment: Environment) -> int:
    """0 only after real imports have worked, or an undo."""
    wanted = Options(options.torch or None, options.wheels_from, options.undo)
    with _AtTerminal(options, environment) as user:
        result = mend(options.target, wanted, environment, user)
    if options.undo:
        for step in result.steps:
            say(f"undone: {step}")
    elif user.declined:
        more = "more " * result.changed
        say(
            f"nothing {more}was changed"
            + ("" if options.dry_run else "; to go on without a question, add --yes")
        )
        if result.changed:
            say(f"to go back: {undo_command(result.environment, environment)}")
    else:
        _report(result, user.failures, environment)
    return int(not result.ok)


def _report(result: Mended, told: Sequence[str], environment: Environment) -> None:
    platform = environment.platform
    left = tuple(_without_fix(finding, not result.by_hand) for finding in result.remaining)
    render.report_findings(Report(left), environment)
    for note in result.notes:
        if not note.endswith(tuple(told)):
            say(f"note: {note}")
    for cure in result.by_hand:
        say(
            f"help: {cure.summary}"
            + (f": {shell_join(cure.command, platform)}" if cure.command else "")
        )
    if result.changed:
        undo = undo_command(result.environment, environment)
        outcome = "mended, and the imports work" if result.ok else "partly mended"
        say(f"{result.environment} is {outcome}; to go back: {undo}")
    elif result.ok:
        say(f"nothing to fix in {result.environment}: the imports work")
    else:
        say(f"{result.environment} is not mended, and nothing was changed")


def _without_fix(finding: results.Finding, with_cures: bool) -> Finding:
    """What is left must not advise the command that has just left it."""
    cures = (fix for fix in finding.fixes if (fix.command or ())[:2] != ("torchlink", "fix"))
    fixes = [Fix(fix.summary, fix.command) for fix in cures if with_cures]
    if fixes:  # it may have followed one that is gone
        fixes[0] = Fix(re.sub(r"^or,? ", "", fixes[0].summary), fixes[0].command)
    return Finding(**{**vars(finding), "fixes": tuple(fixes)})
