"""ELF relocatable objects."""

import struct

import numpy as np
from numpy.typing import NDArray

from torchlink.formats.objects import tables as t

_MACHINES = {62: "x86_64", 183: "aarch64"}
_SECTION = "name:<u4 type:<u4 flags:<i8 _:V8 offset:<i8 size:<i8 link:<u4 info:<u4 __:V16"
_SYMBOL = "name:<u4 info:u1 _:V1 section:<u2 value:<i8 __:V8"
_RELOCATION = "offset:<i8 type:<u4 symbol:<u4 addend:<i8"
_SYMTAB, _RELA, _NOBITS, _INIT_ARRAY, _PREINIT_ARRAY, _SYMTAB_SHNDX = 2, 4, 8, 14, 16, 18
_WRITE, _ALLOC, _EXECUTE, _MERGE, _STRINGS = 0x1, 0x2, 0x4, 0x10, 0x20
_RESERVED, _EXTENDED = 0xFF00, 0xFFFF
_STB_WEAK = 2
_X86_RELATIVE = (2, 4, 9, 41, 42)
_BY_NAME = {
    ".ctors": t.STARTUP,
    ".data.rel.ro": t.CONSTANT,
    ".data.rel.local.DW.ref.": t.OTHER,
    ".eh_frame": t.OTHER,
    ".gcc_except_table": t.OTHER,
}


def read(data: bytes) -> t.ObjectFile:
    """An object for a 64-bit, little-endian machine."""
    kind, cpu, start, number, titles = struct.unpack_from("<HH20xQ12xHH", data, 16)
    if cpu not in _MACHINES or data[4:6] != b"\2\1":
        raise t.OtherMachine
    if kind != 1:
        raise ValueError("not relocatable")
    # With 65,280 sections or more, the real counts are in the first header.
    first = t.table(data, _SECTION, start, 1)[0]
    sections = t.table(data, _SECTION, start, number or int(first["size"]))
    types, offsets = sections["type"], t.wide(sections["offset"])
    sizes = np.where((types == _NOBITS) | (types == 0), 0, sections["size"])

    def contents(index: int) -> bytes:
        return data[offsets[index] : int(offsets[index]) + int(sizes[index])]

    titles = first["link"] if titles == _EXTENDED else titles
    roles = _roles(types, sections["flags"], _heads(contents(titles), sections["name"]))
    symtab = [*np.flatnonzero(types == _SYMTAB), 0][0]
    symbols = t.table(data, _SYMBOL, offsets[symtab], sizes[symtab] // 24)
    names = t.names_at(contents(sections["link"][symtab]), t.wide(symbols["name"]))
    if "__gnu_lto_slim" in names:
        raise t.NoMachineCode
    homes = t.wide(symbols["section"])
    placed = (homes < _RESERVED) | (homes == _EXTENDED)
    for index in np.flatnonzero(types == _SYMTAB_SHNDX)[:1]:
        homes = np.where(homes == _EXTENDED, np.frombuffer(contents(index), "<u4"), homes)
    addresses = np.where(placed, homes << 32 | symbols["value"] & t.OFFSET, t.NOWHERE)
    bindings = symbols["info"] >> 4
    # Binding 10, GNU's `unique`, is that of the static variables of inline functions.
    scopes = np.select([bindings == 0, bindings >= _STB_WEAK], [t.LOCAL, t.WEAK], t.GLOBAL)

    tables = np.flatnonzero(types == _RELA)
    tables = tables[roles[sections["info"][tables]] != t.OTHER]
    patched, numbers = t.wide(sections["info"][tables]), sizes[tables] // 24
    rows = t.joined(data, _RELOCATION, offsets[tables], offsets[tables] + 24 * numbers)
    # x86 counts from the end of the field.
    behind = np.isin(rows["type"], _X86_RELATIVE if cpu == 62 else ()) * 4
    startup = [*np.flatnonzero(roles == t.STARTUP), *tables[roles[patched] == t.STARTUP]]
    return t.ObjectFile(
        "ELF", _MACHINES[cpu], data, offsets, sizes, roles,
        names, np.where(homes == 0, 0, addresses), scopes,
        np.repeat(patched << 32, numbers) | rows["offset"] & t.OFFSET,
        t.wide(rows["symbol"]), rows["addend"] + behind,
        [slice(start + 64 * index + 32, start + 64 * index + 40) for index in startup],
    )  # fmt: skip


def _roles(types: t.Numbers, flags: t.Numbers, titles: NDArray[np.bytes_]) -> t.Numbers:
    conditions = {
        t.OTHER: flags & _ALLOC == 0,
        t.STARTUP: (types == _INIT_ARRAY) | (types == _PREINIT_ARRAY),
        t.CODE: flags & _EXECUTE != 0,
        t.VARIABLE: flags & _WRITE != 0,
        t.POOL: flags & (_MERGE | _STRINGS) == _MERGE,
    }
    roles = np.select(list(conditions.values()), list(conditions), t.CONSTANT)
    for prefix, role in _BY_NAME.items():
        roles[titles.astype(f"S{len(prefix)}") == prefix.encode()] = role
    return roles


def _heads(strings: bytes, offsets: t.Numbers) -> NDArray[np.bytes_]:
    """The first bytes at these offsets. C++ has thousands of sections, with long names."""
    width = max(map(len, _BY_NAME))
    heads = np.ndarray(len(strings) + 1, f"S{width}", strings + bytes(width), strides=(1,))
    return heads[offsets]
