"""`.pth` files and editable installs.

What a `.pth` file reaches outside the environment is copied in. Its other lines stay, and the copy
reads them as Python starts: see `startup`.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from torchlink.base.errors import FileError
from torchlink.base.paths import is_within
from torchlink.packages import editable
from torchlink.packages.distributions import Distribution
from torchlink.packages.python import names_in, text_of
from torchlink.ship.collect.environment import projects
from torchlink.ship.collect.environment.projects import Top

_OF_AN_EGG = ("PKG-INFO", "entry_points.txt", "requires.txt", "top_level.txt")


@dataclass
class PathFiles:
    """What one folder's `.pth` files do."""

    entries: list[tuple[str, Top]] = field(default_factory=list)
    """What they reach outside the environment, each with its place in the copy."""
    resolved: list[str] = field(default_factory=list)
    """The names of the files that the copy no longer needs."""
    rewritten: dict[str, str] = field(default_factory=dict)
    """The text that a file must have in the copy, where its own will not do, by its name."""
    notes: list[str] = field(default_factory=list)


def read(site: str, sites: Sequence[str], packages: Sequence[Distribution]) -> PathFiles:
    """Those of `site`, which is one of `sites`."""
    found = PathFiles()
    for name in names_in(site):
        if name.endswith(".egg-link"):
            found.resolved.append(name)
        elif name.endswith(".pth") and name != "_virtualenv.pth":
            owners = (p for p in packages if f"\n{name}," in "\n" + p.read("RECORD"))
            _read_file(site, name, sites, next(owners, None), found)
    return found


def _read_file(
    site: str, name: str, sites: Sequence[str], owner: Distribution | None, found: PathFiles
) -> None:
    text = text_of(os.path.join(site, name))
    lines = editable.path_file_lines(text)
    code = list(filter(editable.is_code, lines))
    known = len(found.entries)
    staying = []
    for line in lines:
        path = os.path.normpath(os.path.join(site, line.strip()))
        if not os.path.exists(path):  # a file for Windows, such as pywin32's, read elsewhere
            path = os.path.normpath(path.replace("\\", "/"))
        if line in code:
            staying.append(line)
        elif path in sites:
            continue
        elif not os.path.exists(path):
            found.notes.append(f"{name} leads to {path}, which does not exist")
        elif is_within(path, site):
            staying.append(os.path.relpath(path, site).replace(os.sep, "/"))
        elif os.path.isdir(path):
            _follow_folder(path, owner, found)
        else:
            place = os.path.basename(path)
            found.entries.append((place, Top(path)))
            staying.append(place)
    has_folder = len(found.entries) > known
    for line in code:
        if _follow_hook(site, name, line, owner, has_folder, found):
            staying.remove(line)
    if not staying:
        found.resolved.append(name)
    elif staying != text.splitlines():
        found.rewritten[name] = "".join(f"{line}\n" for line in staying)


def _follow_folder(folder: str, owner: Distribution | None, found: PathFiles) -> None:
    # `setup.py develop` leaves the metadata in the project.
    eggs = [] if owner else [name for name in names_in(folder) if name.endswith(".egg-info")]
    found.entries += projects.entries(folder, owner or _only_egg(folder, eggs))
    for place in (f"{egg}/{name}" for egg in eggs for name in _OF_AN_EGG):
        found.entries.append((place, Top(os.path.join(folder, place))))


def _only_egg(folder: str, eggs: list[str]) -> Distribution | None:
    return Distribution(folder, eggs[0]) if len(eggs) == 1 else None


def _follow_hook(
    site: str, name: str, line: str, owner: Distribution | None, has_folder: bool, found: PathFiles
) -> bool:
    """Whether the line only leads to packages, which are then in `found`.

    `has_folder`: another line of the file names the project's folder, as scikit-build-core's does.
    """
    module = re.match(r"import\s+(\w*)", line)
    hook = f"{module[1] if module else ''}.py"
    places = editable.mapped_modules(text_of(os.path.join(site, hook)))
    is_hook = owner and owner.is_editable and os.path.isfile(os.path.join(site, hook))
    names_folder = any(map(os.path.isdir, re.findall(r"""["']((?:/|\w:)[^"']+)["']""", line)))
    if not places and not is_hook and not names_folder:
        return False
    if name.endswith("-nspkg.pth"):
        return True  # a namespace package needs no declaration once its parts are in one folder
    if not places and not (is_hook and has_folder):
        # Such a line would lead the copy back to this machine's files, and so pass every run.
        raise FileError(
            os.path.join(site, name),
            "its code leads to packages that cannot be copied; install them with pip, without -e",
        )
    found.resolved.append(hook)
    for mapped, path in places.items():
        place, (parent, last) = mapped.replace(".", "/"), os.path.split(os.path.abspath(path))
        known = len(found.entries)
        for entry in names_in(parent):
            suffix = entry.removeprefix(last)
            if entry.partition(".")[0] == last and (
                not suffix or suffix.endswith((".py", ".so", ".pyd"))
            ):
                found.entries.append((place + suffix, Top(os.path.join(parent, entry))))
        if len(found.entries) == known:
            found.notes.append(f"{name} leads to {path}, which does not exist")
    return True
