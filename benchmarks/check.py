"""`check` beside `ldd -r` and beside `import torch`, on the CUDA wheel with the healthy set."""

import shlex
import sys

from benchmarks.common import TORCHLINK, compare
from tests.support import downloads, sites

CALLS = 50
FROM_PYTHON = "import sys, torchlink\nfor path in sys.argv[1:]: torchlink.check(path)"
EMPTY_COMMAND = "import argparse, typing; argparse.ArgumentParser().parse_args()"

prefix = downloads.environment("cuda")
site, python = sites.site_of(prefix), prefix / "bin" / "python"
extension = next((site / "torchvision").glob("_C*.so"))

compare(
    "torchvision's extension",
    {
        "LD_LIBRARY_PATH=torch/lib ldd -r": (
            ["ldd", "-r", extension],
            {"LD_LIBRARY_PATH": site / "torch/lib"},
        ),
        "torchlink check": [TORCHLINK, "check", extension],
        "torchlink check --json": [TORCHLINK, "check", extension, "--json"],
        "torchlink.check": [sys.executable, "-c", FROM_PYTHON, extension],
        "a Python command that does nothing": [python, "-c", EMPTY_COMMAND],
    },
    runs=31,
)
old = downloads.unpacked("torchvision==0.23.0")
with_torch = ["--torch", site / "torch"]
compare(
    "an extension for another torch",
    {
        "LD_LIBRARY_PATH=torch/lib ldd -r": (
            ["ldd", "-r", old / "torchvision/_C.so"],
            {"LD_LIBRARY_PATH": site / "torch/lib"},
        ),
        "torchlink check": [TORCHLINK, "check", old / "torchvision/_C.so", *with_torch],
        "torchlink check of its whole package": [TORCHLINK, "check", old, *with_torch],
    },
)
loop = f"for _ in $(seq {CALLS}); do ldd -r {shlex.quote(str(extension))}; done"
compare(
    f"torchvision's extension, {CALLS} times",
    {
        "ldd -r in a shell's loop": (["sh", "-c", loop], {"LD_LIBRARY_PATH": site / "torch/lib"}),
        "torchlink.check in one process": [sys.executable, "-c", FROM_PYTHON, *[extension] * CALLS],
    },
    runs=3,
)
compare(
    "the whole environment",
    {
        "python -c 'import torch'": [python, "-c", "import torch"],
        "torchlink check": ([TORCHLINK, "check"], {"VIRTUAL_ENV": prefix}),
    },
    runs=5,
)
compare(
    "the forecast, which may take twice as long",
    {
        "torchlink check": ([TORCHLINK, "check"], {"VIRTUAL_ENV": prefix}),
        "torchlink check --torch 2.16": (
            [TORCHLINK, "check", "--torch", "2.16"],
            {"VIRTUAL_ENV": prefix},
        ),
    },
    runs=5,
)
