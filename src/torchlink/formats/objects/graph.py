"""An object's functions and variables, here called *parts*, and what each refers to.

Nothing is disassembled. References are the relocations, plus the branches inside one section,
which have none and are found by a scan that can only find too many.
"""

import functools
import re
from collections.abc import Iterable

import numpy as np

from torchlink.formats.arrays import among, distinct
from torchlink.formats.objects import tables as t

MAX_TEXT = 512
"""The most characters read of one string. Only the name at its start matters."""

_TEXT = re.compile(rb"[\x20-\x7e\n\t]{1,%d}" % MAX_TEXT)
_ADDRESS = rb"(?:[\x00-\x03\x06\x07]|\x04.|[\x40-\x43\x45-\x47].|\x44..|\x84.{5}|[\x80-\x87].{4})"
_X86_IMMEDIATE = re.compile(
    rb"[\x48\x49][\xb8-\xbf]([ -~]{5}[ -~\0]{3})"
    rb"|\x66\x41?\xc7%b([ -~][ -~\0])"
    rb"|(?:\xc7%b|[\xb8-\xbf])([ -~](?:[ -~]{3}|[ -~]{2}\0|[ -~]\0\0|\0\0\0))"
    rb"|\xc6%b([ -~])" % (_ADDRESS, _ADDRESS, _ADDRESS),
    re.DOTALL,
)


class _Index:
    """The values that belong to each key, in their own order.

    It is asked a key at a time, for which lists are several times quicker than arrays.
    """

    def __init__(self, keys: t.Numbers, values: t.Numbers, size: int) -> None:
        self._values: list[int] = values[np.argsort(keys, kind="stable")].tolist()
        self._bounds = [0, *np.cumsum(np.bincount(keys, minlength=size)).tolist()]

    def __call__(self, key: int) -> list[int]:
        return self._values[self._bounds[key] : self._bounds[key + 1]]


class Graph:
    """Parts are numbered in the order of their addresses. An undefined symbol is a part too."""

    def __init__(self, file: t.ObjectFile) -> None:
        self.file = file
        placed = file.addresses > t.NOWHERE
        sections = np.arange(len(file.roles)) << 32
        self._starts = distinct(np.concatenate([file.addresses[placed], sections]))
        self._undefined = np.flatnonzero(file.addresses == 0)
        self.size = len(self._starts) + len(self._undefined)
        self._of_symbol = self._part_at(file.addresses)
        self._of_symbol[self._undefined] = np.arange(len(self._starts), self.size)

        targets = file.addresses[file.symbols]
        into = np.clip((targets & t.OFFSET) + file.addends, 0, t.OFFSET)
        targets = np.where(targets > t.NOWHERE, targets & ~t.OFFSET | into, targets)
        ends = np.where(targets == 0, self._of_symbol[file.symbols], self._part_at(targets))
        sites, landings = self._branches()
        self._sites = np.concatenate([file.sites, sites])
        self._targets = np.concatenate([targets, landings])
        self._from = self._part_at(self._sites)
        self._to = np.concatenate([ends, self._part_at(landings)])
        self._is_call = self._calls_at(self._sites)

    def _part_at(self, addresses: t.Numbers) -> t.Numbers:
        return t.wide(np.searchsorted(self._starts, addresses, side="right") - 1)

    def _positions(self, addresses: t.Numbers) -> t.Numbers:
        return t.wide(self.file.offsets[addresses >> 32] + (addresses & t.OFFSET))

    def _branches(self) -> tuple[t.Numbers, t.Numbers]:
        """Where code without a relocation leads to the start of a part, and to which."""
        file, sites, landings = self.file, [self._starts[:0]], [self._starts[:0]]
        crowded = np.bincount(self._starts >> 32) > 1
        scan = _x86_branches if file.machine == "x86_64" else _arm_branches
        for section in np.flatnonzero(crowded & (file.roles == t.CODE)).tolist():
            at = file.offsets[section]
            found, leads = scan(file.data[at : at + file.sizes[section]])
            first, last = np.searchsorted(self._starts, [section << 32, section + 1 << 32])
            lands = among(leads, self._starts[first:last] & t.OFFSET)
            sites.append(section << 32 | found[lands])
            landings.append(section << 32 | leads[lands])
        unrelocated = ~among(np.concatenate(sites), file.sites)
        return np.concatenate(sites)[unrelocated], np.concatenate(landings)[unrelocated]

    def _calls_at(self, sites: t.Numbers) -> "np.typing.NDArray[np.bool_]":
        """Whether each is a call or a jump, rather than the taking of an address."""
        data, at = self.file.data, self._positions(sites)
        if self.file.machine == "aarch64":
            calls = t.words_at(data, np.minimum(at, len(data) - 4)) & 0x7C000000 == 0x14000000
        else:
            before = t.words_at(data, np.maximum(at - 4, 0)) >> 16 & 0xFFFF
            calls = among(before >> 8, (0xE8, 0xE9, 0xEB)) | among(before, (0x15FF, 0x25FF))
            calls |= before & 0xF0FF == 0x800F
        found: np.typing.NDArray[np.bool_] = calls & (self.file.roles[sites >> 32] == t.CODE)
        return found

    @functools.cached_property
    def _references(self) -> _Index:
        order = np.argsort(self._sites, kind="stable")
        return _Index(self._from[order], t.wide(order), self.size)

    @functools.cached_property
    def uses(self) -> _Index:
        """The parts that a part calls, or whose address it holds."""
        return _Index(self._from, self._to, self.size)

    @functools.cached_property
    def users(self) -> _Index:
        """The reverse of `uses`."""
        return _Index(self._to, self._from, self.size)

    @functools.cached_property
    def calls(self) -> _Index:
        """The parts that a part calls."""
        return _Index(self._from[self._is_call], self._to[self._is_call], self.size)

    @functools.cached_property
    def callers(self) -> _Index:
        """The reverse of `calls`."""
        return _Index(self._to[self._is_call], self._from[self._is_call], self.size)

    @functools.cached_property
    def _symbols(self) -> _Index:
        order = np.argsort(-self.file.scopes, kind="stable")
        return _Index(self._of_symbol[order], t.wide(order), self.size)

    @functools.cached_property
    def _scopes(self) -> t.Numbers:
        scopes = np.full(self.size, t.LOCAL)
        for scope in (t.WEAK, t.GLOBAL):
            scopes[self._of_symbol[self.file.scopes == scope]] = scope
        return scopes

    def undefined(self) -> list[tuple[int, str]]:
        """The number and the name of each undefined symbol."""
        return [(symbol, self.file.names[symbol]) for symbol in self._undefined.tolist()]

    def part_of(self, symbol: int) -> int:
        """The part that a symbol names."""
        return int(self._of_symbol[symbol])

    def name(self, part: int) -> str:
        """Its symbol of the widest scope. Labels and the names of sections do not count."""
        for symbol in self._symbols(part):
            if (name := self.file.names[symbol]) and not name.startswith((".", "$", "ltmp")):
                return name
        return ""

    def scope(self, part: int) -> int:
        """The widest scope of its symbols."""
        return self._scopes.item(part)

    def shared(self) -> set[int]:
        """The parts that other objects may define: undefined symbols, and weak variables."""
        is_variable = self.file.roles[self._starts >> 32] == t.VARIABLE
        weak = np.flatnonzero(is_variable & (self._scopes[: len(self._starts)] == t.WEAK))
        return {*weak.tolist(), *range(len(self._starts), self.size)}

    def role(self, part: int) -> int | None:
        """That of its section; None for an undefined symbol."""
        return int(self.file.roles[self._starts[part] >> 32]) if part < len(self._starts) else None

    def constructors(self) -> list[int]:
        """The functions that run before `main`."""
        found: list[int] = self._to[self.file.roles[self._sites >> 32] == t.STARTUP].tolist()
        return found

    def is_passed_around(self, part: int) -> bool:
        """Whether something takes a function's address, so that its callers cannot be told."""
        return bool(self._passed_around[part])

    @functools.cached_property
    def _passed_around(self) -> t.Numbers:
        targets, parts = self._targets[~self._is_call], self._to[~self._is_call]
        # A jump table leads into the middle of a function.
        whole = (targets == 0) | among(targets, self._starts)
        return np.bincount(parts[whole], minlength=self.size)

    def texts(self, *parts: int) -> list[str]:
        """The strings that these parts are, and those that they refer to."""
        own = self._starts[[part for part in parts if part < len(self._starts)]]
        references = [reference for part in parts for reference in self._references(part)]
        addresses = np.concatenate([own, self._targets[references]])
        return [text.decode() for _, text in self._texts_at(addresses)]

    def texts_with(self, piece: bytes) -> dict[str, list[int]]:
        """The strings that hold `piece`, each with the parts that refer to it."""
        found: dict[str, list[int]] = {}
        for address, text in self._all_texts:
            if piece in text:
                first, last = np.searchsorted(self._by_target[0], [address, address + 1])
                found.setdefault(text.decode(), []).extend(self._by_target[1][first:last].tolist())
        return found

    @functools.cached_property
    def _by_target(self) -> tuple[t.Numbers, t.Numbers]:
        order = np.argsort(self._targets)
        return self._targets[order], self._from[order]

    @functools.cached_property
    def _all_texts(self) -> list[tuple[int, bytes]]:
        return list(self._texts_at(distinct(np.concatenate([self._targets, self._starts]))))

    def _texts_at(self, addresses: t.Numbers) -> Iterable[tuple[int, bytes]]:
        data, roles = self.file.data, self.file.roles[addresses >> 32]
        stored = addresses & t.OFFSET < self.file.sizes[addresses >> 32]
        addresses = addresses[stored & ((roles == t.CONSTANT) | (roles == t.VARIABLE))]
        for address, at in zip(
            addresses.tolist(), self._positions(addresses).tolist(), strict=True
        ):
            if not data[at]:  # GCC may point at a string's end, and subtract its length.
                first = at - min(address & t.OFFSET, MAX_TEXT)
                at = max(data.rfind(b"\0", first, at) + 1, first)
            if text := _TEXT.match(data, at):
                yield address, text[0]

    def shreds(self, part: int, stops: Iterable[int]) -> list[list[str]]:
        """The pieces of text that a function's instructions hold, between its calls of `stops`.

        An optimiser builds a `std::string` from such pieces, and leaves the literal out.
        """
        if self.role(part) != t.CODE:
            return []
        file, start = self.file, int(self._starts[part])
        section_end = start & ~t.OFFSET | int(file.sizes[start >> 32])
        end = min([section_end, *self._starts[part + 1 : part + 2].tolist()])
        at = int(file.offsets[start >> 32]) + (start & t.OFFSET)
        scan = _x86_immediates if file.machine == "x86_64" else _arm_immediates
        found: list[tuple[int, bytes | None]] = [*scan(file.data[at : at + max(end - start, 0)])]
        stops = set(stops)
        for reference in self._references(part):
            site, other = int(self._sites[reference]) - start, int(self._to[reference])
            if other in stops:
                found.append((site, None))
            elif self.role(other) == t.POOL:
                at = int(self._positions(self._targets[reference]))
                found.append((site, file.data[at : at + 16].partition(b"\0")[0]))
        groups: list[list[str]] = [[]]
        for _, piece in sorted(found, key=lambda pair: pair[0]):
            if piece is None:
                groups.append([])
            elif _TEXT.fullmatch(piece):
                groups[-1].append(piece.decode())
        return groups


def _x86_branches(code: bytes) -> tuple[t.Numbers, t.Numbers]:
    """Every place that could be a call, a jump or a `lea`, and where it would lead."""
    data = np.frombuffer(code + bytes(8), np.uint8)
    last, before = data[1 : len(code)], data[: max(len(code) - 1, 0)]
    long = (last | 1 == 0xE9) | (before == 0x0F) & (last >> 4 == 8)
    long |= (before == 0x8D) & (last & 0xC7 == 5)
    far, near = t.wide(np.flatnonzero(long)) + 2, t.wide(np.flatnonzero(last == 0xEB)) + 2
    leads = [far + 4 + t.words_at(code + bytes(8), far), near + 1 + data[near].view(np.int8)]
    return np.concatenate([far, near]), np.concatenate(leads)


def _arm_branches(code: bytes) -> tuple[t.Numbers, t.Numbers]:
    words = t.wide(np.frombuffer(code, "<u4", len(code) // 4))
    found = t.wide(np.flatnonzero(words & 0x7C000000 == 0x14000000))
    return 4 * found, 4 * (found + (words[found] << 38 >> 38))


def _x86_immediates(code: bytes) -> Iterable[tuple[int, bytes]]:
    for found in _X86_IMMEDIATE.finditer(code):
        yield found.start(), found[found.lastindex or 0].partition(b"\0")[0]


def _arm_immediates(code: bytes) -> Iterable[tuple[int, bytes]]:
    """`movz` and `movk` each hold two characters."""
    words = np.frombuffer(code, "<u4", len(code) // 4)
    for index in np.flatnonzero(words & 0x5F800000 == 0x52800000).tolist():
        yield 4 * index, (int(words[index]) >> 5 & 0xFFFF).to_bytes(2, "little").rstrip(b"\0")
