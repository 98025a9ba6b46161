"""The four examples of the Cambridge IB Statistics notes on likelihood.

Only the statement of each problem is written here. The other steps are derived from the model.
"""

from dataclasses import replace

from symmle import Derivation, Model, models
from symmle.steps import Section, Step, build_step


def add_problem_statement(derivation: Derivation, title: str, *problem: Step) -> Derivation:
    """Return `derivation` with a new `title`, and the steps `problem` as its first section."""
    return replace(
        derivation, title=title, sections=(Section("The problem", problem), *derivation.sections)
    )


def build_bernoulli_document() -> Derivation:
    model = models.bernoulli
    problem = build_step(
        "A trial succeeds with an unknown probability {p}. Record 1 for a success and 0 for a "
        "failure. What do {n} trials say about {p}, and is the estimate right on average?",
        p=model.symbols["p"],
        n=model.sample_size,
    )
    return add_problem_statement(model.derivation(), "Bernoulli trials", problem)


def build_normal_document() -> Derivation:
    model = Model(
        "exp(-(x - mu)^2/(2*sigma2))/sqrt(2*pi*sigma2)",
        support="(-oo, oo)",
        params={"mu": "(-oo, oo)", "sigma2": "(0, oo)"},
    )
    problem = build_step(
        "Measurements scatter normally about an unknown mean {mu}, with an unknown variance "
        "{sigma2}. Estimate both, and find which of the two estimates is biased.",
        **model.symbols,
    )
    return add_problem_statement(
        model.derivation(), "The mean and variance of a normal sample", problem
    )


def build_german_tanks_document() -> Derivation:
    model = models.uniform
    problem = build_step(
        "An army numbers its tanks in order, and {n} of them are captured. How many were built? "
        "Treat the serial numbers as uniform between 0 and the total {theta}. The support then "
        "depends on the parameter, so setting a derivative to zero will not find the estimate.",
        n=model.sample_size,
        theta=model.symbols["theta"],
    )
    return add_problem_statement(model.derivation(), "The German tank problem", problem)


def build_smarties_document() -> Derivation:
    model = Model.from_likelihood("(k - 1)*(k - 2)/k^3", params={"k": "{3..oo}"})
    k = model.symbols["k"]
    problem = build_step(
        "Sweets come in {k} colours, all equally common. Four are drawn, with replacement: red, "
        "purple, red and yellow. How many colours are there?",
        k=k,
    )
    likelihood = build_step(
        "The first colour is sure to be new. The second is new with probability {second}, the "
        "third repeats the first with probability {third}, and the fourth is new with probability "
        "{fourth}. The likelihood is their product.",
        second=(k - 1) / k,
        third=1 / k,
        fourth=(k - 2) / k,
    )
    return add_problem_statement(
        model.derivation(), "The number of colours of Smarties", problem, likelihood
    )
