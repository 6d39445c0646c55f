"""The shipped index, against what is known of torch and against real installs."""

import os
import random
import re

import pytest

from tests.support import downloads, native
from torchlink.base.environment import Environment
from torchlink.base.text import numbers
from torchlink.formats.symbols import signature
from torchlink.libtorch import names
from torchlink.libtorch.installs.locate import torch_at
from torchlink.libtorch.releases import index as releases

PLATFORMS = list(releases.COVERED)
OLD_ERROR = "_ZN3c105ErrorC1ENS_14SourceLocationESs"
NEW_ERROR = f"{OLD_ERROR[:-2]}NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"


def release(version, platform="linux"):
    return next(entry for entry in releases.releases(platform) if entry.version == version)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_series_is_there_in_order(platform):
    versions = [numbers(entry.version) for entry in releases.releases(platform)]
    assert versions == sorted(set(versions))
    assert {v[:2] for v in versions} >= {(1, 13), *((2, minor) for minor in range(17))}
    assert {(1, 13, 1), (2, 1, 2), (2, 14, 1)} <= set(versions)
    for entry in releases.releases(platform):
        assert entry.pythons
        assert entry.cxx_standard
        assert set(names.CORE) <= set(entry.libraries)


def test_the_facts_of_a_release():
    assert release("2.5.1")[1:4] == (False, 17, "12.4")
    assert release("2.13.0")[1:4] == (True, 20, "13.0")
    assert release("2.13.0", "windows")[1:4] == (None, 20, None)
    assert release("2.1.2").pythons == ("3.8", "3.9", "3.10", "3.11")
    assert "torch_cuda_cu" in release("1.13.1").libraries
    assert "torch_cuda_cu" not in release("2.0.0").libraries


def test_symbols_agree_with_each_releases_string_abi():
    for symbol, abi in ((OLD_ERROR, False), (NEW_ERROR, True)):
        expected = {r.version: "c10" for r in releases.releases("linux") if r.cxx11_abi is abi}
        assert releases.providers(symbol, "linux") == expected


def test_a_symbol_that_moved_between_libraries():
    found = releases.providers("_ZN2at4cuda9warp_sizeEv", "linux")
    assert (found["1.13.1"], found["2.0.0"]) == ("torch_cuda_cpp", "torch_cuda")


@pytest.mark.parametrize("symbol", ["", "~", "\udcff", "a\tb", "a\nb", OLD_ERROR[:-1], "x" * 10**5])
def test_what_no_release_exports(symbol):
    assert releases.providers(symbol, "linux") == {}


@pytest.mark.parametrize("spelling", [OLD_ERROR, "c10::Error::Error(int)", "c10::Error::Error"])
def test_namesakes_span_both_abis(spelling):
    found = releases.namesakes(spelling, "linux")
    assert {OLD_ERROR, NEW_ERROR} <= set(found)
    assert found[OLD_ERROR] == releases.providers(OLD_ERROR, "linux")
    assert {signature(symbol).template for symbol in found} == {"c10::Error::Error"}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_names_were_packed_with_todays_signature(platform):
    """After a change to `Signature.template`, run `python -m tools.release_index` to repack."""
    index = releases.index(platform)
    rows = list(index.names.rows())
    unusual = [row for row in rows if not re.fullmatch(r"[\w:~]+", row[0])]
    chance = random.Random(0)
    chosen = chance.sample(rows, 200) + chance.sample(unusual, 200)
    expected = {int(runs.partition("+")[0]): name for name, runs in chosen}
    found = [signature(symbol).template for symbol, _ in index.symbols.rows(sorted(expected))]
    assert found == [expected[row] for row in sorted(expected)]
    assert all(name in index.ending_in(releases.leaf_of(name)) for name, _ in chosen[:20])


@pytest.mark.parametrize(
    ("versions", "text"),
    [
        ("", ""),
        ("2.13.0", "2.13"),
        ("2.5.0", "2.5.0"),
        ("2.5.1 2.4.0 2.5.0 2.4.1", "2.4 to 2.5"),
        ("2.4.1 2.5.0 2.5.1", "2.4.1 to 2.5"),
        ("2.1.0 2.1.1", "2.1.0 to 2.1.1"),
        ("1.13.1 2.0.0 2.0.1 2.6.0 2.10.0", "1.13.1 to 2.0, 2.6 and 2.10"),
        ("2.6.0 9.0.0", "2.6 and 9.0.0"),
    ],
)
def test_span(versions, text):
    assert releases.span(versions.split(), "linux") == text


def test_the_index_stays_small():
    sizes = {entry.name: entry.stat().st_size for entry in os.scandir(releases.FOLDER)}
    assert sum(size for name, size in sizes.items() if name.startswith("linux")) < 8_000_000
    assert sum(sizes.values()) < 12_000_000


def test_nothing_is_read_or_imported_before_it_is_needed():
    code = """
import sys
from torchlink.libtorch.releases import index
assert "torchlink.libtorch.releases.table" not in sys.modules
assert index.providers("aoti_torch_get_dim", "linux")
assert not {"pycxxfilt", "torchlink.formats.symbols"} & set(sys.modules)
"""
    native.python(code, ok=True)


def test_the_installed_c10_is_in_the_index():
    install = torch_at(str(native.TORCH), Environment.current())
    own = [e.name for e in install.binary("c10").exports() if e.name.startswith("_ZN3c10")]
    assert len(own) > 300
    assert {releases.providers(name, "linux").get(install.release) for name in own} == {"c10"}


@pytest.mark.big
@pytest.mark.parametrize("name", ["old-abi", "cuda", "newest"])
def test_a_release_holds_what_nm_lists(name):
    install = torch_at(str(downloads.environment(name)), Environment.current())
    listed = {}
    for stem in releases.STEMS.values():
        if path := install.libraries.get(stem):
            listing = native.run("nm", "-D", "--defined-only", "--extern-only", path, ok=True)
            for line in listing.stdout.splitlines():
                listed.setdefault(line.split()[-1].partition("@")[0], stem)
    index = releases.index("linux")
    column = index.releases.index(release(install.release))
    letters = ((symbol, row[column : column + 1]) for symbol, row in index.symbols.rows())
    indexed = {s: releases.STEMS[letter] for s, letter in letters if letter in releases.STEMS}
    # The index read another Python's wheel, and nvcc names anonymous namespaces anew in each build.
    differing = [stem for s, stem in indexed.items() ^ listed.items() if "_GLOBAL__N_" not in s]
    assert set(differing) <= {"torch_python"}
    assert len(differing) < 50
