"""The commands of pip, uv and conda, for the user's own environment."""

import os
from collections.abc import Sequence

from torchlink.base.shell import Step, one_command
from torchlink.base.text import numbers
from torchlink.diagnose.evidence.context import Context
from torchlink.libtorch.installs.build import Accelerator
from torchlink.libtorch.installs.pins import own_distribution
from torchlink.libtorch.known import rebuild
from torchlink.libtorch.known.pages import page_with_wheel
from torchlink.libtorch.known.table import known
from torchlink.libtorch.published import index_of
from torchlink.packages.distributions import Distribution, distributions
from torchlink.packages.python import Python
from torchlink.packages.requirements import Machine
from torchlink.packages.sources import direct_source, wheel_address
from torchlink.packages.versions import public_version

_AGAIN = ("--force-reinstall", "--no-deps")
_CONDAS = ("conda", "mamba", "micromamba")


def install(context: Context, *requirements: str, again: bool = False) -> tuple[str, ...]:
    """The command that installs into the user's environment, with the tool that installed torch."""
    if context.origin == "conda":
        return conda_install(context, *(["--force-reinstall"] if again else []), *requirements)
    return pip_install(
        context, *(["--force-reinstall", "--no-deps"] if again else []), *requirements
    )


def reinstall(context: Context, package: Distribution) -> tuple[str, ...]:
    """The command that installs a package again, with the tool and from the place that it had."""
    row, requirement = known(package.name), f"{package.name}=={package.version}"
    if package.by_conda:
        return conda_install(context, "--force-reinstall", requirement)
    if package.name == "torch" or (row.in_pytorch_index and not direct_source(package)):
        index = index_of(Accelerator.in_version(package.version), ".dev" in package.version)
        options = ("--index-url", index) if index else ()
        return pip_install(context, *_AGAIN, requirement, *options)
    if (address := wheel_address(package)) and not address.startswith("file:"):
        return pip_install(context, *_AGAIN, address)
    if not direct_source(package):
        if row.pypi == "own" and not (row.in_table and "+" in package.version):
            return pip_install(context, *_AGAIN, requirement)
        if command := from_makers_page(context, package.name, package):
            return command
    recipe = recipe_for(context, package.name, package)
    if not recipe or recipe.obstacle:
        python = environment_of(context)
        return ("torchlink", "fix", *([python.prefix] if python else []))
    return compile_again(context, recipe)


def from_makers_page(
    context: Context, name: str, package: Distribution | None
) -> tuple[str, ...] | None:
    """The command that takes the maker's wheel for this torch, and nothing from an index."""
    python = environment_of(context)
    version = python.version if python else numbers(context.clues.python_version or "")
    page = page_with_wheel(
        name, context.build, Machine(context.platform, context.build.machine, version)
    )
    if not page or context.origin not in ("pypi", "pytorch"):
        return None
    wanted = f"{name}=={public_version(package.version)}" if package else name
    return from_page(context, page, wanted)


def from_page(context: Context, page: str, wanted: str) -> tuple[str, ...]:
    """The command that replaces one package with the wheel on a page of links."""
    return pip_install(context, *_AGAIN, "--no-index", "--find-links", page, wanted)


def recipe_for(
    context: Context, name: str, package: Distribution | None, with_gpu: bool = False
) -> rebuild.Recipe | None:
    """How to compile a package as it was compiled before, or else `with_gpu` code."""
    version, gpus = package.version if package else None, [context.gpu] if context.gpu else []
    return rebuild.recipe(
        name, version, context.build, installed=package, gpus=gpus, with_gpu=with_gpu
    )


def compile_again(context: Context, recipe: rebuild.Recipe) -> tuple[str, ...]:
    """The one command that follows a recipe. It leaves out the tools that are installed."""
    python = environment_of(context)
    there = {package.name for package in distributions(python.sites if python else ())}
    recipe = recipe._replace(tools=tuple(tool for tool in recipe.tools if tool not in there))
    return rebuild.command(recipe, pip_install(context), context.platform)


def conda_install(context: Context, *arguments: str) -> tuple[str, ...]:
    """`conda install`, or that of mamba or micromamba where only they are available."""
    environment, python = context.environment, environment_of(context)
    tools = (
        ["conda"]
        if environment.get("CONDA_EXE") or not python
        else filter(environment.which, _CONDAS)
    )
    stated = context.clues.setup.prefix if context.origin == "conda" else None
    folder = python.prefix if python else stated
    prefix = ("--prefix", folder) if folder else ()
    return (next(iter(tools), "conda"), "install", *prefix, *arguments)


def pip_install(context: Context, *arguments: str) -> tuple[str, ...]:
    """`pip install` for the user's environment, even where conda manages it."""
    python = environment_of(context)
    executable = (python.executable if python else context.clues.interpreter) or "python"
    own = own_distribution(context.torch) if context.torch else context.package
    if own.read("INSTALLER").strip() == "uv" if own else context.clues.setup.by_uv:
        return ("uv", "pip", "install", "--python", executable, *arguments)
    if executable == "python" and context.clues.setup.project_tool == "poetry":
        return ("poetry", "run", "python", "-m", "pip", "install", *arguments)
    if context.python and not any(os.path.isdir(f"{site}/pip") for site in context.python.sites):
        return ("pip", "--python", executable, "install", *arguments)
    return (executable, "-m", "pip", "install", *arguments)


def pip_uninstall(context: Context, *packages: str) -> tuple[str, ...]:
    """The opposite of `pip_install`. It asks nothing."""
    return uninstall_with(pip_install(context), *packages)


def uninstall_with(installer: Sequence[str], *packages: str) -> tuple[str, ...]:
    """`installer` is the words before the arguments of pip's or uv's `install`."""
    command = ["uninstall" if word == "install" else word for word in installer]
    by_uv = command[1] == "pip"
    return (*command, *([] if by_uv else ["--yes"]), *packages)


def pin_in_project(context: Context, pins: list[str], index: str | None) -> tuple[str, ...] | None:
    """Where a log shows a project with a lock file: the command whose result survives a sync."""
    tool = context.clues.setup.project_tool
    if not tool or not index:
        return (tool, "add", *pins) if tool else None
    name = "pytorch-" + index.rpartition("/")[2].replace(".", "-")
    if tool == "uv":
        return ("uv", "add", *pins, "--index", f"{name}={index}")
    source = Step(("poetry", "source", "add", "--priority=explicit", name, index))
    return one_command([source, Step(("poetry", "add", "--source", name, *pins))], context.platform)


def environment_of(context: Context) -> Python | None:
    """The environment that a cure installs into."""
    return context.python or (context.torch.python if context.torch else None)
