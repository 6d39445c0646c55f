from torchlink.base.text import file_name
from torchlink.diagnose.advice.builds import IN_EMPTY_FOLDER, build_again, compile_with
from torchlink.diagnose.advice.linking import relink
from torchlink.diagnose.advice.toolchains import build_tools
from torchlink.diagnose.cause import (
    Answer,
    Cause,
    Context,
    Cure,
    Symbols,
    Symptom,
    Text,
    exact_edit,
    reads,
)
from torchlink.formats.symbols import standard_library

CAUSE = Cause("toolchain-mismatch", rank=30, group="Symbols").with_manual(
    summary="built with another compiler family or standard library than torch",
    why="""MinGW and MSVC mangle C++ names differently, and libc++ (`std::__1`) and libstdc++ have
    different types, so no C++ symbol matches. torch is built with MSVC on Windows, libstdc++ on
    Linux and libc++ on macOS.""",
    cures=("Build with MSVC or clang-cl on Windows, and with libstdc++ on Linux.",),
)


@CAUSE.diagnosis()
def from_symbols(context: Context, missing: Symbols) -> Text:
    """The names are mangled for another compiler or standard library."""
    if missing.reason == "thread local":
        return Text(
            "this MSVC imports a thread-local variable from torch's DLL, which no DLL can export",
            ["an inline function in the headers of older torch releases holds that variable"],
            ["use a newer torch", "build with an older MSVC toolset"],
        )
    mine, theirs, cure = "libstdc++", "libc++", _use_clang(context)
    if context.platform == "windows":
        mine, theirs, cure = "MinGW", "MSVC", _use_msvc(context)
    elif standard_library(missing.name) == "libc++":
        why = ", in place of any -stdlib=libc++"
        mine, theirs, cure = theirs, mine, compile_with(context, "-stdlib=libstdc++", why)
    library = f"`{file_name(missing.library)}`" if missing.library else context.torch_label
    headline = (
        f"{context.name(missing.needed_by)} was built with {mine}, and {library} with {theirs}"
    )
    return Text(headline, [missing.note, *missing.instead], [cure])


def _use_msvc(context: Context) -> Cure:
    """MinGW cannot link torch's C++ interface."""
    tool, context = context.clues.driver.tool, context._replace(platform="windows")
    if tool == "cargo":
        return Cure("build with MSVC", ("rustup", "override", "set", "stable-msvc"))
    if tool == "qmake":
        return exact_edit("the `qmake` command", remove="-spec win32-g++", add="-spec win32-msvc")
    detail = f" in place of MinGW's generator{IN_EMPTY_FOLDER}; MSVC must be installed"
    return exact_edit("the `cmake` command", add='-G "Visual Studio 17 2022" -A x64', detail=detail)


def _use_clang(context: Context) -> Cure:
    variables = {"CC": "clang", "CXX": "clang++"}
    if context.platform != "macos":
        variables["CXXFLAGS"] = "-stdlib=libc++"
    return build_again(context, "build with clang++ and libc++", variables)


@CAUSE.diagnosis()
def two_visual_studios(context: Context, said: Symptom) -> Text:
    """The linker compares `_MSC_VER`, or misses a helper of a newer standard library."""
    cure = Cure("link with a Visual C++ as new as the one that built the parts", build_tools())
    return Text(
        "the link mixes objects from incompatible releases of Visual C++", [said.note], [cure]
    )


@CAUSE.diagnosis("wrong-architecture")
def mingw_linker(context: Context, said: Symptom) -> Text:
    """GNU ld on Windows does not know a library's format."""
    headline = f"MinGW's linker cannot read `{file_name(said.name)}`, which was built with MSVC"
    return Text(headline, [said.note], [_use_msvc(context)])


@CAUSE.diagnosis()
def mingw_compiler(context: Context, said: Symptom) -> Text:
    """GCC refuses the way in which torch's headers use `dllimport`."""
    headline = "MinGW cannot compile torch's headers for Windows, which are written for MSVC"
    return Text(headline, [said.note], [_use_msvc(context)])


@reads(
    "msvc-option",
    r"(?:error|warning): (?P<name>/(?:EHsc|bigobj|MDd?|wd\d{4}|Z7|permissive-)): (?:No such file|linker input file)",
    r"unrecognized command.line option '(?P<name>/\w{1,20})'",
    r"no such file or directory: '(?P<name>/(?:EHsc|bigobj|MDd?|Z7|permissive-))'",
)
@CAUSE.diagnosis()
def _msvc_option(context: Context, said: Symptom) -> Text:
    headline = f"GCC or Clang was given `{said.name}`: torch for Windows is built with MSVC"
    return Text(headline, [said.note], [_use_msvc(context)])


@reads(
    "gcc-on-macos",
    r"\[abi:cxx11\][^\n]{0,2000} in [\s\S]{1,4000}?symbol\(s\) not found for architecture",
)
def _gcc_on_macos(context: Context, said: Symptom) -> Answer:
    return _gcc_against_libcxx(context, said) if context.clues.about_torch else None


@CAUSE.diagnosis()
def _gcc_against_libcxx(context: Context, said: Symptom) -> Text:
    headline = "the program was built with GCC's libstdc++, and torch for macOS with libc++"
    return Text(headline, [said.note], [_use_clang(context._replace(platform="macos"))])


@reads(
    "unbound-type", r"referenced unknown base type \\?\"(?P<name>(?:torch|c10d?|at)::[\w:]{1,200})"
)
@CAUSE.diagnosis("cxx11-abi-mismatch", "torch-version-mismatch")
def _unbound_type(context: Context, said: Symptom) -> Text:
    headline = f"the extension does not see torch's Python binding of `{said.name}`"
    note = "pybind11 shares types only between modules of one pybind11 and C++ ABI"
    build = relink(context, "compile it with torch's own pybind11 and ABI flags: ")
    first = exact_edit("your program", add="import torch", detail=" before the extension's import")
    return Text(headline, [said.note, note], [first, build])
