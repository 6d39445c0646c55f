"""Cutting a long log down to the passages that may matter, in one pass and constant memory."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from torchlink.logs.clean import without_colour
from torchlink.logs.phrases import Phrases, squeezed

WHOLE = 1 << 20
"""A log up to this many characters is read whole. Of a longer one, so is the start."""
MOST_PASSAGES = 32
"""After that start, the different passages that are kept for each phrase."""

_STEP = 2048
_END = 1 << 16
_SAME = 100
"""Two passages are one if this many characters around the phrase are the same."""


def sift(pieces: Iterable[str], phrases: Collection[bytes]) -> str:
    """The start, the end, and between them the surroundings of each of the squeezed phrases."""
    kept: list[str] = []
    sieve, size, overlap, end = None, 0, "", ""
    for piece in pieces:
        size += len(piece)
        if size <= WHOLE:
            kept.append(piece)
        else:
            sieve = sieve or _Sieve(phrases)
            kept += sieve.passages(without_colour(overlap + piece))
            end = (end + piece)[-_END:]
        overlap = piece[-2 * _STEP :]
    if sieve:
        kept = ["".join(kept).rpartition("\n")[0] or "".join(kept), _whole_lines(end + "\n")]
    return "".join(kept)


def _whole_lines(text: str) -> str:
    """A passage without the lines that its edges cut, since half a symbol would mislead."""
    first, last = text.find("\n", 0, _STEP // 2), text.rfind("\n", -_STEP // 2)
    return f"\n\n{text[first + 1 : last if last > first else None]}\n\n"


class _Sieve:
    def __init__(self, phrases: Collection[bytes]) -> None:
        self._seen: set[bytes] = set()
        self._taken: Counter[bytes] = Counter()
        self._phrases = Phrases(phrases)

    def passages(self, text: str) -> Iterator[str]:
        """The parts of `text` that show a phrase in new surroundings."""
        found = self._phrases.found_in(squeezed(text))
        wanted = sorted(phrase for phrase in found if self._taken[phrase] < MOST_PASSAGES)
        for start in range(0, len(text) if wanted else 0, _STEP):
            block = squeezed(text[start : start + _STEP + 4 * _SAME])
            if [phrase for phrase in wanted if phrase in block and self._take(phrase, block)]:
                yield _whole_lines(text[max(start - _STEP, 0) : start + 2 * _STEP])

    def _take(self, phrase: bytes, block: bytes) -> bool:
        if self._taken[phrase] >= MOST_PASSAGES:
            return False
        parts = block.split(phrase)
        marks = {phrase + after[:_SAME] for after in parts[1:] if len(after) >= _SAME}
        marks = marks or {phrase + parts[0][-_SAME:]}
        if marks <= self._seen:
            return False
        self._seen |= marks
        self._taken[phrase] += 1
        return True
