"""What a CPU of each level has, in the words of GCC's and Clang's `__builtin_cpu_supports`."""

import re
from pathlib import Path

from torchlink.slim.needs import LEVELS

_ADDED = (
    "sse2",
    "popcnt ssse3 sse4.1 sse4.2",
    "avx avx2 bmi bmi2 fma",
    "avx512f avx512bw avx512cd avx512dq avx512vl",
)
_IN_LINUX = {"sse4.1": "sse4_1", "sse4.2": "sse4_2", "bmi": "bmi1"}


def condition(level: str) -> str:
    """The C++ expression that is true on a CPU of this level."""
    return " && ".join(f'__builtin_cpu_supports("{feature}")' for feature in _features(level))


def lacking_here(level: str) -> list[str]:
    """What the CPU of this Linux machine lacks of a level."""
    flags = set(re.findall(r"\w+", Path("/proc/cpuinfo").read_text(encoding="latin-1")))
    return [name for name in _features(level) if _IN_LINUX.get(name, name) not in flags]


def _features(level: str) -> list[str]:
    return " ".join(_ADDED[: LEVELS.index(level) + 1]).split()
