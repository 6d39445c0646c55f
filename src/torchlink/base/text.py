"""Names from users and binaries as harmless text, and small pieces of English."""

import os
import re
from collections.abc import Iterable, Sequence

from torchlink.base.environment import Platform


def printable(text: str) -> str:
    """`text` on one line, with control characters and undecodable bytes written as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


_POWERSHELL_END = "; exit $LASTEXITCODE"


def in_shell(line: str, platform: Platform) -> tuple[str, ...]:
    """The argv that has a shell run a line. Its end tells it from a user's own `sh -c`."""
    if platform == "windows":
        return ("powershell", "-NoProfile", "-Command", line + _POWERSHELL_END)
    return ("sh", "-c", line, "torchlink")


def shell_join(words: Iterable[str], platform: Platform = "linux") -> str:
    """A command that can be pasted into that platform's shell: `sh`, or PowerShell on Windows.

    There it also suits cmd, unless a word needs quotes that the two do not share.
    """
    words = tuple(words)
    if len(words) == 4:
        for line in (words[2], words[3].removesuffix(_POWERSHELL_END)):
            if line.isprintable() and words in (in_shell(line, "linux"), in_shell(line, "windows")):
                return line
    if platform != "windows":
        return " ".join(_posix_word(word) for word in words)
    line = " ".join(_powershell_word(word) for word in words)
    return f"& {line}" if line.startswith(("'", '"')) else line


def _posix_word(word: str) -> str:
    if word.isprintable():
        import shlex

        return shlex.quote(word)
    # Control characters must stay off the terminal, and `$'...'` spells them out.
    plain = (
        chr(b) if 32 <= b < 127 and b not in b"'\\" else f"\\{b:03o}" for b in os.fsencode(word)
    )
    return f"$'{''.join(plain)}'"


def _powershell_word(word: str) -> str:
    if word and all(c.isalnum() or c in "_-=+.:/\\" for c in word):
        return word
    if word.isascii() and word.isprintable():
        if word and not re.search(r"""["$`%!]|\\$""", word):
            return f'"{word}"'
        return "'" + word.replace("'", "''") + "'"
    # PowerShell takes typographic quotes for quotes too, so all but plain text is spelled out.
    plain = (c if c.isalnum() or c in " _-.:/\\" else f"$([char]{ord(c)})" for c in word)
    return '"' + "".join(plain) + '"'


def c_string(text: str | bytes) -> str:
    """A literal for C, C++ or the assembler."""
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    plain = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data)
    return f'"{"".join(plain)}"'


def count(number: int, noun: str, plural: str = "") -> str:
    """`1 file`, `2 files`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], most: int = 4, last: str = "and") -> str:
    """`a, b and c`; a longer list ends in `and 5 more`."""
    shown = [*items[: most - 1], f"{len(items) - most + 1:,} more"] if len(items) > most else items
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def named(items: Iterable[str], most: int = 4, last: str = "and") -> str:
    """Like `listed`, for names: each once, in backticks."""
    return listed([f"`{item}`" for item in dict.fromkeys(items)], most, last)


def file_name(path: str) -> str:
    """The last part of a path of any platform."""
    return path.replace("\\", "/").rpartition("/")[2]


def numbers(version: str) -> tuple[int, ...]:
    """The leading numbers of a version, for ordering: `2.13.0+cpu` gives (2, 13, 0)."""
    found = []
    for part in version.split("."):
        digits = part[: len(part) - len(part.lstrip("0123456789"))]
        if 0 < len(digits) < 20:
            found.append(int(digits))
        if digits != part:
            break
    return tuple(found)


def dotted(version: Iterable[int]) -> str:
    """`3.11` for (3, 11)."""
    return ".".join(map(str, version))


def without_credentials(text: str, mask: str = "***@") -> str:
    """Text in which no address has a user, a password or a query, which may be a token."""
    # People write passwords with spaces, slashes and `@`. An `@` in a path follows a plain host.
    host = r"(?:localhost|[\w-]+(?:\.[\w-]+)+|\[[\da-f:]+\]|\$\{\w+\})(?::\d+)?"
    login = rf"://(?!{host}/)(?:.{{0,999}}?@(?={host}(?:/|[^@]*$))|.{{0,999}}@)"
    return re.sub(r"(://\S*?)\?\S*", r"\1", re.sub(login, f"://{mask}", text))


def server_of(url: str) -> str:
    """An address as a message may show it. Its path is left out, since that may be a token too."""
    if url.startswith("file:"):
        return url
    return re.sub(r"(://[^/]*).*", r"\1", without_credentials(url, ""), flags=re.DOTALL)
