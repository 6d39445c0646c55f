"""What numpy has too, in forms that are many times quicker for arrays of addresses."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from torchlink.formats.binary import Bytes
from torchlink.formats.elf.tables import Flags, Numbers, Rows


def distinct(values: Rows) -> Rows:
    """As `np.unique`, which hashes."""
    ordered = np.sort(values)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]])


def among(values: Numbers, few: ArrayLike) -> Flags:
    """As `np.isin`, which sorts the many as well as the few."""
    ordered = np.sort(np.asarray(few, values.dtype))
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered.take(np.searchsorted(ordered, values), mode="clip") == values)


def gathered(data: Bytes, starts: Numbers, ends: Numbers) -> bytearray:
    """As `data[ranges(starts, ends)]`, which makes a number for every byte."""
    view, spans = memoryview(data), zip(starts.tolist(), ends.tolist(), strict=True)
    return bytearray().join([view[start:end] for start, end in spans])


def joined(groups: Sequence[Rows]) -> Rows:
    """As `np.concatenate`, which copies rows a field at a time."""
    return np.concatenate([rows.view(np.uint8) for rows in groups]).view(groups[0].dtype)
