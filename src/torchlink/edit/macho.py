"""Editing a Mach-O file: its load commands and symbol table, and then its signature."""

import os
import struct
from collections.abc import Iterable, Iterator

from torchlink.base.errors import FileError
from torchlink.edit import macho_signature as signature
from torchlink.edit.changes import Changes
from torchlink.formats.binary import DAMAGE
from torchlink.formats.macho import reader as macho
from torchlink.formats.macho.reader import MachO

_HEADER = 32
_LC_SYMTAB, _LC_DYSYMTAB = 0x2, 0xB
_N_TYPE, _N_INDR, _INDIRECT_LOCAL, _INDIRECT_ABSOLUTE = 0x0E, 0x0A, 0x80000000, 0x40000000
_PAGE = 1 << 14
_NLIST = struct.Struct("<IBBHQ")
_UNIVERSAL = {0xBE: ">8xIII", 0xBF: ">8xQQI4x"}


def write(original: MachO, path: str, changes: Changes) -> None:
    """Write the edited file, with every slice signed ad hoc."""
    try:
        parts = [MachO(original.path, original.data, s.machine) for s in original.slices]
        images = [_Image(part).edited(changes) for part in parts]
        pieces = _universal(original, images) if original.slice.offset else images
    except DAMAGE as error:
        raise FileError(original.path, "truncated or damaged Mach-O file") from error
    with open(path, "wb") as file:
        file.writelines(pieces)


def can_strip(original: MachO) -> bool:
    """Whether it has local symbols, and a signature that ours replaces without loss."""
    try:
        parts = [MachO(original.path, original.data, s.machine) for s in original.slices]
        return all(map(_can_sign, parts)) and any(map(_has_local_symbols, parts))
    except (*DAMAGE, FileError):
        return False


def _has_local_symbols(file: MachO) -> bool:
    """A stripped file may keep one, as a marker."""
    tables = (c.offset for c in file.commands if c.type == _LC_DYSYMTAB)
    return any(struct.unpack_from("<12xI", file.data, at)[0] > 1 for at in tables)


def _can_sign(file: MachO) -> bool:
    """An unsigned file needs room in its header for one more command."""
    if not {_LC_SYMTAB, _LC_DYSYMTAB} <= {command.type for command in file.commands}:
        return False
    for command in (c for c in file.commands if c.type == macho.LC_CODE_SIGNATURE):
        start, size = struct.unpack_from("<8xII", file.data, command.offset)
        start += file.slice.offset
        return signature.is_plain(file.data[start : start + size])
    segments = (c for c in file.commands if c.type == macho.LC_SEGMENT_64)
    starts = _content_offsets(file.data[c.offset : c.offset + c.size] for c in segments)
    return _HEADER + sum(command.size for command in file.commands) + 16 <= min(starts)


def _universal(original: MachO, images: list[bytearray]) -> list[bytearray]:
    layout = _UNIVERSAL[original.data[3]]
    size = struct.calcsize(layout)
    header = bytearray(original.data[: 8 + size * len(images)])
    pieces, end = [header], len(header)
    for at, image in zip(range(8, len(header), size), images, strict=True):
        power = min(struct.unpack_from(layout, header, at)[2], 16)
        start = end + -end % (1 << power)
        struct.pack_into(">" + layout[3:], header, at + 8, start, len(image), power)
        pieces += [bytearray(start - end), image]
        end = start + len(image)
    return pieces


class _Image:
    """One slice, as bytes that can be changed."""

    def __init__(self, file: MachO) -> None:
        if not file.commands:
            raise FileError(file.path, f"its {file.machine} part is 32-bit, and cannot be edited")
        self._file = file
        start = file.slice.offset
        self._data = bytearray(memoryview(file.data)[start : start + file.slice.size])
        self._commands = [bytearray(file.data[c.offset : c.offset + c.size]) for c in file.commands]

    def edited(self, changes: Changes) -> bytearray:
        self._commands = list(self._changed_commands(changes))
        for old in self._of_type(macho.LC_CODE_SIGNATURE):
            del self._data[struct.unpack_from("<8xI", old)[0] :]
        if changes.strip:
            self._drop_local_symbols()
        self._sign(os.path.basename(changes.install_name or self._file.path))
        return self._data

    def _of_type(self, kind: int) -> list[bytearray]:
        return [command for command in self._commands if _type(command) == kind]

    def _segment(self, name: bytes) -> bytearray:
        found = [c for c in self._of_type(macho.LC_SEGMENT_64) if c[8:24].rstrip(b"\0") == name]
        return found[0]

    def _changed_commands(self, changes: Changes) -> Iterator[bytearray]:
        """Imports name their library by its number, so a new one goes last."""
        for command, raw in zip(self._file.commands, self._commands, strict=True):
            if command.type in macho.DYLIB_COMMANDS:
                name = changes.renamed.get(self._file.command_text(command))
            else:
                name = changes.install_name if command.type == macho.LC_ID_DYLIB else None
            if name:
                yield _with_text(raw[: struct.unpack_from("<8xI", raw)[0]], name)
            elif command.type != macho.LC_RPATH or changes.run_paths is None:
                yield raw
        # dyld refuses a file that has the same dylib or run path twice.
        linked = {changes.renamed.get(needed.name, needed.name) for needed in self._file.needed}
        for name in dict.fromkeys(name for name in changes.added if name not in linked):
            yield _with_text(struct.pack("<6I", macho.LC_LOAD_DYLIB, 0, 24, 2, 0, 0), name)
        for folder in dict.fromkeys(changes.run_paths or ()):
            yield _with_text(struct.pack("<3I", macho.LC_RPATH, 0, 12), folder)

    def _drop_local_symbols(self) -> None:
        """As `strip -x` does. Tables in another order than the linkers' are left alone."""
        (symtab,), (dysymtab,) = self._of_type(_LC_SYMTAB), self._of_type(_LC_DYSYMTAB)
        symbols, number, strings, strings_size = struct.unpack_from("<8x4I", symtab)
        first, local, defined_at, _, undefined_at = struct.unpack_from("<8x5I", dysymtab)
        indirect_at, indirect, _, relocations = struct.unpack_from("<56x4I", dysymtab)
        tables = 16 * number + 4 * indirect + strings_size
        last = 0 <= len(self._data) - symbols - tables < 64 and symbols < strings
        if not local or first or relocations or defined_at != local or not last:
            return
        text, rows = bytearray(b" \0"), bytearray()

        def moved(index: int) -> int:
            at = len(text)
            text.extend(self._data[strings + index : self._data.index(0, strings + index) + 1])
            if len(text) > 16 * len(self._data):
                raise ValueError("names overlap")
            return at

        kept = self._data[symbols + 16 * local : symbols + 16 * number]
        for name, kind, section, detail, value in _NLIST.iter_unpack(kept):
            value = moved(value) if kind & _N_TYPE == _N_INDR else value
            rows += _NLIST.pack(moved(name), kind, section, detail, value)
        for index in struct.unpack_from(f"<{indirect}I", self._data, indirect_at):
            special = index & (_INDIRECT_LOCAL | _INDIRECT_ABSOLUTE)
            rows += struct.pack(
                "<I", index if special else index - local if index >= local else _INDIRECT_LOCAL
            )
        rows += bytes(-len(rows) % 8)
        text += bytes(-len(text) % 8)
        self._data[symbols:] = rows + text
        struct.pack_into("<3I", symtab, 12, number - local, symbols + len(rows), len(text))
        struct.pack_into("<2I", dysymtab, 12, 0, 0)
        struct.pack_into("<I", dysymtab, 24, undefined_at - local)
        struct.pack_into("<I", dysymtab, 56, symbols + len(kept) if indirect else 0)

    def _sign(self, identifier: str) -> None:
        """The signature covers the header, so that is finished first."""
        if not self._of_type(macho.LC_CODE_SIGNATURE):
            self._commands.append(bytearray(struct.pack("<4I", macho.LC_CODE_SIGNATURE, 16, 0, 0)))
        self._data += bytes(-len(self._data) % 16)
        size = signature.size(len(self._data), identifier)
        struct.pack_into("<2I", self._of_type(macho.LC_CODE_SIGNATURE)[0], 8, len(self._data), size)
        linkedit = self._segment(b"__LINKEDIT")
        in_memory, start, on_disk = struct.unpack_from("<32x3Q", linkedit)
        if (length := len(self._data) + size - start) != on_disk:
            in_memory = length + -length % _PAGE
        struct.pack_into("<3Q", linkedit, 32, in_memory, start, length)
        self._write_commands()
        code = struct.unpack_from("<40x2Q", self._segment(b"__TEXT"))
        self._data += signature.sign(self._data, identifier, code, self._file.kind == "program")

    def _write_commands(self) -> None:
        table = b"".join(self._commands)
        (former,) = struct.unpack_from("<20xI", self._data)
        room = min(_content_offsets(self._of_type(macho.LC_SEGMENT_64)))
        if (lack := _HEADER + len(table) - room) > 0:
            raise FileError(
                self._file.path,
                f"its header has no room for {lack} more bytes; "
                "link it with -Wl,-headerpad_max_install_names",
            )
        struct.pack_into("<2I", self._data, 16, len(self._commands), len(table))
        table = table.ljust(former, b"\0")
        self._data[_HEADER : _HEADER + len(table)] = table


def _content_offsets(segments: Iterable[bytes | bytearray]) -> Iterator[int]:
    """Where each segment and section begins. The header must end before the first."""
    for segment in segments:
        starts = [struct.unpack_from("<40xQ", segment)[0]]
        starts += [row[0] for row in struct.iter_unpack("<48xI28x", segment[72:])]
        yield from filter(None, starts)


def _type(command: bytearray) -> int:
    return int.from_bytes(command[:4], "little")


def _with_text(head: bytes | bytearray, text: str) -> bytearray:
    command = bytearray(head) + os.fsencode(text) + b"\0"
    command += bytes(-len(command) % 8)
    struct.pack_into("<I", command, 4, len(command))
    return command
