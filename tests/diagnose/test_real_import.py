"""`check --import`, and which environment was checked."""

import sys

import pytest

import torchlink
from tests.support import native, sites
from torchlink.base.environment import Environment
from torchlink.base.progress import silent
from torchlink.diagnose import importer, real_import
from torchlink.diagnose.check import run as check

LACKING = "int absent(void); int use(void) { return absent(); }"
PACKAGES = {
    "healthy": ("", "from . import _C"),
    "survives": (LACKING, "try:\n    from . import _C\nexcept ImportError:\n    pass"),
    "fails": (LACKING, "from . import _C"),
    "opens": ("", "import ctypes; ctypes.CDLL('libnowhere.so.3')"),
    "crashes": ("", "import os; os.abort()"),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    made = sites.Site(tmp_path_factory.mktemp("imports") / "env")
    # The real libraries, without the seconds that torch's Python code takes to import.
    (made.path / "torch" / "__init__.py").unlink()
    (made.path / "torch" / "__init__.py").write_text("")
    for entry in [
        *made.path.glob("numpy*"),
        *made.path.glob("[Pp]il*"),
        *made.path.glob("[Mm]arkup*"),
    ]:
        native.run("rm", "-r", entry, ok=True)
    for name, (source, code) in PACKAGES.items():
        (made.path / name).mkdir()
        marks = f"open({str(made.prefix / name)!r}, 'w').close()\n"
        made.package(name, [sites.extension(made.path / name / "_C.so", source)], code=marks + code)
    return made


def by_package(items, key):
    return {item[key].split("/")[-2]: item for item in items}


def test_nothing_is_imported_unless_asked(site):
    assert site.verdicts() == ["error undefined-symbol", "warning undefined-symbol"]
    assert not any((site.prefix / name).exists() for name in PACKAGES)


def test_the_import_settles_what_files_cannot(site):
    report = native.report("check", "--import", env={"VIRTUAL_ENV": site.prefix})
    found = by_package(report["findings"], "target")
    assert {name: (f["severity"], f["code"]) for name, f in found.items()} == {
        "survives": ("warning", "undefined-symbol"),
        "fails": ("error", "undefined-symbol"),
        "opens": ("error", "library-not-found"),
    }
    targets = by_package(report["targets"], "path")
    imported = {name for name, target in targets.items() if target["imported"]}
    assert imported == {"torch", "healthy", "survives"}
    assert "Fatal Python error: Aborted" in targets["crashes"]["unchecked"][-1]


@pytest.mark.parametrize(("name", "status"), [("healthy", 0), ("survives", 0), ("crashes", 1)])
def test_the_exit_status_follows_the_import(site, name, status):
    assert native.torchlink("check", site.path / name, "--import").returncode == status


def test_an_import_that_does_not_end_is_unchecked(site, tmp_path, monkeypatch):
    (tmp_path / "slow").mkdir()
    (tmp_path / "slow" / "__init__.py").write_text("import time; time.sleep(600)")
    extension = sites.extension(tmp_path / "slow" / "_C.so")
    monkeypatch.setattr(importer, "SECONDS", 1)
    request = check.make_request(Environment({"VIRTUAL_ENV": str(site.prefix)}))
    report = check.run([str(extension)], request, then=real_import.import_packages)
    assert report.ok
    assert report.targets[0].unchecked == ("`import slow` did not end within 1 seconds",)


def test_a_torch_that_hangs_gets_the_time_of_one_import(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("import time; time.sleep(2)")
    monkeypatch.setattr(importer, "SECONDS", 1)
    wanted = [importer.Import(name) for name in ("os", "re", "sys")]
    environment = Environment({"PYTHONPATH": str(tmp_path)})
    outcomes = importer.run_imports(sys.executable, wanted, environment, silent)
    assert [outcome.status for outcome in outcomes.values()] == [None] * 3


def test_the_environment_is_named_and_another_running_torch_is_warned_of(site, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(site.prefix))
    with pytest.warns(UserWarning, match="the running interpreter has another"):
        assert torchlink.check().environment == str(site.prefix)
    assert f"environment: {site.prefix}\n" in native.torchlink("check", site.prefix).stdout
    assert not torchlink.check(site.prefix).warnings
    assert not torchlink.check(torch=site.prefix).warnings


@pytest.mark.parametrize(
    ("top", "uses_torch"),
    [
        (None, False),
        ("", False),
        ("__path__ = __import__('pkgutil').extend_path(__path__, __name__)", False),
        ("version = 1", True),
    ],
    ids=["implicit", "empty", "pkgutil", "separate part"],
)
def test_the_part_below_a_namespace_is_imported(site, top, uses_torch, request):
    name = f"space_{request.node.callspec.id.split()[0]}"
    flags = ["-Wl,--no-as-needed", *native.torch_flags()[3:]] if uses_torch else []
    extension = sites.extension(site.path / name / "part/_C.so", "", *flags)
    script = extension.with_name("__init__.py")
    site.package(name, [extension, script], code=top or "")
    if top is None:
        (site.path / name / "__init__.py").unlink()
    for code, status in (("raise RuntimeError('no')", 1), ("from . import _C", 0)):
        script.write_text(code)
        site.run(f"import {name}.part", ok=not status)
        result = native.torchlink("check", name, "--import", env={"VIRTUAL_ENV": site.prefix})
        assert result.returncode == status
    native.run("rm", "-r", *site.path.glob(f"{name}*"), ok=True)
