"""The exceptions that symmle raises."""


class ModelError(ValueError):
    """The declaration is invalid, or the model does not support the requested operation."""


class DataError(ValueError):
    """The data cannot have come from the model, or the arguments are inconsistent."""


class FitError(ValueError):
    """The estimate does not exist for these data."""
