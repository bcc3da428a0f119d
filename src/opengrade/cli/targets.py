"""Commands that manage a project's stored targets."""

from typing import Annotated

import typer

from opengrade.cli.connecting import open_project
from opengrade.cli.options import AsJson
from opengrade.core.text import printable

app = typer.Typer(no_args_is_help=True, help="Store applications for a server to call.")


@app.command()
def create(
    name: str,
    source: Annotated[str, typer.Argument(metavar="FILE|URL", help="A target file, or a URL.")],
) -> None:
    """Store a target, in place of any of that name. Each ${NAME} is the operator's secret."""
    from opengrade.sdk.stored import create_target

    typer.echo(create_target(name, source).name)


@app.command("list")
def list_targets(as_json: AsJson = False) -> None:
    """List the project's targets."""
    from opengrade.cli.terminal import print_json

    found = open_project().list_targets().items
    if as_json:
        print_json(found)
        return
    for each in found:
        typer.echo(f"{each.name}\t{printable(each.url)}\t{each.concurrency} at once")


@app.command()
def delete(name: str) -> None:
    """Delete a target. Its runs stay."""
    open_project().delete_target(name)
