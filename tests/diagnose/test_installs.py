"""Installs that are damaged or laid out unusually, and the options that name things."""

import json
import shutil
import sys
import sysconfig

import pytest

from tests.support import downloads, native, sites
from tests.support.native import TORCH, build, torch_flags
from torchlink.base.text import shell_join

THREADS = "namespace at { int get_num_threads(); } int threads() { return at::get_num_threads(); }"
OUTDATED = """
namespace c10 { struct MessageLogger { MessageLogger(const char*, int, int); }; }
void* logger() { return new c10::MessageLogger(0, 0, 0); }
"""
LINK = ["-Wl,--no-as-needed", *torch_flags(rpath=False)]


@pytest.fixture
def site(tmp_path):
    return sites.Site(tmp_path / "an env")


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    path = tmp_path_factory.mktemp("healthy") / "healthy.so"
    return sites.extension(path, THREADS, *LINK, language="c++")


@pytest.fixture(scope="module")
def outdated(tmp_path_factory):
    path = tmp_path_factory.mktemp("outdated") / "ops.so"
    return sites.extension(path, OUTDATED, *LINK, language="c++").read_bytes()


@pytest.mark.parametrize(
    ("pattern", "kept"),
    [
        ("lib/libtorch_python.so", 0),
        ("lib/libtorch_global_deps.so", 0),
        ("_C.*.so", 0),
        ("lib/libc10.so", 5000),
        ("lib/libtorch_python.so", 5000),
    ],
)
def test_a_torch_that_lost_a_file_is_to_be_installed_again(site, healthy, pattern, kept):
    (file,) = (site.path / "torch").glob(pattern)
    with file.open("rb") as whole:
        start = whole.read(kept)
    file.unlink()
    if kept:
        file.write_bytes(start)
    site.run("import torch", ok=False)
    for targets in ([], [healthy]):
        (finding,) = site.findings(*targets)
        assert finding["code"] == "library-not-found"
        again = "--force-reinstall --no-deps torch==2.13.0+cpu --index-url"
        assert again in " ".join(finding["fixes"][0]["command"])


@pytest.mark.parametrize("style", ["hook", "path", "develop", "egg-info"])
def test_a_scan_finds_files_that_no_record_lists(site, tmp_path, outdated, style):
    project = site.path if style == "egg-info" else tmp_path / "project"
    (project / "demo").mkdir(parents=True)
    (project / "demo/__init__.py").touch()
    (project / "demo/ops.so").write_bytes(outdated)
    if style in ("hook", "path"):
        info = site.path / "demo-1.0.dist-info"
        pointer = "__editable___demo_finder.py" if style == "hook" else "__editable__.demo.pth"
        mapping = f"MAPPING: dict[str, str] = { {'demo': str(project / 'demo')} }"
        (site.path / pointer).write_text(mapping if style == "hook" else f"{project}\n")
        info.mkdir()
        (info / "RECORD").write_text(f"{pointer},,\n")
        origin = {"dir_info": {"editable": True}, "url": project.as_uri()}
        (info / "direct_url.json").write_text(json.dumps(origin))
        source = ["--editable", project.as_uri()]
    elif style == "develop":
        (site.path / "easy-install.pth").write_text(f"{project}\n")
        (project / "demo.egg-info").mkdir()
        source = ["--editable", str(project)]
    else:
        (project / "demo-1.0-py3.11.egg-info").mkdir()
        source = ["--no-binary", "demo", "demo==1.0"]
    for targets in ([], [project / "demo/ops.so"]):
        (finding,) = site.findings(*targets)
        assert finding["code"] == "torch-version-mismatch"
        assert shell_join(finding["fixes"][0]["command"]).endswith(shell_join(source))


def test_a_package_that_another_hides_is_not_judged(site, tmp_path, outdated):
    (site.path / "demo").mkdir()
    (site.path / "demo/ops.so").write_bytes(outdated)
    site.package("demo", [site.path / "demo/ops.so"])
    assert site.verdicts() == ["error torch-version-mismatch"]
    (tmp_path / "first/demo-2.0.dist-info").mkdir(parents=True)
    assert site.verdicts(env={"PYTHONPATH": tmp_path / "first"}) == []


@pytest.mark.parametrize(
    "files",
    [
        {"demo-1.0.dist-info/WHEEL": "Tag: py3-none-linux_x86_64", "demo/version.py": "'1+cu130'"},
        {
            "demo-1.0.dist-info/INSTALLER": "conda",
            "demo-1.0.dist-info/direct_url.json": '{"dir_info": {}, "url": "file:///feedstock"}',
        },
    ],
)
def test_a_published_build_is_not_to_be_compiled(site, outdated, files):
    (site.path / "demo").mkdir()
    (site.path / "demo/ops.so").write_bytes(outdated)
    site.package("demo", [site.path / "demo/ops.so"])
    for name, text in files.items():
        (site.path / name).write_text(text)
    (finding,) = site.findings()
    by_conda = "demo-1.0.dist-info/INSTALLER" in files
    ending = "demo torch==2.13.0" if by_conda else "torchlink fix"
    assert shell_join(finding["fixes"][0]["command"]).endswith(ending)


def test_a_projects_old_build_is_to_be_deleted(site, tmp_path, outdated):
    (site.path / "demo").mkdir()
    (site.path / "demo/ops.so").write_bytes(outdated)
    site.package("demo", [site.path / "demo/ops.so"])
    (tmp_path / "my project/build").mkdir(parents=True)
    origin = {"dir_info": {}, "url": (tmp_path / "my project").as_uri()}
    (site.path / "demo-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    (finding,) = site.findings()
    assert finding["fixes"][0]["command"] == ["torchlink", "fix"]
    assert finding["fixes"][1]["summary"].startswith(f"or delete {tmp_path}/my project/build,")


def test_after_names_something_that_is_not_there(healthy, tmp_path):
    assert "no such file" in native.refusal("check", healthy, "--after", tmp_path / "typo.so")
    assert "is not a library" in native.refusal("check", healthy, "--after", sys.executable)
    assert "--after needs" in native.refusal("check", healthy, "--after", "")
    (finding,) = native.findings(healthy, "--after", "torch", "--after", "libtypo.so")
    assert finding["message"] == "the process opens `libtypo.so`, which cannot be found"


def test_a_library_that_comes_before_torch_is_told_where_torch_is(healthy):
    (finding,) = native.findings(healthy, "--after", healthy, "--after", "torch")
    assert f"they are in {TORCH}/lib" in finding["evidence"]


def test_one_of_torchs_libraries_names_it(healthy):
    assert native.findings(healthy, "--torch", TORCH / "lib/libc10.so") == []
    assert "no torch here" in native.refusal("check", healthy, "--torch", healthy)


def test_a_fault_of_import_torch_is_not_repeated_for_each_package(site, healthy, tmp_path):
    (site.path / "demo").mkdir()
    (site.path / "demo/healthy.so").symlink_to(healthy)
    site.package("demo", [site.path / "demo/healthy.so"])
    shutil.copy(TORCH / "lib/libc10.so", tmp_path)
    (finding,) = site.findings("--after", tmp_path / "libc10.so", "--after", "torch")
    assert finding["code"] == "duplicate-libtorch"


def test_a_target_that_is_named_twice_is_checked_once(healthy):
    report = native.report("check", healthy.name, f"./{healthy.name}", cwd=healthy.parent)
    assert [target["path"] for target in report["targets"]] == [healthy.name]


def test_a_folder_of_links_is_checked(healthy, tmp_path):
    (tmp_path / healthy.name).symlink_to(healthy)
    assert len(native.report("check", tmp_path)["targets"]) == 1


def test_a_program_that_embeds_python_and_brings_its_own_torch(tmp_path):
    if not sysconfig.get_config_var("Py_ENABLE_SHARED"):
        pytest.skip("needs a Python with a shared library")
    folder = sysconfig.get_config_var("LIBDIR")
    source = """
    #include <Python.h>
    int main() { Py_Initialize(); return PyRun_SimpleString("import torch"); }
    """
    python = [f"-I{native.PYTHON_INCLUDE}", f"-L{folder}", f"-Wl,-rpath,{folder}"]
    python.append(f"-lpython{sys.version_info.major}.{sys.version_info.minor}")
    other = build(tmp_path / "libtorch/lib/libc10.so", "", "-Wl,-soname,libc10.so")
    plain = build(tmp_path / "plain", source, *python)
    own = ["-Wl,--no-as-needed", other, f"-Wl,-rpath,{other.parent}"]
    mixed = build(tmp_path / "mixed", source, *python, *own)
    native.run(mixed, env={"PYTHONPATH": TORCH.parent}, ok=False)
    assert native.codes(mixed, "--after", "torch") == ["duplicate-libtorch"]
    assert native.codes(plain, "--after", "torch") == []


def test_a_gpu_beside_cpu_torch_is_one_fault(site, healthy):
    if (TORCH / "lib/libtorch_cuda.so").exists():
        pytest.skip("needs a CPU build of torch")
    (site.path / "demo").mkdir()
    (site.path / "demo/healthy.so").symlink_to(healthy)
    site.package("demo", [site.path / "demo/healthy.so"])
    assert site.verdicts("--gpu", "sm_90") == ["error cpu-only-torch"]


@pytest.mark.big
@pytest.mark.parametrize(("gpu", "of_torch"), [("sm_60", 1), ("sm_90", 0), ("sm_120", 0)])
def test_a_gpu_in_a_whole_environment(gpu, of_torch):
    """torchao has one file for each of two GPUs, and is whole with either."""
    found = native.findings("--torch", downloads.environment("cuda"), "--gpu", gpu)
    messages = [f["message"] for f in found if f["code"] == "gpu-arch-unsupported"]
    assert sum(message.startswith("torch ") for message in messages) == of_torch
    assert bool(messages) == bool(of_torch)
    rebuilds = [fix["summary"] for f in found for fix in f["fixes"] if "rebuild" in fix["summary"]]
    assert all("CUDA 12, the last with sm_60" in summary for summary in rebuilds)
    assert bool(rebuilds) == bool(of_torch)


@pytest.mark.big
@pytest.mark.parametrize(
    ("name", "part"), [("conda", "lib"), ("cuda", "lib"), ("cuda", "bin/torch_shm_manager")]
)
def test_torchs_own_files_are_healthy(name, part):
    assert native.findings(sites.site_of(downloads.environment(name)) / "torch" / part) == []


@pytest.mark.big
def test_a_program_without_a_run_path_to_condas_torch(tmp_path):
    """A run path to the package's links would leave torch's own libraries unfound."""
    prefix = downloads.environment("conda")
    flags = (f"-Wl,--no-as-needed,-rpath-link,{prefix}/lib", f"-L{prefix}/lib", "-ltorch_cpu")
    program = native.build(tmp_path / "app", "int main() {}", *flags, language="c++")
    native.run(program, ok=False)
    (finding,) = native.findings(program, "--torch", prefix)
    assert f"it is in {prefix}/lib" in finding["evidence"]
    native.torchlink("bundle", program, "--torch", prefix, "-o", tmp_path / "out", ok=True)
    native.run(tmp_path / "out/bin/app", ok=True)
    native.run(*finding["fixes"][-1]["command"], ok=True)
    native.run(program, ok=True)


@pytest.mark.big
def test_a_torch_that_was_installed_without_its_dependencies(tmp_path):
    site = sites.Site(tmp_path / "env", sites.site_of(downloads.environment("cuda")))
    for folder in [*site.path.glob("nvidia*"), *site.path.glob("cuda_toolkit*")]:
        shutil.rmtree(folder)
    site.run("import torch", ok=False)
    cures = {tuple(finding["fixes"][0]["command"][-2:]) for finding in site.findings()}
    assert cures == {("install", "torch==2.14.1")}
