"""What a model says of its device is true, and what it sends there is allowed."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Measure, Parameter, ParameterVector, SessionEquivalenceLibrary
from qiskit.circuit.library import CXGate, CZGate, RXGate, RZGate, RZZGate, SXGate, UGate, XGate
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.providers import BackendV2, Options
from qiskit.transpiler import Target, generate_preset_pass_manager
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.utils import validate_rzz_pubs
from sklearn.datasets import make_moons

import hqc_qiskit as hq
from hqc_qiskit.circuits import aer
from hqc_qiskit.circuits.preparation.users import FeatureMap
from hqc_qiskit.circuits.registers import Registers
from hqc_qiskit.circuits.runners import jobs
from hqc_qiskit.circuits.training import tables
from hqc_qiskit.circuits.training.forecast import Forecast
from tests.estimators.mock_sampler import MockSampler
from tests.estimators.test_shot_noise import assert_binomial
from tests.oracle import blobs

X, Y, _ = blobs(30, 2)
CHANCES = hq.HelstromClassifier().fit(X, Y).predict_proba(X)[:, 1]
NOISE = hq.depolarizing_noise(0.03, readout=0.05)
MANILA = hq.fake_backend("manila")


def fitted(device, n=1, **params):
    return hq.AerHelstromClassifier(n, device=device, **{"random_state": 0} | params).fit(X, Y)


def with_options(sampler, **options):
    """The mock with the options of IBM's sampler."""
    sampler.options = Sampler(MANILA, options=options).options
    return sampler


def twirling(backend=None):
    return with_options(MockSampler(batch=64, backend=backend), twirling={"enable_measure": True})


class Backend(BackendV2):
    """Four qubits that are all coupled, with the given gates."""

    max_circuits = None
    target = property(lambda self: self._target)

    def __init__(self, *gates):
        super().__init__(name="made up")
        self._target = Target(num_qubits=4)
        for gate in (*gates, Measure()):
            bounds = [(0, np.pi / 2)] if gate.name == "rzz" else None
            self._target.add_instruction(gate, angle_bounds=bounds)

    @classmethod
    def _default_options(cls):
        return Options()

    def run(self, run_input, **options):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("device", "params"),
    [
        (NOISE, {}),
        (NOISE, {"fit_shots": 500}),
        (NOISE, {"max_gates": 2}),
        (NOISE, {"measurement": "margin", "max_gates": 2}),
        (MANILA, {}),
        (hq.Device(NOISE, mitigate_readout=True), {}),
        *[
            (hq.Device(NOISE, noisy_stages=[stage]), {})
            for stage in ("training", "preparation", "measurement", "readout")
        ],
    ],
)
def test_success_is_the_chance_that_a_shot_on_a_training_row_is_right(device, params):
    weights, priors = np.random.default_rng(0).uniform(0.2, 2, len(X)), [0.35, 0.65]
    model = hq.AerHelstromClassifier(2, device=device, priors=priors, random_state=0, **params)
    chances = model.fit(X, Y, weights).vote_probabilities(X, execution="joint")
    right = [np.average(chances[c == Y, c], weights=weights[c == Y]) for c in (0, 1)]
    assert model.success_probability_ == pytest.approx(np.dot(priors, right), abs=1e-9)


def test_success_falls_with_copies_where_the_gates_drown_them():
    X, y = make_moons(100, noise=0.1, random_state=0)
    one, three = (
        hq.AerHelstromClassifier(n, device=hq.depolarizing_noise(0.03)).fit(X, y) for n in (1, 3)
    )
    assert three.helstrom_bound_ > one.helstrom_bound_
    assert three.success_probability_ < one.success_probability_ - 0.1


def test_success_on_a_sampler_costs_no_job_and_is_saved(tmp_path):
    sampler = MockSampler(backend=MANILA)
    model = fitted(sampler, 2)
    hq.save_model(model, tmp_path / "model.hqc")
    loaded = hq.load_model(tmp_path / "model.hqc", device=sampler)
    assert loaded.success_probability_ == model.success_probability_
    assert not sampler.jobs
    with pytest.warns(UserWarning, match="now runs on"):
        simulated = hq.load_model(tmp_path / "model.hqc", device=MANILA)
    chances = simulated.vote_probabilities(X)
    right = np.mean([chances[c == Y, c].mean() for c in (0, 1)])
    assert model.success_probability_ == pytest.approx(right, abs=1e-9)


def test_success_is_found_after_pickling_and_anew_after_a_refit():
    model = fitted(NOISE)
    assert pickle.loads(pickle.dumps(model)).success_probability_ == model.success_probability_
    ideal = hq.HelstromClassifier().fit(X, Y).success_probability_
    assert model.set_params(device=None).fit(X, Y).success_probability_ == pytest.approx(ideal)


def test_success_that_cannot_be_simulated_is_unknown_and_does_not_stop_saving(
    monkeypatch, tmp_path
):
    def refuse(*_):
        raise MemoryError("Too wide.")

    sampler = MockSampler(backend=MANILA)
    model = fitted(sampler)
    monkeypatch.setattr(aer, "require_memory", refuse)
    with pytest.warns(UserWarning, match="not known. Too wide"):
        hq.save_model(model, tmp_path / "model.hqc")
    assert np.isnan(hq.load_model(tmp_path / "model.hqc", device=sampler).success_probability_)


def test_the_refitted_votes_depend_on_no_guess_about_time(monkeypatch):
    monkeypatch.setattr(tables, "_FEWEST_SIMULATED_ROWS", 4)
    found = []
    for seconds in (1e-12, 1.0):
        monkeypatch.setattr(aer, "_SECONDS_PER_AMPLITUDE", seconds)
        model = fitted(NOISE, measurement="margin", max_gates=1)
        found.append(model.compile_measurement().class_weights)
    assert_array_equal(*found)


def test_barriers_in_a_feature_map_leave_the_forecast_alone():
    def forecast(barriers):
        circuit, x = QuantumCircuit(2), ParameterVector("x", 2)
        for qubit in (0, 1):
            circuit.ry(x[qubit], qubit)
            if barriers:
                circuit.barrier()
            circuit.cx(qubit, 1 - qubit)
        device = hq.Device(hq.depolarizing_noise(0.04, one_qubit=0))
        return Forecast.of(Registers.on(device, 4, 1, np.ones((1, 2)), FeatureMap.of(circuit)), 2)

    for barriers in (False, True):
        assert forecast(barriers)[2:] == pytest.approx((2 * 0.03, 0.03))


def test_no_job_passes_three_hours():
    miami, rows = hq.fake_backend("miami"), np.resize(X, (600, 2))
    model = fitted(miami, shots=8192)
    with pytest.raises(ValueError, match=r"three hours.* 5\.5\. Use at most \d+ rows") as refusal:
        model.pub(rows)
    most = int(str(refusal.value).split("at most ")[1].split()[0])
    assert 2.5 < len(model.pub(rows[:most])[1]) * model.resources().seconds_per_row / 3600 < 3
    sampler = MockSampler({0: ("QUEUED", KeyboardInterrupt())}, backend=miami)
    with pytest.raises(KeyboardInterrupt):
        fitted(sampler, shots=8192).predict(rows)
    assert [job.size for job in sampler.jobs] == [200 * 8192] * 3


def test_a_users_own_limit_on_time_is_not_evaded_and_stops_the_calibration_too():
    sampler = with_options(MockSampler(backend=MANILA), max_execution_time=6)
    model = fitted(hq.Device(sampler, mitigate_readout=True))
    with pytest.raises(ValueError, match="max_execution_time=6"):
        model.predict(X)
    assert not sampler.jobs
    assert len(model.predict(X[:10])) == 10


def test_costs_and_limits_count_the_shots_that_twirling_adds(monkeypatch):
    model = fitted(twirling(MANILA), shots=16)
    plain = fitted(MockSampler(backend=MANILA), shots=64)
    assert model.resources().seconds_per_row == plain.resources().seconds_per_row
    monkeypatch.setattr(jobs, "MOST_EXECUTIONS", 640)
    with pytest.raises(ValueError, match="at most 10 rows"):
        model.pub(X)


@pytest.mark.parametrize(
    ("params", "n_jobs"), [({}, 2), ({"measurement": "margin", "max_gates": 1}, 1)]
)
def test_twirling_does_not_multiply_fit_shots(params, n_jobs):
    sampler = twirling()
    with pytest.raises(ValueError, match="at least 2,048"):
        fitted(sampler, fit_shots=256, **params)
    assert not sampler.jobs
    fitted(sampler, fit_shots=2048, **params)
    assert len(sampler.jobs) == n_jobs
    assert all(1024 < job.size <= 2 * 2048 for job in sampler.jobs)


def test_readout_is_calibrated_under_gate_twirling_in_ibms_local_mode():
    sampler = Sampler(MANILA, options={"twirling": {"enable_gates": True}})
    model = fitted(hq.Device(sampler, mitigate_readout=True))
    stated = [MANILA.target["measure"][q,].error for q in model.resources().physical_qubits]
    measured = [1 - np.diag(matrix) for matrix in model._model.runner.circuit.calibrate()[0]]
    assert_allclose(measured, np.transpose([stated] * 2), atol=0.012)


def test_an_absurd_calibration_is_refused_and_not_kept_for_the_retry():
    class Stuck(MockSampler):
        def run(self, pubs, *, shots=None):
            return super().run(pubs if self.jobs else [pubs[0]] * 2, shots=shots)

    model = fitted(hq.Device(Stuck(), mitigate_readout=True))
    with pytest.raises(hq.SimulationError, match="qubit 0 misread 1 in 100%"):
        model.predict(X)
    assert_binomial(model.sample(X, random_state=0).counts[:, 1], 1024, CHANCES)


def test_no_sweep_is_sent_without_values_as_braket_demands():
    class Braket(MockSampler):
        def run(self, pubs, *, shots=None):
            assert all(values.size for _, values in pubs)
            return super().run(pubs, shots=shots)

    row = QuantumCircuit(1)
    row.h(0)
    model = hq.AerHelstromClassifier(
        encoding="precomputed", device=hq.Device(Braket(), mitigate_readout=True)
    )
    assert model.fit([row, row], [0, 1]).sample([row] * 3).counts.shape == (3, 2)


def test_shots_are_split_at_a_backends_limit_as_aqt_demands():
    backend = Backend(UGate(*ParameterVector("u", 3)), CXGate())
    backend.MAX_SHOTS = 2000
    sampler = MockSampler(backend=backend)
    samples = fitted(hq.Device(sampler, mitigate_readout=True)).sample(
        X, shots=4000, random_state=0
    )
    assert [job.pubs[0].shots for job in sampler.jobs] == [1639] * 5 + [2000] * 2
    assert_binomial(samples.counts[:, 1], 4000, CHANCES)
    with pytest.raises(ValueError, match="at most 2,000 shots"):
        fitted(backend).pub(X, shots=2001)


class Pulse(Gate):
    """A maker's own gate, which only an equivalence ties to Qiskit's: RZ(φ) and then SX."""

    def __init__(self, phi):
        super().__init__("test_pulse", 1, [phi])

    def __array__(self, dtype=None, copy=None):
        return SXGate().to_matrix() @ RZGate(float(self.params[0])).to_matrix()


def test_a_makers_own_gates_are_served_as_ionq_has_them():
    theta, phi, lam = ParameterVector("angle", 3)
    pulse, u = QuantumCircuit(1), QuantumCircuit(1)
    pulse.rz(phi, 0)
    pulse.sx(0)
    for angle in (lam, theta + np.pi, phi + np.pi, 0.0, 0.0, 0.0):
        u.append(Pulse(angle), [0])
    SessionEquivalenceLibrary.add_equivalence(Pulse(phi), pulse)
    SessionEquivalenceLibrary.add_equivalence(UGate(theta, phi, lam), u)
    backend = Backend(Pulse(Parameter("φ")), CXGate())
    try:
        model = fitted(backend)
        assert set(model.pub(X).circuit.count_ops()) == {"test_pulse", "cx", "barrier", "measure"}
        assert_allclose(model.vote_probabilities(X)[:, 1], CHANCES, atol=1e-9)
        sampler = MockSampler(backend=backend)
        samples = fitted(hq.Device(sampler, mitigate_readout=True)).sample(X, random_state=0)
        assert_binomial(samples.counts[:, 1], 1024, CHANCES)
        assert all("x" not in pub.circuit.count_ops() for pub in sampler.jobs[0].pubs)
    finally:
        for gate in (Pulse(phi), UGate(theta, phi, lam)):
            SessionEquivalenceLibrary.set_entry(
                gate, SessionEquivalenceLibrary.get_entry(gate)[:-1]
            )


def fractional(*more):
    angle = Parameter("θ")
    return Backend(RZGate(angle), RXGate(angle), SXGate(), XGate(), RZZGate(angle), *more)


def rzz_map():
    circuit, x = QuantumCircuit(2), ParameterVector("x", 2)
    circuit.h([0, 1])
    circuit.ry(x[0], 0)
    circuit.rzz(x[1], 0, 1)
    return circuit


def test_fractional_rzz_stays_out_of_the_circuit():
    model = fitted(fractional(CZGate()), encoding=rzz_map())
    assert "rzz" not in model.pub(X).circuit.count_ops()
    exact = hq.HelstromClassifier(encoding=rzz_map()).fit(X, Y)
    assert_allclose(model.vote_probabilities(X), exact.predict_proba(X), atol=1e-7)


def test_angles_out_of_bounds_are_refused_before_any_job():
    backend = fractional(CZGate())
    manager = generate_preset_pass_manager(0, backend)
    sampler = MockSampler(backend=backend)
    model = fitted(hq.Device(sampler, pass_manager=manager), encoding=rzz_map(), standardize=False)
    for call in (model.pub, model.predict):
        call([[1.0, 0.3], [2.0, 1.5]])
        with pytest.raises(ValueError, match=r"rzz\(-0.3\).*bounds"):
            call([[1.0, 0.3], [1.0, -0.3]])
    assert len(sampler.jobs) == 1


def test_ibms_own_check_accepts_a_pub_for_its_fractional_backend():
    pub = fitted(hq.fake_backend("fractionalbackend"), encoding=rzz_map()).pub(X)
    validate_rzz_pubs([SamplerPub.coerce(pub)])
