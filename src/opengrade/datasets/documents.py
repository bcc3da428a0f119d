"""Retrieved documents and their ids, from the forms in which tools save them."""

import re
from functools import lru_cache
from typing import Any

from opengrade.core.encoding import Json, text_of
from opengrade.datasets.chats import content_text
from opengrade.datasets.fields import fold
from opengrade.datasets.literals import spelled_list, structure
from opengrade.datasets.options import NO_SEPARATOR
from opengrade.datasets.problems import CellError, shown

UNRANKED = "scores by id do not say which document is first; list the ids in order of rank"
# As `fold` spells them, and in order of preference.
_TEXT_KEYS = ("text", "content", "pagecontent", "contents", "body", "chunk", "passage", "snippet")
_ID_KEYS = ("id", "docid", "documentid", "chunkid", "nodeid")
_SOURCED = re.compile(r"deepeval_source=(?P<id>.*?),deepeval_context=(?P<text>.*)", re.DOTALL)
# DeepEval joins with a bare bar. One beside a space, another bar or an end may be the text's own.
_BAR_IN_TEXT = re.compile(r"(?:^|[\s|])\||\|(?:\s|$)|\|:?-{2,}|-{2,}:?\|")


def id_text(value: Any) -> str | None:
    """An id as text, so that 7, 7.0 and "7" are one id and "007" is another."""
    if isinstance(value, str):
        return value.strip() or None
    if type(value) is float and value.is_integer():
        return str(int(value))
    if type(value) in (int, float):
        return str(value)
    if value is None:
        return None
    raise CellError(f"an id must be text or a number, not {shown(value)}")


def documents(value: Any, separator: str | None, *, barred: bool = False) -> list[Json] | None:
    """`barred` is for DeepEval's column, where a string is a list joined with `|`."""
    if isinstance(value, str):
        if not value.strip():
            return None
        value = _split(value, separator, barred)
    elif not isinstance(value, list):
        match value:  # HotpotQA's, as Hugging Face lays it out.
            case {"title": list() as titles, "sentences": list() as texts}:
                return [_document(list(each)) for each in zip(titles, texts, strict=False)]
        if _is_scores(value):
            raise CellError(UNRANKED)
        value = [value]
    if len(value) == 1 and isinstance(value[0], str | list):
        # A list that was saved as text and then wrapped in a list again.
        inner = structure(value[0])
        if inner and isinstance(inner, list) and all(isinstance(each, str) for each in inner):
            value = inner
    return [_document(each) for each in value]


def with_ids(found: list[Json] | None, ids: list[str | None]) -> list[Json]:
    """Documents joined with the ids that another column lists in the same order."""
    found = found or [{} for _ in ids]
    if len(found) != len(ids):
        raise CellError(f"there are {len(found)} documents but {len(ids)} document ids")
    pairs = zip(found, ids, strict=True)
    return [document | {"id": each} if each else document for document, each in pairs]


def _is_scores(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and bool(value)
        and all(type(each) in (int, float) for each in value.values())
        and not _spelling(_ID_KEYS, *value)
    )


@lru_cache(maxsize=512)
def _spelling(wanted: tuple[str, ...], *keys: str) -> list[str]:
    """The keys that spell one of the wanted names, the best first. `_id` yields to any other."""
    found = [key for key in keys if fold(key) in wanted]
    found.sort(key=lambda key: (key.startswith("_"), wanted.index(fold(key)), key not in wanted))
    return found


def _split(text: str, separator: str | None, barred: bool) -> list[Any]:
    try:
        if (members := spelled_list(text)) is not None:
            return members
    except CellError as problem:
        if not separator:
            fix = f"or keep it as one document with --document-separator {NO_SEPARATOR}"
            raise CellError(f"{problem}, {fix}") from None
    if separator and separator != NO_SEPARATOR:
        return [part.strip() for part in text.split(separator) if part.strip()]
    if separator or not barred:
        return [text]
    if _BAR_IN_TEXT.search(text):
        raise CellError(
            "it is ambiguous whether | separates documents here or is part of their text, as in a"
            " Markdown table; write the cell as a JSON list, or pass --document-separator '|' or"
            f" --document-separator {NO_SEPARATOR}"
        )
    return text.split("|")


def _document(value: Any) -> Json:
    if type(value) is str:
        sourced = _SOURCED.fullmatch(value)
        return _foreign(sourced.groupdict()) if sourced else {"text": value}
    if type(value) is not dict:
        match value:  # HotpotQA's, whose sentences bring their own spaces.
            case [str() as title, list() as sentences]:
                text = " ".join(text_of(each).strip() for each in sentences)
                return {"id": title, "title": title, "text": text}
        if type(value) in (int, float):
            return {"id": id_text(value)}
        raise CellError(f"a document must be text or an object, not {shown(value)}")
    strings = 0
    for key in ("id", "text", "title"):
        strings += type(value.get(key)) is str
    if strings == len(value) and value.get("id") != "":
        return value
    return _foreign(value)


def _foreign(given: Json) -> Json:
    document = {key: member for key, member in given.items() if member is not None}
    details = document.get("metadata")
    sources = (document, details) if isinstance(details, dict) else (document,)
    if keys := _spelling(_TEXT_KEYS, *document):
        document["text"] = content_text(document.pop(keys[0]))
    ids = (id_text(source[key]) for source in sources for key in _spelling(_ID_KEYS, *source))
    found = next(filter(None, ids), None)
    if found:
        document["id"] = found
    else:
        document.pop("id", None)
    titles = (source[key] for source in sources for key in _spelling(("title",), *source))
    if (title := next((each for each in titles if each is not None), None)) is not None:
        document["title"] = text_of(title)
    if not document.keys() & {"id", "text", "title"} and any(
        isinstance(member, str) and " " in member for member in document.values()
    ):
        raise CellError(
            f"a document has neither text nor an id, only {shown(', '.join(given))};"
            " name its text with --column documents=COLUMN[].KEY"
        )
    return document
