"""Accepted baselines, and runs from files, which are kept apart so that none is `latest`."""

from opengrade.domain.baseline import AcceptedBaseline
from opengrade.domain.run import Run
from opengrade.store.project import ProjectStore
from opengrade.store.records import Records

IMPORTED = "file-"


def imported(store: ProjectStore) -> Records[Run]:
    return Records(store.table, store.key("imported-runs"), Run, "imported run")


def accepted(store: ProjectStore) -> Records[AcceptedBaseline]:
    """Keyed by the digest of the name."""
    return Records(store.table, store.key("baselines"), AcceptedBaseline, "baseline")


def find_run(store: ProjectStore, run_id: str) -> Run | None:
    return (imported(store) if run_id.startswith(IMPORTED) else store.runs).find(run_id)
