"""Angles as formulas of the features x0, x1, …, in postfix: "x0 x1 + 2.0 /" is their mean.

Postfix needs no brackets and no recursion, however long a formula is, and is never run as code.
"""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression
from qiskit.circuit.parameterexpression import op_code_to_method

from ..gates import Angle

# Each symbol's function on Qiskit's parameters, and on numbers.
_OPERATORS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "+": (operator.add, np.add),
    "-": (operator.sub, np.subtract),
    "*": (operator.mul, np.multiply),
    "/": (operator.truediv, np.divide),
    "^": (operator.pow, np.power),
}
# NumPy's functions and Qiskit's methods share these names.
_FUNCTIONS = (
    *("abs", "arccos", "arcsin", "arctan", "conjugate"),
    *("cos", "exp", "log", "sign", "sin", "tan"),
)
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "^"}
_METHODS = {f"__{name}__": symbol for name, symbol in _SYMBOLS.items()}
_REFLECTED = {f"__r{name}__": symbol for name, symbol in _SYMBOLS.items()}

_INFIX_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_INFIX_FUNCTIONS = {"acos": "arccos", "asin": "arcsin", "atan": "arctan", "conj": "conjugate"}


def evaluate(formula: str, features: Sequence[Any]) -> Any:
    """The formula's value, where each feature is a column of numbers or a Qiskit parameter."""
    stack: list[Any] = []
    try:
        with np.errstate(all="ignore"):
            for word in formula.split():
                stack.append(_value(word, stack, features))
        [value] = stack
    except (ValueError, IndexError):
        raise ValueError(f"The angle {formula[:200]!r} is no formula of the features.") from None
    return value


def _value(word: str, stack: list[Any], features: Sequence[Any]) -> Any:
    if word in _OPERATORS:
        right, left = stack.pop(), stack.pop()
        on_parameters, on_numbers = _OPERATORS[word]
        is_symbolic = any(isinstance(side, ParameterExpression) for side in (left, right))
        value = (on_parameters if is_symbolic else on_numbers)(left, right)
    elif word in _FUNCTIONS:
        inner = stack.pop()
        value = getattr(type(inner) if isinstance(inner, ParameterExpression) else np, word)(inner)
    else:
        return features[int(word[1:])] if word[0] == "x" else float(word)
    # NumPy's scalars would take a parameter for an array.
    return value.item() if isinstance(value, np.generic) else value


def varies(value: Any) -> bool:
    return isinstance(value, ParameterExpression) and value.num_parameters > 0


def _real(value: Any) -> float:
    if (number := complex(value)).imag:
        raise ValueError(f"An angle holds {number}, and so is no real formula of the features.")
    return number.real


def _postfix(value: Any, names: Mapping[Parameter, Angle]) -> str:
    """Qiskit's display text drops brackets, so this reads the steps that it records to pickle."""
    if isinstance(value, Parameter):
        return str(names[value])
    if not varies(value):
        return repr(_real(value))
    _, (steps,), *_ = value.__reduce__()
    stack: list[str] = []
    for step in steps:
        stack += [_postfix(side, names) for side in (step.lhs, step.rhs) if side is not None]
        method, last = op_code_to_method(step.op), stack.pop()
        if method in _METHODS:
            stack.append(f"{stack.pop()} {last} {_METHODS[method]}")
        elif method in _REFLECTED:
            stack.append(f"{last} {stack.pop()} {_REFLECTED[method]}")
        else:
            stack.append(f"{last} {method}")
    return stack.pop()


def _require_same_value(expression: ParameterExpression) -> None:
    """The record is no promised interface, so a Qiskit that changes it must not go unnoticed."""
    parameters = sorted(expression.parameters, key=lambda parameter: parameter.name)
    point = np.random.default_rng(0).uniform(0.1, 0.9, len(parameters)).tolist()
    ours = evaluate(_postfix(expression, feature_names(parameters)), point)
    theirs = expression.bind_all(dict(zip(parameters, point, strict=True)))
    if abs(ours - theirs) > 1e-6 * (1 + abs(ours)):
        raise ValueError(f"The angle {expression} cannot be read from this version of Qiskit.")


def feature_names(parameters: Sequence[Parameter]) -> dict[Parameter, Angle]:
    return {parameter: f"x{k}" for k, parameter in enumerate(parameters)}


def angle_of(value: Any, names: Mapping[Parameter, Angle]) -> Angle:
    """A gate's parameter as a number or a formula. `names` has the angle of each `Parameter`."""
    if not varies(value):
        return _real(value)
    if not isinstance(value, Parameter):
        _require_same_value(value)
    formula = _postfix(value, names)
    return formula if any(word[0] == "x" for word in formula.split()) else evaluate(formula, [])


def times(angle: Angle, factor: float) -> Angle:
    return f"{angle} {float(factor)!r} *" if isinstance(angle, str) else angle * float(factor)


def readable(formula: str) -> str:
    """The formula with brackets, for a message."""
    stack: list[str] = []
    for word in formula.split():
        if word in _OPERATORS:
            right, left = stack.pop(), stack.pop()
            stack.append(f"({left} {word} {right})")
        else:
            stack.append(f"{word}({stack.pop()})" if word in _FUNCTIONS else word)
    return stack[0] if len(stack[0]) <= 200 else f"…{stack[0][-200:]}"


def from_infix(text: str) -> str:
    """A formula as files of format 2 hold it."""
    try:
        pending: list[ast.expr] = [ast.parse(text, mode="eval").body]
    except SyntaxError:
        raise ValueError(f"The angle {text!r} is no formula of the features.") from None
    backwards = []
    while pending:
        match pending.pop():
            case ast.Constant(value=int() | float() as number):
                backwards.append(repr(float(number)))
            case ast.Name(id=name) if name[0] == "x" and name[1:].isdecimal():
                backwards.append(name)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _INFIX_OPERATORS:
                backwards.append(_INFIX_OPERATORS[type(op)])
                pending += [left, right]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                backwards.append("-1.0 *")
                pending.append(operand)
            case ast.Call(func=ast.Name(id=name), args=[argument]) if (
                function := _INFIX_FUNCTIONS.get(name, name)
            ) in _FUNCTIONS:
                backwards.append(function)
                pending.append(argument)
            case _:
                raise ValueError(f"The angle {text!r} is no formula of the features.")
    return " ".join(reversed(backwards))
