"""`check --model` on the code that AOTInductor compiled: the system and the CPU that it needs."""

import pytest

import torchlink
from tests.support import native, shipping
from tests.support.shipping import link
from torchlink import check
from torchlink.loader.glibc_system import System

OPENS = """
#include <dlfcn.h>
#include <stdio.h>
int held(void);
int main(int n, char **v) { return dlopen(v[1], RTLD_NOW) ? held() : puts(dlerror()); }
"""


def libstdcxx(folder, *versions):
    """A mock with the function `held` in the first version, and `newer` in the last."""
    folder.mkdir(exist_ok=True)
    nodes = zip(versions, ("held", "newer"), strict=False)
    (folder / "map").write_text("".join(f"GLIBCXX_{v} {{ {name}; }};" for v, name in nodes))
    source = "int held(void) { return 0; } int newer(void) { return 0; }"
    return shipping.library(folder / "libstdc++.so.6", source, f"-Wl,--version-script={folder}/map")


def test_a_model_that_needs_a_newer_libstdcxx_than_its_program_loads(tmp_path):
    new = libstdcxx(tmp_path / "new", "3.4.22", "3.4.30")
    code = native.build(tmp_path / "code.so", "int newer(void), (*use)(void) = newer;", new)
    model = shipping.compiled_package(tmp_path / "model.pt2", code, "INVALID_VEC_ISA", "")
    libstdcxx(tmp_path / "lib", "3.4.22")
    app = native.build(tmp_path / "app", OPENS, *link(tmp_path / "lib", ":libstdc++.so.6"))
    assert "`GLIBCXX_3.4.30' not found" in native.run(app, code, ok=False).stdout
    assert check(app).ok
    [finding] = check(app, model=model).findings
    assert finding.code == "libstdcxx-too-old"
    assert finding.message.startswith("`model.pt2` needs a newer libstdc++")
    with pytest.raises(torchlink.TorchlinkError, match="would not work: `model"):
        torchlink.bundle(app, tmp_path / "out", model=model)

    libstdcxx(tmp_path / "lib", "3.4.22", "3.4.30")
    native.run(app, code, ok=True)
    report = check(app, model=model)
    assert report.ok
    assert "the code in model.pt2 needs GLIBCXX_3.4.30" in report.targets[0].unchecked[-1]


def test_a_model_for_a_newer_cpu(tmp_path, monkeypatch):
    app = shipping.toy_app(tmp_path)
    code = native.build(tmp_path / "code.so", "")
    model = shipping.compiled_package(tmp_path / "model.pt2", code, "AVX512 AVX512_VNNI")
    monkeypatch.setattr(System, "cpu_flags", {"avx2", "avx512f"})
    [finding] = check(app, model=model).findings
    assert finding.code == "wrong-architecture"
    assert finding.message == "the code in `model.pt2` needs AVX512_VNNI, which this CPU lacks"
    made = torchlink.bundle(app, tmp_path / "for another machine", model=model)
    assert made.instruction_sets == ("AVX512", "AVX512_VNNI")

    monkeypatch.setattr(System, "cpu_flags", {"avx2", "avx512f", "avx512_vnni"})
    report = check(app, model=model)
    assert report.ok
    needs, native_flag = report.targets[0].unchecked
    assert needs.endswith("needs a CPU with AVX512 and AVX512_VNNI")
    assert "-march=native" in native_flag


def test_a_model_for_another_kind_of_cpu(tmp_path):
    code = native.build(tmp_path / "code.so", "", compiler=native.tool("aarch64-linux-gnu-gcc"))
    model = shipping.compiled_package(tmp_path / "model.pt2", code, "ASIMD")
    [finding] = check(shipping.toy_app(tmp_path), model=model).findings
    assert finding.message == "`model.pt2` is for aarch64, and the process for x86_64"
