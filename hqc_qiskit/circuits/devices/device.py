"""What a simulation runs on, and which of its stages are noisy."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Self, TypeAlias

import numpy as np
from qiskit.passmanager import BasePassManager
from qiskit.primitives import BaseSamplerV2, StatevectorSampler
from qiskit.providers import BackendV2
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error

from .snapshot import detached

STAGES = ("training", "preparation", "measurement", "readout")

Source: TypeAlias = NoiseModel | BackendV2 | BaseSamplerV2


@dataclass(frozen=True, eq=False)
class Device:
    """A noise model, backend or sampler, and how to use it.

    Parameters
    ----------
    source : NoiseModel, BackendV2 or SamplerV2
        A noise model, a backend and a configured `AerSimulator` are all simulated in Aer. Only a
        sampler is sent jobs.
    noisy_stages : collection of str, default=all four
        Where noise acts: on state preparation in `fit` ("training") and in prediction
        ("preparation"), on the measurement's gates ("measurement"), and on "readout".
    mitigate_readout : bool, default=False
        Undo each qubit's readout error on average, at the price of more shot noise.
    qubits : sequence of int, optional
        The physical qubits to use, the registers' first. By default a connected set with low
        error rates is chosen.
    pass_manager : PassManager, optional
        Transpiles every circuit, and chooses the qubits. The default is optimisation level 1
        with a fixed seed.
    idle_decay : bool, default=True
        Let qubits relax while they wait, in a circuit scheduled as late as possible. It acts where
        a backend with gate durations and lifetimes is simulated, and in the noisy stages only.

    Examples
    --------
    >>> Device(depolarizing_noise(0.01), noisy_stages=["measurement"])
    Device(NoiseModel on cx, sx, x; noisy stages: measurement)
    """

    source: Source
    _: KW_ONLY
    noisy_stages: Collection[str] = STAGES
    mitigate_readout: bool = False
    qubits: Sequence[int] | None = None
    pass_manager: BasePassManager | None = None
    idle_decay: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.source, Source):
            raise ValueError(
                "device must be a NoiseModel, a BackendV2, a SamplerV2 or a Device, "
                f"not {self.source!r}."
            )
        if isinstance(self.noisy_stages, str) or not set(self.noisy_stages) <= set(STAGES):
            raise ValueError(
                f"noisy_stages must be a list out of {STAGES}, not {self.noisy_stages!r}."
            )
        if self.is_sampler and set(self.noisy_stages) != set(STAGES):
            raise ValueError("A sampler runs whole circuits, so noisy_stages cannot be chosen.")
        for name in ("mitigate_readout", "idle_decay"):
            if getattr(self, name) not in (True, False):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if not isinstance(self.pass_manager, BasePassManager | None):
            raise ValueError(f"pass_manager must be a PassManager, not {self.pass_manager!r}.")
        # Any seed but a generator, which moves on, starts the same stream for each row.
        moving = np.random.Generator | np.random.BitGenerator | np.random.RandomState | None
        if isinstance(self.source, StatevectorSampler) and not isinstance(self.source.seed, moving):
            raise ValueError(
                "StatevectorSampler(seed=<int>) gives every row the same random shots. Pass it "
                "seed=numpy.random.default_rng(<int>), or use Aer's SamplerV2."
            )
        if self.qubits is not None:
            if self.pass_manager is not None:
                raise ValueError("Give qubits or pass_manager, not both: each chooses the layout.")
            listed = list(self.qubits) if isinstance(self.qubits, Collection) else []
            valid = {qubit for qubit in listed if isinstance(qubit, Integral) and int(qubit) >= 0}
            if not listed or len(valid) < len(listed):
                raise ValueError(
                    f"qubits must be distinct and non-negative whole numbers, not {self.qubits!r}."
                )

    @property
    def is_sampler(self) -> bool:
        return isinstance(self.source, BaseSamplerV2)

    def snapshot(self) -> Self:
        """A copy that later changes to the noise model, backend or lists do not reach.

        A sampler and a pass manager are shared, not copied.
        """
        return replace(
            self,
            source=detached(self.source),
            noisy_stages=tuple(self.noisy_stages),
            qubits=None if self.qubits is None else tuple(self.qubits),
        )

    def __repr__(self) -> str:
        name = type(self.source).__name__
        if isinstance(self.source, BackendV2):
            name = self.source.name
        elif isinstance(self.source, NoiseModel):
            name += f" on {', '.join(sorted(self.source.noise_instructions)) or 'nothing'}"
        if set(self.noisy_stages) != set(STAGES):
            name += f"; noisy stages: {', '.join(self.noisy_stages) or 'none'}"
        if self.qubits is not None:
            name += f"; qubits {list(self.qubits)}"
        return f"Device({name}{'; readout mitigated' * self.mitigate_readout})"

    def __sklearn_clone__(self) -> Self:
        # Nothing here changes, and a sampler may hold a connection that cannot be copied.
        return self


def as_device(device: Source | Device | None) -> Device | None:
    return device if device is None or isinstance(device, Device) else Device(device)


def depolarizing_noise(
    strength: float, *, one_qubit: float | None = None, readout: float = 0.0
) -> NoiseModel | None:
    """A noise model that depolarises after every CX with probability `strength`.

    `one_qubit` is the same for SX and X gates, a tenth of `strength` by default. `readout` is the
    chance that a bit is misread. If all three are 0 the result is None, the ideal device.
    """
    one_qubit = strength / 10 if one_qubit is None else one_qubit
    for name, value in [
        ("noise strength", strength),
        ("one_qubit", one_qubit),
        ("readout", readout),
    ]:
        if not 0 <= value <= 1:
            raise ValueError(f"The {name} must be a probability from 0 to 1, not {value!r}.")
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(strength, 2), "cx")
    model.add_all_qubit_quantum_error(depolarizing_error(one_qubit, 1), ["sx", "x"])
    if readout:
        model.add_all_qubit_readout_error(
            ReadoutError([[1 - readout, readout], [readout, 1 - readout]])
        )
    return None if model.is_ideal() else model


def fake_backends() -> dict[str, type[BackendV2]]:
    """The offline snapshots of IBM's devices, by name."""
    try:
        from qiskit_ibm_runtime import fake_provider
    except ImportError:
        raise ValueError("Fake devices need a package: pip install qiskit-ibm-runtime") from None
    return {
        attribute.removeprefix("Fake").removesuffix("V2").lower(): kind
        for attribute, kind in vars(fake_provider).items()
        if isinstance(kind, type) and issubclass(kind, BackendV2)
    }


def fake_backend(name: str) -> BackendV2:
    """An offline snapshot of an IBM device, such as "manila", from qiskit-ibm-runtime."""
    known = fake_backends()
    key = name.lower().removeprefix("fake").strip("_-").removesuffix("v2")
    if key not in known:
        raise ValueError(
            f"There is no fake device {name!r}. Choose from {', '.join(sorted(known))}."
        )
    return known[key]()
