"""The short cuts for a long log find what a plain search finds."""

from pathlib import Path

from torchlink.diagnose.explain.messages import wordings
from torchlink.logs import phrases
from torchlink.logs.read import read_log

CAUSES = Path(__file__).parents[1] / "causes"


def test_every_example_reads_the_same_as_a_long_log_would(monkeypatch):
    files = sorted(CAUSES.glob("*/*.log"))
    examples = [log for file in files for log in file.read_text("utf-8").split("\n----\n")[:1]]
    assert len(examples) > 50

    def read_all():
        return [read_log([log], wordings())._replace(levels=None) for log in examples]

    plainly = read_all()
    monkeypatch.setattr(phrases, "_SHORT", 0)
    assert read_all() == plainly


def test_alternatives_are_split_only_outside_brackets():
    padding = "x" * 30_000
    signs = r"a(?:b|c)d|[|]e\|f|\bg+h?\b"
    for text, expected in {"acd": True, "|e|f": True, "gg": True, "ab cd e f": False}.items():
        assert phrases.shows(signs, f"{padding} {text} {padding}") is expected
