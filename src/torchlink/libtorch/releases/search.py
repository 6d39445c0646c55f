"""Looking a symbol up in the release index and in the user's torch, with what comes nearest."""

import difflib
import heapq
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from torchlink.base.environment import Platform
from torchlink.formats.binary import MAX_NAME, NameTable
from torchlink.formats.namesakes import exports_named, symbols_named
from torchlink.formats.symbols import demangle, is_mangled, shorten, signature
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.releases import index as releases
from torchlink.libtorch.releases.query import matching, parse

MOST_NEAR = 8
"""The most signatures, or names, that are offered as near."""
_MOST_COMPARED = 100
_YOURS = "yours"


class Provided(NamedTuple):
    """A symbol, and who exports it."""

    symbol: str
    releases: Mapping[str, str]
    """The library's stem by release, oldest first."""
    local: str | None
    """The file of the user's torch that exports it."""


class Answer(NamedTuple):
    """What is known of a symbol on one platform."""

    symbol: str
    platform: Platform
    matches: list[Provided]
    nearest: list[Provided]
    """Other signatures of the same name, for the torches that have no match."""
    near_names: tuple[str, ...] = ()
    """Filled only when no symbol has its name."""
    on_linux: tuple[str, ...] = ()
    """The stems of the Linux libraries that have a name which this platform lacks."""


def search(text: str, install: Install | None, host: Platform) -> Answer:
    """Look a symbol up, on the platform that its spelling names, or else on the user's.

    Linux is tried next, as the only platform whose CUDA libraries are indexed.
    """
    symbol, named = parse(text)
    first = named or (install.platform if install else host)
    if not named and first == "windows" and symbol.startswith("_Z"):
        first = "linux"
    attempts = [(symbol, first), (symbol, named or "linux")]
    if re.fullmatch(r"_\w+", symbol):
        attempts.append((symbol[1:], "macos"))
    for wanted, platform in dict.fromkeys(attempts):
        if known := _namesakes(wanted, platform, install):
            matches = [known[name] for name in matching(wanted, known)]
            return Answer(wanted, platform, matches, _nearest(wanted, matches, known))
    providers = releases.namesakes(symbol, "linux").values()
    on_linux = tuple(sorted({stem for stems in providers for stem in stems.values()}))
    return Answer(symbol, first, [], [], () if on_linux else _near_names(symbol, first), on_linux)


def _namesakes(symbol: str, platform: Platform, install: Install | None) -> dict[str, Provided]:
    indexed = releases.namesakes(symbol, platform)
    if exact := releases.providers(symbol, platform):
        indexed[symbol] = exact
    local = _local(symbol, install) if install and install.platform == platform else {}
    return {s: Provided(s, indexed.get(s, {}), local.get(s)) for s in sorted({*indexed, *local})}


def _local(symbol: str, install: Install) -> dict[str, str]:
    """The install's symbols of that name, read from its own files: the index may not know it."""
    name = signature(symbol).template
    found: dict[str, str] = {}
    for stem in dict.fromkeys([*releases.STEMS.values(), *install.libraries]):
        if binary := install.binary(stem):
            exact = [spelling for spelling in (symbol, name) if binary.lookup(spelling)]
            found = dict.fromkeys([*exact, *exports_named(binary, name)], binary.path) | found
        elif install.static and stem in install.archives:
            found = dict.fromkeys(_archived(symbol, install, stem), install.archives[stem]) | found
    return found


def _archived(symbol: str, install: Install, stem: str) -> list[str]:
    from torchlink.formats.objects.archive import read_archive

    name, prefix = signature(symbol).template, "_" if install.platform == "macos" else ""
    defined = {s.removeprefix(prefix) for s in read_archive(install.archives[stem]).symbols}
    by_msvc = install.platform == "windows"
    return [*defined & {symbol, name}, *symbols_named(NameTable.of(defined), name, by_msvc=by_msvc)]


def _nearest(symbol: str, matches: list[Provided], known: dict[str, Provided]) -> list[Provided]:
    """For each torch without a match, the signature that most likely replaces it."""

    def holders(provided: Provided) -> set[str]:
        return {*provided.releases, *([_YOURS] if provided.local else [])}

    matched = set().union(*map(holders, matches))
    others = [p for p in known.values() if holders(p) - matched]
    others = heapq.nsmallest(
        _MOST_COMPARED, others, key=lambda p: abs(len(demangle(p.symbol)) - len(demangle(symbol)))
    )
    matcher = difflib.SequenceMatcher(b=_tokens(symbol), autojunk=False)

    def distance(provided: Provided) -> tuple[bool, float, float]:
        matcher.set_seq1(_tokens(provided.symbol))
        mangled = difflib.SequenceMatcher(a=provided.symbol, b=symbol).quick_ratio()
        # What was exported beside the match is an overload, not its replacement.
        return bool(holders(provided) & matched), -matcher.ratio(), -mangled

    chosen, served = [], set(matched)
    for provided in sorted(others, key=distance):
        if holders(provided) - served:
            chosen.append(provided)
            served |= holders(provided)
    # The user's own torch matters most, so its signature is never the one left out.
    return sorted(chosen, key=lambda provided: not provided.local)[:MOST_NEAR]


def _tokens(symbol: str) -> list[str]:
    return re.findall(r"\w+|[*&,]", shorten(symbol, MAX_NAME))[:500]


def _near_names(symbol: str, platform: Platform) -> tuple[str, ...]:
    """Indexed names whose last part is the same, or nearly: a typo, or another namespace."""
    name = signature(symbol).template
    if is_mangled(name):
        name = "::".join(_source_names(name)) or name
    index, own = releases.index(platform), releases.leaf_of(name)
    near: list[str] = []
    for leaf in difflib.get_close_matches(own, index.leaves.keys(), MOST_NEAR, cutoff=0.8):
        if len(near) < MOST_NEAR:
            near += difflib.get_close_matches(name, index.ending_in(leaf), MOST_NEAR, cutoff=0)
    return tuple(near[:MOST_NEAR])


def _source_names(mangled: str) -> Iterator[str]:
    """The leading names of a mangled symbol that was cut short, and so cannot be demangled."""
    rest = mangled.lstrip("_ZNK")
    while length := re.match(r"[1-9]\d{0,3}", rest):
        end = length.end() + int(length[0])
        yield rest[length.end() : end]
        rest = rest[end:]
