"""Other people's packages, broken as users break them. The real import is the judge.

The environments are hard links to the cached ones. pip and conda replace files and never edit
them, so the printed cures can be pasted without harm to the cache.
"""

import re
import shutil
import sys

import pytest

from tests.support import downloads, native, sites

pytestmark = pytest.mark.big

COMPILED_BY_PIP = ("torch-discounted-cumsum==1.1.0", "torchlpc==0.7.2")
MODULES = {
    "torch_discounted_cumsum": "torch_discounted_cumsum_cpu",
    "torchlpc": "torchlpc._C",
    "av": "av",
    "cv2": "cv2",
    "numba": "numba",
    "onnxruntime": "onnxruntime",
    "pyarrow": "pyarrow",
    "scipy": "scipy.linalg",
    "sklearn": "sklearn.svm",
    "tokenizers": "tokenizers",
    "torchaudio": "torchaudio",
    "torchvision": "torchvision",
}
QUICK_BUILD = {"MAX_JOBS": "1", "CFLAGS": "-O0 -g0", "CXXFLAGS": "-O0 -g0"}
TORCH = ("torch", "functorch", "torchgen", "torch-*.dist-info")
NVIDIA = ("nvidia*", "cuda*", "triton*")
FOR_CUDA_TORCH = ("torchvision*", "torchaudio*", "torchcodec*", "torchao*", "bitsandbytes*")


def compiled(requirement):
    """The wheel that pip builds against the test environment's torch."""
    name = requirement.partition("==")[0]
    release = next(sites.OWN_SITE.glob("torch-*.dist-info")).stem

    def make(folder):
        options = ["--no-deps", "--no-build-isolation", "--no-binary", name, "-w", folder]
        command = [sys.executable, "-m", "pip", "wheel", *options, requirement]
        native.run(*command, env=QUICK_BUILD, ok=True)

    key = f"compiled/{requirement.replace('==', '-')}-{release}"
    return next(downloads.cached(key, make).glob("*.whl"))


def link(sources, folder):
    if native.run("cp", "-al", *sources, folder).returncode:
        pytest.skip("needs the temporary folder on the same file system as the cache")


def remove(site, patterns):
    for path in [path for pattern in patterns for path in site.path.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def put_torch(site, source):
    remove(site, TORCH)
    link([path for pattern in TORCH for path in source.glob(pattern)], site.path)


def put_cuda_torch(site, environment):
    source = sites.site_of(downloads.environment(environment))
    remove(site, NVIDIA)
    link([path for pattern in NVIDIA for path in source.glob(pattern)], site.path)
    put_torch(site, source)


def failing_imports(site):
    """The installed packages that cannot be imported after torch, or torch itself."""
    modules = {name: module for name, module in MODULES.items() if (site.path / name).is_dir()}
    result = site.run(
        "import torch\n"
        f"for name, module in {modules}.items():\n"
        "    try: __import__(module)\n"
        "    except Exception: print('fails', name)"
    )
    lines = [line.split() for line in result.stdout.splitlines() if line.startswith("fails ")]
    return {"torch"} if result.returncode else {name for _, name in lines}


def judged(site):
    """The errors by package, which must be just the packages whose import fails."""
    errors = {}
    for finding in site.findings():
        top = finding["target"].removeprefix(f"{site.path}/").partition("/")[0]
        name = next((name for name in MODULES if top.startswith(name)), top)
        if finding["severity"] == "error":
            errors.setdefault(name, finding)
    assert set(errors) == failing_imports(site)
    return errors


def paste(site, fix):
    for package in re.findall(r"`pip uninstall (\S+)`", fix["summary"]):
        downloads.pip("uninstall", "-y", package, python=site.python)
    yes = {"CONDA_ALWAYS_YES": "true", "MAMBA_ALWAYS_YES": "true"}
    native.run(*fix["command"], env={"VIRTUAL_ENV": site.prefix, **QUICK_BUILD, **yes}, ok=True)


@pytest.fixture
def cuda_site():
    return sites.site_of(downloads.environment("cuda"))


@pytest.fixture
def site(tmp_path, cuda_site):
    """CUDA torch and a dozen compiled packages."""
    site = sites.Site(tmp_path / "an env", None)
    link(cuda_site.iterdir(), site.path)
    remove(site, ["torchcodec*", "torchao*"])  # they import even when their operators do not load
    yield site
    shutil.rmtree(site.prefix)


class CondaSite(sites.Site):
    """A copy of the conda environment. Its records are real copies, as conda appends to them."""

    def __init__(self, prefix):
        original = downloads.environment("conda")
        link([original], prefix)
        shutil.rmtree(prefix / "conda-meta")
        shutil.copytree(original / "conda-meta", prefix / "conda-meta")
        self.prefix, self.path, self.python = prefix, sites.site_of(prefix), prefix / "bin/python"


@pytest.fixture
def conda(tmp_path):
    site = CondaSite(tmp_path / "conda")
    yield site
    shutil.rmtree(site.prefix)


@pytest.fixture
def cpu_torch():
    if (native.TORCH / "lib/libtorch_cuda.so").exists():
        pytest.skip("needs a CPU build of torch in the test environment")
    return sites.OWN_SITE


def test_changing_torch_under_extensions_that_pip_compiled(site):
    remove(site, FOR_CUDA_TORCH)
    put_torch(site, sites.OWN_SITE)
    for requirement in COMPILED_BY_PIP:
        native.run("unzip", "-q", compiled(requirement), "-d", site.path, ok=True)
    assert site.findings() == []
    assert failing_imports(site) == set()

    put_cuda_torch(site, "newest")
    assert judged(site) == {}  # they use little of torch, and all of that is still there

    put_cuda_torch(site, "old-abi")
    errors = judged(site)
    assert set(errors) == {"torch_discounted_cumsum", "torchlpc"}
    assert {finding["code"] for finding in errors.values()} == {"torch-version-mismatch"}
    paste(site, errors["torchlpc"]["fixes"][0])
    assert set(judged(site)) == {"torch_discounted_cumsum"}


def test_upgrading_torch_under_a_published_wheel(site):
    remove(site, ["torchvision*"])
    link(downloads.unpacked("torchvision==0.28.0").iterdir(), site.path)
    finding = judged(site)["torchvision"]
    assert finding["code"] == "torch-version-mismatch"
    paste(site, finding["fixes"][0])
    assert judged(site) == {}


def test_swapping_in_the_cpu_build(site, cpu_torch):
    remove(site, ["torchvision*"])
    link(downloads.unpacked("torchvision==0.28.0").iterdir(), site.path)
    put_torch(site, cpu_torch)
    errors = judged(site)
    assert set(errors) == {"torchvision", "torchaudio"}
    assert {finding["code"] for finding in errors.values()} == {"cpu-only-torch"}
    cpu_package, cuda_torch = errors["torchvision"]["fixes"]
    assert cpu_package["command"][-1].endswith("/whl/cpu")
    paste(site, cuda_torch)
    assert judged(site) == {}


@pytest.mark.parametrize(
    ("package", "verdict"),
    [
        ("nvidia-nccl-cu13", "error library-not-found"),
        ("nvidia-cusolver", "warning runtime-loaded-library-missing"),
    ],
)
def test_removing_an_nvidia_package(site, package, verdict):
    downloads.pip("uninstall", "-y", package, python=site.python)
    (finding,) = site.findings()
    assert f"{finding['severity']} {finding['code']}" == verdict
    # Its linear algebra is opened on first use, and is the only part that needs cuSOLVER.
    use = f"import torch, ctypes; ctypes.CDLL('{site.path}/torch/lib/libtorch_cuda_linalg.so')"
    site.run(use, ok=False)
    site.run("import torch", ok=finding["severity"] == "warning")
    paste(site, finding["fixes"][0])
    assert site.findings() == []
    site.run(use, ok=True)


def test_pips_torchvision_over_condas(conda):
    wheel = downloads.wheel("torchvision==0.28.0")
    downloads.pip("install", "--force-reinstall", "--no-deps", wheel, python=conda.python)
    finding = judged(conda)["torchvision"]
    assert finding["code"] == "cpu-only-torch"
    paste(conda, finding["fixes"][0])
    assert judged(conda) == {}
    conda.run("import torchvision", ok=True)


@pytest.mark.parametrize("other", ["cuda", "old-abi"])
def test_pips_torch_over_condas(conda, other):
    put_cuda_torch(conda, other)
    errors = judged(conda)
    assert bool(errors) == (other == "old-abi")
    for finding in errors.values():
        paste(conda, finding["fixes"][0])
        assert judged(conda) == {}


def test_a_wheel_for_a_later_torch_that_names_none(tmp_path):
    site = sites.Site(tmp_path / "env", sites.site_of(downloads.environment("old-abi")))
    site.add(downloads.unpacked("torchaudio==2.11.0"))
    site.run("import torchaudio", ok=False)
    (finding,) = [f for f in site.findings() if f["code"] == "torch-version-mismatch"]
    older_release, other_torch = finding["fixes"]
    assert older_release["command"][-2:] == ["torchaudio<2.11", "torch==2.5.1"]
    assert any(word.startswith("torch==") for word in other_torch["command"])
