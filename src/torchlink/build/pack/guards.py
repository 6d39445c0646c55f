"""The guards of an exported model, from Python into C++ and into words for an error."""

import ast
import re
from collections.abc import Sequence

_SIGNS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.USub: "-",
    ast.Not: "!",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.And: "&&",
    ast.Or: "||",
}
_AS_FUNCTIONS: dict[type[ast.AST], str] = {
    ast.FloorDiv: "floor_divide",
    ast.Mod: "modulo",
    ast.Pow: "std::pow",
}
_UNARY = {
    **{name: f"std::{name}" for name in ("abs", "ceil", "floor", "sqrt", "trunc")},
    "int": "std::trunc",
    "float": "",
}


def in_cpp(guard: str) -> str:
    """An expression over `inputs`, an array of DLTensor. Raises ValueError for an unknown form."""
    try:
        return _cpp(ast.parse(guard, mode="eval").body)
    except (KeyError, SyntaxError) as error:
        raise ValueError(guard) from error


def in_words(guard: str, names: Sequence[str]) -> str:
    """As the user would write it, with the names of the inputs."""
    return re.sub(r"size\((\d+), (\d+)\)", lambda m: f"{names[int(m[1])]}.shape[{m[2]}]", guard)


def _cpp(node: ast.expr) -> str:
    match node:
        case ast.Constant(int(number) | float(number)):
            return repr(float(number))
        case ast.Call(ast.Name("size"), [ast.Constant(int(tensor)), ast.Constant(int(dimension))]):
            return f"double(inputs[{tensor}].shape[{dimension}])"
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments):
            listed = ", ".join(map(_cpp, arguments))
            if (name := name.removeprefix("sym_")) in ("min", "max"):
                return f"std::{name}({{{listed}}})"
            return f"{_UNARY[name]}({listed})"
        case ast.UnaryOp(sign, inner):
            return f"{_SIGNS[type(sign)]}({_cpp(inner)})"
        case ast.BinOp(left, sign, right) if type(sign) in _AS_FUNCTIONS:
            return f"{_AS_FUNCTIONS[type(sign)]}({_cpp(left)}, {_cpp(right)})"
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            return f"({_cpp(left)} {_SIGNS[type(sign)]} {_cpp(right)})"
        case ast.BoolOp(sign, values):
            return f"({f' {_SIGNS[type(sign)]} '.join(map(_cpp, values))})"
    raise KeyError(node)
