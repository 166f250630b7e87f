"""Each source's tenants, with their secrets and API tokens."""

import re
from collections.abc import Sequence

import msgspec

from hookgate.config.hooks import HOOK_FORMS
from hookgate.config.sources import receiver_of
from hookgate.errors import ConfigError, HookgateError
from hookgate.senders.names import checked_tenant
from hookgate.store.redis import keys as queue_keys
from hookgate.store.redis.scripts import Command
from hookgate.store.registry import keys, note_names
from hookgate.store.registry.vault import Vault
from hookgate.telemetry.redaction import conceal_for

FITS_URL = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:@-]{0,127}")


class Tenant(msgspec.Struct, frozen=True, omit_defaults=True):
    secrets: list[str] = []
    api_token: str = ""
    verify_token: str = ""
    hook: str = ""
    account: str = ""

    def __repr__(self) -> str:
        return "Tenant(...)"


class Tenants(Vault[Tenant]):
    prefix, index, shape = keys.TENANTS, keys.ALL_TENANTS, Tenant

    def conceal(self, group: str, name: str, record: Tenant) -> None:
        tokens = record.api_token, record.verify_token
        conceal_for(name, self.prefix + group, *record.secrets, *tokens)

    def put(
        self, source: str, tenant: str, secret: str | Sequence[str] | None, **texts: str | None
    ) -> None:
        """What is None stays as it was."""
        settings = self.config.source(source)
        if not settings.tenant:
            raise ConfigError(f'the source {source} has no tenants: give it tenant = "url"')
        if settings.has_tenant_urls and not FITS_URL.fullmatch(checked_tenant(tenant)):
            raise HookgateError(
                "a tenant's name is part of its URL, so it must be 1 to 128 letters, digits or "
                "any of _ . : @ -, and start with a letter, a digit or _"
            )
        given: dict[str, object] = {n: _text(n, v) for n, v in texts.items() if v is not None}
        if secret is not None:
            secrets = secret if isinstance(secret, list | tuple) else [secret]
            given["secrets"] = [_text("secret", each) for each in secrets]
        if not settings.has_tenant_urls and given.keys() != {"api_token"}:
            raise HookgateError(
                f"deliveries name the tenants of {source}, which share its secret: "
                "give only api_token"
            )

        def changed(old: Tenant | None) -> Tenant:
            new = msgspec.structs.replace(old or Tenant(), **given)
            if settings.has_tenant_urls:
                shared = receiver_of(self.config, source)
                has_token = new.verify_token or settings.verify_token_env
                if shared.sender.needs_verify_token and not has_token:
                    raise HookgateError(f"{settings.sender} needs the tenant's verify_token too")
                shared.for_tenant(tenant, new.secrets, new.verify_token, new.account.split())
            if not re.fullmatch(r"[!-~]*", new.api_token):
                raise HookgateError("api_token has spaces or odd characters; copy it anew")
            form = HOOK_FORMS.get(settings.provider)
            if new.hook and not form:
                raise HookgateError("hook is for GitHub, GitLab and Paddle")
            if new.hook and form and not form.pattern.fullmatch(new.hook):
                raise HookgateError(f"hook must be {form.hint}")
            return new

        def schedule(new: Tenant) -> list[Command]:
            if new.api_token and settings.has_tenant_urls:
                return [("ZADD", keys.CATCH_UP_DUE + source, 0, tenant)]
            return _end_catch_up(source, tenant)

        self.change(source, checked_tenant(tenant), changed, schedule)

    def remove(self, source: str, tenant: str) -> bool:
        if self.delete(source, checked_tenant(tenant), _end_catch_up(source, tenant)):
            return True
        self.config.source(source)  # a misspelled source must not pass for a removal
        return False

    def require(self, source: str, tenant: str) -> Tenant:
        if not (found := self.get(source, checked_tenant(tenant))):
            raise HookgateError(
                f"{source} has no tenant {tenant!r}: add it with `hookgate tenants put`"
            )
        return found


def _end_catch_up(source: str, tenant: str) -> list[Command]:
    return [
        ("ZREM", keys.CATCH_UP_DUE + source, tenant),
        ("HDEL", keys.CATCH_UP_FAILING + source, tenant),
        ("DEL", queue_keys.NOTE + note_names.catch_up_state(source, tenant)),
        ("DEL", queue_keys.NOTE + note_names.catch_up_request(source, tenant)),
    ]


def _text(name: str, value: object) -> str:
    if not isinstance(value, str) or re.search("[\ud800-\udfff]", value):
        raise HookgateError(f"{name} must be text")
    return value.strip()
