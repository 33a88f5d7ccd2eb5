"""Newton's method with conjugate gradients, for objectives on matrices.

SciPy's minimisers judge each step by the objective, whose rounding stops them about 1e-8 from
the optimum, and they cannot move on a curved set. This one goes on by the gradient.
"""

import math
import warnings
from collections.abc import Callable, Iterable
from typing import Protocol, Self, TypeVar

import numpy as np

from ...progress import step
from ..linalg import Array, conj, namespace, on_host, real, to_host

Curvature = Callable[[Array], Array]

_MOST_STEPS = 300
_MOST_PRODUCTS = 500
_MOST_HALVINGS = 30
# Curvatures are in single precision, so a step cannot gain more digits than this.
_FINEST_SOLVE = 1e-4
_ROUGHEST_SOLVE = 0.2
# The share of the promised decrease that a step must deliver.
_SUFFICIENT = 0.1
# A smaller relative change of the objective is rounding.
_ROUNDING = 1e-13


class Point(Protocol):
    """An objective at one point, in coordinates where its curvature is about 1 or more."""

    value: float

    def gradient(self) -> Array: ...

    def curvature(self) -> Curvature: ...

    def preconditioner(self) -> Curvature:
        """A cheap, positive stand-in for the inverse of the curvature."""

    def moved(self, step: Array) -> Self: ...


P = TypeVar("P", bound=Point)


def _dot(left: Array, right: Array) -> Array:
    """Re tr(left† right) where the matrices lie, without waking NumPy's BLAS."""
    if on_host(left):
        return float(np.einsum("ij,ij->", left.conj(), right).real)
    return real(namespace(left).sum(conj(left) * right))


def _ratio(top: Array, bottom: Array) -> Array:
    """A quotient that is taken before its divisor is known to be sound, and so is finite."""
    if on_host(bottom):
        return top / (bottom or 1.0)
    return top / namespace(bottom).where(bottom == 0, 1.0, bottom)


def _fetched(*numbers: Array) -> Iterable[float]:
    """The numbers on the host. A device is waited for once, whatever their count."""
    if on_host(numbers[0]):
        return numbers
    return to_host(namespace(numbers[0]).stack(numbers)).tolist()


def inner(left: Array, right: Array) -> float:
    """Re tr(left† right), on the host."""
    return float(_dot(left, right))


def _newton_step(point: Point, gradient: Array, goal: float) -> Array:
    """Solve curvature(change) = −gradient to a residual of `goal`, or until it curves down."""
    curvature, precondition = point.curvature(), point.preconditioner()
    change, residual = namespace(gradient).zeros_like(gradient), -gradient
    direction = precondition(residual)
    squared = _dot(residual, direction)
    for done in range(_MOST_PRODUCTS):
        product = curvature(direction)
        along = _dot(direction, product)
        length = _ratio(squared, along)
        residual = residual - length * product
        curving, descent, left = _fetched(along, squared, _dot(residual, residual))
        if curving <= 0 or (done and descent <= 0):
            return change if done else direction
        change += length * direction
        if left <= goal**2:
            break
        guess = precondition(residual)
        previous, squared = squared, _dot(residual, guess)
        direction = guess + _ratio(squared, previous) * direction
    return change


def minimise(point: P, tolerance: float) -> P:
    """Go downhill from `point` until the gradient's norm is at most `tolerance`."""
    first = 0.0
    with step("Training the measurement") as progress:
        for done in range(_MOST_STEPS):
            gradient = point.gradient()
            size = math.sqrt(inner(gradient, gradient))
            if size <= tolerance:
                return point
            # Each digit of the gradient takes about as long as the one before.
            first = max(first, size)
            progress.advance(
                0, max(math.log(first / size) / math.log(first / tolerance), done / _MOST_STEPS)
            )
            share = min(_ROUGHEST_SOLVE, max(size, _FINEST_SOLVE))
            change = _newton_step(point, gradient, max(share * size, tolerance / 2))
            allowed = point.value + _ROUNDING * abs(point.value)
            for _ in range(_MOST_HALVINGS):
                trial = point.moved(change)
                if trial.value <= allowed + _SUFFICIENT * inner(gradient, change):
                    break
                change /= 2
            else:
                break
            point = trial
    warnings.warn(
        f"Training the measurement stopped at a gradient of {size:.1e}, short of {tolerance:.1e}. "
        "The measurement is valid, but may not be the best. A larger margin converges sooner.",
        stacklevel=2,
    )
    return point
