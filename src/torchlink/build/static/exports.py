"""What a shared library with a private libtorch exports: its own symbols, and none of torch's.

With one of torch's exported, the loader would join parts of two libtorches in a host that has one.
"""

import fnmatch
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from torchlink.base.errors import FileError, TorchlinkError
from torchlink.formats.binary import Binary
from torchlink.formats.objects import tables
from torchlink.formats.symbols import shorten, signature
from torchlink.libtorch import symbols

_CLASS_DATA = ("_ZTV", "_ZTI", "_ZTS", "_ZTT", "_ZTC")
_FROM_HEADERS = re.compile(
    r"^_Z(?:T[VISTC]|T[hv]\w+?_|Z)?N?[KRO]*(?:S[a-z]|9__gnu_cxx|3ska|11ska_ordered)"
    r"|^_Z(?:n[wa]|d[la])|2at[0-9L]|3c10|4c10d|6caffe2|5torch|9functorch"
)
"""In a weak symbol: the standard library's, or made from any type or template of torch's."""


def own_symbols(files: Iterable[tables.ObjectFile], libtorch: Sequence[Binary]) -> set[str]:
    """The definitions of these objects that may be exported."""
    defined = {name for file in files for name in _candidates(file)}
    return {name for name in defined if not any(library.lookup(name) for library in libtorch)}


def _candidates(file: tables.ObjectFile) -> Iterator[str]:
    """Weak variables are left out: the loader shares GCC's among all libraries, come what may."""
    roles = file.roles[file.addresses >> 32].tolist()
    rows = zip(file.names, file.addresses.tolist(), file.scopes.tolist(), roles, strict=True)
    for name, address, scope, role in rows:
        if not address or scope == tables.LOCAL or not re.fullmatch(r"[\w$.]+", name):
            continue
        is_mergeable = role == tables.CODE or name.startswith(_CLASS_DATA)
        if scope == tables.GLOBAL or (is_mergeable and not _FROM_HEADERS.search(name)):
            yield name


def matching(patterns: Sequence[str], names: Collection[str]) -> set[str]:
    """A pattern is a C name, a mangled name or a qualified C++ name, and may have `*`."""
    plain = {name: signature(name).template for name in names} if patterns else {}
    return {
        name
        for name, readable in plain.items()
        if any(fnmatch.fnmatchcase(name, p) or fnmatch.fnmatchcase(readable, p) for p in patterns)
    }


def chosen(patterns: Sequence[str], own: Collection[str]) -> set[str]:
    """Those of the `own` symbols that `--export` names."""
    found: set[str] = set()
    for pattern in patterns:
        if not (more := matching([pattern], own)):
            raise TorchlinkError(
                f"`--export {pattern}` names no symbol of your own code; torch's are never exported"
            )
        found |= more
    return found


def version_script(names: Iterable[str]) -> str:
    """For the linker. Everything else becomes local."""
    listed = "".join(f'    "{name}";\n' for name in sorted(names))
    return "{\n" + (f"  global:\n{listed}" if listed else "") + "  local: *;\n};\n"


def require_private(library: Binary, libtorch: Sequence[Binary], label: str) -> None:
    """Refuse a linked library that would offer a host torch's symbols, or take them from it."""
    for name in (symbol.name for symbol in library.exports()):
        if any(each.lookup(name) for each in libtorch) and symbols.is_torch(name):
            raise FileError(
                label,
                f"would export torch's `{shorten(name)}`; remove its own version script, "
                "and name its symbols with `--export NAME`",
            )
    for name in symbols.torch_imports(library):
        if name.startswith(("_Z", "aoti_torch_", "THP")):
            raise FileError(
                label,
                f"uses `{shorten(name)}`, which is not in the CPU's libtorch or in your own code",
            )


def require_exported(binary: Binary, patterns: Sequence[str], label: str) -> None:
    """No linker exports a symbol that was compiled as hidden."""
    exported = [symbol.name for symbol in binary.exports()] if patterns else []
    for pattern in patterns:
        if not matching([pattern], exported):
            raise FileError(
                label,
                f"`--export {pattern}` names a hidden symbol; "
                'declare it with `__attribute__((visibility("default")))`',
            )
