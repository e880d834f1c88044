"""Coding assistants, which put their own tool calls under the host's rules and audit log."""

from fastapi import Request

from grafthost.common.folders import digest
from grafthost.door.screening import at_leisure, is_long
from grafthost.guards.assistants import MAX_TARGET, Ruling, ToolCall, rule_on
from grafthost.guards.masking import Masker
from grafthost.ledger import audit
from grafthost.web.access import host_of
from grafthost.web.api.common import callers, team_of

AUDITED_CHARACTERS = 1_000


@callers.post("/assistants/tool-calls")
async def rule_on_tool_call(request: Request, call: ToolCall) -> Ruling:
    """Answers only once the ruling is in the audit log."""
    host, team = host_of(request), team_of(request)
    settings, guards = host.settings, host.models.guards
    teams = [settings.teams[team].assistants] if team in settings.teams else []

    def judge() -> tuple[Ruling, str]:
        target = host.secrets.redact(call.target[:MAX_TARGET], team)
        shown = Masker(guards).mask(target, is_code=True)[:AUDITED_CHARACTERS]
        if host.secrets.redact(call.tool_input, team) != call.tool_input:
            return Ruling(decision="deny", reason="it holds one of the host's secrets"), shown
        policy = settings.policy_for(team).guards
        return rule_on(call, [settings.assistants, *teams], guards, policy), shown

    ruling, target = await at_leisure(is_long(call.tool_input), judge)
    details = dict(ruling) | {"target": target, "input": digest(call.tool_input)}
    details |= {"session": call.session_id, "cwd": call.cwd}
    await host.ledger.write(audit.record, "assistant.tool", call.tool_name, team=team, **details)
    return ruling
