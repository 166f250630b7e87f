"""The URL that a sender signed. It comes from the configuration, never from the request."""

from urllib.parse import SplitResult, urlsplit

from hookgate.errors import ConfigError
from hookgate.senders.forms import as_received


def tenant_url(url: str, tenant: str) -> str:
    """The source's URL, with the tenant at the end of its path."""
    parts = urlsplit(url)
    return parts._replace(path=f"{parts.path.rstrip('/')}/{tenant}").geturl()


class PublicUrl:
    def __init__(self, sender: str, url: str | None) -> None:
        try:
            parts = urlsplit(as_received(url or ""))
            port = parts.port
        except ValueError:
            parts, port = urlsplit(""), None
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ConfigError(
                f"{sender} signs the URL it calls: set public_url, or the source's url, "
                "to the address that it was given"
            )
        self._sender, self._given = sender, url or ""
        host = parts.netloc.rpartition("@")[2]
        usual_port = 443 if parts.scheme == "https" else 80
        # Twilio signs with the port or without it, by product.
        other_host = host.rpartition(":")[0] if port else f"{host}:{usual_port}"
        self.query = parts.query
        self._path = parts.path
        self._bases = self._spellings([parts.scheme], [host, other_host])

    def under(self, tenant: str) -> PublicUrl:
        return PublicUrl(self._sender, tenant_url(self._given, tenant))

    def candidates(self, query: str) -> list[str]:
        """The configured spelling first."""
        return self._with_query(self._bases, query)

    def as_addressed(self, headers: dict[str, str], query: str) -> list[str]:
        """Where the request says it went: good only for explaining a refusal."""
        host = headers.get("x-forwarded-host") or headers.get("host", "")
        return self._with_query(self._spellings(["https", "http"], [host]), query)

    def _spellings(self, schemes: list[str], hosts: list[str]) -> list[str]:
        path = self._path
        paths = path, (path[:-1] if path.endswith("/") else path + "/")
        return [
            SplitResult(s, h, p, "", "").geturl() for s in schemes for h in hosts for p in paths
        ]

    def _with_query(self, bases: list[str], query: str) -> list[str]:
        query = query or self.query
        return [f"{base}?{query}" for base in bases] if query else bases
