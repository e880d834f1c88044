"""Which failures are the operator's to mend, and not the repo's."""

import re

from grafthost import grants
from grafthost.errors import Unavailable
from grafthost.grants import Grants, Requests
from grafthost.ledger.tables import Agent
from grafthost.repos.failures import Failure


def missing_grant(agent: Agent, failure: Failure, requests: Requests) -> Unavailable | None:
    """An import that dies for want of a variable or a secret needs no patch."""
    lacking = requests.unmet_by(Grants.model_validate(agent.grants))
    named = set(re.findall(r"\w+", failure.message))
    lacking = Requests(
        secrets=[name for name in lacking.secrets if name in named],
        variables=[name for name in lacking.variables if name in named],
    )
    unset = re.search(r"KeyError: '(\w+)'", failure.message)
    if (
        unset
        and not (lacking.secrets or lacking.variables)
        and re.search(rf"environ\[['\"]{unset[1]}", failure.traceback)
    ):
        is_secret = re.search("KEY|TOKEN|SECRET|PASSWORD", unset[1].upper())
        lacking = Requests(secrets=[unset[1]]) if is_secret else Requests(variables=[unset[1]])
    lines = grants.commands_for(agent.name, lacking, requests.hosts)
    if failure.kind != "import" or not lines:
        return None
    return Unavailable(
        "grant",
        f"{failure.origin} does not load: {failure.message}. "
        f"To give it what it lacks: {'; '.join(lines)}",
    )


def is_misregistered(agent: Agent, failure: Failure) -> bool:
    """A repo that never loaded, as its folder or its entry was not named rightly."""
    wrong_entry = bool(agent.entry) and failure.kind in ("entry_point", "hook")
    wrong_folder = failure.kind == "manifest" and re.search(
        "--entry|there is no folder", failure.message
    )
    return agent.last_good is None and bool(wrong_entry or wrong_folder)
