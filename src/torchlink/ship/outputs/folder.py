"""A bundle: `bin` and `lib`, which run wherever the folder is moved, on a machine without torch."""

import os
from dataclasses import asdict, dataclass

from torchlink.base.environment import Environment
from torchlink.base.errors import TorchlinkError
from torchlink.base.paths import is_within
from torchlink.base.text import file_name, named
from torchlink.diagnose.check.run import diagnose_file
from torchlink.diagnose.check.stage import Request
from torchlink.diagnose.diagnosis import Diagnosis
from torchlink.libtorch import names
from torchlink.libtorch.models.cpu import cpu_need
from torchlink.libtorch.operators.registrations.reader import links_torch
from torchlink.loader.platforms import process_type
from torchlink.packages.distributions import owner
from torchlink.ship import manifest, system
from torchlink.ship.collect import samples
from torchlink.ship.collect.application import Application
from torchlink.ship.pipeline import Output
from torchlink.ship.plan import Entry
from torchlink.ship.runs import Outcome, Run, Setting


@dataclass(frozen=True)
class BundledFile:
    """One file of a bundle. `path` counts from the bundle's folder, with forward slashes."""

    path: str
    size: int
    sha256: str
    origin: str
    package: str | None
    reason: str


class Folder(Output[Application]):
    """`files` and `instruction_sets` are known once it is described."""

    noun, format = "bundle", manifest.BUNDLE

    def check(self, folder: str) -> None:
        """`check`, on a machine that has no torch and no variables."""
        plan, environment = self.plan, self.plan.environment
        bare = Environment({"SYSTEMROOT": environment.get("SYSTEMROOT")}, environment.platform)
        users = (member for member in plan.opened if links_torch(member.module.binary))
        opened = tuple(os.path.join(folder, member.path) for member in users)
        request = Request(bare, library_path="", after=opened)
        checked = diagnose_file(os.path.join(folder, plan.target.path), request, plan.models)
        checked = checked.without(lambda found: self._is_this_machines(found, folder))
        for finding in checked.report().findings:
            # A plug-in may take symbols from its host.
            from_host = finding.code == "undefined-symbol" and plan.target.path.startswith("lib/")
            if finding.code == "cuda-library-dropped":
                continue
            if finding.severity == "error" and not from_host:
                raise TorchlinkError(
                    f"the bundle would not work: {finding.message} [{finding.code}]"
                )
            plan.notes.append(finding.message)

    def _is_this_machines(self, found: Diagnosis, folder: str) -> bool:
        """It need not have a GPU, and a model may be compiled for a newer system or CPU."""
        if found.code == "library-not-found" and found.concerns:
            return all(system.is_driver(file_name(name)) for name in found.concerns)
        of_model = any(found.subject == model.path for model in self.plan.models)
        in_bundle = any(library.startswith(folder) for library in found.concerns)
        too_old = found.code in ("glibc-too-old", "libstdcxx-too-old", "wrong-architecture")
        return of_model and too_old and not in_bundle

    def setting(self, folder: str, original: Setting) -> Setting:
        """The folders of the originals leave the search variable; a host's own stay."""
        environment = self.plan.environment
        variable = process_type(environment.platform).search_variable
        origins = {os.path.realpath(os.path.dirname(m.source)) for m in self.plan.members}
        origins.discard(os.path.realpath(os.path.join(environment.get("SYSTEMROOT"), "System32")))
        kept = (f for f in environment.paths(variable) if os.path.realpath(f) not in origins)
        bare = environment.with_variables(**{variable: os.pathsep.join(kept)}, LD_PRELOAD="")
        return Setting(os.path.join(folder, self.plan.target.path), bare, watch_loader=True)

    def judge(self, run: Run, outcome: Outcome, folder: str) -> None:
        """A host such as Python has libraries of its own. The bundle's must be in the bundle."""
        folder = os.path.realpath(folder)
        for library in samples.loaded(outcome):
            path, user = os.path.realpath(library.path), os.path.realpath(library.by)
            if is_within(path, folder) or system.is_system(library.name, "linux"):
                continue
            original = any(samples.is_same(path, member.source) for member in self.plan.members)
            for_bundle = is_within(user, folder) and (original or "/" not in library.name)
            if for_bundle or names.is_torch(library.path):
                raise TorchlinkError(
                    f"--run `{run.text}` loads {library.path} from outside the bundle, "
                    f"for `{file_name(library.by)}`"
                )

    def hint(self, outcome: Outcome) -> str:
        """The files that `--include` left out."""
        if secrets := self.plan.secrets:
            return f"; the bundle lacks {named(secrets)}, which may hold secrets"
        return super().hint(outcome)

    def describe(self, folder: str) -> dict[str, object]:
        """The binaries come first, then the licences and what was included."""
        plan = self.plan
        entries = sorted(plan.kept(), key=lambda e: (e.as_is, e.purpose == "included"))
        self.files = tuple(self._file(entry, folder) for entry in entries)
        self.cpus = {model.path: cpu_need(model) for model in plan.models}
        self.instruction_sets = sorted({s for c in self.cpus.values() for s in c.instruction_sets})
        # Only macOS's own libraries are known by their paths; any other path is the builder's.
        on_macos = plan.left_out if plan.platform == "macos" else ()
        by_path = {name for name in on_macos if system.is_system(name, "macos")}
        return {
            "target": plan.target.path,
            "platform": plan.platform,
            "machine": plan.target.module.binary.machine,
            "torch": plan.torch.version if plan.torch and plan.has("c10") else None,
            "device": "cuda" if plan.has("torch_cuda") else "cpu",
            "glibc": plan.glibc,
            "glibcxx": plan.glibcxx,
            "instruction_sets": self.instruction_sets,
            "system": sorted({n if n in by_path else file_name(n) for n in plan.left_out}),
            "operators": plan.slimmed.operators if plan.slimmed else None,
            "files": list(map(asdict, self.files)),
        }

    def _file(self, entry: Entry, folder: str) -> BundledFile:
        """Its origin is a path in torch's `site-packages`, or a name: no folder of the builder."""
        site = self.plan.torch.site if self.plan.torch else None
        origin, package = os.path.basename(entry.source), self.plan.licensed.get(entry.source)
        if entry.purpose == "included":
            origin, package = entry.path, None
        elif site and is_within(os.path.normpath(entry.source), site) and owner(entry.source):
            origin = os.path.relpath(entry.source, site).replace(os.sep, "/")
        written = manifest.record(folder, entry.path)
        return BundledFile(**written, origin=origin, package=package, reason=entry.purpose)
