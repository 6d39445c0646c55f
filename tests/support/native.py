"""Building small native files for tests, and running them and torchlink."""

import functools
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.snapshots import capture

TORCH = Path(sysconfig.get_path("platlib"), "torch")
"""The torch of the test environment: a CPU or a CUDA build, or absent under `make quick`."""
PYTHON_INCLUDE = sysconfig.get_paths()["include"]
EXTENSION_SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")

_LEAKS = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "CONDA_PREFIX", "NO_COLOR")
PATCHELF = os.path.join(os.path.dirname(sys.executable), "patchelf")
"""It is installed with torchlink, whose environment need not be on `PATH`."""


def clean_environment(**variables):
    """The test environment, activated, without what would change a load. None unsets."""
    kept = {name: value for name, value in os.environ.items() if name not in _LEAKS}
    kept["VIRTUAL_ENV"] = sys.prefix
    kept["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), kept["PATH"]])
    return {name: str(value) for name, value in {**kept, **variables}.items() if value is not None}


def run(*command, cwd=None, env=None, input=None, ok=None):
    """Run a command with extra variables `env`. `ok` asserts that it succeeds, or that it fails."""
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=clean_environment(**(env or {})),
        input=input or "",
        capture_output=True,
        text=True,
        errors="replace",
    )
    if ok is not None:
        assert (result.returncode == 0) == ok, f"{command}\n{result.stdout}\n{result.stderr}"
    return result


def torchlink(*arguments, **settings):
    """Run the command as a user does. No run may end in a traceback."""
    result = run(sys.executable, "-m", "torchlink", *arguments, **settings)
    assert "Traceback (most recent call last)" not in result.stderr, result.stderr
    assert "torchlink: internal error" not in result.stderr, result.stderr
    capture.watch_command(arguments, result, settings.get("input") or "")
    return result


def report(*arguments, **settings):
    """The JSON of a command."""
    result = torchlink(*arguments, "--json", **settings)
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)


def findings(*arguments, **settings):
    """The findings of `torchlink check`."""
    return report("check", *arguments, **settings)["findings"]


def codes(*arguments, **settings):
    """The cause codes of `torchlink check`, in order."""
    return [finding["code"] for finding in findings(*arguments, **settings)]


def refusal(*arguments, **settings):
    """The message with which a command refuses bad input."""
    return error_message(torchlink(*arguments, **settings))


def error_message(result):
    """The one line of an error and its hint, joined as in the `TorchlinkError`."""
    assert result.returncode == 2, f"{result.stdout}{result.stderr}"
    message = result.stderr.replace("\n  hint: ", "; ", 1)
    assert len(message.splitlines()) == 1, result.stderr
    return message


def python(code, *, executable=sys.executable, **settings):
    """Run Python code in a fresh interpreter."""
    return run(executable, "-c", code, **settings)


@functools.cache
def _find(program):
    return shutil.which(program)


def tool(*names):
    """The first of these programs that is installed; the test is skipped without one."""
    return next(filter(None, map(_find, names)), None) or pytest.skip(f"needs {names[0]}")


def without_root():
    """The words before a command to which permissions must apply."""
    dropped = "--bounding-set=-dac_override,-dac_read_search"
    return [tool("setpriv"), dropped] if os.geteuid() == 0 else []


def build(output, source, *flags, language="c", compiler=None):
    """Compile and link one source text. A name with `.so` in it gives a shared library."""
    output = Path(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    shared = ["-shared", "-fPIC"] if ".so" in output.name else []
    compiler = compiler or ("cc" if language == "c" else "c++")
    command = [compiler, *shared, "-o", output, "-x", language, "-", "-x", "none", *flags]
    run(*command, input=source, ok=True)
    return output


def torch_flags(torch=TORCH, libraries=("torch_cpu", "c10"), rpath=True):
    """Hand-written flags for a torch, independent of `torchlink flags`."""
    return [
        "-std=c++20",
        f"-I{torch}/include",
        f"-I{torch}/include/torch/csrc/api/include",
        f"-L{torch}/lib",
        *(f"-l{name}" for name in libraries),
        *([f"-Wl,-rpath,{torch}/lib"] if rpath else []),
    ]
