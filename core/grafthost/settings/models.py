"""The settings that say which models the host has."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from grafthost.common.formats import Strict, suggest

DEFAULT = "balanced"
TIERS = ("fast", DEFAULT, "powerful")
# How a value in `litellm_params` names a stored secret, or a variable, which one may stand in for.
FROM_SECRETS, FROM_ENVIRONMENT = "secret/", "os.environ/"


class Deployment(BaseModel):
    """One entry of LiteLLM's `model_list`."""

    model_config = ConfigDict(extra="allow")

    model_name: str
    litellm_params: dict[str, Any]
    model_info: dict[str, Any] = {}

    @field_validator("litellm_params")
    @classmethod
    def _names_a_model(cls, params: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(params.get("model"), str):
            raise ValueError('needs a model, such as model = "openai/gpt-4o-mini"')
        return params

    @property
    def embeds(self) -> bool:
        if mode := self.model_info.get("mode"):
            return bool(mode == "embedding")
        return "embed" in f"{self.model_name} {self.litellm_params['model']}".lower()


class ModelSettings(Strict):
    model_list: list[Deployment] = []
    model_map: dict[str, str] = {}
    router_settings: dict[str, Any] = {}

    @field_validator("model_map", mode="before")
    @classmethod
    def _dots_are_quoted(cls, given: Any) -> Any:
        for name, target in given.items() if isinstance(given, dict) else ():
            if isinstance(target, dict):
                raise ValueError(f"the name that starts with {name!r} has a dot, so quote it")
        return given

    @model_validator(mode="after")
    def _maps_to_own_models(self) -> Self:
        names = {each.model_name for each in self.model_list}
        names.update(TIERS if DEFAULT in names else ())
        for name, target in self.model_map.items():
            if target not in names:
                problem = f"model_map sends {name!r} to {target!r}, which is not in model_list"
                raise ValueError(f"{problem}; {suggest(target, names)}")
        return self
