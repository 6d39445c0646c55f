"""`explain` on a short log, and on long ones of several shapes, beside reading them in Python."""

import itertools
import sys
import tempfile
from pathlib import Path

from benchmarks.common import TORCHLINK, compare

ERROR = (
    "ImportError: /env/site-packages/ops/_C.so: undefined symbol: "
    "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs\n"
)
COMPILE = (
    "2026-03-01T10:00:00.{0:07}Z [{0}] c++ -Werror -I/env/torch/include -std=c++20 -c {0}.cpp\n"
    "/env/torch/include/c10/util/Half.h:{0}:9: warning: unused variable 'x{0}' [-Wunused]\n"
)
SHAPES = {
    "a verbose build": (COMPILE, "utf-8"),
    "the same in UTF-16": (COMPILE, "utf-16"),
    "in colour": (COMPILE.replace("warning", "\x1b[01;35m\x1b[Kwarning\x1b[m\x1b[K"), "utf-8"),
    "unresolved symbols": (
        "a.cpp:(.text+0x{0:x}): undefined reference to `at::f{0}(int)'\n",
        "utf-8",
    ),
    "one error, repeated": (ERROR, "utf-8"),
    "one line": ("step {0} loss 0.5 ", "utf-8"),
}
READ = """
import sys
with open(sys.argv[1], errors="replace") as file:
    while file.read(1 << 18).lower().split():
        pass
"""


def write(path, template, encoding, megabytes):
    """A log of that size with one error in the middle."""
    numbers = itertools.count()
    with open(path, "w", encoding=encoding) as file:
        for size, then in ((megabytes * 500_000, ERROR), (megabytes * 1_000_000, "")):
            while file.tell() < size:
                file.write("".join(map(template.format, itertools.islice(numbers, 1000))))
            file.write(then)


def main():
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.write_text(ERROR)
        explain = [TORCHLINK, "explain", log]
        compare(
            "a short log", {"python -c pass": [sys.executable, "-c", "pass"], "explain": explain}
        )
        sized = [("a verbose build", 1), ("a verbose build", 25), *((s, 100) for s in SHAPES)]
        for shape, megabytes in sized:
            write(log, *SHAPES[shape], megabytes)
            commands = {"Python, splitting it into words": [sys.executable, "-c", READ, log]}
            compare(f"{shape}, {megabytes} MB", {**commands, "explain": explain}, runs=1)


if __name__ == "__main__":
    main()
