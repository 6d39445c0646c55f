"""What libtorch's constructors call, and who can tell whether they did.

The patterns are searched for in mangled names. A constructor that calls anything else always runs.
"""

from typing import NamedTuple

from torchlink.slim.features import REGISTRIES

HARMLESS = "|".join(
    (
        # The C++ library, but for threads, streams and what runs other code; and destructors.
        r"^_ZZ?N?K?(S[sa]|9__gnu_cxx|3ska|St(?!6thread|\d+(basic_|__)?ostream|4c(out|err|log)"
        r"|9call_once|11make_(unique|shared)|8function\w+clE))",
        r"D[012]Ev|^_Z(n[wa]|d[la]|T[VTIS])|^(mem(cpy|move|set|cmp|chr)|str(len|cmp)|_Unwind_Resume)$",
        r"^__(cxa_\w+|stack_chk_fail|libc_single_threaded|pthread_key_create|dso_handle)$",
        # Values, names and errors.
        r"^_ZN?K?3c10(6Symbol|6IValue|13intrusive_ptrI|13QualifiedNameC|\d+demangle|19UndefinedTensor"
        r"|6detail\d+(_str_wrapper|torchCheckFail|torchInternalAssertFail))",
        r"^_ZN(5torch4lazy6OpKind3Get|4c10d8ReduceOpC|6google8protobuf4util6StatusC)",
        r"^_ZN(4dnnl14primitive_attrC|5ideep6attr_t)|^dnnl_(post_ops|primitive_attr)_",
        r"^_ZN5torch3jit(22getDefaultPrintHandler|10tensorexpr18ExtCallMemoryReuse22makeExt)",
        # What makes a kernel or a schema ready to be registered.
        r"^_ZN5torch(11CppFunction|7LibraryC|6detail16TorchLibraryInitC)",
        r"^_ZN?K?3c10(14FunctionSchema|6detail(12infer_schema|\d+inferFunctionSchema))",
        # What fills the registry that an accessor has returned.
        r"^_ZN(3c10(10Registerer|8Registry)I|9libkineto12LibkinetoApi14registerClient"
        r"|5ideep23RegisterEngineAllocatorC|5torch3jit10tensorexpr19RegisterCodeGenList20AddStmt)",
    )
)
"""What leaves no trace, but in the variables that the constructor names itself."""

ACCESSORS = (
    r"Registry(B5cxx11)?Ev$|19RegisterCodeGenList11GetInstance"
    r"|^_ZN(9libkineto3api|5ideep6engine10cpu_engine)Ev"
)
"""Functions that return a registry, which is a variable of their own."""

UNWATCHED = (
    r"^_ZGV|^__dso_handle$|TORCH_LIBRARY_\w*static_init_"
    r"|^_ZZN3c10(10Dispatcher9singleton|\d+get\w*TypePtr)"
)
"""Variables that tell nobody whether a constructor ran: guards, and what is made on first use."""

CLASS_MAKER = r"^_ZN5torch6detail10class_baseC[12]ERKN?S[ts]"
CLASS_TYPES = r"^_ZTIN3c10(14tagged_capsule|13intrusive_ptr)I"
"""The types by which C++ code finds a class that was registered for TorchScript."""


class Registry(NamedTuple):
    """State that a constructor changes through a call."""

    writers: str
    switches: tuple[str, ...] = ()
    """It is read only when one of these is on."""
    readers: str = ""
    """Or by these functions."""


KNOWN = (
    Registry(
        r"^_ZN?K?5torch3jit(16registerOperator|8Operator|17OperatorGenerator|21RegisterProfilingNode"
        r"|12_GLOBAL__N_1L?\d+(create(Operators|UnaryOp)|initBindings)|6mobile23registerPrimOps"
        r"|5fuser21registerFusionBackend|17BuiltinOpFunctionC|L?\d+(createUnaryOp|initBindings))"
        r"|^_ZN3c1010Dispatcher(23addRegistrationListener|13realSingleton)|^_ZN3c1016C10FlagsRegistry"
        r"|^_ZZ?NK?5torch(6detail10class_baseC|25registerCustomClassMethod|6class_I)"
        r"|^_ZNO3c1017RegisterOperators2opI"
        r"|^_ZNK?3c109ClassType9(add|get)Method|\dregister_(linear|conv|embedding)_params",
        (REGISTRIES,),
    ),
    Registry(r"^_ZN5torch3jit15BackportManagerC", ("backport",)),
    Registry(r"^_ZN5torch8autograd4impl16setJitDecompImpl", ("forward-mode",)),
    Registry(r"^_ZN4dnnl4impl5graph\w+15register_passesE", ("onednn-graph",)),
    Registry(
        r"^_ZN6google8protobuf8internal14AddDescriptors",
        readers=r"^_ZNK?(6google8protobuf|10onnx_torch)",
    ),
    Registry(r"^_ZN4c10d13control_plane", readers=r"^_ZNK?4c10d13control_plane"),
    Registry(r"TensorpipeDeviceTypeConverterRegistrarC", readers=r"^_ZNK?5torch11distributed3rpc"),
)
