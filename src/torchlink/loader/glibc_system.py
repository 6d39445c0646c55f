"""What a machine's glibc brings to a search: its cache, its default folders, its version."""

import functools
import os
import struct

from torchlink.base.errors import FileError
from torchlink.base.paths import reachable, rooted
from torchlink.base.text import numbers
from torchlink.formats.elf.reader import Elf
from torchlink.formats.files import map_file

INTERPRETERS = {"x86_64": "/lib64/ld-linux-x86-64.so.2", "aarch64": "/lib/ld-linux-aarch64.so.1"}

SYSTEM_LIBRARIES = frozenset({
    "ld-linux-aarch64.so.1", "ld-linux-x86-64.so.2", "libanl.so.1", "libc.so.6", "libdl.so.2",
    "libgcc_s.so.1", "libm.so.6", "libmvec.so.1", "libpthread.so.0", "libresolv.so.2",
    "librt.so.1", "libstdc++.so.6", "libutil.so.1", "libz.so.1",
})  # fmt: skip
"""What every glibc distribution has. They are assumed where its files cannot be read."""

_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_FLAGS = {"x86_64": 0x303, "aarch64": 0xA03}
_CPU_LEVELS = {
    "x86-64-v2": {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"},
    "x86-64-v3": {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"},
    "x86-64-v4": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}


class System:
    """Read from the dynamic linker's own file, so that it holds on any distribution."""

    def __init__(
        self, machine: str, interpreter: str | None, cache: str = "/etc/ld.so.cache", root: str = ""
    ) -> None:
        self.machine = machine
        self._root = root
        self._cache_path = self.file(cache)
        self._variants: dict[str, list[str]] = {}
        self.linker: Elf | None = None
        """None when this machine cannot run such files."""
        path = self.file(interpreter or INTERPRETERS.get(machine, ""))
        try:
            linker = Elf(path, map_file(path))
        except FileError:
            return
        if linker.machine == machine:
            self.linker = linker

    def file(self, path: str) -> str:
        """Where this machine can open a file of the system."""
        return reachable(self._root, rooted(self._root, path))

    @functools.cached_property
    def version(self) -> tuple[int, ...]:
        """Such as (2, 36); empty when it is not known."""
        if not self.linker or (at := self.linker.data.find(b"release version ")) < 0:
            return ()
        return numbers(self.linker.data[at + 16 : at + 24].decode("latin-1"))[:2]

    @functools.cached_property
    def default_folders(self) -> list[str]:
        """The list that was compiled into the dynamic linker."""
        import re

        one = rb"/[\w./+-]*lib[\w./+-]*/\0"
        # A pattern that starts with a plain character is sought several times faster.
        runs = self.linker and re.findall(b"%s(?:%s)*" % (one, one), self.linker.data)
        longest = max(runs or [b""], key=len).decode()
        return [rooted(self._root, folder.rstrip("/")) for folder in longest.split("\0") if folder]

    @property
    def lib_token(self) -> str:
        """The value of `$LIB`."""
        first = next((folder[len(self._root) :] for folder in self.default_folders), "/lib64")
        return first.removeprefix("/usr").lstrip("/")

    def variants(self, folder: str) -> list[str]:
        """Its subfolders for this CPU, best first, then the folder. Empty if it is absent."""
        if folder not in self._variants:
            names = []
            if exists := self._is_folder(folder):
                if self._is_folder(f"{folder}/glibc-hwcaps"):
                    names += [f"glibc-hwcaps/{level}" for level in self._cpu_levels]
                if () < self.version < (2, 37):
                    names += [f"tls/{self.machine}", "tls", self.machine]
            subfolders = [f"{folder}/{name}" for name in names]
            present = filter(self._is_folder, subfolders)
            self._variants[folder] = [*present, folder] if exists else []
        return self._variants[folder]

    def _is_folder(self, path: str) -> bool:
        return os.path.isdir(reachable(self._root, path))

    @functools.cached_property
    def cpu_flags(self) -> set[str]:
        """What this machine's x86-64 CPU can do, as Linux names it. Empty for another's files."""
        runs_here = self.machine == "x86_64" and self.linker and not self._root
        if not runs_here or not os.path.exists("/proc/cpuinfo"):
            return set()
        with open("/proc/cpuinfo", encoding="ascii", errors="replace") as file:
            return set(next((line for line in file if line.startswith("flags")), "").split())

    @functools.cached_property
    def _cpu_levels(self) -> list[str]:
        flags = self.cpu_flags if self.version >= (2, 33) else set()
        levels: list[str] = []
        for level, features in _CPU_LEVELS.items():
            if not features <= flags:
                break
            levels.insert(0, level)
        return levels

    def cached(self, name: str) -> str | None:
        """Where `ld.so.cache` says that a library is."""
        paths = self._cache.get(os.fsencode(name))
        if not paths:
            return None
        plain = [rooted(self._root, os.fsdecode(path)) for path in paths]
        if any("/glibc-hwcaps/" in path for path in plain):
            for level in self._cpu_levels:
                if tuned := [path for path in plain if f"/glibc-hwcaps/{level}/" in path]:
                    return tuned[0]
        return next((path for path in plain if "/glibc-hwcaps/" not in path), None)

    @functools.cached_property
    def _cache(self) -> dict[bytes, list[bytes]]:
        entries: dict[bytes, list[bytes]] = {}
        try:
            whole = map_file(self._cache_path)
            data = whole[whole.find(_CACHE_MAGIC) :]  # an older table may come first
            (number,) = struct.unpack_from("<I", data, 20)
            rows = struct.iter_unpack("<III12x", data[48 : 48 + 24 * number])
        except (FileError, struct.error):
            return entries  # glibc, too, goes on without a cache that it cannot read
        wanted = _CACHE_FLAGS.get(self.machine)
        for flags, key, value in rows:
            if flags == wanted:
                path = data[value : data.find(0, value)]
                entries.setdefault(data[key : data.find(0, key)], []).append(path)
        return entries
