from .estimators.exact import HelstromClassifier as HelstromClassifier
from .estimators.nearest_mean import QuantumNearestMeanClassifier as QuantumNearestMeanClassifier
from .maths.density import helstrom_bound as helstrom_bound
from .maths.density import helstrom_measurement as helstrom_measurement
from .maths.density import helstrom_observable as helstrom_observable
from .maths.density import pretty_good_measurement as pretty_good_measurement
from .maths.density import trace_distance as trace_distance
from .maths.measurement import Projectors as Projectors
