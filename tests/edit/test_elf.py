"""Stripping and patching, judged by the loader and by readelf."""

import io

import pytest

from tests.support import fuzz, native, shipping
from torchlink.base.environment import Environment
from torchlink.edit import strip_elf
from torchlink.edit.changes import Changes
from torchlink.edit.copy import write_copy
from torchlink.formats.files import read_binary

MANY = "".join(f"static int a_long_name_{n:040}(void) {{ return {n}; }}\n" for n in range(300))
SOURCE = MANY + "__thread int own = 7; int product(void) { return own; }"
LONG_PATH = "/a/long/run/path" * 20


def edited(file, changes):
    copy = file.with_name(f"copy-{file.name}")
    write_copy(read_binary(str(file)), str(copy), changes, Environment.current())
    copy.chmod(0o755)
    return copy


def result(file):
    if ".so" not in file.name:
        return native.run(file, ok=True).stdout
    return native.python(
        f"import ctypes; print(ctypes.CDLL({str(file)!r}).product())", ok=True
    ).stdout


@pytest.mark.parametrize("patched_before", [False, True])
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("lib.so", []),
        ("lib.so", ["-fuse-ld=gold"]),
        ("lib.so", ["-fuse-ld=lld"]),
        ("lib.so", ["-fuse-ld=mold"]),
        ("app", ["-pie"]),
        ("app", ["-no-pie"]),
        ("app", ["-Wl,--emit-relocs"]),
        ("app", ["-fuse-ld=lld"]),
    ],
)
def test_every_kind_of_file_loads_after_both(tmp_path, name, flags, patched_before):
    for flag in flags:
        if flag.startswith("-fuse-ld="):
            native.tool(flag.replace("-fuse-ld=", "ld."))
    file = native.build(tmp_path / name, SOURCE + shipping.MAIN, "-g", *flags)
    if patched_before:
        file = edited(file, Changes([LONG_PATH]))
    stripped = edited(file, Changes(strip=True))
    listing = native.run("readelf", "-aW", stripped)
    assert ".symtab" not in listing.stdout
    assert ".debug_info" not in listing.stdout
    assert listing.stderr == native.run("readelf", "-aW", file).stderr
    if name == "lib.so" or not patched_before:
        assert stripped.stat().st_size < file.stat().st_size - 30_000
    assert result(stripped) == "7\n"
    both = edited(file, Changes([LONG_PATH * 2], added=["libm.so.6"], strip=True))
    assert result(both) == "7\n"
    assert "libm.so.6" in native.run("ldd", both).stdout


@pytest.mark.parametrize("inherited", [True, False])
@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
def test_a_run_path_that_only_changes_its_kind_ends_as_patchelf_leaves_it(
    tmp_path, tags, inherited
):
    file = native.build(tmp_path / "lib.so", SOURCE, f"-Wl,{tags},-rpath,$ORIGIN:/a")
    copy = edited(file, Changes(["$ORIGIN", "/a"], inherited))
    options = [*["--force-rpath"] * inherited, "--set-rpath", "$ORIGIN:/a"]
    native.run("patchelf", *options, file, ok=True)
    assert copy.read_bytes() == file.read_bytes()


def test_a_file_for_large_pages_need_not_be_padded_to_one(tmp_path):
    file = native.build(
        tmp_path / "lib.so", SOURCE, "-Wl,-zmax-page-size=0x200000,-znoseparate-code"
    )
    copy = edited(file, Changes([LONG_PATH], small_pages=True))
    assert copy.stat().st_size < file.stat().st_size + (1 << 16)
    assert result(copy) == "7\n"


def test_data_at_the_end_stays_at_the_end(tmp_path):
    file = native.build(tmp_path / "lib.so", SOURCE)
    file.write_bytes(file.read_bytes().ljust(1 << 16, b"\0") + b"weights")
    copy = edited(file, Changes([LONG_PATH], strip=True))
    assert copy.read_bytes().endswith(b"weights")
    assert (copy.stat().st_size - len(b"weights")) % (1 << 14) == 0
    assert result(copy) == "7\n"


def test_fuzz_stripping(tmp_path):
    def strip(path):
        binary = read_binary(path)
        if binary.format == "ELF" and binary.segments:
            strip_elf.strip(binary, io.BytesIO())

    sample = native.build(tmp_path / "lib.so", "int toy(void) { return 1; }", "-g").read_bytes()
    fuzz.survives(strip, sample, tmp_path / "input")
