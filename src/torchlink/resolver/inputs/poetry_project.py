"""Poetry's `pyproject.toml`, as `poetry install` takes it."""

import re
from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from torchlink.base.errors import FileError
from torchlink.base.text import dotted, without_credentials
from torchlink.packages.requirements import canonical
from torchlink.resolver.inputs import places, version_ranges
from torchlink.resolver.inputs.collected import Collected, with_extras
from torchlink.resolver.inputs.project_files import (
    Table,
    add_groups,
    one_or_several,
    poetry_optional_groups,
    strings,
    tool,
)
from torchlink.resolver.inputs.requirements import add_line

_PRIORITIES = ("default", "primary", "secondary", "supplemental", "explicit")
_PLACES = {"git", "url", "path", "file"}


def read(into: Collected, table: Table, path: str) -> None:
    """Where `[project]` lists the dependencies, Poetry's table only says where they come from."""
    poetry, project = tool(table, "poetry"), table.get("project", {})
    optional, groups = poetry_optional_groups(table), table.get("dependency-groups", {})
    extras = {*poetry.get("extras", ()), *project.get("optional-dependencies", ())}
    into.leave_out("extra", extras, path)
    into.leave_out("group", optional, path)
    sources = {source["name"].lower(): source for source in poetry.get("source", ())}
    add_sources(into, table, path)
    start = len(into.needs)
    for text in strings(project.get("dependencies", []), path):
        into.add(text, f"{path}: ")
    listed = {need.name for need in into.needs[start:]}
    for name, entry, is_main in entries(into, table, path):
        if is_main and "dependencies" in project and name not in listed:
            continue
        if _PLACES & set(entry):
            replaced = [need for need in into.needs[start:] if need.name == name]
            into.needs[start:] = [need for need in into.needs[start:] if need.name != name]
            asked = [*entry.get("extras", ()), *(e for need in replaced for e in need.extras)]
            _add_place(into, with_extras(name, asked), entry, path)
            continue
        if "version" in entry or name not in listed:
            _add_versions(into, name, entry, path)
        if url := sources.get(entry.get("source", "").lower(), {}).get("url"):
            take_from(into, name, url, path)
    add_groups(into, table, set(map(canonical, groups)) - optional, path)


def entries(into: Collected, table: Table, path: str) -> Iterator[tuple[str, Table, bool]]:
    """What Poetry's own tables install here, and whether each is in the main group."""
    poetry, optional = tool(table, "poetry"), poetry_optional_groups(table)
    groups = [poetry.get("dependencies", {}), poetry.get("dev-dependencies", {})]
    groups += (
        group.get("dependencies", {})
        for name, group in poetry.get("group", {}).items()
        if canonical(name) not in optional
    )
    for number, group in enumerate(groups):
        for name, entry in applying(into, group, path):
            if not entry.get("optional"):
                yield name, entry, number == 0


def applying(into: Collected, dependencies: Table, path: str) -> Iterator[tuple[str, Table]]:
    """The entries of a table of dependencies that are for this machine."""
    for name, value in dependencies.items():
        for given in one_or_several(value) if name.lower() != "python" else ():
            entry = {"version": given} if isinstance(given, str) else given
            platforms = entry.get("platform", "").replace("|", " ").split()
            if (
                into.holds(entry.get("markers", ""))
                and _has_python(into, entry.get("python", "*"), path)
                and (not platforms or into.machine.marker_values["sys_platform"] in platforms)
            ):
                yield canonical(name), entry


def _has_python(into: Collected, text: str, path: str) -> bool:
    """As in a marker, a range that names no patch release is met by `python_version`."""
    python = into.machine.python[: 3 if re.search(r"\d\.\d+\.\d", text) else 2]
    return not python or any(allowed.contains(dotted(python)) for allowed in ranges(text, path))


def ranges(text: str, path: str) -> list[SpecifierSet]:
    """The alternatives of a range such as `^1.2 || ~2.0`."""
    try:
        return version_ranges.from_poetry(text)
    except ValueError as error:
        shown = without_credentials(text)[:80]
        raise FileError(path, f"`{shown}` is not a version range, such as `^1.2`") from error


def take_from(into: Collected, name: str, url: str, path: str) -> None:
    """A package comes from the source that is named for it, and from no other."""
    into.settings.index_for[name] = url
    if url not in (into.settings.index_url, *into.settings.extra_index_urls):
        add_line(into, f"--extra-index-url {url}", path)


def add_sources(into: Collected, table: Table, path: str) -> None:
    """A primary source replaces the default index, unless that is listed too, without a URL."""
    sources = tool(table, "poetry").get("source", ())
    if any(source.get("priority", "primary") not in _PRIORITIES for source in sources):
        raise FileError(path, "the `priority` of a source is none that Poetry knows")
    searched = [source for source in sources if source.get("priority") != "explicit"]
    primary = (
        source
        for source in searched
        if source.get("priority", "primary") in ("primary", "default")
        and not source.get("secondary")
    )
    first = next(primary, None) if all("url" in source for source in searched) else None
    if first:
        add_line(into, f"--index-url {first['url']}", path)
    for source in searched:
        if source is not first and "url" in source:
            add_line(into, f"--extra-index-url {source['url']}", path)


def _add_versions(into: Collected, name: str, entry: Table, path: str) -> None:
    specifier = version_ranges.as_one(ranges(entry.get("version", "*"), path))
    into.add(f"{with_extras(name, entry.get('extras', ()))}{specifier}", f"{path}: ")


def _add_place(into: Collected, name: str, entry: Table, path: str) -> None:
    if "git" in entry:
        revision = entry.get("rev") or entry.get("tag") or entry.get("branch")
        places.add_repository(into, name, entry["git"], revision, entry.get("subdirectory"))
    elif "url" in entry:
        places.add_url(into, name, entry["url"], entry.get("subdirectory"))
    else:
        place = entry.get("path") or entry["file"]
        places.add_path(into, name, place, path, entry.get("develop", False))
