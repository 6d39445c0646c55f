"""Relinking a torch, and running it beside the original."""

import hashlib
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.support import downloads, mkl, native, sites
from tests.support.slim import CPU_SETTINGS

HERE = Path(__file__).parent
TRANSFORMERS = "transformers==4.51.3"
OP_DB_NEEDS = ("expecttest==0.3.0", "packaging==25.0")
KINDS = ("float32", "gradients", "float64", "bfloat16", "float16", "complex64", "int64", "bool")
LEVELS = {
    "native": {},
    "avx": CPU_SETTINGS["sse4"] | {"ONEDNN_MAX_CPU_ISA": "AVX", "MKL_CBWR": "COMPATIBLE"},
    "sse4": CPU_SETTINGS["sse4"],
}
"""Variables that make ATen, oneDNN and MKL choose the kernels of an older CPU."""

_REPEATABLE = {"OMP_NUM_THREADS": 1, "MALLOC_PERTURB_": 255}
"""New memory holds zeros: `lstsq` reads some unwritten, and the wheel would differ from itself."""


class Torch(NamedTuple):
    """One release of torch, and the Python that imports it."""

    name: str
    python: str
    folder: Path

    @property
    def library(self):
        return self.folder / "lib/libtorch_cpu.so"

    def cached(self, what, make, *sources):
        """A folder of the cache, made again when this torch or one of the source files changes."""
        texts = [(self.folder / "version.py").read_bytes(), bytes(self.folder.resolve())]
        digest = hashlib.sha256(b"".join([*texts, *(path.read_bytes() for path in sources)]))

        def fill(folder):
            folder.mkdir()
            make(folder)

        return downloads.cached(f"proof/{self.name}-{what}-{digest.hexdigest()[:12]}", fill)

    def op_db(self, *arguments, script="op_db.py", first=None, env=None):
        """Run a script with this torch, or with that in the folder `first`."""
        path = filter(None, [first, *map(downloads.unpacked, OP_DB_NEEDS)])
        env = {"PYTHONPATH": ":".join(map(str, path)), **_REPEATABLE, **(env or {})}
        return native.run(self.python, HERE / script, *arguments, env=env, ok=True).stdout


def torch(release=None):
    """The tests' own torch, or that of one of `downloads.environment`."""
    if not release:
        return Torch("own", sys.executable, native.TORCH)
    prefix = downloads.environment(release)
    return Torch(release, str(prefix / "bin/python"), sites.site_of(prefix) / "torch")


def relinked_whole(original, blas, folder):
    """A folder for `PYTHONPATH`, with a torch whose library was relinked and lost nothing."""
    code = f"""
from torchlink.base.environment import Environment
from torchlink.slim import relinking
from torchlink.slim.needs import Needs
linker = relinking.prepare({str(original.library)!r}, {blas!r}, None, Environment.current())
relinking.relink(linker, {str(folder / "torch/lib/libtorch_cpu.so")!r}, Needs(everything=True))
"""
    (folder / "torch/lib").mkdir(parents=True)
    for entry in (*original.folder.iterdir(), *(original.folder / "lib").iterdir()):
        if entry not in (original.folder / "lib", original.library):
            (folder / entry.relative_to(original.folder.parent)).symlink_to(entry)
    if (original.folder.parent / "nvidia").exists():
        (folder / "nvidia").symlink_to(original.folder.parent / "nvidia")
    native.python(code, env={"MKLROOT": mkl.mklroot()}, ok=True)
    return folder


def op_db_report(original, relinked, results, share=1.0, level="native"):
    """How the torch in the folder `relinked` differs from the original. See `differences.py`."""

    def make_samples(folder):
        print(original.op_db("samples", folder, share, *KINDS), end="")

    def make_expected(folder):
        original.op_db("run", samples, folder, env=variables)

    script, variables = HERE / "op_db.py", LEVELS[level]
    samples = original.cached(f"samples-{share}", make_samples, script)
    expected = original.cached(f"expected-{share}-{level}", make_expected, script)
    results.mkdir()
    loaded = original.op_db("run", samples, results, first=relinked, env=variables)
    assert str(relinked / "torch/lib/libtorch_cpu.so") in loaded.splitlines()
    report = original.op_db(samples, expected, results, script="differences.py")
    return json.loads(report.splitlines()[-1])


def subset(original, seed, count):
    """A model for the runner, of the samples of `count` random operators of `op_db`."""

    def make(folder):
        original.op_db("trace", folder / "model.pt", seed, count)

    return original.cached(f"subset-{seed}-{count}", make, HERE / "op_db.py") / "model.pt"


def published(name):
    """A model for the runner, of one of `published.MODELS`."""

    def install(folder):
        downloads.pip("install", "--no-compile", "--target", folder, TRANSFORMERS)

    def make(folder):
        env = {"PYTHONPATH": downloads.cached(f"packages/{TRANSFORMERS}", install)}
        native.run(sys.executable, script, name, folder / "model.pt", env=env, ok=True)

    script = HERE / "published.py"
    return torch().cached(name, make, script) / "model.pt"


def runner(original):
    """A folder with `runner.o`, and `runner`: that object linked to the wheel's own libraries."""

    def make(folder):
        torch_flags = native.torch_flags(original.folder)
        abi = ["-D_GLIBCXX_USE_CXX11_ABI=0"] if original.name == "old-abi" else []
        native.run("c++", "-c", source, *torch_flags[:3], *abi, cwd=folder, ok=True)
        native.run("c++", "runner.o", *torch_flags[3:], "-o", "runner", cwd=folder, ok=True)

    source = HERE / "runner.cpp"
    return original.cached("runner", make, source)


def static_runner(original, models, folder, *options):
    """The runner as one executable, with only what these models need."""
    program = runner(original) / "runner.o"
    words = [word for model in models for word in ("--model", model)]
    command = [
        "static",
        program,
        "--from-shared",
        "--torch",
        original.folder,
        "-o",
        folder / "torch",
    ]
    native.torchlink(*command, *words, *options, env={"MKLROOT": mkl.mklroot()}, ok=True)
    native.run("c++", program, f"@{folder}/torch/link.rsp", "-s", "-o", folder / "runner", ok=True)
    return folder / "runner"


def results(program, model, folder, level="native", threads=1):
    """What a runner makes of a model."""
    path = folder / "results"
    native.run(program, model, path, threads, env=_REPEATABLE | LEVELS[level], ok=True)
    return read_results(path)


def read_results(path):
    """For each tensor that a runner wrote: its description, and its bytes."""
    with path.open("rb") as file:
        return [(line.decode().strip(), file.read(int(line.split()[2]))) for line in file]


def largest_error(got, expected):
    """Among results in float32: the largest difference, as a share of the largest number."""
    assert [name for name, _ in got] == [name for name, _ in expected]
    pairs = [
        [np.frombuffer(data, np.float32) for _, data in pair]
        for pair in zip(got, expected, strict=True)
    ]
    return max(float(np.abs(a - b).max() / np.abs(b).max()) for a, b in pairs)
