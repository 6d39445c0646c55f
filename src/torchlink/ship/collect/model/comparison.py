"""Whether a packed model's results are torch's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from torchlink.base.errors import FileError
from torchlink.ship.collect.model.plan import ModelPlan
from torchlink.ship.collect.model.reference import Array

_TOLERANCES = {"bfloat16": 5e-2, "float16": 1e-2, "float32": 1e-3, "complex64": 1e-3}
"""As a share of an output's largest value. The coarsest type that the model uses decides."""
_FINEST = 1e-7
_SMALLEST_SCALE = 1e-3
"""An output that is all near zero, such as a difference, holds only rounding errors."""


class Agreement(NamedTuple):
    """How close the library came, over all the samples."""

    is_identical: bool
    """To torch's run of the compiled model, bit for bit."""
    from_compiled: float
    from_eager: float | None
    """The largest difference, as a share of the output's largest value."""


def numpy_name(dtype: str) -> str:
    """The type in which numpy holds a tensor of torch's type."""
    return "float32" if dtype == "bfloat16" else dtype


def compare(plan: ModelPlan, files: Sequence[str]) -> Agreement:
    """`files` hold the library's outputs for each sample. A difference too large is an error."""
    path, outputs = plan.model.path, [tensor for tensor in plan.signature.outputs if tensor]
    used = (t for name, t in _TOLERANCES.items() if f"dtype_{name}" in plan.code.wrapper)
    tolerance = max(used, default=_FINEST)
    is_identical, from_compiled, from_eager = True, 0.0, []
    for sample, file in zip(plan.reference.samples, files, strict=True):
        with np.load(file) as stored:
            ours = [stored[name] for name in stored.files]
        for number, (tensor, array) in enumerate(zip(outputs, ours, strict=True)):
            compiled = _read([*filter(None, sample.compiled)][number])
            is_same = (array.shape, array.tobytes()) == (compiled.shape, compiled.tobytes())
            distance = 0.0 if is_same else _distance(array, compiled)
            if not is_same and (plan.options.blas != "onednn" or distance > tolerance):
                reason = f"its library gave another `{tensor.name}` than torch, by {distance:.1g}"
                raise FileError(path, f"{reason}; {_RANDOM}")
            is_identical, from_compiled = is_identical and is_same, max(from_compiled, distance)
            if sample.eager:
                from_eager.append(_distance(array, _read([*filter(None, sample.eager)][number])))
                if from_eager[-1] > tolerance:
                    reason = f"compiling changed `{tensor.name}` by {from_eager[-1]:.1g}"
                    raise FileError(path, f"{reason}, and {tolerance:g} is allowed; {_RANDOM}")
    return Agreement(is_identical, from_compiled, max(from_eager, default=None))


_RANDOM = "if the model draws random numbers, as dropout does, export it after `model.eval()`"


def _read(array: Array) -> Any:
    return np.fromfile(array.file, numpy_name(array.dtype)).reshape(array.shape)


def _distance(ours: Any, theirs: Any) -> float:
    """Integers must be equal, and so must all that is not finite."""
    if ours.shape != theirs.shape:
        return np.inf
    is_measured = np.isfinite(theirs) & np.isfinite(ours) & (ours.dtype.kind in "fc")
    if not np.array_equal(ours[~is_measured], theirs[~is_measured], equal_nan=True):
        return np.inf
    if not is_measured.any():
        return 0.0
    wide = np.promote_types(ours.dtype, np.float32)
    ours, theirs = (array[is_measured].astype(wide) for array in (ours, theirs))
    return float(np.abs(ours - theirs).max() / max(np.abs(theirs).max(), _SMALLEST_SCALE))
