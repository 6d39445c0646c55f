"""The plain phrases that every match of a pattern holds.

A regular expression reads a long log a hundred times more slowly than a search for a phrase does,
so a pattern is tried only where one of its phrases occurs.
"""

import functools
import itertools
import re
from collections.abc import Collection, Iterator

from torchlink.base.patterns import alternatives

TOKEN = r"<\w+:\w+>|\.\.\.|\\.|\[(?:\\.|[^\]])+\]|\{[\d,]+\}|."
"""One element of a regular expression, or of a wording in the language of `pattern.py`."""

_PLAIN = r"(?!<\w+:\w+>)(?:[^\\()|.^$?*+\[{]|\\\W)(?![?*{])"
"""A character that stands for itself, and cannot be left out."""
_CHOICE = r"\(\?(?::|-i:|P<\w+>)([\w |'-]+)\)(?![?*+{])"
_RUN_OR_TOKEN = rf"((?:[\w ]+(?![?*{{])|{_PLAIN}|{_CHOICE})+)|({TOKEN})"
_SQUEEZE = bytes.maketrans(bytes(range(65, 91)), bytes(range(97, 123)))
_DROPPED = b" \t\r\n'\"`\\"
_SHORT = 20_000
"""Up to this many characters, searching a text is quicker than preparing to skip it."""


def squeezed(text: str) -> bytes:
    """Lower case, without blanks and quotes: a form that wrapping and quoting do not change."""
    return text.encode("utf-8", "ignore").translate(_SQUEEZE, _DROPPED)


@functools.cache
def phrases(wording: str) -> frozenset[bytes]:
    """Squeezed texts, one of which is in every match of the wording."""
    if wording.startswith("(?#"):
        return frozenset(map(squeezed, wording[3 : wording.index(")")].split("|")))
    parts = re.split(_CHOICE, "\0".join(_runs(wording)))
    choices = [part.split("|") if index % 2 else [part] for index, part in enumerate(parts)]
    spellings = (squeezed("".join(choice)) for choice in itertools.product(*choices))
    return frozenset(max(spelling.split(b"\0"), key=len) for spelling in spellings)


def _runs(wording: str) -> Iterator[str]:
    """The stretches outside any group that hold only plain text and choices between plain texts."""
    depth = 0
    for run, _, token in re.findall(_RUN_OR_TOKEN, wording):
        depth += (token == "(") - (token == ")")
        if run and not depth:
            yield run


def shows(signs: str, text: str, flags: int = 0) -> bool:
    """Whether `re.search` finds a match. `signs` is a list of alternatives, as a rule."""
    if len(text) <= _SHORT:
        return bool(re.search(signs, text, flags))
    flat = _squeezed_once(text)
    each = map("".join, alternatives(signs))
    likely = (s for s in each if any(phrase in flat for phrase in phrases(s)))
    return any(re.search(sign, text, flags) for sign in likely)


_squeezed_once = functools.lru_cache(maxsize=2)(squeezed)


class Phrases:
    """Hundreds of phrases, to be sought at once."""

    def __init__(self, phrases: Collection[bytes]) -> None:
        self._phrases = phrases

    def found_in(self, flat: bytes) -> set[bytes]:
        """Those that occur in a squeezed text."""
        likely = self._phrases
        if len(flat) > _SHORT:
            present = self._all_words.intersection(_words(flat))
            likely = {phrase for words, phrase in self._signs if words <= present}
        return {phrase for phrase in likely if phrase in flat}

    @functools.cached_property
    def _signs(self) -> list[tuple[frozenset[int], bytes]]:
        """Cut into words of four bytes, a text that holds a phrase holds the phrase's own words.

        Those are counted from one of its first four bytes.
        """
        return [(frozenset(_words(p[start:])), p) for p in self._phrases for start in range(4)]

    @functools.cached_property
    def _all_words(self) -> frozenset[int]:
        return frozenset().union(*(words for words, _ in self._signs))


def _words(data: bytes) -> "memoryview[int]":
    return memoryview(data)[: len(data) // 4 * 4].cast("I")
