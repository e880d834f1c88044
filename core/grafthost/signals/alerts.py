"""The outbox of what an agent's owner must be told."""

from sqlmodel import Session, col, select

from grafthost.common.folders import digest
from grafthost.ledger.database import add_unless_present
from grafthost.ledger.tables.signals import Alert


def raise_alert(
    session: Session,
    kind: str,
    *,
    team: str,
    agent: str | None = None,
    message: str,
    key: str,
    run_id: str | None = None,
) -> None:
    """Tell the owner of the agent with this name, once for each kind, team, agent and `key`.

    The key names the cause. One that can come back needs the day or the commit in its key.
    """
    cause = digest(kind, team, agent, key)
    same = col(Alert.cause) == cause
    if not session.exec(select(Alert.id).where(same)).first():
        alert = Alert(
            kind=kind, team=team, agent=agent, run_id=run_id, message=message, cause=cause
        )
        add_unless_present(session, alert, same)
