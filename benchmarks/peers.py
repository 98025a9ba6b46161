"""The models that are timed, each as symmle, SciPy, JAX, statsmodels and iminuit would fit it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from iminuit import Minuit
from jax.scipy.special import gammaln
from scipy import stats
from statsmodels.base.model import GenericLikelihoodModel

jax.config.update("jax_enable_x64", True)
log, exp, log1p = jnp.log, jnp.exp, jnp.log1p

JAX_STEP_TOLERANCE, JAX_MAX_ITERATIONS = 1e-6, 8


class Peer(NamedTuple):
    """One model in the peers' terms. `theta` is in the order of symmle's catalogue, and `v` stands
    for the unconstrained parameters that JAX optimises."""

    true_params: tuple
    family: object
    to_scipy_args: Callable
    """(*theta) -> the arguments of the SciPy `family`."""
    scipy_fit: Callable | None
    """(x) -> theta, by the family's `fit` method if it has one."""
    logpdf: Callable
    """(v, prepared data) -> the log-likelihood's terms, in JAX."""
    compute_start: Callable
    """(prepared data) -> an initial v, from moments or quartiles."""
    to_params: Callable
    """(v) -> theta."""
    prepare_data: Callable = lambda x: x
    """(x) -> what is computed once per fit: a transform of x, or the sufficient statistics."""

    def draw_sample(self, size):
        return self.family.rvs(*self.to_scipy_args(*self.true_params), size=size, random_state=2027)

    def evaluate_log_density(self, x, theta):
        density = getattr(self.family, "logpmf", None) or self.family.logpdf
        return density(x, *self.to_scipy_args(*theta))


def to_tuple(*values):
    return values


def select_entries(values, *indices):
    return [values[i] for i in indices]


def to_location_and_scale(v):
    """Return v with all but its first entry exponentiated."""
    return jnp.concatenate([v[:1], exp(v[1:])])


def add_location_and_scale(logpdf):
    """Return the log-density with location v[0] and log-scale v[1], given the standardised one."""
    return lambda v, x: logpdf((x - v[0]) * exp(-v[1]), *v[2:]) - v[1]


def build_moment_start(shift, ratio, *shapes):
    """Return a `compute_start` with location mean - shift·std and scale ratio·std."""
    return lambda x: jnp.array([x.mean() - shift * x.std(), log(ratio * x.std()), *shapes])


def build_quartile_start(ratio, *shapes):
    """Return a `compute_start` with location the median and scale ratio·IQR, of 1,000 values."""

    def compute_start(x):
        first, median, third = jnp.quantile(x[:1000], jnp.array([0.25, 0.5, 0.75]))
        return jnp.array([median, log(ratio * (third - first)), *shapes])

    return compute_start


@add_location_and_scale
def compute_logistic_loglik(z):
    return -z - 2 * log1p(exp(-z))


@add_location_and_scale
def compute_student_loglik(z, log_nu):
    nu = exp(log_nu)
    return gammaln((nu + 1) / 2) - gammaln(nu / 2) - log_nu / 2 - (nu + 1) / 2 * log1p(z * z / nu)


@add_location_and_scale
def compute_gev_loglik(z, xi):
    y = log1p(xi * z)
    return -(1 + 1 / xi) * y - exp(-y / xi)


def compute_gamma_loglik(v, means):
    a = exp(v[0])
    return (a - 1) * means[1] - means[0] * exp(-v[1]) - gammaln(a) - a * v[1]


def compute_gamma_start(means):
    a = 0.5 / (log(means[0]) - means[1])
    return log(jnp.array([a, means[0] / a]))


def compute_beta_loglik(v, means):
    a, b = exp(v)
    return (a - 1) * means[0] + (b - 1) * means[1] + gammaln(a + b) - gammaln(a) - gammaln(b)


def compute_negative_binomial_loglik(v, x):
    r, mean = exp(v)
    return gammaln(x + r) - gammaln(r) + r * log(r / (r + mean)) + x * log(mean / (r + mean))


PEERS = {
    "gamma": Peer(
        (2.5, 3.0),
        stats.gamma,
        lambda a, s: (a, 0, s),
        lambda x: select_entries(stats.gamma.fit(x, floc=0), 0, 2),
        compute_gamma_loglik,
        compute_gamma_start,
        exp,
        lambda x: jnp.array([x.mean(), log(x).mean()]),
    ),
    "weibull": Peer(
        (1.7, 30.0),
        stats.weibull_min,
        lambda k, lam: (k, 0, lam),
        lambda x: select_entries(stats.weibull_min.fit(x, floc=0), 0, 2),
        add_location_and_scale(lambda z: z - exp(z)),
        build_moment_start(-0.45, 0.78),
        lambda v: exp(jnp.array([-v[1], v[0]])),
        log,
    ),
    "logistic": Peer(
        (3.0, 2.0),
        stats.logistic,
        to_tuple,
        stats.logistic.fit,
        compute_logistic_loglik,
        build_moment_start(0, 0.55),
        to_location_and_scale,
    ),
    "gumbel": Peer(
        (3.0, 2.0),
        stats.gumbel_r,
        to_tuple,
        stats.gumbel_r.fit,
        add_location_and_scale(lambda z: -z - exp(-z)),
        build_moment_start(0.45, 0.78),
        to_location_and_scale,
    ),
    "log_logistic": Peer(
        (3.0, 2.5),
        stats.fisk,
        lambda a, b: (b, 0, a),
        lambda x: select_entries(stats.fisk.fit(x, floc=0), 2, 0),
        compute_logistic_loglik,
        build_moment_start(0, 0.55),
        lambda v: exp(jnp.array([v[0], -v[1]])),
        log,
    ),
    "normal": Peer(
        (3.0, 2.0),
        stats.norm,
        to_tuple,
        stats.norm.fit,
        lambda v, m: -v[1] - (m[1] + (m[0] - v[0]) ** 2) * exp(-2 * v[1]) / 2,
        lambda m: jnp.array([m[0], log(m[1]) / 2]),
        to_location_and_scale,
        lambda x: jnp.array([x.mean(), x.var()]),
    ),
    "beta": Peer(
        (2.0, 5.0),
        stats.beta,
        to_tuple,
        lambda x: stats.beta.fit(x, floc=0, fscale=1)[:2],
        compute_beta_loglik,
        lambda m: log(0.5 + exp(m) / (2 * (1 - exp(m).sum()))),
        exp,
        lambda x: jnp.array([log(x).mean(), log1p(-x).mean()]),
    ),
    "cauchy": Peer(
        (3.0, 2.0),
        stats.cauchy,
        to_tuple,
        stats.cauchy.fit,
        add_location_and_scale(lambda z: -log1p(z * z)),
        build_quartile_start(0.5),
        to_location_and_scale,
    ),
    "student_t": Peer(
        (3.0, 2.0, 4.0),
        stats.t,
        lambda mu, s, nu: (nu, mu, s),
        lambda x: select_entries(stats.t.fit(x), 1, 2, 0),
        compute_student_loglik,
        build_quartile_start(0.65, 1.0),
        to_location_and_scale,
    ),
    "gev": Peer(
        (3.0, 2.0, 0.15),
        stats.genextreme,
        lambda mu, sigma, xi: (-xi, mu, sigma),
        lambda x: np.multiply(select_entries(stats.genextreme.fit(x), 1, 2, 0), [1, 1, -1]),
        compute_gev_loglik,
        build_moment_start(0.45, 0.65, 0.1),
        lambda v: jnp.array([v[0], exp(v[1]), v[2]]),
    ),
    "poisson": Peer(
        (4.0,),
        stats.poisson,
        to_tuple,
        None,
        lambda v, m: m * v[0] - exp(v[0]),
        lambda m: log(m)[None],
        exp,
        jnp.mean,
    ),
    "negative_binomial": Peer(
        (3.0, 0.3),
        stats.nbinom,
        to_tuple,
        None,
        compute_negative_binomial_loglik,
        lambda x: log(jnp.array([x.mean() ** 2 / abs(x.var() - x.mean()), x.mean()])),
        lambda v: jnp.array([exp(v[0]), 1 / (1 + exp(v[1] - v[0]))]),
    ),
}


def build_jax_estimator(peer, is_batched):
    """Return x -> theta, by undamped Newton steps under `jit`, and `vmap` if `is_batched`."""

    def fit(x):
        data = peer.prepare_data(x)

        def take_newton_step(state):
            v, _, count = state
            gradient = jax.grad(lambda v: jnp.sum(peer.logpdf(v, data)))
            step = jnp.linalg.solve(jax.jacfwd(gradient)(v), gradient(v))
            return v - step, abs(step).max(), count + 1

        state = peer.compute_start(data), jnp.inf, 0
        return peer.to_params(
            jax.lax.while_loop(
                lambda s: (s[1] > JAX_STEP_TOLERANCE) & (s[2] < JAX_MAX_ITERATIONS),
                take_newton_step,
                state,
            )[0]
        )

    compiled = jax.jit(jax.vmap(fit) if is_batched else fit)
    return lambda x: np.asarray(compiled(x))


def build_generic_estimators(peer):
    """Return tool -> (x -> theta), on SciPy's log-density, started 10% from the true parameters."""
    start = 1.1 * np.array(peer.true_params)

    def compute_loglik_terms(x, theta):
        return np.nan_to_num(peer.evaluate_log_density(x, theta), nan=-1e10, neginf=-1e10)

    def fit_with_statsmodels(x):
        model = GenericLikelihoodModel(x, extra_params_names=[f"p{i}" for i in range(len(start))])
        model.loglikeobs = lambda theta: compute_loglik_terms(x, theta)
        return model.fit(start, disp=0, maxiter=2000).params

    def fit_with_iminuit(x):
        minuit = Minuit(lambda theta: -compute_loglik_terms(x, theta).sum(), start)
        minuit.errordef = Minuit.LIKELIHOOD
        return np.array(minuit.migrad().values)

    return {"statsmodels": fit_with_statsmodels, "iminuit": fit_with_iminuit}
