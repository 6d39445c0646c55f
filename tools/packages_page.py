"""Write docs/reference/packages.md from the table of packages."""

from pathlib import Path
from urllib.parse import urlsplit

from tools.markdown import table
from torchlink.libtorch.known.table import Builder, KnownPackage, builders, known_packages

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "packages.md"
_HEAD = """\
<!-- Generated from src/torchlink/libtorch/known/ by `make docs`. -->
# Known packages

Many compiled packages publish their wheels outside PyPI. One
[table](../../src/torchlink/libtorch/known/packages.toml) tells torchlink where, and how each
package is rebuilt. Its rows were read from the makers' repositories; no CUDA build was run."""
_REBUILDING = """\
## Rebuilding

A package that was installed from a folder, an archive or a repository is rebuilt from there. Others
are rebuilt from the source release in your index, except these, which come from their maker's
repository: {from_git}. On PyPI, the names {unrelated} belong to unrelated projects.

apex is rebuilt with its core modules only; add the variables for any `contrib` modules you use.
DeepSpeed is rebuilt with no operators, and then compiles each at first use.

Up to these releases, a package forces C++17, so it cannot be built against torch 2.14, nor 2.13 on
Windows: {cxx17}.

## Third-party builds

These are used only when `--wheels-from` names the builder."""


def _host(row: KnownPackage | Builder) -> str:
    if row.links:
        return f"`{urlsplit(row.links[0]).hostname}`"
    return "GitHub releases" if row.releases else "no page of its own"


def page() -> str:
    """The page's text."""
    rows = known_packages().values()
    by_host: dict[str, list[str]] = {}
    for row in rows:
        by_host.setdefault(_host(row), []).append(row.name)
    hosts = [(host, ", ".join(names)) for host, names in sorted(by_host.items())]
    others = [(f"`{other.name}`", _host(other), ", ".join(other.packages)) for other in builders()]
    parts = [
        _HEAD,
        table(("Maker's wheels", "Packages"), *hosts),
        _REBUILDING.format(
            from_git=", ".join(row.name for row in rows if row.source),
            unrelated=" and ".join(row.name for row in rows if row.pypi == "stranger"),
            cxx17=", ".join(f"{row.name} {row.last_cxx17}" for row in rows if row.last_cxx17),
        ),
        table(("Builder", "Wheels", "Packages"), *others),
    ]
    return "\n\n".join(parts) + "\n"
