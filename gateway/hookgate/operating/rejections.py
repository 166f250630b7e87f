"""Requests that were turned away: how many, why, and what to do."""

import msgspec

from hookgate.config.schema import Config
from hookgate.operating.words import fix_for
from hookgate.store.figures.stats import Rejection, reasons_of
from hookgate.store.store import Store

_GROUPS = 50
# These are no sender's deliveries, or their fix already says to send them again.
_NOT_TO_RESEND = {"method", "malformed_request", "headers_too_large", "bad_handshake"}
_NOT_TO_RESEND |= {"reused_signature", "sender_failed", "unavailable"}


class RejectionGroup(msgspec.Struct, frozen=True):
    source: str
    """Empty if the URL named none."""
    reason: str
    last_hour: int
    last_day: int
    advice: str


class Rejections(msgspec.Struct, frozen=True):
    groups: list[RejectionGroup]
    """Of the last day, with the busiest of the last hour first."""
    more_groups: int
    samples: list[Rejection]


def rejections_of(config: Config, store: Store, source: str = "") -> Rejections:
    hour, day = store.stats.recent("hour"), store.stats.recent("day")
    counts = [
        (hour[name][f"rejected:{reason}"], count, name, reason)
        for name, of_source in day.items()
        if of_source["rejected"] and source in ("", name)
        for reason, count in reasons_of(of_source).items()
    ]
    groups = [
        RejectionGroup(name, reason, in_hour, in_day, advice_for(config, name, reason))
        for in_hour, in_day, name, reason in sorted(counts, reverse=True)[:_GROUPS]
    ]
    samples = [sample for sample in store.stats.rejections() if source in ("", sample.source)]
    return Rejections(groups, len(counts) - len(groups), samples)


def advice_for(config: Config, name: str, reason: str) -> str:
    """The likely fix, in terms of this source's own settings."""
    source = config.sources.get(name)
    fix = fix_for(reason, source, config.source_url(name) if source else None)
    if reason in _NOT_TO_RESEND:
        return fix
    catch_up = f", or run `hookgate catch-up {name}`" if source and source.catch_up else ""
    return f"{fix} Then have the sender send them again{catch_up}: they were not stored."
