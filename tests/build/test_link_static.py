"""`torchlink_link_static` and `static --link`, on a small libtorch."""

import re
import sys

import pytest

from tests.support import native, projects, small_torch

LIBRARY = f"""{small_torch.LIBRARY}
namespace torch::jit {{ int load(const char*) {{ return 1; }} }}
namespace torch {{ struct Library {{ Library(const char*); int _impl(); }}; }}
int torch::Library::_impl() {{ return 0; }}
torch::Library::Library(const char* name) {{ std::printf("registers %s\\n", name); }}
extern "C" int aoti_torch_cpu_gelu(int x) {{ return at::_ops::gelu::call(x); }}
extern "C" int aoti_torch_cpu_other(int x) {{ return x; }}
"""
RELU = "namespace at::_ops { struct relu { static int call(int); }; }\n"

# As torch's own package defines them.
FIND_TORCH = """
add_library(torch_cpu SHARED IMPORTED)
set_target_properties(torch_cpu PROPERTIES
  IMPORTED_LOCATION "${torchlink_TORCH}/lib/libtorch_cpu.so")
add_library(torch INTERFACE IMPORTED)
set_target_properties(torch PROPERTIES INTERFACE_LINK_LIBRARIES
  "-Wl,--no-as-needed,\\"$<TARGET_FILE:torch_cpu>\\" -Wl,--as-needed;torch_cpu")
set(TORCH_LIBRARIES torch "${torchlink_TORCH}/lib/libc10.so")
"""
PROJECT = {
    "CMakeLists.txt": f"""
cmake_minimum_required(VERSION 3.10)
project(p C CXX)
find_package(torchlink REQUIRED)
{FIND_TORCH}
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_executable(before main.c)
target_link_libraries(before outer)
torchlink_link_static(before)
install(TARGETS before DESTINATION bin)

add_executable(after main.c)
torchlink_link_static(after)
target_link_libraries(after PRIVATE "$<$<BOOL:ON>:outer>" torchlink::app)
set_target_properties(after PROPERTIES LINKER_LANGUAGE C C_LINKER_LAUNCHER env)

add_executable(shared main.c)
target_link_libraries(shared outer)

add_library(wrapper SHARED wrapper.cpp)
target_link_libraries(wrapper outer ${{TORCH_LIBRARIES}})
torchlink_link_static(wrapper)
add_executable(host main.c)
target_link_libraries(host wrapper)

add_library(named STATIC acts.cpp)
add_executable(archives main.c)
target_link_libraries(archives outer)
torchlink_link_static(archives ARCHIVES named OPTIONS "--run={{}} $HOME 'a b'")
add_subdirectory(libraries)
""",
    "libraries/CMakeLists.txt": """
add_library(objects OBJECT objects.cpp)
target_link_libraries(objects PUBLIC torchlink::app)
add_library(inner STATIC inner.cpp ../acts.cpp)
target_link_libraries(inner PRIVATE objects ${TORCH_LIBRARIES})
add_library(outer STATIC outer.c)
target_link_libraries(outer inner)
""",
    "main.c": "int printf(const char*, ...), outer(int);\n"
    'int main(int argc, char** argv) { printf("%d\\n", outer(argc == 2)); }',
    "wrapper.cpp": 'extern "C" int outer(int); int wrapped() { return outer(0); }',
    "acts.cpp": 'extern "C" int outer(int), puts(const char*);\n'
    'static int acted = outer(0) + puts("acts");',
    "libraries/outer.c": "int inner(int); int outer(int other) { return inner(other); }",
    "libraries/inner.cpp": "int from_object(), by_number(int, int);\n"
    'extern "C" int inner(int other) { return other ? by_number(1, 2) : from_object(); }',
    "libraries/objects.cpp": RELU + "int from_object() { return at::_ops::relu::call(7); }",
}
EXPECTED = "c10 starts\ntorch starts after 1\n7\ntorch ends\n"

PLUGIN = f"""{RELU}
#include <vector>
namespace c10 {{
int deeper();
struct Thing {{ int value; }};
inline int& count() {{ static int count; return count; }}
}}
inline int& counter() {{ static int count; return count; }}
namespace own {{
struct Shape {{ virtual int sides(); }};
int Shape::sides() {{ return 3; }}
int variable = 1;
}}
extern "C" int depth() {{ return c10::deeper(); }}
extern "C" int answer() {{
  std::vector<c10::Thing> things(++c10::count());
  return at::_ops::relu::call(things.size()) * 100 + ++counter() * 10 + depth();
}}
"""
HOST = """
import ctypes, sys
libraries = [ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in sys.argv[1:]]
answers = [each.answer() for each in libraries if hasattr(each, "answer")]
print("answers", *answers, file=sys.stderr)
"""


@pytest.fixture(scope="module")
def torch(tmp_path_factory):
    return small_torch.build(tmp_path_factory.mktemp("small") / "a torch", source=LIBRARY)


def build(torch, folder, files, *options, ok=True):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    package = native.torchlink("flags", "--cmake-dir", ok=True).stdout.strip()
    projects.configure(folder, f"-Dtorchlink_DIR={package}", f"-Dtorchlink_TORCH={torch}", *options)
    return native.run("cmake", "--build", folder / "build", ok=ok)


def project(*lines):
    start = "cmake_minimum_required(VERSION 3.21)\nproject(p CXX)\nfind_package(torchlink)\n"
    return start + "\n".join(lines)


def has_shared_torch(path):
    return any("torch" in name or "c10" in name for name in projects.needed(path))


def exported(path):
    return set(native.run("nm", "-DCgj", "--defined-only", path, ok=True).stdout.splitlines())


def compiled(path, source):
    return native.build(path, source, "-c", "-fPIC", "-std=c++17", language="c++")


def static(torch, folder, *options):
    return ("static", "--from-shared", "--torch", torch, "-o", folder / "link", *options)


@pytest.fixture(
    scope="module", params=["Unix Makefiles", pytest.param("Ninja", marks=pytest.mark.big)]
)
def built(torch, tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("made") / "a project"
    build(torch, folder, PROJECT, "-G", request.param)
    return folder / "build"


@pytest.mark.parametrize("name", ["before", "after", "host"])
def test_a_c_main_gets_torch_through_its_libraries(built, name):
    assert native.run(built / name, ok=True).stdout == EXPECTED
    assert not has_shared_torch(built / name)
    assert not has_shared_torch(built / "libwrapper.so")


def test_another_user_of_the_same_libraries_keeps_the_shared_torch(built):
    assert native.run(built / "shared", ok=True).stdout == EXPECTED
    assert has_shared_torch(built / "shared")


def test_a_named_archive_keeps_all_that_acts_at_start_up(built):
    assert native.run(built / "archives", ok=True).stdout == EXPECTED.replace("7", "acts\n7")


def test_removed_code_names_cmake_s_keywords(built):
    said = native.run(built / "before", "gelu", ok=False).stderr
    assert "`MODELS`, or add `OPTIONS --keep=aten::gelu`" in said
    assert "removed-code" in native.torchlink("explain", input=said).stdout


def test_nothing_is_linked_again(built):
    assert "Linking" not in native.run("cmake", "--build", built, ok=True).stdout


def test_the_installed_program_does_not_name_torch_s_folder(built, tmp_path):
    native.run("cmake", "--install", built, "--prefix", tmp_path, ok=True)
    assert native.run(tmp_path / "bin/before", ok=True).stdout == EXPECTED
    assert "torch" not in native.run("readelf", "-d", tmp_path / "bin/before", ok=True).stdout


def test_a_program_that_loads_models_must_name_some(torch, tmp_path):
    source = "namespace torch::jit { int load(const char*); }\nint by_number(int, int);\n"
    source += "int main(int, char** argv) { return by_number(1, torch::jit::load(*argv)); }"
    lines = ("add_executable(app main.cpp)", "torchlink_link_static(app ${MORE})")
    files = {"main.cpp": source, "CMakeLists.txt": project(*lines)}
    said = build(torch, tmp_path, files, ok=False).stderr
    assert "loads models with `torch::jit::load`" in said
    assert "`MODELS FILE`" in said
    assert "`OPTIONS --op=OPERATOR`" in said
    assert not (tmp_path / "build/app").exists()
    build(torch, tmp_path, {}, "-DMORE=OPTIONS;--keep=aten::gelu")
    assert native.run(tmp_path / "build/app").returncode == 3


def test_a_library_that_is_never_linked_is_refused(torch, tmp_path):
    lines = ("add_library(a STATIC CMakeLists.txt)", "torchlink_link_static(a)")
    (tmp_path / "CMakeLists.txt").write_text(project(*lines))
    package = native.torchlink("flags", "--cmake-dir", ok=True).stdout.strip()
    options = (f"-Dtorchlink_DIR={package}", f"-Dtorchlink_TORCH={torch}")
    assert "a is never linked" in projects.configure(tmp_path, *options, ok=False).stderr


def test_exports_chooses_among_the_own_symbols(torch, tmp_path):
    lines = (
        "add_library(extra STATIC extra.cpp)",
        "add_library(plugin MODULE plugin.cpp)",
        "target_link_libraries(plugin PRIVATE extra torchlink::plugin)",
        "torchlink_link_static(plugin EXPORTS answer own::Shape::sides extra_*)",
    )
    extra = 'extern "C" int extra_one() { return 1; }'
    files = {"plugin.cpp": PLUGIN, "extra.cpp": extra, "CMakeLists.txt": project(*lines)}
    build(torch, tmp_path, files)
    assert exported(tmp_path / "build/libplugin.so") == {
        "answer",
        "own::Shape::sides()",
        "extra_one",
    }


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_a_private_libtorch_shares_nothing_with_its_host(torch, tmp_path, linker):
    native.tool(f"ld.{linker}")
    one, other, shared = tmp_path / "one.so", tmp_path / "two.so", torch / "lib/libtorch_cpu.so"
    command = ("c++", "-shared", f"-fuse-ld={linker}", compiled(tmp_path / "plugin.o", PLUGIN))
    native.torchlink(*static(torch, tmp_path, "--link", *command, shared, "-o", one), ok=True)
    assert exported(one) == {
        *("answer", "depth", "counter()", "own::variable", "own::Shape::sides()"),
        *(f"{kind} for own::Shape" for kind in ("vtable", "typeinfo", "typeinfo name")),
    }
    native.run(*command, f"@{tmp_path}/link/link.rsp", "-o", other, ok=True)
    for order in ((shared, one, other), (one, other, shared)):
        result = native.run(sys.executable, "-c", HOST, *order, ok=True)
        assert result.stderr == "answers 116 116\n"
        assert result.stdout.count("torch starts after 1") == 3


def test_a_linked_archive_keeps_its_registrations_once(torch, tmp_path):
    source = "namespace torch { struct Library { Library(const char*); int _impl(); }; }\n"
    source += 'static torch::Library TORCH_LIBRARY_static_init_own("own");'
    source += "static int registered = TORCH_LIBRARY_static_init_own._impl();"
    member = compiled(tmp_path / "own.o", source)
    native.run("ar", "rcs", tmp_path / "libown.a", member, ok=True)
    whole = ("-Wl,--push-state,--whole-archive", tmp_path / "libown.a", "-Wl,--pop-state")
    for words in ((f"-L{tmp_path}", "-lown"), whole, (member, tmp_path / "libown.a")):
        command = ("c++", torch / "main.o", *words, "-ltorch", "-o", tmp_path / "app")
        native.torchlink(*static(torch, tmp_path, "--link", *command), ok=True)
        assert native.run(tmp_path / "app", ok=True).stdout.count("registers own") == 1


@pytest.mark.parametrize(
    "needed", [["libtorch_cpu.so"], ["libtorch.so", "libtorch_cpu.so", "libc10.so"]]
)
def test_a_program_opens_a_compiled_model(torch, tmp_path, needed):
    code = "int aoti_torch_cpu_gelu(int);\n"
    code += "int AOTInductorModelContainerRun(void) { return aoti_torch_cpu_gelu(14); }"
    stubs = [native.build(tmp_path / "gone" / n, "", f"-Wl,-soname,{n}") for n in needed]
    model = native.build(tmp_path / "model.so", code, "-Wl,--no-as-needed", *stubs)
    source = """#include <dlfcn.h>
    int main(int, char** argv) {
      void* model = dlopen(argv[1], RTLD_NOW);
      return model ? ((int (*)())dlsym(model, "AOTInductorModelContainerRun"))() : 1;
    }"""
    main = compiled(tmp_path / "main.o", source)
    options = static(torch, tmp_path, "--model", model)
    native.torchlink(*options, main, ok=True)
    for linker in ("gold", "lld", "mold", "bfd"):
        native.tool(f"ld.{linker}")
        words = (main, f"@{tmp_path}/link/link.rsp", f"-fuse-ld={linker}")
        native.run("c++", *words, "-o", tmp_path / "app", ok=True)
        # The shared libtorch is within reach, and must stay out.
        result = native.run(tmp_path / "app", model, env={"LD_LIBRARY_PATH": torch / "lib"})
        assert (result.returncode, result.stdout.count("c10 starts")) == (42, 1)
    assert native.run(tmp_path / "app", model).returncode == 42
    other = native.build(tmp_path / "other.so", code.replace("gelu", "other"), *stubs[:1])
    assert "`--keep aoti_torch_cpu_other`" in native.run(tmp_path / "app", other, ok=False).stderr
    link = (*options, "--link", "c++", main, "-o", tmp_path / "other")
    assert "`torchlink pack`" in native.refusal(*link, "-shared")
    assert "link without `-static`" in native.refusal(*link, "-static")


def test_what_would_join_two_libtorches_is_refused(torch, tmp_path):
    plugin, output = compiled(tmp_path / "plugin.o", PLUGIN), tmp_path / "plugin.so"

    def refusal(*words, options=()):
        command = ("c++", "-shared", plugin, *words, "-o", output)
        said = native.refusal(*static(torch, tmp_path, *options, "--link", *command))
        assert not output.exists()
        return said

    user = native.build(tmp_path / "libuser.so", "", "-Wl,--no-as-needed", torch / "lib/libc10.so")
    assert "libuser.so: needs the shared libtorch" in refusal(user)
    native.build(torch / "lib/libtorch_python.so", "void THPVariable_Wrap(void) {}")
    wraps = compiled(
        tmp_path / "wraps.o", 'extern "C" int THPVariable_Wrap(), a = THPVariable_Wrap();'
    )
    assert "must link Python's shared libtorch" in refusal(wraps, "-ltorch_python")
    other = native.build(tmp_path / "other/lib/libtorch_cpu.so", "")
    assert f"--torch {tmp_path}/other" in refusal(other)
    source = "namespace c10::cuda { int count(); } int devices() { return c10::cuda::count(); }"
    assert "uses `c10::cuda::count()`" in refusal(compiled(tmp_path / "gpu.o", source))
    (script := tmp_path / "all.map").write_text("{ global: *; };")
    assert "would export torch's" in refusal(f"-Wl,--version-script={script}")
    assert "names no symbol of your own" in refusal(options=("--export", "c10::deeper"))
    hidden = compiled(tmp_path / "hidden.o", '[[gnu::visibility("hidden")]] void secret() {}')
    assert "names a hidden symbol" in refusal(hidden, options=("--export", "secret"))


def test_a_version_script_that_hides_torch_is_followed(torch, tmp_path):
    (script := tmp_path / "own.map").write_text("{ global: depth; local: *; };")
    (words := tmp_path / "words").write_text(f'-Xlinker "--version-script={script}" -shared')
    command = ("c++", compiled(tmp_path / "a.o", PLUGIN), f"@{words}", "-o", tmp_path / "a.so")
    said = native.torchlink(*static(torch, tmp_path, "--link", *command), ok=True).stdout
    assert exported(tmp_path / "a.so") == {"depth"}
    assert re.search(r"the linked library is .*; needs glibc 2\.", said)


def test_a_link_that_fails_shows_all_that_the_linker_says(torch, tmp_path):
    main = compiled(tmp_path / "main.o", "int one(), two(); int main() { return one() + two(); }")
    result = native.torchlink(*static(torch, tmp_path, "--link", "c++", main, "-o", tmp_path / "a"))
    assert result.returncode == 2
    assert all(text in result.stderr for text in ("one()", "two()", "the link failed"))
    assert "with its `-o FILE`" in native.refusal(*static(torch, tmp_path, "--link", "c++", main))
    command = ("--link", "c++", "main.cpp", "-o", "a")
    assert "compile with `-c`" in native.refusal(*static(torch, tmp_path, *command))
