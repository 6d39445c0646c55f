"""Libraries from the system's package manager, from conda or from a wheel of their own."""

import re
from collections.abc import Mapping, Sequence

from torchlink.base.paths import reachable, rooted
from torchlink.base.text import dotted, named, shell_join
from torchlink.diagnose.advice.installers import conda_install, environment_of, pip_install
from torchlink.diagnose.advice.variables import (
    Value,
    below,
    in_package,
    literal,
    printed_by_python,
    put_first,
    typed_in,
)
from torchlink.diagnose.diagnosis import Cure, exact_edit
from torchlink.diagnose.evidence.context import Context
from torchlink.libtorch import names, neighbours
from torchlink.logs.tools import Installer, system_installer_of
from torchlink.packages.python import text_of

_INSTALL: dict[Installer, list[list[str]]] = {
    "apt": [["apt-get", "update"], ["apt-get", "install", "-y"]],
    "dnf": [["dnf", "install", "-y"]],
    "yum": [["yum", "install", "-y"]],
    "apk": [["apk", "add"]],
    "pacman": [["pacman", "-S", "--needed"]],
    "zypper": [["zypper", "install", "-y"]],
}
_WINGET_FFMPEG = "Gyan.FFmpeg.Shared"
_USUAL_CUDA = 12


def in_conda(context: Context) -> bool:
    """Whether the Python is conda's, which finds the libraries of conda's packages by itself."""
    python = environment_of(context)
    return bool(python.conda) if python else context.clues.origin == "conda"


def from_conda_forge(context: Context, summary: str, *packages: str) -> Cure:
    """Packages that only conda-forge is sure to have."""
    return Cure(summary, conda_install(context, "-c", "conda-forge", *packages))


def as_root(context: Context, summary: str, *commands: Sequence[str]) -> Cure:
    """Commands that change the system: with `sudo` where that is needed, or in the Dockerfile."""
    if context.clues.host or context.environment.root:
        line = " && ".join(map(shell_join, commands))
        return exact_edit("the Dockerfile", add=f"RUN {line}", detail=f", to {summary}")
    commands = tuple(with_sudo(context, *commands))
    if not commands[1:]:
        return Cure(summary, tuple(commands[0]))
    return typed_in(context, summary, *map(shell_join, commands))


def with_sudo(context: Context, *commands: Sequence[str]) -> list[tuple[str, ...]]:
    """The commands, with `sudo` before them where it is needed."""
    is_root = context.clues.as_root or context.clues.host
    sudo = context.environment.which("sudo") if _is_here(context) else not is_root
    # Alpine comes without `sudo`.
    return [("sudo", *words) if sudo and words[0] != "apk" else (*words,) for words in commands]


def install_steps(context: Context, *packages: str) -> list[list[str]]:
    """Root's commands for packages of the Linux distribution; with no sign of it, Debian's."""
    *before, install = _INSTALL[installer_of(context) or "apt"]
    return [*before, [*install, *packages]]


def installer_of(context: Context) -> Installer | None:
    """The package manager of the machine on which it fails, if anything tells."""
    if not _is_here(context):
        clues = context.clues
        return clues.system_installer or ("dnf" if clues.host == "lambda" else None)
    root = context.environment.root
    return system_installer_of(text_of(reachable(root, rooted(root, "/etc/os-release"))))


def _is_here(context: Context) -> bool:
    return bool(context.process or context.python)


def system_install(
    context: Context, what: str, packages: Mapping[str, str], libraries: Sequence[str] = ()
) -> Cure | None:
    """Install packages, named by installer. rpm and apk also know them by their libraries."""
    known = installer_of(context)
    installer = known or "apt"
    wanted = packages.get(installer, "").split()
    if not wanted and installer not in ("apt", "pacman"):
        wanted = [f"so:{name}" if installer == "apk" else f"{name}()(64bit)" for name in libraries]
    if not wanted:
        return None
    summary = f"install {what}" + ("" if known else " (on Debian or Ubuntu)")
    return as_root(context, summary, *install_steps(context, *wanted))


def install_libraries(context: Context, libraries: Sequence[str]) -> Cure | None:
    """The command that brings these libraries within the loader's reach, if one is known."""
    if neighbours.ffmpeg_major(libraries[0]) is not None:
        return install_ffmpeg(context, libraries)
    rows = [row for row in map(neighbours.supplier_of, libraries) if row]
    if not neighbours.supplier_of(libraries[0]):
        return None
    what = " and ".join(dict.fromkeys(row.what for row in rows))
    packages = {
        installer: " ".join(dict.fromkeys(row.packages.get(installer, "") for row in rows)).strip()
        for installer in rows[0].packages
    }
    conda = packages.get("conda", "").split()
    if conda and (in_conda(context) or len(packages) == 1):
        return from_conda_forge(context, f"install {what}", *conda)
    if "pip" in packages and context.platform != "macos":
        install = shell_join(pip_install(context, *packages["pip"].split()), context.platform)
        place = "/Library/bin" if context.platform == "windows" else "/lib"
        folder = printed_by_python(context, "import sys; print(sys.prefix)", place)
        return put_first(context, f"install {what}", [folder], after=install)
    if context.platform == "macos" and "brew" in packages:
        return _brew(context, what, packages["brew"].split())
    if context.platform != "linux" or not packages:
        return None
    return system_install(context, what, packages, [name for name in libraries if ".so" in name])


def _brew(context: Context, what: str, formulas: Sequence[str]) -> Cure:
    """dyld does not look in Homebrew's folders."""
    folders = [Value(f'"$(brew --prefix {formula})/lib"') for formula in formulas]
    install = shell_join(["brew", "install", *formulas])
    return put_first(context, f"install {what}", folders, "DYLD_FALLBACK_LIBRARY_PATH", install)


def ffmpeg_user(*paths: str | None) -> str | None:
    """The package that one of these names or paths is of, if it tries several FFmpeg releases."""
    text = " ".join(filter(None, paths))
    return next((name for name in neighbours.ffmpeg().users if name in text), None)


def install_ffmpeg(context: Context, libraries: Sequence[str], user: str | None = None) -> Cure:
    """A shared build. The usual downloads are static, and the newest is often too new."""
    facts = neighbours.ffmpeg()
    said = (symptom.quote for symptom in (context.log.symptoms if context.log else ()))
    user = user or ffmpeg_user(context.target, context.clues.package, *said)
    majors = sorted({major for name in libraries if (major := neighbours.ffmpeg_major(name))})
    usual = facts.users[user] if user else max(facts.users.values())
    major = usual if user or usual in majors or not majors else majors[-1]
    what = f"a shared build of FFmpeg {major}"
    if in_conda(context):
        return from_conda_forge(context, f"install {what}", f"ffmpeg={major}")
    if context.platform == "macos":
        return _brew(context, what, [f"ffmpeg@{major}"])
    if context.platform == "windows" and str(major) in facts.winget:
        return _ffmpeg_for_windows(context, what, facts.winget[str(major)], user)
    if context.platform == "linux" and (user or len(majors) != 1):
        cure = system_install(context, "FFmpeg's shared libraries", facts.packages)
    else:
        debian = " ".join(name.replace(".so.", "") for name in libraries if _is_plain(name))
        cure = system_install(context, what, {"apt": debian}, libraries) if debian else None
    return cure or from_conda_forge(context, f"install {what}", f"ffmpeg={major}")


def _is_plain(library: str) -> bool:
    return bool(re.fullmatch(r"lib[a-z]+\.so\.\d+", library))


def _ffmpeg_for_windows(context: Context, what: str, version: str, user: str | None) -> Cure:
    """winget puts it on PATH, which Python ignores, so the DLLs go beside their user."""
    install = f"winget install --force --exact --id {_WINGET_FFMPEG} --version {version}"
    dlls = below(
        context, "LOCALAPPDATA", f"Microsoft/WinGet/Packages/{_WINGET_FFMPEG}_*/*/bin/*.dll"
    )
    folder = (context.target or "").replace("/", "\\").rpartition("\\")[0]
    if folder:
        beside = literal(context, folder)
    elif user:
        beside = in_package(context, user, "" if user == "torchcodec" else "/lib")
    else:
        return typed_in(context, f"install {what}, then open a new terminal", install)
    copy = f"Copy-Item {dlls.typed} {beside.typed}"
    return typed_in(context, f"install {what}, with its DLLs where Python looks", install, copy)


def install_nvidia_aside(context: Context, libraries: Sequence[str]) -> Cure | None:
    """NVIDIA's wheels in a folder of their own: in the environment they would replace torch's."""
    cuda = context.build.cuda_major or _USUAL_CUDA
    windows = context.platform == "windows"
    wheels = [neighbours.nvidia_wheel(name, cuda) for name in libraries]
    if context.platform == "macos" or not wheels[0]:
        return None
    if windows and wheels[0].folder == "cudnn":  # there, no other package has brought cuBLAS
        wheels = [wheel and _like_loaded_cudnn(context, wheel) for wheel in wheels]
        wheels.append(neighbours.nvidia_wheel(f"cublas64_{cuda}.dll", cuda))
    wanted = list(dict.fromkeys(filter(None, wheels)))
    home = "LOCALAPPDATA" if windows else "HOME"
    place = ("" if windows else ".local/") + re.sub(r"[=.*]+", "-", wanted[0].requirement)[:-1]
    command = pip_install(context, "--no-deps", *(wheel.requirement for wheel in wanted))
    target = below(context, home, place).typed
    install = f"{shell_join(command, context.platform)} --target {target}"
    folders = [
        below(context, home, f"{place}/nvidia/{folder}/{_binaries(folder, windows)}")
        for folder in dict.fromkeys(wheel.folder for wheel in wanted)
    ]
    summary = f"install {named(libraries)} apart from torch's own libraries"
    return put_first(context, summary, folders, after=install)


def _like_loaded_cudnn(context: Context, wheel: neighbours.NvidiaWheel) -> neighbours.NvidiaWheel:
    """The parts that are found stay in use, and those of two releases do not mix."""
    from torchlink.formats.pe.reader import Pe

    loaded = (m.binary for m in context.modules if names.stem(m.path) == "cudnn")
    version = next((binary.file_version[:3] for binary in loaded if isinstance(binary, Pe)), ())
    if not version or not wheel.requirement.endswith(f"=={version[0]}.*"):
        return wheel
    package = wheel.requirement.partition("==")[0]
    return wheel._replace(requirement=f"{package}=={dotted(version)}.*")


def _binaries(folder: str, windows: bool) -> str:
    if not windows:
        return "lib"
    return "bin/x86_64" if re.fullmatch(r"cu\d+", folder) else "bin"


def newer_image(context: Context, glibc: tuple[int, ...] = ()) -> Cure:
    """A system's C library changes only with its distribution."""
    image = neighbours.image_with(glibc)
    if context.clues.host or context.environment.root:
        detail = " in place of the last `FROM` line, or an image that is built on it"
        return exact_edit("the Dockerfile", add=f"FROM {image}", detail=detail)
    run = f'docker run --rm -it -v "$PWD:$PWD" -w "$PWD" {image}'
    return typed_in(context, "run it on a newer distribution, as in this container", run)
