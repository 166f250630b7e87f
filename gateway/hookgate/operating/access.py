"""Who is acting, and what they may do."""

import getpass
import os
import socket

import msgspec

from hookgate.errors import HookgateError
from hookgate.store.registry.audit import Via
from hookgate.store.registry.tokens import Role


class Forbidden(HookgateError):
    """The actor's role or tenant does not allow it."""


class Conflict(HookgateError):
    """What it would change is in no state for that."""


class Actor(msgspec.Struct, frozen=True):
    name: str
    """`admin`, an address, `token:NAME`, or a shell's `user@host`."""
    role: Role
    via: Via
    tenant: str | None = None
    """The only one that a token is for."""
    source: str | None = None
    """The only source in which that name is the token's."""

    @property
    def can_change(self) -> bool:
        return self.role == "operator"

    def owns(self, source: str, tenant: str | None) -> bool:
        return self.tenant in (None, tenant) and self.source in (None, source)


def shell_user() -> Actor:
    """Whoever runs a command has Redis's password, so this name is a courtesy, not a proof."""
    name = os.environ.get("HOOKGATE_ACTOR", "").strip()
    if not name:
        try:
            user = os.environ.get("SUDO_USER") or getpass.getuser()
        except OSError:  # a container's user may have no name
            user = str(os.getuid())
        name = f"{user}@{socket.gethostname()}"
    return Actor(name.encode(errors="backslashreplace").decode()[:200], "operator", "cli")
