"""CPU seconds from a formula to its Fisher information, each model in a new process."""

import json
import statistics
import time
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from symmle.algebra.reductions import ExpectedValue
from symmle.declaration.build import declare_density
from symmle.theory.information import derive_fisher_information

CASES = Path(__file__).parents[1] / "tests" / "cases" / "models.json"


def time_derivation(case: dict[str, Any]) -> tuple[float, bool]:
    """Return the CPU seconds for `case`, and whether its information has a closed form."""
    start = time.process_time()
    declaration = declare_density(case["density"], support=case["support"], params=case["params"])
    is_closed_form = not derive_fisher_information(declaration).value.has(ExpectedValue)
    return time.process_time() - start, is_closed_form


def main() -> None:
    cases = json.loads(CASES.read_text(encoding="utf-8"))
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        results = pool.map(time_derivation, cases, chunksize=1)
    for case, (seconds, is_closed_form) in zip(cases, results, strict=True):
        print(
            f"{case['id']:24} {seconds:5.2f} s  {'closed form' if is_closed_form else 'quadrature'}"
        )
    times = [seconds for seconds, _ in results]
    print(f"median {statistics.median(times):.2f} s, worst {max(times):.2f} s")
    print(f"{sum(is_closed_form for _, is_closed_form in results)} of {len(cases)} in closed form")


if __name__ == "__main__":
    main()
