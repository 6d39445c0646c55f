"""Linux libraries that are opened by name on first use, and so are in no import table."""

import os

from torchlink.base.text import dotted, file_name, numbers
from torchlink.formats.binary import Binary
from torchlink.libtorch import names
from torchlink.libtorch.installs.runtime.beside import companions
from torchlink.loader.facts import LoadFact, MissingLibrary
from torchlink.loader.process import Process
from torchlink.packages.python import names_in

CUDNN_PARTS = {
    "8": ("ops_infer", "ops_train", "cnn_infer", "cnn_train", "adv_infer", "adv_train"),
    "9": (
        "graph",
        "ops",
        "cnn",
        "adv",
        "heuristic",
        "engines_precompiled",
        "engines_runtime_compiled",
    ),
}
ONLY_NEEDED_BY = {"torch_cuda_linalg": "cusolver"}
"""For a library that is opened later: the dependency that nothing loaded before it has."""


def opened_by_name(binary: Binary) -> list[str]:
    """What this library opens later, and cannot do its work without.

    Most library names in torch's strings are optional, so only those known to matter are listed.
    """
    stem, folder = names.stem(binary.path), os.path.dirname(binary.path)
    major = (binary.soname or file_name(binary.path)).partition(".so.")[2].partition(".")[0]
    if stem == "cudnn":
        return [f"libcudnn_{part}.so.{major}" for part in CUDNN_PARTS.get(major, ())]
    if stem == "torch_cuda":
        return _named_in(binary, "libtorch_cuda_linalg.so", folder)
    if stem == "nvrtc":
        # A system's folder may hold those of several CUDA releases.
        prefix = "libnvrtc-builtins.so."
        own = [name for name in names_in(folder) if name.startswith(f"{prefix}{major}.")]
        return own[:1] or _named_in(binary, prefix, folder)
    return []


def nvrtc_for(binary: Binary, cuda: str | None) -> list[str]:
    """NVRTC, if this is torch's CUDA library and does not link it. `cuda` is torch's, as `12.4`.

    torch opens it for the kernels that it compiles on first use, and builds the name from its CUDA
    release, so the name need not be among its strings. A libtorch folder has a copy with a hash in
    its name, which is among the `companions`.
    """
    if names.stem(binary.path) != "torch_cuda":
        return []
    linked = {names.stem(needed.name): needed.name for needed in binary.needed}
    version = numbers(linked.get("cudart", "").partition(".so.")[2] or cuda or "")
    if not version or "nvrtc" in {*linked, *map(names.stem, companions(binary))}:
        return []
    if binary.data.find(b"nvrtcCreateProgram") < 0:  # the function that it would look up
        return []
    if version[0] == 11:  # From 11.2 on, the name changes only with the major release.
        return [f"libnvrtc.so.11.{min([*numbers(cuda or '')[1:2], 2])}"]
    return [f"libnvrtc.so.{dotted(version[: 1 if version[0] > 11 else 2])}"]


def _named_in(binary: Binary, prefix: str, folder: str) -> list[str]:
    """A file beside it answers at once; only without one are its hundreds of MB searched."""
    if beside := [name for name in names_in(folder) if name.startswith(prefix)]:
        return beside[:1]
    start = binary.data.find(prefix.encode())
    name = binary.string(start) if start >= 0 else ""
    return [name] if name and "%" not in name and not name.endswith(".") else []


def missing_at_first_use(process: Process, gpu_in_use: bool) -> list[LoadFact]:
    """The missing libraries among those that torch and CUDA open by name."""
    facts: list[LoadFact] = []
    loaded = {names.stem(module.path) for module in process.modules}
    for module in process.modules:
        for name in opened_by_name(module.binary):
            # One that is available is opened only where a package that it needs may be gone.
            needs = ONLY_NEEDED_BY.get(names.stem(name))
            at_risk = needs and needs not in loaded and gpu_in_use
            beside = os.path.exists(f"{os.path.dirname(module.path)}/{name}")
            if at_risk or not beside:
                facts += [
                    fault._replace(needed_by=module.path, stage="call")
                    for fault in process.fork().open(name, caller=module).faults
                    if isinstance(fault, MissingLibrary)
                    and (fault.name == name or names.stem(fault.name) == needs)
                ]
    return facts
