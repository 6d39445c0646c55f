"""Linux bundles. Each is moved, and run with no variables."""

import hashlib
import json
import os
import shutil
import sys

import pytest

import torchlink
from tests.support import downloads, native, shipping, sites
from tests.support.shipping import MAIN, link, without_variables

LIB = native.TORCH / "lib"
OPENS = """
#include <dlfcn.h>
int product(void) {
  void *it = dlopen(NAME, RTLD_NOW);
  return it ? ((int (*)(void))dlsym(it, "toy"))() : -1;
}
"""


def bundled(target, folder, *options, **settings):
    """Bundle, and move the result. Returns the new folder and what was printed."""
    result = native.torchlink("bundle", target, "-o", folder / "out", *options, ok=True, **settings)
    return (folder / "out").rename(folder / "moved here"), result.stdout


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def libraries(folder):
    return sorted(os.listdir(folder / "lib"))


@pytest.fixture
def app(tmp_path):
    return shipping.toy_app(tmp_path)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    program = native.build(folder / "app", shipping.APP, *link(LIB, "torch_cpu"))
    yield bundled(program, folder, "--run", "{}", "--device", "cpu")
    shutil.rmtree(folder)


def test_a_torch_program_runs_from_the_bundle_alone(real):
    folder, _ = real
    assert without_variables(folder / "bin/app") == "256\n"
    loaded = native.run("ldd", folder / "bin/app", env={"LD_LIBRARY_PATH": LIB}).stdout
    assert str(native.TORCH.parent) not in loaded
    assert native.codes(folder / "bin/app") == []


def test_symbols_are_stripped_and_system_libraries_left_out(real):
    folder, _ = real
    assert ".symtab" not in native.run("readelf", "-SW", folder / "lib/libtorch_cpu.so").stdout
    assert not {"libc.so.6", "libstdc++.so.6", "libtorch_python.so"} & set(libraries(folder))


def test_the_manifest_describes_every_file(real):
    folder, printed = real
    facts = manifest(folder)
    files = {file["path"]: file for file in facts["files"]}
    on_disk = shipping.contents(folder)
    del on_disk["manifest.json"]
    assert {path: file["sha256"] for path, file in files.items()} == on_disk
    assert files["lib/libc10.so"]["origin"] == "torch/lib/libc10.so"
    assert files["lib/libc10.so"]["package"].startswith("torch 2.")
    assert files["lib/libtorch_cpu.so"]["reason"] == "needed by app"
    assert any(path.startswith("licenses/torch/") and "LICENSE" in path for path in files)
    listed = native.run("readelf", "-VW", folder / "bin/app", *folder.glob("lib/*")).stdout
    minors = [int(w.split(".")[1]) for w in listed.split() if w.startswith("GLIBC_2.")]
    assert facts["glibc"] == f"2.{max(minors)}"
    assert f"glibc {facts['glibc']}" in printed
    assert str(native.TORCH.parent) not in (folder / "manifest.json").read_text()
    assert "can miss a library that is opened on first use" in printed


def test_an_extension_that_counts_on_import_torch(tmp_path):
    symbol = "_ZN3c108GradMode10is_enabledEv"
    source = f"_Bool {symbol}(void); int product(void) {{ return {symbol}(); }}"
    module = sites.extension(tmp_path / "demo.so", source)
    folder, _ = bundled(module, tmp_path)
    assert libraries(folder) == ["demo.so", "libc10.so"]
    code = "import demo, ctypes; print(ctypes.CDLL(demo.__file__).product())"
    assert native.python(code, cwd=folder / "lib").stdout == "1\n"


def test_a_plugin_may_take_symbols_from_its_host(tmp_path):
    shipping.toy_app(tmp_path)
    source = shipping.CALLS_TOY + "int Py_IsInitialized(void), (*use)(void) = Py_IsInitialized;"
    plugin = native.build(tmp_path / "plugin.so", source, *link(tmp_path / "deps", "toy"))
    run = f"{sys.executable} -c 'import ctypes; print(ctypes.CDLL(\"{{}}\").product())'"
    folder, _ = bundled(plugin, tmp_path, "--run", run)
    assert libraries(folder) == ["libtoy.so", "plugin.so"]


def test_torch_names_the_copy_to_take(tmp_path):
    for name, answer in (("one", 1), ("two", 2)):
        shipping.library(tmp_path / name / "lib/libc10.so", f"int toy(void) {{ return {answer}; }}")
    flags = link(tmp_path / "one/lib", "c10")
    program = native.build(tmp_path / "app", shipping.CALLS_TOY + MAIN, *flags)
    folder, _ = bundled(program, tmp_path, "--torch", tmp_path / "two")
    assert without_variables(folder / "bin/app") == "2\n"
    again = ("bundle", program, "-o", tmp_path / "out", "--torch", tmp_path / "two")
    assert "prints `2` in the bundle where the original prints `1`" in native.refusal(
        *again, "--run", "{}"
    )
    assert not (tmp_path / "out").exists()


def test_copies_are_named_as_they_are_asked_for(tmp_path):
    deps = tmp_path / "deps"
    counter = shipping.library(deps / "libreal.so.1", "int n; int toy(void) { return ++n; }")
    native.build(deps / "libnameless.so", "int toy(void); int two(void) { return toy(); }", counter)
    source = "int toy(void), two(void); int product(void) { toy(); return two(); }"
    flags = [deps / "libnameless.so", counter, f"-Wl,-rpath,{deps}", "-Wl,--disable-new-dtags"]
    program = native.build(tmp_path / "app", source + MAIN, *flags)
    (deps / "libalias.so").symlink_to(counter)
    native.run("patchelf", "--replace-needed", counter.name, "libalias.so", program, ok=True)
    folder, _ = bundled(program, tmp_path, "--run", "{}")
    shutil.rmtree(deps)
    assert libraries(folder) == ["libalias.so", "libnameless.so", "libreal.so.1"]
    assert (folder / "lib/libreal.so.1").is_symlink()
    assert without_variables(folder / "bin/app") == "2\n"


def test_a_library_of_this_machine_that_is_not_on_the_list(tmp_path):
    source = "int omp_get_thread_num(void); int product(void) { return omp_get_thread_num(); }"
    folder, _ = bundled(native.build(tmp_path / "app", source + MAIN, "-fopenmp"), tmp_path)
    assert libraries(folder) == ["libgomp.so.1"]
    assert "moved here" in native.run("ldd", folder / "bin/app").stdout


def test_a_sample_run_finds_what_is_opened_by_name(app, tmp_path):
    flags = ['-DNAME="libtoy.so"', f"-Wl,-rpath,{tmp_path}/deps"]
    program = native.build(tmp_path / "opener", OPENS + MAIN, *flags)
    folder, _ = bundled(program, tmp_path, "--run", "{} 'an argument'")
    shutil.rmtree(tmp_path / "deps")
    assert without_variables(folder / "bin/opener") == "7\n"
    assert "opened by opener" in manifest(folder)["files"][1]["reason"]


def test_a_run_that_reaches_into_the_original_is_refused(tmp_path):
    source = OPENS.replace("it ? ", "0 ? ") + MAIN
    program = native.build(tmp_path / "app", source, f'-DNAME="{LIB}/libc10.so"')
    refusal = native.refusal("bundle", program, "-o", tmp_path / "out", "--run", "{}")
    assert f"loads {LIB}/libc10.so from outside the bundle" in refusal


def test_an_original_without_a_run_path_is_still_compared(tmp_path):
    program = shipping.toy_app(tmp_path, rpath=False)
    (tmp_path / "deps").rename(tmp_path / "lib")
    folder, printed = bundled(program, tmp_path, "--run", "{}")
    assert "fails" not in printed
    assert without_variables(folder / "bin/app") == "7\n"


def test_a_run_that_fails_proves_nothing(tmp_path):
    source = """
    #include <stdio.h>
    int main(int n, char **v) { return fopen(v[1], "r") ? 0 : (perror(v[1]), 3); }
    """
    program = native.build(tmp_path / "app", source)
    command = ("bundle", program, "-o", tmp_path / "out", "--run", "{} /dev/null")
    refusal = native.refusal(*command, "--run", "{} modle.pt")
    assert "--run `{} modle.pt` fails with the original" in refusal
    assert "modle.pt: No such file or directory (status 3)" in refusal
    assert not (tmp_path / "out").exists()
    assert "1 run gave the original's result" in native.torchlink(*command, ok=True).stdout


def test_a_failed_run_shows_the_exception_and_not_its_backtrace(tmp_path):
    source = r"""
    #include <stdexcept>
    int main() { throw std::runtime_error("open file failed\nframe #0: c10::Error\n\nthe end"); }
    """
    program = native.build(tmp_path / "app", source, language="c++")
    refusal = native.refusal("bundle", program, "-o", tmp_path / "out", "--run", "{}")
    assert "check nothing: open file failed (aborted)" in refusal


def test_a_run_that_never_loads_the_target(app, tmp_path):
    command = ("bundle", app, "-o", tmp_path / "out", "--run", "sh -c {}", "--run", "env -i {}")
    assert "`echo {}` gives the same result" in native.refusal(*command, "--run", "echo {}")
    assert "2 runs gave the original's result" in native.torchlink(*command, ok=True).stdout


def test_no_folder_of_the_builder_is_shipped(tmp_path):
    home = tmp_path / "alice"
    system = shipping.library(home / "sysroot/libm.so.6", "")
    shipping.toy_app(home)
    flags = link(home / "deps", "toy")
    program = native.build(home / "app", shipping.CALLS_TOY + MAIN, *flags, "-g")
    (home / "data.txt").touch()
    folder, _ = bundled(program, tmp_path, "--include", home / "data.txt", "--run", "{}")
    assert not native.run("grep", "-rl", tmp_path, folder).stdout
    shutil.rmtree(folder)
    native.run("patchelf", "--add-needed", system, program, ok=True)
    folder, _ = bundled(program, tmp_path)
    shutil.rmtree(home)
    assert not native.run("grep", "-rl", tmp_path, folder).stdout
    assert without_variables(folder / "bin/app") == "7\n"


def test_a_private_binary_stays_private(app, tmp_path):
    app.chmod(0o700)
    folder, _ = bundled(app, tmp_path)
    assert (folder / "bin/app").stat().st_mode & 0o777 == 0o700
    assert (folder / "lib/libtoy.so").stat().st_mode & 0o777 == 0o755


def test_what_a_run_writes_is_not_shipped(app, tmp_path):
    run = "sh -c '{} > {}.log && mkdir -p {}.cache/deep && ln -sfn \"$PWD/deps\" {}.link'"
    folder, _ = bundled(app, tmp_path, "--run", run, cwd=tmp_path)
    assert os.listdir(folder / "bin") == ["app"]
    assert os.listdir(tmp_path / "deps") == ["libtoy.so"]


@pytest.mark.parametrize("option", ["-static", "-static-pie"])
def test_a_static_program_still_runs(tmp_path, option):
    program = native.build(tmp_path / "app", "int product(void) { return 7; }" + MAIN, option)
    folder, _ = bundled(program, tmp_path)
    assert without_variables(folder / "bin/app") == "7\n"


def test_the_parent_of_a_linked_folder(tmp_path):
    shipping.library(tmp_path / "far/away/libtoy.so", "int toy(void) { return 7; }")
    (tmp_path / "link").symlink_to("far/away")
    folder, _ = bundled(tmp_path / "link/../away/libtoy.so", tmp_path)
    assert libraries(folder) == ["libtoy.so"]


def test_another_cpu(tmp_path):
    cross = {"compiler": native.tool("aarch64-linux-gnu-gcc")}
    native.build(tmp_path / "deps/libtoy.so", "int toy(void) { return 7; }", **cross)
    flags = link(tmp_path / "deps", "toy")
    program = native.build(tmp_path / "app", shipping.CALLS_TOY + MAIN, *flags, **cross)
    folder, _ = bundled(program, tmp_path)
    shutil.rmtree(tmp_path / "deps")
    emulator = (native.tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu")
    assert without_variables(*emulator, folder / "bin/app") == "7\n"


def cuda_torch(folder):
    """Laid out as a CUDA wheel: libtorch.so links the backend, and the core links cudart."""
    keep = ["-Wl,--no-as-needed", "-Wl,-rpath,$ORIGIN", f"-L{folder}"]
    shipping.library(folder / "libcudart.so.13", "int cudaCount(void) { return 0; }")
    shipping.library(folder / "libcublas.so.13", "int cublasGo(void) { return 0; }")
    shipping.library(folder / "libc10.so", "")
    core = "int cudaCount(void); int toy(void) { return 7 + cudaCount(); }"
    shipping.library(folder / "libtorch_cpu.so", core, *keep, "-lc10", "-l:libcudart.so.13")
    backend = "int cublasGo(void); int on_gpu(void) { return cublasGo(); }"
    shipping.library(folder / "libtorch_cuda.so", backend, *keep, "-l:libcublas.so.13")
    shipping.library(folder / "libtorch.so", "", *keep, "-ltorch_cpu", "-ltorch_cuda")
    return folder


@pytest.mark.parametrize(
    ("linked", "device", "with_cuda"),
    [("torch", None, True), ("torch", "cpu", False), ("c10", None, False), ("c10", "cuda", True)],
)
def test_device(tmp_path, linked, device, with_cuda):
    lib = cuda_torch(tmp_path / "libtorch/lib")
    flags = ["-Wl,--no-as-needed", *link(lib, linked, "torch_cpu")]
    program = native.build(tmp_path / "app", shipping.CALLS_TOY + MAIN, *flags)
    folder, _ = bundled(program, tmp_path, *(["--device", device] if device else []))
    assert without_variables(folder / "bin/app") == "7\n"
    assert ("libtorch_cuda" in native.run("ldd", folder / "bin/app").stdout) == with_cuda
    assert ("libcublas.so.13" in libraries(folder)) == with_cuda
    assert manifest(folder)["device"] == ("cuda" if with_cuda else "cpu")
    assert (folder / "lib/libcudart.so.13").read_bytes() == (lib / "libcudart.so.13").read_bytes()


@pytest.mark.parametrize(
    ("cuda", "where", "nvrtc", "builtins"),
    [
        ("12", "nvidia", "libnvrtc.so.12", "libnvrtc-builtins.so.12.4"),
        ("13", "nvidia", "libnvrtc.so.13", "libnvrtc-builtins.so.13.0"),
        ("11.0", "nvidia", "libnvrtc.so.11.2", "libnvrtc-builtins.so.11.8"),
        ("12", "lib", "libnvrtc-b51b459d.so.12", "libnvrtc-builtins.so"),
    ],
)
def test_nvrtc_which_torch_opens_by_name(tmp_path, cuda, where, nvrtc, builtins):
    """As in a wheel, where it lies on the run path, and in a libtorch folder, under a hash."""
    lib = tmp_path / "libtorch/lib"
    far = lib.with_name(where)
    shipping.library(far / builtins, "int toy(void) { return 7; }")
    opens = OPENS.replace("product", "nvrtcCreateProgram").replace("NAME", f'"{builtins}"')
    shipping.library(far / nvrtc, opens)
    shipping.library(lib / "libc10.so", "")
    cudart = shipping.library(lib / f"libcudart.so.{cuda}", "")
    opens = OPENS.replace('"toy"', '"nvrtcCreateProgram"').replace("NAME", f'"{nvrtc}"')
    search = "-Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../nvidia"
    shipping.library(lib / "libtorch_cuda.so", opens, search, cudart, lib / "libc10.so")
    program = native.build(tmp_path / "app", "int product(void);" + MAIN, *link(lib, "torch_cuda"))
    source = "int product(void); int run(void) { return product(); }"
    plugin = native.build(tmp_path / "plugin.so", source, *link(lib, "torch_cuda"))
    folder, _ = bundled(program, tmp_path)
    native.torchlink("bundle", plugin, "-o", tmp_path / "plugin", ok=True)
    (far / nvrtc).unlink()
    code = "import ctypes; print(ctypes.CDLL('plugin/lib/plugin.so').run())"
    assert native.python(code, cwd=tmp_path).stdout == "7\n"
    assert without_variables(folder / "bin/app") == "7\n"
    assert "opens `libnvrtc.so." in native.refusal("bundle", program, "-o", tmp_path / "out")


def test_a_cudnn_that_lacks_a_part_is_refused_unless_it_is_left_out(tmp_path):
    lib = tmp_path / "libtorch/lib"
    names = "graph ops cnn adv heuristic engines_precompiled engines_runtime_compiled"
    parts = [shipping.library(lib / f"libcudnn_{name}.so.9", "") for name in names.split()]
    beside = "-Wl,--no-as-needed,-rpath,$ORIGIN"
    cudnn = shipping.library(lib / "libcudnn.so.9", "", beside)
    c10 = shipping.library(lib / "libc10.so", "")
    shipping.library(
        lib / "libtorch_cuda.so", "int product(void) { return 7; }", beside, cudnn, c10
    )
    program = native.build(tmp_path / "app", "int product(void);" + MAIN, *link(lib, "torch_cuda"))
    folder, _ = bundled(program, tmp_path)
    assert {part.name for part in parts} <= set(libraries(folder))
    parts[2].unlink()
    out = ("-o", tmp_path / "out")
    assert f"opens `{parts[2].name}`" in native.refusal("bundle", program, *out)
    assert not (tmp_path / "out").exists()
    native.torchlink("bundle", program, *out, "--without", "cudnn", ok=True)


def test_a_device_that_cannot_be_had(tmp_path, app):
    source = "int on_gpu(void); int product(void) { return on_gpu(); }" + MAIN
    lib = cuda_torch(tmp_path / "libtorch/lib")
    program = native.build(tmp_path / "gpu", source, *link(lib, "torch_cuda"))
    out = ("-o", tmp_path / "out", "--device")
    assert "calls into `libtorch_cuda.so`" in native.refusal("bundle", program, *out, "cpu")
    (lib / "libtorch_cuda.so").unlink()
    assert "needs a CUDA build" in native.refusal("bundle", app, *out, "cuda", "--torch", lib)


def test_the_same_input_gives_the_same_bytes(app, tmp_path):
    before = shipping.contents(tmp_path / "deps")
    made = torchlink.bundle(app, tmp_path / "one", run="{}")
    native.torchlink("bundle", "app", "-o", "two/deeper", cwd=tmp_path, ok=True)
    assert shipping.contents(tmp_path / "one") == shipping.contents(tmp_path / "two/deeper")
    assert made.target == str(tmp_path / "one/bin/app")
    assert (
        made.files[0].sha256 == hashlib.sha256((tmp_path / "one/bin/app").read_bytes()).hexdigest()
    )
    assert shipping.contents(tmp_path / "deps") == before


def test_only_an_untouched_bundle_is_replaced(app, tmp_path):
    out = tmp_path / "out"
    assert "which it is made from" in native.refusal("bundle", app, "-o", tmp_path / "deps")
    native.torchlink("bundle", app, "-o", out, ok=True)
    native.torchlink("bundle", app, "-o", out, ok=True)
    assert "is made from" in native.refusal("bundle", out / "bin/app", "-o", out)
    (out / "bin/model.pt").write_text("mine")
    assert "would lose `bin/model.pt`" in native.refusal("bundle", app, "-o", out)
    assert (out / "bin/model.pt").read_text() == "mine"


def test_an_edit_is_not_lost(app, tmp_path):
    out = tmp_path / "out"
    torchlink.bundle(app, out)
    library = out / "lib/libtoy.so"
    edited = library.read_bytes().replace(b"GCC", b"ACC")
    for content in (edited, edited + b"a signature"):
        library.write_bytes(content)
        assert "changes made to `lib/libtoy.so`" in native.refusal("bundle", app, "-o", out)
        assert library.read_bytes() == content
    library.unlink()
    torchlink.bundle(app, out)
    assert without_variables(out / "bin/app") == "7\n"


def test_names_stay_text(tmp_path):
    name = "lib$(touch x);'\x1b[31m\n.so"
    toy = shipping.library(tmp_path / "deps" / name, "int toy(void) { return 7; }")
    flags = [toy, f"-Wl,-rpath,{toy.parent}"]
    program = native.build(tmp_path / "my 'app'", shipping.CALLS_TOY + MAIN, *flags)
    folder, printed = bundled(program, tmp_path, "--run", "{}")
    assert "\x1b" not in printed
    assert libraries(folder) == [name]
    assert without_variables(folder / "bin/my 'app'") == "7\n"


@pytest.mark.parametrize("how", ["kill", "full"])
def test_an_interrupted_bundle_loses_nothing(app, tmp_path, how):
    out = tmp_path / "dist/out"
    native.torchlink("bundle", app, "-o", out, ok=True)
    whole, inputs = shipping.contents(out), shipping.contents(tmp_path / "deps")
    for result in shipping.sabotaged(how, "bundle", app, "-o", out):
        assert result.returncode == (-9 if how == "kill" else 2), result.stderr
        assert shipping.contents(out) == whole or (how == "kill" and not out.exists())
        others = set(os.listdir(out.parent)) - {"out"}
        assert all("unfinished" in name for name in others) if how == "kill" else not others
    assert shipping.contents(out) == whole
    assert shipping.contents(tmp_path / "deps") == inputs


def test_a_write_that_fails_midway(app, tmp_path):
    result = shipping.with_size_limit(5000, "bundle", app, "-o", tmp_path / "dist/out")
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1), result.stderr
    assert os.listdir(tmp_path / "dist") == []


def test_bad_input(app, tmp_path):
    def refusal(*options):
        with pytest.raises(torchlink.TorchlinkError) as caught:
            torchlink.bundle(app, tmp_path / "out", **dict(options))
        assert not (tmp_path / "out").exists()
        return str(caught.value)

    assert "without `--slim`" in refusal(("keep", "aten::add"))
    assert "not a device" in refusal(("device", "tpu"))
    assert "never uses what is shipped" in refusal(("run", "true"))
    assert "quotation" in refusal(("run", "{} 'open"))
    assert "no such file" in refusal(("run", "absent-program {}"))
    assert "another result at each run" in refusal(("run", "sh -c '{}; echo $$'"))
    assert "not a model" in refusal(("model", app))
    (tmp_path / "deps/libtoy.so").unlink()
    assert "needs `libtoy.so`, which cannot be found" in refusal()


@pytest.mark.big
@pytest.mark.parametrize(
    ("name", "device"),
    [("cuda", "cpu"), ("cuda", "cuda"), ("cuda-12", "cuda"), ("old-abi", "cpu"), ("conda", "cpu")],
)
def test_real_environments(tmp_path, name, device):
    prefix = downloads.environment(name)
    lib = prefix / "lib" if name == "conda" else sites.site_of(prefix) / "torch/lib"
    flags = ["-Wl,--no-as-needed", *link(lib, "torch", "torch_cpu")]
    program = native.build(tmp_path / "app", shipping.APP, *flags)
    folder, printed = bundled(program, tmp_path, "--device", device, "--run", "{}")
    try:
        trace = native.run("env", "-i", "LD_DEBUG=files", folder / "bin/app", ok=True)
        assert trace.stdout == "256\n"
        assert str(prefix) not in trace.stderr
        assert "no licence text" not in printed
        later = {"libtorch_cuda_linalg", "libcusolver", "libcudnn_graph", "libnvrtc-builtins"}
        stems = {file.partition(".")[0] for file in libraries(folder)}
        assert later & stems == (later if device == "cuda" else set())
        for file in manifest(folder)["files"]:
            if file["origin"].startswith("nvidia/"):
                original = sites.site_of(prefix) / file["origin"]
                native.run("cmp", original, folder / file["path"], ok=True)
    finally:
        shutil.rmtree(folder)
