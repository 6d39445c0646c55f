"""A failure or a kill leaves the environment as it was, or one `--undo` away."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support import native
from tests.support.index import wheel

STOPPED = """
import errno, os, sys
from torchlink.cli.main import run
from torchlink.repair.environment import journal
how, left = sys.argv.pop(1), int(sys.argv.pop(1))
move = journal._move
def stopped(*paths):
    global left
    if (left := left - 1) == -1:
        if how == "kill":
            os.kill(os.getpid(), 9)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    move(*paths)
journal._move = stopped
run()
"""


def stopped(site, how, moves, *arguments):
    command = [sys.executable, "-c", STOPPED, how, moves, "fix", *arguments]
    return native.run(*command, env=site.variables)


@pytest.mark.parametrize("moves", [0, 3, 9])
def test_a_kill_and_a_killed_undo(curable, moves):
    before = curable.state()
    assert stopped(curable, "kill", moves, "--yes").returncode == -9
    assert "--undo" in native.refusal("fix", "--yes", env=curable.variables)
    if moves:
        assert stopped(curable, "kill", 1, "--undo").returncode == -9
    curable.fix("--undo", ok=True)
    assert curable.state() == before


def test_a_full_disk(curable):
    before = curable.state()
    result = stopped(curable, "fill", 9, "--yes")
    assert native.error_message(result)
    assert curable.state() == before


def test_two_runs_take_turns(curable):
    command = [sys.executable, "-m", "torchlink", "fix", "--yes"]
    env = native.clean_environment(**curable.variables)
    runs = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    printed = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0]
    assert sorted("nothing to fix" in text for text in printed) == [False, True]


def test_a_later_install_is_not_undone_over(curable, publish):
    curable.fix("--yes", ok=True)
    publish("ops", "3.0", "any")
    curable.install("ops==3.0")
    before = curable.state()
    assert "has changed since" in native.refusal("fix", "--undo", env=curable.variables)
    assert curable.state() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_the_proof(curable, publish, tmp_path, number):
    waiting = tmp_path / "waiting"
    wait = f"import os, time\nos.mkdir({str(waiting)!r})\ntime.sleep(2)"
    publish("ops", "3.0", "any", wait)
    before = curable.state()
    command = [sys.executable, "-m", "torchlink", "fix", "--yes"]
    env = native.clean_environment(**curable.variables)
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as run:
        while not waiting.exists() and run.poll() is None:
            time.sleep(0.02)
        run.send_signal(number)
        assert not run.communicate()[1]
    assert run.returncode in (128 + number, -signal.SIGKILL)
    if number == signal.SIGKILL:  # the next run removes the stage
        curable.fix("--dry-run", ok=False)
    assert curable.state() == before


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_disk_that_really_fills(curable, index, published, tmp_path, installer):
    large = {"ops/weights": os.urandom(3 << 20)}
    index.add(wheel("ops", "3.0", published["any"], ["torch"], large))
    (tmp_path / "small").mkdir()
    script = """mount -t tmpfs -o size=2m none small && cp -a "$0" small/env || exit 9
        "$@" small/env --yes; status=$?
        diff -r -x __pycache__ "$0" small/env && exit $status"""
    admin = [] if os.geteuid() == 0 else ["--map-root-user"]
    shell = [native.tool("unshare"), *admin, "--mount", "sh", "-c", script, curable.prefix]
    result = native.run(*shell, sys.executable, "-m", "torchlink", "fix", env=curable.variables)
    assert native.error_message(result)
    assert "disk became full" in result.stderr


@pytest.mark.parametrize("part", ["", "lib"])
def test_a_read_only_environment(curable, part):
    before = curable.state()
    native.run("chmod", "-R", "a-w", curable.prefix / part, ok=True)
    command = [*native.without_root(), sys.executable, "-m", "torchlink", "fix", "--yes"]
    result = native.run(*command, env=curable.variables)
    native.run("chmod", "-R", "u+w", curable.prefix, ok=True)
    assert native.error_message(result)
    assert "permission denied" in result.stderr
    assert curable.state() == before
