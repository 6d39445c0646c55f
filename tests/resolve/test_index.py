"""Indexes that are down, slow, private or wrong, and what is fetched from those that work."""

import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import native
from tests.support.index import Index, wheel
from torchlink import TorchlinkError

BALLAST = random.Random(0).randbytes(3 << 20)


def version(plan):
    return plan.pins[1].version


@pytest.fixture
def large(index, binaries):
    """The newest pins another torch, and the next does not fit. Each has 3 MB of ballast."""
    more = {"ops/weights.bin": BALLAST}
    index.add(wheel("ops", "1.0", binaries["any"] + BALLAST, ["torch"], more))
    index.add(wheel("ops", "2.0", binaries["newer"], ["torch"], more))
    index.add(wheel("ops", "3.0", binaries["any"], ["torch==2.16.0"], more))
    return index


def test_ranges_fetch_little_and_a_second_run_no_wheel(large, resolve):
    plan = resolve("ops")
    assert version(plan) == "1.0"
    assert plan.fetched < len(BALLAST) / 5
    large.asked.clear()
    assert resolve("ops").requirements == plan.requirements
    assert not large.wheels_asked()


def test_without_ranges_each_wheel_is_downloaded_once(large, resolve):
    large.ranges = False
    assert version(resolve("ops")) == "1.0"
    assert len([path for path in large.asked if path.endswith(".whl")]) == 3


def test_separate_metadata_spares_the_wheel(large, resolve):
    large.as_json = large.metadata = True
    assert version(resolve("ops")) == "1.0"
    assert not any("3.0" in name for name in large.wheels_asked())


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ({"status": 503}, "answers 503"),
        ({"password": "x"}, "answers 401.*credentials"),
        ({"delay": 2}, "no answer within 0.2 seconds"),
    ],
)
def test_an_index_in_trouble_gets_one_line(large, resolve, trouble, words):
    vars(large).update(trouble)
    with pytest.raises(TorchlinkError, match=words):
        resolve("ops", PIP_TIMEOUT="0.2")


def test_an_index_that_is_down(variables):
    with Index() as gone:
        gone.shutdown()
    url = gone.url.replace("//", "//user:hunter2@")
    result = native.torchlink("resolve", "ops", env={**variables, "PIP_INDEX_URL": url})
    assert result.stdout == ""
    assert "cannot be reached" in native.error_message(result)
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize("damage", ["hash", "cut", "binary", "gone"])
def test_what_cannot_be_read_is_named_and_not_counted(index, binaries, resolve, damage):
    name, data = wheel(
        "ops", "2.0", binaries["any"][: 3000 if damage == "binary" else None], ["torch"]
    )
    index.add(
        (name, data[:-200] if damage == "cut" else data),
        sha256="0" * 64 if damage == "hash" else None,
    )
    if damage == "gone":
        del index.files[name]
    with pytest.raises(TorchlinkError, match=f"cannot tell whether ops fits .*{name}"):
        resolve("ops")
    index.add(wheel("ops", "1.0", binaries["any"], ["torch"]))
    plan = resolve("ops")
    assert version(plan) == "1.0"
    assert f"# could not be read: {name}" in plan.requirements


def test_credentials_reach_the_index_and_nothing_else(large, resolve, tmp_path):
    large.password = "hunter2"
    url = large.url.replace("//", "//user:hunter2@")
    (tmp_path / "r.txt").write_text(f"-i {url}\nops\nprivate @ {url}/private.whl\n")
    plan = resolve(files=["r.txt"])
    assert version(plan) == "1.0"
    assert f"--index-url {large.url}\n" in plan.requirements
    stored = [path.read_text() for path in (tmp_path / "cache/resolve").iterdir()]
    assert stored
    assert not any("hunter2" in text or "127.0.0.1" in text for text in stored)
    assert "hunter2" not in repr(plan)


def test_runs_at_once_a_killed_run_and_a_damaged_entry(large, variables, resolve, tmp_path):
    command = [sys.executable, "-m", "torchlink", "resolve", "ops"]
    runs = [
        subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    while not large.wheels_asked() and runs[0].poll() is None:
        time.sleep(0.01)
    runs[0].kill()
    printed = [run.communicate()[0] for run in runs][1:]
    assert printed == [resolve("ops").requirements] * 2
    for entry in Path(tmp_path / "cache/resolve").glob("[!.]*"):
        entry.write_text(entry.read_text().replace("2.1", "2.2")[:-1] + " ]")
    assert resolve("ops").requirements == printed[0]


@pytest.mark.parametrize(
    "field", [{"hashes": {"sha256": 5}}, {"hashes": [1]}, {"requires-python": 3.9}]
)
def test_a_page_with_values_of_the_wrong_type(index, resolve, field):
    index.as_json = True
    index.add(wheel("plain", "1.0"))
    index.listed["plain"][0].update(field)
    with pytest.raises(TorchlinkError, match="not a package index"):
        resolve("plain")


def test_a_hash_of_no_fixed_length_is_passed_over(index, resolve):
    index.as_json = True
    index.add(wheel("plain", "1.0"))
    index.listed["plain"][0]["hashes"]["shake_128"] = "00"
    assert not resolve("plain").unread
