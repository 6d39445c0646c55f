"""What a cause's module is written with."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from torchlink.diagnose.diagnosis import Cause, Cure, Diagnosis, Text, deciding, exact_edit
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.evidence.missing import Symbols
from torchlink.logs.facts import Symptom

__all__ = [
    "Answer",
    "Cause",
    "Context",
    "Cure",
    "Diagnosis",
    "Symbols",
    "Symptom",
    "Text",
    "deciding",
    "exact_edit",
    "reads",
]

Answer = Diagnosis | str | None
"""A cause; or a remark on an error that has none of the causes; or nothing to say."""
_Judge = TypeVar("_Judge", bound=Callable[[Context, Symptom], Answer])


class Message(NamedTuple):
    """One kind of message in a log. Kinds with the same first word never share a place in it."""

    kind: str
    judge: Callable[[Context, Symptom], Answer]
    wordings: Sequence[str]
    excerpts: Sequence[str] = ()


def reads(kind: str, *wordings: str, excerpts: Sequence[str] = ()) -> Callable[[_Judge], _Judge]:
    """Make a function the judge of the messages that fit these wordings; see `logs/pattern.py`.

    The wording that tells most comes first. `excerpts` are for pieces and paraphrases of the
    message, which count only in a short text that holds no whole one.
    """

    def decorate(judge: _Judge) -> _Judge:
        vars(judge).setdefault("messages", []).insert(0, Message(kind, judge, wordings, excerpts))
        return judge

    return decorate
