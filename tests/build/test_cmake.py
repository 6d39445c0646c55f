import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import torchlink
from tests.support import native, projects, sites

NOT_ACTIVE = {"VIRTUAL_ENV": None, "PATH": "/usr/bin:/bin"}
REPORT = 'file(WRITE "${CMAKE_BINARY_DIR}/root" "${torchlink_TORCH_ROOT}")'
APP = "add_executable(app main.cpp)\ntarget_link_libraries(app PRIVATE torchlink::app)\n"


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    return projects.shared_mock(tmp_path_factory.mktemp("libtorch"))


@pytest.fixture(scope="module")
def package():
    return "-Dtorchlink_DIR=" + native.torchlink("flags", "--cmake-dir", ok=True).stdout.strip()


def project(folder, body, before="", languages="CXX", find="REQUIRED"):
    (folder / "main.cpp").write_text(projects.PROGRAM)
    lines = ["cmake_minimum_required(VERSION 3.21)", f"project(demo {languages})", before]
    lines += [f"find_package(torchlink {find})", body]
    (folder / "CMakeLists.txt").write_text("\n".join(lines) + "\n")
    return folder


def chosen_torch(folder, *options, env=None):
    projects.configure(folder, *options, env=env)
    return Path((folder / "build/root").read_text())


@pytest.mark.parametrize(("device", "backends"), [("", "2\n"), ("cpu", "1\n")])
def test_cuda_stays_linked_and_nothing_leaks(cuda, package, tmp_path, device, backends):
    root = shutil.copytree(cuda, tmp_path / "it's a ${path} $(touch x)")
    unused = native.build(tmp_path / "libunused.so", "int unused;", "-Wl,-soname,libunused.so")
    body = f"""set(CMAKE_CXX_STANDARD 11)
        {APP}
        target_link_options(app PRIVATE LINKER:--as-needed)
        target_link_libraries(app PRIVATE "{unused}" torchlink::plugin)
        torchlink_copy_dlls(app)"""
    options = (package, f"-Dtorchlink_TORCH={root}", f"-Dtorchlink_DEVICE={device}")
    app = projects.build(project(tmp_path, body), *options) / "app"
    assert "libunused.so" not in projects.needed(app)
    assert ("libtorch_cuda.so" in projects.needed(app)) == (backends == "2\n")
    assert native.run(app).stdout == backends
    assert not list(tmp_path.rglob("x"))


def test_a_static_install(package, tmp_path):
    root = projects.static_mock(tmp_path / "static torch")
    build = projects.build(project(tmp_path, APP), package, f"-Dtorchlink_TORCH={root}")
    assert native.run(build / "app").stdout == "1\n"


def test_no_variable_or_folder_property_changes(package, tmp_path):
    snapshot = """macro(snapshot file)
        get_cmake_property(names VARIABLES)
        list(FILTER names EXCLUDE REGEX "^(torchlink_|names$)")
        foreach(name IN LISTS names)
          file(APPEND "${CMAKE_BINARY_DIR}/${file}" "${name}=${${name}}\\n")
        endforeach()
        foreach(name COMPILE_OPTIONS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES LINK_DIRECTORIES)
          get_directory_property(names ${name})
          file(APPEND "${CMAKE_BINARY_DIR}/${file}" "${name}=${names}\\n")
        endforeach()
        endmacro()
        snapshot(warm_up)
        snapshot(before)"""
    body = "find_package(torchlink REQUIRED)\nsnapshot(after)"
    projects.configure(project(tmp_path, body, snapshot, "NONE"), package)
    assert (tmp_path / "build/after").read_text() == (tmp_path / "build/before").read_text()


def test_torchlink_and_torch_in_different_environments(tmp_path):
    tools, work = sites.Site(tmp_path / "tools", base=None), sites.Site(tmp_path / "work")
    shutil.copytree(Path(torchlink.__file__).parent, tools.path / "torchlink")
    folder = native.run(tools.python, "-m", "torchlink", "flags", "--cmake-dir", ok=True).stdout
    assert folder.startswith(str(tools.path))
    project(tmp_path, REPORT, languages="NONE")
    option = f"-Dtorchlink_DIR={folder.strip()}"
    failure = projects.configure(tmp_path, option, env=NOT_ACTIVE, ok=False).stderr
    assert "-Dtorchlink_TORCH=PATH" in failure
    active = NOT_ACTIVE | {"VIRTUAL_ENV": work.prefix}
    assert chosen_torch(tmp_path, option, env=active) == work.path / "torch"
    assert chosen_torch(tmp_path) == work.path / "torch", "a later run switched the torch"


def test_the_project_s_python_decides_before_the_active_one(package, tmp_path):
    other = sites.Site(tmp_path / "other")
    project(tmp_path, REPORT, languages="NONE")
    option = f"-DPython_EXECUTABLE={other.python}"
    assert chosen_torch(tmp_path, package, option) == other.path / "torch"


def test_versions(package, tmp_path):
    project(tmp_path, "", languages="NONE", find=f"{torchlink.__version__} REQUIRED")
    projects.configure(tmp_path, package)
    project(tmp_path, "", languages="NONE", find="99 REQUIRED")
    assert "compatible" in projects.configure(tmp_path, package, ok=False).stderr


@pytest.mark.parametrize("name", ["a;b", "a,b", "$<a>", "a[b", "a\nb"])
def test_a_path_that_cmake_would_misread_is_refused(cuda, tmp_path, name):
    root = shutil.copytree(cuda, tmp_path / name)
    assert "CMake cannot" in native.refusal("flags", "--torch", root, "--format", "cmake")


def test_scikit_build_core_finds_the_package_unaided(tmp_path):
    project(tmp_path, f"{REPORT}\ninstall(FILES build/root DESTINATION .)", languages="NONE")
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "demo"\nversion = "1"\n[tool.scikit-build]\nbuild-dir = "build"\n'
    )
    code = "from scikit_build_core.build import build_wheel; build_wheel('dist')"
    native.run(sys.executable, "-c", code, cwd=tmp_path, env=NOT_ACTIVE, ok=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert Path(wheel.read("root").decode()) == native.TORCH
