"""`hookgate catch-up`."""

import json
import math
from datetime import datetime
from functools import partial

import click
import msgspec

from hookgate.cli.options import Moment
from hookgate.config.loading import load_config
from hookgate.errors import HookgateError
from hookgate.operating.access import shell_user
from hookgate.operating.auditing import audited
from hookgate.senders.names import checked_tenant
from hookgate.store.registry.note_names import catch_up_name
from hookgate.store.registry.schedule import Schedule
from hookgate.store.store import Store
from hookgate.telemetry.logs import printable
from hookgate.telemetry.redaction import redact
from hookgate_workers.catch_up import Report, catch_up, validate


@click.command("catch-up")
@click.argument("source")
@click.option("--tenant", metavar="NAME", help="Only this tenant's.  [default: each with a token]")
@click.option("--since", type=Moment(), help="Look back this far: 2h, 3d or an ISO time.")
@click.option("--dry-run", is_flag=True, help="List what is missing, and change nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
def catch_up_command(
    source: str, tenant: str | None, since: datetime | None, dry_run: bool, as_json: bool
) -> None:
    """Recover the deliveries that never arrived, through the sender's API."""
    config = load_config()
    store = Store(config)

    def run(tenant: str) -> Report:
        work = partial(catch_up, config, source, store, tenant=tenant, since=since, dry_run=dry_run)
        if dry_run:
            return work()
        facts = {"source": source, "tenant": tenant, "since": since}
        with audited(store, shell_user(), "catch-up", **facts) as entry:
            report = work()
            entry.change.count = report.requested + report.recovered
        return report

    if tenant is not None or not config.source(source).has_tenant_urls:
        all_well = _say(run(tenant="" if tenant is None else checked_tenant(tenant)), as_json)
    else:
        validate(config, source, store)
        if not (tenants := Schedule(store.redis, source).due(math.inf)):
            raise HookgateError(f"no tenant of {source} has an API token")
        all_well = True
        for each in tenants:
            try:
                report = run(tenant=each)
            except HookgateError as error:
                report = Report(source=source, tenant=each, problems=[str(error)])
            all_well &= _say(report, as_json)
    if not all_well:
        raise SystemExit(1)


def _say(report: Report, as_json: bool) -> bool:
    report.problems = [redact(problem, report.tenant) for problem in report.problems]
    if as_json:
        click.echo(json.dumps({"ok": report.ok, **msgspec.to_builtins(report)}))
    else:
        name = catch_up_name(report.source, report.tenant)
        for event_id in report.missing if report.dry_run else []:
            click.echo(printable(event_id))
        click.echo(f"{name}: {report.summary}{' (dry run)' if report.dry_run else ''}")
        for problem in report.problems:
            click.echo(f"Error: {printable(problem)}", err=True)
    return report.ok and report.finished
