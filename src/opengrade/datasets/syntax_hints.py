"""Slips of typing and pasting, which a parser's own message would not lead anyone to."""

import re

FENCE = "it has a Markdown fence; remove the lines with ```"
_PASTED = {
    r"^\s*```": FENCE,
    r":\xa0|^ *\xa0": "it has a no-break space; type a plain space in its place",
}
_IN_JSON = {
    r"^\s*(?:#|//|/\*)": "JSON has no comments; remove it",
    r"[{,\[]\s*['“][^'”\n]*['”]\s*:|^\s*['“]": 'JSON needs straight double quotes, as in "key"',
}


def yaml_cause(line: str, otherwise: str) -> str:
    tab = {r"^ *\t|:\t": "it has a tab where YAML allows only spaces"}
    return f"not valid YAML: {_first(_PASTED | tab, line) or otherwise}"


def json_cause(text: str, position: int, otherwise: str) -> str:
    """What is wrong at this position of the text."""
    start = max(text.rfind("\n", 0, position) + 1, position - 2)
    before, after = text[max(position - 200, 0) : position], text[position : position + 200]
    if (before.rstrip().endswith(",") and after.startswith(("}", "]"))) or re.match(
        r",\s*(?:[}\]]|$)", after
    ):
        return "not valid JSON: a comma has nothing after it; remove it"
    near = text[start:position] + after.partition("\n")[0]
    return f"not valid JSON: {_first(_PASTED | _IN_JSON, near, after) or otherwise}"


def _first(causes: dict[str, str], *texts: str) -> str | None:
    for pattern, cause in causes.items():
        if any(re.search(pattern, text, re.MULTILINE) for text in texts):
            return cause
    return None
