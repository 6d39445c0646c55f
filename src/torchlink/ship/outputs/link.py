"""A link: objects, with a response file and a CMake target that name them."""

import os
from collections.abc import Callable
from pathlib import Path

from torchlink.base import command
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.manifests import files_in
from torchlink.base.text import printable
from torchlink.build.static import before_manifests, link_files
from torchlink.formats.files import kind_of, map_file, read_binary
from torchlink.ship import manifest
from torchlink.ship.collect.link import LinkPlan
from torchlink.ship.collect.objects import Objects
from torchlink.ship.passes.floor import Floor
from torchlink.ship.pipeline import Output
from torchlink.ship.plan import Code
from torchlink.ship.runs import Setting


class Link(Output[LinkPlan]):
    """With the program's own objects at hand, it links the program once, to measure and run it."""

    noun, format = "static program", manifest.STATIC
    size: int | None = None
    """That of the linked program."""

    def is_replaceable(self, folder: str) -> bool:
        """The first releases wrote no manifest."""
        return super().is_replaceable(folder) or before_manifests.is_replaceable(folder)

    def write(self, folder: str) -> None:
        """The texts name the folder by its final path."""
        super().write(folder)
        plan, self._final = self.plan, os.path.realpath(self.plan.options.output)
        if texts := [e.path for e in plan.kept() if e.path.startswith("licenses/")]:
            names = sorted([*(path.partition("/")[2] for path in texts), "files.txt"])
            text = "".join(f"{printable(name)}\n" for name in names)
            Path(folder, "licenses", "files.txt").write_text(text, encoding="utf-8")
        objects = [os.path.join(self._final, *place.split("/")) for place in plan.linked]
        archives = [path for path in plan.given if kind_of(map_file(path)) == "archive"]
        inputs = link_files.Inputs(plan.platform, objects, plan.archives, plan.recipe, archives)
        operators = plan.slimmed.operators if plan.slimmed else ()
        kept = [*plan.kept_members, *(f"libtorch's `{name}`" for name in operators)]
        link_files.write_texts(folder, inputs, kept, plan.dropped_members)
        self._words = link_files.words(inputs)

    def check(self, folder: str) -> None:
        """The program may need libraries that torchlink does not know of."""
        plan = self.plan
        is_needed = bool(plan.runs or plan.options.glibc)
        if not isinstance(plan, Objects) or (plan.link_command and not is_needed):
            return
        final = os.path.join(self._final, "")
        words = [word.replace(final, os.path.join(folder, ""), 1) for word in self._words]
        if not plan.runs:  # It is only measured, and hashing it would take a sixth of the link.
            words.append("-Wl,--build-id=none")
        try:
            self._program = plan.link("static", *self._parted(words))
        except TorchlinkError as error:
            if is_needed:
                raise
            plan.notes.append(f"its size and glibc floor are unknown, since {error}")
            return
        plan.require_exports(self._program)
        self.size = os.path.getsize(self._program)
        plan.other_code.append(Code("the linked program", "own", read_binary(self._program)))

    def run_link_command(self, show: Callable[[str], None]) -> None:
        """The user's own link, once the folder has its name. `show` gets what the linker says."""
        plan = self.plan
        if not (isinstance(plan, Objects) and plan.link_command):
            return
        output = plan.link_command.output
        result = command.run(plan.link_line(*self._parted(self._words), output), plan.environment)
        for line in (result.stdout + result.stderr).decode(errors="replace").splitlines():
            show(line)
        if result.returncode:
            raise FileError(output, f"the link failed with status {result.returncode}")
        try:
            plan.require_exports(output)
        except TorchlinkError:
            os.remove(output)
            raise
        self.size = os.path.getsize(output)
        floor = Floor([Code(output, "own", read_binary(output)), *plan.other_code], ())
        plan.glibc, plan.glibcxx = floor.glibc, floor.glibcxx

    def _parted(self, words: list[str]) -> tuple[list[str], list[str]]:
        """The kept members of archives, and the rest."""
        return words[: len(self.plan.linked)], words[len(self.plan.linked) :]

    def setting(self, folder: str, original: Setting) -> Setting:
        """The program that `check` has linked."""
        return original._replace(subject=self._program)

    def describe(self, folder: str) -> dict[str, object]:
        """Only its files."""
        return {"files": [manifest.record(folder, path) for path in files_in(folder)]}
