"""The rows that a run scores: the items of its cut, once for each trial and each turn."""

from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import cast

from opengrade.core.conversation import each_question, each_reply
from opengrade.core.encoding import from_json, to_json
from opengrade.core.errors import ErrorType, InputError
from opengrade.core.item import Item, row_id, split_row_id
from opengrade.core.spill import Spill
from opengrade.projects.outputs import with_output
from opengrade.runs.cuts import rank
from opengrade.runs.run import RunOptions

MAX_TRIALS = 1000
MAX_PLAYED_TURNS = 100
_MISSING = {
    "output_error": "other items have more trials than this one",
    "outage": ErrorType.MISSING_TRIAL.value,
}

# Each call reads the experiment's items anew.
Lines = Callable[[], Iterator[bytes]]


def planned_rows(lines: Lines, options: RunOptions) -> Iterator[bytes]:
    """Yields JSON Lines. A conversation's turns come as one, since a shard must hold them all."""
    reshaped = options.each_turn or (options.trials or 1) > 1
    has_trials = False
    with Spill() as admitted:
        chosen = _choose(lines, options, admitted)
        for line in lines():
            has_trials = has_trials or b"@trial=" in line
            if not (options.cut or reshaped):
                yield line
            elif chosen(item := from_json(line)):
                for trial in _trials(item, options.trials or 1):
                    yield b"".join(to_json(row) + b"\n" for row in _turns(trial, options))
        for trial in filter(chosen, _missing_trials(lines)) if has_trials else ():
            rows = (with_output(dict(row), _MISSING) for row in _turns(trial, options))
            yield b"".join(to_json(row) + b"\n" for row in rows)


def _choose(lines: Lines, options: RunOptions, admitted: Spill) -> Callable[[Item], bool]:
    """An item is in or out with all of its trials."""
    if not options.cut:
        return lambda _: True
    for item in filter(options.admits, map(from_json, lines())):
        admitted.add(split_row_id(item["id"]).item)
    if not len(admitted):
        raise InputError(f"no item meets {options.cut}; a key is `id` or one of the metadata")
    last = options.last_rank(name for name, _ in admitted.items())

    def chosen(item: Item) -> bool:
        name = split_row_id(item["id"]).item
        return admitted.get(name) is not None and (last is None or rank(name) <= last)

    return chosen


def _as_trial(item: Item, number: int) -> Item:
    named = split_row_id(item["id"])
    return item | {"id": row_id(named.item, number, named.turn), "trial": number}


def _trials(item: Item, trials: int) -> list[Item]:
    if trials == 1:
        return [item]
    if "trial" in item:
        raise InputError("the dataset numbers its trials already; leave out --trials")
    return [_as_trial(item, number) for number in range(1, trials + 1)]


def _turns(item: Item, options: RunOptions) -> list[Item]:
    if not options.each_turn or split_row_id(item["id"]).turn:
        return [item]
    if not options.asks:
        return list(each_reply(item))
    turns = list(islice(each_question(item), MAX_PLAYED_TURNS + 1))
    if len(turns) > MAX_PLAYED_TURNS:
        raise InputError(f"an item has over {MAX_PLAYED_TURNS} user turns, which is the limit")
    return turns


def _missing_trials(lines: Lines) -> Iterator[Item]:
    """Yields a stand-in for each trial that an item lacks, so that losing a bad one cannot help."""
    most, first = 0, 1
    with Spill() as numbers:
        for item in map(from_json, lines()):
            name, trial, _ = split_row_id(item["id"])
            had = {*from_json(numbers.get(name) or b"[]"), trial}
            numbers.put(name, to_json(list(had)))
            most, first = max(most, len(had)), 0 if trial == 0 else first
            if most > MAX_TRIALS:
                raise InputError(f"an item has over {MAX_TRIALS:,} trials, which is the limit")
        for item in map(from_json, lines()):
            name = split_row_id(item["id"]).item
            if body := numbers.get(name):
                numbers.put(name, b"")
                had = set(from_json(body))
                for number in islice((n for n in count(first) if n not in had), most - len(had)):
                    yield _as_trial(cast(Item, item), number)
