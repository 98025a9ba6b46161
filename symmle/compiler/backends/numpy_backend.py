"""The NumPy backend: primitives on arrays, and the methods that call numerical routines."""

from symmle.algebra import primitives as f
from symmle.compiler.backends.imports import ImportTable
from symmle.compiler.backends.python_printer import CONSTANTS, format_items
from symmle.compiler.ir import Expectation, Quadrature, QuadratureKind, RuntimeCall
from symmle.numerics.quadrature import adaptive
from symmle.numerics.random_variates import univariate

_QUADRATURE_ROUTINES = {
    QuadratureKind.INTEGRAL: adaptive.compute_integral,
    QuadratureKind.LOG_INTEGRAL: adaptive.compute_log_integral,
    QuadratureKind.QUANTILE: univariate.compute_quantiles,
}


def resolve_numpy_name(name: str, imports: ImportTable) -> str:
    """Import the array implementation of the primitive or constant `name`, and return its name."""
    if name in CONSTANTS.values():
        return imports.import_name("numpy", name)
    routine = f.get_routine(name, f.Backend.NUMPY)
    return imports.import_name(routine.module, routine.name, alias=name)


def emit_runtime_call(call: RuntimeCall, imports: ImportTable) -> str:
    """Return the source of the method for `call`."""
    if isinstance(call, Quadrature):
        routine = imports.import_definition(_QUADRATURE_ROUTINES[call.kind])
        parameters = ["lower", "upper"]
        arguments = [f"self.{call.integrand}", "lower", "upper", "args"]
        if call.kind is QuadratureKind.QUANTILE:
            parameters[:0] = "level", "complement"
            arguments.insert(1, "level")
            arguments.append("complement=complement")
        arguments += _list_range_options(call)
    elif isinstance(call, Expectation):
        routine, parameters = imports.import_definition(adaptive.compute_expectations), []
        functions = [f"self.{call.log_density}", f"self.{call.integrand}"]
        arguments = [*functions, f"*self.{call.support}(*args)", "args", *_list_range_options(call)]
    else:
        routine, parameters = resolve_numpy_name("log_narrow_interval", imports), []
        arguments = [f"self.{call.log_density}", "args[:4]", "*args[4:]"]
    signature = ", ".join(["self", *parameters, "*args"])
    statement = f"return {routine}{format_items(arguments, '()')}"
    return f"def {call.name}({signature}):\n    " + statement.replace("\n", "\n    ")


def _list_range_options(call: Quadrature | Expectation) -> list[str]:
    options = ["integer=True"] if call.is_discrete else []
    return [*options, f"breaks=self.{call.breakpoints}(*args)"] if call.breakpoints else options
