"""`fix` for an environment on a Windows Python, run from the environment that it mends."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import index as made
from tests.support import mending, sites, windows, windows_python, wine

TAG = "cp311-cp311-win_amd64"
FITS, GONE = "?get_num_threads@at@@YAHXZ", "?toTensor@IValue@c10@@QEHAA?AVTensor@at@@XZ"
START = """import ctypes, os
from .version import __version__
os.add_dll_directory(lib := os.path.join(os.path.dirname(__file__), "lib"))
for name in os.listdir(lib):
    ctypes.CDLL(os.path.join(lib, name))
"""


def torch_wheel(folder):
    files = {"torch/__init__.py": START, "torch/version.py": "__version__ = '2.13.0+cpu'\n"}
    for name in ("c10.dll", "torch_cpu.dll"):
        export = f"/export:{FITS}=one" if name == "torch_cpu.dll" else "/export:one"
        library = windows.build(folder / name, "int one(void) { return 1; }", export)
        files[f"torch/lib/{name}"] = library.read_bytes()
    return made.wheel("torch", "2.13.0+cpu", more=files, tag=TAG)


def ops_wheel(folder, version, symbol):
    """It looks for its symbol itself: Wine, unlike Windows, puts a stub in place of a lost one."""
    source = f"""int used(void) __asm__("{symbol}"); int (*use)(void) = used;
        void *PyModuleDef_Init(void *); void *module[13] = {{(void *)1, 0, 0, 0, 0, "_C"}};
        void *LoadLibraryA(char *), *GetProcAddress(void *, char *);
        __declspec(dllexport) void *PyInit__C(void) {{
          void *found = GetProcAddress(LoadLibraryA("torch_cpu.dll"), "{symbol}");
          return found ? PyModuleDef_Init(module) : 0;
        }}"""
    torch = windows.import_library(folder / "torch.lib", "torch_cpu.dll", symbol)
    python = windows.import_library(folder / "python.lib", "python311.dll", "PyModuleDef_Init")
    files = {
        "ops/__init__.py": f"import torch, app\nfrom . import _C\ndef main(): print({version})\n",
        "ops/Kernels/Add.py" if symbol == GONE else "ops/kernels/add.py": f"version = {version}",
        "ops/_C.pyd": windows.build(folder / "_C.pyd", source, torch, python).read_bytes(),
        f"ops-{version}.dist-info/entry_points.txt": "[console_scripts]\nops-run = ops:main\n",
    }
    return made.wheel("ops", version, requires=["torch"], more=files, tag=TAG)


@pytest.mark.parametrize("portable", [True, pytest.param(False, marks=pytest.mark.big)])
def test_two_runs_mend_it_once_and_it_is_undone(tmp_path, portable):
    home = tmp_path / "Comfy Ü"
    (home / "app").mkdir(parents=True)
    (home / "app/app.py").touch()
    if portable:
        python = windows_python.Portable(home / "python_embeded", "../app")
    else:
        python = windows_python.Environment(home / "venv")
        (python.site / "app.pth").write_text("../../../app\n")
    # Wine links files slowly, so the stage gets none that the test does not need there.
    for link in [entry for entry in python.site.iterdir() if entry.is_symlink()]:
        link.unlink() if link.name.startswith("numpy") else link.rename(home / "app" / link.name)
    (home / "app/pip").symlink_to(sites.OWN_SITE / "pip")
    for name, data in (torch_wheel(tmp_path / "torch"), ops_wheel(tmp_path / "1", "1.0", GONE)):
        (tmp_path / name).write_bytes(data)
        shutil.unpack_archive(tmp_path / name, python.site, "zip")
    assert "initialization of _C failed" in python.python("-c", "import ops").stderr
    before = mending.state(python.site / "ops")

    with made.Index() as index, ThreadPoolExecutor() as pool:
        index.add(ops_wheel(tmp_path / "2", "2.0", FITS))
        env = {"PIP_INDEX_URL": index.url, "PIP_CONFIG_FILE": "nul", "PIP_FIND_LINKS": None}
        command = ("-m", "torchlink", "fix", wine.path(python.root))
        runs = [pool.submit(python.python, *command, "--yes", env=env, ok=True) for _ in range(2)]
        printed = [run.result().stdout for run in runs]
        index.shutdown()
    assert sorted("nothing to fix" in text for text in printed) == [False, True]
    assert [path.name for path in (python.root / ".torchlink").iterdir()] == ["undo"]
    assert [path.name for path in python.site.glob("ops/kernels/*.py")] == ["add.py"]
    script = python.root / "Scripts/ops-run.exe"
    assert wine.run(script, ok=True).stdout == "2.0\n"

    python.torchlink(*command[2:], "--undo", ok=True)
    assert mending.state(python.site / "ops") == before
    assert not script.exists()
    assert not [*python.root.glob(".torchlink*")]
