"""What each kind of step does."""

from typing import Any

from pydantic import BaseModel

from grafthost import prompts
from grafthost.common.formats import parse_json, validate
from grafthost.common.text import shortened
from grafthost.door.requests import result
from grafthost.errors import GraftError
from grafthost.goals import proposals
from grafthost.goals.orders import Changes, Order, Result, Stopped
from grafthost.goals.site import Site
from grafthost.goals.tasks import ALL_CHECKS, LOG_CHARACTERS, TaskWork
from grafthost.graphs import references
from grafthost.graphs.graph import MAX_STEPS, Workflow
from grafthost.graphs.steps import (
    AgentStep,
    ApprovalStep,
    CommandStep,
    EvaluatorStep,
    GitStep,
    ModelStep,
)
from grafthost.repair.patches import Proof
from grafthost.runtime.boxes import NO_PROVISIONS
from grafthost.runtime.provisions import provisions_to_serve

DIFFS_SHOWN, DIFF_CHARACTERS = 4, 20_000


class _Merged(BaseModel):
    commit: str
    conflicts: list[str]


class _Ran(BaseModel):
    commit: str
    printed: str


async def take(site: Site, order: Order) -> Result:
    output = await (_for_each(site, order) if order.step.each else _take(site, order))
    return Result(output=output, changes=site.changes)


async def _take(site: Site, order: Order) -> Any:
    match step := order.step.filled(order.inputs):
        case ModelStep():
            return await _model(site, step)
        case AgentStep(check=None, agent=str(name)):
            event = {"text": step.text, "payload": step.payload}
            return await result(site.visit.call_agent(name, event))
        case AgentStep():
            return await _task(site, step)
        case ApprovalStep():
            return await _approval(site, step)
        case CommandStep():
            return await _command(site, step)
        case EvaluatorStep():
            return await _evaluator(site, step)
        case GitStep():
            return await _git(site, step)


async def _for_each(site: Site, order: Order) -> list[Any]:
    step, inputs = order.step, order.inputs
    items = references.fill(step.each, inputs)
    if not isinstance(items, list) or len(items) > MAX_STEPS:
        raise GraftError(f"{step.each} must be a list of at most {MAX_STEPS} items")
    alone, steps = step.model_copy(update={"each": None, "when": None, "needs": ()}), {}
    for number, item in enumerate(items, 1):
        wanted = (each for each in step.inputs if each not in inputs)
        own = {each: references.look_up(each, {"item": item}) for each in wanted}
        steps[str(number)] = alone.filled(inputs | own)
    outputs = (await site.expand(steps)).outputs
    return [outputs[name] for name in steps]


async def _model(site: Site, step: ModelStep) -> Any:
    site.visit.model = step.model or site.context.model
    schema = Workflow.model_json_schema() if step.expands else step.json_schema
    text = await prompts.say(site.visit, [{"role": "user", "content": step.prompt}], schema)
    answer = parse_json(text, "the model's answer") if schema else text
    if not step.expands:
        return answer
    more = validate(Workflow, answer, "the steps that the model wrote")
    return (await site.expand(more.ordered, scope={})).output_of(more)


async def _approval(site: Site, step: ApprovalStep) -> bool:
    if not await result(site.visit.ask_person("approval", step.summary, step.details)):
        raise Stopped("rejected", f"a reviewer rejected {step.summary!r}")
    return True


async def _task(site: Site, step: AgentStep) -> Any:
    if step.agent and not site.context.approved:  # with a plan, a person has named it
        await site.means.flow.callee(site.visit.run, step.agent)
    integrates = site.context.is_for_a_merge
    work = TaskWork(site, step, await _files(site))
    made, proof = await work.finish()
    assert step.check
    remarks = [
        f"{site.name}: its edit of the test file {path} was dropped" for path in made.put_back
    ]
    if conflicts := site.context.conflicts:
        remarks.append(f"a model settled the conflicts in {', '.join(conflicts)}")
    if not integrates and await site.inspector.shows_nothing_new(work.start, step.check, proof):
        remarks.append(f"{site.name}: its check passed just as well before the work")
    site.changes = site.changes.then(
        made.commit,
        checks=[] if integrates else [step.check],
        accounts=[f"{site.name}: {made.account}"],
        remarks=remarks,
    )
    failures = [each.objections[0].partition("\n")[0] for _, each in work.rounds[:-1]]
    return {"account": made.account, "failures": failures, "proof": proof.model_dump(mode="json")}


async def _command(site: Site, step: CommandStep) -> Any:
    start, visit = await _files(site), site.visit
    visit.is_confined = bool(site.changes.accounts)  # code that a model wrote, and nobody approved

    async def run() -> _Ran:
        provisions = (
            NO_PROVISIONS
            if visit.is_confined
            else await provisions_to_serve(visit.agent, visit.outside.credentials)
        )
        async with site.workers_at(start) as at:
            seconds = site.means.settings.limits.run_seconds
            outcome = await at.shell(step.run, step.env, provisions, seconds)
            if outcome.error:
                raise Stopped("command", outcome.error.message)
            commit = await at.copy.commit(f"{site.name}\n")
        return _Ran(commit=await site.branches.keep(commit), printed=str(outcome.output))

    ran = await visit.once("command", _Ran, run)
    site.changes = site.changes.then(ran.commit)
    if step.gives == "json":
        return parse_json(ran.printed, "what it printed")
    return ran.printed.splitlines() if step.gives == "lines" else ran.printed.rstrip("\r\n")


async def _evaluator(site: Site, step: EvaluatorStep) -> str:
    reasons = []
    if step.check:
        report = await site.inspector.run(await _files(site), step.check)
        site.visit.log += report.log
        reasons.append(f"`{step.check}`: {report.summary}")
        if not report.is_evidence:
            raise Stopped("unproven", reasons[-1])
    if step.rubric:
        task = prompts.sections({"Rubric": step.rubric, "Material": step.text or "(nothing)"})
        model = step.model or site.context.model
        judged = await prompts.ask(site.visit, "judge", task, prompts.Judgement, model)
        reasons.append(judged.reason)
        if not judged.passed:
            raise Stopped("unproven", f"the judge did not pass it: {judged.reason}")
    return "\n".join(reasons)


async def _git(site: Site, step: GitStep) -> dict[str, Any]:
    """Checks that each passed apart may fail together. That too becomes a task."""
    site.changes = Changes.joined([site.changes, Changes(checks=step.commands)])
    commit, conflicts = await _merge(site)
    if not (conflicts or await site.branches.changed(site.context.base.commit, commit)):
        if step.propose and site.context.approved:
            raise Stopped("unproven", "the tasks' changes cancel out")
        return {"files": [], "approval": None}
    proof = await _mend(site, conflicts, "") if conflicts else await _proof(site, commit)
    if proof.objections:
        log = proof.log_of_a_failure[-LOG_CHARACTERS:]
        proof = await _mend(site, [], "\n".join(["Once merged:", *proof.objections, log]))
    (commit,) = site.changes.heads
    return {
        "files": await site.branches.changed(site.context.base.commit, commit),
        "checks": [each.model_dump(include={"command", "summary"}) for each in proof.checks],
        "conflicts": conflicts,
        **(await proposals.stage(site, step.propose, commit, proof) if step.propose else {}),
    }


async def _proof(site: Site, commit: str) -> Proof:
    checks = site.changes.checks
    return await site.visit.once(
        "proof", Proof, lambda: site.inspector.of_the_whole(commit, checks)
    )


async def _files(site: Site) -> str:
    """The commit that the step begins from."""
    if conflicts := (await _merge(site))[1]:
        await _mend(site, conflicts, "")
    return site.changes.heads[0]


async def _merge(site: Site) -> tuple[str, list[str]]:
    async def merge() -> _Merged:
        commit, conflicts = await site.branches.merge(site.changes.heads)
        return _Merged(commit=commit, conflicts=conflicts)

    merged = await site.visit.once("merge", _Merged, merge)
    site.changes = site.changes.then(merged.commit)
    return merged.commit, merged.conflicts


async def _mend(site: Site, conflicts: list[str], trouble: str) -> Proof:
    base, heads = site.context.base.commit, site.given.heads[:DIFFS_SHOWN]
    diffs = [shortened(await site.branches.diff(base, each), DIFF_CHARACTERS) for each in heads]
    parts = {
        "What is wrong": trouble or f"These files conflict: {', '.join(conflicts)}",
        "What the workers said": "\n".join(site.changes.accounts),
        **{f"Line of work {number}": diff for number, diff in enumerate(diffs, 1)},
    }
    task = AgentStep(title="Make the merge whole", text=prompts.sections(parts), check=ALL_CHECKS)
    walk = await site.expand({"resolve": task}, conflicts=conflicts)
    return Proof.model_validate(walk.outputs["resolve"]["proof"])
