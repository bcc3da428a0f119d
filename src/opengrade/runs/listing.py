"""Lists a project's runs, each with its verdict under the labels as they are now."""

from contextlib import suppress

from opengrade.core.errors import NotFoundError, StorageError
from opengrade.core.records import After, Limit, Page
from opengrade.core.threads import ahead
from opengrade.core.workspace import Workspace
from opengrade.runs.analyze import baseline_of
from opengrade.runs.control import current
from opengrade.runs.labels import Labels
from opengrade.runs.review import ReviewRequest, make_report
from opengrade.runs.run import LABELLED_VERDICTS, RUNS, Run

# A list decides runs again until it has read this many items, with each run counting for 100 more.
LISTED_ITEMS = 1200


def list_runs(
    project: Workspace, experiment_id: After = None, after: After = None, limit: Limit = 20
) -> Page[Run]:
    """Newest first. With a filter, a page may be short or empty and still have a next one."""
    found = RUNS.of(project).page(after=after, limit=limit, reverse=True)
    runs = [current(project, run) for run in found if experiment_id in (None, run.experiment_id)]
    _follow_labels(project, [run for run in runs if any(each.judge for each in run.evaluators)])
    return Page(items=runs, next=found[-1].id if len(found) == limit else None)


def _follow_labels(project: Workspace, judged: list[Run]) -> None:
    """Sets `by_labels`. What is decided is kept, so that the next list gets further."""
    if not judged:
        return
    labels, left = Labels(project, judged[0]), LISTED_ITEMS
    outdated = [run for run in judged if run.metrics and run.labels_id != labels.id]
    decided = ahead(LABELLED_VERDICTS.of(project).find, [run.id for run in outdated])
    for run, known in zip(outdated, decided, strict=True):
        if known and (known.labels_id, known.generation) == (labels.id, run.generation):
            run.by_labels = known.verdict
            continue
        run.by_labels = "undecided"
        with suppress(NotFoundError, StorageError):  # It may be deleted, or damaged.
            baseline = baseline_of(project, run) if run.items < left else None
            work = 100 + run.items + (baseline.items if baseline else 0)
            if work <= left and (baseline or not run.options.baseline):
                left, asked = left - work, ReviewRequest(follow_labels=True)
                again = make_report(
                    project, run.model_copy(deep=True), baseline, None, asked, labels
                )
                run.by_labels = again.run.gate.verdict if again.run.gate else None
