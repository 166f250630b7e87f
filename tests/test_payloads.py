"""A handler's second parameter is the body, validated by its annotation."""

import functools
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import TypedDict

import msgspec
import pydantic
import pydantic_settings
import pytest

from hookgate import Router
from hookgate.errors import ConfigError
from hookgate.testing import deliver


class Line(TypedDict):
    price: Decimal


class AsTypedDict(TypedDict):
    id: int
    at: datetime
    lines: list[Line]


@dataclass
class AsDataclass:
    id: int
    at: datetime
    lines: list[Line]


class AsStruct(msgspec.Struct):
    id: int
    at: datetime
    lines: list[Line]


class ModelLine(pydantic.BaseModel):
    price: Decimal


class AsModel(pydantic.BaseModel):
    id: int
    at: datetime
    lines: list[ModelLine]


@dataclass
class Mixed:
    id: int
    at: datetime
    lines: list[ModelLine]


class Database:
    pass


class Settings(pydantic_settings.BaseSettings):
    name: str = "mine"


KINDS = [AsTypedDict, AsDataclass, AsStruct, AsModel, Mixed]
ORDER = {
    "id": 2**60,
    "at": "2027-01-04T10:00:00Z",
    "lines": [{"price": "1.10", "sku": "a"}],
    "x": 1,
}
AT = datetime(2027, 1, 4, 10, tzinfo=UTC)


def given(annotation, data=ORDER, register="on", **options):
    """The result of a delivery to a handler with this annotation, and what the handler got."""
    router, got = Router(), []

    def handle(event, value):
        got.append(value)

    handle.__annotations__ = {} if annotation is None else {"value": annotation}
    getattr(router, register)("shop", name="it")(handle)
    result = deliver(router, "shop", "order", data, **options)
    return result.outcomes["it"], got


def field(value, name):
    return value[name] if isinstance(value, dict) else getattr(value, name)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_model_is_filled_in(kind):
    _, [order] = given(kind)
    assert (field(order, "id"), field(order, "at")) == (2**60, AT)
    assert field(field(order, "lines")[0], "price") == Decimal("1.10")


@pytest.mark.parametrize("kind", KINDS)
def test_an_invalid_body_is_dead_at_once_and_names_the_field_but_not_its_value(kind):
    outcome, got = given(kind, ORDER | {"lines": [{"price": "private"}]})
    assert (outcome.status, outcome.word, got) == ("dead", "rejected", [])
    assert kind.__name__ in outcome.error and "lines" in outcome.error and "price" in outcome.error
    assert "private" not in outcome.traceback


@pytest.mark.parametrize("kind", KINDS)
def test_current_is_validated_too_and_may_be_gone(kind):
    assert field(given(kind | None, {}, "latest", current=ORDER)[1][0], "at") == AT
    assert given(kind, {}, "latest", current=None)[1] == [None]
    outcome, _ = given(kind, {}, "latest", current={"id": 1})
    assert outcome.status == "dead" and "the current state" in outcome.error


@dataclass
class Price:
    amount: Decimal
    count: int


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (b'{"amount": 1.5, "count": "2", "other": [{}]}', "application/json"),
        (b'\xef\xbb\xbf{"amount": "1.5", "count": 2.0}', "application/json"),
        (b'{"amount": 1.5, "count": 2, "name": "\\ud800"}', "application/json"),
        (b"amount=1.5&count=2", "application/x-www-form-urlencoded"),
    ],
)
def test_a_model_is_the_same_however_its_body_is_written(body, kind):
    assert given(Price, body, headers={"content-type": kind})[1] == [Price(Decimal("1.5"), 2)]


def test_a_typed_dict_keeps_the_fields_that_it_does_not_declare():
    _, [order] = given(AsTypedDict)
    assert (order["x"], order["lines"][0]["sku"]) == (1, "a")


def test_plain_data_forms_and_what_is_neither():
    assert given(None)[1] == given(dict)[1] == [ORDER]
    assert given(list[int], [1, 2])[1] == [[1, 2]]
    assert given(bytes, b"\xff")[1] == [b"\xff"]
    assert given("ModelLine", {"price": 2})[1] == [ModelLine(price=2)]
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert given(Line, b"price=1.5", headers=form)[1] == [{"price": Decimal("1.5")}]
    outcome, _ = given(AsStruct, b"<xml/>")
    assert outcome.status == "dead" and "not JSON" in outcome.error


@pytest.mark.parametrize("annotation", [Database, "NotDefined", AsStruct | AsDataclass])
def test_an_annotation_that_cannot_work_is_refused_at_start(annotation):
    with pytest.raises(ConfigError, match="it: its second parameter must be"):
        given(annotation)


class Unresolved(TypedDict):
    at: OnlyForTheTypeChecker  # noqa: F821


@pytest.mark.parametrize("annotation", [Database, "NotDefined", Unresolved, dict[str, int], None])
def test_any_other_annotation_of_current_is_only_a_hint(annotation):
    assert given(annotation, {}, "latest", current=ORDER)[1] == [ORDER]


def test_annotations_may_name_what_only_the_type_checker_imports():
    router, got = Router(), []

    @router.on("shop")
    def plain(event: NotImported) -> NorThis:  # noqa: F821
        got.append(event.type)

    @router.on("shop")
    def typed(event: NotImported, order: Later | None):  # noqa: F821
        got.append(order.id)

    @router.latest("shop", key=lambda event: 1, fetch=lambda event: "fetched")
    def latest(event, current: NotImported):  # noqa: F821
        got.append(current)

    @dataclass
    class Later:
        id: int

    assert deliver(router, "shop", "order", ORDER).status == "done"
    assert got == ["order", 2**60, "fetched"]


def passing(*more):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*arguments, **options):
            return function(*arguments, *more, **options)

        return wrapper

    return decorate


def test_a_second_parameter_that_something_else_fills_in_is_left_alone():
    router, got, database = Router(), {}, Database()

    @router.on("shop")
    def by_default(event, line: Line = "default"):
        got["default"] = line

    @router.on("shop")
    @passing(database)
    def by_decorator(event, db: Database):
        got["class"] = db

    @router.on("shop")
    @passing("given")
    def unannotated(event, db):
        got["bare"] = db

    @router.on("shop")
    @passing("given")
    def with_settings(event, settings: Settings):
        got["settings"] = settings

    @router.latest("shop", key=lambda event: 1, fetch=lambda event: "fetched")
    def own_fetch(event, current: AsModel):
        got["fetch"] = current

    @router.on("shop")
    @passing()
    async def passed_through(event, order: AsModel):
        got["typed"] = order.at

    assert deliver(router, "shop", "order", ORDER).status == "done"
    expected = {"default": "default", "class": database, "bare": "given", "settings": "given"}
    assert got == expected | {"fetch": "fetched", "typed": AT}


def test_a_worker_validates_without_pydantic(project):
    project.handlers("""
        import sys
        from dataclasses import dataclass

        @router.on("shop")
        async def ship(event: Event, order: Order):
            ran(event, total=order.total, pydantic="pydantic" in sys.modules)

        @dataclass
        class Order:
            total: int
    """)
    project.put("shop", "order", "good", data={"total": 3})
    project.put("shop", "order", "bad", data={})
    project.drain()
    assert [(run["total"], run["pydantic"]) for run in project.runs()] == [(3, False)]
    assert project.history("shop", "bad") == ["rejected"]
    assert "`total`" in project.run("events", "show", "shop", "bad").stdout
