"""The intended function for a misspelled name.

Similar names are often different functions, such as `qgamma` and `gamma`, or `erfi` and `erf`. So a
suggestion corrects one typing error, is unique, and is never made for a name in a library.
"""

import math
from collections.abc import Collection

import numpy as np
import scipy.special
import sympy as sp

_MIN_MISSPELLED_LENGTH = 3
"""A shorter name, or one shortened below this by a dropped letter, resembles too many others."""


def suggest_function(name: str, function_names: Collection[str]) -> str | None:
    """Return the element of `function_names` that the unknown `name` misspells, or None."""
    if any(name in dir(library) for library in (math, np, scipy.special, sp)):
        return None
    candidates = [candidate for candidate in function_names if candidate.lower() == name.lower()]
    candidates = candidates or [
        candidate for candidate in function_names if _is_misspelling(name, candidate)
    ]
    # In mixed case, as in `Phi` and `besselI`, the case is part of the meaning.
    return candidates[0] if len(candidates) == 1 and candidates[0].islower() else None


def _is_misspelling(name: str, candidate: str) -> bool:
    """Return whether `name` drops, doubles or transposes a non-initial letter of `candidate`."""
    misspellings = set()
    for index in range(1, len(candidate) if len(candidate) >= _MIN_MISSPELLED_LENGTH else 0):
        head, letter, tail = candidate[:index], candidate[index], candidate[index + 1 :]
        misspellings |= {head + letter * 2 + tail, head + tail[:1] + letter + tail[1:]}
        if len(candidate) > _MIN_MISSPELLED_LENGTH:
            misspellings.add(head + tail)
    return name in misspellings
