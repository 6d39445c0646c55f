"""Run by the user's Python, in a folder that holds `request.json`: all that takes torch itself.

It compiles an exported model, and runs the compiled one on samples. It writes `answer.json`, and a
file for each tensor. torchlink never imports it, and it imports nothing of torchlink.
"""

import ctypes
import importlib
import inspect
import itertools
import json
import re
import sys
import zipfile
from contextlib import suppress
from typing import Any

torch: Any = importlib.import_module("torch")
pytree: Any = importlib.import_module("torch.utils._pytree")
inductor: Any = importlib.import_module("torch._inductor")
symbolic_shapes: Any = importlib.import_module("torch.fx.experimental.symbolic_shapes")

_numbers = itertools.count()


class RefusalError(Exception):
    """Why the model cannot be packed, as a clause that follows its file's name."""


class Exported:
    """A program from `torch.export.save`."""

    def __init__(self, path: str) -> None:
        self.program = program = _load(path)
        if program.example_inputs is None:
            raise RefusalError("has no example inputs; save it as `torch.export.export` made it")
        names = set(program.graph_signature.user_inputs)
        nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
        self.nodes = [node for node in nodes if node.name in names and _is_tensor(node)]
        for node in nodes:
            value = node.meta.get("val")
            if node.name in names and isinstance(value, torch.SymInt | torch.SymFloat):
                raise RefusalError(f"takes the number `{node.name}`; pass it as a tensor")
            if _is_tensor(node) and (value.device.type != "cpu" or value.layout != torch.strided):
                raise RefusalError(f"has `{node.name}`, which is not a dense tensor on the CPU")
        for node in self.nodes:
            if not node.meta["val"].is_contiguous():
                node.meta["val"] = node.meta["val"].contiguous()
        program.example_inputs = pytree.tree_map_only(
            torch.Tensor, lambda tensor: tensor.detach().contiguous(), program.example_inputs
        )
        self._leaves, self._nesting = pytree.tree_flatten(program.example_inputs)
        self._places = [i for i, leaf in enumerate(self._leaves) if torch.is_tensor(leaf)]
        self.examples = [self._leaves[place].clone() for place in self._places]
        self.inputs = [_described(node.name, node.meta["val"]) for node in self.nodes]
        last = next(node for node in reversed(program.graph.nodes) if node.op == "output")
        results = zip(last.args[0], program.graph_signature.output_specs, strict=True)
        self._results = [value for value, spec in results if spec.kind.name == "USER_OUTPUT"]
        self.may_be_one: set[str] = set()
        """The symbols for which the export allows 1."""
        self._module: Any = None

    def compile(self, settings: dict[str, object]) -> str:
        self._module = self.program.module()
        if not all(map(_is_tensor, self._results)):
            settings["layout_optimization"] = False  # that pass fails on a None or a number
        _use_convolutions(self.program)
        path: str = inductor.aoti_compile_and_package(
            self.program, package_path="compiled.pt2", inductor_configs=settings
        )
        return path

    def eager(self, tensors: list[Any]) -> list[Any]:
        leaves = list(self._leaves)
        for place, tensor in zip(self._places, tensors, strict=True):
            leaves[place] = tensor.clone()
        arguments, keywords = pytree.tree_unflatten(leaves, self._nesting)
        results: list[Any] = pytree.tree_leaves(self._module(*arguments, **keywords))
        return results

    def ranges(self) -> dict[str, list[Any]]:
        """torch compiles for sizes of 2 and more."""
        known = {str(symbol): bounds for symbol, bounds in self.program.range_constraints.items()}
        found = {}
        for tensor in self.inputs:
            if None in tensor["sizes"]:
                reason = "has a size that follows from several others"
                raise RefusalError(f"{reason}, in `{tensor['name']}`; give it a `Dim` of its own")
            for symbol, scale, offset in tensor["sizes"]:
                if symbol:
                    low, high = known[symbol].lower, known[symbol].upper
                    if low < 2 and scale + offset > 0:
                        self.may_be_one.add(symbol)
                    low = max(int(low), -((offset - 2) // scale), 1)
                    found[symbol] = [low, int(high) if high < sys.maxsize - 1 else None]
        return found

    def guards(self) -> list[str]:
        """Those on sizes. Strides are ours to choose, and other arguments are constants."""
        numbers = pytree.tree_unflatten(range(len(self._leaves)), self._nesting)
        bound = inspect.signature(self._module.forward).bind(*numbers[0], **numbers[1])
        guards = [code for code in getattr(self.program, "_guards_code", ()) if ".size()" in code]
        for path, place in pytree.tree_leaves_with_path(bound.arguments):
            if place in self._places:
                sized = re.compile(re.escape(f"L{pytree.keystr(path)}") + r"\.size\(\)\[(\d+)\]")
                call = rf"size({self._places.index(place)}, \1)"
                guards = [sized.sub(call, guard) for guard in guards]
        return [guard for guard in guards if not re.search(r"\.(stride|storage_offset)\(", guard)]

    def output_sizes(self) -> list[Any]:
        return [
            _described("", result.meta["val"])["sizes"] if _is_tensor(result) else []
            for result in self._results
        ]

    def smallest(self, symbols: list[str]) -> list[Any]:
        """The examples, cut to where these symbols are 1."""
        tensors = []
        for tensor, described in zip(self.examples, self.inputs, strict=True):
            for dimension, (symbol, scale, offset) in enumerate(described["sizes"]):
                if symbol in symbols:
                    tensor = tensor.narrow(dimension, 0, scale + offset)
            tensors.append(tensor.contiguous())
        return tensors


def _use_convolutions(program: Any) -> None:
    """Write each float32 linear layer as a 1x1 convolution, which oneDNN runs a fifth faster."""
    graph, aten = program.graph, torch.ops.aten
    weights = program.graph_signature.inputs_to_parameters
    for node in list(graph.nodes):
        if node.target == aten.linear.default:
            (rows, weight), is_transposed = node.args[:2], False
            bias = node.args[2] if node.args[2:] else None
        elif node.target == aten.addmm.default:
            (bias, rows, weight), is_transposed = node.args, True
        else:
            continue
        if node.kwargs or not all(part.name in weights for part in (weight, bias) if part):
            continue
        matrix, given = weight.meta["val"], rows.meta["val"]
        is_plain = matrix.dim() == 2 and (
            not bias or bias.meta["val"].shape == (matrix.shape[is_transposed],)
        )
        is_sized = not symbolic_shapes.free_unbacked_symbols(given) and all(matrix.shape)
        if is_plain and is_sized and given.dtype == matrix.dtype == torch.float32:
            node.target, node.args = _linear, (rows, weight, bias, is_transposed)
    program.graph_module.recompile()


def _linear(rows: Any, weight: Any, bias: Any, is_transposed: bool) -> Any:
    """The rows are the pixels of one image whose channels come last, so nothing is copied."""
    weight = weight.t().contiguous() if is_transposed else weight
    outputs, inputs = weight.shape
    image = rows.reshape(1, -1, 1, inputs).permute(0, 3, 1, 2)
    # The filter's strides must say "channels last": those of an image one pixel wide may not.
    result = torch.conv2d(image, weight.reshape(outputs, 1, 1, inputs).permute(0, 3, 1, 2), bias)
    return result.permute(0, 2, 3, 1).reshape(*rows.shape[:-1], outputs)


def _load(path: str) -> Any:
    """A class that holds the inputs or outputs is known to torch once its module is imported."""
    with zipfile.ZipFile(path) as archive:
        graphs = [name for name in archive.namelist() if re.search(r"models/.*json$", name)]
        text = "".join(archive.read(name).decode() for name in graphs)
    absent = []
    for name in sorted(set(re.findall(r'\\"type\\": \\"([\w.]+)\.\w+\\"', text))):
        try:
            importlib.import_module(name)
        except ImportError:  # a class may also be registered under a name that is no module's
            absent.append(name)
    try:
        return torch.export.load(path)
    except Exception as error:
        if not absent:
            raise
        raise RefusalError(
            f"uses a class of `{absent[0]}`, which torch's Python cannot import; install its "
            "package there, or give --torch the environment that exported the model"
        ) from error


def _is_tensor(node: Any) -> bool:
    return isinstance(node, torch.fx.Node) and bool(torch.is_tensor(node.meta.get("val")))


def _described(name: str, tensor: Any) -> dict[str, Any]:
    dtype, order = str(tensor.dtype).removeprefix("torch."), list(range(tensor.dim()))
    return {"name": name, "dtype": dtype, "sizes": [*map(_size, tensor.shape)], "order": order}


def _size(size: Any) -> list[Any] | None:
    """Symbol, scale and offset; None if it has no such form."""
    if isinstance(size, int) or size.node.expr.is_number:
        return [None, 0, int(size)]
    expression = size.node.expr
    symbol, *others = expression.free_symbols
    offset, rest = expression.as_independent(symbol, as_Add=True)
    scale = rest / symbol
    if others or not (scale.is_Integer and scale > 0 and offset.is_Integer):
        return None
    return [str(symbol), int(scale), int(offset)]


def _made_up(wanted: dict[str, Any]) -> Any:
    """A compiled model has no examples. 1 is a valid index, mask and divisor."""
    dtype, order = getattr(torch, wanted["dtype"]), wanted["order"]
    shape = [wanted["shape"][dimension] for dimension in order]
    make = torch.rand if dtype.is_floating_point or dtype.is_complex else torch.ones
    return make(shape, dtype=dtype).permute([order.index(d) for d in range(len(order))])


def _saved(value: Any) -> dict[str, Any] | None:
    """In a file, row-major; bfloat16 as float32, since numpy lacks it."""
    if value is None:
        return None
    tensor = torch.as_tensor(value)
    dtype, name = str(tensor.dtype).removeprefix("torch."), f"{next(_numbers)}.bin"
    tensor = (tensor.float() if dtype == "bfloat16" else tensor).resolve_conj().contiguous()
    with open(name, "wb") as file:
        file.write((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr()))
    return {"file": name, "dtype": dtype, "shape": list(tensor.shape)}


def _sample(loader: Any, tensors: list[Any], exported: Exported | None) -> dict[str, Any]:
    eager = [*map(_saved, exported.eager(tensors))] if exported else None
    given = [tensor.clone() for tensor in tensors]
    compiled = [*map(_saved, loader.boxed_run(list(given)))]
    for number, (before, after) in enumerate(zip(tensors, given, strict=True)):
        if ((before != after) & (before == before)).any():
            name = exported.inputs[number]["name"] if exported else f"input{number}"
            raise RefusalError(f"changes `{name}` in place; let it return the new value instead")
    return {"inputs": [*map(_saved, tensors)], "compiled": compiled, "eager": eager}


def _samples_of_size_one(loader: Any, exported: Exported, ranges: Any) -> list[dict[str, Any]]:
    """Where the export allows a size of 1, it stays allowed if the compiled model can run that."""
    symbols = sorted(exported.may_be_one)
    samples = []
    for tried in (symbols, *([symbol] for symbol in symbols)):
        if any(ranges[symbol][0] == 2 for symbol in tried):
            with suppress(Exception):
                sample = _sample(loader, exported.smallest(tried), exported)
                pairs = zip(sample["eager"], sample["compiled"], strict=True)
                if any(each and each["shape"] != other["shape"] for each, other in pairs):
                    continue  # as after a `squeeze`
                samples.append(sample)
                for symbol in tried:
                    ranges[symbol][0] = 1
    return samples


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    torch.manual_seed(0)
    if "inputs" in request:
        loader = inductor.aoti_load_package(request["model"]).loader
        return {"samples": [_sample(loader, [*map(_made_up, request["inputs"])], None)]}
    exported = Exported(request["model"])
    ranges, sizes = exported.ranges(), exported.output_sizes()
    loader = inductor.aoti_load_package(exported.compile(request["settings"])).loader
    samples = [_sample(loader, exported.examples, exported)]
    return {
        "samples": samples + _samples_of_size_one(loader, exported, ranges),
        "inputs": exported.inputs,
        "ranges": ranges,
        "starts_at_two": any(b[0] == 2 and s not in exported.may_be_one for s, b in ranges.items()),
        "guards": exported.guards(),
        "output_sizes": sizes,
    }


def main() -> None:
    with open("request.json", encoding="utf-8") as file:
        request = json.load(file)
    try:
        with torch.no_grad():
            answer = _answer(request)
    except RefusalError as refusal:
        answer = {"refusal": str(refusal)}
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
        line = next((line for line in lines if "error:" in line), lines[0])
        answer = {"refusal": f"torch failed on it: {type(error).__name__}: {line[:300]}"}
    with open("answer.json", "w", encoding="utf-8") as file:
        json.dump(answer, file)


if __name__ == "__main__":
    main()
