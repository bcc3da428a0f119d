"""Sessions: the ids under which an application keeps a conversation's state."""

import re
from typing import Any, Literal
from urllib.parse import quote, urlsplit

from opengrade.applications.failures import misfit
from opengrade.core.encoding import without_texts

# `given`: we make the id. `issued`: the application does, in its first reply.
Sessions = Literal["given", "issued"]

# The slot, the task's parameter, and the key of an answer's context that records it.
SESSION_ID = "session_id"
SESSION_SLOT = re.compile(r"\{\{\s*session_id\s*\}\}")
MAX_SESSION_CHARS = 2000


def checked(issued: Any) -> str | int:
    """Returns an id that the application issued, if it is fit to be sent back."""
    if type(issued) is int:
        return issued
    if not (isinstance(issued, str) and issued.strip()):
        raise misfit("the reply holds no session id at the path in `response`")
    if len(issued) > MAX_SESSION_CHARS or not issued.isprintable():
        raise misfit("the reply's session id is not one short line of text")
    return issued


def url_for(template: str, session: str | int | None) -> str:
    """Returns the address with the id as one encoded piece. Until there is one, it is left out."""
    if session is None:
        return re.sub(f"/?{SESSION_SLOT.pattern}", "", template)
    url = SESSION_SLOT.sub(quote(str(session), safe=""), template)
    if url != template and {".", ".."} & set(urlsplit(url).path.split("/")):
        raise misfit("the reply's session id cannot be part of an address")
    return url


def headers_for(templates: dict[str, str], session: str | int | None) -> dict[str, str]:
    """Returns the headers that carry the id. Until there is one, they are left out."""
    if session is None or not templates:
        return {}
    if not str(session).isascii():
        raise misfit("the reply's session id cannot be part of a header")
    return {name: str(session).join(SESSION_SLOT.split(each)) for name, each in templates.items()}


def without_session(body: Any) -> Any:
    """Returns the body of a first turn, less the keys that wait for an issued id."""
    return without_texts(body, lambda _, text: SESSION_SLOT.fullmatch(text))
