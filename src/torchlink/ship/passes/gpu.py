"""`--gpu` and `--without`, and for an environment `--device cpu`: less of the GPU's libraries."""

from pathlib import Path

from torchlink.base.errors import TorchlinkError
from torchlink.formats.binary import Binary
from torchlink.libtorch import names
from torchlink.libtorch.installs.install import Install
from torchlink.ship.gpu import architectures, parts, stub_answers
from torchlink.ship.pipeline import Pass
from torchlink.ship.plan import Entry, Plan, Reason
from torchlink.ship.platforms.choose import RULES


def is_cpu_only(plan: Plan) -> bool:
    """Python's torch always loads its GPU libraries, so they are emptied. A bundle drops them."""
    has_cuda = bool(plan.torch and plan.torch.has_cuda)
    return plan.is_python and plan.options.device == "cpu" and has_cuda


def is_chosen(plan: Plan) -> bool:
    """Whether any GPU code is to go."""
    return is_cpu_only(plan) or bool(plan.gpus or plan.without)


def _choose(plan: Plan) -> None:
    options, torch = plan.options, plan.torch
    if torch and is_cpu_only(plan):
        _refuse_own_runtime(torch)
    if not (options.gpu or plan.without):
        return
    if options.device == "cpu":
        raise TorchlinkError("`--device cpu` leaves out all GPU code; drop `--gpu` and `--without`")
    if kernels := [e.binary() for e in plan.kept() if architectures.is_prunable(e.path)]:
        plan.gpus = architectures.parse(options.gpu, filter(None, kernels)) if options.gpu else ()
        return
    lack = "the target does not load libtorch_cuda.so"
    if torch and not torch.has_cuda:
        lack = f"{torch.label} is built for {torch.variant}"
    if options.gpu or (torch and not torch.has_cuda and torch.variant != "CPU"):
        option = "--gpu" if options.gpu else "--without"
        raise TorchlinkError(f"`{option}` needs a CUDA torch, and {lack}")
    plan.notes.append(f"--without changes nothing: {lack}")
    plan.without = ()


def _refuse_own_runtime(torch: Install) -> None:
    """The stub of CUDA's runtime is what hides the GPU, whose kernels are gone."""
    core = torch.binary("c10_cuda")
    if core and all(names.stem(needed.name) != "cudart" for needed in core.needed):
        raise TorchlinkError(
            f"`--device cpu` cannot hide the GPU from {torch.label}, which links CUDA's runtime "
            "statically; install a torch that is built for the CPU"
        )


def _apply(plan: Plan) -> None:
    if not is_chosen(plan):
        return
    for entry in plan.kept():
        if entry is plan.target or (plan.is_kept(entry) and entry.owner != "torch"):
            continue
        if architectures.is_prunable(entry.path) and (plan.gpus or is_cpu_only(plan)):
            _prune(entry, plan)
        elif parts.is_nvidia(entry.path) and (original := entry.binary()):
            can_write = original.machine in RULES[original.platform].gpu_machines
            if can_write and (why := _why_gone(entry, plan)):
                _replace_with_stub(entry, original, why)
    if not is_cpu_only(plan):
        plan.notes.append(architectures.UNTESTED)


def _prune(entry: Entry, plan: Plan) -> None:
    if not (library := entry.binary()) or not architectures.saving(plan.gpus, library):
        return
    if obstacle := RULES[library.platform].pruning_obstacle(library):
        plan.notes.append(f"{entry.name} keeps all its GPU code: {obstacle}")
        return
    options = " ".join(f"--gpu sm_{gpu}" for gpu in plan.gpus) or "--device cpu"
    entry.gpus, entry.reason = plan.gpus, Reason(f"GPU code left out by {options}")


def _why_gone(library: Entry, plan: Plan) -> str | None:
    if is_cpu_only(plan):
        return "by `--device cpu`"
    if removed_by := parts.removed_by(library.path, plan.without):
        return f"by `{parts.options(removed_by)}`"
    exporter = library.binary()
    if not exporter or not parts.is_unused_by_torch(library.path) or plan.is_opened(library):
        return None
    others = (entry.binary() for entry in plan.kept() if not parts.is_unused_by_torch(entry.path))
    if parts.is_called(exporter, filter(None, others)):
        return None
    return f"because nothing calls it; `--keep {names.stem(library.path)}` brings it back"


def _replace_with_stub(library: Entry, original: Binary, why: str) -> None:
    def write(path: str) -> None:
        name = original.soname if original.format == "ELF" else None
        message = stub_answers.message(name or library.name, why)
        Path(path).write_bytes(RULES[original.platform].stub_library(original, message))

    library.purpose = f"a stub library: the library is left out {why}"
    library.replace(Reason(library.purpose, names.stem(library.path)), write)


PASS = Pass(_apply, refuse=_choose)
