"""All that is known of a library before anything is asked of it. It is worked out once."""

import gc
from typing import NamedTuple

import numpy as np

from torchlink.base.environment import Environment
from torchlink.base.progress import Progress
from torchlink.formats.elf.reader import Elf
from torchlink.formats.elf.tables import Numbers, Rows
from torchlink.formats.files import map_file
from torchlink.slim.analysis.contents import Contents, read_contents
from torchlink.slim.analysis.graph import Graph
from torchlink.slim.analysis.operators import Operators
from torchlink.slim.analysis.parts import projects
from torchlink.slim.analysis.references import as_edges, to_mkl
from torchlink.slim.analysis.rules import Rules
from torchlink.slim.analysis.startup import Optional
from torchlink.slim.cache import cached
from torchlink.slim.library import Library, library_of, release_pages

STEPS = 6
"""Those of a whole job, of which a survey takes the first three."""


class Survey(NamedTuple):
    """A library's graph, and what helps to ask it questions."""

    graph: Graph
    calls: Graph
    """Its calls alone, without the addresses that are held."""
    operators: Operators
    triggers: dict[str, list[int]]
    """For each feature that the library has, the functions that start it."""
    optional: Optional
    onednn_entries: list[int]
    """Those that may be left out of a list, where they must decline and not throw."""
    newer_variants: dict[int, int]
    """From the row of the relocation for a kernel's older variant, to that for the next CPU's."""
    into_mkl: Rows
    """The relocations whose target is MKL's code."""
    projects: Numbers
    """For each piece, the project that it comes from."""


def survey(
    path: str, environment: Environment, progress: Progress
) -> tuple[Library, Contents, Survey]:
    """A library, its contents and its survey, from the cache if they are there."""
    elf = Elf(path, map_file(path))

    def analyse() -> tuple[Library, Contents, Survey]:
        release_pages(elf.data)
        library = library_of(elf)
        progress("decoding libtorch, once for each wheel", 1, STEPS)
        contents = read_contents(library, environment)
        progress("finding its registrations, once for each wheel", 2, STEPS)
        return library, contents, _survey(library, contents.relocations)

    # Millions of lists are made here, and no garbage: collecting would take a third of the time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        library, contents, surveyed = cached(elf.data, environment, analyse)
    finally:
        if was_collecting:
            gc.enable()
    library.reopen(elf)
    return library, contents, surveyed


def _survey(library: Library, relocations: Rows) -> Survey:
    references = as_edges(library, relocations)
    operators = Operators(library, references)
    rules = Rules(library, relocations, references, operators)
    calls = Graph(len(library))
    calls.plain.append(references.calls)
    variants = [*rules.newer_variants, *rules.newer_variants.values()]
    index = np.flatnonzero(np.isin(relocations["source"], variants))
    rows = dict(zip(relocations["source"][index].tolist(), index.tolist(), strict=True))
    return Survey(
        rules.graph.settled(),
        calls.settled(),
        operators,
        rules.triggers,
        rules.optional,
        list(rules.entries),
        {rows[older]: rows[newer] for older, newer in rules.newer_variants.items()},
        relocations[to_mkl(library, relocations)],
        projects(library),
    )
