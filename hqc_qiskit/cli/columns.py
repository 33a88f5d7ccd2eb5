"""One column of `compare`: a classifier's cross-check on each split, or why there is none."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from ..circuits.apparatus import Resources
from ..circuits.devices.device import Device
from ..estimators.simulated import AerHelstromClassifier
from ..studies.crosscheck import cross_check
from ..studies.report import CrossCheckReport
from ..studies.twins import exact_twin
from .refusals import REFUSALS, one_line
from .simulation import Split

# The figures that are averaged over splits, with their labels in a report.
FIGURES = {
    "helstrom_bound": "Helstrom bound",
    "success_probability": "Success probability",
    "label_agreement": "Label agreement with exact",
    "exact_balanced_accuracy": "Balanced accuracy, exact",
    "simulated_balanced_accuracy": "Balanced accuracy, simulated",
}


@dataclass
class Run:
    """One split. Without a `report`, `figures` holds what the exact classifier could give."""

    n_copies: int
    params: dict[str, Any]
    figures: dict[str, Any]
    report: CrossCheckReport | None = None
    reason: str | None = None
    resources: Resources | None = None
    why_no_resources: str | None = None

    def to_dict(self) -> dict[str, Any]:
        resources = self.resources and asdict(self.resources)
        own = {"n_copies": self.n_copies, "passed": None, "reason": self.reason}
        return own | self.figures | {"parameters": self.params, "resources": resources}


def _exact_figures(model: AerHelstromClassifier, data: tuple[Any, ...]) -> dict[str, Any]:
    X, y, X_test, y_test = data
    with suppress(*REFUSALS):
        exact = exact_twin(model).fit(X, y)
        return {
            "helstrom_bound": exact.helstrom_bound_ if len(exact.classes_) == 2 else None,
            "success_probability": exact.success_probability_,
            "exact_balanced_accuracy": balanced_accuracy_score(y_test, exact.predict(X_test)),
        }
    return {}


def run_check(
    split: Split, n_copies: int, device: Device | None, shots: int, *, count_gates: bool
) -> Run:
    """Cross-check one classifier. What the library refuses becomes a reason, not an error."""
    data, _, params = split
    model = AerHelstromClassifier(n_copies, device=device, shots=shots, **params)
    try:
        report = cross_check(model, *data)
    except REFUSALS as error:
        return Run(n_copies, params, _exact_figures(model, data), reason=one_line(error))
    run = Run(n_copies, params, report.to_dict(), report)
    try:
        run.resources = report.estimator.resources() if count_gates else None
    except REFUSALS as error:
        run.why_no_resources = one_line(error)
    return run


@dataclass
class Column:
    """The runs of one classifier. Their copies differ only where each split was tuned."""

    runs: list[Run] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "/".join(map(str, sorted({run.n_copies for run in self.runs})))

    @property
    def reports(self) -> list[CrossCheckReport]:
        return [run.report for run in self.runs if run.report]

    @property
    def reason(self) -> str | None:
        return next((run.reason for run in self.runs if run.reason), None)

    @property
    def failures(self) -> list[str]:
        return list(dict.fromkeys(name for report in self.reports for name in report.failures))

    @property
    def no_signal(self) -> bool:
        return any(report.no_signal for report in self.reports)

    def mean_and_spread(self, name: str) -> tuple[float, float]:
        """A figure's mean and standard deviation over the splits that have it, or NaN."""
        values = [run.figures[name] for run in self.runs if run.figures.get(name) is not None]
        mean = float(np.mean(values)) if values else np.nan
        return mean, float(np.std(values, ddof=1)) if len(values) > 1 else np.nan

    def to_dict(self) -> dict[str, Any]:
        if len(self.runs) == 1:
            return self.runs[0].to_dict()
        copies = {run.n_copies for run in self.runs}
        return {
            "n_copies": copies.pop() if len(copies) == 1 else None,
            "passed": None if self.reason and not self.failures else not self.failures,
            "reason": self.reason,
            "no_signal": self.no_signal,
            "mean": {name: self.mean_and_spread(name)[0] for name in FIGURES},
            "std": {name: self.mean_and_spread(name)[1] for name in FIGURES},
            "splits": [run.to_dict() for run in self.runs],
        }
