"""Leaving out symbol tables, and leaving alone the files whose licences forbid any change."""

import functools
import re

from torchlink.edit.changes import Changes
from torchlink.libtorch import names
from torchlink.packages.distributions import Distribution
from torchlink.ship.gpu import parts
from torchlink.ship.keep import SYMBOLS
from torchlink.ship.pipeline import Pass
from torchlink.ship.plan import Entry, Plan, Reason
from torchlink.ship.platforms.choose import RULES

_STRIPPED = Reason("its symbol table is left out", SYMBOLS)
_PROPRIETARY = re.compile(
    r"^(Classifier: )?Licen[\w-]+ ?:.*(Proprietary|NVIDIA|Intel)", re.M | re.I
)


def _apply(plan: Plan) -> None:
    """It is the last pass that changes binaries, so that it can undo what others have planned."""
    is_closed = functools.cache(lambda name: _is_proprietary(plan.packages.get(name)))
    own = plan.target.owner if plan.target else None
    for entry in plan.kept():
        if entry.write or not (binary := entry.binary()):
            continue
        if _is_vendors(entry):
            entry.changes = Changes()
        elif entry.owner != own and is_closed(entry.owner):
            plan.leave_unchanged(entry)
        elif plan.keep.symbols or plan.is_kept(entry):
            continue
        elif RULES[binary.platform].can_strip(binary, entry.changes):
            entry.changes.strip, entry.reason = True, entry.reason or _STRIPPED


def _is_proprietary(package: Distribution | None) -> bool:
    return bool(package and _PROPRIETARY.search(package.read("METADATA").partition("\n\n")[0]))


def _is_vendors(entry: Entry) -> bool:
    """NVIDIA's and Intel's licences allow only unchanged copies, wherever the files lie."""
    if "/nvidia/" in f"/{entry.path}" or parts.is_nvidia(entry.path):
        return True
    is_library = ".so" in entry.name or entry.name.endswith(".dylib")
    return is_library and names.stem(entry.path).startswith(("mkl_", "iomp5"))


PASS = Pass(_apply)
