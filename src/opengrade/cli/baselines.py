"""Commands that choose which run a name stands for as a baseline."""

from typing import Annotated

import typer

from opengrade.cli.options import AsJson
from opengrade.domain.text import printable

app = typer.Typer(no_args_is_help=True, help="Accept a run as the baseline of a name.")

BaselineName = Annotated[str, typer.Argument(metavar="NAME", help="What --baseline is given.")]


@app.command("set")
def set_baseline(
    name: BaselineName,
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A run's id, its name, or an exported file.")
    ],
    hold: Annotated[
        bool, typer.Option("--hold", help="Stay at this run, so that small falls add up.")
    ] = False,
) -> None:
    """Accept a run, whatever its verdict. The name then follows later runs."""
    from opengrade.sdk.baselines import accept
    from opengrade.sdk.connect import connect

    pin = accept(connect("cli"), name, run, hold)
    then = "is held there until it is unset" if hold else "follows later runs of that name"
    typer.echo(f"The baseline {printable(pin.name)} is run {pin.run_id}, and {then}.")


@app.command()
def unset(name: BaselineName) -> None:
    """Forget the accepted run, and release a hold. The run stays."""
    from opengrade.sdk.connect import connect

    connect("cli").unset_baseline(name)
    typer.echo(f"The baseline {printable(name)} is no longer set.")


@app.command("list")
def list_baselines(as_json: AsJson = False) -> None:
    """List the baselines that have been set."""
    from opengrade.cli import terminal
    from opengrade.sdk.connect import connect

    found = connect("cli").baselines()
    if as_json:
        terminal.print_json(found)
        return
    if not found:
        typer.echo("No baseline has been set. Set one with: opengrade baseline set NAME RUN")
    for pin in found:
        how = "held" if pin.hold else "follows later runs"
        when = f"{pin.created_at.astimezone():%Y-%m-%d %H:%M}"
        typer.echo("\t".join([printable(pin.name), pin.run_id, how, when]))
