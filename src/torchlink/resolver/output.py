"""A plan as a requirements file that pip and uv both take."""

from collections.abc import Iterator, Sequence

from torchlink.base.errors import TorchlinkError
from torchlink.base.grouping import grouped
from torchlink.base.text import printable
from torchlink.resolver.candidates import Candidate, Installed, OnIndex, OnPage, UnreadableError
from torchlink.resolver.packages import combined
from torchlink.resolver.plan_options import options
from torchlink.resolver.planner import Plan, Planner
from torchlink.resolver.results import Pin, Resolution
from torchlink.resolver.search import Chosen, Search
from torchlink.resolver.torches import Torch
from torchlink.resolver.wanted import Need


def resolution(plan: Plan, planner: Planner) -> Resolution:
    """The pins, with the reasons as comments. What is to be compiled gets no line."""
    wanted, packages = planner.wanted, planner.packages
    left_out = (text for text in wanted.not_judged if text not in wanted.verbatim)
    notes = [*plan.notes, *(f"not judged, and left out: {text}" for text in left_out)]
    pins, lines = [], []
    if plan.search and plan.chosen is not None:
        torch = plan.search.torch
        changed = [c for c in plan.chosen.values() if isinstance(c, OnIndex)]
        notes += (note for candidate in changed for note in _stays_installed(candidate, planner))
        if changed or wanted.needs or torch != planner.current:
            pins = [_torch_pin(torch, planner), *(_pin(c, plan.search, planner) for c in changed)]
            lines = [
                *options(torch, changed, planner),
                *(line for pin in pins for line in _lines(pin, planner)),
                *_ordinary(plan.chosen, planner),
                *_held(plan.chosen, changed, planner),
                *_section("as you gave them; they were not read:", wanted.verbatim),
            ]
        else:
            notes.append(f"nothing to change: every installed package fits {torch}")
    failures = (*packages.index.failures.values(), *packages.makers.failures.values())
    unread = list(dict.fromkeys([*packages.unread.values(), *failures]))
    comments = map(_comment, (*notes, *(f"could not be read: {why}" for why in unread)))
    text = "".join(f"{line}\n" for line in (*comments, *lines))
    fetched = planner.network.fetched
    return Resolution(plan.chosen is not None, (*pins,), (*notes,), (*unread,), text, fetched)


def _torch_pin(torch: Torch, planner: Planner) -> Pin:
    if torch == planner.current:
        return Pin("torch", torch.version, "the torch that you have")
    return Pin("torch", torch.version, "the newest of those allowed that fits all the rest")


def _pin(candidate: OnIndex, search: Search, planner: Planner) -> Pin:
    try:
        url = candidate.address if isinstance(candidate, OnPage) else None
    except UnreadableError as error:
        raise TorchlinkError(str(error)) from error
    reason = planner.reasons.why_chosen(candidate, search)
    return Pin(candidate.name, str(candidate.version), reason, url)


def _lines(pin: Pin, planner: Planner) -> list[str]:
    """`==1.0` also admits `1.0+cpu`, and an installer would prefer that."""
    needs, packages = planner.wanted.needs, planner.packages
    extras = frozenset(extra for need in needs if need.name == pin.name for extra in need.extras)
    have = packages.installed.get(pin.name)
    versions = [*packages.looked_up(pin.name), *([have.version] if have else [])]
    if pin.name == "torch" and planner.current and planner.current.build.version:
        versions += [v for v in [planner.current.build.version] if "+" in planner.current.version]
    if pin.name == "torch" and not (planner.current and planner.current.version == pin.version):
        versions += (release.version for release in packages.index.releases("torch"))
    hidden = any(other.local and other.public == pin.version for other in versions)
    name = Need(pin.name, extras=extras).with_extras
    exact = f"{name} @ {pin.url}" if pin.url else f"{name}{'===' if hidden else '=='}{pin.version}"
    return [_comment(f"{pin.name}: {pin.reason}"), exact]


def _ordinary(chosen: Chosen, planner: Planner) -> Iterator[str]:
    """The user's other requirements. Of one that was not read whole, nothing is claimed."""
    needs = [need for need in planner.wanted.needs if need.name not in ("torch", *chosen)]
    for doubt, group in grouped(needs, lambda need: planner.use.unread(need.name)).items():
        heading = f"left to the installer; {doubt}:" if doubt else None
        lines = (
            str(n._replace(specifier=combined(n.name, [n, *planner.wanted.constraints])))
            for n in group
        )
        yield from _section(
            heading or "as you gave them, since they do not use torch:", list(lines)
        )


def _held(chosen: Chosen, changed: Sequence[OnIndex], planner: Planner) -> Iterator[str]:
    """An installer considers only what it is asked to install, and would break what stays."""
    packages = planner.packages
    replaced = {name: c for name, c in chosen.items() if not isinstance(c, Installed)}
    needs = [*planner.wanted.needs, *(n for c in changed for n in packages.needs_of(c))]
    for name, own in grouped(needs, lambda need: need.name).items():
        if name in ("torch", *chosen) or packages.is_met(name, own):
            continue
        if not (limits := packages.limits_on(name, replaced)):
            continue
        holders = ", ".join(dict.fromkeys(limit.asked_by or "" for limit in limits))
        limit = Need(name, combined(name, limits))
        if packages.can_meet(name, [*own, limit]):
            yield from _section(f"for the installed {holders}:", [str(limit)])
        else:
            yield _comment(
                f"what you ask of {name} breaks the installed {holders}: it needs {limit}"
            )


def _stays_installed(candidate: Candidate, planner: Planner) -> list[str]:
    """An installer takes a build of the same version for the one that is pinned.

    pip does so even where the pin is an address, and no line of a file can make it do otherwise.
    """
    have = planner.packages.installed.get(candidate.name)
    if not have or have.version != candidate.version:
        return []
    if have.profile == candidate.profile:
        return []
    return [
        f"another build of {have} is installed, and would stay; "
        f"first run: {planner.reasons.how_to_uninstall(have.name)}"
    ]


def _section(heading: str, lines: Sequence[str]) -> list[str]:
    return [_comment(heading), *dict.fromkeys(lines)] if lines else []


def _comment(text: str) -> str:
    """One line of ASCII, which every installer reads alike, with no backslash to continue it."""
    return "# " + printable(text).encode("ascii", "backslashreplace").decode().rstrip("\\")
