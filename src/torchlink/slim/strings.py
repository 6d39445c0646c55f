"""Where the linker's pool of string literals may be cut. It has no symbols, and megabytes."""

import numpy as np
from numpy.typing import NDArray

from torchlink.formats.elf.tables import Numbers

_BLOCK = 256
"""There is at most one cut in so many bytes."""
_MARGIN = 4096 // _BLOCK
"""How many blocks of text must lie on each side, so that no pointer there can mean an array."""
_WEIGHTS = np.zeros(256, np.uint16)
"""A block is text if over half of it is printable, and a single control character is too much."""
_WEIGHTS[32:127] = 1
_WEIGHTS[[*range(1, 9), *range(14, 27), *range(28, 32)]] = _BLOCK + 1


def string_starts(data: NDArray[np.uint8]) -> Numbers:
    """Offsets at which a string starts, far inside a stretch that is nothing but text."""
    blocks = data[: len(data) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
    if len(blocks) <= 2 * _MARGIN:
        return np.empty(0, np.int64)
    weight = _WEIGHTS[blocks].sum(axis=1)
    is_text = (weight > _BLOCK // 2) & (weight <= _BLOCK)
    window = 2 * _MARGIN + 1
    inside = np.flatnonzero(np.convolve(is_text, np.ones(window, int), "same") == window)
    ends = blocks[inside] == 0
    return np.asarray((inside * _BLOCK + ends.argmax(axis=1) + 1)[ends.any(axis=1)])
