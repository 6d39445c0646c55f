"""Diagnose, build against and ship PyTorch's C++ library.

The names in `__all__` are the whole public interface. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING

from torchlink.base.errors import TorchlinkError

if TYPE_CHECKING:
    from torchlink.build.flags import Flags, flags
    from torchlink.diagnose.public_check import check
    from torchlink.diagnose.public_explain import explain
    from torchlink.diagnose.results import (
        Explanation,
        Finding,
        Fix,
        Forecast,
        Library,
        Report,
        Target,
    )
    from torchlink.repair.environment.mend import fix
    from torchlink.repair.environment.results import Mended
    from torchlink.repair.load.plugin import load
    from torchlink.resolver.plan import resolve
    from torchlink.resolver.results import Pin, Resolution
    from torchlink.ship.commands.bundle import Bundle, bundle
    from torchlink.ship.commands.pack import Packed, pack
    from torchlink.ship.commands.shrink import Shrunk, shrink
    from torchlink.ship.outputs.folder import BundledFile
    from torchlink.ship.report import ShrunkPart

__version__ = "0.1.0"
__all__ = [
    "Bundle",
    "BundledFile",
    "Explanation",
    "Finding",
    "Fix",
    "Flags",
    "Forecast",
    "Library",
    "Mended",
    "Packed",
    "Pin",
    "Report",
    "Resolution",
    "Shrunk",
    "ShrunkPart",
    "Target",
    "TorchlinkError",
    "bundle",
    "check",
    "explain",
    "fix",
    "flags",
    "load",
    "pack",
    "resolve",
    "shrink",
]

_HOMES = {
    "build.flags": ("Flags", "flags"),
    "diagnose.public_check": ("check",),
    "diagnose.public_explain": ("explain",),
    "diagnose.results": (
        "Explanation",
        "Finding",
        "Fix",
        "Forecast",
        "Library",
        "Report",
        "Target",
    ),
    "repair.environment.mend": ("fix",),
    "repair.environment.results": ("Mended",),
    "resolver.plan": ("resolve",),
    "resolver.results": ("Pin", "Resolution"),
    "repair.load.plugin": ("load",),
    "ship.commands.bundle": ("Bundle", "BundledFile", "bundle"),
    "ship.commands.pack": ("Packed", "pack"),
    "ship.commands.shrink": ("Shrunk", "ShrunkPart", "shrink"),
}


def __getattr__(name: str) -> object:
    """Import a public name on first use, so that each costs only what it needs."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"torchlink.{module}"), name)
    raise AttributeError(f"module 'torchlink' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
