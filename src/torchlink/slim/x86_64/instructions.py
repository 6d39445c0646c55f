"""Cutting a library's code into instructions. It is slow, so several cores share it."""

import os
import sys
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from iced_x86 import Decoder
from numpy.typing import NDArray

from torchlink.base.command import run_checked, thread_pool
from torchlink.base.environment import Environment
from torchlink.base.output import scratch_folder
from torchlink.formats.elf import tables
from torchlink.formats.elf.tables import Numbers
from torchlink.slim.library import Library
from torchlink.slim.x86_64 import lengths

_NOP = 0x90
_PADDING_STARTS = (0x00, 0xCC, _NOP, 0x66, 0x0F, 0x2E, 0xE9, 0xEB)
"""Zeros, traps, the forms of `nop`, and a jump over them."""
_LARGE_MODEL = bytes.fromhex("f9ffffff49bb")
"""`lea` of its own address, then `movabs r11`: how such code starts to compute addresses."""
_WORTH_A_PROCESS = 1 << 21
"""Fewer bytes of code are decoded in the time that it takes to start one."""
_PROCESSES = 2
"""The caller could not keep up with more."""


class Stretch(NamedTuple):
    """Whole functions that lie side by side, with `nop` between them."""

    address: int
    code: bytes
    starts: Numbers
    """Of its instructions, from its own start."""
    lengths: NDArray[np.uint8]


def stretches(library: Library, environment: Environment) -> Generator[Stretch]:
    """All the code that may be read, in order. A few are decoded ahead of the caller."""
    ahead: deque[Future[Stretch]] = deque()
    with thread_pool(_PROCESSES) as pool:
        for address, code in library.open_code():
            ahead.append(pool.submit(_stretch, library, address, code, environment))
            if len(ahead) > _PROCESSES:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def _stretch(library: Library, address: int, code: bytes, environment: Environment) -> Stretch:
    if (at := code.find(_LARGE_MODEL)) >= 0:
        raise library.unexplained(address + at, "is code for the large code model")
    first, last = np.searchsorted(library.starts, [address, address + len(code)])
    bounds = library.starts[first : last + 1] - address
    code = _without_padding(library, address, code, library.ends[first:last] - address, bounds[1:])
    sizes = np.frombuffer(_lengths(code, environment), np.uint8)
    places = np.append(0, np.cumsum(sizes, dtype=np.int64))
    if places[-1] < len(code):
        valid = sum(map(len, takewhile(bool, Decoder(64, code))))
        raise library.unexplained(address + valid, "is no instruction that the decoder knows")
    if len(missed := bounds[places[np.searchsorted(places, bounds)] != bounds]):
        raise library.unexplained(address + int(missed[0]), "starts inside an instruction")
    return Stretch(address, code, places[:-1], sizes)


def _without_padding(
    library: Library, address: int, code: bytes, starts: Numbers, ends: Numbers
) -> bytes:
    """Some linkers pad with zeros, which would swallow the next function's first instruction."""
    copy, padding = np.frombuffer(code, np.uint8).copy(), starts[starts < ends]
    if len(odd := padding[~np.isin(copy[padding], _PADDING_STARTS)]):
        raise library.unexplained(address + int(odd[0]), "is code that no symbol spans")
    copy[tables.ranges(starts, ends)] = _NOP
    return copy.tobytes()


def _lengths(code: bytes, environment: Environment) -> bytes:
    """The disassembler holds Python's lock, so only another process can use another core."""
    if len(code) < _WORTH_A_PROCESS:
        return lengths.lengths_of(code)
    with scratch_folder() as folder:
        source, output = Path(folder, "code"), Path(folder, "lengths")
        source.write_bytes(code)
        command = [sys.executable, "-B", "-P", "-S", lengths.__file__, str(source), str(output)]
        modules = os.pathsep.join(map(str, sys.path))
        run_checked(command, environment.with_variables(PYTHONPATH=modules))
        return output.read_bytes()
