"""The machine code that an object gets besides the library's own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchlink.formats.elf.tables import Rows
from torchlink.slim.relocations import Kind

TRAP = 0xCC
FUNCTION_ALIGNMENT = 16
WIDEST_ALIGNMENT = 64
"""That of a 512-bit vector, which assembly may keep among its instructions."""


class Stub(NamedTuple):
    """Code with two displacements, each counted from its own end."""

    code: bytes
    argument: int
    """Where the displacement of its argument is."""
    call: int
    """Where the displacement of the function that it calls is."""


REMOVED = Stub(bytes.fromhex("488d3d00000000 e900000000"), 3, 8)
"""`lea rdi, [label]; jmp function`. It has no frame, so an exception passes it."""
TLS_BLOCK = Stub(bytes.fromhex("50 66488d3d00000000 666648e800000000 59 c3"), 5, 13)
"""`push rax`; the call for one variable, the block's first; `pop rcx; ret`."""
SKIPPED = bytes.fromhex("c3")
"""`ret`"""
DECLINED = bytes.fromhex("b803000000 c3")
"""`mov eax, dnnl_unimplemented; ret`"""
JUMP = bytes.fromhex("e900000000")

_CALL_FOR_VARIABLE = np.frombuffer(bytes.fromhex("666648e8"), np.uint8)
_INDIRECT, _CALL_THEN_NOP = 0xFF, np.frombuffer(bytes.fromhex("90e8"), np.uint8)


def call_after(relocations: Rows, code: NDArray[np.uint8], places: NDArray[np.int64]) -> Rows:
    """For each request for thread-local storage, how far on its call's displacement lies.

    Every such call is made a direct one, which is the form that all linkers know.
    """
    for_variable = relocations["kind"] == Kind.TLS_VARIABLE
    indirect = ~for_variable & (code[places + 4] == _INDIRECT)
    code[places[for_variable, None] + np.arange(4, 8)] = _CALL_FOR_VARIABLE
    code[places[indirect, None] + np.arange(4, 6)] = _CALL_THEN_NOP
    return np.select([for_variable, indirect], [8, 6], 5)
