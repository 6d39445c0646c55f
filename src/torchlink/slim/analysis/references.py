"""Every reference of a library, with its place, and with the GOT and the PLT seen through.

A reference that cannot be explained stops the job: a wrong guess would give wrong numbers.
"""

from typing import NamedTuple

import numpy as np

from torchlink.base.environment import Environment
from torchlink.formats.arrays import among, distinct, joined
from torchlink.formats.elf import tables
from torchlink.formats.elf.tables import Flags, Numbers, Rows, ranges
from torchlink.slim.analysis.graph import Edges, join
from torchlink.slim.library import Library, reading, within
from torchlink.slim.relocations import NOWHERE, Kind, make_relocations
from torchlink.slim.x86_64 import relocation_types
from torchlink.slim.x86_64.disassembler import require_disassembler
from torchlink.slim.x86_64.stubs import WIDEST_ALIGNMENT

OVERSHOOT = 4096
"""How far outside an object code may point, in bytes, when it folds an index into the address.

oneDNN's `gemm` points 320 bytes before an array. Constants within this distance stay in place.
"""
SMALL_OVERSHOOT = 512
"""The same where a page would cost too much: for a table of pointers, a huge object or a string."""
SMALLEST_ARRAY = 128
"""What a constructor makes of fewer bytes is taken for a string, a container or a lock."""
_NAMES_END_OF_DATA = "^(de)?register_tm_clones$"
"""The compiler's own start-up code points at the end of the variables, and means none of them."""
_THREAD_LOCAL = (Kind.TLS_VARIABLE, Kind.TLS_BLOCK, Kind.TLS_OFFSET)


class References(NamedTuple):
    """The relocations, as edges between pieces."""

    calls: Edges
    """The source runs the target."""
    addresses: Edges
    """The source holds the target's address, to call it later or to hand it on."""
    strings: Edges
    """The source holds an address in read-only data. The target is that address, not a piece."""


def find_relocations(library: Library, environment: Environment) -> Rows:
    """Those of the code, of its exception tables and of the data."""
    require_disassembler()
    from torchlink.slim.x86_64.decode import decode

    loaded = _dynamic_relocations(library)
    own = _through_got(library, _through_plt(library, decode(library, environment)), loaded)
    is_pointer = np.isin(loaded["kind"], relocation_types.POINTERS)
    pointers = loaded[is_pointer & ~within(loaded["place"], *library.slot_tables())]
    pointers["kind"] = Kind.POINTER
    relocations = joined([own, _caught_types(library), pointers])
    del own  # Each copy takes over 100 MB.
    _place_targets(library, relocations)
    return relocations.compress(~_is_mkl_table(library, relocations))


def _dynamic_relocations(library: Library) -> Rows:
    """What the loader writes, in order of place. The kind is still the relocation's type."""
    with reading():
        rows = tables.relocations(library.elf)
        rows = rows.take(np.argsort(rows["address"], kind="stable"))
        rows = rows[rows["type"] != relocation_types.NONE]
        symbol = library.exports.rows[rows["symbol"]]
    known = np.isin(rows["type"], relocation_types.POINTERS + relocation_types.THREAD_LOCAL)
    known &= within(rows["address"], *library.data_sections())
    known &= (symbol["info"] & 15 != tables.STT_IFUNC) | (symbol["section"] == 0)
    if not known.all():
        raise library.unexplained(int(rows["address"][~known][0]), "has an unusual relocation")
    target = np.where(symbol["section"] != 0, symbol["address"], 0) + rows["addend"]
    place = rows["address"]
    relocations = make_relocations(library.piece_at(place), place, place, target, rows["type"])
    # A local symbol is bound by its value.
    relocations["symbol"] = np.where(symbol["info"] >> 4, rows["symbol"], 0)
    return relocations


def _through_plt(library: Library, decoded: Rows) -> Rows:
    """Those of functions. A branch to an entry of the PLT is aimed at its slot in the GOT."""
    in_text = library.is_code[decoded["source"]]
    relocations, of_entries = decoded.compress(in_text), decoded.compress(~in_text)
    slots = np.zeros(len(library), np.int64)
    jumps = of_entries[of_entries["kind"] == Kind.CALL_SLOT]
    slots[jumps["source"]] = jumps["target"]
    leaves_text = ~within(relocations["target"], library.text)
    index = np.flatnonzero(leaves_text & (relocations["kind"] == Kind.BRANCH))
    slot = slots[library.piece_at(relocations["target"][index])]
    relocations["target"][index[slot != 0]] = slot[slot != 0]
    return relocations


def _through_got(library: Library, relocations: Rows, loaded: Rows) -> Rows:
    """Give each relocation that names a slot of the GOT what the loader puts there."""
    empty = [section.address for section in library.sections.values() if not section.size]
    names_nothing = (relocations["kind"] == Kind.ADDRESS) & np.isin(relocations["target"], empty)
    index = np.flatnonzero(within(relocations["target"], *library.slot_tables()) & ~names_nothing)
    users = relocations.take(index)
    loaded = np.append(loaded, make_relocations(0, 0, 0, 0, relocation_types.NONE))
    slots = loaded.take(np.searchsorted(loaded["place"][:-1], users["target"]))
    is_module = slots["kind"] == relocation_types.TLS_MODULE
    if (
        lost := (slots["place"] != users["target"]) | (users["kind"] == Kind.ADDRESS) ^ is_module
    ).any():
        raise library.unexplained(int(users["place"][lost][0]), "uses a slot in an unusual way")
    users["target"], users["symbol"] = slots["target"], slots["symbol"]
    users["in_slot"] = users["kind"] != Kind.BRANCH
    users["kind"][slots["kind"] == relocation_types.TLS_FROM_THREAD] = Kind.TLS_OFFSET

    # The slot after a module's holds the variable's offset: from the linker, or from its symbol.
    file = np.frombuffer(library.elf.data, np.uint8)
    places = library.offset_of(users["place"][is_module])
    for_variable = relocation_types.asks_for_one_variable(file, places)
    users["kind"][is_module] = np.where(for_variable, Kind.TLS_VARIABLE, Kind.TLS_BLOCK)
    second = slots["place"][is_module].astype(np.int64) + 8
    filled = loaded[np.searchsorted(loaded["place"][:-1], second)]
    written = tables.words(file)[library.offset_of(second)]
    users["target"][is_module] = np.where(filled["place"] == second, filled["target"], written)
    for column in ("target", "symbol", "in_slot", "kind"):
        relocations[column][index] = users[column]
    return relocations


def _caught_types(library: Library) -> Rows:
    """The types that each function catches, and the routine that its unwind record names."""
    frames, owners, found = library.frames, library.frame_owners, []
    chosen = library.is_code[owners] & ~library.is_mkl[owners] & (frames.handlers != 0)
    with reading():
        starts = library.offset_of(frames.handlers[chosen])
        ends = starts + library.handler_sizes[chosen]
        rows = np.stack([owners[chosen], frames.handlers[chosen], starts, ends], axis=1)
        for owner, address, start, end in rows.tolist():
            table = library.elf.data[start:end]
            for at in tables.caught_types(table):
                if distance := int.from_bytes(table[at : at + 4], "little", signed=True):
                    found.append((owner, address + at, address + at + distance))
    source, place, target = np.array(found, np.int64).reshape(-1, 3).T
    return make_relocations(source, place, place, target, Kind.CATCH)


def _place_targets(library: Library, relocations: Rows) -> None:
    """Find each target's piece. An address just past a section's end is one of that section."""
    imported = (relocations["symbol"] != 0) & (
        library.exports.rows["section"][relocations["symbol"]] == 0
    )
    index = np.flatnonzero(
        ~imported & ~np.isin(relocations["kind"], _THREAD_LOCAL) & (relocations["piece"] == NOWHERE)
    )
    symbol, target = relocations["symbol"][index], relocations["target"][index]
    address = np.where(symbol != 0, library.exports.rows["address"][symbol], target)
    piece = library.piece_at(address)
    can_hold = library.is_code | library.is_data
    piece -= ~can_hold[piece] & (library.starts[piece] == address)
    if not can_hold[piece].all():
        place = int(relocations["place"][index[~can_hold[piece]][0]])
        raise library.unexplained(place, "points outside the code and the data")
    relocations["piece"][index] = piece


def to_mkl(library: Library, relocations: Rows) -> Flags:
    """The relocations whose target is MKL's code."""
    return np.asarray((relocations["piece"] != NOWHERE) & library.is_mkl[relocations["piece"]])


def _is_mkl_table(library: Library, relocations: Rows) -> Flags:
    """Pointers to MKL's code are MKL's own, but for those in a C++ object or that code loads."""
    found = (relocations["kind"] == Kind.POINTER) & to_mkl(library, relocations)
    loaded = relocations["target"][np.isin(relocations["kind"], (Kind.LOAD, Kind.CALL_SLOT))]
    pointers = relocations[found]
    found[found] = ~library.named("^_Z")[pointers["source"]] & ~among(pointers["place"], loaded)
    return np.asarray(found)


def as_edges(library: Library, relocations: Rows) -> References:
    """Which piece needs which."""
    is_end = library.named(_NAMES_END_OF_DATA)[relocations["source"]]
    relocations = relocations.compress(~(is_end & library.is_variable[relocations["piece"]]))
    own = relocations.compress(relocations["piece"] != NOWHERE)
    kind = own["kind"]
    edges = Edges(own["source"].astype(np.int64), own["piece"].astype(np.int64))
    is_call = np.isin(kind, (Kind.BRANCH, Kind.SHORT, Kind.CASE))
    is_call |= (kind == Kind.CALL_SLOT) & own["in_slot"]
    # An address inside a compiled function is a label: only that function jumps there.
    is_label = library.is_code[edges.target] & ~library.is_assembly[edges.target]
    is_label &= (kind == Kind.POINTER) & (library.starts[edges.target] != own["target"])
    is_string = within(own["target"], library.sections[".rodata"])
    is_string &= np.isin(kind, (Kind.ADDRESS, Kind.POINTER))
    pools = _constant_pools(library, own)
    is_held = ~is_call & ~is_label & ~pools[edges.source]
    return References(
        join(edges.where(is_call), _falling_through(library)),
        join(
            edges.where(is_held),
            _through_pools(own, pools),
            _to_nearby_tables(library, relocations, pools),
        ),
        join(Edges(edges.source, own["target"].astype(np.int64)).where(is_string)),
    )


def may_overshoot(library: Library, relocations: Rows) -> Flags:
    """The relocations whose target may not lie in the object that is meant."""
    found = (relocations["kind"] == Kind.ADDRESS) & (relocations["piece"] != NOWHERE)
    is_object = library.is_data & ~library.is_module_handle
    return np.asarray(found & is_object[relocations["piece"]])


def indexed_pieces(library: Library, relocations: Rows) -> Numbers:
    """What such a relocation may mean: no class data, and none that is bound by name."""
    found = library.is_data & ~library.is_class_data
    by_name = relocations["piece"][(relocations["symbol"] != 0) & (relocations["piece"] != NOWHERE)]
    found[by_name[library.is_whole_object[by_name]]] = False
    return np.flatnonzero(found)


def nearby(
    library: Library, pieces: Numbers, targets: Numbers, reach: int | Numbers
) -> tuple[Numbers, Numbers]:
    """For each target, the range of these pieces that lie within reach of it."""
    first = np.searchsorted(library.starts[pieces + 1], targets - reach)
    return first, np.searchsorted(library.starts[pieces], targets + reach, "right")


def _constant_pools(library: Library, own: Rows) -> Flags:
    """Stretches without a name that code only ever loads from: the compiler's own constants.

    Those of several source files may lie side by side, so each load counts for itself.
    """
    is_load = (own["kind"] == Kind.LOAD) & ~own["in_slot"]
    found = np.zeros(len(library), bool)
    found[own["piece"][is_load]] = True
    found[own["piece"][~is_load]] = False
    constant = [s for name, s in library.sections.items() if name.startswith(".data.rel.ro")]
    return found & ~library.is_whole_object & within(library.starts, *constant)


def _through_pools(own: Rows, pools: Flags) -> Edges:
    """From each load to what it loads. A constant is aligned to its width."""
    loads, pointers = own[pools[own["piece"]]], own[pools[own["source"]]]
    start = loads["target"].astype(np.int64)
    width = np.minimum(start & -start, WIDEST_ALIGNMENT)
    first, last = (np.searchsorted(pointers["place"], at) for at in (start, start + width))
    sources = np.repeat(loads["source"].astype(np.int64), last - first)
    return Edges(sources, pointers["piece"][ranges(first, last)].astype(np.int64))


def _to_nearby_tables(library: Library, relocations: Rows, pools: Flags) -> Edges:
    """From code that points near a table of pointers, to that table."""
    holders = distinct(relocations["source"][relocations["kind"] == Kind.POINTER])
    tables_ = np.intersect1d(
        indexed_pieces(library, relocations),
        holders[(library.sizes[holders] > 8) & ~pools[holders]],
    )
    # A constructor names exactly the object that it makes, and a small one is no table.
    made = library.is_constructor[relocations["source"]] & library.is_variable[relocations["piece"]]
    objects = relocations["piece"][made]
    tables_ = np.setdiff1d(tables_, objects[library.sizes[objects] < SMALLEST_ARRAY])
    loose = relocations[may_overshoot(library, relocations) & ~made]
    # Code names a class's virtual table at its first function, and its type at the start.
    offset = loose["target"] - library.starts[loose["piece"]]
    loose = loose[~(library.is_class_data[loose["piece"]] & np.isin(offset, (0, 16)))]
    first, last = nearby(library, tables_, loose["target"].astype(np.int64), SMALL_OVERSHOOT)
    sources = np.repeat(loose["source"].astype(np.int64), last - first)
    return Edges(sources, tables_[ranges(first, last)])


def _falling_through(library: Library) -> Edges:
    """Assembly may run on into a piece that only an unwind record marks."""
    pieces = np.flatnonzero(library.runs_on)
    return Edges(pieces, pieces + 1)
