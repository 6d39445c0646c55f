"""The maintainer's command, with the real pip on a folder of tiny wheels."""

import os
import shutil
import sys
import zipfile

import pytest

from tests.support import fuzz, native
from tools.release_index import pack
from tools.release_index.survey import Build, read_wheel, survey
from torchlink.base.environment import Environment
from torchlink.base.errors import FileError
from torchlink.libtorch.releases.index import Index, Release
from torchlink.libtorch.releases.table import Table

ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


def make_wheel(folder, version, libraries):
    """`libraries` holds the C++ source of each; None gives a damaged file."""
    folder.mkdir(exist_ok=True)
    path = folder / f"torch-{version}-cp37-cp37m-manylinux1_x86_64.whl"
    info = f"torch-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0")
        wheel.writestr("torch/version.py", f"__version__ = '{version}'\ncuda = '12.4'")
        wheel.writestr("torch/share/cmake/Torch/TorchConfig.cmake", "CXX_STANDARD 17")
        wheel.writestr("torch/lib/libgomp-a34b3233.so.1", "")
        for stem, source in libraries.items():
            built = source and native.build(folder / "built.so", source, language="c++")
            wheel.writestr(f"torch/lib/lib{stem}.so", built.read_bytes() if built else b"\x7fELF")
    return str(path)


def update(wheels, output, cache):
    offline = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheels, "PIP_CONFIG_FILE": os.devnull}
    options = ["--platform=linux", "--output", output, "--cache", cache]
    return native.run(sys.executable, "-m", "tools.release_index", *options, cwd=ROOT, env=offline)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_making_an_index_then_adding_a_release_to_it_alone(tmp_path):
    first, second, output, cache = (tmp_path / name for name in ("a", "b", "index", "cache"))
    both = "void shared() {}"
    newer = make_wheel(first, "2.10.0", {"torch_cpu": f"{both} void f(long) {{}}", "c10": both})
    make_wheel(first, "2.9.0", {"c10": None})
    result = update(first, output, cache)
    assert result.returncode == 1, result.stderr
    assert "could not see torch 2.9.0" in result.stdout
    # The record outlives the wheel, so a stopped run resumes without pip.
    assert survey("2.10.0", "linux", "3.7", cache, Environment({})) == read_wheel(newer)

    shutil.rmtree(cache)
    older = make_wheel(second, "2.9.0", {"c10": "void f(int) {}", "torch_cpu": both})
    assert update(second, output, cache).returncode == 0
    index = Index(str(output / "linux"))
    facts = (None, 17, "12.4", ("3.7",), ("c10", "gomp", "torch_cpu"))
    assert index.releases == (Release("2.9.0", *facts), Release("2.10.0", *facts))
    assert index.providers("_Z6sharedv") == {"2.9.0": "torch_cpu", "2.10.0": "c10"}
    assert index.named("f") == {"_Z1fi": {"2.9.0": "c10"}, "_Z1fl": {"2.10.0": "torch_cpu"}}

    at_once = pack.Draft()
    at_once.add("2.9.0", ["3.7"], read_wheel(older))
    at_once.add("2.10.0", ["3.7"], read_wheel(newer))
    at_once.write(str(tmp_path / "again/linux"))
    assert contents(tmp_path / "again") == contents(output)


def test_a_library_without_a_letter_is_refused():
    build = Build("torch.whl", None, None, None, [], {"torch_xpu": ["f"]})
    with pytest.raises(FileError, match="no letter for `torch_xpu`"):
        pack.Draft().add("9.0.0", [], build)


def test_every_row_is_found_across_block_boundaries(tmp_path, monkeypatch):
    monkeypatch.setattr(pack, "BLOCK_SIZE", 40)
    rows = {key: f"<{key}>" for key in sorted(f"{number:b}" for number in range(0, 300, 2))}
    (tmp_path / "table").write_bytes(pack.packed(rows))
    table = Table(str(tmp_path / "table"))
    for key in (f"{number:b}" for number in range(400)):
        assert table.get(key) == rows.get(key, "")
    assert dict(table.rows()) == rows
    for prefix in ("", "1", "1000", "10010101", "2"):
        assert table.keys(prefix) == [key for key in rows if key.startswith(prefix)]
    assert list(table.rows([0, 77, 149])) == [list(rows.items())[row] for row in (0, 77, 149)]


def test_a_damaged_table_is_refused_or_reads_as_before(tmp_path, monkeypatch):
    monkeypatch.setattr(pack, "BLOCK_SIZE", 100)
    rows = {f"name{number:03}": "cp." for number in range(40)}

    def read(path):
        table = Table(path)
        assert table.get("name020") == "cp."
        assert dict(table.rows()) == rows

    assert fuzz.survives(read, pack.packed(rows), tmp_path / "table")
