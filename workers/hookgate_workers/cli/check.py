"""`hookgate check`."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

import click

from hookgate.config.loading import config_path, load_config
from hookgate.config.schema import some_of
from hookgate.config.sources import receiver_of, sender_of
from hookgate.errors import ConfigError, HookgateError
from hookgate.ingress.deadlines import too_slow_for
from hookgate.operating.words import counted
from hookgate.store.redis.connection import ask, one_connection
from hookgate.store.redis.contents import has_held_events
from hookgate.store.redis.durability import faster_disk
from hookgate.store.redis.restores import IGNORED_DUMP
from hookgate.store.redis.server import check_server, forbidden_in_scripts
from hookgate.store.registry.tenants import Tenants
from hookgate.store.store import Store
from hookgate.telemetry.logs import safe
from hookgate_workers import catch_up
from hookgate_workers.alerts.speaker import alert_url
from hookgate_workers.cli.misspellings import probably_meant
from hookgate_workers.execution.project import Project
from hookgate_workers.providers.catalog import SourceApi


@click.command()
@click.option("--restored", is_flag=True, help="Also fail if Redis has never held an event.")
def check(restored: bool) -> None:
    """Check the configuration, secrets, handlers and Redis. Exits 1 with each cause and fix."""
    checks = _Checks()
    click.echo(f"ok    {config_path().name}")
    steps: dict[str, Callable[[], str]] = {
        **{f"source {name}": partial(checks.source, name) for name in checks.config.sources},
        "handlers": checks.handlers,
        **({"alerts": checks.alerts} if checks.config.alerts.url_env else {}),
        "redis": partial(checks.redis, restored=restored),
    }
    if checks.uses_archive():
        steps["archive"] = checks.archive
    failed = False
    for name, step in steps.items():
        try:
            click.echo(f"ok    {name}: {step()}")
        except HookgateError as error:
            failed = True
            problem = safe(str(error).strip(), "\n")
            click.echo(f"{click.style('FAIL', fg='red')}  {name}: {problem}")
    sys.exit(failed)


class _Checks:
    def __init__(self) -> None:
        self.config = load_config()
        self._store = Store(self.config)
        self._served = self.config.source_names

    def source(self, name: str) -> str:
        receiver = receiver_of(self.config, name)
        sender, caveat = receiver.sender, receiver.caveat and f"; {receiver.caveat}"
        if self.config.source(name).api:
            SourceApi(self.config, name, self._store).client.close()
        catch_up.validate(self.config, name, self._store)
        self._require_matchable([("events", name, self.config.source(name).events or ())])
        if self.config.source(name).has_tenant_urls:
            Tenants(self.config, self._store.redis).require_key()
            name += "/TENANT"
        return f"POST /hooks/{name}, from {sender.name}{caveat}"

    def handlers(self) -> str:
        project = Project(self.config, self._store)
        self._served = project.sources
        for source, handler in project.unconfigured.items():
            known = some_of(self.config.source_names)
            raise ConfigError(f"{handler} handles {source!r}, but the sources are: {known}")
        self._require_matchable((h.name, h.source, h.patterns) for h in project.routes.handlers)
        names = dict.fromkeys(h.name for h in project.routes.handlers if h.patterns)
        return ", ".join(names) or "none, so every event will be unhandled"

    def _require_matchable(self, uses: Iterable[tuple[str, str, Iterable[str]]]) -> None:
        """Each use is its owner's name, a source and patterns."""
        problems = [
            f"{owner}: {pattern!r} matches no type that {source.sender} sends; "
            f"did you mean {', '.join(map(repr, meant))}?"
            for owner, name, patterns in uses
            if (source := self.config.sources.get(name))
            for pattern in patterns
            if (meant := probably_meant(source, pattern))
        ]
        if problems:
            raise ConfigError("\n      ".join(problems))

    def uses_archive(self) -> bool:
        return bool(self._store.binding.url)

    def archive(self) -> str:
        return f"holds {counted(self._store.archive().check(), 'event')}"

    def alerts(self) -> str:
        alert_url(self.config)
        return "the URL is set"

    def redis(self, *, restored: bool) -> str:
        with one_connection(self._store.redis) as connection:
            check_server(partial(ask, connection))
            forbidden = forbidden_in_scripts(partial(ask, connection))
        if needed := [command for command in forbidden if command != "INFO"]:
            raise ConfigError(
                f"this Redis does not let scripts call {' or '.join(needed)}, so no event can be "
                "stored. Allow that, or use another Redis"
            )
        proofs = self._store.intake.check()
        self._store.database.require_ours()
        self._store.binding.require_url()
        for source, jobs in self._store.stats.stranded(self._served).items():
            raise ConfigError(
                f"the removed source {source!r} still has {jobs} jobs. Put it back, or run "
                f"`hookgate worker --source {source}`, or discard its events"
            )
        senders = {name: sender_of(self.config, name) for name in self.config.sources}
        if slow := too_slow_for(senders, self._store.intake.slowest_confirmation()):
            raise ConfigError(
                "this Redis may take a second to sync its disk, which is too slow for "
                f"{', '.join(slow)}: the sender may give up first. {faster_disk(proofs)}"
            )
        unshared = "; its scripts cannot call INFO, so one source may fill it" if forbidden else ""
        return f"can store, with durability {proofs}{unshared}\n      {self._events(restored)}"

    def _events(self, restored: bool) -> str:
        if self._store.database.state() not in ("current", "empty"):
            return "its events are in an earlier release's format"
        counts: Counter[str] = Counter()
        for census in self._store.stats.census().values():
            counts.update(census.events)
        if counts.total():
            return "holds " + ", ".join(
                f"{count:,} {status}" for status, count in counts.items() if count
            )
        if has_held_events(self._store.redis):
            return "holds only the IDs of events that have left it"
        if restored:
            raise ConfigError(f"this database holds no events. {IGNORED_DUMP}")
        return "holds no events; if you restored some, they were not loaded: see docs/backups.md"
