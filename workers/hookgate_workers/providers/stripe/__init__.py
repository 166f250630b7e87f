"""Stripe's API."""

from hookgate_workers.providers.parts import Parts
from hookgate_workers.providers.stripe.api import StripeApi
from hookgate_workers.providers.stripe.client import StripeClient
from hookgate_workers.providers.stripe.feed import StripeFeed

PARTS = Parts(StripeClient, latest=StripeApi, feed=StripeFeed)
