import re

from torchlink.diagnose.advice.packages import compile_it, fitting_build, name_in_log
from torchlink.diagnose.cause import Answer, Cause, Context, Cure, Symptom, Text, deciding, reads
from torchlink.libtorch.known.table import package_of_module

CAUSE = Cause("swallowed-import", rank=345, group="Libraries").with_manual(
    summary="an extension failed to load, and the program hid the reason",
    why="""Many packages catch the `ImportError` of their extension and go on, or raise words of
    their own. The program then fails later, on a name that is not defined. Most often the
    extension was never compiled, or was compiled for another torch.""",
    cures=(
        "Run `torchlink explain` on the machine where it fails, which reads the package's files.",
        "Or import the extension by hand, after torch, to see the first error.",
    ),
)
_RIVALS = ("torch-version-mismatch", "built-without-gpu")
_EXTENSION = (
    r"(?-i:_C|_ext|_backend|MSDA|\w{1,60}_(?:cuda|CUDA|ext|cpp|C|kernels?|backend)(?<!use_cuda)"
    r"(?<!is_cuda)(?<!has_cuda)(?<!no_cuda))"
)
"""How torch's extensions are commonly named."""
_FRAME = r"File \"(?P<file>[^\"\n]{1,400})\", line[^\n]{1,200}\n"


def _told(context: Context) -> bool:
    return context.shows_facts or context.shows("windows-load", "hidden-reason", "refused-release")


@reads(
    "unbound-extension",
    rf"{_FRAME}[^\n]{{0,200}}?\b(?P<name>{_EXTENSION})\.\w[^\n]{{0,300}}\n(?:[ ~^]{{1,300}}\n)?(?P<said>NameError: name '(?P=name)' is not defined)",
    rf"{_FRAME}[^\n]{{0,200}}?(?<![\w.])(?P<name>{_EXTENSION})\.(?P<other>\w{{1,99}})[^\n]{{0,300}}\n(?:[ ~^]{{1,300}}\n)?(?P<said>AttributeError: 'NoneType' object has no attribute '(?P=other)')",
)
def _unbound(context: Context, said: Symptom) -> Answer:
    if _told(context):
        return None
    if re.search(r"[/\\]torch[/\\]__init__\.py$", said.file):
        return _imported_twice(context, said)
    return _undefined_name(context, said)


@CAUSE.diagnosis(*_RIVALS)
def _undefined_name(context: Context, said: Symptom) -> Text:
    folders = re.split(r"[/\\]+", said.file)[:-1]
    package = context.clues.package or next(filter(package_of_module, reversed(folders)), None)
    module = said.name
    if module.startswith("_") and (package := package or _checkout(folders)):
        module = f"{package}.{module}"
    show = _show(context, module)
    cures = [show]
    if name := package_of_module(module):
        rebuilt = [cure for cure in compile_it(context, name, None, with_gpu=True) if cure.command]
        cures = [*rebuilt, show]
    headline = f"the import of the extension `{said.name}` failed, and the program hid its error"
    return Text(headline, [said.note], cures[:1], cures[1:])


def _checkout(folders: list[str]) -> str | None:
    """A repository's package is commonly named after it: `Grounding-DINO/groundingdino`."""
    plain = [re.sub(r"[-_]", "", folder.lower()) for folder in folders]
    named = (
        f for i, f in enumerate(folders) if i and plain[i] == plain[i - 1] and f.isidentifier()
    )
    return next(named, None)


def _show(context: Context, module: str | None) -> Cure:
    if not module or module.startswith("_") or module == "MSDA":  # not the name that imports it
        return deciding("why it failed", ("torchlink", "check"), "this reads every extension")
    command = (context.clues.interpreter or "python", "-c", f"import torch, {module}")
    return deciding("why it failed", command, "this shows the error")


@reads(
    "own-library",
    r"(?:ImportError|OSError): (?:Cannot|Could not|Failed to|Unable to) load [\w +.-]{1,60}? (?:C\+\+|native|compiled) (?:library|extension)",
)
def _own_library(context: Context, said: Symptom) -> Answer:
    """A package puts its own words in place of the loader's."""
    return None if _told(context) else _own_words(context, said)


@CAUSE.diagnosis(*_RIVALS)
def _own_words(context: Context, said: Symptom) -> Text:
    notes = [said.note, "the reason may be earlier in the whole traceback"]
    headline = "a package's library failed to load, and the package hid the reason"
    cures = fitting_build(context._replace(in_python=True)) if name_in_log(context) else []
    return Text(headline, notes, cures[:1] or [_show(context, None)])


@reads("imported-twice", r"function '_has_torch_function' already has a docstring")
@CAUSE.diagnosis(confidence="likely")
def _imported_twice(context: Context, said: Symptom) -> Text:
    command = (context.clues.interpreter or "python", "-c", "import torch")
    cure = deciding("why", command, "restart the process or the notebook's kernel, if this works")
    headline = "torch is imported again in a process where its import failed, or torch was replaced"
    return Text(headline, [said.note], [cure])


@reads(
    "unbuilt",
    r"<file:before>torch_extensions(?P<name>[/\\][^\s:]{1,400})[/\\][^\s:/\\]{1,200}\.so: cannot open shared object",
)
@CAUSE.diagnosis(confidence="likely")
def _unbuilt(context: Context, said: Symptom) -> Text:
    folder = f"{said.file}torch_extensions{said.name}"
    cure = deciding("why", ("ninja", "-C", folder), "this finishes the build, or shows its error")
    return Text("torch's build of this extension left no library", [said.note], [cure])
