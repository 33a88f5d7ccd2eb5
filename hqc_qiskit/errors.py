"""The one exception and the one warning of this package's own. Any layer may use them."""


class SimulationError(RuntimeError):
    """A job on Aer or on a sampler failed."""


class NoSignalWarning(UserWarning):
    """A circuit is about to run whose noise leaves its labels little better than chance."""
