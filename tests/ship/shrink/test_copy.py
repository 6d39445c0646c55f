"""`shrink` with no options, on made-up environments: what goes, what stays, and what is refused."""

import importlib.metadata
import os
import shutil
import sys

import pytest

import torchlink
from tests.support import native, shrinking
from tests.support.shrinking import install, run_on, shrink, snapshot
from tests.support.sites import Site

ANSWER = "import torch; print(torch.cpu.answer())"


def has_symbols(folder):
    return bool(native.run("nm", folder / "torch/lib/libc10.so").stdout)


def test_what_goes_and_what_stays(plain, out, tmp_path):
    before = snapshot(plain.path)
    printed = shrink(plain, out, "--run", f"{{}} -c '{ANSWER}, print({{}}, torch.__file__)'")
    assert snapshot(plain.path) == before
    assert "1 run gave the original's result" in printed
    assert {name for name in snapshot(out) if not name.startswith("setuptools")} == {
        "pkg_resources/__init__.py",
        "manifest.json",
        "torch/__init__.py",
        f"torch/__pycache__/__init__.{sys.implementation.cache_tag}.pyc",
        "torch/version.py",
        "torch/include/ATen/ATen.h",
        "torch/testing/__init__.py",
        "torch/bin/torch_shm_manager",
        "torch/lib/libc10.so",
        "torch/lib/libtorch_cpu.so",
        "torch/lib/licenses/NOTICE",
        *(f"torch-2.13.0.dist-info/{name}" for name in ("METADATA", "RECORD", "licenses/LICENSE")),
    }
    assert not has_symbols(out)
    removed = {entry["path"]: entry["keep"] for entry in shrinking.manifest(out)["removed"]}
    assert (removed["torch/test/"], removed["pip/"]) == ("torch", "pip")
    for file in next(importlib.metadata.distributions(path=[str(out)])).files:
        assert file.locate().stat().st_size == file.size
    moved = out.rename(tmp_path / "moved")
    assert run_on(moved, "-c", ANSWER).stdout == "42\n"


def test_python_function_and_same_bytes(plain, out, tmp_path):
    made = torchlink.shrink(plain.prefix, out, keep="bytecode")
    assert made.after == shrinking.size_of(out) == sum(part.after for part in made.parts)
    assert made.before == shrinking.size_of(plain.path) == sum(part.before for part in made.parts)
    shrink(plain.python, tmp_path / "again", "--keep", "bytecode")
    assert snapshot(out) == snapshot(tmp_path / "again")


def test_without_compile(site, out):
    install(site, "triton", {"triton/__init__.py": ""})
    shrink(site, out, "--without", "compile", "--device", "cpu")
    removed = {entry["path"]: entry["keep"] for entry in shrinking.manifest(out)["removed"]}
    assert removed["torch/include/"] == removed["triton/"] == "compile"
    assert not (out / "torch/include").exists()
    assert shrinking.manifest(out)["without"] == ["compile"]


def test_keep(plain, out):
    shrink(plain, out, *(f"--keep={name}" for name in ("compile", "symbols", "pip", "bytecode")))
    assert {"torch/include/ATen/ATen.h", "setuptools/__init__.py", "pip/__init__.py"} < set(
        snapshot(out)
    )
    assert not (out / "torch/test").exists()
    assert has_symbols(out)
    os.utime(out / "torch/version.py", (0, 0))
    assert (
        "version.cpython"
        in run_on(out, "-v", "-c", "import torch.version").stderr.split("code object from")[-1]
    )


@pytest.mark.parametrize(
    ("code", "requires", "stays"),
    [
        ("import pip", [], True),
        ("from pip._internal import main", [], True),
        ("", ["pip>=20"], True),
        ("# import pip\nimport pipes", [], False),
    ],
)
def test_an_installer_stays_for_a_package_that_uses_it(site, out, code, requires, stays):
    install(site, "user", {"user.py": code}, requires)
    shrink(site, out)
    assert (out / "pip").exists() == stays


def test_proprietary_libraries_are_not_changed(site, out):
    for name in ("closed/lib.so", "other/libmkl_core.so.2", "other/libopen.so"):
        native.build(site.path / name, "int f(void) { return 1; }")
    install(site, "closed", {"closed/lib.so": None}, metadata="License: Proprietary\n")
    shrink(site, out)
    before, after = snapshot(site.path), snapshot(out)
    same = {name for name in after if ".so" in name and after[name] == before[name]}
    assert same == {"closed/lib.so", "other/libmkl_core.so.2"}


def test_run_paths_that_lead_out_of_the_copy(site, out, tmp_path):
    """As in conda: a library in the prefix, behind a link. And one by an absolute path."""
    lib = site.prefix / "lib"
    native.build(lib / "libdeep.so.1.2", "int deep(void) { return 1; }", "-Wl,-soname,libdeep.so.1")
    (lib / "libdeep.so.1").symlink_to("libdeep.so.1.2")
    source = "int deep(void); int mid(void) { return deep(); }"
    native.build(lib / "libmid.so", source, lib / "libdeep.so.1", "-Wl,-rpath,$ORIGIN/.")
    native.build(lib / "libunused.so", "")
    source = "int mid(void), base(void); int f(void) { return mid() + base(); }"
    torch = site.path / "torch/lib"
    flags = [f"-L{lib}", f"-L{torch}", "-lmid", "-lc10", f"-Wl,-rpath,$ORIGIN/../../..:{torch}"]
    native.build(site.path / "pkg/libext.so", source, *flags)
    shrink(site, out)
    shutil.rmtree(site.prefix)
    moved = out.rename(tmp_path / "moved")
    code = f"import ctypes; print(ctypes.CDLL('{moved}/pkg/libext.so').f())"
    assert run_on(moved, "-c", code).stdout == "41\n"
    assert not list(moved.rglob("libunused.so"))


def test_nvshmem_from_outside_brings_all_its_plug_ins(site, out):
    """A variable chooses among them, and a wheel's copy has them all."""
    lib = site.prefix / "lib"
    host = native.build(lib / "libnvshmem_host.so.3", "int f;", "-Wl,-soname,libnvshmem_host.so.3")
    mpi = native.build(lib / "gone/libmpi.so.40", "int mpi;", "-Wl,-soname,libmpi.so.40")
    plug_ins = {f"nvshmem_{n}.so.3" for n in ("bootstrap_uid", "bootstrap_mpi", "transport_ibgda")}
    for name in plug_ins:
        native.build(lib / name, "int p;", *["-Wl,--no-as-needed", mpi] * ("mpi" in name))
    flags = ["-Wl,--no-as-needed,-rpath,$ORIGIN/../../..", host]
    native.build(site.path / "pkg/libext.so", "int ext;", *flags)
    shrink(site, out)
    assert {path.name for path in out.glob("torch/lib/nvshmem_*")} == plug_ins


def test_links_are_followed(site, out, tmp_path):
    """uv can install a package as links into its cache."""
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/__init__.py").write_text("print('linked')")
    (site.path / "linked").symlink_to(tmp_path / "cache")
    (site.path / "linked/loop").symlink_to(site.path)
    (site.path / "dangling.py").symlink_to("nowhere")
    assert "linked/loop links to a folder above itself" in shrink(site, out)
    shutil.rmtree(tmp_path / "cache")
    assert run_on(out, "-c", "import linked").stdout == "linked\n"


def test_a_folder_of_packages_and_the_active_environment(plain, out, tmp_path):
    shutil.copytree(plain.path, tmp_path / "target")
    bare = Site(tmp_path / "bare", base=None)
    run = ["--run", f"{{}} -c '{ANSWER}'"]
    shrink(tmp_path / "target", out, *run, env={"VIRTUAL_ENV": bare.prefix})
    first = snapshot(out)
    variables = {"VIRTUAL_ENV": plain.prefix, "PYTHONPATH": out}
    native.torchlink("shrink", "-o", out, *run, env=variables, ok=True)
    assert snapshot(out) == first


def test_a_file_of_the_users_is_never_lost(plain, out):
    shrink(plain, out)
    run_on(out, "-c", ANSWER, env={"PYTHONDONTWRITEBYTECODE": None})
    shrink(plain, out)
    (out / "app.py").write_text("")
    assert "would lose `app.py`" in native.refusal("shrink", plain.prefix, "-o", out)
    assert "already has files" in native.refusal("shrink", plain.prefix, "-o", out / "torch")


def test_an_edit_of_the_users_is_never_lost(plain, out):
    shrink(plain, out)
    edited = out / "torch/version.py"
    edited.write_text(edited.read_text().replace("2.13.0", "2.13.1"))
    assert "changes made to `torch/version.py`" in native.refusal("shrink", plain.prefix, "-o", out)
    assert "2.13.1" in edited.read_text()
    edited.unlink()
    shrink(plain, out)
    assert "2.13.0" in edited.read_text()


def test_what_a_run_does_to_the_copy_is_undone(site, out, tmp_path):
    code = """
import pathlib
here = pathlib.Path(__file__).parent
if not (here.parent / "pip").exists():
    (here / "changed.txt").write_text("new")
    (here / "deleted.txt").unlink()
    (here / "cache").mkdir()
"""
    files = {"busy/__init__.py": code, "busy/changed.txt": "old", "busy/deleted.txt": "old"}
    install(site, "busy", files)
    shrink(site, tmp_path / "without runs", "--without=bytecode")
    shrink(site, out, "--without=bytecode", "--run", "{} -c 'import busy'")
    assert snapshot(out) == snapshot(tmp_path / "without runs")
    assert not (out / "busy/cache").exists()


def test_another_user_may_read_the_copy(plain, out):
    umask = os.umask(0o077)
    try:
        torchlink.shrink(plain.prefix, out, keep="bytecode")
    finally:
        os.umask(umask)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in (out, *out.rglob("*"))}
    assert modes == {(True, 0o755), (False, 0o755), (False, 0o644)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--without", "blas"], "choose distributed, multi-gpu, fft, sparse, linalg or cudnn"),
        (["--without", "compile", "--keep", "compile"], "drop one of them"),
        (["--gpu", "sm_90"], "`--gpu` needs a CUDA torch"),
        (["--device", "cuda"], "`--device cuda` needs a CUDA torch"),
        (["--keep", "nothing"], "`--keep nothing` names nothing"),
        (["--run", "python app.py"], "never uses what is shipped"),
        (["--run", "{} -c '1/0'"], "can check nothing: ZeroDivisionError"),
        (["--run", "{} -c 'import pip'"], "fails in the copy: ModuleNotFoundError"),
        (["--run", "{} -c 'import os; print(os.urandom(9))'"], "another result at each run"),
        (
            ["--run", "{} -c 'import torch; print(len([*torch.lib.glob(\"*.so\")]))'"],
            "prints `2` in the copy where the original prints `3`",
        ),
    ],
)
def test_refusals_leave_nothing(plain, tmp_path, options, message):
    assert message in native.refusal("shrink", plain.prefix, "-o", tmp_path / "out", *options)
    assert not os.listdir(tmp_path)


def test_bad_environments_and_outputs(plain, out, tmp_path):
    empty = Site(tmp_path / "empty", base=None)
    assert "no torch found" in native.refusal("shrink", empty.prefix, "-o", out)
    assert "no such file" in native.refusal("shrink", tmp_path / "none", "-o", out)
    assert "is not a Python environment" in native.refusal("shrink", tmp_path, "-o", out)
    (tmp_path / "link").symlink_to(plain.prefix)
    assert "lies inside" in native.refusal("shrink", plain.prefix, "-o", tmp_path / "link/a/b")
    assert not (plain.prefix / "a").exists()


def test_a_write_that_fails_leaves_nothing(plain, tmp_path):
    """A limit on the size of files stands in for a full disk."""
    command = [sys.executable, "-m", "torchlink", "shrink", plain.prefix, "-o", tmp_path / "out"]
    result = native.run(native.tool("prlimit"), "--fsize=4096", *command)
    assert (result.returncode, result.stderr) == (2, f"torchlink: {tmp_path}/out: file too large\n")
    assert not os.listdir(tmp_path)


def test_the_copy_is_checked(site, out):
    """Any error is refused, unless the environment has it too and a run does without that part."""
    bin_ = site.path / "torch/bin"
    native.build(bin_ / "libhelper.so", "int help(void) { return 1; }")
    flags = [f"-L{bin_}", "-Wl,--no-as-needed", "-lhelper", "-Wl,-rpath,$ORIGIN/../bin"]
    native.build(site.path / "torch/lib/libtorch_cpu.so", "", *flags)
    refusal = native.refusal("shrink", site.prefix, "-o", out)
    assert "the copy would not work" in refusal
    assert "libhelper.so" in refusal
    (bin_ / "libhelper.so").unlink()
    refusal = native.refusal("shrink", site.prefix, "-o", out)
    assert "the environment itself does not work" in refusal
    assert not out.exists()
    assert "note: as in the environment" in shrink(site, out, "--run", "{} -c pass")
