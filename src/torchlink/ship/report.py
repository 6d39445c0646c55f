"""Where an environment's bytes were and are, and which option would save the most next."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from torchlink.libtorch import names
from torchlink.ship.collect.environment.contents import Contents
from torchlink.ship.gpu import architectures, parts
from torchlink.ship.passes import archive, gpu, gpu_packages, unneeded
from torchlink.ship.plan import Entry

_OTHERS, _NVIDIA = "other packages", "NVIDIA's libraries"
_MOST_PARTS = 14


@dataclass(frozen=True)
class ShrunkPart:
    """One part of the environment, with its size in bytes."""

    name: str
    before: int
    after: int


def by_part(plan: Contents, after: Mapping[str, int]) -> tuple[ShrunkPart, ...]:
    """The largest parts first. `after` has the size of each file of the copy."""
    part_of = {path: _part(file) for path, file in plan.entries.items()}
    old, new = Counter[str](), Counter[str]()
    for path, file in plan.entries.items():
        old[part_of[path]] += file.size
    for path, size in after.items():
        is_bytecode = "__pycache__/" in path
        new[unneeded.COMPILED_PYTHON.text if is_bytecode else part_of.get(path, _OTHERS)] += size
    ranked = [name for name, _ in (old | new).most_common() if name != _OTHERS]
    shown = [ShrunkPart(name, old.pop(name, 0), new.pop(name, 0)) for name in ranked[:_MOST_PARTS]]
    return (*shown, ShrunkPart(_OTHERS, old.total(), new.total()))


def _part(file: Entry) -> str:
    if file.reason is archive.ARCHIVED:
        return archive.ARCHIVED.text
    if file.reason in (unneeded.TESTS, unneeded.HEADERS, unneeded.COMPILED_PYTHON) and file.reason:
        return file.reason.text
    if file.owner in gpu_packages.TRITON:
        return "Triton"
    if file.path.startswith("nvidia/") or parts.is_nvidia(file.path):
        return _NVIDIA
    if file.owner != "torch":
        return file.owner or _OTHERS
    if file.path.startswith("torch/include/") or file.path.endswith(".lib"):
        return unneeded.HEADERS.text
    if not file.path.startswith("torch/lib/"):
        return "torch's Python code"
    return (
        "torch's GPU libraries" if names.stem(file.path) in names.CUDA else "torch's CPU libraries"
    )


def next_option(plan: Contents, after: Mapping[str, int]) -> str | None:
    """A phrase with the option and what it would save."""
    for_gpu = plan.options.device == "cuda" or bool(plan.gpus or plan.without)
    can_relink = plan.source.torch.kind == "wheel" and plan.options.blas != "onednn"
    can_relink = can_relink and plan.source.can_relink
    kept = {file.path: file for file in plan.kept()}
    options = [] if gpu.is_cpu_only(plan) else list(_gpu_options(kept, after, plan, for_gpu))
    compilers = (
        p
        for p, f in kept.items()
        if f.owner in gpu_packages.TRITON or unneeded.is_for_compiler(f, plan)
    )
    size = sum(map(after.__getitem__, compilers))
    size = 0 if plan.keep.compile else size
    options.append((size, "`--without compile`", ", if it never calls torch.compile"))
    if slimmed := plan.slimmed:
        mkl = sum(part.after for part in slimmed.parts if part.name.startswith("MKL"))
        options.append(
            (mkl if can_relink else 0, "`--blas onednn`", ", and change the last digits")
        )
    elif can_relink and not for_gpu and not plan.options.slim:
        # Measured: a half to two thirds of the library go, depending on the application.
        saving = after.get("torch/lib/libtorch_cpu.so", 0) // 2
        options.append((saving, "`--slim --run COMMAND`", " or more"))
    saving, option, condition = max(options, default=(0, "", ""))
    return f"{option} would save about {saving / 1e6:,.0f} MB{condition}" if saving > 1e6 else None


def _gpu_options(
    kept: Mapping[str, Entry], after: Mapping[str, int], plan: Contents, for_gpu: bool
) -> Iterator[tuple[int, str, str]]:
    kernels = [b for f in kept.values() if architectures.is_prunable(f.path) and (b := f.binary())]
    triton = sum(after[path] for path, file in kept.items() if file.owner in gpu_packages.TRITON)
    if not kernels:
        return
    if not for_gpu:
        nvidia = sum(after[path] for path, file in kept.items() if _part(file) == _NVIDIA)
        code = sum(architectures.saving((), each) for each in kernels)
        yield nvidia + triton + code, "`--device cpu`", ", if it runs without a GPU"
        return
    spare = 0 if gpu.is_chosen(plan) else sum(after[p] for p in kept if parts.is_unused_by_torch(p))
    if not plan.gpus:
        newest = architectures.served(kernels)[-1:]
        code = sum(architectures.saving(newest, each) for each in kernels)
        yield spare + code, "`--gpu ARCH`", ", if you know the GPU"
    for part in parts.PARTS:
        if part not in plan.without:
            size = sum(after[path] for path in kept if parts.removed_by(path, [part]))
            yield spare + size, f"`--without {part}`", ", if the GPU can do without it"
