"""One fixed item through the default judges: does the model answer, and in form?"""

from typing import NamedTuple

from opengrade.calibration.bench import Bench
from opengrade.calibration.sanity import runner_for
from opengrade.core.item import Item
from opengrade.core.result import Result
from opengrade.core.usage import Usage

# Of the answer's two claims one is made up, and it gives one of the reference's two.
ITEM: Item = {
    "id": "smoke",
    "input": "For how long can I borrow a company bicycle, and what must I wear?",
    "expected_output": "A bicycle can be borrowed for up to 14 days. A helmet must be worn.",
    "actual_output": "You can borrow a bicycle for up to 14 days. You must wear a yellow vest.",
    "context": {
        "documents": [
            {
                "id": "bicycles",
                "text": "Staff may borrow a company bicycle for up to 14 days. "
                "Riders must wear a helmet.",
            },
            {"id": "canteen", "text": "The canteen serves lunch from noon until two."},
        ]
    },
}
EXPECTED = {
    "groundedness": 0.5,
    "correctness": 0.5,
    "answer_relevance": 1.0,
    "context_precision": 1.0,
    "context_recall": 1.0,
}
ABOUT = 0.25


class Smoke(NamedTuple):
    results: dict[str, Result]
    usage: Usage

    @property
    def unexpected(self) -> list[str]:
        return [
            kind
            for kind, result in self.results.items()
            if result.score is None or abs(result.score - EXPECTED[kind]) > ABOUT
        ]


def smoke(bench: Bench, method: str = "default") -> Smoke:
    [results] = bench.score([(runner_for(bench, EXPECTED, method), ITEM)])
    return Smoke(results, bench.usage)
