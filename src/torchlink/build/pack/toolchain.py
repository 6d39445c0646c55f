"""Compiling a model's generated C++ again, for a level of CPU, and linking its library."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from torchlink.base import command
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.text import c_string
from torchlink.build.pack.description import WRAPPER, kernels_source, wrapper_source
from torchlink.build.pack.weights import Layout
from torchlink.libtorch.models.generated import EXPORT_INSTEAD, Generated, Weights
from torchlink.slim.needs import LEVELS
from torchlink.slim.relink.toolchain import for_linker
from torchlink.slim.relinking import Linker

_SOURCE = Path(__file__).with_name("source")
_LEVEL_OF_VECTORS = {"AVX2": "x86-64-v3", "AVX512": "x86-64-v4"}
_SECTIONS = ("-fPIC", "-ffunction-sections", "-fdata-sections", "-fvisibility=hidden", "-w")
_CHECKED_DIVISION = (
    "-fsanitize=integer-divide-by-zero,signed-integer-overflow",
    "-fno-sanitize-recover=all",
    "-fwrapv",
)
"""A division that would trap calls `kernel_errors.h`. With `-fwrapv`, nothing else is checked."""
_WRAPPED = ("posix_memalign", "free", "__cxa_atexit")
_FUNCTIONS = ("input_count", "output_count", "input", "output", "set_threads", "run", "error")


def require_level(model: Generated, level: str, shown: str) -> None:
    """Generated kernels are written for one width of vector."""
    for vectors, needed in _LEVEL_OF_VECTORS.items():
        is_used = f"CPU_CAPABILITY_{vectors}" in model.kernel_options
        if is_used and LEVELS.index(needed) > LEVELS.index(level):
            reason = f"was compiled for {vectors}, which a CPU of level {level} lacks"
            raise FileError(shown, f"{reason}; {EXPORT_INSTEAD}, or add `--cpu {needed}`")


def compile_model(
    linker: Linker,
    model: Generated,
    library_source: str,
    includes: Sequence[str],
    macros: Mapping[str, str],
    folder: str,
) -> list[str]:
    """Returns the objects of the interface with the wrapper, and of the kernels."""
    sources = {
        WRAPPER: wrapper_source(model),
        "kernels.cpp": kernels_source(model),
        "library.cpp": library_source,
    }
    for name, text in sources.items():
        Path(folder, name).write_text(text, encoding="utf-8")
    of_torch = _arithmetic_options(model)
    vectors = [word for word in of_torch if word.startswith("-DCPU_CAPABILITY")]
    shared = [word for word in of_torch if word not in vectors]
    shared += [*_SECTIONS, *(f"-I{path}" for path in includes)]
    shared += [f"-ffile-prefix-map={path}{os.sep}=" for path in (*includes, _SOURCE)]
    defined = [f"-D{name}={value}" for name, value in macros.items()]
    options = {
        # -fwhole-program drops the wrapper's own interface, and so all that only it would import.
        "library": ["-march=x86-64", "-O1", "-fwhole-program", f"-iquote{_SOURCE}", *defined],
        "kernels": [
            f"-march={linker.cpu}",
            *vectors,
            *_CHECKED_DIVISION,
            "-include",
            str(_SOURCE / "kernel_hooks.h"),
        ],
    }

    def build(stem: str) -> str:
        _run(linker, [*shared, *options[stem], "-c", f"{stem}.cpp"], folder, "compiling")
        return os.path.join(folder, f"{stem}.o")

    with command.thread_pool(len(options)) as pool:
        return list(pool.map(build, options))


def _arithmetic_options(model: Generated) -> list[str]:
    """torch's own macros and rules of arithmetic, on which the last bits of a result depend."""
    line = re.sub(r"-D +", "-D", " ".join(model.kernel_options))
    words = re.findall(r"(?<!\S)-(?:D\w+(?:=\w+)?|O\w|std=[\w+]+|f[\w-]+(?:=\w+)?)(?!\S)", line)
    return [word for word in words if not word.startswith("-DUSE_MMAP")]


def assemble_weights(linker: Linker, weights: Weights, layout: Layout, folder: str) -> str:
    """An object with the weights in a large section, which the loader maps behind all else."""
    section = '.ldata, "awl"' if weights.is_written else '.lrodata, "al"'
    path = c_string(weights.path)
    lines = [
        f".section {section}",
        ".balign 64",
        ".globl torchlink_weights",
        "torchlink_weights:",
        *(f".incbin {path}, {offset}, {size}" for offset, size in layout.pieces if size),
        ".byte 0",
        '.section .note.GNU-stack, "", @progbits',
    ]
    Path(folder, "weights.s").write_text("\n".join(lines) + "\n", encoding="ascii")
    _run(linker, ["-c", "weights.s"], folder, "assembling")
    return os.path.join(folder, "weights.o")


def link(linker: Linker, name: str, inputs: Sequence[str], folder: str) -> str:
    """Returns the path of the stripped library, which exports its C interface alone."""
    exports = "".join(f"{name}_{function}; " for function in _FUNCTIONS)
    Path(folder, "exports.map").write_text(f"{{ global: {exports}local: *; }};\n", encoding="ascii")
    library = f"lib{name}.so"
    options = [
        *(f"-soname={library}", "--version-script=exports.map", "--no-undefined", "--gc-sections"),
        *("-rpath=$ORIGIN", "--enable-new-dtags", "--hash-style=gnu", "--build-id=none", "-s"),
        # OpenMP's threads outlive `dlclose`, and must still find their code.
        *("-znodelete", "-znow", "-zrelro", f"--script={_SOURCE / 'constructors.ld'}"),
        *(f"--wrap={function}" for function in _WRAPPED),
    ]
    passed_on = for_linker(options)
    # Of the linkers, only GNU ld both reads that script and puts large sections last.
    words = ["-shared", "-fuse-ld=bfd", "-Wl,--as-needed", *inputs, *passed_on, "-o", library]
    _run(linker, words, folder, "linking")
    return os.path.join(folder, library)


def _run(linker: Linker, words: Sequence[str], folder: str, step: str) -> None:
    result = command.run([*linker.compiler, *words], linker.environment, cwd=folder)
    if result.returncode:
        lines = result.stderr.decode(errors="replace").splitlines() or ["no message"]
        reason = next((line for line in lines if re.search("error|undefined", line)), lines[0])
        raise TorchlinkError(f"{step} the model failed: {reason[:400]}")
