"""`fix` for an environment. The real installers install, and the real import judges."""

import os
import pty
import signal
import subprocess
import sys

import pytest

import torchlink
from tests.support import machines, mending, native, sites
from tests.support.index import FITS, extension, wheel
from tests.support.internet import Internet
from torchlink.loader.glibc_system import System

BOTH = pytest.mark.parametrize("installer", ["pip", "uv"])


@pytest.fixture
def broken(site, publish):
    publish("ops", "1.0", "older")
    site.install("ops==1.0")
    site.run("import ops", ok=False)
    return site


def version(site, name):
    return site.run(f"import importlib.metadata as m; print(m.version({name!r}))").stdout.strip()


@BOTH
def test_it_mends_and_undoes(broken, publish, index, installer):
    scripts = "[console_scripts]\nplain = sys:getdefaultencoding\n"
    index.add(wheel("plain", "1.0", more={"plain-1.0.dist-info/entry_points.txt": scripts}))
    publish("ops", "2.0", "any", "import plain", ["plain"])
    publish("ops", "3.0", "newer")
    before = broken.state()
    for arguments in ([], ["--dry-run", "--yes"]):
        asked = broken.fix(*arguments, ok=False)
        assert "replace ops 1.0 with ops 2.0 (0.1 MB)" in asked.stdout
        assert broken.state() == before

    assert "the imports work" in broken.fix("--yes", ok=True).stdout
    broken.run("import ops", ok=True)
    assert (broken.path / "ops-2.0.dist-info/INSTALLER").read_text().strip() == installer
    assert native.run(broken.prefix / "bin/plain").stderr == "utf-8\n"
    assert "nothing to fix" in broken.fix(ok=True).stdout

    index.status = 503
    assert "undone: replace ops 1.0" in broken.fix("--undo", ok=True).stdout
    assert broken.state() == before
    assert "can be undone" in broken.fix("--undo", ok=False).stderr


def test_with_the_real_torch(index, publish, site, tmp_path):
    publish("ops", "1.0", "older")
    publish("ops", "2.0", "any")
    for need in ("setuptools", "mpmath"):  # torch's own needs, which the site only links
        index.add(wheel(need, "80.0"))
    real = sites.Site(tmp_path / "real")
    env = {**site.variables, "VIRTUAL_ENV": None}
    native.run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        real.python,
        "install",
        "--no-deps",
        "ops==1.0",
        env=env,
        ok=True,
    )
    native.torchlink("fix", real.prefix, "--yes", env=env, ok=True)
    real.run("import ops", ok=True)


@pytest.mark.parametrize(("answer", "works"), [("y", True), ("", False)])
def test_it_asks_at_a_terminal(broken, publish, answer, works):
    publish("ops", "2.0", "any")
    ours, theirs = pty.openpty()
    os.write(ours, f"{answer}\n".encode())
    command = [sys.executable, "-m", "torchlink", "fix"]
    env = native.clean_environment(**broken.variables)
    result = subprocess.run(command, stdin=theirs, capture_output=True, text=True, env=env)
    assert f"plan for {broken.prefix}:" in result.stdout
    assert "go on? [y/N]" in result.stdout
    broken.run("import ops", ok=works)


def test_the_question_is_seen_where_errors_go_to_a_file(curable):
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    command = [sys.executable, "-m", "torchlink", "fix"]
    env = native.clean_environment(**curable.variables)
    result = subprocess.run(command, stdin=theirs, stdout=theirs, stderr=subprocess.PIPE, env=env)
    assert result.stderr == b""
    assert b"go on? [y/N]" in os.read(ours, 4096)


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "no"])
def test_a_run_that_ends_after_a_change_says_how_to_go_back(curable, ending):
    (curable.path / "torch/lib/libc10.so").unlink()  # the first of two plans is for this
    before = curable.state()
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    with subprocess.Popen(
        [sys.executable, "-m", "torchlink", "fix"],
        stdin=theirs,
        stdout=subprocess.PIPE,
        text=True,
        env=native.clean_environment(**curable.variables),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any("replace ops 1.0" in line for line in process.stdout)
        if ending == "no":
            os.write(ours, b"n\n")
        else:
            process.send_signal(getattr(signal, ending))
        printed = process.stdout.read()
    assert process.returncode == {"SIGINT": 130, "SIGTERM": 143, "no": 1}[ending]
    assert curable.state() != before
    native.run("sh", "-c", printed.partition("to go back: ")[2], ok=True)
    assert curable.state() == before


def test_a_plan_that_fails_its_proof_gives_way_to_the_next(broken, publish):
    publish("ops", "2.0", "any")
    publish("ops", "3.0", "any", "raise RuntimeError('wrong layout')")
    assert "RuntimeError: wrong layout" in broken.fix("--yes", ok=True).stdout
    assert version(broken, "ops") == "2.0"


def test_what_worked_before_must_still_work(broken, publish, index):
    publish("ops", "2.0", "any", requires=["plain>=2"])
    index.add(wheel("plain", "1.0", more={"plain/__init__.py": "old = 1"}))
    index.add(wheel("plain", "2.0"))
    index.add(
        wheel("app", "1.0", requires=["plain"], more={"app/__init__.py": "from plain import old"})
    )
    broken.install("plain==1.0", "app")
    before = broken.state()
    assert (
        "`import app` fails"
        in broken.fix("--yes", "--torch", broken.path / "torch", ok=False).stdout
    )
    assert broken.state() == before


@BOTH
def test_torch_changes_only_if_it_must(broken, installer):
    before = broken.state()
    printed = broken.fix("--yes", "--torch", "2.13", ok=False).stdout
    assert "no published wheel of ops fits" in printed
    assert broken.state() == before
    assert "replace torch 2.13.0+cpu with torch 2.9.1+cpu" in broken.fix("--yes", ok=True).stdout
    broken.run("import ops", ok=True)
    broken.fix("--undo", ok=True)
    assert broken.state() == before


@pytest.mark.parametrize(("named", "then"), [("2.9", "2.9.1+cpu"), ("2.4.1", "2.4.1+cpu")])
def test_a_named_release_is_installed_in_a_healthy_environment(site, index, tmp_path, named, then):
    index.add(mending.torch_wheel(tmp_path / "old", "2.4.1+cpu"))
    site.fix("--yes", "--torch", named, ok=True)
    assert version(site, "torch") == then


def test_the_executable_stack_of_torchs_library_is_cleared(site, monkeypatch):
    """Only a glibc from 2.41 refuses the file, so the model is told that it has one."""
    (library := site.path / "torch/lib/libc10.so").unlink()
    native.build(library, "int nothing;", "-Wl,-soname,libc10.so,-z,execstack")
    stack = "import torch; print(*(l for l in open('/proc/self/maps') if '[stack]' in l))"
    assert "rw-p" not in site.run(stack).stdout
    monkeypatch.setattr(System, "version", (2, 41))
    monkeypatch.setattr(os, "environ", native.clean_environment(**site.variables))
    done = torchlink.fix(site.prefix, yes=True)
    assert (done.ok, done.steps) == (True, (f"repair {library}",))
    assert "rw-p" in site.run(stack).stdout


@BOTH
def test_a_makers_wheel_replaces_another_build_of_its_version(site, index, published, installer):
    index.add(wheel("mmcv", "2.2.0", published["older"], ["torch"]))
    site.install("mmcv")
    site.run("import torch, mmcv", ok=False)
    folder = "https://download.openmmlab.com/mmcv/dist/cpu/torch2.13.0"
    with Internet() as internet:
        right = wheel("mmcv", "2.2.0", published["any"], ["torch"])
        internet.publish(f"{folder}/index.html", folder, right)
        printed = site.fix("--yes", "--wheels-from", "makers", env=internet.variables).stdout
        internet.shutdown()
    assert "from its maker's page" in printed
    assert "dropped" not in printed
    assert version(site, "torch") == "2.13.0+cpu"
    site.run("import torch, mmcv", ok=True)


def test_one_package_without_a_cure_does_not_hold_up_the_other(broken, publish):
    publish("ops", "2.0", "any")
    publish("lost", "1.0", "newer")
    publish("above", "1.0", "older", "import lost", ["lost"])
    publish("above", "2.0", "any", "import lost", ["lost"])
    broken.install("lost", "above==1.0")
    printed = broken.fix("--yes", "--torch", "2.13", ok=False).stdout
    assert "partly mended" in printed
    assert "replace above" not in printed
    assert "no published wheel of lost fits" in printed
    broken.run("import ops", ok=True)


def test_the_first_cure_that_is_left_does_not_begin_with_or(broken):
    printed = broken.fix("--yes", "--torch", "2.13", ok=False).stdout
    assert "help: install the torch that it fits" in printed


def test_a_system_library_is_named_and_not_installed(site, publish):
    publish("video", "1.0", "ffmpeg")
    site.install("video")
    before = site.state()
    assert "ffmpeg" in site.fix("--yes", ok=False).stdout.lower()
    assert site.state() == before


def test_a_fault_that_only_the_import_shows_is_no_success(site, publish):
    publish("ops", "1.0", "any", "raise RuntimeError('no licence')")
    site.install("ops")
    assert "no licence" in site.fix("--yes", ok=False).stdout


def test_a_damaged_torch_is_installed_again_from_the_users_own_index(site):
    (site.path / "torch/lib/libc10.so").unlink()
    site.run("import torch._C", ok=False)
    assert "https://" not in site.fix("--dry-run", ok=False).stdout
    site.fix("--yes", ok=True)
    site.run("import torch._C", ok=True)


def test_pytorchs_index_is_not_asked_behind_a_users_own(site):
    assert "add --wheels-from makers" in site.fix("--torch", "2.10", ok=False).stdout


def test_a_named_release_that_a_constraint_rules_out(site, tmp_path):
    (limits := tmp_path / "limits.txt").write_text("torch>=2.11")
    printed = site.fix("--torch", "2.10", env={"PIP_CONSTRAINT": limits}, ok=False).stdout
    assert "torch>=2.11 is a constraint" in printed
    assert "all of it fits" not in printed


def test_a_binary_is_repaired_and_put_back(site, index, published, tmp_path):
    helper = native.build(tmp_path / "libhelper.so", "int help;", "-Wl,-soname,libhelper.so")
    module = sites.extension(tmp_path / "_C.so", "extern int help; int *use = &help;", helper)
    index.add(
        wheel("ops", "1.0", module.read_bytes(), more={"ops/lib/libhelper.so": helper.read_bytes()})
    )
    site.install("ops")
    site.run("import ops", ok=False)
    before = site.state()
    site.fix("--yes", ok=True)
    site.run("import ops", ok=True)
    site.fix("--undo", ok=True)
    assert site.state() == before


def on_gpu(site, tmp_path, *arguments):
    root = machines.machine(tmp_path / "machine", machines.RTX_4090, driver="570.86")
    command = [*machines.on_machine(root), sys.executable, "-m", "torchlink", "fix", *arguments]
    return native.run(*command, env=site.variables, ok=True)


@pytest.mark.parametrize("has_gpu", [False, True])
def test_a_cpu_torch_under_a_gpu_package(site, publish, tmp_path, has_gpu):
    publish("ops", "1.0+cpu", "any")
    publish("ops", "1.0+cu126", "cuda")
    site.install("ops==1.0+cu126")
    on_gpu(site, tmp_path, "--yes") if has_gpu else site.fix("--yes", ok=True)
    tag = "+cu126" if has_gpu else "+cpu"
    assert (version(site, "torch"), version(site, "ops")) == (f"2.13.0{tag}", f"1.0{tag}")


def test_a_cpu_torch_keeps_its_release_if_another_cuda_allows_it(site, index, publish, tmp_path):
    for build, cuda in (("2.9.1+cu126", "12.6"), ("2.13.0+cu130", "13.0")):
        index.add(mending.torch_wheel(tmp_path / build, build, cuda))
    index.listed["torch"] = [e for e in index.listed["torch"] if "2.13.0+cu126" not in e["url"]]
    publish("ops", "1.0", "cuda")
    for_cuda_13 = extension(tmp_path / "ops", FITS, "libtorch_cuda.so", "libcudart.so.13")
    index.add(wheel("ops", "2.0", for_cuda_13, ["torch"]))
    site.install("ops==1.0")
    site.fix("--yes", ok=True)
    assert (version(site, "torch"), version(site, "ops")) == ("2.13.0+cu130", "2.0")


def test_gpu_code_that_is_linked_is_not_optional(site, index, published, tmp_path):
    (library := tmp_path / "libops_cuda.so").write_bytes(published["cuda"])
    link = [f"-L{tmp_path}", f"-L{native.TORCH}/lib", "-Wl,--no-as-needed,-rpath,$ORIGIN"]
    module = sites.extension(tmp_path / "_C.so", "", *link, "-lops_cuda", "-lc10")
    more = {f"ops/{library.name}": library.read_bytes()}
    index.add(wheel("ops", "1.0", module.read_bytes(), ["torch"], more))
    site.install("ops")
    site.run("import ops", ok=False)
    refused = native.torchlink("resolve", "ops", "--torch", "2.9.1+cpu", env=site.variables)
    assert (refused.returncode, "needs CUDA" in refused.stdout) == (1, True)
    site.fix("--yes", ok=True)
    site.run("import ops", ok=True)


def test_a_cpu_package_over_a_gpu_torch(site, publish, tmp_path):
    publish("torchvision", "0.28.0+cu126", "cuda")
    publish("torchvision", "0.29.0+cpu", "any")
    site.install("torch==2.13.0+cu126", "torchvision==0.29.0+cpu")
    assert "nothing to fix" in site.fix("--yes", ok=True).stdout
    on_gpu(site, tmp_path, "--yes")
    assert version(site, "torchvision") == "0.28.0+cu126"


def test_a_stale_build_in_torch_extensions(site, published, tmp_path):
    home = tmp_path / "cache/torch_extensions/py{}{}_cpu".format(*sys.version_info)
    for name, kind, torch in (
        ("stale", "older", site.path),
        ("good", "any", site.path),
        ("theirs", "older", "/other"),
    ):
        (home / name).mkdir(parents=True)
        (home / name / f"{name}.so").write_bytes(published[kind])
        (home / name / "build.ninja").write_text(
            f"cflags = -isystem {torch}/torch/include\n".replace(" env", "$ env")
        )
    before = site.state(home)
    site.fix("--yes", ok=True)
    assert sorted(os.listdir(home)) == ["good", "theirs"]
    site.fix("--undo", ok=True)
    assert site.state(home) == before


def test_a_locked_project_gets_the_command_that_lasts(site, index, publish, tmp_path):
    publish("ops", "1.0", "older")
    publish("ops", "2.0", "any")
    (app := tmp_path / "app").mkdir()
    (app / "pyproject.toml").write_text(
        '[project]\nname = "app"\nversion = "1"\nrequires-python = "=={}.{}.*"\n'.format(
            *sys.version_info
        )
        + 'dependencies = ["torch==2.13.0+cpu", "ops==1.0"]\n'
    )
    env = {**site.variables, "VIRTUAL_ENV": None, "UV_PYTHON": sys.executable}
    native.run("uv", "sync", cwd=app, env=env, ok=True)
    printed = native.torchlink("fix", app / ".venv", "--yes", env=env, ok=False).stdout
    assert "nothing was changed" in printed
    native.run("sh", "-c", printed.partition("so run: ")[2].splitlines()[0], env=env, ok=True)
    native.run("uv", "run", "python", "-c", "import ops", cwd=app, env=env, ok=True)


def test_condas_package_is_left_to_conda(broken):
    (broken.path / "ops-1.0.dist-info/INSTALLER").write_text("conda")
    before = broken.state()
    assert " install --prefix " in broken.fix("--yes", ok=False).stdout
    assert broken.state() == before


def test_a_system_python_is_never_touched(broken, publish):
    publish("ops", "2.0", "any")
    (broken.prefix / "pyvenv.cfg").unlink()
    (broken.path.parent / "EXTERNALLY-MANAGED").touch()
    before = broken.state()
    printed = broken.fix(broken.prefix, "--yes", ok=False).stdout
    assert "never changes a system's Python" in printed
    assert "ops==2.0" in printed
    assert broken.state() == before


def test_from_python(broken, publish, monkeypatch):
    publish("ops", "2.0", "any")
    monkeypatch.setattr(os, "environ", native.clean_environment(**broken.variables))
    asked = torchlink.fix(broken.prefix)
    assert (asked.ok, asked.changed, asked.remaining[0].code) == (
        False,
        False,
        "torch-version-mismatch",
    )
    done = torchlink.fix(broken.prefix, yes=True)
    assert (done.ok, done.changed, done.steps) == (True, True, asked.steps)


def test_bad_input(site, tmp_path):
    (tmp_path / "empty").mkdir()
    bare = sites.Site(tmp_path / "bare", base=None)
    assert "is not a Python environment" in native.refusal("fix", tmp_path / "empty")
    assert "no torch found" in native.refusal("fix", bare.prefix)
    assert "not this environment's torch" in native.refusal(
        "fix", site.prefix, "--torch", native.TORCH
    )
    assert "is for a file" in native.refusal("fix", site.prefix, "-o", "x")
