"""A packed model: one library, which must give torch's results before it is handed over."""

import json
import os
import sys
from pathlib import Path

from torchlink.base import command
from torchlink.base.errors import FileError
from torchlink.base.manifests import files_in
from torchlink.ship import manifest
from torchlink.ship.collect.model import comparison
from torchlink.ship.collect.model.plan import ModelPlan
from torchlink.ship.collect.model.reference import ending
from torchlink.ship.pipeline import Output

_RUN = """\
import importlib, json, sys, numpy
folder, name, samples = json.loads(sys.argv[1])
sys.path.insert(0, folder)
model = importlib.import_module(name)
def flat(value):
    if isinstance(value, (dict, list, tuple)):
        items = value.values() if isinstance(value, dict) else value
        return [array for item in items for array in flat(item)]
    return [] if value is None else [value]
for number, inputs in enumerate(samples):
    arrays = [numpy.fromfile(file, dtype).reshape(shape) for file, dtype, shape in inputs]
    numpy.savez(str(number), *flat(model.run(*arrays)))
"""


class Library(Output[ModelPlan]):
    """It is run as a user would run it: through its Python module, in a process without torch."""

    noun, format = "library", manifest.PACK
    agreement: comparison.Agreement

    def check(self, folder: str) -> None:
        """Run it on every sample, in the order that torch did, for a model may have state."""
        plan, samples = self.plan, self.plan.reference.samples
        os.mkdir(results := os.path.join(plan.scratch, "results"))
        inputs = [
            [(a.file, comparison.numpy_name(a.dtype), a.shape) for a in s.inputs] for s in samples
        ]
        request = json.dumps([os.path.abspath(folder), plan.name, inputs])
        ran = command.run(
            [sys.executable, "-B", "-c", _RUN, request], plan.reference.environment, cwd=results
        )
        if ran.returncode:
            lines = ran.stderr.decode(errors="replace").strip().splitlines()
            raise FileError(plan.model.path, f"its library {ending(ran.returncode, lines)}")
        files = [str(Path(results, f"{number}.npz")) for number in range(len(samples))]
        self.agreement = comparison.compare(plan, files)

    def describe(self, folder: str) -> dict[str, object]:
        """Its files, and what it was made for."""
        plan = self.plan
        return {
            "name": plan.name,
            "torch": plan.torch.version if plan.torch else None,
            "weights_size": plan.weights_size,
            "cpu": plan.level,
            "blas": plan.options.blas or "mkl",
            "glibc": plan.glibc,
            "glibcxx": plan.glibcxx,
            "files": [manifest.record(folder, path) for path in files_in(folder)],
        }
