"""Written by torchlink: runs the modules whose source is in the zip file beside this one."""

import os
import zipimport
from typing import Any

_ARCHIVE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "torchlink-modules.zip")


def run(names: dict[str, Any], path: str) -> None:
    """Run the module at `path` of the archive, in the namespace of the stub that stands for it."""
    del names["__torchlink__"]
    if not os.path.exists(_ARCHIVE):
        raise RuntimeError(f"torchlink: `{path}` is in {_ARCHIVE}, which was not shipped")
    *folders, name = path.removesuffix(".py").split("/")
    importer = zipimport.zipimporter(os.path.join(_ARCHIVE, *folders))
    code = importer.get_code(name)
    # From these, `inspect` and tracebacks find the real source.
    names.update(__file__=code.co_filename, __loader__=importer, __cached__=None)
    if spec := names.get("__spec__"):
        spec.origin, spec.loader = code.co_filename, importer
    exec(code, names)
