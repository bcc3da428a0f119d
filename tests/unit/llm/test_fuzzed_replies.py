"""However a reply is damaged, it gives the judge's own verdicts or an error."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opengrade.evaluators.judges.answers import GROUNDING, RELEVANCE
from opengrade.evaluators.judges.claims import ANSWER_CLAIMS, SUPPORT
from opengrade.llm import repair
from opengrade.llm.forms import InvalidReplyError
from opengrade.llm.parsing import decided, parse, without_reasoning

CALL = GROUNDING.call({"documents": ["d"], "claims": ["a", "b", "c"]})
PIECES = [*'{}[]":, \n\\', "```", "<think>", "</think>", "C1", '"level"', '"claims"', "null", "9"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
VERDICTS = st.fixed_dictionaries(
    dict.fromkeys(CALL.ids["claims"], st.sampled_from(SUPPORT.options))
)


def written(verdicts, note):
    return json.dumps(
        {"claims": [{"id": k, "note": note, "verdict": v} for k, v in verdicts.items()]}
    )


def read(text, call=CALL):
    try:
        reply = parse(call, without_reasoning(text))
        return None if reply.problems else decided(call, reply)
    except InvalidReplyError:
        return None


@given(VERDICTS, NOISE)
def test_no_note_changes_a_verdict(verdicts, note):
    assert read(written(verdicts, note)) == verdicts


@settings(max_examples=300)
@given(VERDICTS, NOISE, st.integers(0, 200), st.integers(0, 3))
def test_damage_never_changes_a_verdict(verdicts, noise, place, lost):
    text = written(verdicts, "why")
    assert read(text[:place] + noise + text[place + lost :]) in (verdicts, None)


@given(VERDICTS, NOISE, st.data())
def test_a_reply_that_is_cut_off_is_never_read(verdicts, note, data):
    text = written(verdicts, note)
    assert read(text[: data.draw(st.integers(0, len(text) - 1))]) is None


@given(VERDICTS, VERDICTS)
def test_a_repair_counts_only_if_it_says_what_the_draft_said(drafted, repaired):
    draft = "\n".join(f"{key}: {verdict}" for key, verdict in drafted.items())
    reply = parse(CALL, written(repaired, ""))
    assert repair.is_faithful(CALL, draft, reply) == (drafted == repaired)


@pytest.mark.parametrize("step", [RELEVANCE, ANSWER_CLAIMS])
def test_an_endless_number_is_an_invalid_reply(step):
    assert read('{"level": ' + "9" * 5000 + "}", step.call({})) is None
