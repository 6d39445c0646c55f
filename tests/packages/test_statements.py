"""The quick test that spares parsing a file must pass every file that can open a module."""

import pytest

from torchlink.packages.statements import Source, may_open

OPENING = [
    "import demo.image",
    "import os, demo.image as picture",
    "from . import image",
    "from .image import read",
    "from demo.image \\\n    import read",
    "from . import io, \\\n    image",
    "from . import (\n    io,  # first (of two)\n    image,\n)",
    "if True: from . import image",
    "import importlib\nimportlib.import_module(__package__ + '.image')",
    "import ctypes\nctypes.WinDLL('image.dll')",
]


@pytest.mark.parametrize("code", OPENING)
def test_code_that_opens_it(code):
    steps = Source(code, "demo.io", "demo", "linux").steps()
    assert any("image" in name for step in steps for name in step.names)
    assert may_open(code, "image")


@pytest.mark.parametrize("name", ["_importer", "fast_import", "from_onnx"])
def test_a_name_that_holds_a_keyword(name):
    assert may_open(f"from .{name} import read", name)


@pytest.mark.parametrize(
    "code", ["import os\nimage = 1", "from PIL import Image, images", '"""Read from the image."""']
)
def test_code_that_only_has_the_word(code):
    assert not may_open(code, "image")
