"""The objects, and the members of archives, that go into a program's link beside libtorch."""

import os
from collections.abc import Iterable, Iterator, Sequence

from torchlink.base.errors import FileError
from torchlink.base.progress import Progress
from torchlink.build.static import exports
from torchlink.build.static.link_command import LinkCommand
from torchlink.formats.files import kind_of, map_file
from torchlink.formats.objects import tables
from torchlink.formats.objects.archive import Archive, Member, read_archive
from torchlink.formats.objects.reader import is_object, member_bytes, read_object
from torchlink.libtorch.operators.members.needed import Selection
from torchlink.libtorch.operators.members.reader import Members, Unit
from torchlink.loader.linker import Symbols
from torchlink.ship.collect.users import for_linux, read_linux_object

_OF_TORCH = (b"N2at", b"3c10", b"5torch", b"aoti_torch_")


class OwnCode:
    """A named archive keeps each member that acts at start-up.

    One that is only in the link command is linked as ever, but keeps what it registers with torch.
    """

    def __init__(
        self,
        given: Sequence[str],
        command: LinkCommand | None,
        exported: Sequence[str],
        progress: Progress,
    ) -> None:
        whole = command.whole_archives if command else []
        linked = command.archives if command else []
        own = command.objects if command else []
        named = [path for path in given if kind_of(map_file(path)) == "archive"]
        self.objects = _without([p for p in given if p not in named], own)
        """Those that were named, and are not in the link command."""
        self.named_archives = _without(
            [*named, *(command.named_archives if command else ())], whole
        )
        self.files = [*map(read_linux_object, [*self.objects, *own])]
        """All that the link may take."""
        for archive in map(read_archive, whole):
            self.files += (file for member in archive.members for file in _read(archive, member))
        others = [*map(read_archive, _without(linked, [*self.named_archives, *whole]))]
        scanned = [*self.named_archives, *(a.path for a in others if _uses_torch(a))]
        self.selection = Selection(Members(scanned, progress)) if scanned else None
        self.registering: list[Unit] = []
        """The members that are kept of the archives that were not named."""
        kept = self._keep(self.selection) if self.selection else []
        archives = [*map(read_archive, self.named_archives), *others]
        offered = {name for archive in archives for name, _ in archive.index}
        wanted = exports.matching(exported, offered)
        self.exported_members = sorted(wanted)
        """The symbols that `--export` names in archives. Nothing else may refer to them."""
        wanted.update(command.undefined if command else ())
        self._add_members(
            archives, kept, wanted if command and command.is_library else {"main", *wanted}
        )

    def _keep(self, selection: Selection) -> list[Unit]:
        """With no object to start from, `main` is in an archive, and any member may be taken."""
        members = selection.members
        is_named = [unit.archive.path in self.named_archives for unit in members.units]
        for number, unit in enumerate(members.units):
            if is_named[number] and unit.acts_at_startup:
                selection.keep(number, members.describe(unit))
        selection.settle()
        present = set().union(*map(_identity, self.files))
        for number, unit in enumerate(members.units):
            registers = unit.registers.library or unit.registers.others
            # The same source may have been compiled into the program, or into another archive.
            if (
                registers
                and not is_named[number]
                and present.isdisjoint(names := _identity(unit.read()))
            ):
                present |= names
                selection.keep(number, members.describe(unit))
                self.registering.append(unit)
        return [
            unit
            for number, unit in enumerate(members.units)
            if number in selection.kept or (is_named[number] and not self.files)
        ]

    def _add_members(self, archives: Sequence[Archive], kept: list[Unit], wanted: set[str]) -> None:
        """Where several members define a symbol, linkers differ, and so each of them counts."""
        self.files += (for_linux(unit.read(), unit.archive.path) for unit in kept)
        taken = {(unit.archive.path, unit.member) for unit in kept}
        defined: set[str] = set()
        new = self.files
        while True:
            for each in map(Symbols.of, new):
                defined.update(each.defined)
                wanted.update(each.undefined)
            wanted -= defined
            new = []
            for archive in archives:
                for name, member in archive.index:
                    if name in wanted and (archive.path, member) not in taken:
                        taken.add((archive.path, member))
                        new += _read(archive, member)
            if not new:
                return
            self.files += new


def _without(paths: Iterable[str], others: Iterable[str]) -> list[str]:
    """Each file once, however its path is spelled."""
    known = set(map(os.path.realpath, others))
    unique = {os.path.realpath(path): path for path in paths}
    return [path for real, path in unique.items() if real not in known]


def _uses_torch(archive: Archive) -> bool:
    contents = (
        (member_bytes(archive, m) for m in archive.members) if archive.thin else [archive.data]
    )
    return any(data.find(word) >= 0 for data in contents for word in _OF_TORCH)


def _read(archive: Archive, member: Member) -> Iterator[tables.ObjectFile]:
    """Code that has nothing to do with torch may be in any form that the linker takes."""
    data = member_bytes(archive, member)
    try:
        if is_object(data):
            yield for_linux(read_object(data, archive.path, member.name), archive.path)
    except FileError:
        if any(word in data for word in _OF_TORCH):
            raise


def _identity(file: tables.ObjectFile) -> set[str]:
    """Its strong symbols, and its `TORCH_LIBRARY`: no program can have one of these twice."""
    rows = zip(file.names, file.addresses.tolist(), file.scopes.tolist(), strict=True)
    return {
        name
        for name, address, scope in rows
        if address and (scope == tables.GLOBAL or "TORCH_LIBRARY_static_init_" in name)
    }
