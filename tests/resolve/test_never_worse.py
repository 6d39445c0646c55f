"""A plan breaks nothing that is installed, and does not trade compiled code for none."""

import sys

import pytest

from tests.support import native, sites
from tests.support.index import extension, source, wheel


def pins(plan):
    return {pin.name: pin.version for pin in plan.pins if pin.name != "torch"}


@pytest.fixture
def site(tmp_path, variables):
    """`wrapper` does not name torch, and needs an old `ext` and an old `plain`."""
    site = sites.Site(tmp_path / "env")
    (site.path / "wrapper").mkdir()
    site.package("wrapper", [], requires=["ext<2", "plain<2"])
    variables["VIRTUAL_ENV"] = str(site.prefix)
    return site


def break_ext(site, binaries):
    (site.path / "ext").mkdir()
    (site.path / "ext/_C.so").write_bytes(binaries["older"])
    site.package("ext", [site.path / "ext/_C.so"], requires=["torch"])


@pytest.mark.parametrize("installed", [False, True])
def test_the_limit_of_an_installed_package_holds(site, index, binaries, resolve, installed):
    for version in ("1.5", "2.0"):
        index.add(wheel("ext", version, binaries["any"], ["torch"]))
    index.add(wheel("wrapper", "2.0", requires=["ext"]))
    if installed:
        break_ext(site, binaries)
    assert pins(resolve(*([] if installed else ["ext"]))) == {"ext": "1.5"}


def test_the_holder_of_a_limit_moves_on_if_it_must_and_can(site, index, binaries, resolve):
    break_ext(site, binaries)
    index.add(wheel("ext", "2.0", binaries["any"], ["torch"]))
    index.add(wheel("wrapper", "0.1"))
    plan = resolve(torch="2.13")
    assert not plan.ok
    assert "ext 2.0 would break wrapper 1.0, which requires ext<2" in plan.notes
    index.add(wheel("wrapper", "2.0", requires=["ext>=2"]))
    assert pins(resolve()) == {"ext": "2.0", "wrapper": "2.0"}


def test_the_installer_is_told_of_limits_on_other_packages(
    site, index, binaries, variables, resolve
):
    for name, version in (
        ("plain", "1.0"),
        ("plain", "2.0"),
        ("setuptools", "80"),
        ("mpmath", "80"),
    ):
        index.add(wheel(name, version))
    index.add(wheel("ops", "1.0", binaries["any"], ["torch", "plain"]))
    index.add(wheel("ops", "2.0", binaries["any"], ["torch", "plain>=2"]))
    plan = resolve("ops")
    assert pins(plan) == {"ops": "1.0"}
    (site.prefix / "plan.txt").write_text(plan.requirements)
    install = [sys.executable, "-m", "pip", "--python", site.python, "install", "--no-cache-dir"]
    native.run(*install, "-r", site.prefix / "plan.txt", env=variables, ok=True)
    assert (site.path / "plain-1.0.dist-info").exists()


@pytest.mark.parametrize("newest", ["wheel", "source"])
def test_no_release_from_before_the_compiled_code(index, binaries, resolve, newest):
    index.add(wheel("ops", "0.1", requires=["torch"]))
    compiled = wheel("ops", "2.0", binaries["newer"], ["torch"])
    index.add(
        compiled if newest == "wheel" else source("ops", "2.0", "import torch\ncpp_extension")
    )
    plan = resolve("ops", torch="2.13")
    assert not plan.ok
    assert "ops 0.1 is from before the package had compiled code" in plan.notes
    assert resolve("ops==0.1", torch="2.13").ok


def test_a_release_that_has_dropped_its_compiled_code_is_taken(site, index, binaries, resolve):
    break_ext(site, binaries)
    index.add(wheel("ext", "0.5", requires=["torch"]))
    assert not resolve(torch="2.13").ok
    index.add(wheel("ext", "1.5", requires=["torch"]))
    assert pins(resolve()) == {"ext": "1.5"}


def test_uvs_constraints_and_overrides(index, binaries, resolve, tmp_path):
    index.add(wheel("ops", "1.0", binaries["any"], ["torch==2.9.0"]))
    index.add(wheel("ops", "2.0", binaries["any"], ["torch"]))
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "app"\ndependencies = ["ops"]\n[tool.uv]\n'
        'constraint-dependencies = ["ops<2"]\noverride-dependencies = ["torch>=2.13"]\n'
    )
    plan = resolve(files=["pyproject.toml"], UV_NO_CONFIG="")
    assert [pin.version for pin in plan.pins] == ["2.13.0+cpu", "1.0"]


def test_a_constraint_that_rules_out_the_named_torch_is_traced(index, binaries, resolve, tmp_path):
    index.add(wheel("ops", "1.0", binaries["any"], ["torch"]))
    (limits := tmp_path / "limits.txt").write_text("torch<2.14")
    said = resolve("ops", torch="2.15", PIP_CONSTRAINT=limits).requirements
    assert "torch 2.15.0+cpu is ruled out by torch<2.14" in said
    assert f"torch<2.14 is a constraint; your installer's settings name {limits}" in said
    assert pins(resolve("ops", torch="2.15")) == {"ops": "1.0"}


def test_an_old_abi_wheel_does_not_fit_the_one_new_abi_build(
    index, resolve, without_torch, tmp_path
):
    old_string = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"
    index.add(wheel("ops", "1.0", extension(tmp_path / "old", old_string), ["torch"]))
    assert resolve("ops", torch="2.6.0+cu124", VIRTUAL_ENV=without_torch.prefix).ok
    assert not resolve("ops", torch="2.6.0+cu126", VIRTUAL_ENV=without_torch.prefix).ok
