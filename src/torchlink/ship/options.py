"""The options of the commands that ship. Each means the same wherever it is offered."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from torchlink.base.errors import TorchlinkError
from torchlink.diagnose.check.run import strings


class Options(NamedTuple):
    """Named as on the command line. A repeatable one is a tuple."""

    output: str
    torch: str | None = None
    device: str | None = None
    gpu: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    model: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    run: tuple[str, ...] = ()
    serve: str | None = None
    tolerance: float | None = None
    glibc: str | None = None
    slim: bool = False
    keep: tuple[str, ...] = ()
    why: tuple[str, ...] = ()
    blas: str | None = None
    cpu: str | None = None
    debug_symbols: str | None = None
    link: tuple[str, ...] = ()
    export: tuple[str, ...] = ()
    cmake: bool = False
    """Whether `torchlink_link_static` is the caller, so that messages use its keywords."""


def read_options(given: Mapping[str, Any], switch: str = "--slim") -> Options:
    """From a function's keywords or a parsed command line. `switch` is what turns slimming on."""
    values: dict[str, Any] = {n: given[n] for n in Options._fields if given.get(n) is not None}
    for name, value in values.items():
        if Options._field_defaults.get(name) == ():
            values[name] = strings(value)
        elif isinstance(value, os.PathLike):
            values[name] = os.fspath(value)
    options = Options(**values)
    if options.device not in (None, "cpu", "cuda"):
        raise TorchlinkError(f"`{options.device}` is not a device; choose cpu or cuda")
    for name in () if options.slim else ("blas", "cpu", "why", "debug_symbols", "link", "export"):
        if values.get(name):
            raise TorchlinkError(f"`--{name.replace('_', '-')}` works only with `{switch}`")
    for name in () if options.run else ("serve", "tolerance"):
        if name in values:
            raise TorchlinkError(f"`--{name}` works only with `--run`")
    if not 0 <= (options.tolerance or 0) < 1:
        raise TorchlinkError("the tolerance must be at least 0 and below 1; write it as 1e-4")
    return options if options.glibc is None else options._replace(glibc=_glibc(options.glibc))


def _glibc(text: str) -> str:
    found = re.fullmatch(r"(?:glibc[_ -]?)?(2\.\d{1,3})(?:\.\d+)?", text.strip(), re.I | re.A)
    if not found:
        raise TorchlinkError(f"`{text}` is not a version of glibc; write it as 2.28")
    return found[1]
