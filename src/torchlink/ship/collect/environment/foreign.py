"""`--run` for an environment that is built for another platform or CPU than this machine's."""

import platform
from collections.abc import Collection, Sequence

from torchlink.base import command
from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.ship.collect.environment.source import Source
from torchlink.ship.runs import Run

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


def emulator(
    source: Source, runs: Sequence[Run], commands: Collection[str], environment: Environment
) -> list[str]:
    """The words that the runs put before the interpreter, if this machine cannot start it.

    Runs that cannot work here are refused.
    """
    torch, host = source.torch, platform.machine().lower()
    built_for = f"{torch.machine} {source.rules.name}"
    refusal = f"`--run` cannot start an environment for {built_for} on this machine"
    if runs and torch.platform != environment.platform:
        # Wine is no way round: the paths in PYTHONPATH and in the trace would be another system's.
        raise TorchlinkError(f"{refusal}; drop it, or run torchlink on {source.rules.name}")
    if not runs or torch.machine == _MACHINES.get(host, host):
        return []
    if _starts(source.interpreter("`--run`"), environment):
        return []
    if any(run.shipped_words[0] in ("{}", *commands) for run in runs):
        example = f"qemu-{torch.machine} -L SYSROOT {{}} app.py"
        way = f"name an emulator, as in `--run '{example}'`" if torch.platform == "linux" else ""
        raise TorchlinkError(f"{refusal}; {way or 'drop it'}")
    words = runs[0].shipped_words
    return words[: words.index("{}")] if "{}" in words else []


def _starts(python: str, environment: Environment) -> bool:
    """The kernel may have an emulator of its own, through binfmt_misc or Rosetta."""
    try:
        return not command.run([python, "-BISc", ""], environment).returncode
    except FileError:
        return False
