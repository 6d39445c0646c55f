"""What must stay in `libtorch_cpu.so` for Python, by the trace of the runs."""

import os
import re
from collections.abc import Iterator

from torchlink.base.errors import FileError, TorchlinkError
from torchlink.formats.elf import tables
from torchlink.formats.elf.reader import Elf
from torchlink.libtorch import names
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.models.reader import Model, read_model
from torchlink.libtorch.operators import closure
from torchlink.libtorch.operators.schemas import require_schemas
from torchlink.ship.collect.environment import everyday
from torchlink.ship.collect.environment.companions import companions
from torchlink.ship.collect.environment.contents import Contents
from torchlink.ship.collect.environment.trace import Trace
from torchlink.ship.plan import Entry
from torchlink.slim.needs import Needs, User

PYTHON_LIBRARY = "libtorch_python.so"
_NAMESPACES = ("quantized", "_quantized", "profiler", "c10d", "_c10d_functional")
"""Those whose operators torch's Python calls by name."""

_SPECIALISED = re.compile(
    r"_ZNK?(5torch(3jit(?!12JITException|11ErrorReport)|11distributed|4lazy|8inductor)"
    r"|4c10d|10onnx_torch|2at4_ops)|aoti_"
)
"""All other functions are for tensors, types, settings, errors and files, and are small."""
_STARTS_A_FEATURE = re.compile(
    r"_ZNK?5torch(3jit5fuser6onednn|11distributed3rpc\d+RequestCallback)"
)
"""Bound at once, but of use only to the oneDNN fuser and to an RPC server; each keeps megabytes."""
_ASKS_FOR_NOTHING = re.compile(
    r"4_ops|2at7Context|23GetPythonFramesFunction"
    r"|9functorch(?!23initAndPushDynamicLayer)|17functionalization(?!4impl20to_functional_tensor)"
)
"""Operators count by their own names. The others only ask whether a feature is in use."""


def refuse_untraceable(torch: Install) -> None:
    """The trace relies on lazy binding, which PyTorch's own wheels use."""
    python = torch.binary("torch_python")
    if not python or not any(i.lazy for i in python.imports() if "4_ops" in i.name):
        raise TorchlinkError(
            f"`--slim` cannot see which operators the {torch.kind} build of {torch.label} calls; "
            "install one of PyTorch's own wheels"
        )


def needs(plan: Contents, library: Entry, trace: Trace) -> Needs:
    """What to ask of the relinker."""
    users, traced = _users(plan, library)
    imports = {entry.name for binary in traced for entry in binary.imports()}
    # The loader binds a function whose address is taken at once, whether it is called or not.
    maybe_called = {e.name for binary in traced for e in binary.imports() if not e.lazy}
    called = {name for bound in trace.bound.values() for name in bound} - maybe_called
    schemas = require_schemas(plan.source.torch)
    family_of = {closure.struct_name(name): closure.family(name) for name in schemas}

    def family(symbol: str) -> str | None:
        return family_of.get(closure.called_struct(symbol) or "")

    known = {*family_of.values(), *_NAMESPACES, *(name for name in imports if not family(name))}
    also = companions(
        plan.keep.of_libtorch, known, os.path.dirname(os.path.dirname(library.source))
    )
    called |= also & imports
    operators = {*trace.operators, *(also - imports), *filter(None, map(family, called))}
    # A namespace's hand-written kernels are registered together, and stay together.
    operators |= {name.partition("::")[0] for name in operators} - {"aten", "prim"}
    kept = {
        *called,
        *(name for name in maybe_called if not _STARTS_A_FEATURE.match(name)),
        *(name for name in imports if family(name) in operators),
    }
    spare = (n for n in imports if family(n) in everyday.OPERATORS or not _SPECIALISED.match(n))
    shared = {name for binary in traced for name in _own_variables(binary)}
    return Needs(
        # The name of an import can switch a feature on, such as the backward pass. That is right
        # only for a function that was called, so the others are given as definitions.
        users=[*users, User(frozenset(), frozenset(kept), ())],
        symbols=sorted(name for name in called if not _ASKS_FOR_NOTHING.search(name)),
        optional_symbols=sorted((imports | shared) - kept),
        operators=sorted({*operators, *everyday.NAMESPACES}),
        spare_symbols=sorted(spare),
        costly_operators=everyday.COSTLY,
        models=list(_models(trace)),
        all_registrations=True,
    )


def _users(plan: Contents, library: Entry) -> tuple[list[str], list[Elf]]:
    """The binaries that keep all they import, and those for which the trace decides.

    torch's Python bindings import every operator. So do its GPU libraries, which without a GPU
    only register themselves.
    """
    users, traced = [], []
    for file in plan.kept():
        binary = file.elf() if file is not library else None
        if binary and any(names.is_torch(needed.name) for needed in binary.needed):
            is_gpu = names.stem(file.path).startswith(("torch_cuda", "torch_nvshmem"))
            if file.name == PYTHON_LIBRARY or (plan.options.device == "cpu" and is_gpu):
                traced.append(binary)
            else:
                users.append(file.source)
    return users, traced


def _own_variables(binary: Elf) -> Iterator[str]:
    """The static variables of inline functions. Where libtorch has one too, it must stay one."""
    table = next(s for s in binary.sections() if s.name == ".dynsym")
    rows, labels = tables.symbols(binary, table)
    for label, info, section in zip(labels, rows["info"], rows["section"], strict=True):
        if section and info & 15 != tables.STT_FUNC and not label.startswith("_ZT"):
            yield label


def _models(trace: Trace) -> Iterator[Model]:
    """A model's file also tells of the branches that no run took."""
    for path in sorted({*trace.models, *(p for p in trace.files if p.endswith(".pt2"))}):
        try:
            yield read_model(path)
        except FileError:
            continue  # a run may have made the file and removed it again
