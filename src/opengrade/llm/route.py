"""How to reach one model, and what it has shown that it does not accept."""

import re
from dataclasses import dataclass, field

from opengrade.core.encoding import Json, from_json, to_json
from opengrade.core.ports import LlmRequest
from opengrade.llm.models import Listing
from opengrade.llm.prices import Tariff

OLLAMA = "ollama_chat"
OLLAMA_REPLY_TOKENS = 4096
_ENTRY = re.compile(r"<[A-Z]\d")


_FORMAT = re.compile(
    r"(response|output)_?format|json[_ ]?(object|mode)|schema|structured.output|grammar|tool.use"
    r"|tool_?(choice|config)|output_?config|handle the requested parameters"
)
_ONE_ITEMS_FAULT = re.compile(r"too (large|complex|many)|json_validate_failed")
# The settings that a call can do without, and how a complaint names each.
_OPTIONAL = {
    "temperature": r"\btemperature\b",
    "seed": r"\b(random_)?seed\b",
    "reasoning_effort": r"(\b|_)effort\b|reasoningeffort|\bthinking",
    "service_tier": r"service.?tier",
    "max_tokens": r"max(imum)?.?tokens",
}
_WEAKER_FORMAT = {"json_schema": "json_object", "json_object": "text"}


@dataclass
class ModelRoute:
    provider: str
    model: str
    tariff: Tariff
    credentials: Json = field(repr=False)
    listing: Listing
    service_tier: str | None = None
    proven: bool = False
    answers_in_form: bool = False  # Whether a reply has come with a `response_format`.
    sent_instead: Json = field(default_factory=dict)
    context_tokens: int = 8192

    def arguments(self, request: LlmRequest, instead: Json) -> Json:
        if request.embeds:
            model = self.model.replace(f"{OLLAMA}/", "ollama/")
            return {"model": model, "input": from_json(request.user), **self.credentials}
        sampling, user = request.sampling, request.user
        settings: Json = {"temperature": sampling.temperature, "seed": sampling.seed}
        effort = sampling.reasoning_effort or ("low" if self.listing.reasons else "default")
        settings["reasoning_effort"] = None if effort == "default" else effort
        settings["service_tier"] = self.service_tier
        if self.provider == "bedrock":
            settings["max_tokens"] = self._reply_tokens(request, effort)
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
            settings["num_ctx"] = self._room_for(request)
            settings.setdefault("max_tokens", OLLAMA_REPLY_TOKENS)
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
        unfit = "json_validate_failed" in complaint  # It quotes the model, who may name anything.
        for name, named in () if unfit else _OPTIONAL.items():
            if name in sent and re.search(named, complaint):
                self.sent_instead = self.sent_instead | {name: None}
                return {name: None}
        if "response_format" not in sent or not (unfit or _FORMAT.search(complaint)):
            return None
        weaker = {"response_format": _WEAKER_FORMAT[sent["response_format"]["type"]]}
        # One item's trouble must not cost the others their constrained decoding.
        if not (self.proven or _ONE_ITEMS_FAULT.search(complaint)):
            self.sent_instead = self.sent_instead | weaker
        return weaker

    def plain_text(self) -> Json:
        """Returns the step down to plain text, which lasts if no other form has ever worked."""
        weaker = {"response_format": "text"}
        if not self.answers_in_form:
            self.sent_instead = self.sent_instead | weaker
        return weaker

    def _reply_tokens(self, request: LlmRequest, effort: str) -> int:
        """Bedrock reserves the limit against the quota, and without one the model's maximum."""
        tokens = 2048 + len(request.user.encode()) // 3 + 100 * len(_ENTRY.findall(request.user))
        if effort != "none" and (self.listing.reasons or effort != "default"):
            tokens += 4096 if effort in ("minimal", "low") else 32_768
        return min(tokens, self.listing.entry.get("max_output_tokens") or tokens)

    def _room_for(self, request: LlmRequest) -> int:
        # Ollama silently cuts a prompt to its context, and reloads the model whenever that
        # changes. So it is generous, and only ever doubles.
        needed = len((request.system + request.user).encode()) // 2 + OLLAMA_REPLY_TOKENS
        while self.context_tokens < needed:
            self.context_tokens *= 2
        return self.context_tokens
