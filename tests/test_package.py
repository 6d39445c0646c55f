"""The package as users install it: outside the checkout, in an environment without torch."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import downloads, index, native, sites, small_torch
from tests.support.native import run

ROOT = Path(__file__).parent.parent
APP = "namespace at { int get_num_threads(); } int main() { return !at::get_num_threads(); }"
OLDEST_PYTHON, NEWEST_PYTHON = "3.11", "3.14"
PLATFORMS = [
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """What to install: a wheel that was built from the source package, that package, a git URL."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT, ok=True)
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }


def use(prefix, folder):
    """Run each command that needs a file of the package: the index, a template, CMake, patchelf."""
    command = prefix / "bin/torchlink"
    run(prefix / "bin/python", "-c", "import torch", ok=False)
    app = native.build(folder / "app", APP, *native.torch_flags(), language="c++")
    elsewhere = {"cwd": folder, "env": {"PATH": "/usr/bin:/bin"}}
    run(command, "check", app, **elsewhere, ok=True)
    log = "ImportError: /a/b.so: undefined symbol: _ZN3c104cuda9SetDeviceEi"
    assert "torch-version-mismatch" in run(command, "explain", input=log, **elsewhere).stdout
    run(command, "new", "app", "project", **elsewhere, ok=True)
    assert (folder / "project/CMakeLists.txt").is_file()
    cmake = run(command, "flags", "--cmake-dir", **elsewhere, ok=True).stdout.strip()
    assert Path(cmake).is_relative_to(prefix)
    assert list(Path(cmake).glob("*.cmake"))
    run(command, "bundle", app, "-o", "bundle", "--run", "{}", **elsewhere, ok=True)
    run(folder / "bundle/bin/app", ok=True)
    shutil.rmtree(folder / "bundle")


@pytest.fixture(scope="module")
def installed(sources, tmp_path_factory):
    """An environment into which pip has installed the wheel, as pipx would."""
    prefix = tmp_path_factory.mktemp("installed") / "env"
    run(sys.executable, "-m", "venv", "--without-pip", prefix, ok=True)
    downloads.pip("install", "--no-compile", sources["wheel"], python=prefix / "bin/python")
    return prefix


@pytest.fixture
def paste(installed, tmp_path):
    """Runs a line in a shell with the installed command. The active environment has torch."""
    variables = {
        "PATH": f"{installed}/bin:{Path(sys.executable).parent}:/usr/bin:/bin",
        "TORCHLINK_CACHE": tmp_path / "cache",
        "PYTHONDONTWRITEBYTECODE": None,
    }

    def in_shell(line, env=None, **settings):
        return run("sh", "-c", line, cwd=tmp_path, env=variables | (env or {}), **settings)

    assert in_shell("command -v torchlink").stdout == f"{installed}/bin/torchlink\n"
    return in_shell


def in_readme(start):
    """The command that begins so, as the README prints it."""
    text = (ROOT / "README.md").read_text()
    return re.search(rf"(?m)^(?:\$ )?({re.escape(start)}.*)", text)[1]


def test_wheel_with_pip(installed, tmp_path):
    use(installed, tmp_path)


def test_quick_start_checks_the_environment(paste):
    assert "no errors" in paste(in_readme("torchlink check  "), ok=True).stdout


def test_quick_start_explains_a_build(paste, tmp_path):
    (tmp_path / "app.cpp").write_text(APP)
    (tmp_path / "Makefile").write_text("app:\n")
    result = paste(in_readme("make 2>&1"))
    assert result.returncode == 1
    assert "missing-link-library" in result.stdout


def test_quick_start_mends_an_extension(paste, tmp_path):
    converts = 'void convert(void) __asm__("_Z16THPVariable_WrapRKN2at10TensorBaseE");'
    source = f"{converts} void (*use)(void) = convert;"
    link = ("-Wl,--no-as-needed", f"-L{native.TORCH}/lib", "-ltorch_cpu", "-lc10")
    sites.extension(tmp_path / "tensor_export.so", source, *link)
    loads = [sys.executable, "-c", "import torch, tensor_export"]
    run(*loads, cwd=tmp_path, ok=False)
    printed = paste(in_readme("torchlink check tensor_export.so"), ok=False).stdout
    assert "error[missing-libtorch-python]" in printed
    paste(re.search("torchlink fix .*", printed)[0], ok=True)
    run(*loads, cwd=tmp_path, ok=True)


def test_the_installed_wheel_resolves(paste, tmp_path):
    name = "acme"
    command = f"torchlink resolve {name} --wheels-from indexes"
    with index.Index() as server:
        for version, symbol in (("1.0", index.FITS), ("2.0", index.FROM_2_15)):
            server.add(index.wheel(name, version, index.extension(tmp_path / version, symbol)))
        only = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": server.url, "UV_NO_CONFIG": "1"}
        only |= {"PIP_EXTRA_INDEX_URL": None, "PIP_FIND_LINKS": None}
        plan = paste(command, env=only, ok=True).stdout
        server.shutdown()
    assert f"{name}==1.0" in plan.splitlines()


def test_only_removing_code_needs_the_disassembler(installed, paste, tmp_path):
    """As on Arm, where torchlink comes without it. A small libtorch stands in for the README's."""
    torch = small_torch.build(tmp_path)
    downloads.pip("uninstall", "-y", "iced-x86", python=installed / "bin/python")
    paste("torchlink --help && torchlink check app && torchlink bundle app -o dist", ok=True)
    static = "torchlink static main.o --from-shared --torch . -o link"
    for command in ("torchlink bundle app -o slim --slim", static):
        line = native.error_message(paste(command)).strip()
        assert "needs iced-x86" in line
    paste(line.rpartition(": ")[2], ok=True)
    expected = run(torch / "app", ok=True).stdout
    paste(static, ok=True)
    paste(in_readme("c++ main.o"), ok=True)
    assert run(tmp_path / "app", ok=True).stdout == expected


@pytest.mark.parametrize("python", [OLDEST_PYTHON, NEWEST_PYTHON])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_dependency_has_a_wheel(platform, python):
    """uv judges markers by the platform that is named, where pip would judge by this machine."""
    uv = pytest.importorskip("uv").find_uv_bin()
    here = ["--python", sys.executable, "--no-python-downloads", "--system-certs"]
    there = ["--python-platform", platform, "--python-version", python, "--only-binary", ":all:"]
    cache = {"UV_CACHE_DIR": downloads.CACHE / "uv"}
    pins = run(uv, "pip", "compile", *here, *there, ROOT / "pyproject.toml", env=cache, ok=True)
    assert ("iced-x86==" in pins.stdout) == platform.startswith("x86_64")
    assert ("patchelf==" in pins.stdout) == ("linux" in platform)


@pytest.mark.big
@pytest.mark.parametrize("newest", [False, True], ids=["oldest", "newest"])
@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_every_way(sources, tmp_path, source, installer, newest):
    version = NEWEST_PYTHON if newest else OLDEST_PYTHON
    tools = downloads.conda(f"python-{version}", f"python={version}")
    python = tmp_path / "env/bin/python"
    run(tools / "bin/python", "-m", "venv", "--without-pip", tmp_path / "env", ok=True)
    if installer == "pip":
        downloads.pip("install", "--no-compile", sources[source], python=python)
    else:
        uv = next(downloads.unpacked("uv").rglob("uv*.data/scripts/uv"))
        uv.chmod(0o755)
        run(uv, "pip", "install", "--native-tls", "--python", python, sources[source], ok=True)
    use(tmp_path / "env", tmp_path)
