"""Writing a tiny x86-64 DLL that takes the place of a large one. It needs no compiler.

Each function either gives a fixed answer, or prints a message and returns a status of failure. It
cannot throw: Visual C++ compiles its callers on the assumption that a C function never does.
"""

import itertools
import struct
from collections.abc import Sequence

from torchlink.edit.stub_code import Answer, Symbol, X86Code, x86_64_answer

_PAGE, _SECTOR, _BASE = 0x1000, 0x200, 0x180000000
_IMPORTS = ("GetStdHandle", "WriteFile")
_EXPORT, _IMPORT, _EXCEPTION, _RELOCATION, _IMPORT_ADDRESS = 0, 1, 3, 5, 12
_TEXT, _RDATA = 0x60000020, 0x40000040
_DLL = 0x2022
"""An executable image, a DLL, and aware of large addresses."""
_RELOCATABLE = 0x160
"""High-entropy ASLR, and no execution of data."""
_FRAME = bytes.fromhex("01 04 01 00 0462 0000")
"""The unwind information of `sub rsp, 56`."""


class _Data:
    """The read-only section. The code has one page, before it."""

    address = 2 * _PAGE

    def __init__(self) -> None:
        self.content = bytearray()

    def add(self, content: bytes, alignment: int = 8) -> int:
        self.content += bytes(-len(self.content) % alignment) + content
        return self.end - len(content)

    def add_text(self, text: str) -> int:
        return self.add(text.encode(errors="surrogateescape") + b"\0", 1)

    @property
    def end(self) -> int:
        return self.address + len(self.content)


def stub_library(name: str, symbols: Sequence[Symbol], message: str) -> bytes:
    """The DLL's file."""
    data, directories = _Data(), [(0, 0)] * 16
    hints = [data.add(b"\0\0" + each.encode() + b"\0") for each in _IMPORTS]
    thunks = struct.pack("<3Q", *hints, 0)
    names, slots, kernel = data.add(thunks), data.add(thunks), data.add_text("KERNEL32.dll")
    directories[_IMPORT] = data.add(struct.pack("<I8xII20x", names, kernel, slots)), 40
    directories[_IMPORT_ADDRESS] = slots, len(thunks)
    text, line = data.add_text(message), f"{message}\r\n".encode(errors="replace")
    code = _failure(text, data.add(line), len(line), slots)
    function = struct.pack("<3I", _PAGE, _PAGE + len(code), data.add(_FRAME))
    directories[_EXCEPTION] = data.add(function), len(function)
    entries: dict[Answer | None, int] = {None: _PAGE}
    for answer in dict.fromkeys(symbol.answer for symbol in symbols if symbol.answer):
        entries[answer] = _PAGE + len(code)
        code += x86_64_answer(answer, entries[answer], text, windows=True)
    # Nothing needs relocating. A block of padding lets every loader move the DLL all the same.
    directories[_RELOCATION] = data.add(struct.pack("<II4x", _PAGE, 12)), 12
    directories[_EXPORT] = _add_exports(data, name, {s.name: entries[s.answer] for s in symbols})
    return _file(code, data, directories)


def _failure(message: int, line: int, size: int, slots: int) -> bytes:
    text = X86Code(_PAGE)
    text.add("4883ec38 b9", -12)  # sub rsp, 56; mov ecx, STD_ERROR_HANDLE
    text.relative("ff15", slots)  # call [GetStdHandle]
    text.relative("4889c1 488d15", line)  # mov rcx, rax; lea rdx, [line]
    text.add("41b8", size)  # mov r8d, size
    text.add("4c8d4c2428 48c7442420", 0)  # lea r9, [rsp + 40]; mov qword [rsp + 32], 0
    text.relative("ff15", slots + 8)  # call [WriteFile]
    # The result is no status of success, and is safe to read as a string.
    text.relative("488d05", message)  # lea rax, [message]
    text.add("4883c438 c3")  # add rsp, 56; ret
    return text.code


def _add_exports(data: _Data, name: str, addresses: dict[str, int]) -> tuple[int, int]:
    """The loader bisects the names. Returns the table's address and size."""
    ordered, count = sorted(addresses), len(addresses)
    own_name, names = data.add_text(name), [data.add_text(each) for each in ordered]
    arrays = (
        data.add(struct.pack(f"<{count}I", *map(addresses.get, ordered))),
        data.add(struct.pack(f"<{count}I", *names)),
        data.add(struct.pack(f"<{count}H", *range(count))),
    )
    return data.add(struct.pack("<12x7I", own_name, 1, count, count, *arrays)), 40


def _file(code: bytes, data: _Data, directories: Sequence[tuple[int, int]]) -> bytes:
    sections = ((b".text", _PAGE, code, _TEXT), (b".rdata", data.address, data.content, _RDATA))
    table, body = b"", b""
    for name, address, content, flags in sections:
        stored = bytes(content) + bytes(-len(content) % _SECTOR)
        place = (len(content), address, len(stored), _SECTOR + len(body))
        table += struct.pack("<8s4I12xI", name, *place, flags)
        body += stored
    optional = struct.pack(
        "<HBB5IQ2I6H4x2I4x2H4Q4xI32I",
        *(0x20B, 14, 0, len(code), len(data.content), 0, 0, _PAGE, _BASE, _PAGE, _SECTOR),
        *(6, 0, 0, 0, 6, 0),  # for Windows Vista and later
        *(data.end + -data.end % _PAGE, _SECTOR, 2, _RELOCATABLE),
        *(1 << 20, _PAGE, 1 << 20, _PAGE),  # stack and heap, which only a program's header sets
        *(len(directories), *itertools.chain(*directories)),
    )
    start = struct.pack("<2s58xI4sHH12xHH", b"MZ", 64, b"PE", 0x8664, 2, len(optional), _DLL)
    return (start + optional + table).ljust(_SECTOR, b"\0") + body
