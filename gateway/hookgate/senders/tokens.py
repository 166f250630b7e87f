"""Schemes for senders in Python, made of the same keys as in `hookgate.toml`."""

from typing import Any

import msgspec

from hookgate.errors import ConfigError
from hookgate.senders.fields import NoId
from hookgate.senders.mechanisms import schemes_for
from hookgate.senders.options import Recipe
from hookgate.senders.schemes import Scheme


def Token(**keys: Any) -> Scheme:
    """The secret as it is: `header=` and `prefix=`, or `query=`, or `field=`."""
    return _scheme("token", keys)


def Basic() -> Scheme:
    return _scheme("basic", {})


def Jwt(**keys: Any) -> Scheme:
    """With the keys of `sender = "jwt"`, such as `jwks_url=`, `issuer=` and `audience=`."""
    return _scheme("jwt", keys)


def _scheme(mechanism: str, keys: dict[str, Any]) -> Scheme:
    try:
        recipe = msgspec.convert(keys | {"sender": mechanism}, Recipe)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{mechanism}: {error}") from None
    first, *others = schemes_for(recipe, NoId())
    if others:
        raise ConfigError("a scheme has one place: give the others in other_schemes")
    return first
