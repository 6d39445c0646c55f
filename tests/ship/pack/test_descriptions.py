"""What `pack` reads from a model and writes about it, without torch."""

import itertools
import json
import math
from pathlib import Path

import pytest

from tests.support import native
from torchlink.base.errors import FileError
from torchlink.build.pack import guards, user_files
from torchlink.libtorch.models.generated import Generated, Weights
from torchlink.libtorch.models.generated_inputs import read_inputs
from torchlink.libtorch.models.signature import Range, Signature, Size, Tensor
from torchlink.libtorch.models.structure import Node, read_structure

LEAF = {"type": None, "context": None, "children_spec": []}


def tree(kind, context, *children):
    return {"type": kind, "context": context, "children_spec": children}


@pytest.mark.parametrize(
    ("root", "expected"),
    [
        (LEAF, 0),
        (tree("builtins.tuple", "null", LEAF), (0,)),
        (tree("builtins.list", "null", LEAF, tree("builtins.dict", "[]")), [0, {}]),
        (tree("transformers.Output", '["it\'s", "b"]', LEAF, LEAF), {"it's": 0, "b": 1}),
        (tree("mine.Dataclass", '[["a", "b"], []]', LEAF, LEAF), {"a": 0, "b": 1}),
        (tree("collections.namedtuple", "mine.Pair", LEAF, LEAF), (0, 1)),
    ],
)
def test_results_keep_their_structure(root, expected):
    numbers = map(str, itertools.count())
    assert eval(read_structure(json.dumps([1, root])).python(numbers)) == expected


def test_guards_mean_in_cpp_what_they_do_in_python(tmp_path):
    texts = [
        "(size(0, 0) - 7) // 2 == -(size(0, 1) % 3)",
        "max(1, size(0, 0) / 2) > math.trunc(1.5 * size(0, 1)) or not size(0, 0) ** 2 != 9",
        "size(0, 0) % 2 == 0 and min(size(0, 0), 4) <= size(0, 1)",
    ]
    shapes = list(itertools.product(range(1, 9), repeat=2))
    source = f"""
    #include <algorithm>
    #include <cstdio>
    #include "{Path(guards.__file__).parent}/source/model_spec.h"
    using namespace torchlink;
    int main() {{
      for (int a = 1; a < 9; a++) for (int b = 1; b < 9; b++) {{
        struct {{ int shape[2]; }} inputs[] = {{{{{{a, b}}}}}};
        {"".join(f'printf("%d", {guards.in_cpp(text)});' for text in texts)}
      }}
    }}"""
    printed = native.run(native.build(tmp_path / "app", source, language="c++"), ok=True).stdout
    scopes = [{"math": math, "size": lambda _, d, shape=shape: shape[d]} for shape in shapes]
    assert printed == "".join(str(int(eval(text, scope))) for scope in scopes for text in texts)
    with pytest.raises(ValueError, match="system"):
        guards.in_cpp("system(size(0, 0))")


def compiled(*inputs):
    """Each input is its sizes and its strides, as torch's wrapper states them."""
    source = ""
    for number, (sizes, strides) in enumerate(inputs):
        source += f"""
            inputs_info_[{number}].name = "x{number}";
            static void check_input_{number}() {{
                ConstantHandle x{number} = 0; x_expected_dtype = aoti_torch_dtype_int64();
                if (x{number}_size[0] < 2) {{}} if (x{number}_size[0] > 21) {{}}\n}}
            assert_size_stride(x{number}, {{{sizes}}}, {{{strides}}}, "input");"""
    return read_inputs(Generated(source, "", b"", Weights("", 0, 0)), "m.pt2")


def test_the_inputs_of_a_compiled_model_are_read_from_its_checks():
    found = compiled(("s7, 8L, 2L, 3L", "48L, 1L, 24L, 8L"), ("1L + 2L*s7, 3L", "1L, 1L + 2L*s7"))
    assert [*map(found.describe, found.inputs)] == ["int64[n0, 8, 2, 3]", "int64[2*n0+1, 3]"]
    assert [tensor.order for tensor in found.inputs] == [(0, 2, 3, 1), (1, 0)]
    assert found.ranges == {"s7": Range(1, 10)}


@pytest.mark.parametrize(
    "stated", [("s1*s2", "1L"), ("s1*s1", "1L"), ("s1", "2L"), ("f(s1)", "1L")]
)
def test_inputs_that_could_not_be_checked_are_refused(stated):
    with pytest.raises(FileError, match="could not be checked; pack the file from"):
        compiled(stated)


def test_names_from_a_model_stay_text(tmp_path):
    tensor = Tensor('*/ """ \\\n\x1b/*', "bool", (Size(None, 0, 1),), (0,))
    texts = user_files.texts("net", "x86-64", Signature((tensor,), {}, (), (tensor,)), Node())
    compile(texts["net.py"], "net.py", "exec")
    assert texts["net.h"].partition("*/")[2].startswith("\n#ifndef")
    assert "\x1b" not in "".join(texts.values())


def test_the_name_is_the_files_stem_as_an_identifier():
    assert user_files.name_for("dir/all-MiniLM.v2.pt2", None) == "all_MiniLM_v2"
