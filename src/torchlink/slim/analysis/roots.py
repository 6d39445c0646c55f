"""Where reachability starts: what the program and its models ask for."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from torchlink.base.errors import TorchlinkError
from torchlink.base.text import file_name
from torchlink.formats.elf.reader import Elf
from torchlink.formats.files import kind_of, map_file
from torchlink.formats.symbols import signature
from torchlink.libtorch.models.container import open_container
from torchlink.libtorch.models.reader import Model
from torchlink.libtorch.operators import closure
from torchlink.slim.analysis.operators import Operators
from torchlink.slim.features import KEEPABLE
from torchlink.slim.library import Library, UnsuitableError
from torchlink.slim.needs import Needs, User

_FREEZES = re.compile(r"_ZN5torch3jit\d+(freeze|optimize_for_inference|\w*Frozen)")
_FLAGS = "_ZN3c1021ParseCommandLineFlags"
"""A function of libc10 that reads what libtorch has registered."""
_FROZEN = (
    "to_mkldnn to_dense addmm linear hardtanh clamp permute "
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"
)
"""What those functions may put into a model that is already loaded."""


class Wanted(NamedTuple):
    """What is asked of the library from outside, each with its reason."""

    pieces: dict[int, str]
    names: dict[str, str]
    """Operators and features, and whatever else may ask for a feature."""
    symbols: set[str]

    def add(self, reason: str, pieces: Iterable[int] = (), names: Iterable[str] = ()) -> None:
        """The first reason stands."""
        for piece in sorted(pieces):
            self.pieces.setdefault(piece, reason)
        for name in sorted(names):
            self.names.setdefault(name, reason)


def wanted(library: Library, operators: Operators, needs: Needs) -> Wanted:
    """All that is asked for."""
    found = Wanted({}, {}, set())
    for model in needs.models:
        names = {*map(closure.family, model.operators), *model.classes, *_tensor_kinds(model)}
        found.add(f"`{file_name(model.path)}` uses it", names=names)
    found.add("it was asked for", names=map(closure.family, needs.operators))
    found.add("a compiled model calls it", names=map(closure.family, needs.compiled_operators))
    for name, reason in list(found.names.items()):
        found.add(reason, names={re.split(r"::|\.", name)[0]} & operators.namespaces)
    for name in needs.keep:
        switches, pieces = look_up(library, operators, name, "--keep")
        pieces.update(p for p, s in operators.entries if operators.of_struct[s] in switches)
        found.add("`--keep` names it", pieces, switches or {name})
        found.symbols.update(s for p in pieces for s in library.names[p])
    optional = library.exported.keys() & set(needs.optional_symbols)
    data = [library.exported[name] for name in optional]
    found.add("it must stay exported", (piece for piece in data if not library.is_code[piece]))
    found.symbols.update(optional)
    for user in (*needs.users, User(frozenset(needs.symbols), frozenset(), ())):
        if isinstance(user, str):
            _add_user(library, operators, _read_user(user), f"`{file_name(user)}`", found)
        else:
            _add_user(library, operators, user, "the program", found)
    found.symbols.intersection_update(library.exported)
    return found


def _read_user(path: str) -> User:
    binary = Elf(path, map_file(path))
    if (binary.soname or "").startswith("libtorch_python"):
        raise UnsuitableError("Python is in the process, and can call any operator by name")
    sections = binary.sections()
    constants = [binary.table(s.offset, s.size) for s in sections if s.name in (".rodata", ".data")]
    return User(
        frozenset(symbol.name for symbol in binary.imports()),
        frozenset(symbol.name for symbol in binary.exports()),
        constants if sections else [binary.data[:]],
    )


def _add_user(library: Library, operators: Operators, user: User, who: str, found: Wanted) -> None:
    """The symbols and operators that another binary names.

    A symbol that a user defines counts too, since the loader may prefer libtorch's copy of an
    inline function. So does one that it spells in a string, for `dlsym`.
    """

    def of_torch(symbol: str) -> bool:
        return symbol in library.exported or symbol.startswith(_FLAGS)

    found.add(f"{who} imports it", names=filter(of_torch, user.imports))
    if any(map(_FREEZES.match, user.imports)):
        found.add("freezing a model may add it", names=(f"aten::{n}" for n in _FROZEN.split()))
    spelled: set[str] = set()
    for data in user.constants:
        spelled.update(word.decode() for word in re.findall(rb"(\w{4,})\0", data))
        found.add(f"{who} holds its name", names=operators.mentioned_in(data))
    for how, names in (("imports", user.imports), ("defines", user.defines), ("spells", spelled)):
        own = names & library.exported.keys()
        found.symbols.update(own)
        found.add(f"{who} {how} it", (library.exported[name] for name in own))


def _tensor_kinds(model: Model) -> set[str]:
    """The functions that rebuild its pickled tensors, such as `_rebuild_sparse_tensor`."""
    if kind_of(map_file(model.path)) != "zip":
        return set()
    with open_container(model.path) as container:
        pickles = container.read_all([name for name in container.names if name.endswith(".pkl")])
        return {kind.decode() for data in pickles for kind in re.findall(rb"_rebuild_\w+", data)}


def look_up(
    library: Library, operators: Operators, name: str, option: str
) -> tuple[set[str], set[int]]:
    """The switches and pieces of an operator, a namespace, a feature, a function or an address."""
    families = {closure.family(name), f"aten::{closure.family(name)}"} & operators.families
    if name in operators.namespaces:
        families = {family for family in operators.families if family.startswith(f"{name}::")}
    switches = families | {name} & KEEPABLE
    pieces = set(_functions(library, name))
    if not switches and not pieces:
        raise TorchlinkError(
            f"`{option} {name}` names no operator, feature or function of `{library.elf.path}`"
        )
    return switches, pieces


def _functions(library: Library, name: str) -> Iterator[int]:
    if re.fullmatch(r"0x[0-9a-fA-F]{1,15}", name):
        piece = int(library.piece_at(np.array([int(name, 16)]))[0])
        yield from [piece] if library.is_code[piece] else []
        return
    if name.startswith("aten::"):
        return
    last = name.rpartition("::")[2]
    mangled = f"{len(last)}{last}"
    for piece, symbol in library.names.items():
        if name == symbol or (mangled in symbol and signature(symbol).template == name):
            yield piece
