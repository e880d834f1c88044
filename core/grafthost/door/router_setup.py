"""Builds the Router in its own process. One bad model takes no other down."""

import inspect
from collections import defaultdict
from typing import Any

import litellm

from grafthost.common.formats import suggest
from grafthost.door.router_actions import Json
from grafthost.door.router_gate import Gate, terms_of
from grafthost.door.router_thrift import Thrift, anyone_listens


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
        self._working = set() if fault else {each["model_name"] for each in model_list}
        if not anyone_listens(model_list):
            litellm.callbacks.append(Thrift())
        litellm.callbacks.append(Gate())

    def fault_of(self, name: str) -> str | None:
        if name in self._working:
            return None
        return self.faults.get(name, "it is no longer in model_list")

    def report(self) -> Json:
        """Its faults, and for each name what all its deployments have in common."""
        groups: dict[str, list[Json]] = defaultdict(list)
        for each in self.router.get_model_list() if self._working else ():
            id, parameters = each["model_info"]["id"], each["litellm_params"]
            groups[each["model_name"]].append(terms_of(id, parameters))
        return {
            "faults": list(dict.fromkeys(self.faults.values())),
            "windows": {name: _window(group) for name, group in groups.items()},
            "terms": {name: group[0] for name, group in groups.items() if _are_alike(group)},
        }

    def _is_sound(self, deployment: Json) -> bool:
        name = deployment["model_name"]
        if fault := _try({}, [deployment])[1]:
            self.faults[name] = f"the model_list entry {name!r} is not valid: {fault}"
        return not fault


def _window(group: list[Json]) -> int | None:
    """The longest prompt that they all take, as far as is known."""
    return min(filter(None, (each["tariff"]["max_input"] for each in group)), default=None)


def _are_alike(group: list[Json]) -> bool:
    return all(each == group[0] for each in group)


def _try(settings: Json, model_list: list[Json]) -> tuple[Any, str]:
    known = inspect.signature(litellm.Router.__init__).parameters.keys() - {"self", "model_list"}
    if unknown := sorted(settings.keys() - known):
        return None, f"unknown key {unknown[0]!r}; {suggest(unknown[0], known)}"
    try:
        return litellm.Router(**settings, model_list=model_list), ""
    except Exception as error:  # noqa: BLE001 - LiteLLM raises many kinds
        return None, " ".join(str(error).split()) or repr(error)
