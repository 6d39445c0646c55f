"""How old a system and a CPU a bundle runs on, and `--glibc`."""

import json
import re
import shlex

import pytest

import torchlink
from tests.support import downloads, native, projects, shipping
from tests.support.shipping import MAIN, link

WAITS = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"
"""`std::condition_variable::wait`, which has the version GLIBCXX_3.4.30."""
RELEASES = "_ZNSt15__exception_ptr13exception_ptr10_M_releaseEv"
"""Its version is CXXABI_1.3.13, of the libstdc++ that brought GLIBCXX_3.4.29."""


def user_of(path, *symbols, flags=()):
    source = "".join(f"void {name}(void), (*use_{name})(void) = {name};" for name in symbols)
    return shipping.library(path, source, "-lstdc++", *flags)


def refusal(target, output, **options):
    with pytest.raises(torchlink.TorchlinkError) as caught:
        torchlink.bundle(target, output, **options)
    assert not output.exists()
    return str(caught.value)


@pytest.fixture
def plugin(tmp_path):
    return user_of(tmp_path / "plugin.so", "getrandom")


@pytest.fixture
def model(tmp_path):
    code = user_of(tmp_path / "code.so", WAITS, "arc4random")
    return shipping.compiled_package(tmp_path / "model.pt2", code, "AVX512 AVX512_VNNI")


@pytest.mark.parametrize("option", ["--model", "--include"])
def test_the_code_in_a_model_counts(plugin, model, tmp_path, option):
    printed = native.torchlink("bundle", plugin, "-o", tmp_path / "out", option, model, ok=True)
    assert printed.stdout.endswith(
        "needs glibc 2.36 or later and a libstdc++ with GLIBCXX_3.4.30; "
        "needs a CPU with AVX512 and AVX512_VNNI\n"
    )
    assert "compiled with -march=native" in printed.stdout
    facts = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (facts["glibc"], facts["glibcxx"]) == ("2.36", "3.4.30")
    assert facts["instruction_sets"] == ["AVX512", "AVX512_VNNI"]
    assert "libstdc++.so.6" in facts["system"]


def test_a_model_for_any_cpu_asks_for_none(plugin, tmp_path):
    model = shipping.compiled_package(
        tmp_path / "m.pt2", plugin, "INVALID_VEC_ISA", "-march=x86-64"
    )
    made = torchlink.bundle(plugin, tmp_path / "out", model=model)
    assert (made.glibc, made.glibcxx, made.instruction_sets) == ("2.25", None, ())
    assert not any("-march" in note for note in made.notes)


def test_a_bare_compiled_model_has_its_cpu_beside_it(plugin, tmp_path):
    model = shipping.library(tmp_path / "m.so", "void AOTInductorModelContainerRun(void) {}")
    (tmp_path / "m_metadata.json").write_text('{"AOTI_CPU_ISA": "AVX2"}')
    assert torchlink.bundle(plugin, tmp_path / "out", model=model).instruction_sets == ("AVX2",)


def test_the_other_series_of_libstdcxx_counts(tmp_path):
    plugin = user_of(tmp_path / "plugin.so", RELEASES)
    assert torchlink.bundle(plugin, tmp_path / "out").glibcxx == "3.4.29"


def test_glibc_names_the_file_the_symbol_and_the_cure(plugin, model, tmp_path):
    out = tmp_path / "out"
    said = native.refusal("bundle", plugin, "-o", out, "--glibc", "2.24")
    assert "`plugin.so` needs GLIBC_2.25 for `getrandom`, and --glibc allows 2.24; build it" in said
    assert "sysroot_linux-64=2.17" in said
    said = refusal(plugin, out, glibc="2.31", model=model)
    assert f"the code in `{model}` needs GLIBC_2.36 for `arc4random`" in said
    assert "compile the model on a system" in said
    assert not torchlink.bundle(plugin, out, glibc="2.25").warnings


def test_glibc_does_not_advise_rebuilding_what_is_not_the_user_s(tmp_path):
    user_of(tmp_path / "torch/lib/libc10.so", "getrandom")
    user_of(tmp_path / "other/libother.so", "arc4random")
    flags = [*link(tmp_path / "torch/lib", "c10"), *link(tmp_path / "other", "other")]
    plugin = shipping.library(tmp_path / "plugin.so", "", "-Wl,--no-as-needed", *flags)
    said = refusal(plugin, tmp_path / "out", glibc="2.17")
    assert said.startswith("`libc10.so` needs GLIBC_2.25")
    assert "too new as well: `libother.so`" in said
    assert "take a torch" in said
    assert "take a build of that library" in refusal(plugin, tmp_path / "out", glibc="2.28")


def test_glibc_covers_what_a_run_opens(tmp_path):
    user_of(tmp_path / "deps/liblate.so", "arc4random")
    source = '#include <dlfcn.h>\nint product(void) { return !dlopen("liblate.so", RTLD_NOW); }'
    program = native.build(tmp_path / "app", source + MAIN, f"-Wl,-rpath,{tmp_path}/deps")
    assert "`liblate.so` needs" in refusal(program, tmp_path / "out", glibc="2.34", run="{}")


def test_glibc_warns_of_a_libstdcxx_that_such_systems_lack(tmp_path):
    plugin = user_of(tmp_path / "plugin.so", WAITS)
    [warning] = torchlink.bundle(plugin, tmp_path / "out", glibc="2.31").warnings
    assert "GLIBCXX_3.4.30 for `std::condition_variable::wait(" in warning
    assert "glibc 2.31 may have a libstdc++ that ends at 3.4.28 (manylinux_2_31)" in warning
    assert not torchlink.bundle(plugin, tmp_path / "out", glibc="2.35").warnings


@pytest.mark.parametrize("text", ["", "2", "new", "2.x", "3.4.25"])
def test_glibc_takes_a_version(plugin, tmp_path, text):
    assert "not a version of glibc" in refusal(plugin, tmp_path / "out", glibc=text)


@pytest.mark.big
def test_the_older_loader_agrees_and_the_cure_works(tmp_path):
    flags = link(native.TORCH / "lib", "torch_cpu")
    program = native.build(tmp_path / "app", shipping.APP, *flags)
    said = refusal(program, tmp_path / "out", glibc="2.28")
    packages = shlex.split(re.search(r"`conda create -n old -c conda-forge (.*)`", said)[1])
    prefix = downloads.conda("glibc-2.28", *packages)
    old = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"

    def on_the_old_system(made):
        search = f"{old}:{prefix}/lib"
        return native.run(old / "ld-linux-x86-64.so.2", "--library-path", search, made.target)

    failure = on_the_old_system(torchlink.bundle(program, tmp_path / "out")).stderr
    assert re.search(r"GLIBC_2\.\d+", said)[0] in failure
    compiler = prefix / "bin/x86_64-conda-linux-gnu-gcc"
    native.build(program, shipping.APP, *flags, compiler=compiler)
    cured = torchlink.bundle(program, tmp_path / "out", glibc="2.28")
    assert on_the_old_system(cured).stdout == "256\n"


@pytest.mark.parametrize("release", ["2.12.0", "2.13.0"])
def test_the_advice_on_march_suits_the_torch(tmp_path, release):
    torch = projects.shared_mock(tmp_path / "torch")
    (torch / "build-version").write_text(release)
    plugin = shipping.library(tmp_path / "plugin.so", "")

    def advice(flags):
        model = shipping.compiled_package(tmp_path / "m.pt2", plugin, "AVX2", flags)
        command = ("bundle", plugin, "-o", tmp_path / "out", "--torch", torch, "--model", model)
        lines = native.torchlink(*command, ok=True).stdout.splitlines()
        return "".join(line for line in lines if "-march=native" in line)

    said = advice("-march=native")
    assert ("cpp.march" in said) == (release == "2.13.0")
    if release == "2.12.0":
        script = said.partition("after: ")[2] + ' && "$CXX" -march=native -dM -E -xc++ /dev/null'
        macros = native.run("sh", "-c", script, cwd=tmp_path, ok=True).stdout
        assert "__AVX2__" in macros
        assert not any(name in macros for name in ("__AVX512F__", "__AES__"))
        assert not advice("g++-x86-64-v3 -march=native")
