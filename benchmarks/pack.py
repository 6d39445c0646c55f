"""`pack` beside ONNX Runtime: code size, first result, peak memory and inference.

    python -m benchmarks.pack FOLDER [NAME...]

FOLDER holds what `pack_models.py` wrote. Each model is packed there with `--blas onednn`, unless
it has been; set BLAS=mkl for the other build. Each figure is ours divided by ONNX Runtime's, both
called from Python. Targets: 1.0, 0.5, 0.7 and 1.0.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import onnxruntime

from benchmarks.common import TORCHLINK, compare

SHAPES = {"resnet50": (3, 224, 224), "minilm": 128, "whisper": (80, 3000), "distilgpt2": 128}

_LOAD = {
    "ONNX Runtime": """
import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = threads
session = onnxruntime.InferenceSession(f"{folder}/{name}.onnx", options)
names = [each.name for each in session.get_inputs()]
run = lambda: session.run(None, dict(zip(names, inputs)))
""",
    "torchlink pack": """
sys.path.insert(0, packed)
model = __import__(name)
model.set_threads(threads)
run = lambda: model.run(*inputs)
""",
}
_INPUTS = """
import sys, time, numpy
folder, packed, name, shape, batch, threads, seconds = {}
if isinstance(shape, int):
    ids = numpy.arange(batch * shape).reshape(batch, shape) % 1000 + 1000
    inputs = [ids, numpy.ones_like(ids)]
else:
    inputs = [numpy.linspace(-1, 1, batch * numpy.prod(shape), dtype="f").reshape(batch, *shape)]
"""
_RUNS = """
run()
times, clock = [], time.process_time if threads == 1 else time.perf_counter
while sum(times) < seconds:
    start = clock()
    run()
    times.append(clock() - start)
if times:
    print(sorted(times)[len(times) // 2])
"""


def commands(folder, packed, name, batch=1, threads=1, seconds=0):
    values = (str(folder), str(packed), name, SHAPES[name], batch, threads, seconds)
    return {
        label: [sys.executable, "-c", _INPUTS.format(values) + load + _RUNS]
        for label, load in _LOAD.items()
    }


def inference(folder, packed, name, batch, threads):
    """The median of the runs that fit in two seconds, after one to warm up."""
    lines = commands(folder, packed, name, batch, threads, seconds=2).values()
    peer, ours = (float(subprocess.check_output(line)) for line in lines)
    label = f"batch {batch}, threads {threads}"
    print(f"  {label:<44} {ours * 1e3:8.1f} ms {ours / peer:6.2f}x", flush=True)


def code_size(packed, name):
    """Without the weights. ONNX Runtime's is that of its module for Python."""
    weights = json.loads((packed / "manifest.json").read_text())["weights_size"]
    ours = sum(file.stat().st_size for file in packed.glob("lib*.so*")) - weights
    peer = next(Path(onnxruntime.__file__).parent.glob("capi/*pybind11_state*.so")).stat().st_size
    print(f"  {'code':<44} {ours / 1e6:8.1f} MB {ours / peer:6.2f}x")


def main(folder, *names):
    blas = os.environ.get("BLAS", "onednn")
    for name in names or SHAPES:
        packed = Path(folder, f"{name}-{blas}")
        if not packed.exists():
            model = f"{folder}/{name}.pt2"
            subprocess.run([TORCHLINK, "pack", model, "-o", packed, "--blas", blas], check=True)
        compare(f"{name}: the first result", commands(folder, packed, name), runs=3)
        code_size(packed, name)
        for batch in (1, 32):
            for threads in (1, 2):
                inference(folder, packed, name, batch, threads)


if __name__ == "__main__":
    main(*sys.argv[1:])
