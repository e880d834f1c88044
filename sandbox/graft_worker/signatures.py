"""A function's parameters as a JSON schema, however they are annotated."""

import copy
import functools
import inspect
import typing
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Annotated, Any


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        every = inspect.signature(function).parameters.values()
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in every)
        self._parameters = [
            each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        scope = _scope(function)
        self._model, self.schema = _model(
            {f"field_{each.name}": _usable_field(each, scope) for each in self._parameters}
        )
        if self._takes_any:
            self.schema["additionalProperties"] = True

    def bind(self, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Check and convert a model's arguments, into the positional ones and the keywords."""
        checked = self._model(**arguments)
        keywords = dict(arguments) if self._takes_any else {}
        for each in self._parameters:
            if each.name in arguments or _is_field(each.default):
                keywords[each.name] = getattr(checked, f"field_{each.name}")
            else:  # pydantic would copy it, and a sentinel is told by its identity
                keywords[each.name] = each.default
        leading = [each for each in self._parameters if each.kind is each.POSITIONAL_ONLY]
        return [keywords.pop(each.name) for each in leading], keywords


def innermost(function: Callable[..., Any]) -> Callable[..., Any]:
    """What is left without decorators and `functools.partial`."""
    function = inspect.unwrap(function)
    return innermost(function.func) if isinstance(function, functools.partial) else function


def _scope(function: Callable[..., Any]) -> dict[str, Any]:
    """The names that annotations written as strings can use."""
    inner = innermost(function)
    return getattr(inner, "__globals__", None) or vars(inspect.getmodule(inner) or typing)


def _usable_field(parameter: inspect.Parameter, scope: dict[str, Any]) -> tuple[Any, Any]:
    """A type that cannot be resolved, or has no JSON form, lets any value through."""
    try:
        written = Any if parameter.annotation is parameter.empty else parameter.annotation
        holder = SimpleNamespace(__annotations__={"hint": written})
        field = _field(parameter, typing.get_type_hints(holder, scope, include_extras=True)["hint"])
        _model({"trial": field})
    except Exception:  # noqa: BLE001 - an annotation is repo code
        return _field(parameter, Any)
    return field


def _field(parameter: inspect.Parameter, hint: Any) -> tuple[Any, Any]:
    import pydantic  # only agents with tools pay for it

    # Aliased, so that a parameter may share its name with one of BaseModel's attributes.
    options: dict[str, Any] = {"alias": parameter.name}
    default: Any = ... if parameter.default is parameter.empty else parameter.default
    extras = typing.get_args(hint)[1:] if typing.get_origin(hint) is Annotated else ()
    if words := [each for each in extras if isinstance(each, str)]:
        options["description"] = " ".join(words)
    if not _is_field(default):
        return hint, pydantic.Field(default, **options)
    if pydantic.VERSION.startswith("1."):  # which cannot merge two fields
        default = copy.copy(default)
        default.alias = parameter.name
        return hint, default
    return Annotated[hint, pydantic.Field(**options)], default


def _is_field(default: Any) -> bool:
    return type(default).__name__ == "FieldInfo"


def _model(fields: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    import pydantic

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of defaults that JSON cannot show
        model = pydantic.create_model("Arguments", **fields)
        # The repo's pin wins, and it may be pydantic 1.
        schema: dict[str, Any] = (getattr(model, "model_json_schema", None) or model.schema)()
    del schema["title"]
    return model, schema
