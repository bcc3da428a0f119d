"""Commands that manage a server's schedules."""

from pathlib import Path
from typing import Annotated

import typer

from opengrade.cli.connecting import remote
from opengrade.cli.options import AsJson
from opengrade.core.errors import InputError
from opengrade.core.text import printable

app = typer.Typer(no_args_is_help=True, help="Start runs on a timetable, on a server.")


@app.command()
def create(
    expression: Annotated[str, typer.Argument(help="'rate(1 day)' or 'cron(0 2 * * ? *)'.")],
    experiment: Annotated[
        str | None, typer.Option(metavar="ID", help="Score this experiment again.")
    ] = None,
    prefix: Annotated[
        str | None,
        typer.Option(help="Score the newest file under scheduled/PROJECT_ID/PREFIX in the inbox."),
    ] = None,
    traffic: Annotated[
        int | None, typer.Option(metavar="N", help="Score up to N of the last day's traces.")
    ] = None,
    timezone: Annotated[str, typer.Option(help="Such as Europe/Paris.")] = "UTC",
    name: Annotated[str | None, typer.Option(help="The label of its runs.")] = None,
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="A policy file.")] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="A run's id or name, for max_drop.")
    ] = None,
) -> None:
    """Create a schedule, and print its id."""
    from opengrade.gate.policy import load_policy
    from opengrade.triggers.schedules import NewSchedule

    if [experiment, prefix, traffic].count(None) != 2:
        raise InputError("give either --experiment, --prefix or --traffic")
    asked = NewSchedule(
        expression=expression,
        timezone=timezone,
        experiment_id=experiment,
        prefix=prefix,
        traffic=traffic,
        name=name,
        policy=load_policy(policy) if policy else None,
        baseline=baseline,
    )
    typer.echo(remote().create_schedule(asked).id)


@app.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List the project's schedules."""
    from opengrade.core.encoding import to_json

    found = [each.model_dump(mode="json") for each in remote().list_schedules().items]
    if as_json:
        typer.echo(to_json(found))
        return
    for each in found:
        targets = {"experiment": "experiment_id", "prefix": "prefix", "traffic": "traffic"}
        cells = (
            each["id"],
            each["name"] or "-",
            f"{each['expression']} {each['timezone']}",
            *(f"{word} {each[key]}" for word, key in targets.items() if each[key] is not None),
            f"last run {each['last_run_id'] or 'none'}",
        )
        typer.echo("\t".join(map(printable, cells)))


@app.command()
def remove(schedule_id: str) -> None:
    """Remove a schedule. Its runs stay."""
    remote().delete_schedule(schedule_id)
