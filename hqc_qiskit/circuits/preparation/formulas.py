"""Angles as formulas of the features x0, x1, …: text that is parsed, and never run as code."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
# As Qiskit prints each, and the name that NumPy's function and Qiskit's method share.
_FUNCTIONS = {
    **{name: name for name in ("abs", "cos", "exp", "log", "sign", "sin", "tan")},
    **{"acos": "arccos", "asin": "arcsin", "atan": "arctan", "conj": "conjugate"},
}


def _value(node: ast.expr, features: Sequence[Any]) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name) if name[0] == "x" and name[1:].isdecimal():
            return features[int(name[1:])]
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, features), _value(right, features))
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(operand, features))
        case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _FUNCTIONS:
            inner = _value(argument, features)
            is_number = isinstance(inner, np.ndarray | float)
            return getattr(np if is_number else type(inner), _FUNCTIONS[name])(inner)
    raise ValueError(
        f"An angle holds {ast.unparse(node)}, which is no real formula of the features."
    )


def evaluate(formula: str, features: Sequence[Any]) -> Any:
    """The formula's value, where each feature is a column of numbers or a Qiskit parameter."""
    try:
        return _value(ast.parse(formula, mode="eval").body, features)
    except (SyntaxError, IndexError):
        raise ValueError(f"The angle {formula!r} is no formula of the features.") from None
