"""From what a `reply` handler returns to what its sender gets."""

import re
from typing import Any

import msgspec

from hookgate.errors import Reject
from hookgate.senders.messages import Reply, text_reply

MAX_REPLY = 256 * 1024  # Twilio takes 64 KB, and Slack's largest view is smaller than this

_JSON = (("content-type", "application/json"),)
_XML = (("content-type", "text/xml; charset=utf-8"),)
_HEADER = re.compile(r"[\w-]+:[\t -~]*", re.ASCII)
_FRAMING = ("content-length", "transfer-encoding", "connection")


def reply_from(result: object) -> Reply | None:
    """Raises Reject if it cannot be one: a retry would repeat the handler's work, in vain."""
    if result is None:
        return None
    try:
        reply = _reply(result)
    except (TypeError, ValueError, RecursionError) as error:
        raise Reject(f"the handler's reply cannot be sent: {error}") from None
    if len(reply.body) > MAX_REPLY:
        raise Reject(f"the handler's reply is over the limit of {MAX_REPLY} bytes")
    return reply


def _reply(result: Any) -> Reply:
    if isinstance(result, Reply):
        if not 200 <= result.status < 300:
            raise ValueError("the event is stored, so its status must be from 200 to 299")
        for name, value in result.headers:
            if not _HEADER.fullmatch(f"{name}:{value}") or name.lower() in _FRAMING:
                raise ValueError(f"it cannot have that header {name!r}")
        body = result.body.encode() if isinstance(result.body, str) else bytes(result.body)
        return Reply(result.status, body, tuple((n.lower(), str(v)) for n, v in result.headers))
    if hasattr(result, "to_xml"):  # Twilio's TwiML classes
        result = result.to_xml()
    if isinstance(result, str):
        is_xml = result.lstrip().startswith(("<?xml", "<Response"))
        return Reply(200, result.lstrip().encode(), _XML) if is_xml else text_reply(result)
    if isinstance(result, bytes):
        raise TypeError("for bytes, return a hookgate.senders.Reply that gives their content-type")
    return Reply(200, msgspec.json.encode(result, enc_hook=_plain), _JSON)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # pydantic's models
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "to_dict"):  # Slack's views and blocks
        return value.to_dict()
    raise TypeError(f"JSON has no form for a {type(value).__name__}")
