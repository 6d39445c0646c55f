"""From a library and what is asked of it, to the pieces that must stay."""

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from torchlink.formats.elf import tables
from torchlink.formats.elf.tables import Flags
from torchlink.formats.symbols import shorten
from torchlink.libtorch.operators import closure
from torchlink.slim.analysis import roots
from torchlink.slim.analysis.blocks import block_of
from torchlink.slim.analysis.graph import Graph, Reached
from torchlink.slim.analysis.survey import Survey
from torchlink.slim.data_types import type_switches
from torchlink.slim.features import (
    ALL_REGISTRATIONS,
    FEATURES,
    INTERPRETER,
    NAMESPACE_SWITCHES,
    TRAINING,
    cpu_switches,
)
from torchlink.slim.library import Library, within
from torchlink.slim.needs import Needs

_RUN_BY_LOADER = (".init", ".fini", ".preinit_array", ".init_array", ".fini_array", ".tdata")
_TORCHSCRIPT = re.compile(r"5torch(3jit(?!\d+parse(Schema|Name))|9serialize)")
"""Any library of operators parses schemas, which takes no interpreter."""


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
    barred: Sequence[int] = ()
    """The switches and start-up functions that stay out, whatever leads to them."""

    def including(self, nodes: Iterable[int], reason: str) -> "Question":
        """The same, with more roots."""
        return self._replace(roots=dict.fromkeys(nodes, reason) | self.roots)


def ask(library: Library, survey: Survey, needs: Needs, cpu: str | None = None) -> Question:
    """What loading the library, its users and the models need."""
    operators, switches = survey.operators, survey.graph.switches
    asked = roots.wanted(library, operators, needs)
    names = dict(_requested(library, survey, asked)) | asked.names
    scripts = operators.rewrites[("backward" in names) or needs.everything]
    if reason := _why_interpreted(library, asked, needs):
        names.setdefault(INTERPRETER, reason)
        names = dict.fromkeys(closure.INTERPRETER, "the interpreter may add it") | names
        rewritten = closure.fixed_point(
            names, lambda name: closure.rewritten_to(name) | scripts.get(name, set())
        )
        names = dict.fromkeys(sorted(rewritten), "the interpreter may run it for another") | names
    names |= dict.fromkeys(cpu_switches(cpu), "`--cpu` does not rule it out")
    names = dict.fromkeys(type_switches(needs.dtypes), "a tensor may have such a type") | names
    if not needs.inference_only:
        names.setdefault(TRAINING, "the program may run outside inference mode")
    if needs.all_registrations:
        names[ALL_REGISTRATIONS] = "every kernel is to be registered"
    found = {switches[name]: why for name, why in names.items() if name in switches}
    question = Question(asked.pieces | found, asked.symbols)
    if needs.everything:
        is_torchs = library.is_code & ~library.is_mkl
        own = {n: p for n, p in library.exported.items() if is_torchs[p] or n.startswith("_Z")}
        question = question.including([*switches.values(), *own.values()], "everything is kept")
        question.symbols.update(own)
    question = question.including(_run_by_loader(library), "the loader runs it")
    return _with_spares(library, survey, question, needs) if needs.spare_symbols else question


def _with_spares(library: Library, survey: Survey, question: Question, needs: Needs) -> Question:
    """Also each optional entry to an operator that stays anyway, which costs next to nothing."""

    def pieces(symbols: Iterable[str]) -> list[int]:
        return [library.exported[name] for name in symbols if name in library.exported]

    graph, operators = survey.graph, survey.operators
    needed = graph.reach(question.roots).live
    costly = (graph.switches[name] for name in needs.costly_operators if name in graph.switches)
    barred = [switch for switch in costly if not needed[switch]]
    spare = set(pieces(needs.spare_symbols))
    for feature in FEATURES:
        triggers = survey.triggers.get(feature.name, [])
        if (
            feature.keys
            and triggers
            and not needed[[graph.switches[feature.name], *triggers]].any()
        ):
            # Its entry points throw, so nothing can be dispatched to its keys.
            spare.difference_update(triggers)
            barred += _blocks_for(library, survey, feature.keys)
    question = question.including(sorted(spare), "it is in everyday use")
    live = _without(graph, barred).reach(question.roots).live
    optional = pieces(needs.optional_symbols)
    usable = {
        p for p, struct in operators.entries if live[graph.switches[operators.of_struct[struct]]]
    }
    question = question.including(sorted(usable.intersection(optional)), "its operator stays")
    return question._replace(barred=barred)


def _blocks_for(library: Library, survey: Survey, keys: str) -> Iterator[int]:
    """The start-up functions that register the kernels of `aten` for these dispatch keys."""
    for function in survey.optional.functions:
        block = block_of(library.name(function))
        if block and block.namespace == "aten" and re.fullmatch(keys, block.key or ""):
            yield function


def _without(graph: Graph, nodes: Sequence[int]) -> Graph:
    """The same graph, in which nothing leads to these nodes."""
    if nodes:
        graph = copy.copy(graph)
        graph.plain = [edges.where(~np.isin(edges.target, nodes)) for edges in graph.plain]
    return graph


def answer(library: Library, survey: Survey, question: Question) -> Kept:
    """Everything that those roots can reach."""
    graph, operators = _without(survey.graph, question.barred), survey.operators
    reached = graph.reach(question.roots)
    live = reached.live
    on = sorted(
        name for name in operators.families if name in graph.switches and live[graph.switches[name]]
    )
    entries = {piece: operators.of_struct[struct] for piece, struct in operators.entries}
    waits_for = graph.waiting(live) | entries
    return Kept(
        reached, question.roots, question.symbols, live[: len(library)], tuple(on), waits_for
    )


def unregistered(survey: Survey, kept: Kept) -> list[str]:
    """The operators of `aten`, and the other namespaces, that the dispatcher may not know."""
    operators, switches = survey.operators, survey.graph.switches
    names = {name for name in operators.families if name.startswith("aten::")}
    names |= operators.namespaces - {"aten"}
    nodes = {name: switches.get(NAMESPACE_SWITCHES.get(name, name)) for name in names}
    return sorted(name for name, node in nodes.items() if node and not kept.reached.live[node])


def _why_interpreted(library: Library, asked: roots.Wanted, needs: Needs) -> str | None:
    """Why TorchScript may run, if it may."""
    if needs.operators or any(model.kind != "aotinductor" for model in needs.models):
        return "a model or an operator is named"
    used = (piece for piece in asked.pieces if _TORCHSCRIPT.search(library.name(piece)))
    reasons = (_because(library.name(piece), asked.pieces[piece]) for piece in used)
    return asked.names.get(INTERPRETER) or next(reasons, None)


def _run_by_loader(library: Library) -> list[int]:
    """Data of the large code model counts too: it is reached by offsets that are not seen."""
    sections = [
        section
        for name, section in library.sections.items()
        if name in _RUN_BY_LOADER or section.flags & tables.SHF_X86_64_LARGE
    ]
    return list(map(int, np.flatnonzero(within(library.starts, *sections))))


def _requested(library: Library, survey: Survey, asked: roots.Wanted) -> Iterator[tuple[str, str]]:
    """The features that a name asks for, or to which calls alone lead, each with its reason."""
    called = survey.calls.reach(asked.pieces)
    for feature in (feature for feature in FEATURES if feature.name in survey.triggers):
        pattern = feature.asked_by or feature.also_asked_by
        names = (name for name in asked.names if pattern and re.search(pattern, name))
        started = (piece for piece in survey.triggers[feature.name] if called.live[piece])
        if name := next(names, None):
            yield feature.name, _because(name, asked.names[name])
        elif (trigger := next(started, None)) is not None:
            first = called.chain(trigger)[0]
            yield feature.name, _because(library.name(first), asked.pieces[first])


def _because(name: str, reason: str) -> str:
    return f"`{shorten(name)}` asks for it, and {reason.removesuffix(' it')} that"
