"""`torchlink static` on a real library of operators, judged by real links and the dispatcher."""

import shutil
import zipfile

import pytest

from tests.support import llvm, native, operator_library
from tests.support.operator_library import GROUPS, OPERATORS, archive

TENTH = [name for name in OPERATORS if name[6:9] in ("g03", "g17")]


def options_for(operators):
    return [word for name in operators for word in ("--op", name)]


@pytest.fixture(scope="module")
def built():
    return operator_library.library()


def link(output, built, *inputs, **settings):
    native.run("c++", built / "main.o", *inputs, "-o", output, ok=True, **settings)
    return output


def link_whole(output, built):
    library = ["-Wl,--whole-archive", built / "libops.a", "-Wl,--no-whole-archive"]
    return link(output, built, *library, *native.torch_flags())


@pytest.fixture(scope="module")
def whole(built, tmp_path_factory):
    return link_whole(tmp_path_factory.mktemp("whole") / "app", built)


def kept(folder):
    lines = (folder / "members.txt").read_text().splitlines()
    return [line[line.index("(") + 1 : line.index(")")] for line in lines if line[:4] == "kept"]


def test_a_plain_link_fails_check_says_so_and_its_cure_works(built, whole, tmp_path):
    plain = link(tmp_path / "plain", built, built / "libops.a", *native.torch_flags())
    assert "Could not find schema for demo::g03_0" in native.run(plain, *TENTH, ok=False).stdout
    (finding,) = native.findings(plain, built / "libops.a")
    assert (finding["code"], finding["severity"]) == ("static-registration-dropped", "error")

    native.torchlink(*finding["fixes"][0]["command"][1:], cwd=tmp_path, ok=True)
    cured = link(tmp_path / "cured", built, "@torch-link/link.rsp", cwd=tmp_path)
    assert native.run(cured, *OPERATORS, ok=True).stdout == native.run(whole, *OPERATORS).stdout
    assert not {"unused.o"} & set(kept(tmp_path / "torch-link"))
    native.run("strip", cured, ok=True)
    assert native.codes(cured, built / "libops.a") == []
    assert native.codes(whole, built / "libops.a") == []


def test_an_archive_alone_gets_a_warning_only_if_it_registers(built, tmp_path):
    (finding,) = native.findings(built / "libops.a")
    assert (finding["code"], finding["severity"]) == ("static-registration-dropped", "warning")
    assert native.codes(archive(tmp_path / "plain.a", built / "unused.o")) == []


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_tenth_of_the_operators_gives_the_same_results(linker, built, whole, tmp_path):
    choice = f"-fuse-ld={linker}"
    native.tool(f"ld.{linker}")
    odd = tmp_path / "a b" / 'it\'s $(x) "q"'
    odd.mkdir(parents=True)
    shutil.copy(built / "libops.a", odd)
    before = (odd / "libops.a").read_bytes()
    said = native.torchlink(
        "static", "libops.a", *options_for(TENTH), "-o", "out", cwd=odd, ok=True
    )
    assert "(base.o) registers `demo::base`, which libops.a(kernels.o #4) calls" in said.stdout
    assert kept(odd / "out") == [
        "schemas.o", "kernels.o #4", "kernels.o #18", "base.o", "offset.o", "fallback.o", "class.o"
    ]  # fmt: skip
    assert "whole-archive" not in (odd / "out/link.rsp").read_text()
    assert (odd / "libops.a").read_bytes() == before

    app = link(tmp_path / "app", built, choice, f"@{odd}/out/link.rsp", cwd="/")
    assert native.run(app, *TENTH, ok=True).stdout == native.run(whole, *TENTH, ok=True).stdout
    assert native.run(app, "demo::g04_0").returncode == 1
    assert app.stat().st_size <= whole.stat().st_size / 4
    assert native.codes(app, built / "libops.a") == []


def test_check_sees_an_operator_that_the_program_names_and_lacks(built, tmp_path):
    native.torchlink("static", built / "libops.a", "--op", "demo::g03_0", "-o", tmp_path / "out")
    names = 'const char* names[] = {"demo::g03_0", "demo::g09_2"};'
    more = native.build(tmp_path / "more.o", names, "-c")
    app = link(tmp_path / "app", built, more, f"@{tmp_path}/out/link.rsp", "-Wl,-u,names")
    (finding,) = native.findings(app, built / "libops.a")
    assert finding["confidence"] == "certain"
    assert finding["evidence"][0].startswith("libops.a(kernels.o #10) registers `demo::g09_2`")


def model_of(path, *operators):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("model/constants.pkl", "")
        calls = (f"ops.{operator.replace('::', '.')}(x)\n" for operator in operators)
        file.writestr("model/code/model.py", "".join(calls))
    return path


def test_check_counts_only_the_members_that_a_model_needs(built, tmp_path):
    library = built / "libops.a"
    plain = link(tmp_path / "plain", built, library, *native.torch_flags())
    model = ("--model", model_of(tmp_path / "model.pt", "demo::g03_0"))
    for targets in ([plain, library], [library]):
        (finding,) = native.findings(*targets, *model)
        assert " 5 registering members" in finding["message"]
    model_of(model[1], "aten::relu")
    native.torchlink("check", plain, library, *model, ok=True)
    model_of(model[1], "demo::absent")
    assert native.codes(plain, library, *model)[0] == "missing-custom-op"
    model_of(model[1], "demo::g03_0", "other::absent")
    dropped, absent = native.findings(plain, library, *model)
    assert (dropped["code"], absent["code"]) == ("static-registration-dropped", "missing-custom-op")
    assert "other::absent" in absent["message"]
    assert "demo::" not in absent["message"]


def test_the_cure_for_a_model_keeps_the_programs_own_operators(built, tmp_path):
    more = [native.build(tmp_path / "more.o", 'char name[] = "demo::g09_2";', "-c"), "-Wl,-u,name"]
    link(tmp_path / "app", built, *more, built / "libops.a", *native.torch_flags())
    model_of(tmp_path / "-model.pt", "demo::g03_0")
    targets = ("app", built / "libops.a", "--model=-model.pt")
    (finding,) = native.findings(*targets, cwd=tmp_path)
    native.run(*finding["fixes"][0]["command"], cwd=tmp_path, ok=True)
    link(tmp_path / "app", built, *more, f"@{tmp_path}/torch-link/link.rsp")
    native.run(tmp_path / "app", "demo::g03_0", "demo::g09_2", ok=True)
    assert native.codes(*targets, cwd=tmp_path) == []


def test_two_lists_and_the_parent_of_a_linked_folder(built, tmp_path):
    (tmp_path / "link").symlink_to(built / "g00")
    for name, operator in (("a", "demo::g01_0"), ("b", "demo::g02_0")):
        (tmp_path / name).write_text(operator)
    options = ("link/../libops.a", "--ops", "a", "--ops", "b", "-o", "out")
    native.torchlink("static", *options, cwd=tmp_path, ok=True)
    app = link(tmp_path / "app", built, f"@{tmp_path}/out/link.rsp")
    native.run(app, "demo::g01_0", "demo::g02_0", ok=True)


def test_the_cmake_target_links(built, whole, tmp_path):
    cmake = native.tool("cmake")
    native.torchlink("static", built / "libops.a", *options_for(TENTH), "-o", tmp_path / "a b")
    (tmp_path / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.18)
project(app CXX)
include("a b/static.cmake")
add_executable(app "{built}/main.o")
set_target_properties(app PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(app PRIVATE torchlink::static)
""")
    native.run(cmake, "-S", tmp_path, "-B", tmp_path / "build", ok=True)
    native.run(cmake, "--build", tmp_path / "build", ok=True)
    results = native.run(tmp_path / "build/app", *TENTH, ok=True).stdout
    assert results == native.run(whole, *TENTH).stdout


@pytest.mark.parametrize("form", ["thin", "nested", "stripped", "no index"])
def test_other_forms_of_archive(form, built, whole, tmp_path):
    names = ("schemas", "base", "offset", "fallback", "class")
    objects = [*(built / f"{name}.o" for name in names), *(built / g / "kernels.o" for g in GROUPS)]
    options = {"thin": "qcsT", "no index": "qcS"}.get(form, "qcs")
    library = archive(tmp_path / "libops.a", *objects, options=options)
    if form == "nested":
        library = archive(tmp_path / "libouter.a", library, options="qcsT")
    if form == "stripped":
        native.run(llvm.tool("llvm-strip"), "--strip-unneeded", library, ok=True)
    (tmp_path / "ops").write_text("# wanted\r\n- demo::g03_4\r\n", encoding="utf-16")
    native.torchlink("static", library, "--ops", tmp_path / "ops", "-o", tmp_path / "out", ok=True)
    app = link(tmp_path / "app", built, f"@{tmp_path}/out/link.rsp")
    assert native.run(app, "demo::g03_4").stdout == native.run(whole, "demo::g03_4").stdout
    # Without local symbols, a name that is called cannot be told from one that is registered.
    assert len(kept(tmp_path / "out")) == (25 if form == "stripped" else 6)


@pytest.mark.big
@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("c++", ["-O0"]), ("c++", ["-O3", "-ffunction-sections", "-fPIC"]), ("clang++", ["-O2"])],
)
def test_other_compilers_and_levels(compiler, flags, tmp_path):
    built = operator_library.library(*flags, compiler=native.tool(compiler))
    native.torchlink("static", built / "libops.a", *options_for(TENTH), "-o", tmp_path / "out")
    assert len(kept(tmp_path / "out")) == 7
    app = link(tmp_path / "app", built, f"@{tmp_path}/out/link.rsp")
    whole = link_whole(tmp_path / "whole", built)
    assert native.run(app, *TENTH, ok=True).stdout == native.run(whole, *TENTH).stdout


def test_a_static_install_supplies_its_own_archives(built, tmp_path):
    library = tmp_path / "libtorch/lib"
    library.mkdir(parents=True)
    shutil.copy(built / "libops.a", library / "libtorch_cpu.a")
    archive(library / "libc10.a", built / "unused.o")
    options = ["--torch", library.parent, "--op", "demo::g03_4", "-o", tmp_path / "out"]
    native.torchlink("static", *options, ok=True)
    words = (tmp_path / "out/link.rsp").read_text().split()
    assert {f"{library}/libtorch_cpu.a", f"{library}/libc10.a", "-ldl"} <= set(words)
    app = link(tmp_path / "app", built, f"@{tmp_path}/out/link.rsp", *native.torch_flags())
    assert native.run(app, "demo::g03_4", ok=True).stdout.startswith("demo::g03_4 2017")


def test_names_that_the_optimiser_cut_up_are_read_right(tmp_path):
    source = """#include <torch/library.h>
    static int64_t same(int64_t x) { return x; }
    TORCH_LIBRARY(my, m) {
      m.def("inc(int x) -> int", same);
      m.def("twice", [](int64_t x) { return 2 * x; });
    }"""
    flags = ["-c", "-O2", *native.torch_flags(libraries=(), rpath=False)]
    member = native.build(tmp_path / "my.o", source, *flags, language="c++")
    (finding,) = native.findings(archive(tmp_path / "libmy.a", member))
    assert finding["evidence"][0].endswith("registers `my::inc` and `my::twice`")


def test_unknown_operators_get_the_nearest_names(built, tmp_path):
    def refusal(name):
        return native.refusal("static", built / "libops.a", "--op", name, "-o", tmp_path / "out")

    assert "did you mean `demo::base`" in refusal("demo::bsae")
    assert "did you mean `demo::base`" in refusal("dmeo::base")
    assert "did you mean `demo::base`" in refusal("demo::base.out")
    assert "`aten::mul`" in refusal("aten::mull")
    assert "is not an operator's name" in refusal("a::b; rm")
    assert not (tmp_path / "out").exists()
    native.torchlink(
        "static", built / "libops.a", "--op", "aten::mul", "-o", tmp_path / "out", ok=True
    )


def test_bad_archives_get_one_line(built, tmp_path):
    def refusal(*arguments):
        return native.refusal("static", *arguments, "-o", tmp_path / "out")

    assert "is a shared library, not a static" in refusal(native.TORCH / "lib/libc10.so")
    assert "is an object file, not a static" in refusal(built / "main.o")
    assert "is shared, not static: name your archives" in refusal()
    (tmp_path / "cut.a").write_bytes((built / "libops.a").read_bytes()[:-999])
    assert "truncated or damaged archive" in refusal(tmp_path / "cut.a")
    gone = shutil.copy(built / "unused.o", tmp_path / "gone.o")
    thin = archive(tmp_path / "thin.a", gone, options="qcsT")
    gone.unlink()
    assert "thin archive, and its member cannot be read" in refusal(thin)
    for compiler in ("cc", native.tool("clang")):
        code = native.build(tmp_path / "lto.o", "int f;", "-c", "-flto", compiler=compiler)
        (tmp_path / "lto.a").unlink(missing_ok=True)
        assert "`lto.o` holds LTO bitcode" in refusal(archive(tmp_path / "lto.a", code))
    assert not list(tmp_path.glob("*out*")) + list(tmp_path.glob(".torchlink*"))


@pytest.mark.parametrize("mine", ["mine.txt", "objects/main.o"])
def test_only_its_own_output_is_replaced(built, tmp_path, mine):
    for _ in range(2):
        native.torchlink("static", built / "libops.a", "-o", tmp_path / "out", ok=True)
    (tmp_path / "out" / mine).touch()
    assert f"would lose `{mine}`" in native.refusal(
        "static", built / "libops.a", "-o", tmp_path / "out"
    )


def test_a_torchgen_of_another_release_is_refused(built, tmp_path):
    def refusal():
        options = ["--torchgen", tmp_path / "site", "-o", tmp_path / "out"]
        return native.refusal("static", built / "libops.a", *options)

    assert "no such folder" in refusal()
    package = tmp_path / "site/torchgen"
    shutil.copytree(native.TORCH.parent / "torchgen/packaged/ATen", package / "packaged/ATen")
    (package / "gen.py").touch()
    options = ["--torchgen", package, "-o", tmp_path / "same"]
    native.torchlink("static", built / "libops.a", *options, ok=True)
    with (package / "packaged/ATen/native/native_functions.yaml").open("a") as file:
        file.write("\n- func: later(Tensor self) -> Tensor\n")
    assert "of another release" in refusal()
    (tmp_path / "site/torch-2.5.1.dist-info").mkdir()
    assert "is the `torchgen` of torch 2.5.1" in refusal()
