"""How the installation is doing, pausing its sources, and their catch-up."""

from typing import Annotated

import msgspec

from hookgate.console.api.routing import Given, Text, Time, call
from hookgate.console.context import actor, console
from hookgate.operating.actions import set_paused
from hookgate.operating.catching_up import CatchUpState, catch_up_state, request_catch_up
from hookgate.operating.finding import require_source
from hookgate.operating.health import Health, examine
from hookgate.operating.problems import Problem, problems_of
from hookgate.operating.rejections import Rejections, rejections_of
from hookgate.operating.running import Handlers, Order, ReleaseState, handler_figures, releases
from hookgate.operating.words import parse_moment
from hookgate.store.figures.recent import Period
from hookgate.store.figures.stats import Cause


class Report(msgspec.Struct):
    """All is well if there are no problems."""

    problems: list[Problem]
    health: Health


class DeadLetters(msgspec.Struct):
    causes: list[Cause]


class Releases(msgspec.Struct):
    releases: list[ReleaseState]


class OfSource(Given, kw_only=True):
    source: Text = ""


class HandlerSearch(OfSource, kw_only=True):
    period: Period = "hour"
    q: Annotated[Text, msgspec.Meta(description="Part of a source's or a handler's name.")] = ""
    order: Order = "attempts"


class Whose(Given, kw_only=True):
    """With a tenant, only its events."""

    tenant: Text = ""


class CatchUpOptions(Given, kw_only=True):
    """With no `since` it goes on from the last run. Tenants that have their own URLs are named."""

    tenant: Text = ""
    since: Time = ""


class Switched(msgspec.Struct):
    paused: bool
    changed: bool


@call("GET", "/health")
def get_health(query: OfSource) -> Report:
    """Show what needs attention, and the backlogs, traffic, workers and Redis behind that."""
    config, store = console().config, console().store
    health = examine(config, store, *filter(None, [_known(query.source)]))
    return Report(problems_of(config, store, health), health)


@call("GET", "/dead-letters")
def list_dead_letters(query: OfSource) -> DeadLetters:
    """Group the dead letters by handler and error. A group's `digest` is the filter `cause`."""
    wanted = _known(query.source)
    return DeadLetters([c for c in console().store.stats.causes() if wanted in ("", c.source)])


@call("GET", "/rejections")
def list_rejections(query: OfSource) -> Rejections:
    """Count the requests lately turned away, with likely fixes and a sample."""
    return rejections_of(console().config, console().store, _known(query.source))


@call("GET", "/handlers")
def list_handlers(query: HandlerSearch) -> Handlers:
    """Show each handler's rate, failures and duration."""
    store, source = console().store, _known(query.source)
    return handler_figures(store, query.period, source=source, text=query.q, order=query.order)


@call("GET", "/releases")
def list_releases() -> Releases:
    """List the releases that are running, newest first, with their workers."""
    return Releases(releases(console().store))


@call("POST", "/sources/<source>/pause")
def pause_source(source: str, body: Whose) -> Switched:
    """Hold a source's events. They are still accepted and stored."""
    return _switch(source, body.tenant, True)


@call("POST", "/sources/<source>/resume")
def resume_source(source: str, body: Whose) -> Switched:
    """Let a paused source's events run."""
    return _switch(source, body.tenant, False)


@call("GET", "/sources/<source>/catch-up")
def get_catch_up(source: str, query: Whose) -> CatchUpState:
    """Show how a source's last catch-up went, and whether another is asked for."""
    return catch_up_state(console().config, console().store, source, query.tenant)


@call("POST", "/sources/<source>/catch-up", status=202)
def start_catch_up(source: str, body: CatchUpOptions) -> CatchUpState:
    """Have a worker recover the deliveries that never arrived, through the sender's API."""
    config, store = console().config, console().store
    since = parse_moment(body.since) if body.since else None
    request_catch_up(config, store, actor(), source, body.tenant, since)
    return catch_up_state(config, store, source, body.tenant)


def _known(source: str) -> str:
    if source:
        require_source(console().config, console().store, source)
    return source


def _switch(source: str, tenant: str, paused: bool) -> Switched:
    config, store = console().config, console().store
    return Switched(paused, set_paused(config, store, actor(), source, tenant or None, paused))
