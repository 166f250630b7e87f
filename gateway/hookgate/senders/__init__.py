"""Who sent a request, and what it holds. No I/O: bytes, secrets and the time go in.

Each name loads on first use: every command reads the configuration, which needs only `options`.
"""

lazy from hookgate.errors import Refused
lazy from hookgate.senders.batches import Batch, Envelope
lazy from hookgate.senders.configure import SENDERS, sender_for
lazy from hookgate.senders.fetched import FetchedKeys, KeyRequest, Published, keys_in
lazy from hookgate.senders.fields import (
    Body,
    BodyHash,
    Field,
    First,
    Header,
    Joined,
    NoId,
    RandomId,
)
lazy from hookgate.senders.keys import Key, hmac_with
lazy from hookgate.senders.messages import (
    OK,
    Delivery,
    KeyNeeded,
    Reply,
    Request,
    json_reply,
    text_reply,
)
lazy from hookgate.senders.options import SenderOptions
lazy from hookgate.senders.public_keys import ECDSA, ED25519, RSA, ecdsa_with, rsa_with
lazy from hookgate.senders.receiver import Receiver
lazy from hookgate.senders.schemes import Occasion, Scheme, Signature
lazy from hookgate.senders.sender import Sender
lazy from hookgate.senders.signing import sign, signature_headers
lazy from hookgate.senders.tokens import Basic, Jwt, Token

__all__ = [
    "ECDSA",
    "ED25519",
    "OK",
    "RSA",
    "SENDERS",
    "Basic",
    "Batch",
    "Body",
    "BodyHash",
    "Delivery",
    "Envelope",
    "FetchedKeys",
    "Field",
    "First",
    "Header",
    "Joined",
    "Jwt",
    "Key",
    "KeyNeeded",
    "KeyRequest",
    "NoId",
    "Occasion",
    "Published",
    "RandomId",
    "Receiver",
    "Refused",
    "Reply",
    "Request",
    "Scheme",
    "Sender",
    "SenderOptions",
    "Signature",
    "Token",
    "ecdsa_with",
    "hmac_with",
    "json_reply",
    "keys_in",
    "rsa_with",
    "sender_for",
    "sign",
    "signature_headers",
    "text_reply",
]
