"""Paddle's list of notifications. Paddle's own SDK reads it in test_paddle_mock.py."""

import time
from datetime import datetime
from urllib.parse import urlencode

from tests.mocks.github import stamp
from tests.mocks.server import MockApi, Reply

DESTINATION = "ntfset_01mock"
PARAMETERS = {"notification_setting_id", "from", "order_by", "per_page", "after"}


def error(status, code, detail="", **headers):
    about = {"type": "api_error", "code": code, "detail": detail, "documentation_url": ""}
    return Reply(status, {"error": about, "meta": {"request_id": "1"}}, headers)


class MockPaddle(MockApi):
    def __init__(self):
        super().__init__()
        self.tokens = {"pdl_live_apikey_mock"}
        self.notifications = []
        self.route("GET", "/notifications", self._list)

    def record(self, event_id, status="failed", type="customer.updated", *, age=0, to=DESTINATION):
        id, at = f"ntf_{len(self.notifications):026}", stamp(time.time() - age)
        data = {"id": "ctm_1", "email": "customer@example.com", "status": "active", "locale": "en"}
        data |= {"name": None, "marketing_consent": False, "created_at": at, "updated_at": at}
        payload = {"event_id": event_id, "event_type": type, "occurred_at": at, "data": data}
        self.notifications.append(
            {
                **dict.fromkeys(("delivered_at", "replayed_at", "last_attempt_at", "retry_at")),
                "id": id,
                "type": type,
                "status": status,
                "payload": payload | {"notification_id": id},
                "occurred_at": at,
                "origin": "event",
                "times_attempted": 1,
                "notification_setting_id": to,
            }
        )
        return self.notifications[-1]["payload"]

    def refuse(self, call):
        if call.headers.get("authorization", "").removeprefix("Bearer ") not in self.tokens:
            return error(403, "forbidden", "You aren't permitted to perform this request.")
        return None

    def _list(self, call):
        query = call.query
        if not query.keys() <= PARAMETERS or query.get("order_by", "").lower() != "id[asc]":
            return error(400, "invalid_field")
        since = datetime.fromisoformat(query.get("from", stamp(0)))
        found = [
            each
            for each in self.notifications
            if each["notification_setting_id"] == query["notification_setting_id"]
            and datetime.fromisoformat(each["occurred_at"]) >= since
            and each["id"] > query.get("after", "")
        ]
        page = found[: (size := min(int(query.get("per_page", 50)), 200))]
        following = query | ({"after": page[-1]["id"]} if page else {})
        pagination = {
            "per_page": size,
            "has_more": len(found) > size,
            "estimated_total": len(found),
        }
        pagination["next"] = f"{self.url}/notifications?{urlencode(following)}"
        return Reply(200, {"data": page, "meta": {"request_id": "1", "pagination": pagination}})
