"""How two runs of `op_db.py` differ, as JSON. A script: `differences.py SAMPLES EXPECTED GOT`.

Each sample gets one verdict:

identical           every bit is the same
same error          both refuse the sample in the same words
within tolerance    as torch's own tests judge that operator
rounding            past that tolerance, but about as near to a float64 result as the wheel is
refused             it needs LAPACK or a Fourier transform, which `--blas onednn` lacks
removed             it needs what `--slim` has removed, and torchlink's error says so
wrong               anything else
"""

import collections
import filecmp
import json
import os
import re
import sys
import warnings
from pathlib import Path

import torch
from op_db import from_torch, load, operators, outcome  # noqa: F401 (stored samples name the first)
from torch.testing._comparison import default_tolerances
from torch.utils import _pytree as pytree

ROUNDING_FACTOR = 4
"""How much further from float64 than the wheel a result may be: each error is partly luck."""


def same_bits(a, b):
    if isinstance(a, str) or isinstance(b, str):
        return isinstance(a, str) and isinstance(b, str) and a == b
    bits = (tensor.reshape(-1).view(torch.uint8) for tensor in (a, b))
    return (a.dtype, a.shape) == (b.dtype, b.shape) and (not a.numel() or torch.equal(*bits))


def complaint(got, expected, limits):
    """Why one result is not within tolerance, if it is not. Integers may give floats."""
    if isinstance(got, str) or isinstance(expected, str):
        return f"{got} in place of {expected}"
    relative, absolute = map(max, limits, default_tolerances(expected.dtype))
    try:
        torch.testing.assert_close(got, expected, rtol=relative, atol=absolute, equal_nan=True)
    except AssertionError as error:
        return " ".join(str(error).split())
    return None


def in_double_precision(case, sample):
    def widened(tensor):
        wide = {torch.float32: torch.float64, torch.complex64: torch.complex128}.get(tensor.dtype)
        return tensor.detach().to(wide).requires_grad_(tensor.requires_grad) if wide else tensor

    arguments, options = pytree.tree_map_only(torch.Tensor, widened, sample)
    return outcome(operators()[case.split()[0]], arguments, options, torch.float32)


def is_rounding(got, expected, exact):
    if isinstance(got, str) or (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return False
    ours, wheels = ((result - exact).abs().max() for result in (got, expected))
    is_same_sum = wheels <= 1e-3 * exact.abs().max()
    return bool(is_same_sum and ours <= ROUNDING_FACTOR * wheels)


def verdict(case, sample, limits, expected, got):
    """Its name, and the particulars of a bad one."""
    if isinstance(got, str) and "`--blas onednn` lacks" in got:
        return "refused", None
    if isinstance(got, str) and (removed := re.search(r"torchlink: `(\S+)` was removed", got)):
        return "removed", removed[1]
    if isinstance(expected, str) and got == expected:
        return "same error", got
    if isinstance(expected, str) or isinstance(got, str) or len(got) != len(expected):
        return "wrong", f"{str(got)[:200]} in place of {str(expected)[:200]}"
    unequal = [at for at in range(len(got)) if not same_bits(got[at], expected[at])]
    far = {at: words for at in unequal if (words := complaint(got[at], expected[at], limits))}
    if not far:
        return "within tolerance" if unequal else "identical", None
    exact = in_double_precision(case, sample)
    rounding = isinstance(exact, list) and all(
        is_rounding(got[n], expected[n], exact[n]) for n in far
    )
    return "rounding" if rounding else "wrong", next(iter(far.values()))


def verdicts(case, samples, expected, got):
    if not expected.stat().st_size:
        return [("the wheel crashes", None)]
    if not got.stat().st_size:
        return [("wrong", "the process died")]
    if filecmp.cmp(expected, got, shallow=False):  # the usual case, and much quicker
        return [("same error", r) if isinstance(r, str) else ("identical", None) for r in load(got)]
    stored = load(samples)
    rows = zip(stored["samples"], load(expected), load(got), strict=True)
    return [verdict(case, sample, stored["tolerance"], *pair) for sample, *pair in rows]


def main(*folders):
    counts, cases = collections.Counter(), collections.defaultdict(dict)
    for case in sorted(os.listdir(folders[0])):
        paths = (Path(folder, case) for folder in folders)
        for number, (name, detail) in enumerate(verdicts(case, *paths)):
            counts[name] += 1
            if name != "identical":
                cases[name].setdefault(case, f"sample {number}: {detail}")
    print(json.dumps({"counts": counts, "cases": cases}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
