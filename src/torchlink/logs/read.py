"""From a log's text to its facts, symptoms and clues."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from torchlink.base.errors import TorchlinkError
from torchlink.formats.symbols import demangle
from torchlink.libtorch.known.table import known_packages
from torchlink.loader.facts import (
    ExecutableStack,
    LoadFact,
    MissingLibrary,
    MissingSymbol,
    MissingVersion,
    UnusableLibrary,
    WrongArchitecture,
)
from torchlink.logs.clean import clean
from torchlink.logs.clues import clues
from torchlink.logs.facts import Clues, Log, MissingOperator, Symptom
from torchlink.logs.harmless import SUCCESS, is_harmless, is_warning
from torchlink.logs.levels import Levels
from torchlink.logs.pattern import matches
from torchlink.logs.phrases import Phrases, phrases, squeezed
from torchlink.logs.sift import sift
from torchlink.logs.wordings.any_language import is_for_translations, may_be_translated
from torchlink.packages.distributions import package_of

MOST_MATCHES = 5000
"""How many occurrences of one wording are read."""

LONGEST_EXCERPT = 3000
"""A text up to this many characters may be a title, or a few lines that someone picked."""

_VERSIONED = {"GLIBC": "libc", "GLIBCXX": "libstdc++", "CXXABI": "libstdc++", "GCC": "libgcc_s"}
"""Whose symbol version it is, where a message does not say. The rest are OpenMP's."""
_QUOTE_WIDTH = 160
_CONTEXT = (
    *(b"-ltorch", b"libtorch_cpu.", b"torch_cpu.lib", b"pytorchversion:", b"cxx11_abi="),
    *(b"collect2", b"importerror:", b"oserror:", b"|#include"),
)
"""Passages of a long log that tell of the build, or stand beside an error in any language."""


class Wordings(NamedTuple):
    """What to look for, by kind of message."""

    whole: Mapping[str, Iterable[str]]
    excerpts: Mapping[str, Iterable[str]]


def read_log(pieces: Iterable[str], known: Wordings) -> Log:
    """Read a log of any length, given in pieces."""
    return read_clean(*clean_log(pieces, known), known)


def clean_log(pieces: Iterable[str], known: Wordings) -> tuple[str, Levels]:
    """The part of a log that may matter, without its decorations."""
    every = (p for wordings in known.whole.values() for w in wordings for p in phrases(w))
    wanted = {phrase for phrase in every if len(phrase) > 4}  # shorter ones are on every line
    text = sift(pieces, {*wanted, *_CONTEXT})
    if not text.strip():
        raise TorchlinkError("the log is empty; errors go to standard error, so pipe with `2>&1`")
    return clean(text, functools.partial(_spans, wanted))


def read_clean(text: str, levels: Levels, known: Wordings) -> Log:
    """Read what `clean_log` gave."""
    short = len(text) <= LONGEST_EXCERPT and not SUCCESS.search(text)
    return _read(text, known.whole, clues(text), levels)._replace(excerpt=text if short else "")


def read_excerpt(log: Log, known: Wordings) -> Log:
    """Read a short text again, for pieces and paraphrases of messages."""
    return _read(log.excerpt, known.excerpts, log.clues._replace(retold=True), log.levels)


def _read(text: str, table: Mapping[str, Iterable[str]], hints: Clues, levels: Levels) -> Log:
    facts: dict[tuple[type, str, str | None], LoadFact] = {}
    operators: dict[MissingOperator, None] = {}
    symptoms: dict[tuple[str, str, str], Symptom] = {}
    failed: set[object] = set()
    for kind, start, end, fields in _found(text, table):
        if is_harmless(kind, text, start, end, levels):
            continue
        name = fields.get("name", "")
        if kind == "library-link":
            kind = _link_input(name)
        if kind == "symbol-link":
            fields["file"] = _linked_file(
                fields.get("file", ""), text[max(start - 2048, 0) : start]
            )
        read: LoadFact | Symptom | None = None
        if kind == "operator":
            operators[_operator(fields, text[start:end])] = None
        elif fact := _fact(kind, fields, apple=hints.platform == "macos"):
            read = facts.setdefault((type(fact), fact[0], None), fact)
            packages = [package_of(getattr(f, "needed_by", None) or "") for f in (read, fact)]
            if all(packages) and packages[0] != packages[1]:  # each needs a cure of its own
                read = facts.setdefault((type(fact), fact[0], packages[1]), fact)
        elif kind:
            if (key := (kind, name, fields.get("other", ""))) not in symptoms:
                quote = fields.get("said") or _quote(text, start, end)
                symptoms[key] = Symptom(kind, quote, *key[1:], fields.get("file", ""))
            read = symptoms[key]
        if not is_warning(text, start, end, levels):
            failed.add(read)
    shown: list[LoadFact | Symptom] = [*facts.values(), *symptoms.values()]
    warned = frozenset(item for item in shown if item not in failed)
    found = tuple(facts.values()), tuple(operators), tuple(symptoms.values())
    return Log(*found, hints, "", warned, levels)


def _spans(known: set[bytes], end: str, start: str) -> bool:
    """Whether one of the phrases begins in one line and ends in the next."""
    first, second = squeezed(end), squeezed(start)
    return any(p in first[1 - len(p) :] + second[: len(p) - 1] for p in known)


def _link_input(name: str) -> str:
    """The kind of symptom that an input is, when the linker cannot open it."""
    if "NOTFOUND" in name:
        return "placeholder"
    if re.search(r"python\d+_d\.lib", name):
        return "debug-python"
    is_library = re.search(r"\.(?:so|a|lib|dylib|tbd)\b", name) or not re.search(r"\.[a-z]+$", name)
    return "library-link" if is_library else ""


def _linked_file(named: str, before: str) -> str:
    """The library or archive member that holds a reference. GNU ld names it a line earlier."""
    if re.search(r"\.so(?:\.\d+)*$|\.a\(.*\)$", named):
        return named
    holder = before.lower().rfind(": in function")
    member = re.search(
        r"[^\s:]{1,400}\.a\([^()\s]+\)$", before[max(holder - 500, 0) : max(holder, 0)]
    )
    return member[0] if member else ""


def _operator(fields: dict[str, str], message: str) -> MissingOperator:
    name, namespace = fields.get("name", ""), fields.get("other", "")
    if re.search(r"torch\.classes\.|\bclass '", message):
        return MissingOperator(f"__torch__.torch.classes.{namespace}.{name}")
    if message.startswith("'_OpN") and not namespace:
        namespace = "NAMESPACE"  # an old torch leaves it out
    if not name:
        # A package's own message, which stands for the operator that it misses.
        missed = (row.missed_operator for row in known_packages().values())
        return MissingOperator(next(filter(None, missed)))
    return MissingOperator(name if "::" in name else f"{namespace or 'aten'}::{name}")


def _found(
    text: str, table: Mapping[str, Iterable[str]]
) -> Iterator[tuple[str, int, int, dict[str, str]]]:
    """Every match, in the order of the table. Only wordings whose phrase is there are compiled."""
    every = {phrase for wordings in table.values() for w in wordings for phrase in phrases(w)}
    present = Phrases(every).found_in(squeezed(text))
    english = not may_be_translated(text)
    read: dict[str, bytearray] = {}
    for kind, wordings in table.items():
        for wording in (w for w in wordings if phrases(w) & present):
            if english and is_for_translations(wording):
                continue
            for start, end, fields in itertools.islice(matches(wording, text), MOST_MATCHES):
                # One message about a symbol, say, may fit several wordings for symbols.
                subject = kind.partition("-")[0]
                if subject not in read:
                    read[subject] = bytearray(len(text))
                if not read[subject][end - 1]:
                    read[subject][start:end] = b"\1" * (end - start)
                    yield kind, start, end, fields


def _quote(text: str, start: int, end: int) -> str:
    """The message on one line, from the start of its clause to the end of its line."""
    clause = re.split(r"\n|: ", text[max(start - 60, 0) : start])
    start -= len(clause[-1]) if len(clause) > 1 or start <= 60 else 0
    shown = text[start : start + _QUOTE_WIDTH + 1]
    line = " ".join((shown[: end - start] + shown[end - start :].partition("\n")[0]).split())
    whole = len(shown) <= _QUOTE_WIDTH or "\n" in shown[end - start :]
    line = line.removeprefix(": ")
    return line if whole else f"{line.rpartition(' ')[0]} ..."


def _fact(kind: str, fields: dict[str, str], apple: bool) -> LoadFact | None:
    """The fact that a load of the files would have given as well, if there is one."""
    name, other, file = fields.get("name", ""), fields.get("other"), fields.get("file") or None
    if file and (file.endswith("/") or file == name):
        file = None  # a line break cut the path, or the message names the library twice
    match kind.split("-"):
        case ["symbol", tool] if tool != "unnamed":
            return _missing_symbol(tool, fields, apple)
        case ["library", "link" | "load" | "call" as stage]:
            return MissingLibrary(name, file, stage=stage)
        case ["version"]:
            return MissingVersion(
                name, other or _VERSIONED.get(name.partition("_")[0], "libgomp"), file
            )
        case ["architecture"]:
            return WrongArchitecture(name, _machine(other or ""))
        case ["unusable"]:
            return UnusableLibrary(name, other or "")
        case ["executable", "stack"]:
            return ExecutableStack(name)
    return None


def _machine(printed: str) -> str | None:
    """A CPU, named as `Binary.machine` names it."""
    signs = {"x86_64": "x86_64|x64|amd64", "aarch64": "arm64|aarch64", "x86": "x86|i386"}
    return next((cpu for cpu, sign in signs.items() if re.search(sign, printed, re.I)), None)


def _missing_symbol(tool: str, fields: dict[str, str], apple: bool) -> MissingSymbol:
    """The symbol as a binary's import table has it, without what each tool adds."""
    name = (fields.get("name") or fields.get("cut") or fields.get("plain", "")).removeprefix(
        "__imp_"
    )
    name = re.sub(r" ?:: ?", "::", unicodedata.normalize("NFKC", name))  # as translators leave it
    if re.search(r"\b(?:STD|C10)::", name):  # they change the case too
        name = re.sub(r"\b(?:STD::\w+|C10::|AT::|Torch::)", lambda m: m[0].lower(), name)
        name = name.replace(" (", "(", 1)
    if "::" not in name:
        name = name.removeprefix("__declspec(dllimport) ")  # lld-link puts it before a C name too
    if re.match(r"Z(?:T[VIST])?N?K?\d", name):  # Markdown took its underscores for emphasis
        name = f"_{name}_" if demangle(f"_{name}") == f"_{name}" else f"_{name}"
    if not name.startswith("?"):
        name, _, version = name.replace("@@", "@").partition("@")
        fields = {"version": version, **fields}
    if (apple or tool in ("apple", "dyld")) and "::" not in name and not name.startswith("_Z"):
        name = name.removeprefix("_")
    file = fields.get("file", "")
    user = file if re.search(r"\.\w|[/\\]", file) else None
    linking = tool in ("link", "apple") or ("::" in name and not user)
    stage: Literal["link", "load"] = "link" if linking else "load"
    return MissingSymbol(name, user, fields.get("other"), fields.get("version") or None, stage)
