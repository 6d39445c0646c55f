"""The inputs of a compiled model, from the checks in its generated C++.

A compiled `.pt2` keeps no graph, so these checks are the only record of what it takes.
"""

import ast
import operator
import re
from collections.abc import Mapping, Sequence

from torchlink.base.errors import FileError
from torchlink.libtorch.models.generated import EXPORT_INSTEAD, Generated
from torchlink.libtorch.models.signature import Range, Signature, Size, Tensor

_CHECK = re.compile(r"static void check_input_(\d+)\(.*?^}", re.DOTALL | re.MULTILINE)
_SYMBOL = re.compile(r"\bs\d+\b")
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}


class _UnknownError(Exception):
    """The source does not say it, or not in a known way."""


def read_inputs(model: Generated, shown: str) -> Signature:
    """Its signature, as yet without the outputs."""
    count = len(re.findall(r"^\s*inputs_info_\[\d+\]\.name", model.wrapper, re.MULTILINE))
    checks = [found[0] for found in _CHECK.finditer(model.wrapper)]
    ranges: dict[str, Range] = {}
    try:
        if len(checks) != count:
            raise _UnknownError("types")
        named = zip(_names(model, count), checks, strict=True)
        inputs = tuple(_tensor(name, check, model.wrapper, ranges) for name, check in named)
    except _UnknownError as unknown:
        reason = f"does not record the {unknown} of its inputs, so they could not be checked"
        raise FileError(shown, f"{reason}; {EXPORT_INSTEAD}") from unknown
    return Signature(inputs, ranges)


def _names(model: Generated, count: int) -> list[str]:
    """Only keyword arguments keep their names, and only if every argument is a tensor."""
    paths = list(model.structure("in").paths())
    if len(paths) != count:
        paths = [(0,)] * count
    return [
        "_".join(map(str, path[1:])) if path[:1] == (1,) else f"input{number}"
        for number, path in enumerate(paths)
    ]


def _tensor(name: str, check: str, source: str, ranges: dict[str, Range]) -> Tensor:
    variable = re.search(r"ConstantHandle (\w+) =", check)
    dtype = re.search(r"_expected_dtype = aoti_torch_dtype_(\w+)\(", check)
    if not variable or not dtype:
        raise _UnknownError("types")
    fixed, strides = (_numbers(rf"\((\d+) != \w+_{part}\[(\d+)\]\)", check) for part in _PARTS)
    low, high = (_numbers(rf"\(\w+_size\[(\d+)\] {sign} (\d+)\)", check, True) for sign in "<>")
    stated = rf"assert_size_stride\({variable[1]}, {{([^}}]*)}}, {{([^}}]*)}}"
    if found := re.search(stated, source):
        texts, stride_texts = ([t for t in group.split(", ") if t] for group in found.groups())
        strides = dict(enumerate(stride_texts))
    else:
        rank = max(map(int, re.findall(r"_(?:size|stride)\[(\d+)\]", check)), default=-1) + 1
        texts = [fixed.get(d) or _symbol_for(variable[1], d, source) for d in range(rank)]
    sizes = tuple(map(_size, texts))
    for dimension, size in enumerate(sizes):
        if size.symbol:
            _narrow(ranges, size, low.get(dimension), high.get(dimension))
    return Tensor(name, dtype[1], sizes, _order(sizes, strides))


_PARTS = ("size", "stride")


def _numbers(pattern: str, check: str, dimension_first: bool = False) -> dict[int, str]:
    pairs = (pair if dimension_first else pair[::-1] for pair in re.findall(pattern, check))
    return {int(dimension): number for dimension, number in pairs}


def _symbol_for(variable: str, dimension: int, source: str) -> str:
    """The code reads a symbol from one dimension. If there is no other symbol, all have that."""
    if found := re.search(rf"int64_t (s\d+) = {variable}_size\[{dimension}\];", source):
        return found[1]
    symbols: set[str] = set(re.findall(r"int64_t (s\d+) =", source))
    if len(symbols) != 1:
        raise _UnknownError("dynamic sizes")
    return symbols.pop()


def _size(text: str) -> Size:
    symbols = set(_SYMBOL.findall(text))
    first, second, third = (_value(text, dict.fromkeys(symbols, n)) for n in range(3))
    if len(symbols) > 1 or third - second != second - first or (symbols and second <= first):
        raise _UnknownError("dynamic sizes")
    return Size(symbols.pop() if symbols else None, second - first, first)


def _narrow(ranges: dict[str, Range], size: Size, low: str | None, high: str | None) -> None:
    """torch writes 2 for a lower bound of 0 or 1, and runs with 1."""
    assert size.symbol
    known = ranges.get(size.symbol, Range(1, None))
    lowest = -((size.offset - int(low)) // size.scale) if low else 1
    highs = [(int(high) - size.offset) // size.scale if high else None, known.high]
    highest = min((bound for bound in highs if bound is not None), default=None)
    ranges[size.symbol] = Range(max(known.low, lowest if lowest > 2 else 1), highest)


def _order(sizes: Sequence[Size], strides: Mapping[int, str]) -> tuple[int, ...]:
    """The order of a dense tensor that has all the strides which are known."""
    symbols = sorted({size.symbol for size in sizes if size.symbol})
    symbols += _SYMBOL.findall(" ".join(strides.values()))
    values = {symbol: 101 + number for number, symbol in enumerate(symbols)}
    lengths = [size.at(values) for size in sizes]
    known = {d: _value(text, values) for d, text in strides.items() if lengths[d] != 1}
    row_major = tuple(range(len(sizes)))
    channels_last = (*row_major[:1], *row_major[2:], *row_major[1:2])
    by_stride = tuple(sorted(row_major, key=lambda d: -known.get(d, 1 << 62)))
    for order in (row_major, channels_last, by_stride):
        dense, step = {}, 1
        for dimension in reversed(order):
            dense[dimension], step = step, step * lengths[dimension]
        if known.items() <= dense.items():
            return order
    raise _UnknownError("layout")


def _value(text: str, values: Mapping[str, int]) -> int:
    """That of sums and products of numbers and symbols, written in C++."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name) if name in values:
                return values[name]
            case ast.UnaryOp(ast.USub(), inner):
                return -value(inner)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return int(_OPERATORS[type(sign)](value(left), value(right)))
        raise _UnknownError("dynamic sizes")

    try:
        return value(ast.parse(re.sub(r"(?<=\d)L+|static_cast<\w+>", "", text), mode="eval").body)
    except SyntaxError as error:
        raise _UnknownError("dynamic sizes") from error
