"""The comparison runs, sends every stack the same varied bodies, and judges each goal rightly."""

import json
import random
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests import released
from tests.benchmarks.bodies import varied, varied_body
from tests.benchmarks.goals import ROWS, judge
from tests.harness import ROOT


@pytest.mark.usefixtures("node_modules")
def test_bodies_are_seeded_json_of_many_types_and_sizes():
    one, other = random.Random(1), random.Random(1)
    made = [varied_body(one) for _ in range(500)]
    assert made == [varied_body(other) for _ in range(500)]
    types, bodies = zip(*made, strict=True)
    assert len(set(types)) > 40
    assert min(map(len, bodies)) < 2000 < 25_000 < max(map(len, bodies))
    senders = [json.loads(body).get("sender", {}) for body in bodies]
    assert len({sender.get("login") for sender in senders}) > 250
    assert len({sender.get("id") for sender in senders}) > 400
    assert varied(3, start=2) == varied(5)[2:]


@pytest.mark.parametrize(
    ("title", "profile", "medians", "met"),
    [
        ("Ingress, deliveries/s", "local", {"hookgate": 200, "bullmq": 100}, True),
        ("Ingress, deliveries/s", "local", {"hookgate": 199, "bullmq": 100, "celery": 1}, False),
        ("Ingress, deliveries/s", "local", {"hookgate": 200, "celery": 1}, None),
        ("Ingress, p99 ms", "production", {"hookgate": 10, "bullmq": 25}, True),
        ("Ingress, p99 ms", "production", {"hookgate": 25, "bullmq": 10}, False),
        ("One hot key, events/s", "local", {"hookgate": 4, "0.1.0": 1}, True),
        ("One hot key, events/s", "replica", {"hookgate": 4, "0.1.0": 1}, False),
        ("Ingress process, MB", "local", {"hookgate": 101}, False),
    ],
)
def test_a_goal_is_judged_against_its_own_peer_and_profile(title, profile, medians, met):
    [row] = [row for row in ROWS if row.title == title]
    assert judge(row, profile, medians)["met"] is met


@pytest.mark.usefixtures("node_modules")
def test_a_tiny_run_prints_ratios_and_writes_its_files(tmp_path):
    released.installed()  # skips where git's history lacks it
    figures, chart = tmp_path / "figures.json", tmp_path / "chart.svg"
    names = "ingress", "end-to-end", "ten-handlers"
    command = [sys.executable, "-m", "tests.benchmarks", *names, "--quick"]
    done = subprocess.run(
        [*command, "--json", figures, "--chart", chart], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr

    found = json.loads(figures.read_text())["profiles"]["local"]
    assert all(row["met"] is not None for row in found["rows"])
    assert set(found["runs"]["end-to-end"]) == {"hookgate", "bullmq", "celery"}
    assert set(found["runs"]["ten-handlers"]) == {"hookgate", "0.1.0"}
    for [run] in found["runs"]["end-to-end"].values():
        assert min(run["ingress µs"], run["worker µs"], run["Redis µs"]) > 0
    trials = [found["trials"][title] for title in ("ingress again", "backlog", "live")]
    assert f"--tuning {','.join(max(rates, key=rates.get) for rates in trials)}`" in done.stdout
    assert "FastAPI + Celery" in ElementTree.parse(chart).getroot().itertext()
