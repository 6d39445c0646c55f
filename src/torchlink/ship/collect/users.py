"""What an object file needs of libtorch, read from its symbols and constants."""

from torchlink.base.errors import FileError
from torchlink.formats.files import kind_of, map_file
from torchlink.formats.objects import tables
from torchlink.formats.objects.reader import is_object, read_object
from torchlink.slim.needs import User


def read_user(path: str) -> User:
    """From the path of an object file for x86-64 Linux."""
    return as_user(read_linux_object(path))


def as_user(file: tables.ObjectFile) -> User:
    """From an object file, or a member of an archive, that has been read."""
    symbols = zip(file.names, file.addresses.tolist(), file.scopes.tolist(), strict=True)
    shared = [(name, address) for name, address, scope in symbols if scope != tables.LOCAL]
    sections = zip(file.offsets.tolist(), file.sizes.tolist(), file.roles.tolist(), strict=True)
    constant = (tables.CONSTANT, tables.POOL, tables.VARIABLE)
    return User(
        frozenset(name for name, address in shared if not address),
        frozenset(name for name, address in shared if address),
        [b"\0".join(file.data[at : at + size] for at, size, role in sections if role in constant)],
    )


def read_linux_object(path: str) -> tables.ObjectFile:
    """Anything else is refused."""
    data = map_file(path)
    if (kind_of(data) == "elf" and data[16:17] not in (b"", b"\1")) or not is_object(data[:64]):
        raise FileError(path, "is not an object file or a static library; compile with `-c`")
    return for_linux(read_object(data[:], path), path)


def for_linux(file: tables.ObjectFile, path: str) -> tables.ObjectFile:
    """Refuse an object for another system or CPU."""
    if (file.format, file.machine) != ("ELF", "x86_64"):
        kind = f"{file.format} for {file.machine}"
        raise FileError(path, f"is {kind}; `--from-shared` works for x86-64 Linux only")
    return file
