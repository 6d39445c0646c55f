"""The example model, packed once with the real torch, and called in every way."""

import json
import shlex
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

import torchlink
from tests.support import native, packing

EXAMPLE = Path(__file__).parents[3] / "examples/pack"
INPUTS = """
import ranker
random = np.random.default_rng(0)
def inputs(batch, length):
    return random.random((batch, 4), "float32"), random.integers(100, size=(batch, length))
def error_of(*arrays, **named):
    try:
        ranker.run(*arrays, **named)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The folder, moved from where it was written, and what the command printed."""
    folder = tmp_path_factory.mktemp("pack")
    native.run(sys.executable, EXAMPLE / "make_model.py", cwd=folder, ok=True)
    printed = packing.pack(folder / "ranker.pt2", folder / "written here").stdout
    return shutil.move(folder / "written here", folder / "moved there"), printed


@pytest.fixture(scope="module")
def packed(made):
    return made[0]


@pytest.fixture(scope="module")
def scores(packed):
    return packing.use(packed, (EXAMPLE / "main.py").read_text())


@pytest.fixture(scope="module")
def c_program(packed):
    command = [native.tool("pkg-config"), "--cflags", "--libs", "ranker"]
    flags = native.run(*command, env={"PKG_CONFIG_PATH": packed}, ok=True)
    source = (EXAMPLE / "main.c").read_text()
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror"]
    return native.build(packed.parent / "app", source, *strict, *shlex.split(flags.stdout))


def use(packed, code):
    return packing.use(packed, INPUTS + textwrap.dedent(code)).splitlines()


def test_it_says_what_the_model_takes_and_that_it_gave_torchs_bits(made):
    assert "input   words: int64[n0, n1]\n" in made[1]
    assert "output  scores: float32[n0, 3]\n" in made[1]
    assert "where   n1 is from 1 to 64\n" in made[1]
    assert "matches torch's compiled model bit for bit, and eager mode within" in made[1]


def test_the_folder_has_its_licences_and_exports_only_the_interface(packed):
    listed = {file["path"] for file in json.loads((packed / "manifest.json").read_text())["files"]}
    assert {"ranker.h", "dlpack.h", "ranker.py", "licenses/NOTICE"} <= listed
    notice = (packed / "licenses/NOTICE").read_text()
    assert "libranker.so" in notice
    assert "DLPack" in notice
    for folder in (native.TORCH, Path(torchlink.__file__).parent, packed.parent):
        assert not any(bytes(folder) in path.read_bytes() for path in packed.glob("*.*"))
    symbols = native.run("nm", "-Dj", "--defined-only", packed / "libranker.so", ok=True).stdout
    functions = "error input input_count output output_count run set_threads"
    assert symbols.split() == [f"ranker_{name}" for name in functions.split()]
    assert native.codes(packed / "libranker.so") == []


@pytest.mark.parametrize("order", ["import torch, ranker", "import ranker; ranker.run(*one)"])
def test_beside_torch_it_agrees_with_eager_mode_on_unseen_shapes(packed, order):
    code = f"""
        one = np.ones((1, 4), "float32"), np.ones((1, 1), "int64")
        {order}
        import torch
        eager = torch.export.load({str(packed.parent / "ranker.pt2")!r}).module()
        torch.set_num_threads(3)
        for batch, length, threads in (1, 1, 1), (33, 64, 2), (300, 7, 5), (12, 2, 1), (1, 1, 0):
            arrays = torch.rand(batch, 4).numpy(), torch.randint(100, (batch, length)).numpy()
            ranker.set_threads(threads)
            ours, theirs = ranker.run(*arrays), eager(*map(torch.from_numpy, arrays))
            assert list(ours) == list(theirs)
            for name in ours:
                np.testing.assert_allclose(ours[name], theirs[name].detach(), atol=1e-6)
        print(torch.get_num_threads())
    """
    assert packing.use(packed, code, env={"PYTHONWARNINGS": "ignore"}) == "3\n"


def test_c_gives_what_python_does(c_program, scores):
    assert scores.startswith("scores 0.")
    assert native.run("env", "-i", c_program, ok=True).stdout == scores


def test_cmake_finds_it(packed, scores, tmp_path):
    cmake = native.tool("cmake")
    native.run(cmake, "-S", EXAMPLE, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={packed}", ok=True)
    native.run(cmake, "--build", tmp_path, ok=True)
    assert native.run(tmp_path / "app", ok=True).stdout == scores


def test_rust_gives_the_same(packed, scores, tmp_path):
    link = ["-L", packed, "-C", f"link-arg=-Wl,-rpath,{packed}"]
    native.run(native.tool("rustc"), EXAMPLE / "main.rs", *link, "-o", tmp_path / "app", ok=True)
    assert native.run(tmp_path / "app", ok=True).stdout == scores


def test_it_runs_on_the_oldest_cpu_of_its_level(c_program, scores):
    qemu = native.tool("qemu-x86_64")
    assert native.run(qemu, "-cpu", "Haswell", c_program, ok=True).stdout == scores


@pytest.mark.parametrize("cpu", ["qemu64", "Nehalem", "IvyBridge"])
def test_an_older_cpu_gets_an_error_that_the_host_prints(c_program, cpu):
    result = native.run(native.tool("qemu-x86_64"), "-cpu", cpu, c_program)
    assert result.returncode == 1
    assert result.stderr.endswith("error: this model needs a CPU of level x86-64-v3 or newer\n")


def test_wrong_inputs_are_refused(packed):
    code = """
        features, words = inputs(2, 3)
        print(error_of(features))
        print(error_of(features, words, words=words))
        print(error_of(features.astype("float64"), words))
        print(error_of(features.astype(">f4"), words))
        print(error_of(features[0], words))
        print(error_of(features[:, :3], words))
        print(error_of(features, words[:1]))
        print(error_of(*inputs(2, 65)))
        print(error_of(*inputs(0, 3)))
        print(error_of(words=words, features=features))
    """
    features = "ValueError: input `features` is {}, but must be float32[n0, 4]".format
    words = "ValueError: input `words` is int64[{}], but must be int64[n0, n1], where ".format
    assert use(packed, code) == [
        *["ValueError: the model takes these inputs, each once: features, words"] * 2,
        features("float64[2, 4]"),
        features("of type >f4"),
        features("float32[4]"),
        features("float32[2, 3]"),
        words("1, 3") + "n0 is 2 as in `features`",
        words("2, 65") + "n1 is from 1 to 64",
        features("float32[0, 4]") + ", where n0 is at least 1",
        "None",
    ]


def test_an_error_in_a_parallel_kernel_leaves_the_host_and_the_model_working(packed):
    code = """
        features, words = inputs(64, 8)
        expected = ranker.run(features, words)["scores"]
        for threads in 1, 2, 7:
            ranker.set_threads(threads)
            for rows in [0], [63], [31, 32], slice(None):
                wrong = words.copy()
                wrong[rows, 3] = 100
                print(error_of(features, wrong))
            np.testing.assert_allclose(ranker.run(features, words)["scores"], expected, atol=1e-6)
    """
    lines = use(packed, code)
    assert len(lines) == 12
    assert all(line.startswith("RuntimeError: ") and "0 <= index < 100" in line for line in lines)


def test_threads_share_it_and_a_forked_child_can_use_it(packed):
    code = """
        import os
        from concurrent.futures import ThreadPoolExecutor
        jobs = [inputs(1 + 37 * n % 400, 1 + n % 9) for n in range(100)]
        def run(job):
            return ranker.run(*job)["scores"]
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(run, jobs))
        print(all((ours == run(job)).all() for ours, job in zip(together, jobs)), flush=True)
        if not os.fork():
            os._exit(not np.allclose(run(jobs[5]), together[5], atol=1e-6))
        print(os.wait()[1])
    """
    assert use(packed, code) == ["True", "0"]


def test_outputs_are_the_callers_and_are_freed(packed):
    code = """
        import resource
        ranker.set_threads(1)
        job = inputs(3000, 2)
        kept = ranker.run(*job)["scores"]
        copy = kept.copy()
        def peak_after(runs):
            for _ in range(runs):
                ranker.run(*job)["scores"][:] = 0
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(-peak_after(5) + peak_after(80) < 1500, (kept == copy).all(), "torch" in sys.modules)
    """
    assert use(packed, code) == ["True True False"]


def test_two_packed_models_load_together(packed, tmp_path):
    shutil.copytree(packed, tmp_path / "other")
    code = f"""
        import os, runpy, signal
        other = runpy.run_path({str(tmp_path / "other/ranker.py")!r})
        job = inputs(3, 3)
        first = other["run"](*job)["scores"]
        if not os.fork():
            signal.alarm(30)
            os._exit(not np.allclose(ranker.run(*job)["scores"], first))
        print(os.wait()[1], (first == ranker.run(*job)["scores"]).all())
        print(len({{line.split()[-1] for line in open("/proc/self/maps") if "libranker" in line}}))
    """
    assert use(packed, code) == ["0 True", "2"]


def test_the_c_interface_describes_refuses_and_follows_strides(packed, tmp_path):
    source = r"""
    #include <stdio.h>
    #include "ranker.h"
    static DLManagedTensor* out[2];
    static void show(int status) { printf("%d %d %s\n", status, !out[0], ranker_error()); }
    static float score(DLTensor* in) {
      return ranker_run(in, 2, out, 2) ? -1 : ((float*)out[0]->dl_tensor.data)[4];
    }
    int main(void) {
      const ranker_tensor_info* info = ranker_input(0);
      printf("%zu %zu %s %s %d %ld %ld %d\n", ranker_input_count(), ranker_output_count(),
             info->name, info->description, info->dtype.bits, info->shape[0], info->shape[1],
             !ranker_output(2));
      float rows[] = {1, 2, 3, 4, 5, 6, 7, 8}, columns[] = {0, 5, 1, 6, 2, 7, 3, 8, 4};
      int64_t words[] = {1, 2}, shape[] = {2, 4}, one[] = {2, 1}, strides[] = {-1, 2};
      DLTensor in[] = {{rows, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0},
                       {words, {kDLCPU, 0}, 2, {kDLInt, 64, 1}, one, NULL, 0}};
      const float compact = score(in);
      in[0].data = columns, in[0].strides = strides, in[0].byte_offset = 8;
      printf("%d\n", compact > 0 && compact == score(in));
      show(ranker_run(in, 1, out, 2));
      show(ranker_run(in, 2, out, 1));
      show(ranker_run(NULL, 2, out, 2));
      show(ranker_set_threads(-1));
      shape[0] = one[0] = (int64_t)1 << 50;
      printf("%d\n", ranker_run(in, 2, out, 2));
      in[1].data = NULL;
      show(ranker_run(in, 2, out, 2));
      in[0].device.device_type = kDLCUDA;
      show(ranker_run(in, 2, out, 2));
    }"""
    flags = [f"-I{packed}", packed / "libranker.so", f"-Wl,-rpath,{packed}"]
    assert native.run(
        native.build(tmp_path / "app", source, *flags), ok=True
    ).stdout.splitlines() == [
        "2 2 features float32[n0, 4] 32 -1 4 1",
        "1",
        "1 1 the model has 2 inputs, not 1",
        "1 1 the model has 2 outputs, not 1",
        "1 1 the array of inputs is NULL",
        "1 1 the number of threads must be from 0 to 1024",
        "3",
        "1 1 input `words` has no data",
        "1 1 input `features` is not on the CPU",
    ]


def test_what_cannot_be_packed_gets_a_reason_and_no_folder(packed, tmp_path):
    packing.with_torch(
        tmp_path,
        """
        torch.jit.trace(nn.ReLU(), torch.ones(1)).save("script.pt")
        @torch.library.custom_op("mine::twice", mutates_args=())
        def twice(x: torch.Tensor) -> torch.Tensor:
            return 2 * x
        twice.register_fake(torch.empty_like)
        export("custom", lambda self, x: twice(x), torch.ones(2))
        """,
    )
    model = packed.parent / "ranker.pt2"
    (tmp_path / "cut.pt2").write_bytes(model.read_bytes()[:5000])
    for arguments, reason in {
        ("script.pt",): "is not a `.pt2` archive; save it with `torch.export.save`",
        ("custom.pt2",): "calls `mine::twice`, which libtorch does not have",
        ("cut.pt2",): "cut.pt2: ",
        (model, "--name", "3d"): "the name `3d` cannot begin the name of a C function",
        (model, "--name", "json"): "the name `json` is taken by Python",
    }.items():
        assert reason in native.refusal("pack", *arguments, "-o", "out", cwd=tmp_path)
        assert not (tmp_path / "out").exists()
