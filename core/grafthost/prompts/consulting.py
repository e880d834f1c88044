"""Questions that Graft puts to a model for a team, outside any run."""

from dataclasses import dataclass, field

from grafthost import prompts
from grafthost.common.formats import Model
from grafthost.door.caller_visit import CallerVisit
from grafthost.door.models import Models
from grafthost.ledger.database import Ledger
from grafthost.ledger.journal import GATEWAY, Usage
from grafthost.ledger.tables import Call
from grafthost.settings import Settings


@dataclass
class Consultation:
    """Its calls are journalled with the gateway's, and count against the team's budget."""

    ledger: Ledger
    models: Models
    settings: Settings
    team: str
    _paid: list[Usage] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        return Usage.total(self._paid)

    async def ask(self, role: str, task: str, shape: type[Model], model: str) -> Model:
        """No question shares anything with another. The model has no tools to be steered to."""
        visit = CallerVisit(
            ledger=self.ledger,
            models=self.models,
            owner=GATEWAY + self.team,
            epoch=0,
            team=self.team,
            agent=None,
            policy=self.settings.policy_for(self.team, {"guards": {"injection": "off"}}),
            caller=f"graft {role}",
            on_call=self._count,
        )
        try:
            return await prompts.ask(visit, role, task, shape, model)
        finally:
            await visit.end()

    def _count(self, call: Call) -> None:
        if call.usage:
            self._paid.append(Usage.model_validate(call.usage))
