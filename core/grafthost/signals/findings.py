"""What the journal says of a call, as both metrics and traces tell it."""

from grafthost.common.scores import INJECTION
from grafthost.ledger.tables import Call


def model_of(call: Call) -> str | None:
    """One of the host's own names, never a name that a caller made up."""
    route = call.route or {}
    return route.get("served") or route.get("model")


def guards_hit(call: Call) -> list[str]:
    report = call.guards or {}
    hits = {
        "injection": any(each["score"] >= INJECTION for each in report.get("injection", ())),
        "masking": report.get("masked") or report.get("observed"),
        "schema": report.get("rejected"),
    }
    return [name for name, is_hit in hits.items() if is_hit]
