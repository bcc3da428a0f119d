"""Every way in has the same operations, and starts a run by the same steps."""

from inspect import isfunction

import pytest

import opengrade
from opengrade.project import Project
from opengrade.runs.start import RunStarter
from opengrade.sdk.client import RemoteProject
from tests.support.releases import rows


def test_the_client_replaces_every_operation_that_needs_the_store():
    operations = {
        name
        for owner in (Project, RunStarter)
        for name, member in vars(owner).items()
        if isfunction(member) and "." not in member.__qualname__
    }
    assert {"get_run", "store_dataset"} <= operations
    assert operations - vars(RemoteProject).keys() == set()


def test_a_dry_run_counts_the_calls_of_the_run_and_never_passes(host):
    items, metrics = rows(3), ["answer_relevance"]
    estimate = opengrade.evaluate(items, metrics=metrics, dry_run=True)
    assert not estimate
    assert estimate.items == 3
    # Had it called the judge, the run would find the replies in the cache.
    assert (
        opengrade.evaluate(items, metrics=metrics).usage.llm_calls == estimate.usage.llm_calls > 0
    )


def test_a_repeated_key_returns_the_first_run_without_calling_the_task(host):
    asked = []

    def app(question):
        asked.append(question)
        return "At nine."

    def evaluate(count):
        return opengrade.evaluate(rows(count), app, ["exact_match"], idempotency_key="build-7")

    assert evaluate(2).id == evaluate(2).id
    with pytest.raises(opengrade.OpengradeError, match="different request"):
        evaluate(3)
    assert len(asked) == 2
