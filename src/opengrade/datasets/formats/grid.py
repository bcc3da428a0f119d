"""Cells in rows, from text or a workbook: finding the header, and naming each cell by it."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from opengrade.core.encoding import Json
from opengrade.datasets.fields import could_be_header, could_be_question, fold
from opengrade.datasets.formats.rows import Numbered, Rows
from opengrade.datasets.literals import parse_json
from opengrade.datasets.options import ReadOptions
from opengrade.datasets.problems import FENCE, MAX_COLUMNS, CellError, Problems, shown

HEADER_SEARCH_ROWS = 30
# How an export marks a column whose cells are not simply its values.
JSON, ESCAPED, CONTINUED = "json", "escaped", "continued"
_MARKED = re.compile(rf"(.+) \(({JSON}|{ESCAPED}|{CONTINUED})(?: \d+)?\)", re.IGNORECASE)
_MERGED_ACROSS = "it is merged with the cell to its left; unmerge it, or remove a heading row"
_MERGED_QUESTION = (
    "it is merged with the cell above, so these rows may be one item or several;"
    " unmerge it, and give each item one row"
)

Line = tuple[int, list[str]]


class Unreadable(str):
    """Stands for a cell that has no value, and says why."""


class Covered(str):
    """An empty cell that is merged with the one above it, whose `text` it has, or to its left."""

    text: str | None = None


class Header(NamedTuple):
    fit: tuple[bool, int, int]  # Greater is more surely a header.
    position: int


def top_of(lines: Iterator[Line]) -> list[Line]:
    return list(islice(lines, HEADER_SEARCH_ROWS))


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if any(map(str.strip, line[1])))


def find_header(top: Sequence[Line], options: ReadOptions) -> Header:
    """The first row that reads as a header. Those above it are titles and notes."""
    best = Header((False, 0, 0), 0)
    widest = max((sum(bool(cell.strip()) for cell in cells) for _, cells in top), default=0)
    for position, (_, cells) in enumerate(top):
        names = [_split_mark(cell)[0] for cell in cells if cell.strip()]
        known = [name for name in names if len(name) < 200 and _is_known(options, name)]
        has_key = any(
            could_be_question(name) or fold(name) == "id" or not could_be_header(name)
            for name in known
        )
        fit = has_key, len(known), len(names)
        if has_key and (len(known) > 1 or len(names) == widest > 2):
            return Header(fit, position)
        # One known word is weak evidence, as a cell of data may be "question" too. So the row
        # must also be wider than the one that it displaces, unless both are lone cells.
        width = best.fit[2]
        is_better = fit[:2] > best.fit[:2] and (len(names) > width or width == 1)
        if is_better or (fit[:2] == best.fit[:2] and width < min(len(names), 2)):
            best = Header(fit, position)
    return best


def grid_rows(
    lines: Iterator[Line], options: ReadOptions, problems: Problems, *, ragged: bool
) -> Rows:
    """`lines` are not blank. A `ragged` source leaves out a row's last cells if they are empty."""
    top = top_of(lines)
    if not top:
        return Rows(iter(()), False, [])
    position = find_header(top, options).position
    number, header = top[position]
    table = _Table(header, options, problems, ragged)
    if position:
        table.hints.append(f"The header is row {number}; the text above it is not read.")
    return Rows(table.rows(chain(top[position + 1 :], lines)), False, table.hints)


class _Table:
    def __init__(
        self, header: list[str], options: ReadOptions, problems: Problems, ragged: bool
    ) -> None:
        self._header, self._problems, self._ragged = header, problems, ragged
        self.hints: list[str] = []
        self._is_known = partial(_is_known, options)
        width = max(n for n, cell in enumerate(header, 1) if cell.strip())
        if width > MAX_COLUMNS:
            raise problems.error(f"it has over {MAX_COLUMNS:,} columns, which is the limit")
        self._names: list[str] = []
        self._marked: list[tuple[str, str, str]] = []
        for place, cell in enumerate(header[:width], 1):
            name, mark = _split_mark(cell)
            key = name or f"column {place}"
            if key in self._names:
                if self._is_known(key) and mark != CONTINUED:
                    raise problems.error(f"two columns are named {shown(key)}; rename one")
                key = f"{key} (column {place})"
            self._names.append(key)
            if mark and (mark != CONTINUED or key != name):
                self._marked.append((mark, name if mark == CONTINUED else key, key))
        self._marked.sort(key=lambda each: each[0] != CONTINUED)
        known = [n for n, name in enumerate(self._names, 1) if self._is_known(name)]
        asked = options.columns.get("input")
        self._questions = {
            name
            for name in self._names
            if (fold(name) == fold(asked) if asked else could_be_question(name))
        }
        self._needed = 0 if ragged else max(known, default=0)

    def rows(self, lines: Iterable[Line]) -> Numbered:
        names, width = self._names, len(self._names)
        for number, cells in lines:
            if width > 1 and [cells[0].lstrip("\ufeff"), *cells[1:]] == self._header:
                if not any("repeats the header" in hint for hint in self.hints):
                    self.hints.append(f"Row {number} repeats the header; such rows are not read.")
                continue
            if len(cells) != width and not self._fits(number, cells):
                continue
            row: Json = {
                name: cell if cell.strip() else None
                for name, cell in zip(names, cells, strict=False)
            }
            if len(cells) < width:
                row |= dict.fromkeys(names[len(cells) :])
            elif len(cells) > width:
                beyond = enumerate(cells[width:], width + 1)
                row |= {f"column {place}": cell for place, cell in beyond if cell.strip()}
            if self._ragged and not self._unmerge(number, cells, row):
                continue
            if not (self._ragged or self._marked) or self._decode(number, row):
                yield number, row

    def _unmerge(self, number: int, cells: list[str], row: Json) -> bool:
        """A merged cell holds for each of its rows, unless those rows may be one item."""
        for name, cell in zip(self._names, cells, strict=False):
            if not isinstance(cell, Covered):
                continue
            if cell.text is None:
                if self._is_known(name):
                    self._problems.add(number, _MERGED_ACROSS, name)
                    return False
            elif name in self._questions:
                self._problems.add(number, _MERGED_QUESTION, name)
                return False
            else:
                row[name] = cell.text
        return True

    def _fits(self, number: int, cells: list[str]) -> bool:
        count = f"the header has {len(self._header)} cells, but this row has {len(cells)}"
        if cells[0].startswith("```") and len(cells) == 1:
            self._problems.add(number, FENCE)
        elif len(cells) < self._needed:
            self._problems.add(number, f"{count}; fill it in, or quote a cell that has line breaks")
        elif not self._ragged and any(map(str.strip, cells[len(self._header) :])):
            self._problems.add(number, f'{count}; put a cell that holds the separator in "quotes"')
        else:
            return True
        return False

    def _decode(self, number: int, row: Json) -> bool:
        before = len(self._problems.found)
        for name, cell in row.items():
            if isinstance(cell, Unreadable):
                row[name] = None
                if self._is_known(name):
                    self._problems.add(number, cell, name)
        for mark, name, key in self._marked:
            cell = row.pop(key) if mark == CONTINUED else row[key]
            if cell is None:
                continue
            try:
                row[name] = _unmarked(mark, cell, row[name])
            except (json.JSONDecodeError, CellError) as problem:
                self._problems.add(number, f"its header promises JSON, but: {problem}", name)
        return len(self._problems.found) == before


def _unmarked(mark: str, cell: str, so_far: str | None) -> Any:
    if mark == CONTINUED:
        return (so_far or "") + cell
    return parse_json(cell) if mark == JSON else cell.removeprefix("'")


def _split_mark(cell: str) -> tuple[str, str | None]:
    name = " ".join(cell.split())
    marked = _MARKED.fullmatch(name)
    return (marked[1], marked[2].lower()) if marked else (name, None)


def _is_known(options: ReadOptions, name: str) -> bool:
    return could_be_header(name) or options.mentions(name)
