"""Requirements files as people write them, and pip's and uv's settings."""

import os

import pytest

from torchlink import TorchlinkError
from torchlink.base.environment import Environment
from torchlink.packages.python import Python
from torchlink.packages.requirements import Machine
from torchlink.resolver.settings import Settings, user_settings
from torchlink.resolver.wanted import Wanted

LINUX = Machine("linux", "x86_64", (3, 11))
REQUIREMENTS = """\
# the models
--extra-index-url https://${TOKEN}@wheels.example/simple  # ours
--no-index -f 'my wheels'
-r more/base.txt
-cmore/limits.txt
Ops_Kit[Fast] >= 1.0 \\
    --hash=sha256:00 \\
    --hash=sha256:11
mac-only; sys_platform == "darwin"
-e .
"""
UV_LOCK = """\
version = 1
[[package]]
name = "app"
version = "0.1"
source = { editable = "." }
dependencies = [
    { name = "ops", extra = ["fast"] },
    { name = "torch", version = "2.2.2", marker = "sys_platform == 'darwin'" },
    { name = "torch", version = "2.9.1+cpu", marker = "sys_platform != 'darwin'" },
]
[[package]]
name = "ops"
version = "1.0"
source = { registry = "https://wheels.example/simple" }
optional-dependencies = { fast = [{ name = "kernels" }], docs = [{ name = "docs" }] }
[[package]]
name = "kernels"
version = "3.0"
source = { registry = "https://wheels.example/simple" }
[[package]]
name = "docs"
version = "1.0"
source = { registry = "https://wheels.example/simple" }
[[package]]
name = "torch"
version = "2.2.2"
source = { registry = "https://wheels.example/simple" }
[[package]]
name = "torch"
version = "2.9.1+cpu"
source = { registry = "https://download.pytorch.org/whl/cpu" }
"""
PYLOCK = """\
lock-version = "1.0"
[[packages]]
name = "ops"
version = "1.0"
wheels = [{ url = "https://wheels.example/ops.whl" }]
[[packages]]
name = "mac-only"
version = "1.0"
marker = "sys_platform == 'darwin'"
index = "https://wheels.example/simple"
"""


def read(path, **variables):
    settings = Settings()
    wanted = Wanted(settings, LINUX, Environment(variables))
    wanted.add_file(str(path))
    return wanted, settings


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_requirements_file(tmp_path, encoding, newline):
    (tmp_path / "more").mkdir()
    (tmp_path / "my wheels").mkdir()
    (tmp_path / "more/base.txt").write_text("torch>=2\n-r ../r.txt\n")
    (tmp_path / "more/limits.txt").write_text("numpy<2\n")
    (tmp_path / "r.txt").write_text(REQUIREMENTS, encoding=encoding, newline=newline)
    wanted, settings = read(tmp_path / "r.txt", TOKEN="secret")
    assert list(map(str, wanted.needs)) == ["torch>=2", "ops-kit[fast]>=1.0"]
    assert list(map(str, wanted.constraints)) == ["numpy<2"]
    assert (wanted.verbatim, wanted.not_judged) == (["-e ."], [])
    assert settings.extra_index_urls == ["https://secret@wheels.example/simple"]
    assert (settings.no_index, settings.find_links) == (True, [f"{tmp_path}/my wheels"])
    assert wanted.options[0] == "--extra-index-url https://${TOKEN}@wheels.example/simple"


@pytest.mark.parametrize(
    ("name", "text", "needs"),
    [
        (
            "pyproject.toml",
            '[project]\ndependencies = ["ops>1", "a; os_name == \'nt\'"]',
            {"ops>1"},
        ),
        ("uv.lock", UV_LOCK, {"ops[fast]==1.0", "kernels==3.0", "torch==2.9.1+cpu"}),
        ("pylock.toml", PYLOCK, {"ops==1.0"}),
    ],
    ids=["pyproject", "uv", "pylock"],
)
def test_project_and_lock_files(tmp_path, name, text, needs):
    (tmp_path / name).write_text(text)
    assert set(map(str, read(tmp_path / name)[0].needs)) == needs


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("r.txt", "ops ops", "not a requirement"),
        ("r.txt", "-r gone.txt", "no such file"),
        ("a.toml", "[", "not valid TOML"),
        ("Cargo.toml", "[package]\nname = 'a'", "is not a pyproject.toml"),
    ],
)
def test_a_bad_file_gets_one_line(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(TorchlinkError, match=words):
        read(tmp_path / name)


def test_pips_settings_in_pips_order(tmp_path):
    (tmp_path / ".config/pip").mkdir(parents=True)
    user = (
        "[global]\nindex-url = https://user.example\ntimeout = 3\n[install]\ntrusted-host =\n a\n b"
    )
    (tmp_path / ".config/pip/pip.conf").write_text(user)
    (tmp_path / "pip.conf").write_text("[global]\nindex_url = https://site.example")
    python = Python(str(tmp_path), None, (3, 11), (), "")
    variables = {"HOME": str(tmp_path), "UV_NO_CONFIG": "1"}
    settings = user_settings(Environment(variables), python, LINUX)
    assert (settings.index_url, settings.timeout) == ("https://site.example", 3)
    assert settings.trusted_hosts == ["a", "b"]
    variables["PIP_INDEX_URL"] = "https://variable.example"
    assert (
        user_settings(Environment(variables), python, LINUX).index_url == "https://variable.example"
    )


def test_uvs_settings(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("""
[[tool.uv.index]]
name = "our-wheels"
url = "https://ours.example"
[[tool.uv.index]]
name = "cpu"
url = "https://cpu.example"
explicit = true
[tool.uv.sources]
torch = [
    { index = "our-wheels", marker = "os_name == 'nt'" },
    { index = "cpu", marker = "os_name != 'nt'" },
]
""")
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    variables = {
        "PIP_CONFIG_FILE": os.devnull,
        "UV_INDEX_OUR_WHEELS_PASSWORD": "p/w",
        "UV_INDEX": "x=https://x.example",
    }
    settings = user_settings(Environment(variables), None, LINUX)
    assert settings.extra_index_urls == ["https://x.example", "https://:p%2Fw@ours.example"]
    assert (settings.index_for, settings.first_index) == ({"torch": "https://cpu.example"}, True)
