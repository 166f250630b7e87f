"""Keys that a sender publishes: where they are, and the copy that a receiver keeps.

Nothing here fetches. A verifier that lacks a key raises `KeyNeeded`, and the ingress does.
"""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from hookgate.errors import ConfigError, Refused
from hookgate.senders.hosts import is_https_or_local
from hookgate.senders.keys import Key
from hookgate.senders.messages import KeyNeeded, Request
from hookgate.senders.public_keys import parse_jwk, parse_key, public_half
from hookgate.senders.schemes import Scheme
from hookgate.senders.templates import View, reader_for, write

_FRESH_FOR = 3600  # seconds, after which a key is fetched again, and used meanwhile
_KEPT_FOR = 86_400  # seconds for which it is still used if those fetches fail
_RETRY_REFRESH = 60
_MAX_DOCUMENTS = 64
_MAX_TRIED = 8  # of a set's keys, for a request that names none
_KEY_ID = "{key_id}"
_SAFE_ID = re.compile(r"[\w-][\w.-]{0,199}", re.ASCII)


class KeyRequest(NamedTuple):
    url: str
    headers: Mapping[str, str] = {}
    body: bytes | None = None
    """With one, it is a POST."""


Get = Callable[[KeyRequest], bytes]
"""Makes the request, and returns the body of its 200."""


class Published(NamedTuple):
    id: str
    public: Any
    expires: float = math.inf
    endorsements: tuple[str, ...] = ()


class KeyFinder(ABC):
    @abstractmethod
    def keys(self, scheme: Scheme, request: Request, now: float) -> list[Key]:
        """Those that may have signed the request. Raises Refused, or KeyNeeded."""


class KeySource(ABC):
    @property
    def needs_login(self) -> bool:
        """Whether the source's secret is what the keys are asked for with."""
        return False

    @abstractmethod
    def finder(self, login: str) -> KeyFinder: ...

    def name_own_key(self, request: Request) -> None:  # noqa: B027 (most have nothing to add)
        """To sign: add what the sender would say of its key."""


@dataclass(frozen=True)
class FetchedKeys(KeySource):
    """A JWKS, a JWK, a certificate or a public key, at a URL that the configuration gives."""

    url: str | tuple[str, ...]
    """It may end in `{key_id}`. Of several, a request picks one by giving the key's whole URL."""
    key_id: str = ""
    """The place where a request names its key, such as "header:X-Key-Id". A JWT's is its `kid`."""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Mapping[str, str] = field(default_factory=dict)
    """JSON to POST. Both may hold `{key_id}`, `{secret}`, and its halves `{user}:{password}`."""

    def __post_init__(self) -> None:
        for url in self.urls:
            if not is_https_or_local(url):
                raise ConfigError("a key's URL must start with https:// and name a host")
            if _KEY_ID in url and (_KEY_ID in urlsplit(url).netloc or not url.endswith(_KEY_ID)):
                raise ConfigError("{key_id} may stand only at the end of a key's URL, after a /")

    @property
    def urls(self) -> tuple[str, ...]:
        return (self.url,) if isinstance(self.url, str) else self.url

    @property
    def needs_login(self) -> bool:
        return bool(re.search(r"\{(secret|user|password)\}", self._asked_with))

    def finder(self, login: str) -> KeyFinder:
        if "{password}" in self._asked_with and not re.fullmatch("[^:]+:.+", login):
            raise ConfigError("its secret must be like CLIENT_ID:SECRET, to fetch its keys with")
        return Keyring(self, login)

    def name_own_key(self, request: Request) -> None:
        if self.key_id:
            head, is_named, _ = self.urls[0].partition(_KEY_ID)
            write(request, self.key_id, f"{head * bool(is_named)}local.pem")

    def locate(self, key_id: str) -> tuple[str, str]:
        """The URL to fetch, and the ID to ask for unless it has a whole set.

        A request chooses no more than a plain name at the end of a configured URL.
        """
        if not any(_KEY_ID in text for text in (*self.urls, self._asked_with)):
            return self.urls[0], ""
        for url in self.urls:
            head = url.removesuffix(_KEY_ID)
            for start in (head, urlsplit(head).path, ""):
                if key_id.startswith(start) and _SAFE_ID.fullmatch(name := key_id[len(start) :]):
                    return url.replace(_KEY_ID, name), name
        raise Refused("foreign_key", "the request names a key that is not where this source's are")

    def allows(self, url: str) -> bool:
        """Whether it has the scheme, host and port of one of the configured URLs."""
        return urlsplit(url)[:2] in {urlsplit(ours)[:2] for ours in self.urls}

    def load(self, get: Get, url: str, key_id: str, login: str) -> list[Published]:
        """Raises ValueError if what comes holds no key."""
        user, _, password = login.partition(":")
        values = {"key_id": key_id, "secret": login, "user": user, "password": password}

        def filled(texts: Mapping[str, str]) -> dict[str, str]:
            fill = lambda found: values.get(found[1], found[0])  # noqa: E731
            return {name: re.sub(r"\{(\w+)\}", fill, text) for name, text in texts.items()}

        headers, body = filled(self.headers), None
        if self.body:
            headers["content-type"] = "application/json"
            body = json.dumps(filled(self.body)).encode()
        return keys_in(get(KeyRequest(url, headers, body)))

    @property
    def _asked_with(self) -> str:
        return " ".join([*self.headers.values(), *self.body.values()])


@dataclass
class _Document:
    keys: list[Published]
    fetched_at: float
    refresh_at: float


class Keyring(KeyFinder):
    """Safe to share between threads: a document is put in whole, and a race costs one fetch."""

    def __init__(self, source: FetchedKeys, login: str) -> None:
        self.source, self._login = source, login
        self._documents: dict[tuple[str, str], _Document] = {}
        self._reader = reader_for([source.key_id])

    def keys(self, scheme: Scheme, request: Request, now: float) -> list[Key]:
        place = self.source.key_id
        key_id = View(request, self._reader).require(place) if place else scheme.key_id(request)
        name = self.source.locate(key_id)
        document = self._documents.get(name)
        if document is None or now - document.fetched_at > _KEPT_FOR:
            raise KeyNeeded(self, name)
        wanted = "" if name[1] else key_id
        found = [key for key in document.keys if not (wanted and key.id) or key.id == wanted]
        if not found:
            raise KeyNeeded(self, name)
        if now > document.refresh_at:
            document.refresh_at = now + _RETRY_REFRESH
            raise KeyNeeded(self, name, is_refresh=True)
        if not (current := [key for key in found if now < key.expires]):
            raise Refused("expired_key", "the sender's key has expired")
        keys = []
        for published in current[:_MAX_TRIED]:
            with suppress(ValueError):  # of another kind than the configured one
                assert scheme.algorithm.adopt
                keys.append(scheme.algorithm.adopt(published.public))
                keys[-1].endorsements = published.endorsements
        return keys

    def fetch(self, name: tuple[str, str], get: Get, now: float) -> None:
        document = _Document(self.source.load(get, *name, self._login), now, now + _FRESH_FOR)
        others = [pair for pair in self._documents.items() if pair[0] != name]
        self._documents = dict([*others[1 - _MAX_DOCUMENTS :], (name, document)])


def keys_in(document: bytes) -> list[Published]:
    """The public keys in PEM, a JWK or a JWKS, alone or in an API's reply."""
    text = document.decode()
    if not (keys := _keys_in(json.loads(text) if text.lstrip().startswith("{") else text)):
        raise ValueError("it holds no public key")
    return keys


def _keys_in(data: Any, id: str = "") -> list[Published]:
    try:
        if isinstance(data, str):
            key = parse_key(data)
            until = getattr(key, "not_valid_after_utc", None)
            return [Published(id, public_half(key), until.timestamp() if until else math.inf)]
        if isinstance(data, dict) and "kty" in data:
            expires = data.get("expired_at") or math.inf  # Plaid's word
            extras = float(expires), tuple(data.get("endorsements") or ())
            key = Published(str(data.get("kid", "")), public_half(parse_jwk(data)), *extras)
            return [key] if data.get("use", "sig") == "sig" else []
    except ValueError, TypeError:  # a set may also hold keys of kinds that we do not know
        return []
    if isinstance(data, list):
        return [key for item in data for key in _keys_in(item)]
    if not isinstance(data, dict):
        return []
    for holder in ("keys", "key", "publicKey", "public_key", "data"):
        if holder in data:
            return _keys_in(data[holder])
    return [key for name, value in data.items() for key in _keys_in(value, name)]
