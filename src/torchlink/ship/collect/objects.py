"""The collector of `static --from-shared`: a program's objects, and a libtorch made for them."""

import os
import shlex
from collections.abc import Sequence

from torchlink.base import command
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.text import named
from torchlink.build.static import wanted
from torchlink.build.words import link_words
from torchlink.formats.files import kind_of, map_file
from torchlink.formats.objects import tables
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.locate import shared_torch
from torchlink.libtorch.installs.recipe import recipe_for
from torchlink.libtorch.models.reader import Model, read_model
from torchlink.libtorch.operators.members.needed import Selection
from torchlink.libtorch.operators.members.reader import Members
from torchlink.libtorch.operators.registrations.reader import TORCH_NAMESPACES, namespace
from torchlink.libtorch.operators.schemas import read_schemas
from torchlink.ship.collect.link import LinkPlan
from torchlink.ship.collect.users import as_user, for_linux, read_linux_object
from torchlink.ship.plan import Job
from torchlink.ship.runs import Run, Setting
from torchlink.slim import relinking
from torchlink.slim.needs import Needs, User


class Objects(LinkPlan):
    """The program's own objects and archives, which say what it needs of libtorch."""

    def __init__(self, given: Sequence[str], operators: Sequence[str], job: Job) -> None:
        options = job.options
        if not given:
            raise TorchlinkError(
                "`--from-shared` reads your program: name its objects and archives"
            )
        models = [_runnable(read_model(path)) for path in options.model]
        archives = [path for path in given if kind_of(map_file(path)) == "archive"]
        objects = [path for path in given if path not in archives]
        files = [read_linux_object(path) for path in objects]
        selection = Selection(Members(archives, job.progress)) if archives else None
        if selection:
            files += _linked_members(selection, files)
        self._torch = shared_torch(options.torch, job.environment)
        super().__init__(job, self._torch, given)
        if selection:
            self.add_members(selection)
        users, library = [as_user(file) for file in files], self._torch.libraries["torch_cpu"]
        self.notes += _vet(operators, models, users, self._torch)
        self.own_objects, self.licensed[library] = objects, None
        self._needs = Needs(users, models, options.keep, operators, why=options.why)
        blas = options.blas or "mkl"
        self._linker = relinking.prepare(library, blas, options.cpu, job.environment)
        self._original: str | None = None

    def run_original(self, run: Run) -> None:
        """That is the program as it links to the shared libtorch, with its archives whole."""
        if not self._original:
            archives = [path for path in self.given if path not in self.own_objects]
            words = ["-Wl,--whole-archive", *archives, "-Wl,--no-whole-archive"]
            # A member that nothing uses may refer to what is not there, or have its own `main`.
            words.append("-Wl,--gc-sections,--allow-multiple-definition")
            shared = link_words(recipe_for(self._torch, device="cpu"))
            self._original = self.link("shared", [*words, *shared])
        run.learn(Setting(self._original, self.environment))

    def add_libtorch(self) -> None:
        """Make its shared libraries into objects."""
        os.mkdir(folder := os.path.join(self.scratch, "libtorch"))
        final = os.path.join(os.path.realpath(self.options.output), "libtorch")
        words, self.slimmed = relinking.for_program(
            self._linker, self._needs, folder, final, self.progress
        )
        self.add_folder("libtorch")
        self.notes[:0] = self.slimmed.notes
        self.recipe = recipe_for(self._torch, device="cpu")._replace(
            static=True,
            libraries=(),
            kept=(),
            library_dirs=(),
            indirect_dirs=(),
            link_options=tuple(words),
        )

    def link(self, kind: str, words: Sequence[str]) -> str:
        """Link the program in the scratch folder, with `LDFLAGS`. Returns its path."""
        self.progress(f"linking the {kind} program", 0, 1)
        os.mkdir(folder := os.path.join(self.scratch, kind))
        program = os.path.join(folder, "program")
        try:
            flags = shlex.split(self.environment.get("LDFLAGS"))
        except ValueError as error:
            raise TorchlinkError(f"`LDFLAGS` cannot be split into words: {error}") from error
        objects = map(os.path.abspath, self.own_objects)
        line = [*self._linker.compiler, *objects, *words, *flags, "-o", program]
        if (result := command.run(line, self.environment)).returncode:
            said = " ".join(result.stderr.decode(errors="replace").splitlines()[:2])[:400]
            raise TorchlinkError(
                f"the {kind} program does not link: {said}; "
                "name its other libraries and options in LDFLAGS"
            )
        return program


def _runnable(model: Model) -> Model:
    if model.kind == "aotinductor":
        raise FileError(
            model.path,
            "holds a shared library that links the shared libtorch, which would be a second one "
            "in a static program; use `torchlink bundle --slim --blas mkl`",
        )
    return model


def _linked_members(
    selection: Selection, objects: Sequence[tables.ObjectFile]
) -> list[tables.ObjectFile]:
    """Keep the members that register something. Returns all that the link may take.

    With no object to start from, `main` is in an archive, and any member may be taken.
    """
    selection.keep_all()
    units = selection.members.units
    files = [for_linux(unit.read(), unit.archive.path) for unit in units]
    users = [as_user(file) for file in files]
    taken = set(selection.kept) if objects else set(range(len(units)))
    missing = {"main"}.union(*(as_user(file).imports for file in objects))
    while True:
        missing.update(*(users[number].imports for number in taken))
        more = {n for n, user in enumerate(users) if not missing.isdisjoint(user.defines)} - taken
        if not more:
            return [files[number] for number in sorted(taken)]
        taken |= more


def _vet(
    operators: Sequence[str], models: Sequence[Model], users: Sequence[User], torch: Install
) -> list[str]:
    """Refuse an unknown operator. Returns a note on those that no input seems to register."""
    wanted.refuse_unknown_aten(operators, read_schemas(torch), torch)
    names = {*operators, *(name for model in models for name in model.operators)}
    constants = [data for user in users for data in user.constants]
    absent = [
        name
        for name in sorted(names)
        if namespace(name) not in TORCH_NAMESPACES
        and not any(namespace(name).encode() in data for data in constants)
    ]
    if not absent:
        return []
    return [f"no input is seen to register {named(absent)}; name the object or archive that does"]
