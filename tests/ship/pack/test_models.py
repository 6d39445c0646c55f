"""Unusual models, each compiled and packed by the real torch."""

import pytest

import torchlink
from tests.support import downloads, mkl, native, packing

pytestmark = pytest.mark.big


def packed(folder, code, *options):
    packing.with_torch(folder, code)
    return packing.pack(folder / "net.pt2", folder / "out", *options).stdout


def test_a_compiled_model_with_a_layout_and_derived_sizes(tmp_path):
    printed = packed(
        tmp_path,
        """
        def forward(self, image, rows):
            return [self.conv(image).relu(), rows.t() * 2]
        image = torch.rand(2, 8, 6, 6).to(memory_format=torch.channels_last)
        n = Dim("n", max=9)
        shapes = {0: n}, {0: 2 * n + 1}
        program = export("exported", forward, image, torch.rand(5, 3), shapes=shapes, conv=nn.Conv2d(8, 4, 3))
        compile("net", program, **{"cpp.simdlen": 256})
        image, rows = torch.rand(3, 8, 6, 6), torch.rand(7, 3)
        import numpy
        numpy.savez("case", image, rows, *(x.detach() for x in program.module()(image, rows)))
        """,  # noqa: E501
    )
    assert "input   input1: float32[2*n0+1, 3]" in printed
    code = """
        import net
        image, rows, *expected = np.load("case.npz").values()
        for ours, theirs in zip(net.run(image, rows), expected, strict=True):
            assert ours.flags.c_contiguous
            np.testing.assert_allclose(ours, theirs, atol=1e-6)
        try:
            net.run(image, rows[:5])
        except ValueError as error:
            print(error)
    """
    assert "where n0 is 3 as in `input0`" in packing.use(tmp_path / "out", code, cwd=tmp_path)
    refusal = native.refusal(
        "pack", tmp_path / "net.pt2", "-o", tmp_path / "old", "--cpu=x86-64-v2", "--blas=onednn"
    )
    assert "was compiled for AVX2" in refusal


def test_state_odd_outputs_and_bfloat16_for_any_cpu(tmp_path, monkeypatch):
    packing.with_torch(
        tmp_path,
        """
        def forward(self, x, flag):
            self.total.add_(x.float().sum())
            return x * 2, None, {"total": self.total + 0, "table": self.table[1:]}, x.nonzero(), ~flag
        example = torch.ones(3, dtype=torch.bfloat16), torch.tensor(True)
        export("a net", forward, *example, total=torch.zeros(()), table=torch.arange(100.0))
        """,  # noqa: E501
    )
    monkeypatch.setenv("MKLROOT", str(mkl.mklroot()))
    made = torchlink.pack(
        tmp_path / "a net.pt2", tmp_path / "out", torch=native.TORCH, cpu="x86-64"
    )
    assert (made.name, made.is_identical) == ("a_net", True)
    code = """
        import a_net
        for x in [0, 1.5, 1.001], [0, 0, 0]:
            twice, none, state, places, flag = a_net.run(np.float32(x), False)
            state["table"][:] += 1
            print(twice, none, state["total"], state["table"][0], places.shape, flag)
    """
    expected = "[0. 3. 2.] None 2.5 2.0 (2, 1) True\n[0. 0. 0.] None 2.5 2.0 (0, 1) True\n"
    assert packing.use(tmp_path / "out", code) == expected


def test_a_division_that_would_trap_is_an_error_of_its_own_caller(tmp_path):
    code = """
        def forward(self, a, b):
            return a // b, a % b, torch.div(a, b, rounding_mode="trunc"), torch.fmod(a, b)
        ones, n = torch.ones(9, dtype=torch.int64), Dim("n")
        export("net", forward, ones, ones + 1, shapes=[{0: n}, {0: n}])
    """
    packed(tmp_path, code, "--blas=onednn")
    code = """
        import net
        from concurrent.futures import ThreadPoolExecutor
        def works(pair):
            try:
                return net.run(*(np.full(20001, number) for number in pair))[0][-1] == 3
            except RuntimeError:
                return False
        print(works((-2**63, -1)))
        with ThreadPoolExecutor(2) as pool:
            print(list(pool.map(works, [(7, 2), (7, 0)] * 100)) == [True, False] * 100)
    """
    assert packing.use(tmp_path / "out", code) == "False\nTrue\n"


def test_a_size_of_one_is_allowed_only_where_it_is_right(tmp_path):
    code = """
        def forward(self, x, y, z):
            centred = x - x.mean(0) if x.shape[0] > 1 else x
            return centred, self.linear(y).squeeze(), z + 1, None, y.shape[0]
        shapes = {0: Dim.DYNAMIC}, {0: Dim("b")}, {0: Dim("c")}
        example = torch.rand(3), torch.rand(5, 4), torch.rand(6)
        export("net", forward, *example, shapes=shapes, linear=nn.Linear(4, 1))
    """
    printed = packed(tmp_path, code, "--blas=onednn")
    assert "n0 is at least 2\nwhere   n1 is at least 2\nwhere   n2 is at least 1\n" in printed
    assert "to allow 1, export with a named size" in printed
    code = "import net; print(net.run(*(np.ones(s, 'f') for s in (2, (7, 4), 1)))[2:])"
    assert packing.use(tmp_path / "out", code) == "(array([2.], dtype=float32), None, array(7))\n"


def test_a_result_of_a_class_whose_package_is_absent(tmp_path):
    (tmp_path / "maker.py").write_text(
        "import dataclasses, torch\n"
        "@dataclasses.dataclass\n"
        "class Result: value: object\n"
        "torch.export.register_dataclass(Result, serialized_type_name='maker.Result')"
    )
    code = f"""
        import sys; sys.path.append({str(tmp_path)!r})
        from maker import Result
        export("net", lambda self, x: Result(x + 1), torch.rand(3))
    """
    packing.with_torch(tmp_path, code)
    arguments = ("pack", tmp_path / "net.pt2", "-o", tmp_path / "out", "--blas=onednn")
    assert "uses a class of `maker`" in native.refusal(*arguments)
    native.torchlink(*arguments, env={"PYTHONPATH": tmp_path}, ok=True)


def test_a_guard_is_checked(tmp_path):
    code = """
        def forward(self, x):
            return x.reshape(-1, 4).sum(1) if x.shape[0] % 4 == 0 and x.shape[0] % 3 else x
        export("net", forward, torch.rand(8), shapes=[{0: Dim.AUTO}])
    """
    packed(tmp_path, code, "--blas=onednn")
    code = """
        import net
        for size in 16, 12, 10:
            try:
                print(net.run(np.ones(size, "float32")))
            except ValueError:
                print("refused")
    """
    assert packing.use(tmp_path / "out", code) == "[4. 4. 4. 4.]\nrefused\nrefused\n"


def test_weights_of_over_2_gb_are_mapped_and_not_read(tmp_path):
    code = """
        table = nn.Embedding(2_200_000, 256, _weight=torch.zeros(2_200_000, 256))
        table.weight.data[-1] = 7
        export("net", lambda self, ids: self.table(ids), torch.tensor([0, 2_199_999]), table=table)
    """
    assert "2,252.8 MB of weights" in packed(tmp_path, code, "--blas=onednn")
    code = """
        import net
        print(net.run(np.array([2_199_999, 5]))[:, -1])
        peak = next(line for line in open("/proc/self/status") if "VmHWM" in line)
        print(int(peak.split()[1]) < 200_000)
    """
    assert packing.use(tmp_path / "out", code) == "[7. 0.]\nTrue\n"


def test_the_torch_of_another_environment_and_beside_this_one(tmp_path):
    other = downloads.environment("cuda")
    code = """
        layers = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 8))
        export("net", lambda self, x: self.layers(x), torch.rand(5, 32), shapes=[{0: Dim("n")}], layers=layers)
    """  # noqa: E501
    packing.with_torch(tmp_path, code, executable=other / "bin/python")
    packing.pack(tmp_path / "net.pt2", tmp_path / "out", "--torch", other, "--blas=onednn")
    code = "import torch, net; print(net.run(torch.ones(3, 32)).shape, torch.ones(2).sum())"
    assert packing.use(tmp_path / "out", code) == "(3, 8) tensor(2.)\n"


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        ("x + torch.rand_like(x)", "if the model draws random numbers"),
        ("x.add_(1) * 2", "changes `x` in place"),
    ],
)
def test_a_model_whose_results_could_not_be_trusted(tmp_path, forward, reason):
    packing.with_torch(tmp_path, f'export("net", lambda self, x: {forward}, torch.rand(9))')
    result = packing.pack(tmp_path / "net.pt2", tmp_path / "out", "--blas=onednn", ok=False)
    assert reason in native.error_message(result)
    assert not (tmp_path / "out").exists()
