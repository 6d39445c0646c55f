"""What all commands share: help, completion, signals, pipes, colour and progress."""

import fcntl
import os
import pty
import signal
import subprocess
import sys
import termios
import time

import pytest

from tests.support import native
from torchlink.cli.main import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command):
    examples = native.torchlink(command, "--help", ok=True).stdout.partition("examples:")[2]
    assert f"torchlink {command}" in examples


@pytest.mark.parametrize(
    "words", ["check", "ops", "info", "explain", "new app", "bundle app -o", "static libops.a -o"]
)
def test_an_empty_path_is_refused(tmp_path, words):
    (tmp_path / "mine").touch()
    result = native.run("torchlink", *words.split(), "", cwd=tmp_path)
    assert (result.returncode, os.listdir(tmp_path)) == (2, ["mine"])
    assert "the path is empty" in result.stderr


def test_advice_goes_on_a_line_of_its_own(tmp_path):
    (tmp_path / "a; b").mkdir()
    assert native.torchlink("info", "--torch", "a; b", cwd=tmp_path).stderr.splitlines() == [
        "torchlink: a; b: no torch here",
        "  hint: name its folder, its environment or its wheel",
    ]
    assert native.torchlink("check", "--gpu", "x; y").stderr.splitlines() == [
        "torchlink: `x; y` is not a GPU architecture",
        "  hint: write it as sm_90",
    ]


def test_no_command_prints_the_help():
    result = native.torchlink()
    assert result.returncode == 2
    assert all(command in result.stderr for command in COMMANDS)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("torchlink che", "check"),
        ("torchlink check --tr", "--tree"),
        ("torchlink check sam", "sample.so"),
    ],
)
def test_bash_completion(tmp_path, line, expected):
    (tmp_path / "sample.so").touch()
    script = native.torchlink("--completion", "bash", ok=True).stdout
    script += f"""
    COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}; COMP_LINE='{line}'; COMP_POINT={len(line)}
    _shtab_torchlink; echo "${{COMPREPLY[@]}}"
    """
    assert native.run("bash", input=script, cwd=tmp_path).stdout.split() == [expected]


def start(*arguments, **settings):
    return subprocess.Popen(
        ["torchlink", *map(str, arguments)], env=native.clean_environment(), **settings
    )


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    process = start("check", "--tree", native.TORCH, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == (b"", 141)


def test_a_full_disk_gets_one_line():
    with open("/dev/full", "w") as full:
        process = start("explain", "link-order", stdout=full, stderr=subprocess.PIPE)
    assert (process.communicate()[1], process.returncode) == (
        b"torchlink: output: no space left on device\n",
        2,
    )


def test_ctrl_c_ends_quietly():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # A shell starts a background job with SIGINT ignored, and children inherit that.
    process = start(
        "explain", **pipes, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    process.stdin.write(b"a line\n")
    process.stdin.flush()
    while fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4)) != bytes(4):
        time.sleep(0.02)  # until it has begun to read
    process.send_signal(signal.SIGINT)
    assert (*process.communicate(), process.returncode) == (b"", b"", 130)


def on_a_terminal(*command, **variables):
    """All that a command writes to a terminal."""
    controller, terminal = pty.openpty()
    environment = native.clean_environment(TERM="xterm", **variables)
    process = subprocess.Popen(command, env=environment, stdout=terminal, stderr=terminal)
    os.close(terminal)
    output = b""
    with os.fdopen(controller, "rb", buffering=0) as screen:
        try:
            while piece := screen.read(4096):
                output += piece
        except OSError:
            pass  # Linux's way to say that the other end has closed
    process.wait()
    return output


def test_colour_only_on_a_terminal_that_wants_it(tmp_path):
    broken = native.build(tmp_path / "broken.so", "void absent(void); void f(void) { absent(); }")
    assert b"\x1b[1;31merror" in on_a_terminal("torchlink", "check", broken)
    assert b"\x1b" not in on_a_terminal("torchlink", "check", broken, NO_COLOR="1")
    assert "\x1b" not in native.torchlink("check", broken).stdout


def test_progress_only_on_a_terminal():
    code = """
import time
from torchlink.cli.terminal import progress_bar
with progress_bar() as progress:
    time.sleep(0.3)
    progress("[red]scipy", 1, 2)
"""
    assert b"[red]scipy" in on_a_terminal(sys.executable, "-c", code)
    assert native.python(code, ok=True).stderr == ""
