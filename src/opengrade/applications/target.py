"""A target: an application that answers over HTTP, as a file or a project describes it."""

import os
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from pydantic import Field, StringConstraints, field_validator, model_validator

from opengrade.applications.asking import CONCURRENCY, TOLD
from opengrade.applications.failures import misfit
from opengrade.applications.sessions import SESSION_ID, SESSION_SLOT, Sessions
from opengrade.applications.streams.transcript import Joining
from opengrade.core.conversation import GOLD
from opengrade.core.encoding import Json, text_of, to_json, without_texts
from opengrade.core.errors import InputError, validating
from opengrade.core.models import Request
from opengrade.core.text import SHORTEST_SECRET
from opengrade.datasets import ReadOptions, load_document
from opengrade.datasets.paths import ABSENT, follow, steps_of

VARIABLE = re.compile(r"\$\{(\w+)\}")
# Names that say they hold a credential, and those such as `prompt_key`, whose value must tell.
_CREDENTIAL = re.compile(
    r"auth(?!or(?!iz))|(?:^|api|access|private)[-_. ]?key(?!word)|token(?!s|iz)|secret|passw|_pass$"
    r"|pwd|cred(?!it)|cookie|^sig|^code$",
    re.IGNORECASE,
)
_KEY = re.compile(r"key(?!word)", re.IGNORECASE)
# Words and version numbers, as in `support` or `prompt-v2`.
_WORDS = re.compile(r"(?:(?:[^\W\d_]{1,15}\d{0,2}|\d{1,4})(?:[-_. ]|$))+")
# A part of a path that is no word, number or UUID, as a webhook's secret is.
_TOKEN_IN_A_PATH = re.compile(r"^[spr]k[-_]\w.{10}|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{20}")
SLOT = re.compile(r"\{\{\s*([^{}\s\"]+)\s*\}\}")
# A value this long is taken for a token, and a shorter run of letters for a word.
TOKEN_CHARS = 16
_ASKING_SLOTS = ("input", "messages")
_ISSUED = f"context.{SESSION_ID}"
# A header that holds the session's id and nothing else, as a cookie may.
_ONLY_SESSION = re.compile(rf"(?:[\w.-]+[= ])?{SESSION_SLOT.pattern}")
_VARIANT = "variant."
# What a bare model's `body` may set. LiteLLM would also take an address, and send the key there.
_SETTINGS = (
    *("temperature", "top_p", "max_tokens", "max_completion_tokens", "seed", "stop"),
    *("reasoning_effort", "response_format", "presence_penalty", "frequency_penalty"),
)
_PORTS = {"http": 80, "https": 443}
_REPLY_FIELDS = (
    *("actual_output", "documents", "document_ids"),
    *("total_tokens", "cost_usd", "tool_calls", "search_query"),
)

HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]{1,100}$")]


class Message(Request):
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: str


class Target(Request):
    url: str = Field(
        default="",
        max_length=2000,
        description="It is sent a POST for each item. A bare model has none.",
    )
    messages: list[Message] | None = Field(
        default=None, min_length=1, description="A bare model's prompt, with slots as in `body`."
    )
    headers: dict[HeaderName, Annotated[str, Field(max_length=8000)]] = Field(
        default={}, max_length=50, description="`${NAME}` stands for a secret."
    )
    body: Any = Field(
        default=None,
        description="JSON with `{{input}}`, `{{history}}`, `{{messages}}`, `{{item_id}}`, "
        "`{{session_id}}` or `{{metadata.KEY}}`. By default the input and any history.",
    )
    model: str | None = Field(
        default=None, description="An OpenAI-compatible endpoint's or, without `url`, a LiteLLM id."
    )
    response: dict[str, str] = Field(
        default={}, description="Field to path in the reply. By default it is read like a task's."
    )
    stream: Joining | None = Field(
        default=None, description="How a stream's pieces join. By default as `deltas`."
    )
    concurrency: int = Field(default=CONCURRENCY, ge=1, le=1000, description="Calls at once.")
    timeout: float = Field(default=120, gt=0, description="Seconds for one call.")

    @field_validator("url")
    @classmethod
    def _web_address(cls, url: str) -> str:
        if not (url := url.strip()):
            return url
        if not (url.isprintable() and " " not in url and "\\" not in url and origin_of(url)):
            raise ValueError("it must be an address that starts with https:// or http://")
        if SESSION_SLOT.search(urlsplit(url).netloc):
            raise ValueError("{{session_id}} may be in its path or query, never in its host")
        if SLOT.search(SESSION_SLOT.sub("", url)):
            raise ValueError("an item's values go into `body`, never into the address")
        return url

    @field_validator("headers")
    @classmethod
    def _plain_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            has_slot = SLOT.search(SESSION_SLOT.sub("", value))
            if has_slot or not (value.isascii() and value.isprintable()):
                raise ValueError(f"{name} must be one line of ASCII, without an item's values")
            if name.lower() in ("host", "content-length", "transfer-encoding"):
                raise ValueError(f"{name} cannot be set")
        return headers

    @field_validator("response")
    @classmethod
    def _reply_fields(cls, response: dict[str, str]) -> dict[str, str]:
        named = {_ISSUED if field == SESSION_ID else field: at for field, at in response.items()}
        with validating():
            columns = ReadOptions(columns=named).columns
        known = (*_REPLY_FIELDS, SESSION_ID)
        for field, path in columns.items():
            if not path or (field not in known and not field.startswith("context.")):
                raise ValueError(f"{field}: give a path for {', '.join(known)} or context.KEY")
        return columns

    @field_validator("messages", mode="before", json_schema_input_type=str | list[Message] | None)
    @classmethod
    def _one_prompt(cls, messages: Any) -> Any:
        return [{"content": messages}] if isinstance(messages, str) else messages

    @model_validator(mode="after")
    def _is_an_address_or_a_model(self) -> Self:
        if self.url:
            if self.messages:
                raise ValueError("messages are a bare model's; with a `url`, put them in `body`")
            return self
        if not (self.model and self.messages):
            raise ValueError("give a `url` or, for a bare model, `model` and `messages`")
        if self.headers or self.response or self.stream:
            raise ValueError("headers, response and stream need a `url`")
        if not (isinstance(self.body, dict | None) and set(self.body or ()) <= set(_SETTINGS)):
            raise ValueError(f"body: a bare model takes only {', '.join(_SETTINGS)}")
        for text in texts_in([self.model, self.body]):
            if any(not slot.startswith(_VARIANT) for slot in SLOT.findall(text)):
                raise ValueError("an item's values go into `messages`")
        return self

    @model_validator(mode="after")
    def _sends_the_question(self) -> Self:
        slots = {slot for text in texts_in(self.template) for slot in SLOT.findall(text)}
        if any(slot.startswith(_VARIANT) for slot in slots):
            return self  # A variant's value may hold slots, so `for_variant` checks them all.
        if not self.url and "messages" in slots:
            raise ValueError("messages: use {{input}}; earlier turns are sent before the last one")
        for slot in slots:
            start, dot, key = slot.partition(".")
            if start == "metadata" and key.partition(".")[0] in GOLD:
                raise ValueError(f"body: {{{{{slot}}}}} is gold, which is never sent")
            if start not in (("input", "metadata") if dot else (*TOLD, "messages")):
                raise ValueError(
                    f"body: {{{{{slot}}}}} is unknown; use input, history, messages, item_id, "
                    "session_id, input.KEY or metadata.KEY"
                )
        if not any(slot.partition(".")[0] in _ASKING_SLOTS for slot in slots):
            raise ValueError('body: it must send the question, as "{{input}}" in quotes')
        return self

    def for_variant(self, values: Json) -> "Target":
        """Returns the target with the values in place of each `{{variant.KEY}}`."""
        parts = self.model_dump(include={"body", "model", "messages"})
        slots = {slot for text in texts_in(parts) for slot in SLOT.findall(text)}
        keys = {slot.removeprefix(_VARIANT) for slot in slots if slot.startswith(_VARIANT)}
        if lacking := keys - values.keys():
            key = min(lacking)
            raise InputError(f"the target has {{{{variant.{key}}}}}; pass --vary {key}=A,B")
        if unused := values.keys() - keys:
            raise InputError(
                f"the target has no {{{{variant.{min(unused)}}}}}, so its variants would not differ"
            )
        if not values:
            return self
        by_slot = {_VARIANT + key: value for key, value in values.items()}

        def as_text(text: str) -> str:
            return SLOT.sub(lambda slot: text_of(by_slot.get(slot[1], slot[0])), text)

        def as_value(text: str) -> Any:
            whole = SLOT.fullmatch(text)
            return by_slot.get(whole[1], text) if whole else as_text(text)

        changed = with_texts(parts, as_text) | {"body": with_texts(self.body, as_value)}
        if any(_VARIANT in slot for text in texts_in(changed) for slot in SLOT.findall(text)):
            raise InputError("a variant's value cannot hold another {{variant.KEY}}")
        with validating("the target"):
            return Target.model_validate(dict(self) | changed)

    def check_body(self) -> None:
        """Refuses JSON that is written as one string, which would be sent as that string."""
        text = SLOT.sub("", self.body).strip() if isinstance(self.body, str) else ""
        if text.startswith(("{", '["', "[{")) and text.endswith(("}", "]")):
            raise InputError(
                "body: it is one string, and would be sent as one. Write it as a mapping, without"
                ' the outer quotes, as in body: {"q": "{{input}}"}'
            )

    @property
    def template(self) -> Any:
        """Returns the body, with a chat endpoint's `messages` and `model` filled in."""
        if not self.url:
            return [self.model, self.body, *(each.content for each in self.messages or ())]
        named = {"model": self.model} if self.model else {}
        is_chat = urlsplit(self.url).path.rstrip("/").endswith("/chat/completions")
        if isinstance(self.body, dict | None) and (is_chat or self.model):
            asks = any(SLOT.search(text) for text in texts_in(self.body) if "input" in text)
            return named | ({} if asks else {"messages": "{{messages}}"}) | (self.body or {})
        return {"input": "{{input}}"} if self.body is None else self.body

    @property
    def sessions(self) -> Sessions | None:
        """Returns whose ids it sends as `{{session_id}}`, if it sends any."""
        if not any(map(SESSION_SLOT.search, texts_in([self.url, self.headers, self.body]))):
            return None
        return "issued" if _ISSUED in self.response else "given"

    @property
    def takes_history(self) -> bool:
        slots = {slot for text in texts_in(self.template) for slot in SLOT.findall(text)}
        return not self.url or self.body is None or not slots.isdisjoint(("history", "messages"))

    @property
    def label(self) -> str:
        """Returns the address without its password and query, or the bare model."""
        if not self.url:
            return f"the model {self.model}"
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def without_credentials(self) -> Json:
        """Returns whom it asks, what it sends and what it reads."""
        query = dict(parse_qsl(urlsplit(self.url).query))
        parts = {"query": query, "headers": self.headers, "body": self.template}
        joining = {"stream": self.stream} if self.stream else {}
        kept = {name: without_texts(part, is_credential) for name, part in parts.items()}
        return {"url": self.label, "response": self.response} | joining | kept


def is_credential(name: str, value: str) -> bool:
    """Whether a header, parameter, key or variable of this name and value holds a secret."""
    return bool(_CREDENTIAL.search(name) or (_KEY.search(name) and not is_wording(value)))


def is_wording(value: str) -> bool:
    """Whether it is a name such as `support`, which an answer may well hold by chance."""
    return len(value) <= 100 and _WORDS.fullmatch(value) is not None


def origin_of(url: str) -> str | None:
    """Returns `scheme://host:port`, or None if it is no web address."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port or _PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None
    if not host or parts.scheme not in _PORTS:
        return None
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from texts_in(member)
    elif isinstance(value, str):
        yield value


def with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """Returns the JSON value with each of its strings changed. Keys stay."""
    if isinstance(value, dict):
        return {key: with_texts(member, change) for key, member in value.items()}
    if isinstance(value, list):
        return [with_texts(member, change) for member in value]
    return change(value) if isinstance(value, str) else value


def filled(text: str, known: Json) -> Any:
    """A text that is one slot becomes its value, of any type. Nothing is read twice."""

    def value(slot: str) -> Any:
        found = follow(known, steps_of(slot))
        if found is ABSENT and slot.startswith("input"):
            raise misfit(f"the target's body has {{{{{slot}}}}}, which the item lacks")
        return None if found is ABSENT else found

    if whole := SLOT.fullmatch(text):
        return value(whole[1])
    return SLOT.sub(lambda each: "" if (v := value(each[1])) is None else text_of(v), text)


def credentials_in(target: Target) -> Iterator[tuple[str, str]]:
    """Yields each value that looks like a credential, after the place that holds it."""
    parts = urlsplit(target.url)
    if "@" in parts.netloc:
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        yield "url", password or user
        yield "url", b64encode(f"{user}:{password}".encode()).decode()
    for key, each in parse_qsl(parts.query):
        if is_credential(key, each) and not SESSION_SLOT.fullmatch(each):
            yield "url", each
    yield from (("url", each) for each in parts.path.split("/") if _TOKEN_IN_A_PATH.search(each))
    yield from _credentials_under("body", target.body)
    for name, value in target.headers.items():
        if is_credential(name, value) and not _ONLY_SESSION.fullmatch(value):
            yield f"headers.{name}", value.strip().rpartition(" ")[2]


def _credentials_under(place: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _credentials_under(f"{place}.{key}", member)
    elif isinstance(value, list):
        for member in value:
            yield from _credentials_under(place, member)
    elif isinstance(value, str) and value and not SLOT.search(value):
        key = place.rpartition(".")[2]
        if is_credential(key, value):
            yield place, value.strip().rpartition(" ")[2]


def literal_secrets(target: Target) -> Iterator[str]:
    """Leaves out a word, as in `api_key: ollama`, whose masking would change answers."""
    for place, value in credentials_in(target):
        is_word = value.isalpha() and len(value) < TOKEN_CHARS
        if not is_word or place.lower() in ("url", "headers.authorization"):
            yield value


class Secrets:
    """What must appear in nothing that is kept, even if the application sends it back."""

    def __init__(self, values: Iterable[str]) -> None:
        forms = {
            form
            for each in values
            if len(each) >= SHORTEST_SECRET
            for form in (each, quote(each, safe=""), to_json(each).decode()[1:-1])
        }
        forms |= {form.replace("/", "\\/") for form in forms}
        self._forms = sorted(forms, key=len, reverse=True)

    def hide(self, value: Any) -> Any:
        """Returns the JSON value with `***` in place of each secret."""
        if not self._forms:
            return value
        if isinstance(value, dict):
            return {self.hide(key): self.hide(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(self.hide, value))
        if isinstance(value, str):
            for form in self._forms:
                value = value.replace(form, "***")
        return value


def is_url(reference: str) -> bool:
    return reference.lower().startswith(("http://", "https://"))


def read_target(reference: str | Path) -> Json:
    """Returns what a URL or a target file says, with its `${NAME}`s as they are."""
    if is_url(str(reference)):
        return {"url": str(reference)}
    try:
        document = load_document(Path(reference))
    except InputError as problem:
        if "a key must be plain text" not in str(problem):
            raise
        raise InputError(f'{problem}; a slot needs quotes, as in "{{{{input}}}}"') from None
    if not isinstance(document, dict):
        raise InputError(f"{reference}: a target file needs keys, such as `url`")
    return {key: value for key, value in document.items() if value is not None}


def load_target(reference: str | Path) -> tuple[Target, Secrets]:
    """Reads a URL, or a file that the user named, whose `${NAME}`s are environment variables."""
    document = read_target(reference)
    if is_url(str(reference)):
        with validating("the target"):
            target = Target.model_validate(document)
        return target, Secrets(literal_secrets(target))
    return target_in(document, str(reference))


def target_in(document: Json, place: str) -> tuple[Target, Secrets]:
    """Reads what a user's own file says of a target, and fills in its `${NAME}`s."""
    secrets = set[str]()
    # The host is no secret, and every message names it.
    path = str(document.get("url")).partition("//")[2].partition("/")[2]
    sent = text_of(document.get("headers")) + path

    def variable(found: re.Match[str]) -> str:
        if not (value := os.environ.get(found[1], "").strip()):
            raise InputError(f"{place}: the variable {found[1]} is not set")
        is_token = len(value) >= TOKEN_CHARS and not is_wording(value)
        if is_credential(found[1], value) or (is_token and found[0] in sent):
            secrets.add(value)
        return value

    document = with_texts(document, lambda text: VARIABLE.sub(variable, text))
    if isinstance(headers := document.get("headers"), dict):  # Such as a version, typed as 2.
        document["headers"] = {name: text_of(value) for name, value in headers.items()}
    with validating(place):
        target = Target.model_validate(document)
    target.check_body()
    return target, Secrets([*secrets, *literal_secrets(target)])
