"""Times, amounts and advice, worded the same everywhere."""

import re
from datetime import UTC, datetime, time, timedelta

from hookgate.config.durations import parse_duration
from hookgate.config.schema import Source
from hookgate.config.secrets import listed
from hookgate.errors import HookgateError

FIXES = {
    "bad_signature": "The secret differs from the sender's, or a proxy changed the body. Put the "
    "sender's current secret in {secret}.",
    "clock_skew": "Check this machine's clock (NTP). If it is right, an old request was resent.",
    "missing_header": "The request was not signed. Set a secret at the sender, check this "
    "source's `sender`, and see that no proxy drops the header. Scanners cause this too.",
    "malformed_header": "The signature is in another format: check this source's `sender`.",
    "wrong_url": "This sender signs the URL. Set `public_url` to the address that it was "
    "given.{url}",
    "wrong_account": "It was signed for another account, or its URL lacks the verify token. If it "
    "is yours, correct this source's `account` or `mode`, or the URL at the sender.",
    "bad_claim": "The token was not made for this source. The reply names the claim: compare it "
    "with the sender's settings and this source's.",
    "foreign_key": "It was signed with a key from somewhere that this source does not trust. If it "
    "is genuine, check this source's `sender`, and where it takes keys from.",
    "unknown_key": "The sender does not publish the key that it names: often a forgery, or a "
    "request from the sender's other environment.",
    "expired_key": "The key or certificate that signed it is out of date. Check this machine's "
    "clock (NTP). If it is right, an old request was resent.",
    "key_unavailable": "The sender's public key could not be fetched. See that the ingress can "
    "reach the sender over HTTPS.",
    "content_encoding": "The body is not as it was signed. Turn off compression of requests at "
    "the sender or the proxy.",
    "bad_handshake": "The sender's check of the URL failed: compare its verify token or secret "
    "with this source's.",
    "reused_signature": "A signature came again with another event: someone may be replaying a "
    "captured request. Change the secret if it goes on.",
    "unknown_source": "The URL names no source. Correct it at the sender, or add the source to "
    "hookgate.toml and restart the ingress.",
    "unknown_tenant": "The URL names no tenant of this source. Add it with `hookgate tenants put`; "
    "or, if it has left, delete its webhook at the sender.",
    "method": "It was not a POST: often a browser, or a health check that belongs at /healthz.",
    "too_large": "The body is past this source's limit. If it is genuine, raise its `max_body`.",
    "inflates_too_large": "The body is past this source's limit once it is decompressed. If it is "
    "genuine, raise its `max_body`.",
    "no_secret": "The source waits for the sender's handshake, which brings its secret. Create the "
    "webhook at the sender again, or copy the secret to this ingress's `secret_file`.",
    "headers_too_large": "No sender's headers are this large: it was a scanner, or a proxy that "
    "adds headers in a loop.",
    "malformed_request": "It was not HTTP/1.1: often a scanner, or HTTPS sent to this plain port. "
    "Put a proxy for TLS in front.",
    "sender_failed": "The code of this source's `sender` raised an exception; the ingress's log "
    "has the traceback. Fix it, and have the sender send again, unless it retries by itself.",
    "body_taken": "Your application read the body before hookgate's view could. Keep middleware "
    "that reads bodies off this route.",
    "chunked": "The WSGI server cannot pass on a chunked body. Use one that can, such as gunicorn, "
    "or have the proxy buffer requests.",
    "stalled": "The request stopped arriving. Look at the network, or at the proxy in front.",
    "disconnected": "The sender hung up in mid-body. Look at the network, or at the proxy.",
    "busy": "Too many bytes were arriving at once. Raise `max_buffered` under [ingress], or add "
    "ingress processes.",
    "unavailable": "Redis could not store the event. Run `hookgate check`; then have the sender "
    "send again, unless it retries by itself.",
}
"""The likely fix for each reason that a request is turned away. `fix_for` fills them in."""

_DAY = re.compile(r"\d{4}-?\d\d-?\d\d")
_SECOND = re.compile(r"[\d-]+.\d\d:\d\d:\d\d(Z|[+-][\d:]+)?")


def fix_for(reason: str, source: Source | None = None, url: str | None = None) -> str:
    secret = "this source's `secret_env`, and restart the ingress"
    if source and source.has_tenant_urls:
        secret = "the tenant's record, with `hookgate tenants put`"
    elif source and (places := [*listed(source.secret_env), *listed(source.secret_file)]):
        secret = " or ".join(f"`{place}`" for place in places) + ", and restart the ingress"
    tried = f" Signatures are now checked against `{url.partition('?')[0]}`." if url else ""
    fix = FIXES.get(reason, "See the ingress's log.")
    return fix.replace("{secret}", secret).replace("{url}", tried)


def parse_moment(text: str, *, is_end: bool = False) -> datetime:
    """A time ago, such as 2h, or a date and time, in UTC unless it says otherwise.

    The end of a range takes in all of the day or the second that it names.
    """
    text = text.strip()
    try:
        if (past := parse_duration(text)) is not None:
            return datetime.now(UTC) - timedelta(seconds=past)
        written = text.partition("UTC")[0].strip()  # as pasted from a page, with what follows it
        moment = datetime.fromisoformat(written)
        if is_end and _DAY.fullmatch(written):
            moment = datetime.combine(moment, time.max)
        elif is_end and _SECOND.fullmatch(written):
            moment = moment.replace(microsecond=999_999)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        raise HookgateError(f"{text!r} is not like 30m, 2h, 3d or 2027-01-31T09:00") from None


def parse_span(since: str, until: str) -> tuple[datetime | None, datetime | None]:
    """Either end may be left empty."""
    start = parse_moment(since) if since else None
    return start, parse_moment(until, is_end=True) if until else None


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return "<1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{int(seconds / length)} {unit}"
    return f"{seconds:.{1 if seconds < 10 else 0}f} s"


def ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return "just now" if seconds < 10 else f"{duration(seconds)} ago"


def ahead(moment: datetime) -> str:
    seconds = (moment - datetime.now(UTC)).total_seconds()
    return "now" if seconds < 1 else f"in {duration(seconds)}"


def stamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def size(count: float) -> str:
    for unit, length in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= length:
            return f"{count / length:.1f} {unit}"
    return counted(int(count), "byte")


def amount(value: float) -> str:
    if 0 < value < 0.1:
        return "<0.1"
    return f"{value:,.{1 if 0 < value < 10 else 0}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
