"""Which entity a GitHub event is about, and how its payload compares with the API's reply."""

from enum import Enum, auto
from typing import Any

import msgspec

from hookgate.event import Event
from hookgate_workers.providers.fields import (
    data_of,
    dig,
    epoch,
    no_entity,
    payload_of,
    segment,
    segments,
)


class Kind(msgspec.Struct, frozen=True):
    field: str
    """Where the payload has the entity."""
    route: str
    """Its path under the repository's, before its ID."""
    id_field: str = "id"
    dated: bool = True
    """Its `updated_at` is a version."""


KINDS = {
    "check_run": Kind("check_run", "check-runs", dated=False),
    "check_suite": Kind("check_suite", "check-suites"),
    "commit_comment": Kind("comment", "comments"),
    "issue_comment": Kind("comment", "issues/comments"),
    "issues": Kind("issue", "issues", "number"),
    "milestone": Kind("milestone", "milestones", "number"),
    "pull_request": Kind("pull_request", "pulls", "number"),
    "pull_request_review_comment": Kind("comment", "pulls/comments"),
    "release": Kind("release", "releases", dated=False),
    "repository": Kind("repository", ""),
    "workflow_job": Kind("workflow_job", "actions/jobs", dated=False),
    "workflow_run": Kind("workflow_run", "actions/runs"),
}
REF_EVENTS = ("push", "create", "delete")

# Fields that a payload and the API spell alike, to tell two states apart without a version.
TELLING_FIELDS = (
    *("state", "title", "body", "name", "description", "locked", "draft", "merged", "archived"),
    *("private", "prerelease", "tag_name", "status", "conclusion", "head.sha", "milestone.id"),
)
TELLING_LISTS = ("labels", "assignees", "requested_reviewers")
PROGRESS = {"in_progress": 1, "completed": 2}


class Standing(Enum):
    """The API's state, against the payload's."""

    BEHIND = auto()
    CURRENT = auto()  # the same, or later
    UNCLEAR = auto()  # different, with nothing to say which came first


class Subject(msgspec.Struct, frozen=True, kw_only=True):
    """An entity, as one event saw it."""

    key: str
    path: str
    repository: str
    """The repository's path in the API."""
    repository_id: object
    owner: str
    """Whose access an App needs."""
    seen: dict[str, Any]
    updated_at: float | None
    deleted: bool
    is_ref: bool

    def is_same_entity(self, current: dict[str, Any]) -> bool:
        """False for a transferred issue, or where a new repository has the old one's name."""
        return self.is_ref or self.seen.get("id") in (None, current.get("id"))

    def standing(self, current: dict[str, Any]) -> Standing:
        if self.deleted:
            return Standing.BEHIND
        if self.is_ref:
            sha = dig(current, "object.sha")
            if self.seen.get("after", sha) == sha:
                return Standing.CURRENT
            return Standing.BEHIND if sha == self.seen.get("before") else Standing.UNCLEAR
        if self.updated_at is None:
            lead: float = _progress(current) - _progress(self.seen)
        else:
            lead = self.version_of(current) - self.updated_at
        if lead:
            return Standing.CURRENT if lead > 0 else Standing.BEHIND
        return Standing.UNCLEAR if _differ(self.seen, current) else Standing.CURRENT

    def version_of(self, current: dict[str, Any]) -> float:
        return epoch(current.get("updated_at")) or self.updated_at or 0


def subject_of(event: Event) -> Subject:
    name = event.type.partition(".")[0]
    if name not in KINDS and name not in REF_EVENTS:
        raise no_entity(event, f"the built-in fetch knows {', '.join([*KINDS, *REF_EVENTS])}")
    payload = payload_of(event)
    full_name = segments(event, dig(payload, "repository.full_name"), "repository.full_name")
    if full_name.count("/") != 1:
        raise no_entity(event, "it has no usable repository.full_name")
    updated_at = None
    if name in REF_EVENTS:
        seen, route = payload, _ref_route(event, name, payload)
        deleted = name == "delete" or payload.get("deleted") is True
    else:
        kind = KINDS[name]
        seen, route = payload.get(kind.field), ""
        if kind.route:
            number = segment(event, dig(seen, kind.id_field), f"{kind.field}.{kind.id_field}")
            route = f"/{kind.route}/{number}"
        updated_at = epoch(seen.get("updated_at")) if kind.dated else None
        # The action in the signed body, not in the event's type.
        action = payload.get("action")
        deleted = action == "deleted" or (name, action) == ("issues", "transferred")
    repository_id = dig(payload, "repository.id")
    repository = f"/repos/{full_name}"
    return Subject(
        key=f"{repository_id if type(repository_id) is int else full_name}{route}",
        path=repository + route,
        repository=repository,
        repository_id=repository_id,
        owner=owner_of(event),
        seen=seen,
        updated_at=updated_at,
        deleted=deleted,
        is_ref=name in REF_EVENTS,
    )


def owner_of(event: Event) -> str:
    """Whose access an App needs for the event: an installation's ID, or a path; or ""."""
    payload = data_of(event)
    if type(installation := dig(payload, "installation.id")) is int:
        return str(abs(installation))
    if repository := dig(payload, "repository.full_name"):
        return "/repos/" + segments(event, repository, "repository.full_name")
    organization = dig(payload, "organization.login")
    return "/orgs/" + segment(event, organization, "organization.login") if organization else ""


def _ref_route(event: Event, name: str, payload: dict[str, Any]) -> str:
    ref = segments(event, payload.get("ref"), "ref")
    if name == "push":
        return f"/git/ref/{ref.removeprefix('refs/')}"
    if payload.get("ref_type") not in ("branch", "tag"):
        raise no_entity(event, "its ref_type is neither branch nor tag")
    return f"/git/ref/{'tags' if payload['ref_type'] == 'tag' else 'heads'}/{ref}"


def _progress(state: dict[str, Any]) -> int:
    return PROGRESS.get(str(state.get("status")), 0)


def _differ(seen: dict[str, Any], current: dict[str, Any]) -> bool:
    shared = seen.keys() & current.keys()
    fields = (field for field in TELLING_FIELDS if field.partition(".")[0] in shared)
    return any((dig(seen, f) or None) != (dig(current, f) or None) for f in fields) or any(
        _ids(seen[name]) != _ids(current[name]) for name in shared.intersection(TELLING_LISTS)
    )


def _ids(items: object) -> set[str]:
    return {str(dig(item, "id")) for item in items} if isinstance(items, list) else set()
