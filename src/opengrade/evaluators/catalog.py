"""What each kind of evaluator reads, takes and gives, from the registry."""

from inspect import getdoc
from typing import Any

from pydantic import Field

from opengrade.core.encoding import Json
from opengrade.core.errors import InputError
from opengrade.core.identity import Record
from opengrade.evaluators import registry
from opengrade.evaluators.base import Metric
from opengrade.evaluators.judges.base import Judge
from opengrade.evaluators.metrics import CUSTOM_THRESHOLD


class KindInfo(Record):
    kind: str
    description: str = ""
    inputs: list[str] = Field(default=[], description="With the default config.")
    config: Json = Field(default={}, description="A JSON Schema.")
    binary: bool = Field(default=False, description="Whether only 0 and 1 occur. Higher is better.")
    default_threshold: float = CUSTOM_THRESHOLD
    deterministic: bool | None = Field(default=None, description="Null if it does not say.")
    calls: str | None = Field(default=None, description="Model calls an item, on its own.")
    broken: str | None = Field(default=None, description="Why a plugin cannot be loaded.")


def catalog() -> list[KindInfo]:
    return [_describe(kind) for kind in registry.kinds()]


def _describe(kind: str) -> KindInfo:
    try:
        factory: Any = registry.factory_of(kind)
    except InputError as problem:
        return KindInfo(kind=kind, broken=str(problem))
    description = getdoc(factory) or ""
    if not (isinstance(factory, type) and issubclass(factory, Metric)):
        threshold = getattr(factory, "default_threshold", CUSTOM_THRESHOLD)
        return KindInfo(kind=kind, description=description, default_threshold=threshold)
    required: Json = {name: "" for name, each in factory.model_fields.items() if each.is_required()}
    default = factory.model_construct(**required)
    return KindInfo(
        kind=kind,
        description=description,
        inputs=default.inputs,
        config=factory.model_json_schema(),
        binary=factory.binary,
        default_threshold=default.default_threshold,
        deterministic=not isinstance(default, Judge),
        calls=default.calls if isinstance(default, Judge) else "0",
    )
