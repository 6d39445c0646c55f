"""`--tolerance`: comparing two outputs whose numbers may differ in their last digits."""

import math
import re
from itertools import zip_longest

_NUMBER = re.compile(rb"(?<![\w.])([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?!\w|\.\d)")
_INTEGER = re.compile(rb"[-+]?\d+")
_SHOWN = 100


def first_difference(got: bytes, wanted: bytes, tolerance: float | None) -> tuple[str, str] | None:
    """The two texts around the place where they part. None if they agree."""
    for lines in zip_longest(got.split(b"\n"), wanted.split(b"\n")) if got != wanted else ():
        if lines[0] != lines[1]:
            ours, theirs = (_NUMBER.split(line or b"") for line in lines)
            for place, pair in enumerate(zip_longest(ours, theirs, fillvalue=b"")):
                if None in lines or not _agree(*pair, bool(place % 2), tolerance):
                    return _around(ours, place), _around(theirs, place)
    return None


def _agree(ours: bytes, theirs: bytes, is_number: bool, tolerance: float | None) -> bool:
    """Whole numbers, which count and index, must be equal. Columns of numbers may shift."""
    if ours == theirs or tolerance is None:
        return ours == theirs
    if not is_number:
        return b"".join(ours.split()) == b"".join(theirs.split())
    if not (ours and theirs) or (_INTEGER.fullmatch(ours) and _INTEGER.fullmatch(theirs)):
        return False
    return math.isclose(float(ours), float(theirs), rel_tol=tolerance, abs_tol=tolerance)


def _around(parts: list[bytes], place: int) -> str:
    before, after = b"".join(parts[:place]), b"".join(parts[place:])
    return (before[-_SHOWN:] + after[:_SHOWN]).decode(errors="replace")
