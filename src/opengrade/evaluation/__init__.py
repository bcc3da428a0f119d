"""What is needed to write an evaluator, and to try one on a sample."""

from opengrade.core.item import EvaluationSample
from opengrade.core.result import EvaluationResult, SkipReason
from opengrade.evaluation import outcomes
from opengrade.evaluation.standalone import create_evaluator
from opengrade.evaluators.base import Check, Evaluator, View
from opengrade.evaluators.registry import register_evaluator

__all__ = [
    "Check",
    "EvaluationResult",
    "EvaluationSample",
    "Evaluator",
    "SkipReason",
    "View",
    "create_evaluator",
    "outcomes",
    "register_evaluator",
]
