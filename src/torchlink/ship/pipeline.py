"""The one way to ship: collect, run the original, passes, write, check, run the copy, manifest."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.output import new_folder, remove_folder, scratch_folder
from torchlink.base.paths import is_within
from torchlink.base.progress import Progress
from torchlink.ship import manifest, write
from torchlink.ship.options import Options
from torchlink.ship.plan import Job, Plan
from torchlink.ship.runs import Outcome, Run, Setting

P = TypeVar("P", bound=Plan)


class Pass(NamedTuple):
    """One concern, at up to three moments."""

    apply: Callable[[Any], None] = lambda plan: None
    """Changes the plan, after the original has run."""
    refuse: Callable[[Any], None] = lambda plan: None
    """Raises for what cannot work, before any slow step."""
    verify: Callable[[Any, str], None] = lambda plan, folder: None
    """Looks at what was written."""


class Output(Generic[P]):
    """One kind of folder. `folder` is always the draft, which gets its name at the very end."""

    noun: str
    """What messages call it."""
    format: manifest.Format

    def __init__(self, plan: P) -> None:
        self.plan = plan

    def is_replaceable(self, folder: str) -> bool:
        """Whether an earlier run wrote it. One with an added or changed file is refused."""
        return manifest.is_replaceable(folder, self.format)

    def write(self, folder: str) -> None:
        """Everything but the manifest."""
        write.write_entries(self.plan, folder)

    def check(self, folder: str) -> None:
        """Raise if it would not work, as far as that shows without running it."""

    def setting(self, folder: str, original: Setting) -> Setting:
        """Where a command runs on it, out of reach of the original's files."""
        raise NotImplementedError

    def judge(self, run: Run, outcome: Outcome, folder: str) -> None:
        """Raise if the run did more than its result shows."""

    def hint(self, outcome: Outcome) -> str:
        """What may explain why a run went otherwise."""
        options = self.plan.options
        rounds = options.blas == "onednn" and not (outcome.status or options.tolerance)
        return (
            "; without MKL the last digits of a result differ, so add `--tolerance 1e-4`" * rounds
        )

    def describe(self, folder: str) -> dict[str, object]:
        """The content of its manifest."""
        raise NotImplementedError


Made = TypeVar("Made", bound=Output[Any])


def ship(
    options: Options,
    environment: Environment,
    progress: Progress,
    collect: Callable[[Job], Plan],
    passes: Sequence[Pass],
    kind: type[Made],
) -> Made:
    """The output appears only when all of it has succeeded."""
    with scratch_folder() as scratch:
        plan = collect(Job(options, environment, scratch, progress))
        output = kind(plan)
        _refuse_own_input(plan)
        for each in passes:
            each.refuse(plan)
        with new_folder(options.output, ours=output.is_replaceable) as folder:
            for done, run in enumerate(plan.runs):
                progress("running the original", done, len(plan.runs))
                plan.run_original(run)
            for each in passes:
                each.apply(plan)
            _refuse_own_input(plan)
            output.write(folder)
            progress(f"checking the {output.noun}", 0, 1)
            large = (entry for entry in plan.kept() if entry.size >= manifest.LARGE)
            with manifest.hashing_ahead(os.path.join(folder, entry.path) for entry in large):
                output.check(folder)
                for each in passes:
                    each.verify(plan, folder)
            if plan.runs:
                _run_copy(output, folder)
            progress("writing the manifest", 0, 1)
            manifest.write(folder, output.format, output.describe(folder))
    return output


def _refuse_own_input(plan: Plan) -> None:
    output = plan.options.output
    real = os.path.realpath(output)
    for path in plan.inputs() if output else ():
        if is_within(os.path.realpath(path), real):
            raise FileError(output, f"holds {path}, which it is made from; name another folder")


def _run_copy(output: Output[Plan], folder: str) -> None:
    plan, written = output.plan, write.state_of(folder)
    for done, run in enumerate(plan.runs):
        plan.progress(f"running the {output.noun}", done, len(plan.runs))
        outcome = run.attempt(output.setting(folder, run.original))
        output.judge(run, outcome, folder)
        if difference := run.difference(outcome, output.noun):
            raise TorchlinkError(f"--run `{run.text}` {difference}{output.hint(outcome)}")
    if write.state_of(folder) != written:  # a run has left a log or a cache, or changed a file
        remove_folder(folder)
        os.mkdir(folder)
        output.write(folder)
