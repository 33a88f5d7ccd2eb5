"""What the commands print and save. Users' text always stays plain text."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from ..atomic import atomic_path, check_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: str, *, stderr: bool = False) -> None:
    """Print a line as it is, but for control characters, which are spelled out."""
    plain = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    _console(stderr).print(plain, soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column is text and whose others are figures. No cell is cut."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, name in enumerate(header):
        table.add_column(name, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = _console()
    if not console.is_terminal:
        console.width = 1000
    console.print(table)


def print_json(result: Any) -> None:
    """Print strict JSON. NumPy values become plain ones, and NaN and infinity become null."""
    lenient = json.dumps(result, default=lambda value: value.tolist())
    print(json.dumps(json.loads(lenient, parse_constant=lambda _: None), indent=2))


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield `update(done, total)`, which moves a bar on standard error if that is a terminal."""
    console = _console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(description, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)


def check_figure_path(path: str) -> None:
    """Refuse a figure's path before the work starts."""
    from matplotlib.backend_bases import FigureCanvasBase

    check_writable(path)
    # PGF needs a TeX installation, which would also read users' labels as TeX.
    formats = FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}
    if path.rpartition(".")[2].lower() not in formats:
        raise ValueError(
            f"Cannot save a figure as {path}: use an ending such as .png, .svg or .pdf."
        )


def save_figure(figure: "Figure", path: str) -> None:
    """Save a figure, whole or not at all."""
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=130)
