"""The operators that a slim libtorch keeps for Python although no run called them.

Method: calls were counted in the source of the 544 models of transformers, and of eight libraries
(transformers itself, sentence-transformers, diffusers, timm, peft, ultralytics, kornia and
speechbrain). An operator is here if two models or two libraries call it, unless it needs LAPACK or
an FFT, serves only training or another kind of tensor, or is recurrent (5 MB, for nine users).
"""

_NAMES = (
    # What indexing, converting, printing, saving and loading a tensor choose among.
    "_has_compatible_shallow_copy_type _index_put_impl alias as_strided cat ceil clone contiguous "
    "copy detach empty empty_strided expand fill index index_put is_nonzero is_pinned is_set_to "
    "isfinite item lift_fresh masked_select max min reshape resize resolve_conj resolve_neg "
    "scalar_tensor select set set_data slice squeeze stack to unbind unsqueeze view zero zeros "
    # What the `meta` device, checks of arguments and packed sequences need.
    "empty_permuted _is_all_true _is_any_true _pack_padded_sequence _pad_packed_sequence "
    # Python's own operators, and a tensor's attributes.
    "__and__ __iand__ __ilshift__ __ior__ __irshift__ __ixor__ __lshift__ __or__ __rshift__ "
    "__xor__ abs add bitwise_and bitwise_not bitwise_or bitwise_xor div eq floor_divide fmod ge "
    "gt imag le lt mT matmul mul ne neg numpy_T positive pow real reciprocal remainder rsub sub "
    "true_divide "
    # What the counted layers and functions of `torch.nn` call.
    "_native_multi_head_attention _nested_tensor_from_mask _nested_tensor_from_mask_left_aligned "
    "_transformer_encoder_layer_fwd _upsample_bicubic2d_aa _upsample_bilinear2d_aa "
    "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d _weight_norm "
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool2d "
    "affine_grid_generator avg_pool1d avg_pool2d batch_norm binary_cross_entropy "
    "binary_cross_entropy_with_logits broadcast_tensors col2im conv1d conv2d conv3d "
    "conv_transpose1d conv_transpose2d cross_entropy_loss dropout elu embedding embedding_bag "
    "exponential feature_dropout gelu glu grid_sampler group_norm hardsigmoid hardswish hardtanh "
    "im2col instance_norm layer_norm leaky_relu linear log_sigmoid max_pool1d max_pool2d "
    "max_pool2d_with_indices mish mse_loss nll_loss_nd norm_except_dim pixel_shuffle prelu relu "
    "relu6 rms_norm scaled_dot_product_attention silu softplus to_padded_tensor "
    "upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d "
    "upsample_nearest2d upsample_nearest3d upsample_trilinear3d "
    # Counted under their own names.
    "_shape_as_tensor absolute acos addcdiv addcmul addmm all allclose amax amin any arange "
    "argmax argmin argsort argwhere asin atan atan2 atanh atleast_1d atleast_2d baddbmm bernoulli "
    "bincount block_diag bmm broadcast_to bucketize cdist chunk clamp clamp_max clamp_min clip "
    "complex concat concatenate conj cos cosine_similarity cross cummax cummin cumprod cumsum "
    "deg2rad diag diag_embed diagonal diff dim dot einsum empty_like equal erf exp exp2 expand_as "
    "expm1 eye fft_fftfreq fill_diagonal flatten flip floor from_file full full_like gather "
    "get_device greater hann_window histc index_add index_copy index_select is_complex "
    "is_contiguous is_floating_point is_inference isclose isin isinf isnan kaiser_window kl_div "
    "kthvalue l1_loss lerp linalg_norm linalg_vector_norm linspace log log10 log1p log2 "
    "log_softmax logical_and logical_not logical_or logit logsumexp masked_fill masked_scatter "
    "max_pool3d maximum mean median meshgrid minimum mm movedim multinomial multiply nan_to_num "
    "nanmean nansum narrow new_empty new_full new_ones new_zeros nonzero norm normal numel "
    "one_hot ones ones_like outer pad pad_sequence permute pixel_unshuffle polar prod "
    "promote_types put quantile rad2deg rand rand_like randint randint_like randn randn_like "
    "random randperm ravel repeat repeat_interleave requires_grad reshape_as roll round rsqrt "
    "scatter scatter_add scatter_reduce searchsorted sigmoid sign sin sinc size softmax sort "
    "special_logit split sqrt square std std_mean stride sum swapaxes t take_along_dim tan tanh "
    "tensor_split tensordot tile to_dense topk trace transpose tril triu triu_indices type_as "
    "unflatten unfold uniform unique_consecutive var view_as view_as_complex view_as_real vstack "
    "where xlogy zeros_like "
    # Cheap reductions, sorts, distances and indexing that complete those, or that they wrap.
    "_unique2 aminmax column_stack count_nonzero dist fmax fmin frobenius_norm hstack index_fill "
    "inner linalg_cross linalg_vecdot logcumsumexp logical_xor mode msort mv nanmedian "
    "nonzero_numpy pairwise_distance pdist split_with_sizes take trunc unique_dim var_mean "
    "ger smooth_l1_loss "
)

OPERATORS = frozenset(f"aten::{name}{end}" for name in _NAMES.split() for end in ("", "_"))
"""With their in-place forms. Not all of these exist, nor in every release."""

NAMESPACES = ("profiler",)
"""A data loader and an optimiser mark their steps with its operators."""

COSTLY = ("aten::_linalg_svd",)
"""What those reach only for rare arguments, as `linalg.norm` does for a matrix's 2-norm."""
