"""How a model nests its tensors in tuples, lists and dictionaries: torch's serialised pytrees."""

import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple


class Node(NamedTuple):
    """A container; or, with no `kind`, one tensor or other value."""

    kind: type | None = None
    keys: tuple[object, ...] = ()
    children: tuple["Node", ...] = ()

    def paths(self) -> Iterator[tuple[object, ...]]:
        """The keys that lead to each value, in the flat order."""
        if not self.kind:
            yield ()
        for key, child in zip(self.keys, self.children, strict=True):
            yield from ((key, *path) for path in child.paths())

    def python(self, values: Iterator[str]) -> str:
        """A Python expression of this shape, which holds these expressions in the flat order."""
        if not self.kind:
            return next(values)
        items = [child.python(values) for child in self.children]
        if self.kind is dict:
            pairs = (f"{key!a}: {item}" for key, item in zip(self.keys, items, strict=True))
            return f"{{{', '.join(pairs)}}}"
        if self.kind is list:
            return f"[{', '.join(items)}]"
        return f"({', '.join(items)}{',' * (len(items) == 1)})"


def read_structure(text: str) -> Node:
    """A class of the model's own becomes a dictionary if its fields have names, or else a tuple."""
    _version, tree = json.loads(text)
    return _node(tree)


def _node(tree: dict[str, Any]) -> Node:
    if tree["type"] is None:
        return Node()
    children = tuple(map(_node, tree["children_spec"]))
    if keys := _keys(tree["context"], len(children)):
        return Node(dict, keys, children)
    kind = {"builtins.list": list, "builtins.dict": dict}.get(tree["type"], tuple)
    return Node(kind, tuple(range(len(children))), children)


def _keys(context: Any, count: int) -> tuple[object, ...]:
    """A dictionary lists its keys; a dataclass has that list, and then its unset fields."""
    try:
        context = json.loads(context) if isinstance(context, str) else context
    except ValueError:  # a named tuple has the name of its class there
        return ()
    if isinstance(context, dict):
        context = context.get("dict_context")
    for keys in itertools.chain([context], context[:1] if isinstance(context, list) else ()):
        is_list = isinstance(keys, list) and len(keys) == count
        if is_list and all(isinstance(key, str | int) for key in keys):
            return tuple(keys)
    return ()
