"""`-v` tells of the work on standard error, and changes nothing else."""

import pytest

from tests.support import native, shipping
from tests.support.index import Index
from torchlink.cli import terminal
from torchlink.cli.main import COMMANDS, build_parser


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_it(command, capsys):
    with pytest.raises(SystemExit):
        build_parser(command).parse_args([command, "--help"])
    assert "-v, --verbose" in capsys.readouterr().out


def test_it_shows_what_is_read_and_run(tmp_path):
    app = shipping.toy_app(tmp_path / "an \x1b[31m app", rpath=False)
    (app.parent / "deps").rename(app.parent / "lib")
    quiet, verbose = (native.torchlink("fix", app, "--dry-run", *more) for more in ([], ["-v"]))
    assert (verbose.stdout, verbose.returncode) == (quiet.stdout, quiet.returncode)
    assert not quiet.stderr
    lines = verbose.stderr.splitlines()
    assert any(line.startswith("debug: reading") and "libtoy.so" in line for line in lines)
    assert any(line.startswith("debug: running") and "patchelf" in line for line in lines)
    assert "\x1b" not in verbose.stderr


def test_long_work_is_named_once(monkeypatch):
    said = []
    monkeypatch.setattr(terminal, "is_logging", lambda: True)
    monkeypatch.setattr(terminal, "debug", lambda _form, doing: said.append(doing))
    with terminal.progress_bar() as progress:
        for doing in ("installing", "installing", "importing", "installing"):
            progress(doing, 0, 1)
    assert said == ["installing", "importing", "installing"]


def test_it_shows_no_secret(tmp_path):
    with Index() as index:
        url = index.url.replace("//", "//ann:hunter2@") + "/hunter3"
        settings = {"PIP_CONFIG_FILE": "/dev/null", "PIP_INDEX_URL": url, "UV_NO_CONFIG": "1"}
        said = native.torchlink("resolve", "-v", "absent", env=settings, cwd=tmp_path).stderr
        index.shutdown()
    assert "debug: asking http://127.0.0.1" in said
    assert "hunter" not in said
