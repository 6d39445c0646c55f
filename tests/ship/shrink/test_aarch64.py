"""Environments for aarch64 Linux, whose copies run in a real aarch64 Python under qemu."""

import functools
import hashlib
import os
import shutil
import sys

import pytest

from tests.support import downloads, native, shrinking
from tests.support.shrinking import entry, fat_binary, shrink
from tests.support.sites import VERSION, Site
from torchlink.formats.cuda.fatbin import gpu_code
from torchlink.formats.files import read_binary

SYSROOT = "/usr/aarch64-linux-gnu"
CODE = {arch: entry(arch, size=70_008) for arch in shrinking.ARCHITECTURES}
REPORT = """
import ctypes, hashlib, sys, torch
from torch import cuda
print(torch.cpu.answer(), cuda.gpus(), cuda.nccl_version(), cuda.call(b"fft").decode(), sep="\\n")
cuda.fat_binary_at.restype = ctypes.c_void_p
for at in map(cuda.fat_binary_at, range(3)):
    size = 16 + int.from_bytes(ctypes.string_at(at + 8, 8), "little")
    print(at % 256, hashlib.sha256(ctypes.string_at(at, size)).hexdigest())
try:
    ctypes.CDLL("libcufft.so.12").cufftPlan1d()
except SystemError as error:
    print(error.__cause__)
"""


def python():
    spec = VERSION.replace("python", "python=")
    return downloads.conda(f"aarch64-{VERSION}", "--platform", "linux-aarch64", spec) / "bin/python"


def with_arm_python(site):
    for path in (site.prefix / "bin").glob("python*"):
        path.unlink()
    site.python.symlink_to(python())
    version = VERSION.removeprefix("python")
    settings = f"home = {python().parent}\nversion = {version}\n"
    (site.prefix / "pyvenv.cfg").write_text(f"{settings}include-system-site-packages = false\n")
    return site


def qemu(sysroot=SYSROOT):
    return f"{native.tool('qemu-aarch64')} -L {sysroot}"


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    build = functools.partial(native.build, compiler=native.tool("aarch64-linux-gnu-g++"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "build", build)
        patch.setattr(shrinking, "entry", CODE.get)
        site = shrinking.made_up_environment(tmp_path_factory.mktemp("arm") / "env", cuda=True)
    return with_arm_python(site)


def report(folder):
    variables = {"PYTHONPATH": folder}
    ran = native.run(*qemu().split(), python(), "-BSc", REPORT, env=variables, ok=True)
    return ran.stdout.splitlines()


def placed(*entries):
    return [f"0 {hashlib.sha256(fat_binary(*entries)).hexdigest()}"] * 3


def test_device_cpu(arm, out):
    shrink(arm, out, "--device", "cpu")
    message = "torchlink: libcufft.so.12 was left out of this copy by `--device cpu`"
    assert report(out) == ["42", "0", "23007", message, *placed(), message]
    assert shrinking.size_of(out) < 2_000_000 < shrinking.size_of(arm.path) / 5
    libc10 = read_binary(f"{out}/torch/lib/libc10.so")
    assert ".symtab" not in [section.name for section in libc10.sections()]


def test_gpu_without_and_slim_through_an_emulator(arm, out):
    shrinking.install(arm, "cold", {"cold/__init__.py": "", "cold/part.py": "#" * 2000})
    run = f"{qemu()} {{}} -c 'import torch; print(torch.cpu.answer())'"
    printed = shrink(arm, out, "--gpu", "sm_89", "--without", "fft", "--slim", "--run", run)
    assert "this torch is for aarch64 Linux: every operator stays" in printed
    assert (out / "torchlink-modules.zip").exists()
    message = "torchlink: libcufft.so.12 was left out of this copy by `--without fft`"
    assert report(out) == ["42", "1", "23007", message, *placed(CODE[86]), message]
    before, after = (folder / "torch/lib/libtorch_cuda.so" for folder in (arm.path, out))
    assert {str(code) for code in gpu_code(read_binary(str(after)))} == {"sm_86"}
    assert before.stat().st_size - after.stat().st_size > 7 * len(CODE[86])


def test_what_needs_x86_is_refused(arm, out):
    def refusal(*options):
        return native.refusal("shrink", arm.prefix, "-o", out, *options)

    slim = ["--slim", "--run", f"{qemu()} {{}} -c pass"]
    assert refusal(*slim, "--blas", "onednn").endswith("is for aarch64 Linux; drop `--blas`\n")
    assert "found no run that imports" in refusal(*slim)
    if not os.path.exists("/proc/sys/fs/binfmt_misc/qemu-aarch64"):
        assert "`--run 'qemu-aarch64 -L SYSROOT {} app.py'`" in refusal("--run", "{} -c pass")


@pytest.mark.big
def test_the_cuda_torch_of_pypi_for_the_cpu(tmp_path, out):
    site = with_arm_python(Site(tmp_path / "env", base=None))
    options = ["--no-cache", "--target", site.path, "--python-platform", "aarch64-manylinux_2_28"]
    native.run(
        sys.executable, "-m", "uv", "pip", "install", *options, "torch==2.14.1", "numpy", ok=True
    )
    # cpuinfo crashes on this machine's description of its CPUs.
    (sysroot := tmp_path / "sysroot/proc").mkdir(parents=True)
    (sysroot.parent / "lib").symlink_to(f"{SYSROOT}/lib")
    cpu = "Features\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd08\n"
    rows = (f"processor\t: {number}\n{cpu}\n" for number in range(os.cpu_count()))
    (sysroot / "cpuinfo").write_text("".join(rows))
    (tmp_path / "app.py").write_text(shrinking.SMALL_APP)
    run = f"{qemu(sysroot.parent)} {{}} {tmp_path}/app.py"
    try:
        assert "1 run gave" in shrink(site, out, "--device", "cpu", "--slim", "--run", run)
        assert shrinking.size_of(out) < 500e6 < 5000e6 < shrinking.size_of(site.path)
    finally:
        shutil.rmtree(site.prefix)
