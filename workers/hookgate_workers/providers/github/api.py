"""The current state of what a GitHub event is about.

Versions are times. An entity with an `updated_at` has that as its version. One without, such as a
ref, is known to include an event's change only once `lag` has passed, so that moment is the
event's version and the time of the fetch is the state's.
"""

import re
import time
from typing import Any

import httpx
import msgspec

from hookgate.errors import AttemptFailed, RetryLater
from hookgate.event import Event
from hookgate.handling.latest import GONE, Entity, Fetched
from hookgate.store.registry import note_names
from hookgate.store.store import Store
from hookgate_workers.providers.client import error_field
from hookgate_workers.providers.fields import dig
from hookgate_workers.providers.github.client import GitHubClient
from hookgate_workers.providers.github.entities import Standing, Subject, subject_of
from hookgate_workers.providers.lag import wait_while_early

# `updated_at` has whole seconds, so an equal one can hide a change. A state's version gains
# WHOLE_SECOND once the API has shown that second for SECOND_SETTLES, and so has all of it.
WHOLE_SECOND = 0.001
SECOND_SETTLES = 2


class Doubt(msgspec.Struct):
    """The last fetch of an entity, if it was too soon to be sure of."""

    event_id: str = ""
    fetched_at: float = 0
    sure_at: float = 0
    updated_at: float | None = None

    def holds_up(self, event: Event, subject: Subject, lag: float) -> bool:
        """Whether this doubt alone kept that fetch from settling another event."""
        return (
            event.id != self.event_id
            and 0 < self.fetched_at - event.received_at.timestamp() < lag
            and subject.updated_at == self.updated_at
            and (subject.is_ref or not subject.deleted)
        )


class GitHubApi:
    def __init__(self, client: GitHubClient, store: Store) -> None:
        self.client = client
        self._lag = self.client.settings.lag
        self._notes = store.notes

    def entity(self, event: Event) -> Entity:
        subject = subject_of(event)
        if subject.deleted and not subject.is_ref:
            return Entity(subject.key, GONE)
        if subject.updated_at is None:
            return Entity(subject.key, event.received_at.timestamp() + self._lag)
        return Entity(subject.key, subject.updated_at + WHOLE_SECOND)

    def fetch(self, event: Event) -> Fetched:
        subject, started = subject_of(event), time.time()
        note = note_names.doubt(event.source, subject.key, event.tenant)
        last = Doubt(**self._notes.get(note) or {})
        if started < last.sure_at and last.holds_up(event, subject, self._lag):
            # It waits with the rest of its burst for one fetch that is sure to settle them all.
            raise RetryLater(last.sure_at - started, "waiting to confirm GitHub's state")

        current = self._read(event, subject)
        if current is None and not subject.is_ref:
            return Fetched(None, GONE)
        standing = Standing.CURRENT if current is None else subject.standing(current)
        if standing is Standing.BEHIND:
            self._wait_for_change(event, subject)

        if current is None or subject.updated_at is None:
            updated_at, version, sure_at = None, started, started + self._lag
            sure = False  # of the events that came within the lag
        else:
            updated_at = subject.version_of(current)
            shown_before = last.updated_at == updated_at
            sure_at = last.sure_at if shown_before else time.time() + SECOND_SETTLES
            sure = started >= min(sure_at, updated_at + 1 + self._lag)
            version = updated_at + WHOLE_SECOND * sure
        if not sure:
            doubt = msgspec.to_builtins(Doubt(event.id, started, sure_at, updated_at))
            self._notes.set(note, doubt, ttl=2 * self._lag + SECOND_SETTLES)
            early = started < event.received_at.timestamp() + self._lag
            if standing is Standing.UNCLEAR and early:
                raise RetryLater(sure_at - started, "GitHub's API may be behind this event")
        return Fetched(current, version)

    def _wait_for_change(self, event: Event, subject: Subject) -> None:
        behind = f"GitHub's API shows {subject.path} as it was before this event"
        wait_while_early(event, self._lag, behind)
        # A ref can be put back, a repository restored and a check started over.
        restored = subject.deleted and subject.path == subject.repository
        final = subject.deleted or subject.updated_at is not None
        if final and not (subject.is_ref or restored):
            raise AttemptFailed(behind)

    def _read(self, event: Event, subject: Subject) -> dict[str, Any] | None:
        """None only with proof that the entity is gone."""
        reply = self.client.get(subject.path, subject.owner)
        if reply.status_code == 410:
            # Also the answer where issues are turned off, and to a retired API version.
            if re.search("disabled|version", error_field(reply, "message"), re.IGNORECASE):
                raise self.client.failure(reply)
            return None
        if reply.status_code != 404:
            current = self.client.record(reply)
            if subject.is_same_entity(current):
                return current
        if not subject.deleted:
            self._prove_gone(event, subject, reply)
        return None

    def _prove_gone(self, event: Event, subject: Subject, reply: httpx.Response) -> None:
        """GitHub also answers 404 to hide what we may not see."""
        wait_while_early(event, self._lag, f"GitHub's API does not show {subject.path} yet")
        repository = self.client.record(self.client.get(subject.repository, subject.owner))
        if subject.repository_id not in (None, repository.get("id")):
            raise AttemptFailed(f"{subject.repository} is no longer this event's repository")
        if subject.path == subject.repository:
            raise self.client.failure(reply)
        is_draft_release = subject.seen.get("draft") and "tag_name" in subject.seen
        if is_draft_release and not dig(repository, "permissions.push"):
            raise self.client.failure(reply, "a draft release shows only with write access")
