"""The NOTICE, which lists whose code is shipped, and the licence texts that it refers to."""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from torchlink.base.output import inside
from torchlink.base.text import listed
from torchlink.formats.wheel import unpack
from torchlink.libtorch.installs.licences import Owners
from torchlink.libtorch.installs.notice import Notice, Shipped, Text
from torchlink.ship.passes import private_libtorch
from torchlink.ship.passes.slim import LIBRARY
from torchlink.ship.pipeline import Pass
from torchlink.ship.plan import Entry, Plan

_PURE_PYTHON = "A package without compiled code has its licence in its own `dist-info` folder.\n"


def _apply(plan: Plan) -> None:
    holders = private_libtorch.holders(plan)
    inside_torch = private_libtorch.torch_for(plan, holders[0]) if holders else None
    torch = inside_torch or plan.torch
    if torch and torch.wheel:
        unpack(torch.wheel, os.path.dirname(torch.root), lambda name: ".dist-info/" in name)
    owners = plan.owners if torch is plan.torch else Owners(torch)
    for path in plan.licensed:
        plan.licensed[path] = package.label if (package := owners.of(path)) else None
    binaries = list(_binaries(plan))
    if inside_torch:
        binaries += (b for e in holders for b in private_libtorch.shipped(plan, e, inside_torch))
    notice = Notice(binaries, torch, owners)
    own = plan.target.source if plan.target else None
    lacking = (b for b in notice.without_text if b.source in plan.licensed and b.source != own)
    if names := [os.path.basename(binary.source) for binary in lacking]:
        plan.notes.append(f"no licence text was found for {listed(names, 8)}")
    if notice.projects:
        places = _add_texts(plan, notice.texts)
        content = notice.render(places.__getitem__)
        _add_notice(plan, f"{content}\n{_PURE_PYTHON}" if plan.is_python else content)


def _binaries(plan: Plan) -> Iterator[Shipped]:
    for entry in plan.kept():
        is_binary = entry.source in plan.licensed or (plan.is_python and entry.binary())
        if not is_binary or entry.link or entry.as_is:
            continue
        if not entry.write:
            yield Shipped(entry.path, entry.source)
        elif entry.name == LIBRARY:  # any other that is rewritten has none of its original's code
            yield _relinked(plan, entry.path, entry.source)
    if plan.slimmed and plan.torch and not any(e.name == LIBRARY for e in plan.kept()):
        yield _relinked(plan, plan.relinked_name, plan.torch.libraries["torch_cpu"])
        yield Shipped(plan.relinked_name, plan.torch.libraries["c10"])


def _relinked(plan: Plan, name: str, source: str) -> Shipped:
    """The MKL of the wheel never stays. That of Intel's archives comes with its texts."""
    assert plan.slimmed
    emptied = (part.name.removesuffix(" code") for part in plan.slimmed.parts if not part.after)
    return Shipped(name, source, {"MKL", *emptied}, plan.slimmed.licences)


def _add_texts(plan: Plan, texts: list[Text]) -> dict[Text, str]:
    """Returns where each lies, from the NOTICE. One in a package's metadata is not copied again."""
    in_packages = {e.source: e.path for e in plan.kept() if not e.write} if plan.is_python else {}
    places = {}
    for text in texts:
        if not (place := in_packages.get(text.source)):
            place = f"{plan.licence_folder}/{text.name}"
            inside(plan.scratch, place, text.source)
            plan.add_copy(place, text.source, "licence text").owner = text.name.partition("/")[0]
            plan.licensed[text.source] = text.package
        places[text] = posixpath.relpath(f"/{place}", f"/{plan.licence_folder}")
    return places


def _add_notice(plan: Plan, content: str) -> None:
    place, draft = f"{plan.licence_folder}/NOTICE", os.path.join(plan.scratch, "NOTICE")
    Path(draft).write_bytes(content.encode())
    os.chmod(draft, 0o644)
    os.utime(draft, (0, 0))  # so that the same input gives the same output
    plan.entries[place] = Entry(
        place, draft, os.stat(draft), purpose="whose code is shipped", as_is=True, is_new=True
    )


PASS = Pass(_apply)
