"""Changing the archive, within one transaction, while no other process can."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import msgspec
import sqlalchemy as sa
import zstandard
from msgspec.msgpack import encode

from hookgate.store.figures.stats import Cause as CauseSummary
from hookgate.store.history.archive.figures import joined
from hookgate.store.history.archive.reader import Reader, Row, read_block
from hookgate.store.history.archive.schema import (
    blocks,
    causes,
    events,
    identity,
    kinds,
    term,
    terms,
)
from hookgate.store.history.archive.sql import delete_many, insert_many
from hookgate.store.history.naming import name_of_superseded
from hookgate.store.history.records import WholeEvent, moment
from hookgate.store.history.references import References
from hookgate.store.queue.copies import in_batches
from hookgate.store.records import StoredEvent

_BLOCK_EVENTS, _BLOCK_BYTES = 64, 2**19  # reading one payload unpacks its whole block


class Writer(Reader):
    def __init__(self, connection: sa.Connection, references: References, id: str) -> None:
        super().__init__(connection)
        self._references = references
        self.archive_id = id

    def put(self, arriving: Sequence[WholeEvent]) -> None:
        """Adds these events, or brings their rows up to date."""
        known = self.rows(whole.event.name for whole in arriving)
        new, changed = [], []
        for whole in arriving:
            row = known.get(whole.event.name)
            if row and row.event.received != whole.event.received:
                self.set_aside(row.event.name, row.event.received)
                row = None
            if not row:
                new.append(whole)
            elif row.record != whole.record:
                changed.append((whole, row))
        self._replace(changed)
        self._list(self._store(new))

    def set_aside(self, name: str, received: int) -> str:
        """Renames an event whose ID was forgotten and came again, so that both can be kept."""
        alias = name_of_superseded(name, received)
        whole, row = self.whole([name]).get(name), self.rows([name]).get(name)
        if whole and row and row.event.received == received:
            event = msgspec.structs.replace(
                row.event, name=alias, twin_of=row.event.twin_of or name
            )
            details = {alias + job.removeprefix(name): text for job, text in whole.details.items()}
            renamed = WholeEvent(event, encode(event), details, whole.causes, whole.payload)
            if earlier := self.rows([alias]):  # as a restored Redis can bring about
                self.remove(list(earlier.values()))
            self._replace([(renamed, row)])
        return alias

    def reindex(self, names: Sequence[str]) -> int:
        """Gives these events the references that are configured now. Returns how many changed."""
        rows = self.rows(names)
        stale = [
            (whole, rows[name])
            for name, whole in self.whole(names).items()
            if self._terms_of(whole) != rows[name].extras.terms
        ]
        self._replace(stale)
        return len(stale)

    def remove(self, rows: Sequence[Row], *, erasing: bool = False) -> None:
        self._unlist(rows, erasing=erasing)
        leaving = defaultdict(set)
        for row in rows:
            leaving[row.block].add(row.id)
        sizes = self._among(sa.select(blocks.c.id, blocks.c.events), blocks.c.id, leaving)
        emptied = {id for id, size in sizes if size == len(leaving[id])}
        self._connection.execute(blocks.delete().where(blocks.c.id.in_(emptied)))
        for id, _, packed in self._among(sa.select(blocks), blocks.c.id, leaving.keys() - emptied):
            left = {n: data for n, data in read_block(packed).items() if n not in leaving[id]}
            change = blocks.update().values(events=len(left), payloads=_pack_block(left))
            self._connection.execute(change.where(blocks.c.id == id))

    def _replace(self, changed: Sequence[tuple[WholeEvent, Row]]) -> None:
        """Their payloads stay where they are."""
        self._unlist([row for _, row in changed])
        self._list([(whole, row.id, row.block) for whole, row in changed])

    def _store(self, new: Sequence[WholeEvent]) -> list[tuple[WholeEvent, int, int]]:
        """Writes their payloads. Returns each with its number and its block's."""
        last = self._connection.execute(sa.select(identity.c.last_event)).scalar_one()
        self._connection.execute(identity.update().values(last_event=last + len(new)))
        alike = defaultdict(list)  # these resemble each other, and expire together
        for id, whole in enumerate(new, last + 1):
            alike[whole.event.source, whole.event.status].append(((id, whole), whole.event.size))
        placed, rows = [], []
        for group in alike.values():
            for batch in in_batches(group, _BLOCK_EVENTS, _BLOCK_BYTES):
                block = batch[0][0]
                rows.append((block, len(batch), _pack_block({n: w.payload for n, w in batch})))
                placed += [(whole, id, block) for id, whole in batch]
        insert_many(self._connection, blocks, rows)
        return placed

    def _list(self, placed: Sequence[tuple[WholeEvent, int, int]]) -> None:
        if not placed:
            return
        kind_ids = self._kind_ids({_kind_of(whole.event) for whole, _, _ in placed})
        event_rows, term_rows = [], []
        for whole, id, block in placed:
            event, own = whole.event, self._terms_of(whole)
            kind, extras = kind_ids[_kind_of(event)], encode((own, whole.details))
            event_rows.append((id, event.received, block, kind, event.name, whole.record, extras))
            term_rows += [(term, kind, position, id) for term, position in own.items()]
        insert_many(self._connection, events, event_rows)
        insert_many(self._connection, terms, term_rows)
        self._count(Counter(row[3] for row in event_rows))
        if dead := [whole for whole, _, _ in placed if whole.event.status == "dead"]:
            self._add_to_causes(dead)

    def _unlist(self, rows: Sequence[Row], *, erasing: bool = False) -> None:
        if not rows:
            return
        self._connection.execute(events.delete().where(events.c.id.in_([row.id for row in rows])))
        entries = [
            (term, row.kind, position, row.id)
            for row in rows
            for term, position in row.extras.terms.items()
        ]
        delete_many(self._connection, terms, entries)
        self._count({kind: -n for kind, n in Counter(row.kind for row in rows).items()})
        if gone := Counter(job.cause for row in rows for job in row.event.jobs if job.cause):
            groups = [group for group in self.causes().values() if group.digest in gone]
            self._write_causes(
                [
                    msgspec.structs.replace(
                        c, count=c.count - gone[c.digest], example=c.cause if erasing else c.example
                    )
                    for c in groups
                ]
            )

    def _terms_of(self, whole: WholeEvent) -> dict[int, int]:
        event = whole.event
        refs = self._references.of(event.source, whole.payload)
        found = [term("ref", ref, tenant) for ref in refs for tenant in {"", event.tenant}]
        found += [term("key", job.key) for job in event.jobs if job.key]
        if event.tenant:
            found.append(term("tenant", event.tenant))
        if event.twin_of:
            found.append(term("id", event.id))
        of_causes = {term("cause", job.cause): event.changed for job in event.jobs if job.cause}
        return dict.fromkeys(found, event.received) | of_causes

    def _kind_ids(self, wanted: set[tuple[str, str, str]]) -> dict[tuple[str, str, str], int]:
        sources = list({source for source, _, _ in wanted})
        ids = {(kind.source, kind.status, kind.type): kind.id for kind in self.kinds(sources)}
        if missing := wanted - ids.keys():
            last = self._connection.scalar(sa.select(sa.func.max(kinds.c.id))) or 0
            ids |= {kind: id for id, kind in enumerate(missing, last + 1)}
            rows = [(ids[kind], kind[0], kind[1], kind[2].encode(), 0) for kind in missing]
            insert_many(self._connection, kinds, rows)
        return ids

    def _count(self, by_kind: Mapping[int, int]) -> None:
        change = kinds.update().where(kinds.c.id == sa.bindparam("kind"))
        self._connection.execute(
            change.values(events=kinds.c.events + sa.bindparam("more")),
            [{"kind": kind, "more": more} for kind, more in by_kind.items()],
        )
        self._connection.execute(identity.update().values(writes=identity.c.writes + 1))

    def _add_to_causes(self, dead: Sequence[WholeEvent]) -> None:
        known, touched = self.causes(), set()
        for whole in dead:
            at = moment(whole.event.changed)
            for job in whole.event.jobs:
                if facts := whole.causes.get(job.cause):
                    shared = (whole.event.source, job.handler, facts.cause, facts.example)
                    group = CauseSummary(job.cause, *shared, 1, at, at)
                    known[job.cause] = joined(group, known.get(job.cause))
                    touched.add(job.cause)
        self._write_causes([known[digest] for digest in touched])

    def _write_causes(self, groups: Sequence[CauseSummary]) -> None:
        digests = [group.digest for group in groups]
        self._connection.execute(causes.delete().where(causes.c.digest.in_(digests)))
        insert_many(
            self._connection, causes, [(c.digest, encode(c)) for c in groups if c.count > 0]
        )


def _pack_block(payloads: Mapping[int, object]) -> bytes:
    return zstandard.compress(encode(payloads), level=1)


def _kind_of(event: StoredEvent) -> tuple[str, str, str]:
    return event.source, event.status, "" if event.shares_index else event.type
