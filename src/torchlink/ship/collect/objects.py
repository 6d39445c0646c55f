"""The collector of `static --from-shared`: a program's objects, and a libtorch made for them."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from torchlink.base import command
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.text import file_name, named
from torchlink.build.static import exports, wanted
from torchlink.build.static.link_command import LinkCommand
from torchlink.build.words import link_words, linker_option
from torchlink.formats.files import read_binary
from torchlink.formats.objects.reader import member_bytes
from torchlink.formats.symbols import shorten
from torchlink.libtorch import names, symbols
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.locate import shared_torch
from torchlink.libtorch.installs.recipe import recipe_for
from torchlink.libtorch.models.reader import Model, read_model
from torchlink.libtorch.operators.registrations.reader import TORCH_NAMESPACES, namespace
from torchlink.libtorch.operators.schemas import read_schemas
from torchlink.loader.platforms import new_process
from torchlink.ship.collect import static_models
from torchlink.ship.collect.link import LinkPlan
from torchlink.ship.collect.own_code import OwnCode
from torchlink.ship.collect.users import as_user
from torchlink.ship.plan import Code, Job
from torchlink.ship.runs import Run, Setting
from torchlink.slim import relinking
from torchlink.slim.needs import Needs, User


class Objects(LinkPlan):
    """The program's own objects and archives, which say what it needs of libtorch."""

    def __init__(self, given: Sequence[str], operators: Sequence[str], job: Job) -> None:
        options = job.options
        self.link_command = link = LinkCommand(options.link) if options.link else None
        self.is_library = bool(link and link.is_library)
        self.noun = "library" if self.is_library else "program"
        if not given and not link:
            raise TorchlinkError(
                "`--from-shared` reads your program: name its objects and archives"
            )
        models = [read_model(path) for path in options.model]
        self._own = own = OwnCode(given, link, options.export, job.progress)
        self._torch = shared_torch(options.torch, job.environment)
        super().__init__(job, self._torch, given)
        if own.selection:
            self.add_members(own.selection)
        users, library = [as_user(file) for file in own.files], self._torch.libraries["torch_cpu"]
        self._libtorch = [read_binary(self._torch.libraries[name]) for name in ("torch_cpu", "c10")]
        if link:
            self._refuse_other_libtorch(link)
            self._refuse_python(users)
        if not (models or operators or options.keep):
            static_models.refuse_unnamed(users)
        self.notes += _vet(operators, models, users, self._torch)
        self.own_objects, self.licensed[library] = own.objects, None
        self._compiled = []
        for number, model in enumerate(models):
            folder = os.path.join(self.scratch, "models", str(number))
            for binary in static_models.libraries(model, link, folder):
                self._compiled.append(binary)
                self.other_code.append(Code(f"the code in `{model.path}`", "model", binary))
        every_user: list[str | User] = [*users, *(binary.path for binary in self._compiled)]
        self._needs = Needs(every_user, models, options.keep, operators, why=options.why)
        self._opens_compiled = bool(self._compiled) or static_models.loads_compiled(users)
        if self._opens_compiled and self.is_library:
            self._opens_compiled = False
            self.warn("it has code to load a compiled `.pt2`, which cannot use a private libtorch")
        if self._opens_compiled:
            optional = static_models.c_interface(self._libtorch[0])
            self._needs = self._needs._replace(optional_symbols=optional)
        blas = options.blas or "mkl"
        self._linker = relinking.prepare(library, blas, options.cpu, job.environment)
        self._exports = self._choose_exports()
        self._original: str | None = None

    def _refuse_other_libtorch(self, link: LinkCommand) -> None:
        """The objects must be for this torch, and no shared library may bring one along."""
        ours = self._torch.libraries["torch_cpu"]
        for path in link.torch:
            is_other = os.path.isfile(path) and not os.path.samefile(path, ours)
            if names.stem(path) == "torch_cpu" and is_other:
                folder = shlex.quote(os.path.dirname(os.path.dirname(os.path.abspath(path))))
                raise FileError(path, f"is not of the torch in use; pass --torch {folder}")
        for path in link.shared:
            process = new_process("linux", "x86_64", self.environment)
            process.start(None)
            modules = process.open(os.path.abspath(path)).closure
            if any(
                names.stem(each.name) in names.CORE for m in modules for each in m.binary.needed
            ):
                raise FileError(
                    path,
                    "needs the shared libtorch, which would be a second one; "
                    "build it as a static library",
                )

    def _refuse_python(self, users: Sequence[User]) -> None:
        """Many projects link `torch_python` and use nothing of it, which does no harm."""
        if not (path := self._torch.libraries.get("torch_python")):
            return
        python = read_binary(path)
        imports = set().union(*(user.imports for user in users))
        for name in sorted(imports.difference(*(user.defines for user in users))):
            is_pythons = python.lookup(name) and not any(b.lookup(name) for b in self._libtorch)
            if is_pythons and symbols.is_torch(name):
                raise TorchlinkError(
                    f"the {self.noun} uses `{shorten(name)}` of `{file_name(path)}`: it shares "
                    "tensors with Python, and so must link Python's shared libtorch"
                )

    def _choose_exports(self) -> set[str] | None:
        """None where the link command has a version script of its own."""
        link, patterns = self.link_command, self.options.export
        if self.is_library and link and link.values("--version-script", "-version-script"):
            if patterns:
                raise TorchlinkError("`--export` cannot be combined with a version script")
            return None
        if not patterns and not self.is_library:
            return set()
        own = exports.own_symbols(self._own.files, self._libtorch)
        return exports.chosen(patterns, own) if patterns else own

    def run_original(self, run: Run) -> None:
        """That is the program as it links to the shared libtorch, with its archives whole."""
        if not self._original:
            objects = ["-Wl,--whole-archive", *self._own.named_archives, "-Wl,--no-whole-archive"]
            for number, unit in enumerate(self._own.registering):
                objects.append(path := os.path.join(self.scratch, f"member{number}.o"))
                Path(path).write_bytes(member_bytes(unit.archive, unit.member))
            # A member that nothing uses may refer to what is not there, or have its own `main`.
            words = [*self._undefined(), "-Wl,--gc-sections,--allow-multiple-definition"]
            words += link_words(recipe_for(self._torch, device="cpu"))
            self._original = self.link("shared", objects, words)
        run.learn(Setting(self._original, self.environment))

    def add_libtorch(self) -> None:
        """Make its shared libraries into objects."""
        os.mkdir(folder := os.path.join(self.scratch, "libtorch"))
        final = os.path.join(os.path.realpath(self.options.output), "libtorch")
        words, self.slimmed = relinking.for_program(
            self._linker,
            self._needs,
            folder,
            final,
            self.progress,
            what=self.noun,
            by_cmake=self.options.cmake,
        )
        if self._opens_compiled:
            words[:0] = static_models.link_words(self._compiled, self._linker, folder, final)
        words += self._export_words(folder, final)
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

    def _undefined(self) -> list[str]:
        named = (name for name in self._own.exported_members if name in (self._exports or ()))
        return [f"-Wl,--undefined={name}" for name in named]

    def _export_words(self, folder: str, final: str) -> list[str]:
        words = self._undefined()
        if not self.is_library:
            return words + [f"-Wl,--export-dynamic-symbol={n}" for n in sorted(self._exports or ())]
        if self._exports is not None:
            script = exports.version_script(self._exports)
            Path(folder, "exports.map").write_text(script, encoding="latin-1")
            words += linker_option(f"--version-script={os.path.join(final, 'exports.map')}")
        # Its own calls must not go to a namesake that has another libtorch, and it cannot be
        # unloaded while torch's threads run.
        return [*words, "-Wl,-Bsymbolic-functions,-z,nodelete"]

    def link_line(self, objects: Sequence[str], words: Sequence[str], output: str) -> list[str]:
        """The user's link command, or else one with `LDFLAGS`."""
        objects = [*map(os.path.abspath, self.own_objects), *objects]
        if self.link_command:
            return self.link_command.words(objects, words, output)
        try:
            flags = shlex.split(self.environment.get("LDFLAGS"))
        except ValueError as error:
            raise TorchlinkError(f"`LDFLAGS` cannot be split into words: {error}") from error
        return [*self._linker.compiler, *objects, *words, *flags, "-o", output]

    def link(self, kind: str, objects: Sequence[str], words: Sequence[str]) -> str:
        """Link the program in the scratch folder. Returns its path."""
        self.progress(f"linking the {kind} {self.noun}", 0, 1)
        os.mkdir(folder := os.path.join(self.scratch, kind))
        link = self.link_command
        program = os.path.join(folder, file_name(link.output) if link else "program")
        line = self.link_line(objects, words, program)
        if (result := command.run(line, self.environment)).returncode:
            said = " ".join(result.stderr.decode(errors="replace").splitlines()[:2])[:400]
            cure = "" if link else "; name its other libraries and options in LDFLAGS"
            raise TorchlinkError(f"the {kind} {self.noun} does not link: {said}{cure}")
        return program

    def require_exports(self, linked: str) -> None:
        """Refuse a linked file that does not export just what it should."""
        binary = read_binary(linked)
        exports.require_exported(binary, self.options.export, linked)
        if self.is_library:
            exports.require_private(binary, self._libtorch, linked)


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
