"""Questions that Graft puts to a model for a team, outside any run."""

from dataclasses import dataclass, field

from grafthost import prompts
from grafthost.door.models import Models
from grafthost.door.visit import Act, Visit
from grafthost.formats import Model
from grafthost.ledger.database import Ledger
from grafthost.ledger.journal import GATEWAY, Usage
from grafthost.ledger.tables import Call
from grafthost.settings import Settings


@dataclass(eq=False, kw_only=True)
class _Question(Visit):
    role: str
    paid: list[Usage]

    async def _perform(self, call: Call, act: Act) -> Call:
        async def counted(call: Call) -> None:
            try:
                await act(call)
            finally:
                call.route = (call.route or {}) | {"caller": f"graft {self.role}"}
                self.paid += [Usage.model_validate(call.usage)] if call.usage else []

        return await super()._perform(call, counted)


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
        visit = _Question(
            ledger=self.ledger,
            models=self.models,
            owner=GATEWAY + self.team,
            epoch=0,
            team=self.team,
            agent=None,
            policy=self.settings.policy_for(self.team, {"guards": {"injection": "off"}}),
            role=role,
            paid=self._paid,
        )
        try:
            return await prompts.ask(visit, role, task, shape, model)
        finally:
            await visit.end()
