"""`flags` against `torch.utils.cpp_extension`, and a wrapped operator against torch itself."""

import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper

import torchlink
from benchmarks.common import TORCHLINK, compare
from tests.support import native, ort

SHAPE, NEW_SIZE = (1, 32, 32, 64, 64), [64, 128, 128]
"""One of a 3-D U-Net's last upsampling steps: 17 MB in, 134 MB out."""
RUNS = 31
CMAKE_DIR = Path(torchlink.__file__).parent / "build/cmake"
PROJECT = """cmake_minimum_required(VERSION 3.21)
project(app CXX)
find_package({} REQUIRED)
add_executable(app main.cpp)
target_link_libraries(app {})
"""


def flags():
    ask = "from torch.utils import cpp_extension as c; print(c.include_paths(), c.library_paths())"
    commands = {
        "torch.utils.cpp_extension": [sys.executable, "-c", ask],
        "torchlink flags": [TORCHLINK, "flags"],
        "torchlink flags --for extension": [TORCHLINK, "flags", "--for", "extension"],
    }
    compare("Asking for flags (target: at most 0.10x)", commands, runs=5)


def cmake():
    ways = {
        "find_package(Torch)": ("Torch", "torch", f"-DCMAKE_PREFIX_PATH={native.TORCH}"),
        "find_package(torchlink)": ("torchlink", "torchlink::app", f"-Dtorchlink_DIR={CMAKE_DIR}"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        commands = {}
        for label, (package, target, option) in ways.items():
            (folder := Path(scratch, package)).mkdir()
            (folder / "main.cpp").write_text("int main() {}")
            (folder / "CMakeLists.txt").write_text(PROJECT.format(package, target))
            commands[label] = ["cmake", "--fresh", "-S", folder, "-B", folder / "build", option]
        compare("Configuring a project", commands, runs=5)


def resize_model():
    scales = helper.make_tensor("scales", TensorProto.FLOAT, [5], [1, 1, 2, 2, 2])
    as_exported = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    node = helper.make_node("Resize", ["x", "", "scales"], ["y"], mode="nearest", **as_exported)
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, SHAPE)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [*SHAPE[:2], *NEW_SIZE])
    graph = helper.make_graph([node], "resize", [x], [y], [scales])
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def session_of(model, plugin):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.register_custom_ops_library(str(plugin))
    # An idle thread of ONNX Runtime would otherwise spin through the next contestant's turn.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def race(title, calls):
    """Time calls in turn, and print each one's medians and their ratios to the first's."""
    rounds = [[timed(call) for call in calls.values()] for _ in range(RUNS + 1)][1:]
    medians = np.median(rounds, axis=0) * 1000
    print(f"\n{title}")
    for label, (wall, cpu), ratios in zip(calls, medians, medians / medians[0], strict=True):
        print(f"  {label:<32} {wall:7.1f} ms {ratios[0]:6.2f}x {cpu:7.1f} CPU ms {ratios[1]:6.2f}x")


def timed(call):
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    return time.perf_counter() - wall, time.process_time() - cpu


def wrapped_operator(folder):
    plugin = ort.build_plugin(folder)
    model = resize_model()
    own = session_of(model, plugin)
    assert runpy.run_path(str(folder / "swap_nodes.py"))["swap"](model) == (1, [])
    wrapped = session_of(model, plugin)
    x = torch.rand(SHAPE)
    feeds, upsample = {"x": x.numpy()}, torch.ops.aten.upsample_nearest3d
    y = upsample(x, NEW_SIZE, 2, 2, 2)
    for session in (wrapped, own):
        np.testing.assert_array_equal(session.run(None, feeds)[0], y.numpy())

    def into_y(session):
        binding = session.io_binding()
        binding.bind_cpu_input("x", feeds["x"])
        binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.data_ptr())
        return lambda: session.run_with_iobinding(binding)

    threads = f"{torch.get_num_threads()} threads"
    race(
        f"3-D nearest upsampling into the same memory, {threads} (target: at most 1.05x)",
        {
            "torch": lambda: upsample.out(x, NEW_SIZE, 2, 2, 2, out=y),
            "wrapped, in ONNX Runtime": into_y(wrapped),
            "ONNX Runtime's Resize": into_y(own),
        },
    )
    race(
        "The same, each allocating its result (ONNX Runtime reuses memory, and torch does not)",
        {
            "torch": lambda: upsample(x, NEW_SIZE, 2, 2, 2),
            "wrapped, in ONNX Runtime": lambda: wrapped.run(None, feeds),
            "ONNX Runtime's Resize": lambda: own.run(None, feeds),
        },
    )


if __name__ == "__main__":
    flags()
    cmake()
    with tempfile.TemporaryDirectory() as scratch:
        wrapped_operator(Path(scratch, "upsample"))
