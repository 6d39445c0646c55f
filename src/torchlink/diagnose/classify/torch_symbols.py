"""Why a symbol of torch's is missing."""

import re

from torchlink.diagnose.classify.slim import slim_module
from torchlink.diagnose.classify.spellings import abi_counterpart, is_packaged, of_other_toolchain
from torchlink.diagnose.evidence import history
from torchlink.diagnose.evidence.context import Context
from torchlink.diagnose.evidence.missing import Verdict
from torchlink.diagnose.evidence.sources import Evidence
from torchlink.diagnose.findings import Confidence
from torchlink.formats.symbols import demangle, neutral, same_symbol, signature, standard_library
from torchlink.libtorch import names, symbols
from torchlink.libtorch.installs.slimmed import is_relinked
from torchlink.libtorch.releases import index as releases
from torchlink.loader.facts import MissingSymbol

_ABI, _VERSION, _LINK = "cxx11-abi-mismatch", "torch-version-mismatch", "missing-link-library"
_NOT_PORTABLE = {
    "linux": r"<(unsigned )?long long>|<char>",
    "macos": r"<(unsigned )?long>|<char>",
    "windows": r"<(unsigned )?long>|<char>",
}
_ELEMENT_ACCESS = re.compile(r"at::Tensor(?:Base)?::(?:\w+_)?(?:data_ptr|data|item)<([\w: ]+)>")
_SCALARS = re.compile(r"float|double|int|long|short|char|bool|__int64|(?:c10|at|std)::.*|.* .*")
_BUILD_TREE = re.compile(r"(?:^|/build/)lib/lib(?:torch(?:_cpu|_cuda|_hip)?|caffe2\w*)\.so")
_OF_PYTHON = re.compile(r"type_caster<|^THC?P|^torch::(?:python|tensors)::")


def of_torch_symbol(fact: MissingSymbol, evidence: Evidence) -> Verdict:
    """By its name if that is enough, else by the user's torch, else by all indexed releases."""
    context, exports = evidence.context, evidence.torch_exports(fact)
    if fact.stage == "link" and _BUILD_TREE.search(fact.needed_by or ""):
        return Verdict("undefined-symbol", "likely", ("duplicate-libtorch",), reason="source build")
    access = _ELEMENT_ACCESS.fullmatch(signature(fact.name).name)
    if access and not _SCALARS.fullmatch(access[1]):
        return Verdict("non-portable-scalar-type", reason="element type")
    if of_other_toolchain(fact.name, context.platform):
        return abi_counterpart(fact.name, exports or {}) or Verdict("toolchain-mismatch", "likely")
    if removed := _removed(fact, context):
        return removed
    if evidence.may_hide_second_torch(fact):
        return Verdict("duplicate-libtorch", "likely", (_VERSION,))
    verdict = None if exports is None else _by_users_torch(fact, exports, evidence)
    return verdict or _by_all_releases(fact, evidence)


def _removed(fact: MissingSymbol, context: Context) -> Verdict | None:
    """A slim library that was relinked has lost exports. One with holes keeps them all."""
    slim = slim_module(context)
    if not slim or not is_relinked(slim.binary):
        return None
    homes = releases.providers(fact.name, context.platform)
    having = [release for release, stem in homes.items() if stem == "torch_cpu"]
    if context.build.release in having or len(having) == len(releases.releases(context.platform)):
        return Verdict("removed-code", library=slim.path)
    if having and not history.indexed(context):
        return Verdict("removed-code", "likely", (_VERSION,), slim.path)
    return None


def _by_users_torch(
    fact: MissingSymbol, exports: dict[str, str], evidence: Evidence
) -> Verdict | None:
    """`exports` are the symbol's namesakes in the user's torch."""
    context, bound_at_link = evidence.context, fact.library and fact.stage != "link"
    if library := next((v for k, v in exports.items() if same_symbol(fact.name, k)), None):
        if bound_at_link:
            return Verdict(_VERSION, library=library, relative=fact.name)
        # A version in a log does not say which build of it is loaded.
        return _unlinked(library, evidence.confidence) if context.torch else None
    if verdict := abi_counterpart(fact.name, exports) or _not_portable(fact.name, exports, context):
        return verdict
    homes = {
        stem
        for name, where in releases.namesakes(fact.name, context.platform).items()
        if neutral(name) == neutral(fact.name)
        for stem in where.values()
    }
    of_cuda = homes <= set(names.CUDA) if homes else symbols.needs_cuda(fact.name)
    if of_cuda and context.build.kind not in (None, "cuda"):
        return Verdict("cpu-only-torch" if context.build.kind == "cpu" else "accelerator-mismatch")
    if (
        homes == {"torch_python"}
        and context.torch
        and "torch_python" not in context.torch.libraries
    ):
        return _unlinked(names.shared_name("torch_python", context.platform))
    nearest = max(exports, key=lambda n: _shared_start(n, fact.name), default=None)
    if homes or nearest:
        return Verdict(
            _VERSION, "certain" if homes else "likely", (), exports.get(nearest or ""), nearest
        )
    if bound_at_link:
        return Verdict(_VERSION, "likely")  # it was there when the file was linked
    if fact.stage == "link" or (symbols.is_stable(fact.name) and "aoti" not in fact.name):
        return Verdict("undefined-symbol", "likely", (_VERSION,))
    return Verdict(_VERSION, "possible", ("undefined-symbol",))


def _shared_start(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def _by_all_releases(fact: MissingSymbol, evidence: Evidence) -> Verdict:
    """The likeliest cause, whichever torch the user has."""
    context = evidence.context
    known = releases.namesakes(fact.name, context.platform)
    libraries = {
        name: names.shared_name([*where.values()][-1], context.platform)
        for name, where in known.items()
    }
    exact = next((name for name in known if same_symbol(fact.name, name)), None)
    library = libraries[exact] if exact else next(iter(libraries.values()), _home(fact, context))
    if evidence.neighbours(fact) is not None:  # the whole process is seen, and has no torch
        return _unlinked(library, "likely")
    is_accessor = re.search(r"::(?:\w+_)?(?:data_ptr|data|item)$", signature(fact.name).template)
    if verdict := _not_portable(fact.name, libraries or ({"": ""} if is_accessor else {}), context):
        return verdict
    if fact.stage == "link":
        return _at_link(fact, library, libraries, context)
    always = exact and len(known[exact]) == len(releases.releases(context.platform))
    if names.stem(library) == "torch_python" and (always or not is_packaged(fact.needed_by)):
        return _unlinked(library, "likely")._replace(alternatives=() if always else (_VERSION,))
    if always and _looks_unlinked(fact, context):
        return Verdict(_LINK, "likely", (_VERSION,), library)
    if context.platform == "linux" and abi_counterpart(fact.name, libraries):
        return Verdict(_ABI, "likely", (_VERSION,))
    if standard_library(fact.name) in ("old ABI", "new ABI"):
        # If no release has it with the other ABI, the function itself came or went.
        first, second = (_VERSION, _ABI) if exact else (_ABI, _VERSION)
        return Verdict(first, "likely", (second,))
    return Verdict(_VERSION, "likely", () if exact and not always else (_LINK,))


def _at_link(fact: MissingSymbol, library: str, known: dict[str, str], context: Context) -> Verdict:
    """Headers and libraries of one torch fit, so the library is absent or has the other ABI."""
    if names.stem(library) == "torch_python":
        return _unlinked(library, "likely")
    if fact.library:
        return _unlinked(fact.library)  # the linker saw it there, in a library that is not named
    returns_string = any(
        neutral(name) == neutral(fact.name) and "[abi:cxx11]" in demangle(name) for name in known
    )
    with_string = (standard_library(fact.name) or returns_string) and "__ndk1" not in fact.name
    if context.platform == "linux" and with_string:
        return Verdict(_ABI, "likely", (_LINK,))
    of_cuda = names.stem(library) in names.CUDA
    if of_cuda and context.build.kind == "cpu":
        return Verdict("cpu-only-torch", "likely", (_LINK,))
    return Verdict(_LINK, "likely", ("cpu-only-torch" if of_cuda else _VERSION,), library)


def _unlinked(library: str, confidence: Confidence = "certain") -> Verdict:
    """One of torch's libraries has the symbol, and the file does not link that library."""
    of_python = names.stem(library) == "torch_python"
    return Verdict("missing-libtorch-python" if of_python else _LINK, confidence, (), library)


def _not_portable(symbol: str, namesakes: dict[str, str], context: Context) -> Verdict | None:
    """A template that torch instantiates for its own scalar types only."""
    wanted = signature(symbol).name
    others = [name for name in namesakes if signature(name).name != wanted]
    if len(others) < len(namesakes) or not re.search(_NOT_PORTABLE[context.platform], wanted):
        return None
    return Verdict("non-portable-scalar-type", library=namesakes[others[0]]) if others else None


def _looks_unlinked(fact: MissingSymbol, context: Context) -> bool:
    """Every indexed release has it, so either no torch is linked, or one older than the index."""
    if is_packaged(fact.needed_by) or fact.library or context.platform == "windows":
        return False
    if history.indexed(context) or signature(fact.name).arguments is None:
        return True  # data is bound before functions, so with no torch it is what fails first
    old_python = re.search(r"cpython-3(?:\d|10)\D", fact.needed_by or "")
    # A program that lacked a library would not have linked.
    return bool(re.search(r"\.(?:so|dylib|node)\b", fact.needed_by or "")) and not old_python


def _home(fact: MissingSymbol, context: Context) -> str:
    """The likely library of a symbol that is older than the index, or that a log cut short."""
    name = signature(fact.name).name
    stem = "c10" if name.startswith("c10::") else "torch_cpu"
    if _OF_PYTHON.search(name):
        stem = "torch_python"
    elif symbols.needs_cuda(fact.name):
        stem = "c10_cuda" if stem == "c10" else "torch_cuda"
    return names.shared_name(stem, context.platform)
