"""Finding the causes. Each is a module in `causes/`, which is imported only when it is needed.

A cause's module holds `CAUSE`, its manual entry, and a function for each way in which it shows.
`@reads` gives a function the log messages that only this cause has. If a missing symbol, symbol
version or library can have this cause, it has `from_symbols`, `from_version` or `from_libraries`.
"""

import importlib
import os
from types import ModuleType

from torchlink.base.errors import TorchlinkError
from torchlink.diagnose.diagnosis import Cause


def codes() -> list[str]:
    """The code of every cause."""
    files = sorted(os.listdir(os.path.join(os.path.dirname(__file__), "causes")))
    return [name[:-3].replace("_", "-") for name in files if name[0] != "_" and name[-3:] == ".py"]


def module(code: str) -> ModuleType:
    """The module of a cause."""
    return importlib.import_module(f"torchlink.diagnose.causes.{code.replace('-', '_')}")


def require(code: str) -> Cause:
    """The manual entry for a code that the user gave."""
    known = codes()
    if code not in known:
        import difflib

        near = difflib.get_close_matches(code, known, 1, 0.5)
        near = near or [name for name in known if code and code in name][:1]
        hint = f"; did you mean `{near[0]}`?" if near else ""
        raise TorchlinkError(f"`{code}` is not a cause's code{hint}")
    cause: Cause = module(code).CAUSE
    return cause


def manual() -> dict[str, Cause]:
    """Every entry by its code, in the order of their ranks."""
    return {cause.code: cause for cause in sorted(map(require, codes()), key=lambda c: c.rank)}
