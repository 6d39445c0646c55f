"""Getting a build of the target that fits the user's torch."""

import re

from torchlink.base.shell import Step, one_command
from torchlink.base.text import dotted, file_name, in_shell, numbers, shell_join
from torchlink.diagnose.advice.bindings import fitting_libtorch
from torchlink.diagnose.advice.checkouts import rebuild_in_place
from torchlink.diagnose.advice.installers import (
    compile_again,
    conda_install,
    from_makers_page,
    from_page,
    install,
    pin_in_project,
    pip_install,
    pip_uninstall,
    recipe_for,
)
from torchlink.diagnose.advice.linking import kind, relink, torch_option
from torchlink.diagnose.advice.mending import mend
from torchlink.diagnose.advice.torch import companion_pins, install_torch, same_torch
from torchlink.diagnose.diagnosis import Cure
from torchlink.diagnose.evidence import history
from torchlink.diagnose.evidence.context import Context
from torchlink.libtorch.known.pages import label_of
from torchlink.libtorch.known.table import known, package_of_file, package_of_module, package_saying
from torchlink.libtorch.published import index_of, like
from torchlink.libtorch.tables import companions
from torchlink.packages.distributions import Distribution, package_of
from torchlink.packages.sources import built_here, direct_source, stale_build_folder
from torchlink.packages.versions import meets, public_version

_AMD_PAGE = "https://repo.radeon.com/rocm/manylinux/rocm-rel-{}/"


def is_installed(context: Context) -> bool:
    """Whether the target is some package's file rather than the user's own build."""
    if context.process:
        return bool(context.package)
    target = context.target
    return context.in_python and (not target or "-packages" in target or bool(_cut_short(target)))


def _cut_short(path: str) -> str | None:
    """The package in the table that a path names, where a report left out its first folders."""
    if is_rooted := re.match(r"[/\\~]|[A-Za-z]:|\.\.?[/\\]", path):
        path = path[is_rooted.end() :]
    *before, rest = re.split(r"(?:\.\.\.|…)[/\\]", path)
    return None if is_rooted and not before else package_of_module(re.split(r"[/\\]", rest)[0])


def rebuild(context: Context) -> Cure:
    """The best of `fitting_build`."""
    return fitting_build(context)[0]


def fitting_build(context: Context) -> list[Cure]:
    """Build the target again, or install the release of its package that fits."""
    package, label = context.package or _editable(context), context.torch_label
    if not package and (fetched := fitting_libtorch(context)):
        return [fetched]
    if not package and is_installed(context):
        return _by_name(context)
    if not package and (in_place := rebuild_in_place(context)):
        return in_place
    if not package:
        where = ", in an empty build folder" if context.log else ""
        own = "with setuptools, delete `build` first; " if kind(context) == "extension" else ""
        return [relink(context, f"rebuild it against {label}{where}: {own}")]
    if built_here(package) or direct_source(package):
        return _compiled_here(context, package)
    conda, release = context.origin == "conda", context.build.release
    if (
        context.torch
        and conda != package.by_conda
        and (package.by_conda or known(package.name).in_pytorch_index)
    ):
        # Either tool would count the other's build as good enough, and do nothing.
        tool = "conda" if conda else "pip"
        keep = [f"pytorch={release}" if conda else f"torch=={release}"] if release else []
        steps = [
            pip_uninstall(context, package.name),
            install(context, package.name, *keep, again=conda),
        ]
        command = one_command([*map(Step, steps)], context.environment.platform)
        return [Cure(f"replace {package.name} with {tool}'s build", command)]
    if package.by_conda and release:
        command = conda_install(context, package.name, f"pytorch={release}")
        return [Cure(f"install conda's build of {package.name} for {label}", command)]
    return _released_with_torch(context, package.name) or _published(context, package.name, package)


def _compiled_here(context: Context, package: Distribution) -> list[Cure]:
    """A source that the user named is kept. Otherwise the maker's wheel saves the wait."""
    wheel = [] if direct_source(package) else _makers_wheel(context, package.name, package)
    compiled = compile_it(context, package.name, package)
    no_command = not any(cure.command for cure in compiled)
    return [*wheel, *(find_fitting(context, package.name) if no_command else []), *compiled]


def _published(context: Context, name: str, package: Distribution | None) -> list[Cure]:
    """A wheel that fits, and a build from source. The likelier to succeed comes first."""
    row, search = known(name), find_fitting(context, name)
    if row.in_pytorch_index or (package and not row.in_table):
        return search
    compiled = compile_it(context, name, package)
    if wheel := _makers_wheel(context, name, package):
        return [*wheel, *search, *compiled]
    if not any(cure.command for cure in compiled):
        return [*search, *compiled]
    has_no_wheels = row.in_table and not (row.links or row.releases)
    if has_no_wheels or context.origin in ("vendor", "source", "nightly"):
        return compiled
    beyond_its_wheels = row.wheels_seen and context.build.accelerator
    # Installing it again from the index mends nothing where the wheel there is the one that fails.
    if beyond_its_wheels or not mend(context, ""):
        return [*compiled, *search]
    return [*search, *compiled]


def _makers_wheel(context: Context, name: str, package: Distribution | None) -> list[Cure]:
    """Nothing if that is the wheel which fails."""
    build, command = context.build, from_makers_page(context, name, package)
    has = label_of(name, package.version if package else "")
    same = (has.torch[:2], has.accelerator) == (numbers(build.release or "")[:2], build.accelerator)
    summary = f"install its maker's build of {name} for {context.torch_label}"
    return [Cure(summary, command)] if command and not same else []


def compile_it(
    context: Context, name: str | None, package: Distribution | None, with_gpu: bool = False
) -> list[Cure]:
    """The whole command that builds a package from its true source, or why that cannot work."""
    against = f"against {context.torch_label}"
    against += " (CUDA_HOME must be torch's CUDA toolkit)" if with_gpu else ""
    forced = {"FORCE_CUDA": "1"} if with_gpu and not known(name or "").in_table else {}
    recipe = recipe_for(context, name, package, with_gpu) if name else None
    if not name or not recipe:
        return []
    if recipe.obstacle:
        return [Cure(f"{recipe.obstacle}, so it cannot be rebuilt; use a torch that it supports")]
    summary, first = f"rebuild {name} {against}", []
    if not package and _is_egg(context):
        # `setup.py install` made it. On PyPI, that name may be someone else's.
        summary = f"in the source folder of {name}, delete `build`, and run"
        recipe = recipe._replace(source=(".",))
    elif not package and not known(name).in_table:
        summary = f"if pip compiled {name}, compile it again {against}"
    elif stale := stale_build_folder(recipe.source[0]):
        first = [] if with_gpu else mend(context, summary)
        summary = f"delete {stale}, whose files would be reused, and {summary}"
    recipe = recipe._replace(variables={**forced, **recipe.variables})
    return [*first, Cure(summary, compile_again(context, recipe))]


def find_fitting(context: Context, name: str | None) -> list[Cure]:
    """Only the wheels in the user's index can tell which of a package's releases fits."""
    fitting = f"a build of {name or 'its package'} that fits {context.torch_label}"
    if mended := mend(context, f"find and install {fitting}"):
        return mended
    # `fix` changes no system Python, and no wheel that is not installed.
    row, package = known(name or ""), context.package
    plan = ("torchlink", "resolve", *([name] if name else []), *torch_option(context))
    listing = Cure(f"find {fitting}; this prints what to install", plan)
    if package or not name or row.pypi != "own" or context.origin != "pypi":
        return [listing]
    if context.platform == "windows" or context.has_amd_gpu:
        return [listing]  # PyPI's torch would not use the GPU
    if row.is_released_with_torch:
        return [_for_installed_torch(context, name), listing]
    again = ("--upgrade", name, "torch") if row.in_pytorch_index else ("--force-reinstall", name)
    summary = f"install the newest {name}, with the torch that it asks for"
    return [Cure(summary, pip_install(context, *again)), listing]


def _for_installed_torch(context: Context, name: str) -> Cure:
    """The shell reads torch's release, which the log lacks. No companion's number is above it."""
    read = "import torch; print(torch.__version__.partition('+')[0])"
    python = shell_join([context.clues.interpreter or "python", "-c"])
    upgrade = shell_join(pip_install(context, "--upgrade"))
    line = f'v=$({python} "{read}") && {upgrade} "{name}<=$v" "torch==$v"'
    return Cure(f"install the {name} that was released with your torch", in_shell(line, "linux"))


def _released_with_torch(context: Context, name: str) -> list[Cure]:
    """The release that goes with the user's torch, from where that torch came."""
    build, origin, row = context.build, context.origin, known(name)
    if not row.is_released_with_torch:
        return []
    summary = f"install the {name} that was released with {context.torch_label}"
    if (page := _amd_page(context)) and (version := companions(build.release or "").get(name)):
        return [Cure(summary, from_page(context, page, f"{name}=={version}"))]
    if origin in ("vendor", "source"):
        source = f"build {name} from its source, with --no-build-isolation"
        return [Cure(f"{source}: no published wheel fits this torch")]
    if build.release and origin == "conda":
        command = conda_install(context, name, f"pytorch={build.release}")
        by_conda = context.torch or context.clues.setup.conda_build
        return [*([] if by_conda else find_fitting(context, name)), Cure(summary, command)]
    offer = like(build, origin, build.release) if build.release else None
    pins = companion_pins(context, offer) if offer and offer.url and not context.torch else []
    if offer and (own := [pin for pin in pins if pin.startswith(f"{name}==")]):
        # Its local part also replaces the right release in the build for another accelerator.
        locked = pin_in_project(context, own, offer.url)
        return [Cure(summary, locked or pip_install(context, "--no-deps", *own, *offer.options))]
    unpinned = row.pins_torch_before
    if not offer or (unpinned and numbers(offer.release) >= numbers(unpinned)):
        return []
    options = (*(["--pre"] if origin == "nightly" else []), *offer.options)
    # Those later releases accept any torch, so an installer must be kept from them.
    pins = [f"{name}<{unpinned}" if unpinned else name, f"torch=={offer.version}"]
    if version := companions(offer.release).get(name):
        exact = [f"{name}=={version}", pins[1]]
        if locked := pin_in_project(context, exact, offer.url):
            return [Cure(summary, locked)]
    return [Cure(summary, pip_install(context, "--upgrade", *pins, *options))]


def _amd_page(context: Context) -> str | None:
    """AMD's own wheels have versions such as `2.8.0+rocm7.0.2.git245bf6ed`, and a page a ROCm."""
    stated = re.search(r"\+rocm(\d+\.\d+\.\d+)(?:\.lw)?\.git", context.torch_version or "")
    if not stated or context.platform != "linux":
        return None
    version = numbers(stated[1])
    return _AMD_PAGE.format(dotted(version if version[2] else version[:2]))


def other_variant(context: Context, assumed: str = "matching") -> list[Cure]:
    """The target's package, in its build for the accelerator of the user's torch."""
    package, build = context.package, context.build
    name = package.name if package else name_in_log(context)
    accelerator = build.accelerator.name if build.accelerator else assumed
    if not is_installed(context):
        advice = f"build it for {context.torch_label}, without the GPU code that this lacks"
        return rebuild_in_place(context) or [Cure(advice)]
    if context.origin == "conda" or (package and built_here(package)):
        return fitting_build(context)
    index = index_of(build.accelerator, context.origin == "nightly")
    if name and (wheel := _makers_wheel(context, name, package)):
        return wheel
    in_index = known(name or "").in_pytorch_index
    if not in_index or not index or context.origin in ("vendor", "source"):
        own = _released_with_torch(context, name or "") if _amd_page(context) else []
        advice = f"install the {accelerator} build of {name or 'its package'}, if it has one"
        return own or [Cure(advice)]
    summary = f"install the {accelerator} build of {name}"
    serving = history.serving(context, context.root.path) if context.root else None
    fits = not serving or not history.indexed(context) or build.release in serving
    if package and fits and meets(context.torch_version or "", context.pin):
        wanted = f"{name}=={public_version(package.version)}"
        options = ("--force-reinstall", "--no-deps", wanted, "--index-url", index)
        return [Cure(summary, pip_install(context, *options))]
    return _released_with_torch(context, name or "") or find_fitting(context, name)


def commands_first(context: Context, cures: list[Cure]) -> list[Cure]:
    """For an installed package and a torch of two accelerators, which `fix` can bring together."""
    commands = [cure for cure in cures if cure.command]
    if not commands and is_installed(context):
        commands = mend(context, "find and install builds of it and torch that fit each other")
    return [*commands, *(cure for cure in cures if not cure.command)]


def name_in_log(context: Context) -> str | None:
    """The package that fails, by its file or its module, or else by the traceback."""
    # Windows names only the module, in its message.
    said = context.log.symptoms if context.log else ()
    by_message = (package_of_module(file_name(symptom.name)) for symptom in said)
    target, named = context.target or "", context.clues.setup.compiled_file or ""
    return (
        package_of_file(package_of(target) or _cut_short(target), target)
        or next(filter(None, by_message), None)
        or package_of_file(context.clues.package, "")
        or package_of_file(package_of(named), named)
        or next(filter(None, (package_saying(symptom.quote) for symptom in said)), None)
    )


def _by_name(context: Context) -> list[Cure]:
    """With only a log, the package is known by a path, if at all."""
    name = name_in_log(context)
    if name == "torch":
        return [same_torch(context, "install torch again")]
    if not name:
        return find_fitting(context, None)
    row = known(name)
    if row.last_release:
        last, torch = row.last_release
        summary = f"install the last {name}, with the torch that it was built for"
        return [install_torch(context, torch, summary, f"{name}=={last}")]
    if _is_egg(context) and not row.in_pytorch_index and (own := compile_it(context, name, None)):
        return own
    return _released_with_torch(context, name) or _published(context, name, None)


def _is_egg(context: Context) -> bool:
    return ".egg/" in (context.target or "").replace("\\", "/")


def _editable(context: Context) -> Distribution | None:
    """The distribution that is installed from the project in which the target lies."""
    if not context.python or not context.root:
        return None
    from torchlink.packages.installed import installed_in_place

    return installed_in_place(context.root.path, context.python.sites)
