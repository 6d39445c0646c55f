"""Wheels on makers' pages, with their real addresses and file names, on the loopback address."""

import hashlib
import json
import sys
from pathlib import Path

import pytest

from tests.support import native, sites
from tests.support.index import TAG, source, wheel
from tests.support.internet import Internet
from torchlink import TorchlinkError
from torchlink.resolver.settings import default_index

PYG = "https://data.pyg.org/whl"
PYTORCH = "https://download.pytorch.org/whl"
LOCAL = f"{TAG}-{TAG}-linux_x86_64"
BUILDS = "from torch.utils import cpp_extension"
INSTALLERS = pytest.mark.parametrize("installer", ["pip", "uv"])


@pytest.fixture
def internet(variables):
    """With it, the user has not replaced the default index."""
    with Internet() as server:
        del variables["PIP_INDEX_URL"]
        variables.update(server.variables, UV_NO_CACHE="1", PIP_NO_CACHE_DIR="1", PIP_RETRIES="1")
        for need in ("setuptools", "mpmath"):  # torch's own needs, which a test site only links
            on_default(server, wheel(need, "80.0"))
        yield server
        server.shutdown()


def on_default(internet, file):
    page = f"{default_index().rstrip('/')}/{file[0].partition('-')[0].replace('_', '-')}"
    internet.publish(f"{page}/", page, file, hashed=True)


def on_pyg(internet, torch, label, binary, version="2.1.2"):
    file = wheel("torch-scatter", f"{version}+{label}", binary, tag=LOCAL)
    return internet.publish(f"{PYG}/torch-{torch}.html", f"{PYG}/torch-{torch}", file)


def install(installer, site, variables, *arguments):
    command = [sys.executable, "-m", "pip", "--python", site.python, "install"]
    if installer == "uv":
        command = [Path(sys.executable).with_name("uv"), "pip", "install", "--python", site.python]
    native.run(*command, *arguments, env=variables, ok=True)


@INSTALLERS
def test_a_wheel_from_a_page_of_links_mends(internet, binaries, variables, tmp_path, installer):
    on_default(internet, source("torch-scatter", "2.1.2", BUILDS))
    old = on_pyg(internet, "2.9.0+cpu", "pt29cpu", binaries["older"])
    right = on_pyg(internet, "2.13.0+cpu", "pt213cpu", binaries["any"])
    site = sites.Site(tmp_path / "env")
    variables["VIRTUAL_ENV"] = site.prefix
    install(
        installer,
        site,
        variables,
        f"torch-scatter=={'2.1.2+pt29cpu'}",
        "-f",
        f"{PYG}/torch-2.9.0+cpu.html",
    )
    site.run("import torch_scatter", ok=False)

    printed = native.torchlink("resolve", env=variables, ok=True).stdout
    digest = hashlib.sha256(internet.files[right.replace("%2B", "+")]).hexdigest()
    assert f"\ntorch-scatter @ {right}#sha256={digest}\n" in printed
    assert old not in printed
    (tmp_path / "plan.txt").write_text(printed)
    install(installer, site, variables, "-r", "plan.txt")
    site.run("import torch_scatter", ok=True)
    assert "nothing to change" in native.torchlink("resolve", env=variables, ok=True).stdout


def test_symbols_decide_against_labels_both_ways(internet, binaries, resolve):
    on_pyg(internet, "2.13.0+cpu", "pt213cpu", binaries["newer"])
    on_pyg(internet, "2.12.0+cpu", "pt212cpu", binaries["older"])
    on_pyg(internet, "2.11.0+cpu", "pt211cpu", binaries["any"])
    torch, pin = resolve("torch-scatter").pins
    assert (torch.version, pin.version) == ("2.13.0+cpu", "2.1.2+pt211cpu")
    assert "labelled for another build" in pin.reason


@INSTALLERS
def test_a_release_asset_under_an_older_tag(internet, binaries, variables, tmp_path, installer):
    """Such a wheel has its label only in the file's name."""

    def asset(version, label, kind):
        name, data = wheel("vllm", version, binaries[kind], ["torch"], tag=LOCAL)
        file = name.replace(version, f"{version}+{label}"), data
        return internet.release("vllm-project/vllm", f"v{version}", file)

    asset("0.32.0", "cu129", "any")
    asset("0.32.0", "cpu", "newer")
    right = asset("0.31.0", "cpu", "any")
    site = sites.Site(tmp_path / "env")
    variables["VIRTUAL_ENV"] = site.prefix
    printed = native.torchlink("resolve", "vllm", env=variables, ok=True).stdout
    assert f"vllm @ {right}#sha256=" in printed
    (tmp_path / "plan.txt").write_text(printed)
    install(installer, site, variables, "-r", "plan.txt")
    site.run("import vllm", ok=True)


def test_one_file_name_for_several_builds(internet, binaries, resolve):
    for series, kind in (("2.13", "newer"), ("2.12", "any")):
        folder = f"https://download.openmmlab.com/mmcv/dist/cpu/torch{series}.0"
        internet.publish(f"{folder}/index.html", folder, wheel("mmcv", "2.2.0", binaries[kind]))
    for _ in ("fetched", "from the cache"):
        assert "/torch2.12.0/mmcv-2.2.0-" in resolve("mmcv").pins[1].url


def test_the_maker_is_not_asked_if_the_index_has_a_wheel(internet, binaries, resolve):
    on_default(internet, wheel("torch-scatter", "2.1.2", binaries["any"]))
    assert resolve("torch-scatter").pins[1].url is None
    assert "data.pyg.org" not in internet.hosts_asked()


@pytest.mark.parametrize("setting", ["PIP_INDEX_URL", "PIP_NO_INDEX"])
def test_who_chose_the_index_is_only_told(internet, index, binaries, variables, setting):
    on_pyg(internet, "2.13.0+cpu", "pt213cpu", binaries["any"])
    variables[setting] = index.url if setting == "PIP_INDEX_URL" else "1"
    printed = native.torchlink("resolve", "torch-scatter", env=variables, ok=False).stdout
    assert f"{PYG}/torch-2.13.0+cpu.html; to ask there, add --wheels-from makers" in printed
    assert not internet.asked
    native.torchlink("resolve", "torch-scatter", "--wheels-from", "makers", env=variables, ok=True)


def test_builds_by_others_are_named_and_used_on_request(internet, binaries, variables):
    page = "https://wheels.astral.sh/simple/cpu/torch-scatter"
    file = wheel("torch-scatter", "2.1.2+cpu.torch.2.13", binaries["any"], ["torch==2.13.*"])
    internet.publish(f"{page}/", page, file, hashed=True)
    command = ("resolve", "torch-scatter", "--torch", "2.13")
    assert "--wheels-from astral" in native.torchlink(*command, env=variables, ok=False).stdout
    assert "wheels.astral.sh" not in internet.hosts_asked()
    printed = native.torchlink(*command, "--wheels-from", "astral", env=variables, ok=True).stdout
    assert "built by astral, not by its maker" in printed
    assert "not a source of wheels" in native.refusal(
        *command, "--wheels-from", "me", env=variables
    )


def test_a_page_that_is_down_changes_no_torch(internet, binaries, resolve):
    on_default(internet, wheel("torch-scatter", "2.0", binaries["older"]))
    internet.down.add("data.pyg.org")
    with pytest.raises(TorchlinkError, match=r"503.*--wheels-from indexes"):
        resolve("torch-scatter")


def test_a_strangers_package_is_never_planned(internet, resolve):
    on_default(internet, wheel("nunchaku", "0.16.1"))
    on_default(internet, source("nunchaku", "0.16.1", ""))
    plan = resolve("nunchaku", torch="2.13")
    assert not plan.ok
    assert "another project's" in plan.requirements
    assert "git+https://github.com/nunchux-ai/nunchaku" in plan.notes[-1]
    assert "nunchaku==" not in plan.requirements


def test_what_cannot_compile_is_said_before_the_command(internet, resolve):
    on_default(internet, source("mmcv", "2.2.0", BUILDS))
    assert resolve("mmcv", torch="2.14.1").notes[-1].startswith("mmcv cannot be compiled as it is")
    assert "MMCV_WITH_OPS=1" in resolve("mmcv", torch="2.13").notes[-1]


def test_where_it_was_installed_from_wins(internet, binaries, resolve, tmp_path):
    on_default(internet, wheel("ops", "9.0", binaries["any"], ["torch"]))
    site = sites.Site(tmp_path / "env")
    (site.path / "ops").mkdir()
    (site.path / "ops/_C.so").write_bytes(binaries["newer"])
    site.package("ops", [site.path / "ops/_C.so"], requires=["torch"])
    origin = {"url": "https://example.org/ops.git", "vcs_info": {"vcs": "git", "commit_id": "ab12"}}
    (site.path / "ops-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    for requirements in ([], ["ops"]):
        plan = resolve(*requirements, torch="2.13", VIRTUAL_ENV=site.prefix)
        assert not plan.ok
        assert plan.notes[-1].endswith("git+https://example.org/ops.git@ab12")


@INSTALLERS
@pytest.mark.parametrize("named", [False, True])
def test_pytorchs_index_hides_no_release(internet, binaries, variables, tmp_path, installer, named):
    """It lists an old release of a package that the plan pins."""
    on_default(internet, wheel("ops", "2.0", binaries["older"], ["torch"]))
    for file in (wheel("ops", "0.1"), wheel("torch", "2.9.1+cpu")):
        page = f"{PYTORCH}/cpu/{file[0].partition('-')[0]}"
        internet.publish(f"{page}/", f"{PYTORCH}/cpu", file, hashed=True)
    (tmp_path / "r.txt").write_text(f"--extra-index-url {PYTORCH}/cpu\n" * named + "ops\n")
    printed = native.torchlink("resolve", "-r", "r.txt", env=variables, ok=True).stdout
    (tmp_path / "plan.txt").write_text(printed)
    site = sites.Site(tmp_path / "empty", base=None)
    install(installer, site, variables, "-r", "plan.txt")
    assert {path.name for path in site.path.glob("*.dist-info")} == {
        "torch-2.9.1+cpu.dist-info",
        "ops-2.0.dist-info",
    }
