"""Where a forward goes: its URL, and the proxy on the way."""

import string
from urllib.parse import quote, unquote_plus, urlsplit
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from hookgate.errors import ConfigError
from hookgate.telemetry.redaction import conceal

_AS_WRITTEN = string.punctuation.replace("#", "")


class Address:
    def __init__(self, url: str, proxies: dict[str, str] | None = None) -> None:
        """`proxies` is a result of `getproxies`, which is slow enough to be worth sharing."""
        parts = urlsplit(url)
        try:
            self._origin = URL(url).with_path("")
        except ValueError:
            raise ConfigError("url must have a valid host and port") from None
        self._path = _sendable(parts.path or "/")
        self._query = _sendable(parts.query)
        self._own_fields = {_name(field) for field in self._query.split("&") if field}
        self.has_login = parts.username is not None
        self.proxy = _proxy_for(self._origin, getproxies() if proxies is None else proxies)
        self.url = self._built([])

    def url_with(self, query: str) -> URL:
        """The event's query follows the URL's own, whose fields a sender cannot override."""
        if not query:
            return self.url
        fields = _sendable(query).split("&")
        return self._built([field for field in fields if _name(field) not in self._own_fields])

    def _built(self, added: list[str]) -> URL:
        return URL.build(
            scheme=self._origin.scheme,
            authority=self._origin.raw_authority,
            path=self._path,
            query_string="&".join([self._query, *added] if self._query else added),
            encoded=True,  # yarl would decode %2F and the like, which breaks a signed URL
        )


def _sendable(text: str) -> str:
    """Escapes only what a request's first line cannot hold."""
    return quote(text, _AS_WRITTEN, errors="surrogatepass")


def _name(field: str) -> str:
    return unquote_plus(field.partition("=")[0])


def _proxy_for(origin: URL, proxies: dict[str, str]) -> URL | None:
    """Not aiohttp's `trust_env`, which looks anew for each request, and sends .netrc's logins."""
    setting = proxies.get(origin.scheme) or proxies.get("all")
    if not setting or any(map(proxy_bypass, (origin.host or "", f"{origin.host}:{origin.port}"))):
        return None
    problem = ConfigError(
        f"the proxy in {origin.scheme.upper()}_PROXY or ALL_PROXY must be an http:// or https:// "
        "URL; or put the destination's host in NO_PROXY"
    )
    try:
        proxy = URL(setting if "://" in setting else f"http://{setting}")
    except ValueError:
        raise problem from None
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise problem
    conceal(proxy.password or "")
    return proxy
