"""People's labels, and a run's results as they stand under them.

Stored results are always the judge's own. A label is laid over them when they are read, so that
changing or removing it leaves no trace in any run.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from opengrade.core.encoding import digest
from opengrade.core.errors import InputError
from opengrade.core.identity import Record, now
from opengrade.core.result import FAIL, PASS, ItemResults, Result, SkipReason
from opengrade.core.workspace import Collection, Workspace
from opengrade.evaluators.content import JudgedContent
from opengrade.gate.summary import Summary
from opengrade.runs.run import Run
from opengrade.runs.shards import Commit, Shards

# The key of an overturned result's metadata that holds the label and the judge's own verdict.
LABELLED = "labelled"
# A judge decides these, and a gate may accept them. They must not let a failed answer through.
_SKIPS_BY_VERDICT = (SkipReason.NO_FACTUAL_CLAIMS, SkipReason.UNANSWERABLE)

LabelKey = Annotated[str, StringConstraints(pattern=r"^k[0-9a-f]{43}$")]
PassOrFail = Annotated[
    Literal["pass", "fail"], BeforeValidator(lambda word: str(word).strip().lower())
]
LabelNote = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]


class HumanLabel(Record):
    id: LabelKey = Field(description="A hash of the judge's kind and criteria, and what it read.")
    label: PassOrFail
    note: LabelNote = ""
    by: str = Field(description="The token's name, or on a laptop the user's.")
    at: datetime = Field(default_factory=now)
    imported_by: str | None = Field(default=None, description="Set if `by` is a file's word.")
    metric: str = Field(default="", description="Where it was given. It holds wherever `id` does.")
    item_id: str = ""
    run_id: str | None = None

    @property
    def told(self) -> str:
        return f"it is labelled {self.label} by {self.by}" + f": “{self.note}”" * bool(self.note)


HUMAN_LABELS = Collection("labels", HumanLabel, "label")


class Labels:
    """A project's labels at one moment. `id` names that state, and is None without any."""

    def __init__(self, project: Workspace, run: Run) -> None:
        judged = any(metric.judge for metric in run.evaluators)
        self.by_key = {each.id: each for each in HUMAN_LABELS.of(project).all()} if judged else {}
        verdicts = [(key, each.label) for key, each in self.by_key.items()]
        self.id = digest(verdicts)[:20] if verdicts else None


def judges_in(run: Run) -> dict[str, JudgedContent]:
    """Returns the run's metrics that can be labelled, by name."""
    found = {}
    for metric in run.evaluators:
        with suppress(InputError):
            found[metric.name] = JudgedContent(metric)
    return found


def can_label(result: Result) -> bool:
    """Whether it is a judge's verdict. A skip, an ERROR and a missing answer are not."""
    return result.label in (PASS, FAIL) and not (result.no_answer or result.no_documents)


def overturned(result: Result, given: HumanLabel) -> Result:
    label = given.label.upper()
    evades = label == FAIL and result.metadata.get("skip_reason") in _SKIPS_BY_VERDICT
    if result.label == label or not (can_label(result) or evades):
        return result
    judge = {"score": result.score, "label": result.label, "explanation": result.explanation}
    told = given.model_dump(mode="json", include={"id", "by", "at", "note"}) | {"judge": judge}
    said = f"labelled {given.label} by {given.by}" + f": {given.note[:500]}" * bool(given.note)
    score = "" if result.score is None else f", {result.score:.2f}"
    explanation = f"{said} (the judge said {result.label}{score})"
    return Result(float(label == PASS), label, explanation, result.metadata | {LABELLED: told})


def as_judged(result: Result) -> Result:
    """Undoes `overturned`."""
    metadata = dict(result.metadata)
    if not result.custom and (told := metadata.pop(LABELLED, None)):
        return Result(**told["judge"], metadata=metadata)
    return Result(result.score, result.label, result.explanation, metadata, result.custom)


class LabelledShards(Shards):
    """It is for reading only. Labels cost it one more read of each shard's items."""

    def __init__(self, project: Workspace, run: Run, labels: Labels | None = None) -> None:
        super().__init__(project, run)
        self.labels = labels or Labels(project, run)
        keys = self.labels.by_key
        self._judges = {
            name: content
            for name, content in (judges_in(run) if keys else {}).items()
            if any(key.startswith(content.prefix) for key in keys)
        }
        self._found: dict[int, dict[int, dict[str, HumanLabel]]] = {}
        # How many results people set, in each shard whose summary has been read.
        self.set_by_people: dict[int, int] = {}

    def labels_in(self, shard: int) -> Mapping[int, Mapping[str, HumanLabel]]:
        """Returns the labels of a shard's items, by offset and metric."""
        if self._judges and shard not in self._found:
            found: dict[int, dict[str, HumanLabel]] = {}
            for offset, item in enumerate(self.items(shard)):
                for name, content in self._judges.items():
                    if given := self.labels.by_key.get(content.key(item) or ""):
                        found.setdefault(offset, {})[name] = given
            self._found[shard] = found
        return self._found.get(shard, {})

    def results(
        self, shard: int, commit: Commit | None, start: int = 0, stop: int | None = None
    ) -> Iterator[ItemResults]:
        rows, found = super().results(shard, commit, start, stop), self.labels_in(shard)
        if not found:
            return rows
        return (_under(row, found.get(offset, {})) for offset, row in enumerate(rows, start))

    def summary(self, shard: int, commit: Commit | None) -> Summary | None:
        stored = super().summary(shard, commit)
        if stored is None or not (found := self.labels_in(shard)):
            return stored
        rows = list(self.results(shard, commit))
        summary = Summary.of(self._run.names, shard, rows)
        for offset, given in found.items():
            for name in given:
                summary.metrics[name].labelled += LABELLED in rows[offset].results[name].metadata
        self.set_by_people[shard] = sum(tally.labelled for tally in summary.metrics.values())
        return summary


def _under(row: ItemResults, labels: Mapping[str, HumanLabel]) -> ItemResults:
    for name, given in labels.items():
        row.results[name] = overturned(row.results[name], given)
    return row
