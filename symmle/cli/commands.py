"""The commands. Each imports SymPy only if it needs it."""

from pathlib import Path
from typing import Annotated, Any

import typer

import symmle
from symmle import catalogue
from symmle.cli import options, reporting
from symmle.cli.request import DataRequest
from symmle.errors import ModelError
from symmle.method_table import SELECTION_CRITERIA, format_choices
from symmle.runtime.data.arguments import NanPolicy
from symmle.runtime.result import Result

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"symmle {symmle.__version__}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """From a pmf or pdf to its derivation and its estimators."""


@app.command()
def derive(
    model: options.ModelName, method: options.Methods = None, output: options.Output = None
) -> None:
    """Print a derivation, or save it as .tex, .md, .txt or .pdf."""
    reporting.check_output_path(output, reporting.DOCUMENT_SUFFIXES, [model])
    derivation = options.load_model(model).derivation(method or ["mle"])
    if output:
        derivation.save(output)
    else:
        typer.echo(derivation, nl=False)


@app.command()
def fit(
    model: options.ModelName,
    data: options.Data,
    column: options.Column = None,
    method: options.Methods = None,
    by: options.By = None,
    weights: options.Weights = None,
    weight_type: options.WeightTypeOption = None,
    censored: options.Censored = None,
    upper: options.Upper = None,
    entry: options.Entry = None,
    known: options.Known = None,
    nan_policy: options.NanPolicyOption = NanPolicy.RAISE,
    as_json: options.Json = False,
    plot: options.Plot = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    encoding: options.Encoding = None,
    sheet: options.SheetName = None,
) -> None:
    """Fit a model to a column of a table."""
    reporting.check_output_path(plot, reporting.IMAGE_SUFFIXES, [model, data])
    if method and len(method) > 1:
        raise ValueError("fit takes one --method at a time")
    estimator = _load_estimator(model, options.parse_method(method[0]) if method else "mle")
    metadata = estimator.kernels.metadata
    variables = [variable.name for variable in metadata.variables]
    known_sources = {
        column_info.name: column_info.name for column_info in metadata.known
    } | options.parse_assignments(known, "--known")
    table_format = options.parse_table_format(delimiter, decimal, header_row, encoding, sheet)
    argument_columns = {
        "by": by,
        "weights": weights,
        "censored": censored,
        "upper": upper,
        "entry": entry,
    }
    request = DataRequest(
        data,
        table_format,
        variables,
        column or [],
        known_sources,
        argument_columns,
        nan_policy,
        weight_type,
    )
    with request.open_arguments() as (arguments, _):
        result = estimator(**arguments)
    if plot:
        reporting.save_plot(_convert_to_fit(result, model).plot(), plot)
    if as_json:
        reporting.print_json(reporting.build_fit_records(result))
    else:
        typer.echo(_convert_to_fit(result, model).summary())
        if by is None and result.params:
            typer.echo(f"\n{reporting.format_estimates(result)}")


@app.command()
def select(
    data: options.Data,
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MODEL]...",
            help="Catalogue names, TOML files, 'discrete' or 'continuous'. The default is all.",
        ),
    ] = None,
    column: options.Column = None,
    criterion: Annotated[str, typer.Option(help=f"{format_choices(SELECTION_CRITERIA)}.")] = "aic",
    by: options.By = None,
    weights: options.Weights = None,
    weight_type: options.WeightTypeOption = None,
    censored: options.Censored = None,
    upper: options.Upper = None,
    entry: options.Entry = None,
    known: options.Known = None,
    nan_policy: options.NanPolicyOption = NanPolicy.RAISE,
    as_json: options.Json = False,
    plot: options.Plot = None,
    output: options.Output = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    encoding: options.Encoding = None,
    sheet: options.SheetName = None,
) -> None:
    """Rank models by how well they fit a column of a table."""
    _check_output_paths(output, plot, [data, *(models or [])])
    candidates = [
        name
        if name in ("discrete", "continuous")
        else options.find_catalogue_name(name) or options.load_model(name)
        for name in models or []
    ]
    variables = _get_variable_names(candidates[0] if candidates else "continuous")
    known_sources = options.parse_assignments(known, "--known")
    table_format = options.parse_table_format(delimiter, decimal, header_row, encoding, sheet)
    argument_columns = {
        "by": by,
        "weights": weights,
        "censored": censored,
        "upper": upper,
        "entry": entry,
    }
    request = DataRequest(
        data,
        table_format,
        variables,
        column or [],
        known_sources,
        argument_columns,
        nan_policy,
        weight_type,
    )
    with request.open_arguments() as (arguments, translate_message):
        ranking = symmle.select(models=candidates or None, criterion=criterion.lower(), **arguments)
    ranking.left_out.update(
        {name: translate_message(reason) for name, reason in ranking.left_out.items()}
    )
    if as_json:
        reporting.print_json({"ranking": ranking.to_records(), "left_out": ranking.left_out})
    _emit_report(ranking, output, plot, is_quiet=as_json)


@app.command()
def compare(
    model: options.ModelName,
    n: Annotated[
        list[str], typer.Option("--n", "-n", metavar="SIZES", help="As in 1..30 or 5,10.")
    ],
    method: options.Methods = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="True values; without them, the prior."),
    ] = None,
    reps: Annotated[int, typer.Option(help="Samples in a simulation.")] = 10_000,
    seed: Annotated[int, typer.Option(min=0, help="The simulation's seed.")] = 0,
    output: options.Output = None,
    plot: options.Plot = None,
) -> None:
    """Compare the risks of estimators: by default, mle and wf87."""
    _check_output_paths(output, plot, [model])
    sizes, values, loaded_model = (
        options.parse_sizes(n),
        options.parse_values(at),
        options.load_model(model),
    )
    methods = (
        list(map(options.parse_method, method)) if method else _select_default_methods(loaded_model)
    )
    _emit_report(
        symmle.compare(loaded_model, methods, sizes, at=values, reps=reps, rng=seed), output, plot
    )


@app.command()
def export(
    model: options.ModelName,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.py", help="The module.")],
    method: options.Methods = None,
) -> None:
    """Write estimators as a module that needs only NumPy and SciPy."""
    reporting.check_output_path(output, [".py"], [model])
    options.load_model(model).export(output, method or ["mle"])


@app.command()
def models() -> None:
    """List the catalogue."""
    width = max(map(len, catalogue.list_names()))
    for name in catalogue.list_names():
        typer.echo(f"{name:{width}}  {catalogue.get_entry(name).description}")


def _load_estimator(model: str, method: str | dict[str, str]) -> Any:
    """Return the estimator; a catalogue model's is loaded from the kernel cache."""
    name = options.find_catalogue_name(model)
    compiled = vars(getattr(symmle.estimators, name)) if name else {}
    return compiled.get(str(method)) or options.load_model(model).estimator(method)


def _convert_to_fit(result: Result, model: str) -> "symmle.Fit":
    if isinstance(result, symmle.Fit):
        return result
    return symmle.Fit(result.record, options.load_model(model).declaration)


def _get_variable_names(model: "symmle.Model | str") -> list[str]:
    if isinstance(model, str) and model not in catalogue.list_names():
        return ["x"]
    declaration = (
        catalogue.build_declaration(model) if isinstance(model, str) else model.declaration
    )
    return [variable.name for variable in declaration.variables]


def _select_default_methods(model: "symmle.Model") -> list[Any]:
    try:
        return ["mle", model.estimator("wf87").method]
    except ModelError:
        return ["mle"]


def _check_output_paths(output: Path | None, plot: Path | None, inputs: list[str]) -> None:
    reporting.check_output_path(output, (*reporting.DOCUMENT_SUFFIXES, ".csv"), inputs)
    reporting.check_output_path(plot, reporting.IMAGE_SUFFIXES, inputs)


def _emit_report(
    report: Any, output: Path | None, plot: Path | None, is_quiet: bool = False
) -> None:
    if output:
        reporting.save_report(report, output)
    elif not is_quiet:
        typer.echo(report, nl=False)
    if plot:
        reporting.save_plot(report.plot(), plot)
