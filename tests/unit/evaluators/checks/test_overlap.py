"""Checks that compare texts loosely: passages, words and numbers."""

import re
import string
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.evaluators.checks.test_checks import answer, result

FILE = (
    "Members may borrow up to three bicycles. A late return costs 4 euros for each started hour, "
    "and is charged to the card on file.\n\nHelmets are lent for nothing. Locks need a deposit."
)
PASSAGE = "A late return costs 4 euros for each started hour, and is charged to the card on file."


def recall(chunks, passages=(PASSAGE,), k=1000):
    item = {
        "context": {"documents": [{"text": each} for each in chunks]},
        "metadata": {"expected_passages": list(passages)},
    }
    return result("passage_recall", {"k": k}, item).score


@given(st.integers(3, 200), st.integers(0, 2), st.randoms(use_true_random=False))
def test_a_passage_is_found_however_it_is_cut(size, overlap, random):
    chunks = [FILE[at : at + size] for at in range(0, len(FILE), size - overlap)]
    random.shuffle(chunks)
    assert recall(chunks) == 1
    assert recall([chunk for chunk in chunks if "4" not in chunk] or ["-"]) == 0


@pytest.mark.parametrize(
    ("chunks", "score"),
    [
        ([PASSAGE.upper().replace(" ", "\n  ")], 1),
        ([PASSAGE.replace("4 euros", "**4 euros**").replace("started", "star-\nted")], 1),
        ([f"Rules: {PASSAGE[:30]}", f"Rules: {PASSAGE[30:]} Helmets"], 1),
        ([FILE[:40], FILE[-55:]], 0),
        ([PASSAGE[:-15]], 0),
        ([PASSAGE.replace("4", "9")], 0),
        # Each half is there, but inside another sentence.
        (["A late return costs 4 points.", "Parking is 4 euros " + PASSAGE[28:]], 0),
    ],
)
def test_only_the_whole_passage_counts(chunks, score):
    assert recall(chunks) == score


def test_passages_count_singly_within_the_top_k():
    assert recall(["x", PASSAGE], k=1) == 0
    assert recall([FILE[:130]], [PASSAGE, "Locks need a deposit."]) == 0.5
    assert recall(["返品は30日", "以内です。"], ["返品は30日以内です"]) == 1
    assert recall([]) == 0
    assert recall(["anything"], ["..."]) == 0


def test_another_number_is_another_passage():
    assert recall(["The fee is 15% a month."], ["The fee is 1.5% a month."]) == 0
    assert recall(["Logs are kept for 300 days."], ["Logs are kept for 30."]) == 0
    assert recall(["Store it at 5 degrees."], ["Store it at -5 degrees."]) == 0
    assert recall(["Allow 3–5 days at −5 degrees."], ["Allow 3-5 days at -5 degrees."]) == 1
    assert recall(["It costs 1500 euros."], ["It costs 1,500 euros."]) == 1
    assert recall(["The fee is 1.", "5% a month."], ["The fee is 1.5% a month."]) == 1
    assert recall(["Pay now. The fee is 1.5% a month."], ["The fee is 1."]) == 0
    assert recall(["It is -Rs. 500 a month."], ["500 a month."]) == 0
    assert recall(["Pay now. The fee is 1. It is low."], ["The fee is 1."]) == 1


def test_a_links_address_is_markup():
    linked = "See [the policy](https://example.com/returns) before you ship."
    assert recall(["See the policy before you ship."], [linked]) == 1
    assert recall([linked[:30], linked[30:]], [linked]) == 1
    assert recall(["See the manual before you ship."], [linked]) == 0


def squad_tokens(text):
    bare = "".join(char for char in text.lower() if char not in string.punctuation)
    return re.sub(r"\b(a|an|the)\b", " ", bare).split()


PHRASES = st.lists(st.sampled_from(["The", "a", "Nile,", "nile", "1,960", "it's", "é"]), max_size=6)


@given(PHRASES, PHRASES)
def test_token_f1_is_squads(said, gold):
    said, gold = " ".join([*said, "river"]), " ".join([*gold, "Nile"])
    mine, theirs = squad_tokens(said), squad_tokens(gold)
    common = (Counter(mine) & Counter(theirs)).total()
    precision, recalled = common / len(mine), common / len(theirs)
    expected = common and 2 * precision * recalled / (precision + recalled)
    assert result("token_f1", {}, answer(said, gold)).score == pytest.approx(expected)


@pytest.mark.parametrize(
    ("said", "gold", "score"),
    [("東京です。", "東京", 2 / 3), ("A", "a", 1), ("the", "A", 0), ("３０日", "30日", 1)],
)
def test_token_f1_without_spaces_or_words(said, gold, score):
    assert result("token_f1", {}, answer(said, gold)).score == pytest.approx(score)


def test_token_f1_drops_the_marks_of_other_languages():
    assert result("token_f1", {}, answer("¿दिल्ली।", "दिल्ली")).score == 1


@pytest.mark.parametrize(
    ("said", "gold", "config", "label"),
    [
        ("It is $1,234.50 [2].", "1234.5", {}, "PASS"),
        ("1.234,5", "1 234.5", {}, "PASS"),
        ("1.234", "1234", {}, "FAIL"),
        ("1.234", "1234", {"decimal": ","}, "PASS"),
        ("0,125", "0.125", {}, "PASS"),
        ("4 billion", "4 million", {}, "FAIL"),
        ("1.2M", "1,200,000", {}, "PASS"),
        ("2.5e3", "2500", {}, "PASS"),
        *((each, "5", {}, "FAIL") for each in ("-5", "–5", "minus 5", "$5m", "$5 bn", "5 Mio.")),
        *((each, "5000000", {}, "PASS") for each in ("$5m", "5百万", "50 lakh", "5 millones")),
        *((each, "5", {}, "PASS") for each in ("5m", "5 m²", "5 km", "$5 more", "5【1】", "5[^1]")),
        ("5 hundred thousand", "500k", {}, "PASS"),
        ("10²", "102", {}, "FAIL"),
        ("1" * 40, "1" * 39 + "2", {}, "FAIL"),
        ("3, 4 or 5", "4", {}, "FAIL"),
        ("3-5", "5", {}, "FAIL"),
        ("2 + 2 = 4", "4", {"pick": "last"}, "PASS"),
        ("In 2024 it was 7.", "7", {}, "PASS"),
        ("2024 or 7", "2024", {}, "FAIL"),
        ("0.31", "0.3", {"abs_tolerance": 0.01}, "PASS"),
        ("106", "100", {"rel_tolerance": 0.05}, "FAIL"),
        ("none", "0", {}, "FAIL"),
        ("5", "from 5 to 7", {}, "SKIPPED"),
    ],
)
def test_numeric_match(said, gold, config, label):
    item = answer(said, gold) | {"input": "What was it in 2024?"}
    assert result("numeric_match", config, item).label == label


@pytest.mark.parametrize(
    ("said", "label"),
    [
        *((each, "PASS") for each in ("5", "5 x 1 = 5", "5 times 1 is 5.")),
        *((each, "FAIL") for each in ("5 x 1 = 7", "5 x 1 = 1", "5 x 1?", "1", "5 x 1 is 1 or 5")),
    ],
)
def test_the_right_number_may_be_one_of_the_questions(said, label):
    item = answer(said, "5") | {"input": "What is 5 x 1?"}
    assert result("numeric_match", {}, item).label == label
