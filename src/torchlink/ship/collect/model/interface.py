"""The signature of a model, from what torch said of it or from its generated code."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from torchlink.base.errors import FileError
from torchlink.build.pack import guards
from torchlink.libtorch.models.generated import Generated
from torchlink.libtorch.models.signature import DTYPES, Range, Signature, Size, Tensor
from torchlink.ship.collect.model.reference import Array


def of_exported(
    answer: Mapping[str, Any], model: Generated, results: Sequence[Array | None]
) -> Signature:
    """`results` are those of one run."""
    inputs = tuple(Tensor.from_json(**each) for each in answer["inputs"])
    ranges = {symbol: Range(*bounds) for symbol, bounds in answer["ranges"].items()}
    sizes = [
        tuple(Size(*size) if size and size[0] in (None, *ranges) else None for size in each)
        for each in answer["output_sizes"]
    ]
    needed = tuple(guard for guard in answer["guards"] if not _repeats_sizes(guard, inputs))
    return Signature(inputs, ranges, needed, _outputs(model, results, sizes))


def _repeats_sizes(guard: str, inputs: Sequence[Tensor]) -> bool:
    """Whether it only says that two sizes are equal, which have the same symbol anyway."""
    if not (found := re.fullmatch(r"size\((\d+), (\d+)\) == size\((\d+), (\d+)\)", guard)):
        return False
    first, dimension, second, other = map(int, found.groups())
    return inputs[first].sizes[dimension] == inputs[second].sizes[other]


def made_up_inputs(signature: Signature) -> list[dict[str, object]]:
    """For a compiled model: the smallest sizes for which torch has compiled it."""
    values = {s: min(max(low, 2), high or low + 2) for s, (low, high) in signature.ranges.items()}
    return [
        {
            "dtype": tensor.dtype,
            "shape": [size.at(values) for size in tensor.sizes if size],
            "order": tensor.order,
        }
        for tensor in signature.inputs
    ]


def with_outputs(
    signature: Signature, model: Generated, results: Sequence[Array | None]
) -> Signature:
    """For a compiled model, one run shows the sizes only if its code has no dynamic size at all."""
    is_dynamic = re.search(r"\b[su]\d+ =", model.wrapper)
    sizes = [
        tuple(None if is_dynamic else Size(None, 0, size) for size in result.shape)
        if result
        else ()
        for result in results
    ]
    return signature._replace(outputs=_outputs(model, results, sizes))


def _outputs(
    model: Generated, results: Sequence[Array | None], sizes: Sequence[tuple[Size | None, ...]]
) -> tuple[Tensor | None, ...]:
    """One that lies in a dictionary is named after its keys, and any other by its number."""
    paths = list(model.structure("out").paths())
    names = [
        ".".join(map(str, path)) if any(isinstance(key, str) for key in path) else f"output{number}"
        for number, path in enumerate(paths)
    ]
    if len(set(names)) != len(results):
        names = [f"output{number}" for number in range(len(results))]
    return tuple(
        result and Tensor(name, result.dtype, shape, tuple(range(len(shape))))
        for name, result, shape in zip(names, results, sizes, strict=True)
    )


def refuse_uncheckable(signature: Signature, shown: str) -> None:
    """Every type must be one of DLPack's and numpy's, and every guard must be understood."""
    for tensor in filter(None, (*signature.inputs, *signature.outputs)):
        if tensor.dtype not in DTYPES:
            reason = f"`{tensor.name}` is of type {tensor.dtype}, which numpy lacks"
            raise FileError(shown, f"{reason}; convert it inside the model")
    for guard in signature.guards:
        try:
            guards.in_cpp(guard)
        except ValueError as error:
            reason = f"holds only where {guard[:200]}, which torchlink cannot check"
            raise FileError(shown, f"{reason}; export it with fixed sizes") from error
