"""`--serve`: the user's server, which runs while one `--run` talks to it."""

import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from torchlink.base import command
from torchlink.base.environment import Environment

PORT = "{port}"
MAX_START_SECONDS = 300


def free_port() -> int:
    """One that nothing on this machine listens on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def serving(words: Sequence[str], port: int, environment: Environment, log: str) -> Iterator[int]:
    """Start it, and end it after the block. Gives 0 once it listens, or else its status."""
    with open(log, "wb") as output, command.in_background(words, environment, output) as server:
        deadline = time.monotonic() + MAX_START_SECONDS
        while not (listens := _listens(port)) and server.poll() is None:
            if time.monotonic() > deadline:
                break
            time.sleep(0.02)
        if not (listens or server.returncode):
            os.write(
                output.fileno(), f"\ntorchlink: the server never listened on {PORT}\n".encode()
            )
        yield 0 if listens else server.returncode or 1


def _listens(port: int) -> bool:
    for host in ("127.0.0.1", "::1"):
        with suppress(OSError), socket.create_connection((host, port), timeout=1):
            return True
    return False
