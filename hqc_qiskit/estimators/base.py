"""The scikit-learn contract, shared by the classifiers."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..maths.centroids.ensemble import MatrixEnsemble, observable_of
from ..maths.centroids.solvers import TrainingSet
from ..maths.measurements.density import explicit_priors
from ..maths.states.encoding import Encoder, fit_encoder
from .validation import check_parameters, check_rows, check_training_set, forget_fit


def restore_scale(values: np.ndarray, log_scale: np.ndarray) -> np.ndarray:
    """Multiply each row by exp(2 · `log_scale`), but never so far down that its signs are lost."""
    return values * np.exp(np.maximum(2 * log_scale, -550))[:, None]


class EncodedClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A classifier on n copies of encoded rows. All that it learns is in `_model`."""

    n_copies: int
    rescale: float | ArrayLike
    encoding: str
    standardize: bool | str
    _model: Any

    @abstractmethod
    def _learn(self, data: TrainingSet, encoder: Encoder) -> Any:
        """Set the public fitted attributes, and return the model."""

    @abstractmethod
    def _scores(self, X: np.ndarray) -> np.ndarray:
        """One score per row and class. The highest wins, and a tie goes to the first class."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the scaling and the class centroids. A row of weight 2 counts as two rows."""
        forget_fit(self)
        check_parameters(self)
        data, self.classes_ = check_training_set(self, X, y, sample_weight)
        self._model = self._learn(data, self._fit_encoder(data))
        return self

    def _fit_encoder(self, data: TrainingSet) -> Encoder:
        return fit_encoder(
            data.X,
            data.weights,
            encoding=self.encoding,
            standardize=self.standardize,
            rescale=self.rescale,
        )

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """For two classes one value per row, positive for `classes_[1]`. Else one per class."""
        scores = self._scores(check_rows(self, X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class of each row. A tie goes to the first of the tied classes."""
        winners = self._scores(check_rows(self, X)).argmax(axis=1)
        return self.classes_[winners]

    def encode(self, X: ArrayLike) -> np.ndarray:
        """The single-copy state ψ of each raw row, shape (rows, features + 1)."""
        X = check_rows(self, X)
        return self._model.encoder(X)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)


class MeasuringClassifier(EncodedClassifier):
    """A classifier that measures. Its scores are probabilities less 1/classes."""

    priors: str | ArrayLike
    measurement: str
    null_space: str

    def _plan_measurement(self, data: TrainingSet) -> None:
        """Set `priors_` and `measurement_`."""
        if isinstance(self.priors, str):
            totals = data.class_totals() if self.priors == "empirical" else np.ones(data.n_classes)
            self.priors_ = totals / totals.sum()
        else:
            self.priors_ = explicit_priors(self.priors, data.n_classes)
        natural = "helstrom" if data.n_classes == 2 else "pretty-good"
        self.measurement_ = natural if self.measurement == "auto" else self.measurement
        if self.measurement_ == "helstrom" and data.n_classes > 2:
            raise ValueError(
                f"Only binary classification is supported by measurement='helstrom', and y has "
                f"{data.n_classes} classes. Use measurement='auto' or 'pretty-good'."
            )
        if self.measurement_ == "pretty-good" and self.null_space != "split":
            raise ValueError(
                "The pretty good measurement has no positive class: it needs null_space='split'."
            )

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The chance that the measurement names each class, shape (rows, classes)."""
        scores = self._scores(check_rows(self, X))
        proba = np.clip(scores + 1 / scores.shape[1], 0, 1)
        proba /= np.einsum("ij->i", proba)[:, None]
        # Where rounding has levelled the winner with another class, its last bit keeps it ahead.
        winners = scores.argmax(axis=1)
        rows = np.flatnonzero(proba.argmax(axis=1) != winners)
        proba[rows, winners[rows]] = np.nextafter(proba[rows].max(axis=1), 1)
        return proba

    @property
    def helstrom_bound_(self) -> float:
        """The best one-shot chance to tell two centroids apart, (1 + ‖Λ‖₁)/2.

        More classes have no such formula, and so no such attribute: see `success_probability_`.
        """
        check_is_fitted(self)
        if self._model.bound is None:
            raise AttributeError(
                "helstrom_bound_ exists for two classes only. See success_probability_."
            )
        return self._model.bound

    def _require_helstrom(self, wanted: str) -> None:
        check_is_fitted(self)
        if self.measurement_ != "helstrom":
            raise ValueError(f"The pretty good measurement has no {wanted}. Use effects().")

    def _observable(self, centroids: np.ndarray) -> np.ndarray:
        if len(centroids) != 2:
            raise ValueError("The Helstrom observable exists for two classes only.")
        return observable_of(MatrixEnsemble(centroids), self.priors_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.measurement != "helstrom"
        return tags
