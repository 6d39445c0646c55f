"""Compiling a package against the stage's torch, without touching the user's checkout."""

import os
import shutil
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement

from torchlink.base.errors import TorchlinkError
from torchlink.formats.folders import is_compiled
from torchlink.libtorch.installs import locate
from torchlink.libtorch.known import rebuild
from torchlink.libtorch.known.table import known
from torchlink.packages.contents import name_in
from torchlink.packages.distributions import Distribution
from torchlink.packages.installed import installed
from torchlink.packages.python import names_in, text_of
from torchlink.packages.requirements import canonical
from torchlink.packages.versions import meets
from torchlink.repair.environment.installer import AttemptError, Installer
from torchlink.repair.environment.stage import Stage
from torchlink.resolver import archives, remote_file
from torchlink.resolver.candidates import Rebuilt
from torchlink.resolver.need import applies
from torchlink.resolver.planner import Planner

_LARGEST_COPIED = 16 << 20
"""A checkout's larger files are data, which a build only reads."""


def build(rebuilt: Rebuilt, stage: Stage, installer: Installer, planner: Planner) -> list[str]:
    """Returns the files that it has put into the stage."""
    name, recipe = rebuilt.name, rebuilt.recipe
    have, work = planner.packages.distribution(name), Path(stage.work, f"build-{name}")
    source, project = list(recipe.source), local_project(recipe.source)
    if project:
        source = [_clean_copy(project, work / "source", have, stage)]
    declared = (
        text_of(os.path.join(project, "pyproject.toml"))
        if project
        else _pyproject_of(rebuilt, planner)
    )
    variables = _with_tools(
        [*_build_requirements(declared), *recipe.tools], work / "tools", stage, installer, planner
    )
    variables |= recipe.variables
    if stage.environment.get(jobs := known(name).jobs_variable):
        variables.pop(jobs, None)  # the user knows what else the machine has to do
    is_editable = recipe.source[0] == "--editable"
    target = ["--target", str(work / "built")] if is_editable else []
    installer.build(name, variables, *rebuild.COMPILE_AGAIN, *target, *source)
    installer.forget_builds(rebuild.forget_command(name, installer.command))
    if is_editable:
        assert have
        _replace_in_checkout(have, str(work / "built"), stage)
        return []
    new = next((p for p in installed(stage.python.sites) if p.name == name), None)
    if not new or not any(map(is_compiled, new.files())):
        raise AttemptError(f"the build of {name} has no compiled code", [name])
    if project and have:  # the next rebuild must find the checkout, not its copy
        Path(new.info, "direct_url.json").unlink(missing_ok=True)
        Path(new.info, "direct_url.json").write_text(have.read("direct_url.json"), "utf-8")
    return new.files()


def local_project(source: Sequence[str]) -> str | None:
    """The folder that a recipe's source names, if it does."""
    address = urlsplit(source[-1])
    folder = url2pathname(address.path) if address.scheme == "file" else source[-1]
    folder = os.path.join(folder, address.fragment.removeprefix("subdirectory=")).rstrip(os.sep)
    return folder if os.path.isabs(folder) and os.path.isdir(folder) else None


def _clean_copy(project: str, copy: Path, have: Distribution | None, stage: Stage) -> str:
    """setuptools would reuse what lies in `build`, and would write into the checkout."""
    old_builds = set(filter(is_compiled, have.files() if have else ()))

    def left_out(folder: str, names: list[str]) -> list[str]:
        paths = {name: os.path.join(folder, name) for name in names}
        at_top = ("build", "dist", ".git") if folder == project else ()
        return [
            name
            for name, path in paths.items()
            if name in at_top
            or path in old_builds
            or path == stage.original.prefix
            or os.path.exists(os.path.join(path, "pyvenv.cfg"))
            or (
                os.path.lexists(path)
                and not (os.path.islink(path) or os.path.isdir(path) or os.path.isfile(path))
            )
        ]

    def copy_file(source: str, destination: str) -> None:
        with suppress(OSError):  # Windows may allow no link
            if os.path.getsize(source) > _LARGEST_COPIED:
                os.symlink(source, destination)
                return
        shutil.copy2(source, destination)

    shutil.copytree(project, copy, symlinks=True, ignore=left_out, copy_function=copy_file)
    if (repository := Path(project, ".git")).is_dir():  # a build may ask git for its version
        (copy / ".git").write_text(f"gitdir: {repository}\n", "utf-8")
    return str(copy)


def _pyproject_of(rebuilt: Rebuilt, planner: Planner) -> str:
    """That of its source release, if it is built from one."""
    releases = (
        planner.packages.sources(rebuilt.name, ())
        if rebuilt.recipe.source[0] == "--no-binary"
        else []
    )
    link = next(
        (c.published.source for c in releases if c.version.public == rebuilt.version.public), None
    )
    with suppress(TorchlinkError, *archives.DAMAGE):  # the installer will say what is wrong
        if link:
            with remote_file.opened(link, planner.network, in_ranges=False) as file:
                return archives.source_files_in(file, link.filename).get("pyproject.toml", "")
    return ""


def _build_requirements(pyproject: str) -> list[str]:
    with suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
        return list(map(str, tomllib.loads(pyproject)["build-system"]["requires"]))
    return []


def _with_tools(
    wanted: Sequence[str], folder: Path, stage: Stage, installer: Installer, planner: Planner
) -> dict[str, str]:
    """The variables with which a build finds its tools. None is left in the environment."""
    python = stage.python
    there = {package.name: package.version for package in installed(python.sites)}
    lacking = []
    for text in wanted:
        with suppress(InvalidRequirement):
            tool = Requirement(text)
            name = canonical(tool.name)
            # It must be compiled against the very torch and numpy with which it will run.
            is_met = name in there and (
                name in ("torch", "numpy") or meets(there[name], str(tool.specifier))
            )
            lacking += [text] * (applies(tool, planner.packages.machine) and not is_met)
    if lacking:
        installer.install("installing build tools", "--target", str(folder), *lacking)
    scripts = [str(folder / "bin"), os.path.dirname(python.executable or "")]
    path = [*scripts, *stage.environment.paths("PATH")]
    if (torch := locate.torch_in(python)) and not torch.has_cuda:
        path = [_without_nvcc(each, folder / f"path-{n}") for n, each in enumerate(path)]
    return {"PYTHONPATH": str(folder), "PATH": os.pathsep.join(path)}


def _without_nvcc(folder: str, links: Path) -> str:
    """A build that finds nvcc may compile its CUDA code, and that needs a CUDA torch."""
    names = names_in(folder)
    others = [name for name in names if name not in ("nvcc", "nvcc.exe")]
    if len(others) == len(names):
        return folder
    links.mkdir(parents=True)
    for name in others:
        with suppress(OSError):  # Windows may allow no link, and keeps only CUDA's tools there
            (links / name).symlink_to(os.path.abspath(os.path.join(folder, name)))
    return str(links)


def _replace_in_checkout(package: Distribution, built: str, stage: Stage) -> None:
    """Only its compiled files change. The user's source stays where it is, and stays in use."""
    compiled = {
        path: os.path.join(built, name_in(package, path))
        for path in package.files()
        if is_compiled(path)
    }
    if not (new := {path: built for path, built in compiled.items() if os.path.isfile(built)}):
        raise AttemptError(
            f"the build of {package.name} gives none of its compiled files", [package.name]
        )
    stage.replacements.update(new)
    stage.first_on_path.append(built)
