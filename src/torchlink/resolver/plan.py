"""`resolve`: from the user's requirements, or environment, to a plan."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from torchlink.base.environment import Environment
from torchlink.base.errors import TorchlinkError
from torchlink.base.progress import Progress, silent
from torchlink.base.text import listed
from torchlink.diagnose.check.run import PathName, PathNames, strings
from torchlink.libtorch.hardware import hardware
from torchlink.libtorch.installs import locate
from torchlink.libtorch.installs.for_target import machine_of
from torchlink.libtorch.installs.install import Install
from torchlink.libtorch.installs.locate import is_release
from torchlink.packages.installed import installed
from torchlink.packages.python import Python
from torchlink.packages.versions import parse_version
from torchlink.resolver import torches
from torchlink.resolver.cache import Cache
from torchlink.resolver.candidates import Installed, Reader
from torchlink.resolver.downloads import Downloads
from torchlink.resolver.index import Index
from torchlink.resolver.makers import Makers, publishers
from torchlink.resolver.network import Network
from torchlink.resolver.output import resolution
from torchlink.resolver.packages import Packages
from torchlink.resolver.planner import Planner
from torchlink.resolver.results import Resolution
from torchlink.resolver.settings import user_settings
from torchlink.resolver.wanted import Wanted


def resolve(
    *requirements: str,
    files: PathNames = (),
    torch: PathName | None = None,
    wheels_from: str | Iterable[str] = (),
) -> Resolution:
    """Versions that will load together. With no requirement, what mends the active environment.

    `files` are those of `-r`. `torch` holds torch fixed: a path, or a release such as `"2.9"`.
    """
    fixed, here = os.fspath(torch) if torch else None, Environment.current()
    return make_plan(requirements, strings(files), fixed, here, wheels_from=strings(wheels_from))


def make_plan(
    requirements: Sequence[str],
    files: Sequence[str],
    torch: str | None,
    environment: Environment,
    progress: Progress = silent,
    wheels_from: Sequence[str] = (),
) -> Resolution:
    """`resolve`, in a given environment."""
    release = torch if torch and is_release(torch) else None
    have = (
        locate.torch_at(torch, environment)
        if torch and not release
        else locate.active_torch(environment)
    )
    python = (have.python if have else None) or locate.user_python(environment)
    machine = machine_of(have, python, environment)
    choices = torches.named_release(release, have, machine, environment) if release else []
    with planning(python, have, environment, progress, wheels_from, requirements, files) as planner:
        return resolution(planner.best(choices, fixed=bool(torch)), planner)


@contextmanager
def planning(
    python: Python | None,
    have: Install | None,
    environment: Environment,
    progress: Progress,
    wheels_from: Sequence[str],
    requirements: Sequence[str] = (),
    files: Sequence[str] = (),
) -> Iterator[Planner]:
    """A planner for these requirements, or with none for the environment as a whole."""
    if have and have.platform != environment.platform:
        raise TorchlinkError(f"{have.label} is for another system; resolve plans for this machine")
    machine = machine_of(have, python, environment)
    project = next((Path(path) for path in files if path.endswith((".toml", "uv.lock"))), None)
    settings = user_settings(environment, python, machine, project)
    wanted, overrides = (Wanted(settings, machine, environment) for _ in range(2))
    for text in requirements:
        wanted.add(text, "")
    for path in files:
        wanted.add_file(path)
    for path in settings.constraints:
        wanted.add_file(path, constraint=True)
    for text in settings.constraint_texts:
        wanted.add(text, "uv's constraints: ", constraint=True)
    for text in settings.overrides:
        overrides.add(text, "uv's overrides: ")
    if (requirements or files) and not wanted.needs:
        others = [*wanted.verbatim, *wanted.not_judged]
        left_out = f"; left out: {listed(others)}" if others else ""
        raise TorchlinkError(
            f"no requirement names a package of an index for this machine{left_out}"
        )
    if not wanted.needs and not (have and have.importable):
        raise TorchlinkError(
            "no torch found; name what to install, or activate the environment to mend"
        )
    asked, network = publishers(wheels_from, settings), Network(settings)
    with Downloads(network) as downloads, network.client:
        reader = Reader(network, Cache(environment), progress, downloads)
        present = {
            package.name: Installed(package, version, machine)
            for package in installed(python.sites if python else ())
            if package.name != "torch" and (version := parse_version(package.version))
        }
        index = Index(settings, network, machine.python)
        makers = Makers(index, reader, machine, asked)
        packages = Packages(
            index,
            makers,
            reader,
            present,
            machine,
            hardware(environment),
            settings.pre,
            overrides.needs,
        )
        yield Planner(packages, wanted, python, have, environment, settings, network)
