"""Which constructors run, and which strings stay, in a small library."""

import pytest

from tests.support import native, small_torch

LARGE = 'asm volatile(".fill 300000, 1, 0x90");'
FILES = {
    "unread": f"int unread = [] {{ {LARGE} return *new int(4); }}();",
    "read": "#include <string>\nstd::string text(40, 7);\nint length() { return text.size(); }",
    "imported": "#include <string>\nstd::string imported(20, 7);",
    "printing": '#include <cstdio>\nint printed = std::puts("an effect");',
    "registry": "int* SomeRegistry() { static int entries[9]; return entries; }",
    "registered": "int* SomeRegistry();\nstatic int entry = SomeRegistry()[3] = 33;",
    "strings": "".join(
        f'const char* string{n}() {{ return "{f"text number {n}, " * 9}"; }}\n' for n in range(2000)
    ),
}
PROGRAM = """
#include <cstdio>
#include <string>
extern std::string imported;
int length(), *SomeRegistry();
const char* string900();
int main() {
  std::printf("%d %zu %d %s\\n", length(), imported.size(), SomeRegistry()[3], string900());
}
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("startup")
    options = ("-c", "-O1", "-fPIC")
    objects = [
        native.build(folder / f"{name}.o", source, *options, language="c++")
        for name, source in FILES.items()
    ]
    torch = small_torch.build(folder / "torch")
    linked = (*objects, torch / "lib/libc10.so", "-Wl,-rpath,$ORIGIN")
    native.build(torch / "lib/libtorch_cpu.so", small_torch.LIBRARY, *linked, language="c++")
    native.build(folder / "main.o", PROGRAM, "-c", language="c++")
    arguments = ("static", "main.o", "--from-shared", "--torch", torch, "-o", "link")
    native.torchlink(*arguments, cwd=folder, ok=True)
    native.run("c++", "main.o", "@link/link.rsp", "-s", "-o", "app", cwd=folder, ok=True)
    return folder / "app"


def test_a_constructor_runs_if_anything_can_notice(made):
    printed = native.run(made, ok=True).stdout
    assert "an effect" in printed
    assert f"40 20 33 {'text number 900, ' * 9}\n" in printed


def test_one_that_nothing_notices_is_gone(made):
    assert b"\x90" * 300000 not in made.read_bytes()


def test_strings_that_nothing_names_are_gone(made):
    assert b"text number 1200," not in made.read_bytes()
