"""`bundle --slim` and `static --from-shared` for a program that runs ResNet-18 or a transformer.

It measures their making, their sizes and their speed, and the size of a plug-in. With `--making`
it stops after the first, which takes a minute.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks.common import TORCHLINK, compare, once
from tests.support import mkl, models, native, ort

PROGRAM = """
#include <ATen/ops/ones.h>
#include <torch/csrc/autograd/grad_mode.h>
#include <torch/csrc/jit/serialization/import.h>

int main(int argc, char** argv) {
  if (argc < 3) return 0;
  at::NoGradGuard no_grad;
  auto module = torch::jit::load(argv[1]);
  std::vector<int64_t> shape;
  for (int index = 3; index < argc; ++index) shape.push_back(std::stol(argv[index]));
  for (int run = 0; run < std::stoi(argv[2]); ++run) module.forward({at::ones(shape)});
}
"""
SMALLEST = ("--blas", "onednn", "--cpu", "x86-64-v3")
BUNDLES = {"--blas mkl": (("--blas", "mkl"), 110)}
STATIC = {"--blas mkl": (("--blas", "mkl"), 110), "--blas onednn --cpu v3": (SMALLEST, 70)}
"""The options of each, and its target in MB."""
ORDER = (("first", "resnet18"), ("later", "resnet18"), ("later", "transformer"))
RUNS = {"resnet18": (20, 1, 3, 224, 224), "transformer": (100, 33, 70, 16)}
"""For each model, the number of inferences and the input's shape."""


def say(label, path, target, cost):
    files = [file for file in (path, *path.rglob("*")) if file.is_file()]
    tar = subprocess.Popen(["tar", "-cC", path.parent, f"./{path.name}"], stdout=subprocess.PIPE)
    with tar:
        compressed = len(subprocess.check_output(["zstd", "-9", "-c"], stdin=tar.stdout))
    size = sum(file.stat().st_size for file in files)
    print(
        f"  {label:<44} {size / 1e6:6.1f} MB (target {target}) {compressed / 1e6:5.1f} MB under"
        f" zstd; {cost.cpu_seconds:.0f} CPU s, {cost.megabytes:.0f} MB",
        flush=True,
    )


def resident_below(process):
    """The resident bytes of all of a process's descendants."""
    total = 0
    with suppress(OSError):  # A process may end at any time.
        for task in Path(f"/proc/{process}/task").iterdir():
            for child in (task / "children").read_text().split():
                # Until it starts its own program, a child shares its parent's memory.
                if len({Path(f"/proc/{p}/cmdline").read_bytes() for p in (process, child)}) == 1:
                    continue
                pages = int(Path(f"/proc/{child}/statm").read_text().split()[1])
                total += pages * os.sysconf("SC_PAGE_SIZE") + resident_below(child)
    return total


def with_tree_memory(command, env):
    """The cost of one run, in which the memory of processes that run at once is added up."""
    samples = [0]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(once, command, env)
        while not running.done():
            samples.append(resident_below(os.getpid()))
            time.sleep(0.03)
    cost = running.result()
    return cost._replace(megabytes=max(cost.megabytes, max(samples) / 1e6))


def making(scratch, main_o, env):
    print("static --from-shared (targets: the first 30 s, a later one 4 s, in 1,500 MB)")
    for label, (options, _) in STATIC.items():
        shutil.rmtree(env["TORCHLINK_CACHE"], ignore_errors=True)
        for when, network in ORDER:
            inputs = (main_o, "--from-shared", "--model", models.model(network), *options)
            cost = with_tree_memory([TORCHLINK, "static", *inputs, "-o", scratch / "link"], env)
            print(
                f"  {f'{label}, {when}, {network}':<44} {cost.seconds:6.1f} s"
                f" {cost.cpu_seconds:6.1f} CPU s {cost.megabytes:6.0f} MB",
                flush=True,
            )


def main(scratch):
    env = {"MKLROOT": mkl.mklroot(), "TORCHLINK_CACHE": scratch / "cache"}
    flags = native.torch_flags()
    main_o = native.build(scratch / "main.o", PROGRAM, "-c", "-O2", *flags, language="c++")
    making(scratch, main_o, env)
    if "--making" in sys.argv:
        return
    native.run("c++", main_o, *flags, "-o", full := scratch / "app", ok=True)
    print("\nSizes")
    for network, arguments in RUNS.items():
        model, programs = models.model(network), {"the wheel": full}
        for label, (options, target) in STATIC.items():
            folder, program = scratch / "link", scratch / f"static {label}"
            inputs = (main_o, "--from-shared", "--model", model, *options)
            cost = once([TORCHLINK, "static", *inputs, "-o", folder], env)
            native.run("c++", main_o, f"@{folder}/link.rsp", "-s", "-o", program, ok=True)
            say(f"{network}, static {label}", program, target, cost)
            programs[f"static {label}"] = program
        for label, (options, target) in BUNDLES.items() if network == "resnet18" else ():
            folder, inputs = scratch / label, (full, "--slim", "--model", model, *options)
            cost = once([TORCHLINK, "bundle", *inputs, "-o", folder], env)
            say(f"{network}, bundle {label}", folder, target, cost)
            programs[f"bundle {label}"] = folder / "bin/app"
        if network == "resnet18":
            compare("Start-up (target: 1.0x)", {k: [p] for k, p in programs.items()}, runs=7)
        # With one thread, CPU time is a fair measure on a busy machine too.
        one = {"OMP_NUM_THREADS": 1}
        commands = {label: ([p, model, *arguments], one) for label, p in programs.items()}
        compare(f"{network} (targets: 1.03x with MKL, 1.15x without)", commands, runs=3)

    print("\nThe ONNX Runtime plug-in for upsampling")
    plugin = ort.build_plugin(scratch / "project")
    for options in (("--blas", "mkl"), SMALLEST):
        folder = scratch / "plug-in"
        cost = once([TORCHLINK, "bundle", plugin, "-o", folder, "--slim", *options], env)
        say(" ".join(options), folder, 70, cost)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
