"""What a file lacks alone, and has once its package has opened other files before it."""

import os
from weakref import WeakKeyDictionary

from torchlink.diagnose.evidence.context import Context
from torchlink.formats.binary import Binary
from torchlink.libtorch import names, symbols
from torchlink.loader.facts import LoadFact, MissingLibrary, MissingSymbol
from torchlink.loader.platforms import new_process
from torchlink.packages.contents import libraries_of, required_by, sources_of
from torchlink.packages.distributions import Distribution
from torchlink.packages.python import init_function

_OPENS_A_FILE = ("load_library", "CDLL", "LoadLibrary", "add_dll_directory", "dlopen")
_GLOBAL = "RTLD_GLOBAL"
_loading_code = WeakKeyDictionary[Distribution, list[str]]()
"""A package's sources are read once, however many of its files fail."""


def preloaded(facts: list[LoadFact], context: Context, assume: bool) -> dict[LoadFact, str]:
    """The facts that the package's own order of loading removes, each with the file that does.

    A scan `assume`s that a package opens the libraries that it ships, if anything in it can. For a
    named file, its Python code must show some sign of it.
    """
    package = context.package
    if not package:
        return {}
    libraries = [f for f in facts if isinstance(f, MissingLibrary) and f.nearby_copy]
    lacking = [
        fact
        for fact in facts
        if isinstance(fact, MissingSymbol) and not fact.library and not symbols.is_python(fact.name)
    ]
    return {
        **(_libraries(libraries, package, context, assume) if libraries else {}),
        **(_symbols(lacking, package, context) if lacking else {}),
    }


def _libraries(
    facts: list[MissingLibrary], package: Distribution, context: Context, assume: bool
) -> dict[LoadFact, str]:
    copies: dict[LoadFact, str] = {fact: fact.nearby_copy or "" for fact in facts}
    own = {fact: path for fact, path in copies.items() if package.recorded_size(path) is not None}
    opens = own and _says(package, *_OPENS_A_FILE)
    found = {
        fact: path
        for fact, path in own.items()
        if opens or (assume and _may_be_there(path, package, context))
    }
    if len(own) == len(copies):
        return found
    # Importing a dependency opens its libraries. One without code, as NVIDIA's are, opens none.
    family = [package, *_dependencies(package, context)]
    wanted = [os.path.basename(path) for path in copies.values()]
    for supplier in (member for member in family[1:] if any(map(member.may_have, wanted))):
        files = set(map(os.path.normpath, supplier.files()))
        supplied = {fact: path for fact, path in copies.items() if path in files}
        for fact, path in supplied.items():
            if _opens_its_own(supplier, path) or any(_opens(member, path) for member in family):
                found[fact] = path
    return found


def _may_be_there(path: str, package: Distribution, context: Context) -> bool:
    """Whether a library of the package can be loaded before the root, with no code that opens it.

    A host may have, unless the root is a Python extension. Then an earlier import must bring it.
    """
    root, process = context.root, context.process
    if not root or not process or not root.binary.lookup(init_function(root.path)):
        return True
    for other in libraries_of(package, context.platform, process.machine).values():
        if other.path == path and other.lookup(init_function(path)):
            return True
        if other.path != root.path and other.lookup(init_function(other.path)):
            alone = new_process(context.platform, process.machine, context.environment, "")
            alone.start(None)
            if any(os.path.samefile(m.path, path) for m in alone.open(other.path).closure):
                return True
    return False


def _opens_its_own(supplier: Distribution, path: str) -> bool:
    return not names.is_nvidia(path) and any(text.strip() for text in sources_of(supplier))


def _opens(package: Distribution, path: str) -> bool:
    return loader_mentions(package, names.stem(path))


def loader_mentions(package: Distribution, name: str) -> bool:
    """Whether that name occurs in code of the package that opens libraries."""
    loaders = (text for text in _loaders(package) if any(s in text for s in _OPENS_A_FILE))
    return any(name.lower() in text.lower() for text in loaders)


def _symbols(
    facts: list[MissingSymbol], package: Distribution, context: Context
) -> dict[LoadFact, str]:
    """A library's symbols reach a file through a parent that needs both, or by `RTLD_GLOBAL`."""
    assert context.process
    root, cpu = context.root, context.process.machine
    siblings = list(libraries_of(package, context.platform, cpu).values())
    loaded = [module.binary for module in context.modules]
    with_root = _loaded_with(root.binary, siblings, loaded) if root else []
    found = _defined_in(with_root, facts)
    if len(found) < len(facts) and _says(package, _GLOBAL):
        for other in _dependencies(package, context):
            siblings += libraries_of(other, context.platform, cpu).values()
        return {**_defined_in([s for s in siblings if not names.is_torch(s.path)], facts), **found}
    return found


def _loaded_with(library: Binary, siblings: list[Binary], loaded: list[Binary]) -> list[Binary]:
    """The siblings that need it, directly or not, and all that these need in turn."""
    by_name = {n: b for b in (*siblings, *loaded) for n in (os.path.basename(b.path), b.soname)}
    found = []
    for parent in siblings:
        closure = [parent]
        for member in closure:
            needed = dict.fromkeys(by_name.get(entry.name) for entry in member.needed)
            closure += [other for other in needed if other and other not in closure]
        if any(member.path == library.path for member in closure[1:]):
            found += closure
    return list(dict.fromkeys(found))


def _defined_in(files: list[Binary], facts: list[MissingSymbol]) -> dict[LoadFact, str]:
    homes = ((fact, next((f for f in files if f.lookup(fact.name)), None)) for fact in facts)
    return {fact: home.path for fact, home in homes if home}


def _dependencies(package: Distribution, context: Context) -> list[Distribution]:
    return required_by(package, context.python.sites if context.python else ())


def _says(package: Distribution, *signs: str) -> bool:
    return any(sign in text for text in _loaders(package) for sign in signs)


def _loaders(package: Distribution) -> list[str]:
    """The text of its Python files that have to do with opening libraries."""
    if package not in _loading_code:
        signs = (*_OPENS_A_FILE, _GLOBAL)
        _loading_code[package] = [t for t in sources_of(package) if any(s in t for s in signs)]
    return _loading_code[package]
