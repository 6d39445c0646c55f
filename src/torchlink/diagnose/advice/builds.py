"""Changing a build's options, in the words of the tool that runs it."""

import re
from collections.abc import Mapping, Sequence

from torchlink.base.text import shell_join
from torchlink.diagnose.advice.installers import pip_install
from torchlink.diagnose.advice.variables import Expanded, command_line, exports, quoted, typed_in
from torchlink.diagnose.diagnosis import Cure, exact_edit
from torchlink.diagnose.evidence.context import Context

CMAKE_LISTS = "CMakeLists.txt"
IN_EMPTY_FOLDER = ", and configure in an empty folder"


def build_again(
    context: Context,
    summary: str,
    variables: Mapping[str, str] = {},
    first: Sequence[Sequence[str]] = (),
) -> Cure:
    """Run the `first` steps, set the variables, and repeat the build if its command is known."""
    driver, last = context.clues.driver, []
    if driver.requirement:
        last.append(pip_install(context, "--no-build-isolation", *driver.requirement))
    elif driver.tool == "cargo":
        last.append(("cargo", "build"))
    elif variables and driver.tool == "cmake":
        summary += ", then configure in an empty folder from the same shell"
    elif variables:
        summary += ", then try again in the same shell"
    before, after = ([command_line(context, step) for step in steps] for steps in (first, last))
    return typed_in(context, summary, *before, *exports(context, variables), *after)


def compile_with(context: Context, flag: str, why: str = "") -> Cure:
    """Add an option to every compile. `why` ends the sentence."""
    tool = context.clues.driver.tool
    if tool == "cmake":
        return exact_edit(
            CMAKE_LISTS, add=f"add_compile_options({flag})", detail=f" after `project()`{why}"
        )
    if tool in ("pip", "cargo"):
        # torch's ninja builds take CPPFLAGS from setuptools, and leave out CXXFLAGS.
        name = (
            "CL" if context.platform == "windows" else "CPPFLAGS" if tool == "pip" else "CXXFLAGS"
        )
        variables = {name: flag}
        if flag.startswith("-D") and tool == "pip":
            variables["NVCC_APPEND_FLAGS"] = flag
        return build_again(context, f"compile with {flag}{why}", variables)
    if tool == "qmake":
        return exact_edit("the .pro file", add=f"QMAKE_CXXFLAGS += {flag}", detail=why)
    place = "the project's C/C++ > Command Line > Additional Options"
    return exact_edit(
        place if tool == "msbuild" else compile_command(context), add=flag, detail=why
    )


def compile_command(context: Context) -> str:
    """Where the user writes a compiler's options by hand."""
    in_make = context.clues.driver.tool == "make"
    return "the Makefile's compile command" if in_make else "the compile command"


def link_with(context: Context, words: Sequence[str], detail: str = "") -> Cure:
    """Add libraries or options to the link, after the user's own files."""
    driver, text = context.clues.driver, " ".join(words)
    if driver.tool == "cmake":
        # CMake takes a word that begins with a slash for a path.
        items = (re.sub(r"^/(?=[A-Z]+:)", "-", word) for word in words)
        return cmake_links(context, " ".join(f'"{i}"' if "?" in i else i for i in items), detail)
    if driver.tool == "pip":
        end = f" to the extension's arguments{detail}"
        return exact_edit("setup.py", add=f"extra_link_args={list(words)!r}", detail=end)
    if driver.tool == "cargo":
        lines = [f'println!("cargo:rustc-link-arg={word}");' for word in words]
        return exact_edit("build.rs", add=" ".join(lines), detail=f" to `main`{detail}")
    if driver.tool == "qmake":
        return exact_edit("the .pro file", add=f"LIBS += {text}", detail=f" at the end{detail}")
    if driver.tool == "msbuild":
        place = "the project's Linker > Command Line > Additional Options"
        return exact_edit(place, add=text, detail=detail)
    return exact_edit(link_command(context), add=text, detail=f" after your own files{detail}")


def link_command(context: Context) -> str:
    """Where the user writes a linker's options by hand."""
    return compile_command(context).replace("compile", "link")


def cmake_links(context: Context, items: str, detail: str = "") -> Cure:
    """`target_link_libraries` is refused unless it agrees with the user's own use of PRIVATE."""
    if target := context.clues.driver.target:
        line = f"set_property(TARGET {target} APPEND PROPERTY LINK_LIBRARIES {items})"
        return exact_edit(CMAKE_LISTS, add=line, detail=f" at the end{detail}")
    after = f" right after `find_package(Torch REQUIRED)`{detail}"
    return exact_edit(CMAKE_LISTS, add=f"link_libraries({items})", detail=after)


def configure_with(context: Context, name: str, value: str, detail: str = IN_EMPTY_FOLDER) -> Cure:
    """Give CMake a variable."""
    word = f"-D{name}={quoted(context, value)}"
    if context.platform == "windows":  # PowerShell splits such a word at a dot or a colon
        whole = f"-D{name}={value}"
        # cmd takes double quotes too, and they change nothing in a word that needs none.
        plain = isinstance(value, Expanded) or shell_join([whole], "windows") == whole
        word = quoted(context, Expanded(whole) if plain else whole)
    return exact_edit("the `cmake` command", add=word, detail=detail)


def torch_root(context: Context) -> str | None:
    """The folder of the user's torch, from its files or as the only one that the log names."""
    if context.torch:
        return None if context.torch.wheel else context.torch.root
    roots = context.clues.torch_roots
    return roots[0] if len(roots) == 1 else None
