"""The fields that a column can fill, and the names under which other tools write them."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, NamedTuple

Part = Literal["item", "context", "metadata"]


class Field(NamedTuple):
    part: Part
    names: str  # Its other names.


FIELDS: dict[str, Field] = {
    "id": Field("item", "item_id"),
    "input": Field(
        "item", "question questions user_input query prompt user_query user_question input_question"
    ),
    "expected_output": Field(
        "item",
        "reference ground_truth ground_truths truth gt_answer expected expected_answer"
        " expected_response reference_answer gold_answer ground_truth_answer correct_answer ideal",
    ),
    "actual_output": Field(
        "item",
        "answer response output actual_answer generated_answer model_answer model_output"
        " prediction completion",
    ),
    "output_error": Field("item", ""),
    "computed": Field("item", ""),
    "documents": Field(
        "context",
        "contexts retrieved_contexts retrieved_context retrieval_context retrieved_documents"
        " retrieved_docs retrieved_chunks source_documents",
    ),
    "document_ids": Field("context", "retrieved_context_ids retrieved_doc_ids retrieved_ids"),
    "latency_ms": Field("context", "latency_milliseconds response_time_ms duration_ms"),
    "latency_s": Field(
        "context", "latency_sec latency_secs latency_seconds response_time_s duration_seconds"
    ),
    "total_tokens": Field("context", ""),
    "cost_usd": Field("context", "total_cost_usd"),
    "tool_calls": Field("context", ""),
    "search_query": Field("context", ""),
    "history": Field("context", "chat_history conversation_history"),
    "expected_doc_ids": Field(
        "metadata",
        "reference_context_ids expected_doc_id expected_document_ids relevant_doc_ids gold_doc_ids",
    ),
    "must_contain": Field("metadata", ""),
    "any_reference": Field("metadata", ""),
    "answerable": Field("metadata", "is_answerable"),
    "expected_refusal": Field("metadata", ""),
    "should_refuse": Field("metadata", ""),
}
# As `fold` spells them: the reference, unless another column is.
SPARE_REFERENCES = frozenset(
    {"gold", "golden", "goldenanswer", "goldenanswers", "goldanswers", "target", "targets"}
    | {"answers", "expectedresult", "idealanswer", "trueanswer", "acceptedanswers"}
)
# Under these, a list offers several references, of which any one is right.
ALTERNATIVES = frozenset(
    {"ideal", "answers", "groundtruths", "goldenanswers", "goldanswers", "targets"}
    | {"acceptedanswers"}
)
# A column that is unfolded into a question, an answer and the earlier turns.
MESSAGES = "messages"


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


_NAMED = {
    fold(prefix + name): field
    for field, (part, names) in FIELDS.items()
    for name in (field, *names.split())
    for prefix in (("",) if part == "item" else ("", part))
}


def field_named(column: str) -> str | None:
    # promptfoo's `__expected` holds an assertion, not a reference.
    return None if column.startswith("__") else _NAMED.get(fold(column))


def could_be_question(column: str) -> bool:
    holders = ("inputs", MESSAGES, "conversation", "conversations", "conversationturns")
    return field_named(column) == "input" or root_of(column) in holders


def could_be_header(cell: str) -> bool:
    """Whether a table's cell names a column that is understood without being mapped."""
    is_holder = root_of(cell) in ("context", "metadata", "outputs")
    return is_holder or bool(field_named(cell)) or could_be_question(cell)


def root_of(column: str) -> str:
    return fold(column.partition(".")[0])
