"""Recipes as CMake code: imported targets, which change nothing outside themselves."""

import os
from collections.abc import Sequence

from torchlink.base.errors import FileError, TorchlinkError
from torchlink.build.words import link_name, link_words
from torchlink.libtorch import names
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.recipe import Recipe
from torchlink.packages.python import names_in


def cmake_path(path: str) -> str:
    """One quoted argument. What CMake would take for a list or an expression is refused."""
    if ";" in path or "$<" in path or not path.isprintable():
        raise TorchlinkError(f"CMake cannot use `{path}`: it has `;`, `$<` or a control character")
    if path.count("[") != path.count("]"):  # such a bracket joins the items of a list
        raise TorchlinkError(f"CMake cannot use `{path}`: it has a bracket without its pair")
    return cmake_string(path.replace(os.sep, "/"))


def cmake_string(text: str) -> str:
    """One quoted argument, in which no variable is expanded."""
    return '"' + "".join(f"\\{c}" if c in '"\\$' else c for c in text) + '"'


def cmake_code(install: Install, recipes: Sequence[Recipe]) -> str:
    """A file for `include()`, with one target a recipe."""
    python = install.python.executable if install.python else None
    lines = [
        "# Written by `torchlink flags --format cmake`.",
        f"set(torchlink_TORCH_ROOT {cmake_path(install.root)})",
        f"set(torchlink_TORCH_VERSION {cmake_path(install.version or '')})",
        f"set(torchlink_PYTHON {cmake_path(python or '')})",
    ]
    if dlls := _dlls(install, recipes[0]):
        lines += ["set_property(GLOBAL PROPERTY _torchlink_dlls"]
        lines += [*(f"  {cmake_path(dll)}" for dll in dlls), ")"]
    for recipe in recipes:
        lines += ["", *target_lines(recipe, f"torchlink::{recipe.kind}")]
    return "\n".join(lines)


def target_lines(recipe: Recipe, target: str) -> list[str]:
    """The code that defines an imported target of that name, unless it exists already."""
    libraries, options = _linking(recipe)
    properties = {
        "COMPILE_FEATURES": [f"cxx_std_{recipe.standard}"],
        "COMPILE_DEFINITIONS": recipe.definitions,
        "COMPILE_OPTIONS": [f'"$<$<COMPILE_LANGUAGE:CXX>:{o}>"' for o in recipe.compile_options],
        "POSITION_INDEPENDENT_CODE": ["ON"] if recipe.kind != "app" else [],
        "INCLUDE_DIRECTORIES": [cmake_path(folder) for folder in recipe.include_dirs],
        "LINK_DIRECTORIES": [cmake_path(folder) for folder in recipe.library_dirs],
        "LINK_LIBRARIES": [cmake_path(library) for library in libraries],
        "LINK_OPTIONS": [cmake_path(option) for option in options],
    }
    lines = [f"if(NOT TARGET {target})", f"  add_library({target} INTERFACE IMPORTED)"]
    for name, values in properties.items():
        if values:
            lines.append(f"  set_property(TARGET {target} PROPERTY INTERFACE_{name}")
            lines.append("    " + "\n    ".join(values) + ")")
    return [*lines, "endif()"]


def _linking(recipe: Recipe) -> tuple[list[str], list[str]]:
    """What goes after the user's objects, and the options that go before them."""
    whole = recipe.kept if recipe.static else ()
    if recipe.platform == "windows":
        options = [*(f"/WHOLEARCHIVE:{os.path.basename(p)}" for p in whole), *recipe.link_options]
        return list(recipe.libraries), [f"LINKER:{option}" for option in options]
    if "-Xlinker" in link_words(recipe):
        path = (*recipe.library_dirs, *recipe.link_options)[0]
        raise FileError(path, "CMake cannot link from a path that has a comma")
    if recipe.platform == "macos":
        others = [path for path in recipe.libraries if path not in whole]
        return [*others, *recipe.link_options], [f"LINKER:-force_load,{path}" for path in whole]
    if recipe.static:
        return [word for word in link_words(recipe) if not word.startswith(("-shared", "-L"))], []
    # One word, because CMake moves a shared library away from the options around it.
    keep = ("-Wl,--push-state,--no-as-needed", *map(link_name, recipe.libraries), "--pop-state")
    indirect = [f"LINKER:-rpath-link,{folder}" for folder in recipe.indirect_dirs]
    # Before CMake's policy CMP0099, link directories do not pass through a private dependency.
    search = [f'-L"{folder}"' for folder in recipe.library_dirs if set(folder).isdisjoint('"$`\\')]
    return [*search, ",".join(keep), *recipe.libraries, *recipe.link_options], indirect


def _dlls(install: Install, recipe: Recipe) -> list[str]:
    """The DLLs that a program may load, some of them by name and so in no import table."""
    if install.platform != "windows":
        return []
    paths = [os.path.join(install.lib_dir, name) for name in names_in(install.lib_dir)]
    if install.kind == "conda":  # Its folder holds every package's DLLs, and is on `PATH`.
        paths = list(install.libraries.values())
    unwanted = {"torch_python", "shm"}
    if not recipe.kept:
        unwanted.update(names.CUDA)
    return [p for p in paths if p.endswith(".dll") and names.stem(p) not in unwanted]
