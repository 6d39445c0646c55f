"""`static`: the size of a program beside the whole-archive one, and the analysis of a gigabyte.

Targets: a tenth of the operators in at most a quarter of the size; 2,000 members and 1 GB in under
60 s and 2 GB, growing linearly. The members are copies of one real, unoptimised object, with its
thousands of symbols and sections, and each calls an operator of the next by name.

It also gives the size of the ONNX Runtime plug-in for upsampling, with a private libtorch.
"""

import tempfile
from pathlib import Path

from benchmarks.common import TORCHLINK, compare
from tests.support import mkl, native, operator_library, ort

_MEMBER = """#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>
int64_t kernel_AAAA(int64_t x) {
  c10::Dispatcher::singleton().findSchemaOrThrow("big::op_BBBB", "");
  return x;
}
TORCH_LIBRARY_FRAGMENT(big, m) { m.def("op_AAAA(int x) -> int", kernel_AAAA); }
"""
_MEMBER_BYTES = 500_000


def size(folder):
    """Two of the library's twenty groups of operators."""
    built = operator_library.library()
    tenth = [word for name in operator_library.OPERATORS[:10] for word in ("--op", name)]
    native.torchlink("static", built / "libops.a", *tenth, "-o", folder / "tenth", ok=True)
    whole = ["-Wl,--whole-archive", built / "libops.a", "-Wl,--no-whole-archive"]
    links = {
        "whole-archive": [*whole, *native.torch_flags()],
        "whole-archive, --gc-sections": [*whole, *native.torch_flags(), "-Wl,--gc-sections"],
        "torchlink static": [f"@{folder}/tenth/link.rsp"],
    }
    print("a program that needs a tenth of the operators")
    sizes = []
    for label, inputs in links.items():
        native.run("c++", built / "main.o", *inputs, "-o", folder / "app", ok=True)
        sizes.append((folder / "app").stat().st_size)
        print(f"  {label:<44} {sizes[-1] / 1e6:8.2f} MB {sizes[-1] / sizes[0]:6.2f}x")


def plugin(folder):
    """Stripped, as it would be shipped."""
    print("the ONNX Runtime plug-in for upsampling, with a private libtorch")
    for number, options in enumerate(("--blas=mkl", "--blas=onednn;--cpu=x86-64-v3")):
        settings = ("-DSTATIC_TORCH=ON", f"-DSTATIC_OPTIONS={options}")
        env = {"MKLROOT": mkl.mklroot()}
        built = ort.build_plugin(folder / f"plugin{number}", env=env, settings=settings)
        native.run(native.tool("strip"), built, ok=True)
        print(f"  {options.replace(';', ' '):<44} {built.stat().st_size / 1e6:8.2f} MB")


def analysis(folder):
    """Beside `nm`, which only lists the symbols."""
    flags = ["-c", "-O0", *native.torch_flags(libraries=(), rpath=False)]
    template = native.build(folder / "member.o", _MEMBER, *flags, language="c++").read_bytes()
    template = template.ljust(_MEMBER_BYTES, b"\0")
    for number in (500, 2000):
        archive = folder / "big.a"
        with archive.open("wb") as file:
            file.write(b"!<arch>\n")
            for index in range(number):
                data = template.replace(b"AAAA", b"%04d" % index)
                data = data.replace(b"BBBB", b"%04d" % ((index + 1) % number))
                file.write(f"{f'm{index}.o/':<48}{len(data):<10}`\n".encode())
                file.write(data + b"\n" * (len(data) % 2))
        commands = {
            "nm": [native.tool("llvm-nm", "nm"), archive],
            "static": [TORCHLINK, "static", archive, "--op", "big::op_0000", "-o", folder / "out"],
        }
        compare(f"{number:,} members, {archive.stat().st_size / 1e9:.2f} GB", commands, runs=1)
        assert len(list((folder / "out/objects").iterdir())) == number


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        size(Path(scratch))
        plugin(Path(scratch))
        analysis(Path(scratch))
