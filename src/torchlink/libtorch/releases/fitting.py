"""Which indexed releases of torch can serve a file, going by the symbols that it imports."""

from collections.abc import Callable, Iterable

from torchlink.base.environment import Platform
from torchlink.base.text import numbers
from torchlink.formats.binary import Binary
from torchlink.libtorch import names, symbols
from torchlink.libtorch.releases import index as releases


def releases_with(
    wanted: Iterable[str], platform: Platform, unless: Callable[[str], bool] = lambda _: False
) -> list[str]:
    """The indexed releases that export all of these symbols, oldest first.

    `unless` tells whether a symbol can be had elsewhere. It is asked only where that matters.
    """
    fitting = {release.version for release in releases.releases(platform)}
    for symbol in wanted:
        providers = releases.providers(symbol, platform)
        if not fitting <= providers.keys() and not unless(symbol):
            fitting &= providers.keys()
        if not fitting:
            break
    return sorted(fitting, key=numbers)


def releases_for(binary: Binary, own: Iterable[Binary] = ()) -> list[str] | None:
    """The indexed releases that can serve a file. None when its imports say nothing of that.

    `own` are the other libraries that it loads, which may define names in torch's namespaces.
    """
    others = [other for other in own if other is not binary and not names.is_torch(other.path)]

    def is_own(symbol: str) -> bool:
        return any(other.lookup(symbol) for other in others)

    wanted = symbols.torch_imports(binary)
    indexed_cpu = "aarch64" if binary.platform == "macos" else "x86_64"
    if binary.machine != indexed_cpu or all(map(is_own, wanted)):
        return None
    # Windows' CUDA builds, ROCm and XPU are not indexed.
    seen = {stem for release in releases.releases(binary.platform) for stem in release.libraries}
    if any(names.is_torch(n.name) and names.stem(n.name) not in seen for n in binary.needed):
        return None
    return releases_with(wanted, binary.platform, unless=is_own)


def stable_since(binary: Binary) -> str | None:
    """For a file that uses only torch's stable C interface: the first release that serves it."""
    wanted = symbols.torch_imports(binary)
    if not wanted or not all(map(symbols.is_stable, wanted)):
        return None
    return next(iter(releases_with(wanted, binary.platform)), None)


def releases_with_operator(name: str, platform: Platform) -> list[str]:
    """By the symbol through which C++ calls it. The interpreter's own operators have none."""
    if not name.startswith("aten::"):
        return []
    from torchlink.libtorch.operators.closure import struct_name

    index, prefix = releases.index(platform), f"at::_ops::{struct_name(name)}"
    found = index.named(f"{prefix}::call")
    if not found and "." not in name:
        overloads = index.names.keys(f"{prefix}_")
        found = {s: p for key in overloads for s, p in index.named(key).items()}
    return sorted({version for providers in found.values() for version in providers}, key=numbers)
