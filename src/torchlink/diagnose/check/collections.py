"""The targets that hold many files: environments, folders, wheels, model packages, archives."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.output import scratch_folder
from torchlink.base.paths import as_argument, as_listed, is_image, reachable
from torchlink.base.progress import Progress
from torchlink.base.text import shell_join
from torchlink.diagnose.check.examine import Checked, describe, examine, not_checked
from torchlink.diagnose.check.gather import Gatherer
from torchlink.diagnose.check.scan import Scan
from torchlink.diagnose.check.stage import Request, host
from torchlink.diagnose.check.unpacked import in_archive
from torchlink.diagnose.diagnosis import Diagnosis
from torchlink.diagnose.findings import Target
from torchlink.formats.files import kind_of, map_file, read_binary
from torchlink.formats.folders import files_below, first_binary, is_compiled
from torchlink.formats.pyinstaller import Launcher, read_launcher
from torchlink.libtorch import names
from torchlink.libtorch.installs import locate
from torchlink.libtorch.installs.install import Install, holds_torch
from torchlink.libtorch.installs.python_module import entry_point
from torchlink.libtorch.installs.runtime import beside as runtime_beside
from torchlink.packages.distributions import Distribution, distributions, owner
from torchlink.packages.installed import installed
from torchlink.packages.python import Python, names_in, python_around, python_at
from torchlink.packages.requirements import canonical

if TYPE_CHECKING:
    from torchlink.libtorch.models.reader import Model

Group = tuple[Distribution | None, list[str]]


class Collections(NamedTuple):
    """The options of one `check`, and the ways to take each kind of target apart."""

    request: Request
    models: Sequence["Model"]
    with_releases: bool
    progress: Progress
    check_file: Callable[[str, Request, Sequence["Model"]], Checked]
    scratch: contextlib.ExitStack
    """Removes the unpacked files once the report is written."""

    def check(self, kinds: Mapping[str, str]) -> list[Checked]:
        """A report for each target, given with its kind; with none, for the environment."""
        if not kinds:
            return self._environment(*self._active())
        reports = []
        for path, kind in kinds.items():
            if kind == "folder":
                reports += self._folder(path)
            elif kind == "name":
                reports += self._distribution(path)
            elif kind == "zip":
                reports += self._zip(path)
            else:
                reports.append(self._file(path))
        return reports

    def _active(self) -> tuple[Install | None, Python | None, Sequence[str]]:
        torch = self.request.torch
        python = torch.python if torch else locate.user_python(self.request.environment)
        sites = python.sites if python else (torch.site,) if torch and torch.site else ()
        return torch or (locate.torch_in(python) if python else None), python, sites

    def _distribution(self, name: str) -> list[Checked]:
        torch, python, sites = self._active()
        package = next(
            (
                p
                for p in installed(sites, self.request.environment.root)
                if p.name == canonical(name)
            ),
            None,
        )
        if not package:
            where = f" in {python.prefix}" if python else ""
            raise FileError(name, f"no such file, and no such distribution is installed{where}")
        if package.name == "torch":
            return self._environment(torch, python, ())
        if not (files := list(filter(is_compiled, package.files()))):
            return [not_checked(name, "it holds no compiled file")._replace(torch=torch)]
        return self._scan(torch, python, [(package, files)])

    def _file(self, path: str) -> Checked:
        return self.check_file(path, self.request, self.models)

    def _environment(
        self, torch: Install | None, python: Python | None, sites: Sequence[str]
    ) -> list[Checked]:
        if not torch:
            where = f" in {python.prefix}" if python else ""
            raise TorchlinkError(
                f"no torch found{where}; activate the environment that has it, or pass --torch PATH"
            )
        root = self.request.environment.root
        own = [package for package in installed(sites, root) if package.name != "torch"]
        groups = ((package, list(filter(is_compiled, package.files()))) for package in own)
        reports = self._scan(torch, python, [group for group in groups if group[1]], True)
        if root and python:
            from torchlink.diagnose.classify.interpreter import lost_interpreter

            reports.append(Checked(lost_interpreter(python, self.request.environment)))
        return reports

    def _scan(
        self,
        torch: Install | None,
        python: Python | None,
        groups: Sequence[Group],
        with_import: bool = False,
    ) -> list[Checked]:
        """`import torch`, then each group of files in a fork of that process."""
        request = self.request
        sample = None if with_import else first_binary([p for _, files in groups for p in files])
        like = sample or torch
        platform = like.platform if like else request.environment.platform
        machine = (like.machine if like else None) or "x86_64"
        after = request.after if request.after is not None else ("torch",)
        in_python = not torch or torch.importable
        context, loads = host(platform, machine, torch, python, in_python, after, request)
        facts, unchecked = Gatherer(context).facts(context, loads)
        scan = Scan(context, self.with_releases)
        reports = []
        if loads:
            last = loads[-1].root.path if loads[-1].root else after[-1]
            target = entry_point(context.torch) if context.torch else last
            context = context._replace(target=target, load=loads[-1])
            found = examine(context, facts, self.models)
            scan.skip(facts, found)
            targets = (describe(context, unchecked, False),) if with_import else ()
            reports.append(Checked(found, targets, context.torch if in_python else None))
        for done, (package, files) in enumerate(groups):
            self.progress(package.name if package else "files", done, len(groups))
            readable, links = _less_absolute_links(request.environment.root, files)
            reports += [scan.distribution(package, readable), *links]
        return reports

    def _folder(self, path: str) -> list[Checked]:
        environment, named = self.request.environment, self.request.torch
        folder = os.path.abspath(path)
        if not environment.root and is_image(folder):
            command = shell_join(("torchlink", "check", "--root", as_argument(path)))
            raise FileError(path, f"is the root of an image; check it by its own files: {command}")
        if python := python_at(folder, environment):
            return self._environment(named or locate.torch_in(python), python, python.sites)
        if launchers := _launchers_of(path):
            return [self._file(launcher.path) for launcher in launchers]
        python = python_around(folder, environment)
        if os.path.isfile(os.path.join(folder, "version.py")) and holds_torch(f"{folder}/lib"):
            return self._environment(locate.torch_at(folder, environment), python, ())
        torch = named or locate.torch_beside(os.path.join(folder, "any"), environment)
        torch = torch or locate.active_torch(environment)
        python = (torch.python if torch else None) or python or locate.user_python(environment)
        if distributions([folder]) and torch:
            return self._environment(torch, python, [folder])
        files = list(files_below(path))
        if os.path.isfile(os.path.join(folder, "__init__.py")):
            compiled = [os.path.abspath(file) for file in files if is_compiled(file)]
            return self._scan(torch, python, [(owner(compiled[0]), compiled)]) if compiled else []
        real = dict.fromkeys(reachable(environment.root, file) for file in files)
        return self._loose_files(path, list(real))

    def _loose_files(self, folder: str, files: list[str]) -> list[Checked]:
        """Programs first, then the libraries that nothing else in the folder loads."""
        frozen = [each for each in _launchers(files) if not each.one_file]
        reports, needed, binaries = [self._file(each.path) for each in frozen], set[str](), {}
        theirs = tuple(os.path.join(each.contents, "") for each in frozen)
        files = [path for path in files if not os.path.abspath(path).startswith(theirs)]
        for path in (path for path in files if all(path != each.path for each in frozen)):
            try:
                if is_compiled(path) or kind_of(map_file(path)) in ("elf", "pe", "macho"):
                    binary = read_binary(path)
                    binaries[path] = binary.kind
                    needed.update(os.path.basename(entry.name).lower() for entry in binary.needed)
                    needed.update(map(str.lower, runtime_beside.companions(binary)))
            except FileError as error:
                if is_compiled(path) or "damaged" in error.reason:
                    reports.append(not_checked(path, error.reason))
        unneeded = (path for path in binaries if os.path.basename(path).lower() not in needed)
        opened = {p for p in unneeded if binaries[p] == "library" and not _shipped_with_torch(p)}
        roots = [path for path, kind in binaries.items() if kind == "program" or path in opened]
        if not roots and any(map(names.is_torch, binaries)):
            torch = locate.torch_at(folder, self.request.environment)
            return self._environment(torch, torch.python, ())
        if not roots and not reports:
            raise FileError(folder, "no program or library in this folder")
        for done, path in enumerate(roots):
            self.progress(os.path.basename(path), done, len(roots))
            try:
                reports.append(self._file(path))
            except FileError as error:
                reports.append(not_checked(path, error.reason))
        return reports

    def _zip(self, path: str) -> list[Checked]:
        from torchlink.libtorch.models import reader as models

        folder = self.scratch.enter_context(scratch_folder())
        is_wheel = path.endswith(".whl") and not models.is_package(path)
        reports = self._wheel(path, folder) if is_wheel else self._model(path, folder)
        return [in_archive(report, folder, path) for report in reports]

    def _model(self, path: str, folder: str) -> list[Checked]:
        from torchlink.libtorch.models import reader as models

        model = models.read_model(path)
        inner = self._replace(
            models=[model], request=self.request._replace(after=self.request.after or ("torch",))
        )
        reports = [inner._file(library) for library in models.unpack_libraries(model, folder)]
        if reports:
            # torch's compiler writes the library, so a stack that still loads is not the user's.
            return [report.without(_is_harmless_stack) for report in reports]
        torch = self.request.torch or locate.require_torch(None, self.request.environment)
        return [*inner._scan(torch, torch.python, []), Checked((), [Target(path)])]

    def _wheel(self, path: str, folder: str) -> list[Checked]:
        from torchlink.diagnose.check.wheels import with_packing, without_requirements
        from torchlink.libtorch.wheels import Wheel

        wheel = Wheel(path, folder)
        package, files = wheel.package, wheel.files
        torch = self.request.torch or locate.active_torch(self.request.environment)
        python = (torch.python if torch else None) or locate.user_python(self.request.environment)
        # A wheel's run paths may lead to its neighbours in site-packages, such as `../nvidia`.
        site = torch.site if torch and os.name == "posix" else None
        for name in names_in(site) if site else ():
            if not name.endswith(".dist-info") and not os.path.lexists(f"{folder}/{name}"):
                os.symlink(f"{site}/{name}", f"{folder}/{name}")
        if package.name == "torch":
            return self._environment(Install(f"{folder}/torch", f"{folder}/torch/lib"), python, ())
        if not files:
            return [not_checked(path, "it holds no compiled file")]
        scanned = self._scan(torch, python, [(package, files)])
        scanned = without_requirements(wheel, scanned, python.sites if python else ())
        return with_packing(wheel, scanned, torch, self.request.environment)


def _launchers(files: Iterable[str]) -> Iterator[Launcher]:
    """The programs among them that PyInstaller made."""
    for path in files:
        if path.lower().endswith(".exe") or (os.name == "posix" and os.access(path, os.X_OK)):
            with contextlib.suppress(FileError):
                yield from filter(None, [read_launcher(path)])


def _launchers_of(folder: str) -> list[Launcher]:
    """Those that run from this folder, if it holds a frozen application's packages."""
    if not os.path.isfile(os.path.join(folder, "base_library.zip")):
        return []
    places = (folder, os.path.dirname(os.path.abspath(folder)))
    found = _launchers(os.path.join(place, name) for place in places for name in names_in(place))
    return [each for each in found if each.contents == os.path.abspath(folder)]


def _less_absolute_links(root: str, files: list[str]) -> tuple[list[str], list[Checked]]:
    """A scan reads a file by the name that it opens, which in an image may lead to this machine."""
    if not root:
        return files, []
    listed = [as_listed(root, path) for path in files]
    links = [path for path in listed if reachable(root, path) != path]
    reason = "it is an absolute link, judged only where another file needs it"
    return [p for p in listed if p not in links], [not_checked(path, reason) for path in links]


def _is_harmless_stack(found: Diagnosis) -> bool:
    return found.code == "executable-stack" and not found.is_error


def _shipped_with_torch(path: str) -> bool:
    """Such libraries are opened by name, or not at all."""
    folder = os.path.dirname(path)
    if holds_torch(folder) and os.path.isdir(f"{folder}/../include/ATen"):
        return True
    return names.is_torch(path) or names.is_nvidia(path) or bool(names.openmp_family(path))
