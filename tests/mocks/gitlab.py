"""GitLab's hook log, after its API's docs and its source (lib/api/hooks, WebHookLog)."""

import time
from email.utils import formatdate

from tests.mocks.github import stamp
from tests.mocks.server import MockApi, Reply

HOOK = "projects/acme/shop/hooks/7"
NO_REPLY = "internal error"


class MockGitLab(MockApi):
    """`log` is oldest first. Without `lists_times` it is a version that has no `created_at`."""

    def __init__(self):
        super().__init__("/api/v4")
        self.tokens = {"glpat-mock-token"}
        self.log = []
        self.resent = []
        self.lists_times = True
        self.alert_status = "executable"
        self.resend = lambda key: 200
        for kind in ("projects", "groups"):
            hook = f"/{kind}/{{id}}/hooks/{{hook_id}}"
            self.route("GET", hook, lambda *_: Reply(200, {"alert_status": self.alert_status}))
            self.route("GET", hook + "/events", self._events)
            self.route("POST", hook + "/events/{hook_event_id}/resend", self._resend)

    def record(self, key, status, kind="push", *, age=0):
        sent = {"X-Gitlab-Event": f"{kind.title()} Hook", "X-Gitlab-Token": "[REDACTED]"}
        row = {
            "id": len(self.log) + 1,
            "url": "https://example.com/hooks/gitlab",
            "trigger": f"{kind}_hooks",
            "request_headers": sent | ({"Idempotency-Key": key} if key else {}),
            "request_data": {"object_kind": kind},
            "response_headers": {},
            "response_body": "",
            "execution_duration": 0.1,
            "response_status": str(status),
        }
        if status != NO_REPLY:
            row["response_headers"]["Date"] = formatdate(time.time() - age, usegmt=True)
        self.log.append(
            row | ({"created_at": stamp(time.time() - age)} if self.lists_times else {})
        )

    def refuse(self, call):
        if call.headers.get("authorization", "").removeprefix("Bearer ") not in self.tokens:
            return Reply(401, {"message": "401 Unauthorized"})
        return None

    def _events(self, call, *_):
        size, page = int(call.query.get("per_page", 20)), int(call.query.get("page", 1))
        if size > 20:
            return Reply(400, {"error": "per_page does not have a valid value"})
        following = page + 1 if page * size < len(self.log) else ""
        return Reply(
            200, self.log[::-1][(page - 1) * size : page * size], {"x-next-page": following}
        )

    def _resend(self, call, *values):
        if self.alert_status != "executable":
            return Reply(422, {"message": "Hook disabled"})
        row = self.log[int(values[-1]) - 1]
        self.resent.append(key := row["request_headers"]["Idempotency-Key"])
        self.record(key, status := self.resend(key), row["request_data"]["object_kind"])
        if status == NO_REPLY:
            return Reply(422, {"message": "Failed to open TCP connection"})
        return Reply(201, {"response_status": status})
