"""The questions that shipping asks of a platform, with the answers that Linux and macOS share."""

import os
from collections.abc import Collection
from typing import BinaryIO

from torchlink.base.environment import Environment
from torchlink.base.text import dotted
from torchlink.edit.changes import Changes
from torchlink.edit.prune_fatbins import Choice
from torchlink.formats.binary import Binary
from torchlink.packages.python import Python


class Rules:
    """One platform's."""

    name: str
    scripts = "bin"
    """The folder of an environment's commands."""
    gpu_machines: Collection[str] = ()
    """The CPUs for which GPU code can be left out."""

    def can_strip(self, binary: Binary, changes: Changes) -> bool:
        """Whether it has symbols to lose, and loses nothing else with them."""
        return False

    def pruning_obstacle(self, library: Binary) -> str | None:
        """Why its GPU code cannot be moved safely; None if it can."""
        raise NotImplementedError

    def prune(self, path: str, output: BinaryIO, choose: Choice, keep_symbols: bool) -> None:
        """Write a library with only the chosen GPU code."""
        raise NotImplementedError

    def stub_library(self, original: Binary, message: str) -> bytes:
        """What takes the place of one of NVIDIA's libraries."""
        raise NotImplementedError

    def is_linked_just_in_time(self, name: str) -> bool:
        """Whether `torch.compile` links this one of torch's static or import libraries."""
        return False

    def prefix_of(self, site: str) -> str:
        """The folder of the environment whose `site-packages` this is."""
        return os.path.normpath(os.path.join(site, "../../.."))

    def standard_folders(self, python: Python) -> list[str]:
        """Where the modules of its standard library may lie."""
        program = os.path.realpath(python.executable or python.base_prefix)
        prefixes = {python.base_prefix, os.path.dirname(os.path.dirname(program))}
        tag = f"python{dotted(python.version)}"
        places = (f"lib/{tag}", f"lib/{tag}t", f"lib64/{tag}")
        folders = [os.path.join(prefix, place) for prefix in prefixes for place in places]
        return [*folders, *(f"{folder}/lib-dynload" for folder in folders)]

    def make_bare(self, prefix: str, python: Python, host: Environment, to_run: bool) -> None:
        """Make a virtual environment of this Python, without packages.

        Unless it is `to_run`, `check` only reads it.
        """
        real = os.path.realpath(python.executable) if python.executable else ""
        self._describe(prefix, python, os.path.dirname(real))
        names = ("python", "python3", f"python{dotted(python.version)}")
        for name in names if real and host.platform != "windows" else ():
            os.symlink(real, os.path.join(prefix, self.scripts, name))

    def _describe(self, prefix: str, python: Python, home: str) -> None:
        os.makedirs(os.path.join(prefix, self.scripts))
        with open(os.path.join(prefix, "pyvenv.cfg"), "w", encoding="utf-8") as file:
            file.write(f"home = {home}\nversion = {dotted(python.version)}\n")
            file.write("include-system-site-packages = false\n")

    def interpreter_in(self, prefix: str) -> str:
        """That of a virtual environment."""
        return os.path.join(prefix, "bin", "python")
