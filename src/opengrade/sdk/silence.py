"""Says what a run waits for when it makes no progress."""

import sys
import time

from opengrade.domain.run import Run
from opengrade.domain.text import printable

QUIET_SECONDS = 45.0


class Silence:
    def __init__(self) -> None:
        self._done, self._since, self._told = 0, time.monotonic(), 0

    def watch(self, run: Run) -> None:
        now = time.monotonic()
        if run.done != self._done:
            self._done, self._since, self._told = run.done, now, 0
        elif now - self._since > QUIET_SECONDS * 2**self._told:
            self._told += 1
            sys.stderr.write(
                f"No item has finished for {now - self._since:.0f} s. Waiting for "
                f"{printable(_awaited(run))}. `opengrade cancel {run.id}` keeps what is scored.\n"
            )


def _awaited(run: Run) -> str:
    from opengrade.evaluators.computed import Computed
    from opengrade.evaluators.registry import BUILT_IN

    if run.plan_id is None:
        return "the run to be planned"
    awaited = {
        f"the judge {each.judge.model}" if each.judge else f"the evaluator {each.name}"
        for each in run.evaluators
        if (each.judge and each.judge.model) or each.kind not in (*BUILT_IN, Computed.kind)
    }
    return " or ".join(sorted(awaited)) or "the run's workers"
