"""Turning a wheel's shared libtorch back into objects, for a real linker to link again."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from torchlink.base.command import thread_pool
from torchlink.base.errors import TorchlinkError
from torchlink.base.output import new_file, scratch_folder
from torchlink.base.progress import Progress, silent
from torchlink.base.text import file_name, listed
from torchlink.formats.elf.reader import Elf
from torchlink.formats.elf.tables import Rows
from torchlink.formats.files import map_file
from torchlink.slim import hooks
from torchlink.slim.analysis import reach, why
from torchlink.slim.analysis.contents import read_contents
from torchlink.slim.analysis.parts import parts
from torchlink.slim.analysis.reach import Kept
from torchlink.slim.analysis.survey import STEPS, Survey, survey
from torchlink.slim.blas.supply import Supply
from torchlink.slim.features import KEEPABLE, OLDEST_KERNELS
from torchlink.slim.library import Library, UnsuitableError, read_library
from torchlink.slim.needs import Needs, Slimmed, UnsuitableLibraryError
from torchlink.slim.relink import debug_file, symbols, toolchain
from torchlink.slim.relink.toolchain import CORE, Linker, prepare
from torchlink.slim.relink.writing import Choice, Written, write_object

__all__ = ["Linker", "for_program", "prepare", "relink"]

_CORE_PRIORITY, _PRIORITY = 99, 100
"""Constructors run in the loader's order. Those of a program have priorities from 101 on."""


class _Objects(NamedTuple):
    """The library's object, and what it takes to link it."""

    library: Library
    survey: Survey
    kept: Kept
    written: Written
    paths: list[str]
    supply: Supply
    notes: tuple[str, ...]

    def report(self, needs: Needs, size: int, mkl_size: int) -> Slimmed:
        library, kept = self.library, self.kept
        others = {"unwind": self.written.unwind_size, "MKL": mkl_size}
        return Slimmed(
            len(library.elf.data),
            size,
            parts(library, self.survey.projects, self.written.pieces, others, size),
            kept.operators,
            chains=why.chains(library, self.survey, kept, needs.why),
            licences=tuple(self.supply.licences),
            notes=self.notes,
        )


def relink(
    linker: Linker,
    output: str,
    needs: Needs,
    *,
    command: str = "torchlink bundle --slim",
    run_paths: Sequence[str] = (),
    debug_folder: str | None = None,
    progress: Progress = silent,
) -> Slimmed:
    """Write to `output` an ordinary, stripped shared library with what `needs` can reach.

    Its run paths are the original's, unless others are given. Its symbol table goes to a debug
    file below `debug_folder`, if that is given; the library is the same either way.
    """
    objcopy = None if debug_folder is None else debug_file.find_objcopy(linker)
    with scratch_folder() as folder, new_file(output) as draft:
        message = _message(file_name(linker.library), command)
        made = _objects(linker, needs, folder, folder, message, None, progress)
        progress("linking", 5, STEPS)
        of_mkl = sorted(
            n for n in made.kept.symbols if made.library.is_mkl[made.library.exported[n]]
        )
        script = os.path.join(folder, "exports.map")
        with open(script, "w", encoding="utf-8", errors="surrogateescape") as file:
            names = "".join(f"{name};\n" for name in (*made.written.exports, *of_mkl))
            file.write(f"{{ global:\n{names}local: *; }};\n")
        soname = made.library.elf.soname or file_name(linker.library)
        options = [f"--version-script={script}", f"-soname={soname}"]
        options += [f"--undefined={name}" for name in of_mkl]
        original = made.library.elf
        if run_paths := run_paths or original.run_paths:
            tags = "--disable-new-dtags" if original.run_paths_inherited else "--enable-new-dtags"
            options += [f"-rpath={':'.join(run_paths)}", tags]
        unstripped = os.path.join(folder, "unstripped.so")
        toolchain.link_shared(linker, [*made.paths, *made.supply.arguments], options, unstripped)
        toolchain.write_stripped(linker, unstripped, draft)
        if objcopy and debug_folder is not None:
            debug_file.write(objcopy, unstripped, debug_folder, linker.environment)
        size = os.path.getsize(draft)
        linked = next(s.size for s in Elf(draft, map_file(draft)).sections() if s.name == ".text")
        own = made.library.sizes[made.written.pieces & made.library.is_code]
        return made.report(needs, size, max(linked - int(own.sum()), 0))


def for_program(
    linker: Linker,
    needs: Needs,
    folder: str,
    final_folder: str,
    progress: Progress = silent,
    *,
    what: str = "program",
    by_cmake: bool = False,
) -> tuple[list[str], Slimmed]:
    """Write libtorch and libc10 into `folder` as objects. Returns the words of a link, too.

    The words name the files in `final_folder`, where they will be by then. `what` and `by_cmake`
    are for the message of a function that was removed.
    """
    message = _message(what, "torchlink static", by_cmake)
    # Hashing libtorch and reading its analysis leave the interpreter free for this.
    with thread_pool(1) as pool:
        core = pool.submit(_write_core, linker, os.path.join(folder, "c10.o"))
        made = _objects(linker, needs, folder, final_folder, message, _PRIORITY, progress)
        written = core.result()
    words = [os.path.join(final_folder, name) for name in (*map(file_name, made.paths), "c10.o")]
    words += made.supply.arguments
    words += toolchain.libraries_for_program(linker, made.written.imports | written.imports)
    return words, made.report(needs, made.written.size + written.size, 0)


def _write_core(linker: Linker, output: str) -> Written:
    """All of libc10, which is small."""
    with _unsuitable_is_refused(path := linker.dependencies[CORE]):
        core = read_library(path)
        whole = Choice(core.is_code | core.is_data, core.exported.keys(), priority=_CORE_PRIORITY)
        return write_object(core, read_contents(core, linker.environment), whole, output)


@contextmanager
def _unsuitable_is_refused(path: str) -> Iterator[None]:
    try:
        yield
    except UnsuitableError as error:
        raise UnsuitableLibraryError(path, f"cannot be relinked: {error}") from error


def _objects(
    linker: Linker,
    needs: Needs,
    folder: str,
    final_folder: str,
    message: str,
    priority: int | None,
    progress: Progress,
) -> _Objects:
    needs = needs._replace(users=[*needs.users, linker.dependencies[CORE]])
    is_program, is_python = priority is not None, needs.all_registrations
    # The compiler works while the object is written.
    with _unsuitable_is_refused(linker.library), thread_pool(1) as pool:
        runtime = pool.submit(
            toolchain.compile_runtime, linker, folder, message, is_program, is_python
        )
        progress("reading libtorch's symbols", 0, STEPS)
        library, contents, surveyed = survey(linker.library, linker.environment, progress)
        progress("following the program's calls", 3, STEPS)
        kept, entry_points, offered = _with_blas(linker, library, surveyed, needs)
        notes = _refuse_unsupplied(linker, library, surveyed, kept, entry_points, needs)
        progress("writing the objects", 4, STEPS)
        supply = pool.submit(linker.blas.supply, sorted(entry_points), folder, final_folder)
        wrapped = {p: name for p, name in hooks.find_lookups(library).items() if kept.pieces[p]}
        choice = _choice(surveyed, kept)._replace(
            offered=offered,
            priority=priority,
            wrapped=wrapped,
            redirected=_newer_kernels(contents.relocations, surveyed, kept),
        )
        asked = {p: n for p in offered for n in library.names[p] if n in needs.wrapped_functions}
        choice = choice._replace(wrapped={**choice.wrapped, **asked})
        path = os.path.join(folder, "torch_cpu.o")
        written = write_object(library, contents, choice, path)
        missing = reach.unregistered(surveyed, kept)
        hooked = hooks.compile_hooks(
            linker.compiler, linker.environment, folder, written.imports, missing
        )
        paths = [runtime.result(), path, *hooked]
        return _Objects(library, surveyed, kept, written, paths, supply.result(), notes)


def _choice(surveyed: Survey, kept: Kept) -> Choice:
    """What is written of the library, and what takes the place of the rest."""
    gone = {name for piece, name in kept.waits_for.items() if not kept.pieces[piece]}
    gone &= surveyed.operators.families | surveyed.operators.namespaces | KEEPABLE
    calls, oldest = surveyed.optional.calls, surveyed.graph.switches.get(OLDEST_KERNELS)
    return Choice(
        kept.pieces,
        kept.symbols,
        labels=kept.waits_for,
        skipped={piece for piece in surveyed.optional.functions if not kept.pieces[piece]},
        declined=surveyed.onednn_entries,
        removed=sorted(gone - set(kept.operators)),
        replaced=[hooks.ENVIRONMENT] if oldest and not kept.reached.live[oldest] else [],
        erased_calls=calls[~kept.reached.live[calls[:, 1:]].any(axis=1), 0].tolist(),
    )


def _with_blas(
    linker: Linker, library: Library, surveyed: Survey, needs: Needs
) -> tuple[Kept, dict[str, int], list[int]]:
    """What stays; MKL's entry points, with their pieces; and what `--blas` calls."""
    question = reach.ask(library, surveyed, needs, linker.cpu)
    imported = {n: library.exported[n] for n in question.symbols}
    imported = {name: piece for name, piece in imported.items() if library.is_mkl[piece]}
    called = set(needs.local_symbols)
    while True:
        offered = sorted({piece for piece, _ in library.names.among(called)})
        kept = reach.answer(library, surveyed, question.including(offered, "`--blas` calls it"))
        used = surveyed.into_mkl[kept.pieces[surveyed.into_mkl["source"]]]
        names = symbols.mkl_names(library, used)
        entry_points = dict(zip(names, used["piece"].tolist(), strict=True)) | imported
        wanted = {name for entry_point in entry_points for name in linker.blas.needs(entry_point)}
        if wanted <= called:
            return kept, entry_points, offered
        called |= wanted


def _newer_kernels(relocations: Rows, surveyed: Survey, kept: Kept) -> dict[int, int]:
    """Put a newer CPU's kernel where `--cpu` has dropped one.

    ATen takes any CPU for the oldest where it cannot read `/proc`, as in an empty root folder.
    """
    newer, found = surveyed.newer_variants, {}
    for row in newer:
        other = row
        while other in newer and not kept.pieces[relocations["piece"][other]]:
            other = newer[other]
        found[row] = other
    return found


def _refuse_unsupplied(
    linker: Linker,
    library: Library,
    surveyed: Survey,
    kept: Kept,
    entry_points: dict[str, int],
    needs: Needs,
) -> tuple[str, ...]:
    """Refuse an operator that needs what `--blas` lacks. With Python, a note names them."""
    families, doubtful = surveyed.operators.families, set()
    operators = {node for name, node in surveyed.graph.switches.items() if name in families}
    for name, piece in sorted(entry_points.items()):
        if (refusal := linker.blas.refusal(name)) and kept.pieces[piece]:
            chain = kept.reached.chain(piece)
            switches = [node for node in chain if node in operators]
            who = why.describe(library, surveyed, switches[0] if switches else chain[0])
            if not needs.everything and not needs.all_registrations:
                raise TorchlinkError(f"{who} {refusal}")
            doubtful.add(who)
    if not doubtful:
        return ()
    named = listed(sorted(doubtful), 4)
    return (f"built without MKL: {named} raise if they reach LAPACK or an FFT; use `--blas mkl`",)


def _message(what: str, command: str, by_cmake: bool = False) -> str:
    """As a format for `printf`, whose one argument is the removed name."""
    models = "" if "shrink" in command else "`--model FILE` for each model that runs, or with "
    cure = f"run that again with {models}`--keep %1$s`"
    if by_cmake:
        cure = (
            "in `torchlink_link_static`, name each model that runs in `MODELS`, "
            "or add `OPTIONS --keep=%1$s`"
        )
    return f"torchlink: `%1$s` was removed from this {what} by `{command}`\n  help: {cure}"
