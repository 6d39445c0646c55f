"""The operators that a model file uses. Nothing in the file is unpickled, loaded or run."""

import lzma
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from torchlink.base.errors import FileError
from torchlink.formats.binary import DAMAGE, Bytes
from torchlink.formats.files import kind_of, map_file, read_binary
from torchlink.libtorch.models import lite, lookalikes, onnx, pt2, script
from torchlink.libtorch.models.container import Container, open_container

Kind = Literal["torchscript", "lite", "exported", "aotinductor", "onnx"]

MAX_OPERATORS = 100_000
"""The most distinct operators and classes in one model. torch has some 4,000."""

OPERATOR_NAME = re.compile(r"\w{1,200}::\w{1,200}(\.\w{1,200})?", re.ASCII)


class Model(NamedTuple):
    """What a model file needs of the process that runs it."""

    path: str
    kind: Kind
    operators: tuple[str, ...]
    """Sorted. `aten::add.Tensor`; or `aten::add`, which may stand for any of the overloads."""
    classes: tuple[str, ...] = ()
    """The C++ classes, as `quantized.LinearPackedParamsBase`."""
    libraries: tuple[str, ...] = ()
    """The compiled code inside a package, by member name. `unpack_libraries` extracts it."""


def read_model(path: str) -> Model:
    """The model at `path`. Any other file raises a `FileError` that says what it is."""
    data = map_file(path)
    if kind_of(data) == "zip":
        with open_container(path) as container, _reading(path):
            return _zipped(container)
    with _reading(path):
        return _plain(path, data)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, RecursionError, lzma.LZMAError) as error:
        raise FileError(path, "truncated or damaged model file") from error


def is_package(path: str) -> bool:
    """Whether a file is a `.pt2`, whatever its name."""
    if not zipfile.is_zipfile(path):
        return False
    with open_container(path) as container:
        return bool(pt2.graphs(container) or pt2.compiled(container))


def is_bare_library(model: Model) -> bool:
    """Whether the file is itself the library that AOTInductor compiled, outside any package."""
    return model.kind == "aotinductor" and kind_of(map_file(model.path)) != "zip"


def compiled_libraries(model: Model, folder: str) -> list[str]:
    """The paths of its compiled code: a bare library itself, or a package's, put under `folder`."""
    return [model.path] if is_bare_library(model) else unpack_libraries(model, folder)


def unpack_libraries(model: Model, folder: str) -> list[str]:
    """Extract `model.libraries` under `folder`. Returns their paths, in the same order."""
    if not model.libraries:
        return []
    with open_container(model.path) as container:
        return container.extract(model.libraries, folder)


def _zipped(container: Container) -> Model:
    path = container.path
    if "constants.pkl" in container or "bytecode.pkl" in container:
        operators, classes = script.read(container)
        if "bytecode.pkl" not in container:
            return _model(path, "torchscript", operators, classes)
        exact = lite.pickled_operators(container.read("bytecode.pkl"))
        return _model(path, "lite", lite.merged(exact, operators), classes)
    if pt2.compiled(container) or pt2.graphs(container):
        kind: Kind = "aotinductor" if pt2.compiled(container) else "exported"
        return _model(path, kind, *pt2.read(container), pt2.libraries(container))
    raise FileError(path, lookalikes.archive(container))


def _plain(path: str, data: Bytes) -> Model:
    if lite.is_flatbuffer(data):
        return _model(path, "lite", *lite.read_flatbuffer(data))
    if reason := lookalikes.by_signature(data):
        raise FileError(path, reason)
    if kind_of(data) in ("elf", "pe", "macho"):
        binary = read_binary(path)
        if not binary.lookup(pt2.ENTRY_POINT):
            raise FileError(path, "is a program or library, not a model")
        operators = pt2.imported_operators(binary)
        if os.path.isfile(calls := os.path.splitext(path)[0] + ".json"):
            operators |= pt2.graph_needs(map_file(calls)[:])[0]
        return _model(path, "aotinductor", operators)
    if onnx.is_onnx(data):
        return _model(path, "onnx", onnx.operators(data))
    raise FileError(path, lookalikes.unknown(data))


def _model(
    path: str,
    kind: Kind,
    operators: set[str],
    classes: Iterable[str] = (),
    libraries: Iterable[str] = (),
) -> Model:
    """Names go on into commands and generated code, so only plain ones get past here."""
    model = Model(path, kind, tuple(sorted(operators)), tuple(sorted(classes)), tuple(libraries))
    if len(model.operators) + len(model.classes) > MAX_OPERATORS:
        raise FileError(path, f"uses more than {MAX_OPERATORS:,} operators, the limit")
    for name in model.operators:
        if not OPERATOR_NAME.fullmatch(name):
            raise FileError(path, f"damaged model file: `{name[:80]}` is not an operator's name")
    return model
