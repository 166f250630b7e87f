"""The receiving core, which `hookgate serve` and each web framework are shells around.

One delivery's whole way is `Ingress.take`.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import partial

from starlette.types import Receive

from hookgate.config.schema import Config
from hookgate.errors import ConfigError, HookgateError, Refused
from hookgate.ingress.body import ORDINARY, BodyReader
from hookgate.ingress.commit import GroupCommit
from hookgate.ingress.deadlines import SLOWEST_WRITE
from hookgate.ingress.endpoint import Endpoint, Verified, not_set_up
from hookgate.ingress.replies import Replies
from hookgate.ingress.reporting import MAX_LOGGED, Reporter, reply_to
from hookgate.ingress.tenants import TenantReceivers
from hookgate.senders import Receiver, Reply, Request
from hookgate.store.queue.replies import AWAITED
from hookgate.store.queue.writing import Entry
from hookgate.store.store import Store
from hookgate.telemetry import tracing
from hookgate.telemetry.logs import log, safe

_STORED = ["stored"]


class Endpoints(dict[str, Endpoint]):
    """Made on first use: an application that serves one source needs only that one's secret."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.store = Store(config)
        self.store.database.migrate_in_background()

    def __missing__(self, name: str) -> Endpoint:
        if name not in self.config.sources:
            raise _unknown_source()
        try:
            endpoint = self[name] = Endpoint(self.config, name, self.store.intake)
        except ConfigError as error:
            raise not_set_up(name, error) from None
        return endpoint


class Ingress:
    """Belongs to the event loop that it is made on, until its `chores` are cancelled."""

    def __init__(self, endpoints: Endpoints, *, is_embedded: bool) -> None:
        config, self._store = endpoints.config, endpoints.store
        self._endpoints = endpoints
        self._loop = asyncio.get_running_loop()
        self._tenants = TenantReceivers(config, self._store.redis, endpoints)
        self._bodies = BodyReader(config.ingress)
        self._commit = GroupCommit(self._store)
        self._replies = Replies(self._store.redis)
        self.reporter = Reporter(self._store, is_embedded=is_embedded)
        # One thread each: more would only take the interpreter from the small deliveries.
        self._ordinary_bodies = ThreadPoolExecutor(1, "ordinary-bodies")
        self._large_bodies = ThreadPoolExecutor(1, "large-bodies")
        self._background = ThreadPoolExecutor(2, "chores")
        self._readiness: asyncio.Future[object] | None = None
        self._spans = tracing.start("hookgate-ingress", is_ours=not is_embedded)
        if self._spans:
            self.take = self._spans.of_requests(self.take)  # type: ignore[method-assign, assignment]
        # In an empty context: the first request's would otherwise last as long as the process.
        self.chores = self._loop.create_task(self._do_chores(), context=Context())
        self.chores.add_done_callback(self._close)

    async def take(
        self,
        name: str,
        tenant: str,
        method: str,
        headers: dict[str, str],
        query: str,
        body: Receive,
    ) -> Reply:
        """Verifies and stores a request to this source. `body` gives its pieces, as in ASGI."""
        began = time.monotonic()
        request_id = headers.get("x-request-id", "")[:MAX_LOGGED]
        size, source = 0, ""
        cause: dict[str, str] = {}
        try:
            endpoint = self._endpoints[name]
            if tenant and not endpoint.has_tenant_urls:
                raise _unknown_source()
            source = name
            if not endpoint.takes(method, headers):
                raise Refused("method", "this source takes POST", 405)
            declared = headers.get("content-length", "")
            content = await self._bodies.read(body, endpoint.sender.max_body, declared, began)
            if not (size := len(content)) and declared.strip("0"):
                raise Refused("body_taken", "something in front of hookgate has read the body", 503)
            request = Request(content, headers, method, query)
            if endpoint.has_tenant_urls and method in endpoint.sender.methods:
                verified = await self._verify_tenants(name, tenant, request, began)
            elif size <= endpoint.largest_on_loop and not endpoint.fetches_keys:
                verified = endpoint.verify(request, endpoint.receiver)
            else:
                verified = await self._verify(endpoint, request, endpoint.receiver, "")
            entries, filtered, reply = verified
            del content, request, verified
            deadline = began + endpoint.patience
            if len(entries) == 1:
                arrival = entries[0].arrival
                arrival.mailbox, arrival.wait = self._replies.mailbox, endpoint.patience
            results = await self._commit.submit(entries, deadline) if entries else []
            if results != _STORED:
                _require_stored(entries, results, cause)
        except Refused as refusal:
            cause["url"] = safe(f"/hooks/{name}/{tenant}".removesuffix("/")[:MAX_LOGGED])
            if tenant and source:
                cause["tenant"] = safe(tenant[:MAX_LOGGED])
            reply = self.reporter.refused(source, refusal, request_id, cause)
            return endpoint.refusal(reply) if source else reply
        finally:
            self._bodies.release(size)
        if is_awaited := results and results[0].endswith(AWAITED):
            results = [results[0].removesuffix(AWAITED)]
        if self._spans:
            self._spans.note_stored([(entry.id, entry.type) for entry in entries], results)
        self.reporter.accepted(name, tenant, entries, results, filtered, began, request_id)
        if is_awaited:
            if answer := await self._replies.wait(entries[0].arrival.event.receipt, deadline):
                return answer
            if time.monotonic() >= deadline - 0.01:
                self.reporter.late(name, entries[0], request_id)
        return reply

    async def is_ready(self) -> bool:
        if self._readiness is None or self._readiness.done():  # a flood of probes makes one check
            self._readiness = self._loop.run_in_executor(self._background, self._store.intake.check)
        try:
            await asyncio.shield(self._readiness)
        except HookgateError as error:
            log.warning("not ready", error=str(error))
            return False
        return True

    async def _verify(
        self, endpoint: Endpoint, request: Request, receiver: Receiver, tenant: str
    ) -> Verified:
        verify = partial(self._verify_once, endpoint, request, receiver, tenant)
        return await (endpoint.with_keys(verify) if endpoint.fetches_keys else verify())

    async def _verify_once(
        self, endpoint: Endpoint, request: Request, receiver: Receiver, tenant: str
    ) -> Verified:
        size = len(request.body)
        if size <= endpoint.largest_on_loop:
            return endpoint.verify(request, receiver, tenant)
        thread = self._ordinary_bodies if size <= ORDINARY else self._large_bodies
        verified = await self._loop.run_in_executor(
            thread, copy_context().run, endpoint.verify, request, receiver, tenant
        )
        if verified[0] and size > ORDINARY:
            self._bodies.note_authentic()
        return verified

    async def _verify_tenants(
        self, source: str, tenant: str, request: Request, began: float
    ) -> Verified:
        """Our copy of its secrets is never enough to refuse it: a new one may just have come."""
        endpoint, refusal = self._endpoints[source], None
        if known := self._tenants.peek(source, tenant):
            try:
                return await self._verify(endpoint, request, known, tenant)
            except Refused as error:
                refusal = (error.reason, str(error), error.status)
        deadline = max(began + endpoint.patience, time.monotonic() + SLOWEST_WRITE)
        current = await self._tenants.fetch(source, tenant, deadline)
        if refusal and current is known:
            raise Refused(*refusal)
        return await self._verify(endpoint, request, current, tenant)

    async def _do_chores(self) -> None:
        running: asyncio.Future[None] | None = None
        while True:
            await asyncio.sleep(1)
            self._bodies.cut_off_stalled()
            if running is None or running.done():
                running = self._loop.run_in_executor(self._background, self.reporter.chores())

    def _close(self, _chores: object) -> None:
        self._commit.close()
        self._replies.close()
        self.reporter.close()
        if self._spans:
            self._spans.flush()  # uvicorn ends by a signal, so nothing runs at exit


class Unavailable:
    """Stands in for an Ingress that could not be made, such as from a wrong REDIS_URL."""

    def __init__(self, error: ConfigError) -> None:
        self._error = error

    async def take(self, name: str, *_request: object) -> Reply:
        refusal = not_set_up(safe(name[:MAX_LOGGED]), self._error)
        return reply_to(refusal, str(refusal))

    async def is_ready(self) -> bool:
        log.warning("not ready", error=str(self._error))
        return False


def _unknown_source() -> Refused:
    return Refused("unknown_source", "no such source: check the URL", 404)


def _require_stored(entries: list[Entry], results: list[str], cause: dict[str, str]) -> None:
    for entry, result in zip(entries, results, strict=True):
        if result == "reused":
            raise Refused("reused_signature", "the signature belongs to another event")
        if result.startswith("error"):
            cause |= {"id": entry.id, "level": "error", "error": result[6:]}
            raise Refused("unavailable", "cannot store the delivery now: try again", 503)
