"""Undoing what terminals, CI systems, notebooks and forums do to a message."""

import functools
import re
from collections.abc import Callable

from torchlink.formats.text import CODE_PAGES
from torchlink.logs.levels import Levels
from torchlink.logs.unwrap import Line, unwrap

_COLOUR = re.compile(r"\x1b(?:\[[\d;:?]{0,40}[A-Za-z]|\][^\a\x1b\n]{0,2000}(?:\a|\x1b\\))")
_PASTED_COLOUR = re.compile(
    r"(?:\\(?:u001[bB]|x1[bB]|033|e)|\^\[|[\ufffd\u241b\u2190])\[[\d;]{0,40}[mK]"
    r"|\[(?:\d{1,2}(?:;\d{1,3}){0,5}m|m(?=\[K))(?:\[K)?"
)
"""The escape character spelled out, replaced or lost."""
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|apos|nbsp|#\d{2,4}|#x\w\w);")
_JSON_START = re.compile(r"""\[?\{ ?"[\w@.$ -]{1,60}": ?|^\["|(?<=["\]}],)"\w{1,60}":""")
_JSON_ITEM = re.compile(r' +(?:"[\w@./-]{1,60}": )?"(?:[^"\\]|\\.)*+",?')
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"(:?)')
_JSON_LEVEL = re.compile(r'"(?:[\w.]{0,9}level|levelname|severity)": ?"([A-Za-z]{3,11})"')
_MARKDOWN_ESCAPE = re.compile(r"\\([!-/:-@[-`{-~])")
_RELATIVE_PATH = re.compile(r"(?<![\w/\\.-])[\w.-]{1,100}\\_[\w\\.-]{0,200}\.(?:py[cd]?|dll)\b")
"""`torch\\_ops.py`, which may be a file in a folder or an escaped `torch_ops.py`."""
_ESCAPE = re.compile(r"""(?:\\x[0-9a-f]{2})+|\\[\\nrt'"]""")
_ESCAPED_BREAK = re.compile(r"""\\n(?:[\s'"/\\A-Z]|$|\w+: )|\bb['"]""")
_EMPHASIS = re.compile(r"""(?<![\w*>])\*\*(?=[\w/`'"])([^\n*]{1,2000})\*\*""")
_LINK = re.compile(r"\[([^\[\]\n]{1,1024})\]\((?:https?|file|vscode[\w-]*):[^\s()]{1,2048}\)")
_PLAIN = {
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"'),
    **dict.fromkeys("\u00a0\u202f\u3000\t", " "),
    **dict.fromkeys(["\ufeff", "\u200b", "\0", "**"], ""),
    "\uff1a": ": ",
}
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_PREFIXES = (
    rf"(?:[\w ()/,.-]{{1,120}} (?=\d{{4}}-\d\d-\d\dT))?(?:\d{{4}}[-/]\d\d[-/]\d\d[T ])?{_CLOCK}:?",
    rf"[A-Z][a-z]{{2}} [ \d]\d {_CLOCK}(?: [\w.-]+ [\w.\[\]-]+:)?",  # syslog, CircleCI
    r"\[(?!WinError)[\w :.,+/=-]{1,48}\]:?(?= |$)",  # [build], [rank0]:, [12:00:01]
    r"\(\w[\w .]{0,30}pid=\d+[^)\n]{0,30}\)",  # Ray, vLLM
    r"#\d+ \d+\.\d+|\d+\.\d{1,3}(?= )",  # Docker
    r"[\w.-]{1,40} +\|(?= )",  # Docker Compose
    r"\d{1,3}>|##\[\w+\]|E(?=  )|#(?= )|remote:|cargo:warning=|= note:|npm (?:ERR!|error)",
    r"[>|\u2502]",  # quotations and boxes
)
_PREFIX = re.compile(rf"(?: {{0,12}}(?:{'|'.join(_PREFIXES)}) ?){{0,6}}")


def without_colour(text: str) -> str:
    """The text without terminal escapes."""
    return _COLOUR.sub("", text)


def clean(text: str, is_cut: Callable[[str, str], bool]) -> tuple[str, Levels]:
    """The lines as the tools printed them, less their indentation; and the levels that they had.

    `is_cut` says whether a known message runs from the end of one line into the next.
    """
    text = text.replace("\r\n", "\n")
    if '":' in text or '["' in text:
        text = "\n".join(map(_from_json, text.split("\n")))
    if "\\_" in text:
        text = "\n\n".join(map(_from_markdown, text.split("\n\n")))
    if not text.isascii():
        for garbled, plain in _garbled().items():
            text = text.replace(garbled, plain)
    if "\\n" in text:
        text = "\n".join(map(_from_repr, text.split("\n")))
    text = _LINK.sub(r"\1", text)
    text = _EMPHASIS.sub(r"\1", text)
    text = re.sub(r"\r\n?", "\n", without_colour(text))
    if re.search(r"\[(?:0{0,2}|39)m", text):
        text = _PASTED_COLOUR.sub("", text)
    text = _ENTITY.sub(_from_entity, text)
    lines = [_line(line) for line in text.split("\n")]
    return unwrap(lines, is_cut), Levels(line[:2] for line in lines)


def _from_entity(entity: re.Match[str]) -> str:
    import html

    return html.unescape(entity[0])


def _from_json(line: str, depth: int = 0) -> str:
    """The sentences in a line of JSON, however deep. The line may be a part of a document."""
    start = _JSON_ITEM.fullmatch(line) or _JSON_START.search(line) if '"' in line else None
    if not start or depth > 3:
        return line
    import json

    before, after = line[: start.start()], line[line.rfind('"') :].rpartition("}")[2]
    texts = [] if _PREFIX.fullmatch(before) else [before]
    level = _JSON_LEVEL.search(line)
    mark = f"[{level[1]}] " if level else ""
    for string in _JSON_STRING.finditer(line, start.start()):
        if not string[1] and (" " in string[0] or "\\n" in string[0]):
            try:
                value = json.loads(string[0], strict=False).removesuffix("\n")
            except ValueError:
                value = string[0][1:-1]
            texts += [mark + _from_json(part, depth + 1) for part in value.split("\n")]
    return "\n".join([*texts, after] if after.startswith(" ") else texts)


def _from_markdown(paragraph: str) -> str:
    """Without Markdown's backslashes. Those of a Windows path stand before letters too.

    What escapes an underscore within a word escapes them all, so a bare one shows a path as well.
    """
    is_verbatim = bool(re.search(r"[_\\]", _MARKDOWN_ESCAPE.sub("", paragraph)))

    def plain(line: str) -> str:
        has_path = (
            "\\" in _MARKDOWN_ESCAPE.sub("", line)
            or re.search(r"\b[A-Z]:\\_", line)
            or (is_verbatim and _RELATIVE_PATH.search(line))
        )
        return line if has_path else _MARKDOWN_ESCAPE.sub(r"\1", line)

    return "\n".join(plain(line) if "\\" in line else line for line in paragraph.split("\n"))


@functools.cache
def _garbled() -> dict[str, str]:
    """The punctuation of messages, as it looks where UTF-8 was shown in a code page."""
    return {
        fancy.encode().decode(page, "replace"): plain
        for fancy, plain in _PLAIN.items()
        for page in CODE_PAGES
        if not fancy.isascii()
    }


def _from_repr(line: str) -> str:
    """The output of a command, where Python printed it as `bytes` or as a quoted string.

    A Windows path may have `\\n` in it too, but then its other backslashes are not escapes.
    """
    if "\\n" not in line or not _ESCAPED_BREAK.search(line):
        return line
    if "\\" in _ESCAPE.sub("", line) or re.search(r"(?<![\w\\.])[A-Z]:\\[^\\]", line):
        return line
    plain = _ESCAPE.sub(
        lambda found: (
            found[0].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
        ),
        line,
    )
    return re.sub(r"""\bb['"]""", "\n", plain, count=1)


def _line(printed: str) -> Line:
    plain = printed
    if not (plain.isascii() and plain.isprintable()) or plain.startswith("**"):
        for fancy, simple in _PLAIN.items():
            plain = plain.replace(fancy, simple)
    prefix = _PREFIX.match(plain)
    end = prefix.end() if prefix else 0
    return Line(plain[:end], plain[end:].rstrip("\u2502"), len(printed))
