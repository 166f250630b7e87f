"""Requests to GitHub, with a token or as an App."""

import heapq
import re
import threading
import time
from contextlib import suppress

import httpx
import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from hookgate.config.schema import Config
from hookgate.errors import AttemptFailed, ConfigError
from hookgate.event import Event
from hookgate.handling.api import ErrorReply, retry_after
from hookgate.store.store import Store
from hookgate.telemetry.redaction import conceal, forget
from hookgate_workers.providers.cache import Cache
from hookgate_workers.providers.client import Client, error_field, request_for
from hookgate_workers.providers.fields import epoch
from hookgate_workers.providers.github.entities import owner_of

CACHED_BYTES = 16 * 2**20
CACHED_TOKENS = 10_000
JWT_LIFE = 540  # GitHub allows 600 s by its own clock
RENEW_BEFORE = 120
AS_APP = "/app"


class GitHubClient(Client):
    """An `owner` says whose access an App uses: `AS_APP`, an installation's ID, or the path of
    a repository or organisation that it is installed on. A token has no such choice."""

    name = "GitHub"
    default_url = "https://api.github.com"
    credentials_hint = (
        "either token_env (or token_file), or app_id with private_key_env (or private_key_file)"
    )
    headers = {"accept": "application/vnd.github+json", "x-github-api-version": "2022-11-28"}
    first_pause = 60

    def __init__(self, config: Config, source_name: str, store: Store) -> None:
        super().__init__(config, source_name, store)
        self._replies = Cache[tuple[str, bytes]](CACHED_BYTES)
        self._tokens = Cache[tuple[str, float]](CACHED_TOKENS)
        self._installations = Cache[str](CACHED_TOKENS)
        self._minting = threading.RLock()
        self._concealed: list[tuple[float, str]] = []  # a heap, by expiry

    def get(self, path: str, owner: str) -> httpx.Response:
        """A conditional GET, whose 304 costs no quota. The caller sees that as a 200."""
        key = f"{self.tenant}\n{owner} {path}"
        etag, body = self._replies.get(key) or ("", b"")
        reply = self.request("GET", self.url(path), owner, {"if-none-match": etag} if etag else {})
        if reply.status_code == 304 and etag:
            return httpx.Response(200, content=body, request=reply.request)
        if reply.status_code == 200 and (etag := reply.headers.get("etag", "")):
            self._replies.put(key, (etag, reply.content), len(key) + len(reply.content))
        return reply

    def request(
        self, method: str, url: str, owner: str, extra: dict[str, str] | None = None
    ) -> httpx.Response:
        return self._send_as(request_for(method, url, extra), owner)

    def send(self, request: httpx.Request, event: Event | None = None) -> httpx.Response:
        owner = owner_of(event) if event and self.is_app else ""
        if self.is_app and not owner:
            raise AttemptFailed(
                "the event names no installation, repository or organisation for the App to act on"
            )
        return self._send_as(request, owner)

    def _send_as(self, request: httpx.Request, owner: str) -> httpx.Response:
        # Searches and GraphQL each have a limit apart from the rest.
        resource = re.match(r"(/api(/v3)?)?/(search/|graphql$)", request.url.path)

        def send(token: str, quota: str) -> httpx.Response:
            quota += resource[0] if resource else ""
            return self._send(request, {"authorization": f"Bearer {token}"}, quota)

        self._own(request.url)
        if not self.is_app:
            return send(self._token, self._token)
        for _ in range(2):  # a token can be revoked before its time, and a 401 did nothing
            holder = self._installation(owner)
            try:
                token = self._token_of(holder)
            except ErrorReply:
                self._installations.drop(owner)  # installing the App again gives a new ID
                raise
            reply = send(token, f"{self.settings.app_id} {holder}")
            if reply.status_code != 401:
                break
            self._tokens.drop(holder)
        return reply

    def _read_credentials(self) -> None:
        settings = self.settings
        self.is_app = settings.app_id is not None
        token_given = settings.token_env or settings.token_file
        if token_given if self.is_app else settings.private_key_env or settings.private_key_file:
            raise ConfigError(f"[{self.table}] needs {self.credentials_hint}")
        if self.is_app:
            self._key = self._private_key()
        else:
            super()._read_credentials()

    def _use_token(self, token: str) -> None:
        self.is_app, self._token = False, token

    def _is_turned_away(self, reply: httpx.Response) -> bool:
        if reply.is_success and reply.url.path.endswith("/graphql"):  # its limit comes as a 200
            return not error_field(reply, "data") and b"RATE_LIMIT" in reply.content
        return reply.is_error

    def _pause(self, reply: httpx.Response) -> float | None:
        refused = reply.status_code in (403, 429)
        if refused and (seconds := retry_after(reply)):
            return seconds
        if reply.headers.get("x-ratelimit-remaining") == "0":
            reset = reply.headers.get("x-ratelimit-reset", "")
            return max(float(reset) - time.time(), 0) if reset.isdecimal() else 0
        # A secondary limit may be named only in the message.
        if refused and (reply.status_code == 429 or "rate limit" in error_field(reply, "message")):
            return 0
        return None

    def _installation(self, owner: str) -> str:
        if owner == AS_APP or owner.isdecimal():
            return owner
        if not (found := self._installations.get(owner)):
            reply = self.request("GET", self.url(f"{owner}/installation"), AS_APP)
            if reply.status_code == 404:
                raise self.failure(reply, "install the App there")
            found = str(self.record(reply)["id"])
            self._installations.put(owner, found)
        return found

    def _token_of(self, holder: str) -> str:
        if token := self._fresh_token(holder):
            return token
        with self._minting:
            if token := self._fresh_token(holder):
                return token
            token, expires = self._sign() if holder == AS_APP else self._mint(holder)
            self._tokens.put(holder, (conceal(token), expires))
            while self._concealed and self._concealed[0][0] < time.time() - RENEW_BEFORE:
                forget(heapq.heappop(self._concealed)[1])
            heapq.heappush(self._concealed, (expires, token))
            return token

    def _fresh_token(self, holder: str) -> str | None:
        token, expires = self._tokens.get(holder) or (None, 0)
        return token if time.time() < expires - RENEW_BEFORE else None

    def _sign(self) -> tuple[str, float]:
        now = int(time.time())
        claims = {"iat": now - 60, "exp": now + JWT_LIFE, "iss": str(self.settings.app_id)}
        return jwt.encode(claims, self._key, "RS256"), now + JWT_LIFE

    def _mint(self, installation: str) -> tuple[str, float]:
        url = self.url(f"/app/installations/{installation}/access_tokens")
        minted = self.record(self.request("POST", url, AS_APP))
        return minted["token"], epoch(minted["expires_at"]) or 0

    def _private_key(self) -> jwt.Key:
        pem = self._secret(self.settings.private_key_env, self.settings.private_key_file)
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            # Hosts whose variables hold one line get the key with `\n` for its line ends.
            key = load_pem_private_key(pem.replace("\\n", "\n").encode(), None)
            if isinstance(key, RSAPrivateKey):
                return jwt.Key.load(key, "RS256")
        raise ConfigError(
            f"{self.table}: the private key is not an RSA key in PEM form; "
            "use the whole .pem file from the App's settings"
        )
