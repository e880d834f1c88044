"""The kinds of value that hooks' options share."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from grafthost.common.formats import Strict


def _listed(given: Any) -> Any:
    if isinstance(given, str):
        return [name.strip() for name in given.split(",")]
    items = given if isinstance(given, list) else [given]
    return [str(each) if type(each) is int else each for each in items]


Line = Annotated[str, Field(min_length=1, max_length=2048, pattern=r"^[^\x00-\x1f]*$")]
# A list, or on the command line names with commas between.
Names = Annotated[list[Line], Field(max_length=1000), BeforeValidator(_listed)]


class NoOptions(Strict):
    pass
