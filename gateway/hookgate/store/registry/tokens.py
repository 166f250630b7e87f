"""The console's tokens, of which only digests are kept, and the sessions that were ended early."""

import hashlib
import math
import re
import secrets
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from redis import Redis

from hookgate.store.messages import Note, Request
from hookgate.store.redis.connection import redis_errors
from hookgate.store.redis.scripts import run_script
from hookgate.store.registry import keys

Role = Literal["viewer", "operator", "metrics"]

_PREFIX = "hgt_"  # for scanners of leaked secrets
_FORM = re.compile(_PREFIX + r"[\w-]{43}", re.ASCII)


class Token(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    role: Role
    tenant: str | None
    source: str | None
    created_at: datetime
    created_by: str
    expires_at: datetime | None
    format: Literal[1] = 1

    @property
    def has_expired(self) -> bool:
        return bool(self.expires_at and self.expires_at <= datetime.now(UTC))


class _Write(Request):
    script = "registry/token"
    name: str
    digest: str
    record: str
    tokens: str = keys.TOKENS
    names: str = keys.TOKEN_NAMES


_read = msgspec.json.Decoder(Token).decode


class Tokens:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def add(self, token: Token) -> str | None:
        """Its secret; None if its name is taken."""
        secret = _PREFIX + secrets.token_urlsafe(32)
        request = _Write(token.name, _digest(secret), msgspec.json.encode(token).decode())
        return secret if run_script(self._redis, request) else None

    def find(self, secret: str) -> Token | None:
        """Unless it has expired."""
        token = self._get(_digest(secret)) if _FORM.fullmatch(secret) else None
        return token if token and not token.has_expired else None

    def named(self, name: str) -> Token | None:
        return self._get(self._digest_of(name))

    def remove(self, name: str) -> bool:
        digest = self._digest_of(name)
        return bool(digest and run_script(self._redis, _Write(name, digest, "")))

    def page(self, cursor: int) -> tuple[list[Token], int]:
        """Some, in no order, and where to go on from; 0 at the start and at the end."""
        with redis_errors(self._redis):
            found: Any = self._redis.hscan(keys.TOKENS, cursor, count=200)
        return [*map(_read, found[1].values())], found[0]

    def sign_out(self, session: str, seconds: float) -> None:
        expiry = ["EX", str(max(math.ceil(seconds), 1))]
        run_script(self._redis, Note([keys.SIGNED_OUT + session, "1", *expiry]))

    def is_signed_out(self, session: str) -> bool:
        with redis_errors(self._redis):
            return bool(self._redis.exists(keys.SIGNED_OUT + session))

    def _digest_of(self, name: str) -> str:
        with redis_errors(self._redis):
            found: Any = self._redis.hget(keys.TOKEN_NAMES, name)
        return found.decode() if found else ""

    def _get(self, digest: str) -> Token | None:
        with redis_errors(self._redis):
            found = self._redis.hget(keys.TOKENS, digest)
        return _read(found) if found else None


def _digest(secret: str) -> str:
    """A token has 256 random bits, so it needs neither salt nor a slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()
