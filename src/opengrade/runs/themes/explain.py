"""Explains a run: sorts its failures, and its baseline's, into themes."""

import time
from contextlib import aclosing

from pydantic import Field

from opengrade.core.errors import ConflictError, InputError, ScoringError
from opengrade.core.identity import Name
from opengrade.core.models import Record, Request
from opengrade.core.ports import Sampling
from opengrade.core.threads import block_on
from opengrade.core.usage import Budget
from opengrade.core.workspace import Collection, Workspace
from opengrade.llm.session import JudgeSession
from opengrade.runs.baselines.lookup import for_comparison
from opengrade.runs.control import finished_run, get_run
from opengrade.runs.run import Run
from opengrade.runs.themes.counting import counted_theme
from opengrade.runs.themes.failures import Failures, failures_of
from opengrade.runs.themes.sorting import MAX_THEMES, Proposal, Sorter
from opengrade.runs.themes.stored import OTHER, UNREAD, Themes, store_themes, stored_themes

_PROGRESS_SECONDS = 900


class Explain(Request):
    run: Name = Field(description="A run's id or name.")
    baseline: Name | None = Field(default=None, description="Count the same themes in this run.")
    budget: Budget = Budget()
    no_cache: bool = False
    dry_run: bool = Field(default=False, description="Only estimate the calls and their cost.")


class Explaining(Record):
    done: int = 0
    total: int = 0


class RunThemes(Record):
    themes: Themes | None = Field(description="Null until the run has been explained.")
    progress: Explaining | None = Field(description="While it is being explained.")


_EXPLAINING = Collection("explaining", Explaining, "explanation")


def get_themes(project: Workspace, run_id: str) -> RunThemes:
    """The themes of a run's failures."""
    run = get_run(project, run_id)
    progress = _EXPLAINING.of(project).find(run.id)
    return RunThemes(themes=stored_themes(project, run), progress=progress)


def explain_run(project: Workspace, request: Explain) -> Themes:
    """Have the judge model sort a run's failures into themes, which are stored with the run."""
    run, judge = finished_run(project, request.run), project.runtime.judge
    baseline = for_comparison(project, request.baseline, run).run if request.baseline else None
    if judge.model is None:
        raise InputError("themes need a model; set LLM_MODEL")
    if not project.runtime.capture_content:
        raise InputError("themes need the judges' notes, and CONTENT_CAPTURE_ENABLED is false")
    theirs = failures_of(project, baseline, run) if baseline else None
    ours = failures_of(project, run, baseline)
    session = JudgeSession(
        project, use_cache=not request.no_cache, budget=request.budget, dry_run=request.dry_run
    )

    def note(done: int, total: int) -> None:
        if not request.dry_run:
            until = int(time.time()) + _PROGRESS_SECONDS
            _EXPLAINING.of(project).put(
                run.id, Explaining(done=done, total=total), expires_at=until
            )

    sampling = Sampling(judge.model, judge.temperature, judge.seed, judge.reasoning_effort)
    sorter = Sorter(session, sampling, note)
    try:
        block_on(_sort(project, sorter, ours, theirs, _known(project, baseline)))
    except ScoringError as problem:
        raise ConflictError(f"the model proposed no themes: {problem}") from None
    finally:
        _EXPLAINING.of(project).delete(run.id)

    assigned = {} if request.dry_run else sorter.assigned
    *found, other, unread = (
        counted_theme(each, assigned, ours, theirs)
        for each in [*sorter.themes, Proposal(OTHER, "", ""), Proposal(UNREAD, "", "")]
    )
    found = [each for each in found if each.count or (each.baseline and each.baseline.count)]
    found.sort(
        key=lambda each: ((each.baseline.count if each.baseline else 0) - each.count, -each.count)
    )
    themes = Themes(
        run_id=run.id,
        baseline_id=baseline.id if baseline else None,
        failures=ours.count,
        assigned=len(ours.sample),
        baseline_failures=theirs.count if theirs else None,
        themes=found,
        other=other,
        unread=unread,
        problem=sorter.problem,
        model=judge.model,
        usage=session.usage,
        dry_run=request.dry_run,
    )
    if not request.dry_run:
        store_themes(
            project, run, themes, {each.item_id: assigned[each.text] for each in ours.sample}
        )
    return themes


def _known(project: Workspace, baseline: Run | None) -> list[Proposal]:
    """A baseline that has been explained keeps its themes, so that they can be followed."""
    earlier = stored_themes(project, baseline) if baseline else None
    present = (each for each in earlier.themes if each.count) if earlier else ()
    largest = sorted(present, key=lambda each: -each.count)[:MAX_THEMES]
    return [Proposal(each.name, each.definition, each.advice) for each in largest]


async def _sort(
    project: Workspace,
    sorter: Sorter,
    ours: Failures,
    theirs: Failures | None,
    known: list[Proposal],
) -> None:
    earlier = theirs.sample if theirs else []
    failed_before = {each.item_id for each in earlier}
    new = [each for each in ours.sample if each.item_id not in failed_before]
    if ours.sample or earlier:
        async with aclosing(project.runtime.llm):
            await sorter.sort(new, [*ours.sample, *earlier], known)
