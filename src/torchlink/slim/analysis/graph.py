"""Reachability over references, some of which count only once a *switch* is on."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from torchlink.formats.elf.tables import Flags, Numbers, Rows, ranges


class Edges(NamedTuple):
    """References, as two arrays of equal length."""

    source: Numbers
    target: Numbers

    def where(self, chosen: Flags) -> "Edges":
        """Those that are chosen."""
        return Edges(self.source[chosen], self.target[chosen])

    def pairs(self) -> Iterator[tuple[int, int]]:
        """Each as source and target."""
        return zip(self.source.tolist(), self.target.tolist(), strict=True)


def join(*groups: Edges) -> Edges:
    """All the edges, each once, sorted by source."""
    keys = np.sort(np.concatenate([group.source << 32 | group.target for group in groups]))
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return Edges(keys >> 32, keys & 0xFFFFFFFF)


def edges_of(pairs: list[tuple[int, int]]) -> Edges:
    """Edges from pairs of source and target."""
    return Edges(*np.array(pairs, np.int64).reshape(-1, 2).T)


class Reached(NamedTuple):
    """The outcome of a search. Both are by node."""

    live: Flags
    parent: Numbers
    """The node from which it was first reached; -1 for a root."""

    def chain(self, node: int) -> list[int]:
        """The shortest way from a root to a live node."""
        chain = [node]
        while self.parent[chain[-1]] >= 0:
            chain.append(int(self.parent[chain[-1]]))
        return chain[::-1]


class Graph:
    """Nodes are a library's pieces, then its switches: operators and features, by name.

    A switch is turned on by being reached, like any other node.
    """

    def __init__(self, pieces: int) -> None:
        self.pieces = pieces
        self.switches: dict[str, int] = {}
        self.plain: list[Edges] = []
        self.gated: list[tuple[int, int, int]] = []
        """Source, target and switch."""
        self._gates = np.empty((3, 0), np.int64)

    def switch(self, name: str) -> int:
        """The node of a switch, made at its first mention."""
        return self.switches.setdefault(name, self.pieces + len(self.switches))

    def link(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Add references that always count."""
        self.plain.append(edges_of(list(pairs)))

    def settled(self) -> "Graph":
        """Call this after the last edge is added, and before a search."""
        # Nothing is computed with them from now on, and half the size is read in half the time.
        narrow: list[Rows] = [column.astype(np.int32) for column in join(*self.plain)]
        self.plain = [Edges(*narrow)]
        self._gates = np.array(self.gated, np.int64).reshape(-1, 3).T
        self.gated = []
        return self

    def reach(self, roots: Iterable[int]) -> Reached:
        """Every node that the roots lead to, breadth first."""
        frontier = np.array(list(roots), np.int64)
        (edges,) = self.plain
        live = np.zeros(self.pieces + len(self.switches), bool)
        parent = np.full(len(live), -1)
        first = np.append(0, np.cumsum(np.bincount(edges.source, minlength=len(live))))
        source, target, switch = self._gates
        while len(frontier):
            was_on = live[switch]
            live[frontier] = True
            index = ranges(first[frontier], first[frontier + 1])
            opened = live[source] & live[switch] & ~live[target]
            found = np.concatenate([edges.target[index], target[opened]])
            # An operator explains its kernel better than the start-up code that registers it.
            cause = np.where(was_on & (source >= self.pieces), source, switch)[opened]
            causes = np.concatenate([edges.source[index], cause])[~live[found]]
            frontier, earliest = np.unique(found[~live[found]], return_index=True)
            parent[frontier] = causes[earliest]
        return Reached(live, parent)

    def waiting(self, live: Flags) -> dict[int, str]:
        """For each node that a switch holds back, the name of one that is off."""
        names = {node: name for name, node in self.switches.items()}
        sources, targets, switches = self._gates
        held_back = ~live[targets] & ((sources >= self.pieces) | ~live[switches])
        return {
            target: names[source if live[switch] and source in names else switch]
            for source, target, switch in reversed(self._gates.T[held_back].tolist())
        }
