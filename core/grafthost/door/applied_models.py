"""The models that `graft apply` has stored. They come before those of graft.toml."""

import logging
from typing import Any

from sqlmodel import Session, select

from grafthost.common.formats import validate
from grafthost.door.models import Models
from grafthost.errors import GraftError
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import AppliedSetting
from grafthost.settings.models import ModelSettings

Applied = dict[str, dict[str, Any]]  # a setting → a model's name → its deployments, or its target
log = logging.getLogger(__name__)


def stored(session: Session) -> Applied:
    return {row.name: row.value for row in session.exec(select(AppliedSetting))}


def store(session: Session, applied: Applied) -> None:
    for name, value in applied.items():
        session.merge(AppliedSetting(name=name, value=value))


def merged(own: ModelSettings, applied: Applied) -> ModelSettings:
    deployments = applied.get("model_list", {})
    settings = {name: getattr(own, name) for name in ModelSettings.model_fields}
    settings["model_map"] = own.model_map | applied.get("model_map", {})
    settings["model_list"] = [
        *(each for each in own.model_list if each.model_name not in deployments),
        *(each for alike in deployments.values() for each in alike),
    ]
    return validate(ModelSettings, settings, "the models")


async def refresh(ledger: Ledger, own: ModelSettings, models: Models) -> None:
    try:
        await models.reconfigure(merged(own, await ledger.read(stored)))
    except GraftError as error:  # this host's graft.toml lacks what they rely on
        log.error("the applied models are not in force: %s", error)
