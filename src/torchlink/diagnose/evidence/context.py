"""What is known of the process in which a fault shows, beside the fault itself."""

import os
from typing import TYPE_CHECKING, NamedTuple

from torchlink.base.environment import Environment, Platform
from torchlink.base.paths import as_argument
from torchlink.base.text import file_name
from torchlink.libtorch.installs.build import Build
from torchlink.libtorch.installs.install import Install
from torchlink.loader.process import Load, Module, Process
from torchlink.packages.distributions import Distribution
from torchlink.packages.python import Python
from torchlink.packages.requirements import Machine, specifier_for

if TYPE_CHECKING:
    from torchlink.libtorch.installs.origin import Origin
    from torchlink.logs.facts import Clues, Log


class Context(NamedTuple):
    """From `check` most fields are known; from a log, few."""

    environment: Environment
    platform: Platform = "linux"
    """The platform of the files or the log, which need not be this machine's."""
    target: str | None = None
    """The file that is judged, as the user wrote it or as the log names it."""
    torch: Install | None = None
    """The torch whose files may be read: Python's, or the one that the target resolves to."""
    stated_release: str | None = None
    """Without such files: the torch version that a log shows, such as `2.5.1+cu124`."""
    python: Python | None = None
    in_python: bool = False
    """Whether the process is a Python interpreter."""
    imports_torch: bool = False
    package: Distribution | None = None
    """The distribution that installed the target."""
    process: Process | None = None
    load: Load | None = None
    """The target's own load."""
    gpu: int | None = None
    log: "Log | None" = None
    target_is_it: bool = False
    """Whether the text will appear under the target's name, and so calls the target `it`."""

    @property
    def clues(self) -> "Clues":
        """What a log tells of its machine. Without a log, nothing."""
        from torchlink.logs.facts import Clues

        return self.log.clues if self.log else Clues()

    def shows(self, *kinds: str) -> bool:
        """Whether the log has a message of one of these kinds."""
        return bool(self.log and any(symptom.kind in kinds for symptom in self.log.symptoms))

    @property
    def shows_facts(self) -> bool:
        """Whether the log names a missing library or symbol, which says more than most messages."""
        return bool(self.log and self.log.facts)

    def in_package(self, name: str) -> "Context":
        """For a message that names the Python package which failed."""
        log = self.log and self.log._replace(clues=self.clues._replace(package=name))
        return self._replace(in_python=True, log=log)

    @property
    def root(self) -> Module | None:
        """The target's module."""
        return self.load.root if self.load else None

    @property
    def modules(self) -> list[Module]:
        """Everything in the process; nothing for a log."""
        return self.process.modules if self.process else []

    def module(self, path: str | None) -> Module | None:
        """The module to which a fact refers."""
        return next((module for module in self.modules if module.path == path), None)

    @property
    def torch_label(self) -> str:
        """For messages: `torch 2.13.0+cpu`, or `your torch` when nothing tells which."""
        if self.torch:
            return self.torch.label
        return f"torch {self.stated_release}" if self.stated_release else "your torch"

    @property
    def torch_version(self) -> str | None:
        """The version of the user's torch, from its files or the log."""
        return self.torch.version if self.torch else self.stated_release

    @property
    def build(self) -> Build:
        """The user's torch, as far as its files or the log describe it."""
        if self.torch:
            return self.torch.build
        return Build.stated(self.stated_release, self.platform)._replace(machine=self.clues.machine)

    @property
    def origin(self) -> "Origin":
        """Where the user's torch came from. With no sign of anything else, PyPI."""
        from torchlink.libtorch.installs.origin import origin_of, stated_origin

        if self.torch:
            return origin_of(self.torch)
        stated = stated_origin(self.build)
        # pip installs into conda's environments too, and only its versions have a local part.
        by_pip = self.clues.origin == "conda" and "+" in (self.stated_release or "")
        if self.clues.setup.conda_build and not by_pip:
            return "conda"
        return stated if by_pip else self.clues.origin or stated

    @property
    def has_amd_gpu(self) -> bool:
        """Whether torch is for ROCm, or the log names such a GPU."""
        return self.build.kind == "rocm" or (self.log is not None and self.clues.setup.amd)

    @property
    def pin(self) -> str:
        """The torch that the target's package asks for, such as `==2.5.1`; empty if any will do."""
        cpu = self.process.machine if self.process else None
        machine = Machine(self.platform, cpu, self.python.version if self.python else ())
        return specifier_for("torch", self.package.requirements if self.package else (), machine)

    def name(self, path: str | None) -> str:
        """A file in a headline: its name in backticks. The target, when a fact names none."""
        path = path or self.target
        if not path:
            return "an extension" if self.in_python else "the program"
        if self.target_is_it and path == self.target:
            return "it"
        if self.package and path.startswith(self.package.site + os.sep):
            return f"`{os.path.relpath(path, self.package.site)}`"
        return f"`{file_name(path)}`"

    def path(self, path: str | None) -> str | None:
        """A file in a command: the target keeps the spelling that the user gave it."""
        spelling = self.target if not path or (self.root and self.root.path == path) else path
        return spelling and as_argument(spelling)
