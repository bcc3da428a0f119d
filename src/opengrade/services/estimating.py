"""The bill for a run, before it is made."""

import asyncio
from itertools import islice

from opengrade.domain.encoding import Json, from_json
from opengrade.domain.errors import InputError
from opengrade.domain.run import Estimate, PackRequest
from opengrade.evaluators.runner import Runner
from opengrade.pipeline.items import ExperimentItems
from opengrade.pipeline.runtime import Runtime
from opengrade.services.columns import check_columns
from opengrade.services.starting import select
from opengrade.store.project import ProjectStore

_ITEMS_AT_ONCE = 32


def estimate(
    runtime: Runtime, store: ProjectStore, *, experiment_id: str, request: Json
) -> Estimate:
    """Walks the real judges through every item, with placeholders for the uncached replies."""
    options = PackRequest.model_validate(request)
    experiment = store.experiments.get(experiment_id)
    metrics = select(runtime, store, experiment, options).metrics
    check_columns(store, experiment, metrics, options)
    judges = [metric for metric in metrics if metric.judge]
    if any(metric.judge and not metric.judge.model for metric in judges):
        raise InputError("there is no judge model to estimate for; set LLM_MODEL")
    runner = Runner(judges, retrieval_only=options.retrieval_only)

    async def walk() -> Estimate:
        session = runtime.judge_session(
            store.project_id, use_cache=not options.no_cache, dry_run=True
        )
        items, count = map(from_json, ExperimentItems(store, experiment).lines()), 0
        while batch := list(islice(items, _ITEMS_AT_ONCE)):
            await asyncio.gather(*(runner.score(item, session.for_item()) for item in batch))
            count += len(batch)
        return Estimate(items=count, usage=session.usage)

    return asyncio.run(walk())
