"""`similarity`, through LiteLLM, against a loopback embedding model."""

import pytest

import opengrade
from tests.support.stub_judge import Handler

MODEL = {"kind": "similarity", "config": {"model": "openai/text-embedding-3-small"}}
VECTORS = {"east": [2, 0], "north-east": [1, 1], "west": [-1, 0], "none": [0, 0], "odd": [1, 0, 0]}


@pytest.fixture
def asked(judge, monkeypatch):
    requests = []

    def embed(self, request):
        requests.append(request["input"])
        data = [{"index": n, "embedding": VECTORS[text]} for n, text in enumerate(requests[-1])]
        usage = {"prompt_tokens": 1000, "total_tokens": 1000}
        self.send_json({"object": "list", "data": data[::-1], "model": "m", "usage": usage})

    monkeypatch.setattr(Handler, "embed", embed)
    return requests


def evaluated(*answers, reference="east", **options):
    items = [{"input": each, "answer": each, "ground_truths": reference} for each in answers]
    return opengrade.evaluate(items, metrics=[MODEL], progress=False, **options)


def test_it_is_scored_billed_and_cached(asked):
    answers = "east", "north-east", "west"
    assert (evaluated(*answers, dry_run=True).usage.llm_calls, asked) == (3, [])
    first, again = evaluated(*answers), evaluated(*answers)
    assert [line["score"] for line in first.results()] == pytest.approx([1, 0.5**0.5, 0])
    assert first.usage.cost_usd == pytest.approx(3 * 1000 * 0.02e-6)
    assert (again.usage.cache_hits, len(asked), again.metrics) == (3, 3, first.metrics)
    assert evaluated("west", reference=["east", "west"]).passed


def test_an_unusable_vector_or_a_spent_budget_is_no_score(asked):
    assert evaluated("none", "odd").metrics["similarity"].error_types == {"judge_output_invalid": 2}
    assert evaluated("east", "north-east", max_calls=1).metrics["similarity"].errors == 1


@pytest.mark.parametrize("config", [{}, MODEL["config"] | {"instructions": "Be kind."}])
def test_bad_config(config):
    with pytest.raises(opengrade.OpengradeError, match="config of similarity"):
        opengrade.evaluate([{"input": "?"}], metrics=[{"kind": "similarity", "config": config}])
