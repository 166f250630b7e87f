"""Typed payloads: a handler's second parameter, validated by its annotation."""

import dataclasses
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Optional, get_args, get_origin, get_type_hints

import msgspec

from hookgate.errors import BodyError, ConfigError, Reject
from hookgate.event import Event

Validator = Callable[[Any], Any]

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_MOST_ERRORS = 5

# An annotation may name what is defined further down, or imported only for the type checker.
signature_of = partial(inspect.signature, annotation_format=Format.FORWARDREF)


def takes_body(function: Callable[..., Any]) -> bool:
    """Whether it cannot be called with the event alone."""
    if not _second_parameter(function, required=True):
        return False
    outermost = signature_of(function, follow_wrapped=False)
    if not _binds(outermost, 1):
        return True
    # A decorator that takes anything either passes the body on, or fills that parameter in itself.
    try:
        annotation = _annotation(function)
        models = list(_models(annotation))
        is_payload = models and not any(hasattr(m, "settings_customise_sources") for m in models)
        return bool(is_payload and _binds(outermost, 2) and _validator(annotation, "the body"))
    except Exception:
        return False


def body_reader(function: Callable[..., Any], name: str) -> Callable[[Event], Any]:
    try:
        annotation = _annotation(function)
        if getattr(annotation, "__value__", annotation) is bytes:
            return lambda event: event.body
        validate, decode = _validator(annotation, "the body"), _decoder(annotation)
    except Exception as error:
        raise _unusable(name, error) from None

    def read(event: Event) -> Any:
        if decode:
            # What this refuses may be a form, or have a BOM; if not, the long way names the cause.
            with suppress(ValueError, RecursionError):
                return decode(event.body)
        try:
            data = event.json
        except BodyError as error:
            raise Reject(str(error)) from None
        return validate(data)

    return read


def current_reader(function: Callable[..., Any], name: str) -> Validator | None:
    """None unless the annotation names a model: anything else is only a hint."""
    try:
        annotation = _annotation(function)
    except Exception:  # it may be imported only for the type checker
        return None
    try:
        if any(_models(annotation)):
            return _validator(Optional[annotation], "the current state")  # noqa: UP045 (any form)
    except Exception as error:
        # Unchecked data still suits a TypedDict, whose fields' types may not be imported either.
        if not any(map(_is_typed_dict, _classes(annotation))):
            raise _unusable(name, error) from None
    return None


def _validator(annotation: Any, what: str) -> Validator:
    models = list(_models(annotation))
    name = " or ".join(kind.__name__ for kind in _classes(annotation) if kind in models) or "value"
    if any(hasattr(model, "__pydantic_validator__") for model in models):
        convert = _by_pydantic(annotation)
    else:
        convert = _by_msgspec(annotation)
    # A TypedDict describes the data, so fields that it leaves out are still there to be read.
    keeps_data = all(issubclass(model, dict) for model in models) and bool(models)

    def validate(data: Any) -> Any:
        try:
            converted = convert(data)
        except msgspec.ValidationError as error:
            raise Reject(f"{what} is not a valid {name}: {error}") from None
        return _overlaid(data, converted) if keeps_data else converted

    return validate


def _by_msgspec(annotation: Any) -> Validator:
    msgspec.json.schema(annotation)  # raises for a class that no JSON can become
    # Not strict: a form's values are all text, and many senders give times as numbers.
    return lambda data: msgspec.convert(data, annotation, strict=False, str_keys=True)


def _decoder(annotation: Any) -> Callable[[bytes], Any] | None:
    """Straight from JSON, which is several times quicker, as it skips the fields not asked for."""
    models = list(_models(annotation))
    if any(hasattr(model, "__pydantic_validator__") or _is_typed_dict(model) for model in models):
        return None
    return msgspec.json.Decoder(annotation, strict=False).decode if models else None


def _by_pydantic(annotation: Any) -> Validator:
    import pydantic  # the handler's own module has imported it already

    adapter = pydantic.TypeAdapter(annotation)

    def convert(data: Any) -> Any:
        try:
            return adapter.validate_python(data, strict=False)
        except pydantic.ValidationError as error:  # its own text quotes the values
            found = error.errors()[:_MOST_ERRORS]
            problems = (f"{e['msg']} - at `{'.'.join(map(str, ('$', *e['loc'])))}`" for e in found)
            raise msgspec.ValidationError("; ".join(problems)) from None

    return convert


def _overlaid(data: Any, converted: Any) -> Any:
    if converted is data:  # under `Any`, where JSON may be nested deeper than Python recurses
        return data
    if isinstance(data, dict) and isinstance(converted, dict):
        if not converted.keys() <= data.keys():  # its keys were converted, so it has them all
            return converted
        return data | {key: _overlaid(data[key], value) for key, value in converted.items()}
    if isinstance(data, list) and isinstance(converted, list):
        return list(map(_overlaid, data, converted, strict=False))
    return converted


def _classes(annotation: Any, within: tuple[Any, ...] = ()) -> Iterator[type]:
    if isinstance(kind := get_origin(annotation) or annotation, type):
        yield kind
    if hasattr(annotation, "__value__") and annotation not in within:  # made by `type`
        yield from _classes(annotation.__value__, (*within, annotation))
    for argument in get_args(annotation):
        yield from _classes(argument, within)


def _models(annotation: Any, seen: set[type] | None = None) -> Iterator[type]:
    """The classes with fields that it names, at any depth."""
    seen = set() if seen is None else seen
    for kind in _classes(annotation):
        if kind in seen:
            continue
        seen.add(kind)
        if hasattr(kind, "__pydantic_validator__"):
            yield kind
        elif (
            dataclasses.is_dataclass(kind)
            or issubclass(kind, msgspec.Struct)
            or _is_typed_dict(kind)
        ):
            yield kind
            for field in get_type_hints(kind).values():
                yield from _models(field, seen)


def _is_typed_dict(kind: type) -> bool:
    return hasattr(kind, "__required_keys__")  # is_typeddict() misses those of typing_extensions


def _annotation(function: Callable[..., Any]) -> Any:
    """Only the second parameter's, as the others may name what is not imported."""
    parameter = _second_parameter(function, required=False)
    if parameter is None or parameter.annotation is parameter.empty:
        return Any
    inner = inspect.unwrap(getattr(function, "func", function))
    names = getattr(inner, "__globals__", None) or vars(inspect.getmodule(inner))
    holder = type("Holder", (), {"__annotations__": {"it": parameter.annotation}})
    return get_type_hints(holder, names, {}, include_extras=True)["it"]


def _second_parameter(function: Callable[..., Any], *, required: bool) -> inspect.Parameter | None:
    try:
        parameters = list(signature_of(function).parameters.values())[1:2]
    except ValueError:  # some built-in functions do not say
        return None
    fitting = (p for p in parameters if p.kind in _POSITIONAL)
    return next((p for p in fitting if not required or p.default is p.empty), None)


def _binds(signature: inspect.Signature, count: int) -> bool:
    try:
        signature.bind(*[None] * count)
    except TypeError:
        return False
    return True


def _unusable(name: str, error: Exception) -> ConfigError:
    return ConfigError(
        f"{name}: its second parameter must be a pydantic model, a msgspec Struct, a dataclass, a "
        f"TypedDict or plain data, defined at the top of a module "
        f"({str(error).partition('. ')[0].strip()})"
    )
