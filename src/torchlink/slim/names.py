r"""Searching half a million symbols for a hundred patterns.

A regular expression takes half a second to run through them all. So each alternative of a pattern
is tried only on the names that hold its plain text, and those are found by bisection or `str.find`.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

_TOKEN = re.compile(r"\\.|\[(?:\\.|[^]])*\]|\{[\d,]*\}|.")
_PLAIN = re.compile(r"\w+(?![?*{])")
"""In an outline, text that every match holds."""


class NameIndex:
    """A list of names, none of which holds a line break."""

    def __init__(self, names: Sequence[str]) -> None:
        self._numbers = sorted(range(len(names)), key=names.__getitem__)
        self._names = [names[number] for number in self._numbers]
        self._text = "\n".join(self._names)
        self._starts = [0, *accumulate(len(name) + 1 for name in self._names)]

    def search(self, pattern: str) -> list[int]:
        """The positions in the list of the names in which the pattern is found."""
        found = set()
        for alternative, outline in _alternatives(pattern):
            search, names = re.compile(alternative).search, self._names
            found.update([index for index in self._candidates(outline) if search(names[index])])
        return [self._numbers[index] for index in found]

    def _candidates(self, outline: str) -> Iterable[int]:
        start = _PLAIN.match(outline, 1) if outline.startswith("^") else None
        prefix = start[0] if start else ""
        starting = range(*(bisect_left(self._names, prefix + end) for end in ("", "\U0010ffff")))
        plain = max(_PLAIN.findall(outline), key=len, default="")
        is_rarer = len(plain) > len(prefix) + 2 and len(starting) > len(self._names) // 4
        return self._holding(plain) if is_rarer else starting

    def _holding(self, text: str) -> Iterator[int]:
        following = 0
        while (at := self._text.find(text, self._starts[following])) >= 0:
            following = bisect_right(self._starts, at)
            yield following - 1


def _alternatives(pattern: str) -> list[tuple[str, str]]:
    """Each with its outline, in which a dot stands for each group, set and escape."""
    found, text, outline, depth = [], "", "", 0
    for token in (*_TOKEN.findall(pattern), "|"):
        if token == "|" and not depth:
            found.append((text, outline))
            text = outline = ""
            continue
        text += token
        depth += (token == "(") - (token == ")")
        if not depth:
            outline += "." if token[0] in "\\[)" else token[0]
    return found
