"""`--blas mkl`: Intel's own archives, of the release that torch was built with.

MKL's licence forbids disassembly and change. So its release is learnt from the text that
`mkl_get_version_string` prints, and the archives go to the linker as they are.
"""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.text import shell_join
from torchlink.formats.files import map_file
from torchlink.libtorch.installs.locate import user_python
from torchlink.packages.distributions import distributions
from torchlink.packages.python import Python, python_around, python_of
from torchlink.slim.blas.supply import Supply

RELEASES = {"20220804": "2022.2.1", "20240605": "2024.2.0"}
"""The version of `mkl-static` on PyPI, for each build of MKL that torch's wheels have held."""

_ARCHIVES = ("libmkl_intel_lp64.a", "libmkl_gnu_thread.a", "libmkl_core.a")
"""As in PyTorch's own link: 32-bit indexes, and threads from GNU OpenMP."""
_PRODUCT = b"Math Kernel Library Version "
_DATE = re.compile(rb"\0(20\d\d[01]\d[0-3]\d)(?=\0)")
_NEAR = 1 << 12
"""The build's date and the product's name are constants of one small source file."""
_LICENCES = (
    "mkl_static-*.dist-info",
    "lib/python*/site-packages/mkl_static-*.dist-info",
    "share/doc/mkl/licensing",
    "licensing",
)
"""Where pip and Intel's installer put them, below `MKLROOT`."""


class MissingMklError(TorchlinkError):
    """The archives of the right release are not installed. The message says how to get them."""


class _Copy(NamedTuple):
    """A folder in which MKL's archives may lie, and the folders with their licence."""

    folder: str
    licence_folders: list[str]


class Mkl:
    """Intel's archives define every entry point, and need nothing from libtorch."""

    def __init__(self, supply: Supply) -> None:
        self._supply = supply

    def needs(self, entry_point: str) -> tuple[str, ...]:
        return ()

    def refusal(self, entry_point: str) -> str | None:
        return None

    def supply(
        self, entry_points: Collection[str], folder: str, final_folder: str | None = None
    ) -> Supply:
        return self._supply if entry_points else Supply([], [])


def find_mkl(library: str, environment: Environment, site_folders: Sequence[str] = ()) -> Mkl:
    """The archives that match the MKL inside `library`. One that holds no MKL needs none."""
    wanted = build_of(library)
    if wanted is None:
        return Mkl(Supply([], []))
    pythons = _pythons(library, environment)
    unfit = ""
    for copy in _copies(environment, [*site_folders, *(s for p in pythons for s in p.sites)]):
        archives = [os.path.join(copy.folder, name) for name in _ARCHIVES]
        if not all(map(os.path.isfile, archives)):
            continue
        licences = _licences(copy)
        if (build := build_of(archives[-1])) != wanted:
            unfit = unfit or f" (those in {copy.folder} are of build {build or 'unknown'})"
        elif not licences:
            unfit = unfit or f" (those in {copy.folder} lack the licence that must go with them)"
        else:
            return Mkl(Supply(["-Wl,--start-group", *archives, "-Wl,--end-group"], licences))
    if not unfit and (root := environment.get("MKLROOT")):
        unfit = f" (MKLROOT is {root}, which does not have them in `lib`)"
    raise MissingMklError(
        f"`--blas mkl` needs Intel's archives of torch's MKL, build {wanted}{unfit}; "
        f"use `--blas onednn`, or {_cure(wanted, pythons)}"
    )


def build_of(path: str) -> str | None:
    """The build of the MKL in a library or an archive, such as `20240605`; None if it has none."""
    data = map_file(path)
    # From the end, since in a library and in Intel's archive hundreds of megabytes come before.
    place = last = data.rfind(_PRODUCT)
    while place >= 0:
        if date := _DATE.search(data[max(place - _NEAR, 0) : place + _NEAR]):
            return date[1].decode()
        place = data.rfind(_PRODUCT, 0, place)
    if last >= 0:
        raise FileError(path, "its MKL does not say which build it is")
    return None


def _pythons(library: str, environment: Environment) -> list[Python]:
    """The environments in which `mkl-static` may be installed. Advice names the first."""
    own = python_of(environment.own_python, environment) if environment.own_python else None
    found = (python_around(library, environment), user_python(environment), own)
    return [python for python in found if python]


def _copies(environment: Environment, sites: Sequence[str]) -> Iterator[_Copy]:
    if root := environment.get("MKLROOT"):
        root = os.path.abspath(root)
        patterns = (os.path.join(glob.escape(root), pattern) for pattern in _LICENCES)
        licence_folders = [folder for pattern in patterns for folder in sorted(glob.glob(pattern))]
        for folder in ("lib", "lib/intel64"):
            yield _Copy(os.path.join(root, folder), licence_folders)
    for package in distributions(dict.fromkeys(sites)):
        if package.name == "mkl-static":
            for path in package.files():
                if os.path.basename(path) == _ARCHIVES[-1]:
                    yield _Copy(os.path.dirname(os.path.abspath(path)), [package.info])


def _licences(copy: _Copy) -> list[str]:
    for folder in copy.licence_folders:
        paths = sorted(glob.glob(os.path.join(glob.escape(folder), "**", "*.txt"), recursive=True))
        if found := [p for p in paths if re.match("(?i)license|third-party", os.path.basename(p))]:
            return found
    return []


def _cure(build: str, pythons: Sequence[Python]) -> str:
    if build not in RELEASES:
        return "install the `mkl-static` of the version that `torch.__config__.show()` prints"
    # Its dependencies would add a second OpenMP runtime to the environment.
    wanted = ("--no-deps", f"mkl-static=={RELEASES[build]}")
    python = next((python for python in pythons if python.executable), None)
    if not python or not python.executable:
        return f"run: {shell_join(['pip', 'install', *wanted])}"
    installed = distributions(python.sites)
    if any(package.name == "pip" for package in installed):
        pip = [python.executable, "-m", "pip", "install"]
    elif any(package.read("INSTALLER").strip() == "uv" for package in installed):
        pip = ["uv", "pip", "install", "--python", python.executable]
    else:
        pip = ["pip", "--python", python.executable, "install"]
    return f"run: {shell_join([*pip, *wanted])}"
