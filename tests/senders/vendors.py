"""How to ask each vendor's package whether a request is signed. `vendors.mjs` has npm's.

A package is imported only by its own test, since some take seconds.
"""

import asyncio
import base64
import json
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import Mock, patch
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key

from tests.senders.packages import alone, of
from tests.senders.wire import URL, b64


def silent(check):
    """For one that says yes by not raising."""
    return lambda *given: check(*given) or True


def resource(path, **settings):
    """One part of a generated client, with a stand-in for the rest, which verifying never uses."""
    return alone(path)(Mock(**settings))


def cloudinary(secret, body, h):
    of("cloudinary:config")(api_secret=secret)
    stamp, signature = h["x-cld-timestamp"], h["x-cld-signature"]
    return of("cloudinary.utils:verify_notification_signature")(body, stamp, signature)


def dropbox_sign(secret, body, h):
    callback = alone("dropbox_sign.models:EventCallbackRequest").init(
        json.loads(dict(parse_qsl(body))["json"])
    )
    return alone("dropbox_sign.event_callback_helper:EventCallbackHelper").is_valid(
        secret, callback
    )


def paypal(secret, body, h):
    """Only its signature step, and with the one function that pyOpenSSL no longer has."""

    def verify(key, signature, text, _):
        key.verify(signature, text, PKCS1v15(), SHA256())

    id, stamp, signature = (h[f"paypal-transmission-{name}"] for name in ("id", "time", "sig"))
    with patch("OpenSSL.crypto.verify", verify, create=True):
        check = of("paypalrestsdk:WebhookEvent")._verify_signature
        return check(id, stamp, "YOUR-WEBHOOK-ID", body, public_of(secret), signature, "sha256")


def public_of(secret):
    return load_der_public_key(base64.b64decode(secret))


def pem_of(secret):
    return f"-----BEGIN PUBLIC KEY-----\n{secret}\n-----END PUBLIC KEY-----"


def pubsub(secret, body, h):
    certificates = SimpleNamespace(status=200, data=json.dumps({"local": pem_of(secret)}).encode())
    verify = of("google.oauth2.id_token:verify_oauth2_token")
    claims = verify(h["authorization"][7:], lambda *_, **__: certificates, URL)
    return claims["email_verified"] and claims["email"].startswith("push@")


def bot_framework(secret, body, h):
    auth = import_module("botframework.connector.auth")

    async def get(key_id):
        return SimpleNamespace(public_key=public_of(secret), endorsements=["msteams"])

    url = auth.AuthenticationConstants.TO_BOT_FROM_CHANNEL_OPENID_METADATA_URL
    auth.JwtTokenExtractor.metadataCache[url] = SimpleNamespace(get=get)
    activity, app = json.loads(body), auth.SimpleCredentialProvider("YOUR-APP-ID", "")
    check = auth.ChannelValidation.authenticate_channel_token_with_service_url
    return asyncio.run(
        check(h["authorization"], app, activity["serviceUrl"], activity["channelId"])
    )


def accessowl(secret, body, h):
    """RFC 9421, by a third party's library."""
    library = import_module("http_message_signatures")
    keys = SimpleNamespace(
        resolve_public_key=lambda _: Ed25519PublicKey.from_public_bytes(bytes.fromhex(secret))
    )
    verifier = library.HTTPMessageVerifier(
        signature_algorithm=library.algorithms.ED25519, key_resolver=keys
    )
    return verifier.verify(of("requests:Request")("POST", URL, h, data=body.encode()).prepare())


def resend(secret, body, h):
    headers = {name: h[f"webhook-{name}"] for name in ("id", "timestamp", "signature")}
    of("resend:Webhooks").verify({"payload": body, "headers": headers, "webhook_secret": secret})


def replicate(secret, body, h):
    key = of("replicate.webhook:WebhookSigningSecret")(key=secret)
    of("replicate.webhook:Webhooks").validate(headers=h, body=body, secret=key, tolerance=300)


def viber(secret, body, h):
    bot = of("viberbot.api.bot_configuration:BotConfiguration")(secret, "bot", "")
    return of("viberbot:Api")(bot).verify_signature(body.encode(), h["x-viber-content-signature"])


def onfido(secret, body, h):
    verifier = alone("onfido.webhook_event_verifier:WebhookEventVerifier")
    event = verifier(secret).read_payload(body, h["x-sha2-signature"])
    return event.payload.action == "check.completed"


# Each takes the secret, the body as text, and the headers.
PYTHON = {
    "accessowl": accessowl,
    "adyen": lambda s, b, h: of("Adyen.util:is_valid_hmac_notification")(json.loads(b), s),
    "adyen_platforms": lambda s, b, h: of("Adyen.util:is_valid_hmac_payload")(
        h["hmacsignature"], s, b.encode()
    ),
    "anthropic": lambda s, b, h: resource("anthropic.resources.beta.webhooks:Webhooks").unwrap(
        b, headers=h, key=s
    ),
    "bot_framework": bot_framework,
    "box": lambda s, b, h: alone("box_sdk_gen.managers.webhooks:WebhooksManager").validate_message(
        b, h | {"box-signature-version": "1", "box-signature-algorithm": "HmacSHA256"}, s
    ),
    "castle": silent(
        lambda s, b, h: of("castle.webhooks.verify:WebhooksVerify").call(
            SimpleNamespace(
                data=b.encode(), headers={"X-Castle-Signature": h["x-castle-signature"]}
            ),
            SimpleNamespace(api_secret=s),
        )
    ),
    "cloudinary": cloudinary,
    "coinbase_commerce": lambda s, b, h: of(
        "coinbase_commerce.webhook:WebhookSignature"
    ).verify_sig_header(b, h["x-cc-webhook-signature"], s),
    "dodo_payments": lambda s, b, h: resource(
        "dodopayments.resources.webhooks.webhooks:WebhooksResource"
    ).unwrap(b, headers=h, key=s),
    "dropbox_sign": dropbox_sign,
    "easypost": lambda s, b, h: of("easypost.util:validate_webhook")(
        b.encode(), {"X-Hmac-Signature": h["x-hmac-signature"]}, s
    ),
    "elevenlabs": lambda s, b, h: alone(
        "elevenlabs.webhooks_custom:WebhooksClient"
    ).construct_event(None, b, h["elevenlabs-signature"], s),
    "finch": silent(
        lambda s, b, h: resource("finch.resources.webhooks:Webhooks").verify_signature(
            b, h, secret=s
        )
    ),
    "gocardless": lambda s, b, h: (
        of("gocardless_pro.webhooks:parse")(b, s, h["webhook-signature"])[0].action == "b"
    ),
    "increase": lambda s, b, h: resource(
        "increase.resources.events:EventsResource", webhook_secret=s
    ).unwrap(b, headers=h),
    "lithic": silent(
        lambda s, b, h: resource("lithic.resources.webhooks:Webhooks").verify_signature(
            b, h, secret=s
        )
    ),
    "livekit": lambda s, b, h: (
        of("livekit.api:WebhookReceiver")(of("livekit.api:TokenVerifier")("key", s))
        .receive(b, h["authorization"])
        .event
        == "a.b"
    ),
    "mercado_pago": silent(
        lambda s, b, h: of("mercadopago.webhook.validator:WebhookSignatureValidator").validate(
            h["x-signature"], h["x-request-id"], "1", s
        )
    ),
    "messagebird": silent(
        lambda s, b, h: of("messagebird:RequestValidator")(s).validate_signature(
            h["messagebird-signature-jwt"], URL, b.encode()
        )
    ),
    "modern_treasury": lambda s, b, h: resource(
        "modern_treasury.resources.webhooks:Webhooks"
    ).validate_signature(b, h, key=s),
    "onfido": onfido,
    "openai": lambda s, b, h: alone("openai.lib._webhooks:webhook_signature_matches")(
        b, h, secret=s, tolerance=300
    ),
    "orb": silent(
        lambda s, b, h: resource("orb.resources.webhooks.webhooks:Webhooks").verify_signature(
            b, h, secret=s
        )
    ),
    "paypal": paypal,
    "polar": silent(lambda s, b, h: alone("polar.webhooks:_verify_signature")(b, h, s)),
    "pubsub": pubsub,
    "pusher": lambda s, b, h: of("pusher:Pusher")("1", "key", s).validate_webhook(
        "key", h["x-pusher-signature"], b
    ),
    "razorpay": lambda s, b, h: of("razorpay:Client")().utility.verify_webhook_signature(
        b, h["x-razorpay-signature"], s
    ),
    "replicate": silent(replicate),
    "resend": silent(resend),
    "retell": lambda s, b, h: alone("retell.lib.webhook_auth:verify")(
        b, s, h["x-retell-signature"]
    ),
    "smartcar": lambda s, b, h: of("smartcar:verify_payload")(s, h["sc-signature"], b),
    "svix": silent(lambda s, b, h: of("svix.webhooks:Webhook")(s).verify(b, h)),
    "telnyx": silent(
        lambda s, b, h: alone("telnyx.lib.webhook_verification:verify_webhook_signature")(
            b, h, b64(bytes.fromhex(s))
        )
    ),
    "viber": viber,
    "vonage": lambda s, b, h: of("vonage_jwt:verify_signature")(h["authorization"][7:], s),
}
NODE = [
    "adobe_events",
    "cashfree",
    "contentful",
    "ebay",
    "hygraph",
    "kontent_ai",
    "liveblocks",
    "mux",
    "nango",
    "notion",
    "qstash",
    "sanity",
    "sns",
    "stream_chat",
    "truelayer",
    "webflow",
    "wix",
    "workos",
]
