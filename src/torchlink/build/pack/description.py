"""The C++ that describes one model to the interface in `source/`, and includes both."""

import re
from collections.abc import Iterable, Iterator

from torchlink.base.text import c_string
from torchlink.build.pack import guards
from torchlink.build.pack.weights import Layout
from torchlink.libtorch.models.generated import Generated
from torchlink.libtorch.models.signature import DTYPES, Signature, Tensor

WRAPPER = "wrapper.cpp"
_NO_LIMIT = "INT64_MAX"


def library_source(name: str, signature: Signature, model: Generated, layout: Layout) -> str:
    """`WRAPPER` and the model's header must be on the include path."""
    lines = [
        '#include "kernel_errors.h"',
        f'#include "{WRAPPER}"',
        f'#include "public/{name}.h"',
        '#include "model_spec.h"',
        f"#define FUNCTION(f) {name}_##f",
        f"#define CONSTANT(c) {name.upper()}_STATUS_##c",
        "namespace torchlink {",
        f"using Status = {name}_status;",
        f"using TensorInfo = {name}_tensor_info;",
        f"constexpr size_t WEIGHTS_SIZE = {layout.size};",
        _array("size_t", "WEIGHT_OFFSETS", layout.offsets),
        f"constexpr bool HAS_STATE = {str(model.weights.is_written).lower()};",
        f"constexpr char PROXY_CALLS[] = {c_string(model.proxy_calls)};",
        *_inputs(signature),
        *_outputs(signature),
        *_guards(signature),
        "}",
        '#include "interface.h"',
    ]
    return "".join(f"{line}\n" for line in lines)


def wrapper_source(model: Generated) -> str:
    """torch's wrapper, with each call of a kernel made as `kernel_errors.h` needs it."""
    kernels = set(re.findall(r'extern "C"\s+void\s+(\w+)\s*\(', model.kernels))

    def rewritten(call: re.Match[str]) -> str:
        return f"{call[1]}torchlink::Kernel{{{call[2]}}}(" if call[2] in kernels else call[0]

    return re.sub(r"^( +)(\w+)\(", rewritten, model.wrapper, flags=re.MULTILINE)


def kernels_source(model: Generated) -> str:
    """torch's kernels, less their flag for a division by zero, which all threads would share.

    Without it they raise the error at once.
    """
    source = re.sub(r"inductor_cpu_integer_div_error_flag = &?\w+;", "", model.kernels)
    return re.sub(r'("index out of bounds: 0 <= )tmp\d+( < \d+)L"', r'\1index\2"', source)


def _array(kind: str, name: str, items: Iterable[object]) -> str:
    """C++ has no empty arrays, so each ends with one spare item."""
    return f"constexpr {kind} {name}[] = {{{''.join(f'{item}, ' for item in items)}{{}}}};"


def _inputs(signature: Signature) -> Iterator[str]:
    symbols = list(signature.symbol_names)
    yield f"constexpr int INPUT_COUNT = {len(signature.inputs)};"
    yield f"constexpr size_t SYMBOL_COUNT = {len(symbols)};"
    ranges = (signature.ranges[symbol] for symbol in symbols)
    yield _array("Range", "RANGES", (f"{{{low}, {high or _NO_LIMIT}}}" for low, high in ranges))
    rows = []
    for number, tensor in enumerate(signature.inputs):
        sizes = (
            f"{{{symbols.index(symbol) if symbol else 'FIXED'}, {scale}, {offset}}}"
            for symbol, scale, offset in filter(None, tensor.sizes)
        )
        yield _array("Size", f"SIZES_{number}", sizes)
        yield _array("int", f"ORDER_{number}", tensor.order)
        rows.append(f"{{aoti_torch_dtype_{tensor.dtype}, SIZES_{number}, ORDER_{number}}}")
    yield _array("Input", "INPUTS", rows)
    yield from _info("INPUT", signature.inputs, signature)


def _outputs(signature: Signature) -> Iterator[str]:
    """A result is whatever the model returns, None too. An output is a result that is a tensor."""
    tensors = {number: tensor for number, tensor in enumerate(signature.outputs) if tensor}
    yield f"constexpr int OUTPUT_COUNT = {len(tensors)}, RESULT_COUNT = {len(signature.outputs)};"
    yield _array("int", "RESULT_OF_OUTPUT", tensors)
    yield from _info("OUTPUT", tensors.values(), signature)


def _info(side: str, tensors: Iterable[Tensor], signature: Signature) -> Iterator[str]:
    rows = []
    for number, tensor in enumerate(tensors):
        shape = f"{side}_SHAPE_{number}"
        sizes = (size.offset if size and not size.symbol else -1 for size in tensor.sizes)
        yield _array("int64_t", shape, sizes)
        texts = f"{c_string(tensor.name)}, {c_string(signature.describe(tensor))}"
        code, bits = DTYPES[tensor.dtype]
        rows.append(f"{{{texts}, {{{code}, {bits}, 1}}, {len(tensor.sizes)}, {shape}}}")
    yield _array("TensorInfo", f"{side}_INFO", rows)


def _guards(signature: Signature) -> Iterator[str]:
    names = [tensor.name for tensor in signature.inputs]
    yield "inline const char* broken_guard(const DLTensor* inputs) {"
    for guard in signature.guards:
        yield f"  if (!{guards.in_cpp(guard)}) return {c_string(guards.in_words(guard, names))};"
    yield "  return nullptr;\n}"
