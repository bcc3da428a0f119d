"""Columns that fill no field, but whose names suggest one that is missing."""

import re
from difflib import get_close_matches
from shlex import quote

from opengrade.datasets.fields import FIELDS, fold
from opengrade.datasets.problems import shown

# Under this key: a column that was read as the answers, and holds the gold if others replace it.
REPLACED = "replaced"

_GOLD = r"gold(en)?|expected|reference|ref|ideal|correct|true|truths?|gt|target|desired|accept\w+"
_SAID = r"answers?|ans|responses?|outputs?|results?|repl(y|ies)|completions?|texts?|solutions?"
_FOUND = r"contexts?|ctxs?|docs|documents|chunks|passages|snippets"
_COUNTED = r"n|num|number|count|total|max|has|is|use|uses|with"
# Each is matched against the name's words, in lower case with one space between.
_FORMS = {
    "expected_output": rf"(.* )?({_GOLD}|human|expert|right|sme) (.* )?({_SAID})( \w{{1,2}})?"
    rf"|({_SAID}) ({_GOLD}|key)|(.* )?ground ?truths?( \d+)?|references|reference \d+|solution",
    "expected_doc_ids": rf"({_GOLD}|relevant) (.* )?(ids?|docs?|sources?)",
    "documents": rf"(?!(.* )?({_GOLD}|relevant|{_COUNTED}) )"
    rf"((.* )?({_FOUND})( texts?| \d+| used)?|retriev(ed|al)( ({_SAID}|content|sources))?"
    r"|search results)",
    "latency_ms": r"(.* )?(latency|duration|elapsed|(response|completion) time)( (ms|s|time))?",
    "cost_usd": r"(total |token )?cost",
    "total_tokens": r"tokens|tokens used|token (count|usage)",
}
_SPELLINGS = {
    fold(name): field
    for field in ("expected_output", "documents")
    for name in (field, *FIELDS[field].names.split())
}


def resembled(column: str) -> str | None:
    """The field that this column's name suggests, by its words or as a slip of typing."""
    if column.startswith(("metadata.", "context.", "__")):  # The user has placed it.
        return None
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", column)
    words = " ".join(re.findall(r"[^\W_]+", spaced.casefold()))
    for field, form in _FORMS.items():
        if len(words) < 100 and re.fullmatch(form, words):
            return field
    close = get_close_matches(fold(column), _SPELLINGS, 1, 0.88)
    is_slip = close and close[0][0] == fold(column)[0] and not fold(column).endswith(("id", "ids"))
    return _SPELLINGS[close[0]] if is_slip else None


def advice(field: str, column: str) -> str:
    """What is in doubt about the column, and both ways to settle it."""
    if field == REPLACED:
        return (
            f"the dataset has no reference, and new answers would replace its column"
            f" {shown(column)}. If that is the reference, pass --column"
            f" expected_output={quote(column)}; if there is none, pass --column expected_output="
        )
    fix = f"--column {field}={quote(column)}"
    if field == "latency_ms":
        fix += f" or --column latency_s={quote(column)}"
    return (
        f"column {shown(column)} is not read, and no other gives {field}. If it holds that, pass"
        f" {fix}; if not, pass --column {field}="
    )
