"""Real PyInstaller builds: for Windows, made under Wine, and for Linux."""

import shutil
import sys

from tests.support import downloads, native, windows, wine

PYINSTALLER = "pyinstaller==6.16.0"
_NEEDS = ["pefile", "pywin32-ctypes", "typing_extensions", "filelock"]
_APPLICATION = "import torch\nprint('sum', (torch.ones(2, 2) @ torch.ones(2, 2)).sum().item())\n"
_TESTING = ("common_methods_invocations", "common_utils", "distributed", "opinfo")
_UNUSED = [
    *("torch._dynamo", "torch._inductor", "torch.onnx", "tkinter"),
    *(f"torch.testing._internal.{name}" for name in _TESTING),
]
"""Modules that would add minutes to the build, and no DLL of torch's."""
_UNUSED_ON_LINUX = ["sympy", "networkx", "scipy", "pandas", "pytest", "onnx", "transformers"]
_OWN_RUNTIME = "msvcp140,msvcp140_atomic_wait,vcruntime140,vcruntime140_1=n"


def _tools():
    """A folder for `PYTHONPATH` with PyInstaller for Windows, and what torch imports."""

    def make(folder):
        options = ["--only-binary=:all:", "--python-version=3.11", "--platform=win_amd64"]
        downloads.pip("install", *options, "--target", folder, PYINSTALLER, *_NEEDS)

    return downloads.cached("windows-freezer", make)


def freeze(folder, source, site, *options):
    """Freeze a script with the packages in `site`. Gives `folder/dist/app`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "app.py").write_text(source)
    variables = {
        "PYTHONPATH": ";".join(map(wine.path, (site, _tools()))),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYINSTALLER_CONFIG_DIR": wine.path(folder / "build"),
    }
    python = windows.python()
    command = [python / "python.exe", "-m", "PyInstaller", "--noconfirm", *options, "app.py"]
    wine.run(*command, search=[python, python / "Library/bin"], env=variables, cwd=folder, ok=True)
    return folder / "dist/app"


def with_real_torch():
    """A small application with the real torch, frozen by PyInstaller's own hook. Some minutes."""

    def make(folder):
        unused = (f"--exclude-module={name}" for name in _UNUSED)
        freeze(folder, _APPLICATION, windows.site(), *unused)
        shutil.rmtree(folder / "build")

    return downloads.cached("windows-frozen-app", make) / "dist/app"


def with_real_torch_on_linux():
    """The same, with the tests' own torch."""

    def make(folder):
        unused = (f"--exclude-module={name}" for name in [*_UNUSED, *_UNUSED_ON_LINUX])
        freeze_on_linux(folder, _APPLICATION, *unused)
        shutil.rmtree(folder / "build")

    return downloads.cached("linux-frozen-app", make) / "dist/app"


def freeze_on_linux(folder, source, *options):
    """Freeze a script with the tests' own Python and packages. Gives `folder/dist/app`."""
    tools = downloads.cached(
        "linux-freezer", lambda to: downloads.pip("install", "--target", to, PYINSTALLER)
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "app.py").write_text(source)
    variables = {"PYTHONPATH": tools, "PYINSTALLER_CONFIG_DIR": folder / "build"}
    command = [sys.executable, "-m", "PyInstaller", "--noconfirm", *options, "app.py"]
    native.run(*command, env=variables, cwd=folder, ok=True)
    return folder / "dist/app"


def run(folder, **settings):
    """Run a build as on a machine without the Visual C++ runtime, of which Wine has its own."""
    variables = {"WINEDLLOVERRIDES": f"mscoree=;mshtml=;{_OWN_RUNTIME}"}
    return wine.run(folder / "app.exe", env=variables, **settings)
