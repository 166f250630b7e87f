"""eBay's notifications, whose keys are fetched with an application's OAuth token.

https://developer.ebay.com/api-docs/commerce/notification/overview.html
"""

import json
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import quote, urlencode, urljoin

from hookgate.errors import Refused
from hookgate.senders.bodies import lookup, read_any
from hookgate.senders.fetched import FetchedKeys, Get, KeyRequest, Published, keys_in
from hookgate.senders.fields import Body, RandomId
from hookgate.senders.forms import FORM
from hookgate.senders.handshakes import Handshake
from hookgate.senders.keys import Key, digest_of, from_base64, to_base64
from hookgate.senders.messages import Reply, Request, json_reply
from hookgate.senders.options import HandshakeOptions
from hookgate.senders.public_keys import ecdsa_with
from hookgate.senders.schemes import Claim, Scheme, required_header, wire_bytes
from hookgate.senders.sender import Sender
from hookgate.senders.templates import View

_GRANT = {"grant_type": "client_credentials", "scope": "https://api.ebay.com/oauth/api_scope"}


@dataclass(frozen=True)
class _Wrapped(Scheme):
    """The header is the base64 of JSON that holds the key's ID and the signature."""

    is_plain: ClassVar[bool] = False

    def claim(self, request: Request, url: str) -> Claim:
        return [self._read(request)[1]], (request.body,), None

    def key_id(self, request: Request) -> str:
        return self._read(request)[0]

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        signature = to_base64(key.sign([request.body]))
        wrapped = {"alg": "ecdsa", "kid": "local", "signature": signature, "digest": "SHA1"}
        request.headers[self.header] = to_base64(json.dumps(wrapped).encode())

    def _read(self, request: Request) -> tuple[str, bytes]:
        try:
            wrapped = read_any(from_base64(required_header(request, self.header)))
            kid, signature = lookup(wrapped, ("kid",)), lookup(wrapped, ("signature",))
            if isinstance(kid, str) and isinstance(signature, str):
                return kid, from_base64(signature)
        except ValueError:
            pass
        raise Refused("malformed_header", f"malformed {self.header}: expected base64 of JSON")


class _Keys(FetchedKeys):
    def load(self, get: Get, url: str, key_id: str, login: str) -> list[Published]:
        headers = {"authorization": f"Basic {to_base64(login.encode())}", "content-type": FORM}
        grant = KeyRequest(
            urljoin(url, "/identity/v1/oauth2/token"), headers, urlencode(_GRANT).encode()
        )
        token = lookup(read_any(get(grant)), ("access_token",))
        if not isinstance(token, str):
            raise ValueError("eBay gave no access token")
        return keys_in(get(KeyRequest(url, {"authorization": f"Bearer {token}"})))


class _Challenge(Handshake):
    needs_url = True

    def _reply(self, view: View) -> Reply:
        token = view.given["verify_token"]
        endpoint = f"{view.url.partition('?')[0]}?token={quote(token, safe='')}"
        digest = digest_of([view.given["challenge"], token, wire_bytes(endpoint)])
        return json_reply({"challengeResponse": digest.hex()})


EBAY = Sender(
    "ebay",
    _Wrapped(
        header="x-ebay-signature",
        algorithm=ecdsa_with("sha1"),
        key_source=_Keys(
            "https://api.ebay.com/commerce/notification/v1/public_key/{key_id}",
            headers={"authorization": "{user}:{password}"},
        ),
    ),
    RandomId(),
    Body("metadata.topic"),
    url_token=True,
    methods=("POST", "GET"),
    handshakes=(_Challenge(HandshakeOptions(method="GET", challenge="query:challenge_code")),),
    sample={"notification": {"data": {"userId": "1"}}},
)
