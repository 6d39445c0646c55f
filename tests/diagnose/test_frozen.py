"""`check` on a folder that PyInstaller made. Quick tests use made-up ones, `big` tests real."""

import os
import re
import shlex
import shutil
import struct

import pytest

from tests.support import frozen, native, nvidia_windows, windows
from torchlink.formats.pyinstaller import COOKIE

FUNCTION = "__declspec(dllexport) int {}(void) {{ return 0; }}"


def add_archive(program, python, contents="_internal", packed=False):
    """Make a program a launcher, as PyInstaller lays its archive out."""
    entries = [(b"z", "PYZ.pyz"), (b"o", f"pyi-contents-directory {contents}")]
    entries = entries[: 2 if contents else 1] + [(b"b", python)] * packed
    table = b"".join(struct.pack("!I13xc46s", 64, kind, name.encode()) for kind, name in entries)
    modules = b"torch.serialization"
    size = len(modules) + len(table) + 88
    record = struct.pack("!8sIIII64s", COOKIE, size, len(modules), len(table), 311, python.encode())
    with program.open("ab") as file:
        file.write(modules + table + record)


def dll(path, *needs):
    """A DLL or extension with one function, which imports that of each DLL in `needs`."""

    def function(file):
        stem = re.match(r"\w+", os.path.basename(file))[0]
        return f"PyInit_{stem}" if str(file).endswith(".pyd") else f"in_{stem}"

    inputs = []
    for name in needs:
        symbol = {"nvrtc64_120_0.dll": "nvrtcVersion", "msvcp140.dll": "_Xtime_get_ticks"}.get(name)
        symbol = symbol or function(name)
        library = windows.import_library(path.parent / f"{name}.import.lib", name, symbol)
        inputs += [library, f"/include:__imp_{symbol}"]
    windows.build(path, FUNCTION.format(function(path)), *inputs)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A small torch for Windows, with the real NVRTC."""
    torch = tmp_path_factory.mktemp("site") / "my site/torch"
    dll(torch / "lib/uv.dll")
    dll(torch / "lib/c10.dll", "uv.dll", "msvcp140.dll")
    dll(torch / "lib/torch_cuda.dll", "c10.dll", "nvrtc64_120_0.dll")
    dll(torch / "_C.cp311-win_amd64.pyd", "torch_cuda.dll")
    for name in ("nvrtc64_120_0.dll", "nvrtc-builtins64_128.dll"):
        (torch / "lib" / name).symlink_to(nvidia_windows.nvrtc() / name)
    (torch / "version.py").write_text("__version__ = '2.14.1+cu128'\ncuda = '12.8'\n")
    return torch.parent


@pytest.fixture(scope="module")
def made_up(tmp_path_factory, site):
    app = tmp_path_factory.mktemp("dist") / "app"
    contents = app / "_internal"
    shutil.copytree(site, contents, symlinks=True)
    add_archive(windows.build(app / "app.exe", "int main(void) { return 0; }"), "python311.dll")
    (contents / "base_library.zip").touch()
    (contents / "msvcp140.dll").symlink_to(windows.redistributable() / "msvcp140.dll")
    for name in ("vcruntime140.dll", "vcruntime140_1.dll"):
        (contents / name).symlink_to(windows.redistributable() / name)
    dll(contents / "python311.dll")
    dll(contents / "ffi-8.dll")
    dll(contents / "_ctypes.pyd", "ffi-8.dll", "python311.dll")
    dll(contents / "select.pyd", "python311.dll")
    dll(contents / "numbers.libs/blas.dll")
    dll(contents / "numbers/core.pyd", "blas.dll")
    return app


def linked_copy(folder, to):
    """A copy from which files may be removed."""
    native.run("cp", "-as", folder, to, ok=True)
    for launcher in to.glob("app*"):
        launcher.unlink()
        shutil.copy(folder / launcher.name, launcher)
    return to


@pytest.fixture
def app(made_up, tmp_path):
    return linked_copy(made_up, tmp_path / "app")


def only(*arguments, **settings):
    (finding,) = native.findings(*arguments, **settings)
    return finding


def options_of(finding):
    """The first cure's options, as a shell would pass them."""
    summary = finding["fixes"][0]["summary"]
    return shlex.split(re.match("in the pyinstaller command, add `(.*?)`", summary)[1])


def test_a_healthy_folder_by_each_of_its_names(app):
    report = native.report("check", app, app / "app.exe", app / "_internal", app.parent)
    assert not report["findings"]
    launchers = [target for target in report["targets"] if target["path"].endswith("app.exe")]
    assert len(launchers) == 4
    assert all("python311.dll" in str(target["libraries"]) for target in launchers)


@pytest.mark.parametrize(
    ("lost", "severity", "cure"),
    [
        ("torch/lib/uv.dll", "error", "--collect-binaries torch"),
        ("torch/lib/c10.dll", "error", "--collect-binaries torch"),
        ("torch/lib/nvrtc-builtins64_128.dll", "warning", "--collect-binaries torch"),
        ("torch/_C.cp311-win_amd64.pyd", "error", "--collect-all torch"),
        ("msvcp140.dll", "warning", r'--add-binary "C:\Windows\System32\msvcp140.dll;."'),
        ("python311.dll", "error", "copy `python311.dll`"),
        ("ffi-8.dll", "error", "copy `ffi-8.dll`"),
        ("numbers.libs/blas.dll", "error", "copy `blas.dll`"),
    ],
)
def test_a_lost_dll_is_named(app, lost, severity, cure):
    (app / "_internal" / lost).unlink()
    finding = only(app)
    assert f"`{os.path.basename(lost).partition('.')[0]}." in finding["message"]
    assert (finding["severity"], cure in finding["fixes"][0]["summary"]) == (severity, True)


def test_the_environment_that_was_frozen_gives_the_very_file(app, site):
    (app / "_internal/torch/lib/uv.dll").unlink()
    options = options_of(only(app, "--torch", site / "torch"))
    assert options == ["--add-binary", f"{site}/torch/lib/uv.dll;torch/lib"]


def test_the_runtime_that_another_package_needs(app):
    dll(app / "_internal/other/fast.pyd", "vcomp140.dll")
    assert only(app)["message"] == "`app.exe` does not ship `vcomp140.dll`"


def test_a_dll_at_the_top_serves_torch(app):
    (app / "_internal/torch/lib/c10.dll").rename(app / "_internal/c10.dll")
    assert not native.findings(app)


@pytest.mark.parametrize("contents", ["", "my files"])
def test_other_names_of_the_folder(made_up, tmp_path, contents):
    shutil.copytree(made_up / "_internal", tmp_path / contents, symlinks=True, dirs_exist_ok=True)
    program = windows.build(tmp_path / "app.exe", "int main(void) { return 0; }")
    add_archive(program, "python311.dll", contents)
    assert not native.findings(tmp_path)
    (tmp_path / contents / "torch/lib/uv.dll").unlink()
    assert "`uv.dll`" in only(tmp_path)["message"]


def test_a_program_without_its_folder(made_up, tmp_path):
    assert "`_internal`" in only(shutil.copy(made_up / "app.exe", tmp_path))["message"]


def test_a_launcher_that_names_a_folder_elsewhere_is_refused(tmp_path):
    program = native.build(tmp_path / "app", "int main(void) { return 0; }")
    add_archive(program, "libpython3.11.so.1.0", "../elsewhere")
    assert "archive is damaged" in native.refusal("check", program)


def test_a_one_file_build_is_said_to_be_unchecked(tmp_path):
    program = native.build(tmp_path / "app", "int main(void) { return 0; }")
    add_archive(program, "libpython3.11.so.1.0", packed=True)
    report = native.report("check", program)
    assert not report["findings"]
    assert "--onedir" in report["targets"][0]["unchecked"][-1]


def test_on_linux_this_machines_search_path_hides_nothing(tmp_path):
    program = native.build(tmp_path / "app/app", "int main(void) { return 0; }")
    add_archive(program, "libpython3.11.so.1.0")
    contents, keep = tmp_path / "app/_internal", "-Wl,--no-as-needed"
    native.build(contents / "libpython3.11.so.1.0", "")
    helper = native.build(contents / "libhelper.so.1", "", "-Wl,-soname,libhelper.so.1")
    native.build(contents / "torch/lib/libc10.so", "", keep, helper, "-Wl,-soname,libc10.so")
    assert not native.findings(program.parent)
    helper.rename(tmp_path / helper.name)
    finding = only(program.parent, env={"LD_LIBRARY_PATH": tmp_path})
    assert "`libhelper.so.1`" in finding["message"]


@pytest.mark.big
@pytest.mark.parametrize(
    "lost", ["uv.dll", "torch_cpu.dll", "VCRUNTIME140_THREADS.dll", "ffi-8.dll", "python311.dll"]
)
def test_a_real_build_for_windows(tmp_path, lost):
    app = linked_copy(frozen.with_real_torch(), tmp_path / "app")
    for file in list(app.rglob(lost)):
        file.unlink()
    frozen.run(app, ok=False)
    assert f"`{lost.lower()}`" in only(app)["message"].lower()


@pytest.mark.big
def test_a_real_build_for_windows_is_healthy_with_a_dll_only_at_the_top(tmp_path):
    assert not native.findings(frozen.with_real_torch())
    app = linked_copy(frozen.with_real_torch(), tmp_path / "app")
    (app / "_internal/torch/lib/uv.dll").replace(app / "_internal/uv.dll")
    assert "sum 8.0" in frozen.run(app, ok=True).stdout
    assert not native.findings(app)


@pytest.mark.big
def test_the_cures_work_as_pasted(tmp_path, site):
    """A hook that collects none of torch's DLLs leaves out those that are opened by name."""
    site = shutil.copytree(site, tmp_path / "my site", symlinks=True)
    (site / "torch/__init__.py").write_text(
        "import ctypes, glob, os\n"
        "lib = os.path.join(os.path.dirname(__file__), 'lib')\n"
        "if os.path.isdir(lib): os.add_dll_directory(lib)\n"
        "dlls = {os.path.basename(p): ctypes.CDLL(p) for p in glob.glob(lib + '/*.dll')}\n"
        "def unused(): from . import _C, version\n"
    )
    script = (
        "import ctypes, torch\n"
        "nvrtc, program = ctypes.CDLL('nvrtc64_120_0.dll'), ctypes.c_void_p()\n"
        "source = b'__global__ void kernel() {}'\n"
        "nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b'k.cu', 0, None, None)\n"
        "raise SystemExit(nvrtc.nvrtcCompileProgram(program, 0, None))\n"
    )
    (tmp_path / "hook-torch.py").write_text("module_collection_mode = 'pyz+py'")
    hook = "--additional-hooks-dir=."
    app = frozen.freeze(tmp_path, script, site, hook)
    builtins_not_opened = 7
    assert frozen.run(app).returncode == builtins_not_opened
    findings = [only(app), only(app, "--torch", site / "torch")]
    for finding in findings:
        assert "opens `nvrtc-builtins64_128.dll`" in finding["message"]
        frozen.freeze(tmp_path, script, site, hook, *options_of(finding))
        frozen.run(app, ok=True)
        assert not native.findings(app)


@pytest.mark.big
def test_a_real_build_for_linux(tmp_path):
    app = tmp_path / "app"
    shutil.copytree(frozen.with_real_torch_on_linux(), app, symlinks=True)
    assert "sum 8.0" in native.run(app / "app", ok=True).stdout
    assert not native.findings(app)
    for name in ("libshm.so", "libtorch_global_deps.so"):
        (app / "_internal/torch/lib" / name).unlink()
        assert name in native.run(app / "app", ok=False).stderr
        finding = only(app)
        assert name in finding["message"]
        source, place = options_of(finding)[1].split(":")
        shutil.copy(source, app / "_internal" / place)
    native.run(app / "app", ok=True)
