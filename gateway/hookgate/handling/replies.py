"""From what a `reply` handler returns to what its sender gets."""

import re
from collections.abc import Mapping
from typing import Any
from wsgiref.util import is_hop_by_hop

import msgspec

from hookgate.errors import Reject
from hookgate.senders.messages import Reply, text_reply

MAX_REPLY = 256 * 1024  # Twilio takes 64 KB, and Slack's largest view is smaller than this

_JSON = (("content-type", "application/json"),)
_XML = (("content-type", "text/xml; charset=utf-8"),)
_NAME, _VALUE = re.compile(r"[a-z0-9_-]+"), re.compile(r"[\t -~]*")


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
        return _checked(result.status, result.body, result.headers)
    if hasattr(result, "to_xml"):  # Twilio's TwiML classes
        result = result.to_xml()
    if isinstance(result, str):
        is_xml = result.lstrip().startswith(("<?xml", "<Response"))
        return Reply(200, result.lstrip().encode(), _XML) if is_xml else text_reply(result)
    if isinstance(result, bytes):
        raise TypeError("for bytes, return a hookgate.senders.Reply that gives their content-type")
    return Reply(200, msgspec.json.encode(result, enc_hook=_plain), _JSON)


def _checked(status: Any, body: Any, headers: Any) -> Reply:
    """Whatever passes must suit every web server, as each duplicate for a day gets it too."""
    if not (isinstance(status, int) and 200 <= status < 300):
        raise ValueError("the event is stored, so its status must be from 200 to 299")
    body = body.encode() if isinstance(body, str) else memoryview(body).tobytes()
    if body and status in (204, 205):
        raise ValueError(f"a {status} cannot have a body")
    pairs = headers.items() if isinstance(headers, Mapping) else headers
    headers = tuple((str(name).lower(), str(value).strip(" \t")) for name, value in pairs)
    for name, value in headers:
        is_the_servers = name == "content-length" or is_hop_by_hop(name)
        if is_the_servers or not (_NAME.fullmatch(name) and _VALUE.fullmatch(value)):
            raise ValueError(f"it cannot have that header {name!r}")
    return Reply(int(status), body, headers)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # pydantic's models
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "to_dict"):  # Slack's views and blocks
        return value.to_dict()
    raise TypeError(f"JSON has no form for a {type(value).__name__}")
