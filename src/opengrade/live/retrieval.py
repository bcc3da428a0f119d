"""The documents that a trace's last retrieval stage gave the model."""

from typing import Any, NamedTuple

from opengrade.core.encoding import Json, digest, text_of
from opengrade.live.attributes import (
    FIRST_TO_RERANK,
    INPUT,
    REDACTED,
    RERANKED,
    RETRIEVED,
    mapping,
    numbered,
    parsed,
)
from opengrade.live.spans import Span, Tree

_FALLBACK_IDS = ("doc_id", "document_id", "node_id", "id")


class Retrieval(NamedTuple):
    # None if nothing tells what was retrieved; empty if nothing was.
    documents: list[Json] | None = None
    query: str | None = None
    has_gaps: bool = False


def retrieval_of(tree: Tree) -> Retrieval:
    recorded = {span.id: found for span in tree.spans if (found := _recorded(span)) is not None}
    searches = [span for span in tree.spans if span.kind == "RETRIEVER"]
    asked = parsed(searches[0].attributes.get(INPUT)) if searches else None
    query = asked if isinstance(asked, str) and asked != REDACTED else None
    stages = tree.outermost(lambda span: span.id in recorded)
    if not stages:
        finished = any(span.error is None for span in searches)
        return Retrieval([] if finished else None, query)

    last = max(stages, key=lambda span: span.end)
    merged = [span for span in stages if span is last or _ran_beside(span, last, tree)]
    documents: list[Json] = []
    earlier: set[str] = set()
    for span in merged:
        own = [_document(each) for each in recorded[span.id].values()]
        documents += [each for each in own if digest(each) not in earlier]
        earlier.update(digest(each) for each in own if each)
    has_gaps = any(list(recorded[s.id]) != list(range(len(recorded[s.id]))) for s in merged)
    hidden = bool(documents) and not any(each.keys() & {"id", "text"} for each in documents)
    return Retrieval(None if hidden else documents, query, has_gaps)


def _recorded(span: Span) -> dict[int, Any] | None:
    """Returns the documents by rank. A list in one attribute wins over a flattened one."""
    for key in (RERANKED, RETRIEVED):
        whole = parsed(span.attributes.get(key))
        if isinstance(whole, list):
            return dict(enumerate(whole))
        if flattened := numbered(span.attributes, key):
            return flattened
        if whole == REDACTED:
            return {0: {}}
    # A reranker that was given documents, and kept none.
    return {} if FIRST_TO_RERANK in span.attributes and span.error is None else None


def _ran_beside(span: Span, last: Span, tree: Tree) -> bool:
    if "RERANKER" in (span.kind, last.kind):
        return False
    # LangChain's branches are parallel even if one is over before the other gets a thread.
    parent = tree.by_id.get(last.parent_id) if span.parent_id == last.parent_id else None
    return span.end > last.start or bool(parent and parent.name.startswith("RunnableParallel"))


def _document(given: Any) -> Json:
    if not isinstance(given, dict):
        given = mapping(given) or {"content": given}
    fields = {key.removeprefix("document."): value for key, value in given.items()}
    metadata = mapping(fields.get("metadata"))
    found = {
        "id": _first(fields.get("id"), *map(metadata.get, _FALLBACK_IDS)),
        "title": _first(fields.get("title"), metadata.get("title"), metadata.get("file_name")),
        "text": _first(*map(fields.get, ("content", "text", "page_content"))),
        "metadata": metadata,
    }
    return {key: value for key, value in found.items() if value}


def _first(*values: Any) -> str | None:
    return next((text_of(value) for value in values if value not in (None, "", REDACTED)), None)
