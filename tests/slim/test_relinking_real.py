"""The real libtorch, relinked and judged against the wheel's."""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.support import mkl, models, native, projects, slim

OWN_OPERATOR = """
#include <ATen/ops/softplus.h>
#include <torch/library.h>
at::Tensor soften(const at::Tensor& x) { return at::softplus(x); }
TORCH_LIBRARY(own, library) { library.def("soften", soften); }
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with the program `shared`, and `link` for a static one."""
    folder = tmp_path_factory.mktemp("static")
    source = Path(__file__).with_name("program.cpp").read_text()
    for name, text in (("main", source), ("own", OWN_OPERATOR)):
        native.build(folder / f"{name}.o", text, "-c", *native.torch_flags(), language="c++")
    native.run("ar", "rcs", "libown.a", "own.o", cwd=folder, ok=True)
    native.run("c++", "main.o", "own.o", *native.torch_flags(), "-o", "shared", cwd=folder, ok=True)
    inputs = ("main.o", "libown.a", "--model", models.model("convolutional"))
    settings = {"cwd": folder, "env": {"MKLROOT": mkl.mklroot()}, "ok": True}
    native.torchlink("static", *inputs, "--from-shared", "-o", "link", **settings)
    return folder


def link(folder, *options):
    native.run("c++", "main.o", "@link/link.rsp", "-s", *options, "-o", "app", cwd=folder, ok=True)
    return folder / "app"


def test_a_static_program_gives_the_same_bits(made):
    program = link(made)
    assert not [name for name in projects.needed(program) if "torch" in name or "c10" in name]
    for env in (slim.CPU_SETTINGS["native"], slim.CPU_SETTINGS["sse4"]):
        printed = slim.same_results(
            made / "shared", program, models.model("convolutional"), env=env
        )
        assert {line.split()[0] for line in printed.splitlines()} == {
            "model",
            "direct",
            "own",
            "loss",
        }
    texts = {path.name for path in (made / "link/licenses").iterdir()}
    assert texts == {"files.txt", "NOTICE", "mkl-static", "torch"}
    assert program.stat().st_size < 150e6


def test_it_runs_alone_in_an_empty_root(made, tmp_path):
    """But for the model, and the source of random numbers that torch opens."""
    shutil.copy(link(made, "-static"), tmp_path / "app")
    shutil.copy(models.model("convolutional"), tmp_path / "model.pt")
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/urandom").write_bytes(os.urandom(4096))
    enter = [] if os.geteuid() == 0 else [native.tool("unshare"), "--map-root-user"]
    inside = native.run(*enter, native.tool("chroot"), tmp_path, "/app", "/model.pt", ok=True)
    # Without /proc, ATen takes the CPU for the oldest kind.
    oldest = {"ATEN_CPU_CAPABILITY": "default"}
    assert inside.stdout == native.run(made / "shared", tmp_path / "model.pt", env=oldest).stdout


def test_an_unknown_operator_is_refused(made):
    arguments = ("main.o", "--from-shared", "--op", "aten::gelo", "-o", "other")
    assert "aten::gelu" in native.refusal("static", *arguments, cwd=made)


@pytest.mark.big
def test_a_bundle_for_newer_cpus_throws_for_an_undeclared_model(tmp_path):
    declared, folder = models.model("recurrent"), tmp_path / "moved"
    options = ("--model", declared, "--cpu", "x86-64-v3")
    slim.bundle(slim.runner(), folder, *options)
    cases = slim.cases(["2x5x16", "33x70x16", "2x5x15"])
    slim.same_results(slim.runner(), folder / "bin/runner", declared, 2, *cases)
    other = (models.model("convolutional"), 1, "f32:eval:1:1x3x64x64")
    printed = native.run(folder / "bin/runner", *other, ok=True).stdout
    assert re.search(r"`(aten::\w+)` was removed .*\n  help: .*`--keep \1`", printed)
    assert (folder / "licenses/mkl-static").is_dir()


@pytest.mark.big
def test_a_program_without_torchscript_starts_and_has_none(tmp_path):
    source = (
        "#include <ATen/ops/ones.h>\nint main() { return at::ones({6}).mul(7).sum().item<int>(); }"
    )
    program = native.build(tmp_path / "app", source, *native.torch_flags(), language="c++")
    options = ("--blas=mkl", "--why=torchscript")
    printed = slim.bundle(program, tmp_path / "moved", *options)
    assert "`torchscript` is not kept" in printed
    assert native.run(tmp_path / "moved/bin/app").returncode == 42


@pytest.mark.big
def test_the_project_of_new_app_builds_with_one_option(tmp_path):
    native.torchlink("new", "app", tmp_path / "app", ok=True)
    compiled = models.model("small", "aoti")  # it calls an operator through the proxy executor
    options = ("-DSTATIC_TORCH=ON", f"-DSTATIC_MODELS={compiled}")
    build = projects.build(tmp_path / "app", *options, env={"MKLROOT": mkl.mklroot()})
    projects.ctest(build)
    assert "libtorch_cpu.so" not in projects.needed(build / "app")
    main = next(build.rglob("main.cpp.o"))
    native.run("c++", main, *native.torch_flags(), "-o", tmp_path / "shared", ok=True)
    arguments = (compiled, *map(str, models.SHAPES["small"]))
    expected = native.run(tmp_path / "shared", *arguments, ok=True).stdout
    result = native.run(build / "app", *arguments, env={"LD_DEBUG": "libs"}, ok=True)
    assert result.stdout == expected
    assert "libtorch_cpu.so" not in result.stderr
