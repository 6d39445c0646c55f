"""The table of packages: each row's example, its pages, and its rebuild command."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from torchlink import explain
from torchlink.base.environment import Environment
from torchlink.base.shell import Step, one_command
from torchlink.base.text import dotted, shell_join
from torchlink.diagnose.advice.installers import reinstall
from torchlink.diagnose.evidence.context import Context
from torchlink.libtorch.installs.build import Build
from torchlink.libtorch.known import rebuild
from torchlink.libtorch.known.pages import builder_of, label_of, pages
from torchlink.libtorch.known.table import builders, known_packages, package_of_module
from torchlink.packages.distributions import Distribution
from torchlink.packages.requirements import Machine, canonical

ROWS = known_packages().values()
LINUX = Machine("linux", "x86_64", (3, 10))
SITE = "/env/lib/python3.11/site-packages"


def torch(version, platform="linux"):
    return Build.stated(version, platform)


def cures(file, version="2.5.1+cu121"):
    log = f"torch {version}\nImportError: {SITE}/{file}: undefined symbol: _ZN2at4goneEv"
    fixes = explain(log).findings[0].fixes
    return [shell_join(fix.command) if fix.command else fix.summary for fix in fixes]


def installed(site, name, version, origin=None):
    (info := site / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
    (info / "direct_url.json").write_text(json.dumps(origin))
    return Distribution(str(site), info.name)


def assert_label(name, example):
    label = label_of(name, f"https://host/{example['wheel'].replace('+', '%2B')}#sha256=0")
    accelerator = f"{label.accelerator.kind} {dotted(label.accelerator.version)}".strip()
    assert dotted(label.torch) == example.get("torch", "")
    assert (accelerator, label.cxx11_abi) == (example["accelerator"], example.get("cxx11_abi"))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_each_rows_example(row):
    if wheel := row.example.get("wheel"):
        assert canonical(wheel.rpartition("/")[2].partition("-")[0]) == row.name
        assert_label(row.name, row.example)
    else:
        assert package_of_module(row.example["file"].partition("/")[0]) == row.name
    found = [
        page.url
        for version in ("2.4.1+cu121", "2.4.1+cpu")
        for page in pages(row.name, torch(version), LINUX)
        if not page.by
    ]
    for template in row.links:  # one with a misspelt field would give no page
        assert any(url.startswith(template.partition("{")[0]) for url in found)


@pytest.mark.parametrize("builder", builders(), ids=lambda builder: builder.name)
def test_each_builders_example(builder):
    name = builder.example["package"]
    assert_label(name, builder.example)
    offered = [page for page in pages(name, torch("2.9.1+cu128"), LINUX) if page.by == builder.name]
    assert {builder_of(name, page.url) for page in offered} == {builder.name}


@pytest.mark.parametrize(
    ("name", "address", "release"),
    [
        ("torch-scatter", "torch_scatter-2.1.2+pt21cu118-cp310-cp310-win_amd64.whl", (2, 1)),
        ("torch-scatter", "torch_scatter-2.1.2+pt211cu130-cp310-cp310-win_amd64.whl", (2, 11)),
        ("pytorch3d", "py310_cu121_pyt211/pytorch3d-0.7.5-cp310-cp310-any.whl", (2, 1, 1)),
        ("mamba-ssm", "mamba_ssm-2.3.0+cu13torch26.01cxx11abiTRUE-cp312-cp312-any.whl", ()),
        ("nunchaku", "nunchaku-0.3.1+torch2.7-cp311-cp311-linux_x86_64.whl", (2, 7)),
    ],
)
def test_labels_that_look_alike(name, address, release):
    assert label_of(name, f"https://host/{address}").torch == release


def test_the_exact_page_comes_first_and_no_cpu_page_follows():
    urls = [page.url for page in pages("torch_scatter", torch("2.5.1+cu121"), LINUX)]
    assert urls[0] == "https://data.pyg.org/whl/torch-2.5.1+cu121.html"
    for near in ("2.5.0+cu121", "2.3.0+cu121", "2.6.0+cu121", "2.5.1+cu124"):
        assert f"https://data.pyg.org/whl/torch-{near}.html" in urls
    assert not [url for url in urls if "cpu" in url or "cu11" in url]
    assert not pages("torch-scatter", torch(None), LINUX)


def test_a_log_gets_the_makers_page():
    page = "--no-index --find-links https://data.pyg.org/whl/torch-2.5.1+cu121.html torch-scatter"
    assert cures("torch_scatter/_scatter_cuda.so")[0].endswith(page)
    assert "data.pyg.org" not in "".join(cures("torch_scatter/_scatter_cuda.so", "2.14.0+cu130"))


def test_a_module_leads_to_its_package():
    assert "FLASH_ATTENTION_FORCE_BUILD=TRUE" in cures("flash_attn_2_cuda.abi3.so")[1]
    assert cures("amp_C.abi3.so")[0].endswith("git+https://github.com/NVIDIA/apex")
    log = "DLL load failed while importing amp_C: The specified procedure could not be found."
    program, option, line = explain(log).findings[0].fixes[0].command
    assert (program, option) == ("cmd", "/c")
    assert "set APEX_CUDA_EXT=1&& " in line


@pytest.mark.parametrize("row", [row for row in ROWS if row.pypi != "own"], ids=lambda r: r.name)
def test_no_cure_asks_an_index_for_a_name_that_is_not_the_makers(row, tmp_path):
    context = Context(Environment({}), stated_release="2.5.1+cu121")
    lines = [shell_join(reinstall(context, installed(tmp_path, row.name, "1.0")))]
    folder = row.name.replace("-", "_")
    lines += cures(f"{folder}/_C.so")
    no_gpu = f'File "{SITE}/{folder}/a.py", line 1\nRuntimeError: Not compiled with GPU support'
    lines += [shell_join(fix.command or ()) for fix in explain(no_gpu).findings[0].fixes]
    for line in lines:
        if "pip install" in line and "--no-index" not in line:
            assert "git+https://" in line.split()[-1]


def test_what_cannot_compile_is_not_offered():
    mend, obstacle = cures("mmcv/_ext.so", "2.14.0+cu130")[:2]
    assert mend == "torchlink fix /env"
    assert "mmcv 2.2.0 compiles as C++17" in obstacle
    assert not rebuild.recipe("mmcv", "2.2.0", torch("2.13.0+cpu")).obstacle
    assert rebuild.recipe("mmcv", "2.2.0", torch("2.13.0+cpu", "windows")).obstacle
    assert rebuild.recipe("apex", None, torch("2.9.1+rocm6.4")).obstacle
    mended = rebuild.recipe("flash-attn", "2.8.3", torch("2.14.0+cu130"))
    assert (mended.source[0][:4], mended.obstacle) == ("git+", None)


@pytest.mark.parametrize(
    ("name", "version", "gpus", "variable", "value"),
    [
        ("other", "2.5.1+cu121", [], "TORCH_CUDA_ARCH_LIST", "7.5;8.0;8.6;9.0+PTX"),
        ("other", "2.9.1+cu128", [120, 86], "TORCH_CUDA_ARCH_LIST", "8.6;12.0"),
        ("other", "2.9.1+cu126", [120], "TORCH_CUDA_ARCH_LIST", "9.0+PTX"),
        ("other", "2.9.1+cpu", [86], "TORCH_CUDA_ARCH_LIST", None),
        ("flash-attn", "2.9.1+cu128", [86, 120], "FLASH_ATTN_CUDA_ARCHS", "80;120"),
        ("natten", "2.9.1+cu128", [89], "NATTEN_CUDA_ARCH", "8.9"),
    ],
)
def test_the_list_of_gpus(name, version, gpus, variable, value):
    assert rebuild.recipe(name, None, torch(version), gpus=gpus).variables.get(variable) == value


def test_jobs_fit_the_memory():
    assert [rebuild.jobs_for("flash-attn", gb << 30, 8) for gb in (4, 32, 512)] == [1, 3, 8]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:secret@git.example/fork", "https://git.example/fork"),
        ("ssh://git@git.example/fork", "ssh://git@git.example/fork"),
    ],
)
def test_where_it_came_from_wins(tmp_path, url, shown):
    origin = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}, "subdirectory": "ops"}
    package = installed(tmp_path, "apex", "0.1", origin)
    recipe = rebuild.recipe("apex", "0.1", torch("2.9.1+cu128"), installed=package)
    assert recipe.source == (f"git+{shown}@abc#subdirectory=ops",)


def test_a_package_without_gpu_code_is_compiled_without_cuda(tmp_path):
    package, build = installed(tmp_path, "torch-cluster", "1.6.3", {}), torch("2.9.1+cu128")
    for with_gpu in (False, True):
        recipe = rebuild.recipe(package.name, "1.6.3", build, installed=package, with_gpu=with_gpu)
        assert ("FORCE_CUDA" in recipe.variables) == with_gpu
        assert recipe.variables["TORCH_CUDA_ARCH_LIST"]


def test_an_unknown_wheel_from_an_address_has_no_source(tmp_path):
    url = "https://files.example/ops-1.0-py3-none-any.whl"
    package = installed(tmp_path, "ops", "1.0", {"url": url, "archive_info": {}})
    assert not rebuild.recipe("ops", "1.0", torch("2.9.1+cpu"), installed=package)
    assert reinstall(Context(Environment({})), package)[-1] == url


def test_steps_stop_at_a_failure_and_a_users_own_shell_is_printed_whole():
    show = Step(["sh", "-c", 'echo "$A"'], {"A": "it's; $B"})
    steps = [Step(["false"], may_fail=True), show, Step(["false"]), show]
    done = subprocess.run(one_command(steps, "linux"), capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "it's; $B\n")
    assert shell_join(["sh", "-c", "a b"]) == "sh -c 'a b'"


BACKEND = """\
import os, zipfile

def build_wheel(folder, *_, **__):
    name, info = "tiny_ops-1.0-py3-none-any.whl", "tiny_ops-1.0.dist-info"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("tiny_ops.py", f"print({os.environ.get('BUILT_FOR', 'old')!r})")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: tiny-ops\\nVersion: 1.0")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")
    return name
"""
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_the_command_rebuilds_as_pasted_and_leaves_no_stale_wheel(tool, tmp_path):
    uv = shutil.which("uv", path=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    if tool == "uv" and not uv:
        pytest.skip("needs uv")
    with tarfile.open(tmp_path / "tiny_ops-1.0.tar.gz", "w:gz") as sdist:
        for name, text in {"backend.py": BACKEND, "pyproject.toml": PROJECT}.items():
            member = tarfile.TarInfo(f"tiny_ops-1.0/{name}")
            member.size = len(text)
            sdist.addfile(member, io.BytesIO(text.encode()))
    (tmp_path / "uv.toml").write_text(f"[pip]\nno-index = true\nfind-links = ['{tmp_path}']\n")
    variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}
    variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path), "UV_OFFLINE": "1"}

    def run(*argv):
        return subprocess.check_output(argv, env=variables, cwd=tmp_path, text=True)

    run(sys.executable, "-m", "venv", "--without-pip", "an env")
    python = str(tmp_path / "an env/bin/python")
    install = (uv, "pip", "install", "--python", python)
    if tool == "pip":
        install = (sys.executable, "-m", "pip", "--python", python, "install")
    run(*install, "--no-build-isolation", "tiny-ops")
    recipe = rebuild.recipe("tiny-ops", "1.0", torch("2.9.1+cpu"))
    recipe = recipe._replace(tools=("tiny-ops",), variables={"BUILT_FOR": "new; torch"})
    run("bash", "-c", shell_join(rebuild.command(recipe, install, "linux")))
    assert run(python, "-Bc", "import tiny_ops") == "new; torch\n"
    variables["BUILT_FOR"] = "later"
    run(*install, "--no-build-isolation", "--force-reinstall", "tiny-ops")
    assert run(python, "-Bc", "import tiny_ops") == "later\n"
