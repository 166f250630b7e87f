"""The filters that choose events, named as on the command line."""

from typing import Annotated

import msgspec

from hookgate.console.api.routing import Given, Text, Time
from hookgate.console.context import actor, console
from hookgate.operating.viewing import query_for
from hookgate.operating.words import parse_span
from hookgate.store.history.interface import Query
from hookgate.store.records import Status

_SOME = msgspec.Meta(min_length=1, max_length=100)


class ArrivalFilters(Given, kw_only=True):
    """Those that hold for an event from when it arrives."""

    source: Text = ""
    tenant: Text = ""
    type: Annotated[list[Text], _SOME, msgspec.Meta(description="Such as `invoice.*`.")] = []
    id: Annotated[Text, msgspec.Meta(description="The sender's delivery ID.")] = ""
    ref: Annotated[Text, msgspec.Meta(description="A reference, such as a customer's ID.")] = ""
    contains: Annotated[Text, msgspec.Meta(description="Text in the body.")] = ""
    since: Time = ""


class Filters(ArrivalFilters, kw_only=True):
    """An event must fit every one that is given."""

    until: Time = ""
    status: Annotated[list[Status], _SOME] = []
    key: Annotated[Text, msgspec.Meta(description="The key that a handler ran under.")] = ""
    cause: Annotated[Text, msgspec.Meta(description="The digest of a group of dead letters.")] = ""


def query_of(filters: ArrivalFilters) -> Query:
    more = filters if isinstance(filters, Filters) else Filters()
    since, until = parse_span(filters.since, more.until)
    query = Query(
        source=filters.source,
        tenant=filters.tenant,
        types=tuple(filters.type),
        statuses=tuple(more.status),
        id=filters.id,
        key=more.key,
        ref=filters.ref,
        contains=filters.contains,
        cause=more.cause,
        since=since,
        until=until,
    )
    return query_for(console().config, console().store, actor(), query)
