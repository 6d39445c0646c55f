"""Input that pip takes though it is unusual, and input from which no plan may come."""

import sys
from pathlib import Path

import pytest

from tests.resolve.test_inputs import read
from tests.support import native
from tests.support.index import wheel
from torchlink import TorchlinkError

TORCH = "torch-2.9.1%2Bcpu-cp311-cp311-linux_x86_64.whl"
PROJECT = """\
[project]
dependencies = ["ops", "ours"]
optional-dependencies = { gpu = ["kernels"] }
[tool.uv.sources]
ours = { workspace = true }
"""
PYLOCK = """\
lock-version = "1.0"
default-groups = ["default"]
packages = [
    { name = "ops", version = "1.0", index = "x", marker = "'default' in dependency_groups" },
    { name = "lint", version = "1.0", index = "x", marker = "'dev' in dependency_groups" },
    { name = "slow", version = "1.0", index = "x", marker = "'gpu' not in extras" },
]
"""


@pytest.mark.parametrize(
    ("name", "text", "needs", "left_out"),
    [
        ("r.txt", "ops \\\n# why\nplain\\", ["ops", "plain"], []),
        ("r.txt", "ops # why\rplain\r", ["ops", "plain"], []),
        ("r.txt", "-r\tr.txt", [], []),
        ("r.txt", "--no-binary ops\nops", ["ops"], ["--no-binary ops"]),
        ("base.toml", "ops", ["ops"], []),
        ("r.txt", f"torch @ https://a.example/{TORCH}", ["torch==2.9.1+cpu"], []),
        ("r.txt", f"https://a.example/{TORCH} ; os_name == 'nt'", [], []),
        ("requirements.lock", "ops==1.0", ["ops==1.0"], []),
        (
            "p.toml",
            PROJECT,
            ["ops"],
            ["the extra `gpu` of p.toml", "ours, a member of the workspace"],
        ),
        ("pylock.toml", PYLOCK, ["ops==1.0", "slow==1.0"], []),
    ],
    ids=range(10),
)
def test_what_is_taken_and_what_is_left_out(tmp_path, monkeypatch, name, text, needs, left_out):
    monkeypatch.chdir(tmp_path)
    Path(name).write_text(text)
    wanted, _ = read(name, TOKEN="hunter2")
    assert (list(map(str, wanted.needs)), wanted.not_judged) == (needs, left_out)


@pytest.mark.parametrize(
    ("line", "repeated"),
    [
        *(
            (line, line)
            for line in (
                "libs/ours",
                "file:ours",
                '-e "my libs/ours[fast]"',
                "--editable git+https://a.example/x@v1#egg=x&subdirectory=y",
                "x @ git+ssh://git@a.example/x@v1",
                "x @ git+https://me:${TOKEN}@a.example/x@v1",
                "x @ https://a.example/${TOKEN}/x ; os_name == 'posix'",
                "x @ https://a.example/x.whl?token=${TOKEN}#sha256=00",
                f"torch @ https://a.example/{TORCH}",
            )
        ),
        ("x @ git+https://me:hunter2@a.example/x@v1", "x @ git+https://a.example/x@v1"),
        ("x @ https://me:hunter2?@a.example/x", "x @ https://a.example/x"),
        (
            "x @ https://a.example/x.whl?t=hunter2#sha256=00",
            "x @ https://a.example/x.whl#sha256=00",
        ),
        ("./x.whl --hash=sha256:00", "./x.whl"),
    ],
)
def test_a_place_is_repeated_as_written_but_without_secrets(tmp_path, line, repeated):
    (tmp_path / "r.txt").write_text(line)
    wanted, _ = read(tmp_path / "r.txt", TOKEN="hunter2")
    assert (wanted.verbatim, wanted.not_judged) == ([repeated], [])


def test_a_shortened_option_counts_and_its_password_is_not_repeated(tmp_path):
    (tmp_path / "r.txt").write_text("--extra-index https://${NAME}:hunter2@a.example")
    wanted, settings = read(tmp_path / "r.txt", NAME="me")
    assert settings.extra_index_urls == ["https://me:hunter2@a.example"]
    assert wanted.options == ["--extra-index-url https://a.example"]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("r.txt", "", "no requirement names a package"),
        ("r.txt", "-e .", "no requirement names a package"),
        ("r.txt", "\0\1\2", "is not a text file"),
        ("r.txt", "--bogus", "is not an option"),
        ("r.txt", "-i", "`-i` has no value"),
        ("r.txt", "-i http://[\nops", "malformed"),
        ("r.txt", "-i http://me:hunter2/x@127.0.0.1\nops", "malformed"),
        ("p.toml", "[project]\ndynamic = ['dependencies']", "are dynamic"),
        ("p.toml", "[project]\ndependencies = 'ops'", "not a list"),
        ("pylock.toml", PYLOCK, "none of your indexes has a package named `ops`"),
    ],
    ids=range(10),
)
def test_what_is_refused(resolve, name, text, words):
    Path(name).write_text(text)
    with pytest.raises(TorchlinkError, match=words) as refusal:
        resolve(files=[name])
    assert "hunter2" not in str(refusal.value)


def test_a_file_without_its_option(resolve):
    Path("requirements.txt").touch()
    with pytest.raises(TorchlinkError, match="put -r before it"):
        resolve("requirements.txt")


def test_a_dependency_that_no_index_has_is_named(index, resolve):
    index.add(wheel("models", "1.0", requires=["torch", "kernels"]))
    assert resolve("models").unread == ("kernels, for models, is in none of your indexes",)


def test_a_dependency_by_url_is_not_taken_from_the_index(index, resolve, binaries):
    index.add(wheel("models", "1.0", requires=["torch", "kernels @ https://a.example/k.zip"]))
    index.add(wheel("kernels", "1.0", binaries["any"], requires=["torch"]))
    assert [pin.name for pin in resolve("models").pins] == ["torch", "models"]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_installers_take_an_odd_folder_and_keep_the_constraints(resolve, variables, installer):
    (folder := Path("Zoë's wheels")).mkdir()
    for name, data in (wheel("plain", "1.0"), wheel("plain", "2.0")):
        (folder / name).write_bytes(data)
    Path("c.txt").write_text("plain<2")
    Path("r.txt").write_text(f'--no-index\n-f "{folder}"\n-c c.txt\nplain', encoding="utf-8")
    lines = resolve(files=["r.txt"]).requirements.splitlines()
    Path("plan.txt").write_text("\n".join(line for line in lines if not line.startswith("torch")))
    pip = [sys.executable, "-m", "pip"]
    if installer == "uv":
        pip = [Path(sys.executable).with_name("uv"), "pip"]
    options = ("install", "--no-cache-dir", "--target", "site", "-r", "plan.txt")
    native.run(*pip, *options, env=variables, ok=True)
    assert Path("site/plain-1.0.dist-info").is_dir()
