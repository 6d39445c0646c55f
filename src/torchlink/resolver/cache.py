"""What was learnt of each published file, by its hash or its address. No address is stored."""

import json
from collections.abc import Callable
from typing import Any

from unearth import Link

from torchlink.base import cache
from torchlink.base.environment import Environment
from torchlink.resolver.network import Network
from torchlink.resolver.remote_file import hashes_of, validator_of

_MAX_ENTRIES = 20_000
"""Far more than the largest application needs. Most take a few kilobytes."""


class Cache:
    """The answers about published files."""

    def __init__(self, environment: Environment) -> None:
        self._entries = cache.Cache(environment, "resolve")
        self._entries.trim(_MAX_ENTRIES)

    def get(self, file: Link, network: Network, what: str, find_out: Callable[[], Any]) -> Any:
        """The stored answer about a file, or a new one.

        An answer from bytes that had the stated hash holds for good. Any other, such as one from
        parts of the file, holds only while the server says that the file has not been replaced.
        """
        if not self._entries.folder:
            return find_out()
        hashes, url = hashes_of(file), file.url_without_fragment
        identity = hashes.get("sha256") or sorted(hashes.items()) or file.redacted
        key = json.dumps([identity, file.dist_info_metadata, what])
        if entry := self._entries.read(key):
            validator, answer = json.loads(bytes(entry))
            if validator is None or validator == validator_of(file, network, validator):
                return answer
        answer = find_out()
        validator = None if hashes and url not in network.unchecked else validator_of(file, network)
        text = json.dumps([validator, answer])
        if validator != "":
            self._entries.write(key, text.encode())
        return json.loads(text)[1]
