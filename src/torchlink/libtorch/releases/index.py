"""The release index: which published releases of torch export which symbols.

Nothing is read until it is asked for, and an exact lookup needs no demangler.

Each platform has four files in `data`, whose format is private:

- `PLATFORM.tsv` has one release a line, oldest first.
- `PLATFORM.symbols` has a symbol, then a letter for each release: its library, or `.` for none.
  Of several libraries that export it, the most basic counts: `c10`, `torch_cpu`, the CUDA
  libraries, `torch_python`.
- `PLATFORM.names` has a demangled name without arguments, then the rows of `.symbols` that have it.
- `PLATFORM.leaves` has the last part of a name, then the rows of `.names` that end in it.

The last three are tables of `table.py`. Sorting by mangled name puts similar symbols together,
which compresses well and keeps torch's stable C interface in a few neighbouring blocks.
"""

import functools
import itertools
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from torchlink.base.environment import Platform
from torchlink.base.text import listed, numbers

if TYPE_CHECKING:
    from torchlink.libtorch.releases.table import Table

FOLDER = os.path.join(os.path.dirname(__file__), "data")

STEMS = {
    "c": "c10", "p": "torch_cpu", "C": "c10_cuda", "G": "torch_cuda", "P": "torch_cuda_cpp",
    "U": "torch_cuda_cu", "y": "torch_python", "s": "shm", "t": "torch", "L": "torch_cuda_linalg",
    "N": "torch_nvshmem", "F": "nvfuser_codegen", "R": "caffe2_nvrtc", "g": "torch_global_deps",
}  # fmt: skip
"""The letter that stands for each library in the index. The most basic library comes first."""
ABSENT = "."

COVERED: dict[Platform, str] = {
    "linux": "PyPI's x86-64 CUDA wheels",
    "windows": "PyPI's x64 CPU wheels",
    "macos": "PyPI's arm64 wheels",
}
"""The builds that were read. Any other may export more symbols, or fewer."""


class Release(NamedTuple):
    """One release, as PyPI's wheel for one platform has it."""

    version: str
    cxx11_abi: bool | None
    """The value of `_GLIBCXX_USE_CXX11_ABI`. None where libstdc++ is not used."""
    cxx_standard: int | None
    cuda: str | None
    """Such as `12.4`. None for a CPU build."""
    pythons: tuple[str, ...]
    """The Python versions that have a wheel, such as `3.11`, oldest first."""
    libraries: tuple[str, ...]
    """The stems of the shared libraries that it ships, torch's own and others."""

    def to_line(self) -> str:
        """Its row in the list of releases."""
        abi = {True: "1", False: "0", None: ""}[self.cxx11_abi]
        facts = (self.version, abi, str(self.cxx_standard or ""), self.cuda or "")
        return "\t".join((*facts, " ".join(self.pythons), " ".join(self.libraries)))

    @classmethod
    def from_line(cls, line: str) -> "Release":
        """The reverse of `to_line`."""
        version, abi, standard, cuda, pythons, libraries = line.split("\t")
        return cls(
            version,
            abi == "1" if abi else None,
            int(standard) if standard else None,
            cuda or None,
            tuple(pythons.split()),
            tuple(libraries.split()),
        )


class Index:
    """One platform's part of the index: the files whose names start with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._by_release = functools.cache(self._read_letters)

    @functools.cached_property
    def releases(self) -> tuple[Release, ...]:
        """Oldest first."""
        with open(f"{self._prefix}.tsv", encoding="utf-8") as file:
            return tuple(map(Release.from_line, file.readlines()[1:]))

    @functools.cached_property
    def symbols(self) -> "Table":
        """From a symbol to one letter a release: its library, or `ABSENT`."""
        return self._table("symbols")

    @functools.cached_property
    def names(self) -> "Table":
        """From a name without arguments to runs of rows in `symbols`, such as `120+3 977+1`."""
        return self._table("names")

    @functools.cached_property
    def leaves(self) -> "Table":
        """From the `leaf_of` a name to runs of rows in `names`."""
        return self._table("leaves")

    def _table(self, suffix: str) -> "Table":
        from torchlink.libtorch.releases.table import Table

        return Table(f"{self._prefix}.{suffix}")

    def providers(self, symbol: str) -> Mapping[str, str]:
        """The library that exports exactly this symbol, by release, oldest first."""
        return self._by_release(self.symbols.get(symbol))

    def named(self, name: str) -> dict[str, Mapping[str, str]]:
        """The providers of every symbol whose `Signature.template` is `name`."""
        rows = self.symbols.rows(_row_numbers(self.names.get(name)))
        return {symbol: self._by_release(letters) for symbol, letters in rows}

    def ending_in(self, leaf: str) -> list[str]:
        """The names that have this `leaf_of`."""
        return [name for name, _ in self.names.rows(_row_numbers(self.leaves.get(leaf)))]

    def _read_letters(self, letters: str) -> Mapping[str, str]:
        pairs = zip(self.releases, letters, strict=False)
        return {release.version: STEMS[letter] for release, letter in pairs if letter != ABSENT}


def leaf_of(name: str) -> str:
    """`relu` for `at::cpu::relu`, and for `at::_ops::relu::call`, which `at::relu` becomes."""
    return name.removesuffix("::call").rpartition("::")[2].lower()


def _row_numbers(runs: str) -> list[int]:
    pairs = (map(int, run.split("+")) for run in runs.split())
    return [row for first, length in pairs for row in range(first, first + length)]


@functools.cache
def index(platform: Platform) -> Index:
    """The shipped index of a platform."""
    return Index(os.path.join(FOLDER, platform))


def releases(platform: Platform) -> tuple[Release, ...]:
    """The indexed releases, oldest first."""
    return index(platform).releases


def providers(symbol: str, platform: Platform) -> Mapping[str, str]:
    """The stem of the library that exports an exact mangled or C name, by release, oldest first."""
    return index(platform).providers(symbol)


def namesakes(symbol: str, platform: Platform) -> dict[str, Mapping[str, str]]:
    """The providers of every symbol with this name, whatever its arguments or template arguments.

    `symbol` is mangled, or as a linker prints it. It is itself in the result, if it is indexed.
    """
    from torchlink.formats.symbols import signature

    return index(platform).named(signature(symbol).template)


def span(versions: Iterable[str], platform: Platform) -> str:
    """`2.4 to 2.5`, `2.13`, `2.1.2 and 2.6 to 2.7.0`: a patch number shows where it matters."""
    known = [release.version for release in releases(platform)]
    chosen = set(versions)
    runs = (list(run) for held, run in itertools.groupby(known, chosen.__contains__) if held)
    parts = [_run_text(run, known) for run in runs] + sorted(chosen - set(known), key=numbers)
    return listed(parts, most=len(parts))


def _run_text(run: list[str], known: list[str]) -> str:
    def end_text(version: str) -> str:
        series = version.rpartition(".")[0]
        return series if all(v in run for v in known if v.startswith(f"{series}.")) else version

    return " to ".join(dict.fromkeys(map(end_text, (run[0], run[-1]))))
