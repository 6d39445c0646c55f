"""Finding every address that machine code names, exactly.

Position-independent x86-64 code can name an address in three ways only: a relative branch, an
operand relative to the instruction pointer, and the table of a `switch`. A disassembler gives the
length of every instruction. Plain branches, `lea` and `mov` are then read in bulk, and each other
instruction that may name an address is decoded in full.
"""

import re
from contextlib import closing

import numpy as np
from iced_x86 import Decoder, FlowControl, Mnemonic
from numpy.typing import NDArray

from torchlink.base.environment import Environment
from torchlink.formats.arrays import distinct, joined
from torchlink.formats.elf import tables
from torchlink.formats.elf.tables import Flags, Numbers
from torchlink.slim.library import Library, within
from torchlink.slim.relocations import Kind, make_relocations
from torchlink.slim.x86_64.instructions import Stretch, stretches

Code = NDArray[np.uint8]

_CALL, _JUMP, _SHORT_JUMP, _ESCAPE = 0xE8, 0xE9, 0xEB, 0x0F
_REX_W, _ADD, _MOVE, _LEA = 0x48, 0x01, 0x8B, 0x8D
_PREFIXES = (0x66, 0x67, 0xF2, 0xF3, 0x2E, 0x3E)
"""Those that a branch may have."""
_IMMEDIATE_SIZES = (0, 1, 2, 4)
_LONGEST_INSTRUCTION = 15
_TABLE_JUMP = re.compile(rb"[\x48-\x4d]\x01[\xc0-\xff]\x3e?\x41?\xff[\xe0-\xe7]")
"""`add` of two registers, then `jmp` to the sum: the end of a `switch`."""
_TABLE_JUMP_GOES_ON = (0x3E, 0x41, 0xFF)
"""The first byte of such a `jmp`."""
_THROUGH_MEMORY = (FlowControl.INDIRECT_CALL, FlowControl.INDIRECT_BRANCH)


def decode(library: Library, environment: Environment) -> tables.Rows:
    """The relocations of all code but MKL's, and of its `switch` tables.

    One that names a slot of the GOT or the PLT still has that slot as its target.
    """
    is_start = np.zeros(library.starts[-1] + 1, bool)
    found, table_jumps = [], []
    with closing(stretches(library, environment)) as decoded:
        for stretch in decoded:
            is_start[stretch.address :][stretch.starts] = True
            table_jumps += _table_jumps(stretch)
            found.append(_decode(library, stretch))
    relocations = joined(found)
    del found
    _check_branches(library, relocations, is_start)
    cases = _switch_tables(library, relocations, is_start)
    _check_switches(library, np.array(table_jumps, int), cases)
    return joined([relocations, cases])


def _table_jumps(stretch: Stretch) -> list[int]:
    """The addresses of the instructions with which a `switch` ends."""
    code = np.frombuffer(stretch.code, np.uint8)
    sums = stretch.starts[stretch.lengths == 3]
    sums = sums[code[sums + 1] == _ADD]
    sums = sums[np.isin(code.take(sums + 3, mode="clip"), _TABLE_JUMP_GOES_ON)]
    return [stretch.address + at for at in sums.tolist() if _TABLE_JUMP.match(stretch.code, at)]


def _decode(library: Library, stretch: Stretch) -> tables.Rows:
    """The relocations of its instructions."""
    address, data, starts, lengths = stretch
    code, ends = np.frombuffer(data + bytes(_LONGEST_INSTRUCTION), np.uint8), starts + lengths
    # What comes before a displacement of four bytes, or of one, that ends its instruction.
    before, opcode = code[ends - 5], code[starts]
    is_near = (before == _CALL) | (before == _JUMP)
    is_conditional = (code[ends - 6] == _ESCAPE) & (before & 0xF0 == 0x80)
    is_short = _is_short_jump(code[ends - 2])
    doubtful = is_near & (lengths > 5) | is_conditional & (lengths > 6) | is_short & (lengths == 3)
    doubtful[doubtful] = np.isin(opcode[doubtful], _PREFIXES)
    is_relative = code & 0xC7 == 5
    for size in _IMMEDIATE_SIZES:
        doubtful |= (lengths > 5 + size) & is_relative.take(ends - (5 + size), mode="clip")
    is_plain = (lengths == 7) & (opcode & 0xF8 == _REX_W) & (before & 0xC7 == 5)
    second = code[starts + 1]
    is_address, is_load = is_plain & (second == _LEA), is_plain & (second == _MOVE)
    doubtful &= ~(is_address | is_load)

    near = ends[is_near & (lengths == 5) | is_conditional & (lengths == 6)]
    short = ends[is_short & (lengths == 2)]
    found = [
        (short - 1, short, short + code[short - 1].view(np.int8), np.full(len(short), Kind.SHORT))
    ]
    for kind, end in (
        (Kind.BRANCH, near),
        (Kind.ADDRESS, ends[is_address]),
        (Kind.LOAD, ends[is_load]),
    ):
        found.append((end - 4, end, end + tables.words(code)[end - 4], np.full(len(end), kind)))
    rest = np.array(_in_full(data, starts[doubtful].tolist()), np.int64).reshape(-1, 4).T
    rows = np.concatenate([*found, rest], axis=1)
    rows[:3] += address
    source = library.piece_at(rows[0])
    # A reference within one function moves with it.
    leaves = (rows[2] < library.starts[source]) | (rows[2] >= library.starts[source + 1])
    return make_relocations(source[leaves], *rows[:, leaves])


def _is_short_jump(opcode: Code) -> Flags:
    return np.asarray((opcode == _SHORT_JUMP) | (opcode & 0xF0 == 0x70) | (opcode & 0xFC == 0xE0))


def _in_full(data: bytes, starts: list[int]) -> list[tuple[int, int, int, int]]:
    """Place, base, target and kind, for those of these instructions that name an address."""
    found = []
    decoder = Decoder(64, data)
    for start in starts:
        decoder.position = decoder.ip = start
        instruction = decoder.decode()
        end = instruction.next_ip
        if instruction.is_ip_rel_memory_operand:
            place = start + decoder.get_constant_offsets(instruction).displacement_offset
            if instruction.mnemonic == Mnemonic.LEA:
                kind = Kind.ADDRESS
            else:
                kind = Kind.CALL_SLOT if instruction.flow_control in _THROUGH_MEMORY else Kind.LOAD
            size = 4
        elif instruction.near_branch_target:
            size = decoder.get_constant_offsets(instruction).immediate_size
            place, kind = end - size, Kind.SHORT if size == 1 else Kind.BRANCH
        else:
            continue
        distance = int.from_bytes(data[place : place + size], "little", signed=True)
        found.append((place, end, end + distance, int(kind)))
    return found


def _check_branches(library: Library, relocations: tables.Rows, is_start: Flags) -> None:
    doubtful = relocations.compress(~is_start.take(relocations["target"], mode="clip"))
    branches = doubtful[np.isin(doubtful["kind"], (Kind.BRANCH, Kind.SHORT))]
    lost = ~library.is_mkl[library.piece_at(branches["target"].clip(0))]
    if lost.any():
        raise library.unexplained(int(branches["place"][lost][0]), "jumps to no instruction")


def _switch_tables(library: Library, relocations: tables.Rows, is_start: Flags) -> tables.Rows:
    """A table is a row of distances from its own start to places in the function that uses it.

    It ends at the next address that anything names, or at the first word that is no such distance.
    """
    rodata = library.sections[".rodata"]
    words = tables.words(tables.contents(library.elf, rodata))
    named = relocations[within(relocations["target"], rodata)]
    bounds = distinct(np.append(named["target"], library.starts))
    uses = named[(named["kind"] == Kind.ADDRESS) & (named["target"] % 4 == 0)]
    uses = uses[uses["target"] - rodata.address < len(words)]
    first = uses["target"].astype(np.int64) + words[uses["target"] - rodata.address]
    uses = uses[within(first, library.text)]
    found = []
    for table, user in sorted(set(uses[["target", "source"]].tolist())):
        end = min(int(bounds[np.searchsorted(bounds, table, "right")]), rodata.address + len(words))
        places = np.arange(table, end, 4)
        targets = words[places - rodata.address].astype(np.int64) + table
        homes = _homes(library, user, targets, is_start)
        length = int(np.argmin(np.append(homes >= 0, False)))
        if length and (homes[length:] >= 0).any():
            raise library.unexplained(int(places[length]), "breaks off the table of a `switch`")
        if length > 1:
            cases = make_relocations(user, places[:length], table, targets[:length], Kind.CASE)
            cases["piece"] = homes[:length]
            found.append(cases)
    return joined([relocations[:0], *found])


def _homes(library: Library, function: int, targets: Numbers, is_start: Flags) -> Numbers:
    """In which part of this function each target is an instruction; -1 for none.

    A case that cannot happen may be a label at the part's very end.
    """
    homes = np.full(len(targets), -1)
    starts_one = is_start.take(targets, mode="clip")
    for part in library.parts_of(function):
        start, end = library.starts[part], library.ends[part]
        homes[
            (targets >= start) & (targets < end) & starts_one | (targets == end) & (homes < 0)
        ] = part
    return homes


def _check_switches(library: Library, jumps: Numbers, cases: tables.Rows) -> None:
    with_table = set(cases["source"].tolist())
    for place, function in zip(jumps.tolist(), library.piece_at(jumps).tolist(), strict=True):
        # Assembly may compute a jump within itself, and so does a `switch` on labels' distances.
        is_assembly = library.is_assembly[function]
        if not is_assembly and with_table.isdisjoint(library.parts_of(function)):
            raise library.unexplained(place, "jumps through a table that was not found")
