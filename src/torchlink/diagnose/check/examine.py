"""Everything that can be wrong with one staged target."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from torchlink.diagnose.classify import copies, quiet, slim
from torchlink.diagnose.diagnosis import Diagnosis, findings
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.findings import Library, Report, Target
from torchlink.libtorch import names
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.runtime.linux import missing_at_first_use
from torchlink.libtorch.releases.fitting import releases_for, stable_since
from torchlink.loader.facts import ExecutableStack, LoadFact, MissingLibrary, StaticTlsFull
from torchlink.loader.process import Load

if TYPE_CHECKING:
    from torchlink.libtorch.models.reader import Model


class Checked(NamedTuple):
    """A report before its English is written."""

    diagnoses: Sequence[Diagnosis] = ()
    targets: Sequence[Target] = ()
    torch: Install | None = None
    """The torch that Python was taken to import."""

    @property
    def ok(self) -> bool:
        """Whether no diagnosis is an error."""
        return not any(found.is_error for found in self.diagnoses)

    def without(self, unwanted: Callable[[Diagnosis], object]) -> "Checked":
        """Less those diagnoses."""
        return self._replace(diagnoses=[found for found in self.diagnoses if not unwanted(found)])

    def report(self) -> Report:
        """In words, the most important first."""
        torch = self.torch
        place = torch and (torch.wheel or (torch.python.prefix if torch.python else torch.root))
        return Report(findings(self.diagnoses), tuple(self.targets), environment=place or None)


def not_checked(path: str, reason: str) -> Checked:
    """For a file that could not be judged."""
    return Checked((), [Target(path, unchecked=(reason,))])


def examine(
    context: Context,
    facts: list[LoadFact],
    models: Sequence["Model"] = (),
    *,
    whole_process: bool = True,
) -> list[Diagnosis]:
    """Judge the facts, and look for the faults that no loader reports.

    A scan judges the `whole_process` once, with `import torch`, and then only each file's own part.
    """
    facts = [fact for fact in facts if _is_fault(fact, context, whole_process)]
    found, facts = copies.two_torches(context, facts)
    found += copies.static_beside_another(context, whole_process)
    if context.platform == "windows":
        from torchlink.diagnose.classify import windows

        stub, later = windows.opened_later(context) if whole_process else ([], [])
        found += [*windows.other_python_dll(context), *windows.other_runtime(context)]
        found += [*windows.old_runtime(context), *stub]
        facts += later
    elif context.platform == "linux" and whole_process and context.process:
        facts += missing_at_first_use(context.process, bool(context.imports_torch or context.gpu))
    if facts:
        from torchlink.diagnose.classify.facts import judge
        from torchlink.diagnose.evidence.sources import Files

        found += judge(facts, Files(context))
    reported = {diagnosis.code for diagnosis in found}
    if "python-version-mismatch" not in reported:
        found += quiet.other_python_tag(context)
    if not reported & {"torch-version-mismatch", "cxx11-abi-mismatch"}:
        found += quiet.broken_pin(context)
    if "cuda-version-mismatch" not in reported:
        found += quiet.second_cuda(context)
    if context.gpu and "cpu-only-torch" not in reported:
        from torchlink.diagnose.classify.gpu_code import no_code_for_gpu

        found += no_code_for_gpu(context, with_torch=whole_process)
    if whole_process:
        found += copies.two_registrations(context)
    if whole_process and "duplicate-libtorch" not in reported:
        found += slim.removed_code(context, models)
    if models:
        from torchlink.diagnose.classify.operators import lacked_by_models

        found += lacked_by_models(context, models)
    return found + quiet.cuda_dropped(context) + copies.two_openmp(context)


def _is_fault(fact: LoadFact, context: Context, whole_process: bool) -> bool:
    if isinstance(fact, ExecutableStack) and not fact.refused:
        # One that still loads is worth a word only in a file that the user has named.
        own = context.load.added if context.load and whole_process else ()
        return any(module.path == fact.path and not names.is_torch(fact.path) for module in own)
    if isinstance(fact, StaticTlsFull):
        return whole_process or fact.alone  # a scan opens files together that no program does
    # A driver that is opened only when a GPU is used may well be absent.
    optional = isinstance(fact, MissingLibrary) and fact.stage == "call"
    return not (optional and names.stem(fact[0]) in names.DRIVER)


def describe(context: Context, unchecked: Sequence[str], with_releases: bool) -> Target:
    """The target's closure in load order, and the releases that could serve it."""
    root = context.root
    assert context.target
    if not root or not context.load:
        return Target(context.target, unchecked=tuple(unchecked))
    others = [module.binary for module in context.load.closure]
    fitting = releases_for(root.binary, others) if with_releases else None
    links = any(names.is_torch(needed.name) for needed in root.binary.needed)
    return Target(
        context.target,
        tuple(_libraries(context.load)),
        None if fitting is None else tuple(fitting),
        tuple(unchecked),
        stable_since(root.binary) if links else None,
    )


def _libraries(load: Load) -> Iterable[Library]:
    seen: set[object] = {load.root}
    for module in load.closure:
        if module.rule == "LD_PRELOAD" and module not in seen:
            seen.add(module)
            yield Library(module.name, module.path, None, module.rule)
    for module in load.closure:
        for name, found in module.dependencies.items():
            if (found or name) in seen:
                continue
            seen.add(found or name)
            if not found or found.is_nearby_copy:
                yield Library(
                    name, None, module.path, "assumed" if name in module.assumed else None
                )
            else:
                rule = found.rule if found in load.added else f"loaded earlier, by {found.rule}"
                yield Library(name, found.path, module.path, rule)
