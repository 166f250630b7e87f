"""Discord's webhook events and its interactions, which share a signature and little else."""

from dataclasses import replace
from functools import partial
from typing import Any

from hookgate.senders.bodies import lookup, place
from hookgate.senders.fields import Body, BodyHash, Field, Headers
from hookgate.senders.keys import Key
from hookgate.senders.messages import Reply, json_reply
from hookgate.senders.public_keys import ED25519
from hookgate.senders.schemes import Signature
from hookgate.senders.sender import HOUR, Sender

_NO_CONTENT = Reply(204, b"", (("content-type", "application/json"),))
_PONG = json_reply({"type": 1})
_THINKING = json_reply({"type": 5})
_NUMBER, _EVENT_TYPE, _ID = Body("type"), Body("event.type"), Body("id")
_NAME, _CUSTOM_ID = Body("data.name"), Body("data.custom_id")

# By number: our name for it, where its own name is, and the reply that defers the real answer.
_INTERACTIONS = {
    "2": ("command", _NAME, _THINKING),
    "3": ("component", _CUSTOM_ID, json_reply({"type": 6})),
    "4": ("autocomplete", _NAME, json_reply({"type": 8, "data": {"choices": []}})),
    "5": ("modal", _CUSTOM_ID, _THINKING),
}


def _interaction(data: Any) -> tuple[str, Body, Reply] | None:
    return _INTERACTIONS.get(_NUMBER.find({}, data) or "")


class _Type(Field):
    paths = _NUMBER.paths + _EVENT_TYPE.paths + _NAME.paths + _CUSTOM_ID.paths

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        if interaction := _interaction(data):
            kind, name, _ = interaction
            return ".".join(filter(None, (kind, name.find(headers, data))))
        return _EVENT_TYPE.find(headers, data)

    def put(self, headers: Headers, data: Any, value: str) -> None:
        wanted, _, own_name = value.partition(".")
        for number, (kind, name, _reply) in _INTERACTIONS.items():
            if kind == wanted:
                place(data, _NUMBER.path, int(number))
                name.put(headers, data, own_name)
                return
        place(data, _NUMBER.path, 1)
        _EVENT_TYPE.put(headers, data, value)


class _Id(BodyHash):
    paths = _NUMBER.paths + _ID.paths

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        return _ID.find(headers, data) if _interaction(data) else super().find(headers, data, body)

    def put(self, headers: Headers, data: Any, value: str) -> None:
        (_ID if _interaction(data) else self.nonce).put(headers, data, value)


def _answer_ping(kind: str | None, data: Any, key: Key) -> Reply | None:
    number = _NUMBER.find({}, data)
    if number == "0" and kind != "interactions":
        return _NO_CONTENT
    # 1 is an interaction's ping, but also every webhook event, which has `event`.
    if number == "1" and kind != "events" and lookup(data, ("event",)) is None:
        return _PONG
    return None


def _reply(kind: str | None, data: Any) -> Reply:
    if kind != "events" and (interaction := _interaction(data)):
        return interaction[2]
    return _THINKING if kind == "interactions" else _NO_CONTENT


def of_kind(kind: str) -> Sender:
    return replace(DISCORD, handshake=partial(_answer_ping, kind), reply=partial(_reply, kind))


DISCORD = Sender(
    "discord",
    Signature(
        "X-Signature-Ed25519",
        signed="{timestamp}{body}",
        timestamp="X-Signature-Timestamp",
        algorithm=ED25519,
    ),
    _Id("event.data.id"),
    _Type(),
    time_limit=3,
    retry_window=HOUR,
    handshake=partial(_answer_ping, None),
    reply=partial(_reply, None),
    reads=("type", "event.type"),
    sample={"version": 1, "application_id": "1000000000000000001"},
)
