"""The copy imports what the environment imported, although it lies on `PYTHONPATH`."""

import json
import os
import shutil
import sys
import zipfile

import pytest

from tests.support import native, shrinking
from tests.support.shrinking import install, run_on, shrink, snapshot, write_files
from tests.support.sites import Site


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("bare") / "env", base=None).python


def printed_by(python, folder, code):
    result = native.run(python, "-B", "-c", code, env={"PYTHONPATH": folder}, ok=True)
    assert not result.stderr
    return result.stdout


def test_backports_do_not_hide_the_standard_library(site, out):
    names = ["dataclasses.py", "enum/__init__.py", "typing.py", "enumerations.py"]
    install(site, "backports", dict.fromkeys(names, "raise SystemExit('for an older Python')"))
    shrink(site, out)
    run_on(out, "-c", "import dataclasses, enum, typing, torch")
    assert (out / "enumerations.py").exists()


def test_setuptools_stays_for_torchs_own_use(site, out):
    write_files(site.path, {"torch/benchmark.py": "def timer():\n    import setuptools"})
    shrink(site, out)
    run_on(out, "-c", "import torch.benchmark; torch.benchmark.timer()")


def test_distutils_on_a_python_that_has_none(site, out):
    """The environment says that it is of 3.12. setuptools must supply the module."""
    own = native.python("import setuptools; print(setuptools.__path__[0])").stdout.strip()
    for name in ("setuptools", "_distutils_hack", "distutils-precedence.pth"):
        native.run("cp", "-r", f"{os.path.dirname(own)}/{name}", site.path, ok=True)
    site.path.parent.rename(site.path.parent.with_name("python3.12"))
    (site.prefix / "pyvenv.cfg").write_text(
        "version = 3.12.1\ninclude-system-site-packages = false"
    )
    shrink(site, out)
    found = run_on(out, "-c", "import distutils.version as v; print(v.__file__)").stdout
    assert found.startswith(f"{out}/setuptools")


def test_editable_installs_and_path_files(site, out, bare, tmp_path):
    files = """flat/setup.py flat/one/__init__.py flat/space/pkg/__init__.py flat/data/big.bin
        src/two/a.py lib/real/__init__.py lib/single.py"""
    work = write_files(tmp_path / "work", dict.fromkeys(files.split(), ""))
    write_files(work, {"src/two.egg-info/PKG-INFO": "Name: two\nVersion: 2\n"})
    with zipfile.ZipFile(work / "far.egg", "w") as archive:
        archive.writestr("six.py", "")
    mapping = {"three": f"{work}/lib/real", "four": f"{work}/lib/single", "gone": f"{work}/gone"}
    hook = "__editable___three_1_0_finder"
    path_files = {
        "a.pth": f"\ufeff{work}/flat\r\n# comment\r\n{work}/far.egg\r\n{work}/moved\r\n",
        "b.pth": f"import {hook}; {hook}.install()\n",
        f"{hook}.py": f"MAPPING: dict[str, str] = {mapping!r}\ndef install(): pass\n",
        "hook.pth": "import sys; sys.hooked = 1\n",
        "inner.pth": "vendor/python\n",
        "vendor/python/five.py": "",
    }
    install(site, "paths", path_files)
    (site.path / "easy-install.pth").write_text(f"{work}/src\n")
    printed = shrink(site, out)
    shutil.rmtree(work)
    code = """
import one, space.pkg, two.a, three, four, five, six, sys, importlib.metadata
print(sys.hooked, importlib.metadata.version("two"))"""
    assert printed_by(bare, out.rename(moved := tmp_path / "moved"), code) == "1 2\n"
    assert not {"data", "setup.py", "b.pth", f"{hook}.py"} & set(os.listdir(moved))
    assert f"a.pth leads to {work}/moved, which does not exist" in printed
    assert f"b.pth leads to {work}/gone, which does not exist" in printed


def test_other_sitecustomize_modules_still_run(site, out, bare, tmp_path):
    install(site, "hooks", {"a.pth": "import os\n", "sitecustomize.py": "print('own')"})
    shrink(site, out)
    assert printed_by(bare, out, "") == printed_by(site.python, "", "")
    later = write_files(tmp_path / "later", {"sitecustomize.py": "print('later')"})
    assert printed_by(bare, f"{out}{os.pathsep}{later}", "") == "later\n"


@pytest.mark.parametrize("line", ["import loader", "import site; site.addsitedir('{}')"])
def test_code_that_leads_out_of_the_environment_is_refused(site, out, tmp_path, line):
    origin = json.dumps({"dir_info": {"editable": True}})
    files = {"far.pth": line.format(tmp_path), "loader.py": ""}
    install(site, "far", {**files, "far-1.0.dist-info/direct_url.json": origin})
    assert "far.pth: its code leads to" in native.refusal("shrink", site.prefix, "-o", out)


@pytest.mark.parametrize("name", ["deps", "layer/python"])
def test_an_output_in_a_folder_on_the_path_is_made_again(site, tmp_path, name):
    work = write_files(tmp_path / "work", {"app.py": "", "pkg/__init__.py": ""})
    (site.path / "work.pth").write_text(str(work))
    shrink(site, work / name)
    first = snapshot(work / name), sorted(os.listdir(work / name))
    for output in (work / name, work / "another"):
        shrink(site, output)
        assert (snapshot(output), sorted(os.listdir(output))) == first
    assert "lies inside" in native.refusal("shrink", site.prefix, "-o", work / "pkg/deps")


def test_a_wheels_files_outside_site_packages(site, out):
    library = native.build(site.prefix / "lib/libfar.so", "int far(void) { return 5; }")
    flags = [f"-L{library.parent}", "-lfar", "-Wl,-rpath,$ORIGIN/../../.."]
    native.build(site.path / "tool/ext.so", "int far(void); int f(void) { return far(); }", *flags)
    outside = ["share/tool/words.txt", "share/man/man1/tool.1", "include/tool.h", "bin/helper"]
    files = {f"../../../{name}": name for name in outside}
    install(site, "tool", {**files, "../../libfar.so": None, "tool/ext.so": None})
    printed = shrink(site, out)
    shutil.rmtree(site.prefix)
    code = f"""
import ctypes, importlib.metadata
print(*(f.read_text() for f in importlib.metadata.files("tool") if f.name == "words.txt"))
print(ctypes.CDLL("{out}/tool/ext.so").f())"""
    assert run_on(out, "-c", code).stdout == "share/tool/words.txt\n5\n"
    assert [str(path.relative_to(out)) for path in out.rglob("libfar.so")] == ["lib/libfar.so"]
    assert "tool's files under sys.prefix are now in the copy's" in printed
    assert (out / "bin/helper").read_text() == "bin/helper"
    removed = {entry["path"] for entry in shrinking.manifest(out)["removed"]}
    assert "share/man/" in removed


def test_a_run_cannot_borrow_the_environments_programs(site, out):
    write_files(site.prefix, {"bin/helper": f"#!{sys.executable}\n"})
    (site.prefix / "bin/helper").chmod(0o755)
    run = "{} -c 'import subprocess; subprocess.run(\"helper\")'"
    activated = {"PATH": f"{site.prefix}/bin{os.pathsep}{os.environ['PATH']}"}
    said = native.refusal("shrink", site.prefix, "-o", out, "--run", run, env=activated)
    assert "fails in the copy" in said
