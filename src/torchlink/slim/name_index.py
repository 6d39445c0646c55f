r"""Searching half a million symbols for a hundred patterns.

A regular expression takes half a second to run through them all. So each alternative of a pattern
is tried only on the names that hold its plain text, and those are found by bisection or `str.find`.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from torchlink.base.patterns import alternatives
from torchlink.formats.elf.tables import Numbers

_PLAIN = re.compile(r"\w+(?![?*{])")
"""In an outline, text that every match holds."""


class NameIndex:
    """A list of names, none of which holds a line break."""

    def __init__(self, names: Sequence[str]) -> None:
        order = sorted(range(len(names)), key=names.__getitem__)
        self._numbers = np.array(order, np.int64)
        self._names = [names[number] for number in order]
        self._text = "\n".join(self._names)
        self._starts = [0, *accumulate(len(name) + 1 for name in self._names)]
        self._found: dict[str, Numbers] = {}

    def search(self, pattern: str) -> Numbers:
        """The positions in the list of the names in which the pattern is found."""
        if pattern not in self._found:
            found = np.zeros(len(self._names), bool)
            for elements in alternatives(pattern):
                found[self._matches(elements)] = True
            self._found[pattern] = self._numbers[found]
        return self._found[pattern]

    def _matches(self, elements: list[str]) -> slice | list[int]:
        alternative = "".join(elements)
        # In an outline, a dot stands for each group, set and escape.
        outline = "".join("." if element[0] in "\\[(" else element[0] for element in elements)
        start = _PLAIN.match(outline, 1) if outline.startswith("^") else None
        prefix, names = start[0] if start else "", self._names
        first, last = (bisect_left(names, prefix + end) for end in ("", "\U0010ffff"))
        if alternative == f"^{prefix}":
            return slice(first, last)
        plain = max(_PLAIN.findall(outline), key=len, default="")
        is_rarer = len(plain) > len(prefix) + 2 and last - first > len(names) // 4
        candidates = self._holding(plain, first, last) if is_rarer else range(first, last)
        search = re.compile(alternative).search
        return [index for index in candidates if search(names[index])]

    def _holding(self, text: str, first: int, last: int) -> Iterator[int]:
        while (at := self._text.find(text, self._starts[first], self._starts[last])) >= 0:
            first = bisect_right(self._starts, at, first)
            yield first - 1
