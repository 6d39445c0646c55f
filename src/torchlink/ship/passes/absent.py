"""`--slim`: leaving out the large compiled packages that no run touched.

Compiled code cannot be imported from an archive. Such a package goes with its metadata, so that
`find_spec` and `importlib.metadata` agree with `import`, and a library takes its own fallback.
"""

import re
from collections import defaultdict

from torchlink.base.text import file_name
from torchlink.libtorch.operators.closure import fixed_point
from torchlink.ship.collect.environment.packages import Packages
from torchlink.ship.passes.gpu_packages import TRITON
from torchlink.ship.pipeline import Pass
from torchlink.ship.plan import Entry, Reason

LARGE = 1_000_000
"""The bytes of compiled code from which a package is worth leaving out."""
_COMPILED = re.compile(r"\.(so|pyd|dll|dylib)(\.\d+)*$|^bin/")


def _apply(plan: Packages) -> None:
    if not plan.options.slim:
        return
    files: dict[str, list[Entry]] = defaultdict(list)
    for file in plan.kept():
        files[file.owner].append(file)
    needed = {name for name, own in files.items() if any(_is_needed(file, plan) for file in own)}
    needed |= {"", "torch", *(TRITON if plan.keep.compile else ())}
    untouched = files.keys() - needed
    absent = {name for name in untouched if _compiled_size(files[name]) >= LARGE}
    # One that requires such a package could be found, and then not be imported.
    absent = fixed_point(absent, lambda name: untouched.intersection(plan.required_by(name)))
    if absent:  # this reads every binary that stays
        absent -= _linked(files, files.keys() - absent)
    for name in absent:
        for file in files[name]:
            file.remove(Reason("no run used its package", name))
    plan.absent = sorted(absent)
    gone = {file.path.partition("/")[0] for name in absent for file in files[name]}
    gone -= {file.path.partition("/")[0] for file in plan.kept()}
    for place in [place for place in plan.bare_folders if place.partition("/")[0] in gone]:
        del plan.bare_folders[place]


def _is_needed(file: Entry, plan: Packages) -> bool:
    """NVIDIA's libraries are left to the GPU options. Reading metadata is not use."""
    top = file.path.partition("/")[0]
    if top == "nvidia" or top.endswith(".pth") or plan.is_kept(file):
        return True
    return not top.endswith((".dist-info", ".egg-info")) and plan.is_used(file)


def _compiled_size(files: list[Entry]) -> int:
    return sum(file.size for file in files if _COMPILED.search(file.path))


def _linked(files: dict[str, list[Entry]], staying: set[str]) -> set[str]:
    """The packages that stay, and those which hold a library that one of them links and lacks."""
    holders = defaultdict(set)
    for name, own in files.items():
        for file in own:
            holders[file.name.lower()].add(name)

    def linked_by(name: str) -> set[str]:
        binaries = filter(None, (file.binary() for file in files[name]))
        found = (holders[file_name(lib.name).lower()] for b in binaries for lib in b.needed)
        return set().union(*(each for each in found if each.isdisjoint({name, *staying})))

    return fixed_point(staying, linked_by)


PASS = Pass(_apply)
