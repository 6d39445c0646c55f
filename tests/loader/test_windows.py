"""The model of the Windows loader, against Wine where Wine is a fair judge."""

import os
import random
import re
import shutil

import pytest

from tests.support import windows, wine
from torchlink.base.environment import Environment
from torchlink.loader import windows_system
from torchlink.loader.facts import (
    MissingLibrary,
    MissingSymbol,
    UnusableLibrary,
    WrongArchitecture,
)
from torchlink.loader.platforms import new_process

NUMBERS = range(5)
FOLDERS = ["app", "cwd", "path 1", "path2", "added", "plugins"]
OPEN_AS_PYTHON = """
void *LoadLibraryExA(const char *, void *, unsigned), *AddDllDirectory(const short *);
unsigned GetLastError(void);
int main(int count, char **words) {
  short wide[400];
  for (int i = 0; (wide[i] = words[2][i]); i++) {}
  AddDllDirectory(wide);
  return LoadLibraryExA(words[1], 0, 0x1100) ? 0 : GetLastError();
}
"""


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Objects and import libraries from which any graph is linked without compiling."""
    folder = tmp_path_factory.mktemp("parts")
    windows.compile_object(folder / "code.obj", "int code(void) { return 0; }")
    windows.compile_object(folder / "main.obj", "int main(int n, char **words) { return 0; }")
    windows.build(folder / "python.exe", OPEN_AS_PYTHON)
    for n in NUMBERS:
        windows.import_library(folder / f"{n}.lib", f"Part{n}.dll", f"f{n}")
    return folder


def link(parts, output, needs=(), *options):
    output.parent.mkdir(exist_ok=True)
    code = parts / ("main.obj" if output.suffix == ".exe" else "code.obj")
    imports = [word for n in needs for word in (parts / f"{n}.lib", f"/include:__imp_f{n}")]
    windows.link(output, code, *imports, *options)
    return output


def process(*search):
    return new_process("windows", "x86_64", Environment({}), os.pathsep.join(map(str, search)))


def faults_of(model, load):
    return [*load.faults, *(fault for module in load.closure for fault in model.bind(module))]


def generate(parts, root, seed):
    """Five DLLs in random folders, some in two, with cycles, odd case and a missing export."""
    choose = random.Random(seed)
    for folder in FOLDERS:
        (root / folder).mkdir()
    for n in NUMBERS:
        needs = choose.sample([other for other in NUMBERS if other != n], choose.randint(0, 2))
        export = f"/export:{f'f{n}' if choose.random() < 0.85 else 'other'}=code"
        built = link(parts, root / "built" / f"part{n}.dll", needs, export)
        for folder in choose.sample(FOLDERS, choose.choice([0, 1, 2, 2, 3, 3, 3, 4])):
            shutil.copy(built, root / folder / choose.choice([str.upper, str.lower])(built.name))
    return choose.sample(NUMBERS, 2)


def assert_same_verdict(result, model, load):
    log = result.stderr.replace("\\\\", "/").lower()
    missing = {fault.name.lower() for fault in load.faults}
    # Wine goes on to name each DLL that failed because of the missing one.
    assert missing <= set(re.findall(r"library (\S+) \(which is needed by .*\) not found", log))
    assert (result.returncode == 0) == (not load.faults), log
    if not load.faults:
        loaded = set(re.findall(r'loaded l"z:(.*/part\d\.dll)"', log))
        assert loaded == {module.path.lower() for module in load.closure[1:]}
        lacking = set(re.findall(r'no implementation for \S+\.(f\d) imported from l"z:(.*)"', log))
        assert lacking == {(f.name, f.needed_by.lower()) for f in faults_of(model, load)}


@pytest.mark.parametrize("seed", range(20))
def test_generated_graphs_load_as_under_wine(parts, tmp_path, monkeypatch, seed):
    needs = generate(parts, tmp_path, seed)
    search = [tmp_path / "path 1", tmp_path / "path2"]
    settings = {
        "search": search,
        "cwd": tmp_path / "cwd",
        "debug": "+loaddll,err+module,warn+module",
    }
    monkeypatch.chdir(tmp_path / "cwd")

    program = link(parts, tmp_path / "app/app.exe", needs)
    model = process(*search)
    assert_same_verdict(wine.run(program, **settings), model, model.start(str(program)))

    host = shutil.copy(parts / "python.exe", tmp_path / "app")
    plugin = link(parts, tmp_path / "plugins/plugin.pyd", needs)
    result = wine.run(host, wine.path(plugin), wine.path(tmp_path / "added"), **settings)
    model = process(*search)
    model.start(host)
    model.dll_directories = [str(tmp_path / "added")]
    assert_same_verdict(result, model, model.open(str(plugin)))


def test_the_dll_that_is_really_missing_is_named(parts, tmp_path):
    middle = link(parts, tmp_path / "app/part0.dll", [1], "/export:f0=code")
    copy = link(parts, tmp_path / "elsewhere/part1.dll", [], "/export:f1=code")
    program = link(parts, tmp_path / "app/app.exe", [0])
    model = process()
    model.find_nearby_copy = lambda name: str(copy)
    (fault,) = model.start(str(program)).faults
    searched = (str(program.parent), ".")
    assert fault == MissingLibrary("Part1.dll", str(middle), searched, "load", str(copy))
    assert wine.run(program).returncode != 0
    wine.run(program, search=[copy.parent], ok=True)


def test_a_loaded_dll_serves_later_imports_of_its_name(parts, tmp_path):
    first = link(parts, tmp_path / "first/PART0.DLL", [], "/export:f0=code")
    link(parts, tmp_path / "second/part0.dll", [], "/export:f0=code")
    plugin = link(parts, tmp_path / "second/plugin.dll", [0])
    model = process()
    twin = model.fork()
    model.open(str(first))
    assert model.open(str(plugin)).closure[1].path == str(first)
    assert twin.open(str(plugin)).closure[1].path != str(first)


def test_files_that_are_no_fitting_dll(parts, tmp_path):
    program = link(parts, tmp_path / "app.exe", [0])
    path = tmp_path / "part0.dll"
    windows.build(path, "__declspec(dllexport) int f0(void) { return 0; }", machine="i686")
    assert process().start(str(program)).faults == (
        WrongArchitecture(str(path), "x86", "x86_64", str(program)),
    )
    assert "c000007b" in wine.run(program, ok=False).stderr
    path.write_text("not found")
    (fault,) = process().start(str(program)).faults
    assert (type(fault), fault.path) == (UnusableLibrary, str(path))
    wine.run(program, ok=False)


def test_forwarders_are_followed(parts, tmp_path):
    program = link(parts, tmp_path / "app.exe", [0])
    link(parts, tmp_path / "part0.dll", [], "/export:f0=part1.f1")
    assert [fault.name for fault in process().start(str(program)).faults] == ["part1.dll"]

    real = link(parts, tmp_path / "part1.dll", [], "/export:f1=code")
    model = process()
    load = model.start(str(program))
    (symbol,) = [symbol for symbol in load.root.binary.imports() if symbol.name == "f0"]
    assert not faults_of(model, load)
    assert model.provider(load.root, symbol).path == str(real) == load.closure[-1].path
    assert "part1.dll" in wine.run(program, debug="+loaddll", ok=True).stderr


def test_a_loop_of_forwarders_ends(parts, tmp_path):
    program = link(parts, tmp_path / "app.exe", [0])
    link(parts, tmp_path / "part0.dll", [], "/export:f0=part1.f1")
    link(parts, tmp_path / "part1.dll", [], "/export:f1=part0.f0")
    model = process()
    assert [type(fault) for fault in faults_of(model, model.start(str(program)))] == [MissingSymbol]


def test_a_delay_loaded_dll_fails_only_at_the_call(parts, tmp_path):
    source = """int f0(void); void *__delayLoadHelper2(void *a, void **b) { return 0; }
    int main(int count, char **words) { return count > 1 && f0(); }"""
    program = windows.build(tmp_path / "app.exe", source, parts / "0.lib", "/delayload:Part0.dll")
    assert [(f.name, f.stage) for f in process().start(str(program)).faults] == [
        ("Part0.dll", "call")
    ]
    wine.run(program, ok=True)
    link(parts, tmp_path / "part0.dll", [1], "/export:other=code")
    model = process()
    faults = faults_of(model, model.start(str(program)))
    assert [(fault.name, fault.stage) for fault in faults] == [
        ("Part1.dll", "call"),
        ("f0", "call"),
    ]


def test_system_dlls_are_assumed_elsewhere_and_looked_for_on_windows(tmp_path):
    dlls = ["api-ms-win-crt-heap-l1-1-0.dll", "MFPlat.DLL", "MSVCP140.dll", "python311.dll"]
    inputs = []
    for n, dll in enumerate(dlls):
        inputs += [windows.import_library(tmp_path / f"{n}.lib", dll, f"f{n}"), f"/include:f{n}"]
    program = windows.build(tmp_path / "app.exe", "int main() { return 0; }", *inputs)
    load = process().start(str(program))
    assert not load.faults
    assert set(dlls) < set(load.root.assumed)

    (tmp_path / "System32").mkdir()
    for name in ("kernel32.dll", "msvcrt.dll"):
        windows.build(tmp_path / "System32" / name, "int nothing;")
    on_windows = Environment({"SYSTEMROOT": str(tmp_path)}, "windows")
    model = new_process("windows", "x86_64", on_windows)
    assert {fault.name for fault in faults_of(model, model.start(str(program)))} == set(dlls[1:])


@pytest.mark.parametrize(
    ("name", "debug"),
    [
        ("MSVCP140.dll", False),
        ("msvcp140_atomic_wait.dll", False),
        ("msvcp140_codecvt_ids.dll", False),
        ("VCRUNTIME140_THREADS.dll", False),
        ("vcruntime140_1.dll", False),
        ("msvcr120.dll", False),
        ("MSVCP140D.dll", True),
        ("msvcp140d_atomic_wait.dll", True),
        ("VCRUNTIME140_1D.dll", True),
        ("vcruntime140_threadsd.dll", True),
        ("ucrtbased.dll", True),
    ],
)
def test_names_of_the_visual_cpp_runtime(name, debug):
    assert windows_system.is_redistributable(name)
    assert not windows_system.is_system(name)
    assert windows_system.is_debug_runtime(name) == debug


@pytest.mark.parametrize(("dll", "own"), [("dbghelp.dll", True), ("shlwapi.dll", False)])
def test_a_copy_beside_the_program_overrides_all_but_the_known_dlls(tmp_path, dll, own):
    windows.build(tmp_path / dll, "int f(void) { return 0; }", "/export:f")
    library = windows.import_library(tmp_path / "f.lib", dll, "f")
    program = windows.build(tmp_path / "app.exe", "int f(); int main() { return f(); }", library)
    assert bool(process().start(str(program)).root.dependencies[dll]) == own
