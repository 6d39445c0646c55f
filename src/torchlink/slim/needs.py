"""What a caller asks of a slim library, and what it is told. Nothing heavy is imported here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from torchlink.base.errors import FileError

if TYPE_CHECKING:
    from torchlink.libtorch.models.reader import Model

LEVELS = ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4")
"""The values of `--cpu`, from the oldest."""


class UnsuitableLibraryError(FileError):
    """This library cannot be relinked, whatever the options. Nothing was written."""


class User(NamedTuple):
    """What one binary or object of the program says about its needs."""

    imports: frozenset[str]
    defines: frozenset[str]
    constants: Sequence[bytes]


class Needs(NamedTuple):
    """All that says what must stay."""

    users: Sequence[str | User] = ()
    """The other binaries in the process, by path; or objects that have been read."""
    models: "Sequence[Model]" = ()
    keep: Sequence[str] = ()
    """As `--keep` names them. A name that the library lacks is refused."""
    operators: Sequence[str] = ()
    """They count as a model's would. Those that the library lacks are passed over."""
    spare_symbols: Sequence[str] = ()
    """Optional symbols that stay in case they are called. They ask for no feature."""
    costly_operators: Sequence[str] = ()
    """They do not stay for the spare symbols' sake."""
    symbols: Sequence[str] = ()
    """They count as a user's imports would."""
    optional_symbols: Sequence[str] = ()
    """They stay exported, but a function among them keeps nothing, and may be a stub."""
    all_registrations: bool = False
    """Whether every kernel must be registered at load, if only as a stub. Python needs that."""
    everything: bool = False
    """Whether every operator, feature and export stays."""
    why: Sequence[str] = ()
    """As `--why` names them."""
    compiled_operators: Sequence[str] = ()
    """Those that a compiled model calls by name. They need no interpreter."""
    local_symbols: Sequence[str] = ()
    """Functions that the library does not export, and that another object of the link calls."""
    wrapped_functions: Sequence[str] = ()
    """Their callers get `torchlink_NAME` instead, which may call `torchlink_original_NAME`."""
    inference_only: bool = False
    """Whether libtorch runs only under `c10::InferenceMode`, on tensors that were made there."""
    dtypes: frozenset[str] | None = None
    """Every type that a tensor may have, as torch spells it: `float32`. None if that is unknown."""


@dataclass(frozen=True)
class Part:
    """One part of the library, with its size in bytes."""

    name: str
    before: int
    after: int


@dataclass(frozen=True)
class Slimmed:
    """What slimming did."""

    before: int
    after: int
    parts: tuple[Part, ...] = ()
    operators: tuple[str, ...] = ()
    """The families of operators that can still run."""
    chains: tuple[tuple[str, ...], ...] = ()
    """For each `--why`, the lines of its answer."""
    licences: tuple[str, ...] = ()
    """The licence texts of what was linked in."""
    notes: tuple[str, ...] = ()
