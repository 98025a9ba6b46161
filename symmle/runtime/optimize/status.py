"""The outcomes of a minimisation."""

from enum import IntEnum

from symmle.numerics.batch_operations import Value


class Status(IntEnum):
    """An outcome, with the template of its message. A batch stores an array of the integer codes.

    The codes are ordered from best to worst. `diagnostics.explain_failure` fills the templates.
    """

    message: str

    def __new__(cls, code: int, message: str = "") -> "Status":
        status = int.__new__(cls, code)
        status._value_, status.message = code, message
        return status

    OK = 0, "{objective} has an optimum inside the domain"
    BOUNDARY = 1, "{objective} has an optimum on the boundary of the domain or of the support"
    DIVERGES = 2, "{objective} {trend} towards a limit as {cause}"
    UNBOUNDED = 3, "{objective} {trend} without bound as {cause}"
    UNIDENTIFIABLE = (
        4,
        "{names} cannot {verb} from these data: {objective} is flat in one direction",
    )
    UNDEFINED = 5, "{objective} is not finite at any value of {names} that was tried"
    IMPRECISE = (
        6,
        "double precision cannot resolve {names} for these data, and the fit could not be"
        " finished with mpmath; rescale the data or reparametrise the model",
    )
    EMPTY = 7, "the sample has no observations"


# The solver's inner loops use these names, which are faster to look up than `Status.OK`.
OK, BOUNDARY, DIVERGES, UNBOUNDED, UNIDENTIFIABLE, UNDEFINED, IMPRECISE, EMPTY = Status

STATUS_LABELS = tuple(status.name.lower() for status in Status)
"""The values of the public `fit.status`, indexed by code."""


def is_success(status: Value) -> Value:
    """Return whether a status, or each code in an array, is OK or BOUNDARY."""
    return status <= _LAST_SUCCESS_CODE


def is_failure(status: Value) -> Value:
    """Return whether a status, or each code in an array, means that there is no optimum."""
    return status > _LAST_SUCCESS_CODE


_LAST_SUCCESS_CODE = int(BOUNDARY)
"""NumPy compares its values with a plain integer several times faster than with an enum."""
