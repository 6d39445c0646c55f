"""The user's own link command, for GCC or Clang: its inputs, and the same link with other words."""

import os
import shlex
from collections.abc import Iterator, Sequence

from torchlink.base.errors import FileError, TorchlinkError
from torchlink.formats.files import kind_of, map_file, read_binary
from torchlink.formats.objects.reader import is_object
from torchlink.libtorch import names

ARCHIVE_OPTION = "--torchlink-archive="
"""How `torchlink_link_static` names its `ARCHIVES`, whose paths only the link command knows."""

_WITH_VALUE = frozenset({
    "-o", "-L", "-l", "-u", "--undefined", "-h", "-soname", "--soname", "-rpath", "--rpath",
    "-rpath-link", "--rpath-link", "-R", "-T", "-Map", "-plugin", "-z", "-e", "--version-script",
    "-version-script", "--exclude-libs", "--dependency-file",
})  # fmt: skip
_JOINED = ("-L", "-l")
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu", ".f", ".f90", ".F90")
_MOST_NESTED = 20


class LinkCommand:
    """The shared libtorch is taken out of it, however it is spelled."""

    def __init__(self, command: Sequence[str]) -> None:
        self.objects: list[str] = []
        self.archives: list[str] = []
        """Those from which the linker takes what is referred to."""
        self.whole_archives: list[str] = []
        self.named_archives: list[str] = []
        """Those of `ARCHIVE_OPTION`."""
        self.shared: list[str] = []
        """The shared libraries other than torch's, as far as the command says where they are."""
        self.torch: list[str] = []
        """torch's libraries, which were taken out: paths, or names such as `libc10.so`."""
        self._words: list[str] = []
        self._first_library: int | None = None
        words = list(_expanded(command))
        self._options = [(name, value) for _, name, value in _options(words) if name]
        self._read(words)
        if not self.values("-o"):
            raise TorchlinkError("`--link` takes a whole link command, with its `-o FILE`")
        self.output = self.values("-o")[-1]
        self.is_library = bool(self.values("-shared", "--shared"))
        self.is_fully_static = bool(self.values("-static", "--static", "-static-pie"))
        self.undefined = self.values("-u", "--undefined")

    def values(self, *options: str) -> list[str]:
        """One for each use of these options, the compiler's or the linker's."""
        return [value for name, value in self._options if name in options]

    def words(self, objects: Sequence[str], last: Sequence[str], output: str = "") -> list[str]:
        """The command with more `objects`, which precede its libraries, and with `last` words."""
        at = len(self._words) if self._first_library is None else self._first_library
        line = [*self._words[:at], *objects, *self._words[at:], *last]
        if not any("++" in os.path.basename(word) for word in self._driver()):
            line += ["-lstdc++", "-lm"]
        return [*line, "-o", output or self.output]

    def _driver(self) -> Iterator[str]:
        """The compiler, after any launcher such as `ccache`."""
        for word in self._words:
            if word.startswith("-") or word in self.objects:
                return
            yield word

    def _read(self, words: Sequence[str]) -> None:
        states = [{"whole": False, "static": False}]
        dropped: set[tuple[int, int]] = set()
        first_library = len(words)
        for places, option, value in _options(words):
            if option in ("--whole-archive", "--no-whole-archive"):
                states[-1]["whole"] = option == "--whole-archive"
            elif option in ("-Bstatic", "-Bdynamic"):
                states[-1]["static"] = option == "-Bstatic"
            elif option == "--push-state":
                states.append(states[-1].copy())
            elif option == "--pop-state" and states[1:]:
                states.pop()
            elif option == ARCHIVE_OPTION[:-1]:
                self.named_archives.append(value)
                dropped.update(places)
            elif option == "-o":
                dropped.update(places)
            elif option in ("", "-l") and places[0][0] > 0:
                path = self._find(value, states[-1]["static"]) if option else value
                if _is_torchs(path):
                    self.torch.append(path)
                    dropped.update(places)
                elif self._add(path, states[-1]["whole"]):
                    first_library = min(first_library, places[0][0])
        for number, word in enumerate(words):
            if number == first_library:
                self._first_library = len(self._words)
            parts = [p for index, p in enumerate(_parts(word)) if (number, index) not in dropped]
            if parts:
                self._words.append(",".join(["-Wl", *parts]) if _is_list(word) else word)

    def _find(self, name: str, is_static: bool) -> str:
        """What `-lNAME` means in the command's own folders; else just the shared library's name."""
        files = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
        usable = files[-1:] if is_static or self.values("-static") else files
        paths = (os.path.join(folder, file) for folder in self.values("-L") for file in usable)
        return next(filter(os.path.isfile, paths), files[0])

    def _add(self, path: str, is_whole: bool) -> bool:
        """Returns whether it is a library."""
        if path.endswith(_SOURCES):
            raise FileError(path, "is not an object file or a static library; compile with `-c`")
        if not os.path.isfile(path) or not os.path.getsize(path):
            return path.startswith("lib")
        data = map_file(path)
        kind = read_binary(path).kind if kind_of(data) == "elf" else kind_of(data)
        if kind == "archive":
            found = self.whole_archives if is_whole else self.archives
        elif kind == "library":
            found = self.shared
        elif kind != "program" and is_object(data[:64]):
            found = self.objects
        else:
            return False  # a linker script, or the compiler after its launcher
        if path not in found:
            found.append(path)
        return found is not self.objects


def _is_torchs(path: str) -> bool:
    """`${TORCH_LIBRARIES}` may also name `libkineto.a`, whose code `libtorch_cpu.so` holds."""
    folder, name = os.path.split(path)
    if name == "libkineto.a":
        return os.path.isfile(os.path.join(folder, "libtorch_cpu.so"))
    is_shared = name.startswith("lib") and ".so" in name and not name.endswith(".o")
    return is_shared and names.is_torch(name)


def _expanded(words: Sequence[str], depth: int = 0) -> Iterator[str]:
    """With the words of each response file in its place."""
    for word in words:
        if not (word.startswith("@") and os.path.isfile(path := word[1:])):
            yield word
            continue
        if depth > _MOST_NESTED:
            raise FileError(path, "the response file includes itself")
        try:
            with open(path, encoding="utf-8", errors="surrogateescape") as file:
                inner = shlex.split(file.read())
        except ValueError as error:
            raise FileError(path, f"cannot be split into words: {error}") from error
        yield from _expanded(inner, depth + 1)


def _is_list(word: str) -> bool:
    return word.startswith("-Wl,")


def _parts(word: str) -> list[str]:
    return word.split(",")[1:] if _is_list(word) else [word]


def _options(words: Sequence[str]) -> Iterator[tuple[list[tuple[int, int]], str, str]]:
    """Each option with its value, or "" with a file. Places count words, and parts of `-Wl,`."""
    parts = (((n, i), part) for n, word in enumerate(words) for i, part in enumerate(_parts(word)))

    def take(places: list[tuple[int, int]]) -> str | None:
        for place, part in parts:
            places.append(place)
            if part != "-Xlinker":
                return part
        return None

    while True:
        places: list[tuple[int, int]] = []
        if (part := take(places)) is None:
            return
        if part in _WITH_VALUE:
            yield places, part, take(places) or ""
        elif part.startswith(_JOINED):
            yield places, part[:2], part[2:]
        elif part.startswith("-"):
            yield places, *part.partition("=")[::2]
        else:
            yield places, "", part
