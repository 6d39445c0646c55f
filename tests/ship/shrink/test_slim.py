"""`shrink --slim`: the trace and the relinked library, on a real torch."""

import os
import random
import re
import sys

import pytest

from tests.support import downloads, native, shrinking
from tests.support.mkl import mklroot
from tests.support.proof import judging
from tests.support.shrinking import run_on, shrink, size_of
from tests.support.sites import Site
from torchlink.base.environment import Environment
from torchlink.ship.collect.environment import trace
from torchlink.ship.collect.environment.companions import companions
from torchlink.ship.runs import Run, Setting


def test_the_trace_sees_every_way_to_an_operator(tmp_path):
    """From a thread, by name, and in a branch of TorchScript that was not taken."""
    (tmp_path / "app.py").write_text("""
import threading, torch
x = torch.ones(2)
thread = threading.Thread(target=torch.sinh, args=[x])
thread.start()
thread.join()
torch.ops.aten.cosh(x), torch.ops.aten.tanh.default(x)
torch.jit.CompilationUnit("def f(x): return x if x.dim() else torch.erf(x)\\n").f(x)
""")
    environment = Environment(native.clean_environment())
    watched = trace.watched(Setting(sys.executable, environment), f"{tmp_path}/trace")
    Run(f"{{}} {tmp_path}/app.py", "linux").learn(watched)
    used = trace.read(f"{tmp_path}/trace")
    assert {"aten::cosh", "aten::tanh", "aten::erf"} <= used.operators
    called = "".join(used.bound["libtorch_python.so"])
    assert "4_ops4sinh4call" in called
    assert "4_ops5asinh4call" not in called


def test_refusals(tmp_path):
    site = shrinking.made_up_environment(tmp_path / "env")
    for options, message in (
        (["--slim"], "add `--run"),
        (["--blas", "mkl"], "only with `--slim`"),
        (["--slim", "--run", "{} -V"], "cannot see which operators"),
    ):
        assert message in native.refusal("shrink", site.prefix, "-o", tmp_path / "out", *options)
    assert os.listdir(tmp_path) == ["env"]


TRANSFORMER = """
import sys, torch
from torch import nn
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
model = nn.Sequential(nn.Embedding(100, 64), nn.TransformerEncoder(layer, 2), nn.Linear(64, 5))
batch, length, kind = int(sys.argv[1]), int(sys.argv[2]), getattr(torch, sys.argv[3])
with torch.no_grad():
    result = model.eval().to(kind)(torch.randint(100, (batch, length))).softmax(-1)
print(result, result.double().numpy().tolist())
"""
EVERYDAY = """
import io, torch
import torch.nn.functional as F
torch.manual_seed(0)
x = torch.rand(4, 6)
image = x[None, None]
saved = io.BytesIO()
torch.save({"x": x, "layer": torch.nn.Linear(2, 2).state_dict()}, saved)
saved.seek(0)
print(torch.load(saved), x.topk(2), x.argmax(1), x.sort(), x.unique(), x.std(0), x.median())
print(torch.cdist(x, x), torch.einsum("ab,cb->ac", x, x), x.half(), x.norm(), F.normalize(x))
print(torch.linalg.norm(x, dim=1), F.cosine_similarity(x, x), torch.multinomial(x, 2))
print(x[x > 0.5], x[[0, 2], 1:], torch.where(x > 0.5), 1 - x**2 // 0.1 % 3, x.T @ x)
print(F.pad(image, (1, 1, 1, 1), "reflect"), torch.nn.Conv2d(1, 2, 3)(image))
print([F.interpolate(image, (5, 5), mode=m) for m in ("nearest", "bilinear", "bicubic", "area")])
"""
"""None of this is in the transformer's run."""
OLD_CPU = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41"}


REMOVED = {
    "aten::erfinv": ("RuntimeError", "import torch; torch.zeros(2).erfinv()"),
}
"""For each `--keep`, the error without it, and code that needs it."""


def slim_transformer(folder, *options):
    folder.mkdir(exist_ok=True)
    site, out, app = Site(folder / "env"), folder / "out", folder / "app.py"
    app.write_text(TRANSFORMER)
    options = ["--slim", "--device", "cpu", "--run", f"{{}} {app} 2 7 float32", *options]
    shrink(site, out, *options, env={"MKLROOT": mklroot()})
    return site, out, app


def test_a_transformer_is_small_and_takes_other_inputs(tmp_path):
    """A CPU wheel gives 276 MB, half of it libtorch_cpu.so."""
    site, out, app = slim_transformer(tmp_path)
    assert size_of(out) < (440e6 if (site.path / "nvidia").exists() else 285e6)
    for arguments, cpu in (("9 300 bfloat16", {}), ("64 17 float64", OLD_CPU)):
        expected = native.run(site.python, app, *arguments.split(), env=cpu, ok=True).stdout
        assert run_on(out, app, *arguments.split(), env=cpu).stdout == expected
    expected = native.run(site.python, "-c", EVERYDAY, ok=True).stdout
    assert run_on(out, "-c", EVERYDAY).stdout == expected
    for name, (error, code) in REMOVED.items():
        said = run_on(out, "-c", code, ok=False).stderr
        assert f"{error}: torchlink: `{name}`" in said
        assert f"`--keep {name}`" in said
    swallowed = "import torch\ntry: torch.zeros(2).erfinv()\nexcept Exception: pass"
    assert "`aten::erfinv` was called" in run_on(out, "-c", swallowed).stderr
    run_on(out, "-c", "import torch._dynamo, sympy, inspect; inspect.getsource(sympy.Matrix)")


@pytest.mark.big
@pytest.mark.parametrize(
    "call",
    [
        "torch.pca_lowrank(x.requires_grad_(), 2)[1].sum().backward(), x.grad",
        "torch.jit.trace(torch.nn.Linear(4, 2), x)(x)",
        "torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(4, 2)))(x)",
    ],
)
def test_a_printed_keep_cures_in_one_round(tmp_path, call):
    code = f"import torch; torch.manual_seed(0); x = torch.rand(4, 4); print({call})"
    site, out, _ = slim_transformer(tmp_path / "first")
    name = re.search(r"`--keep (\S+)`", run_on(out, "-c", code, ok=False).stderr)[1]
    _, out, _ = slim_transformer(tmp_path / "second", f"--keep={name}")
    assert run_on(out, "-c", code).stdout == native.run(site.python, "-c", code, ok=True).stdout


@pytest.mark.big
def test_everyday_operators_need_no_mkl(tmp_path):
    site, out = Site(tmp_path / "env"), tmp_path / "out"
    options = ["--slim", "--device", "cpu", "--blas", "onednn", "--run", "{} -c 'import torch'"]
    assert "LAPACK" not in shrink(site, out, *options)
    run_on(out, "-c", EVERYDAY)


def test_bindings_of_two_threads_on_one_line_are_both_read(tmp_path):
    def binding(user, symbol):
        return (
            f"  7:\tbinding file /l/{user} [0] to /l/libtorch_cpu.so [0]: normal symbol `{symbol}'"
        )

    own, used = binding("libtorch_cpu.so", "mkl_own"), binding("libtorch_python.so", "first")
    (tmp_path / "log").write_text(f"{own}{own}\n\n{used}{used.replace('first', 'second')}\n\n")
    found = trace.Trace()
    trace._read_bindings(str(tmp_path / "log"), found)
    assert found.bound == {"libtorch_python.so": {"first", "second"}}


def test_a_kept_name_brings_what_python_calls_with_it(tmp_path):
    (tmp_path / "functional.py").write_text("""
def helper(x): return x.triu()
def wrapper(x): return helper(torch.linalg.qr(x)).erfinv()
def other(x): return x.sinh()
""")
    operators = {f"aten::{name}" for name in ("linalg_qr", "triu", "erfinv", "sinh")}
    engine, fuser = "_ZN5torch8autograd6Engine7executeEv", "_ZN5torch3jit5fuser3runEv"
    script = {"_ZN5torch3jit6ModuleC1Ev", "_ZN5torch3jit5Graph4lintEv"}
    known = {*operators, engine, fuser, *script}
    assert companions(["linalg_qr"], known, str(tmp_path)) == operators - {"aten::sinh"} | {engine}
    assert companions([min(script)], known, str(tmp_path)) == script
    assert companions([], known, str(tmp_path)) == set()


@pytest.mark.big
def test_training_scripting_and_loading(tmp_path):
    (tmp_path / "app.py").write_text(shrinking.APP)
    options = ["--slim", "--device", "cpu", "--run", f"{{}} {tmp_path}/app.py"]
    shrink(Site(tmp_path / "env"), tmp_path / "out", *options, env={"MKLROOT": mklroot()})
    assert "aten::convolution_backward" in shrinking.manifest(tmp_path / "out")["operators"]


OP_DB_SHARE = 0.15


@pytest.mark.big
def test_op_db_gives_the_wheels_bits_or_names_a_cure(tmp_path):
    """The run only imports the tests. Some stored samples are sparse, and must load."""
    path = ":".join(map(str, map(downloads.unpacked, judging.OP_DB_NEEDS)))
    run = "{} -c 'import torch.testing._internal.common_methods_invocations'"

    def removed(name, keep):
        out, options = tmp_path / name, [f"--keep={word}" for word in {"sparse", *keep}]
        env = {"MKLROOT": mklroot(), "PYTHONPATH": path}
        shrink(sys.prefix, out, "--slim", "--device", "cpu", "--run", run, *options, env=env)
        report = judging.op_db_report(judging.torch(), out, tmp_path / f"{name}-got", OP_DB_SHARE)
        print(report["counts"])
        assert report["counts"]["identical"] > 20_000 * OP_DB_SHARE
        cases = report["cases"]
        assert {kind: cases[kind] for kind in cases.keys() - {"same error", "removed"}} == {}
        return {case: said.split()[-1] for case, said in cases["removed"].items()}

    printed = removed("first", ())
    chosen = random.Random(0).sample(sorted(printed), 40)
    left = removed("second", map(printed.get, chosen))
    assert {case: (printed[case], left[case]) for case in chosen if case in left} == {}
