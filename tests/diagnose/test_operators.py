"""Each fault is shown by the real dispatcher, diagnosed, and cured as advised."""

import shlex
import shutil
import zipfile

import pytest

from tests.support import downloads, models, native, operators

KEEP = "-Wl,--no-as-needed"
CODE = "duplicate-registration"


@pytest.fixture
def work(tmp_path):
    folder = tmp_path / "it's a; $(folder)"
    folder.mkdir()
    for name in ("libgadget.so", "gadget.pt", "plain.pt"):
        shutil.copy(operators.built() / name, folder)
    return folder


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return operators.runner(tmp_path_factory.mktemp("app") / "app")


def rewritten(model, output, old, new):
    """The model as a torch with other operators would have saved it."""
    with zipfile.ZipFile(model) as source, zipfile.ZipFile(output, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, content.replace(old, new) if name.endswith(".py") else content)
    return output


def explained(log):
    return native.report("explain", input=log)["findings"]


def test_a_library_that_the_linker_dropped(work):
    model = work / "gadget.pt"
    app = operators.runner(work / "app", "-Wl,--as-needed", work / "libgadget.so")
    log = native.run(app, model, ok=False).stderr
    assert [finding["code"] for finding in explained(log)] == ["missing-custom-op"]
    (finding,) = native.findings(app, "--model", model)
    assert (finding["code"], finding["confidence"]) == ("missing-custom-op", "certain")
    assert "`gadget::twice`" in finding["message"]
    assert str(work / "libgadget.so") in finding["evidence"][0]
    operators.runner(app, *shlex.split(finding["fixes"][0]["summary"].split("`")[1]))
    assert native.run(app, model, ok=True).stdout == "42"
    assert native.codes(app, "--model", model) == []


def test_healthy_processes_are_silent(app, work):
    assert native.run(app, work / "plain.pt", ok=True).stdout == "42"
    real = models.models(("transformer", "scripted"), ("recurrent", "lite"))
    options = [word for model in (work / "plain.pt", *real) for word in ("--model", model)]
    assert native.codes(app, *options) == []
    assert native.codes(app, "--model", work / "gadget.pt", "--after", work / "libgadget.so") == []


def test_a_build_of_the_library_that_lacks_the_operator(work):
    app = operators.runner(work / "app", KEEP, work / "libgadget.so")
    model = rewritten(work / "gadget.pt", work / "new.pt", b".twice", b".quadruple")
    assert "gadget::quadruple" in native.run(app, model, ok=False).stderr
    (finding,) = native.findings(app, "--model", model)
    assert "libgadget.so defines operators in `gadget`" in finding["evidence"][0]


def test_an_operator_that_only_python_defines(app, work):
    new = b"quantized_decomposed.quantize_per_tensor"
    model = rewritten(work / "gadget.pt", work / "new.pt", b"gadget.twice", new)
    assert "Unknown builtin op" in native.run(app, model, ok=False).stderr
    (finding,) = native.findings(app, "--model", model)
    assert finding["code"] == "missing-custom-op"
    assert "_decomposed.py defines it in Python" in finding["evidence"][0]


def test_an_aten_operator_of_a_later_torch(app, work):
    model = rewritten(work / "plain.pt", work / "new.pt", b"torch.add", b"torch.from_the_future")
    log = native.run(app, model, ok=False).stderr
    assert native.codes(app, "--model", model) == ["torch-version-mismatch"]
    assert [finding["code"] for finding in explained(log)] == ["torch-version-mismatch"]


def test_a_basic_operator_unknown_to_a_program_means_a_static_link():
    (finding,) = explained("what():\nUnknown builtin op: aten::mul.\n")
    assert finding["code"] == "static-registration-dropped"


def test_one_library_from_two_paths(app, work):
    first = work / "libgadget.so"
    native.run("strip", first, ok=True)
    second = shutil.copy(first, work / "libops.so")
    after = ("--after", first, "--after", second)
    both = operators.runner(work / "app", KEEP, first, second)
    assert "Only a single TORCH_LIBRARY" in native.run(both, work / "plain.pt", ok=False).stderr
    assert native.codes(app, *after) == [CODE]
    second.unlink()
    second.symlink_to(first)
    native.run(both, work / "plain.pt", ok=True)
    assert native.codes(app, *after) == []


def test_a_second_copy_that_ignores_the_refusal_is_no_fault(app, work):
    first = operators.stable_library(work / "a/libops.so", "twin", "op(Tensor x) -> Tensor")
    second = shutil.copy(first, work / "libops.so")
    native.run(operators.runner(work / "app", KEEP, first, second), work / "plain.pt", ok=True)
    assert native.codes(app, "--after", first, "--after", second) == []


def test_two_libraries_that_claim_one_namespace(app, work):
    def outcome(second):
        both = operators.runner(work / "app", KEEP, work / "libgadget.so", second)
        after = ("--after", work / "libgadget.so", "--after", second)
        return native.run(both, work / "gadget.pt"), native.codes(app, *after)

    result, codes = outcome(operators.built() / "other.so")
    assert "Only a single TORCH_LIBRARY" in result.stderr
    assert codes == [CODE]
    result, codes = outcome(operators.stable_library(work / "part.so", "gadget", "extra() -> int"))
    assert (result.stdout, codes) == ("42", [])


@pytest.mark.big
def test_torchvision_is_named_in_a_real_environment():
    root, model = downloads.environment("cuda"), operators.built() / "vision.pt"
    python, load = root / "bin/python", f"import torch; torch.jit.load({str(model)!r})"
    assert "torchvision::nms" in native.python(load, executable=python, ok=False).stderr
    found = native.findings("--model", model, env={"VIRTUAL_ENV": root})
    (finding,) = (f for f in found if f["code"] == "missing-custom-op")
    assert "torchvision/_C_stable.so" in finding["evidence"][0]
    assert "`import torchvision`" in finding["fixes"][0]["summary"]
    native.python(f"import torchvision; {load}", executable=python, ok=True)


@pytest.mark.big
def test_a_model_that_is_too_new_for_a_real_torch(work):
    root = downloads.environment("old-abi")
    model = rewritten(work / "plain.pt", work / "new.pt", b"torch.add", b"torch._fused_rms_norm")
    load = f"import torch; torch.jit.load({str(model)!r})"
    assert "builtin op" in native.python(load, executable=root / "bin/python", ok=False).stderr
    found = native.findings("--model", model, env={"VIRTUAL_ENV": root})
    (finding,) = (f for f in found if f["code"] == "torch-version-mismatch")
    assert "torch 2.8 to" in finding["evidence"][0]


@pytest.mark.parametrize(
    ("schema", "expected"),
    [("", ["static-registration-dropped"]), ("add.Tensor(Tensor self) -> Tensor", [])],
)
def test_a_program_with_the_dispatcher_inside(work, schema, expected):
    """A mock for a static link: it has the dispatcher's strings and the operator's name."""
    strings = f'"Only a single TORCH_LIBRARY", "aten::add", "{schema}"'
    app = native.build(work / "app", f"const char *all[] = {{{strings}}}; int main() {{}}")
    assert native.codes(app, "--model", work / "plain.pt") == expected
