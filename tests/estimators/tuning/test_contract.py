from sklearn.utils.estimator_checks import parametrize_with_checks

from hqc_qiskit import HelstromClassifierCV
from hqc_qiskit.estimators.tuning import search


@parametrize_with_checks([HelstromClassifierCV()])
def test_scikit_learn_contract(estimator, check, monkeypatch):
    # Every scaling stays in the grid. More sizes would only repeat the same code.
    monkeypatch.setattr(search, "RIDGE_COPIES", (4,))
    monkeypatch.setattr(search, "CENTROID_COPIES", (2,))
    monkeypatch.setattr(search, "ALPHAS", (1e-3,))
    check(estimator)
