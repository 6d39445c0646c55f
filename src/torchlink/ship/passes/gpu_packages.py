"""The packages that only compile GPU code, and what NVIDIA's hold besides their libraries."""

import re

from torchlink.ship.collect.environment.contents import Contents
from torchlink.ship.gpu import parts
from torchlink.ship.keep import COMPILE
from torchlink.ship.passes.gpu import is_chosen, is_cpu_only
from torchlink.ship.pipeline import Pass
from torchlink.ship.plan import Reason

TRITON = ("triton", "pytorch-triton", "triton-windows")
_BINDINGS = ("cuda-bindings", "cuda-pathfinder")
_FOR_COMPILERS = (".h", ".hpp", ".cuh", ".a", ".lib", ".bc")
_LIBRARY = re.compile(r"\.so|\.dll$")


def _apply(plan: Contents) -> None:
    keep, cpu_only = plan.keep, is_cpu_only(plan)
    if not is_chosen(plan) and COMPILE not in plan.options.without:
        return
    reasons = {name: Reason("--device cpu", name) for name in (*TRITON, *_BINDINGS)}
    if not cpu_only:
        compiler = Reason("it compiles GPU kernels at run time", COMPILE)
        reasons = {} if keep.just_in_time else dict.fromkeys(TRITON, compiler)
    for name in list(reasons):
        if users := plan.required_by(name):
            del reasons[name]
            plan.notes.append(f"{name} stays, since {users[0]} requires it")
    for file in (file for file in plan.kept() if not plan.is_kept(file)):
        if file.owner in reasons:
            file.remove(reasons[file.owner])
        elif not (is_chosen(plan) and file.path.startswith("nvidia/")):
            continue
        elif file.path.endswith(_FOR_COMPILERS):
            compiles = keep.compile if file.path.endswith(".a") else keep.just_in_time
            if cpu_only or not (compiles or plan.required_by(file.owner)):
                file.remove(Reason("NVIDIA's headers and archives", file.owner))
        elif cpu_only and _LIBRARY.search(file.name) and not parts.is_nvidia(file.path):
            file.remove(Reason("--device cpu", file.owner))


PASS = Pass(_apply)
