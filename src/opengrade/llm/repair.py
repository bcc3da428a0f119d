"""Repair mends the format of a draft, and nothing else.

A model that is told to fill a schema will invent what the draft lacks. So a repair is asked for
only if the draft states every decision, and accepted only if it says what the draft said.
"""

import re

from opengrade.core.encoding import to_json
from opengrade.core.ports import LlmRequest
from opengrade.llm.forms import Choice, Field, Flag, Level, Statements, decisions, spelling
from opengrade.llm.parsing import decided
from opengrade.llm.steps import Reply, Step, StepCall

REPAIR = Step("repair", reads=("draft",))

_LISTED = re.compile(r"""^[ \t]*(?:[-*•]|\d+[.)])[ \t]+\S|\[\s*["'{“]""", re.MULTILINE)
_NUMBERED = r"""(?:^[ \t*#-]*|\b(?:claim|statement|document|id)\W{0,4})(?P<number>\d+)\b"""


def request_for(request: LlmRequest, draft: str) -> LlmRequest:
    """It shows the draft and the schema but not the item, so the task cannot be done again."""
    mending = REPAIR.call({"draft": draft})
    system = f"{mending.system}\n{to_json(request.schema).decode()}"
    return request._replace(system=system, user=mending.user)


def may_mend(call: StepCall, draft: str) -> bool:
    if any("verdict" not in fields for fields in call.step.verdicts.values()):
        return False  # A repair of free text could not be checked against the draft.
    if any(isinstance(field, Statements) for field in call.step.fields.values()):
        return bool(_LISTED.search(draft))
    return all(_stated(call, draft).values())


def is_faithful(call: StepCall, draft: str, repaired: Reply) -> bool:
    stated = _stated(call, draft)
    return not repaired.problems and all(
        _copies(draft, value) if isinstance(value, list) else {str(value).lower()} == stated[key]
        for key, value in decided(call, repaired).items()
    )


def _copies(draft: str, statements: list[str]) -> bool:
    """Whether these are the statements that the draft lists: none added, and none left out."""
    start = _LISTED.search(draft)
    rest = spelling(draft[start.start() :]) if start else ""
    for statement in sorted(map(spelling, statements), key=len, reverse=True):
        if statement not in rest:
            return False
        rest = rest.replace(statement, " ")
    return bool(statements) and set(re.findall(r"[^\W\d_]+", rest)) <= {"claim", "text", "id"}


def _stated(call: StepCall, draft: str) -> dict[str, set[str]]:
    """For each decision, the one value that the draft gives it; empty if none or several."""
    if not call.ids:
        fields = decisions(call.step.fields)
        return {name: _values(name, field, draft) for name, field in fields.items()}
    stated: dict[str, set[str]] = {}
    for section, ids in call.ids.items():
        field, letter = call.step.verdicts[section]["verdict"], ids[0][0]
        passages = dict.fromkeys(ids, "")
        # An id of the other list ends a passage where it heads an entry, but not as a source.
        others = rf"""(?:^[^\w\n]*|["'])(?!{letter})[A-Z]\d+["'*]*\s*:"""
        pattern = rf"\b{letter}(?P<own>\d+)\b|{_NUMBERED if len(call.ids) == 1 else others}"
        marks = list(re.finditer(pattern, draft, re.IGNORECASE | re.MULTILINE))
        for mark, following in zip(marks, [*marks[1:], None], strict=False):
            key = f"{letter}{mark['own'] or mark.groupdict().get('number')}"
            if key in passages:
                passages[key] += draft[mark.end() : following and following.start()] + "\n"
        stated |= {key: _values("verdict", field, text) for key, text in passages.items()}
    return stated


def _values(name: str, field: Field, text: str) -> set[str]:
    found: set[str] = set()
    words = f"_{spelling(text)}_"
    if isinstance(field, Level):
        labelled = rf"\b(?:{name}|score|rating|grade)\W{{0,6}}(?:is\W+|of\W+)?(?<!-)"
        scale = rf"(\d+(?:\.\d+)?)(\s*(?:/|out of)\s*(?!\s|{field.top}\b))?"
        found = {"".join(each) for each in re.findall(labelled + scale, text, re.IGNORECASE)}
        found = found if found <= {str(level + 1) for level in range(field.top)} else set()
    elif isinstance(field, Flag):
        said = re.findall(rf"_{name}_(true|false|yes|no)(?=_)", words)
        found = {"true" if word in ("true", "yes") else "false" for word in said}
    elif isinstance(field, Choice):
        options = "|".join(sorted(field.options, key=len, reverse=True))
        found = set(re.findall(rf"_{name}_(?:is_)?({options})(?=_)", words))
        if not found and name == "verdict":
            # Without a label, a verdict counts only as a phrase of its own, not within prose.
            phrases = map(spelling, re.split(r"""[\n:;,.()"'*|=>–—]|\s-\s""", text))
            found = set(phrases) & set(field.options)
    return found if len(found) == 1 else set()
