from sklearn.utils.estimator_checks import parametrize_with_checks

from hqc_qiskit import HelstromClassifierCV


@parametrize_with_checks([HelstromClassifierCV()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)
