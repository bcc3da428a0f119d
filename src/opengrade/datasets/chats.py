"""Conversations, in the forms of OpenAI, Anthropic, LangChain, Ragas and ShareGPT."""

from typing import Any

from opengrade.core.encoding import Json, text_of
from opengrade.core.item import Turn
from opengrade.datasets.literals import spelled_list
from opengrade.datasets.problems import CellError

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "gpt": "assistant",
    "bot": "assistant",
    "agent": "assistant",
    "model": "assistant",
    "developer": "system",
}
# Parts of a message that are not said to the user, by the start of their type.
THOUGHTS = ("reasoning", "thinking", "redacted_thinking")
UNSPOKEN = ("tool", *THOUGHTS)
_SPEAKERS = ("user", "assistant")
_EXCHANGES = (("question", "answer"), ("user", "assistant"), ("human", "ai"), ("input", "output"))
_NOT_TURNS = 'each turn needs a role and content, as in [{"role": "user", "content": "Hi"}]'


def content_text(content: Any) -> str:
    """The text of a message, whose content may be a list of typed parts."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(content_text, content)))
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


def history(value: Any) -> list[Turn] | None:
    if isinstance(value, str):
        spelled = spelled_list(value)
        if spelled is None:  # A transcript, which is kept whole.
            return [Turn(role="user", content=value)] if value.strip() else None
        value = spelled
    if not isinstance(value, list):
        raise CellError(_NOT_TURNS)
    return [turn for member in value for turn in _turns(member)] or None


def unfold(messages: Any) -> Json:
    """The last user turn as `input`, the reply to it, and the turns before it."""
    if not is_chat(messages):
        raise CellError(f"there is no user turn; {_NOT_TURNS}")
    turns = [turn for message in messages for turn in _turns(message)]
    # A user turn without text only carries a tool's result.
    asked = [n for n, turn in enumerate(turns) if turn["role"] == "user" and turn["content"]]
    if not asked:
        raise CellError("no user turn has any text")
    last = asked[-1]
    fields: Json = {"input": turns[last]["content"]}
    if replies := [turn for turn in turns[last:] if turn["role"] == "assistant"]:
        fields["actual_output"] = replies[-1]["content"]
    if earlier := [turn for turn in turns[:last] if turn["role"] in _SPEAKERS and turn["content"]]:
        fields["history"] = earlier
    if others := [turn for turn in turns if turn["role"] not in _SPEAKERS]:
        fields["metadata.other_messages"] = others
    return fields


def role_of(message: Any) -> str | None:
    if not isinstance(message, dict) or not message.keys() & {"content", "text", "value", "role"}:
        return None
    for key in ("role", "type", "from", "speaker"):
        if isinstance(role := message.get(key), str):
            role = role.strip().lower()
            return _ROLES.get(role, role)
    return None


def _turns(member: Any) -> list[Turn]:
    if role := role_of(member):
        content = member.get("content", member.get("text", member.get("value")))
        return [Turn(role=role, content=content_text(content))]
    if isinstance(member, dict):
        member = next(([member[q], member[a]] for q, a in _EXCHANGES if {q, a} <= set(member)), [])
    if not isinstance(member, list) or len(member) != 2:
        raise CellError(_NOT_TURNS)
    first, second = map(content_text, member)
    if (role := _ROLES.get(first, first)) in (*_SPEAKERS, "system"):
        return [Turn(role=role, content=second)]
    return [Turn(role="user", content=first), Turn(role="assistant", content=second)]
