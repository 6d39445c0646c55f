"""Several steps, each with its variables, as one command that can be run or pasted."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torchlink.base.environment import Platform
from torchlink.base.text import in_shell, shell_join


class Step(NamedTuple):
    """One program to run."""

    argv: Sequence[str]
    variables: Mapping[str, str] = {}
    may_fail: bool = False
    """Whether the next step runs all the same. Such steps come first."""


def one_command(steps: Sequence[Step], platform: Platform) -> tuple[str, ...]:
    """The argv that runs the steps until one fails. `shell_join` prints it as it is typed."""
    if len(steps) == 1 and not steps[0].variables:
        return tuple(steps[0].argv)
    if platform == "windows" and (line := _for_cmd(steps)):
        return ("cmd", "/c", line)
    line = typed(steps[-1], platform)
    for step in reversed(steps[:-1]):
        if step.may_fail:
            line = f"{typed(step, platform)}; {line}"
        elif platform == "windows":  # the PowerShell that comes with Windows has no `&&`
            line = f"{typed(step, platform)}; if ($?) {{ {line} }}"
        else:
            line = f"{typed(step, platform)} && {line}"
    return in_shell(line, platform)


def _for_cmd(steps: Sequence[Step]) -> str | None:
    """A line for `cmd /c`, which both of Windows' shells can run. None if it would need quotes."""
    line = ""
    for step in steps:
        settings = [f"{name}={value}" for name, value in step.variables.items()]
        words = (*settings, *step.argv)
        if not all(re.fullmatch(r"[\w=+.:;/\\@#<>-]+", word, re.ASCII) for word in words):
            return None
        # A space before `&&` would become part of the value.
        line += "".join(f"set {setting}&& " for setting in settings)
        line += " ".join(step.argv) + (" & " if step.may_fail else " && ")
    return re.sub("[<>]", r"^\g<0>", line.rstrip("& "))


def typed(step: Step, platform: Platform) -> str:
    """One step, as it is typed into `sh` or PowerShell."""
    if platform == "windows":
        quoted = {name: value.replace("'", "''") for name, value in step.variables.items()}
        settings = [f"$env:{name}='{value}';" for name, value in quoted.items()]
    else:
        settings = [f"{name}={shell_join([value])}" for name, value in step.variables.items()]
    return " ".join([*settings, shell_join(step.argv, platform)])
