"""The cache of analyses."""

import numpy as np

from torchlink.base.environment import Environment
from torchlink.slim import cache


def test_an_analysis_belongs_to_the_bytes_of_a_library(tmp_path, monkeypatch):
    def get(library, value):
        return cache.cached(library, Environment({"HOME": str(tmp_path)}), lambda: value)

    monkeypatch.setattr(cache, "MIN_LIBRARY", 5)
    assert [get(b"library", 1), get(b"library", 2), get(b"another", 3)] == [1, 1, 3]
    assert [get(b"tiny", 4), get(b"tiny", 5)] == [4, 5]
    for number in range(cache.MAX_ENTRIES):
        get(b"library %d" % number, number)
    assert len(list((tmp_path / ".cache/torchlink/slim").iterdir())) == cache.MAX_ENTRIES


def test_a_change_in_the_middle_of_a_library_is_noticed(tmp_path, monkeypatch):
    def get(library, value):
        return cache.cached(library, Environment({"HOME": str(tmp_path)}), lambda: value)

    monkeypatch.setattr(cache, "MIN_LIBRARY", 5)
    monkeypatch.setattr(cache, "_ENDS", 2)
    assert [get(b"library", 1), get(b"liBRAry", 2), get(b"liBRAry", 3)] == [1, 2, 2]


def test_arrays_of_any_length_come_back_equal_and_aligned(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_LIBRARY", 5)
    arrays = [np.arange(length, dtype=kind) for length in range(4) for kind in ("u1", "i8")]
    for analyse in (lambda: arrays, None):
        found = cache.cached(b"library", Environment({"HOME": str(tmp_path)}), analyse)
        assert [array.tolist() for array in found] == [array.tolist() for array in arrays]
        assert all(array.flags.aligned for array in found)
