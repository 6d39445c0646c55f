"""For `licences`: the binaries into which `static --from-shared` or `pack` has linked libtorch."""

from collections.abc import Iterator

from torchlink.base.errors import FileError, TorchlinkError
from torchlink.libtorch import names
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.locate import active_torch
from torchlink.libtorch.installs.notice import Shipped
from torchlink.ship.plan import Entry, Plan

_OF_RELINKING = b" by `torchlink static`\n  help: "
"""From the message of a function that was removed."""
_OF_MKL = b"MKL_ENABLE_INSTRUCTIONS"
"""A variable that MKL reads before it computes anything."""


def holders(plan: Plan) -> list[Entry]:
    """Those of a bundle's binaries that have one."""
    binaries = (entry for entry in plan.kept() if entry.source in plan.licensed)
    own = (e for e in binaries if not (names.is_torch(e.name) or names.is_nvidia(e.name)))
    return [entry for entry in own if _holds(entry, _OF_RELINKING)]


def torch_for(plan: Plan, holder: Entry) -> Install | None:
    """The torch whose texts serve. Nothing in the holder leads to it, as a link would."""
    torch = plan.torch or active_torch(plan.environment)
    if torch and {"torch_cpu", "c10"} <= torch.libraries.keys():
        return torch
    plan.warn(
        f"{holder.name} holds libtorch, whose licence texts must go with it, and they were not "
        "found; name the torch that it was linked from with --torch"
    )
    return None


def shipped(plan: Plan, holder: Entry, torch: Install) -> Iterator[Shipped]:
    """Which of libtorch's components were removed is not known, so all are named but MKL."""
    from torchlink.slim.blas.mkl import find_mkl

    library, removed, mkl_texts = torch.libraries["torch_cpu"], {"MKL"}, []
    if _holds(holder, _OF_MKL):
        try:
            mkl_texts = find_mkl(library, plan.environment).supply(["any"], "").licences
        except TorchlinkError:
            removed.clear()
            plan.warn(
                f"{holder.name} holds MKL, whose licence texts must go with it, and they were not "
                "found; set MKLROOT as it was for the link"
            )
    yield Shipped(holder.path, library, removed, mkl_texts)
    yield Shipped(holder.path, torch.libraries["c10"])


def _holds(entry: Entry, text: bytes) -> bool:
    if entry.write or not (elf := entry.elf()):
        return False
    try:
        spans = [(s.offset, s.offset + s.size) for s in elf.sections() if s.name == ".rodata"]
    except FileError:
        spans = []
    return any(elf.data.find(text, *span) >= 0 for span in spans or [(0, len(elf.data))])
