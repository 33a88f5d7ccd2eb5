"""Fitting on a simulator or sampler: from states to centroids, a measurement and an experiment."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..maths.bases.symmetric import SymmetricBasis
from ..maths.centroids import tomography
from ..maths.centroids.ensemble import MatrixEnsemble, discriminate, observable_of
from ..maths.linalg import eigvalsh, matmul
from ..maths.measurements.measurement import Measurement, bound_of_spectrum
from ..maths.states.products import register_qubits
from ..maths.statistics.readout import undilute
from .compiler import Compiler
from .devices.device import Device
from .devices.noise import declared_model
from .devices.placement import Placer, hardware_of
from .experiment import AerExperiment, SamplerExperiment
from .sampler import draw_rows
from .training import Simulated, sample_tomography, simulate_centroids


class Report(NamedTuple):
    """What a fit found, and in words where its centroids came from."""

    centroids: np.ndarray
    measurement: Measurement
    success: float
    bound: float | None
    training: str
    execution: str


@dataclass
class Lab:
    """One model's registers on one device. `fit` or `install` gives it its measurement."""

    basis: SymmetricBasis
    device: Device | None
    execution: str
    synthesis: str
    seed: int

    def __post_init__(self) -> None:
        self.width = register_qubits(self.basis.levels) * self.basis.n_copies
        self.on_sampler = self.device is not None and self.device.is_sampler
        if self.on_sampler and self.execution == "factored":
            raise ValueError("A sampler runs whole circuits, so execution='factored' is not valid.")
        self._placer = Placer(self.device, self.width)

    def install(self, measurement: Measurement) -> None:
        self.compiler = Compiler(measurement, self.basis, self.synthesis, self.seed, self._placer)
        self.experiment = (SamplerExperiment if self.on_sampler else AerExperiment)(self.compiler)

    def fit(
        self,
        states: np.ndarray,
        weights: np.ndarray,
        priors: np.ndarray,
        *,
        kind: str,
        null_space: str,
        fit_shots: int | None,
    ) -> Report:
        """Estimate the centroids, one per column of `weights`, and install their measurement."""
        self._placer.require_room()
        if fit_shots:
            tomography.require_tomography(self.width, len(priors))
        rng = np.random.default_rng([self.seed, 0])
        true = None
        if self.on_sampler and fit_shots:
            centroids = self._sampled_centroids(states, weights, fit_shots, rng)
        else:
            placer = Placer(None, self.width) if self.on_sampler else self._placer
            true = simulate_centroids(
                placer, states, weights, self.basis.n_copies, self.execution, read=bool(fit_shots)
            )
            centroids = self._drawn_centroids(true, fit_shots, rng) if fit_shots else true.centroids

        inside = centroids
        if self.synthesis != "generic":
            isometry = self.basis.isometry(2 ** register_qubits(self.basis.levels))
            inside = np.array([matmul(matmul(isometry.T, rho.real), isometry) for rho in centroids])
        measurement, success, bound = discriminate(MatrixEnsemble(inside), priors, kind, null_space)
        self.install(measurement)

        noisy = true is not None and true.program.is_noisy
        if self.on_sampler and fit_shots:
            success = self._held_out_success(states, weights, priors, fit_shots, rng)
        elif true and (noisy or fit_shots):
            effects = self.compiler.on_qubits.effects()
            success = float(np.einsum("c,cij,cji->", priors, effects, true.centroids).real)
        if bound is not None and fit_shots:
            # The estimate's own noise would inflate its bound, the more so the fewer the shots.
            bound = success
        elif bound is not None and noisy:
            bound = bound_of_spectrum(eigvalsh(observable_of(MatrixEnsemble(centroids), priors)))
        if not noisy:
            self.require_some_noise()
        where = "the sampler" if true is None else "noisy Aer" if noisy else "ideal Aer"
        how = f"tomography, {fit_shots:,} shots a class," if fit_shots else "density matrices"
        execution = true.execution if true and not self.on_sampler else "joint"
        return Report(centroids, measurement, success, bound, f"{how} on {where}", execution)

    def _sampled_centroids(
        self, states: np.ndarray, weights: np.ndarray, shots: int, rng: np.random.Generator
    ) -> np.ndarray:
        tallies, undone = sample_tomography(
            self._placer, states, weights, self.basis.n_copies, shots, rng
        )
        return np.array([tomography.estimate_centroid(t, self.basis, undone) for t in tallies])

    def _drawn_centroids(self, true: Simulated, shots: int, rng: np.random.Generator) -> np.ndarray:
        confusions = true.program.confusions
        undone = confusions if self.device and self.device.mitigate_readout else None
        tallies = (tomography.draw_tallies(rho, shots, confusions, rng) for rho in true.centroids)
        return np.array([tomography.estimate_centroid(t, self.basis, undone) for t in tallies])

    def _held_out_success(
        self,
        states: np.ndarray,
        weights: np.ndarray,
        priors: np.ndarray,
        shots: int,
        rng: np.random.Generator,
    ) -> float:
        """How often new shots on random training rows name their class."""
        rows, each = draw_rows(weights, shots, rng)
        draw = self.experiment.source(states[rows.ravel()], each, "joint", rng)
        counts = draw(np.arange(rows.size), each, 0)
        shares = counts.reshape(*rows.shape, -1).mean(axis=1).diagonal() / each
        return float(priors @ undilute(shares, self.experiment.dilution, len(priors)))

    def require_some_noise(self) -> None:
        """Refuse a noise model that would leave the whole run ideal."""
        model = declared_model(self.device and hardware_of(self.device))
        if self.device is None or model is None or not self.device.noisy_stages:
            return
        # The registers alone often settle it, which spares compiling the measurement.
        stages = ["training", "measurement", "readout"]
        if "training" not in self.device.noisy_stages:
            stages[0] = "preparation"
        for template in (self.compiler.template, self.compiler.whole_template):
            if self._placer.program(self._placer.place(template()), stages).is_noisy:
                return
        raise ValueError(
            "The noise model touches no operation: it has errors on "
            f"{sorted(model.noise_instructions)}, and the noisy stages use none of these on the "
            "qubits that it names. For ideal gates, pass device=None."
        )
