"""Commands that compare, gate, report on and export a finished run."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import opengrade
from opengrade.cli.connecting import open_project
from opengrade.cli.options import AsJson, RunReference
from opengrade.cli.printing import local_time, print_list, print_written
from opengrade.core.files import check_writable
from opengrade.core.text import printable

if TYPE_CHECKING:
    from opengrade.project import Project
    from opengrade.report.files import Format as Form
    from opengrade.runs.review import RunReport


_A_RUN = "A run's id, its name, or an exported file."
Baseline = Annotated[str | None, typer.Option(metavar="RUN", help=f"To compare with. {_A_RUN}")]
PolicyFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A policy, in place of the run's own.")
]
GroupBy = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY",
        help="Break down by a key of the items' metadata, METRIC.KEY or likely_cause. Repeatable.",
    ),
]
JunitFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")]
MarkdownFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write a summary for a pull request.")
]
HtmlFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the HTML report.")]
MinScored = Annotated[
    float | None,
    typer.Option(
        min=0, max=1, metavar="SHARE", help="Accept skips, down to this share of scored items."
    ),
]


_SUFFIXES: dict[str, "Form"] = {".md": "markdown", ".xml": "junit"}

baselines = typer.Typer(no_args_is_help=True, help="Accept a run as the baseline of a name.")

BaselineName = Annotated[str, typer.Argument(metavar="NAME", help="What --baseline is given.")]


class Mismatch(StrEnum):
    DATASET = "dataset"
    JUDGE = "judge"
    BOTH = "true"


AllowMismatch = Annotated[
    list[Mismatch] | None,
    typer.Option(
        case_sensitive=False,
        metavar="WHAT",
        help="Accept another `dataset` or `judge` than the baseline's; `true` for both.",
    ),
]


def allowed(given: list[Mismatch] | None) -> bool | Literal["dataset", "judge"]:
    if set(given or ()) == {Mismatch.DATASET}:
        return "dataset"
    return "judge" if set(given or ()) == {Mismatch.JUDGE} else bool(given)


def report_files(
    junit: Path | None, markdown: Path | None, html: Path | None
) -> dict["Form", Path]:
    asked: dict[Form, Path | None] = {"junit": junit, "markdown": markdown, "html": html}
    files = {form: path for form, path in asked.items() if path}
    for path in files.values():
        check_writable(path)
    return files


def compare(
    candidates: Annotated[
        list[str], typer.Argument(metavar="RUN...", help=f"{_A_RUN} Several get a column each.")
    ],
    baseline: Annotated[str, typer.Argument(metavar="BASELINE", help=_A_RUN)],
    group_by: GroupBy = None,
    as_json: AsJson = False,
) -> None:
    """Show what got better or worse, item by item. To exit with a verdict, use `gate`."""
    from opengrade.cli import terminal

    reviews = {each: _review(each, baseline, None, group_by) for each in candidates}
    if len(candidates) == 1:
        terminal.print_comparison(*reviews[candidates[0]], as_json)
    else:
        terminal.print_comparisons({each: found for each, (_, found) in reviews.items()}, as_json)


def gate(
    run: RunReference,
    policy: PolicyFile = None,
    baseline: Baseline = None,
    min_scored: MinScored = None,
    allow_mismatch: AllowMismatch = None,
    group_by: GroupBy = None,
    junit: JunitFile = None,
    markdown: MarkdownFile = None,
    html: HtmlFile = None,
    as_json: AsJson = False,
) -> None:
    """Decide again whether a run may ship. It scores nothing, and exits with the verdict."""
    from opengrade.cli import terminal

    files = report_files(junit, markdown, html)
    project, review = _review(
        run, baseline, policy, group_by, min_scored, allow_mismatch, again=True
    )
    terminal.conclude_review(project, review, as_json, files)


def report(
    run: RunReference,
    baseline: Baseline = None,
    policy: PolicyFile = None,
    min_scored: MinScored = None,
    allow_mismatch: AllowMismatch = None,
    group_by: GroupBy = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Default: report.html, or standard output for the other formats.",
        ),
    ] = None,
    form: Annotated[
        Literal["html", "markdown", "junit"] | None,
        typer.Option("--format", case_sensitive=False, help="Default: by the file's ending."),
    ] = None,
    with_items: Annotated[
        bool, typer.Option("--with-items", help="Quote the worst items in Markdown and JUnit.")
    ] = False,
    max_items: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Of a larger run, HTML holds failing items only."),
    ] = 10_000,
) -> None:
    """Write a run as one HTML file, as Markdown, or as JUnit XML."""
    from opengrade.report.files import render, write

    chosen = form or _SUFFIXES.get(output.suffix.lower() if output else "", "html")
    project, review = _review(run, baseline, policy, group_by, min_scored, allow_mismatch)
    chunks = render(project, review, chosen, with_items=with_items, max_items=max_items)
    path = output or Path("report.html" if chosen == "html" else "-")
    if str(path) == "-":
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    else:
        write(path, chunks)
        print_written(path)


def export(
    run: RunReference,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Compressed if it ends in .gz.")
    ] = Path("baseline.jsonl.gz"),
    as_baseline: Annotated[
        bool,
        typer.Option(
            "--as-baseline", help="Leave the file as it is if the run regressed, shrank or stopped."
        ),
    ] = False,
) -> None:
    """Write a run as a file that --baseline takes. It holds the items and gold claims."""
    from opengrade.report import files as reporting

    project = open_project()
    found = project.find_run(run)
    if as_baseline and found.finished and (why := project.get_fitness(found.id).unfit):
        kept = f"{printable(str(output))} is left as it is"
        typer.echo(f"Run {found.id} {why}, so {kept}. To accept it, omit --as-baseline.", err=True)
        return
    reporting.export(project, found, output)
    print_written(output)


def _review(
    run: str,
    baseline: str | None,
    policy: Path | None,
    group_by: list[str] | None,
    min_scored: float | None = None,
    allow_mismatch: list[Mismatch] | None = None,
    *,
    again: bool = False,
) -> tuple["Project", "RunReport"]:
    from opengrade.cli import terminal
    from opengrade.gate.policy import load_policy
    from opengrade.runs.review import ReviewRequest
    from opengrade.sdk.sources import placed

    rules = load_policy(policy) if policy else None
    project = open_project()
    finished = terminal.follow(project, project.run_or_file(run))
    request = ReviewRequest(
        baseline=None if baseline is None else project.baseline_reference(baseline),
        policy=rules,
        min_scored=min_scored,
        allow_mismatch=allowed(allow_mismatch),
        group_by=group_by or [],
        decide_again=again,
    )
    with placed(None, policy):
        return project, project.report(finished.id, request)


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
