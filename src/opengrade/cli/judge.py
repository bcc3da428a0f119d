"""`opengrade judge`: find out whether a judge model can be trusted."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from opengrade.cli.connecting import open_project
from opengrade.cli.options import (
    AsJson,
    Config,
    MaxCalls,
    MaxCost,
    reads_file,
)
from opengrade.core.errors import validating

if TYPE_CHECKING:
    from opengrade.calibration.align import Example
    from opengrade.core.item import Item
    from opengrade.datasets import ReadOptions
    from opengrade.evaluators.metrics import MetricEntry

app = typer.Typer(help="Test a judge model, and look after its cache.", no_args_is_help=True)


MethodOption = Annotated[
    Literal["default", "claims", "rubric"], typer.Option(help="For the judges that have it.")
]
MetricsFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A metrics file that configures the judge.")
]


def _names(values: list[str] | None) -> list[str]:
    return [
        name.strip().lower() for each in values or () for name in each.split(",") if name.strip()
    ]


@app.command()
def smoke(method: MethodOption = "default", config: Config = None, as_json: AsJson = False) -> None:
    """See whether the model answers, on one fixed item. Exits 2 if it does not."""
    from opengrade.calibration import smoke as service
    from opengrade.cli import judge_output as output
    from opengrade.core.result import ERROR

    with output.bench(config, show=False) as bench:
        found = service.smoke(bench, method)
    if as_json:
        output.print_json({"model": bench.runtime.judge.model, **found._asdict()})
    else:
        output.print_smoke(found)
    raise typer.Exit(2 if any(each.label == ERROR for each in found.results.values()) else 0)


@app.command()
def sanity(
    method: MethodOption = "default",
    variants: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Only these, as in good,wrong_fact.")
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Only this judge. Repeatable.")
    ] = None,
    thresholds: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Bounds in place of the shipped ones.")
    ] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Check that the model tells good items from bad. Exits 1 if it cannot, 2 if unreachable."""
    from opengrade.calibration import sanity as service
    from opengrade.cli import judge_output as output
    from opengrade.gate.verdict import Verdict

    with output.bench(config) as bench:
        found = service.sanity(
            bench,
            method=method,
            variants=_names(variants),
            kinds=_names(metric),
            thresholds=thresholds,
        )
    output.print_faults(found.errors)
    (output.print_json if as_json else output.print_sanity)(found)
    raise typer.Exit(Verdict(found.verdict).exit_code)


@app.command()
@reads_file
def calibrate(
    file: Annotated[
        str | None,
        typer.Argument(metavar="FILE", help="A dataset with labels. Default: the stored labels."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="The judge, or a name in --metrics. Default: by labels."),
    ] = None,
    metrics: MetricsFile = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as rubric or phrases.")
    ] = None,
    label: Annotated[
        str, typer.Option(metavar="KEY", help="The column or metadata key that holds the label.")
    ] = "human_label",
    positive: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="A label whose items should pass. Repeatable."),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="In place of the judge's own.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Judge a fixed sample this large.")
    ] = None,
    repeats: Annotated[
        int,
        typer.Option(
            min=1, max=20, metavar="N", help="Judge each item so often, without the cache."
        ),
    ] = 1,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Ask the model afresh.")] = False,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    config: Config = None,
    as_json: AsJson = False,
    *,
    options: "ReadOptions",
) -> None:
    """Measure a judge against labels. Exits 2 if items failed, or too few were scored."""

    from opengrade.calibration import calibrate as service
    from opengrade.cli import judge_output as output
    from opengrade.datasets import read_dataset

    with validating():
        if file is None:
            entry, examples = _stored(metric, metrics, config)
            label = "opengrade_label"
            items: Iterable[Item] = (
                item | {"metadata": item.get("metadata", {}) | {label: "pass" if good else "fail"}}
                for item, good, _ in examples
            )
        else:
            entry = _configured(metric, metrics, config) or service.entry_of(metric, metrics)
            items = read_dataset(file, _read_options(file, options, config))
        entry = service.adjusted(entry, method, threshold)
    with output.bench(config, max_calls, max_cost) as bench:
        found = service.calibrate(
            bench,
            items,
            entry,
            label=label,
            positive=_names(positive),
            limit=limit,
            repeats=repeats,
            use_cache=not no_cache,
        )
    (output.print_json if as_json else output.print_calibration)(found)
    if file is None and not as_json:
        typer.echo("Labels that were picked by hand make a judge look worse than it is.")
    raise typer.Exit(2 if found.errors or found.kappa is None else 0)


@app.command()
def align(
    metric: Annotated[str, typer.Argument(metavar="METRIC", help="A judge that has labels.")],
    metrics: MetricsFile = None,
    max_calls: MaxCalls = 500,
    max_cost: MaxCost = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Draft instructions and a threshold from the stored labels. It changes nothing."""
    from opengrade.calibration import align as service
    from opengrade.cli import judge_output as output

    with validating():
        entry, examples = _stored(metric, metrics, config)
    with output.bench(config, max_calls, max_cost) as bench:
        found = service.align(bench, examples, entry)
    (output.print_json if as_json else output.print_alignment)(found)


def _configured(metric: str | None, file: Path | None, config: Path | None) -> "MetricEntry | None":
    """Returns the project file's metric of this name, unless a metrics file was named."""
    from opengrade.sdk.project_file import project_request

    if file or metric is None:
        return None
    entries = project_request(config).load_metrics().entries
    return next((each for each in entries if (each.name or each.kind) == metric), None)


def _read_options(file: str, given: "ReadOptions", config: Path | None) -> "ReadOptions":
    """The project file says how to read its own dataset, and no other."""
    from opengrade.sdk.project_file import project_request

    request = project_request(config, **given.model_dump(exclude_unset=True))
    is_its_dataset = request.dataset and Path(request.dataset).resolve() == Path(file).resolve()
    return request.read_options if is_its_dataset else given


def _stored(
    metric: str | None, file: Path | None, config: Path | None
) -> "tuple[MetricEntry, list[Example]]":
    from opengrade.sdk.labelled_items import entry_named, labelled_items

    project = open_project()
    entry = _configured(metric, file, config) or entry_named(project, metric, file)
    examples, lost = labelled_items(project, entry)
    if lost:
        typer.echo(f"{lost:,} labels are left out, as no recent run has their items.", err=True)
    return entry, examples


@app.command()
def prompts(
    version: Annotated[str, typer.Argument(help="A result's prompt_version.")],
) -> None:
    """Print the prompts and schemas behind a result, as JSON."""
    from opengrade.cli import judge_output as output

    output.print_json(open_project().get_prompts(version))


@app.command("clear-cache")
def clear_cache(
    gold: Annotated[
        bool, typer.Option("--gold", help="Gold claims too, which keep runs comparable.")
    ] = False,
) -> None:
    """Forget the project's cached judge replies."""
    open_project().clear_cache(gold=gold)
    typer.echo("Cleared the cache." if gold else "Cleared the cache, apart from gold claims.")
