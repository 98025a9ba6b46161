"""Valid densities in the forms in which libraries and papers write them."""

# ruff: noqa: E501

from typing import Any, NamedTuple

REAL, POSITIVE, UNIT, COUNTS = "(-oo, oo)", "(0, oo)", "(0, 1)", "{0..oo}"


class Case(NamedTuple):
    density: str
    support: Any
    values: str
    """`name=value` for realistic parameters, then `|` and known values. A value of the form
    `~1.5` is real, `%0.3` lies in (0, 1), `#4` is a count, and any other is positive."""
    mutation: tuple[str, str]
    """A substitution in `density` that makes its total wrong."""

    @property
    def point(self) -> dict[str, float]:
        pairs = (entry.split("=") for entry in self.values.replace("|", "").split())
        return {name: float(value.lstrip("~%#")) for name, value in pairs}

    @property
    def arguments(self) -> dict[str, Any]:
        domains = {"~": REAL, "%": UNIT, "#": "{1..oo}"}
        params, known = (
            {name: domains.get(value[0], POSITIVE) for name, value in pairs}
            for part in self.values.partition("|")[::2]
            for pairs in [[entry.split("=") for entry in part.split()]]
        )
        variable = tuple(self.support) if isinstance(self.support, dict) else "x"
        return {"variable": variable, "support": self.support, "params": params, "known": known}

    @property
    def mutant(self) -> str:
        assert self.mutation[0] in self.density
        return self.density.replace(*self.mutation)


def write_normal(x, mean, sd):
    return f"exp(-({x} - ({mean}))^2/(2*({sd})^2))/(({sd})*sqrt(2*pi))"


def write_poisson(mean):
    return f"({mean})^x*exp(-({mean}))/x!"


def build_regression(mean, values):
    return Case(write_normal("x", mean, "s"), REAL, values, WITHOUT_TWO)


WITHOUT_TWO = ("sqrt(2*pi)", "sqrt(pi)")
Z = "((x - m)/s)"
ODDS = "(sqrt(2*pi)*a*s*Phi(a*s)*exp((a*s)^2/2))"
PLANE = {"x": REAL, "y": REAL}

# fmt: off
SCIPY = {
    "johnsonsu": Case(f"b/sqrt({Z}^2 + 1)*exp(-(a + b*log({Z} + sqrt({Z}^2 + 1)))^2/2)/sqrt(2*pi)/s", REAL, "m=~3 s=2 a=~-1 b=1.5", ("/sqrt(2*pi)/s", "/sqrt(2*pi)")),
    "johnsonsb": Case("b/(x*(1 - x))*exp(-(a + b*log(x/(1 - x)))^2/2)/sqrt(2*pi)", UNIT, "a=~1 b=2", ("(x*(1 - x))", "x")),
    "alpha": Case("exp(-(a - 1/x)^2/2)/(sqrt(2*pi)*x^2*Phi(a))", POSITIVE, "a=2", ("*Phi(a)", "")),
    "argus": Case("c^3/(sqrt(2*pi)*(Phi(c) - c*exp(-c^2/2)/sqrt(2*pi) - 1/2))*x*sqrt(1 - x^2)*exp(-c^2*(1 - x^2)/2)", UNIT, "c=1.5", ("c^3", "c^2")),
    "bradford": Case("c/(log(1 + c)*(1 + c*x))", "[0, 1]", "c=3", ("log(1 + c)", "log(2 + c)")),
    "exponnorm": Case(f"1/(2*K*s)*exp(1/(2*K^2) - {Z}/K)*erfc(-({Z} - 1/K)/sqrt(2))", REAL, "m=~400 s=50 K=2", ("2*K*s", "K*s")),
    "exponpow": Case("b*x^(b - 1)*exp(1 + x^b - exp(x^b))", POSITIVE, "b=2", ("1 + x^b", "x^b")),
    "exponweib": Case("a*c*(1 - exp(-x^c))^(a - 1)*exp(-x^c)*x^(c - 1)", POSITIVE, "a=2 c=1.5", ("a*c*", "a*")),
    "fatiguelife": Case("(x + 1)/(2*c*sqrt(2*pi*x^3))*exp(-(x - 1)^2/(2*x*c^2))", POSITIVE, "c=0.5", ("x^3", "x")),
    "foldcauchy": Case("1/(pi*(1 + (x - c)^2)) + 1/(pi*(1 + (x + c)^2))", POSITIVE, "c=4", (" + 1/(pi*(1 + (x + c)^2))", "")),
    "foldnorm": Case("sqrt(2/pi)*cosh(c*x)*exp(-(x^2 + c^2)/2)", POSITIVE, "c=2", ("2/pi", "1/pi")),
    "genexpon": Case("(a + b*(1 - exp(-c*x)))*exp(-a*x - b*x + b/c*(1 - exp(-c*x)))", POSITIVE, "a=1 b=3 c=2", ("b/c", "b")),
    "genhalflogistic": Case("2*(1 - c*x)^(1/c - 1)/(1 + (1 - c*x)^(1/c))^2", "(0, 1/c)", "c=0.4", ("2*", "")),
    "genhyperbolic": Case("(a^2 - (r*a)^2)^(p/2)/(sqrt(2*pi)*a^(p - 1/2)*besselk(p, sqrt(a^2 - (r*a)^2)))*exp(r*a*x)*besselk(p - 1/2, a*sqrt(1 + x^2))/sqrt(1 + x^2)^(1/2 - p)", REAL, "p=~0.7 a=2 r=%0.3", WITHOUT_TWO),
    "geninvgauss": Case("x^(p - 1)*exp(-b*(x + 1/x)/2)/(2*besselk(p, b))", POSITIVE, "p=~2 b=1.5", ("2*besselk", "besselk")),
    "genlogistic": Case("c*exp(-x)/(1 + exp(-x))^(c + 1)", REAL, "c=2", ("c + 1", "c + 2")),
    "gennorm": Case(f"b/(2*s*gamma(1/b))*exp(-abs{Z}^b)", REAL, "m=~1 s=2 b=3", ("gamma(1/b)", "gamma(b)")),
    "kappa3": Case("a*(a + x^a)^(-(a + 1)/a)", POSITIVE, "a=2", ("a*(", "(")),
    "loggamma": Case("exp(c*x - exp(x))/gamma(c)", REAL, "c=3", ("gamma(c)", "gamma(c + 1)")),
    "mielke": Case("k*x^(k - 1)/(1 + x^s)^(1 + k/s)", POSITIVE, "k=3 s=4", ("k*x", "s*x")),
    "ncx2": Case("exp(-(l + x)/2)/2*(x/l)^((k - 2)/4)*besseli((k - 2)/2, sqrt(l*x))", POSITIVE, "k=4 l=20", (")/2)/2", ")/2)")),
    "norminvgauss": Case("a*besselk(1, a*sqrt(1 + x^2))/(pi*sqrt(1 + x^2))*exp(a*sqrt(1 - r^2) + a*r*x)", REAL, "a=2 r=%0.4", ("pi*", "")),
    "powerlognorm": Case("c/(x*s)*exp(-(log(x)/s)^2/2)/sqrt(2*pi)*Phi(-log(x)/s)^(c - 1)", POSITIVE, "c=2 s=0.5", ("(x*s)", "s")),
    "powernorm": Case("c*exp(-x^2/2)/sqrt(2*pi)*(1 - Phi(x))^(c - 1)", REAL, "c=3", ("c*exp", "exp")),
    "rice": Case("x*exp(-(x^2 + b^2)/2)*besseli(0, x*b)", POSITIVE, "b=30", ("x*exp", "exp")),
    "truncnorm": Case(f"{write_normal('x', 'm', 's')}/(Phi((100 - m)/s) - Phi(-m/s))", "[0, 100]", "m=~90 s=20", ("Phi((100 - m)/s)", "1")),
    "truncweibull": Case("c/s*(x/s)^(c - 1)*exp(-(x/s)^c)/(1 - exp(-(5000/s)^c))", "(0, 5000]", "c=2 s=4000", ("(5000/s)", "(6000/s)")),
    "truncexpon": Case("exp(-x/m)/m/(1 - exp(-365/m))", "[0, 365]", "m=200", ("/(1 - exp(-365/m))", "")),
    "wrapcauchy": Case("(1 - c^2)/(2*pi*(1 + c^2 - 2*c*cos(x)))", "[0, 2*pi]", "c=%0.6", ("(1 - c^2)", "(1 - c)")),
    "sinh_arcsinh": Case(f"d*cosh(d*asinh{Z} - k)/(s*sqrt(2*pi*(1 + {Z}^2)))*exp(-sinh(d*asinh{Z} - k)^2/2)", REAL, "m=~0 s=1 d=0.8 k=~0.5", ("d*cosh", "cosh")),
    "boltzmann": Case("(1 - exp(-l))*exp(-l*x)/(1 - exp(-l*200))", "{0..199}", "l=0.005", ("/(1 - exp(-l*200))", "")),
    "betanbinom": Case("binomial(r + x - 1, x)*beta(a + r, b + x)/beta(a, b)", COUNTS, "a=5 b=3 r=4", ("r + x - 1", "r + x")),
    "dlaplace": Case("tanh(a/2)*exp(-a*abs(x))", "{-oo..oo}", "a=0.5", ("a/2", "a")),
    "discrete_weibull": Case("q^(x^b) - q^((x + 1)^b)", COUNTS, "q=%0.9 b=1.3", ("x + 1", "x + 2")),
    "discrete_normal": Case("Phi((x + 1/2 - m)/s) - Phi((x - 1/2 - m)/s)", "{-oo..oo}", "m=~170 s=7", ("x - 1/2", "x")),
}

REGRESSIONS = {
    "saturation": build_regression("a*(1 - exp(-b*t))", "a=~100 b=~0.3 s=2 | t=~4"),
    "logistic_growth": build_regression("a/(1 + exp(-(t - 1950 - c)/b))", "a=3e8 b=30 c=~10 s=1e6 | t=~1990"),
    "gompertz_growth": build_regression("a*exp(-b*exp(-c*t))", "a=~700 b=~5 c=~0.4 s=20 | t=~7"),
    "arrhenius": build_regression("A*exp(-1000*G/(8.314*T))", "A=1e9 G=~50 s=0.1 | T=300"),
    "meyer": build_regression("a*exp(b/(t + c))", "a=~0.0056 b=~6181 c=~345 s=2.6 | t=~80"),
    "hill": build_regression("b + (a - b)/(1 + 10^((c - log(z))*h))", "a=~100 b=~0 c=~-16 h=~1 s=3 | z=1e-7"),
    "power_law": Case(write_normal("x", "a*z^b", "s*z^c"), REAL, "a=~2 b=~0.75 c=~0.5 s=1 | z=5e4", WITHOUT_TWO),
    "log_variance": Case(write_normal("x", "a + b*z", "exp(c + d*z)"), REAL, "a=~1 b=~1e-4 c=~0 d=~1e-5 | z=~5e4", WITHOUT_TWO),
    "poisson_rate": Case(write_poisson("t*exp(a + b*(z - 2000))"), COUNTS, "a=~-7 b=~0.02 | t=1e6 z=~2015", ("/x!", "/(x + 1)!")),
    "negative_binomial": Case("gamma(x + 1/k)/(gamma(1/k)*x!)*(1/(1 + k*exp(a + b*z)))^(1/k)*(k*exp(a + b*z)/(1 + k*exp(a + b*z)))^x", COUNTS, "a=~1 b=~0.05 k=0.4 | z=~40", ("gamma(1/k)", "gamma(k)")),
    "cloglog": Case("binomial(N, x)*(1 - exp(-exp(a + b*z)))^x*exp(-exp(a + b*z))^(N - x)", "{0..N}", "a=~-39 b=~22 | z=~1.8 N=#60", ("binomial(N, x)*", "")),
    "probit": Case("Phi(a + b*z)^x*(1 - Phi(a + b*z))^(1 - x)", "{0, 1}", "a=~-1 b=~0.02 | z=~40", ("(1 - Phi(a", "(1 - Phi(-a")),
    "beta_regression": Case("gamma(f)/(gamma(f/(1 + exp(-a - b*z)))*gamma(f*(1 - 1/(1 + exp(-a - b*z)))))*x^(f/(1 + exp(-a - b*z)) - 1)*(1 - x)^(f*(1 - 1/(1 + exp(-a - b*z))) - 1)", UNIT, "a=~-1 b=~0.01 f=30 | z=~50", ("gamma(f)/", "1/")),
    "weibull_aft": Case("k*x^(k - 1)*exp(-k*(a + b*11605/T))*exp(-(x*exp(-a - b*11605/T))^k)", POSITIVE, "a=~-13 b=~0.6 k=2 | T=350", ("k*x", "x")),
    "truncated_regression": Case(f"{write_normal('x', 'a + b*z', 's')}/(1 - Phi(-(a + b*z)/s))", POSITIVE, "a=~1 b=~0.5 s=2 | z=~2", ("/(1 - Phi(-(a + b*z)/s))", "")),
}

COMPOSITES = {
    "lognormal_pareto": Case(f"Piecewise(({ODDS}/(1 + {ODDS})*exp(-(log(x/t) + a*s^2)^2/(2*s^2))/(x*s*sqrt(2*pi)*Phi(a*s)), x <= t), (a*t^a/x^(a + 1)/(1 + {ODDS}), True))", POSITIVE, "a=1.5 s=0.6 t=1.5", ("sqrt(2*pi)*Phi(a*s))", "sqrt(2*pi))")),
    "exponential_pareto": Case("Piecewise((w*exp(-x/m)/m/(1 - exp(-10000/m)), x <= 10000), ((1 - w)*a*10000^a/x^(a + 1), True))", POSITIVE, "w=%0.9 m=6000 a=2", ("/(1 - exp(-10000/m))", "")),
    "gamma_gpd": Case("Piecewise((x^(a - 1)*exp(-x/b)/(gamma(a)*b^a), x < u), ((1 - lowergamma(a, u/b)/gamma(a))/s*(1 + k*(x - u)/s)^(-1/k - 1), True))", POSITIVE, "a=2 b=3 s=4 k=0.3 | u=10", ("(1 - lowergamma(a, u/b)/gamma(a))", "1")),
    "two_piece_normal": Case("sqrt(2/pi)/(s + t)*Piecewise((exp(-(x - m)^2/(2*s^2)), x < m), (exp(-(x - m)^2/(2*t^2)), True))", REAL, "m=~1 s=1 t=3", ("(s + t)", "sqrt(4*s*t)")),
    "crystal_ball": Case("Piecewise((exp(-x^2/2), x > -b), (((k + 1)/b)^(k + 1)*exp(-b^2/2)*((k + 1)/b - b - x)^(-k - 1), True))/((k + 1)/b/k*exp(-b^2/2) + sqrt(pi/2)*(1 + erf(b/sqrt(2))))", REAL, "b=1 k=3", ("pi/2", "pi")),
    "hurdle_poisson": Case("Piecewise((exp(-exp(g + h*z)), x == 0), ((1 - exp(-exp(g + h*z)))*exp(x*(a + b*z) - exp(a + b*z))/x!/(1 - exp(-exp(a + b*z))), True))", COUNTS, "g=~-0.3 h=~0.5 a=~0.8 b=~0.3 | z=~1", ("/(1 - exp(-exp(a + b*z)))", "")),
    "hurdle_negative_binomial": Case("Piecewise((1/(1 + exp(g*z)), x == 0), ((1 - 1/(1 + exp(g*z)))*gamma(x + r)/(gamma(r)*x!)*(r/(r + exp(b*z)))^r*(exp(b*z)/(r + exp(b*z)))^x/(1 - (r/(r + exp(b*z)))^r), True))", COUNTS, "g=~0.01 b=~0.03 r=2 | z=~50", ("/(1 - (r/(r + exp(b*z)))^r)", "")),
    "zero_inflated_binomial": Case("w*(x == 0) + (1 - w)*binomial(40, x)*p^x*(1 - p)^(40 - x)", "{0..40}", "w=%0.2 p=%0.3", ("(1 - w)*", "")),
    "normal_mixture": Case(f"w*{write_normal('x', 'a', 's')} + (1 - w)*{write_normal('x', 'b', 't')}", REAL, "w=%0.3 a=~55 b=~80 s=6 t=5", ("(1 - w)*", "")),
    "narrow_line": Case(f"w*{write_normal('x', '6562.8 + a', 's/1000')} + (1 - w)/(pi*t*(1 + (x/t)^2))", REAL, "w=%0.1 a=~0.3 s=2 t=5000", WITHOUT_TWO),
    "narrow_lognormal_mixture": Case(f"w*{write_normal('log(x)', 'a + 20', 's/1000')}/x + (1 - w)*t/(t + x)^2", POSITIVE, "w=%0.4 a=~0.3 s=2 t=1e8", ("))/x +", ")) +")),
    "erlang_mixture": Case("w*x^(k + 9999)*exp(-x)/gamma(k + 10000) + (1 - w)*t/(t + x)^2", POSITIVE, "w=%0.4 k=50 t=1e4", ("k + 9999", "k + 10000")),
    "distant_component": Case("w*exp(-x/s)/s + (1 - w)*exp(-x/exp(200*a))/exp(200*a)", POSITIVE, "w=%0.4 s=2 a=0.02", ("/s)/s", "/s)")),
    "regression_mixture": Case(f"w*{write_normal('x', 'a*exp(b*z)', 's')} + (1 - w)*{write_normal('x', 'c', '100*s')}", REAL, "w=%0.9 a=~3 b=~0.1 c=~0 s=1 | z=~20", WITHOUT_TWO),
    "shape_branch": Case("Piecewise((exp(-x/s)/s, k == 0), ((1 + k^2*x/s)^(-1/k^2 - 1)/s, True))", POSITIVE, "s=2 | k=~0", ("exp(-x/s)/s", "exp(-x/s)")),
}

JOINT = {
    "errors_in_variables": Case(f"{write_normal('x', 'm', 't')}*{write_normal('y', 'a + b*x', 's')}", PLANE, "m=~10 t=2 a=~1 b=~0.5 s=1", WITHOUT_TWO),
    "distant_clusters": Case(f"w*exp(-(x^2 + y^2)/2)/(2*pi) + (1 - w)*{write_normal('x', '1000 + m', '1')}*{write_normal('y', '1000', '1')}", PLANE, "w=%0.5 m=~0", ("/(2*pi) +", "/(pi/10) +")),
    "dirichlet": Case("gamma(a + b + c)/(gamma(a)*gamma(b)*gamma(c))*x^(a - 1)*y^(b - 1)*(1 - x - y)^(c - 1)", {"x": UNIT, "y": "(0, 1 - x)"}, "a=2 b=3 c=4", ("*gamma(c)", "")),
    "trinomial": Case("binomial(100, x)*p^x*(1 - p)^(100 - x)*binomial(100 - x, y)*q^y*(1 - q)^(100 - x - y)", {"x": "{0..100}", "y": "{0..100 - x}"}, "p=%0.3 q=%0.6", ("binomial(100 - x, y)*", "")),
    "clayton_copula": Case("(1 + t)*(x*y)^(-1 - t)*(x^(-t) + y^(-t) - 1)^(-2 - 1/t)", {"x": UNIT, "y": UNIT}, "t=1", ("(1 + t)*", "")),
    "duration_and_count": Case("exp(-x/m)/m/(1 - exp(-3650/m))*l^y*exp(-l)/y!", {"x": "(0, 3650)", "y": COUNTS}, "m=2000 l=3", ("/(1 - exp(-3650/m))", "")),
    "bounded_pair": Case(f"exp(-x/m)/m/(1 - exp(-3650/m))*{write_normal('y', 'a', 's')}", {"x": "(0, 3650)", "y": REAL}, "m=2000 a=~170 s=7", ("/(1 - exp(-3650/m))", "")),
}

QUADRATURES = {
    "conway_maxwell": Case("l^x/x!^(v + 1/2)/Sum(l^j/j!^(v + 1/2), (j, 0, oo))", COUNTS, "l=3 v=0.7", ("(j, 0, oo)", "(j, 1, oo)")),
    "truncated_series": Case("l^x/x!/Sum(l^j/j!, (j, 0, oo))", COUNTS, "l=95", ("(j, 0, oo)", "(j, 0, 100)")),
    "quartic": Case("exp(-a*x^4 + b*x^2)/Integral(exp(-a*t^4 + b*t^2), (t, -oo, oo))", REAL, "a=1 b=~2", ("(t, -oo", "(t, 0")),
    "scale_mixture": Case("Integral(exp(-x^2/(2*s^2*t^2))/t, (t, 1, 2))/(s*sqrt(2*pi))", REAL, "s=2", ("(s*sqrt", "(sqrt(s)*sqrt")),
    "polylogarithmic": Case("q^x*x^(-s)/polylog(s, q)", "{1..oo}", "q=%0.8 s=1.5", ("polylog(s, q)", "polylog(s + 1, q)")),
    "exponential_integral": Case("expint(1, x/s)/s", POSITIVE, "s=3", ("/s)/s", "/s)")),
    "sibuya": Case("a*rf(1 - a, x - 1)/x!", "{1..oo}", "a=%0.7", ("a*rf", "rf")),
}
# fmt: on

CASES = SCIPY | REGRESSIONS | COMPOSITES | JOINT | QUADRATURES
