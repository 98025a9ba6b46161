"""Conditions on the data that several estimation methods share."""

from symmle.errors import ModelError
from symmle.runtime.data.dataset import Dataset


def require_complete_data(dataset: Dataset, method: str) -> None:
    """Raise `ModelError` for censored or left-truncated data. `method` is named in the message."""
    if not dataset.is_complete:
        raise ModelError(
            f"{method} needs the expected information, which under censoring or left truncation"
            " (entry) depends on a study design that the data do not determine; use mle"
        )
