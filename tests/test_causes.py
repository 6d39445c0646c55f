"""Every cause has examples that yield it, and every wording has an example that it matches.

`tests/causes/CODE` holds the examples of one cause:

- `NAME.log` holds logs, with a line `----` between them. Those in `excerpts.log` are titles and
  retellings, which count only in a short text.
- `NAME.py` builds a fault that shows in files. Its `build(folder)` returns the file to check.
- `NAME.txt` is the snapshot of either.

The errors in `tests/causes/no-cause` get a note and no finding.
"""

import runpy
from pathlib import Path

import pytest

from tests.support.snapshots import capture
from tests.support.snapshots.plugin import compare_with_file
from tools import causes_page
from torchlink import check, explain
from torchlink.diagnose import catalogue
from torchlink.diagnose.explain import messages
from torchlink.logs.clean import clean
from torchlink.logs.pattern import matches

EXAMPLES = Path(__file__).parent / "causes"
LOG_FILES = sorted(EXAMPLES.glob("*/*.log"))
FAULTS = sorted(EXAMPLES.glob("*/*.py"))
NO_CAUSE = "no-cause"


def wordings(of_excerpts):
    """Every wording of whole messages, or of excerpts."""
    table = messages.wordings().excerpts if of_excerpts else messages.wordings().whole
    return [wording for of_one_kind in table.values() for wording in of_one_kind]


def logs(path):
    return path.read_text(encoding="utf-8").split("----\n")


def name(path):
    return f"{path.parent.name}/{path.stem}"


def codes(report):
    return [finding.code for finding in report.findings]


def test_the_page_has_every_cause():
    assert all(f"### `{code}`" in causes_page.page() for code in catalogue.codes())


def test_a_cause_is_named_after_its_module_and_has_a_rank_of_its_own():
    manual = catalogue.manual()
    assert sorted(manual) == sorted(catalogue.codes())
    assert len({cause.rank for cause in manual.values()}) == len(manual)


def test_every_cause_has_examples():
    assert {path.parent.name for path in LOG_FILES + FAULTS} == {*catalogue.codes(), NO_CAUSE}


@pytest.mark.parametrize("path", LOG_FILES, ids=name)
def test_each_log_yields_its_cause(path, request):
    entries = []
    for log in logs(path):
        report = explain(log)
        if path.parent.name == NO_CAUSE:
            assert (codes(report), bool(report.notes)) == ([], True), log
        else:
            assert codes(report) == [path.parent.name], log
        entries.append(f"## {log.splitlines()[0].strip()}\n{capture.seen[-1][0]}\n")
        if path.stem == "excerpts":
            assert codes(explain(f"{log}\nBuild succeeded.")) == [], f"a whole message: {log}"
    compare_with_file("\n".join(entries), path.with_suffix(".txt"), request.config)


@pytest.mark.parametrize("path", FAULTS, ids=name)
def test_each_fault_yields_its_cause(path, request, tmp_path):
    assert codes(check(runpy.run_path(path)["build"](tmp_path))) == [path.parent.name]
    snapshot = path.with_suffix(".txt")
    compare_with_file(f"{capture.seen[-1][0]}\n", snapshot, request.config, of_real_files=True)


@pytest.mark.parametrize("of_excerpts", [False, True], ids=["messages", "excerpts"])
def test_every_wording_has_an_example(of_excerpts):
    files = [path for path in LOG_FILES if (path.stem == "excerpts") == of_excerpts]
    examples = [log for path in files for log in logs(path)]
    examples += [clean(log, lambda end, start: False)[0] for log in examples if not log.isascii()]
    unmatched = [
        wording
        for wording in wordings(of_excerpts)
        if not any(any(matches(wording, log)) for log in examples)
    ]
    assert unmatched == []
