"""The heat map of a parameter search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ...estimators.quantum_rows import is_circuit
from .base import Display, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELLED_CELLS = 100


def _setting(name: str, value: Any) -> str:
    if name == "rescale" and np.ndim(value):
        return f"rescale={min(value):.2g} to {max(value):.2g}"
    return f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"


def _with_named_maps(candidates: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Each feature map as a number. Its gates tell it apart, also after saving and loading."""
    numbers: dict[str, int] = {}
    named = []
    for params in candidates:
        if is_circuit(circuit := params.get("encoding")) and circuit is not None:
            gates = [(i.name, [str(angle) for angle in i.params], i.qubits) for i in circuit.data]
            number = numbers.setdefault(repr(gates), len(numbers) + 1)
            params = {**params, "encoding": f"map {number}"}
        named.append(params)
    return named


def _row_names(candidates: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[str]]:
    """A key and a label for each candidate, from the settings besides copies that vary."""
    candidates = _with_named_maps(candidates)
    names = sorted({name for params in candidates for name in params} - {"n_copies"}, reverse=True)
    names = [name for name in names if len({repr(p.get(name)) for p in candidates}) > 1]
    settings = [[(name, p[name]) for name in names if name in p] for p in candidates]
    labels = [", ".join(_setting(*setting) for setting in row) for row in settings]
    return [repr(row) for row in settings], labels


@dataclass(eq=False)
class TuningDisplay(Display):
    """Held-out scores, with a column for each number of copies and a row for each other setting.

    `scores` is NaN where nothing was tried, and `best` is the winner's row and column. Of the
    default search's ridges, each cell shows the best.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from hqc_qiskit import HelstromClassifierCV
    >>> search = HelstromClassifierCV({"n_copies": [1, 2, 4], "rescale": [0.5, 1.0]})
    >>> TuningDisplay.from_estimator(search.fit(*make_moons(60))).scores.shape
    (2, 3)
    """

    scores: np.ndarray
    n_copies: list[int]
    settings: list[str]
    best: tuple[int, int]
    score_name: str = "Held-out score"

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: "Axes | None" = None) -> Self:
        """Draw a fitted `HelstromClassifierCV`."""
        check_is_fitted(estimator)
        if not hasattr(estimator, "cv_results_"):
            raise TypeError(f"This draws a HelstromClassifierCV, not {type(estimator).__name__}.")
        candidates = estimator.cv_results_["params"]
        if estimator.param_grid is None:
            candidates = [{k: v for k, v in p.items() if k != "alpha"} for p in candidates]
        keys, labels = _row_names(candidates)
        finalists = np.flatnonzero(estimator.cv_results_.get("finalist", []))
        for index in finalists:
            keys[index], labels[index] = f"final {keys[index]}", f"final: {labels[index]}"
        settings = dict(zip(keys, labels, strict=True))
        rows = list(map(list(settings).index, keys))
        copies, columns = np.unique([p.get("n_copies", 1) for p in candidates], return_inverse=True)
        scores = np.full((len(settings), len(copies)), np.nan)
        np.fmax.at(
            scores.ravel(),
            np.multiply(rows, len(copies)) + columns,
            estimator.cv_results_["mean_test_score"],
        )
        best = rows[estimator.best_index_], int(columns[estimator.best_index_])
        default = "soft accuracy"
        if estimator.device is not None or estimator.shots is not None:
            default = "accuracy, weighted by the priors"
        scoring = default if estimator.scoring is None else estimator.scoring
        name = f"Held-out {scoring if isinstance(scoring, str) else 'score'}"
        return cls(scores, copies.tolist(), list(settings.values()), best, name).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        from matplotlib.patches import Rectangle

        image = ax.imshow(self.scores, aspect="auto", cmap="viridis")
        ax.figure.colorbar(image, ax=ax, label=self.score_name)
        ax.set_xticks(range(len(self.n_copies)), map(str, self.n_copies))
        labels = [plain(setting).replace(", ", "\n", 1) for setting in self.settings]
        ax.set_yticks(range(len(labels)), labels, fontsize="small" if len(labels) < 11 else 6)
        ax.set_xlabel("Copies")
        if self.scores.size <= _MOST_LABELLED_CELLS:
            light = np.dot(image.get_clim(), [0.4, 0.6])
            for row, column in np.argwhere(np.isfinite(self.scores)):
                score = self.scores[row, column]
                colour = "black" if score > light else "white"
                ax.text(column, row, f"{score:.3f}", ha="center", va="center", color=colour, size=8)
        corner = self.best[1] - 0.5, self.best[0] - 0.5
        ax.add_patch(
            Rectangle(corner, 1, 1, fill=False, color="red", lw=2, clip_on=False, zorder=3)
        )
