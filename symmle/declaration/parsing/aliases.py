"""The functions of NumPy, SciPy, math, SymPy and R, as macros in the formula language."""

from typing import NamedTuple

import sympy as sp

from symmle.declaration.parsing.syntax import Node, NodeKind, parse_syntax_tree
from symmle.errors import ModelError


class Alias(NamedTuple):
    """A library function, defined by a formula in its parameters."""

    parameters: str
    """The library's argument names, in its order, with their defaults."""
    body: str


_LIBRARIES = {
    **dict.fromkeys(("np", "numpy"), "numpy"),
    **dict.fromkeys(("math", "np.math"), "math"),
    **dict.fromkeys(("sp", "sympy"), "sympy"),
    **dict.fromkeys(("special", "scipy.special", "sp.special"), "special"),
    **dict.fromkeys(("norm", "stats.norm", "scipy.stats.norm", "sp.stats.norm"), "norm"),
    **dict.fromkeys(("S", "sp.S", "sympy.S"), "S"),
}
"""The library that each prefix denotes."""

QUALIFIED_CONSTANTS: dict[str, sp.Basic] = {
    "math.tau": 2 * sp.pi,
    "numpy.euler_gamma": sp.EulerGamma,
    "sympy.true": sp.true,
    "sympy.false": sp.false,
    "S.Half": sp.S.Half,
    "S.One": sp.S.One,
    "S.Zero": sp.S.Zero,
    "S.Pi": sp.pi,
    "S.Infinity": sp.oo,
}

# A qualified name takes precedence, for that library, over the unqualified one.
_FUNCTIONS = """
    log(x, base=E): ln(x, base)
    log1p(x): ln(1 + x)
    log2(x): ln(x, 2)
    log10(x): ln(x, 10)
    expm1(x): exp(x) - 1
    exp2(x): 2^x
    exp10(x): 10^x
    logaddexp(x1, x2): ln(exp(x1) + exp(x2))
    pow Pow power float_power(base, exp): base^exp
    root(arg, n): arg^(1/n)
    square(x): x^2
    reciprocal(x): 1/x
    negative(x): -x
    add(x1, x2): x1 + x2
    subtract(x1, x2): x1 - x2
    multiply(x1, x2): x1*x2
    divide true_divide(x1, x2): x1/x2
    hypot(x1, x2): sqrt(x1^2 + x2^2)
    cbrt(x): sign(x)*abs(x)^(1/3)
    sympy.cbrt(x): x^(1/3)
    numpy.sinc special.sinc(x): sympy.sinc(pi*x)
    sympy.sinc(x): ifelse(x == 0, 1, sin(x)/x)
    sympy.S sympy.Float float(x): x
    sympy.Integer trunc(x): sign(x)*floor(abs(x))
    clip(a, a_min, a_max): Min(Max(a, a_min), a_max)
    heaviside(x1, x2): Heaviside(x1, x2)
    where(condition, yes, no): ifelse(condition, yes, no)
    expit(x): 1/(1 + exp(-x))
    logit(x): ln(x/(1 - x))
    log_expit(x): -ln(1 + exp(-x))
    softplus(x): ln(1 + exp(x))
    exprel(x): ifelse(x == 0, 1, (exp(x) - 1)/x)
    xlog1py(x, y): xlogy(x, 1 + y)
    boxcox(x, lmbda): ifelse(lmbda == 0, ln(x), (x^lmbda - 1)/lmbda)
    rgamma(z): 1/gamma(z)
    lfactorial(x): gammaln(x + 1)
    betaln lbeta(a, b): gammaln(a) + gammaln(b) - gammaln(a + b)
    lchoose(n, k): ln(abs(binomial(n, k)))
    perm(N, k): comb(N, k)*k!
    psigamma(x, deriv=0): polygamma(deriv, x)
    gammainc(a, x): lowergamma(a, x)/gamma(a)
    gammaincc(a, x): uppergamma(a, x)/gamma(a)
    betainc(a, b, x): betainc_regularized(a, b, 0, x)
    betaincc(a, b, x): betainc_regularized(a, b, x, 1)
    sympy.betainc(a, b, x1, x2): beta(a, b)*betainc_regularized(a, b, x1, x2)
    exp1 E1(z): expint(1, z)
    expn(n, x): expint(trunc(n), x)
    kn(n, x): besselk(trunc(n), x)
    yn(n, x): bessely(trunc(n), x)
    erfcx(x): exp(x^2)*erfc(x)
    log_ndtr(x): ln(Phi(x))
    ndtri(y): -sqrt(2)*erfcinv(2*y)
    stdtr(df, t): pt(t, df)
    i0(x): besseli(0, x)
    i1(x): besseli(1, x)
    i0e(x): ive(0, x)
    i1e(x): ive(1, x)
    ive(v, z): besseli(v, z)*exp(-abs(z))
    k0(x): besselk(0, x)
    k1(x): besselk(1, x)
    k0e(x): kve(0, x)
    k1e(x): kve(1, x)
    kve(v, z): besselk(v, z)*exp(z)
    j0(x): besselj(0, x)
    j1(x): besselj(1, x)
    y0(x): bessely(0, x)
    y1(x): bessely(1, x)
    besselI(x, nu, expon.scaled=False): ifelse(expon.scaled, ive(nu, x), besseli(nu, x))
    besselK(x, nu, expon.scaled=False): ifelse(expon.scaled, kve(nu, x), besselk(nu, x))
    besselJ(x, nu): besselj(nu, x)
    besselY(x, nu): bessely(nu, x)
    norm.pdf(x, loc=0, scale=1): dnorm(x, loc, scale)
    norm.logpdf(x, loc=0, scale=1): ln(dnorm(x, loc, scale))
    norm.cdf(x, loc=0, scale=1): pnorm(x, loc, scale)
    norm.logcdf(x, loc=0, scale=1): ln(pnorm(x, loc, scale))
    norm.sf(x, loc=0, scale=1): pnorm(loc, x, scale)
    norm.logsf(x, loc=0, scale=1): ln(pnorm(loc, x, scale))
    norm.ppf(q, loc=0, scale=1): qnorm(q, loc, scale)
    qnorm(p, mean=0, sd=1): mean + sd*ndtri(p)
    qlogis(p, location=0, scale=1): location + scale*logit(p)
"""

# R's densities. Each also takes `log`.
_DENSITIES = """
    dnorm(x, mean=0, sd=1): exp(-(x - mean)^2/(2*sd^2))/(sd*sqrt(2*pi))
    dlnorm(x, meanlog=0, sdlog=1): ifelse(x > 0, dnorm(ln(x), meanlog, sdlog)/x, 0)
    dlogis(x, location=0, scale=1): exp((location - x)/scale)*plogis(x, location, scale)^2/scale
    dcauchy(x, location=0, scale=1): 1/(pi*scale*(1 + ((x - location)/scale)^2))
    dunif(x, min=0, max=1): ifelse(min <= x <= max, 1/(max - min), 0)
    dexp(x, rate=1): ifelse(x >= 0, rate*exp(-rate*x), 0)
    dweibull(x, shape, scale=1):
        ifelse(x >= 0, shape/scale*(x/scale)^(shape - 1)*exp(-(x/scale)^shape), 0)
    dgamma(x, shape, rate=1, scale=1/rate):
        ifelse(x >= 0, x^(shape - 1)*exp(-x/scale)/(gamma(shape)*scale^shape), 0)
    dpois(x, lambda): ifelse(x >= 0, lambda^x*exp(-lambda)/x!, 0)
    dgeom(x, prob): ifelse(x >= 0, prob*(1 - prob)^x, 0)
    dbinom(x, size, prob):
        ifelse(0 <= x <= size, binomial(size, x)*prob^x*(1 - prob)^(size - x), 0)
    dnbinom(x, size, prob=size/(size + mu), mu=size/prob - size):
        ifelse(x >= 0, gamma(x + size)/(gamma(size)*x!)*prob^size*(1 - prob)^x, 0)
"""

# R's cdfs. Each also takes `lower.tail` and `log.p`.
_CDFS = """
    pnorm(q, mean=0, sd=1): Phi((q - mean)/sd)
    plnorm(q, meanlog=0, sdlog=1): ifelse(q > 0, pnorm(ln(q), meanlog, sdlog), 0)
    plogis(q, location=0, scale=1): expit((q - location)/scale)
    pcauchy(q, location=0, scale=1): 1/2 + atan((q - location)/scale)/pi
    pexp(q, rate=1): ifelse(q >= 0, 1 - exp(-rate*q), 0)
    pweibull(q, shape, scale=1): ifelse(q >= 0, 1 - exp(-(q/scale)^shape), 0)
    pgamma(q, shape, rate=1, scale=1/rate): ifelse(q >= 0, gammainc(shape, q/scale), 0)
    ppois(q, lambda): ifelse(q >= 0, gammaincc(floor(q) + 1, lambda), 0)
"""

# In R, the next argument of these is `ncp`, which has no definition here: so they take no flags.
_CENTRAL_DISTRIBUTIONS = """
    dt(x, df): (1 + x^2/df)^(-(df + 1)/2)/(sqrt(df)*beta(1/2, df/2))
    pt(q, df): betainc(df/2, df/2, (1 + q/sqrt(q^2 + df))/2)
    dchisq(x, df): dgamma(x, df/2, 1/2)
    pchisq(q, df): pgamma(q, df/2, 1/2)
    dbeta(x, shape1, shape2):
        ifelse(0 <= x <= 1, x^(shape1 - 1)*(1 - x)^(shape2 - 1)/beta(shape1, shape2), 0)
    pbeta(q, shape1, shape2): ifelse(q > 1, 1, ifelse(q >= 0, betainc(shape1, shape2, q), 0))
"""

_EXCLUSIVE_PARAMETERS = (("rate", "scale"), ("prob", "mu"))
"""Alternative parametrisations, of which a call may use only one."""

_AMBIGUOUS_NAMES = {
    "sinc": "it is sin(x)/x in SymPy but sin(pi*x)/(pi*x) in NumPy: write sympy.sinc or np.sinc",
    "numpy.max": "it reduces an array: np.maximum compares two values",
    "numpy.min": "it reduces an array: np.minimum compares two values",
    "numpy.choose": "it indexes an array: the binomial coefficient is binomial(n, k)",
}
"""Functions whose meaning differs between libraries, each with the reason for its rejection."""


def _parse_alias_table(text: str, flags: str = "", template: str = "{0}") -> dict[str, Alias]:
    """Return the aliases in `text`, which has entries `name synonyms(parameters): body`.

    `flags` is appended to each parameter list, and each body is inserted into `template`.
    """
    aliases: dict[str, Alias] = {}
    for line in text.replace(":\n", ":").strip().splitlines():
        signature, body = line.split(":")
        names, parameters = signature.removesuffix(")").split("(", 1)
        aliases |= dict.fromkeys(names.split(), Alias(parameters + flags, template.format(body)))
    return aliases


ALIASES = (
    _parse_alias_table(_FUNCTIONS + _CENTRAL_DISTRIBUTIONS.lstrip("\n"))
    | _parse_alias_table(_DENSITIES, ", log=False", "ifelse(log, ln({0}), {0})")
    | _parse_alias_table(
        _CDFS,
        ", lower.tail=True, log.p=False",
        "ifelse(lower.tail, ifelse(log.p, ln({0}), {0}), ifelse(log.p, ln(1 - ({0})), 1 - ({0})))",
    )
)


def split_prefix(name: str) -> tuple[str, str]:
    """Return the qualified name and the base name: (`numpy.exp`, `exp`) for `np.exp`.

    For a `name` without a prefix, both are `name`.
    """
    prefix, _, base_name = name.rpartition(".")
    if not prefix:
        return name, name
    if prefix not in _LIBRARIES:
        raise ModelError(
            f"cannot read {name!r}: the supported prefixes are np., numpy., math., sp., sympy., "
            "special., scipy.special. and stats.norm."
        )
    return f"{_LIBRARIES[prefix]}.{base_name}", base_name


def check_not_ambiguous(name: str, qualified_name: str) -> None:
    """Raise a ModelError if `name`, which resolves to `qualified_name`, is ambiguous."""
    if qualified_name in _AMBIGUOUS_NAMES:
        raise ModelError(
            f"the function {name!r} cannot be used: {_AMBIGUOUS_NAMES[qualified_name]}"
        )


def bind_arguments(alias: Alias, call: Node) -> tuple[dict[str, Node], dict[str, Node]]:
    """Return the arguments of `call` by parameter name, and the other parameters' defaults.

    As in R, keywords are matched first, and positional arguments fill the remaining parameters.
    """
    parameters = dict(map(_split_keyword, parse_syntax_tree(f"f({alias.parameters})").children))
    usage = f"{call.text}({alias.parameters})"
    arguments, positional = {}, []
    for argument in call.children:
        name, value = _split_keyword(argument)
        if value is None:
            positional.append(argument)
        elif name not in parameters or name in arguments:
            raise ModelError(f"the argument {name!r} is unknown or repeated in {usage}")
        else:
            arguments[name] = value
    unbound_names = [name for name in parameters if name not in arguments]
    defaults = {
        name: default
        for name in unbound_names[len(positional) :]
        if (default := parameters[name]) is not None
    }
    if len(positional) + len(defaults) != len(unbound_names):
        raise ModelError(f"cannot apply {usage} to {len(call.children)} arguments")
    arguments |= dict(zip(unbound_names, positional, strict=False))
    for first, second in _EXCLUSIVE_PARAMETERS:
        if first in arguments and second in arguments:
            raise ModelError(f"{call.text} takes {first!r} or {second!r}, not both")
    return arguments, defaults


def _split_keyword(node: Node) -> tuple[str, Node | None]:
    """Return the name and the value of an argument `name = value`; otherwise its text and None."""
    is_equation = node.kind is NodeKind.OPERATOR and node.text == "="
    if is_equation and node.children[0].kind is NodeKind.NAME:
        return node.children[0].text, node.children[1]
    return node.text, None
