"""A dataset of integers that represent the unit intervals around them."""

from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.sample import Sample


class RoundedDataset(Dataset):
    """Interval-censored by rounding alone, so the unrounded variable's information bounds its own.

    A message length may use that bound: a coding region narrower than the best one is still valid.
    """

    @property
    def exact_sample(self) -> Sample:
        """One representative value of each interval."""
        return self.representative_sample
