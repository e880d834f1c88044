"""Secrets that agents can be granted. The ledger only ever holds them sealed."""

from sqlmodel import Session, col, select

from grafthost.ledger.tables import Secret


def put(session: Session, name: str, sealed: str) -> Secret:
    return session.merge(Secret(name=name, sealed=sealed))


def listed(session: Session) -> list[Secret]:
    return list(session.exec(select(Secret).order_by(Secret.name)))


def sealed(session: Session, names: list[str]) -> dict[str, str]:
    return dict(
        session.exec(select(Secret.name, Secret.sealed).where(col(Secret.name).in_(names))).all()
    )
