"""`environment.yml` and the output of `conda list`, under PyPI's names."""

import functools
import re
import tomllib
from pathlib import Path

from torchlink.base.errors import FileError
from torchlink.base.text import listed, without_credentials
from torchlink.libtorch.known.table import known_packages
from torchlink.packages.requirements import canonical
from torchlink.packages.versions import parse_version
from torchlink.resolver.inputs import requirements, version_ranges
from torchlink.resolver.inputs.collected import Collected

_SPECIFICATION = re.compile(
    r"(?:\S+::)?(?P<name>\w[\w.+-]*)\s*"
    r"(?P<versions>(?:[<>!~=]*\s*[\w.*+!]+(?:\s*[,|]\s*[<>!~=]*\s*[\w.*+!]+)*)?)"
    r"(?P<build>[=\s]\s*[\w.*+]+)?\s*(?:\[(?P<keys>.*)\])?"
)
_ROW = re.compile(r"(?:\S+::)?([\w.+-]+)(?:\s+|=)([\w.+!-]+)(?:\s+|=)([\w.+<>]+)(?:\s+(\S+))?.*")
_FILE = re.compile(r"\S*/([\w.+-]+)-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)(?:#\S*)?")
_HEADING = re.compile(
    r"#|@EXPLICIT|List of packages|Name\s+Version|[^\w/]+$|.*conda(?:\.exe)? list"
)


def read_environment(into: Collected, text: str, path: str) -> None:
    """Its `pip:` list is a requirements file, as conda hands it to pip."""
    import yaml  # type: ignore[import-untyped]

    try:
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        # Its message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        at = f", at line {mark.line + 1}" if mark else ""
        raise FileError(path, f"is not valid YAML{at}") from error
    entries = document.get("dependencies") if isinstance(document, dict) else None
    if not isinstance(entries, list):
        raise FileError(path, "has no list of `dependencies`")
    left = []
    for entry in entries:
        if isinstance(entry, str):
            left += (
                []
                if _add_specification(into, entry, path)
                else [re.sub(r"(=.+)=\w+$", r"\1", entry)]
            )
            continue
        lines = entry.get("pip") if isinstance(entry, dict) else None
        if lines != "" and not (isinstance(lines, list) and all(isinstance(x, str) for x in lines)):
            raise FileError(path, "a dependency is neither a package nor a `pip:` list of strings")
        requirements.read(into, "\n".join(lines or ()), path)
    _leave_to_conda(into, left)


def read_list(into: Collected, text: str, path: str) -> None:
    """The table, `--export` or `--explicit`. The versions are held fixed, like a lock file's."""
    left = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or _HEADING.match(line):
            continue
        if not (row := _FILE.fullmatch(line) or _ROW.fullmatch(line)):
            shown = without_credentials(line)[:80]
            raise FileError(path, f"line {number}, `{shown}`, is not a line of `conda list`")
        name, version, *origin = row.groups()
        by_pip = {"pypi_0", "<pip>"} & set(origin)
        if (on_pypi := name if by_pip else _on_pypi(name)) and parse_version(version):
            into.add_locked(on_pypi, version, path)
        else:
            left.append(name)
    _leave_to_conda(into, left)


def _add_specification(into: Collected, text: str, path: str) -> bool:
    """Whether it is a package of PyPI's too."""
    if not (found := _SPECIFICATION.fullmatch(text.strip())):
        if _FILE.fullmatch(text):
            return False
        shown = without_credentials(text)[:80]
        raise FileError(path, f"`{shown}` is not a conda package, such as `name=1.2`")
    if not (name := _on_pypi(found["name"])):
        return False
    keyed = re.search(r"""version\s*=\s*(?:["']([^"']*)|([^,]*))""", found["keys"] or "")
    versions = (keyed[1] or keyed[2] or "") if keyed else found["versions"]
    if found["build"]:  # beside a build, a version is exact
        versions = versions.lstrip("=")
    try:
        specifier = version_ranges.as_one(version_ranges.from_conda(versions))
    except ValueError:
        return False  # conda allows versions that pip does not
    into.add(f"{name}{specifier}", f"{path}: ")
    return True


def _leave_to_conda(into: Collected, names: list[str]) -> None:
    """Those that speak of torch or the GPU come first, since a long list is cut."""
    names = sorted(map(without_credentials, names), key=lambda n: not re.search("torch|cuda", n))
    if names:
        into.not_judged.append(f"conda's {listed(names, 20)}")


def _on_pypi(name: str) -> str | None:
    return _pypi_names().get(canonical(name))


@functools.cache
def _pypi_names() -> dict[str, str]:
    table = tomllib.loads(Path(__file__).with_name("conda_names.toml").read_text("utf-8"))
    return {name: name for name in (*table["same"], *known_packages())} | dict(table["renamed"])
