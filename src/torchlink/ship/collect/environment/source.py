"""The environment to shrink: its interpreter, its folders of packages, and its torch."""

import os
import re
from typing import NamedTuple

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.paths import as_opened, is_within
from torchlink.formats.folders import first_binary
from torchlink.libtorch.installs import locate
from torchlink.libtorch.installs.install import Install
from torchlink.packages.python import Python, names_in, python_around, python_at, python_of
from torchlink.ship.platforms.choose import RULES
from torchlink.ship.platforms.linux import RELINKABLE
from torchlink.ship.platforms.rules import Rules


class Source(NamedTuple):
    """What is read. Nothing in it is ever changed."""

    python: Python | None
    sites: tuple[str, ...]
    """The folders into which packages were installed, in the order that `import` searches them."""
    torch: Install

    @property
    def rules(self) -> Rules:
        """Those of torch's platform."""
        return RULES[self.torch.platform]

    @property
    def can_relink(self) -> bool:
        """Whether `--slim` can relink a libtorch for this platform and CPU."""
        return (self.torch.platform, self.torch.machine) == RELINKABLE

    def interpreter(self, purpose: str) -> str:
        """The path of its `python`, which `purpose` needs."""
        if not self.python or not self.python.executable:
            raise TorchlinkError(f"{purpose} needs the environment's Python, and none was found")
        return self.python.executable

    def own_prefixes(self) -> list[str]:
        """The folder of a virtual or conda environment. A system's Python shares its own."""
        python = self.python
        isolated = python and (python.conda or python.prefix != python.base_prefix)
        return [python.prefix] if python and isolated else []


def find(named: str | None, environment: Environment) -> Source:
    """`ENV`: an environment, its `python` or a folder of packages. Without it, the active one."""
    # What `PYTHONPATH` names is the application's own, or an earlier output.
    environment = environment.with_variables(PYTHONPATH="")
    path = os.path.abspath(as_opened(named)) if named else None
    if named and not os.path.exists(named):
        raise FileError(named, "no such file or directory")
    if path and os.path.isfile(os.path.join(path, "torch", "version.py")):
        root = os.path.join(path, "torch")
        loose = Install(root, os.path.join(root, "lib"))
        python = python_around(path, environment) or _python_for(loose, environment)
        return _supported(Source(python, (path,), loose))
    if not path:
        python = locate.user_python(environment)
    elif os.path.isdir(path):
        python = python_at(path, environment)
    else:
        python = python_of(path, environment) if "python" in os.path.basename(path) else None
    if named and not python:
        raise FileError(named, "is not a Python environment; name its folder or its `python`")
    torch = locate.torch_in(python) if python else None
    if not python or not torch or not torch.importable:
        where = f" in {python.prefix}" if python else ""
        raise TorchlinkError(f"no torch found{where}; activate or name the environment that has it")
    sites = tuple(s for s in python.sites if s.endswith(("site-packages", "dist-packages")))
    return _supported(Source(python, sites, torch))


def _python_for(torch: Install, environment: Environment) -> Python | None:
    """For a folder of packages: the user's Python, or of another only the version."""
    python = locate.user_python(environment)
    tags = (re.match(r"_C\.cp(?:ython-)?3(\d+)", name) for name in names_in(torch.root))
    version = next(((3, int(tag[1])) for tag in tags if tag), python.version if python else ())
    program = first_binary([python.executable]) if python and python.executable else None
    is_foreign = torch.platform != environment.platform or (
        program and program.format == "ELF" and program.machine != torch.machine
    )
    if python and python.version == version and not is_foreign:
        return python
    return Python(torch.root, None, version, (), torch.root) if version else None


def _supported(source: Source) -> Source:
    torch = source.torch
    if not torch.machine:
        raise FileError(torch.root, "torch's libraries are missing or damaged; install it again")
    return source


def refuse_output_inside(source: Source, output: str, copied: list[str]) -> None:
    """The output may lie neither in the environment nor in a folder that is `copied`."""
    for folder in (*source.own_prefixes(), *source.sites, *copied):
        if is_within(os.path.realpath(output), os.path.realpath(folder)):
            raise FileError(output, f"lies inside {folder}, which is never changed; name another")
