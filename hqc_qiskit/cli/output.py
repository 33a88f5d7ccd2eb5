"""What the commands read, print and save. Users' text always stays plain text."""

import argparse
import io
import json
import math
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from ..atomic import atomic_path, check_writable
from ..errors import NoSignalWarning, SimulationError
from ..progress import paused, printable
from ..studies.datasets import Dataset, load_dataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# What the library raises for bad input, or for a size past its limits.
REFUSALS = (ValueError, MemoryError)
# These are told in one line, without a traceback.
EXPECTED_ERRORS = (*REFUSALS, OSError, SimulationError)
NO_SIGNAL = (
    "the noise leaves no signal, and the labels are little better than chance. "
    "Try --tune, or fewer --copies, --components or --max-gates."
)


def say(text: str, *, stderr: bool = False) -> None:
    """Print a line as it is, but for control characters, which are spelled out."""
    plain = "\n".join(map(printable, text.split("\n")))
    with paused():
        print(plain, file=sys.stderr if stderr else sys.stdout, flush=True)


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


@contextmanager
def warning_once() -> Iterator[None]:
    """Tell of the first circuit without signal in one line. The results name all of them."""
    with warnings.catch_warnings(action="always", category=NoSignalWarning):
        usual = warnings.showwarning

        def show(message: Any, category: type[Warning], *where: Any, **more: Any) -> None:
            if category is not NoSignalWarning:
                return usual(message, category, *where, **more)
            warnings.simplefilter("ignore", NoSignalWarning)
            return say(f"hqc-qiskit: warning: {message}", stderr=True)

        warnings.showwarning = show
        yield


def read_dataset(source: str, args: argparse.Namespace, *, stderr: bool) -> Dataset:
    """Load the data as the options ask, and say what was read."""
    dataset = load_dataset(source, target=args.target, drop=args.drop, data_dir=args.data_dir)
    say("\n  ".join([dataset.describe(), *dataset.notes]), stderr=stderr)
    return dataset


def with_spread(mean: float, spread: float = math.nan, *, digits: int = 3) -> str:
    """A table's cell. Either figure may be NaN."""
    text = "-" if math.isnan(mean) else f"{mean:.{digits}f}"
    return text if math.isnan(spread) else f"{text} ± {spread:.{digits}f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column is text and whose others are figures. No cell is cut."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, name in enumerate(header):
        table.add_column(name, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000
    # Rich would answer a closed pipe with the status 1, which here means a failed check.
    with console.capture() as drawn:
        console.print(table)
    print(drawn.get(), end="")


def print_json(result: Any) -> None:
    """Print strict JSON. NumPy values become plain ones, and NaN and infinity become null."""
    lenient = json.dumps(result, default=lambda value: value.tolist())
    print(json.dumps(json.loads(lenient, parse_constant=lambda _: None), indent=2))


def _format_of(path: str) -> str:
    return path.rpartition(".")[2].lower()


def check_figure_path(path: str) -> None:
    """Refuse a figure's path before the work starts."""
    from matplotlib.backend_bases import FigureCanvasBase

    check_writable(path)
    # PGF needs a TeX installation, which would also read users' labels as TeX.
    formats = FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}
    if _format_of(path) not in formats:
        raise ValueError(
            f"Cannot save a figure as {path}: use an ending such as .png, .svg or .pdf."
        )


def save_figure(figure: "Figure", path: str) -> None:
    """Save a figure, whole or not at all."""
    # Drawing is the slow part, and a process that is killed in it must leave no scratch file.
    drawn = io.BytesIO()
    figure.savefig(drawn, format=_format_of(path), dpi=130)
    with atomic_path(path) as scratch:
        scratch.write_bytes(drawn.getvalue())
