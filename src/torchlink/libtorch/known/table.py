"""Reading `packages.toml` and `builders.toml`. docs/reference/packages.md is made from them.

For torch 2.9.1+cu128 on Python 3.12, a template's fields are `{torch}` 2.9.1, `{series}` 2.9,
`{torch_digits}` 291, `{series_digits}` 29 and `{accelerator}` cu128. A page's address may also have
`{name}`, `{python_digits}` 312, `{kind}` cuda, `{cuda}` for a page that only CUDA builds have, and
`{if_cpu}` at the end of one that only CPU builds have. A label may also have `{abi}`, which is TRUE
or FALSE, and `{any}`.
"""

import functools
import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

from torchlink.base.text import file_name
from torchlink.packages.requirements import canonical


class KnownPackage(NamedTuple):
    """One row. The defaults are the general rule, for a package that has none."""

    name: str
    in_table: bool = False
    example: Mapping[str, Any] = {}
    """A real `wheel` address with the `torch`, `accelerator` and `cxx11_abi` that its label
    names, or the `file` of a compiled module."""
    modules: Sequence[str] = ()
    """Its top-level modules that are not named after it. `*` stands for any text."""
    phrases: Sequence[str] = ()
    """Words that only its own messages have, for a log that shows none of its files."""
    pypi: Literal["own", "stale", "placeholder", "stranger", "absent"] = "own"
    """What PyPI has under this name: `own`, `stale`, `placeholder`, `stranger` or `absent`."""

    in_pytorch_index: bool = False
    """Whether PyTorch's index has a build of it for each of torch's."""
    pins_torch_before: str | None = None
    """For one that is released with torch: the first release of both in which it does not pin
    its torch, or `""` if it always does."""
    last_release: Sequence[str] = ()
    """For one that was given up: its last release, and the torch that this was built for."""
    missed_operator: str | None = None
    """For one that hides the loader's error: the operator that its import then misses."""
    works_without_gpu_code: bool = False
    """Whether its GPU wheel also works beside a CPU torch, by doing without its kernels."""
    same_cuda_minor: str | None = None
    """The releases whose import refuses a torch for another minor version of CUDA."""

    links: Sequence[str] = ()
    """The maker's pages of links to wheels, as templates. For an index, it is the package's own
    page there."""
    releases: str | None = None
    """The GitHub repository whose releases have the maker's wheels."""
    labels: Sequence[str] = ()
    """How a wheel's address names its build, as templates. The first that matches counts."""
    wheels_seen: Mapping[str, str] = {}
    """For which builds the pages are known to have wheels: specifiers for `torch` and `python`,
    and lists of `accelerators` and `platforms`. A cure names a page only within these."""

    source: str | None = None
    """Its git repository, where PyPI has no source to build. `""` if no installer can build it."""
    tag: str | None = None
    """The git tag to build, in which `{version}` is the release."""
    subdirectory: str | None = None
    """The project's folder in that repository."""
    keeps_release: bool = False
    """Whether only the installed release may be built, since another package must have the same."""
    tools: Sequence[str] = ()
    """What its build needs besides setuptools, wheel, packaging and ninja."""
    variables: Mapping[str, str] = {}
    """What to set for every build."""
    cuda_variables: Mapping[str, str] = {}
    """What to set for a CUDA build, too."""
    cpu_variables: Mapping[str, str] = {}
    """What to set for a CPU build, too."""
    only_for: Sequence[str] = ()
    """The accelerators for which it can be built, if not for all."""
    gpu_variable: str | None = "TORCH_CUDA_ARCH_LIST"
    """The variable that takes the list of GPUs. `""` if the list is fixed."""
    gpu_spelling: Literal["torch", "dotted", "digits"] = "torch"
    """How that list is written: `torch` is `8.6+PTX`, `dotted` is `8.6` and `digits` is `86`."""
    gpus: Sequence[int] = ()
    """The only architectures that the list may have."""
    usual_gpus: Sequence[int] = ()
    """The list for a machine whose GPU is not known, if the general one does not compile."""
    jobs_variable: str = "MAX_JOBS"
    """The variable that takes the number of compile jobs."""
    job_gigabytes: float = 2.5
    """The memory that one such job takes."""
    last_cxx17: str | None = None
    """The newest release that is known to pass `-std=c++17` itself, which a new torch refuses."""
    cxx20_source: str | None = None
    """A git repository in which that is mended."""

    @property
    def is_released_with_torch(self) -> bool:
        """Whether each release of torch has one of this package that goes with it."""
        return self.pins_torch_before is not None

    @property
    def only_release_built(self) -> str | None:
        """The release that every rebuild gives, where the tag is fixed."""
        return self.tag.removeprefix("v") if self.tag and "{" not in self.tag else None

    @property
    def is_on_pypi(self) -> bool:
        """Whether its name gets the maker's own code from PyPI, however old."""
        return self.pypi in ("own", "stale")


class Builder(NamedTuple):
    """Someone who publishes builds of other people's packages. The keys are as in a row."""

    name: str
    packages: Sequence[str]
    addresses: Sequence[str]
    """How the addresses of its pages and wheels begin."""
    example: Mapping[str, Any]
    labels: Sequence[str]
    links: Sequence[str] = ()
    releases: str | None = None


def _rows(file: str) -> dict[str, Any]:
    import tomllib

    with open(os.path.join(os.path.dirname(__file__), file), "rb") as data:
        return tomllib.load(data)


@functools.cache
def known_packages() -> dict[str, KnownPackage]:
    """Every row, by the package's canonical name."""
    return {name: KnownPackage(name, True, **row) for name, row in _rows("packages.toml").items()}


@functools.cache
def builders() -> list[Builder]:
    """All who are known to build other people's packages."""
    return [Builder(name, **row) for name, row in _rows("builders.toml").items()]


def known(name: str) -> KnownPackage:
    """A package's row. One that is not in the table gets the defaults."""
    return known_packages().get(canonical(name)) or KnownPackage(canonical(name))


def package_of_module(module: str) -> str | None:
    """The package in the table that a module such as `amp_C` or `mmcv._ext` belongs to."""
    top, rows = module.partition(".")[0], known_packages()
    if canonical(top) in rows:
        return canonical(top)
    owners = (row.name for row in rows.values() if any(fnmatchcase(top, m) for m in row.modules))
    return next(owners, None)


def package_of_file(folder: str | None, file: str) -> str | None:
    """The package of a file in `site-packages`, by its top folder there, or else by its name."""
    return package_of_module(folder or file_name(file)) or folder


def package_saying(message: str) -> str | None:
    """The package in the table whose message this is."""
    rows = known_packages().values()
    return next((row.name for row in rows if any(words in message for words in row.phrases)), None)


def other_builders() -> list[str]:
    """Their short names."""
    return [builder.name for builder in builders()]
