"""Laying a source's keys over its sender's row, down to a mechanism or a sender in Python."""

from typing import Any
lazy import difflib

from hookgate.errors import ConfigError
from hookgate.senders import catalog
from hookgate.senders.options import Recipe

_CARRIED = ("header", "query", "field", "prefix", "separator", "also")
_SIGNED = (*_CARRIED, "encoding", "signed", "prehash", "timestamp", "timestamp_format")
_FETCHED = ("jwks_url", "key_url", "key_id", "key_headers", "key_body")
_CLAIMS = ("algorithm", "issuer", "audience", "claims", "endorsement", "root_sha256")

MECHANISMS = {
    "hmac": (*_SIGNED, "hash", "secret_encoding"),
    "rsa": (*_SIGNED, *_FETCHED, "hash", "padding"),
    "ecdsa": (*_SIGNED, *_FETCHED, "hash"),
    "ed25519": (*_SIGNED, *_FETCHED),
    "token": (*_CARRIED, "unsigned"),
    "basic": ("also",),
    "jwt": (
        *_CARRIED,
        *_FETCHED,
        *_CLAIMS,
        "whole_body",
        "signed",
        "timestamp",
        "timestamp_format",
    ),
}
"""Each way of proving a request, with the keys that only it, or a few of them, take."""
MECHANISM_KEYS = {key for keys in MECHANISMS.values() for key in keys}

_Keys = dict[str, Any]


def resolved(options: Recipe) -> Recipe:
    """With all that its row and mode say. `sender` is then a mechanism or an import path."""
    own = given(options)
    name = own.pop("sender")
    keys = {"sender": name} if ":" in name else _row(name)
    modes = keys.get("modes", {}) | own.get("modes", {})
    if mode := own.get("mode"):
        if mode not in modes:
            known = f"has the modes {', '.join(modes)}" if modes else "has no modes"
            raise ConfigError(f"unknown mode {mode!r}: {name} {known}")
        keys = _varied(keys, modes[mode])
    if "tolerance" in own:
        keys["retry_window"] = 0
    if "id" in own:
        keys.pop("id_ignores", None)
    if own.keys() & {"jwks_url", "key_url"}:
        keys = {key: value for key, value in keys.items() if key not in ("jwks_url", "key_url")}
    return Recipe(**keys | own)


def alternatives(recipe: Recipe) -> list[Recipe]:
    """The recipe, and each other way of proving a request that `also` gives."""
    keys = given(recipe)
    return [recipe, *(Recipe(**_varied(keys, other)) for other in keys.pop("also", ()))]


def given(recipe: Recipe) -> _Keys:
    values = ((key, getattr(recipe, key)) for key in Recipe.__struct_fields__)
    return {key: value for key, value in values if value is not None}


def require_known(name: str) -> None:
    if not catalog.has(name):
        close = difflib.get_close_matches(name.lower(), catalog.names(), n=1)
        hint = f"did you mean {close[0]!r}?" if close else "`hookgate senders` lists them"
        raise ConfigError(f"unknown sender {name!r}; {hint}")


def _row(name: str) -> _Keys:
    require_known(name)
    keys = given(catalog.row(name))
    return _base(keys.pop("sender")) | keys


def _base(name: str) -> _Keys:
    return {"sender": name} if name in MECHANISMS or ":" in name else _row(name)


def _varied(keys: _Keys, change: Recipe) -> _Keys:
    """A change that names a sender starts its mechanism afresh."""
    changed = given(change)
    if name := changed.pop("sender", None):
        keys = {key: value for key, value in keys.items() if key not in MECHANISM_KEYS}
        keys |= _base(name)
    return keys | changed
