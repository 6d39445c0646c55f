"""Where the user's installer looks for packages: pip's settings, or uv's.

They are read here, because `resolve` needs the address of every candidate and must run no package's
code. As of pip 26.3 and uv 0.14, no command offers that:

- `pip config list` repeats the files and variables, whose meaning would still have to be imitated.
- `pip index versions --json` gives no files, addresses or hashes, and takes a process a package.
- `install --dry-run` gives one answer, not the candidates, and runs a source release's `setup.py`.
- `uv --show-settings` is output for debugging, in no fixed format, with passwords masked.

The tests give the same settings to the real pip and uv, which must take the same release.
"""

import configparser
import functools
import itertools
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from unearth import PackageFinder

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.formats.text import decoded
from torchlink.libtorch.installs.build import Accelerator
from torchlink.libtorch.published import index_of
from torchlink.packages.python import Python, text_of
from torchlink.packages.requirements import Machine, Requirement, canonical
from torchlink.resolver.cutoffs import pips_cutoff, uvs_cutoff

_MOST_BYTES = 32 << 20
_FROM_TORCH_BACKEND = (
    "fbgemm-gpu", "fbgemm-gpu-genai", "pytorch-triton", "pytorch-triton-rocm", "pytorch-triton-xpu",
    "torch", "torch-tensorrt", "torchao", "torcharrow", "torchaudio", "torchcodec", "torchcsprng",
    "torchdistx", "torchrec", "torchserve", "torchtext", "torchtune", "torchvision", "triton",
    "triton-rocm", "triton-xpu", "xformers",
)  # fmt: skip
"""The packages that uv takes from PyTorch's index, and no other, once it has a `torch-backend`."""
_Table = tuple[Path, dict[str, Any]]


@dataclass
class Settings:
    """The options that decide which files an installer sees. Addresses may hold credentials."""

    index_url: str | None = None
    extra_index_urls: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    no_index: bool = False
    first_index: bool = False
    """uv takes a package only from the first index that has it, and asks the extra ones first."""
    index_for: dict[str, str] = field(default_factory=dict)
    """The packages that uv is told to take from one index."""
    trusted_hosts: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    """The names of files."""
    constraint_texts: list[str] = field(default_factory=list)
    """uv's `constraint-dependencies`: requirements, with their markers."""
    overrides: list[str] = field(default_factory=list)
    """uv's `override-dependencies`. They replace every requirement on the packages they name."""
    torch_backend: str | None = None
    """uv's, such as `cu128`. `index_for` then sends PyTorch's packages to that index."""
    cutoff: datetime | None = None
    """Files that were uploaded then or later do not count."""
    cutoff_for: dict[str, datetime | None] = field(default_factory=dict)
    """Exceptions to it, by the name of a package or the address of an index."""
    pre: bool = False
    by_uv: bool = False
    timeout: float = 15
    retries: int = 5
    certificates: list[str] = field(default_factory=list)
    """Files and folders of authorities that are trusted beside the system's."""
    client_cert: str | None = None
    proxy: str | None = None
    """pip's option. It wins over `proxies`."""
    proxies: dict[str, str] = field(default_factory=dict)
    """`HTTPS_PROXY` and its like, by `https`, `http`, `all` and `no`."""

    @property
    def names_a_source(self) -> bool:
        """Whether the user has set any place to look."""
        places = (self.index_url, self.extra_index_urls, self.find_links, self.index_for)
        return any(places) or self.no_index

    @property
    def default_replaced(self) -> bool:
        """Whether the user has put another index in the default's place, or set `no-index`."""
        named = (self.index_url or default_index()).rstrip("/")
        return self.no_index or named != default_index().rstrip("/")


@functools.cache
def default_index() -> str:
    """The one that installers ask unless they are told otherwise."""
    return PackageFinder().sources[0]["url"]


def user_settings(
    environment: Environment, python: Python | None, machine: Machine, project: Path | None = None
) -> Settings:
    """Those of the tool that made the environment; if it names no source, with the other's.

    `project` is the `pyproject.toml` or `uv.lock` that `-r` names, or its folder. If it has
    settings for uv, that is the tool.
    """
    folder = project and (project if project.is_dir() else project.parent).absolute()
    own = list(_project_tables(folder)) if folder else []
    pips = functools.partial(_pip, environment, python)
    uvs = functools.partial(_uv, environment, machine, own)
    by_uv = own or (python and "\nuv = " in text_of(os.path.join(python.prefix, "pyvenv.cfg")))
    first, second = (uvs, pips) if by_uv else (pips, uvs)
    settings = first()
    if not settings.names_a_source and (other := second()).names_a_source:
        other.constraints += settings.constraints
        other.constraint_texts += settings.constraint_texts
        other.overrides += settings.overrides
        other.cutoff = settings.cutoff or other.cutoff
        other.cutoff_for |= settings.cutoff_for
        settings = other
    named = [
        *map(environment.get, ("SSL_CERT_FILE", "PIP_CERT")),
        *environment.paths("SSL_CERT_DIR"),
    ]
    settings.certificates += filter(os.path.exists, named)
    for kind in ("http", "https", "all", "no"):
        if value := environment.get(f"{kind}_proxy") or environment.get(f"{kind.upper()}_PROXY"):
            settings.proxies[kind] = value
    return settings


def read_toml(path: str | Path) -> dict[str, Any]:
    """A settings, project or lock file."""
    try:
        return tomllib.loads(read_text(str(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FileError(str(path), f"is not valid TOML: {error}") from error


def read_text(path: str) -> str:
    """A small text file, in whichever encoding it was saved."""
    try:
        with open(path, "rb") as stream:
            if os.fstat(stream.fileno()).st_size > _MOST_BYTES:
                raise FileError(path, f"is larger than {_MOST_BYTES >> 20} MB, the limit")
            try:
                text = "".join(decoded(stream, path))
            except FileError as error:
                raise FileError(path, "is not a text file") from error
            return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    except OSError as error:
        raise FileError.from_os(path, error) from error


def pip_options(environment: Environment, python: Python | None) -> dict[str, str]:
    """What pip's files and variables set for `pip install`, by the options' names."""
    parser = configparser.RawConfigParser()
    for path in filter(os.path.isfile, _pip_files(environment, python)):
        try:
            parser.read_string(read_text(path))
        except configparser.Error as error:
            # Its message quotes the line, which may hold a password.
            raise FileError(path, "is not a configuration file that pip can read") from error
    sections = (parser.items(name) for name in ("global", "install") if parser.has_section(name))
    variables = ((k[4:], v) for k, v in environment.variables.items() if k.startswith("PIP_") and v)
    return {
        key.lower().replace("_", "-").removeprefix("--"): value
        for key, value in itertools.chain(*sections, variables)
    }


def _pip(environment: Environment, python: Python | None) -> Settings:
    given = pip_options(environment, python)

    def several(key: str) -> list[str]:
        return given.get(key, "").split()

    bundle = environment.get("REQUESTS_CA_BUNDLE") or environment.get("CURL_CA_BUNDLE")
    cert = given.get("cert") or bundle
    return Settings(
        given.get("index-url") or given.get("pypi-url"),
        several("extra-index-url"),
        several("find-links"),
        _is_on(given.get("no-index")),
        trusted_hosts=several("trusted-host"),
        constraints=several("constraint"),
        pre=_is_on(given.get("pre")),
        cutoff=pips_cutoff(given.get("uploaded-prior-to", "")),
        timeout=_number(given.get("timeout") or given.get("default-timeout") or "15", "timeout"),
        retries=int(_number(given.get("retries") or "5", "retries")),
        certificates=[os.path.expanduser(cert)] if cert else [],
        client_cert=given.get("client-cert"),
        proxy=given.get("proxy"),
    )


def _pip_files(environment: Environment, python: Python | None) -> list[str]:
    """A later one wins."""
    variable, named = environment.get, environment.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    home = variable("HOME") or variable("USERPROFILE")
    name = "pip.ini" if environment.platform == "windows" else "pip.conf"
    shared = [*(f"{f}/pip" for f in environment.paths("XDG_CONFIG_DIRS") or ["/etc/xdg"]), "/etc"]
    own = [f"{home}/.pip", f"{variable('XDG_CONFIG_HOME') or home + '/.config'}/pip"]
    if environment.platform == "windows":
        shared, own = (
            [f"{variable('PROGRAMDATA')}/pip"],
            [f"{home}/pip", f"{variable('APPDATA')}/pip"],
        )
    elif environment.platform == "macos":
        shared = ["/Library/Application Support/pip"]
        own.append(f"{home}/Library/Application Support/pip")
    folders = [
        *shared,
        *([] if os.path.exists(named) else own),
        *([python.prefix] if python else []),
    ]
    return [*(os.path.join(folder, name) for folder in folders), named]


def _uv(environment: Environment, machine: Machine, project: list[_Table]) -> Settings:
    settings, variable = Settings(first_index=True, by_uv=True), environment.get
    tables = [table for table in uv_tables(environment) if table not in project]
    for path, table in (*tables, *project):
        try:
            for part in (table, table.get("pip", {})):
                _add_uv_indexes(settings, part, path.parent, environment, machine)
                _add_uv_limits(settings, part)
        except (AttributeError, KeyError, TypeError) as error:
            raise FileError(str(path), "its index settings are not as uv wants them") from error

    def address(entry: str) -> str:
        name, url = entry.split("=", 1) if re.match(r"[\w.-]+=", entry) else ("", entry)
        return _with_credentials(url, name, environment)

    extra = map(address, variable("UV_INDEX").split())
    settings.extra_index_urls[:0] = [*extra, *variable("UV_EXTRA_INDEX_URL").split()]
    settings.index_url = (
        address(variable("UV_DEFAULT_INDEX")) or variable("UV_INDEX_URL") or settings.index_url
    )
    settings.find_links += filter(None, variable("UV_FIND_LINKS").split(","))
    settings.trusted_hosts += variable("UV_INSECURE_HOST").split()
    settings.constraints += variable("UV_CONSTRAINT").split()
    for name in variable("UV_OVERRIDE").split():
        lines = re.sub(r"(?m)(?:^|\s)#.*", "", read_text(name)).splitlines()
        settings.overrides += (line.strip() for line in lines if re.match(r"\s*\w", line))
    settings.timeout = _number(variable("UV_HTTP_TIMEOUT") or "30", "timeout")
    settings.retries = int(_number(variable("UV_HTTP_RETRIES") or "3", "retries"))
    settings.pre = settings.pre or variable("UV_PRERELEASE") == "allow"
    settings.client_cert = variable("SSL_CLIENT_CERT") or None
    if strategy := variable("UV_INDEX_STRATEGY"):
        settings.first_index = strategy == "first-index"
    if newest := variable("UV_EXCLUDE_NEWER"):
        settings.cutoff = uvs_cutoff(newest)
    _set_torch_backend(settings, variable("UV_TORCH_BACKEND") or settings.torch_backend)
    return settings


def _set_torch_backend(settings: Settings, tag: str | None) -> None:
    """With `auto`, uv chooses by the driver, which its settings do not tell."""
    settings.torch_backend = None
    if not tag or tag == "auto":
        return
    if not (index := index_of(Accelerator.in_version(f"+{tag}"))):
        raise TorchlinkError(f"uv's torch-backend, `{tag}`, names no build of torch")
    settings.torch_backend = tag
    routed = dict.fromkeys(_FROM_TORCH_BACKEND, index)
    settings.index_for = routed | settings.index_for


def uv_tables(environment: Environment) -> Iterator[_Table]:
    """The system's, the user's and the nearest project's. A later one wins."""
    variable = environment.get
    if named := variable("UV_CONFIG_FILE"):
        yield Path(named), read_toml(named)
    if named or _is_on(variable("UV_NO_CONFIG")):
        return
    shared = [*(environment.paths("XDG_CONFIG_DIRS") or ["/etc/xdg"]), "/etc"]
    own = variable("XDG_CONFIG_HOME") or f"{variable('HOME')}/.config"
    if environment.platform == "windows":
        shared, own = [variable("PROGRAMDATA")], variable("APPDATA")
    for folders in ([] if _is_on(variable("UV_NO_SYSTEM_CONFIG")) else shared, [own]):
        paths = (Path(folder, "uv/uv.toml") for folder in folders)
        if path := next(filter(os.path.isfile, paths), None):
            yield path, read_toml(path)
    for folder in (Path.cwd(), *Path.cwd().parents):
        if tables := list(_project_tables(folder)):
            yield from tables
            return


def _project_tables(folder: Path) -> Iterator[_Table]:
    """A `uv.toml` replaces `[tool.uv]`, except for its sources and the indexes that they name."""
    project, own = folder / "pyproject.toml", folder / "uv.toml"
    if "[tool.uv" in text_of(str(project)):
        table = read_toml(project).get("tool", {}).get("uv", {})
        if own.is_file() and isinstance(table, dict):
            listed = table.get("index")
            indexes = (
                i for i in (listed if isinstance(listed, list) else ()) if isinstance(i, dict)
            )
            named = [{**index, "explicit": True, "default": False} for index in indexes]
            table = {"sources": table.get("sources", {}), "index": named}
        yield project, table
    if own.is_file():
        yield own, read_toml(own)


def _add_uv_limits(settings: Settings, table: dict[str, Any]) -> None:
    settings.constraint_texts += _texts(table.get("constraint-dependencies", []))
    settings.overrides += _texts(table.get("override-dependencies", []))
    settings.torch_backend = str(table.get("torch-backend", "")) or settings.torch_backend
    if "exclude-newer" in table:
        settings.cutoff = uvs_cutoff(table["exclude-newer"])
    for name, newest in table.get("exclude-newer-package", {}).items():
        settings.cutoff_for[canonical(name)] = uvs_cutoff(newest)


def _texts(entries: object) -> list[str]:
    if not isinstance(entries, list):
        raise TypeError("not a list")
    return [entry for entry in entries if isinstance(entry, str)]


def _add_uv_indexes(
    settings: Settings,
    table: dict[str, Any],
    folder: Path,
    environment: Environment,
    machine: Machine,
) -> None:
    def located(url: str) -> str:
        return url if "://" in url else str(folder / url)

    settings.index_url = table.get("index-url", settings.index_url)
    extra, by_name = [], {}
    for index in table.get("index", ()):
        url = _with_credentials(located(index["url"]), index.get("name", ""), environment)
        by_name[index.get("name")] = url
        if "exclude-newer" in index:
            settings.cutoff_for[url] = uvs_cutoff(index["exclude-newer"])
        if index.get("format") == "flat":
            settings.find_links.append(url)
        elif index.get("default"):
            settings.index_url = url
        elif not index.get("explicit"):
            extra.append(url)
    settings.extra_index_urls[:0] = [*extra, *table.get("extra-index-url", ())]
    settings.find_links += map(located, table.get("find-links", ()))
    settings.trusted_hosts += table.get("allow-insecure-host", ())
    settings.no_index = table.get("no-index", settings.no_index)
    settings.pre = table.get("prerelease", "allow" if settings.pre else "") == "allow"
    if "index-strategy" in table:
        settings.first_index = table["index-strategy"] == "first-index"
    for name, sources in table.get("sources", {}).items():
        for source in sources if isinstance(sources, list) else [sources]:
            applies = Requirement(name, "", source.get("marker", "")).applies(machine)
            if (
                "index" in source
                and source["index"] in by_name
                and applies
                and "extra" not in source
            ):
                settings.index_for[canonical(name)] = by_name[source["index"]]


def _with_credentials(url: str, name: str, environment: Environment) -> str:
    prefix = f"UV_INDEX_{re.sub(r'[^A-Za-z0-9]', '_', name).upper()}"
    user, password = (environment.get(f"{prefix}_{part}") for part in ("USERNAME", "PASSWORD"))
    if not name or not (user or password):
        return url
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)


def _is_on(value: str | None) -> bool:
    return (value or "").lower() in ("1", "true", "yes", "on", "y", "t")


def _number(value: str, setting: str) -> float:
    if not re.fullmatch(r"\d{1,6}(?:\.\d*)?", value):
        raise TorchlinkError(f"the installer's {setting}, `{value}`, is not a number")
    return float(value)
