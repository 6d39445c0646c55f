"""What a log tells of its machine: the platform, versions and paths."""

import re
from typing import Literal

from torchlink.base.environment import Platform
from torchlink.logs.commands import commands, torch_root
from torchlink.logs.driver import driver
from torchlink.logs.facts import Clues
from torchlink.logs.phrases import shows
from torchlink.logs.python_setup import python_setup
from torchlink.logs.tools import CONDA, host_of, system_installer_of, tool_of
from torchlink.packages.distributions import package_of

_PLATFORMS: dict[Platform, str] = {
    "windows": r"LNK\d{4}|error C\d{4}|WinError|\b[A-Za-z]:[\\/](?!/)|\.(?:dll|pyd|obj|exe)\b"
    r"|__imp_|__cdecl|LoadLibrary|DLL load|[Mm]in[Gg][Ww]|lld-link|-INCLUDE:|/std:c\+\+",
    "macos": r"\.dylib\b|\bdyld\b|for architecture |, referenced from|-darwin\b|/Users/"
    r"|[Mm]ach-[Oo]|Xcode|flat namespace|ld64|ld: library|Symbol not found: ",
    "linux": r"\.so\b|/home/|/usr/|-linux-|collect2|undefined reference|GLIBC|undefined symbol: _Z",
}
_MSVC_NAME = r"\?[\w?$@]{1,400}@@[A-Z\d]"
_NOT_THIS_MACHINE = re.compile(r"\(\w+ at [^\n]{1,400}|Exception raised from [^\n]{1,400}")
_LOCAL = r"(?:\+|%2B)[a-z\d]{1,40}(?:\.(?!zip|whl|tar|dist|egg)[a-z\d]{1,40}){0,6}"
_VERSION = rf"(\d\.\d{{1,2}}\.\d{{1,2}}(?:(?:a|rc|\.post|\.dev)\d{{1,12}}){{0,2}}(?:{_LOCAL})?)"
_TORCH_VERSIONS = (
    rf"(?:PyTorch|[Tt]orch) [Vv]ersion[ :=]+{_VERSION}",
    rf"torch\.__version__\W{{1,6}}{_VERSION}",
    rf"Successfully installed [^\n]{{0,1500}}?\btorch-{_VERSION}",
    rf"\(you have {_VERSION}\)\s+Python",
    rf"\blibtorch-[a-z0-9-]{{0,40}}-{_VERSION}",
    rf"(?i:\b(?:py|lib)?torch)(?:={{1,2}}|[ :-] *v?){_VERSION}",
)
_PYTHON = (
    r"Traceback \(most|\b(?:Import|OS|Runtime|Attribute|NotImplemented|Assertion)Error\b|WinError"
    r"|DLL load failed|\.(?:cpython-\d+\S*|abi3)\.so: undefined s|UserWarning|pybind11_state"
    r"|mkl-service"
    r"|-packages/\S{1,400}: undefined symbol|\.pyd\b(?! :)|\.dll\\?\" or one of its"
)
_NOT_PYTHON = r"terminate called|what\(\):|TorchScript interpreter|panicked at|\bjava\.lang\."
_ARCHIVE = r"lib(?:torch(?:_cpu)?|c10)\.a\b"
_STATIC_BUILD = (
    r"BUILD_SHARED_LIBS=(?:OFF|0)|(?i:static (?:lib(?:s|torch| app)|build))|statically link"
)
_TORCH_PATH = re.compile(r"torch[^\s/\\]{0,100}[/\\]+(?:lib|include)[/\\]")
_INSTALLING = (
    r"error: command '|Error (?:compiling objects for|building) extension|[Bb]uilding wheel for"
    r"|running build_ext|pip-(?:install|req-build)-|build[/\\]temp\.|custom build command"
    r"|-DTORCH_EXTENSION_NAME=|libtch[/\\]|-DTORCH_API_INCLUDE_EXTENSION_H|extconf\.rb"
)
_VENDOR = r"jetson|jetpack|\btegra\b|\bl4t\b|nvcr\.io|nvidia release \d|[+.]nv\d\d\.\d"
_AS_ROOT = r"/root/|\broot@|\"/app/|/usr/local/lib/python[.\d]+/site-packages"
_MACHINES = {"aarch64": "aarch64|arm64|jetson|jetpack|-tegra", "x86_64": "x86[_-]64|amd64"}
_SITE = re.compile(
    r"(?:^|[\s\"'(])((?:[A-Z]:)?[/\\][^\s\"'(]{1,300}?)[/\\](?:lib(?:64)?/python3[.\dt]*|(Lib|lib))"
    r"[/\\]site-packages$"
)
_AFTER_FILE = r"""\.py(?:",|:\d| in )"""
_FRAME = re.compile(r"""([^\s"']{1,400}\.py)(?:",|:\d)|([^\s"']{1,400}\.py) in """)


def clues(text: str) -> Clues:
    """Read the hints in a clean log."""
    found, frames, lower = commands(text), _frames(text), text[-200_000:].lower()
    libraries = " ".join(library for command in found for library in command.libraries)
    return Clues(
        platform=_platform(text),
        about_torch=shows(r"torch|\b(?:c10|aten|caffe2)\b|\bat::", text, re.I),
        python=_in_python(text),
        imported="ImportError" in text,
        importing_torch="not found in the system path" in text
        or any(frame.endswith("/torch/__init__.py") for frame in frames[-1:]),
        installing=shows(_INSTALLING, text),
        package=next((p for p in map(package_of, reversed(frames)) if p != "torch"), None),
        own_operators=shows(r"operator \S+ does not exist|load custom C\+\+ ops", text),
        saved_model=shows(r"Serialized +File|code/__torch__|import_ir_module", text),
        python_version=_python_version(text),
        torch_version=_torch_version(text),
        torch_roots=_torch_roots(text),
        origin=_origin(lower),
        machine=_machine(lower),
        interpreter=_interpreter(text),
        standalone=shows(r"libtorch-(?:cxx11|shared|win|macos)|libtorch[/\\]lib", text),
        static=shows(_ARCHIVE, libraries or text) or shows(_STATIC_BUILD, text),
        tool=tool_of(text),
        host=host_of(text),
        as_root=shows(_AS_ROOT, text),
        system_installer=system_installer_of(text),
        qt=shows(r"\bQt|\bmoc_|qmake|qobjectdefs|qtmetamacros|\bQ_OBJECT|-DQT_", text),
        android=shows(r"/data/app/|dlopen failed: |DexPathList|DSO to load", text),
        musl="Error relocating " in text,
        commands=found,
        driver=driver(text),
        setup=python_setup(text),
    )


def _platform(text: str) -> Platform | None:
    """The platform with the most signs. torch's messages also name the machine that built it."""
    if "__imp_" in text or "error LNK" in text or ("@@" in text and re.search(_MSVC_NAME, text)):
        return "windows"
    if shows(r"__ndk1|\.so[.\d]*: undefined |/usr/bin/ld: ", text):
        return "linux"
    for sample in (_NOT_THIS_MACHINE.sub("", text), text):
        votes = {
            name: len(re.findall(signs, sample[-200_000:])) for name, signs in _PLATFORMS.items()
        }
        if any(votes.values()):
            return max(votes, key=lambda name: votes[name])
    return None


def _origin(lower: str) -> Literal["conda", "vendor"] | None:
    if shows(_VENDOR, lower):
        return "vendor"
    return "conda" if shows(CONDA, lower) else None


def _machine(lower: str) -> str | None:
    named = [machine for machine, signs in _MACHINES.items() if shows(signs, lower)]
    return named[0] if len(named) == 1 else None


def _interpreter(text: str) -> str | None:
    """That of the last `site-packages` in the log, unless it is the user's or a temporary one."""
    end = text.rfind("site-packages") + len("site-packages")
    site = _SITE.search(text[max(end - 400, 0) : end])
    if not site or re.search(r"\.local$|pip-build-env|/Library/Python|builds-v\d", site[1]):
        return None
    if not site[2]:
        return f"{site[1]}/bin/python" + ("3" if site[1].startswith("/usr") else "")
    # A virtual environment keeps it in `Scripts`; conda and Python's installer, at the top.
    at_top = re.search(rf"{CONDA}|python[\d_]*(?:embedd?ed)?/$", f"{site[1].lower()}/")
    folder = site[1].replace("/", "\\")
    return f"{folder}\\python.exe" if at_top else f"{folder}\\Scripts\\python.exe"


def _in_python(text: str) -> bool:
    """C++ programs print Python's names for errors too, from TorchScript."""
    if shows(r"Traceback \(most|omitting python frames|_ctypes\.cpython", text):
        return True
    return shows(_PYTHON, text) and not shows(_NOT_PYTHON, text)


def _frames(text: str) -> list[str]:
    """The files of the tracebacks and warnings, Python's own aside. The innermost is the last."""
    lines = (line[-500:] for line in text.split("\n") if re.search(_AFTER_FILE, line))
    frames = [m[1] or m[2] for line in lines if (m := _FRAME.search(line))]
    return [f.replace("\\", "/") for f in frames if not re.search("ctypes|importlib", f)]


def _python_version(text: str) -> str | None:
    match = re.search(r"[/\\][Pp]ython(3)\.?(\d{1,2})[/\\]", text)
    return f"{match[1]}.{match[2]}" if match else None


def _torch_version(text: str) -> str | None:
    """The version by the most telling kind of mention, unless such mentions disagree."""
    for pattern in _TORCH_VERSIONS:
        if shows(pattern, text):
            versions = [found.replace("%2B", "+") for found in re.findall(pattern, text)]
            agree = len({version.partition("+")[0] for version in versions}) == 1
            return str(max(versions, key=len)) if agree else None
    return None


def _torch_roots(text: str) -> tuple[str, ...]:
    spans = (text[max(m.start() - 400, 0) : m.end()] for m in _TORCH_PATH.finditer(text))
    starts = (span.rsplit(maxsplit=1)[-1] for span in spans)
    paths = (re.split(r"""[\s"'(,=]|(?<!\b\w):|-[IL](?=/)""", s)[-1] for s in dict.fromkeys(starts))
    frames = re.findall(r" in (/\S{1,400}?)(?:/lib)?/lib(?:c10|torch_cpu)\.so\)", text)
    roots = [*filter(None, map(torch_root, dict.fromkeys(paths))), *frames]
    return tuple(dict.fromkeys(root for root in roots if re.match(r"/|\w:/", root)))
