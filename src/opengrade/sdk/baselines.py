"""Choosing which run a name stands for as a baseline."""

from pathlib import Path

from pydantic import ValidationError

from opengrade.domain.baseline import AcceptedBaseline, NewBaseline
from opengrade.domain.errors import InputError, explain
from opengrade.sdk.backend import Backend
from opengrade.sdk.connect import connect
from opengrade.sdk.outcome import Evaluation
from opengrade.sdk.selection import File


def set_baseline(name: str, run: File | Evaluation, *, hold: bool = False) -> AcceptedBaseline:
    """Accepts a run, whatever its verdict. Unless held, the name then follows later runs."""
    return accept(connect(), name, run.id if isinstance(run, Evaluation) else run, hold)


def unset_baseline(name: str) -> None:
    """Forgets the accepted run, and releases a hold."""
    connect().unset_baseline(name)


def list_baselines() -> list[AcceptedBaseline]:
    return connect().baselines()


def accept(backend: Backend, name: str, run: File, hold: bool) -> AcceptedBaseline:
    found = backend.run_or_file(run if isinstance(run, str) else Path(run))
    try:
        request = NewBaseline(name=name, run=found.id, hold=hold)
    except ValidationError as problem:
        raise InputError(explain(problem)) from None
    return backend.set_baseline(request)
