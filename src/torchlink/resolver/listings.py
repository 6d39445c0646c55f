"""The files that a page or a folder lists."""

import json
import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from unearth import Link
from unearth.collector import IndexHTMLParser

from torchlink.base.errors import TorchlinkError
from torchlink.base.text import server_of
from torchlink.resolver.network import FetchError, Network

_JSON = "application/vnd.pypi.simple.v1+json"
_ACCEPT = {"Accept": f"{_JSON}, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01"}
_LARGEST_PAGE = 128 << 20
_PLAIN_ADDRESS = re.compile(r"https://[a-z0-9.-]+/[\w./+%-]+", re.ASCII)
"""One that `urljoin`, which is slow, would leave as it is."""
_NO_INDEX = "sends a page that is not a package index"


@dataclass(eq=False, repr=False)
class SizedLink(Link):
    """A link with the file's name, and its size where the page states it."""

    size: int | None = None
    name: str = ""

    @property
    def filename(self) -> str:
        """Parsing each address of a page again would take longer than all else."""
        return self.name or super().filename


class Entry(NamedTuple):
    """One file, as its page has it. Most are for other machines, and are never read further."""

    filename: str
    page: str
    fields: dict[str, Any]
    """Named as in a page in JSON (PEP 691)."""

    def link(self) -> Link:
        """All that the page says of it. A JSON page may hold a value of any type anywhere."""
        field = self.fields.get
        try:
            metadata = field("core-metadata", field("dist-info-metadata"))
            beside = metadata if isinstance(metadata, dict) else {}
            hashes = (field("hashes") or {}).values()
            texts = [field("requires-python") or "", *hashes, *beside.values()]
            if not all(isinstance(text, str) for text in texts):
                raise TypeError("not a string")
            yanked, size = field("yanked"), str(field("size"))
            uploaded = field("upload-time") and datetime.fromisoformat(self.fields["upload-time"])
            url = self.fields["url"]
            return SizedLink(
                url if _PLAIN_ADDRESS.fullmatch(url) else urljoin(self.page, url),
                self.page,
                yank_reason="" if yanked is True else yanked or None,
                requires_python=field("requires-python"),
                dist_info_metadata=metadata,
                hashes=field("hashes"),
                upload_time=uploaded.replace(tzinfo=uploaded.tzinfo or UTC) if uploaded else None,
                size=int(size) if size.isdecimal() else None,
                name=self.filename,
            )
        except (ValueError, AttributeError, TypeError) as error:
            raise FetchError(self.page, _NO_INDEX) from error


def entries_at(place: str, network: Network, is_project: bool) -> list[Entry]:
    """None where there is no such page. A project's folder stands for its `index.html`."""
    link = (
        Link(place)
        if "://" in place or place.startswith("file:")
        else Link.from_path(Path(place).expanduser().absolute())
    )
    if link.is_file and urlsplit(link.url).netloc not in ("", "localhost") and os.name != "nt":
        raise TorchlinkError(
            f"{server_of(place)} is not a folder on this machine; write file:///PATH"
        )
    if link.is_file and (path := link.file_path).is_dir():
        if not is_project:
            return [_entry(link.url, {"url": file.as_uri()}) for file in sorted(path.iterdir())]
        link = Link.from_path(path / "index.html")
    if not network.accepts(link.url):
        raise FetchError(place, "is not HTTPS, and is not among the installer's trusted hosts")
    if link.is_wheel:
        return [_entry(link.url, {"url": link.url})]
    try:
        response, content = network.read(link.url, _ACCEPT, _LARGEST_PAGE)
    except FetchError as error:
        if error.status in (404, 410):
            return []
        raise
    page = str(response.url)
    try:
        if "json" in response.headers.get("Content-Type", ""):
            return [_entry(page, file) for file in json.loads(content)["files"] if file.get("url")]
        parser = IndexHTMLParser()
        parser.feed(content.decode(response.encoding or "utf-8"))
        page = urljoin(page, parser.base_url or "")
        return [_entry(page, _fields(anchor)) for anchor in parser.anchors if anchor.get("href")]
    except (ValueError, AttributeError, TypeError, LookupError, RecursionError) as error:
        raise FetchError(place, _NO_INDEX) from error


def _entry(page: str, fields: dict[str, Any]) -> Entry:
    path = fields["url"].partition("#")[0].partition("?")[0]
    return Entry((unquote(path) if "%" in path else path).rpartition("/")[2], page, fields)


def _fields(anchor: dict[str, str | None]) -> dict[str, Any]:
    metadata = anchor.get("data-core-metadata") or anchor.get("data-dist-info-metadata") or ""
    algorithm, _, digest = metadata.partition("=")
    return {
        "url": anchor["href"],
        "yanked": "data-yanked" in anchor and (anchor["data-yanked"] or True),
        "core-metadata": {algorithm: digest} if digest else bool(metadata),
        **{key: anchor.get(f"data-{key}") for key in ("requires-python", "upload-time", "size")},
    }
