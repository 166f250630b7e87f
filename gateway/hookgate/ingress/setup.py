"""Taking a secret that its sender hands over once, in a handshake that nothing proves."""

import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from hookgate.errors import Refused
from hookgate.senders import Request, Sender
from hookgate.telemetry.logs import log


def take_secret(source: str, sender: Sender, request: Request, path: Path) -> None:
    """Writes the first that comes to the file, which is never replaced. Refuses all else."""
    views = ((h.secret_at, h.view_if_meant(request)) for h in sender.handshakes if h.secret_at)
    secret = next((view.get(place) for place, view in views if view), None)
    if secret is None:
        raise Refused("no_secret", "the source is waiting for its secret: try again", 503)
    if not re.fullmatch(rb"[!-~]{8,512}", secret):
        raise Refused("bad_handshake", "malformed secret", 400)
    try:
        # Linked once it is whole, so that another process never reads half of it.
        with tempfile.NamedTemporaryFile(dir=path.parent) as file, suppress(FileExistsError):
            file.write(secret)
            file.flush()
            os.fsync(file.fileno())
            path.hardlink_to(file.name)
            log.warning("took a secret from a handshake", source=source, file=str(path))
    except OSError as error:
        log.error("cannot keep a secret", source=source, file=str(path), error=error.strerror)
        raise Refused("unavailable", "cannot keep the secret: try again", 503) from None
