"""Each patch's table of votes, refitted on what the device outputs, and the patches that pay."""

from collections.abc import Sequence

import numpy as np

from ...maths.measurements.measurement import Goal
from ...maths.shots import flip_probability
from ...maths.votes import vote_table
from ...progress import counted
from ..apparatus import Apparatus
from ..budget import refit_table
from ..runners import GateRunner, Runner
from .centroids import Task

# --------------------------------------------------------------------------------------------------
# What the patches output. They run the same gates, so each is nearly a linear map of any other.

# With fewer shots a row's frequencies say little, and with fewer rows the table overfits.
_SHOTS_A_ROW, _FEWEST_ROWS_A_CLASS = 256, 32
# Wide circuits simulate a sample of the rows, whose density matrices have this many entries in all.
_SIMULATED_ENTRIES, _FEWEST_SIMULATED_ROWS = 2**24, 300
# The rows that each later patch simulates to find its map.
_ANCHORS_A_STRING, _FEWEST_ANCHORS = 4, 32
# The map is the identity along directions in which the rows hardly vary.
_MAP_RIDGE = 1e-4


def _some_rows(task: Task, most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The inputs of up to `most` rows of each class, and their weight in each class."""
    weights = task.weights.copy()
    for column in weights.T:
        if np.count_nonzero(column) > most:
            drawn = rng.choice(len(column), most, replace=False, p=column)
            column[:] = np.bincount(drawn, minlength=len(column)) / most
    kept = weights.any(axis=1)
    return task.inputs[kept], weights[kept] * task.goal.priors


def rows_and_shots(
    task: Task, runner: Runner, total: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, int]:
    """The inputs, targets and shots of the rows that share `total` shots of each class."""
    most = min(max(total // _SHOTS_A_ROW, _FEWEST_ROWS_A_CLASS), total)
    most = min(most, np.count_nonzero(task.weights, axis=0).max())
    most, shots = runner.share_out(total, most, total // most)
    return *_some_rows(task, most, rng), shots


def _mapped(reference: np.ndarray, rows: np.ndarray | slice, seen: np.ndarray) -> np.ndarray:
    """All of `reference`, through the linear map that best takes its `rows` to `seen`."""
    known = reference[rows]
    left, sizes, right = np.linalg.svd(known, full_matrices=False)
    gains = sizes / (sizes**2 + _MAP_RIDGE)
    return reference + (reference @ right.T * gains) @ (left.T @ (seen - known))


def _pooled(frequencies: np.ndarray) -> list[np.ndarray]:
    """Each patch's frequencies as a map of their mean, which has the shots of all patches."""
    mean = frequencies.mean(axis=0)
    return [_mapped(mean, slice(None), own) for own in frequencies]


def simulated_outcomes(
    simulator: GateRunner, inputs: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Each patch's chances of the bit strings. Only the first patch runs every row in Aer."""
    first = simulator.outcomes(inputs)
    n_anchors = max(_FEWEST_ANCHORS, _ANCHORS_A_STRING * first.shape[1])
    rows, found = rng.permutation(len(inputs))[:n_anchors], [first]
    for patch in counted("Simulating the patches", range(1, simulator.apparatus.n_patches)):
        found.append(_mapped(first, rows, simulator.outcomes(inputs[rows], patch)))
    return found


# --------------------------------------------------------------------------------------------------
# The patches that "auto" keeps.

# The expected accuracy on the training rows may fall this far below the first patch's.
_MOST_LOSS = 0.003
_DEFAULT_SHOTS = 1024


def _accuracy(leads: np.ndarray, targets: np.ndarray, shots: int) -> float:
    chances = np.maximum(leads + 1 / leads.shape[1], 0)
    chances /= chances.sum(axis=1, keepdims=True)
    rows, labels = np.nonzero(targets)
    return 1 - targets[rows, labels] @ flip_probability(chances[rows], shots, labels=labels)


def worth_keeping(leads: np.ndarray, targets: np.ndarray, shots: int) -> list[int]:
    """The first patch and the best others, from `leads` of shape (patches, rows, classes).

    The patch with least contrast goes for as long as it has under half of the others' mean, where
    it adds more shot noise than signal, or the patches together are less accurate than the first.
    """
    weights = targets.sum(axis=1)
    varying = leads[0] - weights @ leads[0] / weights.sum()
    contrasts = np.einsum("prc,rc,r->p", leads, varying, weights)
    kept = [0, *(1 + np.argsort(-contrasts[1:], kind="stable")).tolist()]
    least = _accuracy(leads[0], targets, shots) - _MOST_LOSS
    while len(kept) > 1 and (
        2 * contrasts[kept[-1]] < contrasts[kept[:-1]].mean()
        or _accuracy(leads[kept].mean(axis=0), targets, shots) < least
    ):
        kept.pop()
    return sorted(kept)


def _leads(simulator: GateRunner, outcomes: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The decision values of one patch, less what mitigation's random votes take."""
    mitigates = simulator.apparatus.registers.mitigates_readout
    dilution = vote_table(table, simulator.program.confusions if mitigates else None).dilution
    return (outcomes @ table - 1 / table.shape[1]) * (1 - dilution)


# --------------------------------------------------------------------------------------------------
# Refitting, in a fit and on a returned job.


def _refitted(
    apparatus: Apparatus,
    outcomes: Sequence[np.ndarray],
    targets: np.ndarray,
    goal: Goal,
    *,
    trust: float | None = None,
    register: str | None = None,
) -> Apparatus:
    tables = [
        refit_table(own, targets, goal.margin, start, trust)
        for own, start in zip(outcomes, apparatus.tables, strict=True)
    ]
    return apparatus.refitted(tables, register=register)


def _by_simulation(task: Task, apparatus: Apparatus, *, refit: bool, choose: bool) -> Apparatus:
    simulator, rng = GateRunner(apparatus), np.random.default_rng([task.seed, 3])
    if not (
        task.registers.placer.knows_noise and (program := simulator.patches[0].program).is_noisy
    ):
        return apparatus
    n_rows = max(_FEWEST_SIMULATED_ROWS, _SIMULATED_ENTRIES // 4**program.width)
    inputs, targets = _some_rows(task, n_rows // task.n_classes + 1, rng)
    outcomes = simulated_outcomes(simulator, inputs, rng)
    if refit:
        apparatus = _refitted(apparatus, outcomes, targets, task.goal)
    if not choose:
        return apparatus
    leads = np.array(list(map(_leads, simulator.patches, outcomes, apparatus.tables)))
    kept = worth_keeping(leads, targets, task.shots or _DEFAULT_SHOTS)
    return apparatus.with_tables(apparatus.tables, kept)


def _by_counts(task: Task, apparatus: Apparatus, total: int) -> Apparatus:
    runner, rng = task.runner_type(apparatus), np.random.default_rng([task.seed, 3])
    inputs, targets, shots = rows_and_shots(task, runner, total, rng)
    return _refitted(apparatus, _pooled(runner.frequencies(inputs, shots, rng)), targets, task.goal)


def on_patches(task: Task, apparatus: Apparatus, *, refit: bool) -> tuple[Apparatus, str]:
    """The apparatus on the device's patches, and in words what its tables were `refit` on.

    Mitigation will undo the readout's error on average, so tables are fitted without that error.
    """
    apparatus, device = apparatus.spread(), task.registers.device
    choose = device is not None and device.patches == "auto" and task.n_classes > 1
    if choose or (refit and task.fit_shots is None):
        apparatus = _by_simulation(task, apparatus, refit=refit, choose=choose)
    source = task.runner_type.noise_source
    if refit and task.fit_shots is not None:
        apparatus = _by_counts(task, apparatus, task.fit_shots)
        source = f"counts from {task.runner_type.shots_source}"
    is_refitted = apparatus.ideal_weights is not None
    return apparatus, f" and the vote table refitted on {source}" * is_refitted


# The pull toward the old table is (10 / rows)³. On real sets that lost nothing with up to 20 rows
# of an unchanged device, and left 100 rows free to undo a large drift.
_TRUSTED_ROWS = 10
# A drift shrinks the leads. With the full margin, tables of several classes then underfit.
_MARGIN_LEFT = 0.5
# The least margin, in standard deviations of the shots. At 1,024 shots it is half the default.
_VISIBLE_LEAD = 1.6


def recalibrated(
    apparatus: Apparatus,
    seen: np.ndarray,
    members: np.ndarray,
    goal: Goal,
    register: str,
    shots: int,
) -> tuple[Apparatus, float]:
    """The apparatus with tables for a job, and the share of its shots that then vote right.

    `seen` has counts per patch, row and bit string, and `members` says which class each row is in.
    The rarest class decides how far the tables may move from the old ones. They aim at leads that
    the `shots` of a prediction can see.
    """
    frequencies, sizes = seen / seen.sum(axis=2, keepdims=True), members.sum(axis=0)
    targets, counted_sizes = members / np.maximum(sizes, 1) * goal.priors, sizes[goal.priors > 0]
    trust = (_TRUSTED_ROWS * (1 / counted_sizes).sum() / len(counted_sizes) ** 2) ** 3
    goal = goal._replace(margin=max(_MARGIN_LEFT * goal.margin, _VISIBLE_LEAD / shots**0.5))
    apparatus = _refitted(
        apparatus, _pooled(frequencies), targets, goal, trust=trust, register=register
    )
    right = np.einsum("prs,psc,rc->", frequencies, np.array(apparatus.tables), targets)
    return apparatus, float(right / len(seen))
