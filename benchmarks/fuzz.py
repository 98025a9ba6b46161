"""Fuzz the parser and the first fit: only ModelError, DataError and FitError may be raised.

    python -m benchmarks.fuzz --start 0 --count 200 [--generators tokens grammar density]

Each case runs in a forked process, with limits on CPU time and memory. Each other exception, and
each exceeded limit, is printed with the call that reproduces it.
"""

import argparse
import multiprocessing
import os
import random
import re
import resource
import signal
import sys
import traceback
from collections import Counter
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from symmle import DataError, FitError, Model, ModelError
from symmle.declaration.parsing.aliases import ALIASES
from symmle.declaration.parsing.vocabulary import FUNCTIONS

POSITIVE, REAL, UNIT, COUNTS = "(0, oo)", "(-oo, oo)", "(0, 1)", "{0..oo}"
FUNCTION_NAMES = sorted({*FUNCTIONS, *(name for name in ALIASES if "." not in name)})
COMMON_FUNCTIONS = "exp exp exp log log sqrt abs gamma erf tanh atan cos floor expm1 log1p"
CONSTANTS = "0 1 1 2 2 3 0.5 1.5 0.1 7 100 1e-3 1e6 1e15 1e-15 1e300 1e-400 pi e oo 0.123456789"
SCALES = "2 0.5 60 1000 1e-3 86400 365.25 1e6 1e-9 10^15 1e-15 6.02e23 1e100 0.123456789"
TOKENS = (
    "x x a b 0 1 2 0.5 1e9 oo pi True ( ( ) ) ) , , + - * / ^ ! | < <= > == = != and or not ~ & "
    "[ ] { } .. ... . √ ² λ np. np.pi mean= log= 'x' % \\"
)
DOMAINS = [POSITIVE, POSITIVE, POSITIVE, REAL, REAL, UNIT, "[0, 1]", "[0, oo)", "{1..oo}"]


class Case(NamedTuple):
    constructor: str
    """`__new__`, or the name of a class method of `Model`."""
    formula: str
    arguments: dict[str, Any]
    data: list[float]
    fit_arguments: dict[str, Any]

    def __str__(self) -> str:
        constructor = "Model" if self.constructor == "__new__" else f"Model.{self.constructor}"
        call = f"{constructor}({self.formula!r}, **{self.arguments})"
        return f"{call}.fit({self.data}, **{self.fit_arguments})"


class Outcome(NamedTuple):
    status: str
    """`fitted`, the name of a documented error, or `escaped` for any other exception or limit."""
    detail: str = ""


def generate_token_case(rng: random.Random) -> Case:
    """An exponential model in which one string is a random or a mutated token sequence."""

    def generate_token() -> str:
        is_call = rng.random() < 0.15
        return rng.choice(FUNCTION_NAMES) + "(" if is_call else rng.choice(TOKENS.split())

    fields = {
        "formula": "a * exp( - a * x )",
        "support": rng.choice(["( 0 , oo )", "{ 0 .. oo }", "x > 0", "{ 0 , 1 , ... }"]),
        "domain": rng.choice(["( 0 , oo )", "0 < a < 9", "{ 1 .. 9 }", "abs( a - 2 ) < 1"]),
        "prior": "1 / ( 1 + a ^ 2 )",
    }
    name = rng.choice(list(fields))
    tokens = fields[name].split() if rng.random() < 0.7 else [generate_token()] * 2
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(tokens) + 1)
        tokens[index : index + rng.randint(0, 1)] = [generate_token()] * rng.randint(0, 1)
    fields[name] = " ".join(tokens)
    arguments = {"support": fields["support"], "params": {"a": fields["domain"]}}
    return Case("__new__", fields["formula"], arguments | {"prior": fields["prior"]}, [1, 3, 2], {})


def generate_expression(rng: random.Random, names: str, depth: int) -> str:
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(names if names and rng.random() < 0.65 else CONSTANTS.split())
    left, right, third = (generate_expression(rng, names, depth - 1) for _ in range(3))
    comparison = f"{left} {rng.choice(['<', '<=', '>', '==', '!='])} {right}"
    arguments = ", ".join([left, right, third][: rng.choice([1, 1, 2, 2, 3])])
    summand = generate_expression(rng, names + "kk", min(depth - 1, 2))
    limits = f"(k, {rng.choice(['0', '1', left])}, {rng.choice(['oo', '50', right])})"
    return rng.choice(
        [
            *(f"({left} {operator} {right})" for operator in "+-**/^"),
            *(f"{name}({left})" for name in rng.sample(COMMON_FUNCTIONS.split(), 3)),
            f"(-{left})",
            f"{rng.choice(FUNCTION_NAMES)}({arguments})",
            f"{rng.choice(FUNCTION_NAMES)}({arguments})",
            rng.choice(
                [
                    f"({comparison})",
                    f"Piecewise(({third}, {comparison}), ({left}, True))",
                    f"{rng.choice(['Sum', 'Integral'])}({summand}, {limits})",
                ]
            ),
        ]
    )


def generate_domain(rng: random.Random, name: str, other_names: str) -> str:
    lower, upper = (generate_expression(rng, other_names, rng.randint(0, 2)) for _ in range(2))
    margin = generate_expression(rng, name * 2 + other_names, 2)
    return rng.choice(
        [f"({lower}, {upper})", f"[{lower}, oo)", f"{{{lower}..{upper}}}", f"{margin} > {lower}"]
    )


def generate_grammar_case(rng: random.Random) -> Case:
    """A syntactically valid formula, support, domain or prior with arbitrary meaning."""
    formula = rng.choice(["(a + x^2)*exp(-b*x)", "1/(b + (x - a)^2)"])
    arguments: dict[str, Any] = {"support": rng.choice([*DOMAINS, COUNTS]), "normalize": True}
    params = {"a": POSITIVE, "b": POSITIVE}
    constructor, fit_arguments = "__new__", {}
    field = rng.choice(["formula", "formula", "formula", "support", "domain", "prior"])
    if field == "formula":
        formula = generate_expression(rng, "xxab", rng.randint(1, 4))
        formula = rng.choice(["{}", "{}*exp(-a*x)", "exp(-a*x^2)*({})^2"]).format(formula)
        params = {name: rng.choice(DOMAINS) for name in params if name in _list_words(formula)}
        constructor = rng.choice(["__new__", "__new__", "from_cdf", "from_hazard"])
        arguments["normalize"] = rng.random() < 0.7
    elif field == "support":
        arguments["support"] = generate_domain(rng, "x", "ab")
    elif field == "domain":
        params["b"] = generate_domain(rng, "b", "a")
    else:
        arguments |= {"support": POSITIVE, "prior": generate_expression(rng, "ab", 3)}
        formula, fit_arguments = "x^(a - 1)*exp(-b*x)", {"method": "wf87"}
    data = generate_data(rng, arguments["support"])
    return Case(constructor, formula, arguments | {"params": params}, data, fit_arguments)


# Standardised forms in z, with a positive shape parameter k: (constructor, formula, support).
STANDARD_FORMS = [
    *(
        ("__new__", kernel, REAL)
        for kernel in (
            *("exp(-z^2/2)", "exp(-abs(z))", "1/(1 + z^2)", "1/cosh(z)", "exp(-z - exp(-z))"),
            *("exp(-abs(z)^k)", "(1 + z^2/k)^(-(k + 1)/2)", "exp(-z^4)", "dnorm(z)*pnorm(k*z)"),
            *("exp(k*z - exp(z))", "exp(-sqrt(1 + z^2))", "expit(z)^k*expit(-z)"),
        )
    ),
    *(
        ("__new__", kernel, POSITIVE)
        for kernel in (
            *("exp(-z)", "z^(k - 1)*exp(-z)", "exp(-z^k)", "(1 + z)^(-k - 1)", "z*exp(-z^2)"),
            *("exp(-log(z)^2/k)/z", "exp(-z - k/z)", "z^2/expm1(z)", "(k + z)*exp(-z)", "erfc(z)"),
        )
    ),
    *(("__new__", kernel, UNIT) for kernel in ("1", "z^k", "z*(1 - z)^k", "sin(pi*z)", "exp(k*z)")),
    *(("from_cdf", cdf, REAL) for cdf in ("expit(z)", "Phi(z)^k", "exp(-exp(-z))", "pcauchy(z)")),
    *(
        ("from_cdf", cdf, POSITIVE)
        for cdf in (
            *("1 - exp(-z)", "1 - exp(-z^k)", "1/(1 + z^-k)", "exp(-z^-k)", "1 - (1 + z)^-k"),
            *("tanh(z)", "Phi(log(z)/k)", "(-expm1(-z))^k", "gammainc(k, z)", "erf(z)"),
        )
    ),
    *(("from_cdf", cdf, UNIT) for cdf in ("z", "z^k", "1 - (1 - z^2)^k")),
    *(
        ("from_hazard", hazard, POSITIVE)
        for hazard in ("z^k", "k*exp(z)", "k + z", "k/(1 + z)", "k + log1p(z)", "k + (z > 1)")
    ),
]
COUNT_KERNELS = "m^x/x! exp(-x/m) (x+C)^(-1-m) m^x/x!^2 exp(-(x-m)^2/C) binomial(x+C,x)*expit(m)^x"


def generate_density_case(rng: random.Random) -> Case:
    """A model that is valid by construction, so that the first fit is reached."""
    constant = rng.choice(SCALES.split())
    if rng.random() < 0.12:
        formula = rng.choice(COUNT_KERNELS.split()).replace("C", constant)
        support = rng.choice([COUNTS, "{1..oo}", "{0..50}", "{0..10^6}"])
        arguments = {"support": support, "params": {"m": POSITIVE}, "normalize": True}
        return Case("__new__", formula, arguments, generate_data(rng, support), {})
    constructor, template, standard_support = rng.choice(STANDARD_FORMS)
    location = rng.choice(["0", "0", "0", "m", "m", constant, "m*s", "m*t", f"m/{constant}"])
    scale = rng.choice(["s", "s", "s", "1/s", "exp(s)", f"s*{constant}", "sqrt(s)", "s*t"])
    formula = _replace_word(template, "z", f"((x - {location})/({scale}))")
    if rng.random() < 0.25:
        formula = _replace_word(formula, "k", rng.choice(["2", "0.37", "150", "1e-3", "(1/k)"]))
    if constructor != "from_hazard" and standard_support != UNIT and rng.random() < 0.2:
        second = _replace_word(template, "z", f"((x - {location})/{rng.choice(['r', constant])})")
        formula = f"w*({formula}) + (1 - w)*({second})"
    upper = f"{location} + {scale}" if standard_support == UNIT else "oo"
    support = f"{rng.choice('([')}{location}, {upper})" if standard_support != REAL else REAL
    words = _list_words(formula + support)
    domains = {"m": REAL, "s": POSITIVE, "k": POSITIVE, "r": POSITIVE, "w": UNIT}
    arguments = {
        "support": support,
        "params": {name: domain for name, domain in domains.items() if name in words},
        "normalize": constructor == "__new__",
    }
    data = generate_data(rng, standard_support)
    if location != "0":
        shift = float(constant.replace("10^", "1e")) if location == constant else None
        shift = rng.choice([0, 0, 1, -50, 2e3, 4e9]) if shift is None else shift
        data = [value + shift for value in data]
    fit_arguments: dict[str, Any] = {}
    if "t" in words:
        arguments["known"] = {"t": POSITIVE}
        fit_arguments["known"] = {"t": [rng.randint(1, 4) for _ in data]}
    if rng.random() < 0.15:
        fit_arguments["censored"] = [rng.random() < 0.3 for _ in data]
    return Case(constructor, formula, arguments, data, fit_arguments)


def generate_data(rng: random.Random, support: str) -> list[float]:
    size = rng.choice([1, 2, 5, 8, 8, 12, 12])
    if support.startswith("{"):
        return [1 + int(rng.expovariate(0.3)) for _ in range(size)]
    unit = rng.choice([1, 1, 1, 1e-3, 1e3, 1e-9, 1e9, 1e-30, 1e30])
    values = [rng.gauss(0, 1) if support == REAL else rng.betavariate(2, 3) for _ in range(size)]
    return [float(f"{value * unit:.3g}") for value in values]


def _list_words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def _replace_word(text: str, word: str, replacement: str) -> str:
    return re.sub(rf"\b{word}\b", replacement, text)


GENERATORS = {
    "tokens": generate_token_case,
    "grammar": generate_grammar_case,
    "density": generate_density_case,
}


def generate_case(generator: str, seed: int) -> Case:
    return GENERATORS[generator](random.Random(seed))


def run_case(case: Case) -> Outcome:
    """Declare and fit the model. An undocumented exception propagates."""
    constructor = Model if case.constructor == "__new__" else getattr(Model, case.constructor)
    try:
        constructor(case.formula, **case.arguments).fit(case.data, **case.fit_arguments)
    except (ModelError, DataError, FitError) as error:
        return Outcome(type(error).__name__, str(error))
    return Outcome("fitted")


def run_case_with_limits(case: Case, cpu_seconds: int, memory_bytes: int) -> Outcome:
    receiver, sender = multiprocessing.Pipe(duplex=False)
    arguments = (case, cpu_seconds, memory_bytes, sender)
    process = multiprocessing.get_context("fork").Process(target=_run_child, args=arguments)
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return Outcome("escaped", "the process was killed")
    finally:
        process.join()


def _run_child(case: Case, cpu_seconds: int, memory_bytes: int, sender: Connection) -> None:
    def report_timeout(_: int, frame: Any) -> None:
        sender.send(Outcome("escaped", f"timeout {_format_stack(traceback.extract_stack(frame))}"))
        os._exit(0)

    signal.signal(signal.SIGXCPU, report_timeout)
    # The hard limit ends a call into C, which no signal handler interrupts.
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds + 3))
    resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    try:
        sender.send(run_case(case))
    except Exception as error:
        stack = _format_stack(traceback.extract_tb(error.__traceback__))
        sender.send(Outcome("escaped", f"{type(error).__name__}: {str(error)[:100]} {stack}"))


def _format_stack(stack: traceback.StackSummary) -> str:
    frames = [*[frame for frame in stack if "/symmle/" in frame.filename][-9:], stack[-1]]
    return " > ".join(f"{os.path.basename(f.filename)}:{f.lineno}:{f.name}" for f in frames)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generators", nargs="+", choices=GENERATORS, default=list(GENERATORS))
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="cases per generator")
    parser.add_argument("--cpu-seconds", type=int, default=60, help="limit per case")
    parser.add_argument("--memory-gigabytes", type=float, default=2, help="limit per case")
    parser.add_argument("--verbose", action="store_true", help="also print documented errors")
    options = parser.parse_args()
    # The forked processes inherit the modules that a first fit imports.
    run_case(
        Case(
            "__new__",
            "x^a*exp(-x)",
            {"support": POSITIVE, "params": {"a": POSITIVE}, "normalize": True},
            [1, 3],
            {},
        )
    )
    escape_count = 0
    for generator in options.generators:
        counts: Counter[str] = Counter()
        for seed in range(options.start, options.start + options.count):
            case = generate_case(generator, seed)
            memory_bytes = int(options.memory_gigabytes * 2**30)
            outcome = run_case_with_limits(case, options.cpu_seconds, memory_bytes)
            counts[outcome.status] += 1
            if outcome.status == "escaped" or (options.verbose and outcome.detail):
                print(
                    f"{generator} {seed} {outcome.status}: {outcome.detail}\n  {case}", flush=True
                )
        print(generator, dict(counts), flush=True)
        escape_count += counts["escaped"]
    return int(escape_count > 0)


if __name__ == "__main__":
    sys.exit(main())
