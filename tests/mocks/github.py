"""GitHub's REST API, as far as hookgate uses it. test_github_mock.py holds it to GitHub's spec."""

import hashlib
import itertools
import json
import time
from datetime import UTC, datetime
from functools import partial
from urllib.parse import unquote

import jwt

from tests.mocks.server import MockApi, Reply

TOKEN = "ghp_mock-token"
APP_ID = 4242
INSTALLATION = 77
REPOSITORY = {"id": 1, "name": "shop", "full_name": "acme/shop"}
REPO = "/repos/acme/shop"
HOOK = "repos/acme/shop/hooks/123"
ENTITY_ROUTES = [
    "/repos/{owner}/{repo}" + route
    for route in (
        *("", "/issues/{issue_number}", "/issues/comments/{comment_id}", "/comments/{comment_id}"),
        *("/pulls/{pull_number}", "/pulls/comments/{comment_id}", "/releases/{release_id}"),
        *("/check-runs/{check_run_id}", "/check-suites/{check_suite_id}", "/git/ref/{ref}"),
        *("/actions/runs/{run_id}", "/actions/jobs/{job_id}", "/milestones/{milestone_number}"),
    )
]
LOG_ROUTES = [
    "/repos/{owner}/{repo}/hooks/{hook_id}/deliveries",
    "/orgs/{org}/hooks/{hook_id}/deliveries",
    "/app/hook/deliveries",
]
NOT_FOUND = Reply(404, {"message": "Not Found"})
DELETED = Reply(410, {"message": "This issue was deleted"})


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def issue(number=1, version=0, *, at=1_700_000_000, **fields):
    """An issue after `version` edits, a second apart."""
    state = {"title": f"v{version}", "state": "open", "updated_at": stamp(at + version)}
    return {"id": 1000 + number, "number": number, **state, **fields}


def ref(name, sha):
    return {"ref": f"refs/{name}", "object": {"type": "commit", "sha": sha}}


def payload(action=None, **fields):
    return {"repository": REPOSITORY, **({"action": action} if action else {}), **fields}


class MockGitHub(MockApi):
    """`entities` maps a path to its state, or to a Reply. `log` is the hook's, oldest first."""

    def __init__(self, prefix=""):
        super().__init__(prefix)
        self.entities = {REPO: REPOSITORY}
        self.log = []
        self.comments = {}
        self.tokens = {TOKEN}
        self.token_life = 3600
        self.app_key = None
        self.redeliver = lambda guid: 200  # or None, for a request that GitHub drops
        self._ids = itertools.count(2**62 + 1)  # real ones are past 2^53 too
        for route in ENTITY_ROUTES:
            self.route("GET", route, self._entity)
        for route in LOG_ROUTES:
            self.route("GET", route, self._deliveries)
            self.route("POST", route + "/{delivery_id}/attempts", self._attempt)
        for route in ("/repos/{owner}/{repo}/installation", "/orgs/{org}/installation"):
            self.route("GET", route, lambda *_: Reply(200, {"id": INSTALLATION}))
        self.route("POST", "/app/installations/{installation_id}/access_tokens", self._mint)
        comments = "/repos/{owner}/{repo}/issues/{issue_number}/comments"
        self.route("GET", comments, lambda call, *_: Reply(200, self.comments.get(call.path, [])))
        self.route("POST", comments, self._comment)

    def put_issue(self, *args, **fields):
        state = issue(*args, **fields)
        self.entities[f"{REPO}/issues/{state['number']}"] = state
        return state

    def record(self, guid, code, type="issues.opened", *, age=0, redelivery=False):
        event, _, action = type.partition(".")
        row = {
            "id": next(self._ids),
            "guid": guid,
            "delivered_at": stamp(time.time() - age),
            "redelivery": redelivery,
            "duration": 0.1,
            "status": "OK" if code == 200 else "failed to connect",
            "status_code": code,
            "event": event,
            "action": action or None,
            "installation_id": None,
            "repository_id": REPOSITORY["id"],
        }
        self.log.append(row)

    @property
    def requested(self):
        """The GUIDs whose redelivery was granted, in order."""
        guids = {str(row["id"]): row["guid"] for row in self.log}
        granted = (call for call in self.calls if call.reply and call.reply.status == 202)
        return [guids[call.path.split("/")[-2]] for call in granted]

    def refuse(self, call):
        token = call.headers.get("authorization", "").removeprefix("Bearer ")
        path = call.path.removeprefix(self.prefix)
        needs_jwt = path.startswith("/app/") or path.endswith("/installation")
        allowed = self._is_app(token) if needs_jwt else token in self.tokens
        return None if allowed else Reply(401, {"message": "Bad credentials"})

    def _is_app(self, token):
        decode = partial(jwt.decode, algorithms=["RS256"], issuer=str(APP_ID))
        try:
            return bool(self.app_key) and decode(token, self.app_key)["exp"] <= time.time() + 600
        except jwt.InvalidTokenError:
            return False

    def _mint(self, call, installation):
        token = f"ghs_{installation}_{next(self._ids)}"
        self.tokens.add(token)
        return Reply(201, {"token": token, "expires_at": stamp(time.time() + self.token_life)})

    def _comment(self, call, *_):
        if not isinstance(call.json.get("body"), str):
            return Reply(422, {"message": "Validation Failed"})
        comment = {"id": next(self._ids), "body": call.json["body"]}
        self.comments.setdefault(call.path, []).append(comment)
        return Reply(201, comment)

    def _entity(self, call, *_):
        state = self.entities.get(unquote(call.path.removeprefix(self.prefix)), NOT_FOUND)
        if isinstance(state, Reply):
            return state
        etag = {"etag": f'W/"{hashlib.sha256(json.dumps(state).encode()).hexdigest()}"'}
        unchanged = call.headers.get("if-none-match") == etag["etag"]
        return Reply(304, None, etag) if unchanged else Reply(200, state, etag)

    def _deliveries(self, call, *_):
        size = min(int(call.query.get("per_page", 30)), 100)
        end = int(call.query.get("cursor", len(self.log)))
        start = max(end - size, 0)
        following = f"{self.url.removesuffix(self.prefix)}{call.path}?per_page={size}"
        link = {"link": f'<{following}&cursor={start}>; rel="next"'} if start else {}
        return Reply(200, self.log[start:end][::-1], link)

    def _attempt(self, call, *values):
        row = next((row for row in self.log if str(row["id"]) == values[-1]), None)
        if row is None:
            return NOT_FOUND
        if (code := self.redeliver(row["guid"])) is not None:
            self.record(row["guid"], code, f"{row['event']}.{row['action'] or ''}", redelivery=True)
        return Reply(202, {})
