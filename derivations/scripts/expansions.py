"""The second- and fourth-order message lengths, derived for the binomial."""

from dataclasses import replace

from derivations.scripts.notes import add_problem_statement
from derivations.scripts.study import build_estimate_table
from symmle import Derivation, models
from symmle.steps import Section, build_step

METHODS = ("wf87", "wf87obs", "fourth")
TRIAL_COUNT = 5
_OMITTED_TITLE_PREFIXES = ("Suff", "Samp")
"""Sufficiency and the sampling distributions are irrelevant to the message lengths."""


def build_document() -> Derivation:
    """Return the derivation of each of `METHODS`, followed by a table of its estimates."""
    model = models.bernoulli
    derivation = model.derivation(METHODS)
    sections = [
        section
        for section in derivation.sections
        if not section.title.startswith(_OMITTED_TITLE_PREFIXES)
    ]
    problem = build_step(
        "Minimum message length (MML) picks the estimate that gives the shortest message in two "
        "parts: the estimate, and then the data in a code that assumes it. A finer estimate "
        "lengthens the first part and shortens the second. Three approximations to the best "
        "balance come from one Taylor series. They are derived here for {n} Bernoulli trials, "
        "whose number of successes is binomial. Lengths are in nats.",
        n=model.sample_size,
    )
    estimates = build_step(
        "With {m} successes in {trials} trials, the estimates are as follows. The MML ones stay "
        "away from 0 and 1, where maximum likelihood goes when every trial has the same result.",
        build_estimate_table(["mle", *METHODS], TRIAL_COUNT),
        m=model.declaration.create_fresh_symbol("m"),
        trials=TRIAL_COUNT,
    )
    title = "Message lengths to the second and fourth order"
    derivation = replace(derivation, sections=(*sections, Section("The numbers", (estimates,))))
    return add_problem_statement(derivation, title, problem)
