"""The compile and link commands in a log, reduced to what decides whether torch fits."""

import functools
import itertools
import re
from collections.abc import Iterator

from torchlink.base.text import file_name
from torchlink.libtorch.headers import DRAFT_STANDARDS
from torchlink.libtorch.names import stem
from torchlink.logs.facts import Command

_TOOLS = r"(?:[cg]\+\+|g?cc|clang(?:\+\+|-cl)?|nvcc|icpx|cl|link|lld-link|ld(?:\.\w+)?)"
_TOOL = re.compile(rf"""(?:^|[ /\\"-])({_TOOLS}(?:-\d+)?)(?:\.exe)?"? +(?=[-/@"\w.])""", re.I)
_WORD = re.compile(r"""(?:[^\s"']+|"[^"]*"|'[^']*')+""")
_LIBRARY = re.compile(r"\.(?:so(?:\.\d+)*|a|dylib|lib)$", re.I)
_OBJECT = re.compile(r"\.(?:o|obj|c|cc|cpp|cxx|cu)$")
_TORCH_ROOT = re.compile(r"(.*(?:^|/)(?:lib)?torch[^/]*)/(?:include|lib)(?:/|$)", re.I)
_SETTINGS = {
    "string ABI": r"[-/]D_GLIBCXX_USE_CXX11_ABI=(\d)",
    "C++ standard": r"(?:--?std=|[-/]std:)(?:c|gnu)\+\+(\w+)",
    "standard library": r"-stdlib=(.+)",
    "C runtime": r"[-/](M[DT]d?)",
    "architecture": r"(?:-m(?=32|64)|--target=|[-/](?i:machine):)(.+)",
    "NOMINMAX": r"[-/]D(NOMINMAX)",
    "QT_NO_KEYWORDS": r"[-/]D(QT_NO_KEYWORDS)",
    "forced symbol": r"[-/](?:INCLUDE|include):(.+)",
}
_SETTING = re.compile("|".join(f"(?:{pattern})" for pattern in _SETTINGS.values()))
_SWITCHES = {
    "--no-as-needed": ("needed", True),
    "--as-needed": ("needed", False),
    "--pop-state": ("needed", False),
    "--whole-archive": ("whole", True),
    "--no-whole-archive": ("whole", False),
    "-all_load": ("whole", True),
}


def commands(text: str) -> tuple[Command, ...]:
    """Each different command, in order."""
    read = (_command(line) for line in dict.fromkeys(text.replace("\\\n", " ").split("\n")))
    return tuple(dict.fromkeys(filter(None, read)))


@functools.lru_cache(maxsize=1024)
def torch_root(path: str) -> str | None:
    """The torch package or libtorch folder whose `lib` or `include` holds this path."""
    match = _TORCH_ROOT.match(re.sub(r"[\\/]+", "/", path[:1024]))
    return match[1] if match else None


def _command(line: str) -> Command | None:
    tool = _TOOL.search(line, 0, 1024)
    words = list(_words(line[tool.end() :])) if tool else []
    if not tool or not any(
        re.match(r"-[co]$|[-/](?:c$|Fo|Fe|OUT:|out:)|-[lIL]\S", w) for w in words
    ):
        return None
    libraries, kept = _libraries(words)
    objects = [index for index, word in enumerate(words) if _OBJECT.search(word)]
    paths = (re.sub(r"^(?:-isystem|[-/][IL](?=\W|\w:)|[-/](?i:libpath):)", "", w) for w in words)
    settings = {}
    for match in filter(None, map(_SETTING.fullmatch, words)):
        settings[list(_SETTINGS)[(match.lastindex or 1) - 1]] = match[match.lastindex or 1]
    if standard := settings.get("C++ standard"):
        settings["C++ standard"] = DRAFT_STANDARDS.get(standard, standard)
    if not re.search("cl$|link", tool[1], re.I):
        settings.pop("C runtime", None)  # GCC's -MD and -MT write dependency files
    outputs = [after for before, after in itertools.pairwise(words) if before == "-o"]
    return Command(
        compiler=tool[1].lower(),
        links=not {"-c", "/c", "-E"} & set(words),
        libraries=tuple(libraries),
        early=len(_libraries(words[: objects[-1]])[0]) if objects else 0,
        kept=frozenset(kept),
        grouped=bool({"--start-group", "-("} & set(words)),
        torch_roots=tuple(dict.fromkeys(filter(None, map(torch_root, paths)))),
        settings=tuple(settings.items()),
        output=outputs[-1] if outputs else None,
    )


def _words(arguments: str) -> Iterator[str]:
    """The arguments without quotes, those of `-Wl,` taken apart, and run paths left out."""
    for word in _WORD.findall(arguments):
        word = word.replace('"', "").replace("'", "")
        if not word.startswith("-Wl,"):
            yield word
        elif "-rpath" not in word and "-soname" not in word:
            yield from word.split(",")[1:]


def _libraries(words: list[str]) -> tuple[list[str], set[str]]:
    libraries, kept = [], set()
    state = {"needed": False, "whole": False}
    for previous, word in zip(["", *words], words, strict=False):
        if word in _SWITCHES:
            state.update([_SWITCHES[word]])
            continue
        whole = word.upper().startswith(("/WHOLEARCHIVE:", "-WHOLEARCHIVE:"))
        name = word.partition(":")[2] if whole else word
        if re.fullmatch(r"-l:?[\w.+-]+", word):
            name = word[2:].lstrip(":")
        elif previous == "-o" or not _LIBRARY.search(name) or re.match(r"-|/[A-Za-z]{3,}:", name):
            continue
        libraries.append(name)
        if whole or previous == "-force_load" or any(state.values()):
            kept.add(stem(file_name(name)))
    return libraries, kept
