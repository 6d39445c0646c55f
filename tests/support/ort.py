"""ONNX Runtime's headers, which its wheel lacks, and plug-ins built with `torchlink new`."""

from tests.support import downloads, native, projects


def prefix():
    """A conda prefix with ONNX Runtime's C and C++ headers."""
    return downloads.conda("onnxruntime-cpp", "--no-deps", "onnxruntime-cpp=1.24.2=*cpu")


def include_dir():
    """The folder that holds `onnxruntime_c_api.h`."""
    return next(prefix().rglob("onnxruntime_c_api.h")).parent


def build_plugin(folder, *operators, env=None, settings=()):
    """Write and build a `new ort-op` project in `folder`. Returns the plug-in."""
    options = [word for operator in operators for word in ("--op", operator)]
    native.torchlink("new", "ort-op", folder, *options, "--onnxruntime", prefix(), env=env, ok=True)
    return next(projects.build(folder, *settings, env=env).glob("*.so"))
