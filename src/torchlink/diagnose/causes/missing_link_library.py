from torchlink.base.text import file_name, named
from torchlink.diagnose.advice.builds import cmake_links, link_with
from torchlink.diagnose.advice.linking import add_needed, link_name, link_word, relink
from torchlink.diagnose.cause import Answer, Cause, Context, Cure, Symbols, Symptom, Text, reads
from torchlink.libtorch import names

CAUSE = Cause("missing-link-library", rank=120, group="Symbols").with_manual(
    summary="one of torch's libraries is not linked",
    why="""Since torch 1.5, the library named `torch` is an empty shell. The symbols are in
    `torch_cpu` and `c10`, and for CUDA in `torch_cuda` and `c10_cuda`.""",
    cures=("Link the library that `torchlink which SYMBOL` names, or use `torchlink flags`.",),
)


@CAUSE.diagnosis()
def from_symbols(context: Context, missing: Symbols) -> Text:
    """It needs symbols that torch has, in libraries that it does not name."""
    who = context.name(missing.needed_by)
    if any("__ndk1" in fact.name for fact in missing.facts):
        lite = "_lite" if any("mobile" in fact.name for fact in missing.facts) else ""
        cure = link_with(context, [f"-lpytorch_jni{lite}"], ", with -L for the AAR's `jni` folder")
        return Text(f"{who} uses torch for Android without linking it", [missing.note], [cure])
    libraries = [link_name(library, context) for library in missing.libraries]
    notes = [f"{missing.note}, from {' and '.join(libraries) or 'torch'}"]
    if any(names.stem(library) in ("torch_cpu", "c10") for library in libraries):
        shell = link_name(names.shared_name("torch", context.platform), context)
        notes.append(f"since torch 1.5, {shell} itself is an empty shell")
    if "torch_cuda.lib" in libraries and not context.torch:
        notes.append("CUDA 11 builds of torch 1.8 to 1.13 have it in torch_cuda_cpp.lib instead")
    words = [link_word(library, context) for library in libraries]
    add = [_link(context, words, _may_lack_folder(context))] if words else []
    headline = f"{who} uses {named(libraries) or 'a torch library'} without linking "
    headline += "them" if words[1:] else "it"
    return Text(headline, notes, [*add, relink(context), *add_needed(context, missing)])


def _may_lack_folder(context: Context) -> bool:
    """Whether nothing shows that the linker finds torch's libraries, as `-l` needs."""
    if context.platform == "windows" or context.clues.driver.tool in ("pip", "cargo"):
        return False
    linked = [library for command in context.clues.commands for library in command.libraries]
    linked += [needed.name for needed in context.root.binary.needed] if context.root else []
    return not any(map(names.is_torch, linked))


def _link(context: Context, words: list[str], with_folder: bool = False) -> Cure:
    """CMake's variable has the libraries with their folder."""
    if context.clues.driver.tool == "cmake":
        return cmake_links(context, "${TORCH_LIBRARIES}")
    folder = ", and `-L` with torch's `lib` folder if that is not given yet"
    return link_with(context, words, folder if with_folder else "")


@CAUSE.diagnosis(confidence="possible", severity="warning")
def no_torch_for_model(context: Context, model: str) -> Text:
    """`--model` was given for a file that loads no torch."""
    headline = f"{context.name(None)} does not load torch, so nothing in its process registers"
    cure = "if it opens a library that uses torch while it runs, check that library"
    return Text(f"{headline} the operators of `{file_name(model)}`", [], [cure])


@reads("unlinked", excerpts=[r"<name:before>: error adding symbols: DSO missing"])
def _not_on_link_line(context: Context, said: Symptom) -> Answer:
    return _unlinked(context, said) if names.is_torch(said.name) else None


@CAUSE.diagnosis()
def _unlinked(context: Context, said: Symptom) -> Text:
    add = _link(context, [link_word(said.name, context)])
    headline = f"the program uses `{file_name(said.name)}` without linking it"
    return Text(headline, [said.note], [add, relink(context)])
