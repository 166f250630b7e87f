"""The example handlers, tested as you would test your own."""

import sqlite3
from contextlib import closing

from handlers import router
from hookgate.testing import deliver

COMMIT = "a" * 40


def push(**changes):
    repository = {"full_name": "acme/shop", "default_branch": "main"}
    return {"ref": "refs/heads/main", "after": COMMIT, "repository": repository} | changes


def test_only_a_push_to_the_default_branch_is_deployed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEPLOY_COMMAND", "sh -c 'echo $REPOSITORY $COMMIT >> deployed'")
    for event in (push(), push(ref="refs/heads/draft"), push(deleted=True)):
        assert deliver(router, "github", "push", event).status == "done"
    assert (tmp_path / "deployed").read_text() == f"acme/shop {COMMIT}\n"


def test_a_failed_deploy_is_retried_and_a_bad_commit_is_not(monkeypatch):
    monkeypatch.setenv("DEPLOY_COMMAND", "false")
    assert deliver(router, "github", "push", push()).status == "retrying"
    assert deliver(router, "github", "push", push(after="--help")).status == "dead"


def test_an_invoice_is_booked_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    event = {"data": {"object": {"id": "in_1", "amount_paid": 4200, "currency": "usd"}}}
    for _ in range(2):
        assert deliver(router, "stripe", "invoice.paid", event).status == "done"
    with closing(sqlite3.connect("ledger.sqlite3")) as database:
        assert database.execute("SELECT * FROM payments").fetchall() == [("in_1", 4200, "usd")]
