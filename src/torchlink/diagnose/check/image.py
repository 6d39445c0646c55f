"""`check --root`: an unpacked image takes the place of this machine.

Paths come in and go out as the image spells them. In between they have its folder in front.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence

from torchlink.base.environment import Environment
from torchlink.base.errors import FileError, TorchlinkError, raise_if_machine_failed
from torchlink.base.paths import reachable
from torchlink.base.progress import Progress, silent
from torchlink.diagnose.check.run import make_request, run
from torchlink.diagnose.check.unpacked import rewritten
from torchlink.diagnose.findings import Report
from torchlink.libtorch.installs.locate import is_release, torch_in
from torchlink.loader.glibc_system import INTERPRETERS
from torchlink.packages.python import SITE_NAMES, Python, names_in, python_at

_PATH = ("usr/local/sbin", "usr/local/bin", "usr/sbin", "usr/bin", "sbin", "bin")
"""A container's, unless its image sets another."""
_WITHOUT_ENVIRONMENTS = ("proc", "sys", "dev", "usr/share", "usr/include")


def check_image(
    folder: str,
    targets: Sequence[str],
    *,
    torch: str | None,
    library_path: Sequence[str] | None,
    after: Sequence[str] | None,
    models: Sequence[str],
    gpu: str | None,
    ignore: Sequence[str],
    imports: bool,
    with_releases: bool = True,
    progress: Progress = silent,
) -> Report:
    """The report of `check`, whose options these are."""
    if imports:
        raise TorchlinkError("--import would run the image's code here; run torchlink inside it")
    if torch and is_release(torch):
        raise TorchlinkError("--root needs the image's own torch, and --torch names a release")
    image = _Image(folder)
    if [image.target(target).rstrip("/") for target in targets] == [image.environment.root]:
        targets = ()
    with image.in_errors():
        environments = [] if torch else image.environments()
        if not (targets or torch or environments):
            raise TorchlinkError("no Python environment with torch; name a program to check")
        request = make_request(
            image.activating(environments if targets else ()),
            torch and image.path(torch),
            library_path and image.search_path(library_path),
            after and [image.path(name) if "/" in name else name for name in after],
            gpu,
        )
        report = run(
            [image.target(target) for target in targets] or environments,
            request,
            models=[image.path(model) for model in models],
            ignore=ignore,
            with_releases=with_releases,
            progress=progress,
        )
    if not targets and environments[1:]:
        report = report._replace(environment=", ".join(environments))
    return image.report(report)


class _Image:
    """The root file system that lies unpacked in `folder`."""

    def __init__(self, folder: str) -> None:
        if not os.path.isdir(folder):
            archive = "is not a folder; unpack the image's file system, as `docker export` gives it"
            raise FileError(folder, archive if os.path.exists(folder) else "no such folder")
        self._folder = folder
        self._root = root = os.path.realpath(folder).rstrip("/")
        variables = {"PATH": os.pathsep.join(f"{root}/{f}" for f in _PATH), "HOME": f"{root}/root"}
        self.environment = Environment(variables, "linux", root=root)
        """Only what every container has. An image's own `ENV` is not among its files."""
        has_glibc = any(os.path.isfile(self._reach(path)) for path in INTERPRETERS.values())
        if not has_glibc and any(n.startswith("ld-musl-") for n in names_in(self._reach("lib"))):
            raise FileError(folder, "this image uses musl, whose loader is not modelled")

    def _reach(self, path: str) -> str:
        return reachable(self._root, f"{self._root}/{path.lstrip('/')}")

    def path(self, path: str) -> str:
        """A path in the image. One that a shell completed, with the folder in front, counts."""
        inside, outside = self._reach(path), os.path.abspath(path)
        for folder in (
            () if os.path.lexists(inside) else (os.path.abspath(self._folder), self._root)
        ):
            if f"{outside}/".startswith(f"{folder}/"):
                return self._reach(outside[len(folder) :])
        return inside

    def target(self, word: str) -> str:
        """A word that names no file in the image may name a distribution."""
        path = self.path(word)
        return path if "/" in word or os.path.lexists(path) else word

    def search_path(self, entries: Sequence[str]) -> list[str]:
        """The values of `--library-path`, of which each may hold several folders."""
        folders = (folder for entry in entries for folder in entry.split(":") if folder)
        return [f if f.startswith(("$ORIGIN", "${ORIGIN}")) else self.path(f) for f in folders]

    def environments(self) -> list[str]:
        """The folder of each Python environment with a torch, or of a torch that is in none."""
        pythons, sites = list[Python](), list[str]()
        for folder, folders, files in self._walk():
            if "pyvenv.cfg" in files or ("bin" in folders and _has_python(f"{folder}/bin")):
                pythons += filter(None, [python_at(folder, self.environment)])
            if "torch" in folders and os.path.lexists(f"{folder}/torch/version.py"):
                sites.append(folder)
        torches = {python.prefix: torch for python in pythons if (torch := torch_in(python))}
        known = {os.path.realpath(torch.root) for torch in torches.values()}
        return [*torches, *(site for site in sites if f"{site}/torch" not in known)]

    def _walk(self) -> Iterator[tuple[str, list[str], list[str]]]:
        """Links are not followed. Packages and the caches of installers are not entered."""
        skipped = {f"{self._root}/{name}" for name in _WITHOUT_ENVIRONMENTS}
        for folder, folders, files in os.walk(self._root or "/", onerror=raise_if_machine_failed):
            paths = {name: os.path.join(folder, name) for name in sorted(folders)}
            real = [name for name, path in paths.items() if not os.path.islink(path)]
            yield folder, real, files
            caches = (".cache", "pkgs") if "conda-meta" in real else (".cache",)
            is_packages = os.path.basename(folder) in SITE_NAMES or "__init__.py" in files
            kept = (name for name in real if name not in caches and paths[name] not in skipped)
            folders[:] = () if is_packages else kept

    def activating(self, environments: Sequence[str]) -> Environment:
        """An image with one environment for torch is taken to run in it."""
        only = python_at(environments[0], self.environment) if len(environments) == 1 else None
        return self.environment.with_variables(VIRTUAL_ENV=only.prefix if only else "")

    def spelled(self, text: str) -> str:
        """`text`, with each path as the image has it."""
        start = rf"(?:(?<![\w./-])|(?<=-[LI])){re.escape(self._root)}(?:/|(?![\w.-]))"
        return re.sub(start, "/", text) if self._root else text

    @contextlib.contextmanager
    def in_errors(self) -> Iterator[None]:
        """Bad input is told in the image's terms too."""
        try:
            yield
        except TorchlinkError as error:
            where = f" (in the image in {self._folder})"
            raise TorchlinkError(self.spelled(str(error)) + where) from error

    def report(self, report: Report) -> Report:
        """In the image's terms, so that its commands can be run there or put in a Dockerfile."""
        report = rewritten(report, self.spelled)
        note = f"paths and commands are those inside the image in {self._folder}"
        found = (f._replace(evidence=(*f.evidence, note)) for f in report.findings)
        return report._replace(findings=tuple(found))


def _has_python(folder: str) -> bool:
    return any(re.fullmatch(r"python3(\.\d+)?", name) for name in names_in(folder))
