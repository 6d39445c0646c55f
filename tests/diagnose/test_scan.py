"""Whole environments, packages, wheels and folders."""

import zipfile

import pytest

from tests.support import downloads, native, sites
from tests.support.native import build, torch_flags

THREADS = "namespace at { int get_num_threads(); } int threads() { return at::get_num_threads(); }"
OUTDATED = """
namespace c10 { struct MessageLogger { MessageLogger(const char*, int, int); }; }
void* logger() { return new c10::MessageLogger(0, 0, 0); }
"""


@pytest.fixture
def site(tmp_path):
    return sites.Site(tmp_path / "an env")


@pytest.fixture(scope="module")
def absent(tmp_path_factory):
    """Flags that make a file need a library which no search finds."""
    library = build(
        tmp_path_factory.mktemp("absent") / "libabsent.so", "", "-Wl,-soname,libabsent.so"
    )
    return ["-Wl,--no-as-needed", library]


def test_the_test_environment_is_healthy():
    assert native.findings() == []


def test_an_extension_that_fails_is_an_error_only_when_all_do(site, absent):
    optional = sites.extension(site.path / "demo/optional.so", "", *absent)
    main = sites.extension(site.path / "demo/main.so")
    site.package("demo", [optional, main])
    result = native.report("check", "--torch", site.prefix)
    assert result["findings"] == []
    assert [t["path"] for t in result["targets"] if t["unchecked"]] == [str(optional)]
    assert site.verdicts(optional) == ["error library-not-found"]
    sites.extension(main, "", *absent)
    site.run("import demo.main", ok=False)
    assert site.verdicts() == ["error library-not-found"]


def test_files_that_nothing_opens_are_not_judged(site, absent):
    site.package("demo", [build(site.path / "demo/libplugin.so", "", *absent)])
    assert site.verdicts() == []


def test_one_variant_that_loads_is_enough(site, absent):
    def variant(name, *flags):
        return build(
            site.path / f"demo/{name}.so",
            THREADS,
            *torch_flags(rpath=False),
            *flags,
            language="c++",
        )

    site.package("demo", [variant("image"), variant("video4", *absent), variant("video5")])
    assert site.verdicts() == []
    variant("video5", *absent)
    assert site.verdicts() == ["warning library-not-found"]


def test_a_sibling_is_assumed_to_be_opened_first(site):
    core = build(site.path / "demo/lib/libcore.so", "int core;", "-Wl,-soname,libcore.so")
    module = sites.extension(site.path / "demo/api.so", "", "-Wl,--no-as-needed", core)
    site.package("demo", [core, module])
    site.run("import demo.api", ok=False)
    assert site.verdicts(module) == ["error library-not-found"]
    (site.path / "demo/__init__.py").write_text(f"import ctypes; ctypes.CDLL({str(core)!r})")
    site.run("import demo.api", ok=True)
    assert site.verdicts(module) == site.verdicts() == []


def test_a_missing_torch_symbol_is_one_error_beside_working_files(site):
    flags = ["-Wl,--no-as-needed", *torch_flags(rpath=False)]
    files = [
        build(site.path / f"demo/{name}.so", OUTDATED, *flags, language="c++") for name in "ab"
    ]
    site.package(
        "demo", [*files, sites.extension(site.path / "demo/fine.so")], requires=["torch (==2.5.1)"]
    )
    (finding,) = site.findings()
    assert "built for torch 2.5.1; you have 2.13.0" in finding["message"]
    assert finding["evidence"][-1] == "also in b.so"
    assert (
        site.verdicts(site.path / "demo")
        == site.verdicts(site.prefix)
        == ["error torch-version-mismatch"]
    )


def test_a_broken_pin_alone_is_a_warning(site):
    library = build(site.path / "demo/ops.so", THREADS, *torch_flags(rpath=False), language="c++")
    site.package("demo", [library], requires=["torch==2.5.1"])
    assert site.verdicts() == ["warning torch-version-mismatch"]


def test_a_damaged_file_is_unchecked_and_the_scan_goes_on(site, absent):
    module = sites.extension(site.path / "demo/api.so", "", *absent)
    damaged = site.path / "demo/damaged.so"
    damaged.write_bytes(module.read_bytes()[:200])
    site.package("demo", [damaged, site.path / "demo/gone.so", module])
    result = native.report("check", "--torch", site.prefix)
    assert [finding["code"] for finding in result["findings"]] == ["library-not-found"]
    unchecked = {t["path"]: t["unchecked"] for t in result["targets"] if t["unchecked"]}
    assert unchecked == {
        str(damaged): ["truncated or damaged ELF file"],
        str(site.path / "demo/gone.so"): ["no such file or directory"],
    }


def test_a_build_folder(tmp_path, absent):
    library = build(tmp_path / "lib/libuses_host.so", "void host(void); void f(void) { host(); }")
    build(
        tmp_path / "app",
        "void f(void); void host(void) {} int main() { f(); }",
        library,
        "-rdynamic",
    )
    (tmp_path / "notes.txt").write_text("text")
    assert native.codes(tmp_path) == []
    build(tmp_path / "plugin.so", "", *absent)
    assert [finding["target"] for finding in native.findings(tmp_path)] == [
        str(tmp_path / "plugin.so")
    ]


def test_a_wheel_cannot_write_outside(tmp_path):
    wheel = tmp_path / "evil-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("../../escaped.so", "")
    assert "leads outside" in native.refusal("check", wheel, env={"TMPDIR": tmp_path})
    assert not list(tmp_path.parent.rglob("escaped.so"))


@pytest.mark.big
@pytest.mark.parametrize("name", ["cuda", "conda", "old-abi", "newest"])
def test_healthy_environments(name):
    """The one warning is true: torchcodec finds no FFmpeg, and cannot decode video."""
    found = native.findings("--torch", downloads.environment(name))
    assert [f for f in found if "variants of `libtorchcodec" not in f["message"]] == []


@pytest.mark.big
@pytest.mark.parametrize(
    ("requirement", "expected"),
    [
        ("torchvision==0.28.0", ["error torch-version-mismatch"]),
        ("torchvision==0.24.1", ["error torch-version-mismatch", "error cuda-version-mismatch"]),
        ("torchvision==0.20.1", ["error torch-version-mismatch", "error cuda-version-mismatch"]),
        ("torchaudio==2.8.0", ["error torch-version-mismatch", "error cuda-version-mismatch"]),
        ("torchaudio==2.11.0", []),
        ("torchtext==0.18.0", ["error torch-version-mismatch"]),
        (
            "torchcodec==0.7.0",
            ["error torch-version-mismatch", "error library-not-found"],
        ),  # FFmpeg
        ("bitsandbytes==0.45.5", ["warning cuda-version-mismatch"]),
        ("onnxruntime-gpu==1.23.2", ["warning cuda-version-mismatch"]),
        ("onnxruntime-gpu==1.32.0", []),
    ],
)
def test_real_packages_beside_cuda_torch(tmp_path, requirement, expected):
    base = sites.site_of(downloads.environment("cuda"))
    site = sites.Site(tmp_path / "env", base).add(downloads.unpacked(requirement))
    assert site.verdicts() == expected
    package = requirement.partition("==")[0].removesuffix("-gpu")
    site.run(f"import {package}", ok=not any(verdict.startswith("error") for verdict in expected))
