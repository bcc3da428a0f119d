import numpy as np
import pytest

from opengrade.core.result import EvaluationResult
from opengrade.evaluators.verdict import settle, vetted, without_content


@pytest.mark.parametrize(
    ("score", "label", "threshold", "stored", "overridden"),
    [
        (0.7 + 0.1, None, 0.8, "PASS", None),
        (0.79, None, 0.8, "FAIL", None),
        (0.5, "PASS", 0.8, "FAIL", "PASS"),
        (1.0, "FAIL", 0.0, "FAIL", None),
        (np.float32(0.5), None, 0.5, "PASS", None),
        (None, "pass", 1.0, "PASS", None),
    ],
)
def test_the_pass_rule(score, label, threshold, stored, overridden):
    result = settle(vetted(EvaluationResult(score, label)), threshold)
    assert (result.label, result.metadata.get("judge_label")) == (stored, overridden)


@pytest.mark.parametrize("score", [20240131, float("nan"), float("inf"), -0.1, "0.9", None])
def test_a_score_that_is_not_between_0_and_1_is_an_error(score):
    result = settle(vetted(EvaluationResult(score)), 0)
    assert (result.score, result.label) == (None, "ERROR")
    assert result.metadata["error_type"] == "invalid_score"


def test_metadata_becomes_storable():
    result = vetted(EvaluationResult(1, None, "a\x00\ud800", {"x": float("nan"), 2: {"b"}}))
    assert (result.explanation, result.metadata) == ("a\ufffd\ufffd", {"x": None, "2": ["b"]})


def test_without_content_only_numbers_and_verdicts_are_left():
    metadata = {"claims": [{"text": "secret", "verdict": "supported"}], "n": 1, "quote": "secret"}
    result = without_content(settle(EvaluationResult(1.0, None, "secret", metadata), 1))
    assert result.explanation is None
    assert result.metadata == {"claims": [{"verdict": "supported"}], "n": 1}
