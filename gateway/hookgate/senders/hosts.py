"""Which hosts are this machine, and so may be reached with no TLS and no proxy."""

from urllib.parse import urlsplit

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def is_https_or_local(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_local = parts.scheme == "http" and parts.hostname in LOOPBACK
    return is_local or (parts.scheme == "https" and bool(parts.hostname))
