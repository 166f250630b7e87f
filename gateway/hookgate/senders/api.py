"""The names that `hookgate.senders` exports."""

from hookgate.errors import Refused
from hookgate.senders.batches import Batch, Envelope
from hookgate.senders.configure import SENDERS, sender_for
from hookgate.senders.fields import Body, BodyHash, Field, First, Header, Joined, NoId, RandomId
from hookgate.senders.keys import Key, hmac_with
from hookgate.senders.messages import (
    OK,
    Delivery,
    KeyNeeded,
    Reply,
    Request,
    json_reply,
    text_reply,
)
from hookgate.senders.options import SenderOptions
from hookgate.senders.public_keys import ECDSA, ED25519, RSA, ecdsa_with, rsa_with
from hookgate.senders.receiver import Receiver
from hookgate.senders.schemes import Occasion, Scheme, Signature
from hookgate.senders.sender import Sender
from hookgate.senders.signing import sign, signature_headers

__all__ = [
    "ECDSA",
    "ED25519",
    "OK",
    "RSA",
    "SENDERS",
    "Batch",
    "Body",
    "BodyHash",
    "Delivery",
    "Envelope",
    "Field",
    "First",
    "Header",
    "Joined",
    "Key",
    "KeyNeeded",
    "NoId",
    "Occasion",
    "RandomId",
    "Receiver",
    "Refused",
    "Reply",
    "Request",
    "Scheme",
    "Sender",
    "SenderOptions",
    "Signature",
    "ecdsa_with",
    "hmac_with",
    "json_reply",
    "rsa_with",
    "sender_for",
    "sign",
    "signature_headers",
    "text_reply",
]
