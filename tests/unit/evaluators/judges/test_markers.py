import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opengrade.evaluators.judges.markers import Citable, sentences
from opengrade.evaluators.sentences import sentence_spans

SHELF = Citable(
    [
        {"id": "pto"},
        {"id": "plan.pdf#page=2", "title": "Plans, 2024"},
        {"id": "pto"},
        {"title": "Staff Guide"},
    ]
)


def read(answer):
    return [(each.text, *each.cites) for each in sentences(answer, SHELF)]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("It costs 3.5 euros, e.g. in Rome [2].", [("It costs 3.5 euros, e.g. in Rome.", "2")]),
        ("One. [1] Two.[2][3] Three", [("One.", "1"), ("Two.", "2", "3"), ("Three",)]),
        ("One [1, 3]; more [^2].", [("One; more.", "1", "3", "2")]),
        ("Wide [1-3]! Yes[4]?", [("Wide!", "1", "2", "3"), ("Yes?", "4")]),
        ("可以退货【1】。运费自理。【2】", [("可以退货。", "1"), ("运费自理。", "2")]),
        ("See it [plan.pdf#page=2][pto].", [("See it.", "plan.pdf#page=2", "pto")]),
        ("So [Plans, 2024] ([Source 1]).", [("So.", "Plans, 2024", "1")]),
        ("Dr. J. Lee left the U.S. in May [1].", [("Dr. J. Lee left the U.S. in May.", "1")]),
        ("Pens, ink, etc. Then more [1].", [("Pens, ink, etc.",), ("Then more.", "1")]),
        ("# Title\n1. First [1]\n- Second\n[2]", [("First", "1"), ("Second", "2")]),
        ("Days allowed:\n30 [1].", [("Days allowed: 30.", "1")]),
        ("A line that\nwraps [1].", [("A line that wraps.", "1")]),
        ("Made up [lost.pdf][2].", [("Made up.", "lost.pdf", "2")]),
        ("True.\nSource: [pto]", [("True.", "pto")]),
        (
            "True [1].\n\n**Sources:**\n[1] Leave. Page 2.\n- [2] Plans\n\nAlso false [3].",
            [("True.", "1"), ("Also false.", "3")],
        ),
        ("Bis zum 3. Mai [1]. Danach nie.", [("Bis zum 3. Mai.", "1"), ("Danach nie.",)]),
        ("Für z. B. Kinder bzw. Eltern [1].", [("Für z. B. Kinder bzw. Eltern.", "1")]),
        ("It is 30. It is 5 km. Go [1].", [("It is 30.",), ("It is 5 km.",), ("Go.", "1")]),
        ("Oui [1].\nRéférences :\n1. [1] Guide\n2. [2] Tarifs", [("Oui.", "1")]),
        ("是【1】。\n\n### 参考资料\n【1】退货政策\n【2】运费", [("是。", "1")]),
        ("Yes [1].\n\n[1] Leave policy.\n[2] Plans.", [("Yes.", "1")]),
        ("Yes [1].\nAlso:\n[2] It is free.", [("Yes.", "1"), ("Also:",), ("It is free.", "2")]),
        ("Yes [1].\nSteps:\n- Pay now [2]", [("Yes.", "1"), ("Steps:",), ("Pay now", "2")]),
        ("【退货政策】可以退货[1]。", [("【退货政策】可以退货。", "1")]),
        ("【退货政策】\n可以退货[1]。", [("可以退货。", "1")]),
        ("Read arr[1] or items[2] first [3].", [("Read arr[1] or items[2] first.", "3")]),
        ("Take plan B. It is free [1].", [("Take plan B.",), ("It is free.", "1")]),
        ("Ask for J. Lee [1].", [("Ask for J. Lee.", "1")]),
        ("Read items[1].", [("Read items[1].",)]),
        ("In days[1]. For all items[2].", [("In days.", "1"), ("For all items.", "2")]),
        ("Made up [faq-1].", [("Made up.", "faq-1")]),
        ("Ja [1].\nQuellen:\n- Handbuch [1]\n- Tarife [2]", [("Ja.", "1")]),
        ("Yes [1].\nSources:\n1. Leave\n2. Plans\nBye.", [("Yes.", "1"), ("Bye.",)]),
        ("Yes [1].\n[1] It is also free.", [("Yes.", "1"), ("It is also free.", "1")]),
        ("Vero [1].\nFonti: [1], [2]\n[^1]: A note.", [("Vero.", "1")]),
    ],
)
def test_sentences_and_their_citations(answer, expected):
    assert read(answer) == expected


@pytest.mark.parametrize(
    "answer",
    [
        "Use `items[1]` or items[0] or row['id'].",
        "```python\nx = items[1]\n```\nDone.",
        "- [x] done\n- [ ] to do",
        "Read [the guide][1], [this](https://example.org/a) or ![1](a.png).\n\n[1]: https://example.org",
    ],
)
def test_brackets_that_are_not_citations(answer):
    assert all(len(sentence) == 1 for sentence in read(answer))


@pytest.mark.parametrize(
    "marker",
    [
        *("[ID:1]", "[1, p. 4]", "［1］", "［１］", "[Quelle 1]", "[Quelle 1, S. 4-6]", "[文档1]"),
        *("[1](https://example.org/a.b)", "[[1]](https://example.org)"),
    ],
)
def test_forms_of_a_citation(marker):
    assert read(f"It is free {marker}.") == [("It is free.", "1")]


def test_sentences_have_their_places():
    text = "  Bis zum 3. Mai.  Dann nicht!\n\n- 可以。不行。\n"
    found = [text[start:end] for start, end in sentence_spans(text)]
    assert found == ["Bis zum 3. Mai.", "Dann nicht!", "- 可以。", "不行。"]


def test_id_then_title_then_rank():
    found = SHELF.resolve(["pto", "staff guide", "2", "5", "0"])
    assert found == {"pto": [0, 2], "staff guide": [3], "2": [1], "5": [], "0": []}


def test_an_unknown_number_does_not_borrow_a_rank_when_numbers_are_ids():
    assert Citable([{"id": "4"}, {"id": "7"}]).resolve(["7", "1"]) == {"7": [1], "1": []}


@given(st.text(alphabet="[]()【】^`.!\n -12,aA:#\0", max_size=60))
def test_any_text_can_be_read(answer):
    assert all(each.text and "\0" not in each.text for each in sentences(answer, SHELF))


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["It costs 3.5 euros, e.g. in Rome", "Ask Dr. Lee", "Use `a[1]` here"]),
            st.lists(st.sampled_from(["1", "12", "pto", "plan.pdf#page=2"]), unique=True),
            st.sampled_from(["{} {}.", "{}.{}", "{}! {}", "{}{}?"]),
            st.sampled_from(["[{}]", "[^{}]", "【{}】"]),
        ),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from([" ", "\n", "\n\n- "]),
)
def test_each_citation_stays_with_its_sentence(parts, joint):
    written = (
        form.format(text, "".join(map(marker.format, cites))) for text, cites, form, marker in parts
    )
    found = sentences(joint.join(written), SHELF)
    assert [each.cites for each in found] == [cites for _, cites, _, _ in parts]


def test_real_answers_cite_exactly_their_passages(shared):
    lines = (shared / "data/labelled/citations_expertqa.jsonl").read_text().split("\n")[:-1]
    for row in map(json.loads, lines):
        documents = row["context"]["documents"]
        shelf = Citable(documents)
        cited = {name for each in sentences(row["actual_output"], shelf) for name in each.cites}
        assert cited == {document["id"] for document in documents}, row["id"]
        for name, indexes in shelf.resolve(list(cited)).items():
            assert {documents[index]["id"] for index in indexes} == {name}
