"""A file on an index, read in ranges where the server allows that, and else downloaded whole."""

import hashlib
import io
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, cast

from httpx2 import Response
from unearth import Link

from torchlink.resolver.network import FetchError, Network

_TAIL = 1 << 15
"""The bytes at a wheel's end that are asked for first. They hold its directory and metadata."""
_SMALL = 1 << 18
"""A file up to this size is fetched whole, so that its hash can be checked."""
FIRST_STEP, _LARGEST_STEP = 1 << 18, 1 << 23
"""The sizes of requests. A smaller one than the first would be no quicker."""
_BY_TAIL = "tail"
_PLAIN = {"Accept-Encoding": "identity"}
_NO_SUCH_RANGE = (400, 405, 416, 500, 501)


@contextmanager
def opened(link: Link, network: Network, in_ranges: bool = True) -> Iterator[IO[bytes]]:
    """The file, with `seek`. If all of it is fetched, its hash is checked."""
    if link.is_file:
        with open(link.file_path, "rb") as file:
            _check_hash(link, file)
            yield file
        return
    with tempfile.TemporaryFile() as file:
        url = link.url_without_fragment
        response = (in_ranges and _tail(url, network, file)) or network.fetch(url, _PLAIN, file)
        size = _size(url, response) if response.status_code == 206 else file.tell()
        in_parts = size > max(_SMALL, file.tell())
        if in_parts or not hashes_of(link):
            network.unchecked[url] = _validator(url, response) or _by_tail(url, response, file)
        if in_parts:
            file.seek(0)
            yield cast(IO[bytes], Ranges(url, network, size, file.read()))
            return
        if size > file.tell():
            network.fetch(url, _PLAIN, file)
        _check_hash(link, file)
        yield file


def validator_of(link: Link, network: Network, like: str = "") -> str:
    """Text that changes when the file at this address does; empty if there is none.

    `like` is an earlier one, which tells what to ask the server.
    """
    if link.is_file:
        status = link.file_path.stat()
        return f"{status.st_size} {status.st_mtime_ns}"
    url = link.url_without_fragment
    if url not in network.unchecked and like.startswith(_BY_TAIL):
        with tempfile.TemporaryFile() as file:
            if response := _tail(url, network, file):
                network.unchecked[url] = _by_tail(url, response, file)
    if url not in network.unchecked:
        response = _first_byte(url, network) or network.fetch(url, _PLAIN, None)
        network.unchecked[url] = _validator(url, response)
    return network.unchecked[url]


def matches(hashes: Mapping[str, str] | None, file: IO[bytes]) -> bool:
    """Whether a file has the hashes that the index states for it."""
    for name, value in (hashes or {}).items():
        file.seek(0)
        if (
            name in hashlib.algorithms_guaranteed
            and not name.startswith("shake")  # it has no fixed length
            and hashlib.file_digest(cast(Any, file), name).hexdigest() != value.lower()
        ):
            return False
    file.seek(0)
    return True


def hashes_of(link: Link) -> dict[str, str]:
    """Those that the index states."""
    return link.hashes or ({link.hash_name: link.hash} if link.hash_name and link.hash else {})


def _check_hash(link: Link, file: IO[bytes]) -> None:
    if not matches(hashes_of(link), file):
        raise FetchError(link.url, "does not have the hash that the index states")


def _tail(url: str, network: Network, into: IO[bytes]) -> Response | None:
    """Write the file's end, or all of it if the server sends that. None if it refuses ranges."""
    if response := _range(url, network, f"-{_TAIL}", into):
        return response
    # Some servers know only ranges that are counted from the start.
    first = _first_byte(url, network)
    if not first or first.status_code != 206:
        return None
    size = _size(url, first)
    return _range(url, network, f"{max(size - _TAIL, 0)}-{size - 1}", into)


def _first_byte(url: str, network: Network) -> Response | None:
    """It stands for a HEAD request, which a signed address does not allow."""
    return _range(url, network, "0-0", None)


def _range(url: str, network: Network, span: str, into: IO[bytes] | None) -> Response | None:
    headers = {**_PLAIN, "Range": f"bytes={span}"}
    try:
        return network.fetch(url, headers, into, refusals=_NO_SUCH_RANGE)
    except FetchError as error:
        if error.status in _NO_SUCH_RANGE:
            return None
        raise


def _size(url: str, part: Response) -> int:
    """That of the whole file."""
    total = part.headers.get("Content-Range", "").rpartition("/")[2]
    if not total.isdecimal():
        raise FetchError(url, "sends a part of the file without saying which")
    return int(total)


def _validator(url: str, response: Response) -> str:
    headers = response.headers
    size = _size(url, response) if response.status_code == 206 else headers.get("Content-Length")
    mark = headers.get("ETag") or headers.get("Last-Modified")
    return f"{size} {mark}" if mark else ""


def _by_tail(url: str, response: Response, tail: IO[bytes]) -> str:
    """Many mirrors send no `ETag`. A wheel ends in the checksums and places of its members."""
    if response.status_code != 206:
        return ""
    tail.seek(0)
    return f"{_BY_TAIL} {_size(url, response)} {hashlib.sha256(tail.read()).hexdigest()}"


class Ranges(io.RawIOBase):
    """Asks for more at a time as reading goes on, and never past `stop`."""

    def __init__(self, url: str, network: Network, size: int, tail: bytes) -> None:
        self.stop = size
        """Where the part that is being read ends."""
        self._url, self._network, self._size = url, network, size
        self._at, self._step = 0, FIRST_STEP
        self._tail = self._last = (size - len(tail), tail)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        at = offset + (0, self._at, self._size)[whence]
        if at < 0:
            raise OSError("a place before the start of the file")
        self._at = at
        return at

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._at + size, self._size)
        parts = []
        while self._at < end:
            held = (p for p in (self._last, self._tail) if p[0] <= self._at < p[0] + len(p[1]))
            start, data = next(held, None) or self._fetch(end)
            parts.append(data[self._at - start : end - start])
            self._at += len(parts[-1])
        return b"".join(parts)

    def _fetch(self, at_least: int) -> tuple[int, bytes]:
        goes_on = 0 <= self._at - self._last[0] - len(self._last[1]) < FIRST_STEP
        self._step = min(self._step * 2, _LARGEST_STEP) if goes_on else FIRST_STEP
        end = min(
            max(at_least, min(self._at + self._step, self.stop)),
            self._tail[0],
            self._at + _LARGEST_STEP,
        )
        headers = {**_PLAIN, "Range": f"bytes={self._at}-{end - 1}"}
        response, data = self._network.read(self._url, headers, end - self._at)
        if response.status_code != 206 or len(data) != end - self._at:
            raise FetchError(self._url, "sends another part of the file than was asked for")
        self._last = (self._at, data)
        return self._last
