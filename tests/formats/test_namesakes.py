"""The search of string tables finds what demangling every export finds."""

import random

import pytest

from tests.support import llvm, macos, native, windows
from torchlink.base.grouping import grouped
from torchlink.formats.binary import NameTable
from torchlink.formats.files import read_binary
from torchlink.formats.namesakes import exports_named, namesakes_in, symbols_named
from torchlink.formats.symbols import signature

SOURCE = """
namespace at {
struct API Tensor {
  Tensor(); Tensor(int); virtual ~Tensor();
  int size() const; int size(int); int operator[](int); operator bool();
  template <class T> T* data();
  static int count;
};
Tensor::Tensor() {} Tensor::Tensor(int) {} Tensor::~Tensor() {}
int Tensor::size() const { return 0; } int Tensor::size(int) { return 0; }
int Tensor::operator[](int) { return 0; } Tensor::operator bool() { return 0; }
int Tensor::count;
template <class T> T* Tensor::data() { return 0; }
template API int* Tensor::data<int>(); template API char* Tensor::data<char>();
template <class T> struct List { int size(); bool operator==(int); };
template <class T> int List<T>::size() { return 0; }
template <class T> bool List<T>::operator==(int) { return 0; }
template struct API List<int>; template struct API List<Tensor>;
API int size(Tensor&) { return 0; }
API int operator<<(Tensor&, int) { return 0; }
API int operator+(Tensor&, int) { return 0; }
namespace at { API int size() { return 0; } }
}
API int size(at::Tensor*) { return 0; }
API int operator<<(int, at::Tensor&) { return 0; }
void operator delete(void*) noexcept {}
void operator delete(void*, decltype(sizeof 0)) noexcept {}
"""


def agrees_with_a_full_reading(binary, most=1000):
    mangled = (export.name for export in binary.exports() if export.name.startswith(("_Z", "?")))
    by_name = grouped(mangled, lambda name: signature(name).template)
    by_name.pop("", None)  # the type information of a function type has no name
    names = random.Random(1).sample(sorted(by_name), min(most, len(by_name)))
    assert {n: exports_named(binary, n) for n in names} == {n: sorted(by_name[n]) for n in names}
    assert exports_named(binary, "at::absent") == []
    return by_name


@pytest.mark.parametrize("platform", ["linux", "windows", "macos"])
def test_every_kind_of_name(platform, tmp_path):
    api = "__declspec(dllexport)" if platform == "windows" else ""
    build = {"linux": native, "windows": windows, "macos": macos}[platform].build
    suffix = {"linux": "so", "windows": "dll", "macos": "dylib"}[platform]
    options = ("-undefined", "dynamic_lookup") if platform == "macos" else ()
    source = SOURCE.replace("API", api)
    library = build(tmp_path / f"libat.{suffix}", source, *options, language="c++")
    by_name = agrees_with_a_full_reading(read_binary(str(library)))
    for name in ("at::Tensor::size", "at::Tensor::data", "at::List::size", "at::List::operator=="):
        assert len(by_name[name]) == 2


@pytest.mark.parametrize("stripping", ["--strip-debug", "--discard-all", "--strip-all"])
def test_a_stripped_dylib(stripping, tmp_path):
    """Of the exports, `--strip-all` leaves only those that the file itself calls through a stub."""
    source = SOURCE.replace("API", "") + "int use(at::List<int>& list) { return list.size(); }"
    source += "".join(f"__attribute__((used)) static int local{n};" for n in range(50))
    options = ("-undefined", "dynamic_lookup")
    library = macos.build(tmp_path / "libat.dylib", source, *options, language="c++")
    llvm.output("llvm-strip", stripping, library)
    assert len(agrees_with_a_full_reading(read_binary(str(library)))["at::Tensor::size"]) == 2


def test_torchs_own_names():
    agrees_with_a_full_reading(read_binary(str(native.TORCH / "lib/libc10.so")), most=300)


def test_a_name_that_is_the_tail_of_another_and_one_that_is_only_imported(tmp_path):
    source = "int stub_Z4relui, _Z4relui; extern int _Z4reluf; int *used = &_Z4reluf;"
    binary = read_binary(str(native.build(tmp_path / "libops.so", source)))
    assert binary.data[:].count(b"\0_Z4relui\0", *binary.name_table[1:]) == 0
    assert list(namesakes_in([binary], "_Z4relud")) == ["_Z4relui"]


def test_long_names_that_start_to_match_at_every_step():
    """A search from each of their bytes would take minutes."""
    table = NameTable.of([*(f"x4size{'_Z2atI' * 10_000}{n}" for n in range(20)), "_ZN2at4sizeEv"])
    assert symbols_named(table, "at::size", by_msvc=False) == ["_ZN2at4sizeEv"]


def test_an_operator_outside_all_namespaces_has_no_namesakes(tmp_path):
    library = native.build(tmp_path / "libat.so", SOURCE.replace("API", ""), language="c++")
    assert namesakes_in([read_binary(str(library))], "_ZlsR3Fooi") == {}
