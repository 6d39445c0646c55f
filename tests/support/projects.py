"""Building CMake projects, and small mocks for kinds of torch that are large or unpublished."""

import shlex

from tests.support import native


def flags(*arguments, **settings):
    """The words of `torchlink flags`, as a shell's `eval` would read them."""
    line = native.torchlink("flags", *arguments, ok=True, **settings).stdout
    return native.run("bash", "-c", f"printf '%s\\0' {line}", ok=True).stdout.split("\0")[:-1]


def pkg_config(folder, option, *arguments, **settings):
    """The words that pkg-config gives for the file that `flags` writes."""
    text = native.torchlink("flags", "--format", "pkg-config", *arguments, ok=True, **settings)
    (folder / "torch.pc").write_text(text.stdout)
    command = (native.tool("pkg-config"), option, "torch")
    return shlex.split(native.run(*command, env={"PKG_CONFIG_PATH": folder}, ok=True).stdout)


def configure(folder, *options, ok=True, env=None):
    """Configure the project in `folder` into `folder/build`."""
    command = (native.tool("cmake"), "-S", folder, "-B", folder / "build", *options)
    return native.run(*command, env=env, ok=ok)


def build(folder, *options, env=None):
    """Configure and build. Returns the build folder."""
    configure(folder, *options, env=env)
    native.run("cmake", "--build", folder / "build", env=env, ok=True)
    return folder / "build"


def ctest(build_folder, env=None):
    """Run a project's tests, of which there must be some."""
    options = ("--output-on-failure", "--no-tests=error")
    return native.run("ctest", "--test-dir", build_folder, *options, env=env, ok=True)


def needed(path):
    """The libraries that an ELF file names."""
    lines = native.run(native.tool("readelf"), "-d", path, ok=True).stdout.splitlines()
    return [line.partition("[")[2].rstrip("]") for line in lines if "(NEEDED)" in line]


def headers(root):
    """The least that marks a folder's `include` as torch's."""
    (root / "include/torch/csrc/api/include").mkdir(parents=True)
    (root / "include/ATen").mkdir()
    (root / "include/ATen/ATen.h").write_text(
        '#if __cplusplus < 201703L\n#error C++17 or later\n#endif\nextern "C" int backends();\n'
    )
    (root / "build-version").write_text("2.9.0\n")


PROGRAM = '#include <ATen/ATen.h>\nextern "C" int printf(const char*, ...);\n'
PROGRAM += 'int main() { printf("%d\\n", backends()); }\n'
"""Prints how many backends of a mock have registered themselves: 1 for CPU, 2 with CUDA."""

REGISTRY = (
    "static int count; void add_backend(void) { count++; } int backends(void) { return count; }"
)
BACKEND = (
    "void add_backend(void); __attribute__((constructor)) static void add() { add_backend(); }"
)


def shared_mock(root):
    """A CUDA libtorch in small: nothing refers to its backends, which register when loaded."""
    headers(root)
    lib = root / "lib"
    native.build(lib / "libc10.so", REGISTRY, "-Wl,-soname,libc10.so")
    for name in ("libtorch_cpu.so", "libtorch_cuda.so"):
        options = (f"-Wl,-soname,{name}", "-Wl,-rpath,$ORIGIN", lib / "libc10.so")
        native.build(lib / name, BACKEND, *options)
    return root


def static_mock(root):
    """A static libtorch in small, whose dependencies are in a circle."""
    headers(root)
    sources = {
        "c10": f"{REGISTRY} int helper(void); int uses_helper(void) {{ return helper(); }}",
        "torch_cpu": BACKEND,
        "asmjit": "int backends(void); int helper(void) { return backends(); }",
        "gtest_main": "int main(void) { return 9; }",
    }
    for name, source in sources.items():
        member = native.build(root / f"lib/{name}.o", source, "-c", "-fPIC")
        native.run("ar", "rcs", root / f"lib/lib{name}.a", member, ok=True)
        member.unlink()
    return root
