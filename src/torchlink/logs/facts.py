"""What a log shows, as plain values."""

from typing import Literal, NamedTuple

from torchlink.base.environment import Platform
from torchlink.loader.facts import LoadFact
from torchlink.logs.driver import Driver
from torchlink.logs.levels import Levels
from torchlink.logs.python_setup import PythonSetup
from torchlink.logs.tools import FREEZERS, Host, Installer, Tool


class MissingOperator(NamedTuple):
    """An operator that was asked for and that nothing had registered."""

    name: str
    """`ns::op` or `ns::op.overload`; a C++ class as `__torch__.torch.classes.ns.Name`."""
    needed_by: str | None = None
    """The model, where that is known."""


class Symptom(NamedTuple):
    """One message that was recognised. It says what was printed, not why."""

    kind: str
    quote: str
    """The message, for use as evidence."""
    name: str = ""
    """What the message is about: a symbol, library, operator, header or version."""
    other: str = ""
    """A second detail, such as the version that was found instead."""
    file: str = ""
    """The file that failed."""

    @property
    def note(self) -> str:
        """The message, as a finding quotes it."""
        return f"the log says: {self.quote}"


class Command(NamedTuple):
    """A compiler's or linker's command line, reduced to what decides whether torch fits."""

    compiler: str
    links: bool
    libraries: tuple[str, ...] = ()
    """As given, in order: `-ltorch` as `torch`, files by their paths."""
    early: int = 0
    """How many of them stand before the last object or source file."""
    kept: frozenset[str] = frozenset()
    """Stems of the libraries that are linked whole, or kept though nothing refers to them."""
    grouped: bool = False
    torch_roots: tuple[str, ...] = ()
    settings: tuple[tuple[str, str], ...] = ()
    """Such as `("C++ standard", "17")`."""
    output: str | None = None


class Clues(NamedTuple):
    """What a log tells of its machine, besides the errors."""

    platform: Platform | None = None
    about_torch: bool = False
    python: bool = False
    """The failing process is Python."""
    imported: bool = False
    """The file that failed was imported as a module, not opened as a plug-in."""
    importing_torch: bool = False
    """The failure is in `import torch` itself."""
    installing: bool = False
    """pip, setuptools or Cargo is building a package."""
    package: str | None = None
    """The installed Python package in which the last traceback ends, torch's own aside."""
    own_operators: bool = False
    """The unknown operator is missed by Python code that comes with it, not by a model."""
    saved_model: bool = False
    """The error is in the code of a model file, not in code that is being scripted."""
    python_version: str | None = None
    torch_version: str | None = None
    """With its local part, if the log shows one: `2.5.1+cu124`."""
    torch_roots: tuple[str, ...] = ()
    """The folders of the torches that the log names."""
    origin: Literal["conda", "vendor"] | None = None
    """The log shows a conda environment, or a Jetson board or one of NVIDIA's images."""
    machine: str | None = None
    """The CPU, as `Binary.machine` names it, if the log shows only one."""
    interpreter: str | None = None
    """The Python of the environment that the log's paths lie in."""
    standalone: bool = False
    """The log speaks of a libtorch that is no Python package."""
    static: bool = False
    """torch is linked from archives."""
    tool: Tool | None = None
    """What builds or packs the program, such as Cargo or PyInstaller. conda is an `origin`."""
    host: Host | None = None
    """It runs in an image, so a cure belongs in the Dockerfile."""
    system_installer: Installer | None = None
    """The package manager of the log's Linux distribution."""
    as_root: bool = False
    """The log is from root's account or from a container, where `sudo` is often absent."""
    qt: bool = False
    musl: bool = False
    android: bool = False
    retold: bool = False
    """The text has no whole message, and was read as a piece or a paraphrase of one."""
    commands: tuple[Command, ...] = ()
    driver: Driver = Driver()
    setup: PythonSetup = PythonSetup()

    @property
    def frozen(self) -> bool:
        """The program is Python that PyInstaller or a similar tool packed."""
        return self.tool in FREEZERS


class Log(NamedTuple):
    """All that was read from one log."""

    facts: tuple[LoadFact, ...]
    """What a load of the files would have shown as well."""
    operators: tuple[MissingOperator, ...]
    symptoms: tuple[Symptom, ...]
    """What only a log shows."""
    clues: Clues
    excerpt: str = ""
    """The clean text, if it is short and tells of no success."""
    warned: frozenset[LoadFact | Symptom] = frozenset()
    """The facts and symptoms that the log shows only within a warning."""
    levels: Levels = Levels()
