"""What `--slim` does to Python code: it archives cold modules, and leaves out large packages."""

import functools
import sys
import zipfile
from unittest import mock

import pytest

from tests.support import native, shrinking
from tests.support.shrinking import install, run_on
from tests.support.sites import Site, extension
from torchlink import TorchlinkError
from torchlink.base.environment import Environment
from torchlink.base.progress import silent
from torchlink.ship.collect.environment import traced_needs
from torchlink.ship.collect.environment.packages import Packages
from torchlink.ship.commands.shrink import PASSES
from torchlink.ship.options import Options
from torchlink.ship.outputs.site_packages import SitePackages
from torchlink.ship.passes import archive, slim
from torchlink.ship.pipeline import ship

LISTS = "import os; FOUND = sorted(n for n in os.listdir({}) if n.endswith('.py'))"
SHOP = {
    "shop/__init__.py": "",
    "shop/sibling.py": "",
    "shop/forked/__init__.py": "",
    "shop/forked/more.py": "",
    "shop/cold/__init__.py": '"""Text."""\nfrom __future__ import annotations\nfrom . import code',
    "shop/cold/code.py": "def fail():\n    raise ValueError('caf\u00e9')\n",
    "shop/cold/code.pyi": "",
    "shop/cold/table.txt": "data",
    "shop/cold/reader.py": "T = open(__file__[:-9] + 'table.txt').read() + open(__file__).read()",
    "shop/cold/deep/__init__.py": "",
    "shop/cold/deep/__main__.py": "print('main')",
    "shop/host/__init__.py": "",
    "shop/host/finder.py": LISTS.format("os.path.join(os.path.dirname(__file__), 'plugins')"),
    "shop/host/plugins/__init__.py": "",
    "shop/host/plugins/one.py": "",
    "shop/texts/__init__.py": "T = open(__path__[0] + '/template.py').read(9)",
    "shop/texts/template.py": "",
    "shop/lazy/__init__.py": "import sys, types; sys.modules[__name__].__path__ = [__file__[:-12]]",
    "shop/lazy/part.py": "",
    "space/two/__init__.py": "",
    "space/two/part.py": "",
}
PADDING = "\n" + "#" * archive.SMALLEST
COLD = ("shop/cold/code.py", "shop/cold/deep/__main__.py", "shop/lazy/part.py")
RUN = """
import multiprocessing, shop
child = multiprocessing.get_context("fork").Process(target=__import__, args=["shop.forked"])
child.start()
child.join()
"""
UNSEEN = """
import importlib.resources, inspect, os, pkgutil, runpy, traceback
import shop.cold.reader, shop.host.finder, shop.lazy.part, shop.texts, space.two.part
print(shop.cold.__doc__, shop.cold.reader.T, shop.host.finder.FOUND)
print(inspect.getsource(shop.cold.code.fail), pkgutil.get_data("shop.cold", "table.txt"))
print(importlib.resources.files("shop.cold").joinpath("table.txt").read_text())
print(sorted(module.name for module in pkgutil.walk_packages(shop.__path__, "shop.")))
print(sorted(n for n in os.listdir(os.path.dirname(shop.cold.__file__)) if n.endswith(".py")))
print(repr(shop.texts.T), dir(shop.cold.code), shop.cold.code.__name__)
runpy.run_module("shop.cold.deep")
try:
    shop.cold.code.fail()
except ValueError:
    print(traceback.format_exc().splitlines()[-2:])
"""


def without_relinking(site, out, program, *keep, shows_torch=lambda *_: True):
    options = Options(str(out), run=(f"{{}} -c '{program}'",), keep=keep, slim=True)
    passes = [each for each in PASSES if each is not slim.PASS]
    with (  # its torch may be made up
        mock.patch.object(traced_needs, "refuse_untraceable"),
        mock.patch.object(Packages, "_shows_torch", shows_torch),
    ):
        collect = functools.partial(Packages, str(site.prefix))
        environment = Environment(native.clean_environment())
        return ship(options, environment, silent, collect, passes, SitePackages).plan


def archived(out):
    return set(zipfile.ZipFile(out / archive.ARCHIVE).namelist())


def test_runs_that_never_import_torch_are_refused_even_if_nothing_is_relinked(site, out):
    with pytest.raises(TorchlinkError, match="found no run that imports"):
        without_relinking(site, out, "print(1)", shows_torch=Packages._shows_torch)


def test_cold_modules_work_from_the_archive_as_they_did(site, out, tmp_path):
    install(
        site, "shop", {path: text + PADDING * path.endswith(".py") for path, text in SHOP.items()}
    )
    (site.path / "shop/cold/latin.py").write_bytes(b"# coding: latin-1\n# \xe9" + PADDING.encode())
    shrinking.write_files(site.path, {"shop/tests/data.txt": ""})
    without_relinking(site, out, RUN)
    assert not (out / "shop/tests").exists()
    assert archived(out) == {*COLD, "space/two/part.py"}
    assert [path.stat().st_size < 200 for path in (out / "shop/cold").glob("code.*")] == [True]
    expected = native.run(site.python, "-Bc", UNSEEN, ok=True).stdout
    assert run_on(out.rename(tmp_path / "moved"), "-c", UNSEEN).stdout == expected
    without_relinking(site, out, RUN, "shop.cold")
    assert archived(out) == {"shop/lazy/part.py", "space/two/part.py"}


def add_large(site, name, *flags):
    path = site.path / f"{name}/lib{name}.so"
    native.build(path, "const char bulk[2000000] = {1};", f"-Wl,-soname,{path.name}", *flags)
    install(site, name, {f"{name}/__init__.py": "", f"{name}/{path.name}": None})
    return path


def test_a_large_compiled_package_that_no_run_touched_is_really_absent(site, out):
    add_large(site, "large")
    install(site, "front", {"front/__init__.py": "import large"}, ["large"])
    flags = ["-Wl,--no-as-needed", add_large(site, "linked"), "-Wl,-rpath,$ORIGIN/../linked"]
    extension(site.path / f"small/fast{native.EXTENSION_SUFFIX}", "", *flags)
    install(site, "small", {"small/__init__.py": "", f"small/fast{native.EXTENSION_SUFFIX}": None})
    plan = without_relinking(site, out, "pass")
    assert plan.absent == shrinking.manifest(out)["absent"] == ["front", "large"]
    code = """
import importlib.metadata, importlib.util, small.fast
installed = {each.name for each in importlib.metadata.distributions()}
print([(name in installed, bool(importlib.util.find_spec(name))) for name in ("large", "front")])
"""
    assert run_on(out, "-c", code).stdout == "[(False, False), (False, False)]\n"


def test_a_run_that_asks_for_an_absent_package_is_told_the_cure(site, out):
    add_large(site, "large"), add_large(site, "other")
    program = 'import importlib.metadata as m; m.version("large")'
    with pytest.raises(TorchlinkError, match=r"so add `--keep large`$"):
        without_relinking(site, out, program)
    assert without_relinking(site, out, program, "large").absent == ["other"]


FINDS_ITS_PLUG_INS = """
import torch._inductor.lowering
print(torch.compiler.list_backends(), len(torch._inductor.lowering.lowerings))
"""


@pytest.mark.big
def test_torch_trains_exports_and_scripts_from_the_archive(tmp_path):
    site, out = Site(tmp_path / "env"), tmp_path / "out"
    without_relinking(site, out, "import torch")
    program = shrinking.APP + FINDS_ITS_PLUG_INS
    expected = native.run(sys.executable, "-c", program, ok=True).stdout
    assert run_on(out, "-c", program).stdout == expected
