"""Commands for stored datasets."""

from pathlib import Path
from typing import Annotated

import typer

from opengrade.cli.options import AsJson, DatasetOutput
from opengrade.core.errors import InputError
from opengrade.core.text import printable

app = typer.Typer(no_args_is_help=True, help="List, download and delete stored datasets.")

StoredDataset = Annotated[str, typer.Argument(metavar="DATASET", help="A dataset's name or id.")]
CACHE_NOTE = "Judges' cached replies may quote items: `opengrade judge clear-cache --gold`."


@app.command("list")
def list_datasets(as_json: AsJson = False) -> None:
    """List the latest version of each dataset."""
    from rich.table import Table

    from opengrade.cli import terminal
    from opengrade.sdk import stored

    found = stored.list_datasets()
    if as_json:
        terminal.print_json(found)
        return
    table = Table("Name", "Version", "Items", "Stored", "Id", box=None, pad_edge=False)
    for each in found:
        when = terminal.local_time(each.created_at)
        table.add_row(printable(each.name), str(each.version), f"{each.items:,}", when, each.id)
    terminal.output().print(table if found else "No datasets are stored.")


@app.command()
def download(
    dataset: StoredDataset,
    output: DatasetOutput = Path("dataset.jsonl"),
    version: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: the latest.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file.")] = False,
) -> None:
    """Write a dataset to a file."""
    from opengrade.sdk.stored import download_dataset

    if output.exists() and not force:
        raise InputError(f"{output} exists; pass --force to replace it")
    download_dataset(dataset, output, version=version)
    typer.echo(f"Wrote {printable(str(output))}", err=True)


@app.command()
def delete(
    dataset: StoredDataset,
    cascade: Annotated[
        bool, typer.Option("--cascade", help="Also delete its runs and their outputs.")
    ] = False,
) -> None:
    """Delete every version of a dataset."""
    from opengrade.sdk.stored import delete_dataset

    delete_dataset(dataset, cascade=cascade)
    typer.echo(f"Deleted the dataset {printable(dataset)}.\n{CACHE_NOTE}")
