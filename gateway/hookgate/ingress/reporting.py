"""What the ingress logs and counts of each request, and its chores in Redis."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from hookgate.errors import HookgateError, Refused
from hookgate.senders import Delivery, Reply
from hookgate.store.figures.tally import Tally
from hookgate.store.figures.tenants import TenantCounts, add_busiest
from hookgate.store.queue.writing import Entry
from hookgate.store.store import Store
from hookgate.telemetry.logs import safe, write_lines

MAX_LOGGED = 128  # characters of what an unverified sender chose
CLOSE = ("connection", "close")

_CUT_SHORT = ("too_large", "busy", "stalled")  # the rest of the body may never end


class Reporter:
    def __init__(self, store: Store, *, is_embedded: bool) -> None:
        self._store = store
        self._is_embedded = is_embedded
        self._loop = asyncio.get_running_loop()
        self._tally = Tally(store.redis)
        self._by_tenant: TenantCounts = defaultdict(Counter)
        self._lines: list[dict[str, Any]] = []

    def accepted(
        self,
        source: str,
        tenant: str,
        entries: list[Entry],
        results: list[str],
        filtered: list[Delivery],
        began: float,
        request_id: str,
    ) -> None:
        seconds = time.monotonic() - began
        self._tally.time(source, "ack", seconds)
        ms = round(seconds * 1000, 1)
        for entry, result in zip(entries, results, strict=True):
            owner = entry.arrival.event.tenant
            self._log(source, entry.id, entry.type, result, ms, request_id, owner)
            if owner:
                self._by_tenant[source][owner] += 1
        for delivery in filtered:
            self._tally.count(source, "filtered")
            owner = tenant or delivery.tenant
            self._log(source, delivery.id, delivery.type, "filtered", ms, request_id, owner)
        if not (entries or filtered):
            self._log(source, "", "", "handshake", ms, request_id, tenant[:MAX_LOGGED])

    def refused(
        self,
        source: str,
        refusal: Refused,
        request_id: str = "",
        cause: dict[str, str] | None = None,
    ) -> Reply:
        message, status, cause = safe(str(refusal)), refusal.status, cause or {}
        whose = {name: cause[name] for name in ("tenant", "url") if name in cause}
        self._tally.reject(source, refusal.reason, message=message, request_id=request_id, **whose)
        line = {"event": "refused", "level": "warning", "source": source, "status": status}
        line |= {"reason": refusal.reason, "error": message, "request_id": request_id}
        self._queue(line | cause)
        return reply_to(refusal, message)

    def late(self, source: str, entry: Entry, request_id: str) -> None:
        self._tally.count(source, "late_reply")
        line = {"event": "no reply in time", "level": "warning", "source": source}
        self._queue(line | {"id": entry.id, "type": entry.type, "request_id": request_id})

    def chores(self) -> Callable[[], None]:
        """What to do on another thread, about once a second."""
        self._tally.seal()
        by_tenant, self._by_tenant = self._by_tenant, defaultdict(Counter)
        return partial(self._keep_up, by_tenant)

    def close(self) -> None:
        self._write_lines()
        self._tally.seal()
        with suppress(HookgateError):
            self._tally.flush()

    def _keep_up(self, by_tenant: TenantCounts) -> None:
        """Workers do this too, but there may be none, or only stock ones."""
        with suppress(HookgateError):  # a delivery that cannot be stored will say why
            self._tally.flush()
            self._store.stats.note_ingress(is_embedded=self._is_embedded)
            self._store.upkeep.recover()
            self._store.upkeep.tidy()
            add_busiest(self._store.redis, by_tenant)

    def _log(
        self, source: str, id: str, type: str, outcome: str, ms: float, request: str, tenant: str
    ) -> None:
        line = {
            "event": "delivery",
            "level": "info",
            "source": source,
            "id": id,
            "type": type,
            "outcome": outcome,
            "ms": ms,
            "request_id": request,
        }
        if tenant:
            line["tenant"] = tenant
        self._queue(line)

    def _queue(self, line: dict[str, Any]) -> None:
        if not self._lines:
            self._loop.call_soon(self._write_lines)  # once for all the requests of a batch
        self._lines.append(line)

    def _write_lines(self) -> None:
        lines, self._lines = self._lines, []
        write_lines(lines)


def reply_to(refusal: Refused, message: str) -> Reply:
    headers = [("content-type", "text/plain; charset=utf-8")]
    if refusal.status == 503:
        headers.append(("retry-after", "5"))
    elif refusal.status == 405:
        headers.append(("allow", "POST"))
    if refusal.reason in _CUT_SHORT:
        headers.append(CLOSE)
    return Reply(refusal.status, f"{message}\n".encode(), tuple(headers))
