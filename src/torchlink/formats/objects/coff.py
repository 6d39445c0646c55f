"""COFF objects, those built with `/bigobj` too."""

import re
import struct

import numpy as np

from torchlink.formats.objects import tables as t
from torchlink.formats.pe import coff

_BIG = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")
"""The class of a `/bigobj` file. One built with `/GL` has the same header and another class."""
_SECTION = "name:S8 _:V8 size:<u4 offset:<u4 table:<u4 __:V4 relocations:<u2 ___:V2 flags:<u4"
_SYMBOL = "short:<u4 long:<u4 value:<u4 section:{} _:V2 storage:u1 extra:u1"
_RELOCATION = "offset:<u4 symbol:<u4 type:<u2"
_CODE, _UNINITIALISED, _REMOVED, _COMDAT = 0x20, 0x80, 0x2000A00, 0x1000
_MANY_RELOCATIONS, _WRITE = 0x1000000, 0x80000000
_EXTERNAL, _WEAK_EXTERNAL = 2, 105
_LAST_SMALL_SECTION = 0xFEFF
_ARM64_ADDRESS = 0xE


def read(data: bytes) -> t.ObjectFile:
    """An object for x86-64 or ARM64."""
    big = data.startswith(b"\0\0\xff\xff")
    if big and data[12:28] != _BIG:
        raise t.NoMachineCode
    if (machine := coff.machine_of(data)) not in ("x86_64", "aarch64"):
        raise t.OtherMachine
    number, symbols_at, count = struct.unpack_from("<44xIII" if big else "<2xH4xII", data)
    start = 56 if big else 20
    # The row before the first stands for "no section", so that numbers serve as indexes.
    sections = t.table(bytes(40) + data[start : start + 40 * number], _SECTION, 0, number + 1)
    offsets, flags = t.wide(sections["offset"]), t.wide(sections["flags"])
    sizes = np.where(flags & _UNINITIALISED, 0, t.wide(sections["size"]))
    roles = _roles(sections["name"], flags)
    names, addresses, scopes = _symbols(data, symbols_at, count, big, flags)
    for index in np.flatnonzero(sections["name"] == b".drectve")[:1]:
        directives = data[offsets[index] : offsets[index] + sizes[index]].decode("latin-1")
        names += re.findall(r'(?i)[-/]include:"?([^\s"\0]+)', directives)
    included = len(names) - count

    tables, numbers = t.wide(sections["table"]), t.wide(sections["relocations"])
    # A count that does not fit 16 bits takes the place of the first relocation.
    many = np.flatnonzero(flags & _MANY_RELOCATIONS)
    numbers[many] = t.words_at(data, tables[many]) - 1
    tables[many] += 10
    numbers[roles == t.OTHER] = 0
    rows = t.joined(data, _RELOCATION, tables, tables + 10 * numbers)
    homes = np.repeat(np.arange(number + 1), numbers)
    addends = t.words_at(data, np.minimum(offsets[homes] + rows["offset"], len(data) - 4))
    if machine == "aarch64":
        addends[rows["type"] != _ARM64_ADDRESS] = 0
    headers = [start + 40 * (index - 1) for index in np.flatnonzero(roles == t.STARTUP)]
    return t.ObjectFile(
        "COFF", machine, data, offsets, sizes, roles,
        names, np.append(addresses, [0] * included).astype(np.int64),
        np.append(scopes, [t.GLOBAL] * included).astype(np.int64),
        homes << 32 | rows["offset"], t.wide(rows["symbol"]), addends,
        [slice(at + 16, at + 36) for at in headers],
    )  # fmt: skip


def _roles(titles: "np.typing.NDArray[np.bytes_]", flags: t.Numbers) -> t.Numbers:
    def called(*prefixes: bytes) -> "np.typing.NDArray[np.bool_]":
        return np.array([title.startswith(prefixes) for title in titles.tolist()])

    conditions = {
        t.OTHER: (flags == 0) | (flags & _REMOVED != 0) | called(b".pdata", b".xdata"),
        t.STARTUP: called(b".CRT$XC", b".CRT$XI", b".ctors"),
        t.CODE: flags & _CODE != 0,
        t.VARIABLE: flags & _WRITE != 0,
    }
    return np.select(list(conditions.values()), list(conditions), t.CONSTANT)


def _symbols(
    data: bytes, start: int, count: int, big: bool, flags: t.Numbers
) -> tuple[list[str], t.Numbers, t.Numbers]:
    """Relocations count the auxiliary records too, so those stay, as nameless local symbols."""
    rows = t.table(data, _SYMBOL.format("<i4" if big else "<u2"), start, count)
    width, extras = rows.itemsize, rows["extra"].tolist()
    real, index = np.zeros(count, bool), 0
    while index < count:
        real[index] = True
        index += 1 + extras[index]
    long = real & (rows["short"] == 0)
    names = t.names_at(data[start + width * count :], np.where(long, t.wide(rows["long"]), 3))
    for index in np.flatnonzero(~long).tolist():
        at = start + width * index
        names[index] = data[at : at + 8].rstrip(b"\0").decode("latin-1") if real[index] else ""

    homes = np.where(real, t.wide(rows["section"]), 0)
    absolute = (homes < 0) | (homes > _LAST_SMALL_SECTION) & (not big)
    homes[absolute] = 0
    addresses = np.where(homes > 0, homes << 32 | rows["value"], 0)
    external = real & (rows["storage"] == _EXTERNAL)
    addresses[absolute | external & (homes == 0) & (rows["value"] > 0)] = t.NOWHERE
    scopes = np.where(external, np.where(flags[homes] & _COMDAT, t.WEAK, t.GLOBAL), t.LOCAL)
    # A weak external names its default symbol in the record after it.
    weak = np.flatnonzero(real & (rows["storage"] == _WEAK_EXTERNAL))
    defaults = addresses[rows["short"][weak + 1]]
    addresses[weak], scopes[weak] = np.where(defaults > t.NOWHERE, defaults, 0), t.WEAK
    return names, addresses, scopes
