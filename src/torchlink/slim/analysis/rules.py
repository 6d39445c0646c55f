"""What may be left out: a rule for each of libtorch's registries.

As libtorch loads, it puts the address of nearly every function into some registry, so by
references alone everything is reachable. A rule makes such a *held address* count only when a
switch is on: the operator, or the feature, for which the registry hands it out. Whatever no rule
recognises always counts, so a name that changes in a later release costs space, not safety.
"""

import re
from collections import defaultdict

import numpy as np

from torchlink.formats.elf.tables import Flags, Rows
from torchlink.formats.symbols import demangle
from torchlink.libtorch.operators import closure
from torchlink.slim import data_types
from torchlink.slim.analysis.blocks import block_of
from torchlink.slim.analysis.graph import Edges, Graph, join
from torchlink.slim.analysis.operators import Operators
from torchlink.slim.analysis.references import References
from torchlink.slim.analysis.startup import Startup
from torchlink.slim.features import (
    ALL_REGISTRATIONS,
    CPU_KERNELS,
    FEATURES,
    INTERPRETER,
    OLDEST_KERNELS,
    OLDEST_ONEDNN,
    REGISTRIES,
    TRAINING,
    TRAINING_KEYS,
)
from torchlink.slim.library import Library

_STARTUP = r"^_GLOBAL__sub_I_|__static_initialization_and_destruction|TORCH_LIBRARY_\w*init_"
_VARIANT = re.compile(r"(_ZN2at6native12DispatchStubI\w+E)\d(DEFAULT|AVX2|AVX512)E")
"""The variable that holds one CPU's variant of a kernel."""
_NOT_ENTRIES = r"^_ZN3c104impl|D[012]Ev$|10_M_managerE"
"""The dispatcher's kernels, and what copies or destroys a registry's entries."""
_KERNEL = (
    r"^_ZN3c104impl(28wrap_kernel_functor_unboxed_|31make_boxed_from_unboxed_functor)I"
    r"|^_ZN2at8autocast13WrapFunction_I|^_ZN5torch3jit10tensorexprL?\d+nnc_aten_"
)
"""The functions through which the dispatcher, autocast and the fuser enter a kernel."""
_BOXED_FUNCTION = r"^_ZN3c1011BoxedKernel19make_boxed_functionI"
_PLUMBING = r"^_ZZ?N?K?(St|3c10|9__gnu_cxx|5torch(7Library|11CppFunction))|D[012]Ev$"
"""What registering itself uses: containers, schema inference, destructors."""
_HELPER = r"^_ZN5torch(7Library|11CppFunction)\w*CompileTimeFunctionPointer"
_LISTS_OPERATORS = (
    r"^_ZN(2at4_ops|3c1017ObservedOperators|5torch8profiler4impl\d+(saveExtraArgs|computeFlops))"
    r"|InternedStrings"
)
"""Code that holds operators' names without looking them up."""


class Rules:
    """Builds a library's graph."""

    def __init__(
        self, library: Library, relocations: Rows, references: References, operators: Operators
    ) -> None:
        self._library, self._references, self._operators = library, references, operators
        self.graph = Graph(len(library))
        self._triggers = {feature: self._code(feature.trigger) for feature in FEATURES}
        self._features = [f for f in FEATURES if self._triggers[f] or self._code(f.landmark)]
        self.triggers = {feature.name: self._triggers[feature] for feature in self._features}
        self._startup = library.named(_STARTUP)
        self.newer_variants: dict[int, int] = {}
        self.entries: dict[int, list[str]] = self._onednn_entries()
        kernels = self._code(_KERNEL)
        generated = self._generated_kernels(kernels)
        keys = {f.name: f.keys for f in self._features if f.keys} | {TRAINING: TRAINING_KEYS}
        startup = Startup(library, relocations, operators, self.graph, generated, keys)
        self.optional = startup.optional
        calls, held = (edges.where(~startup.replaces(edges)) for edges in references[:2])
        self._gate(calls, held, kernels, generated)
        self._link_operators()
        self._link_features()

    def _code(self, pattern: str) -> list[int]:
        if not pattern:
            return []
        found = self._library.named(pattern) & self._library.is_code
        return np.flatnonzero(found).tolist()

    def _gate(
        self, calls: Edges, held: Edges, kernels: list[int], generated: dict[int, list[str]]
    ) -> None:
        library, features = self._library, self._typed_code() | self._feature_code()
        features |= self._entered_only_with(OLDEST_ONEDNN, OLDEST_KERNELS)
        by_target, by_source = generated | features, self._registrars()
        held = self._gate_variants(held)
        registered = library.is_code & ~library.named(_PLUMBING) & ~self._startup
        registered[kernels] = registered[self._code(_BOXED_FUNCTION)] = True
        waits = np.isin(held.target, list(by_target))
        waits |= np.isin(held.source, list(by_source)) & registered[held.target]
        held, waits = self._gate_registered(held, waits)
        enters = np.isin(calls.target, list(features))
        self.graph.plain += [calls.where(~enters), held.where(~waits)]
        # Whatever registers a generated kernel always runs, so a feature can take its place.
        feature_switches = {
            piece: self.graph.switch(feature.name)
            for feature in self._features
            for piece in self._code(feature.kernels)
            if piece in generated and self._all_match(piece, feature.kernels)
        }
        for source, target in join(calls.where(enters), held.where(waits)).pairs():
            for name in by_target.get(target) or [by_source[source]]:
                gate = (feature_switches.get(target, source), target, self.graph.switch(name))
                self.graph.gated.append(gate)

    def _gate_variants(self, held: Edges) -> Edges:
        """A variant for older CPUs waits for `--cpu`, if a newer one can take its place."""
        library, filled = self._library, {}
        variables = library.named("^_ZN2at6native12DispatchStubI") & library.is_data
        for piece in np.unique(held.source[variables[held.source]]).tolist():
            if len(library.names[piece]) == 1 and (
                found := _VARIANT.fullmatch(library.name(piece))
            ):
                filled[found[1], found[2]] = piece
        gates = {}
        for (stub, variant), piece in filled.items():
            if variant in CPU_KERNELS and (newer := filled.get((stub, CPU_KERNELS[variant][1]))):
                gates[piece], self.newer_variants[piece] = CPU_KERNELS[variant][0], newer
        waits = np.isin(held.source, list(gates))
        for source, target in held.where(waits).pairs():
            self.graph.gated.append((source, target, self.graph.switch(gates[source])))
        return held.where(~waits)

    def _gate_registered(self, held: Edges, waits: Flags) -> tuple[Edges, Flags]:
        """Gate what is registered for a feature, unless another rule does. Returns the rest."""
        library = self._library
        for feature in (feature for feature in self._features if feature.registered):
            own = library.named(feature.registered) & library.is_code & ~self._startup
            own &= ~library.named(_NOT_ENTRIES)
            # Some register from a table, which is known by the feature's own code in it.
            sources = self._startup.copy()
            holders = held.source[np.isin(held.target, self._code(feature.code))]
            sources[holders[library.is_data[holders]]] = True
            mine = sources[held.source] & own[held.target] & ~waits
            switch = self.graph.switch(feature.name)
            self.graph.gated += [
                (source, target, switch) for source, target in held.where(mine).pairs()
            ]
            held, waits = held.where(~mine), waits[~mine]
        return held, waits

    def _all_match(self, piece: int, pattern: str) -> bool:
        return all(re.search(pattern, name) for name in self._library.names[piece] or [""])

    def _generated_kernels(self, kernels: list[int]) -> dict[int, list[str]]:
        """Kernels whose name says which operator they serve. All of their aliases must."""
        gates = {}
        for piece in kernels:
            each = [self._operators.of_kernel(name) for name in self._library.names[piece]]
            if all(each):
                gates[piece] = sorted(set().union(*each))
        return gates

    def _feature_code(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for feature in self._features:
            found |= self._entered_only_with(feature.code, feature.name)
        return found

    def _entered_only_with(self, pattern: str, switch: str) -> dict[int, list[str]]:
        return {piece: [switch] for piece in self._code(pattern) if self._all_match(piece, pattern)}

    def _onednn_entries(self) -> dict[int, list[str]]:
        """The implementations that oneDNN is sure to pass over while certain switches are off."""
        found = {}
        for piece in self._code(data_types.ONEDNN_ENTRY):
            name, *aliases = self._library.names[piece]
            own = [f.name for f in self._features if f.entries and re.search(f.entries, name)]
            if not aliases and (switches := own or data_types.served_by(demangle(name))):
                found[piece] = switches
        return found

    def _typed_code(self) -> dict[int, list[str]]:
        """Functions that can run only for a tensor of some type.

        A name alone does not show that: the compiler may have merged a function with its twin for
        another type. One that asks a tensor for its data, as that type, has no such twin.
        """
        library, calls, found = self._library, self._references.calls, dict(self.entries)
        for piece in self._code(data_types.ONEDNN_PADDING):
            name, *aliases = library.names[piece]
            if not aliases and (switches := data_types.served_by(demangle(name))):
                found[piece] = switches
        for group in data_types.DATA_TYPES:
            found |= self._entered_only_with(group.kernels, group.name)
        for group in (group for group in data_types.DATA_TYPES if group.aten):
            getters = library.named(rf"^_ZNK2at10TensorBase\d+\w*data_ptrI{group.aten}")
            for piece in calls.source[getters[calls.target]].tolist():
                if self._all_match(piece, rf"^_ZN2at6native\w*?[a-z]I[fd]?{group.aten}"):
                    found[piece] = [group.name]
        return found

    def _registrars(self) -> dict[int, str]:
        """Start-up code whose hand-written kernels serve one feature, or one namespace."""
        library = self._library
        namespaces = self._operators.namespaces - {"aten"}
        gates = {}
        for piece in np.flatnonzero(self._startup).tolist():
            if (block := block_of(library.name(piece))) and block.namespace in namespaces:
                gates[piece] = block.namespace
            for feature in self._features:
                if feature.files and re.search(feature.files, library.names.file(piece)):
                    gates[piece] = feature.name
        return gates | self._helpers(gates)

    def _helpers(self, registrars: dict[int, str]) -> dict[int, str]:
        """`Library::impl` is instantiated for each kernel, and holds its address if not inlined."""
        calls = self._references.calls
        gates: dict[int, set[str | None]] = defaultdict(set)
        for source, helper in calls.where(self._library.named(_HELPER)[calls.target]).pairs():
            gates[helper].add(registrars.get(source))
        return {helper: name for helper, (name, *others) in gates.items() if name and not others}

    def _link_operators(self) -> None:
        """An operator is on when running code calls it through `at::_ops`, or holds its name."""
        graph, operators = self.graph, self._operators
        switch = graph.switch
        graph.link((piece, switch(operators.of_struct[s])) for piece, s in operators.entries)
        namespaces = operators.namespaces - {feature.name for feature in self._features}
        graph.link(
            (switch(name), switch(namespace))
            for name in sorted(operators.families)
            if (namespace := name.partition("::")[0]) in namespaces
        )
        silent = self._startup | self._library.named(_LISTS_OPERATORS)
        graph.link(
            (piece, switch(name))
            for piece, address in self._references.strings.pairs()
            if (name := operators.named_at.get(address)) and not silent[piece]
        )

    def _link_features(self) -> None:
        for feature in self._features:
            switch = self.graph.switch(feature.name)
            self.graph.link((switch, self.graph.switch(name)) for name in feature.implies)
            if feature.asked_by is None:
                self.graph.link((piece, switch) for piece in self._triggers[feature])
        self.graph.link([(self.graph.switch(ALL_REGISTRATIONS), self.graph.switch(REGISTRIES))])
        if INTERPRETER in self.triggers:
            added = [self.graph.switch(name) for name in sorted(closure.INTERPRETER)]
            self.graph.link((self.graph.switch(INTERPRETER), operator) for operator in added)
