"""Input past a stated limit is refused in one line, under caps on memory and time."""

import struct
import sys
import zipfile

import pytest

from tests.support import native
from torchlink.formats import binary, wheel
from torchlink.loader import process


def capped_refusal(*arguments):
    caps = [native.tool("prlimit"), f"--data={500 << 20}", "--cpu=20"]
    result = native.run(*caps, sys.executable, "-m", "torchlink", *arguments)
    return native.error_message(result)


def elf(entries, strings):
    """The smallest library that has these dynamic entries."""
    start = 64 + 2 * 56
    table = b"".join(struct.pack("<QQ", *entry) for entry in [(5, start), (6, start), *entries])
    size = start + len(strings) + len(table)
    header = struct.pack(
        "<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 3, 62, 1, 0, 64, 0, 0, 64, 56, 2, 0, 0, 0
    )
    at = start + len(strings)
    segments = struct.pack("<IIQQQQQQ", 1, 4, 0, 0, 0, size, size, 4096)
    segments += struct.pack("<IIQQQQQQ", 2, 4, at, at, at, len(table), len(table), 8)
    return header + segments + strings + table


def test_too_many_needed_libraries(tmp_path):
    (tmp_path / "a.so").write_bytes(elf([(1, 0)] * (binary.MAX_NEEDED + 1), b"libc.so.6\0"))
    assert "the limit" in capped_refusal("check", tmp_path / "a.so")


def test_too_long_a_name(tmp_path):
    (tmp_path / "a.so").write_bytes(elf([(1, 0)], b"a" * (binary.MAX_NAME + 1) + b"\0"))
    assert "damaged" in capped_refusal("check", tmp_path / "a.so")


def test_too_long_a_chain_of_libraries(tmp_path):
    for number in range(process.MAX_MODULES + 1):
        following = f"{tmp_path}/{number + 1}.so\0".encode()
        (tmp_path / f"{number}.so").write_bytes(elf([(1, 0)], following))
    assert "the limit" in capped_refusal("check", tmp_path / "0.so")


@pytest.mark.parametrize(("command", "name"), [("check", "a-1-py3-none-any.whl"), ("ops", "a.pt")])
def test_zip_bomb(tmp_path, command, name):
    member = "a/a.so" if command == "check" else "a/code/a.py"
    with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
        for record in ("a/data.pkl", "a/constants.pkl"):
            archive.writestr(record, b"\x80\x02).")
        archive.writestr(member, bytes(80 << 20))
    assert "past the limit" in capped_refusal(command, tmp_path / name)


def test_too_many_members(tmp_path):
    path = tmp_path / "a-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(wheel.MAX_MEMBERS + 1):
            archive.writestr(zipfile.ZipInfo(str(number)), b"")
    assert "the limit" in capped_refusal("check", path)
