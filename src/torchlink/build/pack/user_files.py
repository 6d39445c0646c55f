"""The texts that go with a packed model: its header, its Python module and its build files."""

import keyword
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from torchlink.base.errors import TorchlinkError
from torchlink.build.pack import guards
from torchlink.build.template import fill
from torchlink.libtorch.models.signature import Signature
from torchlink.libtorch.models.structure import Node

_TEMPLATES = Path(__file__).with_name("templates")
_FILES = {
    "header.h.in": "{}.h",
    "module.py.in": "{}.py",
    "config.cmake.in": "{}Config.cmake",
    "package.pc.in": "{}.pc",
}
_TAKEN = ("numpy", "dlpack", "torch", "c", "m", "dl", "rt", "pthread", "gomp", "gcc")
"""Packages, headers and libraries that the folder's files would hide."""


def name_for(model: str, given: str | None) -> str:
    """It names C functions and a Python module, so it must be an identifier that hides no other."""
    name = given
    if name is None:
        name = re.sub(r"\W", "_", os.path.splitext(os.path.basename(model))[0], flags=re.ASCII)
    if not re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII):
        reason = "cannot begin the name of a C function"
    elif keyword.iskeyword(name) or name in sys.stdlib_module_names or name in _TAKEN:
        reason = "is taken by Python or by a library, which the model's files would hide"
    else:
        return name
    raise TorchlinkError(f"the name `{name}` {reason}; choose another, as in `--name my_model`")


def texts(name: str, level: str, signature: Signature, results: Node) -> dict[str, str]:
    """Each file's content, by its name."""
    outputs = [tensor for tensor in signature.outputs if tensor]
    values = {
        "name": name,
        "NAME": name.upper(),
        "level": level,
        "inputs": ascii({tensor.name: signature.describe(tensor) for tensor in signature.inputs}),
        "outputs": ascii({tensor.name: signature.describe(tensor) for tensor in outputs}),
        "results": results.python(
            f"results[{outputs.index(tensor)}]" if tensor else "None"
            for tensor in signature.outputs
        ),
    }
    # Names come from the model, and must not end a comment or a docstring.
    lines = [re.sub(r'[^ -~]|["\\]|/(?=\*)|(?<=\*)/', "?", line) for line in summary(signature)]
    found = {}
    for template, pattern in _FILES.items():
        start = " * " if template == "header.h.in" else ""
        described = "\n".join(start + line for line in lines)
        text = (_TEMPLATES / template).read_text(encoding="utf-8")
        found[pattern.format(name)] = fill(text, values | {"summary": described})
    return found


def summary(signature: Signature) -> Iterator[str]:
    """A line for each input and output, and for each condition on the sizes."""
    for label, tensors in (("input ", signature.inputs), ("output", signature.outputs)):
        for tensor in filter(None, tensors):
            yield f"{label}  {tensor.name}: {signature.describe(tensor)}"
    for symbol, name in signature.symbol_names.items():
        low, high = signature.ranges[symbol]
        yield f"where   {name} is {f'from {low} to {high}' if high else f'at least {low}'}"
    names = [tensor.name for tensor in signature.inputs]
    yield from (f"where   {guards.in_words(guard, names)}" for guard in signature.guards)
