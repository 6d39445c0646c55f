"""Stub libraries, judged by the real linker, loader and readelf."""

import pytest

from tests.support import native
from torchlink.edit.stub_code import Answer, Symbol
from torchlink.edit.stub_elf import stub_library

PROGRAM = r"""
#include <cstdio>
#include <stdexcept>
extern "C" int gone(), count(int*), property(int, int*), text_of(int, const char**), variable[4];
extern "C" const char* text();
int main() {
  int stored = 0, chosen = 0;
  const char* said = nullptr;
  int status = count(&stored) + property(2, &chosen) + property(9, &chosen) + text_of(0, &said);
  variable[3] += 5;
  std::printf("%d %d %d %d %s %s ", status, stored, chosen, variable[3], said, text());
  try { gone(); } catch (const std::runtime_error& error) { std::puts(error.what()); }
}
"""


@pytest.mark.parametrize(
    ("machine", "linker"), [("x86_64", "bfd"), ("x86_64", "lld"), ("aarch64", "bfd")]
)
def test_a_program_links_and_runs(tmp_path, machine, linker):
    compiler, emulator = None, []
    if machine == "aarch64":
        compiler = native.tool("aarch64-linux-gnu-g++")
        emulator = [native.tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu"]
    symbols = [
        Symbol("gone", "V1"),
        Symbol("count", "V2", Answer(100, stores=-3)),
        Symbol("property", None, Answer(choices=(9, 24, 1))),
        Symbol("text", "V1", Answer(None)),
        Symbol("text_of", "V1", Answer(stores_message=True)),
        Symbol("variable", variable_size=16),
        *(Symbol(f"unused{number}") for number in range(500)),
    ]
    library = tmp_path / "libgone.so.1"
    library.write_bytes(stub_library(library.name, symbols, ["V1", "V2"], "gone", machine))
    assert not native.run("readelf", "-aW", library, ok=True).stderr
    flags = [library, f"-fuse-ld={linker}", "-Wl,-rpath,$ORIGIN"]
    program = native.build(tmp_path / "app", PROGRAM, *flags, language="c++", compiler=compiler)
    assert native.run(*emulator, program, ok=True).stdout == "100 -3 1 5 gone gone gone\n"
