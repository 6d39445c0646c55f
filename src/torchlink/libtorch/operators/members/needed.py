"""The members that a link must keep for some operators, and why. In doubt, a member is kept."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping

from torchlink.base.text import named
from torchlink.formats.symbols import shorten
from torchlink.libtorch.models.reader import Model
from torchlink.libtorch.operators.closure import INTERPRETER, family, rewritten_to
from torchlink.libtorch.operators.members.reader import Members, Unit
from torchlink.libtorch.operators.registrations.reader import TORCH_NAMESPACES


def model_needs(models: Iterable[Model]) -> dict[str, str]:
    """The operators that running these models may call, each with a clause that says why."""
    needs: dict[str, str] = {}
    for model in models:
        needs |= dict.fromkeys(map(family, model.operators), f"which `{model.path}` uses")
        if model.kind in ("torchscript", "lite"):
            extra = INTERPRETER.union(*map(rewritten_to, model.operators)) - set(needs)
            needs |= dict.fromkeys(sorted(extra), "which the interpreter may call")
    return needs


class Selection:
    """A fixed point over members and operators.

    `replaced` members are regenerated, so they are never kept for an operator, and the caller
    follows torch's own code function by function instead.
    """

    def __init__(self, members: Members, replaced: Collection[int] = ()) -> None:
        self.members = members
        self.kept: dict[int, str] = {}
        """Why each is kept, as a predicate."""
        self.operators: dict[str, str] = {}
        """The needed operators, without overloads; each with a clause that says why."""
        self.registrars: set[int] = set()
        """Those of `kept` that register a needed operator."""
        self._replaced = replaced
        self._link = members.link()
        self._waiting: deque[int] = deque()
        self._opened: set[tuple[str, bool]] = set()
        self._everything = False

    def keep_all(self) -> None:
        """Keep every member that registers something."""
        for number, unit in enumerate(self.members.units):
            if unit.acts_at_startup:
                self.keep(number, self.members.describe(unit))
        self.settle()

    def keep_basics(self) -> None:
        """Keep what no operator's name leads to."""
        # Without their schemas here, torch's operators are in a shared library that may call any.
        outside = TORCH_NAMESPACES - {name.partition("::")[0] for name in self.members.schemas}
        for number, unit in enumerate(self.members.units):
            registers = unit.registers
            extended = outside & (registers.namespaces or registers.words)
            if number in self._replaced:
                continue
            if registers.others:
                self.keep(number, f"{self.members.describe(unit)}, which any operator may need")
            elif registers.foreign:
                used = shorten(registers.foreign[0])
                self.keep(number, f"may register something: it uses `{used}` at start-up")
            elif registers.library and extended:
                self.keep(number, f"registers kernels in {named(extended)}, which torch may call")

    def need(self, operators: Mapping[str, str]) -> None:
        """Keep what registers these operators. Each comes with a clause that says why."""
        for operator, why in operators.items():
            name = family(operator)
            if name in self.operators:
                continue
            self.operators[name] = why
            providers = self.members.providers(name)
            for number in providers:
                if number not in self._replaced:
                    self.registrars.add(number)
                    self.keep(number, f"registers `{name}`, {why}")
            self._keep_unreadable(name, providers)

    def _keep_unreadable(self, name: str, providers: list[int]) -> None:
        """Members that may register an operator without showing its name."""
        units, namespace = self.members.units, name.partition("::")[0]
        lacks_schema = bool(providers) and not self.members.defines(name)
        if (namespace, lacks_schema) in self._opened:
            return
        self._opened.add((namespace, lacks_schema))
        for number, unit in enumerate(units):
            registers = unit.registers
            if number in self._replaced or not registers.library:
                continue
            if not self.members.serves(number, namespace):
                continue
            if registers.computed:
                self.keep(number, f"may register `{name}`: it builds operators' names at run time")
            elif lacks_schema and registers.defines:
                self.keep(number, f"may define `{name}`, whose schema was not seen in any member")

    def keep(self, number: int, why: str) -> None:
        """Keep one member."""
        if number not in self.kept:
            self.kept[number] = why
            self._link.force(number)
            self._waiting.append(number)

    def settle(self) -> None:
        """Add what the kept members refer to and call, until nothing is missing."""
        units = self.members.units
        while self._waiting:
            for pull in self._link.search():
                user = "the program" if pull.by is None else units[pull.by].label
                self.kept[pull.member] = f"defines `{shorten(pull.symbol)}`, which {user} uses"
                self._waiting.append(pull.member)
            for _ in range(len(self._waiting)):
                unit = units[self._waiting.popleft()]
                if not (self._replaced and unit.is_torch):
                    self._follow(unit)

    def _follow(self, unit: Unit) -> None:
        members = self.members
        direct = filter(None, map(members.operator_behind, unit.symbols.undefined))
        called = sorted({*direct, *members.called_by_name(unit)})
        self.need(dict.fromkeys(called, f"which {unit.label} calls"))
        if unit.calls.blind and not unit.is_torch and not self._everything:
            self._everything = True
            why = f"{unit.label} looks operators up by names that are only known at run time"
            for number, other in enumerate(members.units):
                if other.registers.library and not other.is_torch:
                    self.keep(number, f"{members.describe(other)}, and {why}")
