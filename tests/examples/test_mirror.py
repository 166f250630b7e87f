import sqlite3
from contextlib import closing

import pytest

from handlers.mirror import router
from hookgate.testing import deliver


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.setenv("MIRROR_DATABASE", str(tmp_path / "mirror.sqlite3"))

    def read():
        with closing(sqlite3.connect(tmp_path / "mirror.sqlite3")) as database:
            return database.execute("SELECT repository_id, title, state FROM issues").fetchall()

    return read


def issue(title, state="open"):
    return {"number": 7, "title": title, "state": state, "updated_at": "2027-01-01T00:00:00Z"}


def send(action, current, repository=1):
    data = {"action": action, "repository": {"id": repository}, "issue": issue("as it was")}
    assert deliver(router, "github", f"issues.{action}", data, current=current).status == "done"


def test_the_row_follows_the_current_state_and_not_the_payload(rows):
    send("edited", issue("Draft"))
    send("opened", issue("It's final", "closed"))
    assert rows() == [(1, "It's final", "closed")]


def test_an_issue_that_is_gone_is_removed_from_its_repository_alone(rows):
    send("opened", issue("One"))
    send("opened", issue("Two"), repository=2)
    send("edited", None)
    assert rows() == [(2, "Two", "open")]
