"""Which operator stands behind each function that a compiled model imports from torch."""

import re
from collections.abc import Iterable

_GENERATED = re.compile(r"aoti_torch_(?:cpu|cuda|xpu|mps|aten)_(\w+)", re.ASCII)
"""Named `aoti_torch_DEVICE_OPERATOR_OVERLOAD`, with nothing to show where the overload starts."""
_OVERLOAD = re.compile(
    r"_(Tensor_Scalar|Tensor_Tensor|source_Tensor|Tensor|Scalar|float|generator|stable|bin_ct"
    r"|(?:src_|value_|two_|low_|dtype_)?out|low_dtype|low|dtype|dim|quantized)$"
)
_REVISION = re.compile(r"(?<!_mm)_v\d+$")
"""A shim's second form. `_scaled_mm_v2` and the like are operators in their own right."""
_NOT_OPERATORS = re.compile(
    r"caching_allocator_|guard_set|get_|set_arg|create_|delete_|run_|dispatch_|malloc|free|memcpy"
    r"|copy_buffer|start_encoding"
)
_ATEN_CALL = re.compile(r"_ZN2at4_ops(\d{1,3})(\w+)", re.ASCII)

_HAND_WRITTEN = {
    "empty_strided": "aten::empty_strided",
    "empty_strided_pinned": "aten::empty_strided",
    "as_strided": "aten::as_strided",
    "clone": "aten::clone",
    "clone_preserve_strides": "aten::clone aten::as_strided",
    "copy_": "aten::copy_",
    "tensor_copy_": "aten::copy_",
    "zero_": "aten::zero_",
    "_mm_plus_mm_out": "aten::mm.out aten::addmm_",
    "scatter_out": "aten::scatter.src_out",
    "scatter_reduce_out": "aten::scatter_reduce.two_out",
    "index_put_out": "aten::index_put.out",
    "mkldnn__convolution_pointwise": "mkldnn::_convolution_pointwise",
    "mkldnn__convolution_pointwise_binary": "mkldnn::_convolution_pointwise.binary",
    "mkldnn__convolution_pointwise_binary_": "mkldnn::_convolution_pointwise_.binary",
    "mkldnn__convolution_transpose_pointwise": "mkldnn::_convolution_transpose_pointwise",
    "_linear_pointwise": "mkldnn::_linear_pointwise",
    "_linear_pointwise_binary": "mkldnn::_linear_pointwise.binary",
    "_mkl_linear": "mkl::_mkl_linear",
    "_qlinear_pointwise_tensor": "onednn::qlinear_pointwise.tensor",
    "_qlinear_pointwise_binary_tensor": "onednn::qlinear_pointwise.binary_tensor",
    "_qconv_pointwise_tensor": "onednn::qconv_pointwise",
    "_qconv2d_pointwise_tensor": "onednn::qconv2d_pointwise",
    "_qconv2d_pointwise_binary_tensor": "onednn::qconv2d_pointwise",
    "_weight_int4pack_mm_cpu_tensor": "quantized::int4mm_packed_weight_cpu",
    "_c10d_functional_all_reduce": "_c10d_functional::all_reduce",
    "_c10d_functional_all_reduce_": "_c10d_functional::all_reduce_",
    "_c10d_functional_wait_tensor": "_c10d_functional::wait_tensor",
    "wrapped_fbgemm_pack_gemm_matrix_fp16": "aten::fbgemm_pack_gemm_matrix_fp16",
    "wrapped_fbgemm_linear_fp16_weight": "aten::fbgemm_linear_fp16_weight_fp32_activation",
}
"""Functions whose names follow no rule, without their prefix and device."""
_WITHOUT_DEVICE = re.compile(
    r"(?:_embedding_bag|_fft_c2c|_scaled_\w+|convolution|addmm_out|bmm_out|mm_out|nonzero"
    r"|repeat_interleave_Tensor|view_as_real|view_dtype)"
)
"""The first shims, from before they were generated for each device."""


def operators(symbols: Iterable[str]) -> set[str]:
    """The operators that these imported names call. Other names are skipped."""
    return {operator for symbol in symbols for operator in _behind(symbol).split()}


def _behind(symbol: str) -> str:
    if call := _ATEN_CALL.match(symbol):
        return _aten(call[2][: int(call[1])])
    if not symbol.startswith("aoti_torch_"):
        return ""
    generated = _GENERATED.fullmatch(symbol)
    name = _REVISION.sub("", generated[1] if generated else symbol.removeprefix("aoti_torch_"))
    if name in _HAND_WRITTEN:
        return _HAND_WRITTEN[name]
    if name.startswith("item_"):
        return "aten::item"
    if name.startswith("scalar_to_tensor_"):
        return "aten::scalar_tensor"
    is_operator = not _NOT_OPERATORS.match(name) if generated else _WITHOUT_DEVICE.fullmatch(name)
    return _aten(name) if is_operator else ""


def _aten(name: str) -> str:
    return "aten::" + _OVERLOAD.sub(r".\1", name)
