"""What else a Python call needs, given the one name that its error printed for `--keep`.

A stub names the first thing that was missed. The analysis finds what that calls in libtorch, but
not what Python would have called next.
"""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from glob import escape, glob
from typing import NamedTuple

from torchlink.libtorch.operators import closure


class _Topic(NamedTuple):
    """Functions and operators that Python uses together. Any one of them brings back all."""

    names: str
    """Searched for in mangled names, and in those of operators and features."""
    also: str = "$^"
    """What it needs besides, which alone does not ask for it."""
    asked_by: str = "$^"
    """What else asks for it, and is no part of it."""


_SCRIPT = (
    r"^_ZNK?5torch3jit(?!10tensorexpr|5fuser|6mobile|7testing)"
    r"(?!\w*(?i:quant|prepack|sparse|static|mobile|backport))"
)
_AUTOGRAD = r"^_ZNK?5torch8autograd(?!8profiler|8backwardE)"
"""Python calls the engine itself. C++'s `backward` would keep the sparse kernels too."""
_OPTIMISERS = r"^aten::_foreach_(add\w*|sub|mul|div|lerp|sqrt|neg|norm|maximum|zero|copy)_?$"
_TOPICS = (
    _Topic(rf"^(backward|forward-mode)$|{_AUTOGRAD}", _OPTIMISERS, asked_by="^aten::"),
    _Topic(r"^aten::(_make_dual|_unpack_dual|_fw_primal)$|ForwardADLevel|^forward-mode$"),
    _Topic(rf"^(torchscript|trace|frozen-onednn)$|{_SCRIPT}"),
    _Topic(r"(?i:quant(?!ile)|qparams)|^aten::(q_\w+|qscheme|int_repr|\w*qtensor)$", _SCRIPT),
    _Topic(
        r"[Ss]parse(?!_semi)|^aten::(_?(\w+_)?coalesced?_?|_?(c?row_|c?col_)?indices|_?values|_nnz)$"
    ),
    _Topic(r"^nested$|^aten::_?nested_(?!tensor_from_mask)|Nested"),
    _Topic(r"^onednn-(tensors|layout)$|^aten::(to_mkldnn|mkldnn_(reorder|linear|\w+pool))"),
    _Topic(r"^vmap$|9functorch|Vmap|_batch_dim$", _AUTOGRAD),
    _Topic(r"^functionalize$|17functionalization|FunctionalTensor"),
    _Topic(r"^_ZNK?4c10d|^_?c10d|^gloo$", _AUTOGRAD),
    _Topic(r"^_ZNK?5torch11distributed|^rpc$", rf"^_ZNK?4c10d|{_SCRIPT}|{_AUTOGRAD}"),
    _Topic(r"8profiler|^profiler(::|$)|libkineto"),
    _Topic(r"^_ZNK?5torch(8inductor|12aot_inductor)|^aoti_"),
    _Topic(r"^aten::_foreach_"),
)

_WRAPPERS = (
    "functional.py _tensor.py _lowrank.py _lobpcg.py _linalg_utils.py nn/functional.py nn/init.py "
    "nn/modules/*.py nn/utils/*.py distributions/*.py masked/_ops.py signal/windows/windows.py"
)
"""torch's Python files whose functions and classes call several operators in turn."""
_PREFIXED = ("linalg", "fft", "special")
"""`torch.linalg.svd` is `aten::linalg_svd`."""


def companions(keep: Iterable[str], known: Collection[str], torch_folder: str) -> set[str]:
    """Those of the `known` operators, namespaces and symbols that go with the names in `keep`."""
    asked = {name for word in keep for name in _meanings(word, known)}
    found = asked.intersection(known)
    if operators := {name for name in found if name.startswith("aten::")}:
        found |= _wrapped_with(operators, torch_folder).intersection(known)
    for topic in _TOPICS:
        if any(re.search(f"{topic.names}|{topic.asked_by}", name) for name in asked):
            found.update(filter(re.compile(f"{topic.names}|{topic.also}").search, known))
    return found


def _meanings(word: str, known: Collection[str]) -> list[str]:
    """An operator may be written without `aten::`, and with an overload."""
    family = closure.family(word)
    return [name for name in (family, f"aten::{family}") if name in known] or [word]


def _wrapped_with(operators: set[str], torch_folder: str) -> set[str]:
    """All that the wrappers which call one of these operators may call."""
    calls: dict[str, set[str]] = defaultdict(set)
    for name, definition in _definitions(torch_folder):
        calls[name].update(_names_in(definition))
    bare = {name.removeprefix("aten::") for name in operators}
    wrappers = {name for name, used in calls.items() if used & bare}
    wrappers |= {name for name, used in calls.items() if used & wrappers}
    used = closure.fixed_point(wrappers, lambda name: calls.get(name, ()))
    return {f"aten::{name}" for name in used}


def _definitions(torch_folder: str) -> Iterator[tuple[str, ast.AST]]:
    """Functions and classes. Each method of `Tensor` counts as a function."""
    for pattern in _WRAPPERS.split():
        for path in glob(os.path.join(escape(torch_folder), pattern)):
            with open(path, "rb") as file:
                waiting = ast.parse(file.read()).body
            for node in waiting:
                if isinstance(node, ast.If) or getattr(node, "name", "") == "Tensor":
                    waiting += [*getattr(node, "body", ()), *getattr(node, "orelse", ())]
                elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                    yield node.name, node
                elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                    yield node.targets[0].id, node.value


def _names_in(definition: ast.AST) -> Iterator[str]:
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute):
            module = getattr(node.value, "attr", None)
            yield f"{module}_{node.attr}" if module in _PREFIXED else node.attr
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            yield node.func.id
        elif isinstance(node, ast.ClassDef):
            yield from (base.id for base in node.bases if isinstance(base, ast.Name))
