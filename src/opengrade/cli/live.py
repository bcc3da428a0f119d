"""Commands for production traces and their live scoring."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from opengrade.cli.connecting import open_project, remote
from opengrade.cli.options import AsJson
from opengrade.cli.printing import print_json
from opengrade.core.errors import InputError
from opengrade.core.text import printable

if TYPE_CHECKING:
    from opengrade.live.traces import LiveStatus
    from opengrade.projects.datasets import DatasetVersion

live = typer.Typer(no_args_is_help=True, help="Score a server's incoming traces.")
traces = typer.Typer(no_args_is_help=True, help="List traces, and make datasets of them.")

Failing = Annotated[bool, typer.Option("--failing", help="Only traces that failed a metric.")]
Retention = Annotated[int | None, typer.Option(metavar="N", help="Keep new traces for this long.")]


@live.command()
def on(
    sampling_rate: Annotated[
        float | None, typer.Option(metavar="SHARE", help="From 0 to 1. At first 1.")
    ] = None,
    daily_cap: Annotated[
        int | None, typer.Option(metavar="N", help="Judge calls a day. At first 1,000.")
    ] = None,
    metrics_set: Annotated[
        str | None, typer.Option(metavar="ID", help="In place of the default set's judges.")
    ] = None,
    retention_days: Retention = None,
    quiet_seconds: Annotated[
        int | None, typer.Option(metavar="N", help="How long to wait for a trace's late spans.")
    ] = None,
) -> None:
    """Score traces from now on. Settings that are not given stay as they are."""
    _configure(
        enabled=True,
        sampling_rate=sampling_rate,
        daily_cap=daily_cap,
        metrics_set_id=metrics_set,
        retention_days=retention_days,
        quiet_seconds=quiet_seconds,
    )


@live.command()
def off(retention_days: Retention = None) -> None:
    """Stop scoring traces. They are still stored."""
    _configure(enabled=False, retention_days=retention_days)


@live.command()
def status(as_json: AsJson = False) -> None:
    """Show the settings, today's judge calls, and any warnings."""
    from opengrade.core.encoding import plain, to_json

    project = remote()
    state, warnings = project.get_live(), project.list_traces(limit=1).judge_warnings
    if as_json:
        typer.echo(to_json(plain(state) | {"judge_warnings": plain(warnings)}))
    else:
        state.problems += [each.message for each in warnings]
        _show(state)


def _configure(**given: object) -> None:
    from opengrade.live.traces import LiveSettings

    changes = {key: value for key, value in given.items() if value is not None}
    _show(remote().configure_live(LiveSettings.model_validate(changes)))


def _show(state: "LiveStatus") -> None:
    settings = state.settings
    for line in (
        f"Live scoring is {'on' if settings.enabled else 'off'}.",
        f"Metrics: {', '.join(state.metrics) or 'none'}",
        f"Sampled: {100 * settings.sampling_rate:g}% of traces",
        f"Judge calls today: {state.calls_today:,} of {settings.daily_cap:,}",
        f"Days that a trace is kept: {settings.retention_days}",
        *(f"Warning: {problem}" for problem in state.problems),
    ):
        typer.echo(printable(line))


@traces.command("list")
def list_traces(
    failing: Failing = False,
    limit: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="How many to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List a server's newest traces."""
    found = remote().list_traces(limit=limit, label="FAIL" if failing else None)
    if as_json:
        print_json(found)
        return
    for each in found.items:
        marks = " ".join(f"{name}={mark.label}" for name, mark in each.marks.items())
        cells = (each.id, each.status, marks or each.note, (each.question or "")[:60])
        typer.echo("\t".join(printable(cell or "-") for cell in cells))


@traces.command()
def dataset(
    file: Annotated[
        Path | None,
        typer.Argument(help="OTLP exports in JSON or protobuf. Default: the server's traces."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="Store it in the project by this name.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write it as JSON Lines, for `run`.")
    ] = None,
    hours: Annotated[
        int, typer.Option(metavar="N", help="Of the server's traces: how far back.")
    ] = 24,
    limit: Annotated[
        int, typer.Option(metavar="N", help="Of the server's traces: at most this many.")
    ] = 1000,
    failing: Failing = False,
) -> None:
    """Make a dataset from a server's traces, or from a file."""
    from opengrade.core.records import every
    from opengrade.live.traces import TraceSelection

    if not (name or output):
        raise InputError("give --name, --output or both")
    if output:
        _check_free(output)
    if file and failing:
        raise InputError("--failing is for a server's traces; those in a file have no scores")
    if file:
        rows = _from_file(file, name)
    else:
        project = remote()
        asked = TraceSelection(name=name or "traces", hours=hours, limit=limit, failing=failing)
        _stored(made := project.create_trace_dataset(asked))
        rows = list(every(project.list_dataset_items, made.id)) if output else []
    if output:
        _write(output, rows)


@traces.command()
def download(name: str, output: Path) -> None:
    """Write a stored dataset to a file, with the traces added to it."""
    from opengrade.core.records import every
    from opengrade.sdk.stored import dataset_named

    _check_free(output)
    project = remote()
    _write(output, list(every(project.list_dataset_items, dataset_named(project, name).id)))


def _check_free(output: Path) -> None:

    if output.exists():
        raise InputError(f"{output} exists; remove it, or choose another name")


def _write(output: Path, rows: list[Any]) -> None:
    from opengrade.core.encoding import to_json

    output.write_bytes(b"".join(to_json(row) + b"\n" for row in rows))
    typer.echo(printable(f"Items written to {output}: {len(rows):,}"))


def _from_file(file: Path, name: str | None) -> list[Any]:
    from opengrade.datasets import read_records
    from opengrade.live.datasets import read_traces

    rows, left_out = read_traces(file)
    for why, count in left_out.items():
        typer.echo(f"Left out {count:,} of the traces: {why}", err=True)
    if name:
        _stored(open_project().store_dataset(name, read_records(rows, name=str(file))))
    return rows


def _stored(made: "DatasetVersion") -> None:
    which = f"{made.name} ({made.id}), version {made.version}"
    typer.echo(printable(f"Items stored as {which}: {made.items:,}"))
