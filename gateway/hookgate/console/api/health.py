"""How the installation is doing, and pausing its sources."""

import msgspec

from hookgate.console.api.routing import Given, Text, call
from hookgate.console.context import actor, console
from hookgate.operating.actions import set_paused
from hookgate.operating.health import Health, examine
from hookgate.operating.problems import Problem, problems_of
from hookgate.operating.words import fix_for
from hookgate.store.figures.stats import Cause, Rejection


class Report(msgspec.Struct):
    """All is well if there are no problems."""

    problems: list[Problem]
    health: Health


class DeadLetters(msgspec.Struct):
    causes: list[Cause]


class Rejections(msgspec.Struct):
    """`fixes` has the likely fix for each reason."""

    rejections: list[Rejection]
    fixes: dict[str, str]


class OfSource(Given, kw_only=True):
    source: Text = ""


class OfTenant(OfSource, kw_only=True):
    tenant: Text = ""


class Whose(Given, kw_only=True):
    """With a tenant, only its events."""

    tenant: Text = ""


class Switched(msgspec.Struct):
    paused: bool
    changed: bool


@call("GET", "/health")
def get_health() -> Report:
    """Show what needs attention, and the backlogs, traffic, workers and Redis behind that."""
    config, store = console().config, console().store
    health = examine(config, store)
    return Report(problems_of(config, store, health), health)


@call("GET", "/dead-letters")
def list_dead_letters(query: OfSource) -> DeadLetters:
    """Group the dead letters by handler and error. A group's `digest` is the filter `cause`."""
    return DeadLetters(
        [c for c in console().store.stats.causes() if query.source in ("", c.source)]
    )


@call("GET", "/rejections")
def list_rejections(query: OfTenant) -> Rejections:
    """List a sample of the requests lately turned away."""
    found = [
        sample
        for sample in console().store.stats.rejections()
        if query.source in ("", sample.source) and query.tenant in ("", sample.tenant)
    ]
    return Rejections(found, {sample.reason: fix_for(sample.reason) for sample in found})


@call("POST", "/sources/<source>/pause")
def pause_source(source: str, body: Whose) -> Switched:
    """Hold a source's events. They are still accepted and stored."""
    return _switch(source, body.tenant, True)


@call("POST", "/sources/<source>/resume")
def resume_source(source: str, body: Whose) -> Switched:
    """Let a paused source's events run."""
    return _switch(source, body.tenant, False)


def _switch(source: str, tenant: str, paused: bool) -> Switched:
    config, store = console().config, console().store
    return Switched(paused, set_paused(config, store, actor(), source, tenant or None, paused))
