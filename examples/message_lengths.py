"""MML estimates under custom priors, and model selection by message length.

All the data are simulated.
"""

import symmle
from symmle import models

von_mises = models.von_mises.with_prior("kappa/(1 + kappa^2)^(3/2)")
angles = von_mises.sample(25, at={"mu": 1, "kappa": 2}, rng=1)

multistate = models.categorical(3).with_prior("p1*p2*(1 - p1 - p2)")
states = multistate.sample(20, at={"p1": 0.6, "p2": 0.3}, rng=1)

for model, data in (von_mises, angles), (multistate, states):
    for method in "wf87", "fourth":
        fit = model.fit(data, method)
        estimates = ", ".join(f"{name} = {value:.4f}" for name, value in fit.params.items())
        print(f"{model.name}, {method}: {estimates}; {fit.message_length:.3f} nats")

# The message length of a model with no parameters is its negative log-likelihood.
candidates = {
    "von Mises": von_mises,
    "about zero": von_mises.fix(mu=0),
    "no direction": symmle.Model("1/(2*pi)", support="[-pi, pi]", params={}),
}
ranking = symmle.select(angles, candidates, criterion="wf87")
print(ranking)
