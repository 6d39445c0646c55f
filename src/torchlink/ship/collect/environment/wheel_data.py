"""The files that a wheel installs outside `site-packages`, as in `share`, `etc`, `lib` and `bin`.

They go where `pip install --target` puts them: `share/x` of the environment is `share/x` of the
copy. Windows' `Scripts` becomes `bin`.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import PathDistribution
from pathlib import Path

from torchlink.base.paths import is_within
from torchlink.base.text import named
from torchlink.packages.distributions import Distribution
from torchlink.packages.python import SITE_NAMES
from torchlink.ship.collect.environment.contents import Contents, records
from torchlink.ship.keep import COMPILE
from torchlink.ship.plan import Reason
from torchlink.ship.platforms.rules import Rules

_MANUAL = Reason("a manual page")
_FOR_BUILDING = Reason("headers and static libraries", COMPILE)


def add(plan: Contents) -> None:
    """Add them, and mark those that the copy cannot use."""
    unwanted = r"\.a$" if plan.keep.just_in_time else r"\.(a|lib)$|^(Library/)?[iI]nclude/"
    for name, package in plan.packages.items():
        for listed, place, path in _outside(package, plan.source.rules):
            if place in plan.entries or place.partition("/")[0] in plan.entries:
                plan.notes.append(f"{path} is left out: the copy has another `{place}`")
                continue
            plan.add_installed(place, path, package)
            file = plan.entries[place]
            file.owner, plan.moved[name, listed] = name, place
            if place.startswith("share/man/") and not plan.is_kept(file):
                file.remove(_MANUAL)
            elif re.search(unwanted, place) and not (plan.keep.compile or plan.is_kept(file)):
                file.remove(_FOR_BUILDING)


def _outside(package: Distribution, rules: Rules) -> Iterator[tuple[str, str, str]]:
    """Each such file's name in `RECORD`, its place and its path."""
    if os.path.basename(package.site) not in SITE_NAMES:
        return  # `pip install --target` has moved them into the folder
    prefix = rules.prefix_of(package.site)
    for listed in (row[0] for row in records(package) if row[0].startswith("../")):
        path = os.path.normpath(os.path.join(package.site, listed))
        if is_within(path, prefix) and "__pycache__/" not in listed and os.path.isfile(path):
            top, *below = os.path.relpath(path, prefix).split(os.sep)
            yield listed, "/".join(["bin" if top == rules.scripts else top, *below]), path


def commands(package: Distribution) -> dict[str, tuple[str, str]]:
    """The module and the function of each command that it declares."""
    try:
        declared = PathDistribution(Path(package.info)).entry_points
    except (TypeError, ValueError):  # an installer could not have read the file either
        return {}
    return {
        each.name: (found[1], found[2])
        for each in declared
        if each.group in ("console_scripts", "gui_scripts")
        and re.fullmatch(r"\w[\w.+-]*", each.name)
        if (found := re.match(r"([\w.]+) *: *([\w.]+)", each.value))
    }


def notes(plan: Contents) -> list[str]:
    """Code that looks under `sys.prefix` does not find them."""
    copied = defaultdict(list)
    for (name, _), place in plan.moved.items():
        if not (plan.entries[place].removed or place.startswith("bin/")):
            copied[name].append(place.partition("/")[0])
    return [
        f"{name}'s files under sys.prefix are now in the copy's {named(tops)}"
        for name, tops in copied.items()
    ]
