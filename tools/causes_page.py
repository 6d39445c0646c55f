"""Write docs/reference/causes.md from the manual entries that `torchlink explain CODE` prints."""

from pathlib import Path

from torchlink.diagnose.catalogue import manual

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "causes.md"
_GROUPS = ("Symbols", "Libraries", "CUDA", "Operators", "Compiling")
_HEAD = """\
<!-- Generated from src/torchlink/diagnose/causes/ by `make docs`. -->
# Causes

The codes are stable. `torchlink explain CODE` prints an entry, and `--ignore CODE` leaves a cause
out of `check`.

Some errors look like these and get no cause: wrong shapes or devices, running out of memory
(Windows error 1455 is one), a file that is not a model, and an operator that has no kernel for a
backend which is loaded."""


def page() -> str:
    """The page's text."""
    parts = [_HEAD]
    for group in _GROUPS:
        parts.append(f"## {group}")
        for cause in (cause for cause in manual().values() if cause.group == group):
            cures = "\n".join(f"- {cure}" for cure in cause.cures)
            parts += [f"### `{cause.code}`", f"*{cause.summary}*", cause.why, cures]
    return "\n\n".join(parts) + "\n"
