"""An ad hoc code signature, as a linker makes it: a hash of each page, and no certificate.

On Apple silicon a file whose pages do not match its signature is killed as it loads.
"""

import hashlib
import os
import struct

_SUPER_BLOB = struct.Struct(">5I4x")
_DIRECTORY = struct.Struct(">9I4B4I4Q")
_EMBEDDED_SIGNATURE, _CODE_DIRECTORY, _VERSION = 0xFADE0CC0, 0xFADE0C02, 0x20400
_AD_HOC, _LINKER_SIGNED, _SHA256 = 0x2, 0x20000, 2
_PAGE_BITS, _HASH_SIZE = 12, 32
_ENTITLEMENTS, _CERTIFICATES, _EMPTY_BLOB = (5, 7), 0x10000, 8


def is_plain(signature: bytes) -> bool:
    """Whether it holds neither a certificate nor entitlements, which signing again would lose."""
    (count,) = struct.unpack_from(">8xI", signature)
    return not any(
        slot in (*_ENTITLEMENTS, _CERTIFICATES)
        and struct.unpack_from(">4xI", signature, at)[0] > _EMPTY_BLOB
        for slot, at in struct.iter_unpack(">II", signature[12 : 12 + 8 * count])
    )


def size(length: int, identifier: str) -> int:
    """The size of the signature of `length` bytes."""
    pages = -(-length >> _PAGE_BITS)
    return _SUPER_BLOB.size + _DIRECTORY.size + len(_padded(identifier)) + _HASH_SIZE * pages


def sign(data: bytearray, identifier: str, code: tuple[int, ...], program: bool) -> bytes:
    """The signature that follows `data`. `code` is the offset and size of its `__TEXT`."""
    page, name, total = 1 << _PAGE_BITS, _padded(identifier), size(len(data), identifier)
    hashes = [hashlib.sha256(data[at : at + page]).digest() for at in range(0, len(data), page)]
    directory = _DIRECTORY.pack(
        *(_CODE_DIRECTORY, total - _SUPER_BLOB.size, _VERSION, _AD_HOC | _LINKER_SIGNED),
        *(_DIRECTORY.size + len(name), _DIRECTORY.size),  # where the hashes and the name are
        *(0, len(hashes), len(data), _HASH_SIZE, _SHA256, 0, _PAGE_BITS),
        *(0, 0, 0, 0, 0),  # no scatter table, team or 64-bit length
        *(*code, program),
    )
    header = _SUPER_BLOB.pack(_EMBEDDED_SIGNATURE, total, 1, 0, _SUPER_BLOB.size)
    return b"".join([header, directory, name, *hashes])


def _padded(identifier: str) -> bytes:
    name = os.fsencode(identifier) + b"\0"
    return name + bytes(-len(name) % 16)
