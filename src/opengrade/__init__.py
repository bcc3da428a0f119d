"""Score RAG and LLM applications, and decide whether a release may ship."""

from typing import TYPE_CHECKING

from opengrade.shipped import __version__ as __version__

if TYPE_CHECKING:
    from opengrade.core.errors import OpengradeError
    from opengrade.sdk.answers import Answer
    from opengrade.sdk.code_metrics import metric
    from opengrade.sdk.evaluating import (
        aevaluate,
        aevaluate_retrieval,
        evaluate,
        evaluate_retrieval,
    )
    from opengrade.sdk.evaluation import Evaluation
    from opengrade.sdk.llm_judge import LlmJudge
    from opengrade.sdk.stored import (
        delete_dataset,
        download_dataset,
        list_baselines,
        list_datasets,
        set_baseline,
        unset_baseline,
    )
    from opengrade.sdk.tracing import (
        flush_traces,
        output_of,
        set_retrieval_documents,
        trace,
        tracer_provider,
    )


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
    "Evaluation": "sdk.evaluation",
    "LlmJudge": "sdk.llm_judge",
    "OpengradeError": "core.errors",
    "aevaluate": "sdk.evaluating",
    "aevaluate_retrieval": "sdk.evaluating",
    "delete_dataset": "sdk.stored",
    "download_dataset": "sdk.stored",
    "evaluate": "sdk.evaluating",
    "evaluate_retrieval": "sdk.evaluating",
    "flush_traces": "sdk.tracing",
    "list_baselines": "sdk.stored",
    "set_baseline": "sdk.stored",
    "unset_baseline": "sdk.stored",
    "list_datasets": "sdk.stored",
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
