"""The experiment of Sergioli, Giuntini and Freytes (2019), section 4."""

from .result import BenchmarkResult
from .run import run_paper_benchmark
from .trial import Contender

__all__ = ["BenchmarkResult", "Contender", "run_paper_benchmark"]
