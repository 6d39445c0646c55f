"""What `resolve` chooses. pip, uv and the real import are the judges."""

import sys
from pathlib import Path

import pytest

from tests.support import native, sites
from tests.support.index import source, wheel
from torchlink import TorchlinkError


def pins(plan):
    return {pin.name: pin.version for pin in plan.pins}


def publish(index, binaries, name, **kinds):
    for version, kind in kinds.items():
        index.add(wheel(name, f"{version[1:]}.0", binaries[kind], ["torch"]))


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_broken_environment_is_mended_by_pasting(index, binaries, variables, tmp_path, installer):
    publish(index, binaries, "ops", v1="older", v2="any", v3="newer")
    publish(index, binaries, "fine", v1="any", v2="any")
    site = sites.Site(tmp_path / "env")
    env = {
        **variables,
        "VIRTUAL_ENV": site.prefix,
        "UV_DEFAULT_INDEX": index.url,
        "UV_NO_CACHE": "1",
    }
    install = [sys.executable, "-m", "pip", "--python", site.python, "install", "--no-cache-dir"]
    if installer == "uv":
        install = [Path(sys.executable).with_name("uv"), "pip", "install", "--python", site.python]
    for need in ("setuptools", "mpmath"):  # torch's own needs, which the site only links
        index.add(wheel(need, "80.0"))
    native.run(*install, "--no-deps", "ops==1.0", "fine==1.0", env=env, ok=True)
    (finding,) = site.findings(env=env)
    assert finding["fixes"][0]["command"] == ["torchlink", "fix"]

    printed = native.torchlink("resolve", env=env, ok=True).stdout
    assert [line for line in printed.splitlines() if line[0] != "#"] == [
        "torch==2.13.0+cpu",
        "ops==2.0",
    ]
    (tmp_path / "plan.txt").write_text(printed)
    native.run(*install, "-r", tmp_path / "plan.txt", env=env, ok=True)
    site.run("import ops, fine", ok=True)
    assert "nothing to change" in native.torchlink("resolve", env=env, ok=True).stdout


def test_torch_changes_only_if_it_must_and_keeps_its_variant(index, binaries, resolve):
    publish(index, binaries, "ops", v1="older")
    plan = resolve("ops")
    assert pins(plan) == {"torch": "2.9.1+cpu", "ops": "1.0"}
    assert "\n--find-links https://download.pytorch.org/whl/cpu/torch/\n" in plan.requirements
    assert "ops 1.0 fits torch 2.7 to 2.9" in plan.notes


def test_no_plan_says_what_would_fit_and_whether_there_is_source(index, binaries, variables):
    publish(index, binaries, "ops", v1="older", v2="newer")
    index.add(source("ops", "2.0", "from torch.utils import cpp_extension"))
    result = native.torchlink("resolve", "ops", "--torch", "2.13", env=variables)
    assert result.returncode == 1
    assert all(line.startswith("# ") for line in result.stdout.splitlines())
    assert "ops 2.0 fits torch 2.15 to 2.16" in result.stdout
    assert "ops 2.0 can be compiled against your torch" in result.stdout


def test_a_source_release_of_long_ago_is_not_offered(index, binaries, resolve):
    index.add(source("ops", "0.1", "from torch.utils import cpp_extension"))
    publish(index, binaries, "ops", v1="newer", v2="newer", v3="newer")
    notes = resolve("ops", torch="2.13").notes
    assert notes[-1] == "ops has had no source release to build since 0.1"


def test_a_torch_that_is_not_installed_is_not_downloaded(index, binaries, resolve, without_torch):
    publish(index, binaries, "ops", v1="older", v2="newer")
    publish(index, binaries, "gpu", v1="cuda 12")
    for release in ("2.8.0", "2.9.0", "2.10.0", "2.16.0"):
        index.add(wheel("torch", release, b"never read"))
    bare = {"VIRTUAL_ENV": without_torch.prefix}
    assert pins(resolve("ops", **bare)) == {"torch": "2.16.0", "ops": "2.0"}
    assert pins(resolve("gpu", **bare))["torch"] == "2.10.0"  # the last with CUDA 12
    assert pins(resolve("ops", "gpu", **bare)) == {"torch": "2.9.0", "ops": "1.0", "gpu": "1.0"}
    assert not resolve("ops", "torch==2.10.*", **bare).ok
    assert pins(resolve("ops", torch="2.9.1+cu126", **bare))["torch"] == "2.9.1+cu126"
    assert not any(name.startswith("torch-") for name in index.wheels_asked())


def test_a_cuda_wheel_does_not_fit_a_cpu_torch(index, binaries, resolve):
    publish(index, binaries, "gpu", **{f"v{n}": "cuda 12" for n in range(1, 9)})
    plan = resolve("gpu")
    assert not plan.ok
    assert "gpu 8.0 needs CUDA, like 2 older releases" in plan.notes
    assert len(index.wheels_asked()) == 3


def test_metadata_python_and_platform_count(index, binaries, resolve):
    fits = binaries["any"]
    index.add(wheel("ops", "1.0", fits, ["torch", 'torch==2.2.2; sys_platform == "darwin"']))
    index.add(wheel("ops", "2.0", fits, ["torch==2.14.1"]))
    index.add(wheel("ops", "3.0", fits, ["torch"], tag="cp38-cp38-manylinux_2_17_x86_64"))
    index.add(wheel("ops", "4.0", fits, ["torch"], tag="py3-none-win_amd64"))
    index.add(wheel("ops", "5.0", fits, ["torch"]), yanked=True)
    index.add(wheel("ops", "6.0rc1", fits, ["torch"]))
    plan = resolve("ops")
    assert pins(plan)["ops"] == "1.0"
    assert "ops 5.0 is yanked" in plan.pins[1].reason
    assert pins(resolve("ops==5.0"))["ops"] == "5.0"
    assert pins(resolve("ops", PIP_PRE="1"))["ops"] == "6.0rc1"


def test_dependencies_that_use_torch_are_pinned_and_others_are_not(index, binaries, resolve):
    publish(index, binaries, "kernels", v1="any", v2="newer")
    index.add(wheel("plain", "1.0"))
    index.add(wheel("plain", "2.0"))
    index.add(wheel("models", "1.0", requires=["torch", "plain", 'kernels; extra == "fast"']))
    index.add(wheel("models", "2.0", requires=["torch", 'kernels>=2; extra == "fast"']))
    index.add(wheel("models", "3.0", requires=["torch", "plain>=2"]))
    plan = resolve("models[fast]", "plain<2")
    assert pins(plan) == {"torch": "2.13.0+cpu", "models": "1.0", "kernels": "1.0"}
    assert {"models[fast]==1.0", "plain<2"} <= set(plan.requirements.splitlines())


def test_no_plan_says_how_a_dependency_that_cannot_fit_comes_in(index, binaries, resolve):
    publish(index, binaries, "kernels", v1="newer")
    index.add(wheel("layers", "2.0", requires=["torch", "kernels>=1", "models"]))
    index.add(wheel("models", "3.0", requires=["torch", "layers"]))
    plan = resolve("models", torch="2.13")
    assert not plan.ok
    assert plan.notes[0].startswith("no published wheel of kernels>=1 fits")
    assert plan.notes[1:3] == ("models 3.0 requires layers", "layers 2.0 requires kernels>=1")
    assert not any("requires" in note for note in resolve("kernels", torch="2.13").notes)


def test_a_limit_that_rules_out_the_fitting_release_is_named(index, binaries, resolve):
    publish(index, binaries, "ops", v1="older", v2="any")
    assert "ops 2.0 would fit, without the limit ==1.0" in resolve("ops==1.0", torch="2.13").notes


def test_a_package_with_a_file_for_each_release(index, binaries, resolve):
    def files(*kinds):
        return {f"ops/torch-{release}/ops.so": binaries[kind] for release, kind in kinds}

    index.add(wheel("ops", "1.0", more=files(("2.9", "older"), ("2.13", "any"))))
    index.add(wheel("ops", "2.0", more=files(("2.14", "any"), ("2.15", "newer"))))
    assert pins(resolve("ops"))["ops"] == "1.0"


def test_a_source_release_is_read_and_never_run(index, resolve, tmp_path):
    marks = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    index.add(
        source("scatter", "1.0", f"{marks}from torch.utils.cpp_extension import CppExtension")
    )
    index.add(source("parser", "1.0", marks))
    assert "--no-build-isolation" in resolve("scatter", torch="2.13").notes[-1]
    assert resolve("parser").requirements.endswith("\nparser\n")
    assert not (tmp_path / "ran").exists()


def test_a_change_of_torch_takes_the_installed_packages_along(index, binaries, resolve, tmp_path):
    publish(index, binaries, "ops", v1="older")
    index.add(wheel("vision", "1.0", binaries["any"], ["torch==2.9.0"]))
    site = sites.Site(tmp_path / "env")
    (site.path / "vision").mkdir()
    site.package("vision", [], version="2.0", requires=["torch==2.13.0"])
    plan = resolve("ops", VIRTUAL_ENV=site.prefix)
    assert pins(plan) == {"torch": "2.9.0+cpu", "ops": "1.0", "vision": "1.0"}


@pytest.mark.parametrize(
    ("requirements", "torch", "words"),
    [
        (["ops >= "], None, "not a requirement"),
        (["absent"], None, "none of your indexes"),
        (["ops"], "1.2", "no torch 1.2"),
    ],
)
def test_bad_requests(resolve, requirements, torch, words):
    with pytest.raises(TorchlinkError, match=words):
        resolve(*requirements, torch=torch)


@pytest.mark.parametrize(
    "requirements", [["wrapper"], ["kit[fast]", "kit"], ["models", "app"], ["app", "models"]]
)
def test_a_compiled_package_is_pinned_however_it_comes_in(index, binaries, resolve, requirements):
    publish(index, binaries, "ops", v1="any", v2="newer")
    index.add(wheel("wrapper", "1.0", requires=["ops"]))
    index.add(wheel("kit", "1.0", requires=['ops; extra == "fast"']))
    index.add(wheel("models", "1.0", requires=["torch", 'ops; extra == "fast"']))
    index.add(wheel("app", "1.0", requires=["torch", "models[fast]"]))
    index.add(wheel("app", "2.0", requires=["torch", "models[fast]", "ops>1"]))
    assert pins(resolve(*requirements))["ops"] == "1.0"


def test_a_package_that_does_without_its_gpu_code(index, binaries, resolve):
    publish(index, binaries, "torchao", v1="cuda 12")
    assert pins(resolve("torchao"))["torchao"] == "1.0"
