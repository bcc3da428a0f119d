"""Lists of documents and ids, however they were saved."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opengrade.core.errors import InputError
from opengrade.datasets import read_records

PIECES = [*"ab é退[](){},;|'\"\\\n\t", "...", "nan", "array(", ", dtype=object", "np.str_(", "7"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def documents(**columns):
    [item] = read_records([{"input": "q", **columns}])
    return item["context"]["documents"]


@given(st.lists(TEXTS, min_size=2, max_size=4))
def test_a_list_reads_back_from_each_spelling(texts):
    array = np.array(texts, dtype=object)
    for cell in (json.dumps(texts), repr(texts), repr(tuple(texts)), str(array), repr(array)):
        assert [each["text"] for each in documents(contexts=cell)] == texts


@given(
    TEXTS,
    st.sampled_from(["", "[", "['", '["', "[{", "{", "('"]),
    st.sampled_from(
        [
            "contexts",
            "retrieval_context",
            "retrieved_ids",
            "gold_doc_ids",
            "must_contain",
            "history",
        ]
    ),
)
def test_any_cell_is_read_or_refused_by_name(text, opening, column):
    try:
        found = [item["input"] for item in read_records([{"input": "q", column: opening + text}])]
    except InputError as problem:
        found = str(problem)
    assert found == ["q"] or f"item 1, column {column!r}" in found


@pytest.mark.parametrize("ids", [[None, "b"], ["", "b"], '[null, "b"]', "[None, 'b']", ",b,"])
def test_a_document_without_an_id_keeps_its_rank(ids):
    assert documents(retrieved_ids=ids) == [{}, {"id": "b"}]


@pytest.mark.parametrize("column", ["contexts", "retrieved_ids"])
def test_scores_by_id_are_not_taken_for_a_ranking(column):
    with pytest.raises(InputError, match="in order of rank"):
        documents(**{column: {"far": 0.3, "near": 0.9}})


@pytest.mark.parametrize("keys", ["ID Title Text", "docId title body", "_id TITLE PageContent"])
def test_the_spelling_of_a_documents_keys_does_not_matter(keys):
    [found] = documents(contexts=[dict(zip(keys.split(), "123", strict=True))])
    assert (found["id"], found["title"], found["text"]) == ("1", "2", "3")


def test_nothing_but_a_blank_id_is_an_empty_retrieval():
    assert documents(retrieved_ids=[""]) == []
