"""Mollie's API."""

from hookgate_workers.providers.mollie.api import MollieApi
from hookgate_workers.providers.mollie.client import MollieClient
from hookgate_workers.providers.parts import Parts

PARTS = Parts(MollieClient, latest=MollieApi)
