"""What a user's application returns, as an output."""

from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, is_dataclass
from typing import Any

from opengrade.applications.usage import usage_in
from opengrade.core.encoding import Json, plain
from opengrade.datasets.documents import documents
from opengrade.datasets.objects import content_of, fields_of
from opengrade.datasets.returned import Returned, split_returned, whole_mark

# While a task runs: the context that it has reported on the side, such as its documents.
reported: ContextVar[Json | None] = ContextVar("opengrade_reported", default=None)


@dataclass(frozen=True)
class Answer:
    """An answer, with what the application knows about how it came about.

    Args:
        output: The answer: text, or any JSON value, which is scored whole.
        documents: What was retrieved, best first.
        total_tokens: The tokens that the answer took.
        cost_usd: What it cost.
        tool_calls: The calls that it made, each with a `name` and `arguments`.
        search_query: The query that was put to the retriever.
        turns: What was said before the answer, each with a `role` and `content`.

    Example:
        return Answer("You have 30 days.", documents=[{"id": "faq", "text": "..."}])
    """

    output: Any
    documents: Sequence[Any] | None = None
    total_tokens: int | None = None
    cost_usd: float | None = None
    tool_calls: Sequence[Mapping[str, Any]] | None = None
    search_query: str | None = None
    turns: Sequence[Mapping[str, Any]] | None = None


def documents_of(found: Iterable[Any]) -> list[Json]:
    """Reads strings, mappings, LangChain or LlamaIndex objects, or pairs of one and a score."""
    given = [found] if isinstance(found, str | Mapping) else found
    return documents(plain([_unwrapped(each) for each in given]), None) or []


def answer_of(returned: Any, answer_keys: frozenset[str] = frozenset()) -> Returned:
    """Separates the answer from its documents, whose text would otherwise pass for it.

    It reads no stream: the answer and the documents may still be iterators. The
    `answer_keys` are those of its reference.
    """
    given = fields_of(returned)
    if isinstance(returned, Answer):
        context = {key: value for key, value in given.items() if key != "output"}
        output = returned.output
        said = output if isinstance(output, Mapping) else content_of(output)
        return Returned(said, context | whole_mark(said))
    if (
        "source_nodes" in given
        and given.keys() & {"response", "response_gen"}
        and is_dataclass(returned)
    ):
        said = _said_by_engine(returned, given)
        return Returned(said, {"documents": given["source_nodes"]} | whole_mark(said))
    found = split_returned(returned, answer_keys)
    if "usage" not in given:
        return found
    reply = plain({key: given.get(key) for key in ("model", "usage")})
    return Returned(found.answer, usage_in(reply) | found.context)


def record_of(returned: Returned, context: Json) -> Json:
    """A row for the outputs reader. What was returned wins over the `context` that was reported."""
    context = context | {key: value for key, value in returned.context.items() if value is not None}
    if "documents" in context:
        context = context | {"documents": documents_of(context["documents"])}
    return {"actual_output": returned.answer, "context": context}


def _said_by_engine(response: Any, given: Mapping[str, Any]) -> Any:
    """Returns the answer of a LlamaIndex query or chat engine."""
    if text := given.get("response") or given.get("response_txt"):
        return text
    if given.get("achat_stream"):
        return response.async_response_gen()
    return response.response_gen if given.get("response_gen") or given.get("chat_stream") else None


def _unwrapped(document: Any) -> Any:
    if isinstance(document, tuple) and len(document) == 2 and not isinstance(document[1], str):
        document = document[0]
    node = getattr(document, "node", document)
    if hasattr(node, "get_content"):
        return {"id": node.node_id, "text": node.get_content(), "metadata": node.metadata}
    return document
