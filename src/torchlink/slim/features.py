"""Parts of libtorch that are registered as it loads, and cannot run until something asks for them.

The patterns are searched for in mangled names. A feature whose trigger matches nothing in a
library is kept, as that release may enter it in another way.
"""

from typing import NamedTuple

from torchlink.slim.data_types import DATA_TYPES
from torchlink.slim.needs import LEVELS

INTERPRETER = "torchscript"
ALL_REGISTRATIONS = "all registrations"
"""The switch with which all start-up code runs, and registers removed kernels as stubs."""
REGISTRIES = "registries"
"""The feature with which every operator is defined, and TorchScript's registries are filled."""
TRAINING = "autograd"
"""The switch for the dispatch keys of `TRAINING_KEYS`. It is off only for `inference_only`."""
TRAINING_KEYS = r"Autograd\w*|ADInplaceOrView|Autocast\w*"
"""Inference mode passes over these. On a thread that is not in it, their fallbacks do as much."""
OLDEST_KERNELS = "default-kernels"
OLDEST_ONEDNN = (
    r"^_ZNK?4dnnl4impl3cpu3x64\d+jit_(avx|sse41)_((f32|u8)_copy_|kernel_\w*gemm_)[a-z0-9_]*kern"
)
"""The parts of oneDNN's `gemm` that only a CPU without AVX2 runs."""
CPU_KERNELS = {"DEFAULT": (OLDEST_KERNELS, "AVX2"), "AVX2": ("avx2-kernels", "AVX512")}
"""For a variant of ATen's kernels: its switch, and the variant that a newer CPU runs instead."""

_KERNEL = r"^_ZN3c104impl(28wrap_kernel_functor|31make_boxed_from)\w*"
_CREATE = r"^_ZN(19dnnl_primitive_desc|4dnnl4impl16primitive_desc_t)6createI"
_METHOD = r"^_ZNSt17_Function_handlerIFvRSt6vectorIN3c106IValueESaIS2_EEEZN5torch6class_I"
"""How TorchScript enters a method of a C++ class."""
_ONEDNN = r"^dnnl_convolution_forward_primitive_desc_create$"


class Feature(NamedTuple):
    """Code that cannot run before one of the trigger functions has."""

    name: str
    """What `--keep` calls it."""
    trigger: str
    asked_by: str | None = None
    """Set where libtorch itself can reach the trigger, but does so only on request.

    The feature is then on if calls alone lead from the program to the trigger, or if this is found
    in one of the program's imports or in a model's operators, classes or kinds of tensor.
    """
    also_asked_by: str = ""
    """The same, where the trigger counts wherever it is reached."""
    code: str = ""
    """The functions through which its own code is entered."""
    entries: str = ""
    """Its entries in those lists of oneDNN that are searched without it too."""
    kernels: str = ""
    """Generated kernels that need the feature as well as their operator."""
    files: str = ""
    """Source files whose hand-written registrations are all for this feature."""
    implies: tuple[str, ...] = ()
    """The switches that go on with it."""
    keys: str = ""
    """The dispatch keys that only this feature switches on. Registering for them can be skipped."""
    registered: str = ""
    """Its functions whose addresses start-up code of any file hands to some registry."""
    landmark: str = ""
    """A function which shows that a release is built as known, though it has no trigger."""


def cpu_switches(level: str | None) -> list[str]:
    """The variants of ATen's kernels that a CPU of this level, or a newer one, may run."""
    switches = [switch for switch, _ in CPU_KERNELS.values()]
    return switches[max(LEVELS.index(level or LEVELS[0]) - 1, 0) :]


def _primitive(kind: str, makers: str | None = None, inner_name: str | None = None) -> Feature:
    """oneDNN searches the kernels of a kind only for a descriptor of that kind."""
    return Feature(
        f"onednn-{kind.replace('_', '-')}",
        trigger=rf"^dnnl_{makers or kind}_\w*primitive_desc_create"
        rf"|\d{inner_name or kind}_desc_init",
        code=rf"^_ZN4dnnl4impl3cpu\d+get_{kind}_impl_listE",
        landmark=_ONEDNN,
    )


def _gradient(kind: str) -> Feature:
    """A kind's kernels are listed by direction."""
    return Feature(
        f"onednn-{kind.replace('_', '-')}-backward",
        trigger=rf"^dnnl_{kind}_backward\w*_primitive_desc_create",
        code=rf"{_CREATE}\w+\d(\w+_)?{kind}_bwd_t",
        landmark=_ONEDNN,
    )


_FUNCTORCH = r"9functorch(?!\d+(functorchTLSAccessor|FuncTorchTLSBase))"
"""Every `torch::autograd::Function` asks the second whether any of the first is running."""

FEATURES = (
    # Running a model records nodes for the backward pass, and only the engine applies them.
    Feature(
        "backward",
        trigger=r"^_ZNK?(5torch8autograd(8backward|4grad|6Engine7execute)E|2at6Tensor9_backwardE)",
        asked_by=r"^aten::(_?backward|grad)$|^prim::rpc_|8autograd6Engine|11distributed8autograd",
        code=r"^_ZNK?5torch8autograd9generated\d+\w+?(5apply|16apply_with_saved|13compiled_args)E"
        r"|^_ZNK5torch8autograd(12_GLOBAL__N_1)?13VariableHooks9_backwardE",
    ),
    # A sparse tensor comes from an operator that says so, from a pickle, or as a gradient.
    Feature(
        "sparse",
        trigger=r"^_ZNK?(5torch(3jit)?(11pickle_load|8unpickle|9serialize12InputArchive9load_from)"
        r"|5torch8autograd(8backward|4grad)E|2at6Tensor9_backwardE)",
        asked_by=r"[Ss]parse|^aten::(_?backward|grad|_spdiags|hspmm|smm|sspaddmm)$",
        kernels=r"wrapper_Sparse",
    ),
    # So does a quantized one. Nothing else hands 8-bit integers to oneDNN or FBGEMM.
    Feature(
        "quantized",
        trigger=r"^_ZN5torch(3jit)?(11pickle_load|8unpickle|9serialize12InputArchive9load_from)",
        asked_by=r"[Qq]uant|qtensor|qconv|qlinear|int[48](pack|_)|int_mm|fbgemm|prepack|onednn::",
        code=rf"{_KERNEL}\dquantized_(lstm|gru|rnn)|^_ZN\d+Packed(Conv|Linear|Embedding)\w+7prepackE"
        r"|^_ZN4dnnl\w+(11gemm_info_tI[ah][ah]iE8jit_initEv|x8s8s32x\w+8generateEv)$"
        r"|^_ZN4dnnl4impl3cpu\d+comp_\w+_impl_list_mapEv"
        rf"|{_METHOD}\w*?(PackedParams|CellParams)Base\w+9_M_invoke",
        kernels=r"wrapper_Quantized",
        files=r"^q(conv|linear|embeddingbag|softmax|matmul|relu|elu|sigmoid|normalization)\w*\.cpp$",
        implies=tuple(group.name for group in DATA_TYPES),
    ),
    # The other kinds of tensor have one maker each.
    Feature(
        "nested", trigger=r"^_ZN2at6native16NestedTensorImplC", kernels=r"wrapper_\w*NestedTensor"
    ),
    Feature(
        "zero-tensors",
        trigger=r"^_ZN2at6native\d+_efficientzerotensor",
        kernels=r"wrapper_ZeroTensor",
    ),
    Feature(
        "onednn-tensors",
        trigger=r"^_ZN2at6native\d+(new_with_itensor_mkldnn|mkldnn_tensor_from_data_ptr)E",
        kernels=r"wrapper_MkldnnCPU",
    ),
    # Frozen weights have oneDNN's layout too, but are only copied and viewed, not computed with.
    Feature(
        "onednn-layout",
        trigger=r"^_ZN2at6native15dense_to_mkldnnE",
        also_asked_by=r"^prim::\w*(MKLDNN|mkldnn)",
        kernels=r"wrapper_MkldnnCPU_\w*?_(add|mul|relu|prelu|gelu|sigmoid|tanh|softmax"
        r"|native_batch_norm|mkldnn_(linear|\w+pool))",
        implies=("onednn-tensors",),
    ),
    # The next three are dispatch keys that only their own entry points switch on.
    Feature(
        "trace",
        trigger=r"^_ZN5torch3jit6tracer5traceE",
        asked_by=r"6tracer(15setTracingState|12TracingStateC)",
        code=r"^_ZN5torch3jitL?22general_trace_function",
        kernels=r"9TraceType",
        keys="Tracer",
    ),
    Feature(
        "vmap",
        trigger=r"^_ZN2at(9functorch(23initAndPushDynamicLayer|11makeBatched|11addBatchDim)"
        r"|4impl8VmapMode17increment_nesting)",
        asked_by=rf"{_FUNCTORCH}|_add_batch_dim",
        code=rf"{_KERNEL}9functorch",
        files=r"^(BatchRules\w+|PyTorchOperatorHacks|LegacyBatchingRegistrations|DynamicLayer"
        r"|TensorWrapper)\.cpp$",
        keys="FuncTorchBatched|FuncTorchBatchedDecomposition|FuncTorchVmapMode|Batched|VmapMode",
    ),
    Feature(
        "functionalize",
        trigger=r"^_ZN2at17functionalization4impl20to_functional_tensor",
        asked_by=rf"17functionalization|{_FUNCTORCH}|5torch4lazy",
        kernels=r"17functionalization",
        files=r"^(RegisterFunctionalization_\d+|FunctionalizeFallbackKernel)\.cpp$",
        keys="Functionalize",
    ),
    # Only an interpreter looks in the registries of its operators, passes and fusers.
    Feature(
        INTERPRETER,
        trigger=r"^_ZN5torch3jit(4CodeC|10MobileCodeC|16InterpreterStateC|26runNodeIfInputsAreConstant"
        r"|6mobile16InterpreterState3runE|12StaticModuleC|10tensorexpr\d+(TensorExprKernel|CodeGen)C)",
        code=r"^_ZZ?NK?5torch3jit12_GLOBAL__N_1L?\d+(opGenArgs|stringOpGenArgs)",
        # Not c10's templates for its types: start-up code runs those, to infer schemas.
        registered=r"^(_ZZ?NK?5torch3jit|_ZNSt17_Function_handler\w*5torch3jit)",
        implies=(REGISTRIES, "onednn-layout"),
    ),
    # Other code finds an operator by its name, with a function that can say why it is missing.
    Feature(
        REGISTRIES,
        trigger=r"^_ZN5torch3jit\d+(getAll(Sorted)?Operators(For)?|find(OperatorFor|SimilarOperators)"
        r"|getOperatorForLiteral|customClassSchemasForBCCheck)(B5cxx11)?E"
        r"|^_ZNK?3c1010Dispatcher\d+(getAllOpNames|getRegistrationsFor|findDangling)",
        also_asked_by=r"^_ZN3c10(10Dispatcher(6findOp|10findSchema|23addRegistrationListener)E"
        r"|21ParseCommandLineFlags)|^_ZN5torch\d+getCustomClassE",
    ),
    # Derivatives in forward mode exist only inside a level, and some are written in TorchScript.
    Feature(
        "forward-mode",
        trigger=r"^_ZN5torch8autograd14ForwardADLevel12get_next_idxE",
        code=r"^_ZNK5torch3jit(12_GLOBAL__N_1)?9JitDecomp\d+(run|has)_jit_decomposition",
    ),
    # Freezing a model writes these operators, and so does a model that was saved afterwards.
    Feature(
        "frozen-onednn",
        trigger=r"^_ZN5torch3jit24ConvertFrozenOpsToMKLDNN",
        asked_by=r"^prim::\w*(MKLDNN|mkldnn)|^_ZN5torch3jit\d+(freeze|optimize_for_inference)",
        code=r"^_ZN5torch3jit12_GLOBAL__N_1\d+MKLDNNLayerNormOpE",
    ),
    Feature(
        "prepacked-onednn",
        trigger=r"^_ZN5torch3jit19FuseConvWithEltwise",
        asked_by=r"^mkldnn(_prepacked::|\.)",
        code=rf"{_METHOD}N2at6native6mkldnn13ConvOpContext\w+9_M_invoke",
    ),
    Feature(
        "backport",
        trigger=r"^_ZNK5torch3jit15BackportManager8backportE",
        code=r"^_ZN5torch3jit12_GLOBAL__N_1\d+backport_v\d+_to_v\d+E",
    ),
    # Transports are looked up only by the agent, or the process group, that will use them.
    Feature(
        "rpc",
        trigger=r"^_ZN5torch11distributed3rpc15TensorPipeAgentC",
        files=r"^tensorpipe_agent\.cpp$",
    ),
    Feature(
        "gloo",
        trigger=r"^_ZN4c10d17GlooDeviceFactory\d+makeDevice",
        files=r"^GlooDeviceFactory\.cpp$",
    ),
    # Static Runtime, another interpreter, has a kernel of its own for many operators.
    Feature(
        "static-runtime",
        trigger=r"^_ZN5torch3jit(12StaticModuleC|19fuseStaticSubgraphs)",
        asked_by=r"^prim::StaticSubgraph$",
        code=r"14DefaultCreatorI\w+SR(Native)?OperatorFunctor_|27createStaticSubgraphRuntimeE",
    ),
    # The interpreter hands subgraphs to oneDNN's compiler only once the program has enabled that.
    Feature(
        "onednn-fuser",
        trigger=r"^_ZN5torch3jit(5fuser6onednn|21RegisterLlgaFuseGraph)",
        asked_by=r"^prim::oneDNNFusionGroup$",
        code=r"^_ZN5torch3jitL?16createLlgaKernelE",
    ),
    # That compiler's patterns are matched only against a graph that was made.
    Feature(
        "onednn-graph",
        trigger=r"^dnnl_graph_(graph_create|partition_create)",
        code=r"^_ZNSt17_Function_handlerIFSt10shared_ptrIN4dnnl4impl5graph9dnnl_impl13kernel_base_t"
        r"\w+9_M_invoke|^_ZNK4dnnl4impl5graph9dnnl_impl21dnnl_partition_impl_t7compileE"
        r"|^_ZN4dnnl4impl5graph\w+\d(transformation_pass_t|pattern_matcher_pass_t)3runE"
        r"|^_ZN4dnnl4impl5graph\w+_backend_t14get_partitionsE",
    ),
    # A convolution's kernels are listed by direction, and only these ask for the weights' gradient.
    Feature(
        "onednn-training",
        trigger=r"^dnnl_\w+_backward_weights_primitive_desc_create",
        code=rf"{_CREATE}\w+bwd_weights",
    ),
    # A primitive may hold others, but the first comes from the C interface. Those that only copy
    # hold no other kind.
    Feature(
        "onednn",
        trigger=r"^dnnl_(?!reorder_|concat_|sum_)\w+_primitive_desc_create",
        code=r"^_ZNK4dnnl4impl3cpu12cpu_engine_t23get_implementation_listE",
    ),
    Feature(
        "onednn-convolution",
        trigger=r"^dnnl_(de)?convolution_\w+_primitive_desc_create|\d(de)?conv_desc_init",
        code=r"^_ZN4dnnl4impl3cpu\d+get_(de)?convolution_impl_listE",
    ),
    _primitive("matmul"),
    _primitive("inner_product", inner_name="ip"),
    # A convolution may be computed as an inner product, in the same direction.
    _gradient("inner_product")._replace(
        trigger=r"^dnnl_(inner_product|convolution)_backward|^dnnl_deconvolution_|ip_convolution_bwd",
        code=rf"{_CREATE}\w+inner_product_bwd_data_t",
    ),
    *map(_gradient, ("pooling", "batch_normalization", "layer_normalization", "eltwise")),
    # Only such a primitive asks for weights in its own packed format.
    _primitive("rnn", r"\w*(rnn|lstm|gru)")._replace(entries=r"\drnn_weights_reorder(_s8)?_tI"),
    # These kinds are never nested inside another primitive.
    *map(_primitive, ("group_normalization", "layer_normalization", "resampling", "shuffle")),
    *map(_primitive, ("lrn", "prelu", "softmax", "pooling", "batch_normalization")),
    *map(_primitive, ("binary", "reduction", "eltwise")),
)
NAMESPACE_SWITCHES = {"onednn": "quantized"}
"""For a namespace of operators that has the name of another feature, the one that it serves."""

KEEPABLE = {
    TRAINING,
    *(group.name for group in DATA_TYPES),
    *(feature.name for feature in FEATURES),
    *(switch for switch, _ in CPU_KERNELS.values()),
}
"""The names that `--keep` takes besides those of operators and functions."""
