"""A folder of packages, for `PYTHONPATH`. Another user may run it, in a container or on Lambda."""

import csv
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator

from torchlink.base.environment import Environment
from torchlink.base.errors import TorchlinkError
from torchlink.base.paths import is_within
from torchlink.diagnose.check import run as check
from torchlink.packages.python import Python
from torchlink.packages.requirements import canonical
from torchlink.ship import manifest
from torchlink.ship.collect.environment.contents import records
from torchlink.ship.collect.environment.packages import Packages
from torchlink.ship.keep import BYTECODE, COMPILE
from torchlink.ship.outputs import bytecode
from torchlink.ship.passes.gpu import is_cpu_only
from torchlink.ship.passes.unneeded import COMPILED_PYTHON
from torchlink.ship.pipeline import Output
from torchlink.ship.plan import Reason
from torchlink.ship.runs import Outcome, Run, Setting
from torchlink.ship.write import walk

_SHORT_RUN, _LONGEST_TIMED = 3, 60
"""In seconds."""
_TIME_OF_NEW_FILES = 946_684_800
"""The start of 2000: zip files, and so Lambda, cannot hold the times before 1980."""
_OF_WINDOWS = ("SYSTEMROOT", "WINDIR")
"""The variables by which the system's DLLs are found."""


class SitePackages(Output[Packages]):
    """`sizes`, of each file by its path, is known once it is described."""

    noun, format = "copy", manifest.SHRINK
    seconds: tuple[float, float] | None = None

    def write(self, folder: str) -> None:
        """Files keep their originals' times, and every user may read them."""
        super().write(folder)
        for entry in (entry for entry in self.plan.kept() if not entry.link):
            seconds = max(int(entry.status.st_mtime), _TIME_OF_NEW_FILES)
            os.utime(os.path.join(folder, entry.path), (seconds, seconds))
        self._correct_records(folder)
        bytecode.write(self.plan, folder)
        for path, status in [("", os.stat(folder)), *walk(folder)]:
            wanted = 0o755 if status.st_mode & 0o111 else 0o644
            if stat.S_IMODE(status.st_mode) != wanted and not stat.S_ISLNK(status.st_mode):
                os.chmod(os.path.join(folder, path), wanted)

    def _correct_records(self, folder: str) -> None:
        """Make each `RECORD` list what the copy has. A changed file gets its size, and no hash."""
        plan = self.plan
        for package in plan.packages.values():
            record = plan.entries.get(f"{os.path.basename(package.info)}/RECORD")
            if not record or record.removed:
                continue
            rows = []
            for row in records(package):
                place = plan.moved.get((package.name, row[0]), row[0])
                if (entry := plan.entries.get(place)) and not entry.removed:
                    changed = entry.reason or entry.changes
                    size = os.path.getsize(os.path.join(folder, place)) if changed else 0
                    rows.append([place, "", str(size)] if changed else [place, *row[1:]])
            with open(os.path.join(folder, record.path), "w", encoding="utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(rows)

    def check(self, folder: str) -> None:
        """`check`. Runs can show that the application does without a part that was broken."""
        plan, source = self.plan, self.plan.source
        self._bare = os.path.join(plan.scratch, "bare")
        python = source.python or Python("", None, (), (), "")
        source.rules.make_bare(self._bare, python, plan.environment, to_run=bool(plan.runs))
        libraries = os.pathsep.join(self._elsewhere(plan.environment.paths("LD_LIBRARY_PATH")))
        self._variables = {"VIRTUAL_ENV": self._bare, "LD_LIBRARY_PATH": libraries}
        variables = {name: plan.environment.get(name) for name in _OF_WINDOWS} | self._variables
        bare = Environment({**variables, "PYTHONPATH": folder}, plan.environment.platform)
        if not (errors := _errors(bare)):
            return
        prefix = python.prefix if python.sites else self._bare
        sites = os.pathsep.join(source.sites)
        before = _errors(plan.environment.with_variables(VIRTUAL_ENV=prefix, PYTHONPATH=sites))
        for key, message in errors.items():
            if key not in before:
                raise TorchlinkError(f"the copy would not work: {message} [{key[0]}]")
        for key in errors:
            if not plan.runs:
                elsewhere = source.torch.platform != plan.environment.platform
                where = f" on {source.rules.name}" * elsewhere
                raise TorchlinkError(
                    f"the environment itself does not work: {before[key]} [{key[0]}]; "
                    f"`torchlink check` has the cure, or show with `--run '{{}} app.py'`{where} "
                    "that the application does without it"
                )
            plan.notes.append(f"as in the environment: {before[key]} [{key[0]}]")

    @property
    def _python_version(self) -> str:
        python = self.plan.source.python
        return ".".join(map(str, python.version if python else ()))

    def _elsewhere(self, paths: list[str]) -> list[str]:
        source = self.plan.source
        originals = [*map(os.path.realpath, (*source.sites, *source.own_prefixes()))]
        return [p for p in paths if not any(is_within(os.path.realpath(p), o) for o in originals)]

    def setting(self, folder: str, original: Setting) -> Setting:
        """The bare environment, with the copy on its path."""
        paths = [*self._elsewhere(self.plan.own_paths()), folder]
        interpreter = self.plan.source.rules.interpreter_in(self._bare)
        setting = self.plan.setting(interpreter, paths, (folder,))
        python, *others = self._elsewhere(setting.environment.paths("PATH"))
        programs = os.pathsep.join([python, os.path.join(folder, "bin"), *others])
        environment = setting.environment.with_variables(**self._variables, PATH=programs)
        return setting._replace(environment=environment)

    def judge(self, run: Run, outcome: Outcome, folder: str) -> None:
        """Time the first run on both sides, in turn. A short one gets a second try."""
        if run is not self.plan.runs[0] or outcome.status or outcome.seconds > _LONGEST_TIMED:
            return
        before, after = self.plan.time_original(run), outcome.seconds
        if after < _SHORT_RUN:
            after = min(after, run.attempt(self.setting(folder, run.original)).seconds)
            before = min(before, self.plan.time_original(run))
        self.seconds = before, after

    def hint(self, outcome: Outcome) -> str:
        """A file that was withheld, rounding, or the packages that were left out."""
        plan = self.plan
        hint = plan.withholding.hint(outcome.complaint) if outcome.status else super().hint(outcome)
        if hint or not plan.absent or "--keep" in outcome.complaint:
            return hint
        words = set(map(canonical, re.findall(r"[\w-]+", outcome.complaint)))
        tops = {(canonical(e.path.partition("/")[0]), e.owner) for e in plan.entries.values()}
        named = words | {owner for top, owner in tops if top in words}
        suspects = [name for name in plan.absent if name in named] or plan.absent
        return (
            f"; it may need what was left out, so add `{' '.join(f'--keep {n}' for n in suspects)}`"
        )

    def describe(self, folder: str) -> dict[str, object]:
        """What went and why, and the files that are there."""
        plan, options, torch = self.plan, self.plan.options, self.plan.source.torch
        files = {p: s for p, s in sorted(walk(folder)) if not stat.S_ISDIR(s.st_mode)}
        links = {path for path, status in files.items() if stat.S_ISLNK(status.st_mode)}
        self.sizes = {path: 0 if path in links else s.st_size for path, s in files.items()}
        return {
            "torch": torch.version,
            "python": self._python_version or None,
            "device": "cpu" if is_cpu_only(plan) else torch.variant.split()[0].lower(),
            "gpu": [f"sm_{gpu}" for gpu in plan.gpus],
            "without": [*plan.without, *sorted({COMPILE, BYTECODE} & set(options.without))],
            "keep": sorted(set(options.keep)),
            "blas": (options.blas or "mkl") if plan.slimmed else None,
            "cpu": options.cpu,
            "operators": plan.slimmed and plan.slimmed.operators,
            "absent": plan.absent,
            "removed": list(self._removed()),
            "changed": [
                {"path": e.path, "before": e.size, "after": self.sizes[e.path], **_why(e.reason)}
                for e in plan.kept()
                if e.reason
            ],
            "files": {
                path: None if path in links else manifest.sha256(os.path.join(folder, path))
                for path in files
                if "__pycache__/" not in path
            },
        }

    def _removed(self) -> Iterator[dict[str, object]]:
        """A folder that went whole, for one reason, is one entry."""
        fates: dict[str, set[Reason | None]] = defaultdict(set)
        for entry in self.plan.entries.values():
            for folder in () if entry.reason is COMPILED_PYTHON else _folders_of(entry.path):
                fates[folder].add(entry.reason if entry.removed else None)
        sizes: dict[tuple[str, Reason], int] = defaultdict(int)
        for entry in self.plan.entries.values():
            if entry.reason is COMPILED_PYTHON:
                sizes["**/__pycache__/", entry.reason] += entry.size
            elif entry.removed and entry.reason:
                path = next((f for f in _folders_of(entry.path) if len(fates[f]) == 1), entry.path)
                sizes[path, entry.reason] += entry.size
        for (path, reason), size in sorted(sizes.items(), key=lambda item: item[0][0]):
            yield {"path": path, "size": size, **_why(reason)}


def _errors(environment: Environment) -> dict[tuple[str, str], str]:
    """The message of each error in the active environment, by its cause and its file's name."""
    report = check.run([], check.make_request(environment), with_releases=False)
    errors = (finding for finding in report.findings if finding.severity == "error")
    return {(e.code, os.path.basename(e.target or "")): e.message for e in errors}


def _why(reason: Reason) -> dict[str, str | None]:
    return {"reason": reason.text, "keep": reason.keep}


def _folders_of(path: str) -> Iterator[str]:
    """`a/` and `a/b/` for `a/b/c`."""
    end = 0
    while end := path.find("/", end) + 1:
        yield path[:end]
