"""The forecast, and the options of `check` that are for CI."""

import sys

import pytest

from tests.support import index as made
from tests.support import native, sites
from torchlink.base.environment import Environment
from torchlink.libtorch.installs.locate import user_python


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`steady` loads with every torch, `dated` with 2.7 to 2.9, and `picky` asks for an old one."""
    folder = tmp_path_factory.mktemp("project")
    found = sites.Site(folder / ".venv")
    for name, symbol in (("steady", made.FITS), ("dated_ops", made.UP_TO_2_9)):
        (found.path / name).mkdir()
        file = found.path / name / "_C.so"
        file.write_bytes(made.extension(folder / name, symbol))
        found.package(name, [file])
    (found.path / "picky").mkdir()
    found.package("picky", [], requires=["torch<2.9.1"])
    return found


def run(site, *arguments, **settings):
    return native.torchlink("check", *arguments, env={"VIRTUAL_ENV": site.prefix}, **settings)


def test_the_forecast_for_the_installed_release_agrees_with_its_files(site):
    (real,) = site.findings()
    assert "dated_ops" in real["target"]
    predicted = site.findings("--torch", "2.13", "steady", "dated-ops")
    assert [(f["code"], f["target"]) for f in predicted] == [(real["code"], "dated-ops")]


def test_a_package_that_is_named_twice_counts_once(site):
    assert len(site.findings("--torch", "2.13", "dated-ops", "dated_ops")) == 1


def test_the_table_and_the_newest_release_that_all_fit(site):
    printed = run(site, "--torch", "2.16", ok=False).stdout
    rows = {line.split()[0]: line.split()[1:] for line in printed.splitlines() if line}
    at = rows["torch"].index("2.9")
    assert [rows[name][at : at + 2] for name in ("steady", "dated-ops", "picky")] == [
        ["yes", "yes"],
        ["yes", "-"],
        [".0", "-"],
    ]
    assert "the newest torch that all of them fit: 2.9.0" in printed
    assert "necessary, not sufficient" in printed
    run(site, "--torch", "2.9.0", ok=True)


def test_the_note_agrees_with_the_table_where_a_requirement_is_narrower(tmp_path):
    found = sites.Site(tmp_path / ".venv")
    (found.path / "narrow").mkdir()
    file = found.path / "narrow" / "_C.so"
    file.write_bytes(made.extension(tmp_path / "build", made.UP_TO_2_9))
    found.package("narrow", [file], requires=["torch<2.8"])
    printed = run(found, "--torch", "2.16", ok=False).stdout
    assert "by its symbols it fits torch 2.7 to 2.9, and it requires torch<2.8" in printed
    assert "the newest torch that all of them fit: 2.7.1" in printed


def test_a_forecast_for_a_wheel(site, tmp_path):
    name, data = made.wheel("later", "1.0", made.extension(tmp_path / "build", made.FROM_2_15))
    (tmp_path / name).write_bytes(data)
    report = native.report("check", tmp_path / name, "--torch", "2.15")
    assert (report["findings"], report["targets"][0]["torch_releases"]) == (
        [],
        ["2.15.0", "2.16.0"],
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--torch", "9.9"], "has no torch 9.9"),
        (["--torch", "2.9", "--gpu", "sm_90"], "--gpu needs an installed"),
        (["/usr/lib", "--torch", "2.9"], "to forecast an environment, activate it"),
        (["absent"], "no such file, and no such distribution"),
        (["--torch", "2.9.1+cuda126"], "names no variant of torch"),
    ],
)
def test_bad_requests(arguments, words):
    assert words in native.refusal("check", *arguments)


def test_one_distribution_and_ignoring_a_cause_in_one(site):
    assert site.verdicts("steady") == []
    assert site.verdicts("Dated.Ops") == ["error torch-version-mismatch"]
    assert site.verdicts("--ignore", "torch-version-mismatch:dated_ops") == []
    assert site.verdicts("--ignore", "torch-version-mismatch:steady") != []


def test_annotations_for_github(site):
    line = run(site, "dated-ops", "--format", "github", cwd=site.prefix.parent).stdout.split("\n")[
        0
    ]
    file = f".venv/lib/{sites.VERSION}/site-packages/dated_ops/_C.so"
    assert line.startswith(f"::error title=torchlink%3A torch-version-mismatch,file={file}::`dated")
    assert "%0Ahelp: " in line


def test_a_projects_environment_counts_only_when_none_is_active(site):
    inside = Environment({}, folder=str(site.prefix.parent / "steady"))
    assert user_python(inside).prefix == str(site.prefix)
    assert user_python(inside.with_variables(VIRTUAL_ENV=sys.prefix)).prefix == sys.prefix


def test_the_running_interpreter_comes_before_a_project_only_if_it_has_a_torch(site, tmp_path):
    bare = sites.Site(tmp_path / "pipx", base=None)
    for python, expected in ((sys.executable, sys.prefix), (bare.python, site.prefix)):
        inside = Environment({}, own_python=str(python), folder=str(site.prefix.parent))
        assert user_python(inside).prefix == str(expected)
