"""The table and the handler that `hookgate init SENDER` writes."""

import json

from hookgate.senders import SENDERS
from hookgate.senders.describing import about, facts_of
from hookgate.senders.recipes import given

HANDLERS = '''\
"""Your handlers. `hookgate dev` reloads them when a file changes."""

import logging

from hookgate import Event, Router

router = Router()
log = logging.getLogger(__name__)
'''


def handler_for(name: str) -> str:
    return f'''

@router.on("{name}")  # add patterns to take only some types
def on_{name}(event: Event) -> None:
    """Try it: hookgate send {name} test"""
    log.info("%s %s: %d bytes", event.type, event.id, len(event.body))
'''


def table_for(name: str, has_public_url: bool) -> str:
    sender, own, facts, prefix = SENDERS[name], about(name), facts_of(name), name.upper()
    lines = [f"[sources.{name}] # see `hookgate senders {name}`"]
    lines.append(f'sender = "{name}"')
    if sender.scheme.key_source and not sender.needs_secret:
        lines.append("# A key of your own, so that `hookgate send` can sign. Remove this line to")
        lines.append(f'# take real deliveries.\nsecret_env = "{prefix}_TEST_KEY"')
    else:
        lines.append(f'secret_env = "{prefix}_WEBHOOK_SECRET" # {own.secret}')
    for key, value in given(own.example).items() if own.example else ():
        hint = own.account if key == "account" else "As the sender says"
        lines.append(f"{key} = {json.dumps(value)} # {hint}")
    if sender.url_token or sender.needs_verify_token:
        hint = "End the URL in ?token= and this" if sender.url_token else "For its handshake"
        lines.append(f'verify_token_env = "{prefix}_VERIFY_TOKEN" # {hint}')
    if sender.signs_url and not has_public_url:
        lines.append(f'url = "https://example.com/hooks/{name}" # The address that you give it')
    if facts.type.startswith("Not known"):
        lines.append(
            '# type = "body:a.b" # Not known for this sender: set it once you see a delivery'
        )
    lines += [f'# mode = "{mode}"' for mode in facts.modes]
    return "\n" + "\n".join(lines) + "\n"
