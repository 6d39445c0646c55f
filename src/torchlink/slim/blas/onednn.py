"""`--blas onednn`: no MKL, but the C++ in `source/`, which the user's compiler builds.

It leans on the oneDNN and the SLEEF that libtorch holds anyway. LAPACK and Fourier transforms are
refused: they are large fields of their own, and libtorch holds nothing else that does them.
"""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from torchlink.base.cache import Cache
from torchlink.base.command import run_checked
from torchlink.base.environment import Environment
from torchlink.base.errors import TorchlinkError
from torchlink.formats.elf.reader import Elf
from torchlink.slim.blas.entry_points import (
    ENTRY_POINTS,
    ONEDNN_PRODUCT,
    SLEEF_FUNCTIONS,
    part_of_mkl,
)
from torchlink.slim.blas.supply import Supply
from torchlink.slim.names import symbols_among

SOURCE = os.path.join(os.path.dirname(__file__), "source")

_MAX_OBJECTS = 64
"""How many stay in the cache. Each is under a megabyte."""
_OPTIONS = (
    *("-std=c++17", "-O2", "-fPIC", "-ffunction-sections", "-fdata-sections", "-Wno-psabi"),
    # These let loops be vectorised, and none of them assumes that numbers are finite.
    *("-fopenmp-simd", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math"),
)


class OneDnn:
    """Supplies the entry points of `ENTRY_POINTS`; any other of MKL's throws when it is called."""

    def __init__(self, library: Elf, compiler: Sequence[str], environment: Environment) -> None:
        self._compiler = compiler
        self._environment = environment
        self._macros: list[str] = []
        self._callable: set[str] = set()
        present = symbols_among(library, {ONEDNN_PRODUCT, *SLEEF_FUNCTIONS})
        for macro, names in (("ONEDNN", {ONEDNN_PRODUCT}), ("SLEEF", SLEEF_FUNCTIONS)):
            if names <= present:
                self._macros.append(f"TORCHLINK_HAS_{macro}")
                self._callable |= names

    def needs(self, entry_point: str) -> tuple[str, ...]:
        entry = ENTRY_POINTS.get(entry_point)
        return tuple(name for name in entry.calls if name in self._callable) if entry else ()

    def refusal(self, entry_point: str) -> str | None:
        if entry_point in ENTRY_POINTS or not (part := part_of_mkl(entry_point)):
            return None
        return f"needs {part} (`{entry_point}`), which `--blas onednn` lacks; use `--blas mkl`"

    def supply(
        self, entry_points: Collection[str], folder: str, final_folder: str | None = None
    ) -> Supply:
        if not entry_points:
            return Supply([], [])
        source = Path(folder, "blas.cpp")
        source.write_text(self._source(sorted(set(entry_points))))
        self._compile(folder)
        source.unlink()
        return Supply([os.path.join(final_folder or folder, "blas.o")], [])

    def _compile(self, folder: str) -> None:
        """That takes seconds, so the object is kept under all that the compiler reads."""
        # Relative names keep the folder's out of the object, which is then the same on every run.
        command = [*self._compiler, *_OPTIONS, "-iquote", SOURCE, "blas.cpp"]
        # The macros that `-dD` adds tell the compiler's version and its target.
        text = run_checked([*command, "-E", "-dD"], self._environment, cwd=folder)
        cache, key = Cache(self._environment, "blas"), f"{command} {text}"
        if stored := cache.read(key):
            Path(folder, "blas.o").write_bytes(stored)
            return
        run_checked([*command, "-c", "-o", "blas.o"], self._environment, cwd=folder)
        cache.write(key, Path(folder, "blas.o").read_bytes())
        cache.trim(_MAX_OBJECTS)

    def _source(self, names: Sequence[str]) -> str:
        lines = [f"#define {macro}" for macro in self._macros]
        headers = {ENTRY_POINTS[name].header for name in names if name in ENTRY_POINTS}
        lines += ["#include <stdexcept>", *(f'#include "{header}"' for header in sorted(headers))]
        for name in names:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise TorchlinkError(f"`{name}` is not the name of one of MKL's functions")
            if refusal := self.refusal(name):
                throw = f'throw std::runtime_error("this operator {refusal}");'
                lines.append(f'extern "C" void {name}() {{ {throw} }}')
            elif name in ENTRY_POINTS:
                lines.append(f"__attribute__((used)) static const auto keep_{name} = &{name};")
        return "\n".join(lines) + "\n"
