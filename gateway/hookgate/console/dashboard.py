"""rq-dashboard at /rq/, with the views that could harm an event, or grow with Redis, replaced."""

import re
from typing import Any

from flask import Flask, abort, redirect, request, url_for
from jinja2 import BaseLoader, Environment
from rq import Queue, Worker
from rq.exceptions import NoSuchJobError
from rq.job import Job
from rq.serializers import JSONSerializer
from rq_dashboard import web
from werkzeug import Response
from werkzeug.exceptions import NotFound

from hookgate.console.context import actor, console, event_url
from hookgate.operating.actions import Action, for_bulk
from hookgate.operating.finding import all_sources, require_source
from hookgate.operating.tasks import Order
from hookgate.store.history.interface import Query
from hookgate.store.history.records import EventRecord
from hookgate.store.redis.keys import queue_name, source_of
from hookgate.telemetry.logs import safe

_CHANGES = ("requeue_job_view", "requeue_all")
_REFUSED = ("delete_job_view", "empty_queue", "compact_queue")
_QUEUES_SHOWN = 50  # it makes seven calls to Redis for each
# The dashboard writes some of these into its scripts as they are.
_ARGUMENTS = {
    "instance_number": "0",
    "queue_name": r"[\w.:-]+",
    "registry_name": "queued|scheduled|deferred|started|finished|failed|canceled",
    "order": "asc|dsc",
    "per_page": r"[1-9]\d?|1\d\d|200",
    "page": r"[1-9]\d{0,8}",
    "job_id": r"[\w-]+",
}
_PATCHES = {
    r"<%= \$\('<div/>'\)\.text\((.*?)\)\.html\(\) %>": r"<%- \1 %>",
    r"<%=": "<%-",  # Underscore's escaping form
    r'<script type="text/javascript">': '<script nonce="{{ g.nonce }}">',
    r"url_for\('static', filename='favicon.ico'\)": "url_for('static', filename='icon.svg')",
    r'<a [^>]*id="compact-btn"[^>]*>Compact</a>': "",
    r'<ul class="navbar-nav mr-auto">': r"""\g<0><li class="nav-item">
        <a href="{{ url_for('overview.home') }}" class="nav-link">&larr; hookgate</a></li>""",
    "</head>": r"""<link rel="stylesheet"
        href="{{ url_for('static', filename='dashboard.css') }}">\g<0>""",
    r'<(a|button) [^>]*"requeue-(all|job)-btn"[^>]*>[^<]*</\1>': (
        r"{% if can_change %}\g<0>{% endif %}"
    ),
    "d.current_job !== 'idle'": "d.current_job.job_id",
    r"(?s)This list below contains all the registered queues.*?</p>": (
        f"{{% if queues[{_QUEUES_SHOWN}:] %}}Those that have most to do.{{% endif %}}</p>"
    ),
    "all the queued jobs on": "the {{ registry_name }} jobs of the",
    "</body>": r"""<p id="failure" role="alert" class="alert alert-danger fixed-top" hidden></p>
        <script src="{{ url_for('static', filename='focus.js') }}"></script>
        <script src="{{ url_for('static', filename='dashboard.js') }}"></script>\g<0>""",
    r'<div id="job-data"': r"""<p><a href="{{ url_for('dashboard_event', job_id=id) }}">
        This job's event in hookgate</a></p>\g<0>""",
}


class _Patched(BaseLoader):
    def __init__(self, loader: BaseLoader) -> None:
        self._loader = loader

    def get_source(self, environment: Environment, template: str) -> tuple[str, Any, Any]:
        text, path, is_current = self._loader.get_source(environment, template)
        if template.startswith("rq_dashboard/"):
            for pattern, replacement in _PATCHES.items():
                text = re.sub(pattern, replacement, text)
        return text, path, is_current


class _JsonJob(Job):
    """Some of the dashboard's calls name no serializer, and RQ's default would unpickle."""

    def __init__(self, id: str | None = None, connection: Any = None, serializer: Any = None):
        super().__init__(id, connection, JSONSerializer)


class _JsonWorker(Worker):
    job_class = _JsonJob

    def _set_connection(self, connection: Any) -> Any:
        return connection  # RQ would lengthen the timeout of the whole console's client


def mount(app: Flask) -> None:
    web.config.serializer, web.Job, web.Worker = JSONSerializer, _JsonJob, _JsonWorker
    web.get_queue_registry_jobs_count = _page_of_jobs
    app.config |= {"RQ_DASHBOARD_REDIS_URL": ["REDIS_URL"], "RQ_DASHBOARD_DISABLE_DELETE": True}
    app.redis_conn = app.extensions["hookgate"].store.redis  # type: ignore[attr-defined]
    app.register_blueprint(web.blueprint, url_prefix="/rq")
    app.before_request_funcs["rq_dashboard"] = [_admit]  # in place of one that reconnects
    app.view_functions["rq_dashboard.requeue_job_view"] = _requeue
    app.view_functions["rq_dashboard.requeue_all"] = _requeue_all
    app.view_functions["rq_dashboard.job_info"] = _job_info
    app.view_functions["rq_dashboard.list_queues"] = _queues
    app.view_functions["rq_dashboard.list_workers"] = _workers
    app.add_url_rule("/rq/job/<job_id>/event", "dashboard_event", _to_event)
    app.register_error_handler(NoSuchJobError, lambda _: app.handle_http_exception(NotFound()))
    app.jinja_env.loader = _Patched(app.create_global_jinja_loader())


def _admit() -> Response | None:
    view, given = (request.endpoint or "").partition(".")[2], request.view_args or {}
    if view in _REFUSED:
        abort(403, "This would damage stored events. Discard them from the console instead.")
    if view in _CHANGES and request.method != "POST":
        abort(405)
    for name, pattern in _ARGUMENTS.items():
        if given.get(name) is not None and not re.fullmatch(pattern, str(given[name]), re.ASCII):
            abort(404)
    if view == "job_view" and _event_of(given["job_id"]).status in ("done", "unhandled"):
        return _to_event(given["job_id"])  # it has ended, so RQ has no job for it any more
    if view == "queues_overview":  # it would answer an outage with a bare 200
        console().store.redis.ping()
    if view == "jobs_overview" and given["queue_name"] is None:  # it would show RQ's `default`
        first = [*all_sources(console().config, console().store), "app"][0]
        given = given | {"queue_name": queue_name(first), "registry_name": "failed", "order": "dsc"}
        return redirect(url_for(".jobs_overview", **given))
    return None


def _page_of_jobs(
    queue_name: str, registry_name: str, offset: int, size: int, order: str, redis: Any
) -> tuple[int, list[dict[str, Any]]]:
    """The dashboard's own reads all earlier pages too, and removes IDs that have no job."""
    queue = Queue(queue_name, redis, serializer=JSONSerializer)
    registry = getattr(queue, f"{registry_name}_job_registry", None)
    total = queue.count if registry is None else registry.get_job_count(cleanup=False)
    end = total - offset if order == "dsc" else min(offset + size, total)
    start = max(end - size, 0) if order == "dsc" else offset
    if start >= end:
        return total, []
    if registry is None:
        ids = queue.get_job_ids(start, end - start)
    else:
        ids = registry.get_job_ids(start, end - 1, cleanup=False)
    jobs = _JsonJob.fetch_many(ids[::-1] if order == "dsc" else ids, redis)
    found = [job for job in jobs if job]
    shown = [web.serialize_job(job) | {"status": job.get_status(refresh=False)} for job in found]
    return total, _readable(shown)


def _queues(instance_number: int) -> dict[str, Any]:
    store = console().store
    queues = Queue.all(store.redis)
    if len(queues) > _QUEUES_SHOWN:
        work = {name: c.pending + c.events["dead"] for name, c in store.stats.census().items()}
        queues.sort(key=lambda queue: (-work.get(source_of(queue.name), 0), queue.name))
    return {"queues": web.serialize_queues(instance_number, sorted(queues[:_QUEUES_SHOWN]))}


def _workers(instance_number: int) -> dict[str, Any]:
    """RQ knows of one job for a worker, and ours run many, so it would call them all idle."""
    ours = {worker.name: worker for worker in console().store.stats.workers()}
    found: dict[str, Any] = web.list_workers.__wrapped__(instance_number)
    for row in found["workers"]:
        if (worker := ours.get(row["name"])) and worker.release:
            running = ", ".join(f"{count} of {name}" for name, count in worker.running.items())
            row["current_job"] = f"{worker.state}: {running}" if running else worker.state
        if more := len(row["queues"][_QUEUES_SHOWN:]):
            row["queues"][_QUEUES_SHOWN:] = [f"and {more:,} more"]
    return found


def _job_info(instance_number: int, job_id: str) -> dict[str, Any]:
    return _readable([web.job_info.__wrapped__(instance_number, job_id)])[0]


def _readable(jobs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A stored description is cut short and stripped, for tools that do not escape it."""
    events = _events_of([job["id"] for job in jobs])
    for job, event in zip(jobs, events, strict=True):
        if event:
            own = next((h for h in event.handlers if h.job == job["id"]), event.handlers[0])
            job["description"] = f"{event.source} {event.type} {event.id} {own.handler}".strip()
            job["status"] = "started" if own.status == "running" else job["status"]
            if own.attempts and not job["exc_info"]:  # RQ keeps no second copy of ours
                job["exc_info"] = own.attempts[-1].detail
        job["description"] = safe(job["description"] or "")
        # A failure's record outlasts it, and would give a finished job a Requeue button.
        error = job["exc_info"] if job["status"] == "failed" else None
        job["exc_info"] = error and safe(error, "\n\t")
    return jobs


def _requeue(job_id: str) -> dict[str, Any]:
    store, event = console().store, _event_of(job_id)
    if event.status != "dead":
        abort(409, f"The event is no longer dead: it is {event.status}.")
    Action("replay").on_one(store, actor(), event)
    return {"status": "OK"}


def _requeue_all(queue_name: str) -> dict[str, Any]:
    store, source = console().store, source_of(queue_name)
    if source == queue_name:
        abort(404, "This queue is not one of hookgate's.")
    require_source(console().config, store, source)
    query = for_bulk(store, Query(source=source))
    count = store.history.quick_count(query)
    console().tasks.start(actor(), Order("replay", query))
    return {"status": "OK", "count": count}


def _to_event(job_id: str) -> Response:
    return redirect(event_url(_event_of(job_id)))


def _event_of(job_id: str) -> EventRecord:
    return _events_of([job_id])[0] or abort(404, "This job has no event in hookgate.")


def _events_of(jobs: list[str]) -> list[EventRecord | None]:
    store = console().store
    return store.history.records(jobs)
