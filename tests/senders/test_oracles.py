"""The senders' own packages sign what we verify, and verify what we sign."""

import json
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import pytest
import standardwebhooks.webhooks as standard

from hookgate.senders import SENDERS, Request, sign, signature_headers
from tests.senders.packages import alone, of
from tests.senders.wire import FORM, NOW, SECRET, URL, b64, only, receiver, refusal

TEXT = '{"id": "evt_1", "type": "order.paid", "note": "caf\u00e9 \U0001f600"}\n'
BODY = TEXT.encode()
MOMENT = datetime.fromtimestamp(NOW, UTC)
WHSEC = "whsec_" + b64(bytes(range(32)))
WHSK = "whsk_" + b64(bytes(range(32)))


def mailgun_verifies(secret, body, headers):
    return of("mailgun.security:SecurityGuard").verify_webhook(
        secret, **json.loads(body)["signature"]
    )


def paddle_verifies(secret, body, headers):
    signature = of("paddle_billing.Notifications.PaddleSignature:PaddleSignature")()
    key = of("paddle_billing.Notifications.Secret:Secret")(secret)
    return signature.verify(headers["paddle-signature"], body, key)


def raises_not(check):
    def verifies(*arguments):
        try:
            check(*arguments)
        except Exception:  # each has its own
            return False
        return True

    return verifies


VERIFIERS = {
    "stripe": raises_not(
        lambda s, b, h: of("stripe:WebhookSignature").verify_header(
            b, h["stripe-signature"], s, 300
        )
    ),
    "standard": raises_not(lambda s, b, h: standard.Webhook(s).verify(b, h)),
    "slack": lambda s, b, h: of("slack_sdk.signature:SignatureVerifier")(s).is_valid_request(b, h),
    "shopify": lambda s, b, h: (
        of("shopify_app:ShopifyApp")("id", s)
        .verify_webhook_req({"method": "POST", "url": URL, "headers": h, "body": b})
        .ok
    ),
    "twilio": lambda s, b, h: of("twilio.request_validator:RequestValidator")(s).validate(
        URL, dict(parse_qsl(b)), h["x-twilio-signature"]
    ),
    "sendgrid": lambda s, b, h: of("sendgrid:EventWebhook")(s).verify_signature(
        b, h["x-twilio-email-event-webhook-signature"], h["x-twilio-email-event-webhook-timestamp"]
    ),
    "mailgun": mailgun_verifies,
    "discord": lambda s, b, h: of("discord_interactions:verify_key")(
        b.encode(), h["x-signature-ed25519"], h["x-signature-timestamp"], s
    ),
    "line": lambda s, b, h: of("linebot.v3.webhook:SignatureValidator")(s).validate(
        b, h["x-line-signature"]
    ),
    "paddle": paddle_verifies,
    "square": lambda s, b, h: alone("square.utils.webhooks_helper:verify_signature")(
        request_body=b,
        signature_header=h["x-square-hmacsha256-signature"],
        signature_key=s,
        notification_url=URL,
    ),
    "hubspot": lambda s, b, h: alone("hubspot.utils.signature:Signature").is_valid(
        h["x-hubspot-signature-v3"], s, b, URL, "POST", "v3", h["x-hubspot-request-timestamp"]
    ),
}


@pytest.mark.parametrize("name", VERIFIERS)
def test_the_sdk_verifies_what_we_sign_and_accept(name):
    sender = SENDERS[name]
    (secret, key), (other, _) = sender.make_secret(), sender.make_secret()
    request = sign(sender, key, "order.paid", {"note": "caf\u00e9 + \U0001f600"}, url=URL)
    assert VERIFIERS[name](secret, request.body.decode(), request.headers)
    assert not VERIFIERS[name](other, request.body.decode(), request.headers)
    assert only(receiver(name, secret), request, time.time()).type == "order.paid"


def test_stripe_signs():
    header = of("stripe:WebhookSignature").generate_signature_header(TEXT, WHSEC, NOW)
    assert (
        only(receiver("stripe", WHSEC), Request(BODY, {"stripe-signature": header})).id == "evt_1"
    )


@pytest.mark.parametrize(
    ("name", "header", "timestamp"),
    [
        ("slack", "x-slack-signature", "x-slack-request-timestamp"),
        ("zoom", "x-zm-signature", "x-zm-request-timestamp"),
    ],
)
def test_slack_signs(name, header, timestamp):
    signature = of("slack_sdk.signature:SignatureVerifier")(SECRET).generate_signature(
        timestamp=str(NOW), body=BODY
    )
    assert (
        only(receiver(name), Request(BODY, {header: signature, timestamp: str(NOW)})).body == BODY
    )


def standard_request(signature, family="webhook"):
    values = {"id": "msg_1", "timestamp": str(NOW), "signature": signature}
    return Request(BODY, {f"{family}-{name}": value for name, value in values.items()})


@pytest.mark.parametrize("secret", [WHSEC, WHSEC.rstrip("="), WHSEC.removeprefix("whsec_")])
@pytest.mark.parametrize(("package", "family"), [("standardwebhooks", "webhook"), ("svix", "svix")])
def test_standard_webhooks_and_svix_sign(package, family, secret):
    signer = of(f"{package}.webhooks:Webhook")
    request = standard_request(signer(secret).sign("msg_1", MOMENT, TEXT), family)
    assert only(receiver("standard", secret), request).id == "msg_1"


def test_a_gitlab_signing_token_is_standard_webhooks():
    request = standard_request(standard.Webhook(WHSEC).sign("msg_1", MOMENT, TEXT))
    delivery = only(receiver("gitlab", WHSEC), request)
    assert (delivery.id, delivery.fingerprint) == ("msg_1", "")


def test_standard_webhooks_signs_v2a_for_one_endpoint():
    signer = standard.WebhookAsymmetricSigner(WHSK)
    request = standard_request(signer.sign("ep_1", "msg_1", MOMENT, TEXT))
    ours, other = (receiver("standard", signer.public_key(), endpoint_id=e) for e in ("ep_1", "e"))
    assert only(ours, request).id == "msg_1"
    assert refusal(other, request).reason == "bad_signature"
    sent = sign(ours.sender, WHSK, "order.paid")
    verifier = standard.WebhookAsymmetric("ep_1", [signer.public_key()])
    assert verifier.verify(sent.body, sent.headers)["type"] == "order.paid"


def test_standard_webhooks_accepts_our_answer_to_its_challenge():
    public = standard.WebhookAsymmetricSigner(WHSK).public_key()
    for ours, theirs in (
        (receiver("standard", WHSEC, "whsec_b2xk"), standard.Webhook(WHSEC)),
        (receiver("standard", public, endpoint_id="e"), standard.WebhookAsymmetric("e", [public])),
    ):
        answer = ("webhook-challenge-response", theirs.endpoint_verification_response("xyz"))
        deliveries, reply = ours.receive(Request(b"", {"webhook-challenge": "xyz"}), NOW)
        assert (deliveries, reply.status, reply.headers) == ([], 204, (answer,))


def test_standard_webhooks_verifies_a_forward_with_either_secret():
    secrets = [SENDERS["standard"].make_secret()[0] for _ in range(2)]
    headers = signature_headers(SENDERS["standard"], secrets, BODY, id="a b", now=time.time())
    for secret in secrets:
        assert standard.Webhook(secret).verify(BODY, headers)["id"] == "evt_1"


@pytest.mark.parametrize("algorithm", ["HMAC_SHA1", "HMAC_SHA256"])
@pytest.mark.parametrize("url", [URL, URL + "/", URL.replace(".com", ".com:443")])
def test_twilio_signs_a_form(url, algorithm):
    fields = [
        ("To", "+1 5"),
        ("Body", "\u00e9&="),
        ("a", ""),
        ("To", "+0"),
        ("To", "+0"),
        ("T", "z"),
    ]
    signature = of("twilio.request_validator:RequestValidator")(SECRET).compute_signature(
        f"{url}?x=a%20b", of("werkzeug.datastructures:MultiDict")(fields), algorithm=algorithm
    )
    request = Request(
        urlencode(fields).encode(), FORM | {"x-twilio-signature": signature}, query="x=a%20b"
    )
    assert only(receiver("twilio"), request).body == request.body


def test_twilio_verifies_our_json():
    request = sign(SENDERS["twilio"], SECRET, "any", BODY, url=URL + "?x=1")
    signature = request.headers["x-twilio-signature"]
    assert of("twilio.request_validator:RequestValidator")(SECRET).validate(
        f"{URL}?{request.query}", TEXT, signature
    )


def test_hubspot_signs_its_url_partly_decoded():
    stamp = str(NOW * 1000)
    signature = alone("hubspot.utils.signature:Signature").get_signature(
        SECRET, TEXT, "v3", URL + "?to=a@b:c%20d", "POST", stamp
    )
    headers = {"x-hubspot-signature-v3": signature, "x-hubspot-request-timestamp": stamp}
    assert only(receiver("hubspot"), Request(BODY, headers, query="to=a%40b%3Ac%20d")).body == BODY


def node(script, *arguments):
    command = ["node", "--input-type=module", "-e", script, *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, f"is `npm install` done in tests/?\n{done.stderr}"
    return json.loads(done.stdout)


def test_octokit_signs_every_example_payload():
    examples = node(
        """
        import { readFileSync } from "node:fs";
        import { sign } from "@octokit/webhooks-methods";
        const file = "node_modules/@octokit/webhooks-examples/api.github.com/index.json", all = [];
        for (const { name, examples } of JSON.parse(readFileSync(file)))
          for (const body of examples.map((example) => JSON.stringify(example)))
            all.push([name, body, await sign(process.argv[1], body)]);
        console.log(JSON.stringify(all));
    """,
        SECRET,
    )
    assert len(examples) > 300
    github = receiver("github")
    for event, text, signature in examples:
        headers = {
            "x-hub-signature-256": signature,
            "x-github-event": event,
            "x-github-delivery": "1",
        }
        delivery = only(github, Request(text.encode(), headers))
        action = json.loads(text).get("action")
        assert (delivery.type, delivery.readable) == (
            f"{event}.{action}" if action else event,
            True,
        )
        assert refusal(github, Request(text.encode()[:-1] + b"]", headers)).status == 401


def test_linear_verifies_what_we_sign():
    request = sign(SENDERS["linear"], SECRET, "Issue.create", {"note": "caf\u00e9"})
    script = """
        import { LinearWebhookClient } from "@linear/sdk/webhooks";
        const [secret, body, signature] = process.argv.slice(1);
        Date.now = () => JSON.parse(body).webhookTimestamp;
        const verifies = (key) => {
          try { return new LinearWebhookClient(key).verify(Buffer.from(body), signature); }
          catch { return false; }
        };
        console.log(JSON.stringify([secret, "other"].map(verifies)));
    """
    signature = request.headers["linear-signature"]
    assert node(script, SECRET, request.body.decode(), signature) == [True, False]
