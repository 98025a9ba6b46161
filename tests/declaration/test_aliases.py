"""Formulas pasted from NumPy, SciPy, math, SymPy and R have those libraries' values."""

import math

import numpy as np
import pytest
import scipy
import sympy as sp
from scipy import special, stats

from symmle import Model, models
from symmle.declaration.parsing.aliases import ALIASES
from symmle.declaration.parsing.parser import map_by_name, parse_formula
from symmle.declaration.parsing.vocabulary import FUNCTIONS
from symmle.errors import ModelError
from tests.declaration.helpers import COUNTS, POSITIVE, REAL, UNIT, evaluate_expression

SYMBOLS = map_by_name(*sp.symbols("x a b c", real=True))
POINT = {"x": 0.3, "a": 1.7, "b": 2.6, "c": 3.2}
NAMESPACE = {"np": np, "numpy": np, "math": math, "sp": sp, "sympy": sp}
NAMESPACE |= {"special": special, "scipy": scipy, "stats": stats}

# Printed by R 4 at POINT.
R_VALUES = {
    "dnorm(x)": 0.381387815461,
    "dnorm(x, a, b)": 0.132732375478,
    "dnorm(x, sd = b)": 0.152421315052,
    "dnorm(sd = b, x, a, log = TRUE)": -2.01942039243,
    "pnorm(x, a, b)": 0.295129225657,
    "pnorm(x, a, b, FALSE)": 0.704870774343,
    "pnorm(x, mean = a, log.p = TRUE)": -2.51631485299,
    "pnorm(x, lower.tail = FALSE, log.p = TRUE)": -0.962102818169,
    "qnorm(x, a, b)": 0.336558666959,
    "dlnorm(x, a, b)": 0.27411047211,
    "plnorm(x, a, b)": 0.132015844696,
    "dlogis(x, a, b)": 0.0895075865326,
    "plogis(x, a, b)": 0.368545540147,
    "qlogis(x, a, b)": -0.502974437007,
    "dcauchy(x, a, b)": 0.0949089110181,
    "pcauchy(x, a, b)": 0.342773579078,
    "dunif(x, max = b)": 0.384615384615,
    "dunif(x, a, b)": 0,
    "dexp(x, a)": 1.02084248398,
    "dexp(-x, a)": 0,
    "pexp(x, a)": 0.399504421188,
    "dweibull(x, a, b)": 0.140581197534,
    "pweibull(x, a, b)": 0.0251268024449,
    "dgamma(x, a, b)": 1.10229700719,
    "dgamma(x, a, scale = b)": 0.0831817473902,
    "pgamma(x, a, b)": 0.264835035799,
    "pgamma(x, a, scale = b, lower.tail = FALSE)": 0.984673501836,
    "dpois(3, lambda = a)": 0.149587358945,
    "ppois(b, a)": 0.757223207199,
    "dgeom(3, x)": 0.1029,
    "dbinom(3, 7, x)": 0.2268945,
    "dbinom(8, 7, x)": 0,
    "dnbinom(3, a, x)": 0.125390147221,
    "dnbinom(3, size = a, mu = b)": 0.129194679308,
    "dt(x, a)": 0.323305355217,
    "pt(-x, a)": 0.398401459199,
    "dchisq(x, a)": 0.514183898,
    "pchisq(x, a)": 0.196996563163,
    "dbeta(x, a, b)": 1.65857036749,
    "pbeta(x, a, b)": 0.372017459324,
    "besselI(x, a)": 0.0259495617725,
    "besselI(x, a, expon.scaled = TRUE)": 0.0192239081798,
    "besselK(x, nu = a, TRUE)": 14.9808863027,
    "besselJ(x, a)": 0.0255206521101,
    "besselY(x, a)": -7.51958202437,
    "lbeta(a, b)": -1.91941688023,
    "lchoose(a, 3)": -2.82177896643,
    "lfactorial(a)": 0.434820553655,
    "psigamma(a, 2)": -0.604089084103,
    "log(x, base = b)": -1.26002970513,
    "trunc(-b)": -2,
    "pmax(x, a) - pmin(x, a)": 1.4,
    "ifelse(!(x > a) && b < Inf, a, b)": 1.7,
}
ARGUMENT_LISTS = [
    *("x", "-x", "a", "3", "0", "x, a", "a, x", "2, a", "2, -x", "-a, x", "5, 2", "2, 5"),
    *("0, 0", "-2, 3", "a, b, x", "x, a, b", "a, b, 0.1, x", "a, b, c, x"),
]

# Integer division, and SciPy's 0 for arguments between -1 and 0, where the formula continues.
DEVIATIONS = {"np.reciprocal(3)", "special.factorial(-x)", "special.comb(2, -x)"}
DEVIATIONS |= {"special.perm(2, -x)"}


def evaluate_formula(text):
    return evaluate_expression(parse_formula(text, SYMBOLS), **POINT)


def evaluate_in_python(text):
    return eval(text, NAMESPACE | POINT)


@pytest.mark.parametrize(("text", "expected"), R_VALUES.items())
def test_r_call_has_value_printed_by_r(text, expected):
    assert evaluate_formula(text) == pytest.approx(expected, rel=1e-10)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("prefix", ["np", "math", "special", "stats.norm"])
def test_every_accepted_name_has_library_value(prefix):
    library = evaluate_in_python(prefix)
    names = {name.rpartition(".")[2] for name in (*FUNCTIONS, *ALIASES)} & set(dir(library))
    mismatches, compared_names = [], set()
    for name in sorted(names - {"max", "min", "choose"}):
        for arguments in ARGUMENT_LISTS:
            text = f"{prefix}.{name}({arguments})"
            try:
                expected, actual = complex(evaluate_in_python(text)), evaluate_formula(text)
            except (TypeError, ValueError, ArithmeticError):
                continue
            if np.isfinite(expected) and not expected.imag and not math.isnan(actual):
                compared_names.add(name)
                if actual != pytest.approx(expected.real, rel=1e-9, abs=1e-14):
                    mismatches.append(text)
    assert set(mismatches) <= DEVIATIONS
    assert names - compared_names <= {"max", "min", "choose"}


@pytest.mark.parametrize(
    "text",
    [
        "np.pi*numpy.e + math.tau + np.euler_gamma + np.exp(-np.inf)",
        "sp.S.Half*sp.pi + sp.Rational(1, 3) + sympy.S(2)/sp.Integer(7) + sp.exp(-sp.oo)",
        "sp.sinc(x) + sympy.root(a, 3) + sp.acot(b) + sp.E1(x) + sp.Mod(-b, a)",
        "sp.betainc(a, b, 0.1, x)",
        "scipy.special.gammaln(a) + special.comb(5, 2)",
        "np.where((x > 0) & (a < 1) | np.logical_not(b < 1), a, b)",
        "np.where(np.logical_and(x > 0, np.logical_or(a < 1, b < 1)), a, b)",
        "np.clip(b, a_min=x, a_max=a)",
        "stats.norm.cdf(x, loc=a, scale=b)",
        "special.xlogy(np.floor(x), np.floor(x))",
    ],
)
def test_expression_has_python_value(text):
    assert evaluate_formula(text) == pytest.approx(float(evaluate_in_python(text)))


def test_declared_name_does_not_hide_qualified_name():
    e, pi, k0 = sp.symbols("e pi k0")
    parsed = parse_formula("np.e*e + math.pi*pi + special.k0(k0)", map_by_name(e, pi, k0))
    assert parsed == sp.E * e + sp.pi * pi + sp.besselk(0, k0)
    with pytest.raises(ModelError, match=r"k0\*\("):
        parse_formula("k0(1 + e)", map_by_name(e, k0))


def test_single_equals_sign_outside_keyword_arguments_is_comparison():
    assert parse_formula("Piecewise((a, Or(x = 0, x = 1)), (b, True))", SYMBOLS) == parse_formula(
        "ifelse(x == 0 or x == 1, a, b)", SYMBOLS
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sinc(x)", "SymPy but"),
        ("np.max(x, 0)", "np.maximum"),
        ("np.choose(a, x)", "binomial"),
        ("dnorm(x, mu = a)", r"'mu' is unknown or repeated in dnorm\(x, mean=0, sd=1"),
        ("dnorm(x, sd = a, sd = b)", "repeated"),
        ("dgamma(x, a, rate = b, scale = c)", "not both"),
        ("dgamma(x)", "1 arguments"),
        ("dt(x, a, b)", "3 arguments"),
        ("os.system(x)", "prefixes"),
        ("np.nan", "not known"),
        ("np.load(x)", "not known"),
        ("dnorm(x, a, " * 30 + "b" + ")" * 30, "nodes|SymPy calls|nested"),
    ],
)
def test_error_names_cause(text, message):
    with pytest.raises(ModelError, match=message):
        parse_formula(text, SYMBOLS)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *{"Exp": "exp", "sqtr": "sqrt", "gama": "gamma", "np.arctann": "arctan"}.items(),
        *dict.fromkeys(["erfi", "phi", "sum", "qgamma", "rnorm", "norm", "gammaincinv"]).items(),
        *dict.fromkeys(["BesselI", "log1", "factorial2", "cospi", "gammasgn", "fmod"]).items(),
    ],
)
def test_suggestion_only_corrects_typing_errors(name, expected):
    suffix = f"did you mean '{expected}'\\?" if expected else "is not known"
    with pytest.raises(ModelError, match=f"{suffix}$"):
        parse_formula(f"{name}(x)", SYMBOLS)


SIZES, EVENT_COUNTS = np.array([0.31, 0.9, 0.12, 0.66, 0.8, 0.45]), np.array([0, 1, 9, 0, 3, 7, 0])


@pytest.mark.parametrize(
    ("formula", "support", "params", "data", "build_peer"),
    [
        ("dnorm(x, a, sd = b)", REAL, {"a": REAL, "b": POSITIVE}, SIZES, stats.norm),
        ("dbeta(x, a, b)", UNIT, {"a": POSITIVE, "b": POSITIVE}, SIZES, stats.beta),
        (
            "np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))",
            UNIT,
            {"a": POSITIVE, "b": POSITIVE},
            SIZES,
            stats.beta,
        ),
        ("dbinom(x, 9, a)", "{0..9}", {"a": UNIT}, EVENT_COUNTS, lambda a: stats.binom(9, a)),
        *(
            (formula, COUNTS, {"a": POSITIVE, "b": UNIT}, EVENT_COUNTS, stats.nbinom)
            for formula in (
                "special.comb(x + a - 1, x)*pow(b, a)*np.power(1 - b, x)",
                "exp(lchoose(x + a - 1, x) + a*log(b) + x*log1p(-b))",
            )
        ),
    ],
)
def test_pasted_density_is_fitted(formula, support, params, data, build_peer):
    def compute_log_likelihood(values):
        peer = build_peer(*values)
        return (peer.logpmf if data is EVENT_COUNTS else peer.logpdf)(data).sum()

    fit = Model(formula, support=support, params=params).fit(data)
    estimate = np.array(list(fit.params.values()))
    assert fit.loglik == pytest.approx(compute_log_likelihood(estimate))
    for step in np.concatenate([np.eye(len(params)), -np.eye(len(params))]):
        assert compute_log_likelihood(estimate + 1e-4 * step) < fit.loglik


def test_custom_estimator_accepts_numpy_reductions():
    fit = models.normal.fit(SIZES, method={"mu": "np.mean(x)", "sigma": "np.max(x)"})
    assert list(fit.params.values()) == pytest.approx([SIZES.mean(), SIZES.max()])
