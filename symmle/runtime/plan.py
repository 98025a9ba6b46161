"""The algorithms that a model needs, as the compiler's analyses choose them."""

from enum import Enum, auto
from typing import NamedTuple

Direction = tuple[int, int]
"""A parameter's index and a sign: -1 towards its lower bound, 1 towards its upper bound."""


class Modality(Enum):
    """How many local optima the likelihood may have, which decides when multistart runs."""

    UNIMODAL = auto()
    """Numerical tests at several points found it concave in some parametrisation. Multistart runs
    only if Newton's method fails."""
    PROBABLY_UNIMODAL = auto()
    """Trial samples showed one optimum. Multistart runs if the first result is irregular."""
    MULTIMODAL = auto()
    """Trial samples showed several optima, or none could be drawn. Multistart always runs."""
    HIGHLY_MULTIMODAL = auto()
    """The structure implies several optima, as in a mixture. Multistart always runs, with
    location parameters spread over the quantiles of the data."""


class ParameterRole(Enum):
    """Which summary of the data a parameter's initial value follows."""

    LOCATION = auto()
    SCALE = auto()
    SHAPE = auto()
    """The initial value does not depend on the data."""


class SolverPlan(NamedTuple):
    """The algorithms that fit one model. Every index refers to `ModelMetadata.params`.

    The runtime calls an optional algorithm under a condition on one of these fields, so that an
    export can omit the algorithms that its model cannot reach. The defaults describe a smooth
    likelihood on a fixed support.
    """

    parameter_roles: tuple[ParameterRole, ...]
    modality: Modality = Modality.PROBABLY_UNIMODAL
    uses_global_search: bool = True
    """Multistart and the limit search may run. This is false only if a symbolic argument shows
    that the likelihood is unimodal under censoring and left truncation too."""

    has_heavy_tails: bool = False
    """Initial values follow the median and quartiles, not the mean and standard deviation."""
    uses_start_rescaling: bool = False
    """Initial values follow the known values too, through `ModelMetadata.rescale_start`."""
    limit_directions: tuple[Direction, ...] = ()
    """The limit search follows these directions for samples of every size. They are those along
    which a trial sample's profile likelihood fell and rose again, or all if no trial was made."""
    gap_search_indices: tuple[int, ...] = ()
    """The density is 0 where such a parameter equals an observation, so multistart also starts
    in the gaps between observations."""

    order_statistic_indices: tuple[int, ...] = ()
    """For complete data, the MLE of such a parameter is a function of an extreme or the median."""
    nonsmooth_indices: tuple[int, ...] = ()
    """The coordinate search optimises these parameters: integers, kinks and change points."""
    kink_indices: tuple[int, ...] = ()
    """The log-density has a kink where such a parameter meets the variable."""
    change_point_indices: tuple[int, ...] = ()
    """The log-density has a kink or a jump where such a parameter meets a known value."""
    uses_active_set: bool = False
    """Some kinks depend on several parameters, so the active-set method follows them."""
    periodic_indices: tuple[int, ...] = ()
    """These parameters are optimised on the real line, and then reduced modulo their periods."""

    has_dependent_bounds: bool = False
    """Some parameter's bounds depend on earlier parameters."""
    has_parameter_dependent_support: bool = False
    """The support depends on the parameters, and contains a sample if it contains its extremes."""
    uses_support_constraints: bool = False
    """An optimum on the boundary of a parameter-dependent support is found by constrained
    optimisation, with `ModelMetadata.compute_support_margins`."""
    barrier_indices: tuple[int, ...] = ()
    """The support depends on these parameters in a way that linear bounds cannot express."""

    @property
    def has_kinks(self) -> bool:
        return bool(self.kink_indices)
