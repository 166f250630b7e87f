import json
import re
import subprocess
import time

from prometheus_client.parser import text_string_to_metric_families

from tests.console.scenes import make
from tests.harness import ROOT, free_port, program, request, wait_for

SHIPPED = ROOT / "deploy" / "prometheus"


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name.removeprefix("hookgate_"), *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }


def promtool(*arguments, input=None):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_figures_add_up_over_processes_and_senders_choose_no_label(client, project):
    project.handlers("""
        @router.on("shop")
        def book(event):
            if event.id == "0":
                raise Reject("no")
    """)
    series, ports = set(scrape(client)), (free_port(), free_port())
    for port in ports:
        project.serve(port=port)
        for n in range(3):
            project.post("shop", f"type{n}", id=str(n), port=port)
        request(port, "POST", "/hooks/shop", b"{}")
        request(port, "POST", f"/hooks/{port}", b"{}")
    project.worker("--concurrency", 3)
    expected = {
        ("deliveries_total", "accepted", "shop"): 3,
        ("deliveries_total", "duplicate", "shop"): 3,
        ("deliveries_total", "rejected", "shop"): 2,
        ("rejections_total", "missing_header", "shop"): 2,
        ("rejections_total", "", "unknown_source"): 2,
        ("ack_seconds_count", "shop"): 6,
        ("ack_seconds_bucket", "300.0", "shop"): 6,
        ("handler_seconds_count", "shop"): 3,
        ("endings_total", "done", "shop"): 2,
        ("events", "dead", "shop"): 1,
        ("backlog_age_seconds", "shop"): 0,
        ("source_workers", "shop"): 1,
        ("worker_slots",): 3,
        ("can_store",): 1,
    }
    wait_for(lambda: expected.items() <= scrape(client).items())
    assert set(scrape(client)) == series


def test_the_backlogs_age_is_time_spent_waiting_not_the_events_age(client, project):
    make(project, "dead", "old")
    job = project.event("shop", "old").job
    make(project, "running", "slow")
    assert scrape(client)["backlog_age_seconds", "shop"] == 0
    replayed = time.time()
    project.store.changes.replay([job])
    assert 0 < scrape(client)["backlog_age_seconds", "shop"] < time.time() - replayed


def test_promtool_accepts_the_metrics_and_the_rules_name_only_real_ones(client):
    text = client.get("/metrics").text
    promtool("check", "metrics", input=text)
    promtool("check", "config", "--syntax-only", SHIPPED / "prometheus.yml")
    promtool("check", "rules", SHIPPED / "alerts.yml")
    for name in re.findall(r"hookgate_\w+", (SHIPPED / "alerts.yml").read_text()):
        assert re.search(rf"^(# TYPE )?{name}\b", text, re.MULTILINE), name
    manual = (ROOT / "docs" / "operating.md").read_text()
    assert [name for name in re.findall(r"# TYPE (\w+)", text) if f"`{name}`" not in manual] == []


def test_each_rule_fires_for_its_fault_and_none_fires_without_one(tmp_path):
    shop = '{source="shop"}'
    fast, slow = (f'ack_seconds_bucket{{source="shop",le="{le}"}}' for le in ("0.5", "5.0"))
    healthy = {
        "redis_up": "1+0",
        "can_store": "1+0",
        "redis_memory_used_bytes": "80+0",
        "redis_memory_limit_bytes": "100+0",
        "workers": "1+0",
        f"backlog_age_seconds{shop}": "200+0",
        f"paused{shop}": "0+0",
        'events{source="shop",status="dead"}': "0+0",
        'rejections_total{source="shop",reason="bad_signature"}': "50+0",
        fast: "0+10",
        slow: "0+10",
        'ack_seconds_bucket{source="shop",le="+Inf"}': "0+10",
        f"catch_up_ok{shop}": "1+0",
    }
    faults = [
        (None, {}),
        ("Unobserved", {"redis_up": "_"}),
        ("CannotStore", {"redis_up": "0+0", "can_store": "_"}),
        ("CannotStore", {"can_store": "0+0"}),
        ("RedisNearlyFull", {"redis_memory_used_bytes": "95+0"}),
        ("NoWorkers", {"workers": "0+0"}),
        ("BacklogAgeing", {f"backlog_age_seconds{shop}": "0+60"}),
        ("LeftPaused", {f"backlog_age_seconds{shop}": "0+60", f"paused{shop}": "1+0"}),
        ("NeedsAttention", {'problems{kind="failing"}': "1+0"}),
        ("NeedsAttention", {'problems{kind="archive"}': "1+0"}),
        ("DeadLetters", {'events{source="shop",status="dead"}': "1+0"}),
        ("Rejections", {'rejections_total{source="shop",reason="bad_signature"}': "0+1"}),
        ("SlowAcknowledgements", {fast: "0+5"}),
        ("CatchUpFailing", {f"catch_up_ok{shop}": "0+0"}),
    ]
    tests = []
    for alert, changes in faults:
        series = [
            {"series": f"hookgate_{s}", "values": f"{v}x70"} for s, v in (healthy | changes).items()
        ]
        firing = [{"labels": f'{{alertname="Hookgate{alert}"}}', "value": 1}] if alert else []
        check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "65m"}
        tests.append(
            {
                "interval": "1m",
                "input_series": series,
                "promql_expr_test": [check | {"exp_samples": firing}],
            }
        )
    plan = {"rule_files": [str(SHIPPED / "alerts.yml")], "tests": tests}
    (tmp_path / "plan.yml").write_text(json.dumps(plan))
    promtool("test", "rules", tmp_path / "plan.yml")
    rules = re.findall(r"alert: Hookgate(\w+)", (SHIPPED / "alerts.yml").read_text())
    assert set(rules) == {alert for alert, _ in faults if alert}
    runbook = (ROOT / "docs" / "runbook.md").read_text()
    assert [rule for rule in rules if f"Hookgate{rule}" not in runbook] == []
