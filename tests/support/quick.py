"""`pytest --quick`: only the tests that need neither torch, nor a compiler, nor a download."""

import subprocess

import pytest

from tests.support import downloads, native

FILES = (
    "base/*",
    "cli/test_explain.py",
    "cli/test_main.py",
    "diagnose/test_against.py",
    "diagnose/test_explain_*.py",
    "docs/test_generated.py",
    "docs/test_links.py",
    "libtorch/test_releases_query.py",
    "logs/*",
    "test_causes.py",
    "test_public_surface.py",
)
"""Where most tests are of that kind. The others in them are skipped as they reach for more."""


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only what needs no torch or tool")


def pytest_ignore_collect(collection_path, config):
    is_listed = any(collection_path.match(f"tests/{files}") for files in FILES)
    if config.option.quick and collection_path.match("test_*.py") and not is_listed:
        return True
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with pytest.MonkeyPatch.context() as patch:
        if item.config.option.quick:
            patch.setattr(subprocess, "Popen", _OnlyTorchlink)
            patch.setattr(downloads, "cached", _leave_out)
            patch.setattr(native, "tool", _leave_out)
        return (yield)


def pytest_runtest_setup(item):
    if item.config.option.quick and "TORCH" in item.function.__code__.co_names:
        _leave_out()


def _leave_out(*_):
    pytest.skip("not one of the quick tests")


class _OnlyTorchlink(subprocess.Popen):
    def __init__(self, command, **settings):
        if "torchlink" not in command[:3]:
            _leave_out()
        super().__init__(command, **settings)
