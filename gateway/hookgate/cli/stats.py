"""`hookgate stats`, `rejections`, `pause` and `resume`."""

import shlex

import click
import msgspec

from hookgate.cli.filters import open_store
from hookgate.cli.output import as_json, say, say_heading, say_json, say_table
from hookgate.operating import words
from hookgate.operating.access import shell_user
from hookgate.operating.actions import set_paused
from hookgate.operating.finding import require_source
from hookgate.operating.health import Health, examine
from hookgate.operating.problems import problems_of
from hookgate.operating.rejections import advice_for

_COUNTERS = ("accepted", "duplicate", "filtered", "rejected", "done", "failed", "dead")
_LISTED_WHEN_IDLE = 20  # sources

_tenant = click.option("--tenant", metavar="NAME", help="Only this tenant's.")


@click.command()
@as_json
def stats(as_json: bool) -> None:
    """Show backlogs, traffic, workers, Redis, and what needs attention."""
    config, store = open_store()
    health, last_day = examine(config, store), store.stats.recent("day")
    problems = problems_of(config, store, health)
    if as_json:
        report = msgspec.to_builtins(health, enc_hook=dict) | {"problems": problems}
        for source in report["sources"]:
            source["last_hour"] = dict.fromkeys(_COUNTERS, 0) | source["last_hour"]
            source["last_day"] = dict.fromkeys(_COUNTERS, 0) | last_day[source["name"]]
        return say_json(report)
    if len(everything := health.sources) > _LISTED_WHEN_IDLE:
        health = msgspec.structs.replace(health, sources=[s for s in everything if not s.is_idle])
        say(f"Not listed: {words.counted(len(everything) - len(health.sources), 'idle source')}.")
    _say_sources(health)
    periods = {"hour": {s.name: s.last_hour for s in health.sources}, "day": last_day}
    for period, counts in periods.items():
        say()
        rows = [(s.name, *(counts[s.name][name] for name in _COUNTERS), "") for s in health.sources]
        say_table((f"LAST {period.upper():4}", *map(str.upper, _COUNTERS), ""), rows)
    _say_tenants(health)
    slots = words.counted(sum(worker.concurrency for worker in health.workers), "slot")
    memory = f"{words.size(health.memory.used)} of {words.size(health.memory.limit)}"
    say()
    say(f"Workers: {len(health.workers)}, with {slots}")
    say(f"Redis: {memory}; durability {health.durability}")
    for source in health.sources:
        if last := source.catch_up:
            say(f"Catch-up for {source.name}, {words.ago(last.checked_at)}: {last.message}")
    if problems:
        say_heading("Needs attention")
    for problem in problems:
        say(f"  {problem.text} {problem.detail}".rstrip(), fg="yellow")
    return None


@click.command()
@click.option("--source", metavar="NAME", help="Only this source's.")
@_tenant
@as_json
def rejections(source: str | None, tenant: str | None, as_json: bool) -> None:
    """List a sample of the requests lately turned away, with likely fixes."""
    config, store = open_store()
    if source:
        require_source(config, store, source)
    samples = [sample for sample in store.stats.rejections() if source in (None, sample.source)]
    samples = [sample for sample in samples if tenant in (None, sample.tenant)]
    if as_json:
        for sample in samples:
            fix = advice_for(config, sample.source, sample.reason)
            say_json(msgspec.structs.asdict(sample) | {"fix": fix})
        return
    rows = [
        (
            words.stamp(s.at),
            f"{s.source}/{s.tenant}".rstrip("/") or s.url or "-",
            s.reason,
            s.message,
        )
        for s in samples
    ]
    say_table(("TIME (UTC)", "SOURCE", "REASON", "REPLY"), rows)
    for name, reason in dict.fromkeys((sample.source, sample.reason) for sample in samples):
        say_heading(f"{name} {reason}".strip())
        say(advice_for(config, name, reason))
    if not samples:
        say("No rejections.", aside=True)


@click.command()
@click.argument("source")
@_tenant
def pause(source: str, tenant: str | None) -> None:
    """Hold a source's events. They are still accepted and stored."""
    whose = source if tenant is None else f"{tenant} of {source}"
    state = f"Paused {whose}" if _set_paused(source, True, tenant) else f"{whose} is already paused"
    option = f" --tenant {shlex.quote(tenant)}" if tenant else ""
    say(f"{state}: its events are stored, and wait for `hookgate resume {source}{option}`.")


@click.command()
@click.argument("source")
@_tenant
def resume(source: str, tenant: str | None) -> None:
    """Let a paused source's events run."""
    whose = source if tenant is None else f"{tenant} of {source}"
    say(f"Resumed {whose}." if _set_paused(source, False, tenant) else f"{whose} was not paused.")


def _set_paused(source: str, paused: bool, tenant: str | None) -> bool:
    return set_paused(*open_store(), shell_user(), source, tenant, paused)


def _say_tenants(health: Health) -> None:
    rows = []
    for source in health.sources:
        if found := source.tenants:
            facts = {
                "busiest": {t: f"{n:,} in the last hour" for t, n in found.busiest.items()},
                "delayed": {t: f"waited {words.duration(s)}" for t, s in found.delayed.items()},
                "failing": {t: f"{f.events:,} of {f.error}" for t, f in found.failing.items()},
                "paused": dict.fromkeys(found.paused, ""),
            }
            rows += [(source.name, t, how, text) for how in facts for t, text in facts[how].items()]
    if rows:
        say()
    say_table(("SOURCE", "TENANT", "", ""), rows)


def _say_sources(health: Health) -> None:
    rows = [
        (
            source.name,
            *source.events.values(),
            words.duration(source.backlog_age) if source.backlog_age else "-",
            "paused" if source.paused else "removed" if source.removed else "",
        )
        for source in health.sources
    ]
    statuses = [status.upper() for source in health.sources[:1] for status in source.events]
    say_table(("STORED   ", *statuses, "LONGEST WAIT", ""), rows)
