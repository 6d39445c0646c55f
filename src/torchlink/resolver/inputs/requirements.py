"""pip's requirements files."""

import os
import re
from pathlib import Path

from torchlink.base.errors import FileError
from torchlink.base.text import without_credentials
from torchlink.resolver.inputs.collected import Collected, repeatable

_OPTION = re.compile(r"(-[rcife]|--[a-z-]+)[\s=]*(.*)")
_LONG_NAMES = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-i": "--index-url",
    "-f": "--find-links",
    "-e": "--editable",
    "--pypi-url": "--index-url",
}
_REPEATED = (
    "--index-url", "--extra-index-url", "--find-links", "--trusted-host", "--no-index", "--pre",
)  # fmt: skip
_FLAGS = ("--no-index", "--pre", "--prefer-binary", "--require-hashes")
_OPTIONS = {
    *_LONG_NAMES.values(), *_REPEATED, *_FLAGS,
    "--no-binary", "--only-binary", "--all-releases", "--only-final", "--use-feature",
}  # fmt: skip


def read(into: Collected, text: str, path: str, constraint: bool = False) -> None:
    """A file's index options change the settings, as they do for pip."""
    text = re.sub(r"(?m)(?:^|[ \t])#.*", " ", text)
    text = re.sub(r"\\(?:\n|\Z)", "", text)
    for line in filter(None, map(str.strip, text.splitlines())):
        add_line(into, line, path, constraint)


def add_line(into: Collected, line: str, path: str, constraint: bool = False) -> None:
    """A requirement, or options."""
    if not (option := _OPTION.fullmatch(line)):
        into.add(re.split(r"\s+--?[a-zA-Z]", line)[0], f"{path}: ", constraint)
        return
    name = _long_name(option[1], path)
    written, *more = re.split(r"\s+(?=--[a-z]|-[if] )", option[2], maxsplit=1)
    if written.startswith("-"):  # an option without a value, and then another
        written, more = "", [option[2]]
    quoted, written, settings = written, written.strip("\"'"), into.settings
    if not written and name not in _FLAGS:
        raise FileError(path, f"`{option[1]}` has no value")
    value = into.expanded(written)
    beside = value if "://" in value else os.path.join(os.path.dirname(path), value)
    if name in ("--requirement", "--constraint"):
        into.add_file(beside, constraint or name == "--constraint")
    elif name == "--editable":
        into.add_verbatim(f"{option[1]} {quoted}")
    elif name in ("--no-binary", "--only-binary"):
        into.not_judged.append(f"{option[1]} {without_credentials(written)}")
    elif name == "--index-url":
        settings.index_url, settings.extra_index_urls = value, []
    elif name == "--extra-index-url":
        settings.extra_index_urls.append(value)
    elif name == "--find-links":
        if "://" not in value and not value.startswith("file:"):
            # pip looks beside the file first, and then in the working folder.
            value = os.path.abspath(beside if os.path.exists(beside) else os.path.expanduser(value))
            written = value if re.fullmatch(r"[\w/.-]+", value, re.A) else Path(value).as_uri()
        settings.find_links.append(value)
    elif name == "--trusted-host":
        settings.trusted_hosts.append(value)
    settings.no_index |= name == "--no-index"
    settings.pre |= name == "--pre"
    if name in _REPEATED:
        shown = repeatable(written)
        into.options.append(f"{name} {shown.replace(' ', '%20')}".strip())
    for rest in more:
        add_line(into, rest, path, constraint)


def _long_name(option: str, path: str) -> str:
    """pip takes any start of an option's name that is the start of no other."""
    name = _LONG_NAMES.get(option, option)
    found = [name] if name in _OPTIONS else [full for full in _OPTIONS if full.startswith(name)]
    if len(found) != 1:
        raise FileError(path, f"`{option}` is not an option of a requirements file")
    return found[0]
