import hashlib
import os
import time

import pytest

from tests.support import fuzz
from torchlink import TorchlinkError
from torchlink.ship import manifest

# Format 1 at its smallest. tests/released has files that the releases really wrote.
VERSION_1 = """{
  "format": "torchlink-bundle",
  "schema": 1,
  "target": "bin/app",
  "platform": "linux",
  "machine": "x86_64",
  "torch": "2.13.0+cpu",
  "device": "cpu",
  "glibc": "2.34",
  "glibcxx": "3.4.22",
  "system": ["libc.so.6"],
  "operators": null,
  "files": [
    {
      "path": "bin/app",
      "size": 0,
      "sha256": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
      "origin": "/home/user/build/app",
      "package": null,
      "reason": "the target"
    }
  ]
}
"""


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old/bin").mkdir(parents=True)
    (tmp_path / "old/bin/app").touch()
    (tmp_path / "old/manifest.json").write_text(VERSION_1)
    return tmp_path / "old"


@pytest.mark.parametrize("text", ["", "[]", '{"name": "a web app"}', "[" * 100_000, "\xff"])
def test_another_manifest_makes_no_bundle(old, text):
    (old / "manifest.json").write_text(text, encoding="latin-1")
    assert not manifest.is_replaceable(str(old), manifest.BUNDLE)


def test_a_large_file_is_hashed_again_after_an_edit_that_keeps_its_size_and_time(tmp_path):
    (file := tmp_path / "large").write_bytes(bytes(manifest.LARGE))
    before, status = manifest.sha256(str(file)), file.stat()
    time.sleep(0.02)  # a tick of the file system's clock
    file.write_bytes(b"1" * manifest.LARGE)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert before != manifest.sha256(str(file)) == hashlib.sha256(file.read_bytes()).hexdigest()


def test_a_newer_manifest_is_refused(old):
    (old / "manifest.json").write_text(VERSION_1.replace('"schema": 1', '"schema": 2'))
    with pytest.raises(TorchlinkError, match="newer torchlink"):
        manifest.hashes(str(old), manifest.BUNDLE)


def test_fuzz_manifest(old):
    fuzz.survives(
        lambda _: manifest.is_replaceable(str(old), manifest.BUNDLE),
        VERSION_1.encode(),
        old / manifest.NAME,
    )
