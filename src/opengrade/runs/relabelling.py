"""A finished run's figures and verdict under the labels as they are now."""

from opengrade.core.lines import read_blob
from opengrade.core.records import if_kept
from opengrade.core.workspace import Workspace
from opengrade.runs.finalize import summarized
from opengrade.runs.labels import Labels
from opengrade.runs.run import Run, keep_with

_FIGURES = ("labels_id", "status", "failed_items", "metrics", "causes", "worst")


def kept_relabelled(project: Workspace, run: Run, labels: Labels) -> Run | None:
    """Returns what `relabelled` would, if that takes no work or has been done before."""
    if run.labels_id == labels.id or not run.metrics:
        return run
    body = if_kept(read_blob, project.blobs, _blob(project, run))
    known = Run.model_validate_json(body) if body else None
    return _with_figures(run, known) if known and known.labels_id == labels.id else None


def relabelled(project: Workspace, run: Run, labels: Labels) -> Run:
    """Returns the run with new figures. Its gate is still the stored one."""
    if known := kept_relabelled(project, run, labels):
        return known
    alone = run.model_copy(deep=True)
    alone.options = run.options.model_copy(
        update={"baseline": None, "group_by": [], "policy": None}
    )
    fresh = summarized(project, alone, run.stop_reason, labels)
    keep_with(project, run, _blob(project, run), fresh.model_dump_json().encode())
    return _with_figures(run, fresh)


def _with_figures(run: Run, source: Run) -> Run:
    return run.model_copy(update={name: getattr(source, name) for name in _FIGURES})


def _blob(project: Workspace, run: Run) -> str:
    return f"{project.root}/runs/{run.id}/labelled/{run.generation}.json"
