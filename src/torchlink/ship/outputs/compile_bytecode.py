"""Run by a Python of the copy's version, in the copy: compiles the modules that a file lists.

torchlink never imports it. The bytecode is checked against its source's hash, since the times of
files change in a zip file or an image.
"""

import ast
import importlib.util
import json
import marshal
import os
import sys
import warnings

_CHECKED_HASH = (0b11).to_bytes(4, "little")
_CONTEXT = """
import gc
RARELY = 1_000_003
class Paused:
    def __enter__(self):
        self.usual = gc.get_threshold()[0]
        if 0 < self.usual < RARELY:
            gc.set_threshold(RARELY)
    def __exit__(self, *error):
        if self.usual < RARELY == gc.get_threshold()[0]:
            if not gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()
            gc.set_threshold(self.usual)
"""
"""An import makes many objects and little garbage, and the collector walks them again and again.

A high threshold leaves the package's own settings alone, and still collects in an import that
never ends. Freezing and unfreezing moves all objects to the oldest generation, unread.
"""
_PAUSED = f"with (lambda names: exec({_CONTEXT!r}, names) or names['Paused']())({{}}): pass"
"""It adds no name to the module."""


def _with_collector_paused(module: ast.Module) -> ast.Module:
    """The module's statements keep their line numbers, so its source still fits."""
    count = int(ast.get_docstring(module) is not None)
    count += sum(isinstance(s, ast.ImportFrom) and s.module == "__future__" for s in module.body)
    if statements := module.body[count:]:
        (paused,) = ast.parse(_PAUSED).body
        assert isinstance(paused, ast.With)
        for node in ast.walk(paused):
            ast.copy_location(node, statements[0])
        paused.body, module.body[count:] = statements, [paused]
    return module


def _compile(path: str, pauses_collector: bool) -> None:
    with open(path, "rb") as file:
        source = file.read()
    try:
        tree = _with_collector_paused(ast.parse(source)) if pauses_collector else source
        code = compile(tree, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return  # many packages hold templates, and files for other Pythons
    cached = importlib.util.cache_from_source(path)
    os.makedirs(os.path.dirname(cached), exist_ok=True)
    header = importlib.util.MAGIC_NUMBER + _CHECKED_HASH + importlib.util.source_hash(source)
    with open(cached, "wb") as file:
        file.write(header + marshal.dumps(code))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with open(sys.argv[1], "rb") as listing:
        for module in json.load(listing):
            _compile(*module)
