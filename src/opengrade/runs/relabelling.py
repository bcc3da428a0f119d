"""A finished run's figures and verdict under the labels as they are now."""

from contextlib import suppress

from opengrade.core.errors import NotFoundError
from opengrade.core.workspace import Workspace
from opengrade.runs.finalize import summarized
from opengrade.runs.labels import Labels
from opengrade.runs.run import Run, stored_run

_FIGURES = ("labels_id", "status", "failed_items", "metrics", "causes", "worst")


def kept_relabelled(project: Workspace, run: Run, labels: Labels) -> Run | None:
    """Returns what `relabelled` would, if that takes no work or has been done before."""
    if run.labels_id == labels.id or not run.metrics:
        return run
    with suppress(NotFoundError), project.blobs.get(_blob(project, run)) as stream:
        known = Run.model_validate_json(stream.read())
        if known.labels_id == labels.id:
            return _with_figures(run, known)
    return None


def relabelled(project: Workspace, run: Run, labels: Labels) -> Run:
    """Returns the run with new figures. Its gate is still the stored one."""
    if known := kept_relabelled(project, run, labels):
        return known
    alone = run.model_copy(deep=True)
    alone.options = run.options.model_copy(
        update={"baseline": None, "group_by": [], "policy": None}
    )
    fresh = summarized(project, alone, run.stop_reason, labels)
    project.blobs.put(_blob(project, run), [fresh.model_dump_json().encode()])
    if stored_run(project, run.id) is None:
        project.blobs.delete(_blob(project, run))
    return _with_figures(run, fresh)


def _with_figures(run: Run, source: Run) -> Run:
    return run.model_copy(update={name: getattr(source, name) for name in _FIGURES})


def _blob(project: Workspace, run: Run) -> str:
    return f"{project.root}/runs/{run.id}/labelled/{run.generation}.json"
