import pytest

from opengrade.gate.causes import cause_of

KINDS = (
    "context_recall",
    "recall_at_k",
    "mrr",
    "groundedness",
    "correctness",
    "refusal",
    "latency",
)


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ("PPPPPPP", None),
        ("PPPPPPF", None),
        ("FFFFFPP", "retrieval_missed"),
        ("XFFPFPP", "retrieval_missed"),
        ("XXXDXXP", "retrieval_missed"),
        ("PFFPFPP", "not_used"),
        ("PPPSFFP", "not_used"),
        ("PPPFFPP", "made_up"),
        ("XXXXXRP", "made_up"),
        ("PPFPPPP", "ranked_low"),
        ("PPFPPPF", "ranked_low"),
        ("PPPAAAP", "no_answer"),
        ("EXXPFPP", "unclear"),
    ],
)
def test_the_earliest_stage_that_failed_is_blamed(marks, cause):
    assert cause_of(KINDS, tuple(marks)) == cause


def test_a_run_that_does_not_look_at_retrieval_has_no_causes():
    assert cause_of(("exact_match", "correctness"), ("F", "F")) is None
