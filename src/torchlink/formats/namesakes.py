"""Finding the exports that share a symbol's name, whatever their arguments.

Decoding and demangling torch's 100,000 exports would take seconds. So a file's string table is
searched for the name as a compiler would mangle it, and only the hits are demangled.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from torchlink.formats.binary import MAX_NAME, Binary, NameTable
from torchlink.formats.symbols import is_mangled, signature

_ABBREVIATED = r"std::(?:allocator|(?:basic_)?(?:string|istream|ostream|iostream))\b"
"""The classes for which GCC and Clang may write two letters, such as `Ss`."""
_BEFORE_NAME = rb".{0,64}?(_Z)(?:T[chv][\dhnv_]{1,40})?[A-Za-z]{0,8}"
"""A prefix, since a linker stores a name that is the tail of another only once. After `_Z`, a
thunk's offsets, and the letters for `vtable for`, `const` and the like."""
_SAMPLE_SIZE, _SAMPLE_STEP = 1 << 9, 1 << 16
_found = WeakKeyDictionary[Binary, dict[str, list[str]]]()
"""The files of a package mostly lack the same symbols."""


class _Spelling(NamedTuple):
    """How the symbols of one qualified name are mangled."""

    words: list[bytes]
    """Each of them holds all of these. A word is found much faster than a pattern."""
    start: re.Pattern[bytes]
    """It matches from the start of a table's entry. Its group is where the symbol begins."""


def namesakes_in(binaries: Iterable[Binary], symbol: str) -> dict[str, str]:
    """The exports of these files that share a symbol's qualified name, each with its file.

    Any library may have an `operator<<` outside all namespaces, so those are not related.
    """
    template = signature(symbol).template
    is_cxx = is_mangled(symbol) or "::" in symbol or "(" in symbol
    has_namesakes = is_cxx and _identifiers(template)
    found: dict[str, str] = {}
    for binary in binaries:
        if binary.lookup(symbol):
            found.setdefault(symbol, binary.path)
        elif has_namesakes:
            for name in exports_named(binary, template):
                found.setdefault(name, binary.path)
    return found


def exports_named(binary: Binary, template: str) -> list[str]:
    """The C++ exports whose `Signature.template` is this, sorted."""
    known = _found.setdefault(binary, {})
    if template not in known:
        names = symbols_named(binary.name_table, template, by_msvc=binary.format == "PE")
        known[template] = list(filter(binary.lookup, names))
    return known[template]


def symbols_named(table: NameTable, template: str, *, by_msvc: bool) -> list[str]:
    """The mangled names in a string table whose `Signature.template` is this, sorted."""
    if not template:
        return []
    spelling = _msvc(template) if by_msvc else _itanium(template)
    names = (name.decode(errors="surrogateescape") for name in {*_hits(table, spelling)})
    return sorted(name for name in names if signature(name).template == template)


def _hits(table: NameTable, spelling: _Spelling) -> Iterator[bytes]:
    """Each symbol that is spelled so. A sample of the table tells which word to seek."""
    data, end, last = table
    sample = b"".join(data[at : at + _SAMPLE_SIZE] for at in range(end, last, _SAMPLE_STEP))
    rarest = min(spelling.words, key=lambda word: (sample.count(word), -len(word)))
    while (at := data.find(rarest, end, last)) >= 0:
        start = max(data.rfind(b"\0", end, at) + 1, end)
        if (end := data.find(b"\0", at, last)) < 0:
            return
        if end - start <= MAX_NAME and (found := spelling.start.match(data, start, end)):
            yield data[found.start(1) : end]


def _identifiers(template: str) -> list[str]:
    """The parts of a qualified name that a mangled name spells out, outermost first."""
    scope = re.split(r"\boperator\b", template)[0]
    parts = scope.replace("~", "").removeprefix("std::").split("::")
    return [part for part in parts if part.replace("$", "_").isidentifier()]


@functools.lru_cache(maxsize=256)
def _itanium(template: str) -> _Spelling:
    """GCC and Clang write `c10::List<int>::size` as `_ZNK3c104ListIiE4sizeE`."""
    encoded = (part.encode() for part in _identifiers(template))
    words = [b"%d%s" % (len(part), part) for part in encoded]
    if re.match(_ABBREVIATED, template):
        member = next((word for word in words if word != words[0]), b"S")
        return _Spelling([member], re.compile(_BEFORE_NAME + rb"S[a-z]"))
    pieces = [re.escape(word) for word in words]
    if re.search(r"\boperator\b", template):
        pieces.append(rb"[a-z][a-zA-Z]")
    elif words[1:] and words[-1] == words[-2]:  # a constructor or destructor, as a rule
        pieces[-1] = rb"(?:[CD][\dI]|%s)" % pieces[-1]
    # Template arguments or an ABI tag may follow a part. The atomic group keeps matching linear.
    between = rb"(?>(?:[IB].*?|12_GLOBAL__N_1)??%s)"
    first, rest = b"".join(pieces[:1]), b"".join(between % piece for piece in pieces[1:])
    start = re.compile(_BEFORE_NAME + first + rest)
    return _Spelling(words or [b"_Z"], start)


@functools.lru_cache(maxsize=256)
def _msvc(template: str) -> _Spelling:
    """MSVC writes the innermost part first, after any code for an operator: `??0Error@c10@@`."""
    words = [f"{part}@".encode() for part in _identifiers(template)]
    if not words:
        return _Spelling([b"??"], re.compile(rb"(\?)\?"))
    outer = b"".join(rb"(?=.*%s)" % re.escape(word) for word in words[:-1])
    start = rb"(\?)" + outer + rb"(?:\?\$.*|\?_{0,2}\w(?:\?\$)?)?" + re.escape(words[-1])
    return _Spelling(words, re.compile(start))
