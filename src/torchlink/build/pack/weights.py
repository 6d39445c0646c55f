"""The layout of a packed model's weights. torch writes tied weights twice; here they lie once."""

import hashlib
from collections import Counter
from typing import NamedTuple

from torchlink.formats.files import map_file
from torchlink.libtorch.models.generated import Generated


class Layout(NamedTuple):
    """Where the tensors lie in the library's weights."""

    offsets: list[int]
    """That of each tensor."""
    pieces: list[tuple[int, int]]
    """What is copied from the model's file: the offset there, and the size."""

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(size for _, size in self.pieces)


def lay_out(model: Generated) -> Layout:
    """Weights that the model changes as it runs are never shared."""
    weights, sizes = model.weights, model.constant_sizes
    data, counts = memoryview(map_file(weights.path)), Counter(sizes)
    layout, places = Layout([], []), dict[object, int]()
    start, end = weights.offset, 0
    for number, size in enumerate(sizes):
        may_repeat = counts[size] > 1 and not weights.is_written
        key = hashlib.sha256(data[start : start + size]).digest() if may_repeat else number
        if key not in places:
            places[key], end = end, end + size
            layout.pieces.append((start, size))
        layout.offsets.append(places[key])
        start += size
    return layout
