"""The guides do what they show.

The quick run skips the blocks marked `big`, and puts cached copies where they would download.
"""

import pytest

from tests.docs import console
from tests.support import native, nvidia_windows, ort, windows, wine

DOCS = console.ROOT / "docs"
CONTINUES = {"ship-small": "first-program"}
"""A guide that goes on from another is run after it, in the same shell."""
NOT_ALONE = {*CONTINUES.values(), "mend-an-environment"}
"""The last needs a broken environment, so `tests/repair/test_guide.py` runs it."""
PAGES = [page for page in sorted(DOCS.glob("guides/*.md")) if page.stem not in NOT_ALONE]


def cached_downloads(page):
    """The cached copy of each of the page's downloads, by its place in the example's folder."""
    if page.stem == "ort-operator":
        return {"onnxruntime": ort.prefix()}
    if page.stem == "windows-link":
        return {
            "wheels/torch": windows.torch(),
            "wheels/Scripts": windows.redistributable(),
            "wheels/nvidia": windows.site(nvidia_windows.RUNTIME) / "nvidia",
        }
    if page.stem == "windows-nvrtc":
        return {"wheels": windows.site(nvidia_windows.NVRTC)}
    return {}


def follow(page, folder, big):
    variables = {}
    if page.stem.startswith("windows"):
        for tool in ("clang", "lld-link", "llvm-lib", "llvm-dlltool"):
            native.tool(tool)
        wine.run("cmd", "/c", "exit", ok=True)  # so that the server is not the page's child
        variables["WINEPREFIX"] = wine.prefix()
    else:
        native.tool("cmake")
    before = page.with_stem(CONTINUES[page.stem]).read_text() if page.stem in CONTINUES else ""
    console.follow(before + page.read_text(), folder, big, variables)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_does_what_it_shows(page, tmp_path):
    example = console.clone(tmp_path) / page.stem
    for name, cached in cached_downloads(page).items():
        (example / name).parent.mkdir(exist_ok=True)
        (example / name).symlink_to(cached)
    follow(page, tmp_path, big=False)


@pytest.mark.big
@pytest.mark.parametrize(
    "page", [p for p in PAGES if console.BIG in p.read_text()], ids=lambda page: page.stem
)
def test_a_page_with_its_downloads_and_long_steps(page, tmp_path):
    if "$ micromamba" in page.read_text():
        native.tool("micromamba")
    console.clone(tmp_path)
    follow(page, tmp_path, big=True)


def test_the_demo_shows_the_error_and_then_the_diagnosis(tmp_path):
    native.tool("cmake")
    demo = console.clone(tmp_path) / "pybind11-tensor/demo.sh"
    output = native.run("sh", "-c", 'sh "$0" 2>&1', demo, cwd=tmp_path, ok=True).stdout
    shown = (
        "...\nImportError: ...undefined symbol: ...\n...\nerror[missing-libtorch-python]...\n..."
    )
    assert console.matches(shown, output), output
