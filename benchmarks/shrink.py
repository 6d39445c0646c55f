"""`shrink`: its sizes, its time beside `cp -a`, and what the copy costs the application.

`python -m benchmarks.shrink [cpu|service|cuda|pyinstaller]...` runs only those parts.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import TORCHLINK, compare, once
from tests.support import downloads
from tests.support.mkl import mklroot
from tests.support.native import run
from tests.support.shrinking import size_of
from tests.support.sites import Site, site_of

APP = Path(__file__).parents[1] / "examples/shrink-app/app.py"
SERVICE = Path(__file__).parents[1] / "examples/shrink-service"
RUN = ["--run", f"{{}} {APP} hello"]
UNUSED_PARTS = [f"--without={part}" for part in ("compile", "multi-gpu", "fft", "sparse", "linalg")]
INFERENCES = """
import runpy, sys, time
classify = runpy.run_path(sys.argv[1])["classify"]
def seconds():
    start = time.process_time()
    classify("x" * 512)
    return time.process_time() - start
print(min(seconds() for _ in range(200)))
"""


def environment(name, *requirements):
    """As pip leaves it, with bytecode."""

    def make(folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        downloads.pip("install", *requirements, python=folder / "bin/python")

    return downloads.cached(f"envs/{name}", make).resolve()


def shrink(prefix, folder, label, options, target, env=None):
    cost = once([TORCHLINK, "shrink", prefix, "-o", folder, *options], env)
    assert folder.exists(), f"shrink {options} failed"
    print(
        f"  {label:<34} {size_of(folder) / 1e6:7.1f} MB (target {target}); in {cost.seconds:.1f} s,"
        f" {cost.cpu_seconds:.1f} CPU s, {cost.megabytes:.0f} MB",
        flush=True,
    )
    return folder


def copy(prefix, folder):
    cost = once(["cp", "-a", prefix, folder])
    print(f"\n{size_of(site_of(prefix)) / 1e6:.0f} MB of packages (target: 3 times `cp -a`, 1 GB)")
    print(f"  {'cp -a':<34} in {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} CPU s", flush=True)
    shutil.rmtree(folder)


def cpu(scratch):
    prefix = environment("shrink-cpu", "torch==2.13.0", "numpy")
    copy(prefix, scratch / "cp")
    mkl, no_mkl = {"MKLROOT": mklroot()}, ["--blas", "onednn", "--cpu", "x86-64-v3"]
    variants = {
        "no options": ([], "none"),
        "--run": (RUN, 520),
        "--run --without compile": ([*RUN, "--without", "compile"], 520),
        "--slim": (["--slim", *RUN], 220),
        "--slim, no MKL, x86-64-v3": (["--slim", *no_mkl, *RUN], 120),
    }
    bare = Site(scratch / "bare", base=None).python
    pythons = {"the environment": (prefix / "bin/python", {})}
    for number, (label, (options, target)) in enumerate(variants.items()):
        folder = shrink(prefix, scratch / str(number), label, options, target, mkl)
        pythons[label] = (bare, {"PYTHONPATH": folder, "PYTHONDONTWRITEBYTECODE": 1})
    starts = {label: ([python, APP, "hello"], env) for label, (python, env) in pythons.items()}
    compare("One start of the application, where no bytecode can be saved", starts, runs=3)
    print("\nThe fastest of 200 inferences, on one thread")
    for label, (python, env) in pythons.items():
        seconds = run(python, "-c", INFERENCES, APP, env={**env, "OMP_NUM_THREADS": 1}, ok=True)
        print(f"  {label:<34} {float(seconds.stdout) * 1e3:6.2f} ms")


def service(scratch):
    """Its model is fetched once, and is no part of the sizes."""
    prefix = environment(
        "shrink-service", "torch==2.13.0", "sentence-transformers", "fastapi", "uvicorn"
    )
    model, bare = scratch / "model", Site(scratch / "bare", base=None).python
    shared = {"PYTHONPATH": SERVICE, "PYTHONDONTWRITEBYTECODE": 1}
    save = f"import service; service.model.save({str(model)!r})"
    subprocess.run([prefix / "bin/python", "-Bc", save], cwd=SERVICE, check=True)
    shared["MODEL"] = model
    serve = ["--serve", "uvicorn service:app --port {port}"]
    options = ["--slim", *serve, "--run", "curl -fsS localhost:{port}/embed?text=hello"]
    print(f"\nThe embedding service: {size_of(site_of(prefix)) / 1e6:.0f} MB of packages")
    slim = shrink(
        prefix, scratch / "slim", "--slim", options, 300, {**shared, "MKLROOT": mklroot()}
    )
    pythons = {
        "the environment": (prefix / "bin/python", shared),
        "--slim": (bare, {**shared, "PYTHONPATH": f"{SERVICE}:{slim}"}),
    }
    unseen = "import service; print(service.search('a pet', 'my dog,the moon,a very long rope'))"
    assert (
        len(
            {run(python, "-c", unseen, env=env, ok=True).stdout for python, env in pythons.values()}
        )
        == 1
    )
    first = "import os, service; service.embed('hello'); os._exit(0)"
    starts = {label: ([python, "-c", first], env) for label, (python, env) in pythons.items()}
    compare("Until the first answer", starts, runs=3)


def cuda(scratch):
    prefix = environment("shrink-cuda", "torch==2.14.1", "torchvision==0.29.1")
    copy(prefix, scratch / "cp")
    for label, options, target in (
        ("--device cpu", ["--device", "cpu"], 850),
        ("--gpu sm_90", ["--gpu", "sm_90"], "none"),
        ("--gpu sm_90, without four parts", ["--gpu", "sm_90", *UNUSED_PARTS], 2600),
    ):
        shutil.rmtree(shrink(prefix, scratch / "out", label, options, target))


def pyinstaller(scratch):
    prefix = environment("shrink-cpu", "torch==2.13.0", "numpy")
    print("\nPyInstaller, for the same application")
    slim = shrink(prefix, scratch / "slim", "--slim", ["--slim", *RUN], 250, {"MKLROOT": mklroot()})
    for label, packages in (("from the environment", site_of(prefix)), ("from that copy", slim)):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        freezer = Site(folder / "env", base=None)
        run("cp", "-a", f"{packages}/.", freezer.path, ok=True)
        downloads.pip("install", "pyinstaller", python=freezer.python)
        run(freezer.python, "-m", "PyInstaller", APP, cwd=folder, ok=True)
        run(folder / "dist/app/app", "hello", ok=True)
        print(f"  {label:<34} {size_of(folder / 'dist') / 1e6:7.1f} MB", flush=True)


def main():
    parts = {"cpu": cpu, "service": service, "cuda": cuda, "pyinstaller": pyinstaller}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
