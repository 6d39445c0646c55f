"""Wheels that are not in the user's indexes: on their makers' pages, and in others' builds."""

import json
from collections.abc import Collection, Iterator, Sequence

from unearth import Link

from torchlink.base.errors import TorchlinkError
from torchlink.base.text import listed, numbers
from torchlink.libtorch.installs.build import Build
from torchlink.libtorch.known.pages import Label, Page, builder_of, pages
from torchlink.libtorch.known.table import other_builders
from torchlink.packages.distributions import Distribution
from torchlink.packages.requirements import Machine
from torchlink.packages.sources import wheel_address
from torchlink.resolver.candidates import OnPage, Reader
from torchlink.resolver.index import Index
from torchlink.resolver.listings import SizedLink
from torchlink.resolver.network import FetchError, UnreachableError
from torchlink.resolver.settings import Settings
from torchlink.resolver.torches import Torch

INDEXES, MAKERS = "indexes", "makers"
_LARGEST_LISTING = 128 << 20
_MOST_NEIGHBOURS = 6
"""A wheel of this kind is little but one library, so judging it is nearly a download."""
_FURTHEST_RELEASE = 3


def publishers(asked: Sequence[str], settings: Settings) -> frozenset[str]:
    """Whose pages may be asked. By default the makers', unless the user has chosen the index."""
    allowed = [INDEXES, MAKERS, *other_builders()]
    if unknown := [name for name in asked if name not in allowed]:
        choices = listed(allowed, len(allowed), "or")
        raise TorchlinkError(f"`{unknown[0]}` is not a source of wheels; choose {choices}")
    by_default = INDEXES not in asked and not settings.default_replaced
    return frozenset([*asked, *[MAKERS] * by_default])


class Makers:
    """Each page is fetched once, and only if it may be asked."""

    def __init__(
        self, index: Index, reader: Reader, machine: Machine, asked: Collection[str]
    ) -> None:
        self.failures: dict[str, str] = {}
        """By package: a page that did not answer."""
        self._index, self._reader, self._machine, self._asked = index, reader, machine, asked
        self.may_ask = MAKERS in asked
        self._listed: dict[tuple[str, Page], list[OnPage]] = {}
        self._silent: dict[str, str] = {}

    def pages(self, name: str, torch: Torch, have: Distribution | None) -> dict[Page, bool]:
        """Each with whether it may be asked. Installing a builder's wheel counts as asking."""
        origin = wheel_address(have) if have else None
        asked = {*self._asked, builder_of(name, origin) if origin else None}
        found = pages(name, torch.build, self._machine, other_labels=bool(torch.install))
        return {page: (page.by or MAKERS) in asked for page in found}

    def offers(self, name: str, torch: Torch, have: Distribution | None) -> Iterator[list[OnPage]]:
        """Lists of wheels, each newest first. Those that are labelled for this torch come first.

        Labels err both ways, so a few neighbours follow, one at a time, for the installed torch:
        of another, too little is known to go against a label.
        """
        asked = [page for page, allowed in self.pages(name, torch, have).items() if allowed]
        by_publisher = {page.by: [p for p in asked if p.by == page.by] for page in asked}
        for own in by_publisher.values():
            for page in own:
                wheels = self._wheels(name, page)
                yield [wheel for wheel in wheels if _distance(wheel.label, torch.build) == 0]
        for own in by_publisher.values() if torch.install else ():
            newest: dict[Label, OnPage] = {}
            for wheel in (wheel for page in own for wheel in self._wheels(name, page)):
                newest.setdefault(wheel.label, wheel)
            near = {label: far for label in newest if (far := _distance(label, torch.build))}
            for label in sorted(near, key=near.__getitem__)[:_MOST_NEIGHBOURS]:
                yield [w for page in own for w in self._wheels(name, page) if w.label == label]

    def lacks(self, url: str, name: str, version: str) -> bool:
        """Whether a maker's page may be asked, and has no such wheel for this machine."""
        if MAKERS not in self._asked:
            return False
        wheels = self._wheels(name, Page(url, "links", None))
        return name not in self.failures and all(str(w.version) != version for w in wheels)

    def _wheels(self, name: str, page: Page) -> list[OnPage]:
        if (name, page) not in self._listed:
            found = self._index.releases_among(name, self._links(name, page))
            wheels = [OnPage(name, each, self._machine, self._reader, page) for each in found]
            self._listed[name, page] = wheels
        return self._listed[name, page]

    def _links(self, name: str, page: Page) -> list[Link]:
        server = page.url.split("/")[2]
        self._reader.progress(server, 0, 0)
        try:
            if server not in self._silent:
                is_plain = page.kind == "links"
                return self._index.links_at(page.url) if is_plain else self._assets(page.url)
        except UnreachableError as error:
            self._silent[server] = str(error)
        except FetchError as error:
            # A bucket answers 403 for a page that it lacks, and GitHub when it has been asked much.
            if error.status == 404 or (error.status == 403 and page.kind == "links"):
                return []
            self._silent[server] = str(error).removesuffix("; check your credentials for it")
        self.failures[name] = self._silent[server]
        return []

    def _assets(self, url: str) -> list[Link]:
        network = self._reader.network
        network.public.add(url)
        _, data = network.read(url, {"Accept": "application/vnd.github+json"}, _LARGEST_LISTING)
        try:
            assets = [asset for release in json.loads(data) for asset in release["assets"]]
            return [_link(asset) for asset in assets if asset["name"].endswith(".whl")]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise FetchError(url, "sends no list of releases") from error


def _link(asset: dict[str, str]) -> Link:
    algorithm, _, digest = (asset.get("digest") or "").partition(":")
    hashes = {algorithm: digest} if digest else None
    return SizedLink(asset["browser_download_url"].strip(), hashes=hashes, size=int(asset["size"]))


def is_labelled_for(wheel: OnPage, build: Build) -> bool:
    """Whether nothing in its label differs from that build."""
    return _distance(wheel.label, build) == 0


def _distance(label: Label, build: Build) -> int | None:
    """How far a label is from a build: 0 if it names it, None if the wheel cannot serve it.

    A CPU wheel loads beside a GPU torch, but the user would lose the GPU.
    """
    have, its, release = build.accelerator, label.accelerator, numbers(build.release or "")
    if its and have and not (have.serves(its) if have.version else have.kind == its.kind):
        return None
    minors = release[1] - label.torch[1] if label.torch[1:] and release[1:] else 0
    if label.torch[:1] not in ((), release[:1]) or abs(minors) > _FURTHEST_RELEASE:
        return None
    other_patch = label.torch != release[: len(label.torch)]
    other_toolkit = bool(its and have and its.version != have.version[: len(its.version)])
    other_abi = (
        None not in (label.cxx11_abi, build.cxx11_abi) and label.cxx11_abi != build.cxx11_abi
    )
    # A wheel for an older torch is likelier to load than one for a newer.
    return other_patch + 2 * other_toolkit + 4 * abs(minors) + 2 * (minors < 0) + 7 * other_abi
