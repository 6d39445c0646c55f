"""The tables in `data`: PyTorch's builds and NVIDIA's GPUs. Each is read when first asked for.

`builds.tsv` lists the builds on PyTorch's own index, with the columns of `Published`; `linux` and
`windows` mean x86-64, and `kernels` does not count PTX. `nvidia.tsv` has the compute capability of
each PCI device, and `companions.tsv` the torchvision and torchaudio of each release.

PyTorch's index was not reached, and nothing was run on a GPU. The facts rest on these sources:

- PyPI's wheels: the kernels of 2.0.1, 2.6.0, 2.7.1, 2.10.0 and 2.11.0 for x86-64, the ABI and CUDA
  version of every release for x86-64, and the ABI of 2.5.1 and 2.6.0 for Arm.
- PyTorch's `RELEASE.md`, build scripts and pull requests, mostly as other projects quote them: the
  main CUDA and ROCm builds of 1.13 to 2.14; their CUDA kernels for Linux on x86-64, and for Arm in
  2.5, 2.6 and 2.12 to 2.14; the ABI of the GPU builds of 2.6; the end of CUDA 12.6 with 2.14.
- Wheel addresses and outputs in public repositories: `cu129` for 2.9 to 2.13, `rocm7.1` for 2.12
  and 2.13, `rocm7.2` for 2.14, `rocm7.14` and `rocm10.0` for 2.15, the Arm wheels without a local
  part, and the older GPUs that `cu128` of 2.7 and 2.8 has on Windows.
- NVIDIA's release notes and `gpu-admin-tools`, as others quote them: the drivers, and the PCI
  devices from the GTX 900 series on.
- Inferred: the kernels of 2.15 and 2.16, from 2.14; the other kernels for Windows and Arm; which
  ROCm release added which target; the ABI of XPU builds; CPU and XPU builds of later releases;
  older PCI devices; the companions, from their numbering.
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
