"""The outcome of a work-limited call depends on its arguments alone."""

import cProfile
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pytest
import sympy as sp
from sympy.core.cache import clear_cache

from symmle import models
from symmle.algebra.reductions import Total
from symmle.algebra.work_limit import (
    cache_counted,
    cache_uncounted,
    call_with_work_limit,
    mark_uncounted,
)
from symmle.algebra.work_limit.meter import get_active_meter
from symmle.theory.sampling import derive_sampling_distribution

a, x = sp.symbols("a x", positive=True)
AMPLE_WORK = 10**7
NESTED_PRODUCT = sp.exp(-x) * (1 + x * (2 + sp.log(1 + x * (3 - x))))
COMPUTATIONS = {
    "integral": (lambda: sp.integrate(x**a * sp.exp(-x), (x, 0, sp.oo)), sp.gamma(a + 1)),
    "by_parts": (lambda: sp.integrate(sp.log(x), x, manual=True), x * sp.log(x) - x),
    "limit": (lambda: sp.limit((1 + 1 / x) ** x, x, sp.oo), sp.E),
    "roots": (lambda: len(sp.real_roots(x**5 - 3 * x + 1)), 3),
    "assumptions": (lambda: (NESTED_PRODUCT.is_positive, NESTED_PRODUCT.is_zero), (None, None)),
}


def run_forever():
    while True:
        sp.Poly(x + 1, x)


def measure_work(function):
    """Return the smallest work limit at which `function()` succeeds."""

    def call_and_get_meter():
        function()
        return get_active_meter()

    return (
        AMPLE_WORK - call_with_work_limit(call_and_get_meter, work_limit=AMPLE_WORK).remaining_work
    )


@pytest.fixture(params=["trace_hook", "profile_hook"])
def hook(request):
    """With a tracer installed, the work is counted by the profile hook."""
    previous_tracer = sys.gettrace()
    sys.settrace(None if request.param == "trace_hook" else lambda *_: None)
    yield
    sys.settrace(previous_tracer)


def test_returns_result_or_none(hook):
    hooks = sys.gettrace(), sys.getprofile()
    assert call_with_work_limit(sp.diff, x**2, x) == 2 * x
    assert call_with_work_limit(run_forever, work_limit=1000) is None
    assert (sys.gettrace(), sys.getprofile()) == hooks


@pytest.mark.parametrize("name", COMPUTATIONS)
def test_outcome_near_threshold_is_same_for_cold_warm_and_repeated_calls(name):
    function, expected = COMPUTATIONS[name]
    threshold = measure_work(function)
    for prepare_state in clear_cache, function, sp.Dummy:
        prepare_state()
        assert call_with_work_limit(function, work_limit=threshold - 1) is None
        assert call_with_work_limit(function, work_limit=threshold // 2) is None
        assert call_with_work_limit(function, work_limit=threshold) == expected


def test_trace_and_profile_hooks_count_same_work():
    function, _ = COMPUTATIONS["integral"]
    previous_tracer, counts = sys.gettrace(), set()
    try:
        for tracer in None, lambda *_: None:
            sys.settrace(tracer)
            counts.add(measure_work(function))
    finally:
        sys.settrace(previous_tracer)
    assert len(counts) == 1


def assert_cold_and_warm_work_are_equal():
    declaration = models.poisson.declaration
    estimates = ((*declaration.params, Total(*declaration.variables) / declaration.sample_size),)
    functions = [function for function, _ in COMPUTATIONS.values()]
    for function in (
        lambda: derive_sampling_distribution(declaration, estimates).section,
        *functions,
    ):
        cold_work = measure_work(function)
        function()
        assert measure_work(function) == cold_work > 100


def test_first_call_in_process_costs_same_as_later_calls():
    """The first calls import modules, build tables and fill symmle's own caches."""
    script = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    command = [sys.executable, "-c", script, __file__]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])


def test_counting_resumes_after_exception_in_uncounted_code(hook):
    def import_missing_module():
        with suppress(ImportError):
            import_module("symmle.missing")
        run_forever()

    assert call_with_work_limit(import_missing_module, work_limit=1000) is None


def test_work_is_unaffected_by_other_threads():
    function, _ = COMPUTATIONS["limit"]
    expected, is_finished = measure_work(function), threading.Event()

    def fill_and_clear_caches():
        while not is_finished.is_set():
            function()
            clear_cache()

    with ThreadPoolExecutor(3) as pool:
        background = pool.submit(fill_and_clear_caches)
        try:
            assert list(pool.map(measure_work, [function] * 4)) == [expected] * 4
        finally:
            is_finished.set()
        background.result()


def test_threads_have_separate_limits():
    def run_until_limit(work_limit):
        return call_with_work_limit(run_forever, work_limit=work_limit)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run_until_limit, (500, 5000))) == [None] * 2


def test_inner_call_does_not_return_when_outer_limit_is_exceeded(hook):
    results = []
    call_with_work_limit(
        lambda: results.append(call_with_work_limit(run_forever, work_limit=10**9)),
        work_limit=1000,
    )
    assert results == []


def test_inner_call_starts_with_empty_caches_and_is_charged_to_outer_call(hook):
    function, _ = COMPUTATIONS["limit"]
    work = measure_work(function)
    assert measure_work(lambda: (function(), call_with_work_limit(function))) == 2 * work


@pytest.mark.parametrize(
    ("decorator", "is_counted"),
    [
        (cache_counted(8), True),
        (cache_uncounted(8), False),
        (mark_uncounted, False),
    ],
)
def test_decorated_function_costs_same_on_hit_and_miss(decorator, is_counted, hook):
    function, _ = COMPUTATIONS["limit"]
    decorated, expected = decorator(function), measure_work(function) if is_counted else 0
    assert measure_work(decorated) == expected
    decorated()
    assert measure_work(decorated) == expected


def test_sympy_state_is_preserved():
    cached_power, random_state = x**x, sp.core.random.rng.getstate()
    call_with_work_limit(sp.core.random.random_complex_number)
    call_with_work_limit(run_forever, work_limit=1000)
    assert x**x is cached_power
    assert sp.core.random.rng.getstate() == random_state


def test_evaluate_flag_invalidates_private_caches():
    def add_with_and_without_evaluation():
        with sp.evaluate(False):
            unevaluated = x + x
        return unevaluated.args, (x + x).args

    assert call_with_work_limit(add_with_and_without_evaluation) == ((x, x), (2, x))


def test_dummies_of_separate_calls_are_distinct_with_equal_hashes():
    first, second = call_with_work_limit(sp.Dummy), call_with_work_limit(sp.Dummy)
    assert first != second
    assert hash(first) == hash(second)


def test_declared_assumptions_of_compound_expression_are_kept():
    element = sp.IndexedBase("a", positive=True)[0]
    assert call_with_work_limit(lambda: (element + 1).is_positive) is True


def test_keyboard_interrupt_propagates(hook):
    def raise_interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        call_with_work_limit(raise_interrupt)
    assert sys.getprofile() is None
    assert get_active_meter() is None


def test_tracer_and_profiler_are_preserved(hook):
    tracer = sys.gettrace()
    with cProfile.Profile():
        profiler = sys.getprofile()
        call_with_work_limit(run_forever, work_limit=1000)
        assert sys.getprofile() is profiler
    assert sys.gettrace() is tracer


if __name__ == "__main__":
    assert_cold_and_warm_work_are_equal()
