"""A team is only a name. It exists once something is made in it."""

import re
from typing import Annotated

from pydantic import AfterValidator

DEFAULT_TEAM = "default"


def check_name(team: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", team):
        raise ValueError("a team's name is up to 64 small letters, digits, dashes and underscores")
    return team


TeamName = Annotated[str, AfterValidator(check_name)]
