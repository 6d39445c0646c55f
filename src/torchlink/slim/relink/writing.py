"""One relocatable object from the live pieces of one shared library."""

import struct
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from torchlink.formats.arrays import among, distinct
from torchlink.formats.elf import tables
from torchlink.formats.elf.tables import STB_GLOBAL, STB_LOCAL, STB_WEAK, Flags, Numbers, Rows
from torchlink.formats.objects.elf_writer import ObjectWriter, as_bytes
from torchlink.slim.analysis.contents import Contents
from torchlink.slim.analysis.references import to_mkl
from torchlink.slim.library import Library, within
from torchlink.slim.relink import folding, frames, symbols
from torchlink.slim.relink.layout import lay_out
from torchlink.slim.relocations import NOWHERE, Kind
from torchlink.slim.x86_64 import arguments, relocation_types, stubs

REPORTER = "torchlink_removed"
"""The function of `runtime.cpp` that a stub calls with its label."""
_THREAD_LOCAL = (Kind.TLS_VARIABLE, Kind.TLS_BLOCK, Kind.TLS_OFFSET)


class Choice(NamedTuple):
    """What goes into an object."""

    live: Flags
    wanted: Collection[str] = ()
    """The exports that other files use. A function among them that is not live gets a stub."""
    offered: Collection[int] = ()
    """Functions that become global under all their names, though they may have been local."""
    labels: Mapping[int, str] = {}
    """For a piece that is not live, the name in its stub's message. The default is its own."""
    skipped: Collection[int] = ()
    """Pieces whose stub just returns."""
    removed: Sequence[str] = ()
    """The operators and features that are gone, for the note that `check` reads."""
    priority: int | None = None
    """In a program, when its constructors run. None for a shared library."""
    declined: Collection[int] = ()
    """Pieces whose stub tells oneDNN to try its next implementation."""
    erased_calls: Collection[int] = ()
    """The places of calls that are not made. Each would have returned its first argument."""
    wrapped: Mapping[int, str] = {}
    """Functions whose callers get `torchlink_NAME`, which may call `torchlink_original_NAME`."""
    replaced: Collection[str] = ()
    """Imports in whose place `torchlink_NAME` is called."""
    redirected: Mapping[int, int] = {}
    """Relocations that take another's target, by their rows."""


class Written(NamedTuple):
    """What an object holds."""

    exports: list[str]
    imports: set[str]
    pieces: Flags
    """Those that it has a copy of. A function that was folded into its twin has none."""
    unwind_size: int
    size: int
    """Of all that is loaded."""


def write_object(library: Library, contents: Contents, choice: Choice, path: str) -> Written:
    """Write it. MKL is left out unread, and calls into it are left to the linker."""
    return _Object(library, contents, choice).write(path)


def _of_live_pieces(relocations: Rows, live: Flags, redirected: Mapping[int, int]) -> Rows:
    rows = np.flatnonzero(live[relocations["source"]])
    found = relocations.take(rows)
    own, others = np.array(list(redirected.items()), np.int64).reshape(-1, 2).T
    is_live = live[relocations["source"][own]]
    for column in ("target", "piece", "symbol"):
        found[column][np.searchsorted(rows, own[is_live])] = relocations[column][others[is_live]]
    return found


class _Object:
    """Its steps run in the order in which `write` names them."""

    def __init__(self, library: Library, contents: Contents, choice: Choice) -> None:
        self.library, self.choice = library, choice
        self.live = choice.live & ~library.is_mkl
        self.live[library.piece_at(frames.personalities(library))] = True
        # A pointer to data that nothing needs is left empty. Variables all keep their places.
        is_gone = library.is_data & ~self.live & ~library.is_variable
        every = _of_live_pieces(contents.relocations, self.live, choice.redirected)
        is_empty = is_gone[every["piece"]]
        is_erased = among(every["place"], list(choice.erased_calls))
        self.erased, used = every[is_erased & ~is_empty], every.compress(~is_erased & ~is_empty)
        self.exports = exports = symbols.choose_exports(library, self.live, used, choice.wanted)
        named = exports.piece[exports.by_name & (exports.piece != NOWHERE)]
        # A hash takes no account of the relocations that are dropped here.
        changed = every["source"][is_erased | is_empty]
        apart = np.concatenate([named, changed, np.array(list(choice.wrapped), int)])
        by_name = exports.by_name[used["symbol"]]
        twins = folding.twins(library, contents.hashes, self.live, used, by_name, apart)
        self.written = self.live & (twins == np.arange(len(library)))
        self.used = used.compress(self.written[used["source"]])
        self.layout = lay_out(library, contents.indexed, self.written, self.used)
        self.unwinding = frames.unwinding(library, self.written)
        self.writer = ObjectWriter(relocation_types.MACHINE)
        self.undefined: dict[str, int] = {}
        # By section of the object: its contents, and the symbol for its start.
        self.contents = [as_bytes(b"")]
        self.anchors = [0]
        # By piece: its section, and what turns an old address into an offset there.
        self.home = self.layout.section[twins] + 1
        self.shift = self.layout.shift[twins] + library.starts[twins] - library.starts

    def write(self, path: str) -> Written:
        self._erase_addresses()
        self._add_sections()
        names = self._add_symbols()
        self._add_relocations()
        self._erase_calls()
        self._wrap()
        self._silence_constructors_of_mkl()
        self._relocate_unwinding()
        with open(path, "wb") as file:
            self.writer.write(file)
        unwind_size = len(self.unwinding.records) + len(self.unwinding.handlers)
        stored = [s for s in self.layout.sections if s.original.type == tables.SHT_NOBITS]
        size = sum(map(len, self.contents)) - sum(len(section.data) for section in stored)
        return Written(names, set(self.undefined), self.written, unwind_size, size)

    def _erase_addresses(self) -> None:
        """A pointer in a piece that is kept only for its size must lead nowhere."""
        places = tables.relocations(self.library.elf)["address"]
        pieces = self.library.piece_at(places)
        for number, section in enumerate(self.layout.sections):
            mine = self.layout.section[pieces] == number
            offsets = places[mine] + self.layout.shift[pieces[mine]]
            section.data[offsets[:, None] + np.arange(8)] = 0

    def _section(self, name: str, kind: int, flags: int, alignment: int, data: Rows) -> int:
        number = self.writer.add_section(name, kind, flags, alignment, data)
        self.contents.append(data)
        self.anchors += self.writer.add_symbols(
            [""], STB_LOCAL, tables.STT_SECTION, number
        ).tolist()
        return number

    def _add_sections(self) -> None:
        library, alloc = self.library, tables.SHF_ALLOC
        code, labels = self._code_with_stubs()
        self.text = self._section(".text", *library.text[1:3], stubs.WIDEST_ALIGNMENT, code)
        for section, data in self.layout.sections[1:]:
            name, priority = section.name, self.choice.priority
            if section.type in (tables.SHT_INIT_ARRAY, tables.SHT_FINI_ARRAY):
                name += "" if priority is None else f".{priority:05}"
            flags = section.flags & (alloc | tables.SHF_WRITE)  # No linker may merge strings in it.
            self._section(name, section.type, flags, section.alignment, data)
        self.labels = self._section(".rodata.labels", tables.SHT_PROGBITS, alloc, 1, labels)
        self._add_thread_local_block()
        self.handlers = self._section(
            ".gcc_except_table", tables.SHT_PROGBITS, alloc, 4, self.unwinding.handlers
        )
        self.records = self._section(
            ".eh_frame", relocation_types.SHT_UNWIND, alloc, 4, self.unwinding.records
        )
        self._section(".note.GNU-stack", tables.SHT_PROGBITS, 0, 1, as_bytes(b""))
        if self.choice.removed:
            text = "\n".join(self.choice.removed).encode()
            note = struct.pack("<III12s", 10, len(text), 1, b"torchlink") + text
            note += bytes(-len(note) % 4)
            self._section(".note.torchlink", tables.SHT_NOTE, alloc, 4, as_bytes(note))

    def _code_with_stubs(self) -> tuple[Rows, Rows]:
        """The code, and the stubs' labels. Each removed function that is named moves to a stub."""
        library, choice = self.library, self.choice
        named = distinct(np.append(self.used["piece"], self.exports.piece[self.exports.defined]))
        named = named[named != NOWHERE]
        missed = named[library.is_code[named] & ~self.live[named] & ~library.is_mkl[named]]
        code = bytearray(self.layout.sections[0].data)
        self.block_stub = len(code)
        code += stubs.TLS_BLOCK.code
        self.skipped = len(code)
        code += stubs.SKIPPED
        silent = dict.fromkeys(choice.declined, len(code)) | dict.fromkeys(
            choice.skipped, self.skipped
        )
        code += stubs.DECLINED
        self.wrappers = np.full(len(library), -1)
        for piece in choice.wrapped:
            code += bytes([stubs.TRAP]) * (len(code) % 2)
            self.wrappers[piece] = len(code)
            code += stubs.JUMP
        texts, places = bytearray(), dict[str, tuple[int, int]]()
        self.stubs = np.full(len(library), -1)
        for piece in missed.tolist():
            label = choice.labels.get(piece) or library.name(piece) or hex(library.starts[piece])
            if piece not in silent and label not in places:
                # An odd address would mark a pointer to a member function as virtual.
                code += bytes([stubs.TRAP]) * (len(code) % 2)
                places[label] = len(code), len(texts)
                code += stubs.REMOVED.code
                texts += label.encode(errors="surrogateescape") + b"\0"
            self.stubs[piece] = silent[piece] if piece in silent else places[label][0]
        self.stub_labels = np.array(list(places.values()), np.int64).reshape(-1, 2)
        return as_bytes(code), as_bytes(texts)

    def _add_thread_local_block(self) -> None:
        """Code holds its variables' offsets as plain numbers, so the block stays whole."""
        library = self.library
        parts = [s for s in library.sections.values() if s.flags & tables.SHF_TLS]
        start = min((section.address for section in parts), default=0)
        end = max((section.address + section.size for section in parts), default=0)
        block = np.zeros(max(end - start, 1), np.uint8)
        for section in parts:
            if section.type != tables.SHT_NOBITS:
                block[section.address - start :][: section.size] = tables.contents(
                    library.elf, section
                )
        flags = tables.SHF_ALLOC | tables.SHF_WRITE | tables.SHF_TLS
        alignment = max((section.alignment for section in parts), default=1)
        self.block = self._section(".tdata", tables.SHT_PROGBITS, flags, alignment, block)
        if initialised := library.sections.get(".tdata"):
            pieces = (library.starts >= start) & (library.starts < start + initialised.size)
            self.home[pieces], self.shift[pieces] = self.block, -start

    def _new_place(self, pieces: Numbers, addresses: Numbers) -> tuple[Numbers, Numbers]:
        """The section and the offset of each old address.

        `piece == NOWHERE` means that the address is an offset into the TLS block.
        """
        section, offset = self.home[pieces], addresses + self.shift[pieces]
        is_stub, is_thread_local = (self.stubs >= 0)[pieces], pieces == NOWHERE
        section[is_stub], offset[is_stub] = self.text, self.stubs[pieces[is_stub]]
        section[is_thread_local], offset[is_thread_local] = self.block, addresses[is_thread_local]
        return section, offset

    def _new_target(self, pieces: Numbers, addresses: Numbers) -> tuple[Numbers, Numbers]:
        """The same for a reference, which a wrapper catches if it leads to a function's start."""
        section, offset = self._new_place(pieces, addresses)
        caught = np.flatnonzero((self.wrappers >= 0)[pieces])
        caught = caught[self.library.starts[pieces[caught]] == addresses[caught]]
        offset[caught] = self.wrappers[pieces[caught]]
        return section, offset

    def _add_symbols(self) -> list[str]:
        """Returns the names of the global ones."""
        library, writer, for_program = self.library, self.writer, self.choice.priority is not None
        rows, names = library.exports
        self.by_row = np.zeros(len(rows), np.int64)
        chosen = np.flatnonzero(self.exports.defined)
        exported = [names[row] for row in chosen.tolist()]
        info, pieces = rows["info"][chosen], self.exports.piece[chosen]
        # A program's own definition wins, as it does when the loader binds.
        binding = STB_WEAK if for_program else info >> 4
        size = np.where(
            (self.stubs[pieces] >= 0) | (self.wrappers[pieces] >= 0), 0, rows["size"][chosen]
        )
        place = self._new_target(pieces, rows["address"][chosen])
        self.by_row[chosen] = writer.add_symbols(exported, binding, info & 15, *place, size)

        known = set(exported)
        offered = [(n, p) for p in self.choice.offered for n in library.names[p] if n not in known]
        self._name_functions([n for n, _ in offered], [p for _, p in offered], STB_WEAK)
        # The other functions get local symbols, for debuggers and profilers.
        unnamed = self.written & library.is_code
        unnamed[pieces] = unnamed[list(self.choice.offered)] = False
        rest = np.flatnonzero(unnamed & (library.names.count > 0))
        self._name_functions(library.names.first(rest), rest, STB_LOCAL)

        imports = distinct(self.used["symbol"])
        versions = symbols.versions(library)
        for row in imports[(imports != 0) & (rows["section"][imports] == 0)].tolist():
            # One that the library's own link found must be taken from an archive too.
            is_weak = rows["info"][row] >> 4 == STB_WEAK and not versions[row]
            name = names[row] + ("" if for_program else versions[row])
            name = f"torchlink_{names[row]}" if names[row] in self.choice.replaced else name
            kind = tables.STT_TLS if rows["info"][row] & 15 == tables.STT_TLS else 0
            self.by_row[row] = self._import(name, STB_WEAK if is_weak else STB_GLOBAL, kind)
        return exported

    def _name_functions(self, names: list[str], functions: ArrayLike, binding: int) -> None:
        pieces = np.asarray(functions, np.int64)
        starts = self.library.starts[pieces]
        place, size = self._new_place(pieces, starts), self.library.ends[pieces] - starts
        self.writer.add_symbols(names, binding, tables.STT_FUNC, *place, size)

    def _import(self, name: str, binding: int = STB_GLOBAL, kind: int = 0) -> int:
        if name not in self.undefined:
            self.undefined[name] = int(self.writer.add_symbols([name], binding, kind)[0])
        return self.undefined[name]

    def _local_symbols(self, section: Numbers, offset: Numbers) -> Numbers:
        """A symbol at each of these places. A slot of the GOT cannot hold a sum."""
        keys, back = np.unique(section << 32 | offset, return_inverse=True)
        kind = np.where(keys >> 32 == self.block, tables.STT_TLS, 0)
        names = [".Lslot"] * len(keys)
        return self.writer.add_symbols(names, STB_LOCAL, kind, keys >> 32, keys & 0xFFFFFFFF)[back]

    def _add_relocations(self) -> None:
        library, used = self.library, self.used
        kind, old_place = used["kind"], used["place"].astype(np.int64)
        holder, is_case = used["source"].astype(np.int64), kind == Kind.CASE
        holder[is_case] = library.piece_at(old_place[is_case])
        home, place = self.home[holder], old_place + self.shift[holder]
        is_catch = kind == Kind.CATCH
        home[is_catch], place[is_catch] = self.handlers, self.unwinding.moved(old_place[is_catch])
        target = used["target"].astype(np.int64)
        section, offset = self._new_target(used["piece"].astype(np.int64), target)

        by_name = self.exports.by_name[used["symbol"]]
        symbol = np.where(by_name, self.by_row[used["symbol"]], np.array(self.anchors)[section])
        values = np.where(library.exports.rows["section"], library.exports.rows["address"], 0)
        addend = np.where(by_name, target - values[used["symbol"]], offset)
        in_mkl = to_mkl(library, used)
        symbol[in_mkl] = list(map(self._import, symbols.mkl_names(library, used[in_mkl])))
        addend[in_mkl], by_name[in_mkl] = 0, True
        alone = ~by_name & (used["in_slot"] | np.isin(kind, _THREAD_LOCAL))
        symbol[alone], addend[alone] = self._local_symbols(section[alone], offset[alone]), 0
        addend += old_place - used["base"]

        # A distance within the code is known now, and is no work for the linker.
        code = self.contents[self.text]
        direct = (home == self.text) & (section == self.text) & ~by_name & ~alone
        patched = direct & (kind != Kind.SHORT)
        tables.words(code)[place[patched]] = (addend - place)[patched]
        types = relocation_types.for_linker(used, code, np.where(home == self.text, place, 0))
        left = ~direct & (kind != Kind.TLS_BLOCK)
        calls = self._relocate_thread_local_calls(place)
        left[calls] = False
        for number in distinct(home[left]).tolist():
            mine = left & (home == number)
            tables.words(self.contents[number])[place[mine]] = 0
            self.writer.add_relocations(
                number, place[mine], types[mine], symbol[mine], addend[mine]
            )
        if len(self.stub_labels):
            places, labels = self.stub_labels.T
            self._call(
                places + stubs.REMOVED.argument,
                relocation_types.DISTANCE,
                self.anchors[self.labels],
                labels,
            )
            self._call(places + stubs.REMOVED.call, relocation_types.CALL, self._import(REPORTER))

    def _erase_calls(self) -> None:
        calls = self.erased[self.written[self.erased["source"]]]
        patch = as_bytes(arguments.RETURN_FIRST_ARGUMENT)
        ends = calls["base"] + self.shift[calls["source"]]
        self.contents[self.text][ends[:, None] + np.arange(-len(patch), 0)] = patch

    def _wrap(self) -> None:
        for piece, name in self.choice.wrapped.items():
            self._name_functions([f"torchlink_original_{name}"], [piece], STB_GLOBAL)
            place = self.wrappers[piece] + len(stubs.JUMP) - 4
            self._call(place, relocation_types.CALL, self._import(f"torchlink_{name}"))

    def _call(self, places: ArrayLike, kind: int, symbol: ArrayLike, addend: ArrayLike = 0) -> None:
        """Relocate displacements that end their instructions."""
        self.writer.add_relocations(self.text, places, kind, symbol, np.asarray(addend) - 4)

    def _relocate_thread_local_calls(self, place: Numbers) -> Flags:
        """Redirect the calls to the loader. Returns the relocations that this has dealt with.

        A linker would turn a call for the whole block into one for the program's own block, so
        it goes to a stub that asks for the block's first variable.
        """
        used, code = self.used, self.contents[self.text]
        asks = np.isin(used["kind"], (Kind.TLS_VARIABLE, Kind.TLS_BLOCK))
        if not asks.any():
            return asks
        distance = stubs.call_after(used[asks], code, place[asks])
        calls, for_block = place[asks] + distance, used["kind"][asks] == Kind.TLS_BLOCK
        dealt_with = among(used["place"], used["place"][asks] + distance)
        if dealt_with.sum() != asks.sum():
            lost = used["place"][asks][~np.isin(used["place"][asks] + distance, used["place"])]
            raise self.library.unexplained(int(lost[0]), "finds a thread's variable in a new way")
        tables.words(code)[calls] = np.where(for_block, self.block_stub - calls - 4, 0)
        first = self._local_symbols(np.array([self.block]), np.array([0]))
        self._call(self.block_stub + stubs.TLS_BLOCK.argument, relocation_types.TLS_CALL, first)
        places = np.append(calls[~for_block], self.block_stub + stubs.TLS_BLOCK.call)
        self._call(places, relocation_types.CALL, self._import("__tls_get_addr"))
        return dealt_with

    def _silence_constructors_of_mkl(self) -> None:
        """Their entries in the loader's lists are empty now, and must lead somewhere."""
        for number, (section, data) in enumerate(self.layout.sections, 1):
            if section.type in (tables.SHT_INIT_ARRAY, tables.SHT_FINI_ARRAY):
                entries = section.address + np.arange(0, len(data), 8)
                filled = self.used["place"][within(self.used["place"], section)]
                empty = np.setdiff1d(entries, filled) - section.address
                target = self.anchors[self.text], self.skipped
                self.writer.add_relocations(number, empty, relocation_types.ABSOLUTE, *target)

    def _relocate_unwinding(self) -> None:
        found, anchors = self.unwinding, np.array(self.anchors)
        for places, addresses in (
            (found.code_places, found.code),
            (found.personality_places, found.personalities),
        ):
            section, offset = self._new_place(self.library.piece_at(addresses), addresses)
            self.writer.add_relocations(
                self.records, places, relocation_types.DISTANCE, anchors[section], offset
            )
        self.writer.add_relocations(
            self.records,
            found.handler_places,
            relocation_types.DISTANCE,
            anchors[self.handlers],
            found.handler_offsets,
        )
