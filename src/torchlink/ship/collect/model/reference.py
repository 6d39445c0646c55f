"""Having the user's torch compile a model and run it, which gives the results to match."""

import json
import os
import re
import signal
from pathlib import Path
from typing import Any, NamedTuple

from torchlink.base import command
from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.log import debug
from torchlink.libtorch.installs.install import Install

THREADS = 2
"""The last bits of a sum depend on the number of threads, so both sides use the same."""
_SCRIPT = str(Path(__file__).with_name("with_torch.py"))
_VECTOR_BITS = {"x86-64-v3": 256, "x86-64-v4": 512}
_SETTINGS = {
    "freezing": True,
    # The number of threads is chosen when the model runs; loops are split up as if for 8.
    "cpp.dynamic_threads": True,
    "cpp.threads": 8,
    # These three only save time: the library that torch builds is run once or twice.
    "cpp.vec_isa_ok": True,
    "aot_inductor.compile_wrapper_opt_level": "O0",
    "aot_inductor.precompile_headers": False,
}


class Array(NamedTuple):
    """A tensor in a file, row-major."""

    file: str
    dtype: str
    shape: tuple[int, ...]


class Sample(NamedTuple):
    """One run."""

    inputs: tuple[Array, ...]
    compiled: tuple[Array | None, ...]
    """What the compiled model returned in torch."""
    eager: tuple[Array | None, ...] | None
    """What the exported program returned, if there is one."""


class Reference:
    """The user's torch, at work in one folder."""

    def __init__(self, torch: Install, environment: Environment, folder: str) -> None:
        if not (torch.importable and torch.python and torch.python.executable):
            reason = "has no Python that could compile a model"
            raise FileError(torch.root, f"{reason}; name an environment with `--torch`")
        if re.search(r"\s", folder):
            reason = "torch cannot compile in a temporary folder whose path has a space"
            raise TorchlinkError(f"{reason}; run: export TMPDIR=/tmp")
        self._python, self.folder = torch.python.executable, folder
        self.environment = environment.with_variables(
            OMP_NUM_THREADS=str(THREADS),
            MKL_NUM_THREADS=str(THREADS),
            AOTI_RUNTIME_CHECK_INPUTS="0",
        )
        self.compiled = os.path.join(folder, "compiled.pt2")
        self.samples: list[Sample] = []

    def compile_and_run(self, model: str, level: str) -> dict[str, Any]:
        """Write `compiled`. Returns what the exported program says of its inputs and outputs."""
        return self._ask(model, settings=_SETTINGS | {"cpp.simdlen": _VECTOR_BITS.get(level, 1)})

    def run(self, model: str, inputs: list[dict[str, object]]) -> None:
        """Run a compiled model on made-up inputs, each of a `dtype`, a `shape` and an `order`."""
        self._ask(model, inputs=inputs)

    def _ask(self, model: str, **request: object) -> dict[str, Any]:
        os.makedirs(self.folder, exist_ok=True)
        text = json.dumps({"model": os.path.abspath(model), **request})
        Path(self.folder, "request.json").write_text(text, encoding="utf-8")
        # torch would leave a copy of the weights in its cache, and in the temporary folder.
        environment = self.environment.with_variables(
            TORCHINDUCTOR_CACHE_DIR=os.path.join(self.folder, "cache"), TMPDIR=self.folder
        )
        # Run as a script, it would have this package's own modules first on its path.
        code = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
        result = command.run([self._python, "-c", code, _SCRIPT], environment, cwd=self.folder)
        for line in (lines := result.stderr.decode(errors="replace").strip().splitlines()):
            debug("torch said: %s", line)
        if result.returncode:
            raise FileError(model, f"torch {ending(result.returncode, lines)}")
        answer: dict[str, Any] = json.loads(Path(self.folder, "answer.json").read_bytes())
        if "refusal" in answer:
            raise FileError(model, answer["refusal"])
        self.samples = [self._sample(**each) for each in answer["samples"]]
        return answer

    def _sample(self, inputs: Any, compiled: Any, eager: Any) -> Sample:
        def arrays(found: Any) -> tuple[Any, ...]:
            return tuple(
                each
                and Array(os.path.join(self.folder, each["file"]), each["dtype"], (*each["shape"],))
                for each in found
            )

        return Sample(arrays(inputs), arrays(compiled), eager and arrays(eager))


def ending(status: int, lines: list[str]) -> str:
    """How a process ended, as a clause that follows its name."""
    if status < 0:
        return f"was ended by a signal while it ran the model: {signal.strsignal(-status)}"
    return f"failed: {lines[-1][:400] if lines else f'status {status}'}"
