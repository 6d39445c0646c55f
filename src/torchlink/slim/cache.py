"""Keeping the analysis of a library between runs, under the hash of its bytes."""

import hashlib
import pickle
from collections.abc import Callable
from typing import TypeVar

from torchlink.base.cache import Cache
from torchlink.base.environment import Environment
from torchlink.formats.binary import Bytes

_Value = TypeVar("_Value")

MAX_ENTRIES = 8
"""A library has one, of some 320 MB."""
MIN_LIBRARY = 1 << 24
"""A library of fewer bytes is analysed in about a second, and is not worth an entry."""


def cached(library: Bytes, environment: Environment, analyse: Callable[[], _Value]) -> _Value:
    """The stored analysis of a library, or a new one."""
    if len(library) < MIN_LIBRARY:
        return analyse()
    cache, key = Cache(environment, "slim"), hashlib.sha256(library).hexdigest()
    if stored := cache.read(key):
        found: _Value = pickle.loads(stored)
        return found
    value = analyse()
    cache.write(key, pickle.dumps(value))
    cache.trim(MAX_ENTRIES)
    return value
