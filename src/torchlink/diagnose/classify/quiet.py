"""Faults of a process about which its loader says nothing.

Cause modules are imported only when a fault is found, to keep `check` fast.
"""

from torchlink.base.text import numbers
from torchlink.diagnose.diagnosis import Diagnosis
from torchlink.diagnose.evidence.context import Context
from torchlink.libtorch import names, symbols
from torchlink.libtorch.installs.python_module import extension_module, python_tag
from torchlink.libtorch.known.cuda_minor import refuses_cuda
from torchlink.packages.python import init_function
from torchlink.packages.versions import meets


def other_python_tag(context: Context) -> list[Diagnosis]:
    """A tag counts only on a real extension: a plain library loads whatever its name."""
    root, torch = context.root, context.torch
    have = context.python.version if context.python else ()
    if not have and torch and context.imports_torch:
        have = python_tag(extension_module(torch) or "")
    wanted = python_tag(root.path) if root and root.binary.lookup(init_function(root.path)) else ()
    if not root or not wanted or not have or wanted == have:
        return []
    from torchlink.diagnose.causes.python_version_mismatch import other_tag

    return [other_tag(context, root.path)]


def broken_pin(context: Context) -> list[Diagnosis]:
    """C++ objects change their layout between releases, so binding is no proof that it works."""
    root, version = context.root, context.torch_version
    if not root or not version or meets(version, context.pin):
        return []
    from torchlink.diagnose.causes import torch_version_mismatch
    from torchlink.diagnose.evidence.history import exact_pin
    from torchlink.formats.symbols import is_mangled

    same_minor = numbers(exact_pin(context) or "")[:2] == numbers(version)[:2]
    if same_minor or not any(map(is_mangled, symbols.torch_imports(root.binary))):
        return []
    return [torch_version_mismatch.broken_pin(context, root.path)]


def cuda_dropped(context: Context) -> list[Diagnosis]:
    """The install has the CUDA backend, and the process lacks it."""
    torch, root = context.torch, context.root
    loaded = {names.stem(module.path) for module in context.modules}
    if not torch or not root or "torch_cuda" not in torch.libraries or torch.ships(root.path):
        return []
    if "torch_cpu" not in loaded or loaded & {"torch_cuda", "torch_cuda_cpp"}:
        return []
    from torchlink.diagnose.causes.cuda_library_dropped import not_loaded

    needed = (library.name for library in root.binary.needed)
    signs = [name for name in needed if names.is_nvidia(name) or names.stem(name) in names.CUDA]
    return [not_loaded(context, torch, root.path, signs).warning_if(not signs and not context.gpu)]


def second_cuda(context: Context) -> list[Diagnosis]:
    """A file whose package refuses torch's CUDA, or that finds the libraries of another major."""
    root, package = context.root, context.package
    if root and package and (its := refuses_cuda(package, context.build)):
        from torchlink.diagnose.causes.cuda_version_mismatch import refused_minor

        return [refused_minor(context, package, its)]
    if not root or not any(names.stem(n.name) in names.CUDA for n in root.binary.needed):
        return []
    have = context.build.cuda_major
    others = [
        name
        for name, module in root.dependencies.items()
        if module and not module.is_nearby_copy and names.cuda_major(name) not in (None, have)
    ]
    if not have or not others:
        return []
    from torchlink.diagnose.causes.cuda_version_mismatch import second_runtime

    return [second_runtime(context, root.path, others)]
