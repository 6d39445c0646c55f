"""What no application needs. A file that no rule recognises stays."""

import re

from torchlink.ship import private
from torchlink.ship.collect.environment.contents import Contents
from torchlink.ship.keep import BYTECODE, COMPILE
from torchlink.ship.pipeline import Pass
from torchlink.ship.plan import Entry, Reason

TESTS = Reason("torch's tests and test programs", "torch")
HEADERS = Reason("torch's headers and build files", COMPILE)
COMPILED_PYTHON = Reason("bytecode", BYTECODE)

_TEST_LIBRARY = re.compile(
    r"torch/lib/(lib)?(\w+_test|backend_with_compiler|aoti_custom_ops)\.(so|dylib|dll)"
)
_RUN_BY_TORCH = ("torch_shm_manager", "ptxas")
_INSTALLERS = ("pip", "uv", "wheel")
"""Not setuptools: torch, Triton and many others import it, and its distutils, without saying so."""
_IMPORT = re.compile(rb"\n(?:import|from) (%s)\b" % "|".join(_INSTALLERS).encode())
_ORIGIN = re.compile(r"[^/]+\.(dist-info/(direct_url|uv_cache)\.json|egg-info/SOURCES\.txt)")


def _apply(plan: Contents) -> None:
    for file in plan.kept():
        # The environment's bytecode is tied to its files' times, so `--keep` compiles it again.
        if "__pycache__/" in file.path:
            file.remove(COMPILED_PYTHON)
        elif _ORIGIN.fullmatch(file.path):
            file.remove(Reason("it names the folder or address from which the package came"))
        elif "/" not in file.path and private.is_version_control(file.source):
            # pdm installs a `.gitignore` of `*`, by which git and uploaders would skip the copy.
            file.remove(Reason("it belongs to version control"))
        elif file.path.startswith("torch/") and (reason := _in_torch(file)):
            compiles = plan.keep.just_in_time if is_for_compiler(file, plan) else plan.keep.compile
            wanted = plan.is_kept(file) or (reason is HEADERS and compiles)
            if not wanted:
                file.remove(reason)
    installers = {name: Reason("an installer", name) for name in _unused_installers(plan)}
    for file in plan.kept():
        if file.owner in installers and not plan.is_kept(file):
            file.remove(installers[file.owner])
        elif file.path in ("_virtualenv.pth", "_virtualenv.py"):
            file.remove(Reason("an installer"))


def is_for_compiler(file: Entry, plan: Contents) -> bool:
    """Whether it is a file of torch's that only `torch.compile` and just-in-time builds read."""
    if file.path.startswith("torch/lib/") and file.path.endswith(".lib"):
        return plan.source.rules.is_linked_just_in_time(file.name)
    return file.path.startswith("torch/include/")


def _in_torch(file: Entry) -> Reason | None:
    path = file.path
    if path.startswith(("torch/include/", "torch/share/cmake/")) or path.endswith((".a", ".lib")):
        return HEADERS
    if path.startswith("torch/bin/"):
        return None if file.name in _RUN_BY_TORCH else TESTS
    return TESTS if path.startswith("torch/test/") or _TEST_LIBRARY.fullmatch(path) else None


def _unused_installers(plan: Contents) -> set[str]:
    installed = (name for name in _INSTALLERS if name in plan.packages)
    unused = {name for name in installed if set(plan.required_by(name)) <= set(_INSTALLERS)}
    unused -= set(plan.keep.packages)
    # Some use one without saying so, since every environment used to have it.
    for file in plan.kept():
        if unused and file.path.endswith(".py") and file.owner not in ("setuptools", *_INSTALLERS):
            with open(file.source, "rb") as source:
                unused -= set(map(bytes.decode, _IMPORT.findall(b"\n" + source.read())))
    return unused


PASS = Pass(_apply)
