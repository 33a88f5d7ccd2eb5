from sklearn.utils.estimator_checks import parametrize_with_checks

from hqc_qiskit import HelstromClassifierCV
from hqc_qiskit.estimators.tuning import exact_plan


@parametrize_with_checks([HelstromClassifierCV()])
def test_scikit_learn_contract(estimator, check, monkeypatch):
    # Every scaling stays in the grid. More sizes would only repeat the same code.
    monkeypatch.setattr(exact_plan, "COPIES", (2,))
    monkeypatch.setattr(exact_plan, "RESCALES", (1.0,))
    check(estimator)
