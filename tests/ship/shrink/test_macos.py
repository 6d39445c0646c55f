"""Environments for macOS. Their copies are only read back, by LLVM's tools and by `check`."""

import hashlib
import struct

import pytest

from tests.support import llvm, macos, native, shrinking
from tests.support.shrinking import install, shrink
from tests.support.sites import Site

SOURCE = """
static int first(void) { return 40; }
static int second(void) { return first() + 2; }
int answer(void) { return second(); }
"""


def symbols(path, *options):
    return llvm.output("llvm-nm", "--arch=all", "--just-symbol-name", *options, path).split()


def signature_at(data):
    return data.rindex(bytes.fromhex("fade0cc0"))


def is_signed(path):
    """Whether the last code directory holds the hash of each page."""
    data = path.read_bytes()
    start = data.index(bytes.fromhex("fade0c02"), signature_at(data))
    hashes, _, _, count, limit = struct.unpack_from(">5I", data, start + 16)
    pages = (data[at : min(at + 4096, limit)] for at in range(0, limit, 4096))
    stated = data[start + hashes : start + hashes + 32 * count]
    return stated == b"".join(hashlib.sha256(page).digest() for page in pages)


def test_symbols_go_unless_a_certificate_would(tmp_path, out):
    site = Site(tmp_path / "env", base=None)
    lib = site.path / "torch/lib"
    macos.build(lib / "libc10.dylib", SOURCE)
    macos.build(lib / "libtorch_global_deps.dylib", "int nothing;")
    data = bytearray(macos.build(lib / "libcertified.dylib", SOURCE).read_bytes())
    struct.pack_into(">I", data, signature_at(data) + 12, 0x10000)  # the slot of certificates
    (lib / "libcertified.dylib").write_bytes(data)
    files = {
        "torch/version.py": "__version__ = '2.14.1'\ncuda = None\n",
        "torch/bin/protoc": "a compiler",
        "torch/bin/torch_shm_manager": "a program that torch starts",
        "torch/lib/libjitbackend_test.dylib": "a test",
        **{f"torch/lib/{path.name}": None for path in lib.iterdir()},
    }
    install(site, "torch", files)
    shrink(site, out)
    assert "_first" in symbols(lib / "libc10.dylib")
    assert symbols(out / "torch/lib/libc10.dylib") == symbols(lib / "libc10.dylib", "-g")
    assert is_signed(out / "torch/lib/libc10.dylib")
    assert (out / "torch/lib/libcertified.dylib").read_bytes() == data
    gone = {path for path in files if not (out / path).exists()}
    assert gone == {"torch/bin/protoc", "torch/lib/libjitbackend_test.dylib"}
    refusal = native.refusal("shrink", site.prefix, "-o", out, "--run", "{} app.py")
    assert refusal.endswith("aarch64 macOS on this machine; drop it, or run torchlink on macOS\n")
    assert "is for macOS" in native.refusal("shrink", site.prefix, "-o", out, "--glibc", "2.28")


@pytest.mark.big
def test_the_real_wheel(out):
    shrink(macos.site(), out, "--without", "compile", "--without", "bytecode")
    assert shrinking.size_of(out) < 410e6
    assert not native.findings(out)
    for original in (macos.torch() / "lib").iterdir():
        copy = out / "torch/lib" / original.name
        assert symbols(copy, "-g") == symbols(original, "-g")
        assert copy.read_bytes() == original.read_bytes() or is_signed(copy)
