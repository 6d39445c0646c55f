"""One torch, described from its files."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Literal

from torchlink.base.environment import Platform
from torchlink.base.errors import FileError
from torchlink.base.log import debug
from torchlink.base.text import dotted, numbers
from torchlink.formats.binary import Binary
from torchlink.formats.files import map_file, read_binary
from torchlink.libtorch import names
from torchlink.libtorch.installs.build import Accelerator, Build
from torchlink.packages.python import Python, names_in, text_of

_PLATFORMS: dict[str, Platform] = {".so": "linux", ".dylib": "macos", ".dll": "windows"}
_OLD_STRING = "_ZN3c105ErrorC1ENS_14SourceLocationESs"
_NEW_STRING = f"{_OLD_STRING[:-2]}NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
_VERSION_HEADERS = ("torch/headeronly/version.h", "torch/csrc/api/include/torch/version.h")


def holds_torch(folder: str) -> bool:
    """Whether torch's core libraries, shared or static, lie directly in this folder."""
    files = ("libc10.so", "libc10.dylib", "c10.dll", "libc10.a", "c10.lib", "libtorch_cpu.so")
    return any(os.path.isfile(os.path.join(folder, name)) for name in files)


class Install:
    """A torch package, a libtorch folder, or a conda prefix that holds libtorch."""

    def __init__(self, root: str, lib_dir: str, python: Python | None = None) -> None:
        self.root = root
        """The folder that holds `lib`, `include` and `share`."""
        self.lib_dir = lib_dir
        self.python = python
        debug("found a torch in %s", root)
        self.wheel: str | None = None
        """The wheel from which `root` was unpacked for this run only."""
        self.named = False
        """Whether the user named it, as opposed to it being found."""
        self._binaries: dict[str, Binary] = {}

    @functools.cached_property
    def importable(self) -> bool:
        """Whether it is a Python package."""
        return os.path.isfile(os.path.join(self.root, "version.py"))

    @property
    def site(self) -> str | None:
        """The folder that holds the package, and its neighbours such as `nvidia`."""
        return os.path.dirname(self.root) if self.importable else None

    @functools.cached_property
    def kind(self) -> Literal["wheel", "conda", "source", "libtorch"]:
        """How it was installed."""
        prefix = self.python.prefix if self.python else self.root
        records = names_in(os.path.join(prefix, "conda-meta"))
        by_conda = any(re.match(r"(pytorch|libtorch)-\d", name) for name in records)
        if not self.site:
            return "conda" if by_conda else "libtorch"
        infos = [name for name in names_in(self.site) if re.match(r"torch-\d.*-info$", name)]
        installers = {text_of(os.path.join(self.site, i, "INSTALLER")).strip() for i in infos}
        if by_conda and not installers & {"pip", "uv"}:
            return "conda"
        stated = self._stated.get("__version__", "")
        return "source" if re.search(r"a0\+|\+git", stated) else "wheel"

    @functools.cached_property
    def _folders(self) -> list[str]:
        """conda keeps the C++ libraries in the prefix, outside the package."""
        if not (self.python and self.kind == "conda"):
            return [self.lib_dir]
        prefix = self.python.prefix
        shared = (os.path.join(prefix, "lib"), os.path.join(prefix, "Library", "bin"))
        return [self.lib_dir, *filter(holds_torch, shared)]

    @functools.cached_property
    def libraries(self) -> dict[str, str]:
        """torch's own shared libraries: path by stem, such as `torch_cpu`."""
        found: dict[str, str] = {}
        for folder in self._folders:
            for name in names_in(folder):
                path = os.path.join(folder, name)
                if (
                    name.endswith(tuple(_PLATFORMS))
                    and names.is_torch(name)
                    and os.path.isfile(path)
                ):
                    # conda's package only links to them, and `$ORIGIN` does not follow a link.
                    first = found.get(names.stem(name))
                    if not first or os.path.samefile(first, path):
                        found[names.stem(name)] = path
        return found

    @functools.cached_property
    def archives(self) -> dict[str, str]:
        """The `.a` and `.lib` files beside them, import libraries included: path by stem."""
        files = (name for name in names_in(self.lib_dir) if name.endswith((".a", ".lib")))
        return {names.stem(name): os.path.join(self.lib_dir, name) for name in files}

    @property
    def static(self) -> bool:
        """Whether its core is archives rather than shared libraries."""
        return "c10" not in self.libraries and "c10" in self.archives

    def binary(self, stem: str) -> Binary | None:
        """One of `libraries`, read."""
        if stem in self.libraries and stem not in self._binaries:
            self._binaries[stem] = read_binary(self.libraries[stem])
        return self._binaries.get(stem)

    def readable(self, stems: Iterable[str]) -> Iterator[Binary]:
        """Those of these libraries that it has whole. A damaged one is the loader's to report."""
        for stem in stems:
            try:
                if binary := self.binary(stem):
                    yield binary
            except FileError:
                continue

    def exporters(self, symbol: str) -> list[str]:
        """The stems of the libraries that export a symbol, the core first."""
        stems = dict.fromkeys([*names.CORE, *self.libraries])
        return [s for s in stems if (binary := self.binary(s)) and binary.lookup(symbol)]

    def owns(self, path: str) -> bool:
        """Whether a file is one of this install's own libraries."""
        own = self.libraries.get(names.stem(path))
        if own is None:
            return False
        return own == path or (os.path.exists(path) and os.path.samefile(own, path))

    def ships(self, path: str) -> bool:
        """Whether a file is torch's own: one of its libraries, or anything in its package."""
        inside = self.importable and path.startswith(os.path.join(self.root, ""))
        return inside or names.is_torch(path)

    @functools.cached_property
    def platform(self) -> Platform:
        """The platform of its files."""
        for path in self.libraries.values():
            return _PLATFORMS[os.path.splitext(path)[1]]
        archive = self.archives.get("c10")
        if archive and archive.endswith(".lib"):
            return "windows"
        return "macos" if archive and map_file(archive)[8:11] == b"#1/" else "linux"

    @property
    def machine(self) -> str | None:
        """Its CPU; None for a static install."""
        return next((core.machine for core in self.readable(("c10", "torch_cpu"))), None)

    @functools.cached_property
    def include_dir(self) -> str | None:
        """The folder that holds `ATen` and `torch`."""
        prefixes = (self.python.prefix, f"{self.python.prefix}/Library") if self.python else ()
        roots = (self.root, *(prefixes if self.kind == "conda" else ()))
        folders = (os.path.normpath(os.path.join(root, "include")) for root in roots)
        return next((f for f in folders if os.path.isdir(os.path.join(f, "ATen"))), None)

    @functools.cached_property
    def _stated(self) -> dict[str, str]:
        text = text_of(os.path.join(self.root, "version.py"))
        pairs = (line.partition(" = ") for line in text.splitlines())
        return {
            key.partition(":")[0]: value.strip("'\"") for key, _, value in pairs if value != "None"
        }

    @functools.cached_property
    def version(self) -> str | None:
        """As torch states it, such as `2.13.0+cpu`. None for bare libraries."""
        stated = self._stated.get("__version__") or text_of(f"{self.root}/build-version").strip()
        if stated:
            return stated
        for header in _VERSION_HEADERS if self.include_dir else ():
            text = text_of(f"{self.include_dir}/{header}")
            if parts := re.findall(r"#define TORCH_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", text):
                return ".".join(parts)
        return None

    @property
    def release(self) -> str | None:
        """The version without its local part: `2.13.0`. A nightly keeps its `.dev` part."""
        return self.build.release

    @functools.cached_property
    def build(self) -> Build:
        """What a replacement for it must have in common with it."""
        accelerator = Accelerator("cpu")
        if self.has_cuda:
            accelerator = Accelerator("cuda", numbers(self.cuda or ""))
        elif "torch_hip" in self.libraries or self._stated.get("hip"):
            accelerator = Accelerator("rocm", numbers(self._stated.get("hip", ""))[:2])
        elif "torch_xpu" in self.libraries:
            accelerator = Accelerator("xpu")
        stated = Accelerator.in_version(self.version)
        if stated and stated.kind == accelerator.kind:
            accelerator = stated  # the tag names the index, and HIP numbers its patches otherwise
        abi = self.cxx11_abi if self.static or any(self.readable(["c10"])) else None
        return Build(self.version, accelerator, self.platform, self.machine, abi)

    @property
    def has_cuda(self) -> bool:
        """Whether it is a CUDA build."""
        return (
            "torch_cuda" in self.libraries
            or "torch_cuda" in self.archives
            or bool(self._stated.get("cuda"))
        )

    @functools.cached_property
    def cuda(self) -> str | None:
        """The CUDA release, such as `13.0`, or `13` when only library names tell."""
        if stated := self._stated.get("cuda"):
            return stated
        if (tag := Accelerator.in_version(self.version)) and tag.kind == "cuda":
            return dotted(tag.version)
        binaries = self.readable(names.CUDA)
        majors = (names.cuda_major(needed.name) for b in binaries for needed in b.needed)
        return next((str(major) for major in majors if major), None)

    @property
    def variant(self) -> str:
        """`CPU`, `CUDA 13.0`, `ROCm` or `XPU`."""
        if self.has_cuda:
            return f"CUDA {self.cuda or ''}".strip()
        others = {"torch_hip": "ROCm", "torch_xpu": "XPU"}
        return next((name for stem, name in others.items() if stem in self.libraries), "CPU")

    @functools.cached_property
    def cxx11_abi(self) -> bool | None:
        """The value of `_GLIBCXX_USE_CXX11_ABI`. None where libstdc++ is not used."""
        core = self.binary("c10")
        archive = map_file(self.archives["c10"]) if self.static else b""
        for symbol, answer in ((_NEW_STRING, True), (_OLD_STRING, False)):
            if core.lookup(symbol) if core else archive.find(symbol.encode()) >= 0:
                return answer
        return None

    @functools.cached_property
    def cxx_standard(self) -> int | None:
        """The C++ standard that its CMake package states, or else that its headers demand."""
        roots = (self.root, *([self.python.prefix] if self.python and self.kind == "conda" else []))
        texts = [text_of(f"{root}/share/cmake/Torch/TorchConfig.cmake") for root in roots]
        texts.append(text_of(f"{self.include_dir}/ATen/ATen.h") if self.include_dir else "")
        found = re.findall(
            r"(?:CXX_STANDARD |#error (?:You need )?C\+\+)(\d\d)\b", "\n".join(texts)
        )
        return max(map(int, found), default=None)

    @property
    def label(self) -> str:
        """For messages: `torch 2.13.0+cpu`."""
        name = "torch" if self.importable else "libtorch"
        return f"{name} {self.version}" if self.version else name

    def lasting(self, path: str) -> str:
        """A file's name for the user: one that was unpacked for this run reads as in its wheel."""
        site = os.path.dirname(self.root)
        if self.wheel and path.startswith(os.path.join(site, "")):
            return os.path.abspath(self.wheel) + path.removeprefix(site)
        return path

    def require_on_disk(self, job: str) -> None:
        """Refuse a job whose output would point into a wheel that is unpacked for this run only."""
        if self.wheel:
            raise FileError(
                self.wheel, f"{job} needs an installed torch; install or unzip the wheel"
            )
