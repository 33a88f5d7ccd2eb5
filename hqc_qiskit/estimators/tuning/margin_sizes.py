"""Where the exact margin measurement can pay: it fits every row, so it needs many, and time."""

from ...maths.bases.symmetric import symmetric_dimension
from ...maths.centroids.training_set import TrainingSet
from ...maths.memory import memory_limit

# With fewer distinct rows, a final round could not tell a gain from chance.
_FEWEST_ROWS, _FEWEST_ROWS_A_CLASS = 500, 100
# The effects have dimension² / 2 numbers, and more than two a row fitted noise.
_SQUARED_DIMENSIONS_A_ROW = 4
_MOST_COPIES = 8
# In units of rows · dimension², about a second for each trial and half a minute for the winner.
_MOST_TRIAL_WORK, _MOST_FINAL_WORK = 1e8, 2e9
# Past two classes the solver is another one, which takes this much longer for each class.
_WORK_A_CLASS = 5
# Copies of the rows' coordinates that a fit holds, besides one for each class.
_ROW_COPIES = 10


def margin_copies(data: TrainingSet, max_rows: int | None) -> list[int]:
    """The numbers of copies worth trying on `max_rows` rows, and affordable on all rows."""
    n_all, n_features = data.X.shape
    n_rows = min(n_all, max_rows or n_all)
    if data.n_classes < 2 or n_rows < max(_FEWEST_ROWS, _FEWEST_ROWS_A_CLASS * data.n_classes):
        return []
    if data.count_distinct(_FEWEST_ROWS) < _FEWEST_ROWS:
        return []
    effort = 1 if data.n_classes == 2 else _WORK_A_CLASS * data.n_classes
    most_squared = min(
        _SQUARED_DIMENSIONS_A_ROW * n_rows,
        _MOST_TRIAL_WORK / (effort * n_rows),
        _MOST_FINAL_WORK / (effort * n_all),
    )
    in_memory = memory_limit() / (8 * (_ROW_COPIES + data.n_classes) * n_all)
    most = min(most_squared**0.5, in_memory)
    return [n for n in range(1, _MOST_COPIES + 1) if symmetric_dimension(n_features + 1, n) <= most]
