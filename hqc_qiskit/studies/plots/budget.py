"""What a budget of two-qubit gates buys, and what noise takes back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from ...circuits.devices.device import as_device
from ...estimators.validation import check_parameter, distinct_values
from ...maths.statistics.shots import expected_accuracy
from ...progress import counted, shown
from ..twins import accuracy, class_indices, exact_twin, split_pipeline
from .base import Display

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class GateBudgetDisplay(Display):
    """Balanced accuracy against `max_gates`, with ideal gates and on the estimator's device.

    `ideal` and `noisy` hold for each budget the mean over shot noise and its standard deviation.
    `noisy` is None without a device. `exact` is the score of the measurement without a budget,
    noise or shots.
    """

    max_gates: np.ndarray
    ideal: np.ndarray
    noisy: np.ndarray | None
    exact: float
    shots: int | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        X_test: ArrayLike,
        y_test: ArrayLike,
        *,
        max_gates: int | Iterable[int] = (0, 2, 4, 8, 16, 32),
        ax: "Axes | None" = None,
    ) -> Self:
        """Fit clones of an `AerHelstromClassifier`, or of a pipeline that ends in one, and draw.

        Each budget is trained with the device and without it, and each test row runs in Aer. The
        effect of the estimator's `shots` is worked out from the outcome probabilities.
        """
        budgets = distinct_values("max_gates", max_gates)
        for budget in budgets:
            if budget is None:
                raise ValueError("max_gates must hold whole numbers, not None.")
            check_parameter("max_gates", budget)
        budgets.sort()
        estimator, X, X_test = split_pipeline(estimator, X, y, X_test)
        exact, device = exact_twin(estimator), as_device(estimator.device)
        if device and device.is_sampler:
            raise ValueError("This needs exact probabilities: pass a backend, not a sampler.")

        def score(budget: int, device: Any) -> tuple[float, float]:
            model = clone(estimator).set_params(max_gates=budget, device=device).fit(X, y)
            chances = model.vote_probabilities(X_test)
            if model.shots is None:
                return float(accuracy(chances.argmax(axis=1), truth, balanced=True)), 0.0
            return expected_accuracy(chances, truth, model.shots, balanced=True)

        with shown(estimator.verbose):
            labels = exact.fit(X, y).predict_proba(X_test).argmax(axis=1)
            truth = class_indices(exact.classes_, y_test, len(labels))
            devices = [None, device] if device else [None]
            scores = np.array(
                [[score(budget, d) for d in devices] for budget in counted("Gate budgets", budgets)]
            )
        noisy, best = scores[:, 1] if device else None, accuracy(labels, truth, balanced=True)
        return cls(np.array(budgets), scores[:, 0], noisy, float(best), estimator.shots).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        # Budgets usually double, and may start at 0.
        ax.set_xscale("symlog", base=2, linthresh=2, linscale=0.5)
        for name, scores in [("ideal gates", self.ideal), ("with noise", self.noisy)]:
            if scores is not None:
                mean, spread = scores.T
                [line] = ax.plot(self.max_gates, mean, "o-", markersize=4, label=name)
                band = mean - spread, mean + spread
                ax.fill_between(self.max_gates, *band, color=line.get_color(), alpha=0.15, lw=0)
        if self.shots:
            ax.fill_between(
                [], [], color="grey", alpha=0.3, label=f"{self.shots:,} shots, ± 1 s.d."
            )
        ax.axhline(self.exact, color="grey", linestyle="--", linewidth=1, label="exact, no budget")
        ax.set_xticks(self.max_gates, map(str, self.max_gates))
        ax.set(xlabel="Two-qubit gates that the measurement may spend", ylabel="Balanced accuracy")
        ax.legend()
