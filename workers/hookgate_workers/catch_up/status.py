"""Noting how a run went, for health and the console."""

import time
from contextlib import suppress

from hookgate.config.schema import DAY
from hookgate.errors import HookgateError
from hookgate.store.registry import note_names
from hookgate.store.registry.schedule import Schedule
from hookgate.store.store import Store
from hookgate.telemetry.logs import log
from hookgate.telemetry.redaction import redact
from hookgate_workers.providers.progress import Report, Run

LOSS_SHOWN = DAY  # the next good run must not wipe a loss off the console


def record(store: Store, report: Report, run: Run | None = None) -> None:
    problems = list(report.problems)
    if run and time.time() < run.state.loss_at + LOSS_SHOWN and run.state.loss not in problems:
        problems.append(run.state.loss)
    trouble = redact("; ".join(problems), report.tenant)
    status = {
        "checked_at": time.time(),
        "ok": not problems,
        "message": trouble or report.summary,
        "recovered": report.recovered,
        "finished": report.finished,
    }
    if report.tenant:
        schedule = Schedule(store.redis, report.source)
        schedule.record(report.tenant, trouble, finished=report.finished)
        status["ok"], status["message"] = schedule.summary()
    store.notes.set(note_names.catch_up_status(report.source), status)


def record_failure(store: Store, report: Report, error: Exception) -> None:
    ours = isinstance(error, HookgateError)
    log.error("catch-up failed", **report.whose, error=str(error), exc_info=not ours)
    report.problems.append(f"catch-up failed: {error}")
    with suppress(HookgateError):
        record(store, report)
