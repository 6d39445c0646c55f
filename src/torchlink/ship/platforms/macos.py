"""macOS, where torch has no GPU libraries to leave out."""

from torchlink.edit import macho
from torchlink.edit.changes import Changes
from torchlink.formats.binary import Binary
from torchlink.formats.macho.reader import MachO
from torchlink.ship.platforms.rules import Rules


class MacOS(Rules):
    """Mach-O files, which are signed again after any edit."""

    name = "macOS"

    def can_strip(self, binary: Binary, changes: Changes) -> bool:
        """One that other edits make lose its signature has no more to lose."""
        return isinstance(binary, MachO) and (bool(changes) or macho.can_strip(binary))
