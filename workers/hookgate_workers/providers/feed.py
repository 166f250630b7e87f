"""What catch-up needs from a sender."""

import re
from typing import NamedTuple, Protocol

import httpx
import msgspec

from hookgate.config.hooks import HOOK_FORMS
from hookgate.config.schema import Config
from hookgate.errors import AttemptFailed, ConfigError
from hookgate_workers.providers.client import Client
from hookgate_workers.providers.progress import Page, Run, Scan


class Account(NamedTuple):
    """Whose deliveries are looked for, with a client that has their credentials."""

    tenant: str
    """Empty for a whole source."""
    client: Client
    hook: str


class Feed(Protocol):
    target: str
    retention: float
    """How many seconds back the sender's lists go."""

    @property
    def client(self) -> Client: ...

    def first_pages(self, since: float) -> list[Page]: ...

    def read(self, run: Run, scan: Scan, page: Page) -> str | None:
        """Deal with one page. Returns the next one's URL, or None at the scan's end."""

    def recover(self, run: Run, *, insist: bool) -> None:
        """Act on what the scans found. `insist` tries again what was given up."""


def hook_of(provider: str, name: str, account: Account) -> re.Match[str]:
    form = HOOK_FORMS[provider]
    if account.tenant and not account.hook:
        raise ConfigError(f"it has no hook: give tenants.put one, as {form.hint}")
    if not (hook := form.pattern.fullmatch(account.hook.strip("/"))):
        raise ConfigError(f"sources.{name}.catch_up.hook must be {form.hint}")
    return hook


def refuse_hook(name: str, account: Account) -> None:
    if account.hook:
        raise ConfigError(
            f"sources.{name}.catch_up.hook is only for GitHub, GitLab and Paddle; remove it"
        )


def refuse_accounts(config: Config, name: str) -> None:
    if (settings := config.source(name).catch_up) and settings.accounts:
        raise ConfigError(f"sources.{name}.catch_up.accounts is only for Stripe; remove it")


def listing[T](client: Client, reply: httpx.Response, shape: type[T]) -> T:
    try:
        return msgspec.convert(client.data(reply), shape)
    except msgspec.ValidationError as error:
        raise AttemptFailed(f"{client.name}'s list is not in its usual form: {error}") from None
