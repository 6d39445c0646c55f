"""Running the environment's own pip or uv on its stage."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from torchlink.base import command
from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.paths import cache_folder
from torchlink.base.progress import Progress
from torchlink.base.text import without_credentials
from torchlink.diagnose.advice.installers import pip_install, uninstall_with
from torchlink.diagnose.evidence.context import Context
from torchlink.libtorch.installs import locate
from torchlink.packages.python import Python
from torchlink.repair.environment.stage import Stage
from torchlink.resolver.settings import pip_options, uv_tables

_ELSEWHERE = ("target", "prefix", "root", "python", "dry-run")
"""With one of these options, pip would not install into the stage."""
_QUIET = {
    "PYTHONNOUSERSITE": "1",
    "PIP_USER": "0",
    "PIP_NO_INPUT": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}
_LOG_END = 1 << 20
_FULL_DISK = re.compile("No space left on device|Disk quota exceeded|not enough space on the disk")


class AttemptError(Exception):
    """A remedy failed in the stage. The next one may not."""

    def __init__(self, reason: str, packages: Sequence[str] = (), log: str = "") -> None:
        self.reason, self.packages, self.log = reason, packages, log
        """`packages` are those to blame, and `log` is the text that may show the cause."""


class Installer:
    """Each failure raises `AttemptError`, and keeps the installer's log."""

    def __init__(self, stage: Stage, progress: Progress) -> None:
        self._stage, self._progress = stage, progress
        python, environment = stage.python, stage.environment
        context = Context(
            environment, environment.platform, torch=locate.torch_in(python), python=python
        )
        self._install = _runnable(pip_install(context), python.executable or "", environment)
        self._by_uv = self._install[1] == "pip"
        self._environment = environment.with_variables(PYTHONPATH="", **_QUIET)
        if self._by_uv:
            _require_uv_to_install_here(environment)
            self._keep_uv_from_copying()
        else:
            self._keep_pip_in_stage(python)

    def install(self, doing: str, *arguments: str) -> None:
        """`pip install`."""
        self._run(doing, [*self._install, *arguments], self._environment)

    def uninstall(self, names: Sequence[str]) -> None:
        """`pip uninstall`."""
        if names:
            self._run("uninstalling", uninstall_with(self._install, *names), self._environment)

    def build(self, name: str, variables: Mapping[str, str], *arguments: str) -> None:
        """`pip install` of a source, which tells of its progress only if it is verbose."""
        words = [*self._install, "--verbose", *arguments]
        self._run(f"compiling {name}", words, self._environment.with_variables(**variables), [name])

    def forget_builds(self, words: Sequence[str]) -> None:
        """Run a command that clears the cache. It fails where there is none, which is as good."""
        command.run(words, self._environment)

    @property
    def command(self) -> Sequence[str]:
        """The words before the arguments of `install`."""
        return self._install

    def _keep_pip_in_stage(self, python: Python) -> None:
        """No variable can unset what a file sets. So variables take the place of all the files."""
        options = pip_options(self._environment, python)
        if options.keys().isdisjoint(_ELSEWHERE):
            return
        variables = {
            f"PIP_{name.upper().replace('-', '_')}": "" if name in _ELSEWHERE else value
            for name, value in options.items()
        }
        variables["PIP_CONFIG_FILE"] = os.devnull
        self._environment = self._environment.with_variables(**variables)

    def _keep_uv_from_copying(self) -> None:
        """Where uv copies, it writes into a file that is there: through the stage's hard link."""
        listed = command.run([self._install[0], "cache", "dir"], self._environment).stdout
        cache = Path(os.fsdecode(listed).strip() or ".").absolute()
        device = next(p for p in (cache, *cache.parents) if p.exists()).stat().st_dev
        variables = dict.fromkeys(("TMPDIR", "TMP"), self._stage.work)  # for UV_NO_CACHE
        variables["UV_LINK_MODE"] = "hardlink"
        if device != os.stat(self._stage.work).st_dev:
            variables["UV_CACHE_DIR"] = os.path.join(self._stage.work, "uv")
        self._environment = self._environment.with_variables(**variables)

    def _run(
        self, doing: str, words: Sequence[str], environment: Environment, blamed: Sequence[str] = ()
    ) -> None:
        log = Path(self._stage.work, "log")
        with (
            open(log, "wb") as output,
            command.started(words, environment, output=output) as process,
        ):
            while (status := _status_soon(process)) is None:
                steps = re.findall(r"\[(\d+)/(\d+)\]", _end_of(log, 1 << 16))
                self._progress(doing, *map(int, steps[-1] if steps else (0, 0)))
        if not status:
            return
        text = self._stage.as_original(without_credentials(_end_of(log, _LOG_END)))
        # On a full disk, the installer's complaint may itself not have been written.
        if _FULL_DISK.search(text) or not shutil.disk_usage(self._stage.work).free:
            raise TorchlinkError(f"the disk became full while {doing}, so that step was not taken")
        reason = f"{doing} failed: {_first_error(text)}; the log is {self._kept(log)}"
        raise AttemptError(reason, blamed, text)

    def _kept(self, log: Path) -> str:
        """People attach it to reports, so it holds no credentials."""
        if folder := cache_folder(self._environment, "logs"):
            os.makedirs(folder, exist_ok=True)
        descriptor, path = tempfile.mkstemp(".log", "torchlink-fix-", folder)
        with open(descriptor, "wb") as kept, open(log, "rb") as original:
            kept.writelines(
                without_credentials(line.decode(errors="replace")).encode() for line in original
            )
        return path


def _require_uv_to_install_here(environment: Environment) -> None:
    """uv has no option that unsets these."""
    for path, table in uv_tables(environment):
        for name in ("target", "prefix"):
            if name in table.get("pip", {}):
                reason = f"its `{name}` has uv install outside the environment; take it out for now"
                raise FileError(str(path), reason)


def _runnable(install: Sequence[str], python: str, environment: Environment) -> Sequence[str]:
    """The environment's own tool; if that is not on this machine, another."""
    for program, *arguments in (
        install,
        (python, "-m", "pip", "install"),
        ("uv", "pip", "install", "--python", python),
        ("pip", "--python", python, "install"),
    ):
        if program == python:
            if command.run([python, "-c", "import pip"], environment).returncode == 0:
                return (python, *arguments)
        elif tool := environment.which(program):
            return (tool, *arguments)
    raise TorchlinkError("the environment has no pip, and neither pip nor uv is on PATH")


def _status_soon(process: subprocess.Popen[bytes]) -> int | None:
    try:
        return process.wait(0.5)
    except subprocess.TimeoutExpired:
        return None


def _end_of(log: Path, size: int) -> str:
    with open(log, "rb") as file:
        file.seek(max(log.stat().st_size - size, 0))
        return file.read().decode(errors="replace")


def _first_error(text: str) -> str:
    """A compiler's first error says more than the installer's last."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    for pattern in (
        r":\d+: (?:fatal )?error|error C\d{4}",
        r"^[\w.]*Error\b",
        r"^(?:ERROR|error): |^\u00d7 ",
    ):
        if found := next((line for line in lines if re.search(pattern, line)), None):
            return found[:300]
    return lines[-1][:300] if lines else "it printed nothing"
