"""Where a key may come from. The rules are tried with no fetch."""

import time

import pytest

from hookgate.senders import KeyNeeded, sender_for
from hookgate.senders.builtin.sns import confirmation_url
from hookgate.senders.configure import example_of
from hookgate.senders.templates import write
from tests.senders.fetching import TOPIC, fetching
from tests.senders.sources import Source, changed
from tests.senders.wire import refusal

PAYPAL = "https://api.paypal.com/v1/notifications/certs/"
SNS = "https://sns.us-east-1.amazonaws.com/"


@pytest.mark.parametrize(
    ("name", "place", "good", "bad"),
    [
        (
            "paypal",
            "header:paypal-cert-url",
            PAYPAL + "CERT-1",
            [
                PAYPAL.replace("api.", "api.sandbox.") + "C",
                PAYPAL.replace("https", "http") + "C",
                PAYPAL.replace(".com", ".com.example.com") + "C",
                PAYPAL.replace(".com", ".com@example.com") + "C",
                PAYPAL + "../../x",
                PAYPAL + "..",
                PAYPAL + "C?x",
                PAYPAL + "C%2f",
                PAYPAL,
                "//example.com/C",
            ],
        ),
        (
            "sns",
            "body:SigningCertURL",
            SNS + "Simple-1.pem",
            [
                "https://sns.s3-us-west-2.amazonaws.com/a.pem",
                "https://sns.eu-west-1.amazonaws.com/a.pem",
                "https://sns.REGION.amazonaws.com/a.pem",
                SNS + "?Action=x&a.pem",
                SNS + "a.pem\n",
            ],
        ),
        (
            "adobe_events",
            "header:x-adobe-public-key1-path",
            "/prod/keys/pub-key-1.pem",
            [".example.com/a.pem", "@example.com/a.pem", "/other/a.pem"],
        ),
    ],
)
def test_a_request_cannot_choose_where_a_key_comes_from(name, place, good, bad):
    it, signed = fetching(name), Source(name).signed()

    def naming(key):
        each = changed(signed)
        write(each, place, key)
        return refusal(it, each, time.time())

    needed = naming(good)
    assert isinstance(needed, KeyNeeded) and needed.name[0].endswith(good)
    assert needed.ring.source.allows(needed.name[0])
    assert not needed.ring.source.allows("https://example.com/" + needed.name[0])
    assert {naming(key).reason for key in bad} == {"foreign_key"}


def test_a_subscription_s_link_must_lead_to_the_topic_s_region():
    def link(url, topic=TOPIC):
        return confirmation_url(
            sender_for(example_of("sns", account=None)), {"SubscribeURL": url, "TopicArn": topic}
        )

    assert link(SNS + "?Action=ConfirmSubscription")
    assert link("https://sns.cn-north-1.amazonaws.com.cn/?a", TOPIC.replace("us-east", "cn-north"))
    bad = (
        "https://sns.us-east-1.amazonaws.com.example.com/?a",
        SNS[:-1] + "@example.com/?a",
        SNS + "x",
        None,
    )
    assert not any(map(link, bad)) and not link(SNS + "?a", "arn:aws:sns:s3-us-west-2:0:t")
