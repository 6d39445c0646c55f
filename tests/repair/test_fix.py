"""Each cure is pasted from `check`, and the real loader then judges the file."""

import os
import shutil
import stat

import pytest

from tests.support import downloads, native, shipping, sites
from tests.support.shipping import link
from torchlink.formats.files import read_binary

LIB = native.TORCH / "lib"
CAST = "_ZN8pybind116detail11type_casterIN2at6TensorEvE4loadENS_6handleEb"
OLD_STRING = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"


def paste(code, *arguments, **settings):
    """Run the repair that `check` prints. Afterwards that cause is gone, and nothing is left."""
    (finding,) = [f for f in native.findings(*arguments, **settings) if f["code"] == code]
    commands = [fix["command"] or [] for fix in finding["fixes"]]
    (command,) = [c for c in commands if c[:2] == ["torchlink", "fix"]]
    result = native.run(*command, ok=True, **settings)
    assert code not in native.codes(*arguments, **settings)
    assert "nothing to fix" in native.run(*command, ok=True, **settings).stdout
    return result.stdout


def call(plugin, before="", after="", **settings):
    code = f"import ctypes\n{before}\nprint(ctypes.CDLL({str(plugin)!r}).product())\n{after}"
    return native.python(code, **settings)


@pytest.fixture
def app(tmp_path):
    """It lacks a run path to `lib/libtoy.so`."""
    program = shipping.toy_app(tmp_path, rpath=False)
    (tmp_path / "deps").rename(tmp_path / "lib")
    return program


def test_missing_libtorch_python(tmp_path):
    source = f"void {CAST}(void); void (*use)(void) = {CAST};"
    module = sites.extension(tmp_path / "demo.so", source, *link(LIB, "torch_cpu"))
    assert CAST in native.python("import torch, demo", cwd=tmp_path, ok=False).stderr
    assert "`import torch` must still come first" in paste("missing-libtorch-python", module)
    native.python("import torch, demo", cwd=tmp_path, ok=True)


def test_missing_link_library(tmp_path):
    plugin = native.build(tmp_path / "plugin.so", shipping.PLUGIN)
    assert "undefined symbol" in call(plugin, ok=False).stderr
    assert "link libtorch_cpu.so" in paste("missing-link-library", plugin)
    assert call(plugin).stdout == "256\n"


def test_torch_not_found(tmp_path):
    flags = link(LIB, "torch_cpu", rpath=False)
    program = native.build(tmp_path / "my app $(x);'" / "app", shipping.APP, *flags)
    native.run(program, ok=False)
    paste("library-not-found", program)
    assert shipping.without_variables(program) == "256\n"


def test_a_neighbour_gets_a_relative_run_path(app, tmp_path):
    paste("library-not-found", app)
    assert read_binary(str(app)).run_paths == ("$ORIGIN/lib",)
    assert shipping.without_variables(app) == "7\n"


def test_the_need_of_a_dependency_whose_runpath_hides_the_targets(tmp_path):
    shipping.library(tmp_path / "lib/libdeep.so", "int deep(void) { return 5; }")
    flags = [*link(tmp_path / "lib", "deep", rpath=False), "-Wl,--enable-new-dtags,-rpath,/nowhere"]
    source = "int deep(void); int toy(void) { return deep(); }"
    middle = shipping.library(tmp_path / "deps/libtoy.so", source, *flags)
    program = native.build(
        tmp_path / "app", shipping.CALLS_TOY + shipping.MAIN, *link(middle.parent, "toy")
    )
    native.run(program, ok=False)
    native.torchlink("fix", program, ok=True)
    assert shipping.without_variables(program) == "5\n"


@pytest.mark.parametrize("name", ["plugin.so", "libtorch/lib/libc10.so"])
def test_executable_stack(tmp_path, name):
    source = "int product(void) { return 1; }"
    plugin = native.build(tmp_path / name, source, "-Wl,-z,execstack")
    stack = "print(*(l.split()[1] for l in open('/proc/self/maps') if '[stack]' in l))"
    assert call(plugin, after=stack).stdout != "1\nrw-p\n"
    if name == "plugin.so":
        paste("executable-stack", plugin)
    else:  # `check` reports torch's own files only where glibc refuses them
        native.torchlink("fix", plugin, ok=True)
    assert call(plugin, after=stack).stdout == "1\nrw-p\n"


def test_a_file_that_says_nothing_of_its_stack(tmp_path):
    plugin = native.build(
        tmp_path / "plugin.so", ".data", "-nostdlib", language="assembler", compiler="cc"
    )
    assert "GNU_STACK" not in native.run("readelf", "-lW", plugin).stdout
    paste("executable-stack", plugin)
    code = f"import ctypes; ctypes.CDLL('{plugin}'); print(open('/proc/self/maps').read())"
    (stack,) = [line for line in native.python(code).stdout.splitlines() if "[stack]" in line]
    assert "rw-p" in stack


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    folder = shipping.second_torch(tmp_path_factory.mktemp("second"))
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("how", ["run path", "absolute name"])
def test_a_second_torch_is_left(tmp_path, second, how):
    plugin = native.build(tmp_path / "plugin.so", shipping.PLUGIN, *link(second, "torch_cpu"))
    mapped = "print({l.split()[-1] for l in open('/proc/self/maps') if 'libtorch_cpu' in l})"
    if how == "absolute name":
        path = second / "libtorch_cpu.so"
        native.run("patchelf", "--replace-needed", path.name, path, plugin, ok=True)
        paste("duplicate-libtorch", plugin, "--after", "torch")
    else:
        assert str(second) in call(plugin, after=mapped).stdout
        assert f"remove the run path {second}" in native.torchlink("fix", plugin, ok=True).stdout
    assert call(plugin, after=mapped).stdout == f"256\n{{'{LIB.resolve()}/libtorch_cpu.so'}}\n"


def test_a_program_keeps_its_own_torch_unless_told(tmp_path, second):
    program = native.build(tmp_path / "app", shipping.APP, *link(second, "torch_cpu"))
    assert "nothing to fix" in native.torchlink("fix", program, ok=True).stdout
    native.torchlink("fix", program, "--torch", native.TORCH, ok=True)
    assert str(second) not in native.run("ldd", program).stdout
    assert shipping.without_variables(program) == "256\n"


def test_an_abi_mismatch_is_named_and_left(tmp_path):
    source = f"void {OLD_STRING}(void); void (*use)(void) = {OLD_STRING};"
    plugin = native.build(tmp_path / "p.so", shipping.PLUGIN + source, *link(LIB, "torch_cpu"))
    before = shipping.contents(tmp_path)
    result = native.torchlink("fix", plugin)
    assert result.returncode == 1
    assert "cxx11-abi-mismatch" in result.stdout
    assert "cannot be repaired" in result.stdout
    assert shipping.contents(tmp_path) == before


def test_an_edit_that_would_break_the_file_is_not_made(tmp_path):
    symbol = "_ZN3c1011only_in_oldEv"
    shipping.library(tmp_path / "old/libc10.so", f"int {symbol}(void) {{ return 3; }}")
    source = f"int {symbol}(void); int product(void) {{ return {symbol}(); }}"
    program = native.build(tmp_path / "app", source + shipping.MAIN, *link(tmp_path / "old", "c10"))
    before = shipping.contents(tmp_path)
    result = native.torchlink("fix", program, "--torch", native.TORCH)
    assert result.returncode == 1
    assert "left as it is" in result.stdout
    assert "unfinished" not in result.stdout
    assert shipping.contents(tmp_path) == before


def test_a_plugin_that_fits_only_its_own_torch_keeps_it(tmp_path):
    symbol = "_ZN3c1011only_in_oldEv"
    shipping.library(tmp_path / "old/libc10.so", f"int {symbol}(void) {{ return 3; }}")
    source = f"int {symbol}(void); int product(void) {{ return {symbol}(); }}"
    flags = [*link(tmp_path / "old", "c10"), "-Wl,-z,execstack"]
    plugin = native.build(tmp_path / "plugin.so", source, *flags)
    assert "clear the executable stack" in native.torchlink("fix", plugin, ok=True).stdout
    assert call(plugin).stdout == "3\n"
    assert native.torchlink("fix", plugin).returncode == 1


def test_mode_hard_links_and_backups_are_kept(app, tmp_path):
    original = app.read_bytes()
    app.chmod(0o551)
    os.link(app, tmp_path / "cache")
    (tmp_path / "app.orig").write_text("from an earlier build")
    native.torchlink("fix", app, ok=True)
    assert stat.S_IMODE(app.stat().st_mode) == 0o551
    assert (tmp_path / "cache").read_bytes() == original != app.read_bytes()
    assert (tmp_path / "app.orig").read_text() == "from an earlier build"
    assert (tmp_path / "app.orig.1").read_bytes() == original
    fixed = shipping.contents(tmp_path)
    native.torchlink("fix", app, ok=True)
    assert shipping.contents(tmp_path) == fixed


def test_a_symbolic_link_stays_one(app, tmp_path):
    (tmp_path / "alias").symlink_to("app")
    native.torchlink("fix", tmp_path / "alias", ok=True)
    assert (tmp_path / "alias").is_symlink()
    assert shipping.without_variables(tmp_path / "alias") == "7\n"


@pytest.mark.parametrize("run_path", [[], ["-Wl,-rpath,$ORIGIN/../lib"]])
def test_a_library_behind_a_link_in_another_folder(tmp_path, run_path):
    shipping.library(tmp_path / "lib/libtoy.so", "int toy(void) { return 7; }")
    flags = [*link(tmp_path / "lib", "toy", rpath=False), *run_path]
    plugin = native.build(tmp_path / "build/plugin.so", shipping.CALLS_TOY, *flags)
    alias = tmp_path / "plugin.so"
    alias.symlink_to("build/plugin.so")
    call(alias, ok=False)
    paste("library-not-found", alias)
    assert alias.is_symlink()
    assert (tmp_path / "build/plugin.so.orig").exists()
    assert call(alias).stdout == call(plugin).stdout == "7\n"


def test_a_library_that_finds_its_neighbours_only_through_a_link(tmp_path):
    shipping.library(tmp_path / "farm/libtoy.so", "int toy(void) { return 7; }")
    flags = [*link(tmp_path / "farm", "toy", rpath=False), "-Wl,-rpath,$ORIGIN"]
    alias = tmp_path / "farm/plugin.so"
    alias.symlink_to(native.build(tmp_path / "store/plugin.so", shipping.CALLS_TOY, *flags))
    assert "nothing to fix" in native.torchlink("fix", alias, ok=True).stdout
    native.build(tmp_path / "store/plugin.so", shipping.CALLS_TOY, *flags, "-Wl,-z,execstack")
    paste("executable-stack", alias)
    assert call(alias).stdout == "7\n"


def test_an_output_that_is_no_file_stays(app, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    before = shipping.contents(tmp_path)
    assert "name the file to write" in native.refusal("fix", app, "-o", tmp_path / "pipe")
    assert "is a folder" in native.refusal("fix", app, "-o", f"{tmp_path}/new/")
    assert "the path is empty" in native.refusal("fix", app, "-o", "")
    assert shipping.contents(tmp_path) == before


def test_dry_run_and_output_leave_the_target(app, tmp_path):
    before = shipping.contents(tmp_path)
    assert "would fix" in native.torchlink("fix", app, "--dry-run", ok=True).stdout
    native.torchlink("fix", app, "--dry-run", "-o", tmp_path / "new/app", ok=True)
    assert shipping.contents(tmp_path) == before
    native.torchlink("fix", app, "-o", tmp_path / "new/app", ok=True)
    assert shipping.contents(tmp_path).keys() - before.keys() == {"new/app"}
    assert shipping.without_variables(tmp_path / "new/app") == "7\n"


def test_a_dry_run_names_the_steps_of_the_real_one(app, tmp_path):
    command = ("fix", app, "-o", tmp_path / "new/deep/app")
    planned = native.torchlink(*command, "--dry-run", ok=True).stdout.splitlines()
    assert not (tmp_path / "new").exists()
    assert planned[1] == native.torchlink(*command, ok=True).stdout.splitlines()[1]


def test_a_dry_run_needs_no_right_to_write(app, tmp_path):
    as_user = ["--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    tmp_path.chmod(0o555)
    try:
        result = native.run(native.tool("setpriv"), *as_user, "torchlink", "fix", app, "--dry-run")
    finally:
        tmp_path.chmod(0o755)
    assert result.returncode == 0, result.stderr
    assert "add the run path $ORIGIN/lib" in result.stdout


def test_it_says_truly_whether_the_output_was_written(app, tmp_path):
    out = tmp_path / "out"
    (tmp_path / "lib").rename(tmp_path / "hidden")
    assert f"{out} is not written" in native.torchlink("fix", app, "-o", out, ok=False).stdout
    assert not out.exists()
    (tmp_path / "hidden").rename(tmp_path / "lib")
    native.torchlink("fix", app, ok=True)
    assert "copied" not in native.torchlink("fix", app, "-o", app, ok=True).stdout


def test_the_parent_of_a_linked_folder(app, tmp_path):
    (tmp_path / "far/away").mkdir(parents=True)
    (tmp_path / "link").symlink_to("far/away")
    native.torchlink("fix", app, "-o", tmp_path / "link/../copy", ok=True)
    assert shipping.without_variables(tmp_path / "far/copy") == "7\n"
    plugin = native.build(tmp_path / "far/plugin.so", shipping.PLUGIN)
    native.torchlink("fix", tmp_path / "link/../plugin.so", ok=True)
    assert call(plugin).stdout == "256\n"


def test_a_library_that_its_process_refuses(tmp_path):
    cross = native.tool("aarch64-linux-gnu-gcc")
    module = native.build(tmp_path / "package/other.so", "int x;", compiler=cross)
    (module.parent / "__init__.py").touch()
    result = native.torchlink("fix", module)
    assert result.returncode == 1
    assert "wrong-architecture" in result.stdout


def test_a_copy_elsewhere_still_finds_its_neighbours(app, tmp_path):
    native.torchlink("fix", app, ok=True)
    native.torchlink("fix", app, "-o", tmp_path / "far/away/app", ok=True)
    assert shipping.without_variables(tmp_path / "far/away/app") == "7\n"


def test_patchelf_is_found_off_the_path(app):
    native.torchlink("fix", app, env={"PATH": "/nowhere", "VIRTUAL_ENV": None}, ok=True)
    assert shipping.without_variables(app) == "7\n"


@pytest.mark.parametrize("how", ["kill", "full"])
def test_an_interrupted_fix_loses_nothing(app, tmp_path, how):
    original = app.read_bytes()
    for result in shipping.sabotaged(how, "fix", app):
        assert result.returncode == (-9 if how == "kill" else 2)
        assert app.read_bytes() == original
        left = {path.name for path in tmp_path.iterdir()} - {"app", "lib", "app.orig"}
        assert all("unfinished" in name for name in left) if how == "kill" else not left
        (tmp_path / "app.orig").unlink(missing_ok=True)
    assert shipping.without_variables(app) == "7\n"
    assert (tmp_path / "app.orig").read_bytes() == original


@pytest.mark.parametrize("spare", [-1000, 1])
def test_a_write_that_fails_midway(app, tmp_path, spare):
    before = shipping.contents(tmp_path)
    result = shipping.with_size_limit(app.stat().st_size + spare, "fix", app)
    assert native.error_message(result)
    assert shipping.contents(tmp_path) == before


def test_bad_input(app, tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    assert "text file" in native.refusal("fix", tmp_path / "notes.txt")
    assert "no such file" in native.refusal("fix", tmp_path / "absent")
    assert "is a folder" in native.refusal("fix", app, "-o", tmp_path)
    colon = tmp_path / "a:b"
    shipping.library(colon / "libc10.so", "int toy(void) { return 1; }")
    flags = link(colon, "c10", rpath=False)
    program = native.build(tmp_path / "other", shipping.CALLS_TOY + shipping.MAIN, *flags)
    assert "cannot hold" in native.refusal("fix", program, "--torch", colon)


@pytest.mark.big
def test_cuda_library_dropped(tmp_path):
    torch = sites.site_of(downloads.environment("cuda")) / "torch"
    program = native.build(tmp_path / "app", shipping.APP, *link(torch / "lib", "torch_cpu"))
    assert "libtorch_cuda" not in native.run("ldd", program).stdout
    paste("cuda-library-dropped", program)
    assert "libtorch_cuda" in native.run("ldd", program).stdout
    assert shipping.without_variables(program) == "256\n"


def test_the_output_replaces_only_an_unchanged_output(app, tmp_path):
    env = {"TORCHLINK_CACHE": tmp_path / "cache"}
    notes, out = tmp_path / "notes.txt", tmp_path / "out"
    notes.write_text("a day's work")
    for more in ([], ["--dry-run"]):
        assert "name another file" in native.refusal("fix", app, "-o", notes, *more, env=env)
    assert notes.read_text() == "a day's work"
    native.torchlink("fix", app, "-o", out, env=env, ok=True)
    first = out.read_bytes()
    app.write_bytes(app.read_bytes() + b"built again")
    native.torchlink("fix", app, "-o", out, env=env, ok=True)
    assert out.read_bytes() != first
    out.write_bytes(out.read_bytes() + b"signed")
    native.refusal("fix", app, "-o", out, env=env)
    assert out.read_bytes().endswith(b"signed")
