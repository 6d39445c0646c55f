"""The generated custom operators, run by the real ONNX Runtime and compared with torch."""

import contextlib
import pickle
import runpy
import sys
from random import Random
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper

from tests.support import mkl, native, ort, projects, resizes
from torchlink.base.environment import Environment
from torchlink.build.ort_operator import obstacle
from torchlink.libtorch.installs.locate import torch_at
from torchlink.libtorch.operators.schemas import read_schemas

F = torch.nn.functional
ERRORS = onnxruntime.capi.onnxruntime_pybind11_state
RANDOM = np.random.default_rng(0)
X, ROW = RANDOM.standard_normal((3, 4), np.float32), RANDOM.standard_normal(4, np.float32)
VOLUME = RANDOM.standard_normal((1, 2, 3, 4, 5), np.float32)
INTEGERS = np.arange(12).reshape(3, 4)

# The operator, the node's inputs and attributes, and the same thing in torch.
CASES = [
    (
        "upsample_nearest3d",
        [VOLUME],
        {"output_size": [6, 5, 7]},
        lambda x: F.interpolate(x, (6, 5, 7)),
    ),
    ("upsample_nearest3d", [VOLUME], {"output_size": 4}, lambda x: F.interpolate(x, 4)),
    (
        "upsample_nearest3d.vec",
        [VOLUME],
        {"scale_factors": [2, 1, 3]},
        lambda x: F.interpolate(x, None, (2, 1, 3)),
    ),
    (
        "upsample_trilinear3d",
        [VOLUME],
        {"output_size": [6, 5, 7], "align_corners": True},
        lambda x: F.interpolate(x, (6, 5, 7), mode="trilinear", align_corners=True),
    ),
    ("topk", [X], {"k": 2, "dim": 0, "largest": False}, lambda x: x.topk(2, 0, False)),
    ("topk", [X.astype(np.float16)], {"k": 1}, lambda x: x.topk(1).values),
    ("cat", [X, X[:1], X[:0]], {}, lambda *xs: torch.cat(xs)),
    (
        "layer_norm",
        [X, None, ROW],
        {"normalized_shape": [4], "eps": 0.5},
        lambda x, b: F.layer_norm(x, [4], None, b, 0.5),
    ),
    ("layer_norm", [X], {"normalized_shape": [4]}, lambda x: F.layer_norm(x, [4])),
    ("clamp", [X], {"max": 0.25}, lambda x: x.clamp(max=0.25)),
    ("clamp", [INTEGERS], {"min": 2, "max": 1 << 40}, lambda x: x.clamp(min=2)),
    ("add.Tensor", [INTEGERS, ROW], {"alpha": 3}, lambda a, b: a.add(b, alpha=3)),
    ("gelu", [X], {"approximate": "tanh"}, lambda x: F.gelu(x, approximate="tanh")),
    (
        "sum.dim_IntList",
        [X],
        {"dim": [1], "dtype": TensorProto.DOUBLE},
        lambda x: x.sum(1, dtype=torch.double),
    ),
    ("sum.dim_IntList", [X], {"dim": []}, torch.sum),
    ("nonzero", [X > 0], {}, torch.nonzero),
    ("split.Tensor", [X], {"split_size": 3, "dim": 1}, lambda x: x.split(3, 1)),
    ("softmax.int", [X[:0]], {"dim": 1}, lambda x: x.softmax(1)),
    ("to.dtype", [X], {"dtype": TensorProto.DOUBLE}, lambda x: x.double()),
    ("hann_window", [], {"window_length": 5}, lambda: torch.hann_window(5)),
]

RUN_CASES = """
import pickle, sys
plugin, order = sys.argv[1:]
if order == "before":
    import torch
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(plugin)

def run_all():
    for model, feeds, expected in pickle.load(open("cases.pickle", "rb")):
        for got, wanted in zip(onnxruntime.InferenceSession(model, options).run(None, feeds), expected, strict=True):
            numpy.testing.assert_array_equal(got, wanted, strict=True)

run_all()
assert ("torch" in sys.modules) == (order == "before")
if order == "after":
    import torch
    assert torch.ones(2).sum() == 2
    run_all()
print(len({line.split()[-1] for line in open("/proc/self/maps") if "libtorch_cpu" in line}))
"""  # noqa: E501


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return ort.build_plugin(tmp_path_factory.mktemp("my op"), *(case[0] for case in CASES))


@pytest.fixture(scope="module")
def helpers(plugin):
    return SimpleNamespace(**runpy.run_path(str(plugin.parents[1] / "swap_nodes.py")))


def value(name, like, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(like.dtype), shape)


def model_of(nodes, inputs, outputs, *opsets, constants=()):
    graph = helper.make_graph(nodes, "test", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", 18), *opsets]
    return helper.make_model(graph, ir_version=8, opset_imports=opsets)


def single_node(helpers, operator, inputs, attributes, outputs):
    feeds = {f"in{index}": x for index, x in enumerate(inputs) if x is not None}
    names = ["" if x is None else f"in{index}" for index, x in enumerate(inputs)]
    results = [value(f"out{index}", x) for index, x in enumerate(outputs)]
    operator = f"aten::{operator}"
    node = helpers.make_node(operator, names, [result.name for result in results], **attributes)
    sources = [value(name, x) for name, x in feeds.items()]
    return model_of([node], sources, results, helpers.opset(operator)), feeds


def run(model, feeds, *plugins):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    for plugin in plugins:
        options.register_custom_ops_library(str(plugin))
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def run_cases(plugin, helpers, folder, order):
    """Returns how many shared libtorches the process had."""
    cases = []
    for operator, inputs, attributes, in_torch in CASES:
        results = in_torch(*(torch.from_numpy(x) for x in inputs if x is not None))
        expected = [x.numpy() for x in ([results] if torch.is_tensor(results) else results)]
        model, feeds = single_node(helpers, operator, inputs, attributes, expected)
        cases.append((model.SerializeToString(), feeds, expected))
    (folder / "cases.pickle").write_bytes(pickle.dumps(cases))
    result = native.run(sys.executable, "-c", RUN_CASES, plugin, order, cwd=folder, ok=True)
    return int(result.stdout)


@pytest.mark.parametrize("order", ["before", "after", "never"])
def test_results_are_torch_s_whenever_torch_is_imported(plugin, helpers, tmp_path, order):
    assert run_cases(plugin, helpers, tmp_path, order) == 1


@pytest.mark.big
def test_a_plugin_with_a_private_libtorch(helpers, tmp_path):
    settings = {"env": {"MKLROOT": mkl.mklroot()}, "settings": ["-DSTATIC_TORCH=ON"]}
    private = ort.build_plugin(tmp_path / "op", *(case[0] for case in CASES), **settings)
    for order, shared in (("before", 1), ("after", 1), ("never", 0)):
        assert run_cases(private, helpers, tmp_path, order) == shared
    projects.ctest(private.parent)
    exports = native.run("nm", "-D", "--defined-only", "-j", private, ok=True).stdout
    assert exports.split() == ["RegisterCustomOps"]
    assert native.codes(private) == native.codes(private, "--after", "torch") == []


def test_the_project_s_own_test_passes(plugin):
    projects.ctest(plugin.parent)


def test_only_the_entry_point_is_exported(plugin):
    exports = native.run("nm", "-D", "--defined-only", "-j", plugin, ok=True).stdout
    assert exports.split() == ["RegisterCustomOps"]
    assert native.codes(plugin) == []


@pytest.mark.parametrize(
    ("operator", "attributes", "allocates"),
    [
        ("upsample_nearest3d", {"output_size": 16}, False),
        ("layer_norm", {"normalized_shape": 5}, True),
    ],
)
def test_torch_neither_allocates_nor_copies_where_it_writes_in_place(
    plugin, helpers, operator, attributes, allocates
):
    model, feeds = single_node(helpers, operator, [VOLUME], attributes, [VOLUME])
    with torch.profiler.profile(profile_memory=True) as profile:
        [result] = run(model, feeds, plugin)
    events = profile.events()
    assert any(event.name == f"aten::{operator}" for event in events)
    assert any(event.cpu_memory_usage >= result.nbytes for event in events) == allocates
    assert any(event.name == "aten::copy_" for event in events) == allocates


@pytest.mark.parametrize(
    ("inputs", "attributes", "outputs", "message"),
    [
        ([X], {"k": 9}, [X], "k out of range"),
        ([X], {}, [X], "lacks the attribute `k`"),
        ([X], {"k": 1, "dim": 0.5}, [X], "`dim` has the wrong type"),
        ([X], {"k": 1, "dim": "last"}, [X], "`dim` has the wrong type"),
        ([X], {"k": [1, 2]}, [X], "`k` has the wrong type"),
        ([X], {"k": 1}, [X, X], "declares output 1 as Float, but torch gives Long"),
        ([X], {"k": 1}, [X, INTEGERS, X], "has 3 outputs, but torch gives 2"),
        ([X.astype(np.uint32)], {"k": 1}, [X], "element type 12 is not supported"),
    ],
)
def test_faults_become_errors_of_onnx_runtime(
    plugin, helpers, inputs, attributes, outputs, message
):
    with pytest.raises((ERRORS.Fail, ERRORS.RuntimeException), match=message):
        run(*single_node(helpers, "topk", inputs, attributes, outputs), plugin)


def test_a_misspelled_attribute_is_refused(helpers):
    with pytest.raises(ValueError, match="no attribute axis"):
        helpers.make_node("aten::topk", ["x"], ["y"], k=1, axis=0)


def test_two_plugins_serve_one_session(plugin, helpers, tmp_path):
    other = ort.build_plugin(tmp_path, "relu")
    relu = helper.make_node("relu", ["x"], ["h"], domain="torchlink.aten.relu")
    nodes = [relu, helpers.make_node("aten::clamp", ["h"], ["y"], max=0.5)]
    opsets = (helper.make_opsetid(relu.domain, 1), helpers.opset("aten::clamp"))
    model = model_of(nodes, [value("x", X)], [value("y", X)], *opsets)
    model.graph.value_info.append(value("h", X))
    np.testing.assert_array_equal(run(model, {"x": X}, plugin, other)[0], X.clip(0, 0.5))


TRANSFORMATION = "coordinate_transformation_mode"
AS_EXPORTED = {TRANSFORMATION: "asymmetric", "nearest_mode": "floor"}


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"scales": [1, 1, 2, 2, 2]}, None),
        ({"scales": [1, 1, 1.5, 0.5, 2.5], **AS_EXPORTED}, None),
        ({"sizes": [1, 2, 7, 8, 3], **AS_EXPORTED}, None),
        ({"scales": [1, 1, 2, 3, 1], "shape": ["n", 2, "d", "h", "w"]}, None),
        ({"scales": [1, 1, 2, 2, 3], "opset": 10}, None),
        ({"scales": [2, 3], "axes": [-1, 2]}, None),
        ({"scales": [1, 1, 1.5, 1, 1], "shape": [1, 2, "d", 4, 5], **AS_EXPORTED}, None),
        ({"scales": [1, 1, 1, 1.25, 1], "nearest_mode": "ceil"}, "other elements"),
        (
            {"sizes": [1, 2, 3, 4, 7], "nearest_mode": "round_prefer_ceil"},
            "`--op aten::_upsample_nearest_exact3d`",
        ),
        ({"scales": [1, 1, 2, 2, 2], "mode": "linear"}, None),
        ({"sizes": [1, 2, 7, 2, 9], "mode": "linear", TRANSFORMATION: "align_corners"}, None),
        ({"sizes": [1, 2, 7, 2, 9], "mode": "linear", "shape": [1, 2, "d", "h", "w"]}, None),
        ({"sizes": [1, 2, 7, 2, 9], "mode": "linear", TRANSFORMATION: "asymmetric"}, "asymmetric"),
        ({"sizes": [1, 2, 7, 2, 9], "mode": "linear", "antialias": 1}, "antialias=1"),
        ({"scales": [1, 2, 2, 2, 2]}, "channels"),
        ({"scales": [1, 1, 1.3, 1, 1], "shape": [1, 2, "d", 4, 5], **AS_EXPORTED}, "sizes vary"),
    ],
)
def test_resize_is_swapped_only_where_the_result_stays(plugin, helpers, settings, kept):
    model = resizes.model(**{"shape": VOLUME.shape, **settings})
    expected = run(model, {"x": VOLUME})
    swapped, reasons = helpers.swap(model)
    onnx.checker.check_model(model)
    assert (swapped, len(reasons)) == ((0, 1) if kept else (1, 0))
    assert not kept or kept in reasons[0]
    assert any(node.op_type in ("Resize", "Constant") for node in model.graph.node) == bool(kept)
    tolerance = 1e-5 if "mode" in settings else 0
    np.testing.assert_allclose(run(model, {"x": VOLUME}, plugin), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("shape", "settings", "reason"),
    [
        (VOLUME.shape, {"mode": "cubic"}, "no 3-D cubic"),
        ([1, 2, 3, 4], {"mode": "cubic", "cubic_coeff_a": -1.0}, "cubic_coeff_a=-1.0"),
        ([1, 2, 3, 4], {"mode": "cubic"}, "`--op aten::upsample_bicubic2d`"),
        ([1, 2, 3], {TRANSFORMATION: "tf_crop_and_resize"}, "tf_crop_and_resize"),
        ([1, 2, 3], {"mode": "linear", "dtype": TensorProto.UINT8}, "uint8"),
    ],
)
def test_a_resize_that_stays_is_named(helpers, shape, settings, reason):
    model = resizes.model(shape, [1, 1, *[2] * (len(shape) - 2)], **settings)
    swapped, [said] = helpers.swap(model)
    assert not swapped
    assert reason in said


def test_sizes_that_an_exporter_computes_from_the_shape(plugin, helpers):
    model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    resize (float[n, 2, d, h, w] x) => (float[a, b, c, e, f] y)
    <int64[1] zero = {0}, int64[1] two = {2}, float[3] wanted = {6, 5, 7}>
    {
        shape = Shape (x)
        first = Slice (shape, zero, two, zero)
        last = Cast <to = 7> (wanted)
        sizes = Concat <axis = 0> (first, last)
        y = Resize <mode = "linear"> (x, , , sizes)
    }
    """)
    expected = run(model, {"x": VOLUME})
    assert helpers.swap(model)[0] == 1
    np.testing.assert_allclose(run(model, {"x": VOLUME}, plugin), expected, atol=1e-5)


def agreeing(helpers, number, varying):
    """For random nodes, each operator that is said to agree, its arguments, an input and result."""
    random = Random(0)
    for _ in range(number):
        shape, settings = resizes.random_settings(random, varying)
        model, x = resizes.model(**settings), RANDOM.random(shape, np.float32)
        graph, node = helpers.Graph(model), model.graph.node[2]
        [expected] = run(model, {"x": x})
        for operator in helpers.resize_match.METHODS:
            with contextlib.suppress(helpers.KeepError):
                given, axes = helpers.resize_filter(node, graph), helpers.resize_axes(node, graph)
                yield operator, helpers.resize_match.arguments(operator, given, axes), x, expected


def test_each_of_torch_s_resizes_is_chosen_only_where_it_agrees(helpers):
    chosen = set()
    for operator, arguments, x, expected in agreeing(helpers, 300, varying=0.01):
        name, _, overload = operator.removeprefix("aten::").partition(".")
        unset = dict.fromkeys(["output_size", "scale_factors"] if overload else [])
        function = getattr(getattr(torch.ops.aten, name), overload or "default")
        got = function(torch.from_numpy(x), **(unset | arguments))
        np.testing.assert_allclose(
            got, expected, atol=0 if "nearest" in name else 2e-4, strict=True
        )
        chosen.add(operator)
    assert chosen == set(helpers.resize_match.METHODS)


@pytest.mark.big
def test_every_resize_in_a_real_plugin(helpers, tmp_path):
    plugin = ort.build_plugin(tmp_path, *helpers.resize_match.METHODS)
    projects.ctest(plugin.parent)
    own = SimpleNamespace(**runpy.run_path(str(tmp_path / "swap_nodes.py")))
    for operator, arguments, x, expected in agreeing(own, 2000, varying=0.1):
        node = single_node(own, operator.removeprefix("aten::"), [x], arguments, [x])
        tolerance = 0 if "nearest" in operator else 2e-4
        np.testing.assert_allclose(run(*node, plugin)[0], expected, atol=tolerance, strict=True)


@pytest.fixture
def swap_command(helpers, tmp_path, monkeypatch):
    """Runs the script's `main` on a model. Returns the model that it wrote."""

    def command(model, *options):
        onnx.save(model, tmp_path / "in.onnx")
        words = ["swap_nodes.py", tmp_path / "in.onnx", tmp_path / "out.onnx", *options]
        monkeypatch.setattr(sys, "argv", list(map(str, words)))
        helpers.main()
        return onnx.load(tmp_path / "out.onnx")

    return command


@pytest.mark.parametrize(
    "options",
    [
        "--op aten::upsample_trilinear3d",
        "--op aten::upsample_trilinear3d --set output_size=[6,8,10] --set align_corners=False",
        "--op aten::upsample_nearest3d.vec",
        "",
    ],
)
def test_a_resize_that_is_replaced_as_told_runs(plugin, swap_command, options):
    model = resizes.model(VOLUME.shape, [1, 1, 2, 2, 2], mode="linear")
    swapped = swap_command(model, "--replace", "Resize", *options.split())
    onnx.checker.check_model(swapped, full_check=True)
    [expected] = run(model, {"x": VOLUME})
    if "trilinear" not in options:
        expected = F.interpolate(torch.from_numpy(VOLUME), scale_factor=2)
    np.testing.assert_allclose(run(swapped, {"x": VOLUME}, plugin)[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("Resize --op aten::gelu", "it has 3 inputs, and aten::gelu takes 1"),
        ("Resize --op aten::upsample_trilinear3d", "has 4 dimensions"),
        ("Identity --op aten::add.Tensor", "no input for `other`"),
        ("Identity --op aten::topk", "needs `SymInt k`; add --set k=VALUE"),
        ("Identity --op aten::topk --set k=two", "'two' does not suit `SymInt k`"),
        ("Identity --op aten::topk --set k=[1,2]", "[1, 2] does not suit"),
    ],
)
def test_a_node_that_would_not_fit_is_not_written(swap_command, tmp_path, capsys, options, reason):
    with pytest.raises(SystemExit, match="no node was swapped"):
        swap_command(resizes.model([1, 2, 3, 4], [1, 1, 2, 2]), "--replace", *options.split())
    assert reason in capsys.readouterr().err
    assert not (tmp_path / "out.onnx").exists()


def test_a_graph_that_the_checker_refuses_is_not_written(
    helpers, swap_command, tmp_path, monkeypatch
):
    def drop_too_much(graph, names):
        del graph.node[1]

    monkeypatch.setitem(helpers.main.__globals__, "drop_constants", drop_too_much)
    with pytest.raises(SystemExit, match="checker refuses the new graph"):
        swap_command(resizes.model(VOLUME.shape, [1, 1, 2, 2, 2]))
    assert not (tmp_path / "out.onnx").exists()


def test_the_helper_as_a_command(plugin, tmp_path):
    nodes = [
        helper.make_node("Softmax", ["x"], ["a"], axis=0),
        helper.make_node("Concat", ["a", "x"], ["b"], axis=1),
        helper.make_node("Relu", ["b"], ["y"]),
    ]
    model = model_of(nodes, [value("x", X, X.shape)], [value("y", X)])
    onnx.save(model, tmp_path / "0.onnx")
    script = (sys.executable, plugin.parents[1] / "swap_nodes.py")
    assert "swapped: 2" in native.run(*script, "0.onnx", "1.onnx", cwd=tmp_path, ok=True).stdout
    assert "no node" in native.run(*script, "1.onnx", "2.onnx", cwd=tmp_path, ok=False).stderr
    told = ("--replace", "Relu", "--op", "aten::clamp", "--set", "min=0")
    native.run(*script, "1.onnx", "2.onnx", *told, cwd=tmp_path, ok=True)
    swapped = onnx.load(tmp_path / "2.onnx")
    assert all(node.domain for node in swapped.graph.node)
    np.testing.assert_allclose(run(swapped, {"x": X}, plugin), run(model, {"x": X}), rtol=1e-6)


@pytest.mark.big
def test_every_operator_that_is_accepted_compiles(tmp_path):
    known = read_schemas(torch_at(str(native.TORCH), Environment.current()))
    accepted = [f"--op={name}" for name, schema in known.items() if not obstacle(schema)]
    assert len(accepted) > 1000
    native.torchlink("new", "ort-op", tmp_path, *accepted, ok=True)
    options = (*projects.flags("--cflags"), f"-I{ort.include_dir()}", "-fmax-errors=20")
    native.run("c++", "-fsyntax-only", tmp_path / "operators.cpp", *options, ok=True)
