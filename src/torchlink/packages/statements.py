"""What one Python file imports, calls and opens, and how surely. It is parsed, never run."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from torchlink.base.environment import Platform

_OPENS_LIBRARY = ("load_library", "CDLL", "LoadLibrary", "WinDLL", "PyDLL")
_IMPORTS_BY_NAME = ("import_module", "__import__")
_IMPORT_PARTS = (
    r"from[\w. \t\\\n]{1,300}?\bimport\b",
    r"import(?:\\\n|[^\n(])*+(?:\((?:#.*|[^)])*+)?",
)
"""What comes before `import`, and what follows it: to the line's end, or in brackets."""
_ENDS_THE_PROGRAM = ("exit", "_exit", "abort")
_NAMES_OPERATOR = ("register_fake", "impl_abstract", "register_autograd", "register_kernel")
_LETS_ERRORS_PASS = (
    *("add_dll_directory", "as_file", "catch_warnings", "chdir", "dl_open_guard", "no_grad"),
    *("open", "redirect_stderr", "redirect_stdout", "suppress", "cache", "lru_cache"),
)
"""Context managers and decorators. Any other may swallow an error, or put an import off."""
_CATCHES_ALL = ("Exception", "BaseException")
_CATCHES = {
    "module": {"ImportError", *_CATCHES_ALL},
    "library": {"OSError", "IOError", "EnvironmentError", *_CATCHES_ALL},
}
"""What stops a failed load. `ModuleNotFoundError` does not: the module is there."""
_SYSTEM = {
    "sys.platform": {"linux": "linux", "macos": "darwin", "windows": "win32"},
    "os.name": {"linux": "posix", "macos": "posix", "windows": "nt"},
    "platform.system()": {"linux": "Linux", "macos": "Darwin", "windows": "Windows"},
}
_Kind = Literal["module", "call", "library", "operator"]
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_LAZY = (ast.Lambda, ast.GeneratorExp)
_CHOOSING = (ast.IfExp, ast.BoolOp, ast.ListComp, ast.SetComp, ast.DictComp)


class Step(NamedTuple):
    """One thing that a module or a function does."""

    kind: _Kind
    names: tuple[str, ...]
    """A dotted name, or an operator's. For a library, the strings that its path is made of."""
    always: bool
    """Whether the code cannot end well unless this does."""
    caught: frozenset[str]
    """The kinds of load, `module` or `library`, whose failure here the code goes on after."""
    may_raise_later: bool
    """Whether the code after it has a `raise`, and so may refuse to go on without it."""


class _Place(NamedTuple):
    always: bool = True
    caught: frozenset[str] = frozenset()

    def catching(self, errors: Sequence[ast.expr]) -> "_Place":
        """Inside a block after whose `errors` the code goes on. Any may stand for a failed load."""
        named = {_last(one) for error in errors for one in getattr(error, "elts", [error])}
        stopped = {kind for kind, catching in _CATCHES.items() if named & catching}
        return _Place(self.always and not errors, self.caught | stopped)


def may_open(text: str, name: str) -> bool:
    """False only if the code has no step that opens a compiled file of that name.

    It spares parsing: a name such as `image` or `_C` occurs in most files of its package.
    """
    if any(function in text for function in _OPENS_LIBRARY):
        return True
    if name not in text:
        return False
    if any(function in text for function in _IMPORTS_BY_NAME):
        return True
    imports = " ".join(part for pattern in _IMPORT_PARTS for part in re.findall(pattern, text))
    return name in re.findall(r"\w+", imports)


class Source:
    """The module `name`. `package` is what its relative imports start from."""

    def __init__(self, text: str, name: str, package: str, platform: Platform) -> None:
        self._name, self._package, self._platform = name, package, platform
        self._tree = ast.parse(text)
        self._functions = {n.name: n for n in self._tree.body if isinstance(n, _Function)}
        self.imported = dict(self._bindings())
        """The dotted name that each imported name stands for."""
        self._ambiguous = self._bound_twice()
        self._values: dict[str, list[ast.expr]] = {}
        self._last_raise = 0

    @property
    def functions(self) -> list[str]:
        """Those at its top level."""
        return list(self._functions)

    def steps(self, function: str | None = None) -> list[Step]:
        """Those of the module's own code, or of one of its functions."""
        scope = self._functions[function] if function else self._tree
        own = list(_in_scope(scope))
        yields = (isinstance(getattr(n, "value", None), ast.Yield | ast.YieldFrom) for n in own)
        if isinstance(scope, ast.AsyncFunctionDef) or any(yields):
            return []  # a call of it runs nothing yet
        self._values = _assigned([*_in_scope(self._tree), *own] if function else own)
        refusals = (n for n in own if _raises(n) or isinstance(n, ast.Assert))
        self._last_raise = max((node.lineno for node in refusals), default=0)
        always = all(map(self._lets_errors_pass, getattr(scope, "decorator_list", ())))
        return list(self._block(scope.body, _Place(always)))

    def _bound_twice(self) -> set[str]:
        """The names that may stand for more than one thing."""
        own = list(_in_scope(self._tree))
        meanings = Counter(name for name, _ in set(self._bindings()))
        meanings.update(node.name for node in own if isinstance(node, _Function))
        meanings.update(list(_assigned(own)))
        return {name for name, count in meanings.items() if count > 1}

    def _callee(self, node: ast.expr) -> str:
        """The own name of a context manager or decorator, whatever it was imported as."""
        name = _last(node.func if isinstance(node, ast.Call) else node)
        return self.imported.get(name, name).rpartition(".")[2]

    def _lets_errors_pass(self, node: ast.expr) -> bool:
        return self._callee(node) in _LETS_ERRORS_PASS

    def _bindings(self) -> Iterator[tuple[str, str]]:
        for node in _statements(self._tree):
            if isinstance(node, ast.Import):
                yield from ((a.asname, a.name) for a in node.names if a.asname)
            elif isinstance(node, ast.ImportFrom):
                home = self._absolute(node.module, node.level)
                yield from ((a.asname or a.name, f"{home}.{a.name}") for a in node.names)

    def _absolute(self, module: str | None, level: int) -> str:
        above = self._package.rsplit(".", level - 1)[0] if level else ""
        return ".".join(filter(None, (above, module)))

    def _block(self, body: Sequence[ast.stmt], place: _Place) -> Iterator[Step]:
        for node in body:
            yield from self._statement(node, place)
            if not isinstance(node, _Function) and any(
                isinstance(inner, ast.Return) for inner in (node, *_in_scope(node))
            ):
                place = place._replace(always=False)

    def _statement(self, node: ast.stmt, place: _Place) -> Iterator[Step]:
        if isinstance(node, ast.Import):
            yield from (self._step("module", node, place, a.name) for a in node.names)
        elif isinstance(node, ast.ImportFrom):
            home = self._absolute(node.module, node.level)
            yield from (self._step("module", node, place, f"{home}.{a.name}") for a in node.names)
        elif isinstance(node, _Function):
            for decorator in node.decorator_list:
                yield from self._expression(decorator, place)
        elif isinstance(node, ast.ClassDef):
            yield from self._block(node.body, place)
        elif isinstance(node, ast.If):
            yield from self._if(node, place)
        elif isinstance(node, ast.Try | ast.TryStar):
            yield from self._try(node, place)
        elif isinstance(node, ast.With):
            managers = [item.context_expr for item in node.items]
            if not all(map(self._lets_errors_pass, managers)):
                place = place._replace(always=False)
            calls = (
                m for m in managers if isinstance(m, ast.Call) and self._callee(m) == "suppress"
            )
            yield from self._block(node.body, place.catching([e for c in calls for e in c.args]))
        elif isinstance(node, ast.For | ast.While):
            yield from self._block([*node.body, *node.orelse], place._replace(always=False))
        elif isinstance(node, ast.Match):
            for case in node.cases:
                yield from self._block(case.body, place._replace(always=False))
        else:
            yield from self._expression(node, place)

    def _if(self, node: ast.If, place: _Place) -> Iterator[Step]:
        yield from self._expression(node.test, place)
        holds = self._holds(node.test)
        if holds is not None:
            yield from self._block(node.body if holds else node.orelse, place)
            return
        branches = [b for b in (node.body, node.orelse) if not (b and _raises(b[-1]))]
        steps = [list(self._block(branch, place)) for branch in branches]
        sure = [{step[:2] for step in some if step.always} for some in steps]
        for step in (step for some in steps for step in some):
            yield step._replace(always=all(step[:2] in some for some in sure))

    def _try(self, node: ast.Try | ast.TryStar, place: _Place) -> Iterator[Step]:
        going_on = [handler for handler in node.handlers if not _raises(handler.body[-1])]
        inside = place.catching([h.type or ast.Name("BaseException") for h in going_on])
        yield from self._block(node.body, inside)
        for handler in node.handlers:
            yield from self._block(handler.body, place._replace(always=False))
        yield from self._block(node.orelse, place._replace(always=place.always and not going_on))
        yield from self._block(node.finalbody, place)

    def _holds(self, test: ast.expr) -> bool | None:
        """The value of a condition, where the platform alone decides it."""
        match test:
            case ast.Constant(value):
                return bool(value)
            case ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
                return False
            case ast.Name("__package__"):
                return bool(self._package)
            case ast.BoolOp(joint, values):
                found, deciding = set(map(self._holds, values)), isinstance(joint, ast.Or)
                return deciding if deciding in found else None if None in found else not deciding
            case ast.Compare(
                left,
                [ast.In() | ast.NotIn() as test_of],
                [ast.Tuple(items) | ast.List(items) | ast.Set(items)],
            ):
                equals = [ast.Compare(left, [ast.Eq()], [item]) for item in items]
                among = ast.BoolOp(ast.Or(), [*equals])
                return self._holds(
                    among if isinstance(test_of, ast.In) else ast.UnaryOp(ast.Not(), among)
                )
            case ast.UnaryOp(ast.Not(), inner):
                return None if (holds := self._holds(inner)) is None else not holds
            case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
                return False
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as sign], [ast.Constant(value)]):
                if system := _SYSTEM.get(ast.unparse(left)):
                    return (system[self._platform] == value) == isinstance(sign, ast.Eq)
            case ast.Call(ast.Attribute(left, "startswith"), [ast.Constant(str(value))]):
                if system := _SYSTEM.get(ast.unparse(left)):
                    return system[self._platform].startswith(value)
        return None

    def _expression(self, node: ast.AST, place: _Place) -> Iterator[Step]:
        if isinstance(node, _LAZY):
            return
        if isinstance(node, _CHOOSING):
            place = place._replace(always=False)
        if isinstance(node, ast.Call):
            yield from self._call(node, place)
        elif isinstance(node, ast.Attribute) and _dotted(node).startswith("torch.ops."):
            operator = _dotted(node).split(".")[2:]
            if len(operator) == 2:
                yield self._step("operator", node, place, "::".join(operator))
        for child in ast.iter_child_nodes(node):
            yield from self._expression(child, place)

    def _call(self, node: ast.Call, place: _Place) -> Iterator[Step]:
        called, first = _last(node.func), node.args[0] if node.args else None
        text = self._text(first) if first else None
        if called in _OPENS_LIBRARY and first:
            parts = list(self._made_of(first, set()))
            variables = (self._values.get(p.id, []) for p in parts if isinstance(p, ast.Name))
            chooses = any(v[1:] for v in variables) or any(isinstance(p, _CHOOSING) for p in parts)
            values = (part.value for part in parts if isinstance(part, ast.Constant))
            place = place._replace(always=place.always and not chooses)
            yield self._step("library", node, place, *(v for v in values if isinstance(v, str)))
        elif called in _IMPORTS_BY_NAME and isinstance(text, str):
            module = text.lstrip(".")
            yield self._step("module", node, place, self._absolute(module, len(text) - len(module)))
        elif called in _NAMES_OPERATOR and isinstance(text, str):
            yield self._step("operator", node, place, text)
        if name := _dotted(node.func):
            head, dot, rest = name.partition(".")
            place = place._replace(always=place.always and head not in self._ambiguous)
            own = f"{self._name}.{head}" if head in self._functions else head
            yield self._step("call", node, place, self.imported.get(head, own) + dot + rest)

    def _text(self, node: ast.expr) -> str | None:
        """The value of a string that is made of constants and the module's own name."""
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Name("__name__" | "__package__" as name):
                return self._name if name == "__name__" else self._package
            case ast.FormattedValue(inner, -1, None):
                return self._text(inner)
            case ast.BinOp(left, ast.Add(), right):
                return self._text(ast.JoinedStr([left, right]))
            case ast.JoinedStr(parts):
                texts = list(map(self._text, parts))
                return None if None in texts else "".join(filter(None, texts))
        return None

    def _made_of(self, expression: ast.expr, seen: set[str]) -> Iterator[ast.AST]:
        """Its parts, and those of the values that its variables are given."""
        for node in ast.walk(expression):
            yield node
            if isinstance(node, ast.Name) and node.id not in seen:
                seen.add(node.id)
                for value in self._values.get(node.id, ()):
                    yield from self._made_of(value, seen)

    def _step(self, kind: _Kind, node: ast.stmt | ast.expr, place: _Place, *names: str) -> Step:
        return Step(kind, names, *place, self._last_raise >= node.lineno)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """At any depth. Expressions, which are most of a tree, are not entered."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)


def _in_scope(node: ast.AST) -> Iterator[ast.stmt]:
    """The statements below a node, less those of the functions that it defines."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, ast.expr | _Function):
            yield from _in_scope(child)


def _assigned(statements: Sequence[ast.stmt]) -> dict[str, list[ast.expr]]:
    values: dict[str, list[ast.expr]] = {}
    for node in statements:
        match node:
            case (
                ast.Assign([ast.Name(name)], value)
                | ast.AnnAssign(ast.Name(name), _, ast.expr() as value)
                | ast.For(ast.Name(name), value)
            ):
                values.setdefault(name, []).append(value)
    return values


def _raises(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return _last(node.value.func) in _ENDS_THE_PROGRAM
    return isinstance(node, ast.Raise)


def _dotted(node: ast.expr) -> str:
    """`a.b.c`; empty for an expression of any other shape."""
    if isinstance(node, ast.Attribute):
        return f"{before}.{node.attr}" if (before := _dotted(node.value)) else ""
    return node.id if isinstance(node, ast.Name) else ""


def _last(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else _dotted(node)
