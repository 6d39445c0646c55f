"""Joining the lines that a console or a mail program broke.

A line counts as wrapped when several are equally long, when the longest has a console's width, or
when a known message, path, quoted word or mangled name runs across the break.
"""

import itertools
import re
from collections.abc import Callable
from typing import NamedTuple

from torchlink.formats.symbols import demangle

_NEW_MESSAGE = re.compile(
    r"$|\s\s|Traceback|g?make\b|ninja|collect2|\w+(?:Error|Exception):|```|\[ *\d+[%/]"
    r"|[\w/-]{0,60}(?:[cg]\+\+|gcc|nvcc) -|referenced by |compilation terminated"
    r"|(?:/\S{1,200}[/-])?ld(?:\.\w+)?\s?: |\S{1,200}:\(\.\w"
)
_PROMPT = re.compile(
    r"(?:\([\w.-]{1,60}\) )?(?:[$%] |\[?[\w.-]{1,40}@[\w.-]{1,64}[: ][^\n$#%]{0,200}[$#%] "
    r"|(?:ba|z)?sh-[\d.]{1,8}[$#] |(?:PS )?[A-Z]:\\[^\n<>:]{0,200}>)|>>> (?:import|from) "
)
"""What the user typed next: in sh, cmd, PowerShell or Python."""
_MANGLED = re.compile(
    r"(?:(?<![\w$?@])(?:_?_(?:Z|(?=\nZ))|(?<=[ (])\?)|(?<=__imp_)\?)[\w$?@]*(?:\n *[\w$?@]+){1,40}"
)
_AT_HYPHEN = re.compile(r"\n(?<=\w-\n)(?=\w)")
_WORD = re.compile(r" *[A-Za-z][a-z]{2,}\d?")

_ENDED = re.compile(r"""(?: directory| found| [a-z]{3,20}\.|\)['"]|[^\0-~])$""")
"""A line that ends so is whole, though it happens to be as long as a console is wide."""
_IN_PATH = re.compile(r"/[\w.+-]*\n(?:[\w/.+-]*(?:\.\w+|so):|\w+/[\w/.+-]+$)")
_IN_QUOTES = re.compile(r""" ["'`][\w./:-]*\n[\w./:-]+["']""")

_MOST_ASKED = 20
_NARROWEST = 40
_CONSOLE_WIDTHS = frozenset({64, 72, 76, 78, 79, 99, 119, 132, *range(_NARROWEST, 241, 10)})


class Line(NamedTuple):
    """One line of a log."""

    prefix: str
    """What a CI system or a quotation put before it."""
    text: str
    width: int
    """As it was printed, the prefix included."""


def unwrap(lines: list[Line], is_cut: Callable[[str, str], bool]) -> str:
    """The text without prefixes and indentation, each message on one line again."""
    # A prefix may have been added before the lines were cut, or after.
    cut = _cut(lines, [line.width for line in lines], is_cut)
    if any(line.prefix for line in lines):
        cut |= _cut(lines, [len(line.text) for line in lines], is_cut)
    parts = []
    for number, line in enumerate(lines):
        before = lines[number - 1]
        if number - 1 not in cut or _starts_afresh(line, before):
            parts.append("\n" + line.text.lstrip())
        else:
            # What looks like a prefix may be the text itself, as in `> >`; then only one has it.
            parts += [" "] * bool(re.match(r"const[&*]", line.text) and before.text[-1:].isalnum())
            parts.append(line.text if before.prefix else line.prefix + line.text)
    text = "\n".join(map(str.rstrip, "".join(parts).split("\n")))
    text = _AT_HYPHEN.sub("", text)
    may_be_mangled = "?" in text or "_Z" in text or "_\nZ" in text
    return (_MANGLED.sub(_mend_symbol, text) if may_be_mangled else text).strip("\n")


def _starts_afresh(line: Line, before: Line) -> bool:
    if _NEW_MESSAGE.match(line.text) or line.text[:10] == before.text[:10]:
        return True
    return bool(_PROMPT.match(line.text) or _PROMPT.match(line.prefix + line.text))


def _cut(lines: list[Line], widths: list[int], is_cut: Callable[[str, str], bool]) -> set[int]:
    """The numbers of the lines that end at the console's edge.

    Such lines are equally long and otherwise unlike. One alone must be the longest of the log,
    and have a width that consoles have, or end in the middle of a message or path.
    """

    def unlike(numbers: list[int]) -> bool:
        return len({lines[number].text[-3:] for number in numbers}) > 1

    def runs_on(number: int) -> bool:
        end, start = lines[number].text[-100:], lines[number + 1].text[:100]
        both = f"{end}\n{start}"
        return bool(_IN_PATH.search(both) or _IN_QUOTES.search(both)) or is_cut(end, start)

    widest = max(widths)
    full = [number for number, width in enumerate(widths[:-1]) if width == widest >= _NARROWEST]
    by_width = widest in _CONSOLE_WIDTHS and not all(_ENDED.search(lines[n].text) for n in full)
    wrapped = by_width or unlike(full) or any(map(runs_on, full[:_MOST_ASKED]))
    found = set(full) if wrapped else set()
    for width, group in itertools.groupby(range(len(lines)), key=widths.__getitem__):
        if width in _CONSOLE_WIDTHS and unlike(run := list(group)):
            found.update(run)
    return found


def _mend_symbol(match: re.Match[str]) -> str:
    """Join the lines of a mangled name, as far as that makes it one."""
    parts = match[0].split("\n")
    # Many words are also a list of mangled types, so a whole name takes only a line of its own.
    ends_cleanly = match.string[match.end() : match.end() + 1] in "\n,'\")"
    for end in range(len(parts), 1, -1):
        name = "".join(part.lstrip() for part in parts[:end])
        own_line = (end < len(parts) or ends_cleanly) and not _WORD.fullmatch(parts[end - 1])
        if _is_whole(name) and (own_line or not _is_whole(parts[0])):
            return "\n".join([name, *parts[end:]])
    return match[0]


def _is_whole(name: str) -> bool:
    name = name.replace("__Z", "_Z", 1) if name.startswith("__Z") else name
    return demangle(name) != name and (name[0] != "?" or name[-1] in "ZAB@")
