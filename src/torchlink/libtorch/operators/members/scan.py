"""What one object file registers with torch at start-up, and which operators it calls by name.

Both are read from the strings that its functions pass to torch's own entry points. An optimiser may
cut such a string into *shreds*, held in instructions; then the name is guessed from their order,
and is also tested against them, so that a wrong guess drops nothing.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from torchlink.formats.objects.graph import Graph
from torchlink.formats.objects.tables import CODE, GLOBAL, LOCAL, VARIABLE, WEAK
from torchlink.formats.symbols import signature
from torchlink.libtorch.operators.closure import fixed_point
from torchlink.libtorch.operators.members import entries

ANY = "*"
"""Stands for a namespace that cannot be told: `*::add`."""

_MOST_LITERALS = 8
_LONGEST_BLOCK = 256
_NAME = r"[A-Za-z_]\w*"
_OPERATOR = re.compile(rf"(?:({_NAME})::)?({_NAME}(?:\.(?!c(?:c|pp|xx|u)?$|h$){_NAME})?)(\(|$)")
_CALLED = re.compile(rf"({_NAME}::)([\w.]*)(%|\{{|$)")
_IN_SCRIPT = re.compile(rf"\bops\.({_NAME})\.({_NAME})\(|= ({_NAME})::({_NAME})\(%")
_CONTAINERS = ("basic_string::", "basic_string_view::", "vector::", "map::", "array::", "std::")
"""The C++ library's exceptions name the method that threw: `vector::reserve`."""
_INLINED = ("intrusive_ptr",)
"""The `__func__` of an assertion in torch's headers."""
_BLOCK = re.compile(r"(?:STABLE_)?TORCH_LIBRARY_(IMPL_|FRAGMENT_)?(?:static_)?init_(\w+)")


class Registers(NamedTuple):
    """What an object's start-up code puts into torch."""

    operators: frozenset[str] = frozenset()
    """Those that it may give a schema or a kernel. Other words of the same shape are among them."""
    schemas: frozenset[str] = frozenset()
    namespaces: frozenset[str] = frozenset()
    """Empty if its local symbols were stripped, or it uses no `TORCH_LIBRARY` macro."""
    words: frozenset[str] = frozenset()
    """The words among which its namespace then is."""
    shreds: frozenset[str] = frozenset()
    defines: bool = False
    """Whether it defines schemas, readable or not."""
    computed: bool = False
    """Whether it builds operators' names at run time."""
    others: tuple[str, ...] = ()
    """What it registers besides: a fallback, a class, device support."""
    foreign: tuple[str, ...] = ()
    """Symbols of unknown effect that its start-up code uses."""
    library: bool = False
    """Whether its start-up code registers operators."""
    spelled_out: frozenset[str] = frozenset()
    """The operators that it registers under their whole names, namespace included."""
    sealed: bool = False
    """Whether it defines only what its headers do, so that no reference would pull it in."""
    imports: tuple[str, ...] = ()
    """The entry points that its start-up code calls."""
    literals: tuple[str, ...] = ()
    """Some strings of its start-up code, by which it is recognised in a program."""


class Calls(NamedTuple):
    """The operators that an object's code asks the dispatcher for."""

    names: frozenset[str] = frozenset()
    """Whole names, and the starts of names that are completed at run time."""
    shreds: frozenset[str] = frozenset()
    relays: frozenset[str] = frozenset()
    """Its global functions that look up whatever name their callers pass."""
    blind: bool = False
    """Whether it looks up a name that is nowhere to be read."""


def spells(shreds: Collection[str], name: str) -> bool:
    """Whether a string made of these shreds, which may overlap, could start with this name."""
    ends = {0}
    for done in range(len(name)):
        if done not in ends:
            continue
        for shred in shreds if done else (s for s in shreds if len(s) > 1 or len(name) == 1):
            for start in range(max(done - len(shred) + 1, 0), done + 1):
                rest = name[start:]
                if rest.startswith(shred):
                    ends.add(start + len(shred))
                elif shred.startswith((f"{rest}(", f"{rest}.")):
                    return True
    return len(name) in ends


class Scan:
    """`relays` are other objects' functions that look an operator up by name."""

    def __init__(self, graph: Graph, relays: Collection[str] = ()) -> None:
        self._graph = graph
        self._entries: dict[str, set[int]] = {}
        for symbol, name in graph.undefined():
            for job in (entries.LOOKS_UP,) if name in relays else entries.jobs_of(name):
                self._entries.setdefault(job, set()).add(graph.part_of(symbol))
        self._known = set[int]().union(*self._entries.values())
        self._reach = {job: fixed_point(e, graph.callers) - e for job, e in self._entries.items()}
        self._registering = self._reaching(entries.DEFINES) | self._reaching(entries.IMPLEMENTS)

    def _reaching(self, job: str) -> set[int]:
        """The functions whose calls lead to such an entry point."""
        return self._reach.get(job, set())

    def _texts(self, part: int) -> Iterator[str]:
        """Its own strings, and those in the tables that it reads."""
        graph = self._graph
        yield from graph.texts(part)
        for other in dict.fromkeys(graph.uses(part)):
            is_table = graph.role(other) not in (CODE, None) and graph.uses(other)
            if is_table and not graph.name(other).startswith("_ZT"):
                yield from graph.texts(other)

    def _shreds(self, part: int, job: str) -> list[list[str]]:
        """Those before each call that takes a `std::string`."""
        stops = self._entries.get(job, set()) | self._reaching(job)
        return [group for group in self._graph.shreds(part, stops)[:-1] if group]

    def registers(self) -> Registers:
        """Nothing, for an object whose constructors only set up its own variables."""
        graph = self._graph
        constructors = graph.constructors()
        if not constructors and not self._registering:
            return Registers()
        blocks = dict(self._blocks())
        certain = fixed_point([*constructors, *blocks], graph.calls)
        startup = certain | fixed_point(self._registering, graph.calls)
        operators, schemas, shreds = self._operators(blocks)
        namespaces = frozenset(blocks.values()) - {"_"}
        opening = () if namespaces else self._own(self._reaching(entries.OPENS))
        words = frozenset(w for part in opening for w in self._words(part) if w.isidentifier())
        others = tuple(job for job in entries.OTHERS if self._entries.get(job, set()) & startup)
        if entries.INTERPRETER in others:
            schemas |= {m[0][:-1] for t in graph.texts_with(b"::") if (m := _whole_schema(t))}
        own = self._own(self._registering) if entries.CLASS not in others else []
        builds = any(entries.builds_text(graph.name(c)) for p in own for c in graph.calls(p))
        library = bool(self._registering or others or entries.OPENS in self._entries)
        return Registers(
            frozenset(operators | schemas), frozenset(schemas), namespaces, words, shreds,
            defines=entries.DEFINES in self._entries,
            computed=bool(self._registering) and (builds or not (operators or schemas)),
            others=others if constructors else (),
            foreign=self._foreign(startup, library) if constructors else (),
            library=bool(constructors and self._registering),
            spelled_out=frozenset(operators & graph.texts_with(b"::").keys()),
            sealed=not ((graph.file.scopes == GLOBAL) & (graph.file.addresses != 0)).any(),
            imports=tuple(graph.name(p).removeprefix("__imp_") for p in self._known & certain),
            literals=self._literals(certain),
        )  # fmt: skip

    def _literals(self, startup: set[int]) -> tuple[str, ...]:
        texts = set(self._graph.texts(*self._own(startup)))
        telling = sorted(text for text in texts if _OPERATOR.match(text) or " " not in text)
        spread = telling[:: len(telling) // _MOST_LITERALS + 1]
        return tuple(text for text in spread if f"{text}\0".encode() in self._graph.file.data)

    def _own(self, parts: Iterable[int]) -> list[int]:
        """Without the inline functions of torch's headers, whose strings are torch's."""
        graph = self._graph
        return sorted(
            p for p in parts if graph.scope(p) != WEAK or not entries.is_known(graph.name(p))
        )

    def _blocks(self) -> Iterator[tuple[int, str]]:
        """The functions and variables that `TORCH_LIBRARY` macros name after their namespace."""
        for symbol, name in enumerate(self._graph.file.names):
            if "TORCH_LIBRARY_" in name and len(name) <= _LONGEST_BLOCK:
                parts = signature(name)
                found = _BLOCK.fullmatch(parts.name.rpartition("::")[2])
                # A lambda inside the block has its name too, and is a kernel.
                if found and ")::" not in (parts.arguments or ""):
                    suffixes = {"IMPL_": 2, "FRAGMENT_": 1}.get(found[1], 0)
                    namespace = found[2].replace("_TESTING_ONLY_", "_").rsplit("_", suffixes)[0]
                    yield self._graph.part_of(symbol), namespace

    def _words(self, part: int) -> list[str]:
        return [*self._texts(part), *map(_guess, self._shreds(part, entries.OPENS))]

    def _operators(self, blocks: dict[int, str]) -> tuple[set[str], set[str], frozenset[str]]:
        kernels, schemas, shreds = set[str](), set[str](), set[str]()
        everywhere = set(blocks.values()) - {"_"} or {ANY}
        implementing = self._reaching(entries.IMPLEMENTS)
        infers = entries.INFERS in self._entries
        for part in self._own(self._registering):
            groups = self._shreds(part, entries.PARSES)
            shreds.update(*groups)
            is_block = part in blocks
            namespaces = {blocks[part]} if is_block else everywhere
            # A lone character is more often a number.
            guesses = (guess for guess in map(_guess, map(_from_head, groups)) if len(guess) > 1)
            for text in (*self._texts(part), *guesses):
                found = _OPERATOR.match(text.lstrip())
                if not found or text in _INLINED or (text in namespaces and not is_block):
                    continue
                names = {f"{found[1] or namespace}::{found[2]}" for namespace in namespaces}
                is_schema = found[3] or infers or part not in implementing
                (schemas if is_schema and entries.DEFINES in self._entries else kernels).update(
                    names
                )
        return kernels, schemas, frozenset(shreds)

    def _foreign(self, startup: set[int], library: bool) -> tuple[str, ...]:
        """The functions that it calls and the shared variables that it touches, if unknown."""
        graph, found = self._graph, dict[str, None]()
        unknown = graph.shared() - self._known
        for part in sorted(startup):
            if not (used := [other for other in graph.uses(part) if other in unknown]):
                continue
            called = set(graph.calls(part))
            for other in dict.fromkeys(used):
                name = graph.name(other)
                # The address of a function is a kernel, or a destructor for `atexit`.
                acts = (
                    graph.role(other) == VARIABLE
                    or other in called
                    or signature(name).arguments is None
                )
                if acts and not entries.is_harmless(name, library):
                    found[name] = None
        return tuple(found)

    def calls(self) -> Calls:
        """Any string that is an operator's name counts, unless it only serves to register one."""
        graph = self._graph
        looking = self._reaching(entries.LOOKS_UP)
        only_registering = self._registering - looking
        names = set()
        for text, parts in graph.texts_with(b"::").items():
            if not parts or not only_registering.issuperset(parts):
                names |= _called(text)
        for text in graph.texts_with(b"ops."):
            names |= _called(text)
        shreds, relays, blind = set[str](), set[str](), False

        def asked(part: int) -> list[int]:
            """Who supplies the name, if this function does not."""
            nonlocal blind
            if graph.role(part) is not None:
                groups = self._shreds(part, entries.LOOKS_UP)
                own = set().union(*map(_called, (*self._texts(part), *_guesses(groups))))
                names.update(own)
                shreds.update(*groups)
                if own:
                    return []
                relays.update([graph.name(part)] if graph.scope(part) != LOCAL else [])
            blind |= graph.is_passed_around(part) and not entries.jobs_of(graph.name(part))
            return graph.callers(part)

        fixed_point(self._entries.get(entries.LOOKS_UP, ()), asked)
        return Calls(frozenset(names), frozenset(shreds), frozenset(relays), blind)


def _whole_schema(text: str) -> re.Match[str] | None:
    found = _OPERATOR.match(text)
    return found if found and found[1] and found[3] else None


def _called(text: str) -> set[str]:
    if found := _CALLED.match(text):
        return set() if found[1] in _CONTAINERS else {found[1] + found[2]}
    return {"::".join(filter(None, parts)) for parts in _IN_SCRIPT.findall(text)}


def _from_head(shreds: list[str]) -> list[str]:
    """A string's start takes the widest store. What comes before is its tail, or a number."""
    return shreds[shreds.index(max(shreds, key=len)) :]


def _guess(shreds: list[str]) -> str:
    """The shreds in their order. The last store of a string may overlap the one before."""
    text = ""
    for shred in (s for s in shreds if re.search(r"[\w:.()]", s)):
        overlaps = range(len(shred) - 1, 0, -1) if len(shred) >= 4 else ()
        text += shred[next((n for n in overlaps if text.endswith(shred[:n])), 0) :]
    return text


def _guesses(groups: list[list[str]]) -> Iterator[str]:
    """From each shred that holds the `::` of a name, or else from the first."""
    for group in groups:
        starts = [index for index, shred in enumerate(group) if _CALLED.match(shred)]
        for start in starts or range(min(len(group), 8)):
            if found := re.match(rf"{_NAME}::[\w.]*", _guess(group[start:])):
                yield found[0]
                if not starts:
                    break
