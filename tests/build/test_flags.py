import dataclasses
import shutil
import sys

import pytest

import torchlink
from tests.support import native, projects, sites
from tests.support.projects import PROGRAM, flags, needed

AWKWARD = [
    "a b",
    'it\'s "so"',
    "$(touch x) `touch x`",
    "a;b#c",
    "a,b",
    "back\\slash",
    "a\nb\x1b[31m",
]


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    return projects.shared_mock(tmp_path_factory.mktemp("libtorch"))


def shell(line, folder, **settings):
    return native.run("bash", "-ec", line, cwd=folder, ok=True, **settings).stdout


def test_one_line_builds_against_the_real_torch(tmp_path):
    (tmp_path / "main.cpp").write_text("""
        #include <ATen/Version.h>
        #include <cstdio>
        int main() { std::puts(at::show_config().c_str()); }""")
    assert "PyTorch built with" in shell("c++ main.cpp $(torchlink flags) && ./a.out", tmp_path)


def test_an_extension_gets_python_s_headers_and_torch_python():
    words = flags("--for", "extension")
    assert {f"-I{native.PYTHON_INCLUDE}", "-ltorch_python", "-shared", "-fPIC"} <= set(words)
    assert "-ltorch_python" not in flags("--for", "plugin")


def test_the_torch_is_the_active_environment_s(tmp_path):
    site = sites.Site(tmp_path / "env")
    assert f"-L{site.path}/torch/lib" in flags(env={"VIRTUAL_ENV": site.prefix})


def test_neither_torch_nor_another_package_is_imported():
    code = """if True:
        import sys
        before = set(sys.modules)
        import torchlink
        torchlink.flags("extension", format="cmake")
        new = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(new - sys.stdlib_module_names)"""
    assert native.python(code, ok=True).stdout == "{'torchlink'}\n"


def test_the_function_gives_what_the_command_prints(cuda):
    result = torchlink.flags("plugin", torch=cuda, device="cpu")
    arguments = ("--for", "plugin", "--torch", cuda, "--device", "cpu")
    assert list(result.cflags) == flags(*arguments, "--cflags")
    assert list(result.libs) == flags(*arguments, "--libs")
    assert result.text + "\n" == native.torchlink("flags", *arguments).stdout
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.text = ""
    for wrong in ({"kind": "library"}, {"device": "tpu"}, {"format": "make"}):
        with pytest.raises(torchlink.TorchlinkError, match="choose"):
            torchlink.flags(**wrong)


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_the_cuda_library_stays_and_no_linker_state_leaks(cuda, tmp_path, linker):
    native.tool(f"ld.{linker}")
    unused = native.build(tmp_path / "libunused.so", "int unused;")
    options = (f"-fuse-ld={linker}", f"-Wl,-rpath,{cuda}/lib")
    plain = (*flags("--torch", cuda, "--cflags"), f"-L{cuda}/lib", "-ltorch_cuda", "-lc10")
    app = native.build(
        tmp_path / "app", PROGRAM, *options, "-Wl,--as-needed", *plain, language="c++"
    )
    assert native.run(app).stdout == "0\n"
    for state, keeps_unused in (("--as-needed", False), ("--no-as-needed", True)):
        words = (*options, f"-Wl,{state}", *flags("--torch", cuda), unused)
        native.build(app, PROGRAM, *words, language="c++")
        assert native.run(app).stdout == "2\n"
        assert (str(unused) in needed(app)) == keeps_unused


@pytest.mark.parametrize(
    ("line", "backends"),
    [
        ("c++ -c main.cpp $(F --cflags) && c++ main.o $(F --libs)", 2),
        ("c++ $(F) main.cpp", 2),
        ("clang++ -Werror main.cpp $(F)", 2),
        ("c++ main.cpp $(F --device cpu)", 1),
    ],
)
def test_ways_to_write_the_line(cuda, tmp_path, line, backends):
    native.tool(line.split()[0])
    shutil.copytree(cuda, tmp_path / "josé")
    (tmp_path / "main.cpp").write_text(PROGRAM)
    line = line.replace("$(F", "$(torchlink flags --torch josé")
    assert shell(f"{line} && ./a.out", tmp_path) == f"{backends}\n"


@pytest.mark.parametrize("name", AWKWARD)
def test_a_path_stays_text(cuda, tmp_path, name):
    root = shutil.copytree(cuda, tmp_path / name)
    (tmp_path / "main.cpp").write_text(PROGRAM)
    lines = ['eval "c++ main.cpp $(torchlink flags --torch "$T")"']
    if name.isprintable():
        lines.append('torchlink flags --torch "$T" > torch.rsp && c++ main.cpp @torch.rsp')
    for line in lines:
        assert shell(f"{line} && ./a.out && rm a.out", tmp_path, env={"T": root}) == "2\n"
    assert native.torchlink("flags", "--torch", root).stdout[:-1].isprintable()
    assert not (tmp_path / "x").exists()
    if "$" in name or "," in name or not name.isprintable():
        assert "cannot carry" in native.refusal("flags", "--torch", root, "--format", "pkg-config")
    else:
        words = [*projects.pkg_config(tmp_path, "--cflags", "--torch", root)]
        words += projects.pkg_config(tmp_path, "--libs", "--torch", root)
        app = native.build(tmp_path / "app", PROGRAM, *words, language="c++")
        assert native.run(app).stdout == "2\n"


def test_a_static_install_is_linked_whole(tmp_path):
    root = projects.static_mock(tmp_path / "static torch")
    archives = (root / f"lib/lib{name}.a" for name in ("torch_cpu", "c10", "asmjit"))
    plain = (*flags("--torch", root, "--cflags"), *archives)
    app = native.build(tmp_path / "app", PROGRAM, *plain, language="c++")
    assert native.run(app).stdout == "0\n"
    native.build(app, PROGRAM, *flags("--torch", root), language="c++")
    assert native.run(app).stdout == "1\n"
    linking = projects.pkg_config(tmp_path, "--libs", "--torch", root)
    assert linking == flags("--torch", root, "--libs")
    assert "`torchlink static`" in native.torchlink("flags", "--torch", root).stderr
    assert "-fopenmp" not in flags("--torch", root)
    (root / "include/ATen/Config.h").write_text("#define AT_PARALLEL_OPENMP 1\n")
    assert "-fopenmp" in flags("--torch", root)


def test_refusals(cuda, tmp_path):
    cpu = shutil.copytree(cuda, tmp_path / "cpu", ignore=shutil.ignore_patterns("*cuda*"))
    bare = shutil.copytree(cuda / "lib", tmp_path / "bare/lib")
    colon = shutil.copytree(cuda, tmp_path / "a:b")
    native.run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "empty", ok=True)
    assert "without CUDA" in native.refusal("flags", "--torch", cpu, "--device", "cuda")
    assert "Python package" in native.refusal("flags", "--torch", cpu, "--for", "extension")
    assert "no headers" in native.refusal("flags", "--torch", bare)
    assert "-lc10" in flags("--torch", bare, "--libs")
    assert "colon" in native.refusal("flags", "--torch", colon)
    assert "has both" in native.refusal("flags", "--libs", "--format", "cmake")
    assert "no torch found" in native.refusal("flags", env={"VIRTUAL_ENV": tmp_path / "empty"})


def test_a_program_gets_the_macros_of_torch_s_own_cmake_target():
    targets = (native.TORCH / "share/cmake/Caffe2/Caffe2Targets.cmake").read_text()
    given = [word[2:] for word in flags() if word.startswith("-DUSE_")]
    assert "USE_C10D_GLOO" in given
    assert f'INTERFACE_COMPILE_DEFINITIONS "{";".join(given)}"' in targets
