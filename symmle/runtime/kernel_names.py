"""The names under which a model's kernels are compiled, cached and looked up."""

from enum import StrEnum


class KernelName(StrEnum):
    """The kernels that are not named after an estimation method. `LIKELIHOOD` is both."""

    METADATA = "metadata"
    PLAN = "plan"
    LIKELIHOOD = "mle"
    INFORMATION = "information"
    SURVIVAL = "survival"
    INTERVAL = "interval"
    DENSITY = "density"
    """The density and its support, without the closed forms, which take long to derive."""
    DISTRIBUTION = "distribution"
    """The density with the closed forms of its tails and quantiles."""
    LOG_DENSITY = "log_density"
    SCORE = "score"
    FISHER = "fisher"
    CUSTOM_ESTIMATOR = "own"
