"""The API's calls, for the operating benchmark to time."""

import json
from functools import partial
from urllib.parse import quote

from hookgate.operating.access import Actor
from hookgate.operating.auditing import Entry
from hookgate.operating.tokens import create_token
from hookgate.store.history.interface import Query
from hookgate.store.registry.audit import KEPT
from tests.harness import request


def calls(project, port, total):
    """By each row's name, a function that makes its call once. They leave the events as they are.

    With tenants in the project, there are rows for them too.
    """
    config, store, staff = project.config, project.store, Actor("benchmark", "operator", "cli")
    for n in range(min(total, KEPT)):
        entry = Entry.of(staff, "replay", {"source": "github", "subject": f"evt_{n}"})
        entry.change.count, entry.change.outcome = 1, "done"
        entry.save(store)

    def caller(name, **limits):
        secret = create_token(config, store, staff, name, "operator", **limits)[1]

        def call(path, body=None):
            method = "GET" if body is None else "POST"
            data = None if body is None else json.dumps(body)
            headers = {"Authorization": f"Bearer {secret}"}
            reply = request(port, method, f"/api/v1/{path}", data, headers)
            assert reply.status < 300, (path, reply.text)
            return reply.text

        return call

    def first(**filters):
        return next((hit for hit, fits in store.history.scan(Query(**filters)) if fits), None)

    call, dead = caller("benchmark"), first(statuses=("dead",))
    [event], cause = store.history.records([dead.job]), store.stats.causes()[0].digest
    nothing = {"action": "replay", "filters": {"id": "no such event"}}
    task = json.loads(call("tasks", nothing))["id"]
    rows = {
        "Events": ["events"],
        "Events, 500": ["events?limit=500"],
        "Events, the oldest dead letters": ["events?status=dead&order=oldest"],
        "Search in bodies, no match (one bounded step)": ["events?contains=nowhere"],
        "An event": [f"events/{dead.job}"],
        "A body": [f"events/{dead.job}/body"],
        "An event whole, by ID": [f"export?source={event.source}&id={quote(event.id)}"],
        "Export, 100": ["export"],
        "Feed, nothing new": [f"feed?cursor={json.loads(call('feed'))['next']}"],
        "Feed, 100": ["feed?since=1d"],
        "Dead letters": ["dead-letters"],
        "The count before replaying all dead letters": [
            "tasks/preview",
            {"action": "replay", "filters": {"status": ["dead"]}},
        ],
        "The count before replaying one cause": [
            "tasks/preview",
            {"action": "replay", "filters": {"cause": cause}},
        ],
        "Starting a bulk action": ["tasks", nothing],
        "A bulk action's progress": [f"tasks/{task}"],
        "Bulk actions": ["tasks"],
        "Health": ["health"],
        "Handlers": ["handlers"],
        "Releases": ["releases"],
        "Rejections": ["rejections"],
        "Resume": [f"sources/{event.source}/resume", {}],
        "Audit trail": ["audit"],
        "Audit trail, no match (one bounded step)": ["audit?actor=nobody"],
        "Tokens": ["tokens"],
        "Description": ["openapi.json"],
    }
    found = {name: partial(call, *arguments) for name, arguments in rows.items()}
    for source in [name for name, settings in config.sources.items() if settings.tenant][:1]:
        hit = first(source=source)
        own, tenants = caller("tenant", tenant=hit.tenant), f"sources/{source}/tenants"
        found |= {
            "Tenants": partial(call, tenants),
            "Tenants with dead letters": partial(call, f"{tenants}?view=dead"),
            "Search of tenants, no match (one bounded step)": partial(call, f"{tenants}?q=nobody"),
            "A tenant": partial(call, f"{tenants}/{quote(hit.tenant)}"),
            "Endpoints": partial(call, "endpoints"),
            "Events, with a tenant's token": partial(own, "events"),
            "Feed, with a tenant's token": partial(own, "feed"),
            "Endpoints, with a tenant's token": partial(own, "endpoints"),
        }
    return {f"API: {name}": function for name, function in found.items()}
