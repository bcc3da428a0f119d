"""Settings, from the environment."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings

from opengrade.core.errors import InputError, explain
from opengrade.core.workspace import DEFAULT_PROJECT


class Settings(BaseSettings, env_ignore_empty=True, str_strip_whitespace=True, allow_inf_nan=False):
    """Each field is the variable of the same name, in capitals."""

    opengrade_home: Path = Path(".opengrade")
    opengrade_url: str | None = None
    opengrade_token: SecretStr | None = None
    opengrade_project: str = DEFAULT_PROJECT
    opengrade_admin_token: Annotated[SecretStr, Field(min_length=16)] | None = None
    content_capture_enabled: bool = True

    llm_model: str | None = None
    llm_api_base: str | None = None
    llm_api_key: SecretStr | None = None
    llm_temperature: float = Field(default=0.0, ge=0, le=2)
    llm_seed: int = 42
    llm_max_concurrency: int = Field(default=16, ge=1, le=10_000)
    llm_timeout: float = Field(default=120.0, gt=0)
    llm_max_retries: int = Field(default=3, ge=0, le=20)
    llm_redact: bool = False
    # On a server: the models, comma-separated, that a metric may name beside LLM_MODEL.
    llm_allowed_models: str = ""


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as problem:
        name, _, cause = explain(problem).partition(":")
        raise InputError(f"the setting {name.upper()}:{cause}") from None
