"""One signed request, to a destination or a tenant's endpoint, and what its reply means."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

from hookgate.errors import AttemptFailed, DestinationDown, Reject
from hookgate.event import Event
from hookgate.handling.outcomes import Remark
from hookgate.senders import Sender, signature_headers
from hookgate.telemetry import tracing
from hookgate.telemetry.redaction import redact
from hookgate_workers.forwarding.headers import headers_for

_REPLY_READ = 64 * 1024  # a longer reply costs its connection, and nothing else
_REPLY_KEPT = 500
_URL = r"https?://\S+"
_GONE = 410
_DOWN_OR_OVERLOADED = (429, 502, 503, 504)


def new_session(timeout: float, **connecting: Any) -> aiohttp.ClientSession:
    connecting.setdefault("keepalive_timeout", 4)  # under most servers'
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, **connecting),
        timeout=aiohttp.ClientTimeout(total=timeout, ceil_threshold=1e9),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        headers={"user-agent": "hookgate"},
        skip_auto_headers=("content-type", "accept-encoding"),
    )


def signed_headers(
    scheme: Sender, secrets: list[str], event: Event, configured: dict[str, str]
) -> dict[str, str]:
    # Not the sender's own ID: two sources may use the same one.
    signed = signature_headers(scheme, secrets, event.body, id=event.unique_id, now=time.time())
    headers = headers_for(event.headers, configured) | signed
    if event.tenant:
        headers["x-hookgate-tenant"] = quote(event.tenant, "/:@")
    return headers | {
        "x-webhook-event": quote(event.type, "/:"),
        "x-hookgate-source": event.source,
        "x-hookgate-delivery": quote(event.id, "/:"),
    }


async def post(
    session: aiohttp.ClientSession, url: URL, event: Event, headers: dict[str, str], **options: Any
) -> Remark:
    try:
        with tracing.call("POST", url, headers) as note_status:
            async with session.post(
                url, data=event.body, headers=headers, allow_redirects=False, **options
            ) as reply:
                note_status(reply.status)
                summary = f"HTTP {reply.status}\n{await _start_of(reply, event.tenant)}".strip()
    except TimeoutError:
        raise DestinationDown(f"no reply within {session.timeout.total:g} s") from None
    except (aiohttp.ClientConnectionError, aiohttp.ClientHttpProxyError) as error:
        raise DestinationDown(_described(error)) from None
    except aiohttp.ClientError as error:
        raise AttemptFailed(_described(error)) from None
    if 200 <= reply.status < 300:
        return Remark(summary)
    if reply.status == _GONE:
        raise Reject(summary)
    failure = DestinationDown if reply.status in _DOWN_OR_OVERLOADED else AttemptFailed
    raise failure(summary, _retry_after(reply.headers.get("retry-after", "")))


def _described(error: aiohttp.ClientError) -> str:
    cause = str(getattr(error, "message", None) or error)
    # Some name the URL, which may hold a token.
    return f"{type(error).__name__}: {re.sub(_URL, 'its URL', cause)}"


async def _start_of(reply: aiohttp.ClientResponse, tenant: str | None) -> str:
    read = b""
    with suppress(TimeoutError, aiohttp.ClientError):  # the status has already said enough
        while len(read) < _REPLY_READ and (more := await reply.content.read(_REPLY_READ)):
            read += more
    # Redacted first, or the cut might halve a secret.
    return redact(read.decode(errors="replace"), tenant)[:_REPLY_KEPT] if read else ""


def _retry_after(header: str) -> float:
    with suppress(ValueError, OverflowError):
        if header.isdecimal():
            return float(header)
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0
