"""Failures that pass, files that are replaced, and pages that are no index's."""

import hashlib
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import index as made
from tests.support.index import wheel
from torchlink.base.environment import Environment
from torchlink.libtorch.installs.for_target import machine_of
from torchlink.packages.python import python_at
from torchlink.resolver import remote_file
from torchlink.resolver.cache import Cache
from torchlink.resolver.index import Index
from torchlink.resolver.network import Network, UnreachableError
from torchlink.resolver.settings import Settings

BALLAST = {"ops/weights.bin": random.Random(0).randbytes(1 << 20)}


@pytest.fixture
def two(index, binaries):
    """Both fit, so any plan with the older is wrong."""
    for version in ("1.0", "2.0"):
        index.add(wheel("ops", version, binaries["any"], ["torch"], BALLAST))
    return index


@pytest.fixture
def other():
    with made.Index() as server:
        yield server
        server.shutdown()


def reading(python=(3, 11), **settings):
    network = Network(settings := Settings(**settings))
    return Index(settings, network, python), network


@pytest.mark.parametrize("trouble", ["drop", "cut", 429, 503])
@pytest.mark.parametrize("part", ["/simple/ops", "ops-2.0"])
def test_a_failure_is_tried_again_and_then_ends_the_run(two, resolve, part, trouble):
    two.troubles[part] = [trouble] * 2
    with pytest.raises(UnreachableError):
        resolve("ops", PIP_RETRIES=1)
    two.troubles[part] = [trouble] * 2
    plan = resolve("ops")
    assert ("ops==2.0" in plan.requirements, list(plan.unread)) == (True, [])


@pytest.mark.parametrize("status", [401, 429, 503])
def test_an_index_that_fails_beside_one_with_an_older_release(two, other, resolve, status):
    other.add(wheel("ops", "0.5"))
    two.status = status
    with pytest.raises(UnreachableError, match=str(status)):
        resolve("ops", PIP_EXTRA_INDEX_URL=other.url, PIP_RETRIES=0)


@pytest.mark.parametrize("login", ["", "user:expired@"])
def test_a_403_is_named_if_it_may_be_about_the_login(two, other, resolve, login):
    other.status = 403
    plan = resolve("ops", PIP_EXTRA_INDEX_URL=other.url.replace("//", f"//{login}"))
    assert ("answers 403" in plan.requirements) == bool(login)


def test_it_waits_as_long_as_it_is_asked_to_within_reason(two):
    two.troubles["ops"], two.retry_after = [429], "1"
    started = time.monotonic()
    assert reading(index_url=two.url)[0].releases("ops")
    assert time.monotonic() - started >= 1
    two.troubles["ops"], two.retry_after = [429], "Fri, 01 Jan 2100 00:00:00 GMT"
    with pytest.raises(UnreachableError, match="asks for a wait"):
        reading(index_url=two.url)[0].releases("ops")


@pytest.mark.parametrize("status", [416, 500])
def test_a_server_that_knows_no_range_from_the_end(two, resolve, status):
    two.suffix_status = status
    plan = resolve("ops")
    assert "ops==2.0" in plan.requirements
    assert plan.fetched < 1 << 18


@pytest.mark.parametrize("etags", [True, False])
def test_what_was_read_in_parts_is_not_believed_of_a_replaced_file(index, binaries, resolve, etags):
    index.etags = etags
    name, right = wheel("ops", "2.0", binaries["any"], ["torch"], BALLAST)
    _, wrong = wheel("ops", "2.0", binaries["newer"], ["torch"], BALLAST)
    index.add((name, wrong), sha256=hashlib.sha256(right).hexdigest())
    assert not resolve("ops", torch="2.13").ok
    index.files[name] = right
    assert resolve("ops", torch="2.13").ok


def test_a_server_without_etags_is_asked_once_whether_a_wheel_has_changed(index, binaries, resolve):
    index.etags = False
    index.add(wheel("ops", "2.0", binaries["any"], ["torch"], BALLAST))
    first = resolve("ops", torch="2.13")
    index.asked.clear()
    assert resolve("ops", torch="2.13").requirements == first.requirements
    assert sum(path.endswith(".whl") for path in index.asked) == 1


def test_libraries_that_lie_together_are_fetched_together(index, binaries, resolve):
    libraries = {f"ops/lib{number}.so": binaries["any"] for number in range(20)}
    index.add(wheel("ops", "2.0", binaries["any"], ["torch"], libraries | BALLAST))
    plan = resolve("ops", torch="2.13")
    assert plan.ok
    assert sum(path.endswith(".whl") for path in index.asked) <= 3
    assert plan.fetched < 1 << 18


def test_a_file_without_a_hash_is_known_by_its_address_and_validator(index, other, tmp_path):
    cache, reads = Cache(Environment({"TORCHLINK_CACHE": str(tmp_path)})), []

    def content(server, data):
        server.add(("a-1-py3-none-any.whl", data))
        server.as_json, server.listed["a"][0]["hashes"] = True, {}
        pages, network = reading()
        link = pages.links_at(f"{server.url}/a/")[0]

        def read():
            with remote_file.opened(link, network) as file:
                reads.append(file.read().decode())
            return reads[-1]

        return cache.get(link, network, "content", read)

    asked = [(index, b"one"), (other, b"two"), (index, b"one"), (index, b"new")]
    assert [content(*each) for each in asked] == ["one", "two", "one", "new"]
    assert reads == ["one", "two", "new"]
    assert not any("127.0.0.1" in path.read_text() for path in (tmp_path / "resolve").iterdir())


@pytest.mark.parametrize("as_json", [False, True])
def test_a_makers_page_gives_every_wheel_and_gets_no_login(index, as_json):
    index.as_json = as_json
    for version in ("1.0+cu126", "2.0+cu126", "2.0+cu128"):
        index.add(wheel("ops", version), size=7)
    index.add(wheel("ops", "3.0", tag="cp39-cp39-linux_x86_64"))
    index.add(made.source("ops", "4.0", ""))
    pages, network = reading(index_url=index.url.replace("//", "//user:hunter2@"))
    found = pages.releases_among("ops", pages.links_at(f"{index.url}/ops/"))
    assert [str(each.version) for each in found] == ["2.0+cu128", "2.0+cu126", "1.0+cu126"]
    assert found[0].size == (7 if as_json else None)
    with remote_file.opened(found[0].file, network):
        assert pages.links_at(f"{index.url}/absent/") == []
    assert not any(index.logins)


def test_threads_share_one_request(two):
    two.delay = 0.1
    pages, _ = reading(index_url=two.url)
    with ThreadPoolExecutor(4) as pool:
        assert list(map(len, pool.map(pages.releases, ["ops"] * 4))) == [2] * 4
    assert len(two.asked) == 1


@pytest.mark.parametrize(
    ("files", "full", "free_threaded"),
    [
        ({"pyvenv.cfg": "version = 3.13.2", "lib/python3.13/site-packages/a": ""}, "3.13.2", False),
        ({"pyvenv.cfg": "version = 3.13.2", "lib/python3.13t/site-packages/a": ""}, "3.13.2", True),
        ({"pyvenv.cfg": "version_info = 3.13\nhome = C:/cpython-3.13+freethreaded"}, "3.13", True),
        ({"pyvenv.cfg": "version = 3.13.1\nexecutable = C:/python3.13t.exe"}, "3.13.1", True),
        (
            {
                "conda-meta/python-3.13.5-h1_2_cp313t.json": "",
                "lib/python3.13/site-packages/a": "",
            },
            "3.13.5",
            True,
        ),
        (
            {
                "pyvenv.cfg": "version = 3.13.1",
                "include/python3.13/patchlevel.h": '#define PY_VERSION   "3.13.9"',
            },
            "3.13.9",
            False,
        ),
    ],
)
def test_a_python_is_known_from_its_files(index, tmp_path, files, full, free_threaded):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    machine = machine_of(None, python_at(str(tmp_path), Environment({})), Environment({}))
    assert (machine.python, machine.full_python) == ((3, 13), full)
    for version, tag in enumerate(("cp313-cp313t", "cp313-cp313", "cp39-abi3")):
        index.add(wheel("ops", str(version), tag=f"{tag}-manylinux_2_17_x86_64"))
    found = reading(machine.python, index_url=index.url)[0].releases("ops")
    assert [str(each.version) for each in found] == (["0"] if free_threaded else ["2", "1"])
