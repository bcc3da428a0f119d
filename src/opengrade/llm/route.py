"""How to reach one model, and what it has shown that it does not accept."""

import re
from dataclasses import dataclass, field

from opengrade.core.encoding import Json, to_json
from opengrade.core.ports import LlmRequest
from opengrade.llm.prices import Tariff

OLLAMA = "ollama_chat"
OLLAMA_REPLY_TOKENS = 4096


_FORMAT = re.compile(
    r"(response|output)_?format|json[_ ]?(object|mode)|schema|structured.output|grammar|tool.use"
)
_TOO_BIG = re.compile(r"too (large|complex|many)")
_WEAKER_FORMAT = {"json_schema": "json_object", "json_object": "text"}


@dataclass
class ModelRoute:
    provider: str
    model: str
    tariff: Tariff
    credentials: Json = field(repr=False)
    proven: bool = False
    sent_instead: Json = field(default_factory=dict)
    context_tokens: int = 8192

    def arguments(self, request: LlmRequest, instead: Json) -> Json:
        sampling, user = request.sampling, request.user
        settings: Json = {"temperature": sampling.temperature, "seed": sampling.seed}
        settings |= instead
        match settings.pop("response_format", "json_schema"):
            case "json_schema":
                described = {"name": "reply", "strict": True, "schema": request.schema}
                settings["response_format"] = {"type": "json_schema", "json_schema": described}
            case weaker:
                user += f"\nYour reply must fit this schema: {to_json(request.schema).decode()}"
                if weaker != "text":
                    settings["response_format"] = {"type": weaker}
        if self.provider == OLLAMA:
            settings |= {"num_ctx": self._room_for(request), "max_tokens": OLLAMA_REPLY_TOKENS}
            # Newer versions then refuse a prompt that is too long for the model itself.
            settings["extra_body"] = {"truncate": False, "shift": False}
        return {
            "model": self.model,
            "messages": [
                {"role": "system", "content": request.system},
                {"role": "user", "content": user},
            ],
            **{name: value for name, value in settings.items() if value is not None},
            **self.credentials,
        }

    def step_down(self, sent: Json, complaint: str) -> Json | None:
        """What to send in place of the setting that a 400 names, if it names one that was sent."""
        complaint = complaint.lower()
        for name in ("temperature", "seed"):
            if name in sent and re.search(rf"\b(random_)?{name}\b", complaint):
                self.sent_instead = self.sent_instead | {name: None}
                return {name: None}
        if "response_format" not in sent or not _FORMAT.search(complaint):
            return None
        weaker = {"response_format": _WEAKER_FORMAT[sent["response_format"]["type"]]}
        # One item's large schema must not cost the others their constrained decoding.
        if not (self.proven or _TOO_BIG.search(complaint)):
            self.sent_instead = self.sent_instead | weaker
        return weaker

    def _room_for(self, request: LlmRequest) -> int:
        # Ollama silently cuts a prompt to its context, and reloads the model whenever that
        # changes. So it is generous, and only ever doubles.
        needed = len((request.system + request.user).encode()) // 2 + OLLAMA_REPLY_TOKENS
        while self.context_tokens < needed:
            self.context_tokens *= 2
        return self.context_tokens
