"""Which of a request's headers and query fields must not be stored."""

import re
from collections.abc import Collection
from urllib.parse import quote, unquote, unquote_plus

_CREDENTIAL = re.compile(
    r"auth(?!or(?!i[sz]))|cookie|(?<!idempotency[-_])token|signature|hmac|secret|passw|credential"
    r"|(api|access|functions|private|subscription|webhook)[-_]?key|jwt|oidc"
)
_OTHER_FIELDS = ("key", "pass", "pwd", "sig")
_OTHER_HEADERS = re.compile(
    r"x-(original|forwarded|rewrite)-ur[il]|x-envoy-original-path"  # these repeat the whole query
    r"|connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|http2-settings|expect"
)
_ASCII = bytes(range(128))


def is_private_header(name: str) -> bool:
    """Whether it may hold a credential, or is about one connection only."""
    return bool(_CREDENTIAL.search(name) or _OTHER_HEADERS.fullmatch(name))


def public_query(query: str, secrets: Collection[str], names: Collection[str] = ()) -> str:
    """The query as it was written, less fields that are named as credentials or hold a secret."""
    fields = quote(query, _ASCII, "latin-1").split("&")
    return "&".join(field for field in fields if not _is_private_field(field, secrets, names))


def _is_private_field(field: str, secrets: Collection[str], names: Collection[str]) -> bool:
    name, equals, value = field.partition("=")
    offered = value if equals else name
    if unquote(offered) in secrets or unquote_plus(offered) in secrets:
        return True
    name = unquote_plus(name).lower()
    return name in names or name in _OTHER_FIELDS or bool(_CREDENTIAL.search(name))
