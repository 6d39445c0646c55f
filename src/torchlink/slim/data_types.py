"""Kernels that only a tensor of some type can reach, for a caller who knows all of its types."""

import re
from collections.abc import Collection
from typing import NamedTuple


class DataType(NamedTuple):
    """A group of types whose kernels may go."""

    name: str
    """What `--keep` calls it."""
    tensors: str
    """A pattern for torch's names of them."""
    codes: tuple[int, ...] = ()
    """Their values in oneDNN's `dnnl_data_type_t`."""
    onednn: str = ""
    """A pattern for the implementations in oneDNN that take nothing else."""
    aten: str = ""
    """The C++ type, mangled."""
    kernels: str = ""
    """A pattern for functions of ATen, where others use the type for sums or for scratch memory."""


_AMX = r"jit_avx512_core_amx_\w*convolution_"
DATA_TYPES = (
    DataType("float8", r"float[48]", (9, 10, 13, 14, 15)),
    DataType("float16", r"^(float16|complex32)", (1,), aten="N3c104HalfE"),
    DataType("bfloat16", r"^bfloat16", (2,), rf"_bf16_|{_AMX}", "N3c108BFloat16E"),
    DataType(
        "float64", r"^(float64|complex128)", (7,), kernels=r"^_ZN2at\w+19cpu_flash_attentionIf?d"
    ),
    DataType("int8", r"int[1-8]$|^q|^bits", (5, 6, 11, 12), rf"x8s8s32x|_int8_|{_AMX}"),
)
"""From the rarest."""

ONEDNN_ENTRY = r"^_ZN4dnnl4impl(16primitive_desc_t6createI|3cpu\w+4pd_t6createE)"
"""An entry in one of oneDNN's lists of implementations, which it asks in turn."""
ONEDNN_PADDING = r"^_Z\d+typed_zero_padIL16dnnl_data_type_t(?![56]E)"
"""It is called for scratch memory too, which consists of bytes."""

_CODE = re.compile(r"\(dnnl_data_type_t\)(\d+)")


def type_switches(dtypes: Collection[str] | None) -> list[str]:
    """The groups that any of these types is in; all, if the types are unknown."""
    return [
        group.name
        for group in DATA_TYPES
        if dtypes is None or any(re.search(group.tensors, name) for name in dtypes)
    ]


def served_by(function: str) -> list[str]:
    """The groups of which one is needed for a function of oneDNN, by its demangled name."""
    codes = set(map(int, _CODE.findall(function)))
    by_code = [group.name for group in DATA_TYPES if not codes.isdisjoint(group.codes)]
    by_name = [g.name for g in DATA_TYPES if g.onednn and re.search(g.onednn, function)]
    return by_code[:1] or by_name
