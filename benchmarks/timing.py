"""Timers and Markdown formatting for the benchmarks."""

import subprocess
import sys
import time

import numpy as np

_MIN_CALL_COUNT, _MAX_BUDGET_MULTIPLE = 3, 5
"""A slow function gets this many calls, unless they exceed this multiple of the time budget."""


def time_call(function, budget=0.4):
    """Return the minimum seconds per call of `function`, over about `budget` seconds of calls,
    and the last call's result."""
    times = []
    while (
        not times
        or sum(times) < budget
        or (len(times) < _MIN_CALL_COUNT and sum(times) < _MAX_BUDGET_MULTIPLE * budget)
    ):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def time_process(*arguments, repeats=5):
    """Return the minimum wall-clock seconds of `repeats` Python processes with `arguments`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def compute_geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def format_number(value):
    """Return `value` with three significant digits and no exponent."""
    return f"{float(f'{value:.3g}'):,.10g}"


def format_milliseconds(seconds):
    """Return `seconds` in milliseconds, or a dash for None."""
    return "–" if seconds is None else format_number(1e3 * seconds)


def format_table(header, rows):
    """Return a Markdown table in which every column but the first is right-aligned."""
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
