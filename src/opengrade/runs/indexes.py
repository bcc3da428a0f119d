"""Indexes of a finished run, of a few bytes for each item.

Making one takes a pass over the run, so it is then kept, and deleted with the run.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate, chain, repeat
from typing import NamedTuple, Self

import msgspec

from opengrade.core.encoding import digest
from opengrade.core.item import split_row_id
from opengrade.core.lines import read_blob
from opengrade.core.records import if_stored
from opengrade.core.threads import ahead
from opengrade.core.workspace import Workspace
from opengrade.gate.comparison import Move
from opengrade.gate.pairs import Place
from opengrade.gate.summary import position
from opengrade.runs.analyze import METHOD, Pairing, Watcher
from opengrade.runs.labels.overlay import LabelledShards, Labels, RunJudges, judges_in
from opengrade.runs.results import place_of, searched_text, stretches
from opengrade.runs.run import Run, keep_with
from opengrade.runs.shards import Shards
from opengrade.runs.themes.stored import Grouper
from opengrade.runs.trials import ScoredRow, flaky_marks, scored_rows

# In an index of moves, of labels or of flaky items, a letter for each metric.
MOVE_LETTERS = {Move.WORSE: "w", Move.NEWLY_FAILING: "F", Move.BETTER: "b", Move.NEWLY_PASSING: "P"}
LABELLED, DISPUTED, FLAKY, PLAIN = "l", "d", "f", "."


class Index(msgspec.Struct, gc=False):
    """A short text for each item, in the run's order. Items share a few of them."""

    texts: list[str]
    numbers: list[int]
    # Of an index of moves: each item's position in the baseline, or nothing.
    partners: list[str] = []

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        known: dict[str, int] = {}
        numbers = [known.setdefault(text, len(known)) for text in texts]
        return cls(list(known), numbers)

    def narrow(self, items: Iterable[int], admits: Callable[[str], bool]) -> list[int]:
        admitted, numbers = list(map(admits, self.texts)), self.numbers
        return [item for item in items if admitted[numbers[item]]]


class Recipe(NamedTuple):
    key: str
    make: Callable[[], Index]


class Indexes:
    """The indexes of one finished run, under the project's present labels."""

    def __init__(self, project: Workspace, run: Run) -> None:
        self._project, self._run, self._labels = project, run, Labels(project, run)
        self.shards = LabelledShards(project, run, self._labels)
        self._folder = f"{project.root}/runs/{run.id}/indexes"
        # The number of each shard's first item, and then the count of all.
        self.starts = [0, *accumulate(planned["items"] for planned in self.shards.manifest())]

    def marks(self) -> Recipe:
        """Each item's marks; see `gate.columns`."""

        def read(shard: int) -> list[str]:
            sheet = self.shards.columns(shard, self.shards.commit_of(shard))
            return ["".join(marks) for _, marks, _ in sheet.rows()]

        return self._recipe(["marks"], lambda: Index.of(self._each(read)))

    def items(self) -> Recipe:
        """The id of the item that each row is a trial or turn of. No label changes it."""
        run, shards = self._run, Shards(self._project, self._run)

        def make() -> Index:
            return Index.of(split_row_id(row.item_id).item for row in scored_rows(shards))

        return Recipe(f"{self._folder}/items-{run.generation}", make)

    def flaky(self) -> Recipe:
        def make() -> Index:
            letters: dict[int, list[str]] = {}
            steady = PLAIN * len(self._run.names)
            for place, column in flaky_marks(self.shards):
                letters.setdefault(self.number_of(place), list(steady))[column] = FLAKY
            return Index.of("".join(letters.get(n, steady)) for n in range(self.starts[-1]))

        return self._recipe(["flaky"], make)

    def labelled(self) -> Recipe:
        def read(shard: int) -> list[str]:
            size = self.starts[shard + 1] - self.starts[shard]
            return [self.label_letters(shard, offset) for offset in range(size)]

        return self._recipe(["labelled"], lambda: Index.of(self._each(read)))

    def label_letters(self, shard: int, offset: int) -> str:
        letters = dict.fromkeys(self._run.names, PLAIN)
        for name, given in self.shards.labels_in(shard).get(offset, {}).items():
            held = self._judges.holding(name, self._labels.by_content[given.id])
            letters[name] = DISPUTED if len({each.label for each in held}) > 1 else LABELLED
        return "".join(letters.values())

    @cached_property
    def _judges(self) -> RunJudges:
        return judges_in(self._run)

    def matches(self, words: list[str], group_by: str | None, group: str | None) -> Recipe:
        """A text that is not empty for each item that has the words, and is in the group."""
        run, shards = self._run, self.shards
        grouper = Grouper(self._project, run, [group_by])
        key = grouper.key(group_by, run) if group_by else None

        def read(shard: int) -> list[str]:
            commit = shards.commit_of(shard)
            rows = shards.results(shard, commit) if key and key.reads_results else repeat(None)
            parts = zip(
                shards.columns(shard, commit).rows(), shards.items(shard), rows, strict=False
            )
            return [
                "y"
                * (
                    (not key or group in key.values(marks, item, row))
                    and (not words or all(map(searched_text(item).__contains__, words)))
                )
                for (_, marks, _), item, row in parts
            ]

        what = ["matches", words, group_by, group, grouper.version]
        return self._recipe(list(what), lambda: Index.of(self._each(read)))

    def moves(self, baseline: Run) -> Recipe:
        """How each metric moved. The comparison's own pass finds that, so their counts agree."""
        metrics = len(self._run.names)

        def make() -> Index:
            letters = bytearray(PLAIN.encode() * metrics * self.starts[-1])
            partners = [""] * self.starts[-1]

            def paired(here: str, there: str) -> None:
                partners[self.number_of(here)] = there

            def moved(column: int, place: Place, move: Move) -> None:
                letters[self.number_of(place[1]) * metrics + column] = ord(MOVE_LETTERS[move])

            watcher = Watcher(paired, moved)
            Pairing(self._project, self._run, baseline, self._labels, watcher).walk()
            cuts = range(0, len(letters), metrics)
            index = Index.of(letters[at : at + metrics].decode() for at in cuts)
            index.partners = partners
            return index

        return self._recipe(["changes", baseline.id, baseline.generation], make)

    def stored(self, recipe: Recipe) -> Index | None:
        body = if_stored(read_blob, self._project.blobs, recipe.key)
        return None if body is None else msgspec.msgpack.decode(body, type=Index)

    def keep(self, recipe: Recipe) -> Index:
        index = recipe.make()
        keep_with(self._project, self._run, recipe.key, msgspec.msgpack.encode(index))
        return index

    def number_of(self, position: str) -> int:
        shard, offset = place_of(position)
        return self.starts[shard] + offset

    def place_at(self, number: int) -> tuple[int, int]:
        shard = bisect_right(self.starts, number) - 1
        return shard, number - self.starts[shard]

    def rows_at(self, places: Iterable[tuple[int, int]]) -> list[ScoredRow]:
        """Returns the rows at these places, which come in order, as far as the run has them."""
        run, found = self._run, []
        for shard, offsets in stretches(place for place in places if place[0] < run.shards):
            commit = self.shards.commit_of(shard)
            rows = self.shards.results(shard, commit, offsets[0], offsets[-1] + 1)
            for offset, row in enumerate(rows, offsets[0]):
                if offset in offsets:
                    found.append(ScoredRow.of(run, position(shard, offset), row))
        return found

    def _each(self, read: Callable[[int], list[str]]) -> Iterator[str]:
        return chain.from_iterable(ahead(read, range(self._run.shards)))

    def _recipe(self, what: list[object], make: Callable[[], Index]) -> Recipe:
        name = digest([METHOD, self._run.generation, self._labels.id, *what])
        return Recipe(f"{self._folder}/{name}", make)
