"""A build fails, its first cure is pasted as printed, and the build works."""

import re

import pytest

from tests.support import native
from tests.support.logs import printed
from tests.support.sites import Site
from torchlink.base.text import shell_join
from torchlink.diagnose.public_explain import explain  # under this name, it needs no snapshot

HEAD = "cmake_minimum_required(VERSION 3.21)\nproject(a CXX)\n"
APP = "add_executable(app main.cpp)\n"
GRAD_MODE = "#include <c10/core/GradMode.h>\nint main() { return !c10::GradMode::is_enabled(); }"
INCLUDE = f"include_directories({native.TORCH}/include)\n"
FIND = "find_package(Torch REQUIRED)\n"
MOCK = f"""
set(TORCH_INSTALL_PREFIX {native.TORCH})
add_library(torch INTERFACE IMPORTED)
set_target_properties(torch PROPERTIES INTERFACE_INCLUDE_DIRECTORIES {native.TORCH}/include
  INTERFACE_LINK_LIBRARIES {native.TORCH}/lib/libc10.so INTERFACE_COMPILE_FEATURES cxx_std_20)
set(TORCH_LIBRARIES torch)
"""
"""torch's own `TorchConfig.cmake` wants a CUDA toolkit, if the tests' torch is a CUDA build."""


def first_cure(result, code):
    findings = explain(printed(result)).findings
    assert [finding.code for finding in findings] == [code]
    return findings[0].fixes[0]


def quoted(cure):
    return re.findall("`(.*?)`", cure.summary)


def cmake(folder, lists, source, options=""):
    native.tool("cmake")
    (folder / "CMakeLists.txt").write_text(lists)
    (folder / "main.cpp").write_text(source)
    (folder / "TorchConfig.cmake").write_text(MOCK)
    return native.run("sh", "-c", f"cmake -B build {options} && cmake --build build", cwd=folder)


@pytest.mark.parametrize(
    ("lists", "source", "code"),
    [
        (FIND + APP, GRAD_MODE, "missing-header"),
        (f"set(CMAKE_CXX_STANDARD 20)\n{FIND}{INCLUDE}{APP}", GRAD_MODE, "missing-link-library"),
        (
            f"set(CMAKE_CXX_STANDARD 14)\n{INCLUDE}{APP}",
            "#include <c10/util/Optional.h>\nint main() {}",
            "cxx-standard-too-old",
        ),
    ],
    ids=["header", "library", "standard"],
)
def test_a_line_at_the_end_of_cmakelists(tmp_path, lists, source, code):
    lists = HEAD + lists + "target_link_libraries(app m)\n"  # the form without PRIVATE
    cure = first_cure(cmake(tmp_path, lists, source, "-DTorch_DIR=."), code)
    assert cure.summary.startswith("in CMakeLists.txt")
    assert "at the end" in cure.summary
    assert cmake(tmp_path, f"{lists}{quoted(cure)[0]}\n", source).returncode == 0


def test_an_extension_links_libtorch_python(tmp_path):
    source = """struct _object; namespace at { class TensorBase; }
    _object* THPVariable_Wrap(const at::TensorBase&);
    extern "C" _object* PyInit_ops(at::TensorBase* tensor) { return THPVariable_Wrap(*tensor); }"""
    module = 'add_library(ops MODULE main.cpp)\nset_property(TARGET ops PROPERTY PREFIX "")\n'
    load = "import ctypes, torch; ctypes.CDLL('build/ops.so')"
    cmake(tmp_path, HEAD + FIND + module, source, "-DTorch_DIR=.")
    cure = first_cure(native.python(load, cwd=tmp_path), "missing-libtorch-python")
    cmake(tmp_path, f"{HEAD}{FIND}{quoted(cure)[0]}\n{module}", source)
    native.python(load, cwd=tmp_path, ok=True)


def test_cmake_is_told_where_torch_is(tmp_path):
    lists = HEAD + "find_package(Torch REQUIRED)\n"
    cure = first_cure(cmake(tmp_path, lists, ""), "cmake-torch-not-found")
    cmake(tmp_path, lists, "", quoted(cure)[1])
    assert f"Torch_DIR:PATH={native.TORCH}/share" in (tmp_path / "build/CMakeCache.txt").read_text()


def test_the_cmake_package_in_three_lines(tmp_path):
    lists = HEAD + "{}\n" + APP
    result = cmake(tmp_path, lists.format(""), GRAD_MODE)
    *lines, _ = quoted(explain(printed(result)).findings[0].fixes[1])
    assert cmake(tmp_path, lists.format("\n".join(lines)), GRAD_MODE).returncode == 0
    native.run(tmp_path / "build/app", ok=True)


def test_a_makefile_takes_the_flags(tmp_path):
    (tmp_path / "main.cpp").write_text(GRAD_MODE)
    rules = "app:\n\tc++ -c main.cpp {}\n\tc++ main.o -o app {}\n"
    (tmp_path / "Makefile").write_text(rules.format("", ""))
    cure = first_cure(native.run(native.tool("make"), cwd=tmp_path), "missing-header")
    (tmp_path / "Makefile").write_text(rules.format(*quoted(cure)))
    native.run("make", cwd=tmp_path, ok=True)
    native.run(tmp_path / "app", ok=True)


def test_qts_macro_is_set_aside():
    def compiled(before, after):
        source = f"#define slots\n{before}\n#include <ATen/core/ivalue.h>\n{after}\n"
        source += "struct Widget { public slots: void f(); };"
        options = ("-fsyntax-only", "-std=c++20", f"-I{native.TORCH}/include")
        return native.run("c++", *options, "-x", "c++", "-", input=source)

    push, undefine, _, pop = quoted(first_cure(compiled("", ""), "macro-conflict"))
    assert compiled(f"{push}\n{undefine}", pop).returncode == 0


def test_a_link_that_is_not_static():
    command = [
        "c++",
        "-x",
        "c++",
        "-",
        "-x",
        "none",
        native.TORCH / "lib/libc10.so",
        "-o",
        "/dev/null",
    ]
    result = native.run(*command, "-static", input="int main() {}")
    assert quoted(first_cure(result, "wrong-link-input")) == ["-static"]
    native.run(*command, input="int main() {}", ok=True)


BACKEND = """
import torch, zipfile

FORMAT = "Metadata-Version: 2.1\\n"

def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(f"{folder}/ops-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("ops.py", "")
        wheel.writestr("ops-1.dist-info/METADATA", "Name: ops\\nVersion: 1\\n" + FORMAT)
        wheel.writestr("ops-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("ops-1.dist-info/RECORD", "")
    return "ops-1-py3-none-any.whl"
"""


def test_pip_builds_without_isolation(tmp_path):
    site, project = Site(tmp_path / "env", base=None), tmp_path / "my ops"
    native.run(site.python, "-m", "ensurepip", ok=True)
    for name in ("torch", "setuptools", "wheel", "packaging", "ninja"):
        if not (site.path / name).exists():
            (site.path / name).mkdir()
            site.package(name, [])
    project.mkdir()
    (project / "backend.py").write_text(BACKEND)
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    (project / "pyproject.toml").write_text(system)
    settings = {"cwd": tmp_path, "env": {"PATH": f"{site.prefix}/bin:/usr/bin", "PIP_NO_INDEX": 1}}
    result = native.run("python", "-m", "pip", "install", project, **settings)
    cure = first_cure(result, "build-isolation")
    native.run("sh", "-c", shell_join(cure.command), **settings, ok=True)
    site.run("import ops", ok=True)
