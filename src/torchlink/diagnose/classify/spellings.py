"""What the spelling of a symbol, or the path of its user, says of how the file was built."""

import re

from torchlink.base.environment import Platform
from torchlink.diagnose.evidence.missing import Verdict
from torchlink.formats.symbols import demangle, is_mangled, neutral, standard_library

_OUTSIDE_LIBCXX = re.compile(r"\bstd::(?:ostream\b|(?:optional|vector|\w+_ptr|function)<)")
"""libc++ has these in `std::__1`."""
_BY_MSVC = r"^\?|\b(?:__\w+call|__cdecl|class|struct|static|const) .*::"


def abi_counterpart(symbol: str, namesakes: dict[str, str]) -> Verdict | None:
    """The same function, compiled with another string ABI, standard library or compiler."""
    for name, library in namesakes.items():
        if is_mangled(symbol) and is_mangled(name) and symbol[0] != name[0]:
            return Verdict("toolchain-mismatch", library=library, relative=name)
        flavours = {standard_library(symbol), standard_library(name)}
        if len(flavours) == 2 and neutral(name) == neutral(symbol):
            code = "toolchain-mismatch" if "libc++" in flavours else "cxx11-abi-mismatch"
            return Verdict(code, library=library, relative=name)
    return None


def of_other_toolchain(symbol: str, platform: Platform) -> bool:
    """Whether the name is not spelled as the compiler of that platform's torch would spell it."""
    if platform == "windows":
        by_msvc = re.search(_BY_MSVC, symbol.partition("(")[0]) or "__declspec" in symbol
        return not by_msvc and (symbol.startswith("_Z") or "::" in symbol)
    if platform == "macos" and _OUTSIDE_LIBCXX.search(demangle(symbol)):
        return True
    flavour = None if "__ndk1" in symbol else standard_library(symbol)
    return bool(flavour) and (flavour == "libc++") != (platform == "macos")


def is_packaged(path: str | None) -> bool:
    """setuptools links all of torch's libraries, so an installed package rarely lacks one."""
    folders = r"(?:-packages|\.egg|\.javacpp|\.djl\.ai|\.nuget)[/\\]|torch_extensions"
    return bool(re.search(folders, path or ""))
