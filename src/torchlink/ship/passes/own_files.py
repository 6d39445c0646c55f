"""Which modules must stay as they are, because code may read them by path."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator

KNOWS_ITS_PLACE = re.compile(
    rb"__file__|__path__|__spec__|(?<=[._])resources\b|import resources|get_data\("
)
"""A module without these cannot tell whether it came from a folder or from an archive."""
_LISTING = ("listdir", "scandir", "iterdir", "glob", "iglob", "rglob", "walk", "contents")
_LISTS = re.compile(rb"\b(%s)\(" % "|".join(_LISTING).encode())
_SPELLS_FILE = re.compile(rb"(\w*)\.py[\"']")
_RECURSES = re.compile(r"^(walk|rglob|recursive)$|\*\*")


def _parse(source: bytes) -> ast.Module | None:
    """None for what this Python cannot read, such as a template."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def searched_folders(path: str, source: bytes) -> Iterator[str]:
    """For a module that knows its place: the folders whose modules it may read as text.

    One that ends in `/` stands for all below it too. It would silently read a stub there.
    """
    here, is_listing = posixpath.dirname(path), _LISTS.search(source)
    if is_listing or b"" in _SPELLS_FILE.findall(source):  # as in `name + ".py"`
        yield here
    if not is_listing:
        return
    if not (module := _parse(source)):
        yield f"{here}/"
        return
    bodies = (node.body if isinstance(node, ast.ClassDef) else [node] for node in module.body)
    for statement in (statement for body in bodies for statement in body):
        words = set(_words(statement))
        knows_place = any(KNOWS_ITS_PLACE.match(word.encode(errors="replace")) for word in words)
        lists = not words.isdisjoint(_LISTING)
        if lists and knows_place and any(map(_RECURSES.search, words)):
            yield f"{here}/"
        if lists or knows_place:
            texts = (n.value for n in ast.walk(statement) if isinstance(n, ast.Constant))
            names = {part for t in texts if isinstance(t, str) for part in t.split("/")[:8]}
            for name in filter(str.isidentifier, names):
                yield from (f"{here}/{name}/", f"{posixpath.dirname(here)}/{name}/")


def named_files(source: bytes) -> set[str]:
    """For such a module: the names of the modules' files that it spells, and may open."""
    return {f"{stem.decode()}.py" for stem in _SPELLS_FILE.findall(source)}


def _words(statement: ast.stmt) -> Iterator[str]:
    """Its names, attributes, keywords and strings."""
    for node in ast.walk(statement):
        for field in ("id", "attr", "arg", "value"):
            if isinstance(word := getattr(node, field, None), str):
                yield word
