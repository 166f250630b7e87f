"""Keeping secrets out of text that is logged or stored."""

import os
import threading
from collections import Counter
from contextvars import ContextVar

_SHORTEST_REDACTED = 6  # hiding a shorter value would garble ordinary words
_SHORTEST_OF_TENANTS = 12  # a URL's query counts as a secret, and is often as plain as "page=1"
_FEW = 200  # up to so many, looking for each is quicker than looking up each piece of the text
_MOST_RECORDS = 200  # of one tenant, which has at most 50 endpoints but may keep renaming them

working_for: ContextVar[str | None] = ContextVar("working_for", default=None)
"""The tenant of a handler, in a thread that it has started: that one's log lines name none."""

_known: set[str] = set()
_lengths: set[int] = set()
_endings: Counter[str] = Counter()  # not beginnings, which are often alike, as with "whsec_"
_of_tenants: dict[str, dict[str, list[set[str]]]] = {}  # by tenant and record, newest last
_changing = threading.RLock()
os.register_at_fork(
    before=_changing.acquire, after_in_parent=_changing.release, after_in_child=_changing.release
)


def conceal(secret: str) -> str:
    """Have `redact` hide this value from now on."""
    with _changing:
        if len(secret) >= _SHORTEST_REDACTED and secret not in _known:
            _known.add(secret)
            _lengths.add(len(secret))
            _endings[secret[-_SHORTEST_REDACTED:]] += 1
    return secret


def conceal_for(tenant: str, record: str, *secrets: str) -> None:
    """Only in text about this tenant: it chooses them, and could choose words that others need.

    What the record held just before stays hidden too, as a running attempt may still have it.
    """
    hidden = {secret for secret in secrets if len(secret) >= _SHORTEST_OF_TENANTS}
    with _changing:
        records = _of_tenants.setdefault(tenant, {})
        earlier = [version for version in records.pop(record, ()) if version != hidden]
        records[record] = [*earlier[-1:], hidden]
        if len(records) > _MOST_RECORDS:
            del records[next(iter(records))]


def forget(secret: str) -> None:
    """For a token that has expired, so that tokens do not pile up."""
    ending = secret[-_SHORTEST_REDACTED:]
    with _changing:
        if secret in _known:
            _known.remove(secret)
            _endings[ending] -= 1
            if not _endings[ending]:
                del _endings[ending]


def redact(text: str, tenant: str | None = None) -> str:
    """`tenant` is whom the text is about."""
    if len(_known) <= _FEW:
        found = {secret for secret in list(_known) if secret in text}
    else:
        size, lengths = _SHORTEST_REDACTED, list(_lengths)
        ends = (n for n in range(size, len(text) + 1) if text[n - size : n] in _endings)
        found = _known.intersection(
            text[n - back : n] for n in ends for back in lengths if back <= n
        )
    if records := _of_tenants.get(tenant or working_for.get() or ""):
        with _changing:
            own = [version for versions in records.values() for version in versions]
        found.update(secret for version in own for secret in version if secret in text)
    for secret in sorted(found, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text
