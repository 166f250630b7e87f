"""Calling a handler while tracing is on."""

from typing import TYPE_CHECKING, Any

from hookgate.handling.calling import Call

if TYPE_CHECKING:
    from hookgate.telemetry.spans import Spans


class TracedCall(Call):
    def __init__(self, call: Call, spans: Spans, trace: str, line: dict[str, Any]) -> None:
        super().__init__(call.handler, call.event, call.arounds, call.fetch)
        self._spans = spans
        self._span = spans.of_attempt(trace, line)

    def run(self) -> object:
        with self._span:
            return super().run()

    async def run_async(self) -> object:
        with self._span:
            return await super().run_async()

    def _fetch(self) -> object:
        with self._spans.of_fetch(self.event.source):
            return super()._fetch()

    async def _fetch_async(self) -> object:
        with self._spans.of_fetch(self.event.source):
            return await super()._fetch_async()
