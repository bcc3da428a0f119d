"""Commands that list, add and delete what is stored beside the runs."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

import opengrade
from opengrade.cli.connecting import open_project, remote
from opengrade.cli.options import AsJson, DatasetOutput
from opengrade.cli.printing import local_time, print_json, print_list, print_written
from opengrade.core.files import check_absent
from opengrade.core.text import printable

datasets = typer.Typer(no_args_is_help=True, help="List, download and delete stored datasets.")

StoredDataset = Annotated[str, typer.Argument(metavar="DATASET", help="A dataset's name or id.")]
CACHE_NOTE = "Judges' cached replies may quote items: `opengrade judge clear-cache --gold`."

targets = typer.Typer(no_args_is_help=True, help="Store applications for a server to call.")

baselines = typer.Typer(no_args_is_help=True, help="Accept a run as the baseline of a name.")

BaselineName = Annotated[str, typer.Argument(metavar="NAME", help="What --baseline is given.")]

projects = typer.Typer(no_args_is_help=True, help="Manage a server's projects.")
tokens = typer.Typer(no_args_is_help=True, help="Manage a project's tokens on a server.")


@datasets.command("list")
def list_datasets(as_json: AsJson = False) -> None:
    """List the latest version of each dataset."""
    from rich.table import Table

    from opengrade.cli import terminal

    found = opengrade.list_datasets()
    if as_json:
        print_json(found)
        return
    table = Table("Name", "Version", "Items", "Stored", "Id", box=None, pad_edge=False)
    for each in found:
        when = local_time(each.created_at)
        table.add_row(printable(each.name), str(each.version), f"{each.items:,}", when, each.id)
    terminal.output().print(table if found else "No datasets are stored.")


@datasets.command()
def download(
    dataset: StoredDataset,
    output: DatasetOutput = Path("dataset.jsonl"),
    version: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: the latest.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file.")] = False,
) -> None:
    """Write a dataset to a file."""
    check_absent(output, force)
    opengrade.download_dataset(dataset, output, version=version)
    print_written(output)


@datasets.command("delete")
def delete_dataset(
    dataset: StoredDataset,
    cascade: Annotated[
        bool, typer.Option("--cascade", help="Also delete its runs and their outputs.")
    ] = False,
) -> None:
    """Delete every version of a dataset."""
    opengrade.delete_dataset(dataset, cascade=cascade)
    typer.echo(f"Deleted the dataset {printable(dataset)}.\n{CACHE_NOTE}")


@targets.command("create")
def create_target(
    name: str,
    source: Annotated[str, typer.Argument(metavar="FILE|URL", help="A target file, or a URL.")],
) -> None:
    """Store a target, in place of any of that name. Each ${NAME} is the operator's secret."""
    typer.echo(opengrade.create_target(name, source).name)


@targets.command("list")
def list_targets(as_json: AsJson = False) -> None:
    """List the project's targets."""
    found = open_project().list_targets().items
    print_list(found, as_json, lambda each: (each.name, each.url, f"{each.concurrency} at once"))


@targets.command("delete")
def delete_target(name: str) -> None:
    """Delete a target. Its runs stay."""
    open_project().delete_target(name)


@baselines.command("set")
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
    pin = opengrade.set_baseline(name, run, hold=hold)
    then = "is held there until it is unset" if hold else "follows later runs of that name"
    typer.echo(f"The baseline {printable(pin.name)} is run {pin.run_id}, and {then}.")


@baselines.command()
def unset(name: BaselineName) -> None:
    """Forget the accepted run, and release a hold. The run stays."""
    open_project().unset_baseline(name)
    typer.echo(f"The baseline {printable(name)} is no longer set.")


@baselines.command("list")
def list_baselines(as_json: AsJson = False) -> None:
    """List the baselines that have been set."""
    how = {True: "held", False: "follows later runs"}
    print_list(
        open_project().list_baselines().items,
        as_json,
        lambda pin: (pin.name, pin.run_id, how[pin.hold], local_time(pin.created_at)),
        "No baseline has been set. Set one with: opengrade baseline set NAME RUN",
    )


@projects.command("create")
def create_project(name: str) -> None:
    """Create a project, and print its id."""
    typer.echo(remote().create_project(name).id)


@projects.command("list")
def show_projects() -> None:
    """List the projects that the token can see."""
    for project in remote().list_projects():
        typer.echo(f"{project.id}\t{project.name}")


@tokens.command("create")
def create_token(
    name: str,
    scope: Annotated[
        list[str] | None,
        typer.Option(help="read, write, label, ingest or admin. Repeatable. Default: read, write."),
    ] = None,
    days: Annotated[
        int | None, typer.Option(min=1, max=36500, metavar="N", help="Until it expires.")
    ] = None,
) -> None:
    """Create a token for OPENGRADE_PROJECT, and print it. It cannot be shown again."""
    from opengrade.projects.tokens import NewToken

    expires_at = datetime.now(UTC) + timedelta(days=days) if days else None
    body = {"name": name, "scopes": scope or ["read", "write"], "expires_at": expires_at}
    typer.echo(remote().create_token(NewToken.model_validate(body)).token)


@tokens.command("list")
def list_tokens() -> None:
    """List the project's tokens."""
    from opengrade.core.records import every

    for token in every(remote().list_tokens):
        expiry = token.model_dump(mode="json")["expires_at"] or "never"
        state = "revoked" if token.revoked_at else f"expires {expiry}"
        typer.echo(f"{token.id}\t{token.name}\t{','.join(token.scopes)}\t{state}")


@tokens.command("revoke")
def revoke_token(token_id: str) -> None:
    """Revoke a token by its id."""
    remote().revoke_token(token_id)
