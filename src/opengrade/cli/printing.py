"""What several commands print. Unlike `terminal`, it loads without the engine."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from opengrade.core.text import printable

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import Console

    from opengrade.datasets import Reading

R = TypeVar("R", bound="BaseModel")


def print_json(value: "BaseModel | Sequence[BaseModel]") -> None:
    if isinstance(value, Sequence):
        typer.echo(f"[{','.join(each.model_dump_json() for each in value)}]".encode())
    else:
        typer.echo(value.model_dump_json().encode())


def print_list(
    found: Sequence[R], as_json: bool, cells: Callable[[R], Iterable[str]], if_none: str = ""
) -> None:
    """Prints JSON, or a line of tab-separated cells for each record."""
    if as_json:
        print_json(found)
    elif lines := "\n".join("\t".join(map(printable, cells(each))) for each in found) or if_none:
        typer.echo(lines)


def print_written(path: Path) -> None:
    typer.echo(f"Wrote {printable(str(path))}", err=True)


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def print_mapping(console: "Console", reading: "Reading[Any]") -> None:
    """Say how a finished reading understood its file."""
    from rich.text import Text

    pairs = ", ".join(
        field if column == field else f"{field} ← {column}"
        for field, column in reading.mapping.items()
    )
    console.print(Text.assemble(("Read ", "dim"), printable(f"{reading.name}: {pairs}")))
    print_hints(console, reading)


def print_hints(console: "Console", reading: "Reading[Any]") -> None:
    from rich.text import Text

    for hint in reading.hints:
        console.print(Text.assemble(("Hint: ", "yellow"), printable(hint)))
