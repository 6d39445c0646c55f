"""Judging whole environments and packages without false alarms.

Many files of a healthy environment cannot be loaded alone and never are: variants for other
GPUs, plug-ins, libraries that a sibling opens. So only the files that Python or torch opens
(the roots) are judged, and each distribution as a whole.

1. Each cause is reported once for a distribution. One that an earlier folder on Python's path
   hides is left out. The files of an editable or `egg-info` install are sought in its packages.
2. A missing library is assumed to be opened first if the same distribution ships it, or one that
   it requires. For an extension, the distribution's Python code must open some library, or another
   extension must bring this one. A missing symbol is assumed to come from a library that another
   file loads with this one, or from any sibling if the code says `RTLD_GLOBAL`.
3. A root that lacks a library or symbol of torch's is an error. Any other fault is an error if the
   package requires the file (`importance.py`), or if no root loads. Otherwise it is unchecked.
   So is a required file whose missing library the package's own code opens by name.
4. Roots whose paths differ only in digits are variants. One that loads is enough; none is a
   warning.
5. Beside a CUDA torch, a distribution whose CUDA files all lack their runtime gets a warning. With
   `--gpu`, kernels for other GPUs are not a fault beside a file that has them for this one.
6. Where paths name several releases of torch, only the files for this one are judged. If there are
   none, that is an error when the metadata refuses this torch, or when the nearest release's
   operators do not load; otherwise it is a warning.
7. A file that is named for an accelerator (`ops_cuda.so`) is optional beside files that are not.
   Of `ops_cpu.so` and `ops_cuda.so` both must load, unless the Python code that opens them asks
   torch whether there is a GPU.
8. A failure that the package catches is a warning. It stays an error if the file was built for
   another release or ABI, has kernels for the CPU, or has operators that the import goes on to
   use, and with `--gpu`.
"""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from torchlink.base.errors import FileError
from torchlink.base.grouping import grouped
from torchlink.base.text import file_name, listed
from torchlink.diagnose.check.examine import Checked, describe, examine
from torchlink.diagnose.check.gather import Gatherer
from torchlink.diagnose.check.importance import Importance
from torchlink.diagnose.check.load_order import loader_mentions, preloaded
from torchlink.diagnose.check.stage import open_target
from torchlink.diagnose.diagnosis import Diagnosis, Text, surest
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.findings import Target
from torchlink.formats.binary import Binary
from torchlink.formats.files import read_binary
from torchlink.libtorch import names
from torchlink.libtorch.releases.fitting import stable_since
from torchlink.libtorch.releases.package_files import PackageFiles
from torchlink.libtorch.variants import release_named
from torchlink.loader.facts import ExecutableStack, LoadFact, MissingLibrary
from torchlink.loader.process import Module, Process
from torchlink.packages.contents import name_in, sources_of
from torchlink.packages.distributions import Distribution
from torchlink.packages.python import init_function
from torchlink.packages.versions import meets

_NOT_TORCHS = (
    "undefined-symbol",
    "dependency-version-mismatch",
    "python-version-mismatch",
    "wrong-architecture",
    "invalid-binary",
    "static-tls",
)
_OF_THE_BUILD = ("cpu-only-torch", "accelerator-mismatch")
_ROOTS_A_PROCESS = 100


class _Outcome(NamedTuple):
    path: str
    diagnoses: list[Diagnosis]
    target: Target
    required: bool = False
    """Whether it fails, and its package cannot be imported without it."""

    @property
    def loads(self) -> bool:
        return not _fails(self.diagnoses)


class Scan:
    """Judges distributions, each in a fork of the process that has imported torch."""

    def __init__(self, context: Context, with_releases: bool) -> None:
        self._base = context
        self._with_releases = with_releases
        self._gatherer = Gatherer(context)
        self._known = set[LoadFact]()
        self._told = set[object]()
        self._lacked_versions: dict[Module, list[LoadFact]] = {}

    def skip(self, facts: Sequence[LoadFact], diagnoses: Sequence[Diagnosis]) -> None:
        """These were reported with `import torch`, and every root would repeat them."""
        self._known.update(facts)
        self._told.update(found.fault for found in diagnoses)

    def distribution(self, package: Distribution | None, files: Sequence[str]) -> Checked:
        """The verdict on one distribution's compiled files."""
        libraries, unread = self._read(package, files)
        whole = PackageFiles(libraries, lambda: sources_of(package))
        choice = whole.choice(self._base.torch_version, self._base.build.kind)
        chosen = [*choice.needed, *choice.optional]
        passed_over = set(whole.using_torch).difference(chosen)
        in_play = {name: binary for name, binary in libraries.items() if name not in passed_over}
        roots = {b.path: n in chosen for n, b in in_play.items() if n in chosen or _is_extension(b)}
        optional = {libraries[name].path for name in choice.optional}
        importance = Importance(package, [b.path for b in libraries.values()], self._base.platform)
        outcomes = _lowered(_marked(self._outcomes(package, roots), package, importance), optional)
        diagnoses, targets = _weigh(self._without_other_gpus(outcomes), importance)
        if not choice.served and (nearest := list(filter(release_named, chosen))):
            name = max(nearest, key=whole.offers_something)
            context = open_target(self._fork(), libraries[name].path, package)
            diagnoses = _unserved(context, whole, name, diagnoses)
        cuda_users = {
            binary.path: runtimes
            for binary in in_play.values()
            if (runtimes := [n.name for n in binary.needed if names.stem(n.name) == "cudart"])
        }
        if not diagnoses and cuda_users:
            diagnoses = self._no_cuda_variant(package, cuda_users)
        return Checked(diagnoses, [*targets, *unread])

    def _read(
        self, package: Distribution | None, files: Sequence[str]
    ) -> tuple[dict[str, Binary], list[Target]]:
        """The libraries by their names in the package, and the files that cannot be read."""
        libraries, unread = {}, []
        top = "" if package or not files else os.path.commonpath([*map(os.path.dirname, files)])
        cpu = self._base.process.machine if self._base.process else None
        for path in files:
            try:
                binary = read_binary(path, cpu)
                if binary.platform == self._base.platform and binary.kind == "library":
                    _is_extension(binary)  # damage shows only when its symbols are read
                    name = name_in(package, path) if package else os.path.relpath(path, top)
                    libraries[name] = binary
            except FileError as error:
                unread.append(Target(path, unchecked=(error.reason,)))
        return libraries, unread

    def _outcomes(self, package: Distribution | None, roots: dict[str, bool]) -> list[_Outcome]:
        outcomes: list[_Outcome] = []
        shared = self._base
        for index, (path, with_torch) in enumerate(roots.items()):
            # Plain extensions share a process, as they share their large private libraries.
            if index % _ROOTS_A_PROCESS == 0:
                shared = self._fork()
            try:
                context = open_target(self._fork() if with_torch else shared, path, package)
                proven = not with_torch and any(outcome.loads for outcome in outcomes)
                proven = proven and _as_published(context)
                outcomes.append(self._outcome(context, with_torch, proven))
            except FileError as error:
                unread = Target(path, unchecked=(str(error),))
                outcomes.append(_Outcome(path, [], unread))
        return outcomes

    def _without_other_gpus(self, outcomes: list[_Outcome]) -> list[_Outcome]:
        """Kernels for other GPUs are not a fault beside a file that serves the one of `--gpu`."""
        if not self._base.gpu or all(outcome.loads for outcome in outcomes):
            return outcomes
        from torchlink.formats.cuda.fatbin import gpu_code

        working = (o.path for o in outcomes if o.loads and o.target.libraries)
        if not any(gpu_code(read_binary(path)) for path in working):
            return outcomes
        return [
            o._replace(diagnoses=[f for f in o.diagnoses if f.code != "gpu-arch-unsupported"])
            for o in outcomes
        ]

    def _versions(self, process: Process, module: Module) -> list[LoadFact]:
        if module not in self._lacked_versions:
            self._lacked_versions[module] = process.versions(module)
        return self._lacked_versions[module]

    def _fork(self) -> Context:
        assert self._base.process
        return self._base._replace(process=self._base.process.fork())

    def _outcome(self, context: Context, with_torch: bool, proven: bool) -> _Outcome:
        """Of a file that is `proven`, only the libraries and their versions are looked for."""
        assert context.process
        assert context.load
        assert context.target
        facts: list[LoadFact]
        unchecked: list[str]
        if proven:
            versions = (f for m in context.load.closure for f in self._versions(context.process, m))
            facts, unchecked = [*context.load.faults, *versions], []
        else:
            facts, unchecked = self._gatherer.facts(context, [context.load])
        ignored = {*self._known, *preloaded(facts, context, assume=True)}
        drivers = [
            f for f in facts if isinstance(f, MissingLibrary) and names.stem(f.name) in names.DRIVER
        ]
        unchecked += [f"needs the GPU driver's {fact.name}" for fact in drivers[:1]]
        facts = [f for f in facts if f not in ignored and f not in drivers]
        facts = [f for f in facts if not isinstance(f, ExecutableStack) or f.refused]
        judged = facts or with_torch or not proven
        diagnoses = examine(context, facts, whole_process=False) if judged else []
        diagnoses = [found for found in diagnoses if found.fault not in self._told]
        target = describe(context, unchecked, self._with_releases and with_torch)
        return _Outcome(context.target, diagnoses, target)

    def _no_cuda_variant(
        self, package: Distribution | None, users: dict[str, list[str]]
    ) -> list[Diagnosis]:
        """Beside a CUDA torch: a package that has CUDA files, of which none finds its runtime."""
        if not (self._base.torch and self._base.torch.has_cuda):
            return []
        have = self._base.build.cuda_major
        wanted = sorted({name for runtimes in users.values() for name in runtimes})
        if have in map(names.cuda_major, wanted):
            return []
        for path, runtimes in users.items():
            context = open_target(self._fork(), path, package)
            if context.root and any(map(context.root.dependencies.get, runtimes)):
                return []
        from torchlink.diagnose.causes.cuda_version_mismatch import no_variant

        return [no_variant(context, list(users), wanted)]


def _is_extension(binary: Binary) -> bool:
    return bool(binary.lookup(init_function(binary.path)))


def _as_published(context: Context) -> bool:
    """Whether a file and all that it brings are the system's, or unchanged since a wheel's repair.

    Such files were linked against each other, and binding them all would take most of the run.
    """
    package, process = context.package, context.process
    if not package or not process or not context.load or "manylinux" not in package.read("WHEEL"):
        return False
    return all(
        process.is_system(module)
        or package.recorded_size(module.path) == str(len(module.binary.data))
        for module in context.load.added
    )


def _marked(
    outcomes: list[_Outcome], package: Distribution | None, importance: Importance
) -> list[_Outcome]:
    if not outcomes[1:]:
        return outcomes  # a file that is alone counts in any case
    return [
        o._replace(required=_surely_fails(o, package) and importance.is_required(o.path))
        for o in outcomes
    ]


def _surely_fails(outcome: _Outcome, package: Distribution | None) -> bool:
    """Not if it lacks only libraries that its package opens first, from a folder of its choice."""

    def may_be_opened(name: str) -> bool:
        return package is not None and loader_mentions(package, file_name(name))

    errors = (found for found in outcome.diagnoses if found.is_error)
    return not all(
        f.code == "library-not-found" and f.concerns and all(map(may_be_opened, f.concerns))
        for f in errors
    )


def _excused(outcome: _Outcome, importance: Importance) -> _Outcome:
    """A package that catches the failure of a file does without it.

    That is no excuse for a file that was built for another torch: it was meant to work here.
    """
    errors = [found for found in outcome.diagnoses if found.is_error]
    if not errors or any(_is_serious(f) and f.code not in _OF_THE_BUILD for f in errors):
        return outcome
    if errors[0].context.gpu or not importance.is_dispensable(outcome.path):
        return outcome
    note = "its package catches this error, and goes on without the file"
    return outcome._replace(diagnoses=[found.warning_if().noting(note) for found in errors])


def _lowered(outcomes: list[_Outcome], optional: set[str]) -> list[_Outcome]:
    """A package works without its optional files, so beside sound ones they get a warning."""
    if not all(outcome.loads for outcome in outcomes if outcome.path not in optional):
        return outcomes
    optional = optional.difference(outcome.path for outcome in outcomes if outcome.required)
    note = "the package's other files load, so it may work without this one"
    return [
        o._replace(diagnoses=[f.warning_if().noting(note) for f in o.diagnoses if f.is_error])
        if o.path in optional and not o.loads
        else o
        for o in outcomes
    ]


def _unserved(
    context: Context, whole: PackageFiles, nearest: str, diagnoses: list[Diagnosis]
) -> list[Diagnosis]:
    """No file is for this torch. The `diagnoses` are of those that come nearest.

    Some packages then do without, or take the nearest: for those it is not an error.
    """
    assert context.root
    from torchlink.diagnose.causes.torch_version_mismatch import no_file_for_release

    refused = not meets(context.torch_version or "", context.pin)
    fails = _fails(diagnoses)
    if not refused and not fails and stable_since(context.root.binary):
        return diagnoses
    found = no_file_for_release(context, context.root.path, whole.named_releases)
    if not refused and not (fails and whole.offers_something(nearest)):
        return [found.warning_if().noting("the package may work without it")]
    return [found, *(other for other in diagnoses if other.code in _OF_THE_BUILD)]


def _weigh(
    outcomes: list[_Outcome], importance: Importance
) -> tuple[list[Diagnosis], list[Target]]:
    """Which of the roots' failures matter. Those that may not are listed as unchecked."""
    families = grouped(outcomes, lambda o: o.path if o.required else re.sub(r"\d+", "#", o.path))
    # Files that differ only in digits are variants, of which one that loads is enough.
    lost = [family for family in families.values() if not any(o.loads for o in family)]
    # The last variant speaks for the others, as it is for the newest release of what it needs.
    failed = [outcome for family in lost for outcome in reversed(family)]
    kept = [found for outcome in outcomes if outcome.loads for found in outcome.diagnoses]
    doubts: dict[str, tuple[str, ...]] = {}
    if any(o.required or any(map(_is_serious, o.diagnoses)) for o in failed):
        for outcome in failed:
            serious = list(filter(_is_serious, outcome.diagnoses))
            # What it lacks of torch comes first: the right torch may bring the rest.
            told = serious or (outcome.diagnoses if outcome.required else [])
            kept += _excused(outcome._replace(diagnoses=told), importance).diagnoses
        kept += _lacked_by_all(failed) if len(failed) == len(outcomes) and _fails(kept) else ()
    elif len(failed) == len(outcomes):
        kept += [found for outcome in failed for found in _excused(outcome, importance).diagnoses]
    else:
        kept += [_none_loads(family) for family in lost if family[1:]][:1]
        alone = (family[0] for family in lost if not family[1:])
        doubts = {
            o.path: tuple(f"may be optional: {_of_it(f)}" for f in o.diagnoses) for o in alone
        }
    targets = [
        o.target._replace(unchecked=o.target.unchecked + doubts.get(o.path, ())) for o in outcomes
    ]
    return _one_a_cause(kept), targets


def _fails(diagnoses: list[Diagnosis]) -> bool:
    return any(found.is_error for found in diagnoses)


def _lacked_by_all(outcomes: list[_Outcome]) -> list[Diagnosis]:
    """A library that no root loads without, and that another torch would not bring."""

    def is_foreign(found: Diagnosis) -> bool:
        of_torch = any(names.is_torch(name) or names.is_nvidia(name) for name in found.concerns)
        return found.code == "library-not-found" and found.is_error and not of_torch

    lacked = [list(filter(is_foreign, outcome.diagnoses)) for outcome in outcomes]
    return [found for some in lacked for found in some] if all(lacked) else []


def _of_it(found: Diagnosis) -> str:
    """The headline, for a list that appears under the file's name."""
    return found._replace(context=found.context._replace(target_is_it=True)).text().headline


def _is_serious(found: Diagnosis) -> bool:
    """What a root lacks of torch is an error even beside roots that load."""
    if found.code == "library-not-found":
        return any(map(names.is_torch, found.concerns))
    return found.code not in _NOT_TORCHS


def _none_loads(family: list[_Outcome]) -> Diagnosis:
    lacking = [
        next((lib.name for lib in o.target.libraries if not lib.path), file_name(o.path))
        for o in family
    ]
    pattern = re.sub(r"\d+", "*", os.path.basename(family[0].path))

    def reword(text: Text) -> Text:
        headline = (
            f"none of the {len(family)} variants of `{pattern}` can load, so a feature is lost"
        )
        notes = [f"one is enough; they lack {listed(lacking, 12, 'or')}", text.headline]
        return text._replace(headline=headline, notes=notes)

    return (
        next(found for found in family[-1].diagnoses if found.is_error).warning_if().adding(reword)
    )


def _one_a_cause(diagnoses: list[Diagnosis]) -> list[Diagnosis]:
    """A distribution's files fail together, so each cause is told once, by its surest file."""
    by_code = grouped(diagnoses, lambda found: found.code)
    release = by_code.get("torch-version-mismatch", [])
    abi = by_code.pop("cxx11-abi-mismatch", []) if any(d.is_error for d in release) else []
    merged = []
    for group in by_code.values():
        first, rest = surest(group), [*group, *abi] if group is release else group
        named = (first.target, first.subject)
        others = dict.fromkeys(
            file_name(d.target) for d in rest if d.target and d.target not in named
        )
        merged.append(first.noting(f"also in {listed(list(others))}") if others else first)
    return merged
