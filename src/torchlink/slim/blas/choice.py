"""From the value of `--blas` to the replacement for MKL."""

from collections.abc import Sequence

from torchlink.base.environment import Environment
from torchlink.base.errors import TorchlinkError
from torchlink.formats.elf.reader import Elf
from torchlink.formats.files import map_file
from torchlink.slim.blas.mkl import find_mkl
from torchlink.slim.blas.onednn import OneDnn
from torchlink.slim.blas.supply import Blas

NAMES = ("mkl", "onednn")


def choose(
    name: str,
    library: str,
    compiler: Sequence[str],
    environment: Environment,
    site_folders: Sequence[str] = (),
) -> Blas:
    """The replacement for the MKL in `library`. It is quick, and raises if something is missing."""
    if name == "mkl":
        return find_mkl(library, environment, site_folders)
    if name == "onednn":
        return OneDnn(Elf(library, map_file(library)), compiler, environment)
    raise TorchlinkError(f"`--blas {name}` is not known; choose `mkl` or `onednn`")
