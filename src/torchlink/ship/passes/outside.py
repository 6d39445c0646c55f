"""Libraries outside `site-packages`, and run paths that would no longer lead to their library.

conda keeps libtorch, MKL and the like in the environment's `lib`. They are copied into
`torch/lib`, where torch's package already has links to some of them.
"""

import os
import posixpath
from collections import defaultdict

from torchlink.base.errors import FileError
from torchlink.base.paths import is_within
from torchlink.edit.changes import Changes
from torchlink.formats.elf.reader import Elf
from torchlink.libtorch.installs.runtime.beside import companions
from torchlink.libtorch.installs.runtime.linux import opened_by_name
from torchlink.loader import windows_system
from torchlink.loader.glibc import GlibcProcess
from torchlink.packages.python import names_in
from torchlink.ship import private, system
from torchlink.ship.collect.environment.contents import Contents
from torchlink.ship.collect.environment.withheld import unreadable
from torchlink.ship.gpu import parts
from torchlink.ship.pipeline import Pass
from torchlink.ship.plan import Entry


def _apply(plan: Contents) -> None:
    """Add the libraries that run paths find outside the copied folders, and plan new run paths."""
    torch = plan.source.torch
    if torch.platform != "linux":
        return
    waiting = list(plan.kept())
    brought, loader = [], GlibcProcess(plan.environment, torch.machine or "")
    loader.start(None)
    for file in waiting:
        if elf := file.elf():
            added = _follow(file, elf, plan, loader)
            waiting += added
            brought += added
    for file in brought:
        if package := plan.owners.of(file.source):
            file.owner, plan.licensed[file.source] = package.name, None
    if brought and plan.source.python and plan.source.python.conda:
        plan.notes.append(
            f"conda's libraries are copied into {plan.library_folder}; "
            "its programs and the data in share/ are not"
        )


def _follow(file: Entry, elf: Elf, plan: Contents, loader: GlibcProcess) -> list[Entry]:
    """Returns the files that this one adds to the copy."""
    here, added = os.path.dirname(file.path), []
    new = {stated: _without_this_machine(stated, here, plan) for stated in elf.run_paths}
    for (stated, folder), found in _by_run_path(file, elf, loader).items():
        place = (
            plan.folders[folder] if folder in plan.folders else _place_of_data(folder, found, plan)
        )
        if place is None:
            place = plan.library_folder
            added += [entry for name in found for entry in _add(folder, name, plan)]
        in_copy = stated.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", here or ".")
        if posixpath.normpath(in_copy) != (place or "."):
            new[stated] = _way(here, place)
    run_paths = [path for stated in elf.run_paths if (path := new[stated]) is not None]
    if run_paths != list(elf.run_paths):
        # patchelf blanks the text of a run path that it replaces, but not of one that it removes.
        file.changes = Changes([*dict.fromkeys(run_paths)] or ["$ORIGIN"], elf.run_paths_inherited)
    return added


def _by_run_path(file: Entry, elf: Elf, loader: GlibcProcess) -> dict[tuple[str, str], list[str]]:
    """The libraries that each of its run paths finds, by that run path and the real folder.

    conda links a file into `site-packages` whose run paths count from where it really lies.
    """
    found = defaultdict(list)
    spellings = dict.fromkeys((file.source, os.path.realpath(file.source)))
    for name in (needed.name for needed in elf.needed if elf.run_paths):
        if "/" in name or _is_the_machines(name):
            continue
        answers = (loader.by_run_path(elf, path, name) for path in spellings)
        if hit := next(filter(None, answers), None):
            stated, folder = hit[0], os.path.realpath(hit[1])
            if stated.startswith(("$", "/")) and folder not in _system_folders(loader):
                found[stated, folder].append(name)
    return found


def _system_folders(loader: GlibcProcess) -> set[str]:
    return {*map(os.path.realpath, (*loader.system.default_folders, "/lib64", "/usr/lib64"))}


def _without_this_machine(entry: str, here: str, plan: Contents) -> str | None:
    """A run path that names a copied folder leads to its copy; one into the environment goes."""
    if not entry.startswith("/"):
        return entry
    folder = os.path.realpath(entry)
    if folder in plan.folders:
        return _way(here, plan.folders[folder])
    own = any(is_within(folder, os.path.realpath(prefix)) for prefix in plan.source.own_prefixes())
    return None if own else entry


def _place_of_data(folder: str, libraries: list[str], plan: Contents) -> str | None:
    """Where the copy has these, if a wheel installed them outside `site-packages`."""
    files = (plan.entries[place] for place in plan.moved.values())
    places = {
        file.name: os.path.dirname(file.path)
        for file in files
        if file.name in libraries and os.path.realpath(os.path.dirname(file.source)) == folder
    }
    return places[libraries[0]] if places.keys() == set(libraries) else None


def _way(here: str, place: str) -> str:
    """The run path from one folder of the copy to another."""
    return f"$ORIGIN/{posixpath.relpath(f'/{place}', f'/{here}')}".removesuffix("/.")


def _is_the_machines(name: str) -> bool:
    """The C library, the GPU's driver and Python. conda's libstdc++ is newer than a machine's."""
    is_system = system.is_system(name, "linux") and name not in system.REPLACEABLE
    return is_system or system.is_python(name)


def _add(folder: str, name: str, plan: Contents) -> list[Entry]:
    """One library, the file to which its name links, and the neighbours that it opens."""
    place = f"{plan.library_folder}/{name}"
    known = place in plan.entries
    plan.add(place, os.path.join(folder, name))
    if not (file := plan.entries.get(place)):
        return []
    if private.is_private(file.status) and not private.is_private(os.stat(folder)):
        raise unreadable(file.source, "a library of the copy links it")
    library = file.binary()
    finders = (opened_by_name, companions, parts.plug_ins)
    opened = [other for find in finders for other in find(library)] if library else []
    others = [other for other in opened if os.path.isfile(os.path.join(folder, other))]
    others += [file.link] if file.link else []
    missing = (other for other in others if f"{plan.library_folder}/{other}" not in plan.entries)
    added = [new for other in missing for new in _add(folder, other, plan)]
    return added if known else [file, *added]


def _refuse_outside_dlls(plan: Contents) -> None:
    """Python and torch search the environment's `Library/bin`, so even a run could miss the lack.

    A DLL has no run path that could lead to a copy of such a file.
    """
    if plan.source.torch.platform != "windows":
        return
    places = (os.path.join(prefix, "Library", "bin") for prefix in plan.source.own_prefixes())
    outside = {name.lower() for place in places for name in names_in(place)}
    files = [file for file in plan.kept() if not file.path.startswith("Library/")]
    outside -= {file.name.lower() for file in files}
    for file in files if outside else ():
        for name in (n.name for n in binary.needed) if (binary := file.binary()) else ():
            is_pythons = windows_system.is_redistributable(name) or system.is_python(name)
            if name.lower() in outside and not (is_pythons or system.is_system(name, "windows")):
                raise FileError(
                    file.source,
                    f"needs {name} from the environment's Library\\bin, where a copy cannot have "
                    f"it; install {file.owner or 'it'} from a wheel that carries its own DLLs",
                )


PASS = Pass(_apply)
OUTSIDE_DLLS = Pass(_refuse_outside_dlls)
