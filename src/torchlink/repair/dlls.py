"""The cure for a Windows file: the DLLs that it lacks, copied into its folder."""

import os

from torchlink.base.text import file_name
from torchlink.diagnose.check.stage import Request, stage
from torchlink.diagnose.classify.quiet import cuda_dropped
from torchlink.libtorch import names
from torchlink.libtorch.installs.runtime import windows as runtime_windows
from torchlink.loader.process import Module
from torchlink.packages.python import names_in


def missing(path: str, request: Request, home: str) -> dict[str, str]:
    """The source of each DLL that belongs in `home`, by its path there. None is ever replaced."""
    context = stage(path, request).context
    assert context.load
    assert context.process
    torch, modules = context.torch, list(context.load.added)
    # A copy of the file in another folder also needs the DLLs that lay beside the original.
    folders = [os.path.dirname(os.path.abspath(path))]

    def is_copied(module: Module) -> bool:
        return module.is_nearby_copy or os.path.dirname(module.path) in folders

    if (
        torch
        and cuda_dropped(context)
        and any(names.is_torch(m.path) for m in filter(is_copied, modules))
    ):
        # Without this DLL the copies would pass for a CPU torch, which hides the fault, and the
        # file would not start once it is linked as it should be.
        modules += context.process.open(torch.libraries["torch_cuda"]).added
        folders.append(torch.lib_dir)
    for module in modules:
        for name in runtime_windows.opened_by_name(module.binary, torch.cuda if torch else None):
            modules += context.process.open(name).added
    present = {name.lower() for name in names_in(home)}
    sources = (module.path for module in modules[1:] if is_copied(module))
    absent = (source for source in sources if file_name(source).lower() not in present)
    return {os.path.join(home, file_name(source)): source for source in absent}
