"""Having PyInstaller ship a library that its folder lacks."""

import os
from collections.abc import Mapping, Sequence

from torchlink.base.text import named
from torchlink.diagnose.advice.libraries import install_redistributable
from torchlink.diagnose.diagnosis import Cure, Diagnosis, exact_edit
from torchlink.libtorch import names
from torchlink.loader.windows_system import is_redistributable

_COMMAND, _AGAIN = "the pyinstaller command", ", and freeze it again"


def ship(found: Diagnosis, contents: str, originals: Mapping[str, str]) -> list[Cure | str]:
    """The cures for the libraries that `found` concerns. `originals` are those at hand, by name."""
    context, wanted = found.context, found.concerns
    windows = context.platform == "windows"
    runtime = [name for name in wanted if windows and is_redistributable(name)]
    known = {**{name.lower(): f"C:\\Windows\\System32\\{name}" for name in runtime}, **originals}
    if all(name.lower() in known for name in wanted):
        pairs = [_source_and_place(known[name.lower()]) for name in wanted]
        cures = _add_binaries(pairs, ";" if windows else ":")
        if len(runtime) == len(wanted):
            install = install_redistributable(context, wanted)
            cures.append(install._replace(summary=f"on each machine, {install.summary}"))
        return cures
    torch = context.torch
    asker = found.subject or ""
    for_torch = torch and (torch.ships(asker) or names.is_nvidia(asker))
    if torch and wanted[0].startswith("_C."):
        return [_collect(wanted, windows)]
    if torch and (for_torch or any(map(names.is_torch, wanted))):
        return [_collect(wanted, windows), _copy(wanted, torch.lib_dir)]
    return [
        _copy(wanted, contents),
        "name that environment with --torch, to get the option that makes PyInstaller do so",
    ]


def _copy(wanted: Sequence[str], folder: str) -> str:
    return f"copy {named(wanted)} from the environment that was frozen to {folder}"


def _source_and_place(source: str) -> tuple[str, str]:
    """A file of torch's folder goes back there, since torch loads some only by that path."""
    of_torch = os.path.dirname(source).endswith(os.path.join("torch", "lib"))
    return source, "torch/lib" if of_torch else "."


def _add_binaries(pairs: Sequence[tuple[str, str]], separator: str) -> list[Cure | str]:
    options = " ".join(f"--add-binary {_quoted(separator.join(pair))}" for pair in pairs)
    entries = ", ".join(map(repr, pairs))
    return [
        exact_edit(_COMMAND, add=options, detail=_AGAIN),
        exact_edit("the .spec file", add=entries, detail=" to `binaries`"),
    ]


def _quoted(word: str) -> str:
    """Double quotes serve cmd, PowerShell and sh alike, unless one of them would expand it."""
    if not any(sign in word for sign in '$`"!'):
        return f'"{word}"'
    return "'" + word.replace("'", "''" if ";" in word else "'\\''") + "'"


def _collect(wanted: Sequence[str], windows: bool) -> Cure:
    """On Windows, torch's wheel holds NVIDIA's DLLs too.

    On Linux, `--collect-binaries` would pass over a name with a version, such as `libcudnn.so.9`.
    """
    only_dlls = all(name.lower().endswith(".dll") for name in wanted)
    option = "--collect-binaries torch" if only_dlls else "--collect-all torch"
    if not windows and any(map(names.is_nvidia, wanted)):
        option += " --collect-all nvidia"
    keep = f"{_AGAIN}; no later step or .spec file may remove {named(wanted)}"
    return exact_edit(_COMMAND, add=option, detail=keep)
