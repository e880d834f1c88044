"""The settings that say which models the host has."""

from typing import Any

from pydantic import BaseModel, ConfigDict, field_validator

from grafthost.formats import Strict


class Deployment(BaseModel):
    """One entry of LiteLLM's `model_list`."""

    model_config = ConfigDict(extra="allow")

    model_name: str
    litellm_params: dict[str, Any]

    @field_validator("litellm_params")
    @classmethod
    def _names_a_model(cls, params: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(params.get("model"), str):
            raise ValueError('needs a model, such as model = "openai/gpt-4o-mini"')
        return params


class ModelSettings(Strict):
    model_list: list[Deployment] = []
    router_settings: dict[str, Any] = {}
