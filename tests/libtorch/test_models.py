import io
import json
import pickle
import re
import struct
import sys
import zipfile

import onnx
import pytest
import yaml
from onnx import helper

from tests.support import fuzz, models, native
from torchlink.base.errors import FileError
from torchlink.libtorch.models import script, shims
from torchlink.libtorch.models.onnx_nodes import node_of
from torchlink.libtorch.models.reader import is_package, read_model, unpack_libraries

FILES = [
    ("convolutional", "traced"),
    ("convolutional", "frozen"),
    ("convolutional", "exported"),
    ("transformer", "scripted"),
    ("transformer", "exported"),
    ("recurrent", "scripted"),
    ("recurrent", "frozen"),
    ("recurrent", "lite"),
    ("recurrent", "flatbuffer"),
    ("branching", "exported"),
]

SYNTAX = """
import enum, json, sys, torch
from typing import Dict, List, Optional

class Colour(enum.Enum):
    RED = 1
    BLUE = 2

class Syntax(torch.nn.Module):
    def forward(self, x, sizes: List[int], table: Dict[str, float], c: Colour, o: Optional[int]):
        print("torch.fake(x) ops.fake.op(", str(sizes[0]), c.name, c.value)
        y = (-x + 1).relu() @ x.t() ** 2
        rows: List[List[float]] = y.tolist()
        if o is not None and bool(y.sum()):
            y = y.narrow(0, o, x.argmax()) * float(x.max()) + int(x.min())
        return y.clamp(min=float("-inf")), sorted(sizes), table["a"], rows[0][1], len(rows)

def answer(module, name):
    module.save(name)
    json.dump(torch.jit.export_opnames(torch.jit.load(name)), open(name + ".json", "w"))

answer(torch.jit.script(Syntax()), "syntax.pt")
linear = torch.nn.Sequential(torch.ao.nn.quantized.dynamic.Linear(4, 4)).eval()
answer(torch.jit.freeze(torch.jit.script(linear)), "quantized.pt")
torch.save(torch.nn.Linear(2, 2).state_dict(), "weights.pt")
torch.save(torch.nn.Linear(2, 2), "module.pt")
torch.save({}, "legacy.pt", _use_new_zipfile_serialization=False)
names = {str(schema).partition("(")[0] for schema in torch._C._jit_get_all_schemas()}
json.dump(sorted(names), open("all.json", "w"))
"""


@pytest.fixture(scope="module")
def files():
    return dict(zip(FILES, models.models(*FILES), strict=True))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    (folder / "make.py").write_text(SYNTAX)
    native.run(sys.executable, "make.py", cwd=folder, ok=True)
    return folder


def families(names):
    return {name.partition(".")[0] for name in names}


def zipped(members, compression=zipfile.ZIP_STORED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def assert_agrees_with_torch(file, form):
    ours, theirs = set(read_model(str(file)).operators), models.torch_answer(file)
    if form in ("exported", "flatbuffer"):
        assert ours == theirs
    elif form == "traced":
        assert ours == families(theirs)
    else:
        assert theirs <= ours if form == "lite" else families(theirs) <= ours


@pytest.mark.parametrize(("network", "form"), FILES)
def test_agrees_with_torch(files, network, form):
    assert_agrees_with_torch(files[network, form], form)


@pytest.mark.big
@pytest.mark.parametrize("environment", ["old-abi", "newest"])
def test_files_of_other_releases(environment):
    for (_, form), file in zip(FILES, models.models(*FILES, environment=environment), strict=True):
        assert_agrees_with_torch(file, form)


def test_operators_written_as_syntax_count_and_strings_do_not(saved):
    ours = set(read_model(str(saved / "syntax.pt")).operators)
    assert families(models.torch_answer(saved / "syntax.pt")) <= ours
    assert ours <= families(json.loads((saved / "all.json").read_text())) | {"prim::tolist"}


@pytest.mark.parametrize("item", ["a[0]", "((a)[0])[1]", "(self.a)[0]", "(f(a))[0]", "((a).b)[0]"])
def test_a_list_item_in_every_spelling(item):
    assert "aten::__getitem__" in script.read_sources([f"return {item}".encode()])[0]
    assert script.read_sources([b"b : List[int] = (a)[0]"])[0] == {"prim::TupleIndex"}


def test_a_class_that_only_a_pickle_names(saved):
    model = read_model(str(saved / "quantized.pt"))
    assert "quantized::linear_dynamic" in model.operators
    assert model.classes == ("quantized.LinearPackedParamsBase",)


def test_every_shim_stands_for_a_real_operator(saved):
    headers = native.TORCH / "include/torch/csrc/inductor/aoti_torch"
    paths = [*headers.glob("generated/c_shim_[ac]*.h"), headers / "c/shim_cpu.h"]
    symbols = {s for path in paths for s in re.findall(r"(aoti_torch_\w+)\(", path.read_text())}
    known = set(json.loads((saved / "all.json").read_text()))
    known |= families(known)
    found = {symbol: shims.operators([symbol]) for symbol in symbols}
    assert len(found) > 200
    assert {symbol: ops for symbol, ops in found.items() if not ops or ops - known} == {}


@pytest.mark.big
@pytest.mark.parametrize("environment", [None, "newest"])
def test_a_compiled_package(tmp_path, environment):
    file = str(models.model("small", "aoti", environment))
    model = read_model(file)
    assert model.kind == "aotinductor"
    assert {"aten::addmm.out", "aten::cumsum", "aten::linalg_matrix_exp"} <= set(model.operators)
    (library,) = unpack_libraries(model, str(tmp_path))
    assert set(model.operators) - set(read_model(library).operators) == {"aten::linalg_matrix_exp"}


def package(tmp_path):
    source = "void aoti_torch_cpu_mm_out(); void aoti_torch_get_dim();\n"
    source += (
        "void AOTInductorModelContainerRun() { aoti_torch_cpu_mm_out(); aoti_torch_get_dim(); }"
    )
    calls = {"nodes": [{"node": {"target": "gadget::twice.int", "inputs": []}}]}
    return zipped({
        "m/archive_format": "pt2",
        "m/data/aotinductor/model/a.so": native.build(tmp_path / "a.so", source).read_bytes(),
        "m/data/aotinductor/model/a.json": json.dumps(calls),
    })  # fmt: skip


def test_shims_and_proxy_calls(tmp_path):
    (file := tmp_path / "renamed.zip").write_bytes(package(tmp_path))
    assert is_package(str(file))
    assert read_model(str(file)).operators == ("aten::mm.out", "gadget::twice.int")


def onnx_model():
    def node(operator):
        domain, kind = node_of(operator)
        return helper.make_node(kind, ["x"], ["y"], domain=domain)

    branch = helper.make_graph([node("aten::erf")], "branch", [], [])
    nodes = [
        node("aten::add.Tensor"),
        helper.make_node("Relu", ["x"], ["y"]),
        helper.make_node("topk", ["x"], ["y"], domain="com.example"),
        helper.make_node("ATen", ["x"], ["y"], domain="org.pytorch.aten", operator="triu"),
        helper.make_node("If", ["x"], ["y"], then_branch=branch, else_branch=branch),
    ]
    weight = helper.make_tensor("w", onnx.TensorProto.FLOAT, [8], bytes(32), raw=True)
    function = helper.make_function("local", "f", ["x"], ["y"], [node("aten::topk")], [])
    graph = helper.make_graph(nodes, "main", [], [], [weight])
    return helper.make_model(graph, functions=[function]).SerializeToString()


def test_onnx_subgraphs_and_functions(tmp_path):
    (file := tmp_path / "m.onnx").write_bytes(onnx_model())
    expected = ("aten::add.Tensor", "aten::erf", "aten::topk", "aten::triu")
    assert read_model(str(file)).operators == expected


def test_the_three_formats_of_the_command(files):
    pair = (files["branching", "exported"], files["convolutional", "exported"])
    expected = sorted(models.torch_answer(pair[0]) | models.torch_answer(pair[1]))
    assert native.torchlink("ops", *pair, ok=True).stdout.splitlines() == expected
    assert yaml.safe_load(native.torchlink("ops", *pair, "--format", "yaml").stdout) == expected
    report = native.report("ops", *pair)
    assert report["operators"] == expected
    assert [model["kind"] for model in report["models"]] == ["exported"] * 2


@pytest.mark.parametrize(
    ("name", "words"),
    [("weights.pt", "state_dict"), ("module.pt", "Python module"), ("legacy.pt", "legacy pickle")],
)
def test_checkpoints_are_named(saved, name, words):
    assert words in native.refusal("ops", saved / name)


BAD = {
    "safetensors": struct.pack("<Q", 8) + b'{"a":{}}',
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
    "Python pickle": pickle.dumps([1]),
    "web page": b"<!DOCTYPE html><html>",
    "text file": b"hello\n",
    "empty": b"",
    "wheel": zipped({"a-1.dist-info/WHEEL": "", "a/b.py": ""}),
    "outside its folder": zipped({"m/constants.pkl": "", "m/code/../../../x.py": ""}),
    "damaged zip": zipped({"m/constants.pkl": "x" * 99})[:60],
    "damaged model": zipped({"m/archive_format": "pt2", "m/models/m.json": "[" * 100_000}),
    "not an operator's name": zipped(
        {"archive_format": "", "models/m.json": '{"inputs": 0, "target": "a::$(b)\\n"}'}
    ),
}


@pytest.mark.parametrize("words", BAD)
def test_bad_input_is_named(tmp_path, words):
    (file := tmp_path / "model.pt").write_bytes(BAD[words])
    with pytest.raises(FileError) as refusal:
        read_model(str(file))
    assert words in refusal.value.reason


def test_a_zip_bomb_is_refused(tmp_path):
    members = {"m/constants.pkl": "", "m/code/a.py": bytes(70 << 20)}
    (file := tmp_path / "bomb.pt").write_bytes(zipped(members, zipfile.ZIP_DEFLATED))
    assert "past the limit" in native.refusal("ops", file)


def test_a_pickle_is_never_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    members = dict.fromkeys(("m/constants.pkl", "m/bytecode.pkl"), pickle.dumps(Marker(), 2))
    (file := tmp_path / "m.ptl").write_bytes(zipped(members))
    assert read_model(str(file)).operators == ()
    assert not (tmp_path / "ran").exists()


def mutate_a_record(sample, rng):
    """Inside the archive, so that the checksum does not refuse it first."""
    with zipfile.ZipFile(io.BytesIO(sample)) as archive:
        members = {n: archive.read(n) for n in archive.namelist() if not re.search(r"\d$|debug", n)}
    name = rng.choice([name for name in members if name.endswith(("py", "pkl", "json", "so"))])
    return zipped({**members, name: fuzz.mutate(members[name], rng)})


@pytest.mark.parametrize("key", [FILES[7], FILES[8], FILES[9]])
def test_fuzz_torch_files(files, tmp_path, key):
    sample = files[key].read_bytes()
    fuzz.survives(read_model, sample, tmp_path / "m")
    if sample.startswith(b"PK"):
        assert fuzz.survives(read_model, sample, tmp_path / "m", mutate=mutate_a_record)


def test_fuzz_onnx_and_packages(tmp_path):
    assert fuzz.survives(read_model, onnx_model(), tmp_path / "m")
    assert fuzz.survives(read_model, package(tmp_path), tmp_path / "m", mutate=mutate_a_record)
