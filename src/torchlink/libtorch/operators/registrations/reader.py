"""Which operators a binary registers, read from its bytes. It is never loaded.

A registration is a call, made at load, that passes the namespace and each schema as string
literals. So a file defines an operator if it imports such a call and holds both strings.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from torchlink.base.errors import FileError
from torchlink.formats.binary import Binary
from torchlink.formats.files import read_binary
from torchlink.libtorch import names as libraries
from torchlink.libtorch.operators.registrations.literals import Literals
from torchlink.libtorch.operators.registrations.sources import files_under, python_definitions

if TYPE_CHECKING:
    from torchlink.libtorch.models.reader import Model

__all__ = [
    "CLASS_PREFIX",
    "TORCH_NAMESPACES",
    "Registrations",
    "find_providers",
    "is_builtin",
    "links_torch",
    "namespace",
    "needs",
    "python_definitions",
    "registered",
]

CLASS_PREFIX = "__torch__.torch.classes."
TORCH_NAMESPACES = frozenset({
    "aten", "prim", "c10d", "_c10d_functional", "_c10d_functional_autograd", "_dtensor", "_test",
    "inductor", "mkl", "mkldnn", "mkldnn_prepacked", "onednn", "prepacked", "profiler",
    "quantization", "quantized", "_quantized", "sparse", "symm_mem",
})  # fmt: skip
"""Those in which libtorch itself defines operators."""

# Parts of imported names, as GCC and Clang mangle them, as MSVC does, and in the stable interface.
_DEFINES = (
    r"5torch7Library4_def|\?_def@Library@torch@|^aoti_torch_library_def$|^torch_library_def"
    r"|checkSchemaAndRegisterOp_|3jit16registerOperator|\?registerOperator@jit@"
    r"|10Dispatcher11registerDef|\?registerDef@Dispatcher@|\?op@RegisterOperators@"
)
_INFERS = r"SchemaOrName|\?op@RegisterOperators@"
_DEFINES_CLASS = r"10class_baseC|\?\?0class_base@|registerCustomClass"
_DISPATCHER = b"Only a single TORCH_LIBRARY"
_LIBRARY_FILE = r".*\.(?:so(?:\.[\d.]+)?|dylib|dll|pyd)"


def namespace(name: str) -> str:
    """That of an operator or a class."""
    return name.removeprefix(CLASS_PREFIX).replace("::", ".").partition(".")[0]


def is_builtin(name: str) -> bool:
    """Whether it is in one of the two namespaces that every torch has."""
    return name.startswith(("aten::", "prim::"))


def needs(model: "Model") -> tuple[str, ...]:
    """The operators and classes of a model for which another library may be needed."""
    operators = (name for name in model.operators if not is_builtin(name))
    return (*operators, *(CLASS_PREFIX + name for name in model.classes))


class Registrations:
    """What one file defines."""

    def __init__(self, binary: Binary) -> None:
        self.binary = binary
        self._literals = Literals(binary)
        self._word = functools.cache(self._literals.has_word)

    @functools.cached_property
    def _imports(self) -> str:
        return "\n".join(symbol.name for symbol in self.binary.imports())

    @functools.cached_property
    def has_dispatcher(self) -> bool:
        """Whether torch's core is inside it: `libtorch_cpu`, or a static link."""
        if libraries.stem(self.binary.path) == "torch_cpu":
            return True
        return not links_torch(self.binary) and self._literals.has(_DISPATCHER)

    def _calls(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._imports, re.MULTILINE)) or self.has_dispatcher

    @functools.cached_property
    def defines_operators(self) -> bool:
        """Whether it defines any. One that only adds kernels to others' operators does not."""
        return self._calls(_DEFINES)

    @property
    def ignores_refusals(self) -> bool:
        """Older headers of the stable interface drop the status, so a second definition passes."""
        stable = "aoti_torch_library_def" in self._imports
        return stable and not self._literals.has(b"aoti_torch_library_def(")

    def defines(self, name: str) -> bool | None:
        """Whether it defines an operator or a class. None where its bytes cannot tell."""
        space = namespace(name).encode(errors="replace")
        own = name.removeprefix(CLASS_PREFIX).encode(errors="replace")[len(space) :].lstrip(b":.")
        if name.startswith(CLASS_PREFIX):
            return self._calls(_DEFINES_CLASS) and self._both(space, own)
        if not self.defines_operators or not self._literals.begins(space):
            return False
        if qualified := self._literals.has_schema(space + b"::" + own):
            return True
        # torch's own libraries hold so many words that two of them together prove nothing.
        if libraries.is_torch(self.binary.path) and namespace(name) not in TORCH_NAMESPACES:
            return False
        answers = [qualified, self._word(space) is not False and self._literals.has_schema(own)]
        # `m.def("name", function)` infers the schema, and leaves only the name.
        if not answers[1] and self._calls(_INFERS):
            answers += [self._word(space + b"::" + own), self._both(space, own)]
        return any(answers) or (None if None in answers else False)

    def _both(self, space: bytes, own: bytes) -> bool | None:
        return self._word(space) is not False and self._word(own)

    def has_namespace(self, name: str) -> bool:
        """Whether it seems to define other operators in the namespace of `name`."""
        space = namespace(name).encode(errors="replace")
        return self.defines_operators and bool(self._word(space))

    def mentioned(self, space: str) -> set[str]:
        """Every `space::name` and `space::name.overload` among its strings."""
        found = self._literals.find_all(re.escape(space.encode()) + rb"::\w+(?:\.\w+)?")
        return {name.decode() for name in found}

    def has_schema(self, name: str) -> bool:
        """Whether the schema of an operator may be among its strings, in any namespace."""
        return self._literals.has_schema(name.partition("::")[2].encode()) is not False

    def schemas(self) -> set[bytes]:
        """Its whole schemas as they are written, with or without a namespace."""
        return set(self._literals.find_all(rb"(?<=\0)[\w:.]++\([ -~]{0,2000}?\) ?-> ?[ -~]++"))

    def owned_namespaces(self) -> set[str]:
        """Those that it claims with `TORCH_LIBRARY`. Only a symbol table shows them."""
        found = self._literals.in_symbols(rb"TORCH_LIBRARY_static_init_(\w+)")
        return {space.decode() for space in found}


def links_torch(binary: Binary) -> bool:
    """Whether it asks for torch's shared libraries, or leaves their symbols to the process."""
    if any(libraries.is_torch(needed.name) for needed in binary.needed):
        return True
    # A static libtorch leaves weak references too, to initialisers of thread-local variables.
    needed = (symbol.name for symbol in binary.imports() if not symbol.weak)
    return any("3c10" in name or name.startswith("aoti_torch_") for name in needed)


def registered(binary: Binary, names: Iterable[str]) -> set[str]:
    """Those of these operators and classes that a file defines, or may."""
    registrations = Registrations(binary)
    return {name for name in names if registrations.defines(name) is not False}


def find_providers(names: Iterable[str], folders: Iterable[str]) -> dict[str, list[str]]:
    """For each name, the shared libraries under these folders that define it, the best first."""
    found: dict[str, list[tuple[bool, bool, str]]] = {name: [] for name in names}
    for registrations in _candidates(folders) if found else ():
        path = registrations.binary.path
        for name, providers in found.items():
            if (answer := registrations.defines(name)) is not False:
                providers.append((not answer, namespace(name) not in path, path))
    return {name: [path for *_, path in sorted(providers)] for name, providers in found.items()}


def _candidates(folders: Iterable[str]) -> Iterator[Registrations]:
    for path in files_under(folders, _LIBRARY_FILE):
        if libraries.is_nvidia(path):
            continue
        try:
            binary = read_binary(path)
            if binary.kind == "library" and links_torch(binary):
                yield Registrations(binary)
        except FileError:
            continue  # a file that cannot be loaded provides nothing
