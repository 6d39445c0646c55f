"""The plan of `pack`: a model's compiled code, its weights and a private libtorch, as a library."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from torchlink.base.command import thread_pool
from torchlink.base.errors import FileError, TorchlinkError
from torchlink.base.paths import cache_folder
from torchlink.base.text import named
from torchlink.build.pack import description, toolchain, user_files, weights
from torchlink.edit.changes import Changes
from torchlink.edit.copy import write_copy
from torchlink.formats.files import map_file, read_binary
from torchlink.libtorch.installs.locate import shared_torch
from torchlink.libtorch.models import generated, pt2
from torchlink.libtorch.models.generated_inputs import read_inputs
from torchlink.libtorch.models.reader import Model, is_bare_library, read_model
from torchlink.libtorch.models.signature import Signature
from torchlink.libtorch.operators.registrations.reader import TORCH_NAMESPACES, namespace
from torchlink.ship.collect.model import interface
from torchlink.ship.collect.model.reference import Reference
from torchlink.ship.collect.users import read_user
from torchlink.ship.plan import Entry, Job, Plan
from torchlink.slim import relinking
from torchlink.slim.analysis.survey import survey
from torchlink.slim.library import UnsuitableError
from torchlink.slim.needs import Needs, User
from torchlink.slim.x86_64 import levels

_T = TypeVar("_T")

DEFAULT_LEVEL = "x86-64-v3"
_PROXY_CONSTRUCTOR = re.compile(rb"\0(_ZN5torch12aot_inductor16OSSProxyExecutorC2ERK\w+?Eb\w*)\0")
_CALLS_ONEDNN = re.compile(r"aoti_torch_cpu_(mkldnn_|_linear_pointwise)")
_EXCEPTION_TEXT = "torch_exception_get_what_without_backtrace"
_NOT_EXPORTED = re.compile(r"dnnl_|\w+OSSProxyExecutor")
_STARTS_AT_TWO = (
    "the export has a size that starts at 2, as `Dim.DYNAMIC` and `Dim.AUTO` do; "
    'to allow 1, export with a named size, such as `Dim("batch")`'
)
_ORIGINAL = "torchlink_original_"
_WRITTEN_BY_INDUCTOR = ("prims", "quantized_decomposed", "torchao", "pt2e_quant")
"""Namespaces that only Python defines, whose operators the compiler turns into code of its own."""


class ModelPlan(Plan):
    """Nothing is loaded or run before `compile`."""

    signature: Signature
    code: generated.Generated
    weights_size: int

    def __init__(self, path: str, name: str | None, job: Job) -> None:
        self.model = _packable(read_model(path))
        self.name = user_files.name_for(path, name)
        self._torch = torch = shared_torch(job.options.torch, job.environment)
        super().__init__(job, torch)
        self.relinked_name = f"lib{self.name}.so"
        self.level = job.options.cpu or DEFAULT_LEVEL
        library, blas = torch.libraries["torch_cpu"], job.options.blas or "mkl"
        self._linker = relinking.prepare(library, blas, self.level, job.environment)
        if lacking := levels.lacking_here(self.level):
            reason = f"this CPU lacks {named(lacking)}, so it could not check the library"
            raise TorchlinkError(f"{reason}; pack the model on a CPU of level {self.level}")
        self.reference = Reference(torch, job.environment, os.path.join(self.scratch, "torch"))
        self.licensed[library] = None

    def inputs(self) -> Iterable[str]:
        """The model."""
        return (self.model.path,)

    def compile(self) -> None:
        """Get the generated code and the signature, and torch's results on the samples."""
        path, reference = self.model.path, self.reference
        folder = os.path.join(self.scratch, "package")
        if self.model.kind == "exported":
            self.progress("compiling the model with torch", 0, 1)
            answer = self._while_surveying(lambda: reference.compile_and_run(path, self.level))
            self.code = generated.unpack(reference.compiled, path, folder)
            self.signature = interface.of_exported(answer, self.code, reference.samples[0].compiled)
            if answer["starts_at_two"]:
                self.notes.append(_STARTS_AT_TWO)
        else:
            self.code = generated.unpack(path, path, folder)
            toolchain.require_level(self.code, self.level, path)
            signature = read_inputs(self.code, path)
            interface.refuse_uncheckable(signature, path)
            self.progress("running the model with torch", 0, 1)
            reference.run(path, interface.made_up_inputs(signature))
            self.signature = interface.with_outputs(
                signature, self.code, reference.samples[0].compiled
            )
        interface.refuse_uncheckable(self.signature, path)

    def _while_surveying(self, work: Callable[[], _T]) -> _T:
        """torch compiles on one core. Meanwhile another fills the cache that `link` will read."""
        with thread_pool(1) as pool:
            result = pool.submit(work)

            def progress(doing: str, done: int, total: int) -> None:
                if result.done():
                    result.result()  # a refusal need not wait for the rest
                self.progress(doing, done, total)

            if cache_folder(self.environment, "slim"):
                with suppress(UnsuitableError):  # `link` reports it
                    survey(self._linker.library, self.environment, progress)
            self.progress("compiling the model with torch", 0, 1)
            return result.result()

    def link(self) -> None:
        """Make the library, and the files that go with it."""
        folder = os.path.join(self.scratch, "link")
        self._add_user_files(os.path.join(folder, "public"))
        self.progress("compiling the model's code", 0, 1)
        macros, layout = self._macros(), weights.lay_out(self.code)
        self.weights_size = layout.size
        source = description.library_source(self.name, self.signature, self.code, layout)
        includes = [os.path.join(self._torch.root, "include")]
        objects = toolchain.compile_model(self._linker, self.code, source, includes, macros, folder)
        needs = self._needs([*map(read_user, objects)])
        words, self.slimmed = relinking.for_program(
            self._linker, needs, folder, folder, self.progress, what="library"
        )
        self.progress("linking", 0, 1)
        stored = toolchain.assemble_weights(self._linker, self.code.weights, layout, folder)
        words = [self._add_openmp(folder) if word == "-lgomp" else word for word in words]
        library = toolchain.link(self._linker, self.name, [*objects, stored, *words], folder)
        self.target = Entry(self.relinked_name, library, os.stat(library))
        self.entries[self.target.path] = self.target

    def _add_user_files(self, folder: str) -> None:
        os.makedirs(folder)
        results = self.code.structure("out")
        for name, text in user_files.texts(self.name, self.level, self.signature, results).items():
            Path(folder, name).write_text(text, encoding="utf-8")
            self.add_copy(name, os.path.join(folder, name))
        dlpack = os.path.join(self._torch.root, "include", "ATen", "dlpack.h")
        shutil.copyfile(dlpack, os.path.join(folder, "dlpack.h"))
        self.entries["dlpack.h"] = Entry("dlpack.h", dlpack, os.stat(dlpack))
        self.licensed[dlpack] = None

    def _macros(self) -> dict[str, str]:
        """What the interface must know of the CPU and of this release of libtorch."""
        macros = {"LEVEL": f'"{self.level}"', "HAS_LEVEL": levels.condition(self.level)}
        if read_binary(self._linker.library).lookup(_EXCEPTION_TEXT):
            macros["HAS_TORCH_EXCEPTION_TEXT"] = "1"
        if _CALLS_ONEDNN.search(self.code.wrapper):
            macros["USES_ONEDNN"] = "1"
        if self.code.proxy_calls:
            if not (found := _PROXY_CONSTRUCTOR.search(map_file(self._linker.library))):
                raise FileError(self._linker.library, "has no proxy executor that torchlink knows")
            macros["PROXY_CONSTRUCTOR"] = f'"{found[1].decode()}"'
        return macros

    def _needs(self, users: list[User]) -> Needs:
        imports = frozenset().union(*(user.imports for user in users))
        if any(name.startswith("__kmpc_") for name in imports):
            raise TorchlinkError("`pack` needs GCC's OpenMP, which Clang does not use; set CXX=g++")
        calls = self.code.proxy_calls
        proxied = sorted(pt2.graph_needs(calls)[0]) if calls else []
        _refuse_custom(self.model.path, proxied)
        dtypes = {name.removeprefix("aoti_torch_dtype_") for name in imports} - imports
        makes_any_type = b"as_scalar_type" in calls or set(map(namespace, proxied)) - {"aten"}
        wrapped = [name.removeprefix(_ORIGINAL) for name in imports if name.startswith(_ORIGINAL)]
        return Needs(
            users,
            why=self.options.why,
            compiled_operators=proxied,
            inference_only=True,
            dtypes=None if makes_any_type else frozenset({"float32", *dtypes}),
            local_symbols=[*filter(_NOT_EXPORTED.match, imports), *wrapped],
            wrapped_functions=wrapped,
        )

    def _add_openmp(self, folder: str) -> str:
        """torch's own, under a name of its own, lest a host that needs a newer one be given it."""
        name, source = next(d for d in self._linker.dependencies.items() if "libgomp" in d[0])
        private = f"libgomp-{hashlib.sha256(map_file(source)).hexdigest()[:8]}.so.1"
        changes = Changes(install_name=private, run_paths=[], small_pages=True)
        self.entries[private] = Entry(private, source, os.stat(source), changes=changes)
        self.licensed[source] = None
        write_copy(read_binary(source), os.path.join(folder, name), changes, self.environment)
        return os.path.join(folder, name)


def _packable(model: Model) -> Model:
    if model.kind not in ("exported", "aotinductor") or is_bare_library(model):
        cure = "save it with `torch.export.save`"
        if model.kind in ("torchscript", "lite"):
            cure += ", or link it with `torchlink static --from-shared`"
        raise FileError(model.path, f"is not a `.pt2` archive; {cure}")
    if model.classes:
        reason = f"holds objects of the C++ class {named(model.classes)}, which cannot be packed"
        raise FileError(model.path, f"{reason}; ship it with `torchlink bundle`")
    _refuse_custom(
        model.path, (o for o in model.operators if namespace(o) not in _WRITTEN_BY_INDUCTOR)
    )
    return model


def _refuse_custom(path: str, operators: Iterable[str]) -> None:
    if custom := [name for name in operators if namespace(name) not in TORCH_NAMESPACES]:
        reason = f"calls {named(custom)}, which libtorch does not have"
        raise FileError(
            path, f"{reason}; ship it with `torchlink bundle`, which takes such libraries"
        )
