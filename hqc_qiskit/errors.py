"""The one exception of this package's own. Any layer may use it."""


class SimulationError(RuntimeError):
    """A job on Aer or on a sampler failed."""
