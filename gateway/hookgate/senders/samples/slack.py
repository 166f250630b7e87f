"""Slack's events, interactions and slash commands: https://docs.slack.dev/reference/"""

from typing import Any

Object = dict[str, Any]

TS = "1767225600.000100"
_APP = {"token": "example", "api_app_id": "A0001"}
_CHANNEL = {"id": "C0001", "name": "general"}
_RESPONSE_URL = "https://hooks.slack.example/response"  # a handler's reply must reach no one


def _text(text: str) -> Object:
    return {"type": "plain_text", "text": text, "emoji": True}


_SAID = {"user": "U0001", "channel": "C0001", "ts": TS, "team": "T0001"}
_REACTION = {
    "user": "U0001",
    "reaction": "thumbsup",
    "item_user": "U0002",
    "item": {"type": "message", "channel": "C0001", "ts": TS},
}
EVENTS: dict[str, Object] = {
    "app_home_opened": {"user": "U0001", "channel": "D0001", "tab": "home"},
    "app_mention": _SAID | {"text": "<@U0002> an example"},
    "app_uninstalled": {},
    "member_joined_channel": {
        "user": "U0001",
        "channel": "C0001",
        "channel_type": "C",
        "team": "T0001",
    },
    "message": _SAID | {"text": "An example", "channel_type": "channel"},
    "reaction_added": _REACTION,
    "reaction_removed": _REACTION,
}
_INPUT = {"type": "plain_text_input", "action_id": "example_action"}
_VIEW = {
    "id": "V0001",
    "type": "modal",
    "team_id": "T0001",
    "app_id": "A0001",
    "bot_id": "B0001",
    "callback_id": "example_view",
    "private_metadata": "",
    "hash": "1767225600.example",
    "title": _text("Example"),
    "submit": _text("Submit"),
    "close": None,
    "root_view_id": "V0001",
    "previous_view_id": None,
    "clear_on_close": False,
    "notify_on_close": False,
    "blocks": [
        {"type": "input", "block_id": "example_block", "label": _text("Example"), "element": _INPUT}
    ],
    "state": {
        "values": {
            "example_block": {"example_action": {"type": "plain_text_input", "value": "An example"}}
        }
    },
}
_ELEMENT = {"block_id": "example_block", "action_id": "example_action"}
_ON_MESSAGE = {
    "channel": _CHANNEL,
    "message": {"type": "message", "user": "U0002", "ts": TS, "text": "An example"},
    "response_url": _RESPONSE_URL,
}
_SHORTCUT = {"callback_id": "example_shortcut", "action_ts": TS}
INTERACTIONS: dict[str, Object] = {
    "block_actions": {
        **_ON_MESSAGE,
        "container": {
            "type": "message",
            "message_ts": TS,
            "channel_id": "C0001",
            "is_ephemeral": False,
        },
        "state": {"values": {}},
        "actions": [
            {
                **_ELEMENT,
                "type": "button",
                "text": _text("Example"),
                "value": "example",
                "action_ts": TS,
            }
        ],
    },
    "block_suggestion": {
        **_ELEMENT,
        "value": "exa",
        "container": {"type": "view", "view_id": "V0001"},
        "view": _VIEW,
    },
    "message_action": {**_SHORTCUT, **_ON_MESSAGE, "message_ts": TS},
    "shortcut": _SHORTCUT,
    "view_closed": {"view": _VIEW | {"notify_on_close": True}, "is_cleared": False},
    "view_submission": {"view": _VIEW, "response_urls": []},
}


def sample(type: str) -> Object | None:
    if type.startswith("/"):
        return {
            **_APP,
            "command": type,
            "text": "an example",
            "team_id": "T0001",
            "team_domain": "example",
            "channel_id": "C0001",
            "channel_name": "general",
            "user_id": "U0001",
            "user_name": "example-user",
            "is_enterprise_install": "false",
            "response_url": _RESPONSE_URL,
        }
    if type in INTERACTIONS:
        user = {
            "id": "U0001",
            "username": "example-user",
            "name": "example-user",
            "team_id": "T0001",
        }
        return {
            **_APP,
            "type": type,
            "team": {"id": "T0001", "domain": "example"},
            "user": user,
            "is_enterprise_install": False,
            **INTERACTIONS[type],
        }
    if type in EVENTS:
        return {
            **_APP,
            "type": "event_callback",
            "team_id": "T0001",
            "event_time": int(float(TS)),
            "event": {"type": type, **EVENTS[type], "event_ts": TS},
        }
    return None
