"""The errors that a command tells in one line, without a traceback."""

from ..errors import SimulationError

# What the library raises for bad input, or for a size past its limits.
REFUSALS = (ValueError, MemoryError)
EXPECTED_ERRORS = (*REFUSALS, OSError, SimulationError)


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
