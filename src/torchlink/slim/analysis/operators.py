"""The operators that a library defines, and where its code and its text name them."""

import re
from collections import defaultdict

import numpy as np

from torchlink.formats.arrays import distinct
from torchlink.formats.elf import tables
from torchlink.formats.symbols import demangle
from torchlink.libtorch.operators import closure
from torchlink.slim.analysis.blocks import block_of
from torchlink.slim.analysis.references import References
from torchlink.slim.library import Library, UnsuitableError

_SCHEMA = re.compile(r"(\w+::)?(\w+(?:\.\w+)?)\(.*\) ?->")
_NAME = re.compile(r"\w+::[\w.]+")
_REGISTERED = re.compile(r"(?:aten::)?(\w+)(?:\.\w+)?(?:\(.*\) ?->.*)?")
_KERNEL = re.compile(
    r"CompileTimeFunctionPointer<.*?&((?:(?:\w+|\(anonymous namespace\))::)+)(\w+)"
)
_GENERATED = re.compile(
    r"(?:at|at::functionalization|torch::(?:autograd::VariableType|TraceType|ADInplaceOrView))::"
    r"(?:\(anonymous namespace\)::)*"
)
"""The namespaces in which torchgen writes kernels, each named after its operator."""
_DECORATION = re.compile(r"^wrapper_[A-Za-z]+_|_Autograd[A-Za-z]+$")
_ENTRY = re.compile(r"4_ops(\d+)(\w+)")
_AUTOCAST_FUNCTION = re.compile(r"&at::(\w+)[(,]")
_FUSER_EXTERNAL = re.compile(r"\dnnc_aten_([a-z0-9_]+)E")
_DEFINITION = re.compile(r"^ *def (?!backward\b)(\w+)\(", re.MULTILINE)
_BACKWARD = re.compile(r"^( +)def backward\(.*\n(?:\1 +.*\n| *\n)*", re.MULTILINE)
_CALL = re.compile(r"(\w+)\(")


class Operators:
    """Everything here is by family: `aten::add` for every overload."""

    def __init__(self, library: Library, references: References) -> None:
        rodata = library.sections[".rodata"]
        constants = tables.contents(library.elf, rodata).tobytes()
        strings = {
            address: _string(constants, address - rodata.address)
            for address in distinct(references.strings.target).tolist()
        }
        self.entries = [
            (piece, struct)
            for piece, name in library.names.items()
            if "4_ops" in name and (struct := closure.called_struct(name))
        ]
        """Each `at::_ops::NAME::call` and `::redispatch`, with its NAME."""
        structs = {struct for _, struct in self.entries}
        self.families: set[str] = set()
        self.of_struct: dict[str, str] = {}
        self._of_spelling: dict[str, set[str]] = defaultdict(set)
        for found in filter(None, map(_SCHEMA.match, strings.values())):
            namespace, name = found.groups()
            if namespace in (None, "aten::") and closure.struct_name(name) in structs:
                self._add_native(f"aten::{name}")
            elif namespace:
                self.families.add(closure.family(namespace + name))
        self.namespaces = {family.partition("::")[0] for family in self.families}
        for piece in np.flatnonzero(library.named("TORCH_LIBRARY_(FRAGMENT_)?init_")).tolist():
            if block := block_of(library.name(piece)):
                self.namespaces.add(block.namespace)
        if not structs or structs - self.of_struct.keys():
            raise UnsuitableError("its operators are not laid out as in the releases known")
        named = {at: self._switch(text) for at, text in strings.items() if _NAME.fullmatch(text)}
        self.named_at = {address: switch for address, switch in named.items() if switch}
        """The switch for each address whose string is an operator's name and nothing more."""
        self.spelled_at = {
            address: family
            for address, text in strings.items()
            if (spelled := _REGISTERED.fullmatch(text))
            and (family := f"aten::{spelled[1]}") in self.families
        }
        """The family for each address whose string names or defines one in a block of `aten`."""
        self.class_schemas = {
            at: text for at, text in strings.items() if "__torch__" in text and _SCHEMA.match(text)
        }
        self.rewrites = {way: self._rewrites(constants, backward=way) for way in (False, True)}
        """Without and with the backward pass."""

    def _switch(self, operator: str) -> str | None:
        """Its family. A schema that lacks its namespace is in none, and goes by its namespace."""
        family, namespace = closure.family(operator), operator.partition("::")[0]
        if family in self.families:
            return family
        return namespace if namespace in self.namespaces - {"aten", "prim"} else None

    def _add_native(self, operator: str) -> None:
        """Note every way in which torchgen may spell a kernel of this operator."""
        family = closure.family(operator)
        self.families.add(family)
        self.of_struct[closure.struct_name(operator)] = family
        name, _, overload = operator.removeprefix("aten::").partition(".")
        for base in (name, f"{name}_out"):
            for spelling in (f"{base}_{overload}" if overload else base, f"{overload}_{base}"):
                self._of_spelling[spelling].add(family)

    def of_kernel(self, symbol: str) -> set[str]:
        """The families for which a function that the dispatcher calls may have been generated.

        Empty when its name does not tell, as for any hand-written kernel.
        """
        if "8autocast" in symbol and (entry := _ENTRY.search(symbol)):
            return {self.of_struct[s] for s in [entry[2][: int(entry[1])]] if s in self.of_struct}
        if "8autocast" in symbol and (wrapped := _AUTOCAST_FUNCTION.search(demangle(symbol))):
            return {f"aten::{wrapped[1]}"} & self.families
        if external := _FUSER_EXTERNAL.search(symbol):
            return (
                {"quantized"}
                if "quantized_" in symbol
                else {f"aten::{external[1]}"} & self.families
            )
        found = _KERNEL.search(demangle(symbol))
        if not found or not _GENERATED.fullmatch(found[1]):
            return set()
        return self._of_spelling.get(_DECORATION.sub("", found[2]), set())

    def mentioned_in(self, data: bytes) -> set[str]:
        """The families that another binary's constants name, or call in TorchScript source."""
        names = {name.decode() for name in re.findall(rb"\b\w+::\w+", data)}
        names.update(f"aten::{name}" for text in _scripts(data) for name in _CALL.findall(text))
        of_interpreter = {name for name in names if name.startswith("prim::")}
        return of_interpreter.union(filter(None, map(self._switch, names)))

    def _rewrites(self, constants: bytes, backward: bool) -> dict[str, set[str]]:
        """For an operator, those that TorchScript source in the library may run in its place.

        That source holds the formulas for inputs that require gradients, decompositions, and the
        upgraders for old files. A function is named after its operator, with a suffix for the
        overload or the versions.
        """
        calls: dict[str, set[str]] = defaultdict(set)
        for text in _scripts(constants):
            parts = _DEFINITION.split(text if backward else _BACKWARD.sub("", text))
            for name, body in zip(parts[1::2], parts[2::2], strict=True):
                calls[name].update(_CALL.findall(body))
        rewrites: dict[str, set[str]] = defaultdict(set)
        for name in calls:
            used = closure.fixed_point(calls[name], lambda callee: calls.get(callee, ()))
            operator = f"aten::{name}"
            while operator not in self.families and "_" in operator:
                operator = operator.rpartition("_")[0]
            rewrites[operator] |= {f"aten::{callee}" for callee in used} & self.families
        return rewrites


def _string(data: bytes, offset: int) -> str:
    return data[offset : offset + 1024].partition(b"\0")[0].decode("latin-1")


def _scripts(data: bytes) -> list[str]:
    """The strings that may hold TorchScript source."""
    found, end = [], 0
    while (at := data.find(b"def ", end)) >= 0:
        start, end = data.rfind(b"\0", 0, at) + 1, data.find(b"\0", at) % (len(data) + 1)
        found.append(data[start:end].decode("latin-1"))
    return found
