"""`flags`: the recipe for the user's torch, in the format that their build takes."""

import os
from dataclasses import dataclass

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.build.cmake_text import cmake_code
from torchlink.build.words import compile_words, link_words, shell_line
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.locate import require_torch, user_python
from torchlink.libtorch.installs.recipe import Kind, kinds_of, recipe_for

FORMATS = ("shell", "cmake", "pkg-config")


@dataclass(frozen=True)
class Flags:
    """The flags for one kind of target."""

    cflags: tuple[str, ...]
    """The compiler's arguments, unquoted."""
    libs: tuple[str, ...]
    """The linker's arguments, unquoted."""
    text: str
    """What the command prints."""
    notes: tuple[str, ...]
    """What the user has to supply or should know."""


def flags(
    kind: Kind | None = None,
    *,
    torch: str | os.PathLike[str] | None = None,
    device: str | None = None,
    cflags: bool = False,
    libs: bool = False,
    format: str = "shell",
) -> Flags:
    """The flags for an `app` (the default), an `extension` or a `plugin`. Torch is not imported.

    `cflags`, `libs` and `format` choose what `text` holds, as the command's options do.
    """
    named = os.fspath(torch) if torch else None
    return make(kind, named, device, cflags, libs, format, Environment.current())


def make(
    kind: Kind | None,
    torch: str | None,
    device: str | None,
    cflags: bool,
    libs: bool,
    format: str,
    environment: Environment,
) -> Flags:
    """`flags`, in a given environment."""
    if format not in FORMATS:
        raise TorchlinkError(f"`{format}` is not a format; choose shell, cmake or pkg-config")
    if format != "shell" and (cflags or libs):
        raise TorchlinkError(f"--cflags and --libs select shell words; --format {format} has both")
    install = require_torch(torch, environment)
    kinds = kinds_of(install) if format == "cmake" and not kind else (kind or "app",)
    python = install.python or user_python(environment)
    recipes = [recipe_for(install, each, device, python) for each in kinds]
    if not install.include_dir and (cflags or not libs):
        raise FileError(install.root, f"{install.label} has no headers in `include`")
    compiling, linking = compile_words(recipes[0]), link_words(recipes[0])
    if format == "cmake":
        text = cmake_code(install, recipes)
    elif format == "pkg-config":
        text = _pkg_config(install, kinds[0], compiling, linking)
    else:
        both = [*compiling, *(["/link"] if install.platform == "windows" else []), *linking]
        words = both if cflags == libs else compiling if cflags else linking
        text = shell_line(words, environment.platform)
    notes = dict.fromkeys(note for recipe in recipes for note in recipe.notes)
    return Flags(tuple(compiling), tuple(linking), text, tuple(notes))


def _pkg_config(install: Install, kind: Kind, compiling: list[str], linking: list[str]) -> str:
    if "-Xlinker" in linking:
        raise FileError(install.lib_dir, "pkg-config cannot carry a path that has a comma")
    fields = {
        "Name": ["torch"],
        "Description": ["libtorch,", "linked", "as", kind],
        "Version": [install.version or "0"],
        "Cflags": compiling,
        "Libs": linking,
    }
    return "\n".join(f"{key}: {' '.join(map(_pc_word, words))}" for key, words in fields.items())


def _pc_word(word: str) -> str:
    # pkg-config hands a dollar sign to the shell unquoted, whatever the file says.
    if "$" in word or not word.isprintable():
        raise TorchlinkError(f"pkg-config cannot carry `{word}`: it has `$` or a control character")
    return "".join(f"\\{c}" if c in " \"'\\#" else c for c in word.replace(os.sep, "/"))
