"""Whatever the user's settings and links, the work in the stage reaches nothing outside it."""

import os
import shutil
import sys

import pytest

from tests.support import index as made
from tests.support import machines, mending, native, sites


def mends_and_undoes(site, *arguments, env=None):
    before = site.state()
    site.fix(*arguments, "--yes", env=env, ok=True)
    site.run("import ops", env=env, ok=True)
    site.fix(*arguments, "--undo", env=env, ok=True)
    assert site.state() == before


@pytest.mark.parametrize("installer", ["pip"])
@pytest.mark.parametrize("option", ["target", "prefix", "python"])
def test_a_pip_conf_that_installs_elsewhere(curable, index, tmp_path, installer, option):
    place = {"target": curable.path, "prefix": curable.prefix, "python": curable.python}[option]
    shutil.copytree(sites.OWN_SITE / "pip", curable.path / "pip")
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {index.url}\n{option} = {place}\n")
    mends_and_undoes(curable, env={"PIP_CONFIG_FILE": tmp_path / "pip.conf", "PIP_INDEX_URL": None})


def test_a_uv_toml_that_installs_elsewhere(curable, tmp_path):
    (tmp_path / "uv.toml").write_text(f'[pip]\ntarget = "{curable.path}"\n')
    before = curable.state()
    refusal = native.refusal("fix", "--yes", env={**curable.variables, "UV_NO_CONFIG": None})
    assert "uv.toml: its `target`" in refusal
    assert curable.state() == before


@pytest.mark.parametrize("mode", ["symlink", "copy"])
def test_uvs_link_modes(curable, mode):
    curable.install("--reinstall", "ops==1.0", "torch==2.13.0+cpu", UV_LINK_MODE=mode)
    mends_and_undoes(curable, env={"UV_LINK_MODE": mode, "UV_SYSTEM_PYTHON": "1"})


def test_a_binary_in_uvs_cache_is_not_repaired_there(site, index, tmp_path):
    helper = native.build(tmp_path / "libhelper.so", "int help;", "-Wl,-soname,libhelper.so")
    module = sites.extension(tmp_path / "_C.so", "extern int help; int *use = &help;", helper)
    files = {"ops/lib/libhelper.so": helper.read_bytes()}
    index.add(made.wheel("ops", "1.0", module.read_bytes(), more=files))
    site.install("ops", UV_LINK_MODE="symlink")
    cached = (site.path / "ops/_C.so").resolve().parent
    before = site.state(cached)
    site.fix("--yes", ok=True)
    site.run("import ops", ok=True)
    assert site.state(cached) == before


def test_a_relative_link_to_it_with_an_odd_name(curable, tmp_path):
    (tmp_path / "über λ").symlink_to(curable.prefix)
    mends_and_undoes(curable, "über λ", env={"PYTHONPATH": curable.path})


def test_path_files_lead_where_they_did(curable, publish, tmp_path):
    publish("ops", "3.0", "any", "import app")
    (tmp_path / "app.py").touch()
    (curable.path / "app.pth").write_text(os.path.relpath(tmp_path, curable.path))
    first = f"import sys; sys.path.reverse()\n{curable.path}\nimport sys; sys.path.reverse()\n"
    (curable.path / "first.pth").write_text(first)
    curable.fix("--yes", ok=True)
    assert (curable.path / "ops-3.0.dist-info").exists()


def test_a_build_that_runs_pip_installs_into_the_stage(site, index, tmp_path):
    index.add(made.wheel("plain", "1.0"))
    project = mending.project(tmp_path / "project")
    site.with_setuptools().install("torch==2.9.1+cpu")
    site.install("--no-build-isolation", project, MAX_JOBS="1")
    site.install("torch==2.13.0+cpu")
    shutil.copytree(sites.OWN_SITE / "pip", site.path / "pip")
    (pip := site.prefix / "bin/pip").write_text(f'#!/bin/sh\nexec "{site.python}" -m pip "$@"\n')
    pip.chmod(0o755)
    (project / "setup.py").write_text("import os\nos.system('pip install plain')\n1 / 0\n")
    before = site.state()
    assert "compiling ops failed" in site.fix("--yes", "--torch", "2.13", ok=False).stdout
    assert "plain-1.0-py3-none-any.whl" in index.wheels_asked()
    assert site.state() == before


def test_a_python_that_only_runs_the_original_is_refused(curable, tmp_path):
    (curable.prefix / "bin/real").symlink_to(sys.executable)
    (wrapper := tmp_path / "wrapper").write_text(
        f'#!/bin/sh\nexec "{curable.prefix}/bin/real" "$@"'
    )
    wrapper.chmod(0o755)
    curable.python.unlink()
    curable.python.symlink_to(wrapper)
    before = curable.state()
    assert "no change can be tried safely" in native.refusal("fix", "--yes", env=curable.variables)
    assert curable.state() == before


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_package_in_the_user_site_stays(curable, tmp_path, installer):
    shared = tmp_path / "user/lib" / sites.VERSION / "site-packages"
    shared.mkdir(parents=True)
    for entry in curable.path.glob("ops*"):
        shutil.move(entry, shared)
    settings = curable.prefix / "pyvenv.cfg"
    settings.write_text(settings.read_text().replace("= false", "= true"))
    before = curable.state(shared)
    env = {"PYTHONUSERBASE": tmp_path / "user"}
    curable.fix("--yes", env=env, ok=True)
    curable.run("import ops", env=env, ok=True)
    assert curable.state(shared) == before


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_no_password_is_printed_or_kept(site, index, publish, tmp_path, installer):
    publish("ops", "1.0", "older")
    site.with_setuptools().install("ops")
    setup = "import os, torch, setuptools\nraise SystemExit(os.environ['PIP_INDEX_URL'])\n"
    setup += "setuptools.setup(ext_modules=[torch.utils.cpp_extension.CppExtension('ops._C')])"
    index.add(made.source("ops", "1.0", setup))
    index.password = "hunter2"
    url = index.url.replace("://", "://user:hunter2@")
    env = {"PIP_INDEX_URL": url, "UV_DEFAULT_INDEX": url, "TORCHLINK_CACHE": tmp_path / "kept"}
    result = site.fix("--yes", "--verbose", env=env, ok=True)
    [log] = (tmp_path / "kept/logs").iterdir()
    assert "***@127.0.0.1" in log.read_text()
    assert "hunter2" not in result.stdout + result.stderr + log.read_text()


def test_a_torch_that_pip_swapped_for_another_accelerators(site, index, publish, tmp_path):
    publish("torchvision", "0.28.0+cu126", "cuda")
    site.install("torchvision")
    index.add(mending.torch_wheel(tmp_path / "rocm", "2.13.0+rocm7.1", hip="7.1"))
    site.install("torch==2.13.0+rocm7.1")
    root = machines.machine(tmp_path / "machine", machines.RTX_4090, driver="570.86")
    command = [*machines.on_machine(root), sys.executable, "-m", "torchlink", "fix", "--yes"]
    native.run(*command, env=site.variables, ok=True)
    assert site.run("import torch; print(torch.__version__)").stdout == "2.13.0+cu126\n"


def test_its_own_environment_is_mended_only_by_name(curable, tmp_path):
    env = {**curable.variables, "VIRTUAL_ENV": None, "PATH": "/nowhere"}
    assert f"torchlink fix {sys.prefix}" in native.refusal("fix", "--dry-run", env=env)
    curable.prefix.rename(tmp_path / ".venv")
    assert "replace ops 1.0" in native.torchlink("fix", "--dry-run", env=env, ok=False).stdout
