"""What a list of items is filtered and counted by, in a few bytes for each item.

Making an index takes a pass over the run. It is then kept, and deleted with the run.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain, repeat
from typing import NamedTuple, Self

import msgspec

from opengrade.core.encoding import digest
from opengrade.core.lines import read_blob
from opengrade.core.records import if_kept
from opengrade.core.threads import ahead
from opengrade.core.workspace import Workspace
from opengrade.gate.comparison import Move
from opengrade.gate.groups import GroupKey
from opengrade.gate.pairs import Place
from opengrade.runs.analyze import METHOD, Watcher, watch_pairs
from opengrade.runs.labels import LabelledShards, Labels
from opengrade.runs.results import place_of, searched_text
from opengrade.runs.run import Run, stored_run

# In an index of moves, a letter for each metric.
MOVE_LETTERS = {Move.WORSE: "w", Move.NEWLY_FAILING: "F", Move.BETTER: "b", Move.NEWLY_PASSING: "P"}
_UNMOVED = "."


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
        # The number of each shard's first item, and then the count of all.
        self.starts = [0, *accumulate(planned["items"] for planned in self.shards.manifest())]

    def marks(self) -> Recipe:
        """Each item's marks; see `gate.columns`."""

        def read(shard: int) -> list[str]:
            sheet = self.shards.columns(shard, self.shards.commit_of(shard))
            return ["".join(marks) for _, marks, _ in sheet.rows()]

        return self._recipe(["marks"], lambda: Index.of(self._each(read)))

    def matches(self, words: list[str], group_by: str | None, group: str | None) -> Recipe:
        """A text that is not empty for each item that has the words, and is in the group."""
        run, shards = self._run, self.shards
        key = GroupKey(group_by, run.names, run.cause_kinds) if group_by else None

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

        return self._recipe(["matches", words, group_by, group], lambda: Index.of(self._each(read)))

    def moves(self, baseline: Run) -> Recipe:
        """How each metric moved. The comparison's own pass finds that, so their counts agree."""
        metrics = len(self._run.names)

        def make() -> Index:
            letters = bytearray(_UNMOVED.encode() * metrics * self.starts[-1])
            partners = [""] * self.starts[-1]

            def paired(here: str, there: str) -> None:
                partners[self.number_of(here)] = there

            def moved(column: int, place: Place, move: Move) -> None:
                letters[self.number_of(place[1]) * metrics + column] = ord(MOVE_LETTERS[move])
                paired(*place[1:])

            watch_pairs(self._project, self._run, baseline, self._labels, Watcher(paired, moved))
            cuts = range(0, len(letters), metrics)
            index = Index.of(letters[at : at + metrics].decode() for at in cuts)
            index.partners = partners
            return index

        return self._recipe(["moves", baseline.id, baseline.generation], make)

    def kept(self, recipe: Recipe) -> Index | None:
        body = if_kept(read_blob, self._project.blobs, recipe.key)
        return None if body is None else msgspec.msgpack.decode(body, type=Index)

    def keep(self, recipe: Recipe) -> Index:
        index = recipe.make()
        self._project.blobs.put(recipe.key, [msgspec.msgpack.encode(index)])
        if stored_run(self._project, self._run.id) is None:
            self._project.blobs.delete(recipe.key)
        return index

    def number_of(self, position: str) -> int:
        shard, offset = place_of(position)
        return self.starts[shard] + offset

    def _each(self, read: Callable[[int], list[str]]) -> Iterator[str]:
        return chain.from_iterable(ahead(read, range(self._run.shards)))

    def _recipe(self, what: list[object], make: Callable[[], Index]) -> Recipe:
        name = digest([METHOD, self._run.generation, self._labels.id, *what])
        return Recipe(f"{self._project.root}/runs/{self._run.id}/indexes/{name}", make)
