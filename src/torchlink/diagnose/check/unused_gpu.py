"""The note for a machine that has no GPU, and holds NVIDIA's wheels all the same."""

import os

from torchlink.base.environment import Environment
from torchlink.base.shell import Step, one_command
from torchlink.base.text import shell_join
from torchlink.diagnose.advice.installers import pip_install, pip_uninstall
from torchlink.diagnose.check.examine import Checked
from torchlink.diagnose.evidence.context import Context
from torchlink.formats.files import read_binary
from torchlink.libtorch import names
from torchlink.libtorch.hardware import hardware
from torchlink.libtorch.installs.build import Accelerator
from torchlink.libtorch.installs.origin import origin_of
from torchlink.libtorch.published import on_pytorch_index
from torchlink.libtorch.tables import companions
from torchlink.packages.distributions import Distribution, distributions

_GIGABYTE = 10**9


def unused_gpu_wheels(checked: Checked, environment: Environment) -> tuple[str, ...]:
    """Nothing where the CPU build would break another package, or save little."""
    torch, machine = checked.torch, hardware(environment)
    if not torch or not torch.site or not machine.known or "cuda" in machine.kinds:
        return ()
    if machine.amd_targets or origin_of(torch) not in ("pypi", "pytorch"):
        return ()
    release, present = torch.build.release or "", distributions([torch.site])
    offers = on_pytorch_index(release, torch.platform, torch.machine)
    offer = next((o for o in offers if o.accelerator == Accelerator("cpu") and o.tagged), None)
    swapped = [p for p in present if p.name == "torch" or p.name in companions(release)]
    unused = _only_for(swapped, present)
    size = sum(map(_size, unused))
    if not offer or size < _GIGABYTE or _others_need_cuda(checked, [*swapped, *unused]):
        return ()
    context = Context(environment, torch.platform, torch=torch, python=torch.python)
    pins = [f"{p.name}=={p.version.partition('+')[0]}+cpu" for p in swapped]
    steps = [
        Step(pip_install(context, "--no-deps", *sorted(pins), *offer.options)),
        Step(pip_uninstall(context, *sorted(package.name for package in unused))),
    ]
    command = shell_join(one_command(steps, environment.platform), environment.platform)
    holds = f"this machine has no NVIDIA GPU, and NVIDIA's wheels take {size / _GIGABYTE:.1f} GB"
    return (f"{holds}; if the environment runs only here, take the CPU build: {command}",)


def _only_for(owners: list[Distribution], present: list[Distribution]) -> list[Distribution]:
    """NVIDIA's packages that these need, less those that some other package needs too."""
    nvidias = {p.name: p for p in present if p.name.startswith(("nvidia-", "cuda-"))}

    def needed_by(users: list[Distribution]) -> set[str]:
        found: set[str] = set()
        while wanted := {need.name for u in users for need in u.requirements} & {*nvidias} - found:
            found |= wanted
            users = [nvidias[name] for name in wanted]
        return found

    theirs = needed_by(owners)
    others = [p for p in present if p not in owners and p.name not in theirs]
    return [nvidias[name] for name in theirs - needed_by(others)]


def _size(package: Distribution) -> int:
    sizes = (line.rpartition(",")[2] for line in package.read("RECORD").splitlines())
    return sum(int(size) for size in sizes if size.isdecimal())


def _others_need_cuda(checked: Checked, leaving: list[Distribution]) -> bool:
    loaded = (t.path for t in checked.targets if t.libraries and os.path.isfile(t.path))
    users = filter(_needs_cuda, loaded)
    return any(all(p.recorded_size(path) is None for p in leaving) for path in users)


def _needs_cuda(path: str) -> bool:
    needed = (library.name for library in read_binary(path).needed)
    return any(names.stem(name) in names.CUDA or names.is_nvidia(name) for name in needed)
