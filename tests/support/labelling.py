"""A custom judge whose scripted model fails the answers that say `wrong`."""

import json

from tests.support.judging import shown
from tests.support.stub_judge import Reply

TONE = [{"name": "tone", "kind": "llm_judge", "config": {"criteria": "It is polite."}}]
METRICS = "metrics: [{name: tone, kind: llm_judge, config: {criteria: It is polite.}}]"


def level(passes):
    return Reply(json.dumps({"note": "As it reads.", "level": 5 if passes else 1}))


def by_the_word(request):
    return level("wrong" not in shown(request))


def answers(*texts):
    return [
        {"id": f"q{n}", "input": f"Question {n}?", "actual_output": text}
        for n, text in enumerate(texts)
    ]
