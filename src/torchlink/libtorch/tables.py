"""The tables in `data`: PyTorch's builds and NVIDIA's GPUs. Each is read when first asked for.

`docs/concepts/release-index.md` describes their columns and their sources.
"""

import functools
import os
from typing import NamedTuple

from torchlink.base.environment import Platform
from torchlink.base.text import numbers
from torchlink.libtorch.installs.build import Accelerator, Build


class Published(NamedTuple):
    """One build on PyTorch's index, over the releases in which it stays the same."""

    accelerator: Accelerator
    first: tuple[int, ...]
    last: tuple[int, ...]
    """Empty if every later release is taken to have it."""
    systems: tuple[str, ...]
    cxx11_abi: bool
    """On Linux."""
    tagged: bool
    """Whether its version has a local part, such as `+cpu`."""
    driver: int
    """The oldest branch of NVIDIA's driver that runs it; 0 if it needs none."""
    kernels: tuple[str, ...]
    """The GPUs that it has machine code for, such as `86` or `gfx90a`. Empty if unknown."""

    def covers(self, release: str) -> bool:
        """Whether that release has this build."""
        version = numbers(release)
        return self.first <= version and (not self.last or version[:2] <= self.last)


class NvidiaGpu(NamedTuple):
    """The GPUs of one compute capability."""

    cards: str
    """Those that people know it by."""
    devices: tuple[range, ...]
    """Their PCI device numbers."""


def builds_for(platform: Platform, machine: str | None) -> list[Published]:
    """The rows for one system, the oldest toolkit first. An unknown CPU is taken for x86-64."""
    system = platform if machine in (None, "x86_64") else f"{platform}-{machine}"
    return [row for row in _builds() if system in row.systems]


def row_of(build: Build) -> Published | None:
    """Its row. For a release that the table lacks, as a nightly, the last before it."""
    version = numbers(build.release or "")
    rows = builds_for(build.platform, build.machine)
    same = sorted((r for r in rows if r.accelerator == build.accelerator), key=lambda r: r.first)
    return next((r for r in reversed(same) if r.first <= version), same[0] if same else None)


def driver_floor(accelerator: Accelerator | None) -> int:
    """The driver that a toolkit needs; 0 if unknown. All minor versions of a CUDA need the same."""
    if not accelerator or not accelerator.version:
        return 0
    return next((row.driver for row in _builds() if row.accelerator.serves(accelerator)), 0)


def companions(release: str) -> dict[str, str]:
    """The versions of torchvision and torchaudio that were published for a release."""
    row = next((row for row in _rows("companions") if row["torch"] == release), {})
    return {name: version for name, version in row.items() if name != "torch"}


@functools.cache
def nvidia_gpus() -> dict[int, NvidiaGpu]:
    """By compute capability: 120 for `sm_120`."""

    def devices(text: str) -> range:
        first, last = text.split("-")
        return range(int(first, 16), int(last, 16) + 1)

    return {
        int(row["sm"]): NvidiaGpu(row["cards"], tuple(map(devices, row["devices"].split())))
        for row in _rows("nvidia")
    }


@functools.cache
def _builds() -> list[Published]:
    return [
        Published(
            accelerator,
            numbers(row["first"]),
            numbers(row["last"]),
            tuple(row["systems"].split()),
            row["abi"] == "new",
            row["tagged"] == "yes",
            int(row["driver"] or 0),
            tuple(row["kernels"].split()),
        )
        for row in _rows("builds")
        if (accelerator := Accelerator.in_version(f"+{row['build']}"))
    ]


@functools.cache
def _rows(name: str) -> list[dict[str, str]]:
    import csv

    path = os.path.join(os.path.dirname(__file__), "data", f"{name}.tsv")
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", restval=""))
