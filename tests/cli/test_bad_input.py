"""Closed streams, signals, a deleted folder, and the program's own faults."""

import os
import signal
import subprocess
import sys
import zipfile

import pytest

from tests.support import native
from torchlink.base.errors import FileError
from torchlink.build.static import wanted

INSTEAD_OF_EXPLAIN = """
import sys, time
from torchlink.base.output import new_folder
from torchlink.cli import explain, main
def run(options, environment):
    {}
explain.run, sys.argv[1:] = run, ["explain"]
main.run()
"""


def shell(line, folder=None):
    result = native.run("sh", "-c", line, cwd=folder)
    return result.returncode, result.stdout, result.stderr


def test_closed_streams():
    status, _, message = shell("torchlink explain link-order >&-")
    assert (status, message.startswith("torchlink: standard output is closed")) == (2, True)
    assert shell("torchlink explain link-order 2>&-") == shell("torchlink explain link-order")
    for redirection in ("2>&-", "2>/dev/full", ">&- 2>&-"):
        assert shell(f"torchlink check absent.so {redirection}") == (2, "", "")


@pytest.mark.parametrize("words", ["check a.so", "explain a.log", "new app made", "fix a.so"])
def test_a_deleted_working_folder(tmp_path, words):
    status, _, message = shell(f"mkdir a; cd a; rmdir ../a; torchlink {words}", tmp_path)
    assert (status, message.startswith("torchlink: the working folder has been")) == (2, True)


def test_an_unexpected_exception():
    result = native.python(INSTEAD_OF_EXPLAIN.format("{}[7]"))
    assert native.error_message(result)
    assert "internal error, KeyError(7)" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_draft(tmp_path, number):
    code = INSTEAD_OF_EXPLAIN.format("with new_folder('out'): print(flush=True); time.sleep(60)")
    with subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        assert os.listdir(tmp_path)
        process.send_signal(number)
    assert (process.returncode, os.listdir(tmp_path)) == (128 + number, [])


@pytest.mark.parametrize("method", [zipfile.ZIP_LZMA, zipfile.ZIP_BZIP2, zipfile.ZIP_DEFLATED])
def test_a_damaged_wheel(tmp_path, method):
    wheel = tmp_path / "a-1-py3-none-linux_x86_64.whl"
    with zipfile.ZipFile(wheel, "w", method) as archive:
        archive.write(native.build(tmp_path / "a.so", "int f;"), "a/a.so")
    data = wheel.read_bytes()
    wheel.write_bytes(data[:60] + b"\xff" * 99 + data[159:])
    assert "damaged zip archive" in native.refusal("check", wheel)


def test_a_huge_list_of_operators_is_not_read_whole(tmp_path):
    with open(tmp_path / "ops", "w") as file:
        file.write("aten::add\n" * 99_000)
        file.truncate(1 << 40)
    with pytest.raises(FileError, match="larger than 16 MiB"):
        wanted.read_list(str(tmp_path / "ops"))
