"""`fix` for an environment: check, plan, ask, prove, install; and again for what that uncovers."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.lock import locked
from torchlink.base.output import remove_folder
from torchlink.base.progress import Progress, silent
from torchlink.base.text import shell_join
from torchlink.diagnose import results
from torchlink.diagnose.check.run import PathName, strings
from torchlink.diagnose.diagnosis import findings
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.explain.run import diagnose_text
from torchlink.diagnose.findings import Finding, Fix, Report
from torchlink.libtorch.installs import locate
from torchlink.libtorch.installs.for_target import machine_of
from torchlink.packages.python import Python, names_in, python_at
from torchlink.repair.environment.attempt import WORK, attempt
from torchlink.repair.environment.by_hand import by_hand, conda_cure
from torchlink.repair.environment.faults import Survey, survey
from torchlink.repair.environment.installer import AttemptError
from torchlink.repair.environment.journal import HOME, Journal
from torchlink.repair.environment.remedies import (
    Remedy,
    Versions,
    direct_remedies,
    needs_other_versions,
)
from torchlink.repair.environment.results import Mended
from torchlink.repair.environment.steps import describe
from torchlink.resolver import torches
from torchlink.resolver.makers import MAKERS, publishers
from torchlink.resolver.plan import planning
from torchlink.resolver.planner import Planner
from torchlink.resolver.settings import user_settings

_MOST_CHANGES = 12


class User:
    """The one who is asked and told. This one agrees to everything, or to nothing."""

    def __init__(self, agrees: bool) -> None:
        self._agrees = agrees
        self.progress: Progress = silent

    def agrees_to(self, prefix: str, faults: Sequence[Finding], steps: Sequence[str]) -> bool:
        """Whether these steps may be taken against these faults of the environment `prefix`."""
        return self._agrees

    def hears_of_failure(self, reason: str, causes: Sequence[Finding]) -> None:
        """A remedy has failed in the stage, and the next will be tried."""

    def hears_of_stop(self, prefix: str) -> None:
        """A signal or an error ends the run after it has changed the environment `prefix`."""


class Options(NamedTuple):
    """The command's options, but for those that answer its question."""

    torch: str | None = None
    wheels_from: Sequence[str] = ()
    undo: bool = False


def fix(
    env: PathName | None = None,
    *,
    yes: bool = False,
    dry_run: bool = False,
    undo: bool = False,
    torch: PathName | None = None,
    wheels_from: str | Iterable[str] = (),
) -> Mended:
    """Mend a Python environment, or with None the active one. Only with `yes` is it changed.

    The keywords are the options of `torchlink fix`.
    """
    if undo and dry_run:
        raise TorchlinkError("`undo` and `dry_run` exclude each other")
    options = Options(os.fspath(torch) if torch else None, strings(wheels_from), undo)
    return mend(
        os.fspath(env) if env else None, options, Environment.current(), User(yes and not dry_run)
    )


def mend(env: str | None, options: Options, environment: Environment, user: User) -> Mended:
    """The whole job."""
    python = _find(env, options.torch, environment)
    with locked(python.prefix):
        home, journal = os.path.join(python.prefix, HOME), Journal(python.prefix)
        for name in names_in(home):
            if name.startswith(WORK):  # of a run that was killed
                remove_folder(os.path.join(home, name))
        try:
            if options.undo:
                return Mended(True, python.prefix, True, tuple(journal.undo()), (), (), ())
            if journal.is_interrupted:
                undo = undo_command(python.prefix, environment)
                raise TorchlinkError(f"an earlier `fix` was stopped halfway; first run: {undo}")
            return _Mending(python, options, environment, user, journal).run()
        except OSError as error:
            raise FileError.from_os(str(error.filename or python.prefix), error) from error
        finally:
            journal.tidy()


def undo_command(prefix: str, environment: Environment) -> str:
    """As it is typed."""
    return shell_join(("torchlink", "fix", prefix, "--undo"), environment.platform)


def _find(env: str | None, torch: str | None, environment: Environment) -> Python:
    named = locate.torch_at(torch, environment) if torch and not locate.is_release(torch) else None
    if env and not os.path.isdir(env):
        raise FileError(env, "no such folder")
    python = (
        python_at(env, environment) if env else (named and named.python) or _unnamed(environment)
    )
    if not python and env:
        raise FileError(env, "is not a Python environment; name one, or a file to repair")
    if not python or not python.executable:
        raise TorchlinkError(
            "no Python environment that can be run was found; activate one, or name its folder"
        )
    own = locate.torch_in(python)
    if own and own.platform != environment.platform:
        raise FileError(python.prefix, "is for another system; run `fix` there")
    if named and not (own and os.path.samefile(own.root, named.root)):
        raise FileError(torch or "", "is not this environment's torch; name a release to change to")
    return python


def _unnamed(environment: Environment) -> Python | None:
    """Unlike `check`, never torchlink's own merely because no other has a torch."""
    python = locate.user_python(environment._replace(own_python=None))
    own = locate.user_python(environment)
    if own and own != python and locate.torch_in(own) and not (python and locate.torch_in(python)):
        named = shell_join(("torchlink", "fix", own.prefix), environment.platform)
        raise TorchlinkError(f"no environment is active; to mend torchlink's own, run: {named}")
    return python


class _Mending:
    def __init__(
        self,
        python: Python,
        options: Options,
        environment: Environment,
        user: User,
        journal: Journal,
    ) -> None:
        self._python, self._options, self._environment = python, options, environment
        self._user, self._journal = user, journal
        self._done: list[str] = []
        self._proposed: list[str] = []
        self._by_hand: list[Fix] = []
        self._notes: list[str] = []
        self._tried: set[tuple[str, ...]] = set()
        self._imports_work = False

    def run(self) -> Mended:
        try:
            return self._mend_all()
        except BaseException:
            if self._journal.has_changes:
                self._user.hears_of_stop(self._python.prefix)
            raise

    def _mend_all(self) -> Mended:
        now = self._survey(imports=False)
        for _ in range(_MOST_CHANGES):
            if not (now.faults or now.stale_builds or self._other_torch(now) or self._imports_work):
                now = self._survey(imports=True)
                self._note_imports(now)
            if not self._improve(now):
                break
            now = self._survey(imports=False)
        self._journal.forget_earlier_runs()
        is_left = now.faults or now.stale_builds or self._other_torch(now)
        left = results.report(Report(tuple(fault.finding for fault in now.faults))).findings
        return Mended(
            ok=self._imports_work and not is_left,
            environment=self._python.prefix,
            changed=bool(self._done),
            steps=tuple(self._done or self._proposed),
            remaining=left,
            by_hand=tuple(results.Fix(fix.summary, fix.command) for fix in self._by_hand),
            notes=tuple(dict.fromkeys(self._notes)),
        )

    def _survey(self, imports: bool) -> Survey:
        python = python_at(self._python.prefix, self._environment, self._python.version)
        return survey(python or self._python, self._environment, self._user.progress, imports)

    def _note_imports(self, now: Survey) -> None:
        failed = [target for target in now.targets if target.imported is False]
        late = [
            why for target in now.targets for why in target.unchecked if why.startswith("`import ")
        ]
        self._imports_work = not failed and not late
        self._notes += late

    def _named(self, now: Survey) -> list[torches.Torch]:
        release = self._options.torch
        if not release or not locate.is_release(release):
            return []
        machine = machine_of(now.torch, now.python, self._environment)
        return torches.named_release(release, now.torch, machine, self._environment)

    def _other_torch(self, now: Survey) -> bool:
        """Whether `--torch` names a release that is not installed."""
        return any(not torch.install for torch in self._named(now)[:1])

    def _improve(self, now: Survey) -> bool:
        """Carry out the first remedy that holds. False if there is none, or the user declines."""
        machine = machine_of(now.torch, now.python, self._environment)
        asked = publishers(
            self._options.wheels_from, user_settings(self._environment, now.python, machine)
        )
        if self._take_first(direct_remedies(now, MAKERS in asked), now, None):
            return True
        faults = list(filter(needs_other_versions, now.faults))
        if self._proposed or not (faults or self._other_torch(now)):
            return False
        context = Context(self._environment, now.torch.platform, torch=now.torch, python=now.python)
        if condas := [f.package for f in faults if f.package and now.packages[f.package].by_conda]:
            self._by_hand.append(
                conda_cure(context, list(dict.fromkeys(condas)), "conda manages this")
            )
            return False
        wheels_from, progress = self._options.wheels_from, self._user.progress
        with planning(now.python, now.torch, self._environment, progress, wheels_from) as planner:
            fixed = bool(self._options.torch)
            versions = Versions(planner, now, self._environment, self._named(now), fixed)
            is_better = self._take_first(versions, now, planner)
            self._notes += [] if self._proposed else versions.notes
            return is_better

    def _take_first(self, remedies: Iterable[Remedy], now: Survey, planner: Planner | None) -> bool:
        for remedy in remedies:
            steps = list(describe(remedy, now, planner))
            if tuple(steps) in self._tried and not planner:
                continue
            self._tried.add(tuple(steps))
            if cures := by_hand(remedy, now, planner, self._environment):
                self._by_hand, self._proposed = cures, steps
                return False
            faults = [fault.finding for fault in remedy.mends]
            if not self._user.agrees_to(self._python.prefix, faults, steps):
                self._proposed = steps
                return False
            try:
                self._imports_work = attempt(
                    remedy,
                    steps,
                    now,
                    planner,
                    self._journal,
                    self._environment,
                    self._user.progress,
                )
            except AttemptError as error:
                causes = findings(diagnose_text(error.log, now.torch, self._environment))
                self._notes.append(f"{steps[0]}: {error.reason}")
                self._user.hears_of_failure(error.reason, causes)
                if isinstance(remedies, Versions):
                    remedies.disprove(remedy, error.packages, "failed when it was tried")
                continue
            self._done += steps
            return True
        return False
