"""Chat messages, in each provider's form, as turns with each tool's result joined to its call."""

from itertools import zip_longest
from typing import Any, NamedTuple

from opengrade.core.conversation import CLOSED, INTERIM, calls_in, exchange_fields
from opengrade.core.encoding import Json, text_of
from opengrade.core.item import ToolCall, Turn
from opengrade.core.tool_calls import call_of, first_of, succeeded
from opengrade.datasets.documents import documents
from opengrade.datasets.literals import spelled_list
from opengrade.datasets.problems import CellError

_SPEAKERS = ("user", "assistant")
_EXCHANGES = (("question", "answer"), ("user", "assistant"), ("human", "ai"), ("input", "output"))
_DOCUMENTS = ("documents", "retrieval_context", "retrievalContext", "contexts", "context")
_QUESTION_MARKS = frozenset("?\uff1f\u061f")
_NOT_TURNS = 'each turn needs a role and content, as in [{"role": "user", "content": "Hi"}]'

ROLES = {
    "human": "user",
    "ai": "assistant",
    "gpt": "assistant",
    "bot": "assistant",
    "agent": "assistant",
    "model": "assistant",
    "developer": "system",
    "function": "tool",
    # Items of OpenAI's Responses API, which have a type and no role.
    "function_call": "assistant",
    "function_call_output": "tool",
}
# Parts of a message that are not said to the user, by the start of their type.
THOUGHTS = ("reasoning", "thinking", "redacted_thinking")
UNSPOKEN = ("tool", *THOUGHTS)
# Anthropic, OpenAI, Azure, LangChain and OpenTelemetry give a part a type.
_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "function_call")
_RESULT_TYPES = ("tool_result", "tool_call_response", "function_call_output")
# Bedrock's Converse and Gemini give it a key.
_CALL_KEYS = ("toolUse", "functionCall", "function_call")
_RESULT_KEYS = ("toolResult", "functionResponse", "function_response")
_UNSPOKEN_KEYS = (*_CALL_KEYS, *_RESULT_KEYS, "reasoningContent", "cachePoint")
_CALL_IDS = ("tool_call_id", "tool_use_id", "toolUseId", "call_id", "id")
_OUTPUTS = ("tool_result", "response", "result", "output", "content", "text", "value")
_MESSAGE_KEYS = {"content", "text", "value", "role", "tool_calls", "call_id", "summary"}


def history(value: Any) -> list[Turn] | None:
    if isinstance(value, str):
        spelled = spelled_list(value)
        if spelled is None:  # A transcript, which is kept whole.
            return [Turn(role="user", content=value)] if value.strip() else None
        value = spelled
    if not isinstance(value, list):
        raise CellError(_NOT_TURNS)
    return read_turns(value) or None


def unfold(messages: Any) -> Json:
    """Returns the last user turn as `input`, the reply to it, the earlier turns and all calls."""
    if not is_chat(messages):
        raise CellError(f"there is no user turn; {_NOT_TURNS}")
    turns = read_turns(messages)
    asked = [n for n, turn in enumerate(turns) if turn["role"] == "user" and turn["content"]]
    if not asked:
        raise CellError("no user turn has any text")
    last = asked[-1]
    earlier = [
        turn
        for turn in turns[:last]
        if turn["role"] in _SPEAKERS and (turn["content"] or "tool_calls" in turn)
    ]
    replies = [turn for turn in turns[last:] if turn["role"] == "assistant"]
    fields = exchange_fields(earlier, turns[last], replies)
    if any(turn["role"] == "assistant" for turn in turns):
        fields["tool_calls"] = calls_in(turns)
    if INTERIM in fields:
        fields[f"context.{INTERIM}"] = fields.pop(INTERIM)
    # A last question wants a reply, unless the assistant went on to act on it.
    if replies:
        may_end = "tool_calls" in replies[-1] and not replies[-1]["content"]
    else:
        may_end = _QUESTION_MARKS.isdisjoint(turns[last]["content"])
    if may_end and any(turn["role"] == "assistant" and turn["content"] for turn in earlier):
        fields[f"context.{CLOSED}"] = True
    if others := [turn for turn in turns if turn["role"] not in _SPEAKERS]:
        fields["metadata.other_messages"] = others
    return fields


def read_turns(members: list[Any]) -> list[Turn]:
    """An assistant's turn holds the calls that came before its words, which may be none."""
    messages = [message for member in members for message in _messages(member)]
    outcomes = list(map(outcomes_of, messages))
    log = _Log()
    for message, results, following in zip_longest(messages, outcomes, outcomes[1:]):
        role, words = role_of(message) or "", words_of(message)
        if role == "assistant":
            calls = log.open(calls_of(message))
            log.retrieved(message)
            # Words beside calls announce them, if their results come next.
            announced = bool(words and calls and following)
            log.calls += [] if announced else calls
            if words or not calls:
                log.reply(words)
            log.calls += calls if announced else []
        for result in results:
            log.close(result)
        if role not in ("assistant", "tool", *THOUGHTS) and (words or not results):
            if role == "user":
                log.flush()
            log.turns.append(Turn(role=role, content=words))
    log.flush()
    return log.turns


class Outcome(NamedTuple):
    """A tool's result, with whatever names its call."""

    call_id: Any
    name: Any
    output: str
    failed: bool


class _Log:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        # For the assistant's next turn.
        self.calls: list[ToolCall] = []
        self._documents: Any = None
        # Calls that await results, by message.
        self._open: list[list[tuple[Any, ToolCall]]] = []

    def open(self, given: list[tuple[Any, Any]]) -> list[ToolCall]:
        calls = [(call_id, call_of(call)) for call_id, call in given]
        if waiting := [each for each in calls if "output" not in each[1]]:
            self._open.append(waiting)
        return [call for _, call in calls]

    def close(self, result: Outcome) -> None:
        """Logs reuse ids, so a result belongs to the nearest call that it fits."""
        for batch in reversed(self._open):
            for place, (call_id, call) in enumerate(batch):
                by_id = call_id and result.call_id
                if call_id == result.call_id if by_id else result.name in (None, call["name"]):
                    call["output"] = result.output
                    call["status"] = "error" if result.failed else "ok"
                    del batch[place]
                    return
        self.turns.append(Turn(role="tool", content=result.output))

    def retrieved(self, message: Json) -> None:
        found = first_of(message, _DOCUMENTS)
        if isinstance(found, dict):  # Azure's, which may hold other things.
            found = found.get("citations")
        if found is not None:
            self._documents = documents(found, None)

    def reply(self, words: str) -> None:
        turn = Turn(role="assistant", content=words)
        if self.calls:
            turn["tool_calls"] = self.calls
        if self._documents is not None:
            turn["documents"] = self._documents
        self.turns.append(turn)
        self.calls, self._documents = [], None

    def flush(self) -> None:
        if self.calls:
            self.reply("")


def _messages(member: Any) -> list[Json]:
    if role_of(member):
        return [member]
    if isinstance(member, dict):
        member = next(([member[q], member[a]] for q, a in _EXCHANGES if {q, a} <= set(member)), [])
    if not isinstance(member, list) or len(member) != 2:
        raise CellError(_NOT_TURNS)
    first, second = map(content_text, member)
    if (role := ROLES.get(first, first)) in (*_SPEAKERS, "system"):
        return [{"role": role, "content": second}]
    return [{"role": "user", "content": first}, {"role": "assistant", "content": second}]


def content_text(content: Any) -> str:
    """The text of a message, whose content may be a list of typed parts."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(content_text, content)))
    if isinstance(content, dict) and not content.get("text") and first_of(content, _UNSPOKEN_KEYS):
        return content_text(content.get("content"))
    if isinstance(content, dict) and content.keys() & {"text", "content", "type"}:
        is_aside = str(content.get("type")).startswith(UNSPOKEN) or content.get("thought") is True
        return "" if is_aside else content_text(content.get("text", content.get("content")))
    return "" if content is None else text_of(content)


def is_chat(value: Any) -> bool:
    return (
        isinstance(value, list)
        and all(map(role_of, value))
        and any(role_of(message) == "user" for message in value)
    )


def role_of(message: Any) -> str | None:
    if not isinstance(message, dict) or not message.keys() & _MESSAGE_KEYS:
        return None
    for key in ("role", "type", "from", "speaker"):
        if isinstance(role := message.get(key), str):
            role = role.strip().lower()
            return ROLES.get(role, role)
    return None


def words_of(message: Json) -> str:
    return content_text(first_of(message, ("content", "parts", "text", "value")))


def calls_of(message: Json) -> list[tuple[Any, Any]]:
    """Returns each call's id and record. LangChain lists a call both ways, and so the list wins."""
    listed = first_of(message, ("tool_calls", "tools_called", "toolsCalled"))
    if not (listed and isinstance(listed, list)):
        listed = [
            part.get("tool_call", part)
            if part.get("type") in _CALL_TYPES
            else first_of(part, _CALL_KEYS)
            for part in _parts(message)
        ]
    calls = [call for call in listed if call]
    if message.get("type") == "function_call":  # Its status tells of the model's work.
        calls = [{key: value for key, value in message.items() if key != "status"}]
    return [(first_of(call, _CALL_IDS) if isinstance(call, dict) else None, call) for call in calls]


def outcomes_of(message: Json) -> list[Outcome]:
    found = [
        part if str(part.get("type")).endswith(_RESULT_TYPES) else first_of(part, _RESULT_KEYS)
        for part in _parts(message)
    ]
    found = [each for each in found if isinstance(each, dict)]
    if not found and role_of(message) == "tool":
        # Such a message's `id` is its own.
        found = [{key: value for key, value in message.items() if key != "id"}]
    return [_outcome(each, message.get("tool_call_id")) for each in found]


def _parts(message: Json) -> list[Json]:
    """The message is among them, since some forms have no parts."""
    parts = first_of(message, ("content", "parts"))
    listed = parts if isinstance(parts, list) else []
    return [message, *(each for each in listed if isinstance(each, dict))]


def _outcome(result: Json, call_id: Any) -> Outcome:
    output = first_of(result, (*_OUTPUTS, "parts"))
    if output and isinstance(output, list) and all(map(_is_block, output)):
        output = "\n".join(text_of(first_of(each, ("json", "text", "content"))) for each in output)
    text = "" if output is None else text_of(output)
    failed = succeeded(result | {"output": text}) is False
    return Outcome(first_of(result, _CALL_IDS) or call_id, result.get("name"), text, failed)


def _is_block(part: Any) -> bool:
    """Whether it only wraps a result, and is no record that the tool returned."""
    return isinstance(part, dict) and (
        part.get("type") == "text" or list(part) in (["text"], ["json"])
    )
