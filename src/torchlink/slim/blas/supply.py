"""What the relinker asks of a replacement for MKL.

An *entry point* is a symbol of MKL that torch's own code refers to, such as `sgemm_`.
"""

from collections.abc import Collection
from typing import NamedTuple, Protocol


class Supply(NamedTuple):
    """What defines the entry points in a link."""

    arguments: list[str]
    """For the compiler that links: after libtorch's objects, and before OpenMP and libm."""
    licences: list[str]
    """The files that must be passed on with the result."""


class Blas(Protocol):
    """One value of `--blas`."""

    def needs(self, entry_point: str) -> tuple[str, ...]:
        """The functions of libtorch that this entry point calls, which may be local there."""

    def refusal(self, entry_point: str) -> str | None:
        """Why it cannot be supplied, as a clause that follows an operator's name; else None."""

    def supply(
        self, entry_points: Collection[str], folder: str, final_folder: str | None = None
    ) -> Supply:
        """Write what must be compiled into `folder`, which is `final_folder` by the link."""
