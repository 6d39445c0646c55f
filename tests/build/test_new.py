import os
import sys

import pytest

from tests.support import native, ort, projects, sites
from torchlink.build.new import project_name


def test_the_app_runs_a_model(tmp_path):
    folder = tmp_path / "my app"
    assert "cmake --build" in native.torchlink("new", "app", folder, ok=True).stdout
    build = projects.build(folder, "-DCMAKE_BUILD_TYPE=None")
    assert "runs_saved_model" in projects.ctest(build).stdout
    app, model = build / "my_app", build / "model.pt"
    assert native.run(app, model, 2, 4, ok=True).stdout == "shape [2, 2], values 10 26 10 26\n"
    assert "cannot be multiplied" in native.run(app, model, 3, ok=False).stderr
    assert native.run(app, "absent.pt").returncode == 1
    assert native.codes(app) == []


def test_the_extension_builds_into_a_wheel_and_needs_no_import_torch(tmp_path):
    folder, site = tmp_path / "my ops", sites.Site(tmp_path / "elsewhere")
    native.torchlink("new", "extension", folder, ok=True)
    settings = {"build-dir": "build", "cmake.build-type": "None"}
    code = f"from scikit_build_core.build import build_wheel; build_wheel('dist', {settings})"
    native.python(code, cwd=folder, ok=True)
    projects.ctest(folder / "build")

    native.run(sys.executable, "-m", "zipfile", "-e", *folder.glob("dist/*"), site.path, ok=True)
    module = next(site.path.glob("my_ops/_native.*"))
    assert str(native.TORCH) not in native.run("readelf", "-d", module).stdout
    result = site.run("import _native; print(_native.create_tensor())", cwd=module.parent, ok=True)
    assert result.stdout == "tensor([0., 1., 2.])\n"
    assert site.findings(module) == []


@pytest.mark.parametrize("kind", ["app", "extension", "ort-op"])
def test_the_generated_python_is_clean(tmp_path, kind):
    native.torchlink("new", kind, tmp_path, ok=True)
    ruff = (sys.executable, "-m", "ruff")
    settings = ("--isolated", "--no-cache", "--line-length", "100", tmp_path)
    native.run(*ruff, "check", "--select", "E,F,B", *settings, ok=True)
    assert (tmp_path / "README.md").exists()


def test_swap_nodes_refuses_slips_in_a_line(tmp_path):
    import onnx

    native.torchlink("new", "ort-op", tmp_path, "--op", "aten::relu", ok=True)
    text = '<ir_version: 8, opset_import: ["" : 17]> g (float[1] x) => (float[1] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    for arguments, words in {
        ("README.md", "out.onnx"): "is not an ONNX model",
        ("m.onnx", "absent/out.onnx"): "No such file",
        ("m.onnx", "out.onnx", "--set", "a=1"): "only with --replace",
    }.items():
        said = native.run(sys.executable, "swap_nodes.py", *arguments, cwd=tmp_path, ok=False)
        assert words in said.stderr
        assert "Traceback" not in said.stderr


def test_a_named_torch_is_remembered(tmp_path):
    root = projects.shared_mock(tmp_path / "other @name@ torch")
    native.torchlink("new", "app", tmp_path / "app", "--torch", root, ok=True)
    assert f"torch 2.9.0 in {root}" in projects.configure(tmp_path / "app").stdout


def test_the_printed_commands_work_without_torchlink_on_the_path(tmp_path):
    folders = [os.path.dirname(native.tool(name)) for name in ("cmake", "c++", "make")]
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(os.path.realpath(sys.executable))
    bare = {"PATH": os.pathsep.join([str(tmp_path / "bin"), *folders]), "VIRTUAL_ENV": None}
    said = native.torchlink("new", "app", "--", "-app", cwd=tmp_path, env=bare, ok=True).stdout
    (tmp_path / "-app/main.cpp").write_text("int main() {}")
    for line in said.splitlines()[-3:-1]:
        native.run("sh", "-c", line, cwd=tmp_path, env=bare, ok=True)


def test_a_folder_with_files_is_never_overwritten(tmp_path):
    (tmp_path / "main.cpp").write_text("mine")
    assert "already has files" in native.refusal("new", "app", tmp_path)
    assert "not a directory" in native.refusal("new", "app", tmp_path / "main.cpp")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("main.cpp", "mine")]


def test_the_current_folder_stays_usable(tmp_path):
    listing = native.run("sh", "-ec", "torchlink new app . >/dev/null; ls", cwd=tmp_path, ok=True)
    assert "main.cpp" in listing.stdout


@pytest.mark.parametrize(
    ("folder", "kind", "name"),
    [
        ("fast-ops/", "extension", "fast_ops"),
        ('$(x); "y"\n', "app", "x_y"),
        ("3d", "app", "my_3d"),
        ("test", "app", "my_test"),
        ("Testing", "app", "my_Testing"),
        ("json", "extension", "my_json"),
        ("class", "extension", "my_class"),
        ("模型", "ort-op", "ort_op"),
    ],
)
def test_the_project_is_named_after_its_folder(folder, kind, name):
    assert project_name(folder, kind) == name


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        ("aten::upsample_nearest_3d", "did you mean `aten::upsample_nearest3d`"),
        ("aten::topk.value", "did you mean `aten::topk.values`"),
        ("aten::add", "several overloads; name `aten::add.Tensor` or `aten::add.Scalar`"),
        ("aten::relu_", "may not change its inputs; try `aten::relu`"),
        ("aten::topk.values", "writes into `values` and `indices`"),
        ("aten::fft_rfft", "a complex tensor"),
        ("aten::item", "returns `Scalar`"),
        ("aten::index.Tensor", "nothing for `Tensor?[] indices`"),
        ("aten::_foreach_add.List", "several lists"),
        ("torchvision::nms", "only `aten::`"),
        ("a\x1b[31m\nb", "no operator"),
        ("", "no operator"),
    ],
)
def test_an_operator_that_cannot_be_wrapped_is_refused(tmp_path, operator, message):
    assert message in native.refusal("new", "ort-op", tmp_path / "new", "--op", operator)
    assert not os.listdir(tmp_path)


def test_options_of_another_kind_are_refused(tmp_path):
    assert "are for `new ort-op`" in native.refusal("new", "app", tmp_path, "--op", "relu")


def test_onnx_runtime_s_headers(tmp_path):
    folder = tmp_path / "op"
    assert "onnxruntime-cpp" in native.refusal("new", "ort-op", folder, "--onnxruntime", tmp_path)
    native.torchlink("new", "ort-op", folder, ok=True)
    nowhere = (f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY")
    assert "-DONNXRUNTIME_ROOT=PATH" in projects.configure(folder, *nowhere, ok=False).stderr
    projects.configure(folder, "-UCMAKE_FIND_ROOT_PATH*", env={"CONDA_PREFIX": ort.prefix()})
    for index, path in enumerate((ort.include_dir(), ort.include_dir() / "onnxruntime_c_api.h")):
        native.torchlink("new", "ort-op", tmp_path / f"op{index}", "--onnxruntime", path, ok=True)
    projects.configure(tmp_path / "op1")
