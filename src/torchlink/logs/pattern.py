"""The small language in which `wordings` describes messages.

A wording is a regular expression, matched without regard to case, with these additions:

- a blank stands for any white space or none, so that wrapping does no harm;
- `...` stands for up to 300 characters of anything;
- `<name:word>` fills the symptom's `name` with a piece of text of the shape `word`;
- `<name:before>`, at the start, fills it with the path that precedes the message.

A group named `said` is the part to quote, where the match begins long before the message.

It has no `|` outside brackets: its longest plain run is the phrase by which it is looked for.
A wording for any language has no such run, and begins with its phrases instead: `(?#ld:|bfd:)`.
"""

import functools
import re
from collections.abc import Iterator

from torchlink.logs.phrases import TOKEN

LONGEST_SYMBOL = 8192

_QUOTE = r"""(?:\\?[`'"])"""
_INSIDE = rf"""[^`'"\n]{{1,{LONGEST_SYMBOL}}}+"""
_SHAPES = {
    "word": (rf"{_QUOTE}?", rf"[\w.+@$?*/~-]{{1,{LONGEST_SYMBOL}}}+", rf"{_QUOTE}?"),
    "path": (rf"{_QUOTE}?", r"""(?:[A-Z]:(?=[\\/]))?[^\s`'",;:()]{1,1024}+""", rf"{_QUOTE}?"),
    "quoted": (
        rf"\s{{0,40}}+{_QUOTE}",
        rf"{_INSIDE}(?:(?:\n(?:(?!undefined|: )[^`'\"\n]){{1,400}}+){{1,80}}(?=['\"]))?",
        rf"{_QUOTE}?",
    ),
    "line": ("", rf"[^\n]{{1,{LONGEST_SYMBOL}}}+", ""),
    "operator": (rf"{_QUOTE}?", r"\w{1,200}::\w{1,200}(?:\.\w{1,200})?", rf"{_QUOTE}?"),
    "version": (r"[v(]?", r"\d{1,6}(?:(?:[.+]|, (?=\d))?\w){0,40}", r"\)?"),
}
_SLOT = re.compile(r"(?<!\?P)<(\w+):(\w+)>")
_PATH_START = re.compile(r"""(?<![^\s'"(=])[^\s'"(=]{0,200}[/\\]""")


@functools.cache
def _compiled(wording: str) -> re.Pattern[str]:
    def expand(token: str) -> str:
        if slot := _SLOT.fullmatch(token):
            if slot[2] == "before":
                return ""
            opening, body, closing = _SHAPES[slot[2]]
            return f"{opening}(?P<{slot[1]}>{body}){closing}"
        return {" ": r"\s{0,40}+", "...": r"[\s\S]{0,300}?"}.get(token, token)

    tokens = re.findall(TOKEN, re.sub(r"^\(\?#[^)]*\)", "", wording))
    return re.compile("".join(map(expand, tokens)), re.IGNORECASE)


def matches(wording: str, text: str) -> Iterator[tuple[int, int, dict[str, str]]]:
    """Where the wording occurs, and the fields that it fills there."""
    leading = re.search(r"<(\w+):before>", wording)
    for match in _compiled(wording).finditer(text):
        fields = {key: _one_line(value) for key, value in match.groupdict().items() if value}
        if leading:
            fields[leading[1]] = _path_before(text[max(match.start() - 1024, 0) : match.start()])
        yield match.start(), match.end(), fields


def _one_line(value: str) -> str:
    """A break between two words of C++ was a blank; any other was made in the middle of a name."""
    value = re.sub(
        r"(?<=[,*&])\n(?![),*&])|\n(?=(?:const|int|long|char|class|struct|__cdecl)\b)", " ", value
    )
    return value.replace("\n", "").strip().rstrip(".\\")


def _path_before(text: str) -> str:
    """The path, blanks and all, at the end of `text`."""
    field = text.rstrip("\n :'\"").rpartition("\n")[2].rpartition(": ")[2]
    field = re.split(r"""['"`]|dlopen\(|\.so - (?=/)""", field)[-1]
    start = _PATH_START.search(field)
    return field[start.start() :] if start else field.rpartition(" ")[2]
