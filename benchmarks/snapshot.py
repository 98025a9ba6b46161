"""Record the catalogue's fits by every method, and compare a later version's fits with them.

A refactoring should leave each number bit-identical. This is no test of correctness, since the
expected values are symmle's own.

    python benchmarks/snapshot.py record FILE [model]...
    python benchmarks/snapshot.py compare FILE [model or scenario]...
"""

import json
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import symmle

METHODS = "mle", "wf87", "wf87obs", "fourth", "mekld", "mmld", "cox_snell", "firth"
SAMPLE_SIZE = 40
MODEL_NAMES = [name for name in dir(symmle.models) if name != "categorical"]


def draw_inputs(model):
    """Return a seeded sample at a generic parameter point, and the known values."""
    point = {symbol.name: float(v) for symbol, v in model.declaration.region.points[0].items()}
    variables = [symbol.name for symbol in model.declaration.variables]
    data = model.sample(SAMPLE_SIZE, {k: point[k] for k in point if k not in variables}, rng=0)
    known = {symbol.name: point[symbol.name] for symbol in model.declaration.known}
    is_joint = isinstance(data, dict)
    return {
        "data": {k: data[k].tolist() for k in data} if is_joint else data.tolist(),
        "known": known,
    }


def list_scenarios(data):
    """Return scenario name -> the arguments of `Model.fit`."""
    scenarios = {method: {"data": data, "method": method} for method in METHODS}
    scenarios["profile"] = {"data": data}
    if isinstance(data, dict):
        return scenarios
    x, index = np.array(data, float), np.arange(SAMPLE_SIZE)
    ordered = np.sort(x)
    return scenarios | {
        "batch": {"data": x.reshape(4, -1), "axis": 1},
        "weights": {"data": x, "weights": 1 + index / 7, "weight_type": "sampling"},
        "censored": {"data": x, "censored": (index % 4 == 0) & (x < x.max())},
        "interval": {"data": x, "upper": np.where(index % 4 == 0, x.max(), x)},
        "entry": {"data": x[x > ordered[3]], "entry": ordered[3]},
    }


def run_scenario(model, scenario, arguments, known):
    """Return the fit's status or error type, and its numbers."""
    try:
        fit = model.fit(**arguments, known=known)
        numbers = [*fit.params.values(), fit.cov, fit.loglik, fit.message_length or 0.0]
        if scenario == "profile":
            numbers = [*fit.conf_int().values()]
    except (symmle.ModelError, symmle.DataError, symmle.FitError) as error:
        return [type(error).__name__, []]
    return [str(fit.status), [float(v) for array in numbers for v in np.ravel(array)]]


def record_snapshot(path, *model_names):
    snapshot = {}
    for name in model_names or MODEL_NAMES:
        model = getattr(symmle.models, name)
        inputs = draw_inputs(model)
        results = {
            scenario: run_scenario(model, scenario, arguments, inputs["known"])
            for scenario, arguments in list_scenarios(inputs["data"]).items()
        }
        snapshot[name] = inputs | {"results": results}
        Path(path).write_text(json.dumps(snapshot), "utf-8")


def compare_snapshot(path, *filters):
    snapshot, counts = json.loads(Path(path).read_text("utf-8")), Counter()
    scenario_names = set(filters) - set(snapshot)
    for name in [name for name in filters if name in snapshot] or snapshot:
        model, entry = getattr(symmle.models, name), snapshot[name]
        for scenario, arguments in list_scenarios(entry["data"]).items():
            if scenario_names and scenario not in scenario_names:
                continue
            status, actual = run_scenario(model, scenario, arguments, entry["known"])
            expected_status, expected = entry["results"][scenario]
            if status != expected_status:
                counts["other status"] += 1
                print(f"{name} {scenario}: {status}, expected {expected_status}", flush=True)
            elif np.array_equal(actual, expected, equal_nan=True):
                counts["bit-identical" if actual else "same error"] += 1
            elif np.allclose(actual, expected, rtol=1e-9, atol=1e-12, equal_nan=True):
                counts["within 1e-9"] += 1
            else:
                counts["other numbers"] += 1
                print(f"{name} {scenario}: {actual}, expected {expected}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"record": record_snapshot, "compare": compare_snapshot}[sys.argv[1]](*sys.argv[2:])
