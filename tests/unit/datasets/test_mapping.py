import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from opengrade.core.errors import InputError
from opengrade.datasets import ReadOptions, read_output_records, read_records

DOCUMENTS = {"documents": [{"text": "one"}, {"text": "two"}]}
TEXTS = {"input": "Q", "expected_output": "R", "actual_output": "A"}
EARLIER = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


def items(*rows, **options):
    return list(read_records(rows, ReadOptions(**options)))


def one(row, **options):
    (item,) = items(row, **options)
    assert items(item) == [item], "a normalised item must read as itself"
    return {key: value for key, value in item.items() if key != "id"}


def refused(*rows, **options):
    with pytest.raises(InputError) as caught:
        items(*rows, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "names",
    [
        "input expected_output actual_output contexts",
        "question ground_truth answer contexts",
        "user_input reference response retrieved_contexts",
        "input expected_output actual_output retrieval_context",
        "query gt_answer response retrieved_context",
        "question truth answer context",
        "Question Ground-Truth ANSWER retrievedContexts",
    ],
)
def test_the_names_of_other_tools(names):
    row = dict(zip(names.split(), ["Q", "R", "A", ["one", "two"]], strict=True))
    assert one(row) == TEXTS | {"context": DOCUMENTS}


@pytest.mark.parametrize("key", ["retrievedPassages", "retrievedResults"])
def test_bedrock(key):
    passages = [{"content": {"text": "one"}}, {"content": {"text": "two"}}]
    first = {"prompt": {"content": [{"text": "Hi"}]}, "output": {"text": "Hello"}}
    last = {
        "prompt": {"content": [{"text": "Q"}]},
        "referenceResponses": [{"content": [{"text": "R"}]}],
        "output": {"text": "A", key: {"retrievalResults": passages}},
    }
    context = DOCUMENTS | {"history": EARLIER}
    assert one({"conversationTurns": [first, last]}) == TEXTS | {"context": context}


@pytest.mark.parametrize(
    "row",
    [
        {"inputs": {"question": "Q"}, "outputs": {"answer": "R"}},
        {"inputs": {"anything": "Q"}, "outputs": {"else": "R"}},
        {"inputs": '{"question": "Q"}', "outputs": "{'answer': 'R'}"},
        {"inputs.question": "Q", "outputs.answer": "R"},
        {"input_question": "Q", "output_answer": "R"},
        {"input": {"question": "Q"}, "expectedOutput": {"answer": "R"}},
        {"input": "Q", "expectedOutput": "R"},
        {"question": "Q", "ground_truths": ["R"]},
    ],
)
def test_datasets_whose_outputs_are_references(row):
    assert one(row) == {"input": "Q", "expected_output": "R"}


def test_outputs_beside_references_are_answers():
    row = {"inputs.question": "Q", "outputs.answer": "A", "reference.answer": "R"}
    assert one(row) == TEXTS


def test_structured_values_stay_whole_under_our_names():
    row = {"input": {"question": "Q"}, "expected_output": {"answer": 1}, "actual_output": [False]}
    assert one(row) == row


@pytest.mark.parametrize("column", ["messages", "input", "user_input"])
def test_a_conversation_gives_question_answer_and_history(column):
    system = {"role": "system", "content": "Be brief"}
    asked = {"role": "human", "content": [{"type": "text", "text": "Q"}]}
    assert one({column: [system, *EARLIER, asked, {"type": "ai", "content": "A"}]}) == {
        "input": "Q",
        "actual_output": "A",
        "context": {"history": EARLIER, "tool_calls": []},
        "metadata": {"other_messages": [system]},
    }


def test_a_conversation_under_any_name_and_a_broken_one():
    assert one({"log": EARLIER}, columns={"messages": "log"})["actual_output"] == "Hello"
    assert one({"log": EARLIER}, columns={"input": "log"})["input"] == "Hi"
    assert "column 'messages': there is no user turn" in refused({"messages": EARLIER[1:]})


def test_history_as_pairs():
    assert one({"input": "Q", "chat_history": [["Hi", "Hello"]]})["context"] == {"history": EARLIER}


def test_deepevals_context_is_gold():
    reading = read_records([TEXTS | {"context": ["ideal"]}])
    (item,) = reading
    assert "context" not in item
    assert item["metadata"] == {"context": ["ideal"]}
    assert "--column documents=context" in reading.hints[0]
    mapped = one(TEXTS | {"context": ["one", "two"]}, columns={"documents": "context"})
    assert mapped["context"] == DOCUMENTS


@pytest.mark.parametrize(
    ("cell", "texts"),
    [
        ("['first'\n 'second']", ["first", "second"]),
        ("""["it's" 'b']""", ["it's", "b"]),
        ("[np.str_('a'), np.str_('b')]", ["a", "b"]),
        ("array(['a', 'b'], dtype=object)", ["a", "b"]),
        ("""['["a", "b"]']""", ["a", "b"]),
        ("['wait... nan', 'C:\\data']", ["wait... nan", "C:\\data"]),
        ("[]", []),
        ("[1] One.\n\n[2] Two | three", ["[1] One.\n\n[2] Two | three"]),
    ],
)
def test_documents_in_a_string(cell, texts):
    found = one({"question": "Q", "contexts": cell})["context"]["documents"]
    assert found == [{"text": text} for text in texts]


@pytest.mark.parametrize("cell", ["['a' ... 'z']", "['a', 'b", "[Node(text='a')]"])
def test_a_list_that_cannot_be_read_is_not_taken_for_one_document(cell):
    assert "starts like a list" in refused({"question": "Q", "contexts": cell})


def test_documents_split_only_at_a_given_separator():
    row = {"question": "Q", "context": "one\n\ntwo"}
    assert one(row, document_separator="\n\n")["context"] == DOCUMENTS


@pytest.mark.parametrize("table", ["| a | b |\n|---|---|\n| 1 | 2 |", "a|b\n---|---\n1|2"])
def test_a_markdown_table_is_not_split_at_its_bars(table):
    row = {"input": "Q", "retrieval_context": table}
    assert "ambiguous whether | separates" in refused(row)
    assert one(row, document_separator="none")["context"]["documents"] == [{"text": table}]
    assert one(row | {"retrieval_context": "one|two"})["context"] == DOCUMENTS


def test_documents_of_other_libraries():
    chunk = {"page_content": "one", "metadata": {"doc_id": 7, "title": "T"}}
    sourced = "deepeval_source=a.pdf,deepeval_context=two"
    first, second = one({"input": "Q", "contexts": [chunk, sourced]})["context"]["documents"]
    assert first == {"text": "one", "id": "7", "title": "T", "metadata": chunk["metadata"]}
    assert second == {"id": "a.pdf", "text": "two"}
    assert "documents=COLUMN[].KEY" in refused({"input": "Q", "contexts": [{"excerpt": "a b"}]})


def test_ids_are_text_and_numbers_match_them():
    row = {"user_input": "Q", "retrieved_contexts": ["a", "b"], "retrieved_context_ids": [7, "007"]}
    item = one(row | {"reference_context_ids": ["7", 8.0]})
    assert [each["id"] for each in item["context"]["documents"]] == ["7", "007"]
    assert item["metadata"] == {"expected_doc_ids": ["7", "8"]}
    assert "2 documents but 1" in refused(row | {"retrieved_context_ids": [7]})
    assert "duplicate id '7', first on item 1" in refused(TEXTS | {"id": 7}, TEXTS | {"id": "7"})


@pytest.mark.parametrize(
    "cell", ["[007, 8]", "[007 8]", "007; 8", "['007', 8]", {"007": 2, "8": 1, "9": 0}]
)
def test_gold_ids_however_they_are_spelled(cell):
    gold = {"expected_doc_ids": ["007", "8"]}
    assert one({"input": "Q", "Expected Doc IDs": cell})["metadata"] == gold
    assert one({"input": "Q", "metadata": {"expected_doc_ids": cell}})["metadata"] == gold


def test_gold_is_typed():
    row = {"input": "Q", "answerable": "No", "must_contain": "a, b"}
    assert one(row)["metadata"] == {"answerable": False, "must_contain": ["a, b"]}
    assert "neither true nor false" in refused(row | {"answerable": "maybe"})


def test_two_columns_for_one_field():
    row = {"question": "Q", "answer": "R", "response": "A"}
    assert "'answer' and 'response' could both be actual_output" in refused(row)
    assert one(row, columns={"actual_output": "response", "reference": "answer"}) == TEXTS
    assert one(row, columns={"actual_output": "response"})["metadata"] == {"answer": "R"}
    both = {"input": "Q", "contexts": [], "context": {"documents": []}}
    assert "'contexts' and 'context.documents'" in refused(both)


def test_gold_that_is_set_aside_stays_aside():
    row = {"input": "Q", "expected_doc_ids": ["old"], "gold": ["new"]}
    assert one(row, columns={"expected_doc_ids": "gold"})["metadata"] == {
        "expected_doc_ids": ["new"],
        "unused_expected_doc_ids": ["old"],
    }


def test_other_columns_become_metadata_and_none_is_lost():
    row = {"input": "Q", "topic": "a", "metadata": {"topic": "b", "x": 1}}
    assert one(row)["metadata"] == {"topic": "a", "metadata.topic": "b", "x": 1}


def test_nested_paths():
    row = {"ask": {"text": "Q", "lang": "en"}, "out": '{"hits": [{"t": "one"}, {"t": "two"}]}'}
    columns = {"input": "Ask.text", "documents": "out.hits[].t", "answer": "out.hits[-1].t"}
    item = one(row, columns=columns)
    assert (item["input"], item["actual_output"], item["context"]) == ("Q", "two", DOCUMENTS)
    assert item["metadata"]["ask"] == {"lang": "en"}
    assert "no column 'ask.txt' to read input from" in refused(row, columns={"input": "ask.txt"})
    assert "no column 'reply'" in refused(TEXTS, columns={"actual_output": "reply"})


def test_options_are_checked():
    with pytest.raises(ValidationError, match="'questoin' is not a field"):
        ReadOptions(columns={"questoin": "q"})
    with pytest.raises(ValidationError, match="not a text encoding"):
        ReadOptions(encoding="zip")


def test_no_question_column():
    rows = [{"body": "x", "lang": "en"}]
    for count in (1, 30):
        message = refused(*rows * count)
        assert "The columns are 'body', 'lang'" in message
        assert "--column input=COLUMN" in message


def test_units_are_never_guessed():
    row = {"input": "Q", "latency": 1.5}
    reading = read_records([row])
    assert next(iter(list(reading)))["metadata"] == {"latency": 1.5}
    assert "--column latency_s=latency" in reading.hints[0]
    assert one(row, columns={"latency_s": "latency"})["context"] == {"latency_ms": 1500}
    assert one({"input": "Q", "Latency (s)": "1.5 s"})["context"] == {"latency_ms": 1500}


@pytest.mark.parametrize("figure", [-1, True, "fast", "2 s", [1], "1,2,3"])
def test_a_usage_figure_must_be_a_number(figure):
    assert "column 'latency_ms'" in refused({"input": "Q", "latency_ms": figure})


def test_a_late_column_is_read_and_cannot_change_an_earlier_one():
    reading = read_records([{"question": "Q"}, {"question": "P", "answer": None, "truth": "R"}])
    assert list(reading)[1]["expected_output"] == "R"
    assert reading.fields == {"input", "actual_output", "expected_output"}
    assert reading.columns == ["question", "answer", "truth"]
    early = {"question": "Q", "context": "x"}
    assert "in some rows" in refused(early, early | {"retrieval_context": "y"})


@pytest.mark.parametrize("in_memory", [0, 400, 100_000])
def test_identity_follows_question_and_reference(monkeypatch, in_memory):
    monkeypatch.setattr("opengrade.core.spill.MEMORY_BYTES", in_memory)
    other = TEXTS | {"expected_output": "S"}
    ids = [item["id"] for item in items(TEXTS, other, TEXTS, TEXTS, TEXTS)]
    assert ids[2:] == [f"{ids[0]}-{n}" for n in (2, 3, 4)]
    moved = items(other, TEXTS | {"actual_output": "new"})
    assert [item["id"] for item in moved] == [ids[1], ids[0]]
    assert "first on item 2" in refused(*[TEXTS | {"id": each} for each in "abcb"])


def test_a_data_frame():
    frame = pd.DataFrame(
        {
            "id": [1, None, None],
            "question": pd.array(["Q", "P", None], dtype="string"),
            "answer": pd.array(["A\0", None, None], dtype="string"),
            "contexts": [np.array(["one", "two"]), np.nan, None],
            "total_tokens": pd.array([3, None, None], dtype="Int64"),
        }
    )
    first, second = read_records(frame)
    context = DOCUMENTS | {"total_tokens": 3}
    assert first == {"id": "1", "input": "Q", "actual_output": "A\ufffd", "context": context}
    assert set(second) == {"id", "input"}


def test_results_computed_elsewhere_are_checked():
    row = {"input": "Q", "output_error": "Boom", "computed": {"m": {"score": 0.5}}}
    assert one(row) == row
    assert "column 'computed'" in refused(row | {"computed": {"m": {"score": 7}}})


def test_outputs_match_by_id_or_question():
    by_id, by_question = read_output_records([{"id": 1, "answer": "A", "note": "x"}, TEXTS])
    assert by_id == {"id": "1", "actual_output": "A"}
    assert by_question == {"id": items(TEXTS)[0]["id"], "input": "Q", "actual_output": "A"}
    with pytest.raises(InputError, match="no column could be the id or the question"):
        list(read_output_records([{"answer": "A"}]))
