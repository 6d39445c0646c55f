"""`--blas mkl` finds Intel's archives of the wheel's own release, or says how to get them."""

import shlex
import sys

import pytest

from tests.support import mkl, native, sites
from torchlink.base.environment import Environment
from torchlink.base.errors import FileError
from torchlink.slim.blas.choice import choose
from torchlink.slim.blas.mkl import MissingMklError, build_of

LIBRARY = str(native.TORCH / "lib" / "libtorch_cpu.so")
ARCHIVES = ("libmkl_intel_lp64.a", "libmkl_gnu_thread.a", "libmkl_core.a")
PRINT_VERSION = """
#include <stdio.h>
void MKL_Get_Version_String(char*, int);
int main() { char text[200] = {0}; MKL_Get_Version_String(text, 198); puts(text); }
"""


def supply(library, folder, **variables):
    environment = Environment({name: str(value) for name, value in variables.items()})
    return choose("mkl", str(library), ["c++"], environment).supply(["sgemm_"], str(folder))


def holding(path, build):
    """A file with the texts by which a build of MKL is known."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\0Product\0%s\0oneAPI Math Kernel Library Version \0" % build.encode())
    return path


def install(root, build, folder="lib", licence="licensing/license.txt"):
    for name in ARCHIVES:
        holding(root / folder / name, build)
    if licence:
        (root / licence).parent.mkdir(parents=True, exist_ok=True)
        (root / licence).write_text("terms")
    return root


def test_the_archives_are_of_the_wheels_release(tmp_path):
    found = supply(LIBRARY, tmp_path, MKLROOT=mkl.mklroot())
    linked = native.build(tmp_path / "linked", PRINT_VERSION, *found.arguments, "-fopenmp", "-lm")
    flags = native.torch_flags()[1:]
    wheel = native.build(tmp_path / "wheel", PRINT_VERSION, *flags)
    version = native.run(wheel, ok=True).stdout
    assert f"Build {build_of(LIBRARY)}" in version
    assert native.run(linked, ok=True).stdout == version
    (licence,) = found.licences
    with open(licence) as text:
        assert text.readline().startswith("Intel Simplified Software License")


@pytest.mark.big
def test_the_advised_command_installs_them(tmp_path):
    site = sites.Site(tmp_path / "my env")
    library = site.path / "torch/lib/libtorch_cpu.so"
    with pytest.raises(MissingMklError) as refusal:
        supply(library, tmp_path)
    native.run("sh", "-c", str(refusal.value).partition("run: ")[2], ok=True)
    assert str(site.prefix / "lib/libmkl_core.a") in supply(library, tmp_path).arguments


@pytest.mark.parametrize(("build", "version"), [("20240605", "2024.2.0"), ("20220804", "2022.2.1")])
def test_the_advice_names_the_release_and_the_environment(tmp_path, build, version):
    site = sites.Site(tmp_path / "my env", base=None)
    (site.path / "pip-26.0.dist-info").mkdir()
    library = holding(site.path / "torch/lib/libtorch_cpu.so", build)
    with pytest.raises(MissingMklError) as refusal:
        supply(library, tmp_path, VIRTUAL_ENV=sys.prefix + "-gone")
    command = shlex.split(str(refusal.value).partition("run: ")[2])
    assert command[0] == str(site.python)
    assert command[1:] == ["-m", "pip", "install", "--no-deps", f"mkl-static=={version}"]


def test_an_mklroot_without_the_archives_is_named(tmp_path):
    library = holding(tmp_path / "libtorch_cpu.so", "20200101")
    with pytest.raises(MissingMklError, match=r"MKLROOT is .*empty, which does not have them"):
        supply(library, tmp_path, MKLROOT=tmp_path / "empty")


def test_an_installed_package_is_found_beside_a_wrong_mklroot(tmp_path):
    site = sites.Site(tmp_path / "env", base=None)
    info = site.path / "mkl_static-2024.2.0.dist-info"
    install(site.prefix, "20240605", licence=info / "LICENSE.txt")
    (info / "RECORD").write_text("".join(f"../../{name},,\n" for name in ARCHIVES))
    library = holding(tmp_path / "libtorch/lib/libtorch_cpu.so", "20240605")
    other = install(tmp_path / "oneapi", "20240722")
    found = supply(library, tmp_path, VIRTUAL_ENV=site.prefix, MKLROOT=other)
    assert found.arguments[1:-1] == [str(site.prefix / "lib" / name) for name in ARCHIVES]
    assert found.licences == [str(info / "LICENSE.txt")]


@pytest.mark.parametrize("folder", ["lib", "lib/intel64"])
def test_mklroot_as_intels_installer_lays_it_out(tmp_path, folder):
    root = install(tmp_path / "one[api]", "20991231", folder)
    found = supply(holding(tmp_path / "libtorch_cpu.so", "20991231"), tmp_path, MKLROOT=root)
    assert str(root / folder / "libmkl_core.a") in found.arguments
    assert found.licences == [str(root / "licensing/license.txt")]


@pytest.mark.parametrize(
    ("wheel", "archives", "licence", "words"),
    [
        ("20240605", "20240722", "licensing/license.txt", "are of build 20240722"),
        ("20240605", "20240605", None, "lack the licence"),
        ("20991231", "20240605", "licensing/license.txt", r"torch\.__config__\.show"),
    ],
)
def test_unfit_archives_are_refused(tmp_path, wheel, archives, licence, words):
    root = install(tmp_path / "oneapi", archives, licence=licence)
    with pytest.raises(MissingMklError, match=words):
        supply(holding(tmp_path / "libtorch_cpu.so", wheel), tmp_path, MKLROOT=root)


def test_a_library_without_mkl_needs_nothing(tmp_path):
    library = native.build(tmp_path / "libtorch_cpu.so", "int answer = 42;")
    assert supply(library, tmp_path) == ([], [])


def test_an_mkl_without_a_build_is_not_guessed_at(tmp_path):
    with pytest.raises(FileError, match="does not say which build"):
        supply(holding(tmp_path / "libtorch_cpu.so", "unknown"), tmp_path)
