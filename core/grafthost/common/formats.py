"""Reads what people and senders write, and says what is wrong with it."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic_core
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from grafthost.errors import GraftError

MAX_FILE_BYTES = 4 << 20
Model = TypeVar("Model", bound=BaseModel)


class Strict(BaseModel):
    """Input in which a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                raise ValueError(f"unknown key {key!r}; {suggest(key, known)}")
        return given


def suggest(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    if nearest := difflib.get_close_matches(word, choices, 1):
        return f"did you mean {nearest[0]!r}?"
    return f"choose from: {', '.join(choices[:20])}" if choices else "there are none yet"


def read_text(file: Path) -> str:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise GraftError(f"{file.name} is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise GraftError(f"{file.name} must be saved as UTF-8: {error}") from None


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(file))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise GraftError(f"{file.name} is not valid TOML: {error}") from None


def parse_json(text: bytes | str, what: str) -> Any:
    """Parse JSON that can be stored and sent on: no NaN, lone surrogate or absurd nesting."""
    try:
        return pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise GraftError(f"{what} is not valid JSON: {error}") from None


def validate(model: type[Model], given: Any, where: str) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise GraftError(f"{where}: {explain(error.errors())}") from None


def explain(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors on one line, without the values, which may be secrets."""
    return "; ".join(
        f"{'.'.join(map(str, error['loc']))}: {error['msg']}".replace(
            "Value error, ", ""
        ).removeprefix(": ")
        for error in errors
    )
