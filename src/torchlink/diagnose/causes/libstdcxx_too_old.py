import contextlib
from collections.abc import Sequence

from torchlink.base.errors import FileError
from torchlink.base.paths import reachable
from torchlink.base.text import shell_join
from torchlink.diagnose.advice.installers import conda_install
from torchlink.diagnose.advice.system import as_root, in_conda, installer_of, newer_image
from torchlink.diagnose.advice.variables import Value, below, literal, put_first
from torchlink.diagnose.cause import Cause, Context, Cure, Text
from torchlink.diagnose.evidence.missing import Symbols, Version
from torchlink.formats.elf.reader import Elf
from torchlink.formats.files import map_file

CAUSE = Cause("libstdcxx-too-old", rank=160, group="Libraries").with_manual(
    summary="a file needs a newer libstdc++ than the one that is loaded",
    why="""The missing version is named `GLIBCXX_` or `CXXABI_`. The first copy that is loaded
    serves the whole process, so an old one from conda or the system can hide a newer one.""",
    cures=(
        "Have the newer copy found first, or update the old one.",
        "Or rebuild the file with the system's compiler.",
    ),
)
_SYSTEMS = Value("\"$(/sbin/ldconfig -p | awk '/libstdc[+][+].so.6 /{print $NF; exit}')\"")


@CAUSE.diagnosis()
def from_symbols(context: Context, missing: Symbols | Version) -> Text:
    """Often a newer copy is available, and an older one is found first."""
    library, notes = missing.library, [missing.note]
    if module := context.module(library):
        notes.append(f"the copy that is loaded is {library}, found by {module.rule}")
    elif library and isinstance(missing, Symbols):
        notes.append(f"the copy that is loaded is {library}")
    cures: list[Cure | str] = []
    if isinstance(missing, Version) and (newer := _newer_copy(context, missing.wanted)):
        notes.append(f"{newer} has what it needs")
        newer_first = [literal(context, newer)]
        cures.append(put_first(context, "have that copy loaded first", newer_first, "LD_PRELOAD"))
    of_system = (library or "/lib").startswith(("/lib", "/usr/lib"))
    update = conda_install(context, "-c", "conda-forge", "libstdcxx-ng>=13")
    if in_conda(context) and of_system and not cures:
        own = [below(context, "CONDA_PREFIX", "lib/libstdc++.so.6")]
        summary = "update conda's, and have it loaded before the system's"
        cures.append(put_first(context, summary, own, "LD_PRELOAD", after=shell_join(update)))
    elif in_conda(context) or "conda" in (library or ""):
        cures.append(Cure("update conda's", update))
    elif not of_system and not context.process:
        cures.append(put_first(context, "have the system's loaded first", [_SYSTEMS], "LD_PRELOAD"))
    elif installer_of(context) == "apt" and not context.process:
        archive = ("add-apt-repository", "-y", "ppa:ubuntu-toolchain-r/test")
        upgrade = ("apt-get", "install", "-y", "--only-upgrade", "libstdc++6")
        cures += [as_root(context, "update it (on Ubuntu)", archive, upgrade), newer_image(context)]
    else:
        cures.append(newer_image(context))
    cures.append("install a newer libstdc++, or rebuild it with this system's compiler")
    who = context.name(missing.needed_by)
    return Text(f"{who} needs a newer libstdc++ than the one that is loaded", notes, cures)


from_version = from_symbols


def _newer_copy(context: Context, wanted: Sequence[str]) -> str | None:
    from torchlink.loader.glibc import GlibcProcess

    if not isinstance(context.process, GlibcProcess):
        return None
    prefixes = (context.python and context.python.prefix, context.environment.get("CONDA_PREFIX"))
    copies = [f"{prefix}/lib/libstdc++.so.6" for prefix in prefixes if prefix]
    for path in filter(None, [*copies, context.process.system.cached("libstdc++.so.6")]):
        with contextlib.suppress(FileError):
            data = map_file(reachable(context.environment.root, path))
            if set(wanted) <= set(Elf(path, data).version_definitions.values()):
                return path
    return None
