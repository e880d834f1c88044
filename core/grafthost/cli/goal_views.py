"""How a goal ended, and what to type next."""

from grafthost.cli import proposals
from grafthost.cli.views import Json, brief, facts, say, usage
from grafthost.client import Approval

_MEANINGS = {
    "proposed": "the change waits for review, and nothing is published yet",
    "designed": "it stopped after the design",
    "planned": "it stopped after the plan",
    "awaiting_plan": "the plan waits for a person",
    "plan_disputed": "the critics still object to the plan",
    "awaiting_answer": "a question waits for its answer",
    "awaiting_approval": "a request waits for a person",
    "over_budget": "the budget is spent",
}


def drafts(output: Json) -> None:
    """What a goal that stopped early has to show."""
    facts(design=output.get("design"))
    if plan := output.get("plan"):
        proposals.tasks(plan["tasks"])
        say("")
        facts(final_check=plan["check"])


def summary(
    run: Json, outcome: str, patch: Json | None, requests: list[Approval], next: list[str]
) -> None:
    output = run["output"] or {}
    why = run["error"] or _MEANINGS.get(outcome)
    if patch and patch["status"] != "pending":
        why = f"the change has since been {patch['status']}"
    say("")
    facts(
        goal=brief(run["event"]["text"]),
        run=run["id"],
        workers_say="\n".join(
            f"{each['name']}: {brief(each['account'])}" for each in output.get("tasks", ())
        ),
        files="\n".join(output.get("files", ())),
        commands=proposals.checks(output.get("checks", [])),
        **(proposals.proof(patch) if patch else {}),
        branch=output.get("branch"),
        usage=run["usage"] and usage(run["usage"]),
        waits_for="\n".join(each["summary"] for each in requests if each["kind"] != "plan"),
        outcome=f"{outcome}: {why}" if why else outcome,
        next="\n".join(next),
    )


def commands_for(request: Approval) -> list[str]:
    id = request["id"]
    if request["kind"] == "question":
        return [f"graft approve {id} --comment ANSWER"]
    if request["kind"] != "plan":
        return [f"graft review {id}"]
    approve = [] if request.get("faults") else [f"graft approve {id}"]
    return [*approve, f"graft revise {id} --comment HOW", f"graft reject {id}"]
