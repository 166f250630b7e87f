"""GitHub's payloads: https://docs.github.com/webhooks/webhook-events-and-payloads"""

from hookgate.senders.samples import github_objects as the
from hookgate.senders.samples.github_objects import Object

_OF_TOPICS = "opened edited closed reopened labeled unlabeled assigned unassigned"
ACTIONS = {
    "check_run": "created completed rerequested",
    "check_suite": "requested rerequested completed",
    "create": "",
    "delete": "",
    "issue_comment": "created edited deleted",
    "issues": f"{_OF_TOPICS} deleted",
    "ping": "",
    "pull_request": f"{_OF_TOPICS} synchronize review_requested "
    "ready_for_review converted_to_draft",
    "pull_request_review": "submitted",
    "push": "",
    "release": "published created released edited deleted",
    "star": "created deleted",
    "workflow_job": "queued in_progress completed",
    "workflow_run": "requested in_progress completed",
}
"""The actions that are held to GitHub's schemas. Any other gets the event's usual objects."""


def sample(type: str) -> Object | None:
    name, _, action = type.partition(".")
    if name not in ACTIONS:
        return None
    return {
        **({"action": action} if action else {}),
        **_own(name, action),
        **({"changes": {}} if action == "edited" else {}),
        "repository": the.REPOSITORY,
        "sender": the.USER,
        "installation": {"id": 1, "node_id": "MDIz_example"},
    }


def _own(name: str, action: str) -> Object:
    is_done = action in ("completed", "rerequested")
    progress = {
        "status": "completed"
        if is_done
        else "in_progress"
        if action == "in_progress"
        else "queued",
        "conclusion": "success" if is_done else None,
    }
    timed = progress | {"completed_at": the.TIME if is_done else None}
    ref = {"ref": "example", "ref_type": "branch", "pusher_type": "user"}
    bodies: dict[str, Object] = {
        "check_run": {"check_run": the.CHECK_RUN | timed},
        "check_suite": {"check_suite": the.CHECK_SUITE | progress},
        "create": ref | {"master_branch": "main", "description": None},
        "delete": ref,
        "issue_comment": {"issue": the.ISSUE, "comment": the.COMMENT},
        "issues": _topic("issue", the.ISSUE, action),
        "ping": {"zen": "An example.", "hook_id": 1},
        "pull_request": _pull_request(action),
        "pull_request_review": {"pull_request": the.PULL_REQUEST, "review": the.REVIEW},
        "push": _push(),
        "release": {"release": the.RELEASE},
        "star": {"starred_at": None if action == "deleted" else the.TIME},
        "workflow_job": {"workflow_job": the.WORKFLOW_JOB | timed},
        "workflow_run": {"workflow": the.WORKFLOW, "workflow_run": the.WORKFLOW_RUN | progress},
    }
    return bodies[name]


def _topic(field: str, topic: Object, action: str) -> Object:
    """An issue or a pull request after the action, and what the action was done with."""
    after: dict[str, Object] = {
        "closed": {"state": "closed", "closed_at": the.TIME},
        "labeled": {"labels": [the.LABEL]},
        "assigned": {"assignee": the.USER, "assignees": [the.USER]},
        "converted_to_draft": {"draft": True},
        "review_requested": {"requested_reviewers": [the.USER]},
    }
    beside: dict[str, Object] = {
        "labeled": {"label": the.LABEL},
        "assigned": {"assignee": the.USER},
        "review_requested": {"requested_reviewer": the.USER},
        "synchronize": {"before": the.BEFORE, "after": the.SHA},
    }
    return {field: topic | after.get(action, {}), **beside.get(action.removeprefix("un"), {})}


def _pull_request(action: str) -> Object:
    body = {"number": 2, **_topic("pull_request", the.PULL_REQUEST, action)}
    if action == "closed":
        merge = {"merged_at": the.TIME, "merged_by": the.USER, "merge_commit_sha": "3" * 40}
        body["pull_request"] |= {"merged": True, **merge}
    return body


def _push() -> Object:
    files = {"added": [], "removed": [], "modified": ["README.md"]}
    commit = {**the.COMMIT, **files, "distinct": True, "url": f"{the.WEB}/commit/{the.SHA}"}
    return {
        **dict.fromkeys(("created", "deleted", "forced"), False),
        "ref": "refs/heads/main",
        "before": the.BEFORE,
        "after": the.SHA,
        "base_ref": None,
        "compare": f"{the.WEB}/compare/{the.BEFORE[:12]}...{the.SHA[:12]}",
        "commits": [commit],
        "head_commit": commit,
        "pusher": the.AUTHOR,
    }
