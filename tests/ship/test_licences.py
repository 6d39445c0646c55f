"""Each command writes a NOTICE that refers to every licence text that it copies."""

import re

import pytest

import torchlink
from tests.support import mkl, native, shipping, shrinking, sites, small_torch


def projects_in(folder):
    """Each paragraph of the NOTICE, by its name. Its texts must exist, and be all that is there."""
    content = (folder / "NOTICE").read_text()
    named = set(re.findall(r"Text: ++(?!none was found)(.*)", content))
    assert all((folder / name).is_file() for name in named)
    copied = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert copied - {"NOTICE", "files.txt"} <= named
    return dict(part.partition("\n")[::2] for part in content.split("\n\n"))


def test_a_bundle_has_the_texts_of_its_libraries_and_no_others(tmp_path):
    gomp = next((native.TORCH / "lib").glob("libgomp*"))
    flags = ("-Wl,--no-as-needed", gomp, *shipping.link(native.TORCH / "lib", "c10"))
    app = native.build(tmp_path / "app", "int main(void) { return 0; }", *flags)
    made = torchlink.bundle(app, tmp_path / "out")
    projects = projects_in(tmp_path / "out/licenses")
    assert "GCC-exception-3.1" in projects["GCC's runtime libraries"]
    assert "lib/libc10.so" in projects["cpuinfo"]
    others = {path.name for path in (tmp_path / "out/licenses/torch/third_party").iterdir()}
    assert {"fmt", "cpuinfo"} <= others
    assert not {"kineto", "cutlass", "googletest", "sleef"} & others
    assert "licenses/NOTICE" in {file.path for file in made.files}


def test_a_static_program_has_one_too(tmp_path):
    torch = small_torch.build(tmp_path / "torch")
    arguments = (torch / "main.o", "--from-shared", "--torch", torch, "-o", tmp_path / "link")
    native.torchlink("static", *arguments, ok=True)
    projects = projects_in(tmp_path / "link/licenses")
    (own,) = (text for name, text in projects.items() if name.startswith("libtorch"))
    assert own == "  In:      the static program\n  Text:    libtorch/LICENSE"
    assert "NOTICE" in (tmp_path / "link/licenses/files.txt").read_text()

    app = tmp_path / "app"
    native.run("c++", torch / "main.o", f"@{tmp_path}/link/link.rsp", "-s", "-o", app, ok=True)
    torchlink.bundle(app, tmp_path / "out", torch=torch)
    projects = projects_in(tmp_path / "out/licenses")
    (own,) = (text for name, text in projects.items() if name.startswith("libtorch"))
    assert own == "  In:      bin/app\n  Text:    libtorch/LICENSE"

    without = {"VIRTUAL_ENV": sites.Site(tmp_path / "env", None).prefix}
    said = native.torchlink("bundle", app, "-o", tmp_path / "bare", env=without, ok=True).stdout
    assert "warning: app holds libtorch" in said


@pytest.mark.big
@pytest.mark.parametrize("blas", ["mkl", "onednn"])
def test_the_bundle_of_a_real_static_program_has_the_texts_of_its_link(tmp_path, blas):
    source = "#include <ATen/ATen.h>\nint main() { at::ones({9, 9}).mm(at::ones({9, 9})); }"
    main = native.build(tmp_path / "main.o", source, "-c", *native.torch_flags(), language="c++")
    env = {"MKLROOT": mkl.mklroot()}
    link, app, out = tmp_path / "link", tmp_path / "app", tmp_path / "out"
    options = ("--from-shared", "--blas", blas, "-o", link)
    said = native.torchlink("static", main, *options, env=env, ok=True).stdout
    assert ("the link adds what is used" in said) == (blas == "mkl")
    native.run("c++", main, f"@{link}/link.rsp", "-s", "-o", app, ok=True)
    native.torchlink("bundle", app, "-o", out, env=env, ok=True)
    linked, bundled = (projects_in(folder / "licenses") for folder in (link, out))
    assert linked.keys() <= bundled.keys()
    assert ("MKL" in bundled) == (out / "licenses/mkl-static").exists() == (blas == "mkl")


@pytest.fixture
def site(tmp_path):
    site = shrinking.made_up_environment(tmp_path / "env")
    shipping.library(site.path / "fast/libfast.so", "int fast(void) { return 0; }")
    shrinking.install(site, "fast", {"fast/__init__.py": "", "fast/libfast.so": None})
    return site


def test_a_copy_refers_to_the_texts_in_its_packages_metadata(site, tmp_path):
    torchlink.shrink(site.prefix, tmp_path / "out")
    folder = tmp_path / "out/torch/lib/licenses"
    assert projects_in(folder)["fast 1.0"].splitlines() == [
        "  In:      fast/libfast.so",
        "  Text:    ../../../fast-1.0.dist-info/licenses/LICENSE",
    ]
    assert [path.name for path in folder.iterdir()] == ["NOTICE"]
