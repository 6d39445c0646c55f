"""The dispatcher's functions that find an operator missing. `lookups.cpp` makes them say why."""

import os
from collections.abc import Sequence

from torchlink.base.command import run_checked
from torchlink.base.environment import Environment
from torchlink.slim.library import Library

_SOURCE = os.path.join(os.path.dirname(__file__), "lookups.cpp")
_FUNCTIONS = {
    "_ZN3c1010Dispatcher17findSchemaOrThrowEPKcS2_": "find_schema",
    "_ZNK3c104impl13OperatorEntry11reportErrorENS_11DispatchKeyE": "report_no_kernel",
}
_HANDLE_DESTRUCTOR = "_ZN3c1014OperatorHandleD2Ev"
"""Without it, the first function would take its arguments in other registers."""


def find_lookups(library: Library) -> dict[int, str]:
    """Each one's piece, with its name in `lookups.cpp`. Nothing, unless the library has all."""
    if not {*_FUNCTIONS, _HANDLE_DESTRUCTOR} <= library.exported.keys():
        return {}
    return {library.exported[symbol]: name for symbol, name in _FUNCTIONS.items()}


def compile_lookups(
    compiler: Sequence[str], environment: Environment, folder: str, removed: Sequence[str]
) -> str:
    """Build `lookups.cpp` in `folder`. Returns the object's path."""
    path, header = os.path.join(folder, "lookups.o"), os.path.join(folder, "removed.h")
    with open(header, "w", encoding="utf-8") as file:
        names = "".join(f"{name}\\n" for name in removed)
        file.write(f'static const char REMOVED[] = "\\n{names}";\n')
    options = ["-O1", "-fPIC", "-fvisibility=hidden", "-include", header, "-c", _SOURCE]
    run_checked([*compiler, *options, "-o", path], environment)
    os.remove(header)
    return path
