"""The real libtorch with no more registered than is called, judged against the wheel's."""

import functools
import random
import re
from pathlib import Path

import pytest

from tests.support import mkl, native, slim
from tests.support.proof import judging
from torchlink.base.environment import Environment
from torchlink.slim import relinking
from torchlink.slim.needs import Needs, User

big = pytest.mark.big
SOURCE = Path(__file__).with_name("by_name.cpp")
WITH_ONEDNN = ["aten::conv2d", "aten::linear", "aten::scaled_dot_product_attention", "aten::gelu"]
UNREPEATABLE = re.compile(
    r"empty|resize|rand|dropout|normal|uniform|bernoulli|poisson|binomial|multinomial|gamma|rrelu"
    r"|cauchy|exponential|geometric|dirichlet|_version|backward|_test|print|set_|storage"
    r"|sparse|quant|nested|mkldnn|fbgemm|int[48]|_dual|_zero|_jagged|weight_norm"
)
"""Their results are random or not initialised, or are no dense tensors."""
CUSTOM_FUNCTION = """
#include <ATen/ops/ones.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>
using namespace torch::autograd;
struct Square : Function<Square> {
  static at::Tensor forward(AutogradContext* context, at::Tensor x) {
    context->save_for_backward({x});
    return x.mul(x);
  }
  static variable_list backward(AutogradContext* context, variable_list gradients) {
    return {gradients[0].mul(2).mul(context->get_saved_variables()[0])};
  }
};
TORCH_LIBRARY(own, library) {
  library.def("square", [](const at::Tensor& x) { return Square::apply(x); });
}
int main() {
  auto x = at::ones({3}).mul(7).requires_grad_();
  Square::apply(x).sum().backward();
  return x.grad().sum().item<int>();
}
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """For a release, a folder with `torch`, `main.o`, and `shared`, which links the wheel."""

    @functools.cache
    def make(release):
        folder, torch = tmp_path_factory.mktemp("by-name"), judging.torch(release).folder
        (folder / "torch").symlink_to(torch)
        flags = [
            *native.torch_flags(torch),
            f"-D_GLIBCXX_USE_CXX11_ABI={int(release != 'old-abi')}",
        ]
        native.run("c++", "-c", SOURCE, *flags, "-o", "main.o", cwd=folder, ok=True)
        native.run("c++", "main.o", *flags, "-o", "shared", cwd=folder, ok=True)
        return folder

    return make


def sample(seed, count):
    headers = (native.TORCH / "include/ATen/RegistrationDeclarations.h").read_text()
    names = re.findall(r'"schema": "(aten::[\w.]+)\(', headers)
    return random.Random(seed).sample([n for n in names if not UNREPEATABLE.search(n)], count)


def relinked(program, folder, operators, cpu=None, **needs):
    listed = native.run("nm", "-uj", program / "main.o", ok=True).stdout
    user = User(frozenset(listed.split()), frozenset(), ())
    environment = Environment.current().with_variables(MKLROOT=str(mkl.mklroot()))
    library = (program / "torch/lib/libtorch_cpu.so").resolve()
    linker = relinking.prepare(str(library), "mkl", cpu, environment)
    asked = Needs([user], compiled_operators=operators, **needs)
    words, slimmed = relinking.for_program(linker, asked, str(folder), str(folder))
    native.run("c++", program / "main.o", *words, "-o", folder / "app", ok=True)
    return folder / "app", slimmed


@pytest.mark.parametrize(
    ("release", "seed", "count"),
    [
        (None, 0, 20),
        *(pytest.param(None, seed, 150, marks=big) for seed in (1, 2)),
        *(pytest.param(release, 5, 100, marks=big) for release in ("old-abi", "cuda")),
    ],
)
def test_inference_in_known_types(programs, tmp_path, release, seed, count):
    program = programs(release)
    operators = [*WITH_ONEDNN, *sample(seed, count)]
    known = {"inference_only": True, "dtypes": frozenset({"float32", "int64"})}
    why = ["registries", "autograd", "bfloat16"]
    app, slimmed = relinked(program, tmp_path, operators, "x86-64-v3", why=why, **known)
    assert slimmed.chains == tuple((f"`{name}` is not kept",) for name in why)
    for level in ("native", "avx2"):
        arguments, env = ("inference", "fl", *operators), slim.CPU_SETTINGS[level]
        printed = slim.same_results(program / "shared", app, *arguments, env=env)
        assert "aten::conv2d f4 result" in printed

    # oneDNN's kernels for older CPUs are gone, so a limit on it is raised.
    old, new = ({"ONEDNN_MAX_CPU_ISA": name} for name in ("SSE41", "AVX2"))
    arguments = ("inference", "f", *WITH_ONEDNN)
    expected = native.run(program / "shared", *arguments, env=new, ok=True).stdout
    assert native.run(app, *arguments, env=old, ok=True).stdout == expected

    gone = {"aten::poisson": "aten::poisson", "c10d::barrier": "c10d"}
    for operator, name in gone.items():
        printed = native.run(app, "inference", "f", operator, ok=True).stdout
        assert f"error torchlink: `{name}` was removed from this program" in printed
    assert "Could not find schema" in native.run(app, "inference", "f", "aten::nonsense").stdout


@big
@pytest.mark.parametrize(("seed", "count"), [(3, 10), (4, 150)])
def test_any_type_with_autograd(programs, tmp_path, seed, count):
    program = programs(None)
    operators = [*WITH_ONEDNN, *sample(seed, count)]
    app, _ = relinked(program, tmp_path, operators)
    for level in ("native", "sse4"):
        arguments, env = ("grad", "fdblc", *operators), slim.CPU_SETTINGS[level]
        slim.same_results(program / "shared", app, *arguments, env=env)


@big
def test_a_custom_function_keeps_only_the_backward_pass(tmp_path):
    native.build(tmp_path / "main.o", CUSTOM_FUNCTION, "-c", *native.torch_flags(), language="c++")
    whys = [f"--why={name}" for name in ("vmap", "functionalize", "torchscript", "backward")]
    arguments = ("static", "main.o", "--from-shared", "--blas=onednn", "-o", "link", *whys)
    printed = native.torchlink(*arguments, cwd=tmp_path, ok=True).stdout
    assert printed.count("is not kept") == 3
    assert "`at::Tensor::_backward(...)` asks for it, and the program imports that" in printed
    native.run("c++", "main.o", "@link/link.rsp", "-o", "app", cwd=tmp_path, ok=True)
    assert native.run(tmp_path / "app").returncode == 42
