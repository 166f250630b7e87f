"""The words that describe a sender: in a `[sources.*]` table, and in the catalogue's rows."""

from typing import Annotated, Any, Literal

import msgspec

Encoding = Literal["hex", "base64", "base64url", "base64_of_hex"]
SecretEncoding = Literal["text", "hex", "base64", "whsec", "nfkd", "html"]
TimeFormat = Literal["seconds", "milliseconds", "rfc3339", "any"]
Inflate = Literal["before_verifying", "after_verifying"]
Method = Literal["POST", "PUT", "GET", "HEAD", "OPTIONS"]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=3650 * 86_400)]
Texts = str | Annotated[list[str], msgspec.Meta(min_length=1)]


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class ReplyOptions(Table, frozen=True):
    status: Annotated[int, msgspec.Meta(ge=200, le=299)] = 200
    text: str | None = None
    json: dict[str, str] | None = None
    headers: dict[str, str] = {}


class HandshakeOptions(Table, frozen=True):
    method: Method = "POST"
    when: dict[str, str] = {}
    challenge: str | None = None
    token: str | None = None
    secret: str | None = None
    verified: bool = False
    reply: ReplyOptions = ReplyOptions()


class About(Table, frozen=True):
    """What `hookgate senders`, `hookgate init` and the manual say. It changes no delivery."""

    title: str = ""
    checked: Literal["package", "documentation", "second-hand", "definition"] = "second-hand"
    secret: str = ""
    account: str = ""
    retries: str = ""
    note: str = ""
    id: str = ""
    type: str = ""
    unsigned: str | None = None
    """These three say what cannot be read off the other keys, as with a sender in Python."""
    example: Recipe | None = None
    """A value for each key that a source must set."""


class Recipe(Table, frozen=True, kw_only=True):
    """None leaves a key as the sender that `sender` names has it."""

    sender: str | None = None

    # Where the signature or token is.
    header: Texts | None = None
    query: str | None = None
    field: str | None = None
    whole_body: bool | None = None
    prefix: str | None = None
    separator: Texts | None = None
    encoding: Encoding | None = None

    # What is signed, and how.
    signed: str | None = None
    prehash: bool | None = None
    hash: Literal["md5", "sha1", "sha256", "sha384", "sha512"] | None = None
    padding: Literal["pkcs1", "pss"] | None = None
    secret_encoding: SecretEncoding | list[SecretEncoding] | None = None
    timestamp: str | None = None
    timestamp_format: TimeFormat | None = None
    also: list[Recipe] | None = None
    unsigned: bool | None = None

    # sender = "jwt"
    algorithm: Texts | None = None
    issuer: Texts | None = None
    audience: Texts | None = None
    claims: dict[str, Texts | bool] | None = None
    endorsement: str | None = None
    root_sha256: Texts | None = None

    # Keys that the sender publishes.
    jwks_url: str | None = None
    key_url: Texts | None = None
    key_id: str | None = None
    key_headers: dict[str, str] | None = None
    key_body: dict[str, str] | None = None

    # What ties a delivery to this customer.
    account: Texts | None = None
    account_at: str | None = None
    url_token: bool | None = None

    # What a delivery holds.
    id: str | list[str] | None = None
    id_ignores: str | None = None
    type: str | list[str] | None = None
    sent_at: str | None = None
    batch: str | None = None
    batch_unless: str | None = None
    inflate: Inflate | None = None
    redact: Texts | None = None
    one_use: bool | None = None
    header_family: tuple[str, str] | None = None

    # Requests and replies.
    methods: Annotated[list[Method], msgspec.Meta(min_length=1)] | None = None
    probes: list[Method] | None = None
    handshake: HandshakeOptions | list[HandshakeOptions] | None = None
    reply: ReplyOptions | None = None
    empty_refusals: bool | None = None
    setup: bool | None = None

    max_body: Annotated[int, msgspec.Meta(gt=0)] | None = None
    time_limit: Seconds | None = None
    tolerance: Seconds | Literal["off"] | None = None
    retry_window: Seconds | None = None
    remember: Seconds | None = None

    mode: str | None = None
    modes: dict[str, Recipe] | None = None
    sample: dict[str, Any] | None = None
    sample_format: Literal["json", "form"] | None = None
    about: About | None = None

    kind: Literal["events", "interactions"] | None = None  # sender = "discord"
    endpoint_id: str | None = None  # sender = "standard"


class SenderOptions(Recipe, frozen=True, kw_only=True):
    sender: str


def listed(texts: Any) -> tuple[Any, ...]:
    """A key's values, where it takes one or several."""
    return () if texts is None else tuple(texts) if isinstance(texts, list) else (texts,)
