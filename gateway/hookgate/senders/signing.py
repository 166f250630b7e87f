"""Making requests as a sender would."""

import copy
import time
import uuid
from typing import Any

from hookgate.errors import ConfigError
from hookgate.senders.bodies import place
from hookgate.senders.fields import Body, Field, Header
from hookgate.senders.forms import FORM, FORM_START
from hookgate.senders.messages import Request
from hookgate.senders.samples import sample_for
from hookgate.senders.sender import Sender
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
) -> Request:
    """A delivery of this type, to be sent to `url` with the request's own query.

    The type and ID are written into `data`, unless it is bytes. With no `id`, it keeps the one in
    `data` or gets a fresh one. Where the sender gives no ID, `id` only varies the hash.
    `tenant` is where deliveries name theirs, and the name.
    """
    now = time.time() if now is None else now
    scheme, key = sender.keys_for(secret)[0]
    headers: dict[str, str] = {}
    if isinstance(data, bytes):
        body = data
        _name_tenant(tenant, headers, {})
        _label(sender, headers, {}, type, id)
    else:
        data = sample_for(sender.name, type) if data is None else data
        content = copy.deepcopy(dict(sender.sample) if data is None else data)
        if sender.batch:
            items = content if isinstance(content, list) else [content]
            items = [sender.batch.wrap(copy.deepcopy(item)) for item in items]
            for number, item in enumerate(items, 1):
                _name_tenant(tenant, headers, item)
                _label(sender, headers, item, type, f"{id}-{number}" if id and number > 1 else id)
            content = sender.batch.join(items)
        else:
            _name_tenant(tenant, headers, content)
            _label(sender, headers, content, type, id)
        if sender.sent_at:
            place(content, sender.sent_at.path, int(now * 1000))
        body = sender.encode(content)
    headers["content-type"] = FORM if FORM_START.match(body) else "application/json"
    if scheme.id_header and scheme.id_header.lower() not in headers:
        Header(scheme.id_header).put(headers, None, id or str(uuid.uuid4()))

    request, signed_url = Request(body, headers), ""
    if sender.signs_url:
        public_url = PublicUrl(sender.name, url)
        request.query, signed_url = public_url.query, public_url.candidates("")[0]
    scheme.seal(request, key, now, signed_url)
    return request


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


def _name_tenant(tenant: tuple[Field, str] | None, headers: dict[str, str], data: Any) -> None:
    if tenant:
        tenant[0].put(headers, data, tenant[1])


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
