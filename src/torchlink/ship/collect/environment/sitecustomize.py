"""Runs inside the application's Python, never in torchlink's, and notes what the application uses.

A copy is put first on `PYTHONPATH`, so that Python imports it as it starts, in child processes too.
Each note is appended to a file beside it at once, since a worker may end without cleaning up.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

_FOLDER = os.path.dirname(__file__)
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
"""Windows does not append atomically, so each process has a file of its own."""
_noted: set[tuple[str, str]] = set()


def _note(kind: str, text: str) -> None:
    if (kind, text) not in _noted:
        _noted.add((kind, text))
        log = os.open(f"{_FOLDER}/notes.{os.getpid()}", _APPEND, 0o600)
        os.write(log, os.fsencode(f"{kind} {text}\0"))
        os.close(log)


def _note_path(kind: str, path: object) -> None:
    if isinstance(path, (str, bytes, os.PathLike)):
        _note(kind, os.path.abspath(os.fsdecode(path)))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("open", "ctypes.dlopen"):
        _note_path("file", arguments[0])
    elif event == "exec":
        _note_path("module", getattr(arguments[0], "co_filename", None))
    elif event == "import":  # that of an extension has its file
        _note_path("file", arguments[1])
    elif event in ("os.listdir", "os.scandir"):
        _note_path("folder", arguments[0])
    elif event == "subprocess.Popen" and isinstance(arguments[0], str):
        for folder in os.get_exec_path():
            _note_path("file", os.path.join(folder, arguments[0]))


def _before(owner: Any, name: str, watch: Callable[..., None]) -> None:
    """Let `watch` see the positional arguments of each call."""
    original = getattr(owner, name)

    def watched(*arguments: Any, **keywords: Any) -> Any:
        watch(*arguments)
        return original(*arguments, **keywords)

    setattr(owner, name, watched)


def _watch_operators(torch: Any) -> None:
    """The calls that reach an operator by its name. The loader's log has all the others."""
    import re

    scripts: dict[int, Any] = {}

    def script(function: Any, *_: object) -> None:
        if id(function) not in scripts:
            scripts[id(function)] = function
            for name in re.findall(r"\b\w+::\w+", str(function.inlined_graph)):
                _note("operator", name)

    packet, overload = torch._ops.OpOverloadPacket, torch._ops.OpOverload
    _before(packet, "__call__", lambda op, *_: _note("operator", op._qualified_op_name))
    _before(overload, "__call__", lambda op, *_: _note("operator", op._schema.name))
    _before(torch._C.ScriptFunction, "__call__", script)
    _before(torch._C.ScriptMethod, "__call__", script)
    _before(torch._C, "import_ir_module", lambda _, path, *__: _note_path("model", path))


class _TorchFinder:
    """Finds torch as the other finders do, and watches it from the moment it is imported."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "torch":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_watch(module: Any) -> None:
                # With lazy binding the loader logs each of libtorch's functions at its first call.
                flags = sys.getdlopenflags()
                sys.setdlopenflags(flags & ~os.RTLD_NOW | os.RTLD_LAZY)
                try:
                    execute(module)
                finally:
                    sys.setdlopenflags(flags)
                _watch_operators(module)

            spec.loader.exec_module = execute_and_watch
        return spec


def _start() -> None:
    for module in list(sys.modules.values()):  # what the `.pth` files have imported
        for kind in ("file", "module"):
            _note_path(kind, getattr(module, "__file__", None))
    sys.addaudithook(_audit)
    _note_path("file", sys.argv[0])  # a command, such as `uvicorn`
    if os.environ.get("LD_DEBUG"):
        sys.meta_path.insert(0, _TorchFinder())
    sys.path.remove(_FOLDER)
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # the user's own, which this one has hidden
    except ModuleNotFoundError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    _start()
