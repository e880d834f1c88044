"""Which of the host's models a name in a repo means."""

import json
from fnmatch import fnmatchcase

from grafthost.errors import Refused
from grafthost.settings.models import DEFAULT, TIERS, ModelSettings


class ModelNames:
    def __init__(self, settings: ModelSettings) -> None:
        embeds = {each.model_name: each.embeds for each in settings.model_list}
        self.chat = [name for name in embeds if not embeds[name]]
        self.embedding = [name for name in embeds if embeds[name]]
        self._own = embeds.keys()
        self._map = settings.model_map

    def listed(self) -> list[str]:
        return list(dict.fromkeys([*self._own, *TIERS]))

    def choose(self, requested: str, *, embedding: bool = False) -> dict[str, str]:
        """The route to the `model_name` that serves a requested name, with the reason."""
        model, reason = self._find(requested, embedding)
        return {"requested": requested, "model": model, "reason": reason}

    def _find(self, name: str, embedding: bool) -> tuple[str, str]:
        if name in self._own:
            return name, "named"
        if name in self._map:
            return self._or_default(self._map[name]), "mapped"
        tier = name.removeprefix("tier-")
        if tier in TIERS and not embedding and self._or_default(tier) in self._own:
            reason = "named" if tier in self._own else "stands in for an unset tier"
            return self._or_default(tier), reason
        suitable = self.embedding if embedding else self.chat
        for pattern, target in self._map.items():
            if fnmatchcase(name, pattern) and self._or_default(target) in suitable:
                return self._or_default(target), f"mapped by {pattern}"
        if len(suitable) == 1:
            return suitable[0], "the only model"
        raise Refused(_how_to_add(name, suitable, embedding))

    def _or_default(self, name: str) -> str:
        return name if name in self._own else DEFAULT


def _how_to_add(name: str, suitable: list[str], embedding: bool) -> str:
    lacking = f"the host has no {'embedding ' * embedding}model named {name!r}"
    if suitable:
        target = DEFAULT if DEFAULT in suitable else suitable[0]
        return (
            f"{lacking}. Map it to one of {', '.join(suitable)} in graft.toml:\n"
            f"[model_map]\n{json.dumps(name)} = {json.dumps(target)}"
        )
    return (
        f"{lacking}. Add to graft.toml:\n[[model_list]]\nmodel_name = {json.dumps(name)}\n"
        'litellm_params = { model = "PROVIDER/MODEL", api_key = "os.environ/VARIABLE" }'
        + '\nmodel_info = { mode = "embedding" }'
        * embedding
    )
