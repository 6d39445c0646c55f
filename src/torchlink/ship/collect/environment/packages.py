"""The collector of `shrink`: the packages of a Python environment."""

import functools
import os
from collections.abc import Callable, Iterable

from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.text import named
from torchlink.ship import manifest
from torchlink.ship.collect.environment import foreign, trace, traced_needs, wheel_data
from torchlink.ship.collect.environment.contents import Contents
from torchlink.ship.collect.environment.source import find, refuse_output_inside
from torchlink.ship.keep import BYTECODE, COMPILE, read_keep
from torchlink.ship.options import Options
from torchlink.ship.plan import Entry, Job
from torchlink.ship.runs import Run, Setting
from torchlink.slim.needs import Needs


class Packages(Contents):
    """The runs leave a trace of what they use."""

    command = "torchlink shrink --slim"
    library_folder = "torch/lib"
    licence_folder = "torch/lib/licenses"

    def __init__(self, named_environment: str | None, job: Job) -> None:
        options = job.options
        _refuse_unfit(options)
        source = find(named_environment, job.environment)
        torch, device = source.torch, options.device
        if device and not torch.has_cuda and (device == "cuda" or torch.variant != "CPU"):
            built = f"{torch.label} is built for {torch.variant}"
            raise TorchlinkError(f"`--device {device}` needs a CUDA torch, and {built}")
        refuse_output_inside(source, options.output, [])
        if options.glibc and torch.platform != "linux":
            raise TorchlinkError(
                f"`--glibc` is for Linux, and this torch is for {source.rules.name}"
            )
        if options.slim and source.can_relink:
            traced_needs.refuse_untraceable(torch)
        job.progress("reading the environment", 0, 1)
        super().__init__(source, job)
        packages = [p for p in self.editable.values() if os.path.isfile(f"{p}/__init__.py")]
        refuse_output_inside(source, options.output, packages)
        if "torch/version.py" not in self.entries:
            raise TorchlinkError(f"the torch in {torch.root} is not installed as a package")
        if own := self.entries.get(manifest.NAME):
            raise FileError(own.source, "the copy's manifest needs this name; move the file")
        if self.editable:
            self.notes.insert(0, f"copied from outside the environment: {named(self.editable, 8)}")
        self.keep = read_keep(options, self.entries, self.packages, self.withholding.released)
        wheel_data.add(self)
        commands = {name for each in self.packages.values() for name in wheel_data.commands(each)}
        commands |= {file.name for file in self.kept() if file.path.startswith("bin/")}
        for run in self.runs:
            run.require_subject(commands)
        self._emulator = foreign.emulator(source, self.runs, commands, self.environment)
        self._trace = os.path.join(self.scratch, "trace")
        self._used: trace.Trace | None = None
        self._real: Callable[[str], str] = functools.cache(os.path.realpath)
        self.absent: list[str] = []
        """The packages that `--slim` has left out."""

    def inputs(self) -> Iterable[str]:
        """The output is known to lie outside the environment."""
        return self.source.sites

    def run_original(self, run: Run) -> None:
        """The environment as the user has it, but so that Python writes nothing into it."""
        run.learn(self._watched())
        if not run.expected.output.strip():
            self.notes.append(f"--run `{run.text}` prints nothing, so only its status is compared")

    def time_original(self, run: Run) -> float:
        """In seconds, and unwatched."""
        return run.attempt(self._original()).seconds

    def used(self) -> trace.Trace:
        """What the runs used, and what importing the modules that `--keep` names does."""
        if self._used is None:
            trace.import_modules(self.keep.modules, self._watched(), self._emulator)
            self._used = trace.read(self._trace)
            if self.options.slim and not self._shows_torch(self._used):
                raise TorchlinkError("`--slim` found no run that imports this environment's torch")
        return self._used

    def _shows_torch(self, used: trace.Trace) -> bool:
        """Runs that went unseen would make all look unused. Relinking needs their calls too."""
        if self.source.can_relink:
            return traced_needs.PYTHON_LIBRARY in used.bound
        start = self.entries.get("torch/__init__.py")
        return bool(start and self.is_used(start))

    def is_used(self, file: Entry) -> bool:
        """Whether a run opened or loaded it."""
        return self._real_path(file) in self.used().files

    def is_imported(self, file: Entry) -> bool:
        """Whether a run executed it."""
        return self._real_path(file) in self.used().modules

    def _real_path(self, file: Entry) -> str:
        if self.environment.platform == "windows":  # Wine follows links that `islink` denies
            return self._real(file.source)
        folder, name = os.path.split(file.source)
        real = os.path.join(self._real(folder), name)
        return os.path.realpath(real) if os.path.islink(real) else real

    def slim_needs(self, library: Entry) -> Needs:
        """What the trace shows."""
        return traced_needs.needs(self, library, self.used())

    def setting(self, interpreter: str, paths: Iterable[str], sites: tuple[str, ...]) -> Setting:
        """For a run of this Python, with `paths` on `PYTHONPATH`."""
        given, beside = self.environment, os.path.dirname(interpreter)
        # On Windows, only a virtual environment has its Python among its commands.
        scripts = filter(os.path.isdir, [os.path.join(beside, self.source.rules.scripts)])
        environment = given.with_variables(
            PATH=os.pathsep.join([beside, *scripts, *given.paths("PATH")]),
            PYTHONPATH=os.pathsep.join(paths),
            PYTHONDONTWRITEBYTECODE="1",
            PYTHONHASHSEED=given.get("PYTHONHASHSEED") or "0",
        )
        return Setting(interpreter, environment, sites)

    def own_paths(self) -> list[str]:
        """The application's own `PYTHONPATH`, without an earlier copy."""
        earlier = os.path.realpath(self.options.output)
        return [p for p in self.environment.paths("PYTHONPATH") if os.path.realpath(p) != earlier]

    def _original(self) -> Setting:
        source, python = self.source, self.source.python
        loose = [site for site in source.sites if not python or site not in python.sites]
        paths = [*self.own_paths(), *loose]
        return self.setting(source.interpreter("`--run`"), paths, source.sites)

    def _watched(self) -> Setting:
        with_operators = self.options.slim and self.source.can_relink
        return trace.watched(self._original(), self._trace, with_operators)


def _refuse_unfit(options: Options) -> None:
    if options.slim and not options.run:
        raise TorchlinkError("`--slim` keeps what the runs use; add `--run '{} app.py'`")
    for name in sorted({COMPILE, BYTECODE}.intersection(options.without, options.keep)):
        raise TorchlinkError(f"`--keep {name}` undoes `--without {name}`; drop one of them")
    if options.run and os.pathsep in os.path.realpath(options.output):
        reason = f"PYTHONPATH cannot name a folder with `{os.pathsep}` in its path"
        raise FileError(options.output, reason)
