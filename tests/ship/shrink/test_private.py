"""Nothing private gets into a copy: no secret, no file that others may not read, no path."""

import json
import shlex
import shutil
import sys

import pytest

from tests.support import native
from tests.support.shrinking import files_of, install, run_on, shrink, snapshot, write_files

SECRET = "TOKEN = 'hunter2'\n"
PYPROJECT = """
[build-system]
requires = []
build-backend = "setuptools.build_meta"
[project]
name = "shop"
version = "1"
[tool.setuptools]
packages = ["shop"]
"""


def holding(folder, text):
    """The files that have this text in them."""
    return [name for name, (data, _) in snapshot(folder).items() if str(text).encode() in data]


def refusal(site, out, *options):
    said = native.refusal("shrink", site.prefix, "-o", out, *options)
    assert not out.exists()
    return said


def cure_in(message):
    return shlex.split(message.split("`")[-2])


@pytest.fixture
def project(site, tmp_path):
    """An editable install, as flit or poetry makes it."""
    folder = write_files(tmp_path / "my shop", {"pyproject.toml": "", "shop/__init__.py": ""})
    install(site, "shop", {"shop.pth": f"{folder}\n"})
    return folder


@pytest.mark.parametrize("by_pip", [True, False], ids=["import hook", "path"])
def test_an_editable_install_gives_only_what_it_would_install(site, out, tmp_path, by_pip):
    secrets = """.env deploy.py secrets/key.txt tools/__init__.py shop/.env shop/.env.production
        shop/local_secrets.py shop/mine.py shop/dumps/users.sql shop/token.txt shop/.git/config
        shop/.hg/hgrc shop/data/cache.db shop/.idea/workspace.xml"""
    files = {
        "pyproject.toml": PYPROJECT,
        ".gitignore": "mine.py\r\ndumps/\r\n_version.py\r\n*.so\r\n*s.txt\r\n!prices.txt",
        "shop/__init__.py": "from . import _version\ntry: import shop.mine\nexcept: pass",
        "shop/_version.py": "",
        "shop/fast.so": "built",
        "shop/data/.gitignore": "*.db",
        "shop/data/prices.txt": "1",
        **dict.fromkeys(secrets.split(), SECRET),
    }
    folder = write_files(tmp_path / "my shop", files)
    (folder / "shop/token.txt").chmod(0o600)
    (folder / "shop/settings.ini").symlink_to("../.env")
    options = ["--no-build-isolation", "--no-deps", "--no-index", "--ignore-installed"]
    pip = [sys.executable, "-m", "pip", "install", "--prefix", site.prefix, *options]
    if by_pip:
        native.run(*pip, "-e", folder, ok=True)
    else:
        install(site, "shop", {"shop.pth": str(folder)})
    printed = shrink(site, out, "--keep", "bytecode", "--keep", "shop")
    assert "`shop/token.txt`" in printed
    assert not holding(out, "hunter2")
    assert not holding(out, tmp_path)
    shipped = {name for name in snapshot(out / "shop") if "__pycache__" not in name}
    assert shipped == {"__init__.py", "_version.py", "fast.so", "data/prices.txt"}
    shutil.rmtree(folder)
    run_on(out, "-c", "import shop, importlib.metadata as m; m.version('shop')")


@pytest.mark.parametrize(
    "settings",
    [
        "[tool.hatch.build.targets.wheel]\npackages = ['till']",
        "[tool.poetry]\npackages = [{include = 'till'}]",
        "[tool.flit.module]\nname = 'till'",
    ],
)
def test_a_project_names_its_packages(site, project, out, settings):
    write_files(project, {"pyproject.toml": settings, "till/a.py": "", "till/a.json": ""})
    shrink(site, out)
    assert files_of(out / "till") == {"a.py", "a.json"}
    assert not (out / "shop").exists()


def test_a_plain_folder_gives_only_code_and_its_packages_data(site, out, tmp_path):
    secrets = ["secrets/key.txt", "checkpoints/last.pt", "space/dump.sql", "notes.txt", ".env"]
    shipped = ["single.py", "space/a.py", "pkg/__init__.py", "pkg/data/table.csv"]
    files = {**dict.fromkeys(secrets, SECRET), **dict.fromkeys(shipped, "")}
    (site.path / "work.pth").write_text(str(write_files(tmp_path / "work", files)))
    assert "`checkpoints`" in shrink(site, out)
    assert not holding(out, "hunter2")
    assert set(shipped) < set(snapshot(out))


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("from .local_secrets import TOKEN", "shop/local_secrets.py"),
        ("from . import ignored", "shop/ignored.py"),
        ("import helpers", "helpers.py"),
        ("open(__file__.replace('__init__.py', 'ignored.bin'))", "shop/ignored.bin"),
    ],
)
def test_a_needed_file_is_named_and_the_cure_works(site, project, out, code, name):
    write_files(project, {"shop/__init__.py": code, name: SECRET, ".gitignore": "ignored.*"})
    said = refusal(site, out)
    assert str(project / name) in said
    shrink(site, out, *cure_in(said))
    run_on(out, "-c", "import shop")


def test_a_namesake_that_is_never_imported_is_not_needed(site, project, out):
    files = {"shop/__init__.py": "import secrets, torch", "secrets.py": SECRET, "torch.py": SECRET}
    write_files(project, files)
    shrink(site, out, "--run", "{} -c 'import shop'")
    assert not holding(out, "hunter2")


def test_keeping_a_file_keeps_none_of_its_neighbours(site, project, out):
    kept = {"shop/.aws/config": "", "runs/best.pt": "", "shop/public.txt": ""}
    write_files(project, {**kept, "shop/.aws/credentials": SECRET, "runs/log.txt": SECRET})
    shrink(site, out, *(f"--keep={name}" for name in kept))
    assert set(kept) < set(snapshot(out))
    assert not holding(out, "hunter2")


def test_a_run_that_needs_a_file_names_it(site, project, out):
    write_files(project, {"shop/ignored.py": "", ".gitignore": "ignored.*"})
    run = ["--run", "{} -c 'import shop.ignored'"]
    shrink(site, out, *run, *cure_in(refusal(site, out, *run)))


@pytest.mark.parametrize("name", ["shop", "shop/__init__.py", "shop/key.txt"])
def test_a_private_file_is_never_made_readable(site, project, out, name):
    code = "open(__file__.replace('__init__.py', 'key.txt'))"
    write_files(project, {"shop/__init__.py": code, "shop/key.txt": SECRET})
    (project / name).chmod(0o750 if name == "shop" else 0o640)
    assert f"{project / name}: is private" in refusal(site, out, "--keep", name)
    native.run(*cure_in(refusal(site, out)), ok=True)
    shrink(site, out, "--run", "{} -c 'import shop'")


def test_private_files_among_installed_packages(site, out):
    install(site, "api", {"api/__init__.py": "", "api/key.txt": "", "api/template/.env": ""})
    write_files(site.path, {"api/.env": SECRET, "api/token": SECRET, "api/.svn/entries": SECRET})
    for name in ("token", "key.txt"):
        (site.path / "api" / name).chmod(0o600)
    native.run(*cure_in(refusal(site, out)), ok=True)
    shrink(site, out)
    assert files_of(out / "api") == {"__init__.py", "key.txt", "template/.env"}


def test_a_private_library_outside_the_environment(site, out, tmp_path):
    library = native.build(tmp_path / "lib/libmine.so", "")
    library.parent.chmod(0o755)
    library.chmod(0o700)
    flags = [f"-L{library.parent}", "-Wl,--no-as-needed", "-lmine", f"-Wl,-rpath,{library.parent}"]
    native.build(site.path / "ext.so", "", *flags)
    native.run(*cure_in(refusal(site, out)), ok=True)
    shrink(site, out)


def test_an_installers_umask_makes_no_package_private(site, out):
    write_files(site.path, {"torch/token": SECRET, "unlisted/__init__.py": ""})
    native.run("chmod", "-R", "go=", site.prefix, ok=True)
    shrink(site, out, "--run", "{} -c 'import torch, unlisted'")
    assert (out / "torch/version.py").stat().st_mode & 0o777 == 0o644
    assert not holding(out, "hunter2")


def test_rules_that_ignore_the_whole_project_are_not_its_own(site, project, out, tmp_path):
    write_files(tmp_path, {".git/HEAD": "", ".gitignore": "*"})
    shrink(site, out)
    run_on(out, "-c", "import shop")


def test_no_path_or_address_of_the_builder(site, project, out, tmp_path):
    for name, folder in (("a", site.path / "torch/lib"), ("b", site.prefix / "lib")):
        native.build(site.path / f"ext/lib{name}.so", "", f"-Wl,-rpath,{folder}")
    files = {
        "ext-1.0.dist-info/direct_url.json": json.dumps({"url": "https://me:hunter2@example.com"}),
        "shop-1.0.dist-info/direct_url.json": json.dumps({"url": f"file://{project}"}),
        "shop.egg-link": str(project),
        "mixed.pth": f"{tmp_path}/moved\n{site.path}/ext\nimport os\n",
    }
    install(site, "ext", files)
    shrink(site, out, "--keep", "bytecode")
    assert not holding(out, tmp_path)
    assert not holding(out, "hunter2")


def test_an_installed_gitignore_does_not_hide_the_copy_from_git(site, out):
    install(site, "shop", {".gitignore": "*", "shop/template/.gitignore": "build"})
    shrink(site, out)
    assert not (out / ".gitignore").exists()
    assert (out / "shop/template/.gitignore").exists()
