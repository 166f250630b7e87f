"""Amazon SNS sends nothing more until the link in its first message has been fetched."""

from functools import partial

import aiohttp
from yarl import URL

from hookgate.config.schema import Config
from hookgate.config.sources import sender_of
from hookgate.errors import AttemptFailed, Reject
from hookgate.event import Event
from hookgate.handling.routing import Handler
from hookgate.senders import Sender
from hookgate.senders.builtin.sns import CONFIRMATION, confirmation_url

_TIMEOUT = 15


def confirmer(config: Config, source: str) -> Handler:
    return Handler(
        name=f"confirm-subscription:{source}",
        source=source,
        patterns=(CONFIRMATION,),
        function=partial(_confirm, sender_of(config, source)),
        is_async=True,
        timeout=_TIMEOUT + 5,
        is_destination=True,  # none of the user's hooks wraps it
    )


async def _confirm(sender: Sender, event: Event) -> None:
    """The link holds a token, so no message repeats it."""
    if not (link := confirmation_url(sender, event.json)):
        raise Reject("SubscribeURL does not lead to SNS in the topic's region")
    timeout, url = aiohttp.ClientTimeout(_TIMEOUT), URL(link, encoded=True)
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=url.scheme == "https") as session,
            session.get(url, allow_redirects=False) as reply,
        ):
            status = reply.status
    except (aiohttp.ClientError, TimeoutError) as error:
        raise AttemptFailed(f"cannot reach SNS: {type(error).__name__}") from None
    if status != 200:
        raise AttemptFailed(f"SNS answered {status} to the confirmation")
