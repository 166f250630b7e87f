"""Making requests as a sender would."""

import copy
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from hookgate.errors import ConfigError
from hookgate.senders.batches import Batch
from hookgate.senders.bodies import place
from hookgate.senders.fields import Body, Field, Header
from hookgate.senders.forms import FORM, FORM_START, as_received
from hookgate.senders.keys import Key
from hookgate.senders.messages import Request
from hookgate.senders.payloads import parse_json
from hookgate.senders.public_keys import CANNOT_SIGN
from hookgate.senders.samples import sample_for
from hookgate.senders.schemes import Scheme
from hookgate.senders.sender import Sender, as_json
from hookgate.senders.urls import PublicUrl


def sign(
    sender: Sender,
    secret: str,
    type: str,
    data: Any = None,
    *,
    id: str | None = None,
    now: float | None = None,
    url: str | None = None,
    tenant: tuple[Field, str] | None = None,
    verify_token: str = "",
    headers: Mapping[str, str] | None = None,
) -> Request:
    """A delivery of this type, to be sent to `url` with the request's own query.

    The type and ID are written into `data`, unless it is bytes. With no `id`, it keeps the one in
    `data` or gets a fresh one. Where the sender gives no ID, `id` only varies the hash.
    `tenant` is where deliveries name theirs, and the name. `verify_token` is for `url_token`.
    `headers` are added, or replace the sender's own, and are signed if it signs them.
    """
    now = time.time() if now is None else now
    scheme, key = _signer(sender, secret)
    named = [tenant] if tenant else []
    if sender.account_at and scheme.accounts:
        named.insert(0, (sender.account_at, scheme.accounts[0]))
    extra = {name.lower(): as_received(value) for name, value in (headers or {}).items()}
    headers = {}
    if isinstance(data, bytes):
        body = data
        _name(named, headers, {})
        _label(sender, headers, {}, type, id)
    else:
        data = sample_for(sender.name, type) if data is None else data
        content = copy.deepcopy(dict(sender.sample) if data is None else data)
        if sender.batch and not sender.batch.unless_header:
            items = content if isinstance(content, list) else [content]
            items = [sender.batch.wrap(copy.deepcopy(item)) for item in items]
            for number, item in enumerate(items, 1):
                _name(named, headers, item)
                _label(sender, headers, item, type, f"{id}-{number}" if id and number > 1 else id)
            content = sender.batch.join(items)
        else:
            _name(named, headers, content)
            _label(sender, headers, content, type, id)
        if sender.sent_at:
            place(content, sender.sent_at.path, int(now * 1000))
        body = sender.encode(content)
    headers["content-type"] = FORM if FORM_START.match(body) else "application/json"
    if scheme.id_header and scheme.id_header.lower() not in headers:
        Header(scheme.id_header).put(headers, None, id or str(uuid.uuid4()))

    request, signed_url = Request(body, headers | extra, sender.methods[0]), ""
    if sender.signs_url:
        public_url = PublicUrl(sender.name, url)
        request.query = public_url.query
    if sender.url_token:
        request.query = f"{request.query}&token={quote(verify_token, safe='')}".lstrip("&")
    if sender.signs_url:
        signed_url = public_url.candidates(request.query)[0]
    if scheme.key_source:
        scheme.key_source.name_own_key(request)
    if key and scheme.per_item and sender.batch:
        _seal_items(sender.batch, request, lambda item: scheme.seal(item, key, now, signed_url))
    elif key:
        scheme.seal(request, key, now, signed_url)
    request.headers |= extra
    return request


def _signer(sender: Sender, secret: str) -> tuple[Scheme, Key | None]:
    if sender.unsigned and not secret:
        return sender.scheme, None
    try:
        return sender.keys_for(secret)[0]
    except ConfigError:
        if sender.scheme.key_source:
            raise ConfigError(CANNOT_SIGN) from None
        raise


def _seal_items(batch: Batch, request: Request, seal: Callable[[Request], None]) -> None:
    items = [Request(item, request.headers) for item in batch.split(request.body) or ()]
    if not items:
        raise ConfigError("this sender signs each item of a batch, and the data has none")
    for item in items:
        seal(item)
    request.body = as_json(batch.join([parse_json(item.body) for item in items]))


def signature_headers(
    sender: Sender, secrets: list[str], body: bytes, *, id: str, now: float
) -> dict[str, str]:
    """The ID, timestamp and signature. If the scheme has room for one only, the first secret's."""
    if not secrets:
        raise ConfigError(f"{sender.name} needs a secret")
    request = Request(body, {})
    sender.id.put(request.headers, None, id)
    for secret in secrets:
        scheme, key = sender.keys_for(secret)[0]
        scheme.seal(request, key, now, "")
    return request.headers


def _name(named: list[tuple[Field, str]], headers: dict[str, str], data: Any) -> None:
    for field, name in named:
        field.put(headers, data, name)


def _label(sender: Sender, headers: dict[str, str], data: Any, type: str, id: str | None) -> None:
    sender.type.put(headers, data, type)
    if id is not None:
        sender.id.put(headers, data, id)
        return
    fresh, labelled = uuid.uuid4(), copy.deepcopy(data)
    numeric = isinstance(sender.id, Body) and sender.id.numeric
    sender.id.put(headers, labelled, str(fresh.int % 2**48 if numeric else fresh))
    _fill_in(data, labelled)


def _fill_in(data: Any, fuller: Any) -> None:
    """Add what only `fuller` has, and change nothing."""
    if isinstance(data, dict) and isinstance(fuller, dict):
        for name, value in fuller.items():
            if name in data:
                _fill_in(data[name], value)
            else:
                data[name] = value
    elif isinstance(data, list) and isinstance(fuller, list):
        for item, fuller_item in zip(data, fuller, strict=False):
            _fill_in(item, fuller_item)
        data.extend(fuller[len(data) :])
