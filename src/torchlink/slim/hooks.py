"""The functions of `hooks.cpp`, which take the place of some of libtorch's."""

import os
from collections.abc import Collection, Sequence

from torchlink.base.command import run_checked
from torchlink.base.environment import Environment
from torchlink.slim.library import Library

ENVIRONMENT = "getenv"
"""The import through which oneDNN could be told to use kernels that `--cpu` has dropped."""
_SOURCE = os.path.join(os.path.dirname(__file__), "hooks.cpp")
_FUNCTIONS = {
    "_ZN3c1010Dispatcher17findSchemaOrThrowEPKcS2_": "find_schema",
    "_ZNK3c104impl13OperatorEntry11reportErrorENS_11DispatchKeyE": "report_no_kernel",
}
_HANDLE_DESTRUCTOR = "_ZN3c1014OperatorHandleD2Ev"
"""Without it, the first function would take its arguments in other registers."""


def find_lookups(library: Library) -> dict[int, str]:
    """The dispatcher's functions that find an operator missing, each with its hook: all or none."""
    if not {*_FUNCTIONS, _HANDLE_DESTRUCTOR} <= library.exported.keys():
        return {}
    return {library.exported[symbol]: name for symbol, name in _FUNCTIONS.items()}


def compile_hooks(
    compiler: Sequence[str],
    environment: Environment,
    folder: str,
    imports: Collection[str],
    removed: Sequence[str],
) -> list[str]:
    """Build in `folder` those that are among the imports. Returns the object's path, if any."""
    hooks = (f"torchlink_{name}" for name in (*_FUNCTIONS.values(), ENVIRONMENT))
    macros = [f"-DCALLS_{hook}" for hook in hooks if hook in imports]
    if not macros:
        return []
    path, header = os.path.join(folder, "hooks.o"), os.path.join(folder, "removed.h")
    with open(header, "w", encoding="utf-8") as file:
        names = "".join(f"{name}\\n" for name in removed)
        file.write(f'static const char REMOVED[] = "\\n{names}";\n')
    options = ["-O1", "-fPIC", "-fvisibility=hidden", *macros, "-include", header, "-c", _SOURCE]
    run_checked([*compiler, *options, "-o", path], environment)
    os.remove(header)
    return [path]
