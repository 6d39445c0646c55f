"""`explain` on what the real linkers, compilers and CMake print."""

import os
import re
import sys

import pytest

from tests.support import macos, native, windows
from tests.support.logs import advice, causes, only, printed
from torchlink import explain

LINKERS = {"bfd": "ld.bfd", "gold": "ld.gold", "lld": "ld.lld", "mold": "mold"}
TORCH_LIB = f"-L{native.TORCH}/lib"
PLAIN = """
namespace at { int get_num_threads(); }
namespace c10 { struct GradMode { static bool is_enabled(); }; }
int main() { return at::get_num_threads() * c10::GradMode::is_enabled() < 0; }
"""
WITH_STRING = """
#include <string>
namespace c10::detail {
void torchCheckFail(const char*, const char*, unsigned, const std::string&);
}
int main(int count, char**) { if (count > 9) c10::detail::torchCheckFail("", "", 1, "x"); }
"""


def compile_object(folder, source, *flags, name="main.o", compiler="c++"):
    command = [compiler, "-c", "-std=c++17", *flags, "-x", "c++", "-", "-o", name]
    native.run(*command, input=source, cwd=folder, ok=True)
    return name


def link(folder, *inputs, linker="bfd"):
    native.tool(LINKERS[linker])
    rest = [TORCH_LIB, "-Wl,--allow-shlib-undefined", "-o", "app"]
    return native.run("c++", f"-fuse-ld={linker}", *inputs, *rest, cwd=folder)


def with_command(result):
    return " ".join(result.args) + "\n" + printed(result)


def check_syntax(source, *flags, compiler="c++"):
    command = [native.tool(compiler), "-fsyntax-only", *flags, "-x", "c++", "-"]
    return native.run(*command, input=source)


@pytest.mark.parametrize("linker", LINKERS)
def test_unlinked_libraries_are_named(tmp_path, linker):
    main = compile_object(tmp_path, PLAIN)
    finding = only(printed(link(tmp_path, main, linker=linker)))
    assert finding.code == "missing-link-library"
    advised = re.findall(r"-l\w+", finding.fixes[0].summary)
    assert sorted(advised) == ["-lc10", "-ltorch_cpu"]
    assert link(tmp_path, main, *advised, linker=linker).returncode == 0


def test_the_folder_is_advised_too_unless_the_linker_has_found_a_library_in_it(tmp_path):
    main = compile_object(tmp_path, PLAIN)
    assert "`-L`" in only(printed(native.run("c++", main, cwd=tmp_path))).fixes[0].summary
    assert native.run("c++", main, "-lc10", "-ltorch_cpu", cwd=tmp_path).returncode
    assert link(tmp_path, main, "-lc10", "-ltorch_cpu").returncode == 0
    assert "`-L`" not in only(with_command(link(tmp_path, main, "-lc10"))).fixes[0].summary


@pytest.mark.parametrize("linker", LINKERS)
def test_other_string_abi(tmp_path, linker):
    main = compile_object(tmp_path, WITH_STRING, "-D_GLIBCXX_USE_CXX11_ABI=0")
    finding = only(printed(link(tmp_path, main, "-lc10", linker=linker)))
    assert finding.code == "cxx11-abi-mismatch"
    compile_object(tmp_path, WITH_STRING, re.search(r"-D[^\s`]+", advice(finding))[0])
    assert link(tmp_path, main, "-lc10", linker=linker).returncode == 0


@pytest.mark.parametrize("linker", LINKERS)
def test_library_that_the_linker_cannot_find(tmp_path, linker):
    native.tool(LINKERS[linker])
    main = compile_object(tmp_path, PLAIN)
    result = native.run("c++", f"-fuse-ld={linker}", main, "-ltorch_cpu", "-lc10", cwd=tmp_path)
    finding = only(printed(result))
    assert (finding.code, "$(torchlink flags" in advice(finding)) == ("library-not-found", True)


@pytest.mark.parametrize("linker", LINKERS)
def test_own_function_is_not_torchs_fault(tmp_path, linker):
    source = "namespace at { class Tensor; } int mine(at::Tensor*); int main() { return mine(0); }"
    finding = only(printed(link(tmp_path, compile_object(tmp_path, source), linker=linker)))
    assert finding.code == "undefined-symbol"
    assert "torch is not the cause" in " ".join(finding.evidence)


def test_strings_among_many_symbols_do_not_blame_the_abi(tmp_path):
    objects = [compile_object(tmp_path, PLAIN), "other.o"]
    compile_object(tmp_path, WITH_STRING.replace("main", "other"), name="other.o")
    assert causes(printed(link(tmp_path, *objects))) == ["missing-link-library"]


def test_a_thousand_symbols_are_one_finding(tmp_path):
    names = [f"f{number}" for number in range(1000)]
    declared = "".join(f"void {name}();" for name in names)
    source = (
        f"namespace at {{ {declared} }} int main() {{ {''.join(f'at::{n}();' for n in names)} }}"
    )
    finding = only(printed(link(tmp_path, compile_object(tmp_path, source))))
    assert "999 more symbols" in finding.evidence[0]


def test_another_librarys_strings_under_the_old_abi(tmp_path):
    declared = "#include <string>\nnamespace pictures { int load(const std::string&); }\n"
    body = "int pictures::load(const std::string&) { return 0; }"
    library = compile_object(tmp_path, declared + body, name="pictures.o")
    user = declared + 'int main() { return pictures::load("a"); }'
    main = compile_object(tmp_path, user, "-D_GLIBCXX_USE_CXX11_ABI=0")
    assert causes(printed(link(tmp_path, main, library))) == ["cxx11-abi-mismatch"]


def test_libcxx_against_libstdcxx(tmp_path):
    main = compile_object(tmp_path, WITH_STRING, "-stdlib=libc++", compiler=native.tool("clang++"))
    assert causes(printed(link(tmp_path, main, "-lc10", "-lc++"))) == ["toolchain-mismatch"]


def test_element_type_that_torch_lacks(tmp_path):
    source = """namespace at { struct TensorBase { template <class T> T* data_ptr() const; }; }
    int main() { return !at::TensorBase().data_ptr<long long>(); }"""
    finding = only(printed(link(tmp_path, compile_object(tmp_path, source), "-ltorch_cpu")))
    assert (finding.code, "int64_t" in advice(finding)) == ("non-portable-scalar-type", True)
    compile_object(tmp_path, source.replace("long long", "__INT64_TYPE__"))
    assert link(tmp_path, "main.o", "-ltorch_cpu").returncode == 0


def test_archives_in_the_wrong_order(tmp_path):
    for name, source in {
        "low": "int low() { return 0; }",
        "high": "int low(); int high() { return low(); }",
    }.items():
        compile_object(tmp_path, source, name=f"{name}.o")
        native.run("ar", "rc", f"lib{name}.a", f"{name}.o", cwd=tmp_path, ok=True)
    main = compile_object(tmp_path, "int high(); int main() { return high(); }")
    finding = only(with_command(link(tmp_path, main, "liblow.a", "libhigh.a")))
    assert (finding.code, "`liblow.a`" in finding.message) == ("link-order", True)
    assert causes(with_command(link(tmp_path, main, "libhigh.a"))) == ["undefined-symbol"]
    assert link(tmp_path, main, "libhigh.a", "liblow.a").returncode == 0


def test_torch_before_the_objects(tmp_path):
    main = compile_object(tmp_path, PLAIN)
    result = link(tmp_path, "-Wl,--as-needed", "-ltorch_cpu", "-lc10", main)
    assert causes(with_command(result)) == ["link-order"]


def test_library_for_another_cpu(tmp_path):
    compiler = native.tool("aarch64-linux-gnu-g++")
    main = compile_object(tmp_path, PLAIN, compiler=compiler)
    for library in ([TORCH_LIB, "-lc10"], [native.TORCH / "lib/libc10.so"]):
        result = native.run(compiler, main, *library, cwd=tmp_path)
        assert causes(printed(result)) == ["wrong-architecture"]


def test_lld_link_with_the_empty_shell_alone(tmp_path):
    source = "namespace at { __declspec(dllimport) int get_num_threads(); }\n"
    source += 'extern "C" __declspec(dllimport) int aoti_torch_device_type_cpu();\n'
    source += "int main() { return at::get_num_threads() + aoti_torch_device_type_cpu(); }"
    main = windows.compile_object(tmp_path / "main.obj", source, language="c++")
    lib = windows.torch() / "lib"
    log = printed(windows.link(tmp_path / "a.exe", main, lib / "torch.lib", ok=False))
    assert only(log, torch=windows.torch()).code == "missing-link-library"
    finding = only(log)
    assert (finding.code, "torch_cpu.lib" in advice(finding)) == ("missing-link-library", True)
    windows.link(tmp_path / "a.exe", main, lib / "torch_cpu.lib")


def test_lld_link_with_two_runtimes(tmp_path):
    pragma = '#pragma detect_mismatch("RuntimeLibrary", "{}")\nint {}(void) {{ return 0; }}'
    objects = [
        windows.compile_object(tmp_path / f"{name}.obj", pragma.format(value, name))
        for name, value in (("main", "MD_DynamicRelease"), ("other", "MT_StaticRelease"))
    ]
    finding = only(printed(windows.link(tmp_path / "a.exe", *objects, ok=False)))
    assert (finding.code, "/MT" in finding.message) == ("msvc-runtime-mismatch", True)


def test_mach_o_link(tmp_path):
    main = macos.compile_object(tmp_path / "main.o", PLAIN, language="c++")
    finding = only(printed(macos.link(tmp_path / "app", main, ok=False)))
    assert (finding.code, "libtorch_cpu.dylib" in finding.message) == ("missing-link-library", True)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_old_standard(compiler):
    source, include = "#include <c10/util/Optional.h>", f"-I{native.TORCH}/include"
    finding = only(printed(check_syntax(source, include, "-std=c++14", compiler=compiler)))
    assert finding.code == "cxx-standard-too-old"
    flag = re.search(r"-std=[^`]+", advice(finding))[0]
    assert check_syntax(source, include, flag, compiler=compiler).returncode == 0


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize(
    ("header", "note"),
    [("torch/torch.h", "api/include"), ("THC/THC.h", "removed"), ("pictures.h", "not torch's")],
)
def test_missing_header(compiler, header, note):
    result = check_syntax(f"#include <{header}>", f"-I{native.TORCH}/include", compiler=compiler)
    finding = only(printed(result))
    assert (finding.code, note in finding.evidence[1]) == ("missing-header", True)


@pytest.mark.parametrize(
    ("macro", "header", "cure"),
    [
        ("slots", "ATen/core/ivalue.h", "QT_NO_KEYWORDS"),
        ("max(a, b) ((a) > (b) ? (a) : (b))", "c10/util/Half.h", "NOMINMAX"),
    ],
)
def test_macro_conflict(macro, header, cure):
    standard = "".join(f"#include <{name}>\n" for name in ("complex", "algorithm", "limits"))
    source = f"{standard}#define {macro}\n#include <{header}>"
    finding = only(printed(check_syntax(source, f"-I{native.TORCH}/include", "-std=c++20")))
    assert (finding.code, cure in advice(finding)) == ("macro-conflict", True)


def test_an_error_of_ones_own_gets_no_cause():
    source = "#include <c10/macros/Export.h>\nint main() { return nothing; }"
    assert explain(printed(check_syntax(source, f"-I{native.TORCH}/include"))).ok


@pytest.mark.parametrize(
    ("package", "code"),
    [("Torch", ["cmake-torch-not-found"]), ("Pictures", [])],
)
def test_cmake_without_a_path(tmp_path, package, code):
    project = (
        f"cmake_minimum_required(VERSION 3.18)\nproject(a NONE)\nfind_package({package} REQUIRED)"
    )
    (tmp_path / "CMakeLists.txt").write_text(project)
    assert causes(printed(native.run(native.tool("cmake"), ".", cwd=tmp_path))) == code


def test_cmake_without_a_path_to_torchlink(tmp_path):
    project = (
        "cmake_minimum_required(VERSION 3.21)\nproject(a CXX)\nfind_package(torchlink REQUIRED)"
    )
    (tmp_path / "CMakeLists.txt").write_text(project)
    configure = f"{native.tool('cmake')} -Dtorchlink_TORCH={native.TORCH} ."
    finding = only(printed(native.run("sh", "-c", configure, cwd=tmp_path, ok=False)))
    assert finding.code == "cmake-torch-not-found"
    (option,) = re.findall(r"add `(.*)`", finding.fixes[0].summary)
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    native.run("sh", "-c", f"{configure} {option}", cwd=tmp_path, env=path, ok=True)


def test_cmake_without_a_cuda_compiler(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(a CUDA)"
    )
    result = native.run(native.tool("cmake"), "-DCMAKE_CUDA_COMPILER=/no/nvcc", ".", cwd=tmp_path)
    assert causes(printed(result)) == ["cuda-toolkit-not-found"]
