"""How each provider names one webhook, for catch-up's `hook`."""

import re
from typing import NamedTuple

from hookgate.senders.names import GITHUB_HOOK


class HookForm(NamedTuple):
    pattern: re.Pattern[str]
    hint: str
    example: str


HOOK_FORMS = {
    "github": HookForm(
        GITHUB_HOOK,
        '"repos/OWNER/REPO/hooks/ID", "orgs/ORG/hooks/ID" or "app"; '
        "the ID ends the address of the hook's settings page",
        "orgs/any/hooks/1",
    ),
    "gitlab": HookForm(
        re.compile(r"(projects|groups)/(\w[\w./%-]*)/hooks/(\d+)", re.ASCII),
        '"projects/PATH/hooks/ID" or "groups/PATH/hooks/ID"; '
        "the ID is in the address of the hook's settings page",
        "projects/1/hooks/1",
    ),
    "paddle": HookForm(
        re.compile(r"ntfset_\w+", re.ASCII),
        'the ID of the notification destination, which starts with "ntfset_"',
        "ntfset_1",
    ),
}
