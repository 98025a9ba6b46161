"""Fits of a model whose parameters are all fixed."""

import math

import pytest

from symmle import models


@pytest.mark.parametrize("method", ["mle", "wf87", "wf87obs", "fourth", "cox_snell", "firth"])
def test_message_length_without_parameters_is_negative_loglik(method):
    fit, negative_loglik = models.exponential.fix(lam=2).fit([1, 2], method), 6 - 2 * math.log(2)
    assert (fit.params, fit.loglik) == ({}, pytest.approx(-negative_loglik))
    has_length = method in ("wf87", "wf87obs", "fourth")
    assert fit.message_length == (pytest.approx(negative_loglik) if has_length else None)
