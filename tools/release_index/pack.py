"""The quick step: records, and what the index already holds, into the index's files."""

import itertools
import lzma
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from tools.release_index.survey import Build
from torchlink.base.errors import FileError
from torchlink.base.output import new_file
from torchlink.base.text import named, numbers
from torchlink.formats.symbols import signature
from torchlink.libtorch import names
from torchlink.libtorch.releases.index import ABSENT, STEMS, Index, Release, leaf_of
from torchlink.libtorch.releases.table import HEADER, MAGIC

BLOCK_SIZE = 1 << 16
"""Bytes of rows in a block: larger packs better, and smaller is looked up faster."""
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 2 * BLOCK_SIZE, "pb": 0}]


class Draft:
    """One platform's index in memory, to which releases can be added in any order."""

    def __init__(self) -> None:
        self.releases: list[Release] = []
        self._letters: dict[str, str] = {}
        """By symbol: a letter for each of `releases`, up to the last that exports it."""

    @classmethod
    def from_index(cls, index: Index) -> "Draft":
        """All that a packed index holds, so that adding a release needs no older wheel."""
        draft = cls()
        draft.releases = list(index.releases)
        draft._letters = dict(index.symbols.rows())
        return draft

    def add(self, version: str, pythons: list[str], build: Build) -> None:
        """Add a release. A symbol that several libraries export goes to the most basic."""
        if unknown := sorted(set(build.exports) - set(STEMS.values())):
            raise FileError(build.wheel, f"`releases.STEMS` has no letter for {named(unknown)}")
        column = len(self.releases)
        for letter, stem in STEMS.items():
            for symbol in build.exports.get(stem, ()):
                if len(letters := self._letters.get(symbol, "")) <= column:
                    self._letters[symbol] = letters.ljust(column, ABSENT) + letter
        stems = tuple(sorted(set(map(names.stem, build.libraries))))
        facts = (build.cxx11_abi, build.cxx_standard, build.cuda)
        self.releases.append(Release(version, *facts, tuple(pythons), stems))

    def write(self, prefix: str) -> None:
        """Write the four files. The same releases always give the same bytes."""
        order = sorted(range(len(self.releases)), key=lambda i: numbers(self.releases[i].version))
        in_order = {
            letters: "".join(letters[i : i + 1] or ABSENT for i in order).rstrip(ABSENT)
            for letters in set(self._letters.values())
        }
        symbols = {symbol: in_order[self._letters[symbol]] for symbol in sorted(self._letters)}
        by_name = _rows_by_key(signature(symbol).template for symbol in symbols)
        lines = ["\t".join(Release._fields), *(self.releases[i].to_line() for i in order)]
        files = {
            "tsv": "".join(f"{line}\n" for line in lines).encode(),
            "symbols": packed(symbols),
            "names": packed(by_name),
            "leaves": packed(_rows_by_key(map(leaf_of, by_name))),
        }
        with ExitStack() as stack:
            for suffix, content in files.items():
                Path(stack.enter_context(new_file(f"{prefix}.{suffix}"))).write_bytes(content)


def _rows_by_key(keys: Iterable[str]) -> dict[str, str]:
    """An index of a table, given the key under which each of its rows is to be found."""
    runs: dict[str, list[str]] = {}
    row = 0
    for key, group in itertools.groupby(keys):
        length = len(list(group))
        runs.setdefault(key, []).append(f"{row}+{length}")
        row += length
    return {key: " ".join(runs[key]) for key in sorted(runs) if key}


def packed(rows: dict[str, str]) -> bytes:
    """The file that `Table` reads, from rows in the order of their keys."""
    blocks, first_keys, counts = [], [], []
    last = ""
    for keys in _blocks(rows):
        # The shortest start of the first key that sorts after the block before.
        prefixes = itertools.accumulate(keys[0])
        first_keys.append(next(p for p in prefixes if p > last) if last else "")
        text = "".join(f"\n{key}\t{rows[key]}" for key in keys) + "\n"
        blocks.append(lzma.compress(text.encode(), check=lzma.CHECK_CRC32, filters=_FILTERS))
        counts.append(len(keys))
        last = keys[-1]
    offsets = itertools.accumulate(map(len, blocks), initial=0)
    starts = zip(offsets, itertools.accumulate(counts, initial=0), strict=True)
    directory = b"".join(struct.pack("<II", *start) for start in starts)
    directory = zlib.compress(directory + "\n".join(first_keys).encode(), 9)
    return b"".join([HEADER.pack(MAGIC, len(blocks), len(directory)), directory, *blocks])


def _blocks(rows: dict[str, str]) -> Iterator[list[str]]:
    keys: list[str] = []
    size = 0
    for key, value in rows.items():
        if size > BLOCK_SIZE:
            yield keys
            keys, size = [], 0
        keys.append(key)
        size += len(key) + len(value) + 2
    yield keys
