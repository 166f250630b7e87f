"""TrueLayer's detached JWS, whose own header lists the request's headers that are signed.

https://github.com/TrueLayer/truelayer-signing
"""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from hookgate.errors import Refused
from hookgate.senders.builtin.canonical import named_headers
from hookgate.senders.fetched import FetchedKeys
from hookgate.senders.jws import Jws, jws_with
from hookgate.senders.messages import Request
from hookgate.senders.schemes import wire_bytes
from hookgate.senders.sender import Sender
from hookgate.senders.templates import View


@dataclass(frozen=True, kw_only=True)
class _Detached(Jws):
    def _detached(self, view: View, header: dict[str, Any]) -> bytes:
        request, names = view.request, header.get("tl_headers", "")
        if header.get("tl_version") != "2" or not isinstance(names, str):
            raise Refused("malformed_header", "malformed Tl-Signature: expected version 2")
        pairs = named_headers(request, names.split(",") if names else [])
        lines = "".join(f"{name}: {value}\n" for name, value in pairs)
        return wire_bytes(f"{request.method} {urlsplit(view.url).path}\n{lines}") + request.body

    def _own_header(self, request: Request) -> dict[str, str]:
        return super()._own_header(request) | {"tl_version": "2", "tl_headers": "Content-Type"}


TRUELAYER = Sender(
    "truelayer",
    _Detached(
        at=("header:Tl-Signature",),
        signed="{path}{body}",
        algorithm=jws_with("ES512"),
        key_source=FetchedKeys("https://webhooks.truelayer.com/.well-known/jwks"),
    ),
    url_token=True,
)
