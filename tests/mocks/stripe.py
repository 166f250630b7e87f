"""Stripe's API, as far as hookgate uses it. Stripe's own SDK reads it in test_stripe_mock.py."""

import time
from datetime import datetime
from urllib.parse import unquote, urlencode

from tests.mocks.github import stamp
from tests.mocks.server import MockApi, Reply

KEY = "sk_test_mock"
MISSING = Reply(404, {"error": {"code": "resource_missing", "message": "No such object"}})


def snapshot(type, seen, *, id="evt_1", age=0, **fields):
    created = int(time.time() - age)
    event = {"id": id, "object": "event", "type": type, "livemode": False, "created": created}
    return {**event, "data": {"object": seen}, **fields}


def thin(type, kind, url, *, id="evt_thin", age=0, **fields):
    related = {"id": url.rpartition("/")[2], "type": kind, "url": url}
    event = {"id": id, "object": "v2.core.event", "type": type, "livemode": False}
    return {**event, "created": stamp(time.time() - age), "related_object": related, **fields}


class MockStripe(MockApi):
    """`objects` maps a path to its state. `events` are oldest first."""

    def __init__(self):
        super().__init__()
        self.objects = {}
        self.events = []
        self.keys = {KEY}
        self.route("GET", "/v1/events", self._snapshot_list)
        self.route("GET", "/v2/core/events", self._thin_list)
        self.route("GET", "/v1/events/{id}", self._event)
        self.route("GET", "/v2/core/events/{id}", self._event)
        self.route("GET", "/{ref}", self._object)

    def refuse(self, call):
        if call.headers.get("authorization", "").removeprefix("Bearer ") not in self.keys:
            return Reply(401, {"error": {"message": "Invalid API Key provided"}})
        if call.path.startswith("/v2/") and "stripe-version" not in call.headers:
            return Reply(400, {"error": {"message": "You did not provide an API version"}})
        return None

    def _object(self, call, _):
        state = self.objects.get(unquote(call.path))
        return Reply(200, state) if state else MISSING

    def _event(self, call, id):
        return next((Reply(200, event) for event in self.events if event["id"] == id), MISSING)

    def _page(self, call, kind, is_recent, after):
        account = call.headers.get("stripe-account") or call.headers.get("stripe-context")
        events = [
            {name: value for name, value in event.items() if name != "owner"}
            for event in reversed(self.events)
            if event["object"] == kind and event.get("owner") == account and is_recent(event)
        ]
        start = [event["id"] for event in events].index(after) + 1 if after else 0
        end = start + min(int(call.query.get("limit", 10)), 100)
        return events[start:end], end < len(events)

    def _snapshot_list(self, call):
        since, after = int(call.query.get("created[gte]", 0)), call.query.get("starting_after")
        data, more = self._page(call, "event", lambda event: event["created"] >= since, after)
        return Reply(200, {"object": "list", "url": call.path, "data": data, "has_more": more})

    def _thin_list(self, call):
        since = datetime.fromisoformat(call.query.get("created[gte]", stamp(0)))

        def is_recent(event):
            return datetime.fromisoformat(event["created"]) >= since

        data, more = self._page(call, "v2.core.event", is_recent, call.query.get("page"))
        query = more and urlencode({**call.query, "page": data[-1]["id"]})
        return Reply(200, {"data": data, "next_page_url": f"{call.path}?{query}" if more else None})
