"""A picture of a chip with a model's patches."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.sparse.csgraph import shortest_path

from ...circuits.training.forecast import patch_qualities
from ...estimators.internals import Internals
from ...estimators.simulated import AerHelstromClassifier
from .base import Display, measuring_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..runs import RunReport

_LAYOUT_STEPS = 200


def _positions(couplings: np.ndarray, n_qubits: int) -> np.ndarray:
    """Points whose distances match those along the couplings, since a backend states none."""
    graph = np.zeros((n_qubits, n_qubits))
    graph[tuple(couplings.T)] = 1
    apart = shortest_path(graph, directed=False, unweighted=True)
    apart[np.isinf(apart)] = apart[np.isfinite(apart)].max() / 2 + 1
    centring = np.eye(n_qubits) - 1 / n_qubits
    sizes, axes = np.linalg.eigh(-centring @ apart**2 @ centring / 2)
    points = axes[:, :-3:-1] * np.sqrt(np.abs(sizes[:-3:-1]))
    # Qubits that start on one point would never part.
    points += np.random.default_rng(0).normal(0, 0.01, points.shape)
    weights = np.divide(1, apart**2, out=np.zeros_like(apart), where=apart > 0)
    solve = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True)
    for _ in range(_LAYOUT_STEPS):
        pulls = weights * apart / np.linalg.norm(points[:, None] - points, axis=2).clip(1e-9)
        points = solve @ (np.diag(pulls.sum(axis=1)) - pulls) @ points
    return points


@dataclass(eq=False)
class ChipDisplay(Display):
    """A device's qubits and couplings, with each patch coloured by its quality."""

    couplings: list[tuple[int, int]]
    patches: tuple[tuple[int, ...], ...]
    quality: list[float]
    label: str

    @classmethod
    def from_estimator(
        cls, estimator: Any, report: "RunReport | None" = None, *, ax: "Axes | None" = None
    ) -> Self:
        """Draw a fitted model's patches.

        The quality is the chance of a shot without a gate or readout error, by the device's stated
        rates. With a `report` from `check_run`, it is the contrast that the job has left.
        """
        model, _ = measuring_step(estimator)
        if not isinstance(model, AerHelstromClassifier) or model.device is None:
            raise ValueError("This needs an AerHelstromClassifier that was fitted on a device.")
        apparatus, patches = Internals(model).runner.apparatus, model.resources().patches
        couplings = apparatus.registers.placer.chip_couplings(apparatus.width)
        if report is None:
            quality, label = patch_qualities(apparatus), "Chance of a shot without an error"
        elif patches != tuple(each.qubits for each in report.patches):
            raise ValueError("The report is that of a model with other patches.")
        else:
            quality, label = [each.contrast.value for each in report.patches], "Contrast left"
        return cls(couplings, patches, quality, label).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        from matplotlib.cm import ScalarMappable
        from matplotlib.collections import LineCollection

        couplings = np.array(self.couplings)
        points = _positions(couplings, 1 + max(couplings.max(), *map(max, self.patches)))
        scale = ScalarMappable(cmap="viridis")
        scale.set_clim(np.nanmin([*self.quality, 0.9]), np.nanmax([*self.quality, 1]))
        size, (xs, ys) = min(400, 16_000 / len(points)), points.T
        ax.add_collection(LineCollection(list(points[couplings]), colors="0.8", zorder=1))
        ax.scatter(xs, ys, s=size / 6, color="0.8", zorder=2)
        for patch, colour in zip(self.patches, scale.to_rgba(np.array(self.quality)), strict=True):
            own = points[couplings[np.isin(couplings, patch).all(axis=1)]]
            ax.add_collection(LineCollection(list(own), colors=[colour], linewidths=4, zorder=3))
            ax.scatter(xs[list(patch)], ys[list(patch)], s=size, color=colour, zorder=4)
            ink = "black" if sum(colour[:2]) > 0.8 or not colour[3] else "white"
            text: dict[str, Any] = {
                "ha": "center",
                "va": "center",
                "color": ink,
                "size": size**0.5 / 2.1,
            }
            for qubit in patch:
                ax.text(xs[qubit], ys[qubit], str(qubit), zorder=5, **text)
        count = len(self.patches)
        ax.set_title(f"{count} patch{'es' * (count > 1)} on {len(points)} qubits")
        ax.set_aspect("equal", adjustable="datalim")
        ax.set_axis_off()
        ax.figure.colorbar(scale, ax=ax, label=self.label)
