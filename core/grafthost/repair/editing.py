"""Has a model work on a copy of a broken commit."""

from grafthost import prompts
from grafthost.budgets.shortfalls import OverBudget
from grafthost.door.visit import Visit
from grafthost.errors import Unavailable
from grafthost.evidence.copies import Copy
from grafthost.settings import RepairSettings

MAX_EXPLANATION = 4_000


async def work(copy: Copy, brief: str, visit: Visit, settings: RepairSettings) -> str:
    """Let the model edit the copy, and return its account of what it did."""
    contents, workplace = await copy.contents(), copy.workplace
    assert contents.writable
    prompt = prompts.compose(visit, "repairer", brief, settings.model)
    index = contents.checkouts.index(contents.writable)
    job = {"job": "edit", "index": index, "steps": settings.steps, **prompt._asdict()}
    async with workplace.launcher.fresh(workplace.sandbox, contents) as worker:
        outcome = await worker.do(job, settings.seconds, visit)
    if outcome.error and visit.trouble and not isinstance(visit.trouble, OverBudget):
        raise Unavailable(visit.trouble.kind, str(visit.trouble))
    # Edits made before the steps, the budget or the time ran out are still worth examining.
    account = f"It was stopped: {outcome.error.message}" if outcome.error else outcome.output
    return str(account)[:MAX_EXPLANATION]
