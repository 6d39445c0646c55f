"""From a library and what is asked of it, to the pieces that must stay."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from torchlink.formats.elf import tables
from torchlink.formats.elf.tables import Flags
from torchlink.libtorch.operators import closure
from torchlink.slim.analysis import roots
from torchlink.slim.analysis.graph import Reached
from torchlink.slim.analysis.survey import Survey
from torchlink.slim.features import ALL_REGISTRATIONS, FEATURES, INTERPRETER, cpu_switches
from torchlink.slim.library import Library, within
from torchlink.slim.needs import Needs

_RUN_BY_LOADER = (".init", ".fini", ".preinit_array", ".init_array", ".fini_array", ".tdata")


class Kept(NamedTuple):
    """The analysis' answer."""

    reached: Reached
    roots: dict[int, str]
    """Why each node at which the search started is needed."""
    symbols: set[str]
    """The exports that others import, define too, or spell."""
    pieces: Flags
    operators: tuple[str, ...]
    waits_for: dict[int, str]
    """For a piece that may be missed, the `--keep` that brings it back."""


class Question(NamedTuple):
    """The nodes that must stay, each with its reason."""

    roots: dict[int, str]
    symbols: set[str]

    def including(self, nodes: Iterable[int], reason: str) -> "Question":
        """The same, with more roots."""
        return self._replace(roots=dict.fromkeys(nodes, reason) | self.roots)


def ask(library: Library, survey: Survey, needs: Needs, cpu: str | None = None) -> Question:
    """What loading the library, its users and the models need."""
    operators, switches = survey.operators, survey.graph.switches
    asked = roots.wanted(library, operators, needs)
    names = dict(asked.names)
    for feature in _requested(survey, asked.pieces, names):
        names.setdefault(feature, "the program or a model asks for it")
    scripts = operators.rewrites[("backward" in names) or needs.everything]
    if _may_interpret(library, asked, needs):
        names.setdefault(INTERPRETER, "a model is named, or the program uses TorchScript")
        names = dict.fromkeys(closure.INTERPRETER, "the interpreter may add it") | names
        rewritten = closure.fixed_point(
            names, lambda name: closure.rewritten_to(name) | scripts.get(name, set())
        )
        names = dict.fromkeys(sorted(rewritten), "the interpreter may run it for another") | names
    names |= dict.fromkeys(cpu_switches(cpu), "`--cpu` does not rule it out")
    if needs.all_registrations:
        names[ALL_REGISTRATIONS] = "every kernel is to be registered"
    found = {switches[name]: why for name, why in names.items() if name in switches}
    question = Question(asked.pieces | found, asked.symbols)
    if needs.everything:
        is_torchs = library.is_code & ~library.is_mkl
        own = {n: p for n, p in library.exported.items() if is_torchs[p] or n.startswith("_Z")}
        question = question.including([*switches.values(), *own.values()], "everything is kept")
        question.symbols.update(own)
    return question.including(_run_by_loader(library), "the loader runs it")


def answer(library: Library, survey: Survey, question: Question) -> Kept:
    """Everything that those roots can reach."""
    graph, operators = survey.graph, survey.operators
    reached = graph.reach(question.roots)
    live = reached.live
    on = sorted(
        name for name in operators.families if name in graph.switches and live[graph.switches[name]]
    )
    entries = {piece: operators.of_struct[struct] for piece, struct in operators.entries}
    waits_for = graph.waiting(live) | entries
    return Kept(reached, *question, live[: len(library)], tuple(on), waits_for)


def _may_interpret(library: Library, asked: roots.Wanted, needs: Needs) -> bool:
    used = (library.name(piece) for piece in asked.pieces)
    scripted = any(model.kind != "aotinductor" for model in needs.models)
    named = scripted or needs.operators or INTERPRETER in asked.names
    return bool(named) or any(re.search("5torch(3jit|9serialize)", name) for name in used)


def _run_by_loader(library: Library) -> list[int]:
    """Data of the large code model counts too: it is reached by offsets that are not seen."""
    sections = [
        section
        for name, section in library.sections.items()
        if name in _RUN_BY_LOADER or section.flags & tables.SHF_X86_64_LARGE
    ]
    return list(map(int, np.flatnonzero(within(library.starts, *sections))))


def _requested(survey: Survey, imported: Iterable[int], names: Iterable[str]) -> list[str]:
    """The features that these names ask for, or to which calls alone lead from the imports."""
    called = survey.calls.reach(imported).live
    return [
        feature.name
        for feature in FEATURES
        if feature.name in survey.triggers
        if called[survey.triggers[feature.name]].any()
        or (feature.asked_by and any(re.search(feature.asked_by, name) for name in names))
    ]
