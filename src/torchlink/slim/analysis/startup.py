"""Which start-up code must run: constructors, their blocks, and each registration in those.

Start-up code is not kept for being called, but for being *noticed*. A registration is, when its
operator is on; a block, when one of its registrations is; and a constructor, when one of its blocks
is, or when kept code uses a variable or a registry that it touches. Code that does anything which
is not known here always runs.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from torchlink.formats.arrays import among, joined
from torchlink.formats.elf.tables import Flags, Numbers, Rows, ranges
from torchlink.slim.analysis import blocks, registries
from torchlink.slim.analysis.blocks import Block, Registration
from torchlink.slim.analysis.graph import Edges, Graph, edges_of
from torchlink.slim.analysis.operators import Operators
from torchlink.slim.analysis.references import SMALL_OVERSHOOT, SMALLEST_ARRAY, may_overshoot
from torchlink.slim.features import ALL_REGISTRATIONS, NAMESPACE_SWITCHES, REGISTRIES
from torchlink.slim.hooks import find_lookups
from torchlink.slim.library import Library, within
from torchlink.slim.relocations import NOWHERE, Kind
from torchlink.slim.x86_64 import arguments

_HARMLESS = re.compile(registries.HARMLESS)
_ACCESSOR = re.compile(registries.ACCESSORS)
_MENTIONED_CLASS = re.compile(r"__torch__\.torch\.classes\.(\w+)\.")
_CLASS_DEPTH = 4
"""How many calls may lie between start-up code and the registering of a class."""


class Optional(NamedTuple):
    """The start-up code that may be left out."""

    functions: list[int]
    """If one is not kept, a stub that just returns takes its place."""
    calls: Numbers
    """A row for each call that is erased unless one of two switches is on: its place, and those."""


class Startup:
    """Adds to a graph the conditions under which start-up code runs."""

    def __init__(
        self,
        library: Library,
        relocations: Rows,
        operators: Operators,
        graph: Graph,
        kernels: Mapping[int, list[str]],
        keys: Mapping[str, str],
    ) -> None:
        """`kernels` have their operators, and `keys` are features with their dispatch keys."""
        self._library, self._operators, self._graph, self._keys = library, operators, graph, keys
        self._kernels = kernels
        order = np.argsort(
            relocations["source"].astype(np.int64) << 32 | relocations["place"], kind="stable"
        )
        self._rows = relocations.take(order)
        self._first = np.searchsorted(self._rows["source"], np.arange(len(library) + 1))
        self._is_watched = library.is_variable & ~library.named(registries.UNWATCHED)
        # Every file that sees an inline variable initialises it, unless an earlier one has.
        self._inline = {f"_Z{library.name(p)[4:]}" for p in self._pieces("^_ZGV(?!Z)")}
        self._initialised: set[int] = set()
        self._all, self._registries = graph.switch(ALL_REGISTRATIONS), graph.switch(REGISTRIES)
        # An operator may be missing only if looking for it can be made to say why.
        self._by_operator = bool(find_lookups(library))
        self._blocks = self._find_blocks()
        self._bound = self._bound_methods()
        self._links: list[tuple[int, int]] = []
        self._replaced: list[tuple[int, int]] = []
        self._calls: list[tuple[int, int, int]] = []
        self._readers: dict[str, list[int]] = defaultdict(list)

        entries = relocations[within(relocations["place"], library.sections[".init_array"])]
        entries = entries[library.is_constructor[entries["piece"]]]
        constructors = dict(entries[["piece", "source"]].tolist())
        owners: dict[int, int] = {}
        for constructor, table in constructors.items():
            self._replaced.append((table, constructor))
            owners |= dict.fromkeys(self._add_constructor(constructor, table), constructor)
        self._link_classes(owners)
        self._link_readers()
        self._link_overshoots()
        graph.link(self._links)
        functions = [*constructors, *(self._blocks.keys() & owners.keys())]
        self.optional = Optional(functions, np.array(self._calls, np.int64).reshape(-1, 3))

    def replaces(self, edges: Edges) -> Flags:
        """The references for which this has put conditions into the graph."""
        own = edges_of(self._replaced)
        return among(edges.source << 32 | edges.target, own.source << 32 | own.target)

    def _of(self, piece: int) -> Rows:
        return self._rows[self._first[piece] : self._first[piece + 1]]

    def _pieces(self, pattern: str) -> list[int]:
        return list(map(int, np.flatnonzero(self._library.named(pattern))))

    def _find_blocks(self) -> dict[int, Block]:
        """A clone, a cold part or a function inside a block has a longer name."""
        found = {}
        for piece in self._pieces(r"^_Z(?!Z)\w*TORCH_LIBRARY_\w+7LibraryE$"):
            name, *aliases = self._library.names[piece]
            block = None if blocks.REGISTERS.match(name) else blocks.block_of(name)
            if block and not aliases and self._library.is_code[piece]:
                found[piece] = block
        return found

    def _bound_methods(self) -> dict[int, str]:
        """The copies of `Library::impl` that hold both a kernel and its operator's name."""
        found = {}
        for method in self._pieces(r"^_ZNR?5torch7Library4implI.*\.constprop"):
            held = self._of(method)[["target", "piece"]].tolist()
            served = {name for _, piece in held for name in self._kernels.get(piece, ())}
            named = served & {self._operators.spelled_at.get(address) for address, _ in held}
            if len(named) == 1 and len(self._library.names[method]) == 1:
                (found[method],) = named
        return found

    def _add_constructor(self, constructor: int, always: int) -> list[int]:
        """Returns its parts and its blocks."""
        library, parts, own = self._library, [constructor], []
        for part in parts:
            for piece in np.unique(self._of(part)["piece"]).tolist():
                if piece in self._blocks:
                    self._replaced.append((part, piece))
                    own.append(piece)
                elif piece != NOWHERE and library.is_constructor[piece] and piece not in parts:
                    parts.append(piece)
        for block in own:
            self._links.append((block, constructor))
            self._add_block(block, [block], {self._blocks[block]}, always)
        named = np.concatenate([self._of(part)["piece"] for part in parts])
        variables = np.unique(named[library.is_variable[named]]).tolist()
        inlined = {blocks.block_of(self._library.name(variable)) for variable in variables}
        self._add_block(constructor, parts, set(filter(None, inlined)), always)

        written = set(self._variables(parts)) - self._initialised
        self._initialised |= {v for v in written if self._library.name(v) in self._inline}
        causes = [self._all, *sorted(written)]
        for name, piece in self._effects(parts):
            known = [r for r in registries.KNOWN if re.search(r.writers, name)]
            if known:
                causes += map(self._graph.switch, known[0].switches)
                self._readers[known[0].readers].append(constructor)
            elif piece != NOWHERE and _ACCESSOR.search(name):
                causes += self._variables([piece]) or [always]
            else:
                causes.append(always)
        self._links += [(cause, constructor) for cause in causes]
        return parts + own

    def _variables(self, functions: Iterable[int]) -> list[int]:
        rows = joined([self._of(function) for function in functions])
        rows = rows[self._is_watched[rows["piece"]]]
        return sorted(set(rows["piece"].tolist()))

    def _effects(self, functions: list[int]) -> list[tuple[str, int]]:
        """What they call, or use of other libraries, but for registrations and harmless things."""
        library = self._library
        rows = joined([self._of(f) for f in functions if not library.is_cold[f]])
        rows = rows[
            np.isin(rows["kind"], (Kind.BRANCH, Kind.CALL_SLOT)) | (rows["piece"] == NOWHERE)
        ]
        named = (
            (library.exports.names[symbol] if symbol else library.name(piece), piece)
            for symbol, piece in set(rows[["symbol", "piece"]].tolist())
            if piece == NOWHERE
            or not (piece in functions or piece in self._blocks or library.is_cold[piece])
        )
        return [
            (name, piece)
            for name, piece in named
            if not _HARMLESS.search(name) and not blocks.REGISTERS.match(name)
        ]

    def _add_block(self, function: int, parts: list[int], names: set[Block], always: int) -> None:
        """`function` is a block, or a constructor into which any of these blocks was inlined."""
        spelled, is_block = self._operators.spelled_at, function in self._blocks
        found = [
            registration
            for part in parts
            for registration in blocks.registrations(
                self._library, self._of(part), spelled, self._bound
            )
        ]
        if not found and not is_block:
            return
        by_operator = self._by_operator and {name.namespace for name in names} == {"aten"}
        if by_operator:
            self._gate_calls(found)
        operators = {registration.operator for registration in found}
        is_plain = by_operator and found and None not in operators
        is_plain = is_plain and not (is_block and self._effects(parts))
        for name in names or {Block("_", None)}:
            self._links.append((self._all if name.key else self._registries, function))
            needs = self._condition(name, always)
            if is_plain:
                on = map(self._graph.switch, sorted(filter(None, operators)))
                self._graph.gated += [(needs, function, operator) for operator in on]
            else:
                self._links.append((needs, function))

    def _condition(self, block: Block, always: int) -> int:
        """The node without which nobody can notice a block. Fallbacks have the namespace `_`."""
        if block.namespace == "aten":
            for feature, keys in self._keys.items():
                if re.fullmatch(keys, block.key or ""):
                    return self._graph.switch(feature)
        elif self._by_operator and block.namespace in self._operators.namespaces:
            return self._graph.switch(NAMESPACE_SWITCHES.get(block.namespace, block.namespace))
        return always

    def _gate_calls(self, found: list[Registration]) -> None:
        for source, place, method, defines, operator in found:
            self._replaced.append((source, method))
            if operator and arguments.is_plain_call(self._library, place):
                switches = self._graph.switch(operator), self._registries if defines else self._all
                self._graph.gated += [(source, method, switch) for switch in switches]
                self._calls.append((place, *switches))
            else:
                self._links.append((source, method))

    def _link_classes(self, owners: dict[int, int]) -> None:
        """A class is registered if code names its type, or a schema its namespace.

        A class is registered once, so the first start-up function that does it is enough.
        """
        rows, is_type = self._rows, self._library.named(registries.CLASS_TYPES)
        branches = rows[rows["kind"] == Kind.BRANCH]
        types: dict[int, set[int]] = {
            maker: set() for maker in self._pieces(registries.CLASS_MAKER)
        }
        for _ in range(_CLASS_DEPTH):
            callees = [function for function in types if function not in owners]
            calls = branches[np.isin(branches["piece"], callees)]
            for caller, callee in calls[["source", "piece"]].tolist():
                named = self._of(caller)["piece"]
                inherited = types[callee] or named[is_type[named]].tolist()
                types.setdefault(caller, set()).update(inherited)
        first: dict[int, int] = {}
        for function in sorted(types.keys() & owners.keys(), reverse=True):
            runs = function if function in self._blocks else owners[function]
            first |= dict.fromkeys(types[function], runs)
        self._links += first.items()

        defining = defaultdict(list)
        for function, block in self._blocks.items():
            if not block.key:
                defining[block.namespace].append(function)
        texts = self._operators.class_schemas
        for source, address in rows[among(rows["target"], list(texts))][
            ["source", "target"]
        ].tolist():
            for namespace in _MENTIONED_CLASS.findall(texts[address]):
                self._links += [(source, function) for function in defining[namespace]]

    def _link_readers(self) -> None:
        for pattern, constructors in self._readers.items():
            readers = self._pieces(pattern) if pattern else []
            self._links += [(reader, one) for reader in readers for one in set(constructors)]

    def _link_overshoots(self) -> None:
        """An address just before an array may be meant for it, with an index folded in."""
        library = self._library
        rows = self._rows[may_overshoot(library, self._rows)]
        rows = rows[library.is_variable[rows["piece"]] & ~library.is_constructor[rows["source"]]]
        rows = rows[rows["target"] != library.starts[rows["piece"]]]
        arrays = np.flatnonzero(self._is_watched & (library.sizes >= SMALLEST_ARRAY))
        first = np.searchsorted(library.starts[arrays], rows["target"])
        last = np.searchsorted(library.starts[arrays], rows["target"] + SMALL_OVERSHOOT)
        sources = np.repeat(rows["source"].astype(np.int64), last - first)
        self._graph.plain.append(Edges(sources, arrays[ranges(first, last)]))
