"""Exporting small models, packing them, and calling what was packed."""

import textwrap

from tests.support import mkl, native

_PREAMBLE = """
import torch
from torch import nn
from torch.export import Dim
torch.manual_seed(0)

def export(name, forward, *example, shapes=None, **parts):
    "Saves NAME.pt2. `parts` are the module's layers and buffers."
    module = type("Model", (nn.Module,), {"forward": forward})()
    for key, part in parts.items():
        module.add_module(key, part) if isinstance(part, nn.Module) else module.register_buffer(key, part)
    program = torch.export.export(module.eval(), example, dynamic_shapes=shapes)
    torch.export.save(program, f"{name}.pt2")
    return program

def compile(name, program, **settings):
    with torch.no_grad():
        torch._inductor.aoti_compile_and_package(program, package_path=f"{name}.pt2", inductor_configs=settings)
"""  # noqa: E501


def with_torch(folder, code, **settings):
    """Run code that may call `export` and `compile`, as they are above."""
    code = _PREAMBLE + textwrap.dedent(code)
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(folder / "cache")}
    return native.python(code, cwd=folder, env=cache, ok=True, **settings).stdout


def pack(model, output, *options, ok=True):
    environment = {"MKLROOT": mkl.mklroot()}
    return native.torchlink("pack", model, "-o", output, *options, env=environment, ok=ok)


def use(folder, code, **settings):
    """What Python code prints, with the packed model on its path and numpy as `np`."""
    start = f"import sys; sys.path.insert(0, {str(folder)!r}); import numpy as np\n"
    code = start + textwrap.dedent(code)
    result = native.python(code, ok=True, **settings)
    assert not result.stderr, result.stderr
    return result.stdout
