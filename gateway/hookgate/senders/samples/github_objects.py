"""The objects in GitHub's payloads, with every field that its schemas require."""

from typing import Any

Object = dict[str, Any]

TIME = "2026-01-01T00:00:00Z"
BEFORE, SHA = "1" * 40, "0123456789abcdef0123456789abcdef01234567"
API, WEB = "https://api.github.com/repos/acme/shop", "https://github.com/acme/shop"


def identity(kind: str, id: int, url: str, html_url: str) -> Object:
    return {"id": id, "node_id": f"{kind}_example", "url": url, "html_url": html_url}


def links(base: str, names: str) -> Object:
    """Each word is a field's name less `_url`, with `=PATH` where the path differs from it."""
    pairs = (word.partition("=") for word in names.split())
    return {f"{name}_url": f"{base}/{path or name}" for name, _, path in pairs}


def _account(login: str, id: int, type: str) -> Object:
    url = f"https://api.github.com/users/{login}"
    return {
        **identity(type[0], id, url, f"https://github.com/{login}"),
        **links(url, "followers following gists starred subscriptions organizations=orgs"),
        **links(url, "repos events received_events"),
        "login": login,
        "type": type,
        "avatar_url": "https://example.com/avatar.png",
        "gravatar_id": "",
        "site_admin": False,
    }


USER, OWNER = _account("example-user", 2, "User"), _account("acme", 3, "Organization")
DATED = {"created_at": TIME, "updated_at": TIME}
WRITTEN = {**DATED, "user": USER, "author_association": "MEMBER"}
LABEL = {
    "id": 4,
    "node_id": "LA_example",
    "url": f"{API}/labels/bug",
    "name": "bug",
    "color": "d73a4a",
    "default": True,
    "archived_at": None,
    "archived_by": None,
    "description": None,
}
REPOSITORY = {
    **identity("R", 1, API, WEB),
    **DATED,
    **links(
        API,
        """archive assignees blobs=git/blobs branches collaborators comments commits compare
        contents contributors deployments downloads events forks git_commits=git/commits
        git_refs=git/refs git_tags=git/tags hooks issue_comment=issues/comments
        issue_events=issues/events issues keys labels languages merges milestones notifications
        pulls releases stargazers statuses subscribers subscription tags teams trees=git/trees""",
    ),
    **dict.fromkeys(("private", "fork", "archived", "disabled"), False),
    **dict.fromkeys(("has_issues", "has_projects", "has_downloads", "has_wiki"), True),
    **dict.fromkeys(("has_pages", "has_discussions"), False),
    **dict.fromkeys(("description", "homepage", "language", "license", "mirror_url")),
    **dict.fromkeys(("size", "forks", "forks_count", "open_issues", "open_issues_count"), 0),
    **dict.fromkeys(("watchers", "watchers_count", "stargazers_count"), 0),
    "name": "shop",
    "full_name": "acme/shop",
    "owner": OWNER,
    "default_branch": "main",
    "visibility": "public",
    "topics": [],
    "pushed_at": TIME,
    "clone_url": f"{WEB}.git",
    "git_url": "git://github.com/acme/shop.git",
    "ssh_url": "git@github.com:acme/shop.git",
    "svn_url": WEB,
}
AUTHOR = {"name": "example-user", "email": "user@example.com"}
COMMIT = {
    "id": SHA,
    "tree_id": "2" * 40,
    "message": "An example commit",
    "timestamp": TIME,
    "author": AUTHOR,
    "committer": AUTHOR,
}
_KINDS_OF_REACTION = ("+1", "-1", "laugh", "confused", "heart", "hooray", "eyes", "rocket")
_TOPIC = {
    **WRITTEN,
    **dict.fromkeys(("closed_at", "assignee", "milestone", "active_lock_reason")),
    "body": "An example description.",
    "state": "open",
    "locked": False,
    "labels": [],
    "assignees": [],
    "comments": 0,
}


def _reactions(url: str) -> Object:
    return {"url": f"{url}/reactions", "total_count": 0, **dict.fromkeys(_KINDS_OF_REACTION, 0)}


def _branch(name: str, sha: str) -> Object:
    return {"label": f"acme:{name}", "ref": name, "sha": sha, "user": OWNER, "repo": REPOSITORY}


def _hrefs(urls: Object) -> Object:
    return {name.removesuffix("_url"): {"href": url} for name, url in urls.items()}


ISSUE = {
    **identity("I", 1001, f"{API}/issues/1", f"{WEB}/issues/1"),
    **_TOPIC,
    **links(f"{API}/issues/1", "labels comments events"),
    "number": 1,
    "title": "An example issue",
    "repository_url": API,
    "reactions": _reactions(f"{API}/issues/1"),
}
_PULL, _PULL_PAGE = f"{API}/pulls/2", f"{WEB}/pull/2"
_PULL_LINKS = links(
    API,
    "issue=issues/2 comments=issues/2/comments commits=pulls/2/commits "
    f"review_comments=pulls/2/comments review_comment=pulls/comments statuses=statuses/{SHA}",
)
PULL_REQUEST = {
    **identity("PR", 1002, _PULL, _PULL_PAGE),
    **_TOPIC,
    **_PULL_LINKS,
    **dict.fromkeys(("merged_at", "merged_by", "merge_commit_sha", "mergeable", "auto_merge")),
    **dict.fromkeys(("draft", "merged", "maintainer_can_modify"), False),
    "number": 2,
    "title": "An example pull request",
    "head": _branch("example", SHA),
    "base": _branch("main", BEFORE),
    "requested_reviewers": [],
    "requested_teams": [],
    "mergeable_state": "unknown",
    "commits": 1,
    "additions": 10,
    "deletions": 2,
    "changed_files": 1,
    "review_comments": 0,
    "diff_url": f"{_PULL_PAGE}.diff",
    "patch_url": f"{_PULL_PAGE}.patch",
    "_links": _hrefs({"self": _PULL, "html": _PULL_PAGE, **_PULL_LINKS}),
}
COMMENT = {
    **identity("IC", 1003, f"{API}/issues/comments/1003", f"{WEB}/issues/1#issuecomment-1003"),
    **WRITTEN,
    "body": "An example comment.",
    "issue_url": f"{API}/issues/1",
    "performed_via_github_app": None,
    "reactions": _reactions(f"{API}/issues/comments/1003"),
}
REVIEW = {
    "id": 1004,
    "node_id": "PRR_example",
    "user": USER,
    "author_association": "MEMBER",
    "body": "An example review.",
    "state": "approved",
    "commit_id": SHA,
    "submitted_at": TIME,
    "html_url": f"{_PULL_PAGE}#pullrequestreview-1004",
    "pull_request_url": _PULL,
    "_links": _hrefs({"html": f"{_PULL_PAGE}#pullrequestreview-1004", "pull_request": _PULL}),
}
RELEASE = {
    **identity("RE", 1005, f"{API}/releases/1005", f"{WEB}/releases/tag/v1.0.0"),
    **DATED,
    **links(API, "assets=releases/1005/assets tarball=tarball/v1.0.0 zipball=zipball/v1.0.0"),
    **dict.fromkeys(("draft", "prerelease", "immutable"), False),
    "upload_url": "https://uploads.github.com/repos/acme/shop/releases/1005/assets{?name,label}",
    "tag_name": "v1.0.0",
    "target_commitish": "main",
    "name": "v1.0.0",
    "body": "Example notes.",
    "author": USER,
    "published_at": TIME,
    "assets": [],
}
APP = {
    **DATED,
    "id": 5,
    "node_id": "A_example",
    "name": "example-app",
    "owner": OWNER,
    "description": None,
    "external_url": "https://example.com",
    "html_url": "https://github.com/apps/example-app",
}
CHECK_SUITE = {
    **DATED,
    "id": 1006,
    "node_id": "CS_example",
    "url": f"{API}/check-suites/1006",
    "check_runs_url": f"{API}/check-suites/1006/check-runs",
    "head_branch": "main",
    "head_sha": SHA,
    "head_commit": COMMIT,
    "before": BEFORE,
    "after": SHA,
    "app": APP,
    "pull_requests": [],
    "latest_check_runs_count": 1,
}
CHECK_RUN: Object = {
    **identity("CR", 1007, f"{API}/check-runs/1007", f"{WEB}/runs/1007"),
    "name": "test",
    "head_sha": SHA,
    "external_id": "",
    "details_url": "https://example.com",
    "started_at": TIME,
    "check_suite": {"id": 1006, "head_branch": "main", "head_sha": SHA},
    "app": None,
    "pull_requests": [],
    "output": {
        **dict.fromkeys(("title", "summary", "text")),
        "annotations_count": 0,
        "annotations_url": f"{API}/check-runs/1007/annotations",
    },
}
WORKFLOW = {
    **identity("W", 1008, f"{API}/actions/workflows/1008", f"{WEB}/actions/workflows/ci.yml"),
    **DATED,
    "name": "CI",
    "path": ".github/workflows/ci.yml",
    "state": "active",
    "badge_url": f"{WEB}/workflows/CI/badge.svg",
}
_RUN = f"{API}/actions/runs/1009"
WORKFLOW_RUN = {
    **identity("WFR", 1009, _RUN, f"{WEB}/actions/runs/1009"),
    **DATED,
    **links(_RUN, "artifacts cancel jobs logs rerun"),
    **links(API, "check_suite=check-suites/1006 workflow=actions/workflows/1008"),
    "name": "CI",
    "display_title": "An example commit",
    "path": ".github/workflows/ci.yml",
    "event": "push",
    "workflow_id": 1008,
    "run_number": 1,
    "run_attempt": 1,
    "run_started_at": TIME,
    "previous_attempt_url": None,
    "check_suite_id": 1006,
    "check_suite_node_id": "CS_example",
    "head_branch": "main",
    "head_sha": SHA,
    "head_commit": COMMIT,
    "actor": USER,
    "triggering_actor": USER,
    "repository": REPOSITORY,
    "head_repository": REPOSITORY,
    "pull_requests": [],
}
WORKFLOW_JOB = {
    **identity("CR", 1007, f"{API}/actions/jobs/1007", f"{WEB}/actions/runs/1009/job/1007"),
    **dict.fromkeys(("runner_id", "runner_name", "runner_group_id", "runner_group_name")),
    "name": "test",
    "workflow_name": "CI",
    "run_id": 1009,
    "run_url": _RUN,
    "run_attempt": 1,
    "check_run_url": f"{API}/check-runs/1007",
    "head_branch": "main",
    "head_sha": SHA,
    "created_at": TIME,
    "started_at": TIME,
    "labels": ["ubuntu-latest"],
    "steps": [],
}
