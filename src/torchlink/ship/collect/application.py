"""The collector of `bundle`: a program or library, with its models and what `--include` names."""

import os
from pathlib import Path

from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.output import scratch_folder
from torchlink.base.paths import as_opened
from torchlink.base.text import file_name
from torchlink.diagnose.check.run import make_request
from torchlink.diagnose.check.stage import read_target
from torchlink.formats.files import read_binary
from torchlink.libtorch.models.reader import compiled_libraries, read_model
from torchlink.loader.platforms import process_type
from torchlink.ship.collect import includes, models, samples, targets
from torchlink.ship.collect.program import Program
from torchlink.ship.keep import read_keep
from torchlink.ship.plan import Code, Entry, Job
from torchlink.ship.runs import Run, Setting
from torchlink.slim.needs import Needs


class Application(Program):
    """A model that is included counts as declared."""

    command = "torchlink bundle --slim"

    def __init__(self, target: str, job: Job) -> None:
        options, host = job.options, job.environment.platform
        request = make_request(job.environment, options.torch)
        targets.refuse_python(target, options.output, host)
        binary = read_target(target, request)
        targets.refuse_binary(binary, options.output, host)
        if options.glibc and binary.platform != "linux":
            raise FileError(target, f"is for {binary.platform}, and `--glibc` is for Linux")
        if options.slim and (binary.platform, binary.machine) != ("linux", "x86_64"):
            raise TorchlinkError(
                f"`--slim` works for x86-64 Linux only, and `{target}` is for "
                f"{binary.machine} {binary.platform}; bundle it without `--slim`"
            )
        included, self.secrets = includes.find(options.include, options.output)
        declared = set(map(os.path.realpath, options.model))
        others = [each for each in included if os.path.realpath(each.origin) not in declared]
        self.models = [read_model(path) for path in options.model]
        more_models, binaries = includes.contents(others)
        self.models += more_models
        self.binaries = [
            b for b in binaries if (b.platform, b.machine) == (binary.platform, binary.machine)
        ]
        super().__init__(as_opened(target), request, job)
        for number, model in enumerate(self.models):
            for library in compiled_libraries(model, os.path.join(job.scratch, str(number))):
                self.add_compiled(model, library)
                label = f"the code in `{model.path}`"
                self.other_code.append(Code(label, "model", read_binary(library)))
            models.add(self, model)
        for library in (each.path for each in self.binaries if each.kind != "program"):
            self.add_included(library, {file_name(each.path) for each in self.binaries})
        self.other_code += [Code(f"`{each.path}`", "own", each) for each in self.binaries]
        includes.add(self, included)
        self.keep = read_keep(options, self.entries)

    def run_original(self, run: Run) -> None:
        """Add the libraries that the members open."""
        original = Setting(self.target.source, self.environment, watch_loader=True)
        with models.suspected(self, self.models):
            run.learn(original, self._helped(original))
            seen = samples.shows(run.expected, self.target.module.binary.path, self.target.name)
            if not seen and self._is_ignored_by(run):
                raise TorchlinkError(
                    f"--run `{run.text}` gives the same result with an empty file for the target, "
                    "so it cannot check the bundle"
                )
        for library in samples.loaded(run.expected):
            opener = next((m for m in self.members if samples.is_same(library.by, m.source)), None)
            if library.opened and opener and library.is_relative:
                self.add_opened(file_name(library.name), library.path, opener)

    def refuse_incomplete(self) -> None:
        """Once the runs have added what they opened, nothing may be missing."""
        for model in self.models:
            models.require(self, model)
        super().refuse_incomplete()

    def slim_needs(self, library: Entry) -> Needs:
        """All that the other binaries and the models use."""
        self.keep_links(next(member for member in self.members if member is library))
        library.changes.run_paths = ["$ORIGIN"]
        users = [member.module.binary for member in self.members if member is not library]
        users += [code.binary for code in self.other_code]
        return Needs([binary.path for binary in users], self.models)

    def _is_ignored_by(self, run: Run) -> bool:
        """Under `env -i` or in a container, a command uses the target without being seen to."""
        if run.words[0] == "{}" or self.environment.platform == "windows":
            return False  # Windows may answer an empty program or DLL with a dialog, and wait.
        with scratch_folder() as folder:
            (empty := Path(folder, self.target.name)).touch()
            return run.is_expected(run.attempt(run.original._replace(subject=str(empty))))

    def _helped(self, original: Setting) -> Setting | None:
        """For an original that cannot run by itself: the libraries that its copy will get."""
        environment = self.environment
        variable = process_type(environment.platform).search_variable
        unfound = [m.source for m in self.members if m.module.is_nearby_copy]
        added = [m.source for m in self.members if m.name in self.target.changes.added]
        if self.platform != environment.platform or not (unfound or added):
            return None
        folders = [*map(os.path.dirname, unfound + added), *environment.paths(variable)]
        variables = {
            variable: os.pathsep.join(dict.fromkeys(folders)),
            "LD_PRELOAD": " ".join([*map(file_name, added), environment.get("LD_PRELOAD")]).strip(),
        }
        return original._replace(environment=environment.with_variables(**variables))
