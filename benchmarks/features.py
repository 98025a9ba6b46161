"""Time the other methods, the interfaces, first use, intervals and large data.

A `report_*` function returns Markdown blocks, and a `measure_*` function returns table rows.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats

import symmle
from benchmarks.against_peers import CORE_MODELS, LOOP_SAMPLE_COUNT, SHAPES
from benchmarks.peers import PEERS
from benchmarks.timing import (
    compute_geometric_mean,
    format_milliseconds,
    format_number,
    format_table,
    time_call,
    time_process,
)
from symmle import models

FIRST_USE_SCRIPT = """
import sys, time, numpy, symmle
from symmle import Model, catalogue
x, arguments = numpy.load(sys.argv[2]), catalogue.get_entry(sys.argv[1]).arguments
start = time.perf_counter()
model = Model(**arguments)
model.fit(x)
middle = time.perf_counter()
model.fisher
print(middle - start, time.perf_counter() - middle)
"""

UNTUNED_MODELS = {
    "frechet": (stats.invweibull(3, scale=2), {"floc": 0}),
    "hyperbolic_secant": (stats.hypsecant(1, 2), {}),
    "nakagami": (stats.nakagami(2, scale=3), {"floc": 0}),
    "lomax": (stats.lomax(3, scale=2), {"floc": 0}),
    "birnbaum_saunders": (stats.fatiguelife(0.8, scale=5), {"floc": 0}),
}
"""Models outside `PEERS`: a frozen SciPy distribution, and the fixed arguments of its `fit`."""


def time_after_warmup(function, *arguments, **options):
    """Return the minimum seconds of a call, after one untimed call that compiles its kernels."""
    function(*arguments, **options)
    return time_call(lambda: function(*arguments, **options), 0.2)[0]


def report_methods():
    data = {
        label: {name: PEERS[name].draw_sample(shape) for name in CORE_MODELS}
        for label, shape in SHAPES.items()
    }

    def time_method(method):
        return [
            compute_geometric_mean(
                time_after_warmup(getattr(models, name).fit, x, method, axis=-1)
                for name, x in by_model.items()
            )
            for by_model in data.values()
        ]

    mle_times, rows = time_method("mle"), []
    for method in "wf87", "wf87obs", "fourth", "cox_snell", "firth":
        ratios = np.divide(time_method(method), mle_times)
        rows.append([method, *(format_number(ratio) + "x" for ratio in ratios)])
    return [
        "### Other methods, in multiples of the MLE's time (first five models)",
        format_table(["method", *SHAPES], rows),
    ]


def report_untuned_models():
    rows = []
    for name, (frozen, fixed) in UNTUNED_MODELS.items():
        row = [name]
        for shape in SHAPES.values():
            x = frozen.rvs(shape, random_state=1)
            samples = x[:LOOP_SAMPLE_COUNT] if x.ndim > 1 else [x]
            scipy_seconds, _ = time_call(
                lambda f=frozen, k=fixed, rows=samples: [f.dist.fit(r, **k) for r in rows]
            )
            scipy_seconds *= len(x) / LOOP_SAMPLE_COUNT if x.ndim > 1 else 1
            symmle_seconds = time_after_warmup(getattr(models, name).fit, x, axis=-1)
            row.append(format_number(scipy_seconds / symmle_seconds) + "x")
        rows.append(row)
    return [
        "### Five more models: how many times faster than SciPy",
        format_table(["model", *SHAPES], rows),
    ]


def report_numeric_functions():
    cases = [
        ("weibull", {"k": 2, "lam": 3}, stats.weibull_min(2, scale=3)),
        ("gamma", {"a": 2.5, "s": 3}, stats.gamma(2.5, scale=3)),
    ]
    peer_names = {"log_density": "logpdf", "cdf": "cdf", "quantile": "ppf", "score": None}
    rows = []
    for (name, at, peer), size in product(cases, (100, 100_000)):
        levels = np.random.default_rng(0).random(size)
        row = [f"{name}, {size:,}"]
        for function, peer_name in peer_names.items():
            values = levels if function == "quantile" else peer.ppf(levels)
            evaluate = getattr(getattr(models, name), f"evaluate_{function}")
            cell = format_milliseconds(time_after_warmup(evaluate, values, at))
            if peer_name:
                cell += (
                    f" ({format_milliseconds(time_after_warmup(getattr(peer, peer_name), values))})"
                )
            row.append(cell)
        rows.append(row)
    header = ["model, values", *(f"`evaluate_{function}`" for function in peer_names)]
    return ["### Numeric functions: milliseconds (SciPy's in brackets)", format_table(header, rows)]


def report_interfaces(directory):
    models.weibull.export(directory / "exported.py")
    specification = importlib.util.spec_from_file_location("exported", directory / "exported.py")
    specification.loader.exec_module(exported := importlib.util.module_from_spec(specification))
    functions = {
        "`model.fit`": models.weibull.fit,
        "`model.estimator()`": models.weibull.estimator(),
        "`symmle.estimators`": symmle.estimators.weibull.mle,
        "an exported module": exported.mle,
    }
    data = [PEERS["weibull"].draw_sample(shape) for shape in SHAPES.values()]
    rows = [
        [label, *(format_milliseconds(time_after_warmup(f, x, axis=-1)) for x in data)]
        for label, f in functions.items()
    ]
    rows.append(["`symmle fit`, with start-up and reading"])
    for x in data:
        columns = np.c_[x.ravel(), np.repeat(np.arange(len(x)), x.shape[-1])] if x.ndim > 1 else x
        np.savetxt(
            directory / "x.csv",
            columns,
            "%.10g",
            ",",
            header="x,g" if x.ndim > 1 else "x",
            comments="",
        )
        command = ["-m", "symmle", "fit", "weibull", str(directory / "x.csv"), "--json"]
        rows[-1].append(
            format_milliseconds(time_process(*command, *["--by", "g"] * (x.ndim > 1), repeats=2))
        )
    return [
        "### A Weibull fit through each interface, in milliseconds",
        format_table(["interface", *SHAPES], rows),
    ]


def measure_first_use(directory):
    times = []
    for name, peer in PEERS.items():
        np.save(directory / "x.npy", peer.draw_sample(100))
        command = [sys.executable, "-c", FIRST_USE_SCRIPT, name, str(directory / "x.npy")]
        times.append([float(word) for word in subprocess.check_output(command).split()])
    rows = [
        [
            label,
            f"median {format_number(np.median(seconds))} s, worst {format_number(max(seconds))} s",
        ]
        for label, seconds in zip(
            ("a new formula to its first MLE", "and on to its Fisher information"),
            np.transpose(times),
            strict=True,
        )
    ]
    baseline_seconds = time_process("-c", "import numpy, scipy.special", repeats=9)
    rows.append(
        [
            "importing `symmle.Model`, once a process",
            f"{format_number(time_process('-c', 'from symmle import Model'))} s",
        ]
    )
    cached = "from symmle.estimators import weibull; weibull.mle([1, 2, 4])"
    exported = f"import sys; sys.path.insert(0, {str(directory)!r}); import exported"
    for label, code in {
        "importing and calling `symmle.estimators.weibull`": cached,
        "importing an exported module": exported,
    }.items():
        ratio = time_process("-c", code, repeats=9) / baseline_seconds
        rows.append([label, f"{format_number(ratio)}x NumPy and `scipy.special`"])
    return rows


def measure_grouped_fits():
    rng, rows = np.random.default_rng(0), []
    labels = rng.integers(0, 10_000, 500_000)
    for order, by in ("sorted", np.sort(labels)), ("shuffled", labels):
        ratios = []
        for name in CORE_MODELS:
            x, fit = PEERS[name].draw_sample((10_000, 50)), getattr(models, name).fit
            ratios.append(
                time_after_warmup(fit, x.ravel(), by=by) / time_after_warmup(fit, x, axis=1)
            )
        rows.append(
            [
                f"10,000 ragged groups, {order} (first five models)",
                f"{format_number(compute_geometric_mean(ratios))}x the time of `axis=`",
            ]
        )
    return rows


def measure_other_features():
    rows = []
    x = PEERS["weibull"].draw_sample(10_000)
    x, censored = np.minimum(x, 40), x > 40
    scipy_seconds = time_after_warmup(
        stats.weibull_min.fit, stats.CensoredData.right_censored(x, censored), floc=0
    )
    symmle_seconds = time_after_warmup(models.weibull.fit, x, censored=censored)
    rows.append(
        [
            "a censored Weibull fit, 10,000 values",
            f"{format_milliseconds(symmle_seconds)} ms;"
            f" SciPy {format_milliseconds(scipy_seconds)} ms",
        ]
    )

    x = stats.halflogistic.rvs(size=(10_000, 50), random_state=0)
    samples = x[:LOOP_SAMPLE_COUNT]
    scipy_seconds = time_after_warmup(lambda: [stats.weibull_min.fit(s, floc=0) for s in samples])
    scipy_seconds *= len(x) / LOOP_SAMPLE_COUNT
    for method in "mekld", "mmld":
        for name in "exponential", "half_logistic":
            symmle_seconds, _ = time_call(
                lambda n=name, m=method: getattr(models, n).fit(x, m, axis=1)
            )
            rows.append(
                [
                    f"`{method}`, {name}, 10,000 samples of 50",
                    f"{format_number(symmle_seconds)} s;"
                    f" SciPy's Weibull MLE {format_number(scipy_seconds)} s",
                ]
            )

    x = PEERS["weibull"].draw_sample(100)
    fit = models.weibull.fit(x)
    batch_fit = models.gumbel.fit(PEERS["gumbel"].draw_sample((10_000, 50)), axis=1)
    methods = ["mekld", "wf87", "wf87obs", "fourth", "mmld"]
    jobs = {
        "profile intervals, Weibull, 100 values": fit.conf_int,
        "bootstrap intervals, the same": lambda: fit.conf_int(method="bootstrap", rng=0),
        "profile intervals of a return level, 10,000 samples": batch_fit.transform(
            models.gumbel.quantile(0.99)
        ).conf_int,
        "`select` in the whole catalogue, 100 values, once derived": lambda: symmle.select(x),
        "`compare`: 10,000 simulated Weibull samples, two methods": lambda: symmle.compare(
            models.weibull, ["mle", "wf87"], [20], at={"k": 2, "lam": 1}, rng=0
        ),
        "the LaTeX derivation of the Weibull MLE and WF87, once derived": lambda: (
            models.weibull.derivation(["mle", "wf87"]).latex()
        ),
    }
    rows += [
        [label, f"{format_milliseconds(time_after_warmup(job))} ms"] for label, job in jobs.items()
    ]
    study = f"import symmle; symmle.compare(symmle.models.bernoulli, {methods}, range(1, 31))"
    rows.append(
        [
            "the binomial study, five methods, N = 1..30, in a new process",
            f"{format_number(time_process('-c', study, repeats=1))} s",
        ]
    )
    return rows


def report_scaling(directory):
    def format_peak_memory(x, **options):
        tracemalloc.start()
        models.weibull.fit(x, **options)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{format_number(peak_bytes / 1e6)} MB ({peak_bytes / x.nbytes:.1%})"

    x = np.memmap(directory / "large", float, "w+", shape=10**8)
    for chunk, seed in zip(x.reshape(100, -1), range(100), strict=True):
        chunk[:] = np.random.default_rng(seed).weibull(1.7, len(chunk))
    rows = [
        [
            f"{n:,} values",
            format_milliseconds(time_after_warmup(models.weibull.fit, x[:n])),
            format_peak_memory(x[:n]),
        ]
        for n in (10**6, 10**7, 10**8)
    ]
    batch = x[: 50 * 10**6].reshape(-1, 50)
    rows.append(
        [
            "1,000,000 samples of 50",
            format_milliseconds(time_call(lambda: models.weibull.fit(batch, axis=1))[0]),
            format_peak_memory(batch, axis=1),
        ]
    )
    return [
        "### Scale: a memory-mapped Weibull sample",
        format_table(
            ["data", "milliseconds", "peak memory beyond the data, results included"], rows
        ),
    ]


def build_report():
    """Run every measurement with an empty kernel cache, and return the Markdown blocks."""
    with tempfile.TemporaryDirectory() as path:
        directory = Path(path)
        os.environ["SYMMLE_CACHE_DIR"] = path
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has bytecode.
        blocks = [
            *report_untuned_models(),
            *report_methods(),
            *report_numeric_functions(),
            *report_interfaces(directory),
        ]
        rows = [*measure_first_use(directory), *measure_grouped_fits(), *measure_other_features()]
        blocks += ["### Other work", format_table(["work", "time"], rows)]
        return blocks + report_scaling(directory)
