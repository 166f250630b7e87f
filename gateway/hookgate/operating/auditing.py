"""Writing and reading the audit trail.

An entry is written before its change is made, so a process that dies halfway leaves one too.
"""

import math
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Literal, Self

import msgspec

from hookgate.errors import HookgateError, StoreError
from hookgate.operating.access import Actor
from hookgate.senders.names import digest, storable
from hookgate.store.history.interface import Query
from hookgate.store.history.matching import END_OF_TIME
from hookgate.store.registry.audit import Change
from hookgate.store.store import Store
from hookgate.telemetry.logs import log
from hookgate.telemetry.redaction import redact
lazy from hookgate.store.history.archive import audit

ACTIONS = (
    *("replay", "discard", "erase", "import", "cancel", "pause", "resume", "catch-up"),
    *("put-tenant", "remove-tenant", "put-endpoint", "rotate-endpoint", "remove-endpoint"),
    *("create-token", "revoke-token", "rekey", "reindex", "use-archive"),
)
_BATCH = 500
_LONGEST = 300  # characters of one fact
_read = msgspec.json.Decoder(Change).decode


class Entry(msgspec.Struct):
    """A change that is under way, and its place in the trail."""

    change: Change
    by_tenant: bool
    position: int = 0

    @classmethod
    def of(cls, actor: Actor, action: str, facts: Mapping[str, object]) -> Self:
        texts = {name: _text(value) for name, value in facts.items() if value}
        for name in texts.keys() & {"ref", "key", "contains"} if action == "erase" else ():
            # It may be the very thing that is erased. Whoever knows it can still check the entry.
            texts[name] = f"sha256:{digest(storable(str(facts[name])))}"
        change = Change(
            id=uuid.uuid4().hex,
            at=datetime.now(UTC),
            actor=actor.name,
            via=actor.via,
            action=action,
            source=texts.pop("source", None),
            tenant=texts.pop("tenant", None),
            subject=texts.pop("subject", None),
            details=texts,
        )
        return cls(change, bool(actor.tenant))

    def save(self, store: Store) -> None:
        self.position = store.trail.write(self.change, self.position, by_tenant=self.by_tenant)

    def add(self, store: Store, count: int) -> None:
        if count:
            self.change.count += count
            self.save(store)

    def drop(self, store: Store) -> None:
        store.trail.write(None, self.position, by_tenant=self.by_tenant)

    def end(self, store: Store, outcome: Literal["done", "cancelled", "interrupted"]) -> None:
        """What is known to have changed nothing leaves no entry."""
        change, change.outcome = self.change, outcome
        if outcome == "done" and not change.count:
            return self.drop(store)
        if change.via != "cli":  # which has its own output
            facts = {name: getattr(change, name) for name in ("source", "tenant", "subject")}
            facts = {name: value for name, value in facts.items() if value}
            log.info(change.action, actor=change.actor, count=change.count, **facts)
        return self.save(store)


class AuditFilter(msgspec.Struct, frozen=True, kw_only=True):
    actor: str = ""
    action: str = ""
    source: str = ""
    tenant: str = ""
    subject: str = ""
    since: datetime | None = None
    until: datetime | None = None

    def fits(self, change: Change) -> bool:
        names = ("actor", "action", "source", "tenant", "subject")
        is_in_time = (self.since or change.at) <= change.at <= (self.until or change.at)
        return is_in_time and all(getattr(self, n) in ("", getattr(change, n)) for n in names)


class AuditPage(msgspec.Struct):
    changes: list[Change]
    next: int | None
    """Where to go on from, if there may be more."""


@contextmanager
def audited(store: Store, actor: Actor, action: str, **facts: object) -> Iterator[Entry]:
    """The block counts what it changes, in `entry.change.count` or with `entry.add`."""
    entry = Entry.of(actor, action, facts)
    entry.save(store)
    try:
        yield entry
    except BaseException as error:
        is_refusal = isinstance(error, HookgateError) and not isinstance(error, StoreError)
        with suppress(HookgateError):
            entry.end(store, "done" if is_refusal and not entry.change.count else "interrupted")
        raise
    with suppress(StoreError):  # the change is made, and its result may be a secret to show once
        entry.end(store, "done")


def facts_of(query: Query) -> dict[str, object]:
    """Named as the command line's filters are."""
    facts = msgspec.structs.asdict(query) | {"as_of": None}
    return {"type": facts.pop("types"), "status": facts.pop("statuses"), **facts}


def find_changes(
    store: Store, wanted: AuditFilter, limit: int, after: int | None, seconds: float = math.inf
) -> AuditPage:
    """Newest first. Ends early once it has looked for `seconds`."""
    if wanted.action not in ("", *ACTIONS):
        raise HookgateError(f"no action named {wanted.action!r}; there are: {', '.join(ACTIONS)}")
    deadline, page = time.monotonic() + seconds, AuditPage([], None)
    after = END_OF_TIME if after is None else after
    while entries := _before(store, after, limit + 1 if wanted == AuditFilter() else _BATCH):
        for position, entry in entries:
            if wanted.fits(change := _read(entry)):
                if len(page.changes) == limit:
                    return AuditPage(page.changes, after)
                page.changes.append(change)
            after = position
        # A position is never before its entry's time, give or take the difference of two clocks.
        if wanted.since and after / 1e6 < wanted.since.timestamp() - 86_400:
            break
        if time.monotonic() > deadline:
            return AuditPage(page.changes, after)
    return page


def _before(store: Store, position: int, most: int) -> list[tuple[int, bytes]]:
    entries = store.trail.before(position, most)
    if store.binding.url:
        entries = audit.before(store.archive(), position, most) | entries
    return sorted(entries.items(), reverse=True)[:most]


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return "yes" if value is True else redact(text).encode(errors="replace").decode()[:_LONGEST]
