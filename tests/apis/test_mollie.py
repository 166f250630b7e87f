import pytest

from hookgate.errors import AttemptFailed, Reject, RetryLater
from tests.harness import request
from tests.mocks.fixtures import LATE, event_of
from tests.mocks.mollie import ROUTES, error
from tests.mocks.server import Reply

FORM = {"content-type": "application/x-www-form-urlencoded"}


def ping(id, age=0):
    return event_of("ping", f"id={id}".encode(), age=age, headers=FORM)


def newer(id, **entity):
    body = {"resource": "event", "id": "event_1", "entityId": id}
    return event_of("any", body | ({"_embedded": {"entity": entity}} if entity else {}))


def test_a_ping_and_a_newer_event_are_about_one_payment(connect, mollie):
    api, payment = connect(mollie), mollie.put("tr_1")
    assert api.entity(ping("tr_1")) == api.entity(newer("tr_1")) != api.entity(ping("tr_2"))
    assert api.fetch(ping("tr_1")).current == payment
    assert mollie.calls[0].query == {"embed": "refunds,chargebacks"}


def test_each_kind_has_its_route(connect, mollie):
    api = connect(mollie)
    for prefix in ("tr", "re", "chb", "cpt", "pl", "invoice", "payout", "batrf"):
        entity = mollie.put(f"{prefix}_1")
        assert api.fetch(newer(entity["id"], paymentId="tr_1")).current == entity
    assert [call.route for call in mollie.calls] == ROUTES


@pytest.mark.parametrize(
    "event",
    [
        *map(ping, ("", "tr_", "xx_1", "tr_1/../../customers", "tr_1%3Fa", "tr_1&id=tr_2")),
        ping("tr_" + "1" * 200),
        newer("re_1"),
        newer("re_1", paymentId="../x"),
    ],
)
def test_only_a_plain_known_id_reaches_a_path(connect, mollie, event):
    with pytest.raises(Reject, match="names nothing to fetch"):
        connect(mollie).entity(event)


def test_an_unknown_id_is_a_dead_letter_and_never_a_deletion(connect, mollie):
    api = connect(mollie)
    with pytest.raises(RetryLater):
        api.fetch(ping("tr_1"))
    with pytest.raises(Reject, match="made up, or the key"):
        api.fetch(ping("tr_1", LATE))
    mollie.scripted = [Reply(404, b"a proxy's"), Reply(410, b"a proxy's"), error(410, "Deleted")]
    for _ in range(2):
        with pytest.raises(AttemptFailed):
            api.fetch(ping("tr_1", LATE))
    assert api.fetch(ping("tr_1")).current is None


def test_each_classic_ping_runs_the_handler_with_the_payment(project, mollie):
    api = f'api = {{ token_env = "MOLLIE_TOKEN", base_url = "{mollie.url}" }}'
    project.configure(sources=f'[sources.mollie]\nsender = "mollie"\n{api}')
    project.handlers('router.latest("mollie", name="note")(lambda e, current: ran(e, **current))')
    project.run("check")
    project.serve()
    project.worker()
    for status in ("open", "paid"):
        mollie.put("tr_1", status)
        assert request(project.port, "POST", "/hooks/mollie", b"id=tr_1", FORM).status == 200
        project.wait_runs(1, status=status)
