"""Score RAG and LLM applications, and decide whether a release may ship."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opengrade.domain.errors import OpengradeError
    from opengrade.sdk.answers import Answer
    from opengrade.sdk.baselines import list_baselines, set_baseline, unset_baseline
    from opengrade.sdk.code_metrics import metric
    from opengrade.sdk.evaluating import (
        aevaluate,
        aevaluate_retrieval,
        evaluate,
        evaluate_retrieval,
    )
    from opengrade.sdk.llm_judge import LlmJudge
    from opengrade.sdk.outcome import Evaluation
    from opengrade.sdk.stored_datasets import delete_dataset, download_dataset, list_datasets
    from opengrade.sdk.tracing import (
        flush_traces,
        output_of,
        set_retrieval_documents,
        trace,
        tracer_provider,
    )

__version__ = "0.1.0"

__all__ = [
    "Answer",
    "Evaluation",
    "LlmJudge",
    "OpengradeError",
    "aevaluate",
    "aevaluate_retrieval",
    "delete_dataset",
    "download_dataset",
    "evaluate",
    "evaluate_retrieval",
    "flush_traces",
    "list_baselines",
    "list_datasets",
    "metric",
    "output_of",
    "set_baseline",
    "set_retrieval_documents",
    "trace",
    "tracer_provider",
    "unset_baseline",
]

_HOMES = {
    "Answer": "sdk.answers",
    "Evaluation": "sdk.outcome",
    "LlmJudge": "sdk.llm_judge",
    "OpengradeError": "domain.errors",
    "aevaluate": "sdk.evaluating",
    "aevaluate_retrieval": "sdk.evaluating",
    "delete_dataset": "sdk.stored_datasets",
    "download_dataset": "sdk.stored_datasets",
    "evaluate": "sdk.evaluating",
    "evaluate_retrieval": "sdk.evaluating",
    "flush_traces": "sdk.tracing",
    "list_baselines": "sdk.baselines",
    "set_baseline": "sdk.baselines",
    "unset_baseline": "sdk.baselines",
    "list_datasets": "sdk.stored_datasets",
    "metric": "sdk.code_metrics",
    "output_of": "sdk.tracing",
    "set_retrieval_documents": "sdk.tracing",
    "trace": "sdk.tracing",
    "tracer_provider": "sdk.tracing",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Each name loads on first use, so that importing the package costs nothing."""
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'opengrade' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"opengrade.{_HOMES[name]}"), name)
        return value
