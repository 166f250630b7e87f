"""How the installation is doing, and pausing its sources."""

from typing import Annotated

import msgspec

from hookgate.console.api.routing import Given, Text, call
from hookgate.console.context import actor, console
from hookgate.operating.actions import set_paused
from hookgate.operating.finding import require_source
from hookgate.operating.health import Health, examine
from hookgate.operating.problems import Problem, problems_of
from hookgate.operating.rejections import Rejections, rejections_of
from hookgate.operating.running import Handlers, Order, ReleaseState, handler_figures, releases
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


def _known(source: str) -> str:
    if source:
        require_source(console().config, console().store, source)
    return source


def _switch(source: str, tenant: str, paused: bool) -> Switched:
    config, store = console().config, console().store
    return Switched(paused, set_paused(config, store, actor(), source, tenant or None, paused))
