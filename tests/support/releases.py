"""Runs whose scores a test chooses, and a judge whose verdicts follow from the text."""

import json
import re

from tests.support.judging import step_of
from tests.support.stub_judge import Reply, agree, prompt_of


def rows(count, **fields):
    return [
        {
            "id": f"q{n}",
            "input": f"When does shop {n} open?",
            "expected_output": f"Shop {n} opens at nine.",
            "actual_output": f"Shop {n} opens at nine.",
            "contexts": [f"Shop {n} opens at nine every day."],
            **fields,
        }
        for n in range(count)
    ]


def items(outcomes, **metadata):
    """For `exact_match`: 1 is right, 0 wrong, None unanswered. Metadata is given by column."""
    return [
        {
            "id": f"q{number}",
            "input": f"Question {number}?",
            "expected_output": "yes",
            "actual_output": {1: "yes", 0: "no", None: None}[outcome],
            "metadata": {key: column[number] for key, column in metadata.items()},
        }
        for number, outcome in enumerate(outcomes)
    ]


def _section(prompt, tag):
    found = re.findall(f"<{tag}>(.*?)</{tag}>", prompt, re.DOTALL)
    return found[-1].strip() if found else ""


def _sentences(text):
    return [each.strip() for each in re.split(r"(?<=[.!?])\s+", text) if each.strip()]


def _stems(text):
    words = re.findall(r"\w+", text.lower())
    return {word[:4] for word in words if len(word) > 3 or word.isdigit()}


def _weigh(claim, passages):
    """By shared words. A claim whose numbers the closest sentence lacks is contradicted."""
    wanted = _stems(claim)
    options = [(tag, line) for tag, text in passages for line in [*_sentences(text), text]]
    tag, line = max(options, key=lambda each: len(wanted & _stems(each[1])))
    missing = wanted - _stems(line)
    if len(missing) > 0.6 * len(wanted):
        return "not_supported", "", "", "Nothing in the text says this."
    if any(map(str.isdigit, missing)):
        return "contradicted", tag, line, "The text gives another figure."
    return "supported", tag, line, "The text says the same."


def by_overlap(request):
    """A judge script: claims are sentences, and support is overlap of words."""
    prompt, step = prompt_of(request), step_of(request)
    reply = json.loads(agree(request).content)
    answer, reference = _section(prompt, "answer"), _section(prompt, "reference")
    if step in ("claims", "gold"):
        text = answer or reference
        claims = [] if "could not find" in text else _sentences(text)
        return Reply(json.dumps(reply | {"claims": claims}))
    documents = [
        (tag, text.strip().rpartition("\n")[2])
        for tag, text in re.findall(r"<(D\d+)>(.*?)</\1>", prompt, re.DOTALL)
    ]
    reference = reference or re.sub(r"</?R\d+>", "", _section(prompt, "reference_claims"))
    for entry in (each for listed in reply.values() if isinstance(listed, list) for each in listed):
        key = entry["id"]
        text = _section(prompt, key)
        if key[0] == "D":
            useful = _weigh(reference, [(key, text)])[0] == "supported"
            found = {"verdict": "relevant" if useful else "not_relevant"}
            found["note"] = "It holds the answer." if useful else "It is about something else."
        elif "could not find" in text:
            found = {"verdict": "no_fact", "quote": "", "note": ""}
        else:
            against = documents or [("", reference if key[0] == "A" else answer)]
            names = ("verdict", "source", "quote", "note")
            found = dict(zip(names, _weigh(text, against), strict=True))
        entry |= {name: found[name] for name in entry if name != "id"}
    return Reply(json.dumps(reply))
