"""From a source's options to its sender."""

import math
import pkgutil
import re
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec

from hookgate.errors import ConfigError
from hookgate.senders import catalog
from hookgate.senders.batches import Batch, Envelope, FormArray, Lines
from hookgate.senders.fields import Body, BodyHash, Field, Header, Headers, NoId
from hookgate.senders.mechanisms import schemes_for, with_keys_moved
from hookgate.senders.messages import Request
from hookgate.senders.options import Recipe, SenderOptions, listed
from hookgate.senders.places import PATH, field_at, id_field, type_field
from hookgate.senders.recipes import MECHANISMS, alternatives, given, resolved
from hookgate.senders.sender import PROBES, SHORTEST_MEMORY, Sender, as_form, as_json
lazy from hookgate.senders.builtin.discord import of_kind
lazy from hookgate.senders.builtin.standard import with_endpoint
lazy from hookgate.senders.handshakes import Answer, Handshake

_AS_THEY_ARE = (
    *("url_token", "unsigned", "inflate", "empty_refusals", "sample"),
    *("max_body", "time_limit", "retry_window", "remember"),
)


def sender_for(options: SenderOptions) -> Sender:
    recipe = resolved(options)
    id = None if recipe.id is None else id_field(recipe.id, recipe.id_ignores or "")
    if recipe.sender in MECHANISMS:
        first, *others = (s for r in alternatives(recipe) for s in schemes_for(r, id or NoId()))
        sender = Sender(options.sender, first, other_schemes=tuple(others))
    else:
        sender = _from_python(recipe, options.sender)
    for key, owner in (("kind", "discord"), ("endpoint_id", "standard")):
        if getattr(recipe, key) is not None and f".builtin.{owner}:" not in (recipe.sender or ""):
            raise ConfigError(f'{key} applies only to sender = "{owner}"')
    keys = given(recipe)
    sender = replace(sender, **{key: keys[key] for key in _AS_THEY_ARE if key in keys})
    sender = _with_replies(_with_contents(sender, recipe, id), recipe)
    if recipe.account:
        sender = sender.for_accounts(listed(recipe.account))
    return _with_limits(sender, recipe, options)


def example_of(name: str, **own: Any) -> SenderOptions:
    """A source of this sender, with an example's value for each key that it must set."""
    about = catalog.row(name).about if catalog.has(name) else None
    example = given(about.example) if about and about.example else {}
    try:
        return msgspec.convert(example | own | {"sender": name}, SenderOptions)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{name}: {error}") from None


class _Catalog(Mapping[str, Sender]):
    """Each built-in sender, made when it is first asked for."""

    def __getitem__(self, name: str) -> Sender:
        return _built_in(name)

    def __iter__(self) -> Iterator[str]:
        return iter(catalog.names())

    def __len__(self) -> int:
        return len(catalog.names())


@cache
def _built_in(name: str) -> Sender:
    if not catalog.has(name):
        raise KeyError(name)
    return sender_for(example_of(name))


SENDERS: Mapping[str, Sender] = _Catalog()


def _from_python(recipe: Recipe, name: str) -> Sender:
    try:
        sender = pkgutil.resolve_name(recipe.sender or "")
    except Exception as error:  # the user's module may fail in any way
        raise ConfigError(f"cannot import sender {recipe.sender!r}: {error!r}") from error
    if not isinstance(sender, Sender):
        raise ConfigError(f"sender {recipe.sender!r} is not a hookgate.senders.Sender")
    if recipe.kind and sender.name == "discord":
        sender = of_kind(recipe.kind)
    if recipe.endpoint_id is not None and sender.name == "standard":
        sender = with_endpoint(recipe.endpoint_id)
    first, *others = (with_keys_moved(scheme, recipe) for scheme in sender.schemes)
    sender = replace(sender, scheme=first, other_schemes=tuple(others))
    if ":" in name:
        return replace(sender, probes=sender.probes or PROBES)
    return replace(sender, name=name)


class _NoticeOr(Field):
    """The sender's own type where it is a notice's, and else the one that the source chose."""

    def __init__(self, sender: Sender, chosen: Field) -> None:
        self._own, self._notices, self._chosen = sender.type, sender.notices, chosen
        self.paths, self.header_names = sender.type.paths + chosen.paths, chosen.header_names

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        own = self._own.find(headers, data, body)
        return own if own in self._notices else self._chosen.find(headers, data, body)

    def put(self, headers: Headers, data: Any, value: str) -> None:
        (self._own if value in self._notices else self._chosen).put(headers, data, value)


def _with_contents(sender: Sender, recipe: Recipe, id: Field | None) -> Sender:
    changes: dict[str, Any] = {}
    batch = sender.batch if recipe.batch is None else _batch(recipe.batch)
    if recipe.batch_unless is not None:
        header = field_at("batch_unless", recipe.batch_unless)
        if not isinstance(header, Header):
            raise ConfigError('batch_unless must be like "header:X-Name"')
        if batch := copy(batch):
            batch.unless_header = header.name
    if id:
        changes["id"] = id
        if batch and not (id.paths or isinstance(id, BodyHash | NoId)):
            if batch.is_usual:
                problem = f"{sender.name} sends several events at once"
                raise ConfigError(f"id must be in the body: {problem}")
            batch = None  # a header's ID stands for the whole request
    if recipe.type is not None:
        type = type_field(recipe.type)
        changes["type"] = _NoticeOr(sender, type) if sender.notices else type
    if recipe.account_at is not None:
        changes["account_at"] = field_at("account_at", recipe.account_at)
        if changes["account_at"].header_names:
            raise ConfigError("account_at must be in the body, which is signed")
    if recipe.sent_at is not None:
        changes["sent_at"] = field_at("sent_at", recipe.sent_at)
        if not isinstance(changes["sent_at"], Body):
            raise ConfigError('sent_at must be like "body:a.b"')
    if recipe.redact:
        if not all(
            re.fullmatch(rf"body:{PATH}", p) and ">" not in p for p in listed(recipe.redact)
        ):
            raise ConfigError('redact must be like "body:a.b", or a list of those')
        changes["redact"] = tuple(place[5:] for place in listed(recipe.redact))
    if recipe.one_use is not None:
        if recipe.one_use and batch:
            raise ConfigError("one_use does not apply to batches")
        changes["binds_fingerprint"] = recipe.one_use
    if recipe.header_family:
        changes["other_prefix"] = tuple(start.lower() for start in recipe.header_family)
    if recipe.sample_format:
        changes["encode"] = as_form if recipe.sample_format == "form" else as_json
    return replace(sender, batch=batch, **changes)


def _batch(words: str) -> Batch | None:
    kind, _, place = words.partition(":")
    if kind == "body" and re.fullmatch(PATH, place):
        return Envelope(place)
    if kind == "form" and place:
        return FormArray(place)
    if words not in ("array", "lines", "none"):
        raise ConfigError('batch must be "array", "lines", "none", or like "body:a" or "form:a"')
    return {"array": Batch(), "lines": Lines(), "none": None}[words]


def _with_replies(sender: Sender, recipe: Recipe) -> Sender:
    changes: dict[str, Any] = {}
    for key in ("methods", "probes"):
        if (methods := getattr(recipe, key)) is not None:
            changes[key] = tuple(methods)
    if recipe.handshake is not None or recipe.reply:
        if recipe.handshake is not None:
            handshakes = changes["handshakes"] = tuple(map(Handshake, listed(recipe.handshake)))
            if any(handshake.needs_verify_token for handshake in handshakes):
                changes["needs_verify_token"] = True
            is_hmac = recipe.sender == "hmac" and "{secret}" not in (recipe.signed or "")
            if any(handshake.signs for handshake in handshakes) and not is_hmac:
                raise ConfigError("{challenge_hmac} applies only to senders that sign with an HMAC")
        if recipe.reply and (answer := Answer(recipe.reply)).names:
            changes["answer"] = answer
        elif recipe.reply:
            changes["reply"] = answer.to(Request(b"", {}))
    sender = replace(sender, **changes)
    methods = dict.fromkeys([*sender.methods, *(h.method for h in sender.handshakes)])
    sender = replace(sender, methods=tuple(methods))
    if recipe.setup and not any(handshake.secret_at for handshake in sender.handshakes):
        raise ConfigError(f"setup does not apply: {sender.name} sends no secret in a handshake")
    return sender


def _with_limits(sender: Sender, recipe: Recipe, own: SenderOptions) -> Sender:
    for key in ("tolerance", "retry_window"):
        if getattr(own, key) and not (sender.sent_at or any(s.is_timed for s in sender.schemes)):
            raise ConfigError(f"{key} does not apply: {sender.name} signs no timestamp")
    if recipe.tolerance is not None:
        tolerance = math.inf if recipe.tolerance == "off" else recipe.tolerance
        sender = replace(sender, tolerance=tolerance)
    # An ID must outlast its signature, or a captured request could run again.
    valid_for = 2 * sender.tolerance + sender.retry_window
    shortest = max(SHORTEST_MEMORY, valid_for if valid_for < math.inf else 0)
    if own.remember is not None and own.remember < shortest:
        raise ConfigError(f"remember must be at least {shortest:.0f} seconds")
    return replace(sender, remember=max(sender.remember, shortest))
