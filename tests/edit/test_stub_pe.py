"""Stub DLLs, judged by Wine's loader."""

from tests.support import windows, wine
from torchlink.edit.stub_code import Answer, Symbol
from torchlink.edit.stub_pe import stub_library

PROGRAM = r"""
int printf(const char*, ...), gone(void), count(int*), property(int, int*);
int text_of(int, const char**);
const char* text(void);
int main(int number, char** words) {
  int stored = 0, chosen = 0;
  const char* said = 0;
  int status = count(&stored) + property(2, &chosen) + property(9, &chosen) + text_of(0, &said);
  printf("%d %d %d %s %s %d", status, stored, chosen, said, text(), gone() != 0);
  return 0;
}
"""


def test_a_program_runs(tmp_path):
    symbols = [
        Symbol("gone"),
        Symbol("count", answer=Answer(100, stores=-3)),
        Symbol("property", answer=Answer(choices=(9, 24, 1))),
        Symbol("text", answer=Answer(None)),
        Symbol("text_of", answer=Answer(stores_message=True)),
        *(Symbol(f"Unused{number}") for number in range(500)),
    ]
    (tmp_path / "gone.dll").write_bytes(stub_library("gone.dll", symbols, "gone"))
    library = windows.import_library(tmp_path / "gone.lib", "gone.dll", *(s.name for s in symbols))
    ran = wine.run(windows.build(tmp_path / "app.exe", PROGRAM, library), ok=True)
    assert (ran.stdout, ran.stderr) == ("100 -3 1 gone gone 1", "gone\n")
