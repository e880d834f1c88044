"""Builds the Router in its own process. One bad model takes no other down."""

import inspect
from typing import Any

import litellm

from grafthost.door.router_actions import Json
from grafthost.formats import suggest


class Setup:
    def __init__(self, settings: Json, model_list: list[Json]) -> None:
        litellm.suppress_debug_info = True
        litellm.drop_params = True  # a fallback may not know a parameter that the first model did
        self.faults: dict[str, str] = {}  # by model_name
        names = [each["model_name"] for each in model_list]
        self.router, fault = _try(settings, model_list)
        if fault:  # only now one by one, because each Router leaves callbacks behind
            model_list = [each for each in model_list if self._is_sound(each)]
            self.router, fault = _try(settings, model_list)
        if fault:
            self.faults = dict.fromkeys(names, f"router_settings is not valid: {fault}")
        working = [] if fault else model_list
        self._output_limits = {
            name: _output_limit(deployments)
            for name in names
            if (deployments := [each for each in working if each["model_name"] == name])
        }

    def fault_of(self, name: str) -> str | None:
        return None if name in self._output_limits else self.faults[name]

    def fit(self, request: Json) -> Json:
        """A repo's limit may have been written for a larger model, and providers refuse that."""
        most = self._output_limits[request["model"]]
        return request | {
            name: min(request[name], most)
            for name in ("max_tokens", "max_completion_tokens")
            if most and isinstance(request.get(name), int)
        }

    def _is_sound(self, deployment: Json) -> bool:
        name = deployment["model_name"]
        if fault := _try({}, [deployment])[1]:
            self.faults[name] = f"the model_list entry {name!r} is not valid: {fault}"
        return not fault


def _try(settings: Json, model_list: list[Json]) -> tuple[Any, str]:
    known = inspect.signature(litellm.Router.__init__).parameters.keys() - {"self", "model_list"}
    if unknown := sorted(settings.keys() - known):
        return None, f"unknown key {unknown[0]!r}; {suggest(unknown[0], known)}"
    try:
        return litellm.Router(**settings, model_list=model_list), ""
    except Exception as error:  # noqa: BLE001 - LiteLLM raises many kinds
        return None, " ".join(str(error).split()) or repr(error)


def _output_limit(deployments: list[Json]) -> int | None:
    """The tokens that all of them can write, from the operator's `model_info` or LiteLLM's list."""
    limits = []
    for each in deployments:
        model = each["litellm_params"]["model"]
        listed = (litellm.model_cost.get(name, {}) for name in (model, model.partition("/")[2]))
        figures = (source.get("max_output_tokens") for source in (each["model_info"], *listed))
        limits.append(next(filter(None, figures), None))
    return min(filter(None, limits), default=None)
