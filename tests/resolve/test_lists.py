"""Projects, lock files and conda's lists. Poetry 1.8 and 2, and uv, wrote the sample locks."""

import random
import shutil
from pathlib import Path

import pytest

import torchlink
from tests.resolve.test_inputs import read
from tests.support import native
from torchlink import TorchlinkError
from torchlink.resolver.inputs import version_ranges

LISTS = Path(__file__).with_name("lists")
SAMPLES = sorted(str(path.relative_to(LISTS)) for path in LISTS.glob("*/*"))
LOCKED = {
    "kernels==3.0",
    "lint==1.2.9",
    "ops==1.4",
    "plain==0.2.5",
    "split==2.0",
    "torch==2.9.1+cpu",
}
POETRY_2 = """\
[project]
dependencies = ["torch (>=2.9,<3)", "ours[fast]"]
[dependency-groups]
dev = ["lint"]
docs = ["pages"]
[tool.poetry]
dependencies = { torch.source = "cpu", ours = { git = "git@a.example:ours.git", tag = "v1" } }
group.docs.optional = true
source = [{ name = "cpu", url = "https://cpu.example", priority = "explicit" }]
"""


def needs(wanted):
    return set(map(str, wanted.needs))


@pytest.mark.parametrize(
    "name", ["poetry-1/poetry.lock", "poetry-2/poetry.lock", "uv/uv.lock", "uv/pylock.toml"]
)
def test_a_lock_gives_what_its_tool_installs_by_default(name):
    wanted, settings = read(LISTS / name)
    assert {need.replace("[fast]", "") for need in needs(wanted)} == LOCKED
    assert wanted.locked == {need.partition("=")[0] for need in LOCKED}
    assert wanted.verbatim == [f"-e {(LISTS / name).with_name('ours').as_uri()}"]
    assert "https://cpu.example/simple" in settings.extra_index_urls


@pytest.mark.parametrize("name", ["poetry-1/poetry.lock", "poetry-2/poetry.lock", "uv/uv.lock"])
def test_a_lock_names_the_extras_and_groups_that_it_leaves_out(name):
    kinds = {text.partition(" of ")[0] for text in read(LISTS / name)[0].not_judged}
    assert kinds == {"the extra `gpu`", "the group `docs`"}


@pytest.mark.parametrize("folder", ["poetry-1", "poetry-2"])
def test_poetrys_lock_without_its_project_gives_every_group(tmp_path, folder):
    wanted, _ = read(shutil.copy(LISTS / folder / "poetry.lock", tmp_path / "saved"))
    assert needs(wanted) - {"pages==1.0", "mac==1.0", "split==1.0"} >= LOCKED - {"split==2.0"}
    assert "pages==1.0" in needs(wanted)
    assert not needs(wanted) & {"colour==1.0", "gpu==1.0"}


def test_poetrys_project():
    wanted, settings = read(LISTS / "poetry-2/pyproject.toml")
    ranges = {"lint<1.3,>=1.2", "ops[fast]<2,>=1.2", "plain<0.3,>=0.2.3", "split<3,>=2"}
    assert needs(wanted) == {*ranges, "torch<2.10,>=2.9"}
    assert settings.index_url == "https://wheels.example/simple"
    assert settings.index_for == {"torch": "https://cpu.example/simple"}


def test_poetrys_table_says_where_the_standard_dependencies_come_from(tmp_path):
    (tmp_path / "project").write_text(POETRY_2)
    wanted, settings = read(tmp_path / "project")
    assert needs(wanted) == {"torch<3,>=2.9", "lint"}
    assert wanted.verbatim == ["ours[fast] @ git+ssh://git@a.example/ours.git@v1"]
    assert (settings.index_url, settings.index_for) == (None, {"torch": "https://cpu.example"})


def test_uvs_project_has_its_default_groups():
    wanted, _ = read(LISTS / "uv/pyproject.toml")
    assert needs(wanted) == {"lint<1.3", "ops[fast]<2", "plain<0.3", "split>=2", "torch~=2.9.0"}


@pytest.mark.parametrize(
    ("tool", "written", "meant"),
    [
        ("poetry", "^1.2.3", ">=1.2.3,<2"),
        ("poetry", "^0.0.3", ">=0.0.3,<0.0.4"),
        ("poetry", "^0.0", ">=0.0,<0.1"),
        ("poetry", "^0", ">=0,<1"),
        ("poetry", "~1", ">=1,<2"),
        ("poetry", "~1.2.3", ">=1.2.3,<1.3"),
        ("poetry", "~=1.2", "~=1.2"),
        ("poetry", "1.2.*", "==1.2.*"),
        ("poetry", "2.9.1+cpu", "==2.9.1+cpu"),
        ("poetry", ">=1 <2", ">=1,<2"),
        ("poetry", "^2.0 || ^1.4", ">=2.0,<3"),
        ("poetry", "*", ""),
        ("conda", "=1.2", "==1.2.*"),
        ("conda", "=1.2.3", "==1.2.3"),
        ("conda", "1.2*", "==1.2.*"),
        ("conda", ">=1.2.*,!=1.3.*", ">=1.2,!=1.3.*"),
        ("conda", "1.1|1.2", "==1.2"),
    ],
)
def test_ranges(tool, written, meant):
    assert version_ranges.as_one(getattr(version_ranges, f"from_{tool}")(written)) == meant


def test_condas_environment():
    wanted, settings = read(LISTS / "conda/environment.yml")
    of_torch = {"torch==2.5.1", "torchvision==0.20.*", "torch-scatter<3,>=2.1"}
    assert needs(wanted) == {*of_torch, "numpy==1.26.*", "scipy>=1.11", "ops[fast]==1.4"}
    assert (wanted.verbatim, settings.find_links) == (["-e ."], ["https://wheels.example/links"])
    assert wanted.not_judged == ["conda's pytorch-cuda=12.1, python=3.10, ffmpeg and pip"]


@pytest.mark.parametrize("form", ["table", "rows alone", "export", "in colour"])
def test_conda_list(tmp_path, form):
    text = (LISTS / "conda/list.txt").read_text()
    rows = [line for line in text.splitlines() if line[0] != "#"]
    exported = ["=".join(row.split()[:3]) for row in rows]
    forms = {"table": [text], "rows alone": rows, "export": exported}
    forms["in colour"] = [f"\x1b[32m{row}\x1b[0m" for row in rows]
    (tmp_path / "requirements.txt").write_text("\n".join(forms[form]))
    wanted, _ = read(tmp_path / "requirements.txt")
    assert needs(wanted) == {"numpy==1.26.4", "ops==1.4", "torch==2.5.1"}
    assert wanted.not_judged == ["conda's _openmp_mutex, ffmpeg and tzdata"]


@pytest.mark.parametrize("name", SAMPLES)
def test_neither_the_name_nor_the_encoding_counts(tmp_path, name):
    folder = shutil.copytree((LISTS / name).parent, tmp_path / "project")
    (saved := folder / "my list").write_text((LISTS / name).read_text(), "utf-16", newline="\r\n")
    assert needs(read(saved)[0]) == needs(read(LISTS / name)[0]) != set()
    with pytest.raises(TorchlinkError, match=r"run `torchlink resolve -r '.*my list'`"):
        torchlink.check(saved)


def test_check_points_to_resolve_in_one_line(tmp_path):
    (tmp_path / "base.in").write_text("torch>=2\nops\n")
    (tmp_path / "build.log").write_text("[1/2] c++ -c a.cpp\nerror: it failed\n")
    listed, log = (native.torchlink("check", tmp_path / n) for n in ("base.in", "build.log"))
    assert log.returncode == 2
    assert "resolve -r" in native.error_message(listed)
    assert "resolve" not in log.stderr.replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("dependencies:\n - a\n b: [https://me:hunter2@a.example", "not valid YAML, at line 3"),
        ("channels: [a]", "no list of `dependencies`"),
        ("dependencies: [{pip: {a: b}}]", "neither a package nor"),
        ("dependencies: ['a b c d']", "not a conda package"),
        ("a=1=b\nwhat", "line 2, `what`, is not a line of `conda list`"),
        ("[tool.poetry.dependencies]\nops = '^new'", "not a version range"),
        ("[tool.poetry.dependencies]\nops = 1", "not a well-formed pyproject.toml"),
        ("[[tool.poetry.source]]\nname = 'a'\npriority = 'Primary'", "`priority` of a source"),
        ("package = [1]\n[metadata]\ncontent-hash = ''", "not a well-formed poetry.lock"),
    ],
)
def test_what_is_refused(tmp_path, text, words):
    (tmp_path / "list").write_text(text)
    with pytest.raises(TorchlinkError, match=words) as refusal:
        read(tmp_path / "list")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path, name):
    chance, words = random.Random(name), (LISTS / name).read_text().split(" ")
    refusals = []
    for _ in range(60):
        damaged = list(words)
        damaged[chance.randrange(len(words))] = chance.choice([*words, "1", "[]", "{}", '""'] * 2)
        (tmp_path / "list").write_text(" ".join(damaged))
        try:
            read(tmp_path / "list")
        except TorchlinkError as error:
            refusals.append(str(error))
    assert refusals
    assert not [text for text in refusals if "\n" in text]
