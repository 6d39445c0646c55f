"""The torch in a folder that PyInstaller made, and where the libraries that it lacks came from."""

import os

from torchlink.base.environment import Platform
from torchlink.formats.pyinstaller import Launcher
from torchlink.libtorch.installs.install import Install
from torchlink.packages.python import Python, names_in


def frozen_torch(launcher: Launcher) -> Install | None:
    """None if the application has no torch."""
    root = os.path.join(launcher.contents, "torch")
    if not launcher.has_torch and not any(
        name == "lib" or name.startswith("_C.") for name in names_in(root)
    ):
        return None
    torch = Install(root, os.path.join(root, "lib"))
    torch.importable = True  # its Python files may be in the launcher alone
    # PyInstaller may put copies at the top too, which serve where torch's folder lacks one.
    torch.libraries = {**Install(root, launcher.contents).libraries, **torch.libraries}
    return torch


def originals(
    frozen: Install | None, torch: Install | None, python: Python | None, platform: Platform
) -> dict[str, str]:
    """The files of the environment that was frozen, as paths by their names in lower case.

    An environment with another torch is not that one, and its libraries would not fit.
    """
    if torch and (torch.platform != platform or (frozen and torch.version != frozen.version)):
        return {}
    folders = []
    if torch:
        nvidia = os.path.join(torch.site or torch.root, "nvidia")
        part = "bin" if platform == "windows" else "lib"
        folders += [torch.lib_dir, *(os.path.join(nvidia, n, part) for n in names_in(nvidia))]
    for prefix in (python.prefix, python.base_prefix) if python else ():
        parts = ([], ["DLLs"], ["Library", "bin"]) if platform == "windows" else (["lib"],)
        folders += [os.path.join(prefix, *part) for part in parts]
    files = ((name, folder) for folder in reversed(folders) for name in names_in(folder))
    return {name.lower(): os.path.join(folder, name) for name, folder in files}
