"""The experiment of Sergioli, Giuntini and Freytes (2019), section 4."""

from .contenders import Contender
from .result import BenchmarkResult
from .run import run_paper_benchmark

__all__ = ["BenchmarkResult", "Contender", "run_paper_benchmark"]
