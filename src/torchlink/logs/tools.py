"""What a log tells of the user's tools: the language's own, a freezer, an image, the system."""

from collections.abc import Mapping
from typing import Literal, TypeVar

from torchlink.logs.phrases import shows

Tool = Literal[
    "cargo", "r", "javacpp", "djl", "dotnet", "pyinstaller", "cx_freeze", "nuitka", "py2exe"
]  # fmt: skip
Host = Literal["lambda", "docker"]
Installer = Literal["apt", "dnf", "yum", "apk", "pacman", "zypper"]
_Name = TypeVar("_Name")

FREEZERS: tuple[Tool, ...] = ("pyinstaller", "cx_freeze", "nuitka", "py2exe")
CONDA = r"conda\d?[/\\]|(?:forge\d?|mamba|\.pixi)[/\\]|conda-bld|\bconda (?:install|create|list)\b"

_TOOLS: dict[Tool, str] = {
    "cx_freeze": r"cx_Freeze|cxfreeze",
    "nuitka": r"[Nn]uitka|[/\\]onefile_\d|ONEFIL~\d",
    "py2exe": r"py2exe|zipextimporter",
    # Its tracebacks name a package's files without the folder that they lie in.
    "pyinstaller": r"(?i:PyInstaller)|_MEI\d|application was frozen|pyimod\d|\[PYI-\d"
    r"|Failed to (?:execute script|load dynlib/dll)"
    r"|[/\\]_internal[/\\]torch|File \"(?:torch[/\\]|inspect\.py)",
    "cargo": r"\btorch[-_]sys\b|\btch(?:-rs| v\d|::)|process didn't exit successfully"
    r"|\bcargo (?:run|build|test)\b|\btarget[/\\](?:debug|release)[/\\]",
    "r": r"[Ll]antern\b|install_torch\(|\blibrary\(torch\)|[/\\]R[/\\][\w.-]{0,60}library[/\\]",
    "javacpp": r"\bbytedeco\b|\.javacpp\b|jnitorch",
    "djl": r"\bai\.djl\b|\.djl\.ai\b|djl_torch|load PyTorch native library",
    "dotnet": r"TorchSharp|(?:DllNotFound|BadImageFormat)Exception"
    r"|\bdotnet (?:run|build|publish)\b",
}
_HOSTS: dict[Host, str] = {
    "lambda": r"/var/task/|Runtime\.ImportModuleError|/var/lang/|ecr\.aws/lambda",
    "docker": r"Dockerfile|\bdocker(?:-compose| (?:run|build|compose))\b|\] RUN "
    r"|Step \d+/\d+ : |failed to solve: ",
}
_INSTALLERS: dict[Installer, str] = {
    "apk": r"\b[Aa]lpine\b|\bapk add|Error relocating |Error loading shared library |-musl\b",
    "apt": r"(?i:ubuntu|debian)|\bapt(?:-get)? install|dist-packages|/lib/\w+-linux-gnu/",
    "yum": r"\byum install|(?i:centos)[ :]?7|\.el7|amzn2\b|Amazon Linux 2\b",
    "dnf": r"\bdnf install|(?i:fedora|rocky|almalinux|rhel|centos)|Red Hat|redhat-linux|amzn2023",
    "pacman": r"\bpacman -S|Arch Linux|Manjaro|-arch\d-",
    "zypper": r"\bzypper |SUSE|suse-linux",
}


def tool_of(text: str) -> Tool | None:
    """What builds or packs the program, where that is neither CMake nor plain Python."""
    return _first_shown(_TOOLS, text)


def host_of(text: str) -> Host | None:
    """Where it runs, if a command typed there would not last."""
    return _first_shown(_HOSTS, text)


def system_installer_of(text: str) -> Installer | None:
    """The package manager of the log's Linux distribution."""
    return _first_shown(_INSTALLERS, text)


def _first_shown(signs: Mapping[_Name, str], text: str) -> _Name | None:
    end = text[-200_000:]
    return next((name for name, pattern in signs.items() if shows(pattern, end)), None)
