"""What `load`, `fix` and `bundle` cost, each beside the plain way of doing its part."""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import TORCHLINK, compare
from tests.support import native, shipping

LIB = native.TORCH / "lib"


def main(folder):
    plugin = native.build(folder / "plugin.so", shipping.PLUGIN, *shipping.link(LIB, "torch_cpu"))
    ways = {
        "ctypes.CDLL": f"import ctypes; ctypes.CDLL('{plugin}')",
        "torchlink.load": f"import torchlink; torchlink.load('{plugin}')",
        "import torch, then ctypes.CDLL": f"import torch, ctypes; ctypes.CDLL('{plugin}')",
    }
    compare("Opening a plug-in", {k: [sys.executable, "-c", code] for k, code in ways.items()}, 5)

    flags = shipping.link(LIB, "torch_cpu", rpath=False)
    app = native.build(folder / "app", shipping.APP, *flags)
    fix = [TORCHLINK, "fix", app, "-o", folder / "fixed"]
    compare(
        "Adding a run path", {"torchlink check": [TORCHLINK, "check", app], "torchlink fix": fix}, 5
    )

    strip = ["strip", "-o", folder / "stripped", LIB / "libtorch_cpu.so"]
    bundle = [TORCHLINK, "bundle", app, "-o", folder / "bundle"]
    new = ["sh", "-c", '"$@" -o "$(mktemp -d -p "$0")"', folder, *bundle[:3]]
    ways = {"strip libtorch_cpu.so": strip, "torchlink bundle": new, "over an earlier one": bundle}
    compare("Bundling a program", ways, 3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
