"""`torchlink flags`."""

import argparse
import sys

from torchlink.base.environment import Environment
from torchlink.cli import options as shared

EXAMPLES = """\
  c++ main.cpp $(torchlink flags) -o app
  c++ demo.cpp $(torchlink flags --for extension) -o demo.so
  torchlink flags > torch.rsp && c++ main.cpp @torch.rsp     if a path has spaces
  torchlink flags --format pkg-config > torch.pc
  cmake -S . -B build -Dtorchlink_DIR="$(torchlink flags --cmake-dir)\""""


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "--for",
        dest="kind",
        choices=("app", "extension", "plugin"),
        help="a program (the default), a Python extension, or another shared library",
    )
    parser.add_argument("--cflags", action="store_true", help="only the compiler's flags")
    parser.add_argument("--libs", action="store_true", help="only the linker's flags")
    parser.add_argument(
        "--format",
        choices=("shell", "cmake", "pkg-config"),
        default="shell",
        help="words (the default), a file for CMake's include(), or a .pc file",
    )
    parser.add_argument(
        "--cmake-dir", action="store_true", help="print the value for CMake's torchlink_DIR"
    )
    shared.add_device(parser, "all that the torch has")
    shared.add_torch(parser)


def run(options: argparse.Namespace, environment: Environment) -> int:
    """Print the flags. Each format has already escaped or refused control characters."""
    from torchlink.build.cmake import location
    from torchlink.build.flags import make

    if options.cmake_dir:
        print(location.FOLDER)
        return 0
    parts = options.cflags, options.libs
    result = make(options.kind, options.torch, options.device, *parts, options.format, environment)
    print(result.text)
    for note in result.notes:
        print(f"torchlink: note: {note}", file=sys.stderr)
    return 0
