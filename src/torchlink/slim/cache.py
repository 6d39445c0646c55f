"""Keeping the analysis of a library between runs, with the hash of its bytes."""

import hashlib
import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from torchlink.base.cache import Cache
from torchlink.base.environment import Environment
from torchlink.formats.binary import Bytes

_Value = TypeVar("_Value")

MAX_ENTRIES = 8
"""A library has one, of some 240 MB."""
MIN_LIBRARY = 1 << 24
"""A library of fewer bytes is analysed in about a second, and is not worth an entry."""
_ENDS = 1 << 20
"""An entry is named after so many bytes from each end of its library, where its tables are."""
_ALIGNMENT = 8


def cached(library: Bytes, environment: Environment, analyse: Callable[[], _Value]) -> _Value:
    """The stored analysis of a library, or a new one. Its arrays may be read-only."""
    if len(library) < MIN_LIBRARY:
        return analyse()
    cache, key = Cache(environment, "slim"), _digest(library[:_ENDS] + library[-_ENDS:])
    # Hashing the whole library takes as long as reading the entry, so both happen at once.
    with ThreadPoolExecutor(1) as pool:
        digest = pool.submit(_digest, library)
        entry = _unpacked(stored) if (stored := cache.read(key)) else None
    if not entry or entry[0] != digest.result():
        del stored, entry
        cache.write(key, packed := _packed((digest.result(), analyse())))
        cache.trim(MAX_ENTRIES)
        # A first run goes on just as a later one does, without what only the analysis needed.
        entry = _unpacked(memoryview(packed))
    value: _Value = entry[1]
    return value


def _digest(data: Bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _packed(value: object) -> bytes:
    """A pickle with its arrays after it, from where they can be used without a copy."""
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    chunks: list[bytes | memoryview] = []
    for part in (memoryview(rest), *(array.raw() for array in arrays)):
        chunks += [len(part).to_bytes(_ALIGNMENT), part, bytes(-len(part) % _ALIGNMENT)]
    return b"".join(chunks)


def _unpacked(data: memoryview) -> Any:
    parts = []
    while data:
        size, data = int.from_bytes(data[:_ALIGNMENT]), data[_ALIGNMENT:]
        parts.append(data[:size])
        data = data[size + -size % _ALIGNMENT :]
    return pickle.loads(parts[0], buffers=parts[1:])
