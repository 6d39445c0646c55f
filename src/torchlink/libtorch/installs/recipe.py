"""What it takes to build against one torch. Every format of `flags` is written from this."""

import os
import re
from typing import Literal, NamedTuple, get_args

from torchlink.base.environment import Platform
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.formats.files import map_file, read_binary
from torchlink.libtorch.installs.install import Install
from torchlink.packages.python import Python, text_of

Kind = Literal["app", "extension", "plugin"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_GPU_BACKENDS = ("torch_cuda", "torch_cuda_cu", "torch_cuda_cpp", "torch_hip", "torch_xpu")
_GPU_SUPPORT = ("c10_cuda", "c10_hip", "c10_xpu")
_NOT_FOR_LINKING = ("gtest", "gmock", "benchmark", "protoc")
_ROCM = ("USE_ROCM=1", "__HIP_PLATFORM_AMD__=1", "HIPBLAS_V2")
_ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})(.*)")
USUAL_ANCHOR = "?warp_size@cuda@at@@YAHXZ"


class Recipe(NamedTuple):
    """Options are spelled for the platform's compilers: MSVC on Windows, else GCC and Clang."""

    kind: Kind
    platform: Platform
    standard: int
    include_dirs: tuple[str, ...]
    definitions: tuple[str, ...]
    compile_options: tuple[str, ...]
    runtime: str | None
    """MSVC's option for the C++ runtime that torch uses."""
    library_dirs: tuple[str, ...]
    """Where the linker looks, and the run path."""
    static: bool
    libraries: tuple[str, ...]
    """The files to link, in order: shared libraries, import libraries or archives."""
    kept: tuple[str, ...]
    """Those of `libraries` that must stay though nothing refers to them. Archives stay whole."""
    link_options: tuple[str, ...]
    notes: tuple[str, ...]
    """What the user has to supply or should know."""
    indirect_dirs: tuple[str, ...] = ()
    """Where the libraries that `libraries` need lie. A cross linker follows no run path to them."""


def recipe_for(
    install: Install, kind: Kind = "app", device: str | None = None, python: Python | None = None
) -> Recipe:
    """`device` is `cpu`, `cuda`, or None for all that the install has.

    `python` has an extension's headers, where the torch belongs to no environment.
    """
    _refuse_impossible(install, kind, device)
    gpu = device != "cpu"
    libraries, kept = (_archives if install.static else _shared_libraries)(install, kind, gpu)
    include_dirs = _torch_headers(install)
    library_dirs = [os.path.dirname(path) for path in libraries]
    notes = _static_notes(install, gpu) if install.static else []
    if kind == "extension":
        headers = _python_headers(install.python or python, install.platform)
        if not headers:
            notes.append("Python's headers (`Python.h`) were not found; add their folder yourself")
        include_dirs += headers
        if install.platform == "windows":
            library_dirs += [os.path.join(os.path.dirname(folder), "libs") for folder in headers]
    return Recipe(
        kind=kind,
        platform=install.platform,
        standard=install.cxx_standard or 17,
        include_dirs=tuple(include_dirs),
        definitions=(*_definitions(install), *_features(install, kind, gpu)),
        compile_options=_compile_options(install, kind),
        runtime=_msvc_runtime(install),
        library_dirs=tuple(dict.fromkeys(library_dirs)),
        static=install.static,
        libraries=tuple(libraries),
        kept=tuple(kept),
        link_options=_link_options(install, kind, kept),
        notes=tuple(notes),
        indirect_dirs=_indirect_dirs(install, libraries) if kind == "app" else (),
    )


def kinds_of(install: Install) -> tuple[Kind, ...]:
    """What can be built against it. Only a Python package serves extensions."""
    serves_python = not install.static and "torch_python" in _linkable(install)
    return KINDS if serves_python else ("app", "plugin")


def _refuse_impossible(install: Install, kind: str, device: str | None) -> None:
    install.require_on_disk("building")
    if kind not in KINDS:
        raise TorchlinkError(f"`{kind}` is not a kind of target; choose app, extension or plugin")
    if device not in (None, "cpu", "cuda"):
        raise TorchlinkError(f"`{device}` is not a device; choose cpu or cuda")
    if device == "cuda" and not install.has_cuda:
        raise FileError(install.root, f"{install.label} was built without CUDA")
    if "c10" not in _linkable(install):
        raise FileError(install.root, f"{install.label} lacks the libraries that a linker needs")
    if kind not in kinds_of(install):
        reason = f"{install.label} has no `torch_python`; an extension needs the Python package"
        raise FileError(install.root, reason)


def _linkable(install: Install) -> dict[str, str]:
    """The files that a linker takes, by stem."""
    if install.static or install.platform == "windows":
        return install.archives | _conda_import_libraries(install)
    if install.kind == "conda":
        # The package holds links. The files lie in the prefix, with the libstdc++ that they need.
        return {stem: os.path.realpath(path) for stem, path in install.libraries.items()}
    return install.libraries


def _conda_import_libraries(install: Install) -> dict[str, str]:
    """conda keeps a DLL in `Library/bin`, and its import library in `Library/lib`."""
    found = {
        stem: os.path.join(os.path.dirname(os.path.dirname(dll)), "lib", f"{stem}.lib")
        for stem, dll in install.libraries.items()
    }
    return {stem: path for stem, path in found.items() if os.path.isfile(path)}


def _shared_libraries(install: Install, kind: Kind, gpu: bool) -> tuple[list[str], list[str]]:
    files = _linkable(install)
    # `torch` is an empty shell that loads every backend. A compiled `.pt2` model asks for it.
    shell = kind == "app" and install.platform != "windows" and (gpu or install.variant == "CPU")
    kept = [*(["torch"] if shell else []), *(_GPU_BACKENDS if gpu else ())]
    python = ["torch_python"] if kind == "extension" else []
    stems = [*python, *kept, "torch_cpu", *(_GPU_SUPPORT if gpu else ()), "c10"]
    if kind == "extension" and install.platform == "windows":
        stems.append("sleef")  # `at::vec` calls it, and `torch_cpu.dll` does not export it
    if "torch_cpu" not in files:  # Before 1.5, `torch` held everything.
        stems.append("torch")
    linked = [files[stem] for stem in dict.fromkeys(stems) if stem in files]
    return linked, [files[stem] for stem in kept if stem in files]


def _indirect_dirs(install: Install, libraries: list[str]) -> tuple[str, ...]:
    """The folders, such as `torch.libs`, in which their run paths find all else that they need."""
    if install.static or install.platform != "linux":
        return ()
    found = {os.path.basename(path): path for path in libraries}
    pending, searched, holding = list(libraries), list[str](), list[str]()
    for path in pending:
        try:
            binary = read_binary(path)
        except FileError:  # the linker will say what is wrong with it
            continue
        here = os.path.dirname(path)
        relative = (_ORIGIN.fullmatch(folder) for folder in binary.run_paths)
        searched += [os.path.normpath(here + match[1]) for match in relative if match]
        for name in (needed.name for needed in binary.needed if needed.name not in found):
            if folder := next((f for f in searched if os.path.isfile(os.path.join(f, name))), None):
                found[name] = os.path.join(folder, name)
                pending.append(found[name])
                holding.append(folder)
    return tuple(dict.fromkeys(holding))


def _archives(install: Install, _kind: Kind, gpu: bool) -> tuple[list[str], list[str]]:
    """The archives that register operators, then all that a static build installs beside them."""
    files = install.archives
    devices = (*_GPU_BACKENDS, *_GPU_SUPPORT)
    whole = [stem for stem in ("torch", "torch_cpu", *(devices if gpu else ())) if stem in files]
    left_out = {*whole, *devices, *(["protobuf-lite"] if "protobuf" in files else [])}
    others = [s for s in files if s not in left_out and not s.startswith(_NOT_FOR_LINKING)]
    return [files[stem] for stem in (*whole, *others)], [files[stem] for stem in whole]


def _static_notes(install: Install, gpu: bool) -> list[str]:
    notes = ["this libtorch is static, so all of it is linked; `torchlink static` links less"]
    if _built_with(install, "AT_MKL_ENABLED()"):
        notes.append("it was built with MKL; add MKL's libraries yourself")
    if gpu and install.has_cuda:
        notes.append("it was built with CUDA; add the CUDA toolkit's libraries yourself")
    return notes


def _built_with(install: Install, macro: str) -> bool:
    return f"#define {macro} 1" in text_of(f"{install.include_dir}/ATen/Config.h")


def _torch_headers(install: Install) -> list[str]:
    top = install.include_dir
    return [top, os.path.join(top, "torch", "csrc", "api", "include")] if top else []


def _python_headers(python: Python | None, platform: Platform) -> list[str]:
    if not python:
        return []
    roots = [python.base_prefix]
    if python.executable:  # Homebrew's `bin` is a link into the framework that has the headers.
        roots.append(os.path.dirname(os.path.dirname(os.path.realpath(python.executable))))
    tag = "python" + ".".join(map(str, python.version))
    if any(f"{tag}t" in site.split(os.sep) for site in python.sites):
        tag += "t"
    inner = ("include",) if platform == "windows" else ("include", tag)
    folders = (os.path.join(root, *inner) for root in roots)
    return [folder for folder in folders if os.path.isfile(os.path.join(folder, "Python.h"))][:1]


def _definitions(install: Install) -> tuple[str, ...]:
    if install.platform == "windows":
        return ("NOMINMAX",)
    abi = install.cxx11_abi
    return () if abi is None else (f"_GLIBCXX_USE_CXX11_ABI={int(abi)}",)


def _features(install: Install, kind: Kind, gpu: bool) -> list[str]:
    """The macros that open parts of torch's headers, as torch's own build helpers define them."""
    rocm = list(_ROCM) if gpu and "torch_hip" in _linkable(install) else []
    if kind == "extension":  # `torch.utils.cpp_extension` defines no others
        return rocm
    targets = text_of(f"{install.root}/share/cmake/Caffe2/Caffe2Targets.cmake")
    stated = re.search(r'\(torch_cpu PROPERTIES\s+INTERFACE_COMPILE_DEFINITIONS "(.*)"', targets)
    return [*re.findall(r"\bUSE_\w+", stated[1] if stated else ""), *rocm]


def _compile_options(install: Install, kind: Kind) -> tuple[str, ...]:
    if install.platform == "windows":
        return ("/EHsc", "/bigobj")
    if install.platform != "linux" or kind != "extension":
        return ()
    # pybind11 before 3.0 shares its registered classes only between modules whose compilers state
    # the same ABI number. Unlike pybind11's own macros, this one needs no quotes in a shell.
    library = map_file(install.libraries["torch_python"])
    found = re.search(rb"__pybind11_internals_v\d+_\w+?(?:_cxxabi(\d+))?__", library)
    if not (found and found[1]):
        return ()
    return ("-U__GXX_ABI_VERSION", f"-D__GXX_ABI_VERSION={found[1].decode()}")


def _msvc_runtime(install: Install) -> str | None:
    if install.platform != "windows":
        return None
    if core := install.binary("c10"):
        debug = any(needed.name.lower() == "msvcp140d.dll" for needed in core.needed)
        return "/MDd" if debug else "/MD"
    # Every object file tells the linker which runtime it was compiled for.
    stated = re.search(rb"RuntimeLibrary=(M[DT]d?)_", map_file(install.archives["c10"]))
    return f"/{stated[1].decode()}" if stated else "/MD"


def _link_options(install: Install, kind: Kind, kept: list[str]) -> tuple[str, ...]:
    if install.platform == "windows":
        return () if install.static else tuple(f"/INCLUDE:{anchor(path)}" for path in kept)
    if install.platform == "macos":
        if install.static:
            return ("-Wl,-framework,Accelerate",)
        return ("-Wl,-undefined,dynamic_lookup",) if kind == "extension" else ()
    # A host that unloads its plug-in would take libtorch away from torch's running threads.
    options = ["-pthread", *(["-Wl,-z,nodelete"] if kind == "plugin" else [])]
    if install.static:
        openmp = ["-fopenmp"] if _built_with(install, "AT_PARALLEL_OPENMP") else []
        options += [*openmp, "-ldl", "-lrt"]
    return tuple(options)


def anchor(import_library: str) -> str:
    """A symbol of the DLL: a Windows linker keeps a DLL only if something is taken from it."""
    from torchlink.formats.objects.archive import read_archive

    offered = {symbol for symbol, _ in read_archive(import_library).index}
    if USUAL_ANCHOR in offered:
        return USUAL_ANCHOR
    functions = [symbol for symbol in offered if f"__imp_{symbol}" in offered]
    if not functions:
        raise FileError(import_library, "this import library offers no function")
    return min(functions, key=lambda symbol: (len(symbol), symbol))
