"""How an agent is treated: the host's policy, then its team's changes, then its own."""

from typing import Any

from grafthost.common.formats import Strict, validate
from grafthost.settings.approvals import ApprovalPolicy
from grafthost.settings.assistants import AssistantRules
from grafthost.settings.budgets import Budget, RoutePolicy, SharedBudget
from grafthost.settings.evals import EvalPolicy
from grafthost.settings.git import GitCredentials
from grafthost.settings.guards import GuardPolicy
from grafthost.settings.heartbeat import HeartbeatSettings
from grafthost.settings.memory import MemoryPolicy
from grafthost.settings.signals import AlertPolicy


class Policy(Strict):
    alerts: AlertPolicy = AlertPolicy()
    approvals: ApprovalPolicy = ApprovalPolicy()
    budget: Budget = Budget()
    evals: EvalPolicy = EvalPolicy()
    guards: GuardPolicy = GuardPolicy()
    memory: MemoryPolicy = MemoryPolicy()
    routes: RoutePolicy = RoutePolicy()

    def changed(self, changes: dict[str, dict[str, Any]]) -> "Policy":
        if not changes:
            return self
        given = self.model_dump(exclude_unset=True)
        merged = {name: given.get(name, {}) | section for name, section in changes.items()}
        return validate(Policy, given | merged, "the policy")


class Team(Strict):
    git: GitCredentials = GitCredentials()
    policy: Policy = Policy()
    budget: SharedBudget = SharedBudget()  # for all its agents together
    assistants: AssistantRules = AssistantRules()  # beside the host's
    heartbeat: HeartbeatSettings | None = None
