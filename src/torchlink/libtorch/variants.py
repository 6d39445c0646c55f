"""What the paths of a package's files say of the torch that each is for.

Many packages ship one file for each release of torch, or for each accelerator, and open the one
that fits: `torch-2.10/lib/ops.so`, `ops_pytorch_2.2.1.so`, `addon_torch28-cuda.so`. Paths are
relative to `site-packages`, as in a wheel, so that an environment's own name says nothing.
"""

import re
from collections.abc import Collection, Iterable

from torchlink.base.text import numbers

ReleaseName = tuple[int, ...]
"""`(2, 10)` stands for every 2.10.x, and `(2, 2, 1)` for that release alone."""

_RELEASE = r"(?:torch|(?<![a-z])pt)[-_]?v?([12](?:(?:[._]\d{1,2}){1,2}|\d{1,3}))(?!\d)"
_ACCELERATOR = r"(?<![a-z])(cpu|cuda|cu(?=\d\d)|rocm|hip|xpu)\d*(?:\.\d+)*(?![a-z])"
_KINDS = {
    "cpu": "cpu", "cuda": "cuda", "cu": "cuda", "rocm": "rocm", "hip": "rocm", "xpu": "xpu",
}  # fmt: skip


def release_named(path: str) -> ReleaseName:
    """The release of torch in a path; empty if there is none."""
    found = re.search(_RELEASE, path.lower())
    if not found:
        return ()
    if not found[1].isdecimal():
        return numbers(found[1].replace("_", "."))
    major, rest = int(found[1][0]), found[1][1:]
    # Without dots, `210` is 2.10, but `201`, `251` and `1131` end in a patch number.
    with_patch = len(rest) == 3 or (len(rest) == 2 and rest[0] != "1")
    return (major, int(rest[:-1]), int(rest[-1])) if with_patch else (major, int(rest))


def accelerator_named(path: str) -> str | None:
    """`cpu`, `cuda`, `rocm` or `xpu`, if a path names one. The last one counts."""
    words = re.findall(_ACCELERATOR, path.lower())
    return _KINDS[words[-1]] if words else None


def releases_named(paths: Iterable[str]) -> list[ReleaseName]:
    """The releases among which a package chooses, oldest first. One alone is not a choice."""
    named = sorted(set(filter(None, map(release_named, paths))))
    return named if named[1:] else []


def stands_for(name: ReleaseName, release: str) -> bool:
    """Whether a file under that name is meant for a version such as `2.10.0+cpu`."""
    return numbers(release)[: len(name)] == name


def nearest(names: Collection[ReleaseName], release: str) -> ReleaseName:
    """The name that stands for a release. Failing that, the last before it, or else the first."""
    return max((name for name in names if name <= numbers(release)[:3]), default=min(names))


def for_release(paths: Collection[str], release: str | None) -> list[str]:
    """The paths that name no release, and those that are `nearest` to this one."""
    names = releases_named(paths)
    if not names or not release:
        return list(paths)
    wanted = ((), nearest(names, release))
    return [path for path in paths if release_named(path) in wanted]


def has_cpu_counterpart(path: str, paths: Iterable[str]) -> bool:
    """Whether another path differs from it only in naming the CPU."""

    def family(path: str) -> str:
        return re.sub(_ACCELERATOR, "*", path.lower())

    return any(accelerator_named(p) == "cpu" and family(p) == family(path) for p in paths)
