"""The tensors that a compiled model takes and returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Dtype(NamedTuple):
    """A type of element that can cross the interface of a packed model."""

    dlpack_code: int
    bits: int


_INT, _UINT, _FLOAT, _BFLOAT, _COMPLEX, _BOOL = 0, 1, 2, 4, 5, 6
DTYPES = {
    **{f"int{bits}": Dtype(_INT, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": Dtype(_UINT, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": Dtype(_FLOAT, bits) for bits in (16, 32, 64)},
    **{f"complex{bits}": Dtype(_COMPLEX, bits) for bits in (64, 128)},
    "bfloat16": Dtype(_BFLOAT, 16),
    "bool": Dtype(_BOOL, 8),
}
"""By torch's name."""


class Size(NamedTuple):
    """The size of one dimension: `scale * symbol + offset`, or `offset` if there is no symbol."""

    symbol: str | None
    scale: int
    offset: int

    def at(self, values: Mapping[str, int]) -> int:
        """With these values for the symbols."""
        return self.offset + (self.scale * values[self.symbol] if self.symbol else 0)

    def text(self, names: Mapping[str, str]) -> str:
        """Such as `2*n+1`, with these names for the symbols."""
        if not self.symbol:
            return str(self.offset)
        scale = "" if self.scale == 1 else f"{self.scale}*"
        return f"{scale}{names[self.symbol]}{f'{self.offset:+}' if self.offset else ''}"


class Range(NamedTuple):
    """The values that a symbol may have."""

    low: int
    high: int | None


class Tensor(NamedTuple):
    """An input or an output."""

    name: str
    dtype: str
    sizes: tuple[Size | None, ...]
    """None for a size of an output that shows only when the model runs."""
    order: tuple[int, ...]
    """Its dimensions as they lie in memory, from the outermost."""

    @classmethod
    def from_json(cls, name: str, dtype: str, sizes: list[Any], order: list[int]) -> "Tensor":
        """From its own fields, once they have been through JSON."""
        return cls(name, dtype, tuple(size and Size(*size) for size in sizes), tuple(order))


class Signature(NamedTuple):
    """All that a caller must know, and all that is checked before a run."""

    inputs: tuple[Tensor, ...]
    ranges: Mapping[str, Range]
    guards: tuple[str, ...] = ()
    """Other conditions on the sizes, in Python, with `size(input, dimension)` for each."""
    outputs: tuple[Tensor | None, ...] = ()
    """None where the model returns None."""

    def describe(self, tensor: Tensor) -> str:
        """Such as `float32[n0, 3, 224, 224]`."""
        sizes = (size.text(self.symbol_names) if size else "?" for size in tensor.sizes)
        return f"{tensor.dtype}[{', '.join(sizes)}]"

    @property
    def symbol_names(self) -> dict[str, str]:
        """torch numbers its symbols at random. These names count up in the order of the inputs."""
        symbols = (size.symbol for tensor in self.inputs for size in tensor.sizes if size)
        return {s: f"n{number}" for number, s in enumerate(dict.fromkeys(filter(None, symbols)))}
