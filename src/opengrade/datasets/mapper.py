"""Turns rows into items, working out once for each set of column names what goes where."""

from functools import lru_cache
from typing import Any, NamedTuple

from opengrade.core.conversation import calls_in, placed
from opengrade.core.encoding import Json
from opengrade.core.text import masked, quoted
from opengrade.datasets import column_matching, shapes
from opengrade.datasets.cells import Alternatives, Cells, Read
from opengrade.datasets.chats import without_reasoning
from opengrade.datasets.documents import documents, with_ids
from opengrade.datasets.fields import FIELDS, MESSAGES, REPLACED, fold, resembled
from opengrade.datasets.formats.rows import Rows
from opengrade.datasets.literals import repeated_key
from opengrade.datasets.objects import content_of
from opengrade.datasets.options import ReadOptions
from opengrade.datasets.paths import ABSENT, follow, key_in, steps_of, without
from opengrade.datasets.problems import MAX_COLUMNS, CellError, Problems, listed, shown
from opengrade.datasets.returned import (
    MAY_BE_MORE,
    WHOLE,
    ReportedError,
    UnclearAnswerError,
    keys_of,
    split_returned,
    whole_mark,
)

_PARTS = ("item", "context", "metadata")
_MAY_BE_GOLD = ("answer", "output", "response", "completion")
_Fault = tuple[CellError, str | None]  # And its column.


class _Move(NamedTuple):
    column: str
    part: int  # An index into `_PARTS`.
    key: str
    read: Read | None


class Mapper:
    def __init__(self, options: ReadOptions, problems: Problems, rows: Rows) -> None:
        self._problems = problems
        self._cells = Cells(options, typed=rows.typed)
        self._has_semicolons = rows.separator == ";"
        self._chosen = {field: path for field, path in options.columns.items() if path}
        self._taken = {column_matching.stored_as(field) for field in options.columns}
        self._unmatched = dict(self._chosen)
        # A path into a reply says which part is the answer. A column's name does not.
        self._names_the_answer = False
        self._targets: dict[str, str] = {}
        self._sources: dict[str, dict[str, None]] = {}
        self._unfolders = lru_cache(maxsize=512)(self._find_unfolders)
        self._moves = lru_cache(maxsize=512)(self._find_moves)
        self.columns: dict[str, None] = {}

    @property
    def mapping(self) -> dict[str, str]:
        found = self._sources
        return {field: " or ".join(found[field]) for field in FIELDS if field in found}

    @property
    def fields(self) -> set[str]:
        """The keys of an item, and of its context and gold, for which there is a column."""
        fields = {column_matching.stored_as(field) for field in self._sources}
        if "document_ids" in fields:
            fields = fields - {"document_ids"} | {"documents"}
        return fields | {FIELDS[field].part for field in self._sources} - {"item"}

    @property
    def hints(self) -> list[str]:
        filled = self.fields | self._taken
        kept = [column for column, target in self._targets.items() if target not in FIELDS]
        hints = [column_matching.hint(column, filled) for column in kept]
        return [*filter(None, hints), *self._cells.hints]

    @property
    def unread(self) -> dict[str, str]:
        """For each field that nothing fills, a column that looks as if it should."""
        filled = self.fields | self._taken
        found = {
            field: column
            for column, target in reversed(self._targets.items())
            if target not in FIELDS and shapes.JOINT not in column
            if (field := resembled(column)) and field not in filled
        }
        for column in self._sources.get("actual_output", ()):
            is_chosen = "actual_output" in self._chosen
            if fold(column) in _MAY_BE_GOLD and "expected_output" not in filled and not is_chosen:
                found[REPLACED] = column
        return found

    def unmatched(self) -> list[str]:
        """The user's mappings that no row has met so far."""
        return [
            f"there is no column {shown(path)} to read {field} from."
            f" The columns are {listed(self.columns)}"
            for field, path in self._unmatched.items()
        ]

    def doubts(self) -> list[str]:
        marks = {mark for numbers in self._cells.numbers.values() for mark in numbers.proven}
        if self._has_semicolons and not marks:
            marks = {","}
        return [
            f"column {shown(self.mapping[field])}: {doubt}"
            for field, numbers in self._cells.numbers.items()
            if (doubt := numbers.doubt(marks))
        ]

    def item(self, number: int, row: Json) -> Json | None:
        """The row as an item, as yet without a derived id, or None if it has problems."""
        faults: list[_Fault] = []
        if self._chosen:
            try:
                row = self._choose(row)
            except CellError as problem:
                self._problems.add(number, problem)
                return None
        if "input" not in self._taken:
            row = shapes.with_instruction(row)
        flat = self._unfolded(row, faults)
        item, context, metadata = self._fields(flat, faults)
        if "trial" in item and not (type(item["trial"]) is int and 0 <= item["trial"] < 10**9):
            metadata.setdefault("epoch" if "epoch" in flat else "trial", item.pop("trial"))
        if type(item.get("expected_output")) is Alternatives:
            item["expected_output"] = list(item["expected_output"])
            metadata.setdefault("any_reference", True)
        self._read_answer(item, context, faults)
        if "document_ids" in context:
            try:
                ids = context.pop("document_ids")
                context["documents"] = with_ids(context.get("documents"), ids)
            except CellError as problem:
                faults.append((problem, self.mapping["document_ids"]))
        if faults:
            for fault in faults:
                self._problems.add(number, *fault)
            return None
        if context:
            item["context"] = context
        if metadata:
            item["metadata"] = metadata
        return item

    def _unfolded(self, row: Json, faults: list[_Fault]) -> Json:
        """Returns the row with each nested column's members as columns of their own."""
        flat = row
        for column, unfold in self._unfolders(tuple(row)):
            try:
                members = unfold(column, row[column])
            except CellError as problem:
                faults.append((problem, column.partition(shapes.JOINT)[0]))
                continue
            if members is not None:
                if not flat.keys().isdisjoint(members):
                    members = self._reconciled(column, flat, members, faults)
                flat = flat | members
                if column not in members:
                    del flat[column]
        if flat is not row and any(shapes.JOINT in column for column in flat):
            flat = shapes.without_doubles(flat)
        return flat

    def _fields(self, flat: Json, faults: list[_Fault]) -> tuple[Json, Json, Json]:
        """Reads each cell into its place in the item, its context or its metadata."""
        parts: tuple[Json, Json, Json] = ({"id": None}, {}, {})
        for column, part, key, read in self._moves(tuple(flat)):
            value: Any = flat[column]
            if read and value is not None:
                try:
                    value = read(value)
                except CellError as problem:
                    faults.append((problem, column.partition(shapes.JOINT)[0]))
                    continue
            if value is not None:
                parts[part][key] = value
        return parts

    def _read_answer(self, item: Json, context: Json, faults: list[_Fault]) -> None:
        """Leaves only the answer in `actual_output`, and moves the rest to the context."""
        said = item.get("actual_output", "")
        if type(said) is not str or said.lstrip().startswith(MAY_BE_MORE):
            if self._names_the_answer:
                item["actual_output"] = content_of(said)
                context |= whole_mark(item["actual_output"])
            try:
                _keep_answer(item, context)
            except CellError as problem:
                faults.append((problem, self.mapping["actual_output"]))
        if type(item.get("actual_output")) is str:
            item["actual_output"] = without_reasoning(item["actual_output"])

    @staticmethod
    def _reconciled(column: str, row: Json, members: Json, faults: list[_Fault]) -> Json:
        """A key of `metadata` may also be a column of its own, as `metadata.topic`."""
        given = {key: value for key, value in members.items() if value is not None or key == column}
        for key, value in given.items():
            if key != column and row.get(key) not in (None, value):
                faults.append((CellError(repeated_key(key)), column))
        return given

    def _choose(self, row: Json) -> Json:
        """The row with the user's mappings drawn out into columns of their own."""
        self._note_columns(row)
        chosen, rest = {}, row
        for field, path in self._chosen.items():
            steps = [path] if key_in(row, path) is not None else steps_of(path)
            if steps and (value := follow(row, steps)) is not ABSENT:
                self._unmatched.pop(field, None)
                self._names_the_answer |= field == "actual_output" and len(steps) > 1
                chosen[f"{path}{shapes.JOINT}{field}"] = value
                rest = without(rest, steps)
        return rest | chosen

    def _note_columns(self, columns: Json | tuple[str, ...]) -> None:
        if len(self.columns) < MAX_COLUMNS:
            self.columns |= {column.partition(shapes.JOINT)[0]: None for column in columns}

    def _chosen_field(self, column: str) -> str | None:
        path, _, field = column.partition(shapes.JOINT)
        return field if self._chosen.get(field) == path else None

    def _find_unfolders(self, columns: tuple[str, ...]) -> list[tuple[str, shapes.Unfold]]:
        if not self._chosen:
            self._note_columns(columns)
        found = []
        for column in columns:
            unfold = shapes.unfolder(column, columns)
            if field := self._chosen_field(column):
                unfold = shapes.unfolder(field, ()) if field in ("input", MESSAGES) else None
            elif unfold is shapes.chat and self._taken & {"input", MESSAGES}:
                unfold = None
            if unfold:
                found.append((column, unfold))
        return found

    def _find_moves(self, columns: tuple[str, ...]) -> list[_Move]:
        if len(columns) > MAX_COLUMNS:
            raise self._problems.error(f"a row has over {MAX_COLUMNS:,} columns, the limit")
        self._note_columns(columns)
        targets = column_matching.match(columns, self._taken)
        for column in columns:
            if field := self._chosen_field(column):
                targets[column] = field
            elif column.endswith(f"{shapes.JOINT}input{shapes.JOINT}input"):
                targets[column] = "input"  # The user's question column holds a conversation.

        moves: dict[tuple[int, str], _Move] = {}
        for column, target in targets.items():
            source = column.partition(shapes.JOINT)[0]
            if target in FIELDS:
                part, key = str(FIELDS[target].part), column_matching.stored_as(target)
                self._sources.setdefault(target, {})[source] = None
            else:
                part, _, key = target.partition(".")
            self._check_steady(column, target)
            place = _PARTS.index(part), key
            if rival := moves.get(place):
                if target in FIELDS:
                    raise self._problems.error(_both(rival.column, column, target))
                # `topic` beside `metadata.topic`: the second keeps its whole name.
                spare = max(rival.column, column, key=len)
                column = min(rival.column, column, key=len)
                moves[place[0], spare] = _Move(spare, place[0], spare, None)
            moves[place] = _Move(column, *place, self._cells.reader(target, source))
        order = [column_matching.stored_as(field) for field in FIELDS]
        return sorted(moves.values(), key=lambda m: order.index(m.key) if not m.part else 99)

    def _check_steady(self, column: str, target: str) -> None:
        """A late column can change what an earlier one means, when its rows are already read."""
        if len(self._targets) >= MAX_COLUMNS:
            return
        earlier = self._targets.setdefault(column, target)
        if earlier != target:
            raise self._problems.error(
                f"column {shown(column)} reads as {earlier} in some rows and as {target} in others,"
                f" which have other columns. Choose with --column {earlier}={quoted(column)}"
                f" or --column {target}={quoted(column)}"
            )


def _keep_answer(item: Json, context: Json) -> None:
    """Takes the answer out of an application's whole reply, as it would be for a task."""
    said = item["actual_output"]
    if str(context.get(WHOLE)).lower() == "true":
        return
    keys = keys_of(item.get("expected_output"))
    if keys and keys_of(said) == keys:
        context |= whole_mark(said)
        return
    try:
        found = split_returned(said, keys)
    except ReportedError as problem:
        del item["actual_output"]
        item["output_error"] = masked(str(problem))
        return
    except UnclearAnswerError:
        raise CellError(
            "it is unclear which part of this is the answer. Name it with --column"
            f" actual_output=COLUMN.KEY or, to score it whole, set context.{WHOLE} to true"
        ) from None
    _add_context(context, placed(found.context, item.get("input"), context.get("history", ())))
    item["actual_output"] = found.answer
    if found.answer is None:
        del item["actual_output"]


def _add_context(context: Json, returned: Json) -> None:
    """The row's own columns win over what its answer brings."""
    earlier = calls_in(context.get("history", ()))
    for key, value in returned.items():
        if key not in context and value is not None:
            context[key] = documents(value, None) or [] if key == "documents" else value
        elif key == "tool_calls" and context.get(key) == earlier and isinstance(value, list):
            # The reply may or may not repeat the earlier turns.
            context[key] = value if value[: len(earlier)] == earlier else earlier + value


def _both(first: str, second: str, field: str) -> str:
    first, second = (column.partition(shapes.JOINT)[0] for column in (first, second))
    return (
        f"columns {shown(first)} and {shown(second)} could both be {field}."
        f" Choose with --column {field}={quoted(first)} or --column {field}={quoted(second)}"
    )
