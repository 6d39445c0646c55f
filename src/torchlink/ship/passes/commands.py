"""The environment's commands, such as `uvicorn`, in the copy's `bin`.

An installer writes the path of its own Python into each. These take the Python on `PATH`.
"""

import re
from pathlib import Path

from torchlink.base.text import dotted
from torchlink.ship.collect.environment import wheel_data
from torchlink.ship.collect.environment.contents import Contents
from torchlink.ship.pipeline import Pass
from torchlink.ship.plan import Entry, Reason

_COMMAND = Reason("a command, which now takes the Python on PATH")
_TIED = Reason("a launcher that names the environment's Python; a .cmd file takes its place")
_LAUNCHER = '''{shebang}
"""Written by torchlink: a command of the packages in the folder above."""

import os
import site
import sys

packages = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
if packages not in map(os.path.realpath, sys.path):
    sys.path.insert(1, packages)
    site.addsitedir(packages)
    paths = (packages, os.environ.get("PYTHONPATH"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

if __name__ == "__main__":
{body}
'''
_CALL = "    from {} import {} as command\n\n    sys.exit(command{}{}())"
_RUN = (
    '    __import__("runpy").run_path(os.path.realpath(__file__) + ".source", run_name="__main__")'
)
_FOR_WINDOWS = '@python "%~dpn0" %*\n'
_OWN_PYTHON = re.compile(rb"#!(?:/bin/sh\n'''exec' .*python.*\n' '''|(?!/usr/bin/env ).*python.*)")
"""The second form is for a path with a space."""


def _apply(plan: Contents) -> None:
    python = plan.source.python
    shebang = f"#!/usr/bin/env python{dotted(python.version) if python and python.version else 3}"
    scripts = [file for file in plan.kept() if file.path.startswith("bin/") and not file.link]
    metadata = {file.owner: file for file in plan.kept() if file.name in ("METADATA", "PKG-INFO")}
    for owner, like in metadata.items():
        commands = wheel_data.commands(plan.packages[owner]) if owner in plan.packages else {}
        for name, (module, function) in commands.items():
            body = _CALL.format(module, *function.partition("."))
            text = _LAUNCHER.format(shebang=shebang, body=body)
            plan.put_text(f"bin/{name}", like, _COMMAND, text)
            plan.entries[f"bin/{name}"].is_command = True
            if plan.source.torch.platform == "windows":
                plan.put_text(f"bin/{name}.cmd", like, _COMMAND, _FOR_WINDOWS)
                for suffix in (".exe", "-script.py"):
                    if launcher := plan.entries.get(f"bin/{name}{suffix}"):
                        launcher.remove(_TIED)
    for file in (file for file in scripts if not (file.write or file.removed)):
        _launch_script(file, shebang, plan)


def _launch_script(file: Entry, shebang: str, plan: Contents) -> None:
    """A script that a package installs as it is. Its text moves to `NAME.source`."""
    with open(file.source, "rb") as script:
        if not (found := _OWN_PYTHON.match(script.read(8192))):
            return
        script.seek(found.end())
        content = b"#" + script.read()
    if flags := re.findall(rb"(?<= )-[a-zA-Z]+\b", found[0].rpartition(b"python")[2]):
        shebang = " ".join([shebang.replace("env ", "env -S "), *map(bytes.decode, flags)])
    plan.put(f"{file.path}.source", file, _COMMAND, lambda path: Path(path).write_bytes(content))
    plan.put_text(file.path, file, _COMMAND, _LAUNCHER.format(shebang=shebang, body=_RUN))


PASS = Pass(_apply)
