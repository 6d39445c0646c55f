"""`--slim`: leaving out packages' test suites and type stubs."""

from collections import defaultdict

from torchlink.ship.collect.environment.packages import Packages
from torchlink.ship.pipeline import Pass
from torchlink.ship.plan import Entry, Reason


def _apply(plan: Packages) -> None:
    if plan.options.slim:
        _remove_tests(plan)
        _remove_type_stubs(plan)


def _remove_tests(plan: Packages) -> None:
    """A package's folder `tests` goes whole, with its data, unless a run opened something in it."""
    suites: dict[str, list[Entry]] = defaultdict(list)
    for file in plan.kept():
        above, is_test, _ = file.path.partition("/tests/")
        if is_test and not above.endswith("-info") and above.partition("/")[0] not in plan.editable:
            suites[above].append(file)
    for files in suites.values():
        if not any(plan.is_used(file) or plan.is_kept(file) for file in files):
            for file in files:
                file.remove(Reason("a package's own tests", file.owner or None))


def _remove_type_stubs(plan: Packages) -> None:
    """A package that loads its parts lazily may read their list from its `__init__.pyi`."""
    for file in plan.kept():
        is_stub = file.name.endswith(".pyi") and (
            file.name != "__init__.pyi" or file.owner == "torch"
        )
        if is_stub and not (plan.is_used(file) or plan.is_kept(file)):
            file.remove(Reason("type stubs", file.owner or None))


PASS = Pass(_apply)
